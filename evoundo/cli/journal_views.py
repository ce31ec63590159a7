"""The journal and one entry of it, as people read them. What comes in here is masked already."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from typing import TYPE_CHECKING

from evoundo.cli.terminal import coloured, say, say_notes
from evoundo.cli.views import (
    FEW,
    harness_only,
    local_time,
    one_line,
    outside_note,
    print_diff,
    print_effects,
    print_entry,
    print_evidence,
    print_findings,
    print_outside,
    print_rest,
    print_rows,
)
from evoundo.model.text import listed, plural
from evoundo.model.times import spelled
from evoundo.model.verdict import States

if TYPE_CHECKING:
    from evoundo.guard.results import Details, LogLine, Restored, Undoability

_EFFECTS, _GIVEN_UP = 20, 10
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_UNDO_WORDS = {
    "clean": ("It can be undone cleanly", "green"),
    "conflict": ("Its undo would conflict now", "red"),
    "impossible": ("It cannot be undone", "red"),
    "unknown": ("Whether it can be undone is not known", "yellow"),
    "nothing": ("There is nothing to undo", "bold"),
}


def print_log(lines: Sequence[LogLine], marked: Callable[[LogLine], LogLine], *, flat: bool) -> None:
    """A session's entries stand together, where its last one belongs. So the last line is always the newest."""
    if flat or not any(line.entry.session for line in lines):
        short = _short_names({line.entry.session or "" for line in lines})
        for line in lines:
            print_entry(line.entry, _note(marked(line)), session=short[line.entry.session or ""])
        return
    last = {line.entry.session: number for number, line in enumerate(lines)}
    order = sorted(enumerate(lines), key=lambda pair: last[pair[1].entry.session] if pair[1].entry.session else pair[0])
    for number, (session, pairs) in enumerate(groupby(order, lambda pair: pair[1].entry.session or None)):
        group = [line for _, line in pairs]
        actors = {line.entry.actor for line in group}
        actor = actors.pop() if len(actors) == 1 else None
        title = f"session {one_line(session, 300)}" if session else "no session"
        facts = [*[f"by {one_line(actor or '')}"] * bool(actor), *[plural(len(group), "entry")] * (len(group) > 1)]
        say("\n" * bool(number), (title, "bold cyan"), "".join(f", {fact}" for fact in facts))
        for line in group:
            print_entry(line.entry, _note(marked(line)), with_actor=not actor)


def _short_names(sessions: Collection[str]) -> dict[str, str]:
    """The start of a UUID, which `--session` takes too. Some begin with a clock, and need more to be told apart."""
    size = next((n for n in (8, 13, 18) if len({name[:n] for name in sessions}) == len(sessions)), None)
    return {name: name[:size] if _UUID.fullmatch(name) else name for name in sessions}


def _note(line: LogLine) -> str:
    notes = [f"{'partly ' * line.is_partly_undone}undone by {line.undone_by}"] if line.undone_by else []
    if (undo := line.undo) and undo.outcome == "conflict":
        notes.append("undo strands data" if any(one.is_sure for one in undo.stranded) else "undo conflicts")
    elif undo and undo.outcome in ("impossible", "unknown") and not line.entry.erased:
        notes.append("cannot be undone" if undo.outcome == "impossible" else "undo not tried")
    return "".join(f"  ({note})" for note in notes)


