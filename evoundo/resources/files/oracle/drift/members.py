"""Drift in a structured file, at and around the keys, items and statements that the mutation changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit, Reach
from evoundo.model.secrets import MASK, Secrets
from evoundo.resources.files.oracle.drift import splices, values
from evoundo.resources.files.oracle.drift.matching import Matched
from evoundo.resources.files.oracle.drift.new_members import new_member
from evoundo.resources.files.oracle.drift.sides import Sides
from evoundo.resources.files.oracle.drift.splices import Member, Splice
from evoundo.resources.files.oracle.format import Dialect

_MAX_CONTAINERS = 40
_NEAREST = 4  # siblings whose value drifts, in each container


def member_aims(sides: Sides, dialect: Dialect, root: Matched) -> Iterator[Aim]:
    for matched in islice(root.down_to_the_effect(), _MAX_CONTAINERS):
        container = Container(sides, dialect, matched)
        yield from container.own_aims()
        yield from container.near_aims()
    if root.kept:
        yield Aim("distant key", sides.path, Container(sides, dialect, root).distant, "far")


@dataclass(frozen=True, slots=True)
class Container:
    """The edits that can be made in one map or list."""

    sides: Sides
    dialect: Dialect
    matched: Matched

    def own_aims(self) -> Iterator[Aim]:
        matched, aim = self.matched, partial(self._aim, reach="own")
        rewritten = [old for old in matched.changed if not matched.inner(old)]
        for old in [*rewritten, *matched.deleted]:
            yield aim("other value", self._other_value, old)
            yield aim("absent", self._absent, old)
            if splices.empty_value(matched.before.children[old]):
                yield aim("empty value", self._empty, old)
        for old in rewritten:
            yield aim("already made", self._already_rewritten, old)
        for new in matched.created:
            if (node := matched.after.children[new]).key is not None:
                yield aim(
                    "exists already", self._exists, new, ", with another value", partial(values.other_values, node)
                )
                for inner in islice(values.maps_down_from(node), 2):
                    yield aim(
                        "exists already", self._exists, new, ", with other keys", partial(values.other_keys, inner)
                    )
                if splices.empty_value(node):
                    yield aim("empty value", self._exists, new, ", with an empty value", partial(values.emptied, node))
            yield aim("already made", self._exists, new, "", lambda draw: [])
        if self._is_function:
            yield aim("other value", self._other_body)

    def near_aims(self) -> Iterator[Aim]:
        matched = self.matched
        aim = partial(self._aim, plans_only=self._is_function)
        is_list = matched.before.kind == "list"
        ends = len(matched.before.children), len(matched.after.children)
        yield aim("item behind" if is_list else "sibling key", self.add, ends, True)
        if is_list:
            yield aim("item in front", self.add, (0, 0), False)
        if not (nearest := self._nearest()):
            return
        yield aim("item beside" if is_list else "sibling key", self._add_beside, nearest[:2])
        if is_list:
            return
        if self.dialect.comment:
            # A command may load and dump a file that has no comment to lose.
            bare = not re.search(rf"(?m)(?:^|\s){self.dialect.comment}", self.sides.before.text)
            yield aim("comment", self._comment, nearest[:2], plans_only=bare or self._is_function)
        kept = set(matched.kept)
        for old in [old for old in nearest if old in kept][:_NEAREST]:
            needed = matched.in_item or self._is_function or values.names_a_file(matched.before.children[old])
            yield aim("sibling value", self._change_sibling, old, plans_only=needed)
            if matched.before.children[old].key_span and len(matched.matches) > 1 and not matched.reordered:
                yield aim("sibling removed", self._remove_sibling, old, plans_only=True)
        if len(kept) > 1:
            yield aim("sibling values", self._change_siblings, plans_only=matched.in_item or self._is_function)
        for old in [old for old in matched.changed if matched.counterpart(old).kind in ("text", "atom")][:_NEAREST]:
            needed = self._is_function or values.names_a_file(matched.counterpart(old))
            yield aim("same value beside", self._add_same_value, old, plans_only=needed)

    def distant(self, draw: Draw) -> Edit | None:
        """Adds to a container that the mutation left alone, or to this one if it holds none."""
        inner = [matched for old in self.matched.kept if (matched := self.matched.inner(old))]
        if inner and draw.number(0, 3):
            return Container(self.sides, self.dialect, draw.pick(inner)).distant(draw)
        return self._add_beside(self.matched.kept, draw) if self.matched.kept else None

    def add(self, gaps: tuple[int, int], behind: bool, draw: Draw, value: str | None = None) -> Edit | None:
        matched, sides = self.matched, self.sides
        parents = matched.before, matched.after
        neighbours = [p.children[max(gap - behind, 0)] for p, gap in zip(parents, gaps, strict=True) if p.children]
        if matched.before.leads or len({node.table for node in neighbours}) > 1:
            return None
        if not (members := new_member(sides, self.dialect, matched, neighbours, value, draw)):
            return None
        where = (
            "in front" if not gaps[1] else "at its end" if gaps[1] == len(matched.after.children) else "in the middle"
        )
        what = "item" if matched.before.kind == "list" else "key" if value is None else "key with the same value"
        return sides.both(
            f"{sides.address(*matched.keys)} has one more {what}, {where}",
            splices.inserted(sides.before.text, matched.before, gaps[0], members[0], behind=behind),
            splices.inserted(sides.after.text, matched.after, gaps[1], members[1], behind=behind),
            lambda: splices.insertions(sides.before.text, matched.before, matched.gaps_for(gaps[1]), members[0]),
        )

    @property
    def _is_function(self) -> bool:
        return self.matched.before.is_function

    def _aim(
        self,
        kind: str,
        make: Callable[..., Edit | None],
        *args: object,
        reach: Reach = "near",
        plans_only: bool = False,
    ) -> Aim:
        return Aim(kind, self.sides.path, partial(make, *args), reach, plans_only)

    def _address(self, old: int) -> str:
        return self.sides.address(*self.matched.keys_of(self.matched.before, old))

    def _nearest(self) -> list[int]:
        """The members that both sides have, those closest to the effect first."""
        matched = self.matched
        spots = [*matched.changed, *matched.deleted, *(matched.gaps_for(new)[0] - 0.5 for new in matched.created[:8])][
            :24
        ]
        return sorted(matched.matches, key=lambda old: min((abs(old - spot) for spot in spots), default=0))

    def _add_beside(self, candidates: list[int], draw: Draw, value: str | None = None) -> Edit | None:
        old, behind = draw.pick(candidates), draw.number(0, 1)
        return self.add((old + behind, self.matched.matches[old] + behind), bool(behind), draw, value)

    def _add_same_value(self, old: int, draw: Draw) -> Edit | None:
        value = self.matched.counterpart(old).raw
        # Under a made-up key, a finding could show a secret that its own key would have masked.
        secret = MASK in Secrets().mask_at(self._address(old), value)
        if secret or "\n" in value or self.matched.before.commas != self.matched.after.commas:
            return None
        return self._add_beside([old], draw, value)

    def _comment(self, candidates: list[int], draw: Draw) -> Edit | None:
        old, comment = draw.pick(candidates), f"{self.dialect.comment} {draw.sentence()}"
        sides = (
            (self.sides.before.text, self.matched.before.children[old]),
            (self.sides.after.text, self.matched.counterpart(old)),
        )
        without, mutated = (splices.commented(text, node, comment) for text, node in sides)
        return self.sides.both(f"{self._address(old)} has a new comment above it", without, mutated)

    def _change_sibling(self, old: int, draw: Draw) -> Edit | None:
        one, other = self.matched.before.children[old], self.matched.counterpart(old)
        while one.children and not (one.pinned or other.pinned):
            inner = Matched(one, other)
            if not inner.matches:
                return None
            index = draw.pick(list(inner.matches))
            one, other = one.children[index], inner.counterpart(index)
        if one.kind not in ("text", "atom") or one.pinned or other.pinned:
            return None
        start, end, value = splices.other_value(one, draw)
        return self.sides.both(
            f"{self._address(old)} holds another value",
            splices.replaced(self.sides.before.text, [(start, end, value)]),
            splices.replaced(self.sides.after.text, [(other.value_start, other.end, value)]),
        )

    def _change_siblings(self, draw: Draw) -> Edit | None:
        """Every plain value that the mutation left alone here, since an undo may reset any one of them."""
        pairs = ((self.matched.before.children[old], self.matched.counterpart(old)) for old in self.matched.kept)
        plain = [
            (a, b) for a, b in pairs if a.kind in ("text", "atom") and a.free and b.free and not values.names_a_file(a)
        ]
        parts = [(splices.other_value(one, draw), other) for one, other in plain[: values.MAX_SCALARS]]
        if len(parts) < 2:
            return None
        return self.sides.both(
            f"the other keys of {self.sides.address(*self.matched.keys)} hold other values",
            splices.replaced(self.sides.before.text, [part for part, _ in parts]),
            splices.replaced(self.sides.after.text, [(other.value_start, other.end, part[2]) for part, other in parts]),
        )

    def _remove_sibling(self, old: int, draw: Draw) -> Edit | None:
        matched = self.matched
        return self.sides.both(
            f"{self._address(old)} is absent",
            splices.removed(self.sides.before.text, matched.before, matched.before.children[old]),
            splices.removed(self.sides.after.text, matched.after, matched.counterpart(old)),
        )

    def _other_value(self, old: int, draw: Draw) -> Edit | None:
        parts = values.other_values(self.matched.before.children[old], draw)
        return self.sides.own(
            f"{self._address(old)} holds another value", splices.replaced(self.sides.before.text, parts)
        )

    def _empty(self, old: int, draw: Draw) -> Edit | None:
        text = splices.replaced(self.sides.before.text, values.emptied(self.matched.before.children[old], draw))
        return self.sides.own(f"{self._address(old)} holds an empty value", text)

    def _other_body(self, draw: Draw) -> Edit | None:
        body = self.matched.before
        statement = Member(self.dialect.pair.format(draw.word(), 1))
        text = splices.inserted(self.sides.before.text, body, len(body.children), statement, behind=True)
        return self.sides.own(f"{self.sides.address(*self.matched.keys)} has another body", text)

    def _absent(self, old: int, draw: Draw) -> Edit | None:
        text = splices.removed(self.sides.before.text, self.matched.before, self.matched.before.children[old])
        return self.sides.own(f"{self._address(old)} is absent", text)

    def _already_rewritten(self, old: int, draw: Draw) -> Edit | None:
        one, other = self.matched.before.children[old], self.matched.counterpart(old)
        if not (one.free and other.free) or one.nests or other.nests or "\n" in other.raw:
            return None
        text = splices.replaced(self.sides.before.text, [(one.value_start, one.end, other.raw)])
        return self.sides.own(f"{self._address(old)} holds the new value already", text)

    def _exists(self, new: int, how: str, altered: Callable[[Draw], list[Splice]], draw: Draw) -> Edit | None:
        matched, node = self.matched, self.matched.after.children[new]
        if matched.before.commas != matched.after.commas or matched.before.leads or not node.free:
            return None
        member = splices.lifted(self.sides.after.text, node, altered(draw))
        gap = matched.gaps_for(new)[-1 if node.table else 0]
        place = self.sides.address(*matched.keys_of(matched.after, new))
        return self.sides.own(
            f"{place} exists already{how}",
            splices.inserted(self.sides.before.text, matched.before, gap, Member(member, node.spacing), behind=True),
        )
