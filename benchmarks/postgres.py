"""Proposes and undoes a one-row change in a large Postgres table, beside `pg_dump | psql` of the same database.

    python benchmarks/postgres.py [--rows 100000 1000000] [--shapes narrow agent] [--dimensions 64] [--runs 3]

It starts a server of its own, and needs the programs of Postgres with pgvector on PATH. It exits with 1 if a target is
missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import PostgresDaemon

MOST_TIMES, MOST_MEGABYTES = 3, 200
SHAPES = {
    "narrow": """
        CREATE TABLE notes (id bigint PRIMARY KEY, body text NOT NULL);
        INSERT INTO notes SELECT n, 'note ' || md5(n::text) FROM generate_series(1, {rows}) n""",
    "agent": """
        CREATE TABLE notes (id bigint PRIMARY KEY, body text NOT NULL, data jsonb, embedding vector({dimensions}));
        INSERT INTO notes SELECT n, repeat(md5(n::text) || ' ', 6),
            jsonb_build_object('user', n % 1000, 'kind', 'memory', 'tags', jsonb_build_array(md5(n::text), 'chat')),
            ARRAY(SELECT sin(n + d * 0.37) FROM generate_series(1, {dimensions}) d)
        FROM generate_series(1, {rows}) n""",
}
POLICY = 'version = 1\n\n[[attach]]\nname = "memory"\nurl = "$DATABASE_URL"\n'


def megabytes_below(pid):
    """Of a process and all below it: without the private server, and with it. Shared pages count once."""
    own = server = 0
    waiting = [pid]
    while waiting:
        process = Path("/proc", str(waiting.pop()))
        with suppress(OSError, IndexError):
            waiting += [child for file in process.glob("task/*/children") for child in file.read_text().split()]
            size = int((process / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0]) / 1024
            is_server = (process / "comm").read_text().strip() in ("postgres", "initdb")
            own, server = own + size * (not is_server), server + size * is_server
    return own, own + server


def evoundo(root, *arguments):
    """What it printed, its seconds, and the two peaks of `megabytes_below`."""
    peaks, started = (0, 0), time.monotonic()
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, "-m", "evoundo", "-C", root, *arguments], stdout=output)
        while process.poll() is None:
            peaks = tuple(map(max, peaks, megabytes_below(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
        seconds = time.monotonic() - started
        output.seek(0)
        text = output.read().decode()
    assert process.returncode == 0, text
    return text, seconds, *peaks


def propose(root, row):
    command = f'''psql -q "$DATABASE_URL" -c "UPDATE notes SET body = 'rewritten' WHERE id = {row}"'''
    verdict, *figures = evoundo(root, "propose", "--json", "--", "sh", "-c", command)
    return json.loads(verdict)["id"], figures


def dump_and_restore(server, database):
    target = server.new_database().admin
    started = time.monotonic()
    pipe = 'set -o pipefail; pg_dump "$0" | psql -X -q -v ON_ERROR_STOP=1 "$1"'
    subprocess.run(["bash", "-c", pipe, database.url, target.url], check=True, stdout=subprocess.DEVNULL)
    seconds = time.monotonic() - started
    database.admin(f"DROP DATABASE {target.url.rpartition('/')[2]}")
    return seconds


def measure(server, shape, rows, options):
    """The seconds of each `pg_dump | psql`, and the figures of each proposal and each undo."""
    database = server.new_database()
    if shape == "agent":
        database.admin("CREATE EXTENSION vector")
    database(SHAPES[shape].format(rows=rows, dimensions=options.dimensions))
    database("VACUUM ANALYZE notes")
    dumps, found = [], {"propose": [], "undo": []}
    with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
        os.environ.update(XDG_STATE_HOME=f"{folder}/state", DATABASE_URL=database.url)
        (root := Path(folder, "agent")).mkdir()
        (root / "evoundo.toml").write_text(POLICY)
        evoundo(root, "init")
        propose(root, 1)
        for row in range(rows // 2, rows // 2 + options.runs):
            dumps.append(dump_and_restore(server, database))
            entry, figures = propose(root, row)
            assert database("SELECT id FROM notes WHERE body = 'rewritten' ORDER BY id") == [(1,), (row,)]
            found["propose"].append(figures)
            found["undo"].append(evoundo(root, "undo", entry)[1:])
            assert database("SELECT id FROM notes WHERE body = 'rewritten'") == [(1,)]
    database("DROP TABLE notes")
    return dumps, found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--shapes", choices=SHAPES, nargs="+", default=list(SHAPES))
    parser.add_argument("--dimensions", type=int, default=64)
    parser.add_argument("--runs", type=int, default=3)
    options, is_met = parser.parse_args(), True
    print("| Rows | Work | Time | `pg_dump \\| psql` | Ratio | Peak memory | With the private server |")
    print("|---" * 7 + "|")
    with PostgresDaemon.running() as server:
        for shape, rows in ((shape, rows) for shape in options.shapes for rows in options.rows):
            dumps, found = measure(server, shape, rows, options)
            dump = statistics.median(dumps)
            for work, runs in found.items():
                times, own, whole = zip(*runs, strict=True)
                seconds = statistics.median(times)
                cells = f"{seconds:.1f} s | {dump:.2f} s | {seconds / dump:.1f}"
                cells += f" | {max(own):.0f} MB | {max(whole):.0f} MB"
                print(f"| {rows:,} {shape} | `{work}` | {cells} |", flush=True)
                is_met &= seconds <= MOST_TIMES * dump and max(own) < MOST_MEGABYTES
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
