"""Weighs what the code and the data show, for each place that has gained records."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from posixpath import commonpath, dirname

from evoundo.model import address
from evoundo.model.state import Dataset, File
from evoundo.model.stranded import Stranded
from evoundo.stranding import evidence
from evoundo.stranding.causes import MAX_TEXT, Cause, causes, role_of
from evoundo.stranding.code import Programs
from evoundo.stranding.evidence import Evidence
from evoundo.stranding.later import LaterData, Moments, later_data_in
from evoundo.stranding.naming import OF_MEMORY, Naming
from evoundo.stranding.records import is_table, text_of

_MADE_AGAIN = re.compile(r"(?i)(?<![a-z])(?:caches?|tmp|temp|locks?|pid)(?![a-z])")
_NEVER_READ = re.compile(
    r"(?i)\.log\b|(?<![a-z])(?:logs/|(?:debug|traces?|metrics|telemetry|usage|stats|audit)(?![a-z]))"
)


def stranded(moments: Moments) -> list[Stranded]:
    if not moments.written or not (suspects := causes(moments)):
        return []
    weighing = _Weighing(moments, suspects)
    found = [
        (data, one) for data in weighing.candidates if (one := weighing.evidence(data)) and not _is_scratch(data, one)
    ]
    kept = [data for data in weighing.candidates if all(data is not other for other, _ in found)]
    return list(_by_folder([(data, one) for data, one in found if one.home or not _is_derived(data, kept)], moments))


class _Weighing:
    def __init__(self, moments: Moments, suspects: Sequence[Cause]) -> None:
        self._moments, self._causes = moments, suspects
        self._naming = Naming(moments)
        self._programs = Programs(moments.now, moments.undone)

    @cached_property
    def candidates(self) -> list[LaterData]:
        paths = [path for path in self._moments.written if self._causes_for(path)]
        return [data for path in paths for data in later_data_in(self._moments, path)]

    def evidence(self, data: LaterData) -> Evidence | None:
        """The code has the first word, since it shows what the agent reads. The data speaks where it cannot."""
        causes = [cause for cause in self._causes_for(data.path) if cause.with_change or cause.without or data.place]
        if found := evidence.other_columns(data, self._moments):
            return found
        kind = "unknown"
        if any(cause.role != "prose" for cause in causes):
            answer = self._programs.about(address.join(data.path_now, data.place))
            kind = answer.kind
            if kind == "reshaped" or (kind == "moved" and data.path == data.path_now):
                return self._in_the_words_of_the_data(
                    data, causes, Evidence(answer.reason, answer.cause, True, answer.home, is_from_code=True)
                )
        if kind in ("same", "unread") or (kind == "unknown" and not self._looks_like_data(data)):
            return None
        return max(self._in_the_data(data, causes), key=lambda one: one.is_sure, default=None)

    def _in_the_words_of_the_data(self, data: LaterData, causes: Sequence[Cause], found: Evidence) -> Evidence:
        """A person can check what the records show more easily than what the code does."""
        shown = next((one for one in self._in_the_data(data, causes) if one.is_sure), None)
        return replace(found, reason=shown.reason, home=found.home or shown.home) if shown else found

    def _in_the_data(self, data: LaterData, causes: Sequence[Cause]) -> Iterator[Evidence]:
        found = [self._naming.evidence(data, cause) for cause in causes if cause.path != data.path]
        if machine := [cause for cause in causes if cause.role != "prose"]:
            earlier = evidence.earlier_records(data, self._moments)
            found.append(evidence.other_shape(data, earlier, machine, is_only_suspect=self._is_only_suspect))
            found += [evidence.other_key(data, cause) for cause in machine if cause.path != data.path]
            found += [evidence.rewritten(data, cause) for cause in machine if cause.path != data.path][:1]
            found += [evidence.other_label(data, earlier, cause) for cause in machine]
        return filter(None, found)

    def _causes_for(self, path: str) -> list[Cause]:
        """A file does not strand what is in itself, but a dataset's schema or a table's header can."""
        is_own = isinstance(self._moments.now.get(path), Dataset) or is_table(path)
        return [cause for cause in self._causes if cause.path != path or is_own]

    def _looks_like_data(self, data: LaterData) -> bool:
        """Where no code shows who writes it. People edit prompts and settings, and those are no data."""
        if _NEVER_READ.search(data.address):
            return False
        text = text_of(self._moments.now.get(data.path_now), MAX_TEXT)
        role = text and role_of(data.path, text)
        is_records = not role or (data.layout == "list" and not data.place and data.path.endswith(".json"))
        is_begun_since = not isinstance(made := self._moments.after.get(data.path_now), File) or made.content.size < 40
        return role != "code" and (is_records or is_begun_since or bool(OF_MEMORY.search(data.path)))

    @cached_property
    def _is_only_suspect(self) -> bool:
        """Whether no code was edited after the change."""
        return not any(map(address.is_code, self._moments.after.differing(self._moments.now)))


def _is_scratch(data: LaterData, found: Evidence) -> bool:
    """A cache is filled again, and a log is not read. A memory may have been moved into a folder of that name."""
    if found.home and _NEVER_READ.search(found.home) and not found.is_from_code:
        return True
    return all(_MADE_AGAIN.search(place) for place in (data.address, found.home or data.address))


def _is_derived(data: LaterData, kept: Sequence[LaterData]) -> bool:
    """An index or a copy: what it says is also in a store that the agent had before, and still reads."""
    if data.earlier or not (others := [other for other in kept if other.earlier]):
        return False
    own, known = _words([data]), _words(others)
    return 2 * len(own & known) >= len(own)


def _words(places: Sequence[LaterData]) -> set[str]:
    texts = (f"{record.text}" for data in places for record in data.later)
    return {word for text in texts for word in re.findall(r"(?<![\w])[^\W\d_]{3,}(?![\w]|\":)", text.casefold())}


def _by_folder(found: Sequence[tuple[LaterData, Evidence]], moments: Moments) -> Iterator[Stranded]:
    """Several new files with one reason are named by their folder."""
    groups = defaultdict(list)
    for data, one in found:
        is_filed = data.path not in moments.before and data.layout != "rows" and "/" in data.path
        groups[data.path.partition("/")[0] if is_filed else data.address, one.cause, one.is_sure].append((data, one))
    for group in groups.values():
        (data, one), paths = group[0], tuple(dict.fromkeys(data.path for data, _ in group))
        if len(paths) > 1:
            place, count, noun, files = address.join(commonpath(list(map(dirname, paths)))), len(paths), "file", paths
        else:
            count = sum(one.count or len(data.later) for data, one in group)
            place, noun, files = data.address if len(group) == 1 else address.join(data.path), _noun(data), ()
        yield Stranded(place, count, noun, one.reason, one.is_sure, one.cause, one.home, files)


def _noun(data: LaterData) -> str:
    if data.layout == "lines" and data.path.lower().endswith((".md", ".txt")):
        return "note"
    return {"rows": "row", "bytes": "change"}.get(data.layout, "record")
