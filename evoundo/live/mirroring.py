"""Keeps a harness's mirror in step with its store. Whatever goes wrong here is reported, and fails no command."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.live.identity import Identity, birth_time, identity_of
from evoundo.model.errors import EvoUndoError, MachineError
from evoundo.model.state_folder import MOVED_MIRRORS, MirrorState
from evoundo.store import Store, disk
from evoundo.store.copying import mend
from evoundo.store.marks import last_erasure, last_giving_up, note_erasure, note_object_folders
from evoundo.store.mirror import Label, Mirror

_WARNED, _WARN_AGAIN = "mirror-warning", 3600  # seconds


class Mirroring:
    """One catching up, under the store's lock."""

    def __init__(self, root: Path, store: Store) -> None:
        self._root, self._store = root, store
        self._recorded = Identity.read(root)

    def run(self, holder: str | None, *, afresh: bool = False) -> MirrorState:
        """`holder` is the folder for mirrors: None if the policy wants none, and empty if there is no such place.

        `afresh` reads all of the mirror through, and mends what is damaged or missing.
        """
        problem = None
        try:
            self._identity = identity_of(self._root, self._recorded)
            is_new_here = self._identity != self._recorded
            self._record()
            if is_new_here:
                self._retire_others()
            holder = None if holder is None else self._place(holder)
            self._erase_earlier(holder)
            if holder == "":
                raise MachineError("It has no place: set HOME or XDG_STATE_HOME, or `path` under [mirror].")
            if holder:
                self._follow(Path(holder), afresh)
        except OSError as error:
            problem = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
        except EvoUndoError as error:
            problem = error.message
        except Exception as error:  # the command's own work has been done, and it must say so
            problem = f"Unexpected {type(error).__name__}: {error}."
        recorded = self._recorded if self._recorded and self._recorded.root == str(self._root) else None
        path = os.path.join(holder, recorded.id) if holder and recorded else None
        return MirrorState(path, problem, tuple(one for one in recorded.folders if one != path) if recorded else ())

    def _record(self) -> None:
        if self._identity != self._recorded:
            self._identity.write(self._store.folder)
            self._recorded = self._identity

    def _place(self, holder: str) -> str:
        """Only the policy moves a mirror. If `sudo`, cron or a service did too, each would find a stale one."""
        owner = self._store.folder.stat().st_uid
        is_owner = os.geteuid() == owner
        with suppress(OSError, IndexError):
            latest = self._identity.mirrors()[-1]
            if latest.changed_at() and latest.folder.stat().st_uid == owner:
                if not (holder and is_owner):
                    return str(latest.folder.parent)
                are_state_folders = MOVED_MIRRORS not in (latest.folder.parent.name, Path(holder).name)
                if are_state_folders and not Mirror(Path(holder, latest.id)).changed_at():
                    latest.link()
                    return str(latest.folder.parent)
        if not is_owner:
            raise MachineError("The store belongs to another user, whose next command makes the mirror.")
        return holder

    def _follow(self, holder: Path, afresh: bool) -> None:
        mirror = Mirror(holder / self._identity.id)
        if (label := mirror.label()) is None:
            mirror.check_version()
        is_away = holder.name == MOVED_MIRRORS and str(mirror.folder) in self._identity.folders and not holder.is_dir()
        if is_away and not afresh:  # a second one, beneath the mount point of the first, would escape `forget`
            raise MachineError(f"{holder} is away. If it is gone for good, run `evoundo mirror mend`.")
        if afresh and mirror.changed_at():
            mend(mirror.store, self._store)
        if (label and not self._identity.owns(label)) or self._is_ahead(mirror):
            self._identity = Identity.new(self._root)
            mirror, label = Mirror(holder / self._identity.id), None
        is_new = mirror.changed_at() is None
        if is_new:
            mirror.create(self._store)
        others = (folder for folder in self._identity.folders if folder != str(mirror.folder))
        self._identity = replace(self._identity, folders=(*others, str(mirror.folder)))
        self._record()
        if label != (ours := self._label(label)):
            mirror.write_label(ours)
        note_object_folders(self._store.folder)
        erasure = last_erasure(self._store.folder) or note_erasure(self._store.folder)
        mirror.follow(self._store, whole=is_new or erasure != ours.erasure)
        if erasure != ours.erasure:
            if label or not is_new:
                mirror.sweep()
            mirror.write_label(replace(ours, erasure=erasure))
        if holder.name == MOVED_MIRRORS and os.geteuid() == mirror.folder.stat().st_uid:
            with suppress(OSError):  # `doctor` says so
                mirror.link()

    def _is_ahead(self, mirror: Mirror) -> bool:
        head, snapshot = self._store.head(), self._store.snapshot()
        try:
            if not mirror.changed_at() or mirror.store.head() == head:
                return False
            next(mirror.store.commits(mirror.store.snapshot(like=snapshot)), None)
        except MachineError as error:
            raise MachineError(f"{mirror.folder} is damaged. `evoundo mirror mend` mends it.") from error
        if is_ahead := mirror.knows_more_than(self._store):
            mirror.retire("it has entries that the store has lost")
            tell(
                f"The store of {self._root} lacks entries that its mirror has, as an older backup would. That mirror "
                f"is kept, and a new one is made. `evoundo mirror restore {mirror.id}` brings its journal back."
            )
        return is_ahead

    def _label(self, old: Label | None) -> Label:
        root, stamp, seen = str(self._root), self._identity.store, self._root.stat()
        inode, mode = seen.st_ino, stat.S_IMODE(seen.st_mode)
        if old and (old.root, old.store, old.inode, old.mode, old.retired) == (root, stamp, inode, mode, ""):
            return old
        mount = next(str(folder) for folder in (self._root, *self._root.parents) if os.path.ismount(folder))
        return Label(root, stamp, inode, birth_time(self._root), mount, old.erasure if old else "", mode=mode)

    def _retire_others(self) -> None:
        for other in Mirror.all():
            with suppress(OSError, MachineError):
                label = other.label()
                if label and label.root == str(self._root) and other.id != self._identity.id and not label.retired:
                    other.retire("another store has taken its place")
                    tell(
                        f"An earlier harness at {self._root} had another journal. Its mirror is kept: "
                        f"`evoundo mirror restore {other.id}` brings it back."
                    )

    def _erase_earlier(self, holder: str | None) -> None:
        """A mirror that no longer follows stays until an entry is given up, so that a policy edit cannot end it."""
        for mirror in self._identity.mirrors():
            if str(mirror.folder.parent) == holder:
                continue
            with suppress(OSError, MachineError):
                label, erasure = mirror.label(), last_erasure(self._store.folder)
                is_anothers = label and not self._identity.owns(label)
                is_owed = label and erasure and last_giving_up(label.erasure) != last_giving_up(erasure)
                if is_owed and not (is_anothers or mirror.knows_more_than(self._store)):
                    mirror.erase()
                if is_anothers or mirror.id not in os.listdir(mirror.folder.parent):
                    folders = tuple(folder for folder in self._identity.folders if folder != str(mirror.folder))
                    self._identity = replace(self._identity, folders=folders)
                    self._record()


def keep_policy(text: str, store: Store) -> None:
    """The journal has it too, but not if it is a link, or once `gc` has erased the entry that removed it."""
    with suppress(OSError):
        if (source := text.encode(errors="replace")) != disk.read_file(store.folder / disk.LAST_POLICY):
            disk.replace_file(store.folder / disk.LAST_POLICY, source)


def warn_of(problem: str, root: Path, store: Store, holder: str) -> None:
    """Once an hour for each kind of command, since a hook runs at every call."""
    file, line = store.folder / _WARNED, f"{holder}\n".encode()
    with suppress(OSError):
        is_recent = file.exists() and 0 <= time.time() - file.stat().st_mtime < _WARN_AGAIN
        warned = file.read_bytes() if is_recent else b""
        if line in warned.splitlines(keepends=True):
            return
        disk.replace_file(file, warned + line, durable=False)
    tell(f"Warning: the mirror of {root} is not up to date, so the journal would not survive a wipe. {problem}")


def tell(text: str) -> None:
    """On stderr, unless the program has set up logging."""
    import logging

    logging.getLogger("evoundo").warning("%s", text.encode(errors="replace").decode())
