"""Makes the nth call that changes the disk go wrong. It patches `os`, so use it only in a forked child."""

import errno
import os
import re
import signal
import stat
from contextlib import contextmanager

from evoundo.live import intent, places


class Transaction:
    """Stands in front of the prepared edit of a database or a server."""

    def __init__(self, prepared):
        self.conflicts, self._prepared = prepared.conflicts, prepared
        self.receipt = getattr(prepared, "receipt", "")

    def commit(self):
        self._prepared.commit()


@contextmanager
def _prepare(log, edit, real=intent._Log._prepare):
    with real(log, edit) as prepared:
        yield Transaction(prepared)


WRITES = ("write", "pwrite", "ftruncate")
NEEDS_SPACE = (*WRITES, "fsync", "mkdir", "symlink", "open", "commit")
CALLS = {
    os: (*WRITES, "fsync", "mkdir", "symlink", "open", "rename", "replace", "unlink", "rmdir", "chmod", "fchmod"),
    places: ("_renamed", "sync_all"),  # renameat2 and syncfs
    Transaction: ("commit",),
}
_IN_STORE = re.compile(r"/(\.evoundo|\.evoundo-spare-store-\w+|mirrors/\w+)/")


class Injection:
    """`fault` is "kill", "interrupt", "full disk" or "read-only". A disk stays full, or read-only, once it is."""

    def __init__(self, root, fault, point):
        self.root, self.fault, self.point = str(root), fault, point
        self.calls = []
        self._pid = os.getpid()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
        intent._Log._prepare = _prepare
        for owner, names in CALLS.items():
            for name in names:
                setattr(owner, name, self._wrapped(name, getattr(owner, name)))

    def _wrapped(self, name, real):
        def call(*args, **options):
            path = self._path(name, args, options) if os.getpid() == self._pid else None
            if path is None or (self.fault == "full disk" and name not in NEEDS_SPACE):
                return real(*args, **options)
            self.calls.append((name, path))
            is_due = len(self.calls) == self.point
            if is_due and name == "write" and self.fault in ("kill", "full disk"):
                real(args[0], args[1][: len(args[1]) // 2])
            if is_due and self.fault == "kill":
                os.kill(self._pid, signal.SIGKILL)
            if len(self.calls) >= self.point and self.fault in ("full disk", "read-only"):
                code = errno.ENOSPC if self.fault == "full disk" else errno.EROFS
                raise OSError(code, os.strerror(code))
            result = real(*args, **options)
            if is_due:
                signal.raise_signal(signal.SIGINT)
            return result

        return call

    def _path(self, name, args, options):
        """What the call changes, if that is inside the harness."""
        if name == "commit":
            return "database"
        if name == "open" and not args[1] & os.O_CREAT:
            return None
        target = args[name in ("symlink", "rename", "replace", "_renamed")]
        folder = options.get("dir_fd", options.get("dst_dir_fd"))
        if isinstance(target, places.Place):
            folder, target = target
        if isinstance(target, int):
            if stat.S_IFMT(os.fstat(target).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                return None
            path = os.readlink(f"/proc/self/fd/{target}")
        else:
            path = os.path.join("" if folder is None else os.readlink(f"/proc/self/fd/{folder}"), target)
        # Points that would leave just what a neighbouring one does, but for an empty draft or folder in the store.
        idle = (name in ("open", "mkdir") and _IN_STORE.search(path)) or (
            name == "unlink" and not os.path.lexists(path)
        )
        return os.path.relpath(path, self.root) if path.startswith(self.root) and not idle else None
