"""benchmarks/replay.py on a history of five changes, whose results are known."""

import json
import os
import subprocess
import sys
from pathlib import Path

from repositories import ENVIRONMENT

REPLAY = Path(__file__).parents[2] / "benchmarks" / "replay.py"
HISTORY = r"""
git init -q
commit() { git add -A; git commit -qm "$1"; }
printf '{\n "a": 1,\n "b": 2\n}\n' > c.json
printf '# Mail\n\nAsk first.\nNever guess.\n\n# Shell\n\nAsk first.\nBe brief.\nShow the command.\n' > notes.md
commit first
sed -i 's/: 1/: 3/' c.json; commit 'beside later work'
sed -i 's/: 2/: 4/' c.json; commit 'changed again'
sed -i 's/Never guess./&\nBe brief./' notes.md; commit 'renamed since'
sed -i 's/: 4/: 5/' c.json; commit 'last of its file'
git mv notes.md rules.md; echo 'Wait for it.' >> rules.md; commit 'rename and edit'
git log --format='%H %s'
"""


def test_each_change_is_undone_beside_git_and_the_judge_catches_wrong_undos(tmp_path):
    (repository := tmp_path / "agent").mkdir()
    log = subprocess.check_output(["sh", "-ec", HISTORY], cwd=repository, env=os.environ | ENVIRONMENT, text=True)
    command = [sys.executable, REPLAY, repository, "--plant", "--out", tmp_path / "rows.jsonl"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr

    subjects = dict(line.split(" ", 1) for line in log.splitlines())
    rows = {subjects[row["commit"]]: row for row in map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines())}
    assert {subject: (row["outcome"], row["git"]) for subject, row in rows.items()} == {
        "beside later work": ("undone", "conflict"),
        "changed again": ("conflict", "conflict"),
        "renamed since": ("undone", "undone"),
        "last of its file": ("undone", "undone"),
        "rename and edit": ("undone", "undone"),
    }
    assert "| All | 5 | 4 (80%) | 3 (60%) | 1.33 | 0 / 0 | 0 / 0 | 0 | 0 |" in done.stdout
    assert "| answers | 1 |" in done.stdout and "| first commit | 1 |" in done.stdout
    caught = {pair for row in rows.values() for pair in row.get("caught", {}).items()}
    assert caught == {("do nothing", True), ("restore the whole old file", True), ("edit a look-alike", True)}
