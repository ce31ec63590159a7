"""Turns one record into a verdict. A log is not trusted: it can neither open the sandbox nor ask for endless work."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace

from evoundo.audit.record import AuditResult, Deferred, Record, UndoNow
from evoundo.model.address import split
from evoundo.model.change import Change
from evoundo.model.errors import EvoUndoError
from evoundo.model.policy import NotifySettings, Policy, SandboxSettings, VerifySettings
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.secrets import Secrets
from evoundo.model.state import State
from evoundo.model.stranded import Stranded
from evoundo.model.text import shorten
from evoundo.model.verdict import STRANDING, Finding, Verdict
from evoundo.resources.inodes import state_of, with_files

MAX_DIFF = 40_000  # characters kept for reports
MAX_MESSAGE = 2_000
_PATH = re.compile(r"[\w./-]+")
_STRANDED = {
    True: "Undo it with --carry, which takes that data along where the way is mechanical, or with --leave-data.",
    False: "The evidence is weak, so an undo goes ahead with a warning. See then that the agent still reads that data.",
}
_NO_PRE_IMAGE = Finding(
    "missing-evidence",
    "",
    "The record has no `before`, so nothing shows what the change replaced.",
    hint="Log the harness's files as `before` with each change.",
    evidence="static",
)


@dataclass(frozen=True, slots=True)
class AuditSettings:
    """All that decides a verdict besides the record."""

    seed: int = 0
    states: int | None = None  # in place of each record's own number
    replay: str | None = None


def capped(policy: Policy, states: int | None = None) -> Policy:
    """A record's policy as an audit applies it: it may ask for less than the defaults, never for more."""
    verify = VerifySettings(*map(min, astuple(policy.verify), astuple(VerifySettings())))
    verify, harness = replace(verify, states=states or verify.states), replace(policy.harness, attachments=())
    return replace(policy, harness=harness, verify=verify, sandbox=SandboxSettings(), notify=NotifySettings())


def judge(given: Record | Deferred, settings: AuditSettings) -> AuditResult:
    """Never raises: whatever goes wrong with one record makes that record `unknown`."""
    try:
        given = given.load()
        return _judge(given, settings)
    except EvoUndoError as error:
        return undecided(given, Finding("missing-evidence", "", error.message, hint=error.hint))
    except Exception as error:
        message = f"The check broke with {type(error).__name__}: {error}"
        return undecided(given, Finding("failed", "", message, hint="This is a bug in EvoUndo. Please report it."))


def undecided(record: Record | Deferred, reason: Finding) -> AuditResult:
    verdict = Verdict(record.id, "rejected", "unknown", record.message, findings=(reason,))
    secrets = Secrets()
    if isinstance(record, Record) and record.before is not None:
        try:
            secrets = _secrets(record, Change(record.before, record.before))
        except EvoUndoError:
            verdict = replace(verdict, message="")
    return _masked(AuditResult(verdict, record.origin), secrets)


def _judge(record: Record, settings: AuditSettings) -> AuditResult:
    from evoundo import planner

    now = record.undo_now
    if record.verdict or record.before is None:
        verdict = record.verdict or Verdict(record.id, "rejected", "unknown", findings=(_NO_PRE_IMAGE,))
        change = _stated_change(record)
    else:
        verdict, change, now = _verify(record, record.before, settings)
    if record.gaps and verdict.recoverability == "recoverable":
        verdict = replace(verdict, decision="rejected", recoverability="unknown")
    conflicts, stranded = (now.conflicts, now.stranded) if now else ((), ())
    verdict = replace(
        verdict,
        id=record.id,
        message=record.message or verdict.message,
        findings=_with_stranded([*verdict.findings, *record.gaps], stranded),
        not_checked=(*verdict.not_checked, *record.not_checked, *(now.not_checked if now else ())),
        later=None if now is None else "conflict" if conflicts else "clean",
    )
    secrets = _secrets(record, change, [split(one.address)[0] for one in stranded])
    shown = secrets.mask(record.diff or record.proposal.patch or "") if not change.paths else ""
    command = "$ " + "\n> ".join(secrets.mask(record.proposal.run).splitlines()) + "\n" if record.proposal.run else ""
    diff = command + (shown or planner.diff(change, secrets))
    result = _masked(AuditResult(verdict, record.origin, conflicts, diff, stranded=stranded), secrets)
    return replace(result, applied=record.applied, undone_by=record.undone_by)


def _stated_change(record: Record) -> Change:
    if record.before is not None and record.after is not None:
        return Change(record.before, record.after)
    return Change(State(), State())


def _verify(record: Record, before: State, settings: AuditSettings) -> tuple[Verdict, Change, UndoNow | None]:
    from evoundo import planner
    from evoundo.sandbox import open_sandbox
    from evoundo.verify import said_in_advance, verify

    policy = capped(record.policy, settings.states)
    observed = None if record.after is None else Run(before, record.after)
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as sandbox:
        verification = verify(
            record.proposal,
            before,
            policy=policy,
            sandbox=sandbox,
            seed=settings.seed,
            observed=observed,
            replay=settings.replay,
        )
        later = (
            record.later if record.later_files is None else with_files(verification.change.after, record.later_files)
        )
        now = record.undo_now
        if later is not None:
            from evoundo.audit.later import undo_now

            now = undo_now(record, verification, later, policy, sandbox)
    verdict = said_in_advance(verification, policy).verdict
    return verdict, planner.tracked_part(verification.change, Scope(policy.harness)), now


def _with_stranded(findings: Sequence[Finding], stranded: Sequence[Stranded]) -> tuple[Finding, ...]:
    """Data that was really written says more than the notice that it may be."""
    is_shown = any(one.is_sure for one in stranded)
    others = (finding for finding in findings if finding.kind != STRANDING or not is_shown)
    return (*others, *(Finding(STRANDING, one.address, str(one), hint=_STRANDED[one.is_sure]) for one in stranded))


def _secrets(record: Record, change: Change, quoted: Sequence[str] = ()) -> Secrets:
    secrets = Secrets(Scope(record.policy.harness)).learn(change.before).learn_from(change)
    for files in (record.proposal.after, record.later_files):
        if files:
            secrets.learn(state_of(files), files)
    # With no files to learn from, a patch or a command that names a secret file is read as if it were one.
    text = "" if change.paths else record.diff or record.proposal.patch or record.proposal.run or ""
    effects = record.verdict.effects if record.verdict else ()
    if any(map(secrets.holds_secrets, {*_PATH.findall(text), *(split(effect.address)[0] for effect in effects)})):
        secrets.learn(state_of({".env": text.encode(errors="replace")}))
    return secrets if record.later is None else secrets.learn(record.later, [*change.paths, *quoted])


def _masked(result: AuditResult, secrets: Secrets) -> AuditResult:
    verdict = secrets.masked(result.verdict)
    verdict = replace(verdict, id=Secrets().mask(verdict.id), message=shorten(verdict.message, MAX_MESSAGE))
    conflicts, stranded = secrets.masked((result.conflicts, result.stranded))
    return AuditResult(
        verdict, secrets.mask(result.origin), conflicts, shorten(result.diff, MAX_DIFF), stranded=stranded
    )
