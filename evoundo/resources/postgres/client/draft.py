"""An image that is being brought up to date. The last one is copied only once something is written."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path

from evoundo.model.content import Content
from evoundo.resources.postgres import image
from evoundo.resources.postgres.image import quote
from evoundo.resources.spool import Spool

Cells = Sequence[object]


class ImageDraft:
    """The image is attached to `db` as `image`."""

    def __init__(self, last: Content | None) -> None:
        self._last, self._is_written = last, False
        self._spool = None if last and last.path else Spool.of(last or Content(b""))
        self.db = sqlite3.connect("", uri=True, isolation_level=None)
        self._attach("?immutable=1")
        self.statements = dict(self.db.execute("SELECT name, sql FROM image.sqlite_master WHERE type = 'table'"))

    def _attach(self, query: str = "") -> None:
        path = self._spool.path if self._spool else str(self._last and self._last.path)
        self.db.execute("ATTACH ? AS image", [Path(path).absolute().as_uri() + query])

    def writable(self) -> sqlite3.Connection:
        if not self._is_written:
            self._is_written, self._spool = True, self._spool or Spool.of(self._last or Content(b""))
            self.db.execute("DETACH image")
            self._attach()
            for setting in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -16000", "secure_delete = ON"):
                self.db.execute(f"PRAGMA image.{setting}").fetchall()
            self.db.execute(f"PRAGMA image.user_version = {image.VERSION}")
        return self.db

    def count(self, table: str) -> int:
        return int(self.db.execute(f"SELECT count(*) FROM image.{quote(table)}").fetchall()[0][0])

    def fill(self, table: str, rows: Set[tuple[object, ...]]) -> None:
        """One of the image's own tables."""
        if table not in self.statements or set(self.db.execute(f"SELECT * FROM image.{table}")) != rows:
            self.replace(table, image.OWN_TABLES[table], sorted(rows))

    def replace(self, table: str, sql: str, rows: Iterable[Cells]) -> None:
        self.writable().execute(f"DROP TABLE IF EXISTS image.{quote(table)}")
        self.db.execute(sql.replace("CREATE TABLE ", "CREATE TABLE image.", 1))
        self.append(table, rows)

    def append(self, table: str, rows: Iterable[Cells]) -> None:
        self.writable()
        self._insert("image", table, rows)

    def _insert(self, side: str, table: str, rows: Iterable[Cells]) -> None:
        marks = ", ".join("?" for _ in self.db.execute("SELECT 1 FROM pragma_table_info(?, ?)", [table, side]))
        self.db.execute("BEGIN")
        self.db.executemany(f"INSERT INTO {side}.{quote(table)} VALUES ({marks})", rows)
        self.db.execute("COMMIT")

    @contextmanager
    def scratch(self, table: str, columns: str, rows: Iterable[Cells]) -> Iterator[str]:
        """A table of these rows, in which values are stored as in those columns."""
        self.db.execute(f"CREATE TABLE main.scratch AS SELECT {columns} FROM image.{quote(table)} LIMIT 0")
        self._insert("main", "scratch", rows)
        yield "main.scratch"
        self.db.execute("DROP TABLE main.scratch")

    def finish(self) -> Content:
        self.close()
        content = self._spool.content() if self._spool and self._is_written else self._last
        assert content
        return content

    def close(self) -> None:
        self.db.close()
