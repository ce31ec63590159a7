"""Decides, for each place that has gained records, whether the undo strands them.

The policy's `[[memory]]` tables are asked first, then the agent's code, and then the data itself.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from posixpath import commonpath, dirname

from evoundo.model import address, roles
from evoundo.model.state import Dataset
from evoundo.model.stranded import Stranded
from evoundo.model.text import sentence
from evoundo.stranding import evidence, harmless
from evoundo.stranding.causes import Cause, Instructions, causes
from evoundo.stranding.code import Answer, Programs
from evoundo.stranding.declared import answer_about, declared_redirects
from evoundo.stranding.evidence import Evidence
from evoundo.stranding.later import LaterData, Moments, later_data_in
from evoundo.stranding.naming import Naming
from evoundo.stranding.records import is_table
from evoundo.stranding.unseen import unseen

_Found = tuple[LaterData, Evidence]


def stranded(moments: Moments) -> list[Stranded]:
    """What the agent could no longer find or read after the undo, for sure or perhaps."""
    declared = declared_redirects(moments.now, moments.undone, moments.policy) if moments.policy else []
    taken_back = causes(moments)
    found = list(_by_folder(_Search(moments, declared, taken_back).losses(), moments)) if moments.written else []
    deciding = [cause.path for cause in taken_back if cause.role in ("code", "settings")]
    if moments.policy and (declared or (deciding and moments.policy.harness.location.root)):  # not in an audit
        named = [address.split(one.address)[0] for one in found]
        others = unseen(moments, moments.policy, deciding)
        found += [one for one in others if not any(address.overlap(one.address, place) for place in named)]
    return found


class _Search:
    def __init__(self, moments: Moments, declared: list[Answer], taken_back: list[Cause]) -> None:
        self._moments, self._declared = moments, declared
        self._causes, self._instructions = taken_back, Instructions(moments.undone)
        self._naming, self._programs = Naming(moments, self._instructions), Programs(moments.now, moments.undone)
        self._about = cache(self._programs.about)

    def losses(self) -> list[_Found]:
        paths = filter(self._may_depend, self._moments.written)
        weighed = [(data, self._evidence(data)) for path in paths for data in later_data_in(self._moments, path)]
        if not (found := [(data, one) for data, one in weighed if one]):
            return []
        still_read = [data for data, one in weighed if not one and self._is_read(data)]
        return [(data, one) for data, one in found if not self._is_kept_elsewhere(data, one, still_read)]

    def _may_depend(self, path: str) -> bool:
        """Other files are not even read. Prose can only strand a file that it names."""
        if answer_about(address.join(path), self._declared):
            return True
        came_with_the_change = path in self._moments.after and path not in self._moments.before
        if roles.is_of_a_project(path) or (came_with_the_change and roles.is_config(path)):
            return False
        named_by = (cause.role != "prose" or cause.may_name(path) for cause in self._suspects if cause.path != path)
        return self._asks_the_code(path) or (not roles.is_authored(path) and any(named_by))

    def _evidence(self, data: LaterData) -> Evidence | None:
        if found := evidence.other_columns(data, self._moments):
            return found
        if declared := answer_about(address.join(data.path_now, data.place), self._declared):
            return self._as_answered(data, declared)
        answer = self._answer_of_the_code(data)
        match answer.kind:
            case "same" | "unread":
                found = None
            case "moved" if not answer.home and (data.earlier or roles.is_media(data.path)):
                found = None  # the change only brought another reader, or a script that makes pictures
            case "moved" | "reshaped":
                found = self._as_answered(data, answer)
            case "extended":
                found = self._shown_by_the_data(data)
            case "unknown":
                found = self._with_no_code(data)
        is_cache = found and harmless.is_cache(found.home or data.address, found.cause, self._instructions)
        return None if is_cache else found

    def _answer_of_the_code(self, data: LaterData) -> Answer:
        # Edited pages would use up the work that a large program may cost, and leave none for its stores.
        is_asked = self._asks_the_code(data.path)
        if not is_asked or (self._programs.is_large and harmless.is_edited_page(data, self._moments)):
            return Answer("unknown")
        return self._about(address.join(data.path_now, data.place if data.layout == "rows" else ""))

    def _as_answered(self, data: LaterData, answer: Answer) -> Evidence | None:
        """A person can check what the records show more easily than what the code does, so that is the reason given."""
        shown = self._shown_by_the_data(data)
        if answer.kind == "moved" and data.path != data.path_now:  # the undo takes the file along
            return shown
        sure = shown if shown and shown.is_sure else Evidence(sentence(answer.reason), answer.cause)
        return Evidence(sure.reason, answer.cause, True, answer.home or sure.home, is_moved=answer.kind == "moved")

    def _with_no_code(self, data: LaterData) -> Evidence | None:
        """Nothing shows who writes or reads the place, so its name must say that it is a store."""
        if harmless.is_edited_page(data, self._moments) or not (shown := self._shown_by_the_data(data)):
            return None
        is_log = harmless.is_log(shown.home or data.address, shown.cause, self._instructions)
        return shown if (shown.home or roles.is_store(data.path)) and not is_log else None

    def _shown_by_the_data(self, data: LaterData) -> Evidence | None:
        suspects = [cause for cause in self._suspects if cause.path != data.path]
        found = [self._naming.evidence(data, cause) for cause in suspects]
        # A model reads records of any shape. A program does not.
        tied = [cause for cause in suspects if cause.role != "prose" and self._naming.ties(data, cause)]
        found += [evidence.other_key(data, cause) for cause in suspects if cause.role == "settings" or cause in tied]
        if tied:
            earlier = evidence.earlier_records(data, self._moments)
            found += [evidence.other_shape(data, earlier, tied, self._edited_since)]
            found += [evidence.rewritten(data, tied[0])]
            found += [evidence.other_version(data, cause) for cause in tied if cause.role == "code"]
            found += [evidence.other_label(data, earlier, cause) for cause in tied]
            found += [evidence.other_file_names(data, cause, self._moments) for cause in tied]
        return max(filter(None, found), key=lambda one: one.is_sure, default=None)

    def _is_read(self, data: LaterData) -> bool:
        kind, known = self._answer_of_the_code(data).kind, (data.address, "", self._instructions)
        is_log = harmless.is_log(*known) if kind == "unknown" else kind == "unread"
        return not is_log and not harmless.is_cache(*known)

    def _is_kept_elsewhere(self, data: LaterData, found: Evidence, still_read: Sequence[LaterData]) -> bool:
        if found.home:
            return harmless.is_copied(data, address.split(found.home)[0], self._moments)
        return found.is_moved and harmless.is_derived(data, still_read)

    def _asks_the_code(self, path: str) -> bool:
        """A small program is asked even about a page, or after a change to the agent's state or a database."""
        causes = [cause for cause in self._causes_for(path) if cause.role != "prose"]
        if not (causes and self._programs.is_large):
            return bool(causes)
        return not roles.is_authored(path) and any(
            cause.role == "records" or cause in self._suspects for cause in causes
        )

    def _causes_for(self, path: str) -> Iterator[Cause]:
        """A file does not strand what is in itself, but a table's header or a dataset's schema can."""
        is_own = is_table(path) or isinstance(self._moments.now.get(path), Dataset)
        return (cause for cause in self._causes if (is_own if cause.path == path else cause.role != "records"))

    @cached_property
    def _suspects(self) -> list[Cause]:
        """The code, settings and prompts that the undo takes back."""
        written = set(self._moments.written)
        return [one for one in self._causes if one.role != "records" and not one.is_state(one.path in written)]

    @cached_property
    def _edited_since(self) -> set[roles.Role]:
        """Whether code, or settings that the change edited too, were edited after it."""
        edited = set(self._moments.after.differing(self._moments.now))
        code = {role for path in edited if (role := roles.role_of(path, "")) == "code"}
        return {*code, *(cause.role for cause in self._suspects if cause.path in edited)}


def _by_folder(found: Sequence[_Found], moments: Moments) -> Iterator[Stranded]:
    """The sections of a new file are named by the file, and several new files with one cause by their folder."""
    groups = defaultdict(list)
    for data, one in found:
        is_filed = data.path not in moments.before and data.layout != "rows"
        groups[data.path.partition("/")[0] if is_filed else data.address, one.cause, one.is_sure].append((data, one))
    for group in groups.values():
        (data, one), paths = group[0], tuple(dict.fromkeys(data.path for data, _ in group))
        count = sum(one.count or evidence.count(data, one.home, moments) for data, one in group)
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
    if data.layout == "lines" and roles.may_be_prose(data.path):
        return "note"
    return {"rows": "row", "bytes": "change"}.get(data.layout, "record")
