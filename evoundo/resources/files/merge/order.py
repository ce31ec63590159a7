"""The order of a merged container's children."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby

from evoundo.resources.files.merge.align import TextIndex, common, words
from evoundo.resources.files.merge.conflict import Mode
from evoundo.resources.files.merge.identity import is_comment
from evoundo.resources.files.merge.siblings import Identity, Siblings

_MOST_COMPARED = 500
_SWITCHED_OFF = 0.9

Order = Sequence[Identity]


def merged_order(base: Order, target: Order, current: Order, mode: Mode) -> tuple[list[Identity], bool]:
    """All the children of `target` and `current`, and whether the two moved them in ways that do not combine."""
    shared = set(base) & set(target) & set(current)
    old, mine, theirs = ([child for child in side if child in shared] for side in (base, target, current))
    later_order = interleaved(current, target, base, first=not mode.forward)
    if mine in (old, theirs):
        return later_order, False
    moved = _moved(old, mine)
    combined = interleaved([child for child in current if child not in moved], target, base, first=not mode.forward)
    triples = zip(current, current[1:], current[2:], strict=False)
    stranded = any(each not in shared and {above, below} <= moved for above, each, below in triples)
    combines = theirs == old or (moved.isdisjoint(_moved(old, theirs)) and _agrees(combined, old, mine, theirs))
    if combines and not stranded:
        return combined, False
    return interleaved(target, current, base, first=mode.forward) if mode.force else later_order, True


def with_comments(order: Order, siblings: Siblings) -> Order:
    """A comment right above an entry goes wherever the entry does."""
    versions = siblings.versions
    wanted, found = (
        {ids[i]: ids[k] for i, k in match.new_below.items()}
        for ids, match in zip(siblings.ids[1:], (siblings.mine, siblings.theirs), strict=True)
    )
    if not (wanted or found):
        return order
    passed = _commented_out(found, siblings)
    entries = {comment: entry for comment, entry in found.items() if versions[entry].target and comment not in passed}
    for comment, entry in wanted.items():
        returns = not versions[entry].base or (versions[entry].current and not versions[comment].base)
        if returns and comment not in passed:
            entries[comment] = entry
        elif versions[entry].current and entries.get(comment) != entry:
            entries.pop(comment, None)  # the two sides disagree, so its merged place stands
    above: dict[Identity, list[Identity]] = defaultdict(list)
    for comment in filter(entries.__contains__, order):
        above[entries[comment]].append(comment)
    return [each for identity in order if identity not in entries for each in (*above.get(identity, ()), identity)]


def _commented_out(below: dict[Identity, Identity], siblings: Siblings) -> set[Identity]:
    """The comments that are an entry which later work switched off, or stand above one. They are not about the next."""
    lost = (base for base, _, now in siblings.versions.values() if base and not now and not is_comment(base))
    lines = TextIndex(line for node in lost for line in node.text.split("\n"))
    found: set[Identity] = set()
    for _, group in groupby(filter(below.__contains__, siblings.ids[2]), key=below.get):
        run = {comment: now.value for comment in group if (now := siblings.versions[comment].current)}
        is_dead = [bool(lines.like(text, _SWITCHED_OFF)) for text in run.values()]
        if any(is_dead):  # a closing bracket has no word to show that it belongs to them
            last = max(index for index, text in enumerate(run.values()) if is_dead[index] or not words(text))
            found.update(list(run)[: last + 1])
    return found


def _moved(old: Order, new: Order) -> set[Identity]:
    return set(old) - {old[index] for index, _ in common(old, new)}


def _agrees(order: Order, old: Order, mine: Order, theirs: Order) -> bool:
    """Whether each two children stand as the side that swapped them wants, and as before if neither did."""
    rank, own, other = ({child: index for index, child in enumerate(side)} for side in (order, mine, theirs))
    return len(old) <= _MOST_COMPARED and all(
        (rank[a] > rank[b]) == (own[a] > own[b] or other[a] > other[b]) for i, a in enumerate(old) for b in old[i + 1 :]
    )


def interleaved(frame: Order, other: Order, base: Order, *, first: bool) -> list[Identity]:
    """`frame`, with each child that only `other` has behind its neighbour there. Where `frame` has new children at the
    same spot, `first` puts it before them, unless they may stand for a neighbour that `frame` has lost."""
    framed, old, known = set(frame), set(base), {*base, *other}
    stand_ins = _stand_ins(base, set(other), frame)
    behind: dict[Identity | None, list[tuple[Identity, bool]]] = defaultdict(list)
    anchor: Identity | None = None
    early = first
    for child in other:
        if child in framed:
            anchor, early = child, first
        else:
            behind[stand_ins.get(anchor, anchor)].append((child, early or (first and anchor in stand_ins)))
            early = early and child not in old
    order: list[Identity] = []
    waiting = deque(behind[None])
    for child in frame:
        while waiting and (child in known or waiting[0][1]):
            order.append(waiting.popleft()[0])
        order.append(child)
        waiting += behind.get(child, ())
    return order + [child for child, _ in waiting]


def _stand_ins(base: Order, kept: Collection[Identity], frame: Order) -> dict[Identity | None, Identity]:
    """For each child, the last of those right behind it that are about to go. What replaces them takes their place."""
    shared = set(base).intersection(frame)

    def going(order: Order) -> Iterator[tuple[Identity | None, Identity]]:
        anchor = None
        for child in filter(shared.__contains__, order):
            if child in kept:
                anchor = child
            else:
                yield anchor, child

    still = set(going(frame))
    return dict(pair for pair in going(base) if pair in still)
