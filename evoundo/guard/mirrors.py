"""What a person can do with mirrors: list, erase and restore them, mend from one, and stop guarding a folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from evoundo.guard.harness import OpenHarness, open_live, refuse_in_sandbox
from evoundo.guard.notify.outbox import discard_notices
from evoundo.guard.watchers import live_watcher
from evoundo.live import Live, revival
from evoundo.live.identity import Identity, is_same_folder, stands_at
from evoundo.model.content import Content
from evoundo.model.errors import EvoUndoError, InputError, MachineError
from evoundo.model.scope import STORE
from evoundo.store.copying import mend
from evoundo.store.mirror import Label, Mirror


@dataclass(frozen=True, slots=True)
class MirrorSummary:
    id: str
    path: str
    root: str | None  # None if the mirror cannot be read
    gone: bool  # whether its harness is
    note: str
    bytes: int
    changed: str | None


def summaries() -> list[MirrorSummary]:
    return sorted(map(_summary, Mirror.all()), key=lambda one: (one.root or "", one.changed or ""))


def erase(names: Sequence[str], consent: Callable[[list[MirrorSummary]], bool]) -> tuple[list[MirrorSummary], bool]:
    """The named mirrors, or else those whose harness is gone. Also says whether they were erased."""
    mirrors = [mirror for name in names for mirror in _named(name)] or Mirror.all()
    chosen = [one for one in dict.fromkeys(map(_summary, mirrors)) if names or one.gone]
    if not (chosen and consent(chosen)):
        return chosen, False
    for one in chosen:
        with (mirror := Mirror(Path(one.path))).locked():
            if not (names or _summary(mirror).gone):
                raise InputError(f"{one.root} has come back meanwhile, so its mirror stays.", "Run the command again.")
            mirror.erase()
        if one.root and not os.path.lexists(Path(one.root, STORE)):
            discard_notices(Path(one.root))
    return chosen, True


def restore(name: str, folder: Path | None, holder: str = "") -> tuple[Path, str | None]:
    """Puts the mirror's store in a folder, by default its own. Also gives the mirror of the store that it replaced."""
    mirror = max(_named(name), key=lambda one: one.changed_at() or 0)
    mirror.check_version()
    if not mirror.changed_at():
        raise MachineError(
            f"The mirror {mirror.folder} is away, or was never finished.", "Bring it back and try again."
        )
    label = mirror.label()
    if not (root := folder or (Path(label.root) if label else None)):
        raise InputError(
            f"The mirror {mirror.id} no longer says where its harness was.", "Name the folder after the id."
        )
    refuse_in_sandbox(root)
    if stands_at(root, mirror.id) and not revival.is_gone(root / STORE):
        raise InputError(f"{root} has this journal already.", "`evoundo mirror mend` mends it if it is damaged.")
    replaced = None
    if not revival.is_gone(root / STORE):
        replaced = stop_guarding(root, holder, erasing=False)[0][0]
    with mirror.locked():
        revival.put_back(mirror, label, root, as_copy=not label or label.root != str(root))
    OpenHarness(root, open_live(root, holder), mending=True).look()
    return root, replaced


def mend_both(root: Path, holder: str = "") -> tuple[list[str], list[str]]:
    """The store from its mirror, and then the mirror from the store. Gives the damage found, and what is left of it."""
    live = open_live(root, holder)
    with live.locked_unscanned():
        if found := live.store.problems():
            if not (mirrors := revival.mirrors_of(root, Identity.read(root))):
                raise MachineError(
                    f"{root} has no mirror to mend its store from.",
                    "Restore .evoundo from a backup, or move it away and run `evoundo init`.",
                )
            mend(live.store, mirrors[0][0].store)
            if Identity.read(root) is None:
                revival.identity_from(mirrors[0][0], root, live.store).write(live.store.folder)
        if left := live.store.problems():
            return found, left
    harness = OpenHarness(root, live, mending=True)
    harness.look()
    found += mirror_problems(live)
    live.renew_mirror(harness.scope)
    return found, mirror_problems(live)


def mirror_problems(live: Live) -> list[str]:
    """After a scan. It reads every object of the mirror."""
    state = live.mirror
    if state.problem or not state.path:
        return [state.problem] if state.problem else []
    return [f"in the mirror, {problem}" for problem in Mirror(Path(state.path)).store.problems()]


