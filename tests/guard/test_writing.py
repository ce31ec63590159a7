"""Each check stands still until the test lets it go, so nothing here depends on timing."""

import fcntl
import json
import logging
import os
import queue
import shlex
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count

import pytest
from driver import EVOUNDO, probe, python

import evoundo
from evoundo.guard import erase
from evoundo.guard.harness import OpenHarness
from evoundo.live import Live

FILES = {"a.md": "one\n", "held.md": "one\n", "d/x": "", "diary": "", "other": ""}


def pause(harness):
    """Shell text that waits for `during`, if that is at work."""
    paused = shlex.quote(str(harness.outside / "paused"))
    return f"if test -p {paused}; then cat {paused}; fi"


def guarded(harness, check="true", pauses_if="true"):
    policy = '[verify]\nstates = 1\nreruns = 0\n[harness]\nreview = ["held.md"]\n'
    return harness.guard(FILES, policy + probe(f"if {pauses_if}; then {pause(harness)}; fi; {check}"))


def during(harness, action, meanwhile):
    """What `action` returns, and how many commands it ran. `meanwhile` is called in each, with its number."""
    paused, runs = harness.outside / "paused", 0
    os.mkfifo(paused)
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(action)
        try:
            while not job.done():
                try:
                    waiting = os.open(paused, os.O_WRONLY | os.O_NONBLOCK)
                except OSError:  # no command reads it yet
                    time.sleep(0.005)
                    continue
                with open(waiting, "w"):
                    paused.unlink()
                    os.mkfifo(paused)
                    with open(harness.root / ".evoundo/lock") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    meanwhile(runs := runs + 1)
        finally:
            paused.unlink()
    return job.result(), runs


def accepted(guard, **proposal):
    verdict = guard.propose(**proposal)
    assert verdict.decision == "accepted", verdict.explain()
    return verdict.id


def use_case(name, guard):
    """A call that ends in a commit which changes a.md or held.md, and a function that finds the notes on its result."""
    if name == "propose":
        return lambda: guard.propose(after={"a.md": "two\n"}), lambda verdict: verdict.not_checked
    id = guard.propose(after={"a.md" if name == "undo" else "held.md": "two\n"}).id
    return lambda: getattr(guard, name)(id), lambda result: result.warnings if name == "undo" else result.not_checked


@contextmanager
def as_the_first_release(monkeypatch):
    """It takes the store's lock, but no turn."""
    with monkeypatch.context() as patch:
        patch.setattr(Live, "turn", contextmanager(lambda live: (yield)))
        yield


@pytest.mark.parametrize("name", ["propose", "undo", "approve"])
@pytest.mark.parametrize(
    "edit, runs, named",
    [
        (lambda run: {"diary": "1"}, 2, None),
        (lambda run: {"diary": str(run)}, 2, "diary"),
        (lambda run: {"diary" if run == 1 else "other": "1"}, 3, None),
        (lambda run: {f"new{run}": "1"}, 3, "new3"),
    ],
    ids=["one edit", "a busy file", "two edits", "ever new files"],
)
@pytest.mark.long
def test_log_answers_during_each_check_and_a_busy_agent_stops_no_commit(harness, name, edit, runs, named):
    # A proposal's check also runs once without the change, which is no round of the commit.
    guard = guarded(harness, pauses_if="grep -q two a.md" if name == "propose" else "true")
    action, notes = use_case(name, guard)
    result, ran = during(harness, action, lambda run: (harness.write(edit(run)), guard.log()))
    last = guard.log()[-1]
    assert (ran, last.id, last.decision) == (runs, result.id, "accepted")
    late = [note for note in notes(result) if note.startswith("The latest edits")]
    assert [note.split()[4] for note in late] == [named] * bool(named)


@pytest.mark.parametrize("name", ["undo", "approve"])
def test_an_edit_during_the_check_that_makes_it_fail_stops_the_commit(harness, name):
    path, text = ("a.md", "one") if name == "undo" else ("held.md", "two")
    action, _ = use_case(name, guarded(harness, f"test ! -s other || ! grep -q {text} {path}"))
    with pytest.raises(evoundo.Conflict, match="would fail" if name == "undo" else "would be broken"):
        during(harness, action, lambda run: harness.write({"other": "now it matters"}))
    assert harness.read(path) != f"{text}\n"


