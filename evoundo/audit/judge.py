"""Turns one record into a verdict. A log is not trusted: it can neither open the sandbox nor ask for endless work."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace

from evoundo.audit.record import AuditResult, Context, Deferred, Record, UndoNow
from evoundo.model.address import join, split
from evoundo.model.change import Change
from evoundo.model.errors import EvoUndoError
from evoundo.model.policy import NotifySettings, Policy, SandboxSettings, VerifySettings
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.secrets import Secrets
from evoundo.model.state import File, Image, State
from evoundo.model.stranded import Stranded
from evoundo.model.suffixes import holds_settings
from evoundo.model.text import shorten
from evoundo.model.verdict import STRANDING, Finding, Verdict
from evoundo.resources.inodes import state_of, with_files

MAX_DIFF = 40_000  # characters kept for reports
MAX_MESSAGE = 2_000
_PATH = re.compile(r"[\w./-]+")
_FILE_HEADER = re.compile(r"(?m)^(?=\*\*\* \w+ File: |diff --git |(?:---|\+\+\+) \S)")
_REDIRECTED = re.compile(r"""(?:>|\btee(?: -a)?) *["']?([\w./~${}-]+)""")
_STRANDED = {
    True: "Undo it with --carry, which takes that data along where the way is mechanical, or with --leave-data.",
    False: "The evidence is weak, so an undo goes ahead with a warning. See then that the agent still reads that data.",
}
_MERGE_FAILED = "the log holds the way back, but merging it failed in a drifted state"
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
    if isinstance(record, Record):
        try:
            secrets = _secrets(record, Change(record.before or State(), record.before or State()))
        except EvoUndoError:
            verdict = replace(verdict, message="")
    context = record.context if isinstance(record, Record) else Context()
    return _masked(AuditResult(verdict, record.origin, context=context), secrets)


def _judge(record: Record, settings: AuditSettings) -> AuditResult:
    from evoundo import planner

    now = record.undo_now
    if record.verdict or record.before is None:
        verdict = record.verdict or Verdict(record.id, "rejected", "unknown", findings=(_NO_PRE_IMAGE,))
        change = _stated_change(record)
    else:
        verdict, change, now = _verify(record, record.before, settings)
    if record.effects:
        verdict, change = replace(verdict, effects=record.effects), Change(State(), State())
    if record.is_fragment and verdict.recoverability == "irreversible":  # nothing is lost, since `before` is in the log
        verdict = replace(verdict, recoverability="unknown")
        record = replace(record, context=replace(record.context, cause=_MERGE_FAILED))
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
    context = replace(record.context, salvage=record.context.salvage or _deleted_files(record, verdict, change))
    result = _masked(AuditResult(verdict, record.origin, conflicts, diff, stranded=stranded, context=context), secrets)
    return replace(result, applied=record.applied, undone_by=record.undone_by)


def _deleted_files(record: Record, verdict: Verdict, change: Change) -> tuple[str, ...]:
    """Of a history or a journal, which holds each file as it was."""
    if record.after is None or not record.applied or record.undone_by:
        return ()
    moved = {effect.source for effect in verdict.effects}
    gone = (path for path in change.paths if path not in change.after and isinstance(change.before[path], File | Image))
    return tuple(place for place in map(join, gone) if place not in moved)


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
    verdict = (verification if record.is_fragment else said_in_advance(verification, policy)).verdict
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
    addresses = [effect.address for effect in record.effects or (record.verdict.effects if record.verdict else ())]
    text = record.diff or record.proposal.patch or record.proposal.run or ""
    secrets.learn_names([*addresses, *change.paths])
    secrets.learn_values(record.secrets)
    secrets.learn_command(text, near_secrets=any(map(secrets.holds_secrets, set(_PATH.findall(text)))))
    for path, part in () if change.paths else _written(text, addresses):
        if secrets.holds_secrets(path) or holds_settings(path):
            secrets.learn_file(path, re.sub(r"(?m)^[+-]", "", part).encode(errors="replace"), State())
    return secrets if record.later is None else secrets.learn(record.later, [*change.paths, *quoted])


def _written(text: str, addresses: Sequence[str]) -> Iterator[tuple[str, str]]:
    """With no files to learn from: each path that a patch or a command writes, and the text that may go there."""
    for part in _FILE_HEADER.split(text):
        header, _, body = part.partition("\n")
        if _FILE_HEADER.match(part):
            yield from ((path, body) for path in _PATH.findall(header))
        else:
            yield from ((path, part) for path in {split(one)[0] for one in (*addresses, *_REDIRECTED.findall(part))})


def _masked(result: AuditResult, secrets: Secrets) -> AuditResult:
    verdict = secrets.masked(result.verdict)
    verdict = replace(verdict, id=Secrets().mask(verdict.id), message=shorten(verdict.message, MAX_MESSAGE))
    conflicts, stranded, context = secrets.masked((result.conflicts, result.stranded, result.context))
    origin, diff = secrets.mask(result.origin), shorten(result.diff, MAX_DIFF)
    return AuditResult(verdict, origin, conflicts, diff, stranded=stranded, context=context)
