"""What a reader is given: one file, pipe or folder, whose start it may look at before it claims it."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from evoundo.audit.readers.values import TextWindow, Value, values
from evoundo.audit.record import Deferred, Record
from evoundo.model.errors import InputError

STDIN = Path("-")
_HEAD_VALUES, _HEAD_SIZE = 50, 4 << 20


class Log:
    """A file is read once, so that a pipe serves as well. A folder has no text and no values."""

    def __init__(self, path: Path, base: Path | None = None, *, named: bool = True) -> None:
        self.path = path
        self.named = named  # by the user, and not just found in a folder, where most JSON files are no logs
        self.base = base  # a folder that holds the harness as it was before the first record
        self.name = "stdin" if path == STDIN else path.absolute().name
        try:
            self.is_folder = path != STDIN and path.is_dir()
            self._stream = io.BytesIO() if self.is_folder else self._open()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path of the log.") from None
        self._text = TextWindow(self._stream)
        self.start = self._text.peek(4096)
        self._values = values(self._text)

    def _open(self) -> io.BufferedIOBase:
        return open(0, "rb", closefd=False) if self.path == STDIN else self.path.open("rb")

    def close(self) -> None:
        self._stream.close()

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