def unerased(harness: OpenHarness, earlier: Sequence[str], forgotten: Collection[str]) -> list[str]:
    """After an erasure: the mirrors that it could not reach, and those of other stores that hold a `forgotten` blob."""
    state, own = harness.live.mirror, Identity.read(harness.root)
    later = "It is erased there by the first command that reaches it."
    left = (folder for folder in state.earlier if folder in earlier)
    found = [f"The content is still in the mirror {folder}, which cannot be reached. {later}" for folder in left]
    if state.problem and own and state.path in own.folders:
        found.append(f"The content may still be in the mirror {state.path}. {state.problem} {later}")
    objects = harness.store.objects
    objects.packs()
    blobs = [id for id in forgotten if id != Content(b"").id and not objects.holds(id)]
    for mirror in (one for one in Mirror.all() if blobs and not (own and own.id == one.id)):
        with suppress(OSError, MachineError):
            mirror.store.objects.packs()
            if (label := mirror.label()) and any(map(mirror.store.objects.holds, blobs)):
                is_gone, _ = _standing(mirror, label)
                way_on = (
                    f"`evoundo mirror erase {mirror.id}` erases it" if is_gone else "Run `evoundo forget` there too"
                )
                found.append(f"The mirror of another store, at {label.root}, has some of this content. {way_on}.")
    return found


def stop_guarding(root: Path, holder: str = "", *, erasing: bool) -> tuple[list[str], list[str]]:
    """Removes the store, so that nothing brings it back. Gives the mirrors that are kept, and those out of reach."""
    live, unreached = ready_to_stop(root, holder, erasing=erasing), []
    with live.locked_unscanned():
        identity = Identity.read(root)
        mirrors = [mirror for mirror, _ in revival.mirrors_of(root, identity)]
        if identity and identity.root == str(root):
            unreached += [str(one.folder) for one in identity.mirrors() if not one.label()]
        for mirror in mirrors:
            mirror.erase() if erasing else mirror.retire("`evoundo deinit` was run")
        os.rename(live.store.folder, root / f"{revival.SPARE_STORE}{os.urandom(4).hex()}")
    revival.remove_spares(root)
    discard_notices(root)
    return [] if erasing else [*dict.fromkeys(mirror.id for mirror in mirrors)], unreached


def ready_to_stop(root: Path, holder: str = "", *, erasing: bool) -> Live:
    """Raises if a watcher runs, or if the journal is to be kept and no mirror has it."""
    live = open_live(root, holder)
    if watcher := live_watcher(root / STORE):
        raise InputError(f"`evoundo watch` (pid {watcher.pid}) is guarding {root}.", "Stop it, or its service, first.")
    try:
        OpenHarness(root, live, mending=True).look()
        is_held = bool(live.mirror.path and not live.mirror.problem)
    except EvoUndoError:  # a damaged store can be given up too
        is_held = bool(revival.mirrors_of(root, Identity.read(root)))
    if not (erasing or is_held):
        raise InputError(
            f"No mirror has the whole journal of {root}, so it would be lost. Nothing was changed.",
            "`evoundo status` says why. `evoundo deinit --erase` gives the journal up.",
        )
    return live


def _named(name: str) -> list[Mirror]:
    """By the start of its id, or by its own path. A harness whose mirror was moved has several with one id."""
    found = [one for one in Mirror.all() if name and (one.id.startswith(name) or one.folder == Path(name).resolve())]
    if not found and (other := Mirror(Path(name).resolve())).label():
        return [other]
    if len({one.id for one in found}) != 1:
        what = "the start of several mirrors' ids" if found else "no mirror"
        raise InputError(f"{name!r} is {what}.", "`evoundo mirror` lists them.")
    return found


def _summary(mirror: Mirror) -> MirrorSummary:
    label = mirror.label()
    gone, note = _standing(mirror, label) if label else (False, "cannot be read")
    time = mirror.changed_at()
    changed = datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if time else None
    return MirrorSummary(
        mirror.id, str(mirror.folder), label.root if label else None, gone, note, mirror.size(), changed
    )


def _standing(mirror: Mirror, label: Label) -> tuple[bool, str]:
    root = Path(label.root)
    if (identity := Identity.read(root)) and identity.id == mirror.id:
        return False, "" if identity.folders[-1:] == (str(mirror.folder),) else "left behind when the policy moved it"
    if label.is_unmounted and not label.retired:
        return False, f"{label.mount} is not mounted"
    if label.retired:
        return True, label.retired
    if is_same_folder(root, label) and revival.is_gone(root / STORE):
        return False, "its store is gone, and the next command there brings it back"
    moved = revival.moved_nearby(root, mirror, label)
    return (False, f"moved to {moved}") if moved else (True, "")
