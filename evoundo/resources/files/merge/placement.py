"""Statements and comments mean something only in their place. These rules say when that place is no longer clear."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby, pairwise

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge import conflict
from evoundo.resources.files.merge.align import words
from evoundo.resources.files.merge.doubts import Doubts, kind_of
from evoundo.resources.files.merge.evidence import is_edit, subject
from evoundo.resources.files.merge.identity import is_command, is_comment, is_statement
from evoundo.resources.files.merge.siblings import Identity, Siblings

_BRANCH = r"(?:elif|else|except|catch|case|default)\b.*(?:[:{]|then)|else\s*$"
_BRANCHES = re.compile(rf"\s*(?:{_BRANCH})")
_ENDS_OR_BRANCHES = re.compile(rf"\s*(?:(?:return|raise|throw|break|continue|exit)\b|{_BRANCH})")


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
        neighbours = set(siblings.spots[0][index]) - {-1}
        lost, unclear = (
            {each for each in neighbours if each not in siblings.theirs.pairs},
            neighbours & doubts.interchangeable,
        )
        if is_statement(node):
            order_matters = _ENDS_OR_BRANCHES.match(node.value) and siblings.added_beside(index)
            displaced = bool(lost or unclear or neighbours & doubts.moved or order_matters)
        else:
            displaced = self._is_between_guesses(neighbours, lost) or bool(unclear and self._has_equal_neighbours)
        # An indented comment ends the block above it, though a reader may count it among what follows.
        displaced |= any(
            is_comment(each) and _margin(each) > _margin(node) for each in siblings.added_beside(index)[:1]
        )
        return conflict.DISPLACED if displaced else None

    def has_later_label(self, index: int) -> bool:
        """For a branch that goes: whether later work put one right above it that has no body, and so shares its own."""
        above = self.siblings.theirs.pairs[index] - 1
        nodes = self.siblings.theirs.new
        is_later = above >= 0 and above not in self.siblings.theirs.back
        return is_later and bool(_BRANCHES.match(nodes[above].value)) and nodes[above].value.rstrip().endswith(":")

    @cached_property
    def shifts_an_argument(self) -> bool:
        """Whether an argument of a call goes or returns in front of one that later work added."""
        siblings = self.siblings
        frame = siblings.containers[0].frame
        if not (frame and frame.flow and frame.open.startswith("(")) or frame.lone_comma:
            return False
        counts = [
            sum(node.key is None and not is_comment(node) for node in each.children) for each in siblings.containers
        ]
        return (
            counts[0] != counts[1]
            and counts[2] > counts[0]
            and any(
                now and not base and not wanted and now.key is None for base, wanted, now in siblings.versions.values()
            )
        )

    @cached_property
    def has_disputed_twins(self) -> bool:
        """Whether both sides did something to children that are equal, so that it matters which is which."""
        siblings = self.siblings
        counts = [Counter(node.value for node in each.children if node.key is None) for each in siblings.containers]
        twins = {value for count in counts for value, times in count.items() if times > 1 and words(value)}
        if not twins or any(is_command(each.children) for each in siblings.containers):
            return False
        if [node.value for node in siblings.mine.new] == [node.value for node in siblings.theirs.new]:
            return False
        later = _touched(siblings.their_doubts) | self._told_apart
        # Beside a move, any later edit makes it matter which of them moved.
        return bool(twins & _touched(siblings.my_doubts) & (twins if later and siblings.my_doubts.moved else later))

    @cached_property
    def _told_apart(self) -> set[str]:
        """The values of equal children that later work commented on, or put something between."""
        siblings = self.siblings
        shifts = defaultdict(set)
        for i in siblings.my_doubts.interchangeable.intersection(siblings.theirs.pairs):
            shifts[siblings.theirs.old[i].value].add(siblings.theirs.pairs[i] - i)
        commented = {node.value for each in self.commented_since if (node := siblings.versions[each].current)}
        runs = {
            one.value for one, other in pairwise(siblings.mine.new) if is_statement(one) and one.value == other.value
        }
        added = any(now and not base and not wanted for base, wanted, now in siblings.versions.values())
        return commented | (runs if added else set()) | {value for value, found in shifts.items() if len(found) > 1}

    @cached_property
    def has_unclear_order(self) -> bool:
        """Whether the target reorders a list in which later work replaced, rewrote or put back an item."""
        siblings = self.siblings
        if not siblings.my_doubts.moved:
            return False
        if not siblings.ordered:  # the order of keys is free, but not that of comments, or of the items of a TOML array
            items = (siblings.mine.old[index].key is None for index in siblings.my_doubts.moved)
            return bool(self.rewritten) and (any(items) or any(map(is_comment, siblings.theirs.new)))
        kinds = Counter(map(kind_of, siblings.mine.old))

        def is_unclear(index: Identity, base: Node | None, now: Node) -> bool:
            if not base or not isinstance(index, int):
                return True
            edited = base.key is None and base.value != now.value
            return edited and (not base.children or kinds[kind_of(base)] > 1 or siblings.their_doubts.about(index))

        kept = ((index, base, now) for index, (base, wanted, now) in siblings.versions.items() if wanted and now)
        return bool(self.rewritten) or any(is_unclear(*each) for each in kept)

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
        versions = [siblings.versions[each] for each in ids]
        later = (
            is_comment(node) and all(not old or old.value != node.value for old in each[:2])
            for each, node in zip(versions, nodes, strict=True)
        )
        for is_later, run in groupby(enumerate(later), key=lambda pair: pair[1]):
            if not is_later:
                continue
            indices = [index for index, _ in run]
            above, below = indices[0] - 1, indices[-1] + 1
            comments = [index for index in (above, below) if 0 <= index < len(nodes) and is_comment(nodes[index])]
            touching = [index for index in comments if _right_below(nodes[max(index, above + 1)])]
            entry = siblings.theirs.new_below.get(indices[-1])
            going = [index for index in comments if not siblings.versions[ids[index]].target]
            found.update(ids[index] for index in (going if len(going) == 2 else touching))
            found.update([] if entry is None else [ids[entry]])
        return found

    def _is_between_guesses(self, neighbours: set[int], lost: set[int]) -> bool:
        """Whether too much has happened to the neighbours of an item for either to hold its place."""
        theirs, moved = self.siblings.theirs, self.siblings.their_doubts.moved
        edited = {
            i
            for i in neighbours - lost
            if theirs.old[i].key is None and theirs.old[i].value != theirs.new[theirs.pairs[i]].value
        }
        lines = (i for i in edited if theirs.old[i].verbatim and len(theirs.new) > len(theirs.pairs))
        if any(subject(theirs.old[i].value) != subject(theirs.new[theirs.pairs[i]].value) for i in lines):
            return True  # one of the later lines may be that neighbour instead
        return bool((lost and (moved or edited)) or (edited and moved) or len(neighbours & self.rewritten) == 2)

    def _of_comment(self, index: int) -> str | None:
        siblings = self.siblings
        if (below := siblings.mine.new_below.get(index)) is None:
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

    @cached_property
    def _has_equal_neighbours(self) -> bool:
        versions = self.siblings.theirs.old, self.siblings.theirs.new
        return any(one.value == other.value for nodes in versions for one, other in pairwise(nodes))


def joins_statements(merged: Sequence[Node], *sources: Node) -> bool:
    """Whether a line that opens with a bracket would newly follow one that is not closed. JavaScript reads on there."""

    def risky(nodes: Sequence[Node]) -> int:
        lines = [node.value.strip() for node in nodes if node.verbatim and not node.flow and not is_comment(node)]
        return sum(below.startswith(("(", "[", "`")) and not above.endswith(";") for above, below in pairwise(lines))

    return bool(found := risky(merged)) and found > max(risky(source.children) for source in sources)


def _touched(doubts: Doubts) -> set[str]:
    """The values that one side added, removed, edited or moved. Of two that swapped places, either may have moved."""
    match = doubts.match
    pairs = {} if doubts.moved else match.pairs
    kept = [i for i, j in pairs.items() if match.old[i].value == match.new[j].value]
    values = Counter(node.value for node in (*match.old, *match.new))
    return set(values - Counter(match.old[i].value for i in kept * 2))


def _margin(node: Node) -> int:
    return len(node.space.rpartition("\n")[2])


def _right_below(node: Node) -> bool:
    return node.space.count("\n") <= 1
