"""The private temporary folder of one helper. It goes even when the guard is killed, unless its run is to be kept."""

from __future__ import annotations

import os
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from evoundo.model.run import LiveSnapshot
from evoundo.sandbox.inside.paths import remove, unescaped

# Waits until the guard and the helper have both closed the pipe that is its stdin.
_CLEANER = 'read -r _; chmod -R u+rwx -- "$1"; rm -rf -- "$1" || { sleep 2; rm -rf -- "$1"; }'
_MEMORY = "/dev/shm"
_LASTING = "/var/tmp"  # unlike /tmp, it is not emptied when the machine starts
_DISKS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs")  # these outlast a restart, and can hold an overlay
_LASTING_ROOM = 256  # megabytes
PREFIX = "evoundo-sandbox-"


class Workspace:
    def __init__(
        self,
        scan: LiveSnapshot | None,
        *,
        attributes: bool = False,
        memory_mb: int | None = None,
        kept_in: str | None = None,
        is_seen: bool = False,
    ) -> None:
        """With `attributes`, its files can have extended attributes, which an overlay needs.

        With `memory_mb`, it lies in memory if that much is free there: layers come and go faster than on a disk.

        With `kept_in`, it lies on a disk if it can, and stays until the owner of that folder, which gets a link to it,
        removes it. One whose path `is_seen` by the command keeps out of the home folder, and has a short name.
        """
        harness = scan.root.resolve() if scan else None
        in_memory = memory_mb and "TMPDIR" not in os.environ and _has_room(_MEMORY, memory_mb)
        lasting = filter(_lasts, [*[kept_in] * (not is_seen), _LASTING]) if kept_in else ()
        choices = (*lasting, *[_MEMORY] * bool(in_memory), tempfile.gettempdir(), "/var/tmp", "/tmp")
        parents = [os.path.realpath(parent) for parent in choices]
        parents = [parent for parent in parents if not (harness and Path(parent).is_relative_to(harness))]
        parent = next((parent for parent in parents if not attributes or _keeps_attributes(parent)), None)
        if parent is None:
            raise OSError("no temporary folder outside the harness can hold an overlay; set TMPDIR to one on a disk")
        self.path = f"{parent}/{PREFIX}{os.urandom(6).hex()}"
        if kept_in:
            os.symlink(self.path, f"{kept_in}/link-{os.urandom(4).hex()}")
        waiting, self.in_use = os.pipe()
        self._cleaner = None if kept_in else start_cleaner(self.path, waiting)
        os.close(waiting)
        os.mkdir(self.path, 0o700)

    def close(self) -> None:
        if self._cleaner:
            with suppress(OSError):  # a tree that is too deep is left to the cleaner
                remove(self.path)
                self._cleaner.kill()  # a forked worker may hold `in_use` for a long time yet
        os.close(self.in_use)
        if self._cleaner:
            self._cleaner.wait()


def start_cleaner(path: str, waiting: int = subprocess.DEVNULL) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _CLEANER, "evoundo-cleaner", path],
        stdin=waiting,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": f"{os.defpath}:{os.environ.get('PATH', '')}"},
        start_new_session=True,
    )


def _lasts(folder: str) -> bool:
    if not (_has_room(folder, _LASTING_ROOM) and os.access(folder, os.W_OK)):
        return False
    try:
        with open("/proc/self/mountinfo", "rb") as table:
            kinds = {unescaped(line.split()[4]): line.partition(b" - ")[2].split()[0].decode() for line in table}
    except FileNotFoundError:  # another system, which keeps no such folder in memory
        return True
    real = Path(folder).resolve()
    return next((kinds[str(above)] for above in (real, *real.parents) if str(above) in kinds), "") in _DISKS


def _has_room(folder: str, megabytes: int) -> bool:
    with suppress(OSError):
        status = os.statvfs(folder)
        return status.f_bavail * status.f_frsize >= megabytes << 20 and not status.f_flag & getattr(os, "ST_NOEXEC", 0)
    return False


def _keeps_attributes(folder: str) -> bool:
    """overlayfs marks a replaced folder with an attribute, which tmpfs cannot hold before Linux 6.6."""
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        os.setxattr(file.fileno(), "user.evoundo", b"")
        return True
    return False
