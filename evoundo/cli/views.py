"""Verdicts and entries as people read them. What comes in here is masked already."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from evoundo.cli.terminal import coloured, cut, room_after, say
from evoundo.model.change import Effect
from evoundo.model.entry import Entry
from evoundo.model.outside import DATA_OUTSIDE, IN_GIT, ONCE_APPLIED, Outside, by_verb, in_words, let_through, unchanged
from evoundo.model.text import plural, shorten
from evoundo.model.verdict import STRANDING, Finding, Verdict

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
        harness_only(verdict),
        outside_note(verdict.outside),
        err=err,
    )
    print_effects(verdict.effects, err=err, limit=limit)
    if not verdict.effects:
        say("  No tracked file changed.", err=err)
    print_outside(verdict.outside, verdict.held_back, err=err, limit=limit)
    print_evidence(verdict, err=err, limit=limit)


def print_evidence(verdict: Verdict, *, err: bool = False, limit: int | None = FEW) -> None:
    """What a verdict rests on: the states that were tried, the findings, and what was not checked."""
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
    print_findings(verdict, err=err, limit=limit)
    for text in verdict.not_checked:
        if text.startswith((ONCE_APPLIED, IN_GIT, DATA_OUTSIDE)):
            say((f"  {text}", "yellow"), err=err)
        elif text not in let_through(verdict.outside):  # it is listed above
            say((f"  Not checked: {text}", "dim"), err=err)


def print_findings(verdict: Verdict, *, err: bool = False, limit: int | None = FEW) -> None:
    for finding in verdict.findings[:limit]:
        # The last line says how to answer a held change.
        is_held = verdict.decision == "held" and finding.kind == "review"
        print_finding(replace(finding, hint="") if is_held else finding, err=err)
    print_rest(verdict.findings, limit, "finding", err)


def print_next_step(verdict: Verdict, *, err: bool = False) -> None:
    same = unchanged(verdict.outside)
    what = "its tracked changes" if verdict.lost_data or any(one.kind == "write" for one in verdict.outside) else "it"
    steps = {
        "accepted": f"To take {what} back: evoundo undo {verdict.id}",
        "held": f"{same.removesuffix('.')} yet. See `evoundo review`, then `evoundo approve {verdict.id}` or `reject`.",
        "rejected": f"{same} To apply it all the same: evoundo approve {verdict.id} --force",
    }
    if verdict.decision == "accepted" and any(note.startswith(("Ignored ", IN_GIT)) for note in verdict.not_checked):
        same = "There is nothing to take back."
    has_step = verdict.effects or verdict.held_back or verdict.decision == "held"
    say(steps[verdict.decision] if has_step else same, err=err)


def harness_only(verdict: Verdict) -> tuple[str, str]:
    """What follows `recoverable` where a database server was reached through an allowance."""
    return " in the harness only" * bool(verdict.lost_data and verdict.recoverability == "recoverable"), "yellow"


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
        summary = f"  {one_line(effect.summary, 200)}" if effect.summary else ""
        say("  ", coloured(effect.change, 9), one_line(f"{source}{effect.address}", 300), summary, err=err)
    print_rest(effects, limit, "effect", err)


def print_entry(entry: Entry, note: str = "", *, with_actor: bool = True, session: str | None = None) -> None:
    """One line. Where a terminal is too narrow for that, the addresses and the notes get a second."""
    is_agents = entry.kind == "outside" and entry.actor not in (None, "git", "evoundo")  # a hook has put it down to one
    what = coloured(entry.decision, 8) if entry.kind == "mutation" else f"{'agent' if is_agents else entry.kind:8}"
    with_actor &= not entry.message.startswith(f"{entry.actor} ")  # "git checkout main"
    names = with_actor and entry.actor, session
    who = f"  [{' '.join(one_line(name, 40) for name in names if name)}]" if any(names) else ""
    text = entry.message and f"  {one_line(entry.message)}"
    head = (entry.id, "bold"), f"  {local_time(entry)}  ", what, (who, "cyan")
    notes = (note + "  (erased)" * entry.erased, "yellow"), outside_note(entry.outside)
    line = *head, text, (_places(entry.effects, None), "dim"), *notes
    if (room_after(*line) or 0) >= 0:
        say(*line)
        return
    say(*head, cut(text, room_after(*head)) if text else (_places(entry.effects, room_after(*head)), "dim"))
    indent = " " * len(entry.id)
    places = _places(entry.effects, room_after(indent, *notes)) if text else ""
    if places or any(note for note, _ in notes):
        say(indent, (places, "dim"), *notes)


def _places(effects: Sequence[Effect], room: int | None) -> str:
    """The first addresses or, where those take too much room, the first files."""
    effects = sorted(effects, key=lambda one: not one.summary)  # a package says more than its line in a lock file
    places = [f"{one.source} -> {one.address}" if one.source else one.summary or one.address for one in effects]
    files = list(dict.fromkeys(one.address.partition("#")[0] for one in effects))
    for names, count in ((places, 2), (files, 4), (files, 3), (files, 2), (files, 1)):
        text, more = ", ".join(names[:count]), f" and {len(names) - count:,} more" * (len(names) > count)
        if room is None or len(f"  {text}{more}") <= room:
            return text and f"  {one_line(text, 100)}{more}"
    return cut(f"  {one_line(text, 200)}", (room or 0) - len(more)) + more


def print_diff(diff: str) -> None:
    """A pipe gets the line ends as they are, which a patch needs."""
    for line, end in re.findall(r"([^\n]*?)(\r?\n|(?<=[^\n])\Z)", diff):
        is_head = line.startswith(("+++ ", "--- ", "diff "))
        say((line, "bold" if is_head else _DIFF_STYLES.get(line[:1], "")), end=end or "\n", whole=True)


def print_values(rows: dict[str, str | None], *, err: bool = False) -> None:
    """Values side by side, where None means that nothing stands."""
    if any(value is not None for value in rows.values()):
        print_rows({name: "(nothing)" if value is None else value for name, value in rows.items()}, err)


def local_time(entry: Entry) -> str:
    return f"{entry.moment.astimezone():%Y-%m-%d %H:%M}"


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
