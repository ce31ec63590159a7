"""Each command is stopped at every call that changes the disk, in turn. Run with -s to see the number of points."""

import os
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from driver import Harness, python
from injection import Injection
from stores import import_all, in_child, store_bytes

from evoundo import Guard, MachineError
from evoundo.guard import erase
from evoundo.guard.harness import OpenHarness

POLICY = "[mirror]\nenabled = false\n[verify]\nstates = 1\nreruns = 0\n[harness]\nreview = [%s]\n"
REFUSED = b"content that gc is to erase"
ROWS = "UPDATE notes SET body = 'coffee'; INSERT INTO notes VALUES (2, 'cats')"
FILES = {"after": {"a.md": "ONE\n\ntwo\n", "new/b.md": "b\n", "old.md": None}}
FILES_AND_ROWS = {
    "run": "sed -i s/one/ONE/ a.md; mkdir new; echo b > new/b.md; rm old.md; "
    + python(f"import sqlite3; sqlite3.connect('memory.db').executescript({ROWS!r})")
}
# A database costs a process for each read and write. All commands commit it by one path, so one of them carries it.
SCENES = {name: (name, FILES) for name in ("propose", "undo", "approve", "gc")} | {"rows": ("approve", FILES_AND_ROWS)}


def write_rows(path, rows):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, body TEXT)")
        db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", rows)


def picture(harness):
    """The files and rows. Reading them also lets SQLite end a transaction that was cut short."""
    rows = None
    if (harness.root / "memory.db").exists():
        with closing(sqlite3.connect(harness.root / "memory.db")) as db:
            rows = db.execute("SELECT * FROM notes").fetchall()
    return {name: node for name, node in harness.tree().items() if not name.startswith("memory.db")} | {"rows": rows}


class Scene:
    """A harness that is ready for one command, which rewrites, creates and deletes files, and may change rows."""

    def __init__(self, folder, scratch, command, proposal):
        self.command, self.proposal, self.template, self._scratch = command, proposal, Harness(folder), scratch
        if "run" in proposal:
            write_rows(self.template.root / "memory.db", [(1, "tea")])
        policy = POLICY % ('"a.md"' if command == "approve" else "")
        guard = self.template.guard({"a.md": "one\n\ntwo\n", "old.md": "old\n"}, policy)
        self.id = None if command == "propose" else guard.propose(**proposal).id
        if command == "gc":
            guard.propose(after={"evoundo.toml": REFUSED})
        self.old, self.old_log = picture(self.template), self.log(self.template)
        done = self.copy()
        self.run(done)
        self.new, self.new_log = picture(done), self.log(done)
        assert self.old_log != self.new_log and (self.old["rows"] != self.new["rows"]) == ("run" in proposal)

    def copy(self, source=None):
        parent = Path(tempfile.mkdtemp(dir=self._scratch))
        shutil.copytree((source or self.template).root, (harness := Harness(parent)).root, dirs_exist_ok=True)
        return harness

    def run(self, harness):
        if self.command == "gc":
            erase.gc(OpenHarness(harness.root), lambda erasure: True, rejected=True)
        elif self.command == "propose":
            Guard(harness.root).propose(**self.proposal)
        else:
            getattr(Guard(harness.root), self.command)(self.id)

    def log(self, harness):
        return [(entry.kind, entry.decision, entry.erased) for entry in Guard(harness.root).log()]

    def check(self, harness):
        """The next command finds all of it old or all of it new. Returns whether it is new."""
        log = self.log(harness)
        assert (picture(harness), log) in ((self.old, self.old_log), (self.new, self.new_log))
        assert OpenHarness(harness.root).store.problems() == []
        assert not {"staging", "swapping", "decided", "sweeping"}.intersection(os.listdir(harness.root / ".evoundo"))
        return log == self.new_log


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    import_all("evoundo.live", "evoundo.store")
    # A killed process loses no unsynced write, so a real disk would only add the cost of syncing.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        yield {name: Scene(tmp_path_factory.mktemp(name), scratch, *scene) for name, scene in SCENES.items()}


def injured(harness, action, fault, point):
    """How `action` ended: "killed", "interrupted", "failed", "done" despite the fault, or "untouched" by it."""

    reader, writer = os.pipe()

    def child():
        os.dup2(writer, 2)
        injection = Injection(harness.root, fault, point)
        try:
            action(harness)
        except KeyboardInterrupt:
            return "interrupted"
        except MachineError:
            return "failed"
        return "done" if len(injection.calls) >= point else "untouched"

    status, ending = in_child(child)
    os.close(writer)
    with open(reader, "rb") as errors:  # it ends once the process that held a database for the killed one has too
        assert (errors.read(), status in (0, -signal.SIGKILL)) == (b"", True), ending
    return ending or "killed"


def sweep(scene, fault, source=None, action=None):
    """Yields a fresh copy of the harness after the fault at each point. With rows, from when they are prepared."""
    first = 1
    if "run" in scene.proposal and not action:
        first = calls_of(scene, fault).index(("fsync", "."))
    for point in count(first):
        harness = scene.copy(source)
        ending = injured(harness, action or scene.run, fault, point)
        if ending == "untouched":
            return
        yield harness, ending
        shutil.rmtree(harness.root)


