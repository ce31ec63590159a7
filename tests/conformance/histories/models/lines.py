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


def comments_in(text):
    """Each comment with the key that it is about, and the words of what is commented out."""
    lines, comments = filled_lines(text), []
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        entry, *rest = map(str.strip, re.split("#|//", line, maxsplit=1))
        if rest and rest[0] in COMMENTS:
            comments.append((rest[0], re.findall(r"(\w+)(?![\w.])", entry or below)[:1]))
        elif rest:
            comments += [(word, []) for word in re.findall(r"\w+", rest[0])]
    return sorted(comments)
