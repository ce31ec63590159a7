"""Statements and comments mean something only in their place. These rules say when that place is no longer clear."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby, pairwise

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge import conflict
from evoundo.resources.files.merge.doubts import kind_of
from evoundo.resources.files.merge.evidence import is_edit
from evoundo.resources.files.merge.identity import entry_below, is_comment, is_statement
from evoundo.resources.files.merge.siblings import Identity, Siblings


class Placement:
    def __init__(self, siblings: Siblings) -> None:
        self.siblings = siblings

    def of_returning(self, index: int) -> str | None:
        """Why a child that only the target has cannot come back to its place."""
        siblings = self.siblings
        node, doubts = siblings.mine.new[index], siblings.their_doubts
        if is_comment(node):
            return self._of_comment(index)
        if not siblings.ordered:
            return None
        neighbours = set(self._neighbours(index))
        lost, unclear = neighbours - siblings.theirs.pairs.keys(), neighbours & doubts.interchangeable
        if is_statement(node):
            displaced = bool(lost or unclear or neighbours & doubts.moved)
        else:
            displaced = bool((lost and doubts.moved) or (unclear and self._has_equal_neighbours))
        return conflict.DISPLACED if displaced else None

    def has_touched_twin(self, index: int) -> bool:
        """For a child that goes or moves, and has equals: whether later work told them apart, so that it matters."""
        siblings = self.siblings
        theirs = siblings.theirs
        if index not in siblings.my_doubts.interchangeable and index not in siblings.my_doubts.moved:
            return False
        twins = [i for i, node in enumerate(theirs.old) if kind_of(node) == kind_of(theirs.old[index])]
        kept = [(i, theirs.pairs[i]) for i in twins if i in theirs.pairs]
        return len(twins) > 1 and bool(
            (index in theirs.pairs and len(kept) < len(twins))
            or any(theirs.old[i].value != theirs.new[j].value for i, j in kept)
            or len({j - i for i, j in kept}) > 1
            or (self.rewritten | self.commented_since).intersection(twins)
            or siblings.their_doubts.moved
        )

    @cached_property
    def rewritten(self) -> set[Identity]:
        """The children of the base that are gone from where later work wrote something."""
        theirs = self.siblings.theirs
        return {i for gap in theirs.gaps() if gap.first < gap.last for i in theirs.unpaired(gap)[0]}

    @cached_property
    def commented_since(self) -> set[Identity]:
        """The children that a later comment is about, and the comments that it continues or stands between."""
        siblings = self.siblings
        ids, nodes = siblings.ids[2], siblings.theirs.new
        found: set[Identity] = set()
        later = (
            is_comment(node) and siblings.versions[each][:2] == (None, None)
            for each, node in zip(ids, nodes, strict=True)
        )
        for is_later, run in groupby(enumerate(later), key=lambda pair: pair[1]):
            if not is_later:
                continue
            indices = [index for index, _ in run]
            above, below = indices[0] - 1, indices[-1] + 1
            comments = [index for index in (above, below) if 0 <= index < len(nodes) and is_comment(nodes[index])]
            touching = [index for index in comments if _right_below(nodes[max(index, above + 1)])]
            entry = entry_below(nodes, indices[-1])
            going = [index for index in comments if not siblings.versions[ids[index]].target]
            found.update(ids[index] for index in (going if len(going) == 2 else touching))
            found.update([] if entry is None else [ids[entry]])
        return found

    def _of_comment(self, index: int) -> str | None:
        siblings = self.siblings
        if (below := entry_below(siblings.mine.new, index)) is None:
            return None
        base, _, current = siblings.versions[entry := siblings.ids[1][below]]
        if entry in self.commented_since or (current and not base):
            return conflict.RECREATED  # later work has said what it wants above that entry
        if not base or not isinstance(entry, int):
            return None
        if not current or siblings.their_doubts.about(entry):
            return conflict.ORPHANED
        replaced = base.key is None and not base.children and base.value != current.value
        return conflict.ORPHANED if replaced and not is_edit(base.value, current.value) else None

    def _neighbours(self, index: int) -> Iterator[int]:
        return (neighbour for neighbour in self.siblings.spots[0][index] if neighbour >= 0)

    @cached_property
    def _has_equal_neighbours(self) -> bool:
        versions = self.siblings.theirs.old, self.siblings.theirs.new
        return any(one.value == other.value for nodes in versions for one, other in pairwise(nodes))


def _right_below(node: Node) -> bool:
    return node.space.count("\n") <= 1
