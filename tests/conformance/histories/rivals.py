"""Other ways to undo, which show that the histories can catch a wrong one."""

import subprocess
import tempfile
from pathlib import Path


def restore_snapshot(path, before, after, now):
    return before


def do_nothing(path, before, after, now):
    return now


def git_merge_file(path, before, after, now):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"now": now, "after": after, "before": before}.items():
            Path(folder, name).write_bytes(text.encode())
        done = subprocess.run(["git", "merge-file", "-p", "now", "after", "before"], cwd=folder, capture_output=True)
    return None if done.returncode else done.stdout.decode()
