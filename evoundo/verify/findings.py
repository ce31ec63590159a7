"""Turns what an undo got wrong into findings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, islice

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Obstacle
from evoundo.model.mismatch import Mismatch
from evoundo.model.state import State
from evoundo.model.verdict import Finding
from evoundo.verify.laws import DRIFT_AFTER, DRIFT_BEFORE, ROUND_TRIP
from evoundo.verify.undos import Undo

MAX_FINDINGS = 8  # for one state
_HINTS = {
    ROUND_TRIP: "Put back all that the mutation changes, with its comments and modes, and nothing else.",
    DRIFT_BEFORE: "Assume no old value: capture what stands there, or that nothing does, and put that back.",
    DRIFT_AFTER: "Change only what the mutation changed, and find it by name or content, not by position.",
}
_PLANNER_HINT = "Make the change in smaller steps, or supply an undo."


def not_restored(undo: Undo, law: str, found: Iterable[Mismatch], expected: State, actual: State) -> list[Finding]:
    hint = _HINTS[law] if undo.supplied else _PLANNER_HINT
    return [
        Finding("not-restored", place, f"{undo.name} {_what(mismatch)}.", mismatch.expected, mismatch.actual, hint)
        for place, mismatch in located(found, expected, actual)
    ]


def blocked(undo: Undo, conflicts: Iterable[Obstacle], hint: str = _PLANNER_HINT) -> list[Finding]:
    return [
        Finding("not-restored", c.address, f"{undo.name} cannot go ahead: this {c.reason}.", c.before, c.now, hint)
        for c in islice(conflicts, MAX_FINDINGS)
    ]


def never_written(obstacles: Iterable[Obstacle]) -> list[Finding]:
    hint = "Leave what the change touches readable and writable for its owner, under a name that is tracked."
    return [
        Finding("not-restored", o.address, f"No undo could write here: after the change it {o.reason}.", hint=hint)
        for o in islice(obstacles, MAX_FINDINGS)
    ]


def located(found: Iterable[Mismatch], expected: State, actual: State) -> Iterator[tuple[str, Mismatch]]:
    """Each mismatch with its address. A line is named as the planner names it, so that a plan can speak of it."""
    for (place, in_text), group in groupby(islice(found, MAX_FINDINGS), lambda m: (m.address, m.line is not None)):
        mismatches, path = list(group), address.split(place)[0]
        places = [address.join(path, f"L{mismatch.line}") if in_text else place for mismatch in mismatches]
        if in_text:
            effects = planner.effects(Change(actual, actual.edit({path: expected.get(path)})))
            places = [effect.address for effect in effects] if len(effects) == len(places) else places
        yield from zip(places, mismatches, strict=True)


def _what(mismatch: Mismatch) -> str:
    if mismatch.expected is None:
        return "leaves something behind here"
    return "loses what belongs here" if mismatch.actual is None else "leaves the wrong value here"
