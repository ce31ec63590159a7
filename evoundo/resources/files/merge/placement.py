"""Statements and comments mean something only in their place. These rules say when that place is no longer clear."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge import conflict
from evoundo.resources.files.merge.evidence import LaterCode, actions, is_edit
from evoundo.resources.files.merge.identity import entry_below, is_comment, is_statement
from evoundo.resources.files.merge.moved_nodes import inside
from evoundo.resources.files.merge.siblings import Identity, Siblings


class Placement:
    def __init__(self, siblings: Siblings) -> None:
        self.siblings = siblings

    def of_returning(self, index: int) -> str | None:
        """Why a child that only the target has cannot come back."""
        node = self.siblings.mine.new[index]
        if is_comment(node):
            return self._of_comment(index)
        if node.key is not None:
            return None
        if self.is_done_again(node):
            return conflict.RECREATED
        doubts, neighbours = self.siblings.their_doubts, set(self._neighbours(index))
        if not is_statement(node):
            return conflict.DISPLACED if neighbours & doubts.interchangeable and self._has_equal_neighbours else None
        if any(actions(node.value) & actions(later.value) for later in self.siblings.added_beside(index)):
            return conflict.RECREATED
        settled = self.siblings.theirs.pairs.keys() - doubts.moved - doubts.interchangeable
        return None if neighbours <= settled else conflict.DISPLACED

    def is_done_again(self, node: Node) -> bool:
        """For a statement or a line of the target: whether later work may have written it in some form."""
        return node.verbatim and not node.flow and self._later_code.repeats(node.value)

    @cached_property
    def commented_since(self) -> set[Identity]:
        """The children that a later comment is about, or continues."""
        siblings = self.siblings
        ids, nodes = siblings.ids[2], siblings.containers[2].children
        found: set[Identity] = set()
        for index, node in enumerate(nodes):
            if is_comment(node) and siblings.versions[ids[index]][:2] == (None, None):
                if index + 1 < len(nodes) and _right_below(nodes[index + 1]):
                    found.update([ids[index + 1], ids[entry_below(nodes, index) or index]])
                if index and is_comment(nodes[index - 1]) and _right_below(node):
                    found.add(ids[index - 1])
        return found

    def _of_comment(self, index: int) -> str | None:
        siblings = self.siblings
        if (below := entry_below(siblings.mine.new, index)) is None:
            return None
        if (entry := siblings.ids[1][below]) in self.commented_since:
            return conflict.RECREATED
        base, _, current = siblings.versions[entry]
        if not base or not isinstance(entry, int):
            return None
        if not current or siblings.their_doubts.about(entry):
            return conflict.ORPHANED
        replaced = base.key is None and not base.children and base.value != current.value
        return conflict.ORPHANED if replaced and not is_edit(base.value, current.value) else None

    def _neighbours(self, index: int) -> Iterator[int]:
        """The nearest children of the base on each side of one in the target."""
        ids, base = self.siblings.ids[1], self.siblings.containers[0].children
        for steps in (range(index - 1, -1, -1), range(index + 1, len(ids))):
            found = (each for step in steps if isinstance(each := ids[step], int) and not is_comment(base[each]))
            if (neighbour := next(found, None)) is not None:
                yield neighbour

    @cached_property
    def _has_equal_neighbours(self) -> bool:
        versions = self.siblings.theirs.old, self.siblings.theirs.new
        return any(one.value == other.value for nodes in versions for one, other in pairwise(nodes))

    @cached_property
    def _later_code(self) -> LaterCode:
        base, _, current = self.siblings.containers
        return LaterCode(_code(base), _code(current))


def _right_below(node: Node) -> bool:
    return node.space.count("\n") <= 1


def _code(container: Node) -> list[str]:
    """Its statements, and those inside them. A block counts by its head."""
    found = (node for node in inside(container) if node.verbatim and not node.flow and not is_comment(node))
    return [node.head if node.children and not node.children[0].flow else node.value for node in found]