def test_a_file_put_late_into_a_folder_that_goes_is_not_taken_for_an_edit_elsewhere(harness):
    guard = guarded(harness)
    id = guard.propose(after={"made/a": "a\n"}).id
    edits = [{"diary": "1"}, {"other": "1"}, {"made/mine": "mine\n"}, {}]
    _, runs = during(harness, lambda: guard.undo(id), lambda run: harness.write(edits[run - 1]))
    assert (runs, harness.read("made/mine"), "made/a" in harness.tree()) == (4, "mine\n", False)


def test_nor_is_a_late_change_of_the_folder_that_a_file_goes_into(harness):
    guard = guarded(harness)
    id = guard.propose(after={"d/x": None}).id
    root = harness.root
    edits = {1: (root / "new1").touch, 2: (root / "new2").touch, 3: lambda: (root / "d").chmod(0o700)}
    _, runs = during(harness, lambda: guard.undo(id), lambda run: edits.get(run, bool)())
    assert (runs, harness.read("d/x")) == (4, "")


def test_a_dry_run_waits_for_no_writer(harness):
    guard = harness.guard(FILES)
    id = guard.propose(after={"a.md": "two\n"}).id
    with Live(harness.root).turn():
        assert harness.cli("undo", id, "--dry-run").stdout.startswith("Would undo")


def test_a_file_of_the_change_that_never_rests_ends_in_an_error(harness):
    guard = guarded(harness)
    id = guard.propose(after={"a.md": "two\n"}).id
    with pytest.raises(evoundo.MachineError, match=r"keeps rewriting .*a\.md was edited"):
        during(harness, lambda: guard.undo(id), lambda run: harness.write({"a.md": f"two\n\n\nline {run}\n"}))
    assert harness.read("a.md") == "two\n\n\nline 8\n"


def test_a_change_that_is_rejected_during_its_approval_is_not_applied(harness):
    guard = guarded(harness)
    id = guard.propose(after={"held.md": "two\n"}).id
    with pytest.raises(evoundo.InputError, match="was rejected"):
        during(harness, lambda: guard.approve(id), lambda run: guard.reject(id))
    assert harness.read("held.md") == "one\n"


def test_an_undo_that_took_no_turn_is_not_repeated(harness, monkeypatch):
    guard = guarded(harness)
    id = guard.propose(after={"a.md": "two\n"}).id

    def undo_and_redo_by_hand(run):
        (harness.outside / "paused").rename(harness.outside / "off")
        with as_the_first_release(monkeypatch):
            guard.undo(id)
        harness.write({"a.md": "two\n"})
        (harness.outside / "off").rename(harness.outside / "paused")

    undone, _ = during(harness, lambda: guard.undo(id), undo_and_redo_by_hand)
    assert ("already undone" in undone.warnings[0], harness.read("a.md")) == (True, "two\n")


def test_what_is_forgotten_during_its_undo_does_not_come_back(harness):
    guard = guarded(harness)
    id = guard.propose(after={"a.md": "two\n"}).id
    with pytest.raises(evoundo.MachineError, match="was erased"):
        during(harness, lambda: guard.undo(id), lambda run: erase.forget(OpenHarness(harness.root), id, bool))
    assert harness.read("a.md") == "two\n"


def test_a_row_written_during_the_check_is_kept(harness):
    with closing(sqlite3.connect(harness.root / "m.db", isolation_level=None, check_same_thread=False)) as db:
        db.execute("CREATE TABLE t (id INTEGER PRIMARY KEY)")
        guard = guarded(harness)
        id = guard.propose(
            run=python("import sqlite3; sqlite3.connect('m.db').executescript('INSERT INTO t VALUES (9)')")
        ).id
        during(harness, lambda: guard.undo(id), lambda run: db.execute("INSERT INTO t VALUES (?)", [run]))
        assert db.execute("SELECT * FROM t").fetchall() == [(1,)]


