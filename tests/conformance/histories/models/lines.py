"""What the writers and readers of several formats share."""

import re

from conformance.histories.edits import COMMENTS


def with_comments(node, lines, mark="#"):
    if node.off:
        lines = [f"{mark} {line}" if line else line for line in lines]
    return [f"{mark} {node.comment}", *lines] if node.comment else lines


def indented(lines, width):
    return [" " * width + line if line else line for line in lines]


def apart(blocks, blank_lines=1):
    """The lines of these blocks, with blank lines between one block and the next."""
    return [line for block in blocks if block for line in [""] * blank_lines + block][blank_lines:]


def text_of(lines):
    return "".join(f"{line}\n" for line in lines)


def filled_lines(text):
    return [line.rstrip() for line in text.splitlines() if line.strip()]


def beyond_values(text):
    """What a parser drops: each comment with the entry that it is about, commented-out lines, and a key given twice."""
    lines, comments = filled_lines(text), []
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        entry, *comment = re.split("#|//", line, maxsplit=1)
        if comment and comment[0].strip() in COMMENTS:
            comments.append((_words(comment[0]), _words(entry.strip() or below)[:1]))
        elif comment:
            comments += [([word], []) for word in _words(comment[0])]
    return sorted(comments), sorted(_words(text))


def _words(text):
    return re.findall(r"[\w.]+", text)
