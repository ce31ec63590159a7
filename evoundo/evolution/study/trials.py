"""The work on one record: whether it is a failure, what the oracle makes of it, and what a repairer does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import get_args

from evoundo.audit.judge import capped
from evoundo.audit.record import Record
from evoundo.evolution.levels import Level, plan_at
from evoundo.evolution.repair.examiner import beyond_repair, escape_of
from evoundo.evolution.repair.frozen import FrozenSandbox
from evoundo.evolution.repair.prompt import Prompt, Settings
from evoundo.evolution.repair.rounds import Repairer, rounds
from evoundo.evolution.repair.variant import Variant
from evoundo.evolution.study.design import DEVELOPMENT_STATES, HIDDEN_STATES, HiddenStates
from evoundo.evolution.study.results import ArmResult, Screening
from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.run import Command, Run
from evoundo.model.scope import Scope
from evoundo.model.secrets import Secrets
from evoundo.model.state import State
from evoundo.verify import Verification, verify


class StudiedRecord:
    """One record under study. The planner never stands in for an undo that fails."""

    def __init__(self, record: Record, before: State, sandbox: FrozenSandbox, seed: int) -> None:
        self._record, self._before, self._sandbox = record, before, sandbox
        self._examiner = HiddenStates(
            partial(self._judge, DEVELOPMENT_STATES), partial(self._judge, HIDDEN_STATES), seed
        )

    def screen(self) -> Screening:
        proposal = self._record.proposal
        exam = self._examiner.examine(proposal)
        if exam.passed:
            return Screening("passed")
        escaped = escape_of(exam.findings)
        if not escaped and beyond_repair(exam.development.verdict):
            return Screening("broken")
        if not self._gains_capability(exam.development.change):
            return Screening("no gain")
        if escaped:
            return Screening("escaped")
        return Screening("failed", tuple(level for level in get_args(Level) if self._oracle(exam.development, level)))

    def repair(self, repairer: Repairer, settings: Settings) -> ArmResult:
        """The hidden states judge once: the first answer that passes development ends the trial."""
        failed = self._examiner.examine(self._record.proposal).development
        secrets = Secrets(Scope(self._record.policy.harness)).learn(self._before).learn_from(failed.change)
        outcomes: tuple[str, ...] = ()
        for round in rounds(repairer, self._examiner, Prompt(self._record.proposal, secrets, settings), failed):
            outcomes += (round.outcome,)
            if round.exam and round.exam.fresh:
                hidden, known = round.exam.fresh.verdict.states, round.exam.development.verdict.states.kinds
                unlike = sum(count for kind, count in hidden.kinds.items() if kind not in known)
                return ArmResult(outcomes, hidden.tried, hidden.passed, unlike)
        return ArmResult(outcomes)

    def _oracle(self, failed: Verification, level: Level) -> bool:
        """The planner may plan afresh in each state, or hand in one plan as a repairer does, which faces fewer."""
        bare = replace(self._record.proposal, undo=None, capture=None, touches=None)
        plans = (None, plan_at(failed.change, level))
        return any(self._examiner.examine(replace(bare, plan=plan), level=level).passed for plan in plans)

    def _judge(self, states: int, proposal: Proposal, seed: int, variant: Variant) -> Verification:
        policy, after = capped(self._record.policy, states), self._record.after
        observed = None if after is None else Run(self._before, after)
        return verify(
            proposal, self._before, policy=policy, sandbox=self._sandbox, seed=seed, observed=observed, method=variant
        )

    def _gains_capability(self, change: Change) -> bool:
        """A record without a `capability` is taken at its word."""
        if not isinstance(text := self._record.extra.get("capability"), str):
            return True
        command = Command(text, capped(self._record.policy).verify.timeout)
        runs = (self._sandbox.run(command, state) for state in (change.before, change.after))
        return [run.succeeded for run in runs] == [False, True]


@contextmanager
def subject(record: Record, seed: int) -> Iterator[StudiedRecord]:
    """A log is not trusted, so it gets the sandbox of an audit."""
    if record.verdict or record.gaps or record.before is None:
        raise InputError(f"{record.origin} does not show a whole change.")
    settings, scope = capped(record.policy).sandbox, Scope(record.policy.harness)
    with FrozenSandbox(record.proposal, record.before, settings, scope) as sandbox:
        yield StudiedRecord(record, record.before, sandbox, seed)


def screen(record: Record, seed: int) -> Screening:
    try:
        with subject(record, seed) as studied:
            return studied.screen()
    except InputError:
        return Screening("unreadable")