def test_a_row_written_during_the_check_is_kept_in_a_database_that_only_the_undo_command_edits(harness):
    def sql(script):
        return python(
            f"import sqlite3; to = open('to').read().strip(); sqlite3.connect('m.db').executescript(f{script!r})"
        )

    with closing(sqlite3.connect(harness.root / "m.db", isolation_level=None)) as db:
        db.executescript("CREATE TABLE notes (body); CREATE TABLE spare (body); CREATE TABLE other (body)")
        policy = "[verify]\nstates = 1\nreruns = 0\n"
        policy += probe(sql("INSERT INTO {to} VALUES (1)"), "workload") + probe(pause(harness))
        guard = harness.guard({"to": "notes\n"}, policy)
        back = sql("INSERT INTO notes SELECT * FROM spare; DELETE FROM spare")
        id = accepted(guard, run="sed -i 1s/notes/spare/ to", undo=f"{back}; sed -i 1s/spare/notes/ to")
        db.execute("INSERT INTO spare VALUES ('tea')")
        during(harness, lambda: guard.undo(id), lambda run: db.execute("INSERT INTO other VALUES ('late')"))
        assert db.execute("SELECT * FROM notes, other").fetchall() == [("tea", "late")]


def test_an_undo_command_converts_what_was_written_during_the_check_too(harness):
    policy = "[verify]\nstates = 1\nreruns = 0\n"
    policy += probe('echo "lives in Oslo" >> "$(head -1 store)"', "workload") + probe(pause(harness))
    guard = harness.guard({"store": "memory.txt\n", "memory.txt": "likes tea\n"}, policy)
    id = accepted(
        guard,
        run="tr a-z A-Z < memory.txt > memory.log && rm memory.txt && sed -i 1s/txt/log/ store",
        undo="tr A-Z a-z < memory.log > memory.txt && rm memory.log && sed -i 1s/log/txt/ store",
    )
    _, runs = during(
        harness, lambda: guard.undo(id), lambda run: harness.write({"memory.log": "LIKES TEA\nAND CATS\n"})
    )
    assert (runs, harness.read("memory.txt")) == (2, "likes tea\nand cats\n")


def test_no_sandbox_opens_under_the_lock(harness):
    harness.guard(FILES)
    opened = OpenHarness(harness.root)
    with opened.live.locked(opened.scope) as scan, pytest.raises(RuntimeError, match="locked"):
        opened.sandbox(scan)


def test_a_second_undo_waits_its_turn_and_is_told_for_whom(harness):
    guard = guarded(harness)
    id = guard.propose(after={"a.md": "two\n"}, message="secret words").id
    told = queue.Queue()
    logging.getLogger("evoundo").addHandler(handler := logging.Handler())
    handler.emit = lambda record: told.put(record.getMessage())
    with ThreadPoolExecutor(1) as pool:
        second, lines = [], []

        def undo_too(run):
            second.append(pool.submit(guard.undo, id))
            lines.append(told.get(timeout=120))

        try:
            done, runs = during(harness, lambda: harness.cli("undo", id, "--json"), undo_too)
        finally:
            logging.getLogger("evoundo").removeHandler(handler)
    assert (runs, second[0].result().id) == (1, json.loads(done.stdout)["id"])
    assert lines[0].startswith("Waiting for `evoundo undo` (pid ")
    assert lines[0].endswith("), which is making a change first.")


def waiting_line(harness, lock):
    with lock:
        log = subprocess.Popen([*EVOUNDO, "-C", harness.root, "log", "--json"], stderr=subprocess.PIPE, text=True)
        line = log.stderr.readline()
    assert (log.communicate()[1], log.returncode) == ("", 0)
    return line


def test_a_wait_for_the_store_names_its_holder(harness):
    harness.guard(FILES)
    opened = OpenHarness(harness.root, Live(harness.root, "evoundo gc"))
    line = waiting_line(harness, opened.live.locked(opened.scope))
    assert line == f"Waiting for `evoundo gc` (pid {os.getpid()}), which has the store.\n"


@pytest.mark.parametrize("killed", [False, True])
def test_a_holder_that_gives_no_name_is_waited_for_and_nobody_else_is_blamed(harness, killed):
    harness.guard(FILES).log()
    if killed:
        unused = next(pid for pid in count(4_000_000) if not os.path.exists(f"/proc/{pid}"))
        harness.write({".evoundo/lock": f"{unused} evoundo undo"})
    with open(harness.root / ".evoundo/lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert waiting_line(harness, lock) == "Waiting for another process, which has the store.\n"


def test_a_store_that_cannot_have_a_file_for_turns_is_still_written(harness):
    guard = harness.guard(FILES)
    (harness.root / ".evoundo/turn").mkdir()
    assert (guard.propose(after={"a.md": "two\n"}).decision, harness.read("a.md")) == ("accepted", "two\n")
