"""An undo that an agent asks for. It must not come to forcing or approving under another name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evoundo import planner
from evoundo.guard.harness import OpenHarness
from evoundo.guard.selection import Selection
from evoundo.guard.undo import undo
from evoundo.guard.undo_answers import answers_of
from evoundo.guard.undo_trial import WayOn
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError, InputError
from evoundo.model.verdict import Undone
from evoundo.verify.policy import PolicyCheck


def undo_as_agent(
    harness: OpenHarness,
    selection: Selection,
    *,
    keep: Sequence[str] = (),
    cascade: bool,
    keep_later: bool,
    carry: bool = False,
    dry_run: bool,
) -> Undone:
    """It keeps to the policy like any other change, and cannot overwrite later work or leave data behind."""

    def permit(change: Change, entries: Sequence[Entry]) -> None:
        check = PolicyCheck(change, planner.effects(change), {}, harness.scope)
        overruled = _overruled(harness, entries, in_part=bool(selection.only or keep or keep_later))
        if findings := [*map(str, check.breaches(None)), *map(str, check.holds()), *overruled]:
            reasons = harness.secrets(change.before, change).mask(" ".join(findings[:10]))
            hint = "Nothing was changed. Ask the user for it, or select less."
            raise EvoUndoError(f"Only a person may make this undo: {reasons}", hint)

    if cascade and keep_later:
        raise InputError("cascade and keep_later are two different ways on.", "Choose one of them.")
    way = WayOn(cascade, "keep-later" if keep_later else "raise", "carry" if carry else "raise")
    way = replace(way, answers=answers_of(keep, (), None, harness.address_of))
    return undo(harness, selection, way, dry_run=dry_run, permit=permit)


def _overruled(harness: OpenHarness, entries: Sequence[Entry], *, in_part: bool) -> Iterator[str]:
    """To undo an undo brings back what that removed, unless all of that is undone along with it."""
    going = set() if in_part else {entry.id for entry in entries}
    for entry in entries:
        if not (returning := set(entry.undoes) - going):
            continue
        if entry.is_guards_undo or entry.is_recovery:
            yield f"{entry.id} mends what the guard refused or what a disaster removed."
        elif any(one.resolves for one in harness.store.entries() if one.id in returning):
            yield f"{entry.id} took back a change that needed a person's approval."
