"""Finds out what each path that the user names is, and each file beneath it, before any record is judged."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from evoundo.audit.readers import git, journal, unread
from evoundo.audit.readers.log import STDIN, AtHand, Log, LogReader
from evoundo.audit.readers.table import READERS
from evoundo.audit.record import Deferred, Record, UnreadFile
from evoundo.model.errors import EvoUndoError, InputError
from evoundo.model.patterns import path_matcher

_LISTED = 20
# Twelve hex digits are not enough: Hermes makes such an id from the call's own text.
_RANDOM_ID = re.compile(
    r"(?=[A-Za-z]*\d)[A-Za-z\d]{20}|[\da-f]{8}(-[\da-f]{4}){3}"
    r"|(?=[\da-f]*[g-z])(?=[a-z]*\d+[a-z])[a-z\d]{12}|call_function_[a-z\d]{12}"
)


@dataclass(frozen=True, slots=True)
class Source:
    """A folder that no reader claims is a source with no records: it has the files that were not read."""

    name: str  # an absolute path, so that a later audit of the same log replaces this one's verdicts
    read: Callable[[], Iterable[Record | Deferred]] = list
    is_pipe: bool = False  # it can be read only once
    unread: tuple[UnreadFile, ...] = ()


def read_records(*paths: Path | str) -> Iterator[Record]:
    """The records of logs of any kind, one at a time. A path that is no log raises at once."""
    return (record.load() for _, record in records_in(find_sources(map(Path, paths))))


def records_in(sources: Sequence[Source]) -> Iterator[tuple[Source, Record | Deferred]]:
    """Leaves out a call that a journal among the sources holds, and one that an earlier file held.

    But if only the later file shows the call to be irreversible, it is given again.
    """
    names = {source.name for source in sources}
    given: dict[int, tuple[str, bool]] = {}  # by each mark of a call: its source, and whether it was a loss there
    for source in sources:
        for record in source.read():
            if isinstance(record, Record):
                is_lost = bool(record.verdict and record.verdict.recoverability == "irreversible")
                marks = _marks(record)
                earlier = filter(None, map(given.get, marks))
                if record.journal in names or any(name != source.name and was >= is_lost for name, was in earlier):
                    continue
                given |= dict.fromkeys(marks, (source.name, is_lost))
            yield source, record


def _marks(record: Record) -> list[int]:
    """Two records of agents' calls that share one of these are one call. An id such as `call_1` is not enough."""
    if not record.context.actor or record.extra:  # our own format's ids may repeat
        return []
    session, time = record.context.session, record.context.time
    # An id that starts with the session's name only counts its steps, and two runs of one task have the same name.
    shared = not record.id.startswith(session) and session, time, _RANDOM_ID.search(record.id) and "its id"
    return [hash((record.id, record.message, one)) for one in shared if one]


def find_sources(
    paths: Iterable[Path], base: Path | None = None, skip: Sequence[str] = (), at_hand: AtHand | None = None
) -> list[Source]:
    """A log that is named twice, or that another covers, is read once. Nothing beneath a folder goes unmentioned."""
    search = LogSearch(base, skip, at_hand)
    refused = [path for path in paths if not search.add(path)]
    for path in refused:
        if not search.has(path):
            raise search.refusal(f"{path} is no log that EvoUndo can read.", path)
    return search.sources()


def git_source(repository: Path, paths: Sequence[str] = ()) -> Source:
    name = " -- ".join(filter(None, [str(repository.resolve()), " ".join(paths)]))
    return Source(name, git.commits(repository, paths).copy)


