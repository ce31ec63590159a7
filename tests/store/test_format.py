"""A store of format version 1 must stay readable. Run with PYTHONPATH=tests, this file makes a new fixture."""

import sqlite3
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from driver import Harness

from evoundo import Guard
from evoundo.guard import erase
from evoundo.guard.harness import OpenHarness
from evoundo.model.entry import Entry
from evoundo.model.outside import Outside
from evoundo.model.verdict import Verdict
from evoundo.store.journal import _entry_from, _entry_to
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


def test_an_allowance_that_the_first_release_only_noted_is_listed_as_outside():
    notes = tuple(f"What was done through {used} was let through, and cannot be undone." for used in ("../a", "h:80"))
    data = _entry_to(Entry("k", "mutation", "", verdict=Verdict("k", "accepted", "recoverable", not_checked=notes)))
    del data["outside"], data["verdict"]["outside"], data["verdict"]["held_back"]
    assert _entry_from(data).outside == (Outside("write", "../a"), Outside("host", "h:80"))


if __name__ == "__main__":
    make_fixture(Path(__file__).with_name(f"format-{FORMAT_VERSION}.tar.gz"))
