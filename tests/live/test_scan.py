import os
import socket
import sqlite3
import subprocess
import sys
import threading

import pytest
from stores import Guarded, as_ordinary_user, files_opened, in_child, settle

from evoundo.live import Live, reading
from evoundo.model.change import Effect
from evoundo.model.errors import InputError, MachineError
from evoundo.model.scope import Scope
from evoundo.model.state import Folder, Link, Unread
from evoundo.resources.inodes import with_files


def changes(entry):
    return {effect.address.partition("#")[0]: effect.change for effect in entry.effects}


def is_locked(path):
    """Asks another process, since a process never conflicts with its own locks."""
    script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    return b"locked" in subprocess.run([sys.executable, "-c", script, path], capture_output=True).stderr


def test_odd_things_come_back_exactly(tmp_path):
    large = os.urandom(1 << 20) * 3
    files = {
        "s/\udcff\n#.md": b"\xff\0",
        "s/large": large,
        "s/text": b"a" * (3 << 20),
        "s/sub/.git/HEAD": "ref",
        "s/0": "",
    }
    guarded = Guarded(tmp_path, files)
    (guarded.root / "s/empty").mkdir(0o1750)
    (guarded.root / "s/0").chmod(0o4711)
    (guarded.root / "s/link").symlink_to("../\udcfe")
    guarded.scan()
    tree = guarded.tree()
    id = guarded.commit({"s": None})
    assert guarded.tree() == {}
    guarded.commit(lambda _: guarded.store.load(id).change.before)
    assert guarded.tree() == tree


def test_sockets_pipes_caches_and_the_top_git_are_not_tracked(tmp_path, monkeypatch):
    guarded = Guarded(tmp_path, {".git/HEAD": "", "__pycache__/a.pyc": ""})
    monkeypatch.chdir(guarded.root)
    os.mkfifo("pipe")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket")
    os.symlink(tmp_path, "link")
    assert dict(guarded.scan().state) == {"link": Link(str(tmp_path))}


def test_an_outside_edit_is_journalled_once_with_its_effects(tmp_path):
    guarded = Guarded(tmp_path, {"config.json": '{"a": 1, "b": 2}', "old.md": "old"})
    assert guarded.scan().outside is None
    guarded.write({"config.json": '{"a": 1, "b": 3}', "old.md": None})
    with guarded.live.locked(guarded.scope, note="by the editor") as scan:
        entry = scan.outside
    assert [(e.address, e.change) for e in entry.effects] == [("config.json#/b", "modified"), ("old.md", "deleted")]
    assert (entry.kind, entry.message) == ("outside", "by the editor")
    assert guarded.scan().outside is None and list(guarded.store.entries()) == [entry]
    assert guarded.store.load(entry.id).change.before.read("old.md") == b"old"


def test_an_edit_that_keeps_size_and_mtime_is_seen(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "0"})
    for digit in "123456789":
        seen = (guarded.root / "a.md").stat()
        guarded.write({"a.md": digit})
        os.utime(guarded.root / "a.md", ns=(seen.st_atime_ns, seen.st_mtime_ns))
        assert guarded.scan().state.read("a.md") == digit.encode()


def test_a_scan_reads_no_unchanged_file(tmp_path):
    guarded = Guarded(tmp_path, {f"skills/{number}.md": str(number) for number in range(50)})
    settle(guarded)
    guarded.write({"skills/7.md": "edited"})
    status, names = in_child(lambda: files_opened(guarded.scan))
    assert (status, [name for name in names if name.endswith(".md")]) == (0, ["7.md"])


def test_a_scan_stays_true_when_the_harness_moves_on(tmp_path):
    guarded = Guarded(tmp_path, {"a.md": "a", "b.md": "b", "c.md": "c"})
    scan = guarded.scan()
    guarded.write({"a.md": "edited", "b.md": "b", "c.md": None, "d.md": "new"})
    assert scan.state.read("a.md") == b"a"
    assert [path for path in ("a.md", "b.md", "c.md", "d.md", "e/f.md") if scan.unchanged(path)] == ["b.md", "e/f.md"]


