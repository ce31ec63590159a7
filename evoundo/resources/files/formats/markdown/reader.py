"""Markdown: YAML front matter, then an outline of sections, list items, table rows and fenced code."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache, partial

from evoundo.resources.files.formats.node import MAX_DEPTH, Frame, Malformed, Node, TooDeep, meaning
from evoundo.resources.files.formats.reader import BLANK, FormatReader
from evoundo.resources.files.formats.table import FORMATS
from evoundo.resources.files.formats.text import reader as plain
from evoundo.resources.files.formats.text.reader import split_lines

_FRONT_MATTER = re.compile(r"(---[ \t]*\r?\n)(?=(?:[ \t]*(?:#[^\n]*)?\r?\n)*[\"']?[\w-][^\n:]*:|\{)")
_FRONT_MATTER_END = re.compile(r"^(?:---|\.\.\.)[ \t]*\r?\n", re.MULTILINE)
_HEADING = re.compile(r"(#{1,6})[ \t]+(\S.*)")
_FENCE = re.compile(r"`{3,}(?=[^`]*$)|~{3,}")
_ITEM = re.compile(r"(?:[-*+]|\d{1,9}[.)])(?:\s|$)")
_FAR_INDENTED = re.compile(rf"\n[ \t]{{{MAX_DEPTH}}}")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})\s*")
BODY = 8  # the depth of a line at the margin; headings have 1 to 6
_STEP = 4  # a column of indentation leaves room for a label, its table and the table's rows


def read(text: str) -> Node:
    children = []
    opening = _FRONT_MATTER.match(text)
    closing = opening and _FRONT_MATTER_END.search(text, opening.end())
    if opening and closing:
        children.append(_front_matter(opening[1], text[opening.end() : closing.start()], closing[0]))
    start = closing.end() if closing else 0
    body = text[start:]
    if _FAR_INDENTED.search(body) and _list_depth(body) > MAX_DEPTH:
        raise TooDeep
    expand = partial(_tree, body, text.count("\n", 0, start) + 1)
    children.append(Node("", body, body, "body", "", "body", start, rank=1, verbatim=True).deferred(expand))
    frame = Frame("map", joined=True)
    return Node("", text, meaning(frame, children), frame=frame, children=children)


def outline(lines: Sequence[str]) -> list[int]:
    depths: list[int] = []
    fence, fence_depth = "", 0
    label = table = -1  # the depths of the label ("Rules:") and of the table that are open
    for line in lines:
        rest = line.lstrip()
        if not rest:
            depths.append(BLANK)
            table = -1
            continue
        depth = BODY + _STEP * (len(line) - len(rest))
        first = rest[0]
        if fence:
            depths.append(max(depth, fence_depth) + 1)
            if first == fence[0] and rest.startswith(fence) and not rest.rstrip().strip(first):
                fence = ""
            continue
        if first == "#" and depth < BODY + 4 * _STEP and (heading := _HEADING.match(rest)):
            depth, label = len(heading[1]), -1
        elif first in "`~" and (opening := _FENCE.match(rest)):
            depth += depth == label
            fence, fence_depth = opening[0], depth
        elif first == "|":
            depth += depth == label
            depth, table = (depth, depth) if table < 0 else (table + 1, table)
        elif first in "-*+0123456789" and _ITEM.match(rest):
            depth += depth == label
        elif first in "=-" and depths[-1:] == [BODY] and _underlines(lines, len(depths)):
            depths[-1] = 1 if first == "=" else 2
        elif rest.rstrip().endswith((":", "：", "**")) and (label < 0 or depth <= label):
            label = depth
        elif depth == label and depths[-1] != BLANK:
            depth += 1
        elif depth <= label:
            label = -1
        depths.append(depth)
    return depths


def _list_depth(body: str) -> int:
    margins: list[int] = []  # of the items that are open
    deepest = 0
    for line in split_lines(body):
        if _ITEM.match(rest := line.lstrip()):
            margin = len(line) - len(rest)
            margins[bisect_left(margins, margin) :] = [margin]
            deepest = max(deepest, len(margins))
    return deepest


def _underlines(lines: Sequence[str], index: int) -> bool:
    """Whether a row of dashes makes a heading of the one line above it."""
    alone = index < 2 or not lines[index - 2].strip()
    return alone and bool(_UNDERLINE.fullmatch(lines[index])) and not _ITEM.match(lines[index - 1])


def _yaml() -> FormatReader:
    """PyYAML is loaded only for a file that has front matter."""
    return FORMATS["yaml"].reader


@lru_cache(maxsize=16)
def _front_matter(opening: str, inner: str, closing: str) -> Node:
    from evoundo.resources.files.formats.yaml.front_matter import read_front_matter

    try:
        document = read_front_matter(inner)
    except TooDeep:
        raise
    except Malformed as error:
        problem = str(error).partition(": ")[2] or str(error)
        raise Malformed.at(
            opening + inner, len(opening) + (error.offset or 0), f"in the front matter, {problem}"
        ) from None
    document.key, document.label, document.group = "front matter", "", "front matter"
    frame = Frame("map", opening, closing, joined=True)
    body = opening + inner + closing
    return Node("", body, meaning(frame, [document]), "front matter", "", frame=frame, children=[document])


def _tree(body: str, first_line: int) -> Node:
    lines = split_lines(body)
    depths = outline(lines)

    def title(index: int) -> str | None:
        return (lines[index].strip().strip("#").strip() or None) if depths[index] < BODY else None

    return plain.tree(body, depths, title, first_line)


READER = FormatReader(
    read,
    lambda node: _yaml().spell(node),
    lambda node, frame: _yaml().spell_entry(node, frame),
    outline=outline,
    prose=True,
)
