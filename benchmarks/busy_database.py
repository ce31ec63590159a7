"""Runs `evoundo watch --enforce` beside a large database that gains fifty rows a second. It needs Linux.

    python benchmarks/busy_database.py
    python benchmarks/busy_database.py --megabytes 50 --seconds 30 --journal-mode delete --full-text --then-delete

The exit status is 1 if the watcher, with its children, takes 10% of a core or 200 MB, if a write of the agent fails, if
a written row is not in the journal, or if a hook call costs half as much again as it does without the database.
"""

import argparse
import json
import os
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from evoundo.resources.sqlite.merge.images import reading
from evoundo.store import Store

ROWS_A_SECOND = 50
WORDS = [random.Random(number).randbytes(3).hex() for number in range(5000)]
TABLE = "CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, embedding BLOB);"
INDEX = """
    CREATE VIRTUAL TABLE search USING fts5(body, content=notes, content_rowid=id);
    INSERT INTO search (search) VALUES ('rebuild');
    CREATE TRIGGER added AFTER INSERT ON notes BEGIN INSERT INTO search(rowid, body) VALUES (new.id, new.body); END;
    CREATE TRIGGER gone AFTER DELETE ON notes BEGIN
        INSERT INTO search(search, rowid, body) VALUES ('delete', old.id, old.body); END;"""
INSERT = "INSERT INTO notes (body, embedding) VALUES (?, ?)"
EVOUNDO = [sys.executable, "-m", "evoundo"]


def row():
    """About 2,000 make a megabyte. Most of it cannot be compressed."""
    return " ".join(random.choices(WORDS, k=15)), random.randbytes(380)


def make_harness(root, options=None):
    """Gives the command of its hook."""
    root.mkdir()
    (root / "AGENTS.md").write_text("Be brief.\n")
    (root / "evoundo.toml").write_text("version = 1\n")
    if options:
        with closing(sqlite3.connect(root / "memory.db")) as db:
            db.execute(TABLE)
            db.executemany(INSERT, (row() for _ in range(options.megabytes * 2000)))
            db.executescript(f"{INDEX * options.full_text} PRAGMA journal_mode = {options.journal_mode}")
    for command in (["init"], ["hook", "claude-code", "--install"], ["status"]):
        subprocess.run([*EVOUNDO, "-C", root, *command], check=True, capture_output=True)
    settings = json.loads((root / ".claude/settings.local.json").read_text())
    return settings["hooks"]["PreToolUse"][-1]["hooks"][0]["command"]


class Writer(threading.Thread):
    """One transaction a row, with Python's default busy timeout."""

    def __init__(self, path):
        super().__init__(daemon=True)
        self.path, self.done = path, threading.Event()
        self.ids, self.waits, self.failures, self.bytes = set(), [], 0, 0

    def run(self):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as db:
            start = time.monotonic()
            while not self.done.wait(start + len(self.waits) / ROWS_A_SECOND - time.monotonic()):
                began, values = time.monotonic(), row()
                try:
                    self.ids.add(db.execute(INSERT, values).lastrowid)
                    self.bytes += sum(map(len, values))
                except sqlite3.OperationalError:
                    self.failures += 1
                self.waits.append(time.monotonic() - began)


class Usage(threading.Thread):
    """Of a process and all below it. Memory is the highest sum of their resident sizes, looked at every 50 ms."""

    def __init__(self, process):
        super().__init__(daemon=True)
        self.process, self.megabytes = process, 0

    def run(self):
        while self.process.poll() is None:
            self.megabytes = max(self.megabytes, self._sum(21) * resource.getpagesize() / 1e6)
            time.sleep(0.05)

    def cpu_seconds(self):
        """Those of children that have ended count too."""
        return self._sum(11, 12, 13, 14) / os.sysconf("SC_CLK_TCK")

    def _sum(self, *fields):
        total, pending = 0, [self.process.pid]
        while pending:
            with suppress(OSError):
                status = Path(f"/proc/{(pid := pending.pop())}/stat").read_text().rpartition(")")[2].split()
                total += sum(int(status[field]) for field in fields)
                for children in Path(f"/proc/{pid}/task").glob("*/children"):
                    pending += children.read_text().split()
        return total


