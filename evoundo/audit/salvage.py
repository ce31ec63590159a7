"""Writes what logs hold of lost files into a folder. A log's paths are a stranger's: they only suggest names."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from evoundo.audit import database
from evoundo.audit.readers.log import AtHand, Log
from evoundo.audit.readers.sources import Source, find_sources, git_source
from evoundo.audit.readers.table import READERS
from evoundo.audit.record import Context, Deferred, Original, Record
from evoundo.audit.reports.report import is_id_of, with_ids
from evoundo.audit.reports.rows import short_id
from evoundo.model import address
from evoundo.model.errors import EvoUndoError, InputError
from evoundo.model.state import File, Image
from evoundo.resources.inodes import with_files

_NOT_RUN = "It is as it stood before the command. The log does not show whether the command changed it."
# A folder named `~` invites `rm -r ~`, and git would obey a `.git` that a log brings.
_RENAMED = {"~": "home", ".git": "_git"}
_NAME_BYTES, _DEPTH = 200, 40


@dataclass(frozen=True, slots=True)
class LostFile:
    id: str  # of the change that deleted or overwrote it
    context: Context
    address: str
    original: Original
    folder: str = ""  # if the change took a whole folder, which may have held more than the log shows


class LostFiles:
    """Those of some changes, or of all. `problems` says, once they are read, what could not be looked at."""

    def __init__(self, sources: Sequence[Source], ids: Sequence[str] = (), problems: Iterable[str] = ()) -> None:
        self._sources, self._ids = sources, ids
        self._promised: set[tuple[str, str]] = set()  # the id and the address of each copy that a report offers
        unread = (file for source in sources for file in source.unread if file.may_be_log)
        self.problems = [*problems, *(f"{file.path} was not read: {file.reason}." for file in unread)]

    @classmethod
    def of_audit(cls, file: Path, ids: Sequence[str], at_hand: AtHand | None = None) -> LostFiles:
        """The database holds no content, so the logs that it names are read again."""
        with database.connect(file) as db:
            results = database.results(db)
        if ids:
            results = with_ids(results, ids, lambda result: result.verdict.id)
        else:
            results = [r for r in results if r.context.salvage or any(e.change == "deleted" for e in r.verdict.effects)]
        sources, problems = {}, []
        projects = {result.source: result.context.project for result in results if result.context.project}
        named = {folder: AtHand(Path(folder), is_named=True) for folder in projects.values()}
        for name in dict.fromkeys(result.source for result in results):
            try:
                sources[name] = _reopened(name, named.get(projects.get(name, ""), at_hand))
            except EvoUndoError as error:
                problems.append(f"{error.message} If that log lies elsewhere now, give it as an argument.")
        results = [result for result in results if result.source in sources]
        found = cls(list(sources.values()), [result.verdict.id for result in results if ids], problems)
        found._promised = {(result.verdict.id, place) for result in results for place in result.context.salvage}
        return found

    def __iter__(self) -> Iterator[LostFile]:
        records: Iterable[Record | Deferred] = (record for source in self._sources for record in source.read())
        if self._ids:
            near = [record for record in records if any(is_id_of(id, record.id) for id in self._ids)]
            records = with_ids(near, self._ids, lambda record: record.id)
        seen = set()  # a resumed session repeats its calls in another file
        for given in records:
            try:
                record = given.load()
                originals = record.originals or _from_states(record, everything=bool(self._ids))
            except EvoUndoError as error:
                self.problems.append(f"{short_id(given.id)}: {error.message}")
                continue
            if self._ids and not originals:
                self.problems.append(f"{short_id(record.id)}: The log holds no earlier content of a file it changed.")
            for place, original in originals.items():
                self._promised.discard((record.id, place))
                if (mark := hash((record.id, record.context.time, place, original))) not in seen:
                    seen.add(mark)
                    yield LostFile(record.id, record.context, place, original, _folder_of(place, record))
        for id, place in sorted(self._promised):
            self.problems.append(f"{short_id(id)}: The copy of {place} that the audit found is no longer there.")


def _folder_of(place: str, record: Record) -> str:
    effects = record.verdict.effects if record.verdict and record.originals else ()
    return next((one.address for one in effects if place.startswith(f"{one.address}/")), "")


def _reopened(name: str, at_hand: AtHand | None) -> Source:
    """From the name that an audit gave it."""
    if not os.path.isabs(name):
        raise InputError(f"The log {name} came from a pipe, and cannot be read again.", "")
    repository, _, paths = (name, "", "") if os.path.exists(name) else name.partition(" -- ")
    if paths or (os.path.isdir(name) and not any(reader.detect(Log(Path(name))) for reader in READERS)):
        return git_source(Path(repository), paths.split())
    return find_sources([Path(name)], at_hand=at_hand)[0]


def _from_states(record: Record, *, everything: bool) -> Mapping[str, Original]:
    """Of a record that holds the harness: the files that it deleted, or with `everything` those that it changed."""
    from evoundo import planner

    before, after, proposal = record.before, record.after, record.proposal
    if before is None or not record.applied:
        return {}
    if after is None and proposal.after is not None:
        after = with_files(before, proposal.after)
    elif after is None and proposal.patch:
        after = planner.apply_patch(before, proposal.patch)
    if after is None:
        paths = list(before) if everything else []
    else:
        paths = [path for path in before.differing(after) if everything or path not in after]
    return {
        address.join(path): Original(inode.content.read(), _NOT_RUN if after is None else "")
        for path in sorted(paths)
        if isinstance(inode := before.get(path), File | Image)
    }


def write(lost: LostFile, folder: Path) -> tuple[Path, bool]:
    """Where the file lies now, and whether it was written just now. Each change has a folder of its own."""
    if not folder.is_dir():
        folder.mkdir(mode=0o700, parents=True)
        _place(folder, [".gitignore"], b"*\n")  # the files are not masked
    time = lost.context.time[:19].replace(":", "").replace("T", "_")
    top = label = _name(re.sub(r"[^\w.-]+", "_", f"{time}_{short_id(lost.id)}").strip("_.-") or "change")
    parts = [part for part in re.split(r"[/\\]", address.split(lost.address)[0]) if part not in ("", ".", "..")]
    names = [_name(part) for part in parts[-_DEPTH:]] or ["unnamed"]
    labels = (f"{label}-{number}" for number in count(2))
    while (is_new := _place(folder, [top, *names], lost.original.content)) is None:
        top = next(labels)
    return folder.joinpath(top, *names), is_new


def _name(part: str) -> str:
    """A name that is too long keeps its end, where its suffix is."""
    name = re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "_", _RENAMED.get(part.lower(), part))
    return name.encode()[-_NAME_BYTES:].decode(errors="ignore")


def _place(folder: Path, names: Sequence[str], content: bytes) -> bool | None:
    """True if it wrote the file, False if just that file is there, None if anything else is in the way.

    Each step is opened from the one before and follows no link, so no path leads out of the folder.
    """
    with ExitStack() as stack:
        stack.callback(os.close, at := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        for name in names[:-1]:
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=at)
            if not stat.S_ISDIR(os.lstat(name, dir_fd=at).st_mode):
                return None
            stack.callback(os.close, at := os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at))

        def opener(name: str, flags: int) -> int:
            return os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=at)

        try:
            with open(names[-1], "xb", opener=opener) as new:
                try:
                    new.write(content)
                    new.flush()
                except BaseException:  # half a file would pass for the whole
                    os.unlink(names[-1], dir_fd=at)
                    raise
            return True
        except FileExistsError:
            found = os.lstat(names[-1], dir_fd=at)
        if not stat.S_ISREG(found.st_mode) or found.st_size != len(content):
            return None
        with open(names[-1], "rb", opener=opener) as old:
            return False if old.read() == content else None
