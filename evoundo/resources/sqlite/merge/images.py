"""Opens images as databases, and makes images of databases."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from evoundo.model.content import Content
from evoundo.resources.spool import IN_MEMORY, Spool
from evoundo.resources.sqlite.merge.sql import read_text

_ENCODINGS = {2: "UTF-16le", 3: "UTF-16be"}


def connect(target: str = ":memory:", *, encoding: str | None = None, timeout: float = 5) -> sqlite3.Connection:
    db = sqlite3.connect(target, uri=True, isolation_level=None, timeout=timeout)
    db.text_factory = read_text
    if encoding:
        db.execute(f"PRAGMA encoding = '{encoding}'")
    return db


def encoding_of(content: Content) -> str:
    with content.open() as stream:
        return _ENCODINGS.get(int.from_bytes(stream.read(60)[56:]), "UTF-8")


def is_wal(content: Content) -> bool:
    with content.open() as stream:
        return stream.read(20)[18:] == b"\2\2"


def _with_wal(data: bytes, wal: bool) -> bytes:
    """SQLite cannot open an image in memory whose header asks for WAL mode."""
    return data[:18] + (b"\2\2" if wal else b"\1\1") + data[20:]


@contextmanager
def reading(**images: Content) -> Iterator[sqlite3.Connection]:
    """A connection with each image attached under its keyword."""
    spools = []
    with closing(connect(encoding=encoding_of(next(iter(images.values()))))) as db:
        for name, content in images.items():
            if content.size <= IN_MEMORY:
                db.execute(f"ATTACH ':memory:' AS {name}")
                if content.size:
                    db.deserialize(_with_wal(content.read(), False), name=name)
                continue
            if not (path := content.path):
                spools.append(Spool.of(content))
                path = spools[-1].path
            db.execute(f"ATTACH ? AS {name}", [f"{Path(path).absolute().as_uri()}?immutable=1"])
        yield db


class WorkingCopy:
    """A private database to write to, which starts as a copy of an image or, with `empty`, only like one.

    `gain` is about how many bytes may be written to it. It is kept in memory only if it will stay small.
    """

    def __init__(self, like: Content, *, empty: bool = False, gain: int = 0) -> None:
        self._wal = is_wal(like)
        self._spool = None if max(like.size, gain) <= IN_MEMORY else Spool() if empty else Spool.of(like)
        self.db = connect(
            self._spool.path if self._spool else ":memory:", encoding=encoding_of(like) if empty else None
        )
        if self._spool:
            self.db.execute("PRAGMA synchronous = OFF")
        elif like.size and not empty:
            self.db.deserialize(_with_wal(like.read(), False))

    def close(self) -> None:
        self.db.close()

    def finish(self) -> Content:
        if not self._spool:
            return Content(_with_wal(self.db.serialize(), self._wal))
        if self._wal:
            self.db.execute("PRAGMA journal_mode = WAL").fetchall()
        self.close()
        return self._spool.content()