def print_details(details: Details, *, with_plan: bool, with_states: bool) -> None:
    entry, verdict = details.entry, details.entry.verdict
    what = coloured(entry.decision) if entry.kind == "mutation" else entry.kind
    judged = (": ", coloured(verdict.recoverability), harness_only(verdict)) if verdict else ()
    say(what, " ", (entry.id, "bold"), *judged, outside_note(entry.outside))
    facts = {
        "who": entry.actor
        or ("not known: it was edited outside the guard" if entry.kind == "outside" else "not known"),
        "session": entry.session,
        "when": _when(entry.moment.astimezone()),
        "why": entry.message,
        "command": entry.proposal and entry.proposal.run,
        "undoes": listed(entry.undoes),
        "answers": entry.resolves,
        "answered by": details.resolved_by,
    }
    print_rows({name: fact for name, fact in facts.items() if fact}, False, indent=2)
    say()
    if verdict and entry.is_refusal:
        say((f"It was {entry.decision}:", "bold"))
        print_findings(verdict, limit=None)
        verdict = replace(verdict, findings=())
    if details.undo:
        _print_undoability(details, details.undo)
    if entry.is_refusal or details.undo:
        say()
    print_effects(entry.effects, limit=None if with_plan else _EFFECTS)
    print_outside(entry.outside, verdict.held_back if verdict else (), limit=None)
    if verdict and not with_plan:
        verdict = replace(verdict, states=States())
    if verdict and (
        with_plan or verdict.findings or verdict.not_checked or verdict.scores or verdict.supplied_undo != "none"
    ):
        say(("When it was verified", "bold"))
        print_evidence(verdict, limit=None)
    if verdict and with_states:
        kinds = textwrap.fill(", ".join(f"{count} {kind}" for kind, count in verdict.states.kinds.items()), 68)
        print_rows({"states": kinds or None, "seed": str(verdict.seed)}, False, indent=2)
    if entry.undone_by_command and entry.proposal:
        say(("Its own undo command", "bold"))
        say(f"  {entry.proposal.undo}")
    elif entry.plan and with_plan:
        say(("Plan", "bold"))
        for step in entry.plan:
            say(f"  {step}")
    if details.diff:
        say()
    print_diff(details.diff)


def _print_undoability(details: Details, undo: Undoability) -> None:
    id, (words, style) = details.entry.id, _UNDO_WORDS[undo.outcome]
    if details.entry.is_refusal and not (details.resolved_by or details.entry.erased):
        answers = f"Answer with `evoundo approve {id}` or `evoundo reject {id}`."
        say(answers if details.entry.decision == "held" else f"To apply it all the same: evoundo approve {id} --force")
        return
    if details.undone_by and undo.outcome != "nothing":
        say(f"A part of it was undone by {details.undone_by}. This is about the rest.")
    if undo.outcome == "clean":
        if details.entry.verdict and details.entry.verdict.lost_data:
            words, style = "Only its tracked changes can be undone", "yellow"
        say((words, style), ", if the checks agree" * bool(undo.not_checked), f": evoundo undo {id}")
    else:
        say((f"{words}.", style), "" if undo.conflicts else f" {undo.message}")
    for obstacle in undo.conflicts[:FEW]:
        say(f"  {one_line(str(obstacle), 400)}.")
    print_rest(undo.conflicts, FEW, "conflict", False)
    doubts = (one.as_warning() for one in undo.stranded if undo.conflicts and not one.is_sure)
    say_notes((*undo.warnings, *doubts), indent="  ")
    for note in undo.not_checked:
        say("  ", (note, "yellow"))
    if undo.outcome == "conflict":
        say(f"To go on: evoundo undo {id}")
    if undo.hint:
        say("  " * (undo.outcome == "conflict"), undo.hint, whole=True)


def print_intention(planned: Restored, *, err: bool) -> None:
    """What a restore would give up."""
    later = planned.given_up[::-1]
    cost = f" That gives up {plural(len(later), 'later entry')}:" * bool(later)
    say(f"This would {planned.message}.{cost}", err=err)
    for entry in later[:_GIVEN_UP]:
        what = entry.message or ("outside edit" if entry.kind == "outside" else "no message")
        who = f"  {entry.actor}" if entry.actor else ""
        say("  ", (entry.id, "bold"), f"  {local_time(entry)}{who}  {one_line(what)}", err=err)
    if rest := later[_GIVEN_UP:]:
        say(f"  and {len(rest)} more, up to {local_time(rest[-1])}", err=err)
    if later:
        say(f"It makes {plural(len(planned.effects), 'change')}:", err=err)


def print_restored_changes(restored: Restored, *, err: bool) -> None:
    print_effects(restored.effects, err=err)
    say_notes(restored.warnings, err=err)
    print_diff(restored.diff)


def _when(moment: datetime) -> str:
    seconds = int((datetime.now().astimezone() - moment).total_seconds())
    units = ("day", 86400), ("hour", 3600), ("minute", 60)
    ago = next((f" ({plural(seconds // size, unit)} ago)" for unit, size in units if seconds >= size), "")
    return spelled(moment) + ago
