"""Tells a harness that was moved from a copy of it, and from another folder at its old path."""

from __future__ import annotations

import json
import os
import re
import struct
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from evoundo.model.scope import STORE
from evoundo.model.state_folder import MIRROR_ID
from evoundo.store import disk
from evoundo.store.mirror import Label, Mirror

_FILE, _VERSION = "identity.json", 1
_AT_FDCWD, _STATX_BTIME = -100, 0x800


@dataclass(frozen=True, slots=True)
class Identity:
    """What a store knows of itself. `id` is the name of its mirror."""

    id: str
    root: str
    store: str  # as in `Label`
    folders: tuple[str, ...] = ()  # each place where a mirror of it lies, the latest last

    @classmethod
    def new(cls, root: Path) -> Identity:
        return cls(os.urandom(6).hex(), str(root), store_stamp(root / STORE))

    @classmethod
    def read(cls, root: Path) -> Identity | None:
        with suppress(OSError, ValueError, TypeError, LookupError):
            fields = json.loads((root / STORE / _FILE).read_bytes())
            if fields["version"] == _VERSION and re.fullmatch(MIRROR_ID, id := fields["id"]):
                folders = tuple(folder for folder in fields["folders"] if os.path.basename(folder) == id)
                return cls(id, os.fspath(fields["root"]), fields["store"], folders)
        return None

    def write(self, store: Path) -> None:
        disk.replace_file(store / _FILE, json.dumps({"version": _VERSION, **asdict(self)}).encode())

    def mirrors(self) -> list[Mirror]:
        return [Mirror(Path(folder)) for folder in self.folders]

    def owns(self, label: Label) -> bool:
        return label.root == self.root or label.store == self.store


def identity_of(root: Path, recorded: Identity | None) -> Identity:
    """As it was recorded, if the store is where it was or has been moved. A copy gets a new one."""
    stamp = store_stamp(root / STORE)
    if recorded is None:
        # Only the record may have been lost.
        found = [one for one in Mirror.all() if (label := one.label()) and label.store == stamp and not label.retired]
        folders = tuple(str(one.folder) for one in found if one.id == found[0].id)
        return Identity(found[0].id, str(root), stamp, folders) if found else Identity.new(root)
    if recorded.root != str(root) and (recorded.store != stamp or is_held_by_another(recorded.root, recorded.id, root)):
        return Identity.new(root)
    return Identity(recorded.id, str(root), stamp, recorded.folders)


def is_held_by_another(place: str, id: str, root: Path) -> bool:
    with suppress(OSError):
        return stands_at(Path(place), id) and not os.path.samefile(f"{place}/{STORE}", root / STORE)
    return False


def stands_at(root: Path, id: str) -> bool:
    return (found := Identity.read(root)) is not None and found.id == id


def store_stamp(store: Path) -> str:
    """Nothing rewrites this file. Its inode alone will not do, since a copy may be given one that was freed."""
    seen = (store / "config").stat()
    return f"{seen.st_ino} {seen.st_ctime_ns}"


def is_same_folder(root: Path, label: Label) -> bool:
    """Where the file system does not say when a folder was made, a new one may pass for the old."""
    with suppress(OSError):
        return root.stat().st_ino == label.inode and birth_time(root) == label.born
    return False


def birth_time(folder: Path) -> int | None:
    """In nanoseconds. Python has it for macOS, but not for Linux."""
    if seconds := getattr(folder.stat(), "st_birthtime", None):
        return int(seconds * 1e9)
    import ctypes

    statx, answer = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if not statx or statx(_AT_FDCWD, os.fsencode(folder), 0, _STATX_BTIME, answer):
        return None
    known, seconds, nanoseconds = struct.unpack_from("=I76xqI", answer)
    return seconds * 10**9 + nanoseconds if known & _STATX_BTIME else None
