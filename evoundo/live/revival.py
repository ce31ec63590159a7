"""Brings a harness's store back from its mirror. The harness's own files are for `evoundo restore`."""

from __future__ import annotations

import os
import shlex
import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.live.identity import Identity, is_same_folder, stands_at, store_stamp
from evoundo.live.mirroring import tell
from evoundo.live.places import TEMPORARY
from evoundo.model.errors import InputError, MachineError
from evoundo.model.scope import STORE
from evoundo.store import Store, disk
from evoundo.store.copying import copy_all
from evoundo.store.marks import note_erasure, note_object_folders
from evoundo.store.mirror import Label, Mirror, copy_kept_files

REVIVED = "revived"  # stands in the store until the next scan has said so in the journal
SPARE_STORE = f"{TEMPORARY}store-"


def is_gone(store: Path) -> bool:
    """Also if it is half deleted. One whose files are there but hold the wrong bytes is damaged, not gone."""
    try:
        names = set(os.listdir(store))
        return not names >= {"HEAD", "version", "objects"} or not os.listdir(store / "objects")
    except FileNotFoundError:
        return not store.is_symlink()  # what a link leads to may only be away
    except OSError:
        return False


def mirrors_of(root: Path, known: Identity | None = None) -> list[tuple[Mirror, Label]]:
    """Those that were following a harness at this path, or in this folder at another. The newest is first."""
    found = {}
    for mirror in (*Mirror.all(), *(known.mirrors() if known else ())):
        label = mirror.label()
        if label and not label.retired and (time := mirror.changed_at()):
            is_moved = label.born and is_same_folder(root, label) and not os.path.lexists(label.root)
            if label.root == str(root) or is_moved:
                found[mirror.folder] = time, mirror, label
    return [(mirror, label) for _, mirror, label in sorted(found.values(), key=lambda one: -one[0])]


def is_wiped(root: Path) -> bool:
    """Whether opening this folder would bring its store back."""
    found = mirrors_of(root)[:1] if is_gone(root / STORE) else []
    return any(
        is_surely_of(root, label) and not (label.is_unmounted or moved_nearby(root, mirror, label))
        for mirror, label in found
    )


def kept_mirror_hint(root: Path) -> str:
    kept = [one for one in Mirror.all() if (label := one.label()) and label.root == str(root) and one.changed_at()]
    return " `evoundo mirror` lists what is kept of the harness that stood there." * bool(kept)


def is_surely_of(root: Path, label: Label) -> bool:
    """A folder that was made later and has files of its own may be another harness altogether."""
    names = os.listdir(root) if root.is_dir() else []
    return all(name.startswith((STORE, TEMPORARY)) for name in names) or is_same_folder(root, label)


def revive(root: Path, known: Identity | None, *, asked: bool) -> bool:
    """Says whether the store is there now. `known` is who it was when this process last used it."""
    known = Identity.read(root) or known
    mirror, label = next(iter(mirrors_of(root, known)), (None, None))
    if not (mirror and label):
        return not is_gone(root / STORE)
    evoundo = f"evoundo -C {shlex.quote(str(root))}"
    with mirror.locked():
        if not is_gone(root / STORE):
            return True
        if not mirrors_of(root, known):  # the person has stopped guarding it meanwhile
            return False
        if moved := moved_nearby(root, mirror, label):
            raise InputError(f"{root} has been moved to {moved}.", "Name that folder with -C DIR.")
        if label.is_unmounted:
            raise MachineError(
                f"{root} was on a disk at {label.mount}, which is not mounted.",
                f"Mount it. If it is gone for good, run `evoundo mirror restore {mirror.id}`.",
            )
        if not (asked or (known and known.id == mirror.id) or is_surely_of(root, label)):
            raise InputError(
                f"{root} is not guarded. Another folder at this path was, and its mirror is kept.",
                f"`{evoundo} restore` brings that harness back into this folder. `{evoundo} init` starts a new one.",
            )
        if _has_gone_on(root / STORE, mirror):
            Store(root / STORE).lay_out()
            return True
        put_back(mirror, label, root)
    _tell_of_return(root, mirror, asked=asked)
    return True


