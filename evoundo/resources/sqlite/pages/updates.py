"""An update brings a copy to a later state. It is either a whole database, or a list of pages.

The list is `_MAGIC`, the page size and the new number of pages, and then each page after its number.
"""

from __future__ import annotations

import os
import shutil
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO

from evoundo.model.errors import DamagedCopy
from evoundo.resources.sqlite.pages.header import MAGIC

_MAGIC = b"EvoUndo pages 1\0"
_START = struct.Struct(">16sII")


def create(path: str) -> BinaryIO:
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")


def write_update(path: str, pages: Iterable[tuple[int, bytes]], *, page_size: int, page_count: int) -> int:
    """Returns how many pages it holds."""
    with create(path) as update:
        update.write(_START.pack(_MAGIC, page_size, page_count))
        update.writelines(number.to_bytes(4) + page for number, page in pages)
        return (update.tell() - _START.size) // (4 + page_size)


class PageList:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        size = os.fstat(file.fileno()).st_size - _START.size
        magic, page_size, page_count = _START.unpack(file.read(_START.size).ljust(_START.size))
        if magic != _MAGIC or size % (4 + page_size):
            raise DamagedCopy(f"The update {file.name} of a database's copy is damaged.", "Run the command again.")
        self.page_size: int = page_size
        self.page_count: int = page_count

    def __iter__(self) -> Iterator[tuple[int, bytes]]:
        self._file.seek(_START.size)
        while record := self._file.read(4 + self.page_size):
            yield int.from_bytes(record[:4]), record[4:]

    def offsets(self) -> dict[int, int]:
        """Where each page starts in the file, by its number."""
        return {number: self._file.tell() - self.page_size for number, _ in self}


def apply(update: str, copy: str, *, durable: bool) -> None:
    with open(update, "rb") as source:
        is_whole = os.pread(source.fileno(), len(MAGIC), 0) == MAGIC
        with create(copy) if is_whole else open(copy, "r+b") as target:
            if is_whole:
                shutil.copyfileobj(source, target, 1 << 20)
            else:
                pages = PageList(source)
                for number, page in pages:
                    target.seek((number - 1) * pages.page_size)
                    target.write(page)
                target.truncate(pages.page_count * pages.page_size)
            target.flush()
            if durable:
                os.fsync(target.fileno())


def sync(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def remove_all(prefix: str) -> None:
    """The files whose paths start with this."""
    folder, start = os.path.split(prefix)
    with suppress(FileNotFoundError):
        for name in os.listdir(folder):
            if name.startswith(start):
                os.unlink(os.path.join(folder, name))
