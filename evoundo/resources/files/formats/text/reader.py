"""Plain text, as an outline: each line has a depth, and belongs to the nearest line above it that is less deep."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from evoundo.resources.files.formats.node import MAX_DEPTH, Frame, Node, segment
from evoundo.resources.files.formats.reader import BLANK, FormatReader, Outline, by_indent

ITEM = "item"  # the group of list items and table rows
# Each level holds a copy of its text, so a large part is not taken apart all the way down.
_LARGE, _LEVELS_OF_LARGE = 16 << 10, 8
_NUMBER = re.compile(r"(\n[ \t>]*+)\d{1,9}(?=[.)] )")
_ITEM = re.compile(r"\s*+(?:[-*+] |\d+[.)] |\|)")


def split_lines(text: str) -> list[str]:
    """Lines without their line feeds. Unlike `splitlines`, no other character ends one."""
    return text.removesuffix("\n").split("\n") if text else []


def unnumbered(text: str) -> str:
    """With each list number made zero: an item stays itself when its list is renumbered."""
    return _NUMBER.sub(r"\g<1>0", "\n" + text)[1:]


def parents(depths: Sequence[int]) -> list[int]:
    """The line that each line belongs to, or -1."""
    found = [-1] * len(depths)
    stack: list[int] = []
    for index, depth in enumerate(depths):
        if depth != BLANK:
            while stack and depths[stack[-1]] >= depth:
                stack.pop()
            if stack:
                found[index] = stack[-1]
            stack.append(index)
    return found


def read(text: str, outline: Outline = by_indent) -> Node:
    return Node("", text, text, verbatim=True).deferred(partial(_tree, text, outline))


def _tree(text: str, outline: Outline) -> Node:
    return tree(text, outline(split_lines(text)), lambda index: None)


def tree(text: str, depths: Sequence[int], title: Callable[[int], str | None], first_line: int = 1) -> Node:
    """A node for each line, holding the lines that belong to it. Those with a title, and those right below one or at
    the top, have an address."""
    lines = split_lines(text)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]

    def holding(owner: int, below: Sequence[int], level: int, addressed: bool) -> Node:
        """The container for the lines `below`, none of them blank, that belong to line `owner`."""
        children = []
        at, first = max(starts[owner + 1] - 1, 0), 0
        while first < len(below):
            index = below[first]
            stop = next((i for i in range(first + 1, len(below)) if depths[below[i]] <= depths[index]), len(below))
            start, end, name = starts[index], starts[below[stop - 1] + 1] - 1, title(index)
            node = Node(
                lines[index], text[starts[index + 1] - 1 : end], unnumbered(text[start:end]), name, verbatim=True
            )
            node.start, node.space, node.rank = start, text[at:start], -depths[index]
            node.group = "section" if name else ITEM if _ITEM.match(lines[index]) else ""
            if addressed:
                label = segment(name or f"L{index + first_line}")
                node.label = label[1:] if owner < 0 else label
            if level < (MAX_DEPTH if end - start < _LARGE else _LEVELS_OF_LARGE):
                node.deferred(partial(holding, index, below[first + 1 : stop], level + 1, name is not None))
            children.append(node)
            at, first = end, stop
        return Node("", "", "", frame=Frame("list", close=text[at:] if owner < 0 else ""), children=children)

    return holding(-1, [index for index, depth in enumerate(depths) if depth != BLANK], 1, True)


READER = FormatReader(read, lambda node: node.body, lambda node, frame: node.text, has_syntax=False, prose=True)
