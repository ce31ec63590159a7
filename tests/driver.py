"""A real folder to guard, driven through the Python API or the installed command."""

import json
import os
import shlex
import subprocess
import sys

import evoundo

EVOUNDO = [sys.executable, "-m", "evoundo"]
FEW_STATES = "[verify]\nstates = 8\nreruns = 3\n"


def python(source):
    """Shell text that runs this Python source."""
    return shlex.join([sys.executable, "-c", source])


def probe(run, role="check", **settings):
    """A policy's table for one probe."""
    keys = {"name": role, "role": role, "run": run, **settings}
    return "[[probes]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def attach(name, path, **settings):
    """A policy's table for one attachment."""
    keys = {"name": name, "path": str(path), **settings}
    return "[[attach]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def run_evoundo(*args, **options):
    done = subprocess.run([*EVOUNDO, *map(str, args)], capture_output=True, text=True, timeout=300, **options)
    assert "This is a bug" not in done.stderr, done.stderr
    return done


class Harness:
    def __init__(self, parent):
        self.root, self.outside = parent / "an agent", parent / "elsewhere"
        self.root.mkdir()
        self.outside.mkdir()

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            if content is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def tree(self):
        """The mode and the bytes or link target of every path but the guard's own."""
        return {
            name: (path.lstat().st_mode, os.readlink(path) if path.is_symlink() else path.is_dir() or path.read_bytes())
            for path in self.root.rglob("*")
            if (name := str(path.relative_to(self.root))).split("/")[0] not in (".evoundo", "evoundo.toml")
        }

    def guard(self, files, policy=FEW_STATES):
        self.write({**files, "evoundo.toml": policy})
        return evoundo.Guard.init(self.root)

    def cli(self, *args, **options):
        return run_evoundo("-C", self.root, *args, **options)
