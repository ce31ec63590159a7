"""Tells what was removed from what only moved, by looking through all three versions of a file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.merge.align import TELLING, TextIndex, words
from evoundo.resources.files.merge.commented_out import CommentedOut
from evoundo.resources.files.merge.identity import is_block, is_comment, is_statement

_EDITED = 0.75
TARGET, CURRENT = 1, 2

Fingerprint = tuple[str, str]


class MovedNodes:
    def __init__(self, base: Node, target: Node, current: Node) -> None:
        self.roots = base, target, current
        self.commented_out = CommentedOut(base, target, current)

    def lives_on(self, node: Node, side: int) -> bool:
        """For a node of the base that is gone from its place on one side: whether it, or its like, is elsewhere."""
        name, value = own = fingerprint(node)
        if self._fingerprints[side][own] >= self._fingerprints[0][own]:
            return True
        if name and self._names[side][name] >= self._names[0][name]:
            return True
        return len(words(value)) >= TELLING and bool(self._added_values[side].like(value, _EDITED))

    def is_in_target(self, node: Node) -> bool:
        """For a node of the base that the target lacks in its place: whether it, or a value in it, only moved."""
        base, target, _ = self._fingerprints
        values = (
            fingerprint(each) for each in inside(node) if (each.key and not each.children) or _is_plain_statement(each)
        )
        return self.lives_on(node, TARGET) or any(target[each] >= base[each] for each in values)

    def came_back(self, node: Node) -> bool:
        """For a node that only the target has in its place: whether later work has put it back elsewhere."""
        text = node.value.strip()
        if not node.verbatim or node.flow or not words(text) or text not in self.roots[CURRENT].body:
            return False
        return [fingerprints[fingerprint(node)] for fingerprints in self._fingerprints] == [0, 1, 1]

    def target_has_any(self, remarks: Iterable[str]) -> bool:
        """Whether the target has one of these comments, as a comment or as a live line."""
        return any(self._fingerprints[TARGET]["", each] or self.commented_out.by_the_change(each) for each in remarks)

    def has_left_a_comment(self, node: Node) -> bool:
        """For a node that is gone: whether a comment that came with it is still in the file."""
        base, target, current = self._fingerprints
        remarks = (("", each.value.strip()) for each in inside(node) if is_comment(each))
        return any(target[each] < base[each] <= current[each] for each in remarks)

    @cached_property
    def comments_dropped(self) -> bool:
        """Whether the file now has no comment at all, as after a program has written it out again."""
        current = self.roots[CURRENT]
        return not current.verbatim and not comments(current)

    @cached_property
    def _fingerprints(self) -> list[Counter[Fingerprint]]:
        return [Counter(_fingerprints_in(root)) for root in self.roots]

    @cached_property
    def _names(self) -> list[Counter[str]]:
        return [Counter(name for name, _ in fingerprints.elements()) for fingerprints in self._fingerprints]

    @cached_property
    def _added_values(self) -> dict[int, TextIndex]:
        """The values that only one side added. What both added has simply been put back."""
        base, target, current = self._fingerprints
        mine, theirs = (target - base).keys(), (current - base).keys()
        return {
            TARGET: TextIndex(value for _, value in mine - theirs),
            CURRENT: TextIndex(value for _, value in theirs - mine),
        }


def inside(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from inside(child)


def fingerprint(node: Node) -> Fingerprint:
    """The last part of its key, since TOML can write `a.b` as `b` in a table `a`, and its value."""
    name = node.key or ""
    return name.rpartition("/")[2] if node.label == f"/{name}" else name, node.value.strip()


def _is_plain_statement(node: Node) -> bool:
    return is_statement(node) and not is_block(node) and len(words(node.value)) > 1


def _fingerprints_in(root: Node) -> Iterator[Fingerprint]:
    for node in inside(root):
        if node.label != "":
            yield fingerprint(node)
        if tail := node.tail.strip():
            yield "", tail


def comments(node: Node) -> Counter[str]:
    nodes = [node] if node.verbatim else [node, *inside(node)]
    found = ((each.body,) if each.group == COMMENT else (each.tail, each.aside) for each in nodes)
    return Counter(filter(None, (comment.strip() for some in found for comment in some)))
