"""Makes one record of a call's judged steps. The gravest gives the verdict."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from evoundo.audit.readers.foreign.calls import ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import encoded
from evoundo.audit.readers.foreign.judging.steps import JudgedAct
from evoundo.audit.readers.foreign.places import Places
from evoundo.audit.record import Context, Record, UndoNow
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal, parse_files
from evoundo.resources.inodes import state_of

T = TypeVar("T")
_ONLY_THESE = "The rest of the harness, of which the log shows only these files: their modes, and what relies on them."


def call_record(call: ToolCall, steps: list[JudgedAct], transcript: Transcript, places: Places, project: str) -> Record:
    gravest = min(steps, key=_rank)
    originals = {place: one for step in steps[::-1] for place, one in step.originals.items()}
    context = replace(
        Context.of(call.time, call.session or transcript.session, transcript.actor),
        folder=transcript.root,
        cause=str(gravest.cause),
        rebuildable=gravest.is_rebuildable,
        salvage=tuple(originals),
        project=project if originals else "",
        remedy=_remedy(gravest, steps),
    )
    record = _static(call, steps) if gravest.finding else _recoverable(call, steps, places)
    return replace(record, context=context, originals=originals)


def _rank(step: JudgedAct) -> tuple[bool, ...]:
    """Lost work, a write to another machine, what can be made again, missing evidence, the rest."""
    return (
        not step.is_loss,
        step.is_rebuildable,
        not step.finding,
        bool(step.finding and step.finding.kind == "network"),
    )


def _static(call: ToolCall, steps: Sequence[JudgedAct]) -> Record:
    findings = _each(step.finding for step in sorted(steps, key=_rank))
    return Record.static(
        call.id,
        call.origin,
        findings,
        recoverability="irreversible" if any(s.is_loss for s in steps) else "unknown" if findings else "recoverable",
        message=call.title,
        effects=_each(effect for step in steps for effect in step.all_effects),
        diff=call.shown,
    )


def _recoverable(call: ToolCall, steps: Sequence[JudgedAct], places: Places) -> Record:
    record = _verifiable(call, steps, places) if any(step.sides for step in steps) else _static(call, steps)
    record = replace(record, not_checked=(*_each(n for step in steps for n in step.not_checked), *record.not_checked))
    fates = [step.journalled for step in steps if step.journalled]
    if undos := [fate.undo_now for fate in fates if fate.undo_now]:
        record = replace(record, undo_now=UndoNow.of(undos))
    if len(fates) < len(steps) or len({fate.harness for fate in fates}) > 1:
        return record
    undone_by = fates[0].undone_by if all(fate.undone_by for fate in fates) else None
    return replace(record, journal=fates[0].harness, applied=any(fate.applied for fate in fates), undone_by=undone_by)


def _verifiable(call: ToolCall, steps: Sequence[JudgedAct], places: Places) -> Record:
    """An excerpt is verified as plain text, since a part of a file need not parse."""
    old: dict[str, str | None] = {}
    new: dict[str, str | None] = {}
    for number, step in enumerate(steps):
        for path, sides in step.sides.items():
            name = places.in_state(path) + f" (logged lines {number + 1}).txt" * step.is_excerpt
            old[name], new[name] = old.get(name, sides[0]), sides[1]
    try:
        files = ({name: encoded(text) for name, text in side.items() if text is not None} for side in (old, new))
        before, after = (state_of(parse_files(side)) for side in files)
    except InputError as error:
        return Record.bad(call.id, call.origin, error.message, message=call.title)
    proposal = Proposal(message=call.title)
    record = Record(call.id, call.origin, proposal, before, after, not_checked=(_ONLY_THESE,), is_fragment=True)
    if all(step.sides and not step.is_excerpt for step in steps):
        return record
    return replace(record, effects=_each(effect for step in steps for effect in step.all_effects), diff=call.shown)


def _remedy(gravest: JudgedAct, steps: Sequence[JudgedAct]) -> str:
    """With a finding it is that finding's, and then the way back for the part that a journal holds."""
    if not gravest.finding:
        return " ".join(_each(step.remedy for step in reversed(steps)))  # the last change is taken back first
    others = _each(step.remedy for step in steps if step.journalled)
    return " ".join(_each([gravest.remedy or (gravest.finding.hint if others else ""), *others]))


def _each(items: Iterable[T | None]) -> tuple[T, ...]:
    """Once each, in order, without the empty ones."""
    return tuple(dict.fromkeys(item for item in items if item))
