"""Weighs what the settings, the code and the data show, for each place that has gained records."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from posixpath import commonpath, dirname

from evoundo.model import address
from evoundo.model.state import Dataset
from evoundo.model.stranded import Stranded
from evoundo.model.text import sentence
from evoundo.stranding import evidence, harmless
from evoundo.stranding.causes import Cause, causes, is_of_a_project
from evoundo.stranding.code import Answer, Programs
from evoundo.stranding.declared import answer_about, declared_redirects
from evoundo.stranding.evidence import Evidence
from evoundo.stranding.later import LaterData, Moments, later_data_in
from evoundo.stranding.naming import Naming
from evoundo.stranding.records import is_table

_Found = tuple[LaterData, Evidence]


def stranded(moments: Moments) -> list[Stranded]:
    """What the agent could no longer find or read after the undo, for sure or perhaps."""
    declared = declared_redirects(moments.now, moments.undone, moments.policy) if moments.policy else []
    untracked = [
        Stranded(one.address, 0, "file", sentence(one.reason), False, one.cause, one.home)
        for one in declared
        if one.address.startswith("/")
    ]
    if not moments.written:
        return untracked
    search = _EvidenceInPlaces(moments, declared)
    weighed = [(data, search.evidence(data)) for data in search.places()]
    is_any = any(one for _, one in weighed)
    still_read = [data for data, one in weighed if is_any and not one and search.is_read(data)]
    found = [(data, one) for data, one in weighed if one and _is_a_loss(data, one, still_read, moments)]
    return [*_by_folder(found, moments), *untracked]


class _EvidenceInPlaces:
    def __init__(self, moments: Moments, declared: list[Answer]) -> None:
        self._moments, self._declared = moments, declared
        self._declared_causes = {answer.cause for answer in declared}
        self._causes = causes(moments)
        self._naming, self._programs = Naming(moments), Programs(moments.now, moments.undone)

    def places(self) -> list[LaterData]:
        """Prose can only strand a file that it names, so the others are not even read."""
        paths = [
            path
            for path in filterfalse(is_of_a_project, self._moments.written)
            if any(cause.role != "prose" or cause.may_name(path) for cause in self._causes_for(path))
            or answer_about(address.join(path), self._declared)
        ]
        return [data for path in paths for data in later_data_in(self._moments, path)]

    def evidence(self, data: LaterData) -> Evidence | None:
        """The code comes first, since it shows what the agent reads. Where it cannot be followed, the data counts."""
        if found := evidence.other_columns(data, self._moments):
            return found
        answer = self._answer(data)
        if answer.kind in ("same", "unread"):
            return None
        if answer.kind == "moved" and not answer.home and data.earlier and answer.cause not in self._declared_causes:
            return None  # it was written before the change too, which has only brought another reader
        is_known = answer.kind != "unknown"
        if not is_known and harmless.is_authored(data, self._moments):
            return None
        shown = max(self._in_the_data(data), key=lambda one: one.is_sure, default=None)
        if answer.kind == "reshaped" or (answer.kind == "moved" and data.path == data.path_now):
            # A person can check what the records show more easily than what the code does.
            sure = shown if shown and shown.is_sure else Evidence(sentence(answer.reason), answer.cause)
            return Evidence(sure.reason, answer.cause, True, answer.home or sure.home, is_moved=answer.kind == "moved")
        if is_known or not shown:
            return shown
        is_data = bool(shown.home) or harmless.is_store(data.path)
        return shown if is_data and not harmless.is_log(data.address, shown.home) else None

    def is_read(self, data: LaterData) -> bool:
        kind = self._answer(data).kind
        is_log = harmless.is_log(data.address, None) if kind == "unknown" else kind == "unread"
        return not is_log and not harmless.is_cache(data.address, None)

    def _answer(self, data: LaterData) -> Answer:
        place = address.join(data.path_now, data.place)
        if declared := answer_about(place, self._declared):
            return declared
        # A phrase in a text file may be a key.
        is_prose = all(one.role == "prose" and not one.path.endswith(".txt") for one in self._causes_for(data.path))
        # Edited scripts and pages would use up the work that a large program may cost, and leave none for its stores.
        if is_prose or (self._programs.is_large and harmless.is_authored(data, self._moments)):
            return Answer("unknown")
        return self._programs.about(place)

    def _in_the_data(self, data: LaterData) -> Iterator[Evidence]:
        elsewhere = [cause for cause in self._causes_for(data.path) if cause.path != data.path]
        found = [self._naming.evidence(data, cause) for cause in elsewhere]
        # A model reads records of any shape. A program does not.
        machine = [cause for cause in elsewhere if cause.role != "prose" and self._naming.ties(data, cause)]
        found += [
            evidence.other_key(data, cause) for cause in elsewhere if cause.role == "settings" or cause in machine
        ]
        if machine:
            earlier = evidence.earlier_records(data, self._moments)
            found += [evidence.other_shape(data, earlier, machine, is_only_suspect=self._is_only_suspect)]
            found += [evidence.rewritten(data, machine[0])]
            found += [evidence.other_label(data, earlier, cause) for cause in machine]
        return filter(None, found)

    def _causes_for(self, path: str) -> list[Cause]:
        """A file does not strand what is in itself, but a table's header or a dataset's schema can."""
        is_own = is_table(path) or isinstance(self._moments.now.get(path), Dataset)
        return [cause for cause in self._causes if (is_own if cause.path == path else cause.role != "records")]

    @cached_property
    def _is_only_suspect(self) -> bool:
        """Whether no code was edited after the change."""
        return not any(map(address.is_code, self._moments.after.differing(self._moments.now)))


def _is_a_loss(data: LaterData, found: Evidence, still_read: Sequence[LaterData], moments: Moments) -> bool:
    if harmless.is_cache(data.address, found.home):
        return False
    if found.home:
        return not harmless.is_copied(data, address.split(found.home)[0], moments)
    return not (found.is_moved and harmless.is_derived(data, still_read))


def _by_folder(found: Sequence[_Found], moments: Moments) -> Iterator[Stranded]:
    """The sections of a new file are named by the file, and several new files with one cause by their folder."""
    groups = defaultdict(list)
    for data, one in found:
        is_filed = data.path not in moments.before and data.layout != "rows"
        groups[data.path.partition("/")[0] if is_filed else data.address, one.cause, one.is_sure].append((data, one))
    for group in groups.values():
        (data, one), paths = group[0], tuple(dict.fromkeys(data.path for data, _ in group))
        count = sum(one.count or len(data.later) for data, one in group)
        whole = Stranded(data.address, count, _noun(data), one.reason, one.is_sure, one.cause, one.home)
        homes = [address.split(one.home)[0] for _, one in group if one.home]
        if len(paths) > 1:
            home = homes[0] if len(set(homes)) == 1 else _folder_of(homes) if homes else None
            yield replace(whole, address=_folder_of(paths), count=len(paths), noun="file", home=home, files=paths)
        elif len(group) > 1:
            yield replace(whole, address=address.join(data.path), home=address.join(homes[0]) if homes else None)
        else:
            yield whole


def _folder_of(paths: Sequence[str]) -> str:
    return address.join(commonpath([dirname(path) for path in paths]))


def _noun(data: LaterData) -> str:
    if data.layout == "lines" and data.path.lower().endswith((".md", ".txt")):
        return "note"
    return {"rows": "row", "bytes": "change"}.get(data.layout, "record")
