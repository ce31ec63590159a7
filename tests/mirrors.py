"""Looks at the mirrors of a test's own state folder."""

import shutil
import subprocess
from pathlib import Path

from evoundo import Guard
from evoundo.guard.harness import OpenHarness
from evoundo.store import Store

QUICK = "[verify]\nstates = 1\nreruns = 0\n"


def mirror_of(root):
    (harness := OpenHarness(root)).look()
    assert harness.live.mirror.problem is None
    return Path(harness.live.mirror.path)


def ids_in(folder):
    """Oldest first, of a store or a mirror that must be sound."""
    assert Store(folder).problems() == []
    return [entry.id for entry in Store(folder).entries()][::-1]


def edit(root, name, text):
    """An outside edit, journalled. Returns the entry's id."""
    (root / name).write_text(text)
    return Guard(root).log()[-1].id


def bytes_in(folder):
    """Every file as it is, and every object as git inflates it."""
    command = ["git", "-c", "safe.directory=*", "--git-dir", folder, "cat-file", "--batch-all-objects", "--batch"]
    files = (path.read_bytes() for path in folder.rglob("*") if path.is_file())
    return subprocess.run(command, capture_output=True, check=True).stdout + b"".join(files)


def picture(folder):
    return {path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def empty(root):
    for path in root.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
