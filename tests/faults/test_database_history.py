"""A scan that journals rows is stopped at each call on a copy or on HEAD, in the store and in its mirror."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from itertools import count

import pytest
from injection import Injection
from stores import import_all, in_child

from evoundo import Guard, MachineError
from evoundo.guard.harness import OpenHarness
from evoundo.guard.overview import status
from evoundo.resources.sqlite import driver
from evoundo.store import Store
from evoundo.store.mirror import Mirror


class OnCopies(Injection):
    def _path(self, name, args, options):
        path = super()._path(name, args, options)
        return path if path and ("/copies" in path or path.endswith("/HEAD")) else None


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@pytest.fixture
def db(harness, monkeypatch):
    import_all("evoundo.live", "evoundo.store")
    monkeypatch.setenv("XDG_STATE_HOME", str(harness.outside))
    execute(path := harness.root / "memory.db", "CREATE TABLE notes (id INTEGER PRIMARY KEY)")
    harness.guard({})
    return path


def scans_stopped_at(harness, fault, point):
    """Whether the scan got as far as that point."""

    def child():
        injection = OnCopies(harness.root.parent, fault, point)
        with open(os.devnull, "w") as silence:
            os.dup2(silence.fileno(), 2)
        try:
            Guard(harness.root).log()
        except MachineError:
            return True
        return len(injection.calls) >= point

    code, was_stopped = in_child(child)
    assert code in (0, -signal.SIGKILL), was_stopped
    return bool(code or was_stopped)


def assert_in_step(store, folder):
    """Once the updates that it holds are applied, the copy has just the rows that its journal has."""
    shutil.copytree(store.folder, folder)
    (store := Store(folder)).settle_copies()
    [name] = store.snapshot().copies.values()
    assert os.listdir(store.copies.folder) == [name]
    journalled = [effect.address for entry in store.entries() for effect in entry.effects]
    rows = execute(store.copies.file(name), "SELECT id FROM notes ORDER BY id DESC")
    assert journalled == [f"memory.db#notes/{id}" for (id,) in rows]
    shutil.rmtree(folder)
    return len(rows)


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.long
def test_each_row_is_journalled_once_and_the_copies_move_with_head(harness, db, fault, tmp_path):
    stores = Store(harness.root / ".evoundo"), Mirror.all()[0].store
    for point in count(1):
        execute(db, f"INSERT INTO notes VALUES ({point})")
        was_stopped = scans_stopped_at(harness, fault, point)
        assert {assert_in_step(store, tmp_path / "as left") for store in stores} <= {point - 1, point}
        Guard(harness.root).log()
        assert [assert_in_step(store, tmp_path / "recovered") for store in stores] == [point, point]
        assert [len(os.listdir(store.copies.folder)) for store in stores] == [1, 1]
        if not was_stopped:
            break
    print(f"\n{fault}, rows: {point - 1} points")
    assert point > 6


def test_a_deleted_database_is_never_without_a_copy(harness, db):
    execute(db, "INSERT INTO notes VALUES (1)")
    guard = Guard(harness.root)
    for point in count(1):
        known = len(guard.log())
        db.unlink()
        was_stopped = scans_stopped_at(harness, "kill", point)
        shutil.rmtree(harness.root / ".evoundo")
        [deleted] = guard.log()[known:]
        guard.undo(deleted.id)
        assert execute(db, "SELECT id FROM notes") == [(1,)]
        if not was_stopped:
            break
    print(f"\nkill, deletion: {point - 1} points")
    assert point > 4


def test_a_copy_that_is_half_updated_holds_up_only_its_own_database(harness, db, monkeypatch):
    def half(update, copy):
        with copy.open("r+b") as file:
            file.seek(4096)
            file.write(b"torn" * 512)
        raise OSError(28, "No space left on device")

    guard = Guard(harness.root)
    with monkeypatch.context() as patch:
        patch.setattr(driver, "apply_update", half)
        execute(db, "INSERT INTO notes VALUES (1)")
        guard.log()
        execute(db, "INSERT INTO notes VALUES (2)")
        assert guard.propose(after={"a.md": "a\n"}).decision == "accepted"
        assert any("memory.db" in warning for warning in status(OpenHarness(harness.root)).warnings)
    addresses = [effect.address for entry in guard.log() for effect in entry.effects]
    assert addresses == ["memory.db#notes/1", "a.md", "memory.db#notes/2"]
