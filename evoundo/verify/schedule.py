"""The order in which drifts are drawn: aimed cases first, and every kind before any kind comes again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, zip_longest
from random import Random
from typing import TypeVar

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit
from evoundo.model.scope import Scope
from evoundo.resources.table import FILES, divided_bundles, resources_at
from evoundo.verify.combination import compatible

_T = TypeVar("_T")
_MAX_PATHS = 32  # of a larger change, a sample is aimed at; the round trip covers all of it
_MAX_AT_ONCE = 48
_MAX_FAR = 12  # ordinary writes far from the effect that are tried for a conflict
_ORDINARY_DRAWS = 8
_OWN_FIRST = 20  # aims at the effect's own addresses that go ahead of those beside it
_MAX_REPEATS = 200  # draws in a row that give nothing new, after which the drifts have run out


@dataclass(frozen=True, slots=True)
class Drift:
    """`number` and the seed are enough to draw it again."""

    number: int
    aims: tuple[Aim, ...]
    edits: tuple[Edit, ...]

    @property
    def kind(self) -> str:
        return self.aims[0].kind


class Schedule:
    def __init__(self, change: Change, scope: Scope, seed: int) -> None:
        self._change, self._seed = change, seed
        roots = address.bundles_among(change.paths, change.before, change.after)
        paths = [path for path in change.paths if path not in roots]
        paths = paths if len(paths) <= _MAX_PATHS else sorted(Random(seed).sample(paths, _MAX_PATHS))
        # The oracle of files also drifts the folders and files around a change.
        oracles = (resource.oracle for resource in dict.fromkeys([FILES, *resources_at(change, paths)]))
        aims = [aim for oracle in oracles for aim in oracle.aims(change, paths, scope)]
        aims += [aim for root, kind in divided_bundles(change).items() for aim in kind.aims(root, change)]
        self._own = [aim for aim in aims if aim.reach == "own"]
        self._paired = sorted((aim for aim in aims if aim.reach in ("near", "far")), key=lambda aim: aim.reach == "far")
        ordinary = [aim for aim in aims if aim.is_ordinary]
        far = _fairly([aim for aim in ordinary if aim.reach == "far"], Random(seed))
        self.ordinary = [*(aim for aim in ordinary if aim.reach != "far"), *far[:_MAX_FAR]]
        # Those that drift can only replace whole, such as a binary file.
        self.opaque = set(paths) - {aim.path for aim in aims if aim.reach != "own" and aim.kind != "mode"}

    def edits_of(self, aim: Aim) -> Iterator[Edit]:
        """Enough of them that an undo which refuses every one does so by no accident."""
        return filter(None, (aim.make(Draw(self._seed, number)) for number in range(_ORDINARY_DRAWS)))

    def untried(self) -> list[str]:
        """The ordinary writes that matter to this change, and of which none could be made."""
        return [aim.untried for aim in self.ordinary if aim.untried and not any(self.edits_of(aim))]

    def before(self) -> Iterator[Drift]:
        """Each kind starts with all of its aims at once, since few states can afford to run the command again."""
        random = Random(f"{self._seed}/before")
        at_once = [aims[:_MAX_AT_ONCE] for aims in _grouped(self._own, lambda aim: aim.kind) if len(aims) > 1]
        # A command most often reads the keys beside those that it writes.
        paired = sorted(_fairly(self._paired, random), key=lambda aim: aim.kind != "sibling values")
        alone = ([aim] for aim in _alternating([_fairly(self._own, random), paired], first=_OWN_FIRST))
        return self._drawn(chain(at_once, alone, self._mixed(random)), count(1, 2))

    def after(self) -> Iterator[Drift]:
        random = Random(f"{self._seed}/after")
        return self._drawn(([aim] for _ in count() for aim in _fairly(self._paired, random)), count(0, 2))

    def _mixed(self, random: Random) -> Iterator[list[Aim]]:
        while True:
            for aim in _fairly(self._paired, random):
                yield [aim]
                if self._own:
                    yield [random.choice(self._own), aim]

    def _drawn(self, plans: Iterable[list[Aim]], numbers: Iterator[int]) -> Iterator[Drift]:
        seen: set[Hashable] = set()
        repeats = 0
        for aims, number in zip(plans, numbers, strict=False):
            draw = Draw(self._seed, number)
            # A second draw, since one that falls on an impossible edit would cost the aim its turn.
            made = {edit: aim for aim in aims if (edit := aim.make(draw) or aim.make(draw))}
            edits = compatible(self._change, list(made))
            outcome = tuple((edit.path, edit.without, edit.mutated) for edit in edits)
            if edits and outcome not in seen:
                seen.add(outcome)
                repeats = 0
                yield Drift(number, tuple(made[edit] for edit in edits), tuple(edits))
            elif (repeats := repeats + 1) > _MAX_REPEATS:
                return


def _alternating(sequences: Sequence[Sequence[_T]], first: int = 0) -> list[_T]:
    """One of each in turn, after a head start for the first."""
    head, *others = sequences or [[]]
    return [*head[:first], *(item for row in zip_longest(head[first:], *others) for item in row if item is not None)]


def _grouped(aims: Iterable[Aim], by: Callable[[Aim], str]) -> list[list[Aim]]:
    groups = defaultdict(list)
    for aim in aims:
        groups[by(aim)].append(aim)
    return list(groups.values())


def _fairly(aims: list[Aim], random: Random) -> list[Aim]:
    """Each aim once: the kinds take turns, and within a kind the files do."""
    kinds = (random.sample(group, len(group)) for group in _grouped(aims, lambda aim: aim.kind))
    return _alternating([_alternating(_grouped(group, lambda aim: aim.path)) for group in kinds])