def test_a_change_of_ignore_is_no_deletion_and_no_creation(tmp_path):
    guarded = Guarded(tmp_path, {"logs/1.log": "1", "a.tmp": "", "a.md": "a"})
    guarded.ignore("logs/", "*.tmp")
    guarded.write({"a.md": "b"})
    scan = guarded.scan()
    assert (set(scan.state), changes(scan.outside)) == ({"a.md"}, {"a.md": "modified"})
    guarded.write({"logs/2.log": "2", "today/b.tmp": ""})
    assert guarded.scan().outside is None
    guarded.ignore()
    scan = guarded.scan()
    assert scan.outside is None and scan.state.read("logs/2.log") == b"2"
    assert guarded.store.problems() == []


def test_what_cannot_be_read_is_not_taken_for_absent():
    def check(folder):
        guarded = Guarded(folder, {"a.md": "a", "closed/b.md": "b"})
        guarded.write({"unseen.md": "never read"})
        for name in ("a.md", "closed", "unseen.md"):
            (guarded.root / name).chmod(0)
        scan = guarded.scan()
        assert scan.unreadable == ("a.md", "closed", "unseen.md")
        assert changes(scan.outside) == {"a.md": "modified", "closed": "modified"}
        assert (scan.state.read("a.md"), scan.state.read("closed/b.md")) == (b"a", b"b")
        for name in ("a.md", "closed/b.md", "unseen.md"):
            with pytest.raises(MachineError, match="cannot be read"):
                guarded.commit({name: b"overwritten"})
        guarded.commit(lambda _: guarded.store.load(scan.outside.id).change.before)
        (guarded.root / "unseen.md").chmod(0o644)
        assert guarded.scan().outside is None
        assert guarded.files() == {"a.md": b"a", "closed/b.md": b"b", "unseen.md": b"never read"}

    as_ordinary_user(check)


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_scan_inside_the_agent_keeps_its_locks_and_journals_no_uncommitted_rows(tmp_path, mode):
    guarded = Guarded(tmp_path)
    (guarded.root / "data").mkdir()
    db = sqlite3.connect(path := guarded.root / "data/memory", isolation_level=None)
    db.executescript(f"PRAGMA journal_mode = {mode}; BEGIN IMMEDIATE; CREATE TABLE notes (body)")
    guarded.scan()
    assert is_locked(path)
    db.commit()
    db.executescript("BEGIN IMMEDIATE; INSERT INTO notes VALUES ('unsaid')")
    scans = [guarded.scan(), guarded.scan()]
    assert scans[0].unchanged("data/memory") and is_locked(path)
    assert dict(scans[1].state) == {"data": Folder(), "data/memory": Unread("sqlite")}
    assert scans[1].outside is None and b"unsaid" not in guarded.store_bytes()
    db.close()


def test_a_database_whose_header_is_not_written_yet_keeps_its_lock(tmp_path):
    guarded = Guarded(tmp_path)
    db = sqlite3.connect(path := guarded.root / "new.db", isolation_level=None)
    db.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE notes AS SELECT randomblob(200000)")
    assert subprocess.check_output(["head", "-c", "16", path]) == bytes(16)
    scan = guarded.scan()
    assert (dict(scan.state), scan.outside) == ({}, None) and is_locked(path)
    db.commit()
    assert guarded.scan().outside.effects == (Effect("new.db", "created"),)
    db.close()


@pytest.mark.long
def test_descriptors_of_databases_are_kept_only_while_they_may_hold_a_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_MAX_KEPT", 4)
    guarded = Guarded(tmp_path)
    db = sqlite3.connect(guarded.root / "busy.db", isolation_level=None)
    db.executescript("CREATE TABLE notes (body); BEGIN IMMEDIATE")
    guarded.write({f"{number}.db": b"SQLite format 3\0" for number in range(40)})
    before = len(os.listdir("/dev/fd"))
    guarded.scan()
    assert len(os.listdir("/dev/fd")) <= before + 5 and is_locked(guarded.root / "busy.db")
    db.close()


def test_threads_take_turns(tmp_path):
    guarded = Guarded(tmp_path, {"count": ""})

    def count():
        for _ in range(5):
            guarded.commit(lambda state: with_files(state, {"count": state.read("count") + b"|"}))

    threads = [threading.Thread(target=count) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert guarded.read("count") == "|" * 20


def test_only_a_guarded_folder_opens_and_a_second_init_keeps_the_journal(tmp_path):
    with pytest.raises(InputError, match="not guarded"):
        Live(tmp_path)
    guarded = Guarded(tmp_path)
    id = guarded.commit({"a.md": b"a"})
    assert [entry.id for entry in Live.create(guarded.root, Scope()).store.entries()] == [id]
