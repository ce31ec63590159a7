"""The places where two versions of a tree differ."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import NamedTuple

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.merge.align import increasing
from evoundo.resources.files.merge.identity import Match

_REMARK = re.compile(r"(?:[#;]|/[/*]).*")


class NodeDifference(NamedTuple):
    place: str
    old: Node | None
    new: Node | None


def changes(old: Node, new: Node, place: str) -> Iterator[NodeDifference]:
    """Changes of value and of comments, and in code and prose of any character. Layout is no change."""
    if (old.text, old.tail) == (new.text, new.tail):
        return
    if not divisible(old, new):
        if _said(old) != _said(new):
            yield NodeDifference(place, old, new)
        return
    assert old.frame and new.frame
    match = Match(old.children, new.children)
    in_order = dict(increasing(sorted(match.pairs.items())))
    found = [NodeDifference(place, old, new)] if _own_words(old) != _own_words(new) else []
    for i, child in enumerate(old.children):
        other = new.children[match.pairs[i]] if i in match.pairs else None
        if other is None or other.key != child.key:
            found += _whole(place, child, None) + (_whole(place, None, other) if other else [])
        elif i not in in_order and old.frame.kind == "list" and child.group != COMMENT:
            found.append(NodeDifference(place + (other.label or ""), child, other))
        else:
            found += changes(child, other, place + (other.label or ""))
    for j, child in enumerate(new.children):
        if j not in match.back:
            found += _whole(place, None, child)
    yield from found


def divisible(old: Node, new: Node) -> bool:
    """Whether two versions of a node can be compared child by child."""
    one, other = old.frame, new.frame
    return one is not None and other is not None and (one.kind == other.kind or is_void(old) or is_void(new))


def line_places(root: Node, lines: Collection[int]) -> dict[int, str]:
    """The innermost place that holds each of these lines of a text."""
    starts = [0, *accumulate(len(line) + 1 for line in root.body.split("\n"))] if lines else []
    places = {}
    for line in lines:
        node, place = root, ""
        while index := bisect_right(node.children, starts[line], key=lambda child: child.start):
            node = node.children[index - 1]
            if starts[line] >= node.end or node.label is None:
                break
            place += node.label
        places[line] = place
    return places


def is_void(node: Node) -> bool:
    """A YAML file without a key or an item, which is neither a map nor a list yet."""
    return node.label == "" and node.value == "{}" and bool(node.frame and not node.frame.flow)


def _whole(place: str, old: Node | None, new: Node | None) -> list[NodeDifference]:
    """A node that came or went. One that only wraps others, as front matter does, stands for them."""
    node = old or new
    assert node
    if node.label == "" and node.children:
        return [found for child in node.children for found in _whole(place, old and child, new and child)]
    return [NodeDifference(place + (node.label or ""), old, new)]


def _said(node: Node) -> tuple[str, str, str]:
    return node.value, node.tail.strip(), node.aside


def _own_words(node: Node) -> list[str]:
    """What a container says outside its children."""
    assert node.frame
    edges = node.frame.open, node.frame.close, node.tail
    if node.verbatim:
        return [node.head, *(edge.strip() for edge in edges)]
    return [node.frame.mark, node.aside, *(remark.strip() for edge in edges for remark in _REMARK.findall(edge))]
