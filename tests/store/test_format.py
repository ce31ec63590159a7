"""A store of format version 1 must stay readable. Run with PYTHONPATH=tests, this file makes a new fixture."""

import sqlite3
import tarfile
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from driver import Harness

from evoundo import Guard
from evoundo.guard import erase
from evoundo.guard.harness import OpenHarness
from evoundo.model.change import Effect
from evoundo.model.content import Content
from evoundo.model.entry import Entry
from evoundo.model.outside import Outside
from evoundo.model.plan import Step
from evoundo.model.state import Excerpt
from evoundo.model.verdict import Verdict
from evoundo.store.journal import Delta, _entry_from, _entry_to, write_entry
from evoundo.store.records import record_of
from evoundo.store.store import FORMAT_VERSION

POLICY = '[verify]\nstates = 2\n[harness]\nreview = ["mcp.json"]\nignore = ["logs/"]\n'
FILES = {"config.yaml": "retries: 3\n", "skills/a/icon.bin": b"\xff\0", "token": "old"}


def make_fixture(path):
    """Packed and loose objects; an erased, an outside, a held and two accepted entries; a link, a mode and a row."""
    with tempfile.TemporaryDirectory() as folder:
        harness = Harness(Path(folder))
        with closing(sqlite3.connect(harness.root / "memory.db")) as db:
            db.executescript("CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'tea')")
        harness.write(FILES)
        (harness.root / "skills/a/link").symlink_to("icon.bin")
        (harness.root / "skills/a/empty").mkdir(0o700)
        guard = harness.guard({}, POLICY)
        guard.propose(after={"token": None})
        guard.propose(run="rm -r skills", message="drop the skill")
        erase.forget(OpenHarness(harness.root), "token", lambda erasure: True)
        with guard.transaction("change a row") as tx, closing(sqlite3.connect(tx.path / "memory.db")) as db:
            db.executescript("UPDATE notes SET body = 'coffee'")
        harness.write({"config.yaml": "retries: 5\n"})
        guard.propose(after={"mcp.json": "{}"}, message="add a server")
        with tarfile.open(path, "w:gz") as archive:
            archive.add(harness.root, ".")


def test_a_store_of_version_1_can_be_read_undone_and_approved(harness):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(harness.root)
    guard = Guard(harness.root)
    log = guard.log()
    assert [(entry.kind, entry.decision, entry.erased, entry.message) for entry in log] == [
        ("mutation", "accepted", True, "(forgotten)"),
        ("mutation", "accepted", False, "drop the skill"),
        ("mutation", "accepted", False, "change a row"),
        ("outside", "accepted", False, ""),
        ("mutation", "held", False, "add a server"),
    ]
    assert OpenHarness(harness.root).store.problems() == []
    for entry in log[1:4]:
        guard.undo(entry.id)
    guard.approve(log[4].id)
    tree = harness.tree()
    assert [tree[name][1] for name in ("config.yaml", "mcp.json", "skills/a/icon.bin", "skills/a/link")] == [
        *(b"retries: 3\n", b"{}", b"\xff\0", "icon.bin")
    ]
    assert tree["skills/a/empty"][0] & 0o777 == 0o700
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        assert db.execute("SELECT body FROM notes").fetchall() == [("tea",)]


def test_a_column_that_the_first_release_took_for_renamed_keeps_its_values(harness, monkeypatch):
    def execute(folder, script):
        with closing(sqlite3.connect(folder / "memory.db")) as db:
            db.executescript(script)
            return db.execute("SELECT * FROM t").fetchall()

    def write_as_then(writer, parent, entry, delta, *rest):
        """It stored the first row that the sides share and no other, and a delta of five parts."""
        halves = []
        for name in ("n", "uses"):
            with closing(sqlite3.connect(":memory:")) as db:
                db.executescript(f"CREATE TABLE t (id INTEGER PRIMARY KEY, {name} DEFAULT 0); {first}")
                halves.append(Content(db.serialize()))
            writer.add_content(halves[-1])
        sides = ({"memory.db": record_of(Excerpt("sqlite", half, 0o644))} for half in halves)
        return write_entry(writer, parent, entry, Delta(*sides, {}, {}, delta.scanned))

    first = "INSERT INTO t VALUES (1, 0)"
    execute(harness.root, f"CREATE TABLE t (id INTEGER PRIMARY KEY, n DEFAULT 0); {first}, (2, 7)")
    guard = harness.guard({"token": "old"}, POLICY)
    guard.propose(after={"token": None})
    with monkeypatch.context() as patch:
        patch.setattr("evoundo.live.commit.write_entry", write_as_then)
        with guard.transaction("rename") as tx:
            execute(tx.path, "ALTER TABLE t RENAME n TO uses")
    erase.forget(OpenHarness(harness.root), "token", lambda erasure: True)  # this writes the later entries anew
    execute(harness.root, "INSERT INTO t VALUES (3, 8)")
    guard.undo(guard.log()[-2].id)
    assert execute(harness.root, "UPDATE t SET n = n") == [(1, 0), (2, 7), (3, 8)]


def test_an_entry_is_undone_though_its_file_is_read_by_other_addresses_now(harness, monkeypatch):
    def write_as_then(writer, parent, entry, delta, *rest):
        """TypeScript was plain text."""
        effects, plan = (Effect("a.ts#L1", "modified"),), (Step("restore", "a.ts#L1"),)
        return write_entry(writer, parent, replace(entry, effects=effects, plan=plan), delta)

    guard = harness.guard({"a.ts": "const a = 1;\n"}, POLICY)
    with monkeypatch.context() as patch:
        patch.setattr("evoundo.live.commit.write_entry", write_as_then)
        verdict = guard.propose(after={"a.ts": "const a = 2;\n"})
    harness.write({"a.ts": "const a = 2;\nconst b = 3;\n"})
    guard.undo(verdict.id)
    assert (harness.root / "a.ts").read_text() == "const a = 1;\nconst b = 3;\n"


def test_an_allowance_that_the_first_release_only_noted_is_listed_as_outside():
    notes = tuple(f"What was done through {used} was let through, and cannot be undone." for used in ("../a", "h:80"))
    data = _entry_to(Entry("k", "mutation", "", verdict=Verdict("k", "accepted", "recoverable", not_checked=notes)))
    del data["outside"], data["verdict"]["outside"], data["verdict"]["held_back"]
    assert _entry_from(data).outside == (Outside("write", "../a"), Outside("host", "h:80"))


if __name__ == "__main__":
    make_fixture(Path(__file__).with_name(f"format-{FORMAT_VERSION}.tar.gz"))
