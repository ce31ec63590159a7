"""Plain text, as an outline: each line has a depth, and belongs to the nearest line above it that is less deep."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate

from evoundo.formats.node import MAX_DEPTH, Frame, Node

# The depth of each line. A blank line belongs to nothing, and has BLANK.
Outline = Callable[[Sequence[str]], list[int]]
BLANK = 1 << 30
ITEM = "item"  # the group of list items and table rows
_ITEM = re.compile(r"\s*+(?:[-*+] |\d+[.)] |\|)")


def split_lines(text: str) -> list[str]:
    """Lines without their line feeds. Unlike `splitlines`, no other character ends one."""
    return text.removesuffix("\n").split("\n") if text else []


def outline(lines: Sequence[str]) -> list[int]:
    return [len(line) - len(rest) if (rest := line.lstrip()) else BLANK for line in lines]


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


def read(text: str) -> Node:
    return Node("", text, text, verbatim=True).deferred(partial(_tree, text))


def _tree(text: str) -> Node:
    return tree(text, outline(split_lines(text)), lambda index: None)


def tree(text: str, depths: Sequence[int], title: Callable[[int], str | None], first_line: int = 1) -> Node:
    """A node for each line, holding the lines that belong to it. Those with a title, and those right below one or at
    the top, have an address."""
    lines = split_lines(text)
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    below: dict[int, list[int]] = {}
    levels = {-1: 0}
    last = list(range(len(lines)))
    owners = parents(depths)
    for index, owner in enumerate(owners):
        if depths[index] != BLANK:
            levels[index] = levels[owner] + 1
            below.setdefault(owner, []).append(index)
    for index in reversed(range(len(lines))):
        if owners[index] >= 0:
            last[owners[index]] = max(last[owners[index]], last[index])

    def children(owner: int, at: int, addressed: bool) -> list[Node]:
        nodes = []
        for index in below.get(owner, ()):
            start, head_end, end = starts[index], starts[index + 1] - 1, starts[last[index] + 1] - 1
            name = title(index)
            node = Node(lines[index], text[head_end:end], text[start:end], name, space=text[at:start], verbatim=True)
            node.start, node.rank = start, -depths[index]
            node.group = "section" if name else ITEM if _ITEM.match(lines[index]) else ""
            if addressed:
                own = name.replace("~", "~0").replace("/", "~1") if name else f"L{index + first_line}"
                node.label = own if owner < 0 else f"/{own}"
            if levels[index] < MAX_DEPTH:
                node.frame, node.children = Frame("list"), children(index, head_end, name is not None)
            nodes.append(node)
            at = end
        return nodes

    top = children(-1, 0, True)
    frame = Frame("list", close=text[top[-1].end if top else 0 :])
    return Node("", text, text, verbatim=True, frame=frame, children=top)
