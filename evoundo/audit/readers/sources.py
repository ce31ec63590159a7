"""Finds out what each path that the user names is, before any record is judged."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evoundo.audit.readers import git
from evoundo.audit.readers.log import STDIN, Log, LogReader
from evoundo.audit.readers.table import READERS
from evoundo.audit.record import Deferred, Record
from evoundo.model.errors import EvoUndoError, InputError

_LOG_SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz", ".patch", ".diff")


@dataclass(frozen=True, slots=True)
class Source:
    name: str  # an absolute path, so that a later audit of the same log replaces this one's verdicts
    read: Callable[[], Iterable[Record | Deferred]]
    is_pipe: bool = False  # it can be read only once


def read_records(*paths: Path | str) -> Iterator[Record]:
    """The records of logs of any kind, one at a time. A path that is no log raises at once."""
    return (record.load() for source in find_sources(map(Path, paths)) for record in source.read())


def find_sources(paths: Iterable[Path], base: Path | None = None) -> list[Source]:
    """A folder that no reader claims stands for the logs beneath it. A log that is named twice is read once."""
    sources: dict[str, Source] = {}
    for path in paths:
        found = _claimed(path, base) or [
            source for file in _files_under(path) for source in _claimed(file, base, named=False)
        ]
        if not found:
            raise InputError(
                f"{path} is no log that EvoUndo can read.",
                f"It reads {', '.join(reader.name for reader in READERS)}, or a folder of such logs.",
            )
        sources |= {source.name: source for source in found}
    return list(sources.values())


def git_source(repository: Path, paths: Sequence[str] = ()) -> Source:
    name = " -- ".join(filter(None, [str(repository.resolve()), " ".join(paths)]))
    return Source(name, git.commits(repository, paths).copy)


def count_records(sources: Sequence[Source]) -> int | None:
    if any(source.is_pipe for source in sources):
        return None
    return sum(1 for source in sources for _ in source.read())


def _claimed(path: Path, base: Path | None, *, named: bool = True) -> list[Source]:
    log = Log(path, base, named=named)
    reader = next((reader for reader in READERS if reader.detect(log)), None)
    if reader and (path == STDIN or not (log.is_folder or path.is_file())):
        return [Source(log.name if path == STDIN else str(path), partial(_records, reader, log), is_pipe=True)]
    log.close()
    return [Source(str(path.resolve()), lambda: _records(reader, Log(path, base)))] if reader else []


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


def _files_under(path: Path) -> list[Path]:
    files = (Path(folder, name) for folder, _, names in os.walk(path) for name in names)
    return sorted(file for file in files if file.suffix in _LOG_SUFFIXES and file.is_file())
