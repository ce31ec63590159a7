"""Proposes and undoes a one-row change in a large database that another process keeps writing to.

    python benchmarks/large_database.py [MEGABYTES]

CPU times are also given as multiples of one SQLite backup of the same database, taken in the same run.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT, embedding BLOB);
    CREATE VIRTUAL TABLE search USING fts5(body, content=notes, content_rowid=id);
    CREATE TRIGGER added AFTER INSERT ON notes BEGIN INSERT INTO search(rowid, body) VALUES (new.id, new.body); END;
    CREATE TRIGGER gone AFTER DELETE ON notes BEGIN
        INSERT INTO search(search, rowid, body) VALUES ('delete', old.id, old.body); END;
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d)
    INSERT INTO notes SELECT i, 'note number ' || i, randomblob(950) FROM n;"""
MUTATION = "import sqlite3; sqlite3.connect('memory.db').executescript('DELETE FROM notes WHERE id = 7')"


def evoundo(root, *arguments):
    """What it printed, the CPU seconds that it took, and the peak megabytes of its largest process."""
    process = subprocess.Popen([sys.executable, "-m", "evoundo", "-C", root, *arguments], stdout=subprocess.PIPE)
    with process.stdout:
        output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, output
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def keep_writing(path, done, waits):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=60)) as db:
        while not done.wait(0.02):
            started = time.monotonic()
            db.execute("INSERT INTO notes (body) VALUES ('later')")
            waits.append(time.monotonic() - started)


def main(megabytes=500):
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        (root := Path(folder, "agent")).mkdir()
        with closing(sqlite3.connect(root / "memory.db")) as db:
            db.executescript(SCHEMA % (int(megabytes) * 950))
            started = time.process_time()
            with closing(sqlite3.connect(Path(folder, "backup"))) as copy:
                db.backup(copy)
            backup = time.process_time() - started
            print(f"{(root / 'memory.db').stat().st_size / 1e6:.0f} MB; one backup takes {backup:.2f} s of CPU")

            done, waits = threading.Event(), []
            (writer := threading.Thread(target=keep_writing, args=(root / "memory.db", done, waits))).start()
            try:
                evoundo(root, "init")
                verdict, *proposing = evoundo(root, "propose", "--json", "--", sys.executable, "-c", MUTATION)
                _, *undoing = evoundo(root, "undo", json.loads(verdict)["id"])
            finally:
                done.set()
                writer.join()
            assert db.execute("SELECT rowid FROM search('7')").fetchall() == [(7,)]
            assert db.execute("SELECT count(*) FROM search('later')").fetchone() == (len(waits),)
        for name, (seconds, peak) in {"propose": proposing, "undo": undoing}.items():
            print(f"{name}: {seconds:.1f} s of CPU, {seconds / backup:.1f} backups, peak {peak:.0f} MB")
        stored = sum(path.stat().st_size for path in (root / ".evoundo").rglob("*") if path.is_file())
        print(f"store: {stored / 1e3:.0f} kB; {len(waits)} rows written meanwhile, longest wait {max(waits):.2f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
