"""What the traces of a program with a change and without it say about one place."""

from __future__ import annotations

from dataclasses import replace
from difflib import SequenceMatcher
from functools import cached_property
from posixpath import dirname

from evoundo.model import address
from evoundo.stranding.code import places
from evoundo.stranding.code.accesses import Accesses, places_of, within
from evoundo.stranding.code.answer import UNKNOWN, Answer
from evoundo.stranding.code.comparison import compare
from evoundo.stranding.code.evaluation import Trace
from evoundo.stranding.code.files import ProgramFiles
from evoundo.stranding.code.handling import Handling

MAX_PLACES = 24


class Difference:
    def __init__(self, new: Trace, old: Trace, files: ProgramFiles, *, is_all: bool) -> None:
        """`is_all` says that no file but those that were run can deal with the data."""
        self._traces, self._files = (new, old), files
        self.new, self.old = Accesses(new.library.accesses), Accesses(old.library.accesses)
        self.asked = new.files.asked | old.files.asked
        self._followed = new.followed | old.followed | self.asked
        self._is_whole = is_all and new.is_complete and old.is_complete
        self._is_finished = new.budget.left >= 0 and old.budget.left >= 0
        self._answers: dict[tuple[object, ...], Answer] = {}

    def about(self, place: str) -> Answer:
        path, table = address.split(place)
        new, old = self.new.at(place), self.old.at(place)
        # A folder may hold thousands of files that the program treats alike.
        key = (*new.reads, *new.writes, *old.reads, *old.writes, table, dirname(path), path in self._files.differing)
        if key not in self._answers:
            answer = self._answer(place, new, old)
            is_clear = answer.kind in ("extended", "same", "unread")
            self._answers[key] = UNKNOWN if is_clear and not self._is_all_in_sight(place) else answer
        return self._answers[key]

    def _answer(self, place: str, new: Handling, old: Handling) -> Answer:
        if new.reads and not old.reads and not old.writes:
            return self._moved(place, new)
        if new.reads and new.writes and (index := self._dropped_index(old)):
            reason = f"After the undo, the agent finds the records only through {index}, which lacks them."
            return Answer("reshaped", self._cause(new, old), reason) if self._is_whole else UNKNOWN
        if (new.reads and old.reads) or (new.shapes and new.shapes <= old.shapes):
            old = old if old.writes else replace(old, writes=within(self.old.writes, old.reads))
            kind, reason = compare(new, old, self._altered)
            if kind != "reshaped":
                return Answer(kind)
            cause = self._cause(new, old)
            return Answer(kind, cause, reason.format(cause=cause or "the same code")) if self._is_finished else UNKNOWN
        return Answer("unread") if new.writes and not old.reads and self._is_unread(place, new, old) else UNKNOWN

    def _moved(self, place: str, new: Handling) -> Answer:
        home = self._home(place, new)
        # A large program is followed only in part, so the old place must show that this part decides.
        is_seen = self._is_whole or (self._files.is_large and home and self._is_finished)
        if not is_seen or self.old.may_do_more(place) or not self.old.lost_reads <= self.new.lost_reads:
            return UNKNOWN
        if home and any(places.may_be_one(one, other) for one in new.reads for other in self.old.at(home).reads):
            return UNKNOWN
        if self._files.names(self._files.states[1], *address.split(place), self._followed, code_only=bool(home)):
            return UNKNOWN
        reason = f"After the undo, the agent reads {home} instead." if home else "After the undo, nothing reads it."
        return Answer("moved", self._cause(new), reason, home)

    def _home(self, place: str, new: Handling) -> str | None:
        """The place that only the old program deals with, and that it treats most like this one."""
        now, was = (side.writes if new.writes else side.reads for side in (self.new, self.old))
        # A variable that a launcher sets leaves the old place as a default beside the new one.
        kept = places_of(one for one in now if one not in new.reads and one not in new.writes)
        homes = {home: old for home in places_of(was) if home not in kept and (old := self.old.at(home)).reads}

        def likeness(home: str) -> tuple[int, float]:
            return len(set(homes[home].uses) & set(new.uses)), SequenceMatcher(None, home, place).ratio()

        return max([*homes][:MAX_PLACES], key=likeness, default=None)

    def _dropped_index(self, old: Handling) -> str | None:
        """Another place from which each old read takes a name or a key, and which only the old program writes."""
        dropped = set(self.old.written) - set(self.new.written)
        # A small index is filled in like a setting, so that the old program reads just the files that it lists today.
        reads = (old.recalling or within(self.old.reads, old.writes)) if dropped else []
        for read in reads:
            keys = [read.path, *(use for use in read.uses if use.name in ("item", "sql"))]
            indexes = places_of(source for key in keys for source in key.sources if source not in reads)
            dropped = dropped & {*indexes, *(origin.partition("#")[0] for key in keys for origin in key.origins)}
        return min(dropped, default=None) if reads else None

    def _is_unread(self, place: str, new: Handling, old: Handling) -> bool:
        if not self._is_whole or self.new.lost_reads or self.old.lost_reads:
            return False
        # If a file of its kind is read, or the place that it took over from, we have more likely missed a reader.
        if within(self.new.reads, new.writes) or (not old.writes and self._home(place, new)):
            return False
        return not any(self._files.names(state, *address.split(place), self._followed) for state in self._files.states)

    def _is_all_in_sight(self, place: str) -> bool:
        if not self._is_whole or self.new.may_do_more(place) or self.old.may_do_more(place):
            return False
        return not (self._files.alter(*address.split(place), self._followed) or self._has_unseen_settings)

    @cached_property
    def _has_unseen_settings(self) -> bool:
        """Whether something differs that the program may take in, and whose values we did not fill in.

        That is a table, a file that a library loads, or the variables that a service manager sets.
        """
        files = self._files
        unseen = [path for path in (*files.loadable, *files.datasets) if path not in self._followed][:MAX_PLACES]
        is_opened = any(side.may_open(path) for side in (self.new, self.old) for path in unseen)
        return is_opened or files.name_variables(unseen) or files.has_unnamed_variables(self._altered)

    @cached_property
    def _altered(self) -> set[str]:
        now, was = (trace.files.values for trace in self._traces)
        return {origin for origin in now.keys() & was.keys() if now[origin] != was[origin]}

    def _cause(self, *handlings: Handling) -> str:
        """Of all that differs, a setting or constant that flows into the place, else a function that deals with it."""
        now, was = (trace.definitions | trace.files.values for trace in self._traces)
        differing = [origin for origin in now | was if now.get(origin) != was.get(origin)]
        accesses = [one for handling in handlings for one in (*handling.writes, *handling.reads)]
        terms = [term for one in accesses for term in (one.path, one.table, *one.data, *one.uses, *one.edits) if term]
        origins = {origin for term in terms for origin in term.origins}
        deciding = {origin for trace in self._traces for origin in trace.deciding}
        return min(differing, key=lambda one: (one not in origins, one not in deciding, "#" not in one), default="")
