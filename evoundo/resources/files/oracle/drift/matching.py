"""Finds the same map or list in the two outlines of a file, and the members that both have."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property

from evoundo.resources.files.oracle.outline import OutlineNode


@dataclass(frozen=True)
class Matched:
    before: OutlineNode
    after: OutlineNode
    keys: tuple[str | int, ...] = ()

    @cached_property
    def matches(self) -> dict[int, int]:
        """From index before to index after. A member that could be taken for another has no match."""
        old, new = dict(enumerate(self.before.children)), dict(enumerate(self.after.children))
        matches = _matched(old, new, _identity)
        taken = set(matches.values())
        old = {index: node for index, node in old.items() if index not in matches and node.key is None}
        new = {index: node for index, node in new.items() if index not in taken and node.key is None}
        return dict(sorted((matches | _matched(old, new, _name)).items()))

    @cached_property
    def kept(self) -> list[int]:
        return [old for old in self.matches if self.before.children[old].value == self.counterpart(old).value]

    @cached_property
    def changed(self) -> list[int]:
        return sorted(self.matches.keys() - set(self.kept))

    @cached_property
    def deleted(self) -> list[int]:
        return _without_like(self.before, self.after, set(self.matches))

    @cached_property
    def created(self) -> list[int]:
        return _without_like(self.after, self.before, set(self.matches.values()))

    @cached_property
    def reordered(self) -> bool:
        return list(self.matches.values()) != sorted(self.matches.values())

    @property
    def in_item(self) -> bool:
        """Inside a list item, any value may be what the item is known by."""
        return any(isinstance(key, int) for key in self.keys)

    def counterpart(self, old: int) -> OutlineNode:
        return self.after.children[self.matches[old]]

    def keys_of(self, parent: OutlineNode, index: int) -> tuple[str | int, ...]:
        key = parent.children[index].key
        return *self.keys, index if key is None else key

    def inner(self, old: int) -> Matched | None:
        """What a matched member holds, if it is the same sort of container on both sides."""
        one, other = self.before.children[old], self.counterpart(old)
        if one.nests and (one.kind, one.table) == (other.kind, other.table) and not (one.pinned or other.pinned):
            return Matched(one, other, self.keys_of(self.before, old))
        return None

    def down_to_the_effect(self) -> Iterator[Matched]:
        """Every container that the mutation changed, inner ones first."""
        for old in self.changed:
            if inner := self.inner(old):
                yield from inner.down_to_the_effect()
        yield self

    def gaps_for(self, gap: int) -> range:
        """Where, before the mutation, something may stand that stands in this gap after it."""
        if self.reordered:
            return range(len(self.before.children) + 1)
        first = max((old + 1 for old, new in self.matches.items() if new < gap), default=0)
        last = min((old for old, new in self.matches.items() if new >= gap), default=len(self.before.children))
        return range(first, last + 1)


def _identity(node: OutlineNode) -> Hashable:
    return node.value if node.key is None else node.key


def _name(node: OutlineNode) -> Hashable:
    """An item that is a map goes by its first text, such as `name: retry`."""
    texts = ((child.key, child.value) for child in node.children if child.kind == "text" and node.kind == "map")
    return next(texts, id(node))


def _matched(
    old: dict[int, OutlineNode], new: dict[int, OutlineNode], by: Callable[[OutlineNode], Hashable]
) -> dict[int, int]:
    left, right = ({index: by(node) for index, node in side.items()} for side in (old, new))
    counts = Counter([*left.values(), *right.values()])
    where = {identity: index for index, identity in right.items()}
    return {index: where[identity] for index, identity in left.items() if identity in where and counts[identity] == 2}


def _without_like(parent: OutlineNode, other: OutlineNode, matched: set[int]) -> list[int]:
    known = set(map(_identity, other.children))
    return [i for i, node in enumerate(parent.children) if i not in matched and _identity(node) not in known]
