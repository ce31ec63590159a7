"""Chooses the results to show, and groups them by what a reader must do about them."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import TypeVar

from evoundo.audit.database import QueryRows
from evoundo.audit.record import AuditResult, UnreadFile
from evoundo.audit.reports.ranking import KINDS, SECTIONS, STATUSES, cause, gravest_first, section, status
from evoundo.audit.reports.rows import explanation, extent, happened, short_id
from evoundo.audit.reports.totals import Totals
from evoundo.model import address
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.text import plural
from evoundo.model.verdict import Verdict

_Item = TypeVar("_Item")


@dataclass(frozen=True, slots=True)
class Filter:
    """A result must match one value of each field that has any."""

    statuses: Sequence[str] = ()
    kinds: Sequence[str] = ()
    addresses: Sequence[str] = ()
    words: Sequence[str] = ()
    since: datetime | None = None  # a change with no time is kept, since it may be that recent

    def matches(self, result: AuditResult) -> bool:
        verdict, context = result.verdict, result.context
        if self.since and context.time and datetime.fromisoformat(context.time) < self.since:
            return False
        places = [item.address for items in (verdict.effects, verdict.findings, result.conflicts) for item in items]
        names = verdict.id, verdict.message, result.source, context.session, context.folder, context.time, cause(result)
        text = "\n".join([*names, happened(result), *places, *map(str, verdict.findings)]).casefold()
        tests: list[tuple[Sequence[str], Callable[[str], bool]]] = [
            (self.statuses, lambda name: STATUSES[name](verdict)),
            (self.kinds, lambda kind: any(finding.kind == kind for finding in verdict.findings)),
            (self.addresses, lambda pattern: any(address.covers(pattern, place) for place in places)),
            (self.words, lambda word: word.casefold() in text),
        ]
        return all(any(map(test, wanted)) for wanted, test in tests if wanted)


@dataclass(frozen=True, slots=True)
class Group:
    section: str
    status: str
    cause: str
    results: list[AuditResult]

    @property
    def extent(self) -> str:
        contexts = [result.context for result in self.results]
        return extent((one.time for one in contexts), len({one.session for one in contexts} - {""}))


@dataclass(frozen=True, slots=True)
class Section:
    name: str
    groups: list[Group]

    @property
    def heading(self) -> str:
        return SECTIONS[self.name].heading

    @property
    def size(self) -> int:
        return sum(len(group.results) for group in self.groups)


class AuditReport:
    """`database` is what a command must give as --db, if anything. `totals` sums up results that are not kept."""

    def __init__(
        self,
        results: Sequence[AuditResult],
        only: Filter | None = None,
        unfinished: Iterable[int] = (),
        unread: Sequence[UnreadFile] = (),
        database: str = "",
        ids: Sequence[str] = (),
        totals: Totals | None = None,
    ) -> None:
        kinds = KINDS.union(finding.kind for result in results for finding in result.verdict.findings)
        for kind in only.kinds if only else ():
            if kind not in kinds:  # an empty report would read as good news
                raise unknown_name("kind of finding", kind, kinds)
        named = with_ids(results, ids, lambda result: result.verdict.id) if ids else results
        self.results = [result for result in named if only is None or only.matches(result)]
        self.sources = list(dict.fromkeys(result.source for result in self.results))
        self.unread, self.database = unread, database
        self.totals = Totals() if totals is None else totals
        grouped = defaultdict(list)
        for result in gravest_first(self.results):
            self.totals.add(result)
            grouped[section(result), status(result.verdict), cause(result)].append(result)
        self.groups = sorted(
            (Group(*key, members) for key, members in grouped.items()),
            key=lambda group: (list(SECTIONS).index(group.section), bool(group.cause), -len(group.results)),
        )
        self.sections = [Section(name, list(some)) for name, some in groupby(self.groups, lambda group: group.section)]
        self.notes = [f"Run {run} is not finished. Run the same audit again to resume it." for run in unfinished]
        self.totals.update(unfinished=len(self.notes), hidden=len(results) - len(self.results))
        if self.totals["hidden"]:
            self.notes.append(f"The filters leave out {plural(self.totals['hidden'], 'change')}.")

    @property
    def answer(self) -> str:
        return self.totals.answer(sum(file.may_be_log for file in self.unread))

    @property
    def unread_by_reason(self) -> dict[str, list[UnreadFile]]:
        """What may be a log comes first."""
        files = defaultdict(list)
        for file in sorted(self.unread, key=lambda file: not file.may_be_log):
            files[f"{'May be a log' if file.may_be_log else 'No log'}: {file.reason}"].append(file)
        return files

    def salvage(self, result: AuditResult | None = None) -> str:
        """The command that writes out what the logs hold of one result's files, or of all. Empty if that is nothing."""
        if not (result.context.salvage if result else self.totals["salvage"]):
            return ""
        options = {"--db": self.database, "--id": short_id(result.verdict.id) if result else "", "-o": "salvaged"}
        return shlex.join(["evoundo", "salvage", *(word for pair in options.items() if pair[1] for word in pair)])


def is_id_of(given: str, id: str) -> bool:
    return id.startswith(given) or short_id(id) == given


def with_ids(items: Sequence[_Item], ids: Sequence[str], id_of: Callable[[_Item], str]) -> list[_Item]:
    """The items that have these ids. One that no item has may be the start of others, or what a report shows."""
    found = []
    for id in dict.fromkeys(ids):
        exact = [item for item in items if id_of(item) == id]
        if not (matches := exact or [item for item in items if is_id_of(id, id_of(item))]):
            hint = "`evoundo report --all` lists them. A log is read with `evoundo audit LOG`."
            raise InputError(f"No audited change has the id {id!r}.", hint)
        found += matches
    return found


def fails(result: AuditResult, statuses: Iterable[str]) -> bool:
    """A proposal that never landed shows the guard at work, so it counts only where rejections are asked for."""
    return any(STATUSES[name](result.verdict) for name in statuses if result.applied or name == "rejected")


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
