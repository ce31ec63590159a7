"""A proposal that may be repaired before it is committed or kept aside."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from random import SystemRandom
from typing import Any, Literal

from evoundo import planner
from evoundo.evolution.client import BudgetSpent, Client, Endpoint, ModelError, Usage
from evoundo.evolution.environment import as_secret_file, secret_variables
from evoundo.evolution.repair.amendment import FIELDS, fields_of
from evoundo.evolution.repair.examiner import Examiner, beyond_repair, escape_of
from evoundo.evolution.repair.frozen import FrozenSandbox
from evoundo.evolution.repair.prompt import Prompt, Settings
from evoundo.evolution.repair.rounds import Outcome, Round, rounds
from evoundo.evolution.repair.variant import Variant
from evoundo.guard.commit import commit_or_record
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import Echo, judge, unrecorded
from evoundo.model.proposal import Proposal
from evoundo.model.text import plural
from evoundo.model.verdict import Finding, Verdict
from evoundo.verify import Verification


@dataclass(frozen=True, slots=True)
class ReportedRound:
    """One round as it is reported. `fields` are those of the proposal that differ from what was first proposed."""

    number: int
    outcome: Outcome
    fields: dict[str, Any]
    problem: str = ""
    findings: tuple[Finding, ...] = ()


@dataclass
class Repair:
    """What a repair did. All of its text is masked."""

    outcome: Literal["not-needed", "beyond-repair", "repaired", "not-repaired"]
    reason: str = ""
    rounds: list[ReportedRound] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: ModelError | None = None

    def to_json(self) -> dict[str, Any]:
        rounds = [asdict(attempt) for attempt in self.rounds]
        return {"outcome": self.outcome, "reason": self.reason, "rounds": rounds} | asdict(self.usage)


def propose_with_repair(
    harness: OpenHarness,
    proposal: Proposal,
    endpoint: Endpoint,
    settings: Settings,
    *,
    dry_run: bool = False,
    seed: int | None = None,
    echo: Echo | None = None,
    deep: bool = False,
    on_round: Callable[[ReportedRound], None] = lambda attempt: None,
) -> tuple[Verdict, Repair]:
    """One entry is journalled: the repaired proposal, or else the first one with its first verdict."""
    scan, withheld = harness.look(), secret_variables(endpoint.key_variable)
    # The guard's usual seed would give hidden states that an earlier run had already decided on.
    seed = SystemRandom().randrange(1 << 31) if seed is None else seed
    secrets = harness.secrets(scan.state).learn(as_secret_file(withheld))
    with (
        Client(endpoint) as client,
        FrozenSandbox(
            proposal, scan.state, harness.policy.sandbox, harness.scope, scan, withheld, dry_run=dry_run
        ) as sandbox,
    ):

        def judged(proposal: Proposal, seed: int, variant: Variant) -> Verification:
            return judge(harness, scan, proposal, seed=seed, sandbox=sandbox, method=variant, deep=deep)

        masked_echo = echo and (lambda text: echo(secrets.mask(text)))
        verification = judge(harness, scan, proposal, seed=seed, sandbox=sandbox, echo=masked_echo, deep=deep)
        secrets.learn_from(verification.change)
        if verification.verdict.decision != "rejected":
            repair = Repair("not-needed", "The proposal was not rejected, so it has a way back that works.")
        elif finding := beyond_repair(verification.verdict):
            repair = Repair("beyond-repair", secrets.mask(f"No undo can mend this: {finding}"))
        else:
            # A planner that has failed in the first states must not pass by luck in the fresh ones.
            examiner = Examiner(judged, seed, Variant(stand_in=_planner_passed(verification)))
            repair, last = _repair(client, examiner, Prompt(proposal, secrets, settings), verification, on_round)
            if last and last.exam and last.exam.passed and last.exam.fresh:
                proposal, verification = last.proposal, _credited(last.exam.fresh, repair, endpoint.model)
            elif last and last.exam and (escape := escape_of(last.exam.findings)):
                verification = _escaping(verification, escape)
    whole = verification.verdict.letting_out(sandbox.outside)  # of every round
    verification = replace(verification, verdict=secrets.masked(whole))
    verdict = (
        unrecorded(harness, scan, verification)
        if dry_run
        else commit_or_record(harness, scan, proposal, [verification])[0]
    )
    return verdict, repair


def _repair(
    client: Client, examiner: Examiner, prompt: Prompt, failed: Verification, on_round: Callable[[ReportedRound], None]
) -> tuple[Repair, Round | None]:
    repair, last = Repair("not-repaired", f"No answer passed in {plural(prompt.settings.rounds, 'round')}."), None
    first = fields_of(prompt.proposal)
    try:
        for number, last in enumerate(rounds(client, examiner, prompt, failed), 1):
            fields = {name: value for name, value in fields_of(last.proposal).items() if value != first.get(name)}
            findings = last.exam.findings if last.exam and not last.exam.passed else ()
            attempt = ReportedRound(number, last.outcome, fields if last.exam else {}, last.problem, findings)
            repair.rounds.append(prompt.secrets.masked(attempt))
            on_round(repair.rounds[-1])
    except BudgetSpent as error:
        repair.reason = f"{error.message} {error.hint}"
    except ModelError as error:
        repair.reason, repair.error = error.message, error
    if last and last.outcome == "passed":
        repair.outcome, repair.reason = "repaired", ""
    elif last and last.outcome == "escaped":
        repair.outcome, repair.reason = "beyond-repair", "In another state the mutation tried to leave the harness."
    else:
        repair.reason = f"{repair.reason} {client.advice}".rstrip()
    repair.usage = client.usage
    return repair, last


def _planner_passed(verification: Verification) -> bool:
    return verification.verdict.recoverability == "recoverable" and verification.plan == planner.plan(
        verification.change
    )


def _escaping(verification: Verification, escape: Finding) -> Verification:
    """The first verdict may call the mutation recoverable, which is now known to be wrong."""
    findings = (escape, *verification.verdict.findings)
    return replace(
        verification, verdict=replace(verification.verdict, recoverability="irreversible", findings=findings)
    )


def _credited(verification: Verification, repair: Repair, model: str) -> Verification:
    """The journal must show that a person did not write these."""
    *others, last = [f"`{name}`" for name in FIELDS if name in repair.rounds[-1].fields] or ["last answer"]
    written = f"{', '.join(others)} and {last}" if others else last
    note = f"The model {model} wrote the proposal's {written} in a repair, and nobody has read that."
    return replace(
        verification, verdict=replace(verification.verdict, not_checked=(*verification.verdict.not_checked, note))
    )
