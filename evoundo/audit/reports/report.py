"""Chooses the results to show, and groups them by what a reader must do about them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evoundo.audit.database import QueryRows
from evoundo.audit.record import AuditResult
from evoundo.model import address
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.text import plural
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
_HEADINGS = {
    "irreversible": "Irreversible",
    "blocked": "Blocked by later edits",
    "unknown": "Unknown",
    "rejected": "Recoverable, but not accepted",
    "wrong-undo": "Recoverable, but not by the undo that came with it",
    "stranding": "Recoverable, but an undo may strand later data",
    "recoverable": "Recoverable, with nothing in the way",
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
_STATIC_CAUSES = {"not-restored": "no original was saved", "network": "wrote to another machine"}
_STRANDS = "the undo would strand data"
_UNBLOCK = "Undo the later edits too (--cascade), or keep them (--keep-later)."
_REJECTING = frozenset({"syntax", "check", "protected", "undeclared", "stale", "review"})
# The kinds of finding that give a change each status.
_DECISIVE = {
    "irreversible": ESCAPES,
    "unknown": {"missing-evidence", "bad-record", "failed", "timeout", "limit"},
    "rejected": _REJECTING,
    "wrong-undo": {"not-restored"},
    "stranding": {STRANDING},
}


@dataclass(frozen=True, slots=True)
class Filter:
    """A result must match one value of each field that has any."""

    statuses: Sequence[str] = ()
    kinds: Sequence[str] = ()
    addresses: Sequence[str] = ()
    words: Sequence[str] = ()

    def matches(self, result: AuditResult) -> bool:
        verdict = result.verdict
        places = [item.address for items in (verdict.effects, verdict.findings, result.conflicts) for item in items]
        text = "\n".join([verdict.id, verdict.message, result.source, *places, *map(str, verdict.findings)]).casefold()
        tests: list[tuple[Sequence[str], Callable[[str], bool]]] = [
            (self.statuses, lambda name: STATUSES[name](verdict)),
            (self.kinds, lambda kind: any(finding.kind == kind for finding in verdict.findings)),
            (self.addresses, lambda pattern: any(address.covers(pattern, place) for place in places)),
            (self.words, lambda word: word.casefold() in text),
        ]
        return all(any(map(test, wanted)) for wanted, test in tests if wanted)


@dataclass(frozen=True, slots=True)
class Group:
    status: str
    cause: str
    results: list[AuditResult]

    @property
    def heading(self) -> str:
        return f"{_HEADINGS[self.status]}{f': {self.cause}' if self.cause else ''}"


class Totals(Counter[str]):
    def add(self, result: AuditResult) -> None:
        verdict = result.verdict
        self.update(["records", verdict.recoverability])
        self.update(unapplied=not result.applied)
        self.update(blocked=verdict.later == "conflict", clean=verdict.later == "clean")
        is_foreseen = not result.stranded and verdict.later != "conflict" and STATUSES["stranding"](verdict)
        self.update(stranded=bool(result.stranded), foreseen=is_foreseen)
        self.update(states=verdict.states.tried, refused=verdict.states.refused)

    def to_json(self) -> dict[str, int]:
        names = ("records", "recoverable", "irreversible", "unknown", "blocked", "clean", "states", "refused")
        return {name: int(self[name]) for name in (*names, "stranded", "foreseen")}

    def sentences(self) -> Iterator[str]:
        counts = ", ".join(f"{self[name]:,} {name}" for name in ("recoverable", "irreversible", "unknown"))
        unapplied = f" The guard kept {self['unapplied']:,} of them out of the harness." if self["unapplied"] else ""
        yield f"{plural(self['records'], 'change')}: {counts}.{unapplied}"
        if self["states"]:
            refused = f"; {self['refused']:,} more were refused as conflicts" if self["refused"] else ""
            yield f"Undos were tried in {plural(self['states'], 'drifted state')}{refused}."
        if self["blocked"] or self["clean"]:
            yield f"Later edits now block the undo of {self['blocked']:,}, and leave {self['clean']:,} clear."
        if self["stranded"]:
            yield f"The undo of {self['stranded']:,} would or may strand data that was written since."
        if self["foreseen"]:
            changes = f"{self['foreseen']:,} more" if self["stranded"] else f"{self['foreseen']:,}"
            yield f"The undo of {changes} would strand what the agent writes from now on."


class AuditReport:
    def __init__(
        self, results: Sequence[AuditResult], only: Filter | None = None, unfinished: Iterable[int] = ()
    ) -> None:
        kinds = {*_CAUSES, *_REJECTING, "limit", "residue", STRANDING}
        kinds.update(finding.kind for result in results for finding in result.verdict.findings)
        for kind in only.kinds if only else ():
            if kind not in kinds:  # an empty report would read as good news
                raise unknown_name("kind of finding", kind, kinds)
        self.results = [result for result in results if only is None or only.matches(result)]
        self.sources = list(dict.fromkeys(result.source for result in self.results))
        self.totals = Totals()
        grouped = defaultdict(list)
        for result in self.results:
            self.totals.add(result)
            grouped[status(result.verdict), _cause(result)].append(result)
        self.groups = sorted(
            (Group(*key, members) for key, members in grouped.items()),
            key=lambda group: (list(_HEADINGS).index(group.status), -len(group.results), group.cause),
        )
        self.notes = [f"Run {run} is not finished. Run the same audit again to resume it." for run in unfinished]
        if hidden := len(results) - len(self.results):
            self.notes.append(f"The filters leave out {plural(hidden, 'change')}.")


def with_ids(results: Sequence[AuditResult], ids: Sequence[str]) -> list[AuditResult]:
    """The results that have these ids. One that no record has may be the start of others."""
    found = []
    for id in dict.fromkeys(ids):
        exact = [result for result in results if result.verdict.id == id]
        if not (matches := exact or [result for result in results if result.verdict.id.startswith(id)]):
            hint = "`evoundo report --all` lists them. A log is read with `evoundo audit LOG`."
            raise InputError(f"No audited change has the id {id!r}.", hint)
        found += matches
    return found


def status(verdict: Verdict) -> str:
    return next(name for name, has in STATUSES.items() if has(verdict))


def fails(result: AuditResult, statuses: Iterable[str]) -> bool:
    """A proposal that never landed shows the guard at work, so it counts only where rejections are asked for."""
    return any(STATUSES[name](result.verdict) for name in statuses if result.applied or name == "rejected")


def main_finding(verdict: Verdict) -> Finding | None:
    """The finding that decided the verdict. An escape outranks a wrong undo, since no undo can mend it."""
    kinds = _DECISIVE.get(status(verdict))
    if kinds is None:
        return None
    return min(
        verdict.findings,
        key=lambda finding: (finding.kind not in kinds, finding.kind in (*_REJECTING, "residue", STRANDING)),
        default=None,
    )


def _cause(result: AuditResult) -> str:
    fate = "already undone" if result.undone_by else "" if result.applied else "never applied"
    reason = _STRANDS if status(result.verdict) == "blocked" and _sure(result) else _reason(result.verdict)
    return "; ".join(filter(None, [reason, fate]))


def _sure(result: AuditResult) -> list[str]:
    """The addresses of the data that stops the undo."""
    return [one.address for one in result.stranded if one.is_sure]


def _reason(verdict: Verdict) -> str:
    if not (finding := main_finding(verdict)) or status(verdict) in ("wrong-undo", "stranding"):
        return ""
    static = finding.evidence == "static" and verdict.recoverability == "irreversible"
    detail = "static evidence" if static else finding.law if finding.kind == "not-restored" else None
    causes = _CAUSES | _STATIC_CAUSES if static else _CAUSES
    return causes.get(finding.kind, finding.kind) + (f" ({detail})" if detail else "")


def explanation(result: AuditResult) -> dict[str, str]:
    """Why a result has its status: the address, the smallest counterexample, and what would fix it."""
    verdict = result.verdict
    rows: dict[str, str | None]
    about_data = [finding for finding in verdict.findings if finding.kind == STRANDING]
    finding = main_finding(verdict) or next((one for one in about_data if one.address in _sure(result)), None)
    if finding:
        is_named = not finding.address or finding.kind == STRANDING
        rows = {"why": finding.message if is_named else f"{finding.address}: {finding.message}"}
        rows["when"] = finding.drift
        if (finding.expected, finding.actual) != (None, None):
            rows |= {"expected": _value(finding.expected), "actual": _value(finding.actual)}
        rows["fix"] = finding.hint
    elif result.conflicts:
        more = f" (+{len(result.conflicts) - 1} more)" if result.conflicts[1:] else ""
        rows = {"why": f"{result.conflicts[0]}{more}", "fix": _UNBLOCK}
    else:
        rows = {}
    rows["data"] = " ".join(one.message for one in about_data if one is not finding)
    return {name: text for name, text in rows.items() if text}


def _value(text: str | None) -> str:
    return "(nothing)" if text is None else text or "(empty)"


def compare(old: Sequence[AuditResult], new: Sequence[AuditResult], only: Filter) -> QueryRows:
    """The records whose verdict differs between two runs, matched by id, and in order where ids repeat."""
    sides = [_by_id(results) for results in (old, new)]
    rows = []
    for key in sides[0] | sides[1]:
        pair = [side.get(key) for side in sides]
        present = [result for result in pair if result]
        was, now = (_outcome(result.verdict) if result else "absent" for result in pair)
        if was != now and any(map(only.matches, present)):
            rows.append((key[0], present[-1].verdict.message, was, now, explanation(present[-1]).get("why", "")))
    return QueryRows(["id", "message", "was", "now", "why"], rows)


def _by_id(results: Sequence[AuditResult]) -> dict[tuple[str, int], AuditResult]:
    seen: Counter[str] = Counter()
    keyed = {}
    for result in results:
        seen[result.verdict.id] += 1
        keyed[result.verdict.id, seen[result.verdict.id]] = result
    return keyed


def _outcome(verdict: Verdict) -> str:
    remarks = {
        verdict.decision: verdict.recoverability == "recoverable" and verdict.decision != "accepted",
        "supplied undo failed": verdict.supplied_undo == "failed",
        "blocked": verdict.later == "conflict",
        "stranding": STATUSES["stranding"](verdict),
    }
    return ", ".join([verdict.recoverability, *(remark for remark, applies in remarks.items() if applies)])