def calls_of(scene, fault="none"):
    harness = scene.copy()

    def record():
        injection = Injection(harness.root, fault, float("inf"))
        scene.run(harness)
        return injection.calls

    return in_child(record)[1]


@pytest.mark.parametrize("fault", ["kill", "interrupt", "full disk", "read-only"])
@pytest.mark.parametrize("name", SCENES)
@pytest.mark.long
def test_a_fault_at_any_point_leaves_all_old_or_all_new(scenes, name, fault):
    scene, landed = scenes[name], []
    endings = {"kill": {"killed"}, "interrupt": {"interrupted"}}.get(fault, {"failed", "done"})
    for harness, ending in sweep(scene, fault):
        assert ending in endings
        if fault == "interrupt":  # it cleans up after itself, without waiting for the next command
            assert picture(harness) in (scene.old, scene.new)
        landed.append(scene.check(harness))
        assert landed[-1] or ending != "done"
        if name == "gc" and landed[-1] and ending != "failed":
            assert REFUSED not in store_bytes(harness.root)
    print(f"\n{fault}, {name}: {len(landed)} points")
    assert landed == sorted(landed) and len(set(landed)) == 2


def crash_points(scene):
    """Before the last swap, before the decision, before the database commits, and before HEAD moves."""
    calls = calls_of(scene)
    last = {call: point for point, call in enumerate(calls, 1)}
    swap = max(point for (name, _), point in last.items() if name == "_renamed")
    decision, head = last["rename", ".evoundo/decided"], last["replace", ".evoundo/HEAD"]
    return swap, decision, last["commit", "database"], head


@pytest.mark.long
def test_a_kill_during_the_recovery_changes_nothing_about_its_end(scenes):
    def killed(scene, point):
        harness = scene.copy()
        assert injured(harness, scene.run, "kill", point) == "killed"
        return harness

    rows, gc, points = scenes["rows"], scenes["gc"], 0
    # The calls before HEAD moves vary by one or two, since new objects may share a folder.
    near_head = (killed(gc, point) for point in count(calls_of(gc).index(("replace", ".evoundo/HEAD"))))
    unswept = next(harness for harness in near_head if gc.check(gc.copy(harness)))
    for crashing, crashed in [*((rows, killed(rows, point)) for point in crash_points(rows)[1:]), (gc, unswept)]:
        landed = crashing.check(crashing.copy(crashed))
        for harness, _ in sweep(crashing, "kill", crashed, crashing.log):
            assert crashing.check(harness) == landed and REFUSED not in store_bytes(harness.root)
            points += 1
    print(f"\nkill, recovery: {points} points")
    assert points > 50


@pytest.mark.long
def test_edits_between_the_crash_and_the_recovery_are_kept(scenes):
    scene = scenes["rows"]
    points = crash_points(scene)
    for point in range(points[0] - 4, points[-1] + 2):
        harness = scene.copy()
        assert injured(harness, scene.run, "kill", point) == "killed"
        harness.write({"a.md": harness.read("a.md") + "mine\n", "other.md": "mine\n"})
        write_rows(harness.root / "memory.db", [(9, "mine")])
        log = scene.log(harness)
        side, entries = (scene.new, scene.new_log) if len(log) > len(scene.new_log) else (scene.old, scene.old_log)
        mode, text = side["a.md"]
        mine = {"a.md": (mode, text + b"mine\n"), "other.md": (mode, b"mine\n"), "rows": [*side["rows"], (9, "mine")]}
        assert (picture(harness), log) == (side | mine, [*entries, ("outside", "accepted", False)])


def test_a_log_with_one_wrong_letter_is_reported_and_not_followed(scenes):
    scene = scenes["propose"]
    harness, point = scene.copy(), calls_of(scene).index(("replace", ".evoundo/HEAD")) + 1
    assert injured(harness, scene.run, "kill", point) == "killed"
    log, crashed = harness.root / ".evoundo/swapping", picture(harness)
    sound = log.read_bytes()
    log.write_bytes(sound.replace(b'"a.md"', b'"c.md"'))
    with pytest.raises(MachineError, match="unfinished commit, swapping, is corrupt"):
        scene.log(harness)
    assert picture(harness) == crashed
    log.write_bytes(sound)
    assert not scene.check(harness)


def test_the_order_of_syncs_would_survive_a_power_cut(scenes):
    """A kill loses nothing that was written; a power cut loses whatever was not synced."""
    unsynced, milestones = set(), []
    for name, path in calls_of(scenes["rows"]):
        folder = os.path.dirname(path) or "."
        if path.startswith(".evoundo/") and os.path.basename(path) in ("swapping", "decided", "HEAD"):
            milestones.append(os.path.basename(path))
            assert not unsynced, (path, unsynced)
        if name == "fsync":
            unsynced.discard(path)
        elif path in (".evoundo/stamps", ".evoundo/readings"):  # caches
            unsynced.clear()
        elif name == "write":
            unsynced.add(path)
        elif folder == ".evoundo/tmp":  # nothing relies on the name of a draft
            continue
        elif name in ("rename", "replace", "_renamed", "mkdir") or (name == "open" and "spare" in path):
            unsynced.add(folder)
    assert milestones == ["swapping", "decided", "HEAD", "decided"]  # the last removes the log
