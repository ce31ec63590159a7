"""Runs the evaluator and the checks in the sandbox, where nothing that they write is kept."""

from __future__ import annotations

import re

from evoundo.evolution.budget import Part, fit
from evoundo.evolution.evolve.packet import state_of
from evoundo.evolution.evolve.progress import Evaluation, Measurement
from evoundo.guard.harness import OpenHarness
from evoundo.model.run import Command, Run
from evoundo.model.secrets import Secrets
from evoundo.probes.catalogue import CHANGE_CHECKS, command_for
from evoundo.verify.checks import score_of

_SAVED_TOKENS, _LINE_TOKENS, _MOST_FAILING = 4000, 150, 8
_FAILING_VALUE = re.compile(r"(?i)^fault: |\b(expected|actual)\b|^E {3}")


def measure(harness: OpenHarness, id: str, evaluator: str, timeout: float, secrets: Secrets) -> Measurement:
    with harness.live.locked(harness.scope) as scan:
        state = state_of(harness.store)
    commands = [("the evaluator", Command(evaluator, timeout))]
    commands += [
        (f"check {probe.name!r}", Command(command_for(probe), harness.policy.verify.timeout))
        for probe in harness.policy.probes
        if probe.role == "check" and probe.use not in CHANGE_CHECKS
    ]
    secrets.learn(scan.state)
    with harness.sandbox(scan) as sandbox:
        first, *checks = (_reading(name, sandbox.run(command, scan.state), secrets) for name, command in commands)
    return Measurement(id, state, first, tuple(checks))


def _reading(name: str, run: Run, secrets: Secrets) -> Evaluation:
    remarks = [f"EvoUndo: {finding}" for finding in (*run.escapes[:3], run.stopped) if finding]
    lines = list(filter(str.strip, secrets.mask("\n".join([run.output, *remarks])).splitlines()))
    failing = list(dict.fromkeys(filter(_FAILING_VALUE.search, lines)))[:_MOST_FAILING]
    rest = fit([Part("", "\n".join(line for line in lines if line not in failing))], _SAVED_TOKENS)
    score = None if run.stopped else score_of(run)
    return Evaluation(name, run.succeeded, score, tuple(fit([Part("", line)], _LINE_TOKENS) for line in failing), rest)