class LogSearch:
    """`skip` has patterns as in a `.gitignore`, from each folder that is searched."""

    def __init__(self, base: Path | None = None, skip: Sequence[str] = (), at_hand: AtHand | None = None) -> None:
        self._base, self._is_skipped, self._at_hand = base, path_matcher(skip), at_hand or AtHand()
        self.logs: dict[Path, Source] = {}
        self._covers: dict[Path, set[Path]] = {}  # of each log
        self._covered: dict[Path, Path] = {}  # by the last log that did
        self._unread: dict[Path, list[UnreadFile]] = {}  # by the folder that was searched
        self._refused: dict[Path, UnreadFile] = {}  # paths that were named

    def add(self, path: Path) -> bool:
        """Whether it is a log, or holds one."""
        top, count = _real(path), len(self.logs)
        if not self.has(path) and (refused := self._claim(path, named=True)):
            self._refused[top] = refused
        if path != STDIN and path.is_dir():
            self.add_beneath(top)
        return self.has(path) or len(self.logs) > count or any(log.is_relative_to(top) for log in self.logs)

    def add_beneath(self, top: Path, is_foreign: Callable[[Path], bool] | None = None) -> None:
        """Shallow files are asked first, so a session before its subagents. A foreign file is not even named."""
        top, earlier = _real(top), dict(self.logs)
        if top in self._unread:
            return
        found = self._unread[top] = []
        pending = deque([top])
        while pending:
            if self._is_covered(path := pending.popleft()):
                continue
            is_folder = os.path.isdir(path)
            if self._is_skipped(f"{path.name if path == top else path.relative_to(top)}{'/' * is_folder}"):
                found.append(UnreadFile(str(path), "left out with --skip", False))
            elif path != top and (closed := unread.by_its_place(path, top)):
                found.append(closed)
            elif is_folder:
                try:
                    pending += sorted(path.iterdir())
                except OSError as error:
                    found.append(UnreadFile(str(path), f"a folder that cannot be listed ({error.strerror})", True))
            elif self.has(path) or (is_foreign and is_foreign(path)):
                continue
            elif refused := self._claim(path, named=False, in_log=top in earlier):
                found.append(unread.unless_in_a_skill(refused, top))
        if top in earlier and not any(top in log.parents for log in self.logs):
            found[:] = map(unread.unless_own_data, found)
        self.logs = earlier | dict(sorted(self.logs.items()))

    def has(self, path: Path) -> bool:
        return (real := _real(path)) in self.logs or self._is_covered(real)

    def sources(self) -> list[Source]:
        found = {path: source for path, source in self.logs.items() if not self._is_superseded(path)}
        for top, files in self._unread.items():
            left = tuple(file for file in files if not self.has(Path(file.path)))
            found[top] = replace(found.get(top) or Source(str(top)), unread=left)
        return list(found.values())

    def refusal(self, problem: str, path: Path | None = None) -> InputError:
        """With the reason for each file that was looked at, or for those at `path`."""
        seen = {top: [file] for top, file in self._refused.items()} | self._unread
        files = seen[_real(path)] if path else [file for found in seen.values() for file in found]
        lines = [f"{file.path}: {file.reason}" for file in sorted(files, key=lambda file: not file.may_be_log)]
        lines[_LISTED:] = [f"and {len(lines) - _LISTED:,} more"] * (len(lines) > _LISTED)
        kinds = ", ".join(reader.name for reader in READERS)
        return InputError("\n  ".join([problem, *lines]), f"It reads {kinds}, or a folder of such logs.")

    def _claim(self, path: Path, *, named: bool, in_log: bool = False) -> UnreadFile | None:
        """Adds it to the logs, or says why it is none."""
        try:
            log = Log(path, self._base, named=named, at_hand=self._at_hand)
        except InputError as error:
            if named:
                raise
            return unread.unreadable(path, f"it cannot be read ({error.message.rpartition(': ')[2].rstrip('.')})")
        real, reader = _real(path), _reader_of(log, in_log)
        # What a failed export leaves is a log with no records, but not one to pass in silence.
        empty = () if log.is_folder or log.start.strip() else (UnreadFile(str(real), "empty", False),)
        if reader and (path == STDIN or not (log.is_folder or path.is_file())):
            name = log.name if path == STDIN else str(path)
            self.logs[real] = Source(name, partial(_records, reader, log), is_pipe=True, unread=empty)
            return None
        with closing(log):
            if not reader:
                return unread.by_its_content(log)
            again = partial(Log, path, self._base, at_hand=self._at_hand)
            self.logs[real] = Source(str(real), lambda: _records(reader, again()), unread=empty)
            if journal.detect(log):
                self._at_hand.harnesses.append(real)
            beside = [Path(f"{real}{end}") for end in ("-wal", "-shm")] if log.is_database else []
            covers = {*map(_real, reader.covers(log)), *beside}
            self._covers[real] = covers if log.is_folder else covers - {real}
            self._covered |= dict.fromkeys(self._covers[real], real)
            return None

    def _is_covered(self, path: Path) -> bool:
        return bool(self._covered) and any(one in self._covered for one in (path, *path.parents))

    def _is_superseded(self, path: Path) -> bool:
        """Whether a log that was found later covers this one, and all that this one covers."""
        by = next((self._covered[one] for one in (path, *path.parents) if one in self._covered), path)
        wider = {by, *self._covers.get(by, ())}
        return by != path and all(not wider.isdisjoint((one, *one.parents)) for one in self._covers.get(path, ()))


def _reader_of(log: Log, in_log: bool) -> LogReader | None:
    """`in_log`: it lies in a repository or a harness, where a patch is one more file and no step of its history."""
    is_patch = log.path.suffix in (".patch", ".diff") and not in_log
    # A page that quotes a line of a log is none.
    is_data = log.is_database or log.start.lstrip().startswith(("{", "[")) or unread.is_named_like_a_log(log.path)
    if not (log.named or is_data or is_patch) or unread.is_archive(log):
        return None
    return next((reader for reader in READERS if reader.detect(log)), None)


def _real(path: Path) -> Path:
    return path if path == STDIN else Path(os.path.realpath(path))


def _records(reader: LogReader, log: Log) -> Iterator[Record | Deferred]:
    """A reader that breaks costs the rest of its log, and not the other logs."""
    with closing(log):
        count = 0
        try:
            for record in reader.read(log):
                count += 1
                yield record
        except EvoUndoError:
            raise
        except Exception as error:
            problem = f"the rest of the log was not read ({type(error).__name__}: {error})."
            hint = f"If it is {reader.name} and readable, this is a bug in EvoUndo."
            yield Record.bad(f"{log.name}:{count + 1}", f"record {count + 1}", problem, hint)
