"""What a change breaks: files that stop parsing, checks that stop passing, scores that fall."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change, Effect
from evoundo.model.policy import Policy, Probe
from evoundo.model.run import Run
from evoundo.model.verdict import Finding, Score
from evoundo.probes import command_for, new_faults, witness_for
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.verify.runner import Runner, last_lines

if TYPE_CHECKING:
    from evoundo.sandbox import Sandbox

_SCORE = re.compile(r"(?m)^[ \t]*score:[ \t]*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)[ \t\r]*$")


@dataclass
class Checked:
    findings: list[Finding] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)


def regressions(
    change: Change, *, policy: Policy, sandbox: Sandbox, scored: bool = True
) -> tuple[list[Finding], list[Score]]:
    """What works before the change and does not after it. What was broken already is no regression.

    An undo is not `scored`: taking back an improvement must lower the score.
    """
    checked = run_checks(change, policy, Runner(sandbox, policy), scored=scored)
    return [*syntax_findings(change), *checked.findings], checked.scores


def syntax_findings(change: Change) -> Iterator[Finding]:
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
        # Under another suffix, the old bytes are held to the new format, so a mere renaming breaks nothing.
        old = change.before.read(_old_path(path, moves())) if old is None else old
        if old is not None and not syntax_error(path, old):
            yield Finding("syntax", address.join(path), f"It no longer parses: {error}", hint="Correct the syntax.")


def _old_path(path: str, moves: Sequence[Effect]) -> str:
    for move in sorted(moves, key=lambda move: -len(move.address)):
        if move.source and address.within(address.join(path), move.address):
            return address.split(move.source + address.join(path).removeprefix(move.address))[0]
    return path


def run_checks(change: Change, policy: Policy, runner: Runner, *, scored: bool = True) -> Checked:
    """A check runs on the old state only where its result there matters."""
    checked = Checked()
    for probe in policy.probes if change.paths else ():
        if probe.role != "check":
            continue
        command = command_for(probe)
        after = runner.run(command, change.after, witness=witness_for(probe, change) if scored else None)
        if after.escapes:
            checked.not_checked.append(f"The check {probe.name!r} was kept from leaving the harness.")
        wants_score = scored and (probe.keep_score or score_of(after) is not None)
        if after.succeeded and not wants_score:
            continue
        before = runner.run(command, change.before)
        score = Score(probe.name, score_of(before), score_of(after))
        if scored and (score.before, score.after) != (None, None):
            checked.scores.append(score)
        if not after.succeeded:
            _failing(checked, probe, before, after)
        if scored and probe.keep_score and (after.succeeded or not before.succeeded):
            _keep_score(checked, score)
    return checked


def score_of(run: Run) -> float | None:
    scores = _SCORE.findall(run.output)
    return float(scores[-1]) if scores and math.isfinite(float(scores[-1])) else None


def _failing(checked: Checked, probe: Probe, before: Run, after: Run) -> None:
    hint = "Change the proposal so that the check passes."
    if before.succeeded:
        how = after.stopped.message if after.stopped else f"It exited with status {after.exit_code}."
        message = f"The check passes without the change and fails with it. {how}"
        checked.findings.append(Finding("check", probe.name, message, actual=last_lines(after), hint=hint))
    elif stopped := after.stopped or before.stopped:
        message = f"The check gave no answer. {stopped.message}"
        checked.findings.append(Finding("missing-evidence", probe.name, message, hint=stopped.hint))
    else:
        message = "The check was failing already, and finds a new fault."
        faults = new_faults(before.output, after.output)
        checked.findings += [Finding("check", probe.name, message, actual=fault, hint=hint) for fault in faults]
        checked.not_checked.append(f"The check {probe.name!r} fails without the change too.")


def _keep_score(checked: Checked, score: Score) -> None:
    if score.before is None:
        checked.not_checked.append(f"The check {score.probe!r} printed no `score: NUMBER` to keep.")
    elif score.after is None or score.after < score.before:
        message = "The check no longer prints its score." if score.after is None else "The check's score fell."
        values = f"at least {score.before}", None if score.after is None else str(score.after)
        checked.findings.append(Finding("check", score.probe, message, *values, hint="Keep the score, or raise it."))
