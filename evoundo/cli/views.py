"""Verdicts and entries as people read them. What comes in here is masked already."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from evoundo.cli.terminal import coloured, say
from evoundo.model.change import Effect
from evoundo.model.entry import Entry
from evoundo.model.outside import IN_GIT, ONCE_APPLIED, Outside, by_verb, in_words, let_through, unchanged
from evoundo.model.text import plural, shorten
from evoundo.model.verdict import STRANDING, Finding, Verdict

if TYPE_CHECKING:
    from evoundo.guard.results import Details

FEW = 8
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def print_verdict(verdict: Verdict, *, err: bool = False, limit: int | None = FEW) -> None:
    """`limit` is for effects and for findings; None prints them all."""
    title = f' "{one_line(verdict.message)}"' if verdict.message else ""
    say(
        coloured(verdict.decision),
        (f" {verdict.id}".rstrip(), "bold"),
        f"{title}: ",
        coloured(verdict.recoverability),
        outside_note(verdict.outside),
        err=err,
    )
    print_effects(verdict.effects, err=err, limit=limit)
    if not verdict.effects:
        say("  No tracked file changed.", err=err)
    print_outside(verdict.outside, verdict.held_back, err=err, limit=limit)
    if (states := verdict.states).passed < states.tried:
        say(f"  Verification stopped at drifted state {states.tried}, which failed.", err=err)
    elif states.tried:
        refused = f", and was refused as a conflict in {states.refused} more" if states.refused else ""
        say(f"  The undo worked in {states.passed} of {plural(states.tried, 'drifted state')}{refused}.", err=err)
    if verdict.supplied_undo != "none":
        stood_in = verdict.supplied_undo == "failed" and verdict.recoverability == "recoverable"
        ending = "; the planner's own takes its place." if stood_in else "."
        say("  The supplied undo ", coloured(verdict.supplied_undo), ending, err=err)
    for score in (score for score in verdict.scores if score.before or score.after):
        before, after = ("none" if value is None else f"{value:g}" for value in (score.before, score.after))
        say(f"  Score of {score.probe}: {before} -> {after}", err=err)
    for finding in verdict.findings[:limit]:
        # The last line says how to answer a held change.
        is_held = verdict.decision == "held" and finding.kind == "review"
        print_finding(replace(finding, hint="") if is_held else finding, err=err)
    print_rest(verdict.findings, limit, "finding", err)
    for text in verdict.not_checked:
        if text.startswith((ONCE_APPLIED, IN_GIT)):
            say((f"  {text}", "yellow"), err=err)
        elif text not in let_through(verdict.outside):  # it is listed above
            say((f"  Not checked: {text}", "dim"), err=err)


def print_next_step(verdict: Verdict, *, err: bool = False) -> None:
    same = unchanged(verdict.outside)
    what = "its tracked changes" if any(one.kind == "write" for one in verdict.outside) else "it"
    steps = {
        "accepted": f"To take {what} back: evoundo undo {verdict.id}",
        "held": f"{same.removesuffix('.')} yet. See `evoundo review`, then `evoundo approve {verdict.id}` or `reject`.",
        "rejected": f"{same} To apply it all the same: evoundo approve {verdict.id} --force",
    }
    if verdict.decision == "accepted" and any(note.startswith(("Ignored ", IN_GIT)) for note in verdict.not_checked):
        same = "There is nothing to take back."
    has_step = verdict.effects or verdict.held_back or verdict.decision == "held"
    say(steps[verdict.decision] if has_step else same, err=err)


def outside_note(outside: Sequence[Outside]) -> tuple[str, str]:
    """The end of a first line."""
    return f" (outside, for good: {one_line(in_words(outside), 1000)})" if outside else "", "yellow"


def print_outside(
    outside: Sequence[Outside], held_back: Sequence[str] = (), *, err: bool = False, limit: int | None = FEW
) -> None:
    """Every host is printed, since a user copies them into the policy."""
    found = by_verb(outside)
    _print_addresses("reached", found["reached"], None, err)
    _print_addresses("wrote", found["wrote"], limit, err)
    _print_addresses("deleted", found["deleted"], limit, err)
    _print_addresses("held back", held_back, limit, err)


def print_finding(finding: Finding, *, err: bool = False) -> None:
    place = f" at {finding.address}" if finding.address else ""
    say(
        "  ",
        (finding.kind, "yellow" if finding.kind in ("residue", STRANDING) else "red"),
        f"{place}: {finding.message}",
        err=err,
    )
    rows = {"when": finding.drift, "expected": finding.expected, "actual": finding.actual}
    if finding.kind == "not-restored" and (finding.expected, finding.actual) != (None, None):
        rows |= {name: "(nothing)" for name in ("expected", "actual") if rows[name] is None}
    advice = "to undo" if finding.kind == STRANDING else "to fix"
    rows |= {"replay": finding.replay and f"add --replay {finding.replay}", advice: finding.hint or None}
    print_rows(rows, err)


def print_effects(effects: Sequence[Effect], *, err: bool = False, limit: int | None = FEW) -> None:
    for effect in effects[:limit]:
        source = f"{effect.source} -> " if effect.source else ""
        say("  ", coloured(effect.change, 9), one_line(f"{source}{effect.address}", 300), err=err)
    print_rest(effects, limit, "effect", err)


def print_entry(entry: Entry, note: str = "") -> None:
    """One line."""
    is_agents = entry.kind == "outside" and entry.actor not in (None, "git", "evoundo")  # a hook has put it down to one
    what = coloured(entry.decision, 8) if entry.kind == "mutation" else f"{'agent' if is_agents else entry.kind:8}"
    places = ", ".join(effect.address for effect in entry.effects[:2])
    places += f" and {len(entry.effects) - 2} more" if len(entry.effects) > 2 else ""
    text, places = (f"  {part}" if part else "" for part in (one_line(entry.message), one_line(places, 100)))
    time = entry.time[:16].replace("T", " ")
    note += "  (erased)" if entry.erased else ""
    say((entry.id, "bold"), f"  {time}  ", what, text, (places, "dim"), (note, "yellow"), outside_note(entry.outside))


def print_details(details: Details, *, with_states: bool = True) -> None:
    entry = details.entry
    if entry.verdict:
        print_verdict(entry.verdict, limit=None)
    else:
        say(f"{entry.kind} ", (entry.title, "bold"), outside_note(entry.outside))
        print_effects(entry.effects, limit=None)
        print_outside(entry.outside, limit=None)
    kinds = entry.verdict.states.kinds if entry.verdict and with_states else {}
    facts = {
        "time": entry.time,
        "actor": entry.actor,
        "session": entry.session,
        "command": entry.proposal and entry.proposal.run,
        "states": textwrap.fill(", ".join(f"{count} {kind}" for kind, count in kinds.items()), 100),
        "seed": str(entry.verdict.seed) if entry.verdict and with_states else None,
        "undoes": ", ".join(entry.undoes),
        "answers": entry.resolves,
        "answered by": details.resolved_by,
        "undone by": details.undone_by,
    }
    print_rows({name: fact for name, fact in facts.items() if fact}, False, indent=2)
    if entry.undone_by_command and entry.proposal:
        say(("Its own undo command", "bold"))
        say(f"  {entry.proposal.undo}")
    elif entry.plan:
        say(("Plan", "bold"))
        for step in entry.plan:
            say(f"  {step}")
    print_diff(details.diff)


def print_diff(diff: str) -> None:
    for line in diff.removesuffix("\n").split("\n") if diff else ():
        say((line, "bold" if line[:4] in ("+++ ", "--- ") else _DIFF_STYLES.get(line[:1], "")))


def print_values(rows: dict[str, str | None], *, err: bool = False) -> None:
    """Values side by side, where None means that nothing stands."""
    if any(value is not None for value in rows.values()):
        print_rows({name: "(nothing)" if value is None else value for name, value in rows.items()}, err)


def one_line(text: str, limit: int = 72) -> str:
    return shorten(text.replace("\n", "\\n"), limit)


def _print_addresses(verb: str, addresses: Sequence[str], limit: int | None, err: bool) -> None:
    for place in addresses[:limit]:
        say("  ", (f"{verb:8} ", "yellow"), one_line(place, 300), err=err)
    print_rest(addresses, limit, "path", err)


def print_rows(rows: dict[str, str | None], err: bool, indent: int = 4) -> None:
    shown = {name: text for name, text in rows.items() if text is not None}
    width = max(map(len, shown), default=0) + 2
    for name, text in shown.items():
        for number, line in enumerate(shorten(text, 1200).rstrip("\r\n").split("\n")):
            say(" " * indent, (("" if number else name).ljust(width), "dim"), line.removesuffix("\r"), err=err)


def print_rest(items: Sequence[object], limit: int | None, noun: str, err: bool) -> None:
    if limit is not None and len(items) > limit:
        say(f"  and {plural(len(items) - limit, f'more {noun}')}; --json lists all.", err=err)
