"""What a change breaks: files that stop parsing, checks that stop passing, scores that fall."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Literal

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Effect, Obstacle
from evoundo.model.errors import NoSandbox
from evoundo.model.outside import HeldWrite
from evoundo.model.policy import Policy, Probe
from evoundo.model.run import Run
from evoundo.model.state import File, content_of
from evoundo.model.text import listed, plural
from evoundo.model.verdict import Finding, Score
from evoundo.probes.catalogue import CHANGE_CHECKS, faults_of_change, witness_for
from evoundo.probes.faults import new_faults
from evoundo.resources.files.formats.node import TooDeep
from evoundo.resources.files.formats.syntax import MAX_SIZE, syntax_error, why_unread
from evoundo.resources.files.includes import changed_among
from evoundo.verify.guarded import touches_any
from evoundo.verify.runner import Runner, last_lines, needs_sandbox, not_tried

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox

_NAMED = 8
_FAULTS_NAMED = 2
_LEFT_OUT = "not checked: "
_SCORE = re.compile(r"(?m)^[ \t]*score:[ \t]*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[ \t\r]*$")


# For each way in which a check can fail: what a verdict says, and what an undo says after the check's name.
_WORDS = {
    "fails": (
        "The check passes without the change and fails with it.",
        "is a check that passes now and would fail after the undo.",
    ),
    "no answer": ("The check gave no answer.", "is a check that gave no answer."),
    "new fault": (
        "The check was failing already, and finds a new fault.",
        "is a check that fails now, and would find a new fault after the undo.",
    ),
}


@dataclass(frozen=True, slots=True)
class CheckFault:
    probe: str
    how: Literal["fails", "no answer", "new fault"]
    detail: str = ""
    output: str | None = None
    hint: str = "Change the proposal so that the check passes."

    def finding(self) -> Finding:
        kind = "missing-evidence" if self.how == "no answer" else "check"
        message = f"{_WORDS[self.how][0]} {self.detail}".rstrip()
        return Finding(kind, self.probe, message, actual=self.output, hint=self.hint)

    def obstacle(self, remark: str = "") -> Obstacle:
        return Obstacle(self.probe, " ".join(filter(None, [_WORDS[self.how][1], self.detail, remark])), now=self.output)


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    faults: list[CheckFault] = field(default_factory=list)  # those of the findings that are not about a score
    left_out: list[str] = field(default_factory=list)  # a note for each check that could not be tried
    mended: list[str] = field(default_factory=list)  # the checks that an undo would make fail, or fail worse


def regressions(change: Change, *, policy: Policy, sandbox: Sandbox, held: Mapping[str, HeldWrite]) -> list[Finding]:
    """What works before the change and does not after it. What was broken already is no regression."""
    runner = Runner(sandbox, policy)
    runner.show(held, change.before)
    return [*syntax_findings(change, policy), *run_checks(change, policy, runner).findings]


def syntax_findings(change: Change, policy: Policy) -> Iterator[Finding]:
    for path, error in unparsable(change, policy):
        yield _syntax_finding(path, error)


def _syntax_finding(path: str, error: str) -> Finding:
    if error == str(TooDeep()):
        return Finding("syntax", address.join(path), f"It {error}, which is too deep to read.", hint="Make it flatter.")
    return Finding("syntax", address.join(path), f"It no longer parses: {error}", hint="Correct the syntax.")


def unparsable(change: Change, policy: Policy) -> Iterator[tuple[str, str]]:
    """Each file that parsed and no longer does, with the reason."""
    deletes = any(path not in change.after for path in change.paths)
    moves = cache(lambda: [effect for effect in planner.effects(change) if effect.source])
    for path in change.paths:
        if address.bundle_of(path, change.before, change.after):
            continue
        old, new = change.before.read(path), change.after.read(path)
        if new is None or old == new or (old is None and not deletes):
            continue
        if not (error := syntax_error(path, new, was=old)):
            continue
        if not syntax_error(path, new) and path in changed_among(policy.harness.json5, change):
            continue
        # Under another suffix, the old bytes are held to the new format, so a mere renaming breaks nothing.
        old = change.before.read(_old_path(path, moves())) if old is None else old
        if old is not None and not syntax_error(path, old):
            yield path, error


def unread_syntax(change: Change, policy: Policy) -> Checked:
    """The files whose new text was not held to its syntax, by reason. One that is nested too deeply is a finding,
    since no later edit of it could be merged."""
    checked = Checked()
    broken, by_reason = cache(lambda: dict(unparsable(change, policy))), defaultdict(list)
    unparsed = []
    moved = {content_of(change.before[path]) for path in change.paths if path not in change.after}
    for path in change.paths:
        old, new = change.before.get(path), change.after.get(path)
        if not isinstance(new, File) or new.content == content_of(old) or new.content in moved:
            continue
        if address.bundle_of(path, change.before, change.after):
            continue
        if reason := why_unread(path, new.content):
            by_reason[reason].append(address.join(path))
        elif new.content.size <= MAX_SIZE and (error := syntax_error(path, new.content.read())):
            if path in broken():  # that is a finding
                continue
            if error == str(TooDeep()):
                checked.findings.append(_syntax_finding(path, error))
                continue
            state = "did not parse before, and still does not" if isinstance(old, File) else "is new and does not parse"
            unparsed.append(f"{address.join(path)} {state} ({error}).")
    checked.not_checked += unparsed[:_NAMED]
    if more := len(unparsed[_NAMED:]):
        checked.not_checked.append(f"The same goes for {plural(more, 'more file')}.")
    checked.not_checked += (
        f"Syntax was not checked in {listed(paths, _NAMED)}: {why}." for why, paths in by_reason.items()
    )
    return checked


def _old_path(path: str, moves: Sequence[Effect]) -> str:
    for move in sorted(moves, key=lambda move: -len(move.address)):
        if move.source and address.within(address.join(path), move.address):
            return address.split(move.source + address.join(path).removeprefix(move.address))[0]
    return path


def is_due(probe: Probe, change: Change) -> bool:
    """An offline workload starts a whole agent, which is not worth it for settings that cannot even be read."""
    paths = [pattern for pattern in probe.when if "#" not in pattern]
    places = [pattern for pattern in probe.when if "#" in pattern]
    return (
        not probe.when or bool(changed_among(paths, change)) or touches_any(change, places, if_unread=not probe.offline)
    )


def run_checks(
    change: Change, policy: Policy, runner: Runner, *, scored: bool = True, both_ways: bool = False
) -> Checked:
    """A check runs on the old state only where its result there matters. With `both_ways` it always does, since
    that is where an undo will run it.

    An undo is not `scored`: taking back an improvement must lower the score, and it may remove all that its
    change brought.
    """
    checked = Checked()
    for probe in policy.probes if change.paths else ():
        if probe.role != "check" or not is_due(probe, change):
            continue
        if probe.use in CHANGE_CHECKS:
            named = {finding.address for finding in checked.findings}  # two checks may be about one file
            checked.findings += (
                [f for f in _about_change(probe, change, runner) if f.address not in named] if scored else ()
            )
            continue
        try:
            after = runner.probe(probe, change.after, witness_for(probe, change) if scored else None)
        except NoSandbox:
            checked.left_out.append(needs_sandbox(probe))
            continue
        if note := not_tried(f"The check {probe.name!r}", after):
            checked.left_out.append(note)
            continue
        if after.escapes:
            checked.not_checked.append(f"The check {probe.name!r} was kept from leaving the harness.")
        checked.not_checked += (
            f"The check {probe.name!r} left something out: {what}." for what in left_out_by(after)[:_NAMED]
        )
        wants_score = scored and (probe.keep_score or score_of(after) is not None)
        if after.succeeded and not (wants_score or both_ways):
            continue
        before = runner.probe(probe, change.before)
        score = Score(probe.name, score_of(before), score_of(after))
        if (wants_score or (scored and not after.succeeded)) and (score.before, score.after) != (None, None):
            checked.scores.append(score)
        if not after.succeeded:
            faults = list(_faults(probe.name, before, after))
            checked.faults += faults
            checked.findings += [fault.finding() for fault in faults]
            if not (before.succeeded or before.stopped or after.stopped):
                checked.not_checked.append(f"The check {probe.name!r} fails without the change too.")
        undone = (both_ways and runner.run_as_undone(probe)) or before
        if not (undone.succeeded or undone.unserved) and any(_faults(probe.name, after, undone)):
            checked.mended.append(probe.name)
        if scored and probe.keep_score and (after.succeeded or not before.succeeded):
            _keep_score(checked, score)
    return checked


def _about_change(probe: Probe, change: Change, runner: Runner) -> Iterator[Finding]:
    hint = "Leave that out of the change. If it is wanted, a person can apply it with `evoundo approve ID --force`."
    for path, what in faults_of_change(probe, change, runner.scope):
        yield Finding("check", address.join(path), f"It {what}, so the check {probe.name!r} fails.", hint=hint)


def left_out_by(run: Run) -> list[str]:
    """What a check says that it has not checked."""
    return [line.removeprefix(_LEFT_OUT) for line in run.output.splitlines() if line.startswith(_LEFT_OUT)]


def score_of(run: Run) -> float | None:
    scores = _SCORE.findall(run.output)
    return float(scores[-1]) if scores and math.isfinite(float(scores[-1])) else None


def _faults(probe: str, before: Run, after: Run) -> Iterator[CheckFault]:
    """For a check that did not succeed `after`."""
    if before.succeeded and not after.unserved:
        found = new_faults("", after.output)
        detail = f"It finds {listed(found, _FAULTS_NAMED)}." if found else f"It exited with status {after.exit_code}."
        detail = after.stopped.message if after.stopped else detail
        yield CheckFault(probe, "fails", detail, last_lines(after))
    elif stopped := after.stopped or before.stopped:
        yield CheckFault(probe, "no answer", stopped.message, hint=stopped.hint)
    else:
        yield from (CheckFault(probe, "new fault", output=fault) for fault in new_faults(before.output, after.output))


def _keep_score(checked: Checked, score: Score) -> None:
    if score.before is None:
        checked.not_checked.append(f"The check {score.probe!r} printed no `score: NUMBER` to keep.")
    elif score.after is None or score.after < score.before:
        message = "The check no longer prints its score." if score.after is None else "The check's score fell."
        values = f"at least {score.before}", None if score.after is None else str(score.after)
        checked.findings.append(Finding("check", score.probe, message, *values, hint="Keep the score, or raise it."))
