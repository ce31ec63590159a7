"""The private temporary folder of one helper. It goes even when the guard is killed."""

from __future__ import annotations

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from evoundo.model.run import LiveSnapshot
from evoundo.sandbox.inside.paths import remove

# Waits until the guard and the helper have both closed the pipe that is its stdin.
_CLEANER = 'read -r _; chmod -R u+rwx -- "$1"; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }'
_MEMORY = "/dev/shm"


class Workspace:
    def __init__(self, scan: LiveSnapshot | None, *, attributes: bool = False, memory_mb: int | None = None) -> None:
        """With `attributes`, its files can have extended attributes, which an overlay needs.

        With `memory_mb`, it lies in memory if that much is free there: layers come and go faster than on a disk.
        """
        harness = scan.root.resolve() if scan else None
        in_memory = memory_mb and "TMPDIR" not in os.environ and _has_room(_MEMORY, memory_mb)
        choices = (*[_MEMORY] * bool(in_memory), tempfile.gettempdir(), "/var/tmp", "/tmp")
        parents = [os.path.realpath(parent) for parent in choices]
        parents = [parent for parent in parents if not (harness and Path(parent).is_relative_to(harness))]
        parent = next((parent for parent in parents if not attributes or _keeps_attributes(parent)), None)
        if parent is None:
            raise OSError("no temporary folder outside the harness can hold an overlay; set TMPDIR to one on a disk")
        self.path = f"{parent}/evoundo-sandbox-{os.urandom(6).hex()}"
        waiting, self.in_use = os.pipe()
        self._cleaner = subprocess.Popen(
            ["/bin/sh", "-c", _CLEANER, "evoundo-cleaner", self.path],
            stdin=waiting,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
            start_new_session=True,
        )
        os.close(waiting)
        os.mkdir(self.path, 0o700)

    def close(self) -> None:
        with suppress(OSError):  # a tree that is too deep is left to the cleaner
            remove(self.path)
            self._cleaner.kill()  # a forked worker may hold `in_use` for a long time yet
        os.close(self.in_use)
        self._cleaner.wait()


def _has_room(folder: str, megabytes: int) -> bool:
    with suppress(OSError):
        status = os.statvfs(folder)
        return status.f_bavail * status.f_frsize >= megabytes << 20 and not status.f_flag & os.ST_NOEXEC
    return False


def _keeps_attributes(folder: str) -> bool:
    """overlayfs marks a replaced folder with an attribute, which tmpfs cannot hold before Linux 6.6."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        os.setxattr(file.fileno(), "user.evoundo", b"")
        return True
    return False
