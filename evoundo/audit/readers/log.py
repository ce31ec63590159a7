"""What a reader is given: one file, pipe or folder, whose start it may look at before it claims it."""

from __future__ import annotations

import io
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

from evoundo.audit.readers.values import TextWindow, Value, values
from evoundo.audit.record import Deferred, Record
from evoundo.model.errors import InputError

T = TypeVar("T")
STDIN = Path("-")
_HEAD_VALUES, _HEAD_SIZE = 50, 4 << 20
_COLUMNS = """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
              WHERE t.type = 'table' AND t.rootpage > 0"""  # a virtual table may need an extension


@dataclass(frozen=True, slots=True)
class AtHand:
    """Where one audit looks for journals and repositories besides where its logs lead, and those that it has opened."""

    folder: Path | None = None  # where the user stands
    is_named: bool = False  # with -C: a session whose own folder is not on this machine worked there
    harnesses: list[Path] = field(default_factory=list)  # those that are audited too
    _opened: dict[tuple[str, str], Any] = field(default_factory=dict)

    def opened(self, kind: str, folder: str, open: Callable[[str], T]) -> T:
        if (kind, folder) not in self._opened:
            self._opened[kind, folder] = open(folder)
        return cast(T, self._opened[kind, folder])


class Log:
    """A file is read once, so that a pipe serves as well. A folder or a SQLite file has no values."""

    def __init__(
        self, path: Path, base: Path | None = None, *, named: bool = True, at_hand: AtHand | None = None
    ) -> None:
        self.path, self.at_hand = path, at_hand or AtHand()
        self._opened = ExitStack()
        self.named = named  # by the user, and not just found in a folder, where most JSON files are no logs
        self.base = base  # a folder that holds the harness as it was before the first record
        self.name = "stdin" if path == STDIN else path.absolute().name
        try:
            self.is_folder = path != STDIN and path.is_dir()
            self._stream = io.BytesIO() if self.is_folder else self._open()
            self.text = TextWindow(self._stream)
            self.start = self.text.peek(4096)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path of the log.") from None
        self.damage = self.text.damage  # why the text ends within `start`
        self.is_database = self.start.startswith("SQLite format 3\0")
        self._values = iter(()) if self.is_database else values(self.text)

    def _open(self) -> io.BufferedIOBase:
        return open(0, "rb", closefd=False) if self.path == STDIN else self.path.open("rb")

    def close(self) -> None:
        self._opened.close()
        self._stream.close()

    @cached_property
    def tables(self) -> dict[str, set[str]]:
        """For a detector: the tables of a SQLite file that can be read, each with the names of its columns."""
        found: dict[str, set[str]] = {}
        if self.is_database and self.path != STDIN and self.path.is_file():
            with suppress(sqlite3.Error, OSError):
                for table, column in self.database.execute(_COLUMNS):
                    found.setdefault(table, set()).add(column)
        return found

    @cached_property
    def database(self) -> sqlite3.Connection:
        """With what its agent has not checkpointed yet. Nothing is written, in the file or beside it."""
        path = self.path.resolve()
        has_wal, has_index = (path.with_name(path.name + end).exists() for end in ("-wal", "-shm"))
        # Even for a reader, SQLite makes the missing one of these two files, and it may delete the first.
        if has_wal and not has_index:
            folder = self._opened.enter_context(TemporaryDirectory(prefix="evoundo-log-"))
            shutil.copyfile(f"{path}-wal", Path(folder, "copy-wal"))
            path = shutil.copyfile(path, Path(folder, "copy"))
        access = "immutable=1" if not has_wal else f"readonly_shm={has_index:d}"
        db = self._opened.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?mode=ro&{access}", uri=True)))
        db.text_factory = lambda data: data.decode(errors="replace")
        return db

    @cached_property
    def head(self) -> list[dict[str, Any]]:
        """The objects among the first values, for a detector."""
        return [value.data for value in self._first if isinstance(value.data, dict)]

    def values(self) -> Iterator[Value]:
        """Every value, from the first. Call it once."""
        return chain(self._first, self._values)

    @cached_property
    def _first(self) -> list[Value]:
        first, size = [], 0
        for value in self._values:
            first.append(value)
            if len(first) == _HEAD_VALUES or (size := size + value.size) > _HEAD_SIZE:
                break
        return first


@dataclass(frozen=True, slots=True)
class LogReader:
    """`detect` is asked about files and folders alike, and must not raise. `read` gives bad input as `Record.bad`."""

    name: str  # completes "This is ...": "a Codex rollout"
    detect: Callable[[Log], bool]
    read: Callable[[Log], Iterable[Record | Deferred]]
    # The other files and folders that `read` accounts for, which are then neither read again nor named as unread.
    covers: Callable[[Log], Iterable[Path]] = lambda log: ()
