import multiprocessing
import sqlite3
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import count

import pytest
from driver import python

from evoundo import Guard
from evoundo.guard.harness import OpenHarness

PROCESSES = 8
POLICY = "[verify]\nstates = 1\nreruns = 0\n"


def sql(statement):
    return python(f"import sqlite3; db = sqlite3.connect('memory.db'); db.execute({statement!r}); db.commit()")


def propose_and_undo(root, number):
    """Leaves one line and one row, and takes back a second line and a second row."""
    guard, ids = Guard(root), {}
    for word, key in (("kept", number), ("undone", 100 + number)):
        run = f"echo '- {word} {number}' >> MEMORY.md; " + sql(f"INSERT INTO guarded VALUES ({key}, '{word}')")
        verdict = guard.propose(run=run)
        assert verdict.decision == "accepted", verdict.explain()
        ids[word] = verdict.id
    guard.undo(ids["undone"])


@pytest.mark.long
def test_eight_processes_and_an_outside_writer_lose_no_update(harness):
    with closing(sqlite3.connect(harness.root / "memory.db")) as db:
        db.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE guarded (id INTEGER PRIMARY KEY, body); CREATE TABLE outside (id INTEGER PRIMARY KEY)"""
        )
    guard = harness.guard({"MEMORY.md": "- start\n", "diary.txt": ""}, POLICY)
    with ProcessPoolExecutor(PROCESSES, multiprocessing.get_context("fork")) as pool:
        jobs = [pool.submit(propose_and_undo, harness.root, number) for number in range(PROCESSES)]
        with closing(sqlite3.connect(harness.root / "memory.db", timeout=60, isolation_level=None)) as db:
            for writes in count(1):
                db.execute("INSERT INTO outside VALUES (?)", [writes])
                with open(harness.root / "diary.txt", "a") as diary:
                    diary.write(f"{writes}\n")
                time.sleep(0.02)
                if all(job.done() for job in jobs):
                    break
            for job in jobs:
                job.result()
            assert db.execute("SELECT * FROM guarded").fetchall() == [(n, "kept") for n in range(PROCESSES)]
            assert db.execute("SELECT count(*) FROM outside").fetchone() == (writes,)
            assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert sorted(harness.read("MEMORY.md").splitlines()) == [*(f"- kept {n}" for n in range(PROCESSES)), "- start"]
    assert harness.read("diary.txt").split() == [str(number) for number in range(1, writes + 1)]
    kinds = [entry.kind for entry in guard.log()]
    assert (kinds.count("mutation"), kinds.count("undo")) == (2 * PROCESSES, PROCESSES)
    assert OpenHarness(harness.root).store.problems() == []