@contextmanager
def watching(root):
    """Gives its usage, and the lines that it has printed since it was ready."""
    with subprocess.Popen([*EVOUNDO, "-C", root, "watch", "--enforce"], stdout=subprocess.PIPE, text=True) as watcher:
        (usage := Usage(watcher)).start()
        try:
            assert watcher.stdout.readline(), "the watcher did not start"
            lines = []
            threading.Thread(target=lines.extend, args=[watcher.stdout], daemon=True).start()
            yield usage, lines
            assert watcher.poll() is None, "the watcher stopped"
        finally:
            watcher.terminate()
            watcher.wait()


def hook_seconds(root, command):
    """The CPU time of both hooks of one shell call."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for name in ("PreToolUse", "PostToolUse"):
        event = {"hook_event_name": name, "cwd": str(root), "tool_name": "Bash", "tool_input": {"command": "make"}}
        subprocess.run(command, shell=True, cwd=root, input=json.dumps(event), text=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def size_of(folder):
    """A scratch file is left out: it may be a second name of the database's copy."""
    total = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            total += path.stat().st_size if path.is_file() and path.parent.name != "tmp" else 0
    return total


def journalled_rows(root):
    store, ids = Store(root / ".evoundo"), set()
    for entry in store.entries():
        if any(effect.address.startswith("memory.db#") for effect in entry.effects):
            with reading(after=store.load(entry.id).change.after.get("memory.db").content) as db:
                ids.update(id for (id,) in db.execute("SELECT id FROM after.notes"))
    return ids


def wait_for(condition, seconds):
    """How long it took, or None."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > seconds:
            return None
        time.sleep(1)
    return time.monotonic() - start


def measure(folder, options):
    """Yields each line to print, and whether its target is met."""
    root, bare = folder / "agent", folder / "bare"
    hook, bare_hook = make_harness(root, options), make_harness(bare)
    database, store = root / "memory.db", root / ".evoundo"
    yield f"database: {database.stat().st_size / 1e6:.0f} MB, journal mode {options.journal_mode}", True
    stored = size_of(store)
    (writer := Writer(database)).start()
    with watching(root) as (usage, lines):
        spent, start = usage.cpu_seconds(), time.monotonic()
        time.sleep(options.seconds)
        share = (usage.cpu_seconds() - spent) / (time.monotonic() - start)
        yield f"watcher: {share:.1%} of a core, {len(lines)} entries", share < 0.1
        ratio = statistics.median(hook_seconds(root, hook) / hook_seconds(bare, bare_hook) for _ in range(9))
        yield f"hook call: {ratio:.2f} times its CPU time without the database", ratio < 1.5
        writer.done.set()
        writer.join()
        slowest = f"the slowest took {max(writer.waits):.2f} s"
        yield f"agent: {len(writer.waits)} writes, {writer.failures} failed, {slowest}", not writer.failures
        wait_for(lambda: writer.ids <= journalled_rows(root), 120)
        missing = len(writer.ids - journalled_rows(root))
        yield f"journal: {missing} rows are missing", not missing
        time.sleep(2)
        grown = size_of(store) - stored
        yield f"store: {grown / 1e6:.1f} MB more, {grown / writer.bytes:.1f} times the rows written", True
        yield f"memory: {usage.megabytes:.0f} MB", usage.megabytes < 200
        if options.then_delete:
            count = len(lines)
            with closing(sqlite3.connect(database, isolation_level=None, timeout=60)) as db:
                deleted = db.execute("DELETE FROM notes").rowcount
            waited = wait_for(lambda: len(lines) > count, 300)
            time.sleep(options.seconds)  # for the entry to be judged
            told = "never" if waited is None else f"after {waited:.0f} s"
            met = waited is not None and usage.megabytes < 200
            yield f"DELETE of {deleted:,} rows: journalled {told}, {usage.megabytes:.0f} MB", met


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--journal-mode", choices=["wal", "delete"], default="wal")
    parser.add_argument("--full-text", action="store_true", help="give the table an FTS5 index")
    parser.add_argument("--then-delete", action="store_true", help="at the end, delete every row")
    options, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        for line, is_met in measure(Path(folder), options):
            print(line if is_met else f"{line}  MISSED", flush=True)
            missed |= not is_met
    return missed


if __name__ == "__main__":
    sys.exit(main())
