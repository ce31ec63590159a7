"""The sum of an audit, and the sentences that open a report. It keeps only a few results, however long the log."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator

from evoundo.audit.record import AuditResult
from evoundo.audit.reports.ranking import SECTIONS, STATUSES, cause, gravest_first, section, status
from evoundo.audit.reports.rows import extent, happened
from evoundo.model.text import plural

_NAMED = 5
_CUT_OFF = re.compile("what followed|the rest of the log")  # and not just one line
_IN_JSON = ("records", "recoverable", "irreversible", "unknown", "blocked", "clean", "states", "refused")


class Totals(Counter[str]):
    def __init__(self) -> None:
        super().__init__()
        self.sections = Counter[str]()
        self.gravest: list[AuditResult] = []
        self.damaged: dict[str, str] = {}  # the first problem of each log that has any
        self._days, self._sessions = set[str](), set[str]()

    def add(self, result: AuditResult) -> None:
        verdict = result.verdict
        self.update(["records", verdict.recoverability, f"status {status(verdict)}"])
        for problem in (finding.message for finding in verdict.findings if finding.kind == "bad-record"):
            self.damaged.setdefault(result.source, problem)
            self.update(cut_off=bool(_CUT_OFF.search(problem)))
        self.update(unapplied=not result.applied, salvage=len(result.context.salvage))
        self.update(blocked=verdict.later == "conflict", clean=verdict.later == "clean")
        is_foreseen = not result.stranded and verdict.later != "conflict" and STATUSES["stranding"](verdict)
        self.update(stranded=bool(result.stranded), foreseen=is_foreseen)
        self.update(states=verdict.states.tried, refused=verdict.states.refused)
        self.sections[section(result)] += 1
        self._days.add(result.context.time[:10])
        self._sessions.add(result.context.session)
        if SECTIONS[section(result)].answer:
            distinct: dict[str, AuditResult] = {}
            for one in gravest_first([*self.gravest, result]):
                distinct.setdefault(cause(one) if section(one) == "remote" else happened(one), one)
            self.gravest = list(distinct.values())[:_NAMED]

    def to_json(self) -> dict[str, int]:
        data = {name: int(self[name]) for name in (*_IN_JSON, "stranded", "foreseen")}
        return data | {name: self.sections[name] for name in ("lost", "remote", "rebuildable")}

    def answer(self, unread: int) -> str:
        """Good news always comes with what was not looked at."""
        found = [(self.sections[name], one.answer) for name, one in SECTIONS.items() if one.answer]
        found = [(count, text) for count, text in found if count]
        gaps = [f"{plural(unread, 'possible log')} {'was' if unread == 1 else 'were'} not read"] if unread else []
        gaps += [f"{plural(len(self.damaged), 'log')} could be read only in part"] * bool(self.damaged)
        if found:
            clauses = [f"{f'{n:,}' if at else plural(n, 'change')} {text}" for at, (n, text) in enumerate(found)]
            return " ".join([f"{_joined(clauses)}.", *(f"{gap}." for gap in gaps)])
        gaps[:0] = [f"{plural(self.sections['unknown'], 'change')} could not be judged"] * bool(
            self.sections["unknown"]
        )
        gaps += ["the audit is not finished"] * bool(self["unfinished"])
        verdict = "No loss was found" if self["records"] else "No change was found"
        if self.sections["rebuildable"]:
            verdict = "Only build output or scratch files were found lost"
        return verdict + " with these filters" * bool(self["hidden"]) + (f", but {_joined(gaps)}." if gaps else ".")

    def counts(self) -> str:
        """A change whose undo is blocked is not counted as recoverable."""
        if not self["records"]:
            return ""
        blocked = self["status blocked"]
        sizes = {"irreversible": self["irreversible"], "blocked": blocked}
        sizes |= {"recoverable": self["recoverable"] - blocked, "unknown": self["unknown"]}
        counts = ", ".join(f"{size:,} {name}" for name, size in sizes.items() if size or name != "blocked")
        changes = f"{plural(self['records'], 'change')} {extent(self._days, len(self._sessions - {''}))}".rstrip()
        unapplied = f" The guard kept {self['unapplied']:,} of them out of the harness." if self["unapplied"] else ""
        return f"{changes}: {counts}.{unapplied}"

    def offer(self) -> str:
        rest = ", but not all that was lost" * bool(self.sections["lost"])
        return f"The logs hold the earlier content of {plural(self['salvage'], 'file')}{rest}. To write it to a folder:"

    def remarks(self) -> Iterator[str]:
        if self["stranded"]:
            yield f"The undo of {self['stranded']:,} would or may strand data that was written since."
        if self["foreseen"]:
            changes = f"{self['foreseen']:,} more" if self["stranded"] else f"{self['foreseen']:,}"
            yield f"The undo of {changes} would strand what the agent writes from now on."
        if self["states"]:
            refused = f", and refused as conflicts in {self['refused']:,} more" if self["refused"] else ""
            yield f"Undos were tried in {plural(self['states'], 'drifted state')}{refused}."


def _joined(clauses: list[str]) -> str:
    return f"{', '.join(clauses[:-1])} and {clauses[-1]}" if clauses[1:] else clauses[0]
