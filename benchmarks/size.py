"""A harness with 50,000 files, a virtual environment and a busy 500 MB database.

Prints the time and the peak memory of each command, and the files of the harness that the guard opened. The exit status
is 1 if a command fails or needs 300 MB, or if a one-line change reads a file that did not change.

    python benchmarks/size.py
    python benchmarks/size.py --files 5000 --database-mb 50
"""

import argparse
import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import venv
from contextlib import closing, contextmanager
from pathlib import Path

LIMIT_MB = 300
ROW = 4000
# The command line, with a hook that notes each file that it opens by name. The scan opens a file by its bare name.
WATCHED = """
import atexit, json, sys
from evoundo.cli.main import main
report, names = open(sys.argv.pop(1), "w"), set()
sys.addaudithook(lambda event, args: event == "open" and names.add(str(args[0])))
atexit.register(lambda: (json.dump(sorted(names), report), report.close()))
main()
"""


def build(root, files, database_mb):
    for number in range(files):
        folder = root / "skills" / f"group-{number // 1000}" / f"skill-{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"note-{number}.md").write_text(f"# Note {number}\n\n" + f"- Step of skill {number}.\n" * 40)
    venv.create(root / ".venv", symlinks=True)
    packages = next((root / ".venv").glob("lib/*/site-packages"))
    subprocess.run(
        ["cp", "-R", Path(os.__file__).parent / "encodings", Path(json.__file__).parent, packages], check=True
    )
    (root / "config.yaml").write_text("retries: 3\ntimeout: 30\n")
    (root / "evoundo.toml").write_text("")
    with closing(sqlite3.connect(root / "memory.db")) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, body BLOB)")
        db.executemany("INSERT INTO notes (body) VALUES (randomblob(?))", [[ROW]] * (database_mb * 10**6 // ROW))
        db.commit()


@contextmanager
def busy(database):
    """An agent that holds the database open and adds fifty rows a second."""
    done = threading.Event()

    def write():
        with closing(sqlite3.connect(database, timeout=600, isolation_level=None)) as db:
            while not done.wait(0.02):
                db.execute("INSERT INTO notes (body) VALUES (randomblob(100))")

    (agent := threading.Thread(target=write)).start()
    try:
        yield
    finally:
        done.set()
        agent.join()


def measure(root, label, *args, may_read=None):
    """Runs one command, and returns its output and whether it kept to the limits."""
    report, output = root.parent / "opened.json", root.parent / "output"
    start = time.monotonic()
    with output.open("w") as stdout:
        process = subprocess.Popen([sys.executable, "-c", WATCHED, report, "-C", root, *args], stdout=stdout)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode, seconds, megabytes = status, time.monotonic() - start, usage.ru_maxrss / 1024
    names = {name for _, _, files in os.walk(root / "skills") for name in files}
    names |= {name for _, _, files in os.walk(root / ".venv") for name in files}
    opened = [name for name in json.loads(report.read_text()) if name.startswith(str(root)) or "/" not in name]
    read = {os.path.basename(name) for name in opened if not os.path.isdir(name)} & names
    cpu = usage.ru_utime + usage.ru_stime
    print(f"{label:28} {seconds:7.1f} s {cpu:7.1f} s CPU {megabytes:6.0f} MB {len(read):7,} files read", flush=True)
    return output.read_text(), status == 0 and megabytes < LIMIT_MB and (may_read is None or len(read) <= may_read)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--database-mb", type=int, default=500)
    options = parser.parse_args()
    sql = "import sqlite3; db = sqlite3.connect('memory.db'); db.execute('DELETE FROM notes WHERE id = 7'); db.commit()"
    changes = {"one line": "sed -i s/3$/5/ config.yaml", "one row": shlex.join([sys.executable, "-c", sql])}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        (root := Path(folder, "agent")).mkdir()
        build(root, options.files, options.database_mb)
        with busy(root / "memory.db"):
            results = [measure(root, "init", "init")[1], measure(root, "status", "status", may_read=0)[1]]
            for label, command in changes.items():
                limit = 0 if label == "one line" else None
                verdict, ok = measure(root, f"propose {label}", "propose", "--json", "--", command, may_read=limit)
                results += [ok, ok and measure(root, f"undo {label}", "undo", json.loads(verdict)["id"])[1]]
            results.append(measure(root, "gc", "gc", "--yes")[1])
        size = sum(path.stat().st_size for path in (root / ".evoundo").rglob("*"))
        print(f"The store holds {size / 1e6:.0f} MB.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
