"""The driver of SQLite. A live database is read and written only from a child process.

The guard may run inside the agent. There, closing any descriptor of the file would drop the agent's locks on it.
"""

from __future__ import annotations

import json
import os
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.model.errors import DamagedCopy, DamagedDataset, MachineError
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.resource import CopyComparison, Prepared
from evoundo.resources.files.driver import expose
from evoundo.resources.spool import Spool, content_at, file_of
from evoundo.resources.sqlite.errors import blame_machine
from evoundo.resources.sqlite.pages import updates
from evoundo.resources.sqlite.pages.damage import damage as damage_in
from evoundo.resources.sqlite.pages.snapshot import copy_and_recover, write_changed_pages

__all__ = [
    "apply_update",
    "collect",
    "compact",
    "compare",
    "damage",
    "expose",
    "prepare",
    "read",
    "replace_text",
    "replay",
    "stays_locked",
    "update_for",
]

BUSY_SECONDS = 30.0
_CHILD = Path(__file__).with_name("child.py")


class _Child:
    """Answers each request with one line of JSON. When its input ends, it rolls back whatever is not committed."""

    def __init__(self, job: str, live: Path, *files: str, wait: float | None = None) -> None:
        self._live, self._verb = live, "read" if job in ("image", "compare") else "write"
        seconds = BUSY_SECONDS if wait is None else wait
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-S", "-X", "utf8", _CHILD, job, live.absolute(), str(seconds), *files],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(_CHILD.parents[3]), *filter(None, sys.path)])},
            start_new_session=True,  # Ctrl-C is for the guard to act on, by closing the pipe
        )

    def ask(self, request: bytes = b"") -> dict[str, Any]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), request)
        answer: dict[str, Any] = json.loads(self._process.stdout.readline() or '{"error": "its helper process died"}')
        if "error" in answer:
            code = answer.get("code", "")
            if code == "damaged copy":
                message = f"The store's copy of the database {self._live} is damaged: {answer['error']}."
                raise DamagedCopy(message, "The next command takes a new one.")
            hint = answer.get("hint") or _HINTS.get(code, "Check it with `PRAGMA integrity_check`, then try again.")
            raise (DamagedDataset if code == "damaged" else MachineError)(
                f"Cannot {self._verb} the database {self._live}: {answer['error']}.", hint
            )
        return answer

    def close(self) -> None:
        # A word rather than the end of the pipe, which a process forked meanwhile would hold open.
        self._process.communicate(b"rollback\n")


_HINTS = {
    "SQLITE_BUSY": "Another program keeps a transaction open on it. Let that end, and run the command again.",
    "ENOENT": "It was moved or deleted meanwhile. Run the command again.",
    **dict.fromkeys(("SQLITE_FULL", "ENOSPC", "EDQUOT"), "Make room on the disk, and run the command again."),
    **dict.fromkeys(
        ("SQLITE_READONLY", "SQLITE_CANTOPEN", "EACCES"), "Check the permissions of the file and of its folder."
    ),
}


def collect(path: str) -> Content:
    """The image of a database file that nobody has open, with its `-wal` or `-journal` folded in."""
    spool = Spool()
    copy_and_recover(path, spool.path)
    return spool.content()


def read(live: Path) -> Content:
    """The database as of one moment. A damaged one is copied as it is, for whoever reads it to say what is wrong."""
    spool = Spool()
    with closing(_Child("image", live, spool.path)) as child:
        child.ask()
    return spool.content()


def compare(live: Path, copy: Path, update: Path, ignored: IgnoredPlaces, *, wait: float = 2.0) -> CopyComparison:
    started, halves = time.process_time(), (Spool(), Spool())
    with _draft_of(update) as draft:
        files = str(copy.absolute()), draft, json.dumps(ignored.patterns), *(half.path for half in halves)
        with closing(_Child("compare", live, *files, wait=wait)) as child:
            answer = child.ask()
        if answer["updated"]:
            os.replace(draft, update)
    excerpts = (halves[0].content(), halves[1].content()) if answer.get("differs") else None
    cost = answer["cpu_seconds"] + time.process_time() - started
    return CopyComparison(excerpts, answer["updated"], answer["stamp"], answer["gap"], cost)


def update_for(copy: Path, update: Path, before: Content, after: Content) -> bool:
    from evoundo.resources.sqlite import merge

    edited, _ = merge.merge(copy.name, before, after, kept := content_at(str(copy)), "force", forward=True)
    if edited is kept:
        return False
    write_update(copy, update, edited)
    return True


def write_update(copy: Path, update: Path, image: Content) -> None:
    """Writes and syncs the update that brings the copy to this image."""
    with file_of(image) as file, writing_update(update) as draft:
        write_changed_pages(file, str(copy), draft, wait=BUSY_SECONDS)


@contextmanager
def writing_update(update: Path) -> Iterator[str]:
    """Yields a draft, which is synced and becomes the update unless the block raises."""
    with _draft_of(update) as draft:
        yield draft
        updates.sync(draft)
        os.replace(draft, update)


@contextmanager
def _draft_of(update: Path) -> Iterator[str]:
    """A name of its own, since the child of a guard that was killed may still be at work."""
    draft = f"{update.absolute()}-{os.urandom(4).hex()}"
    try:
        yield draft
    finally:
        updates.remove_all(draft)


def apply_update(update: Path, copy: Path) -> None:
    updates.apply(str(update), str(copy), durable=True)


def compact(copy: Path, update: Path) -> bool:
    updates.create(str(update)).close()
    try:
        with closing(sqlite3.connect(f"{copy.absolute().as_uri()}?immutable=1", uri=True)) as db:
            db.execute("VACUUM INTO ?", [str(update.absolute())])  # unlike a plain VACUUM, it keeps the rowids
    except sqlite3.Error as error:
        blame_machine(error)
        return False
    with copy.open("rb") as old, update.open("r+b") as new:
        os.pwrite(new.fileno(), os.pread(old.fileno(), 2, 18), 18)  # the journal mode
        os.fsync(new.fileno())
    return True


def damage(copy: Path) -> str | None:
    return damage_in(str(copy))


def stays_locked(live: Path, seconds: float) -> bool:
    with closing(_Child("locked", live, wait=seconds)) as child:
        return bool(child.ask()["locked"])


def replace_text(live: Path, old: str, new: str) -> None:
    program = _CHILD.with_name("replace_text.py")
    subprocess.run([sys.executable, "-I", "-S", program, live.absolute(), old, new], capture_output=True, check=False)


class _Transaction:
    """An edit that has been made, under the database's write lock, but not committed."""

    def __init__(self, child: _Child) -> None:
        self._child = child
        self.conflicts = tuple(Obstacle(**fields) for fields in child.ask()["conflicts"])

    def commit(self) -> None:
        self._child.ask(b"commit\n")


@contextmanager
def _editing(job: str, live: Path, before: Content, after: Content) -> Iterator[_Transaction]:
    spools = Spool.of(before), Spool.of(after)
    with closing(_Child(job, live, *(spool.path for spool in spools))) as child:
        yield _Transaction(child)


def prepare(live: Path, before: Content, after: Content) -> AbstractContextManager[Prepared]:
    return _editing("prepare", live, before, after)


def replay(live: Path, before: Content, after: Content) -> tuple[Obstacle, ...]:
    with _editing("replay", live, before, after) as prepared:
        prepared.commit()
        return prepared.conflicts
