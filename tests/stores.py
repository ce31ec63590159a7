"""A real folder with a store, driven below the guard: changes are committed as they are given, unverified."""

import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from driver import Harness

from evoundo.live import Live
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.policy import HarnessSettings
from evoundo.model.scope import Scope
from evoundo.resources.inodes import with_files
from evoundo.store import Stored

NOBODY = 65534


class Guarded(Harness):
    def __init__(self, parent, files=None, ignore=()):
        super().__init__(parent)
        self.write(files or {})
        self.ignore(*ignore)
        self.live = Live.create(self.root, self.scope)
        self.store = self.live.store

    def ignore(self, *patterns):
        self.scope = Scope(HarnessSettings(ignore=patterns))

    def scan(self):
        with self.live.locked(self.scope) as scan:
            return scan

    def record(self, change, decision="accepted"):
        return Stored(Entry(self.store.new_id(), "mutation", "2026-01-01T00:00:00Z", decision), change)

    def commit(self, edit, decision="accepted", **options):
        """`edit` is a map of files, or a function from the scanned state to the new one."""
        with self.live.locked(self.scope) as scan:
            after = edit(scan.state) if callable(edit) else with_files(scan.state, edit)
            record = self.record(Change(scan.state, after), decision)
            self.live.commit(scan, [record], **options)
        return record.entry.id

    def files(self):
        return {name: body for name, (_, body) in self.tree().items() if isinstance(body, bytes)}

    def store_bytes(self):
        return store_bytes(self.root)


def git(root, *args):
    command = ["git", "-c", "safe.directory=*", "--git-dir", root / ".evoundo", *args]
    return subprocess.run(command, capture_output=True, check=True).stdout


def store_bytes(root):
    """Every file of the store as it is, and every object, needed or not, as git inflates it."""
    files = [path for path in (root / ".evoundo").rglob("*") if path.is_file()]
    assert {path.stem for path in files if path.suffix == ".pack"} == {p.stem for p in files if p.suffix == ".idx"}
    assert not list((root / ".evoundo/tmp").iterdir())
    return git(root, "cat-file", "--batch-all-objects", "--batch") + b"".join(map(Path.read_bytes, files))


def in_child(action):
    """Runs `action` in a fork. Returns its exit status, and its result or the traceback of what it raised."""
    with tempfile.TemporaryFile() as channel:
        if (pid := os.fork()) == 0:
            status = 1
            try:
                result, status = action(), 0
            except BaseException:
                result = traceback.format_exc()
            finally:
                os.pwrite(channel.fileno(), pickle.dumps(result), 0)
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return status, pickle.loads(data) if (data := channel.read()) else None


def import_all(*packages):
    for package in map(import_module, packages):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)


def as_ordinary_user(check):
    """Calls `check` with a folder of its own, in a process that permissions apply to."""
    # That user may be unable to read this checkout, so what it needs is imported first.
    import_all("evoundo.live", "evoundo.store", "evoundo.planner", "evoundo.resources.files.formats")
    for name in ("ctypes", "dulwich.objects", "dulwich.pack", "pathspec"):
        import_module(name)
    folder = Path(tempfile.mkdtemp())

    def demoted():
        if os.geteuid() == 0:
            os.chown(folder, NOBODY, NOBODY)
            os.setgid(NOBODY)
            os.setuid(NOBODY)
        check(folder)

    status, result = in_child(demoted)
    subprocess.run(["chmod", "-R", "u+rwx", folder], check=True)
    shutil.rmtree(folder)
    assert status == 0, result


def settle(guarded):
    """A file as young as the scan is read once more, since the clock cannot show that it has not changed again."""
    time.sleep(0.02)
    guarded.scan()


def files_opened(action):
    """The names that `action` opens. An audit hook stays for good, so call this in a child."""
    names = []
    sys.addaudithook(lambda event, args: event == "open" and names.append(str(args[0])))
    action()
    return list(names)