def refill(root: Path, store: Store) -> None:
    """Under the lock, once folders of objects are missing: an `rm -r` was stopped in there, or git has packed them."""
    for mirror, _ in mirrors_of(root, Identity.read(root))[:1] if store.problems() else ():
        store.lay_out()
        copy_all(mirror.store, store)
        _tell_of_return(root, mirror)
    note_object_folders(store.folder, even_fewer=True)


def remove_spares(root: Path) -> None:
    """What a kill has left of a store that was on its way in or out. `forget` would not reach it."""
    for spare in root.glob(f"{SPARE_STORE}*"):
        spare.unlink() if spare.is_symlink() else shutil.rmtree(spare, ignore_errors=True)


def _tell_of_return(root: Path, mirror: Mirror, *, asked: bool = False) -> None:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(mirror.changed_at()))
    tell(
        f"The store of {root} was gone, and has been brought back from its mirror, last changed {when}."
        + f" `evoundo -C {shlex.quote(str(root))} restore` brings back the files that went with it." * (not asked)
    )


def _has_gone_on(store: Path, mirror: Mirror) -> bool:
    """Whether what is left of the store leads to a later state than the mirror's, which must not replace that."""
    with suppress(OSError, MachineError):
        head = (store / "HEAD").read_text(errors="replace").strip()
        return head != mirror.store.head() and Store(store).objects.intact(head)
    return False


def put_back(mirror: Mirror, label: Label | None, root: Path, *, as_copy: bool = False) -> None:
    """Under the mirror's lock. The store is made beside its place, out of reach of an `rm` still at work there."""
    try:
        root.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            root.mkdir(0o700)
            disk.hand_over(root, mirror.folder)
            root.chmod(0o700 | (label.mode if label else 0))
        remove_spares(root)
        store = Store(root / f"{SPARE_STORE}{os.urandom(4).hex()}")
        try:
            _fill(store, mirror, label)
            if label and not as_copy:
                (identity := identity_from(mirror, root, store)).write(store.folder)
                if label.root != str(root):
                    mirror.write_label(replace(label, root=str(root), store=identity.store))
            _swap_in(store.folder, root / STORE)
        finally:
            remove_spares(root)
    except (OSError, MachineError) as error:
        reason = error.message if isinstance(error, MachineError) else f"{error.strerror}."
        raise MachineError(
            f"The store of {root} cannot be brought back from its mirror, {mirror.folder}. {reason}",
            "Put that right and try again. `evoundo init` starts a new journal, and keeps the mirror.",
        ) from error


def identity_from(mirror: Mirror, root: Path, store: Store) -> Identity:
    """With the mirrors that it had before the policy moved them, which `forget` must still reach."""
    others = (str(one.folder) for one in Mirror.all() if one.id == mirror.id and one.folder != mirror.folder)
    return Identity(mirror.id, str(root), store_stamp(store.folder), (*others, str(mirror.folder)))


def _fill(store: Store, mirror: Mirror, label: Label | None) -> None:
    store.folder.mkdir(0o700)
    disk.hand_over(store.folder, mirror.folder)
    store.lay_out()
    copy_all(mirror.store, store)
    store.copies.fetch(mirror.store.copies, mirror.store.snapshot().copies.values())
    copy_kept_files(mirror.store, store)
    note_erasure(store.folder, label.erasure if label else "")
    disk.replace_file(store.folder / REVIVED, b"")
    store.move_head(mirror.store.head())


def _swap_in(new: Path, place: Path) -> None:
    old = new.with_name(f"{new.name}-old")
    with suppress(FileNotFoundError):
        os.rename(place, old)
    os.rename(new, place)
    disk.sync_folder(place.parent)


def moved_nearby(root: Path, mirror: Mirror, label: Label) -> Path | None:
    """A harness that was renamed, and has not been used since, still has its store."""
    with suppress(OSError), os.scandir(root.parent) as entries:
        for folder in (Path(entry) for entry in entries if entry.inode() == label.inode):
            if folder != root and stands_at(folder, mirror.id):
                return folder
    return None
