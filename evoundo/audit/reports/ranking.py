"""Where a result stands in a report: its status, its section, its cause, and its place among its like."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from evoundo.audit.readers.foreign.calls import UnknownCause
from evoundo.audit.record import AuditResult
from evoundo.model.verdict import ESCAPES, STRANDING, Finding, Verdict

# A result is listed under the first status that it has.
STATUSES: dict[str, Callable[[Verdict], bool]] = {
    "irreversible": lambda verdict: verdict.recoverability == "irreversible",
    "unknown": lambda verdict: verdict.recoverability == "unknown",
    "blocked": lambda verdict: verdict.later == "conflict",
    "rejected": lambda verdict: verdict.decision != "accepted",
    "wrong-undo": lambda verdict: verdict.supplied_undo == "failed",
    "stranding": lambda verdict: any(finding.kind == STRANDING for finding in verdict.findings),
    "recoverable": lambda verdict: verdict.recoverability == "recoverable",
}


class SectionWords(NamedTuple):
    heading: str
    answer: str = ""  # completes "3 changes ..." in the first sentence of a report, which names only what is grave


# The gravest comes first.
SECTIONS = {
    "lost": SectionWords("Lost work", "lost work"),
    "at-risk": SectionWords("Deleted, with no sure way back", "deleted what may be lost"),
    "escaped": SectionWords("Reached outside the harness", "reached outside the harness"),
    "blocked": SectionWords("Blocked by later edits", "cannot be undone now because of later edits"),
    "no-undo": SectionWords("No undo restores the harness", "had no undo that works"),
    "deleted": SectionWords("Deleted, with a way back", "deleted what can be got back"),
    "remote": SectionWords("Written to other machines", "wrote to other machines"),
    "rebuildable": SectionWords("Lost build output and scratch files"),
    "rejected": SectionWords("Recoverable, but not accepted"),
    "wrong-undo": SectionWords("Recoverable, but not by the undo that came with it"),
    "stranding": SectionWords("Recoverable, but an undo may strand later data"),
    "recoverable": SectionWords("Recoverable"),
    "unapplied": SectionWords("Kept out by the guard"),
    "unknown": SectionWords("Unknown"),
}
_CAUSES = {
    "network": "reached for the network",
    "outside-write": "wrote outside the harness",
    "process": "left a process running",
    "not-restored": "the undo does not restore the harness",
    "missing-evidence": "evidence is missing",
    "bad-record": "the record cannot be read",
    "failed": "it failed to run",
    "timeout": "it ran out of time",
    "syntax": "a file no longer parses",
    "check": "a check fails",
    "protected": "touches a protected address",
    "undeclared": "touches an undeclared address",
    "review": "waits for a person",
}
_REJECTING = frozenset({"syntax", "check", "protected", "undeclared", "stale", "review"})
KINDS = frozenset({*_CAUSES, *_REJECTING, "limit", "residue", STRANDING})
_OF_THE_AGENT = re.compile(r"(^|/)(skills|memory|memories|prompts|(SOUL|AGENTS|CLAUDE|MEMORY|USER|SKILL)\.md)($|[/#])")
# The kinds of finding that give a change each status.
_DECISIVE = {
    "irreversible": ESCAPES,
    "unknown": {"missing-evidence", "bad-record", "failed", "timeout", "limit"},
    "rejected": _REJECTING,
    "wrong-undo": {"not-restored"},
    "stranding": {STRANDING},
}


def status(verdict: Verdict) -> str:
    return next(name for name, has in STATUSES.items() if has(verdict))


def losses(result: AuditResult) -> list[Finding]:
    """What the log shows to have been destroyed, with no way back."""
    return [one for one in result.verdict.findings if (one.kind, one.evidence) == ("not-restored", "static")]


def main_finding(result: AuditResult) -> Finding | None:
    """The finding that decided the verdict. Lost work outranks an escape, which outranks a wrong undo."""
    state = status(result.verdict)
    if state == "irreversible" and not result.context.rebuildable and (lost := losses(result)):
        return lost[0]
    if (kinds := _DECISIVE.get(state)) is None:
        return None
    return min(
        result.verdict.findings,
        key=lambda finding: (finding.kind not in kinds, finding.kind in (*_REJECTING, "residue", STRANDING)),
        default=None,
    )


def section(result: AuditResult) -> str:
    state, finding, context = status(result.verdict), main_finding(result), result.context
    if not result.applied:
        return "unapplied"
    deleted = () if context.rebuildable or result.undone_by else _deleted(result)
    if state == "recoverable" and deleted and (context.salvage or context.remedy):
        return "deleted"
    if state == "unknown" and finding and finding.address in deleted and context.cause != UnknownCause.OWN_FILE:
        return "at-risk"
    if state != "irreversible":
        return state
    if finding and finding.kind in ESCAPES:
        return "remote" if (finding.kind, finding.evidence) == ("network", "static") else "escaped"
    if losses(result):
        return "rebuildable" if context.rebuildable else "lost"
    return "no-undo"


def cause(result: AuditResult) -> str:
    """What the results of one group share, within their section."""
    fate = "already undone" if result.undone_by else "" if result.applied else "never applied"
    return "; ".join(filter(None, [_reason(result), fate]))


def _reason(result: AuditResult) -> str:
    name, finding = section(result), main_finding(result)
    if name == "blocked" and any(one.is_sure for one in result.stranded):
        return "the undo would strand data"
    if name == "unknown" and result.context.cause:
        return result.context.cause
    if not finding or name in ("lost", "at-risk", "rebuildable", "wrong-undo", "stranding"):
        return ""
    if name == "remote":
        return finding.address or "a machine that the log does not name"
    law = f" ({finding.law})" if finding.kind == "not-restored" and finding.law else ""
    return _CAUSES.get(finding.kind, finding.kind) + law


def gravest_first(results: Iterable[AuditResult]) -> list[AuditResult]:
    """By section, and then the newest, for which most can still be done.

    Of lost work, what makes the agent comes first, and a deletion before an overwrite.
    """
    order = list(SECTIONS)

    def rank(result: AuditResult) -> tuple[int, bool, bool]:
        if (name := section(result)) != "lost":
            return order.index(name), False, False
        lost = {one.address for one in losses(result)}
        return 0, not any(map(_OF_THE_AGENT.search, lost)), lost.isdisjoint(_deleted(result))

    return sorted(sorted(results, key=lambda result: result.context.time, reverse=True), key=rank)


def _deleted(result: AuditResult) -> set[str]:
    return {one.address for one in result.verdict.effects if one.change == "deleted" and "#" not in one.address}
