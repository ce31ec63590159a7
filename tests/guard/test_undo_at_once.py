"""What was accepted can be undone at once, by the same user. Run this file with seeds to try more: 0 500."""

import ctypes
import os
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

import pytest

import evoundo

POLICY = """
harness = { ignore = ["*.log"] }
verify = { states = 2, reruns = 0 }
probes = [{ name = "mended", role = "check", run = "test -e mended" }]
"""
FILES = {
    "evoundo.toml": POLICY,
    "skills/web/SKILL.md": "# Web\n",
    "data/notes.md": "- tea\n",
    "commented.json": '{\n  // quiet\n  "emoji": false\n}\n',
    "broken.json": "{",
    "lib.py": "A = 1\n",
    "main.py": "import lib\n\nlib.fetch()\n",
}
SQL = f"{sys.executable} -S -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])'"
EDITS = [
    "echo more >> skills/web/SKILL.md",
    "rm skills/web/SKILL.md",
    "mkdir -p skills/new/inner; echo new > skills/new/inner/SKILL.md",
    "mv skills/web skills/search",
    "rm -r skills/web; echo file > skills/web",
    "rm data/notes.md; mkdir data/notes.md; echo line > data/notes.md/run.log",
    "echo '{\"emoji\": true}' > commented.json",
    "echo {} > broken.json",
    "echo 'def fetch(): pass' >> lib.py",
    "touch mended",
    "touch data/empty; echo x > data/empty-journal",
    "echo x > .evoundo-spare-0",
    f"{SQL} data/memory.db 'INSERT INTO notes SELECT * FROM notes'",
    f"{SQL} data/memory.db 'DELETE FROM notes WHERE rowid = 1; ALTER TABLE notes ADD COLUMN n'",
    "cp data/memory.db skills/copy.db",
    "mv data/memory.db memory.db",
    "echo more >> data/notes.md; chmod 555 data",
]
TARGETS = ["skills", "skills/*", "skills/*/*", "data", "data/*", "data/memory.db"]
MODES = ["555", "555", "444", "644", "311", "200", "0", "700"]


def tree(root):
    def held(path):
        if path.suffix != ".db":
            return path.is_dir() or path.read_bytes()
        with closing(sqlite3.connect(path)) as db:
            return sorted(db.iterdump())

    paths = (path for path in root.rglob("*") if ".evoundo" not in path.parts and not path.match("*.db-*"))
    return {path: (path.stat().st_mode, held(path)) for path in sorted(paths)}


def propose_and_undo(root, seed):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    with closing(sqlite3.connect(root / "data/memory.db")) as db:
        db.execute(f"PRAGMA journal_mode = {'WAL' if seed % 3 else 'DELETE'}")
        db.executescript("CREATE TABLE notes (body); INSERT INTO notes VALUES ('tea'), ('tea'), ('jazz')")
    random, guard, before = Random(seed), evoundo.Guard.init(root), tree(root)
    modes = [f"chmod {random.choice(MODES)} {random.choice(TARGETS)}" for _ in range(random.randint(0, 2))]
    command = "; ".join([EDITS[seed % len(EDITS)], random.choice(EDITS), *modes, "true"])
    print(seed, command, file=sys.stderr)
    verdict = guard.propose(run=command)
    if verdict.decision == "accepted":
        guard.undo(verdict.id)
    assert tree(root) == before
    is_harmless = not any(word in command for word in ("chmod", ".log", "-journal", "-spare"))
    assert verdict.decision == "accepted" or not is_harmless, verdict.explain()
    return verdict.decision


def obey_modes():
    """Root gives up the two capabilities that override them, for every program that it starts."""
    drop_capability, override_modes, read_and_search = 24, 1, 2
    for capability in (override_modes, read_and_search) if os.geteuid() == 0 else ():
        assert ctypes.CDLL(None).prctl(drop_capability, capability, 0, 0, 0) == 0


@pytest.mark.long
def test_what_was_accepted_is_undone_at_once_and_whole():
    command = [sys.executable, __file__, "0", str(2 * len(EDITS))]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=obey_modes)
    assert done.returncode == 0, done.stderr[-3000:]
    decisions = Counter(done.stdout.split())
    assert decisions["accepted"] >= 10 and decisions["rejected"] >= 5


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2])):
        with tempfile.TemporaryDirectory(dir=Path.home()) as folder:
            print(propose_and_undo(Path(folder), number))
