"""`gc` and `forget`: first say which undos would be given up, then erase exactly those.

An entry keeps all of its content or none, so an undo that is not listed never loses anything.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from evoundo.guard import journal
from evoundo.guard.disaster import latest_disaster
from evoundo.guard.enforced import commits_since, read_enforced
from evoundo.guard.harness import OpenHarness
from evoundo.guard.mirrors import unerased
from evoundo.guard.notify.outbox import discard_notices
from evoundo.guard.results import CHECKS_FILE, HARNESS, RUN_FILE, Consent, Erasure, RemainingCopy
from evoundo.live import Scan
from evoundo.live.copy_upkeep import compact
from evoundo.live.intent import Intent
from evoundo.model import address
from evoundo.model.change import Effect
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError, MachineError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.secrets import Secrets
from evoundo.model.state import parents
from evoundo.store import disk, sweep
from evoundo.store.journal import JournalCommit
from evoundo.store.marks import owe_erasure
from evoundo.store.records import Records, blobs_in, is_dataset

_AUDIT_FILES = "audit.duckdb*"  # an audit of the journal quotes its diffs
_STILL_FULL = (
    "The disk still has no room for the latest edits. `evoundo gc --older-than 0` gives up every undo, and `ignore` "
    "leaves a large file out of the store."
)
_STILL_THERE = "The store's copy of {} keeps the rows that it has now."
_VACUUM = (
    " Run VACUUM on that database: until then its own file may hold deleted rows, which would get into the copy again."
)


def gc(
    harness: OpenHarness, consent: Consent, older_than: timedelta | None = None, *, rejected: bool = False
) -> Erasure:
    """Erases what no entry needs. Only on request does it give up rejected changes, or any of a certain age."""
    scan = harness.look(or_last=True)
    entries = list(harness.store.entries())
    waiting = {entry.id for entry in journal.waiting(entries)}
    approved = {entry.resolves for entry in entries if entry.decision == "accepted"}
    now = datetime.now(UTC)

    def is_given_up(commit: JournalCommit) -> bool:
        entry = commit.entry
        is_old = older_than is not None and now - datetime.fromisoformat(entry.time) >= older_than
        if entry.decision == "accepted" or entry.id in approved:
            return is_old
        return (rejected or is_old) and entry.id not in waiting and any(commit.delta.parts())

    commits = [
        commit for commit in harness.store.commits(scan.snapshot) if not commit.entry.erased and is_given_up(commit)
    ]
    _spare_a_wipe(harness, scan, commits)
    _spare_the_unjudged(harness, commits)
    return _erase(harness, commits, (), consent, forgetting=False)


def forget(harness: OpenHarness, name: str, consent: Consent, *, folder: str = "") -> Erasure:
    """`name` is an id, or a path relative to `folder` of the harness."""
    scan = harness.look(or_last=True)
    commits = list(harness.store.commits(scan.snapshot))
    path = _path_of(harness, folder, name)
    is_path = any(_is_at(known, {path}) for known in _known_paths(scan, commits)) or os.path.lexists(
        scan.real_path(path)
    )
    ids = [commit.entry.id for commit in commits if commit.entry.id.startswith(name)]
    if is_path and ids and name not in ids:
        raise InputError(f"{name!r} is both a path and the start of an id.", f"Give ./{name}, or the whole id.")
    if not (is_path or ids):
        raise InputError(
            f"{name!r} is neither an entry nor a path that the journal knows.",
            "`evoundo log` lists both. `evoundo gc` erases whatever no entry needs.",
        )
    chosen, blobs = _of_entry(scan, commits, harness.store.entry(name).id) if ids else _of_path(scan, commits, path)
    _spare_a_wipe(harness, scan, chosen)
    _spare_the_unjudged(harness, chosen)
    names = _names_of({path} if not ids else {held for commit in chosen for held in _paths_in(commit)}, commits)
    datasets = [held for held in scan.snapshot.copies if _is_at(held, names)]
    stays = _remaining_copies(scan, commits, chosen, blobs)
    return _erase(harness, chosen, stays, consent, forgetting=True, blobs=blobs, datasets=datasets)


def _spare_a_wipe(harness: OpenHarness, scan: Scan, commits: list[JournalCommit]) -> None:
    """Until a wiped harness is restored, the entry that removed its files has their only copy."""
    disaster = latest_disaster(harness.store) if commits and POLICY_FILE not in scan.state else None
    for commit in commits:
        if disaster and disaster.is_sure and commit.entry.id in disaster.ids and not commit.entry.erased:
            raise InputError(
                f"This would erase {commit.entry.id}, which has the only copy of the files that were wiped.",
                "Run `evoundo restore` first. `evoundo deinit --erase` gives up the whole harness.",
            )


def _spare_the_unjudged(harness: OpenHarness, commits: list[JournalCommit]) -> None:
    """`watch --enforce` can take back only what the journal still has."""
    enforced = read_enforced(harness.store.folder)
    unjudged = {one.id for one in commits_since(harness.store, enforced.judged) or ()} if enforced else set()
    for commit in commits:
        # A full disk stops the watcher, and `gc` is the way on. So only an edit of a guarded file must wait for it.
        if (
            commit.id in unjudged
            and commit.entry.kind == "outside"
            and any(
                harness.scope.guarded(path) and not is_dataset(record) for path, record in commit.delta.after.items()
            )
        ):
            raise InputError(
                f"This would erase {commit.entry.id}, which touches a guarded file and has not been wholly judged.",
                "Let `evoundo watch --enforce` judge it first, or end enforcing with `evoundo watch --stop-enforcing`.",
            )


def _spare_waiting_rows(harness: OpenHarness) -> None:
    for file in harness.store.folder.glob(f"{disk.POSTPONED}-*"):
        for edit in Intent.read(file).edits:
            raise MachineError(
                f"{edit.path} still lacks its part of a commit, which this could erase. Nothing was erased.",
                f"Bring it back first, or attach it again. If it is gone for good, delete {file}.",
            )


def _of_path(scan: Scan, commits: list[JournalCommit], path: str) -> tuple[list[JournalCommit], set[str]]:
    """Every entry that holds or quotes a version of the path, under any name that it has had."""
    names = _names_of({path}, commits)
    found = [
        commit
        for commit in commits
        if any(_is_at(held, names) for held in _paths_in(commit))
        or (commit.entry.verdict and any(_is_at(_file(f.address), names) for f in commit.entry.verdict.findings))
    ]
    parts = [scan.snapshot.records, *(part for commit in found for part in commit.delta.parts())]
    return _with_answers(found, commits), _blobs_at(names, parts)


def _of_entry(scan: Scan, commits: list[JournalCommit], id: str) -> tuple[list[JournalCommit], set[str]]:
    """The entry, and the others that hold what it wrote or deleted. What it only replaced belongs to earlier ones."""
    commit = next(commit for commit in commits if commit.entry.id == id)
    before, after = commit.delta.before, commit.delta.after
    own = {path: after[path] or before[path] for path in after if commit.entry.decision == "accepted" or after[path]}
    names = _names_of(set(own), commits)
    only_its_own = blobs_in(own.values()) - blobs_in(scan.snapshot.records.values())
    found = [
        other
        for other in commits
        if other is commit
        or other.entry.id == commit.entry.resolves
        or (commit.entry.decision == "accepted" and only_its_own & _blobs_at(names, other.delta.parts()))
        or (commit.entry.decision == "accepted" and _shares_rows(commit, other, names))
    ]
    return _with_answers(found, commits), commit.delta.blobs()


def _shares_rows(commit: JournalCommit, other: JournalCommit, names: set[str]) -> bool:
    """Two entries hold one row in contents that differ, so here the addresses decide. A move changes their path."""

    def places(one: JournalCommit) -> list[str]:
        sides = one.delta.before, one.delta.after
        paths = {path for side in sides for path, record in side.items() if is_dataset(record) and _is_at(path, names)}
        found = (address.split(place) for place in journal.addresses(one.entry) if paths)
        return [address.join("rows", place) for path, place in found if any(_is_at(held, {path}) for held in paths)]

    own = places(commit)
    return bool(own) and any(address.overlap(one, theirs) for theirs in places(other) for one in own)


def _with_answers(found: list[JournalCommit], commits: list[JournalCommit]) -> list[JournalCommit]:
    """An entry's undo, approval or rejection repeats its content and its message."""
    ids = {commit.entry.id for commit in found}
    for commit in reversed(commits):
        if ids.intersection([*commit.entry.undoes, commit.entry.resolves]):
            ids.add(commit.entry.id)
    return [commit for commit in commits if commit.entry.id in ids]


def _remaining_copies(
    scan: Scan, commits: list[JournalCommit], chosen: list[JournalCommit], blobs: set[str]
) -> tuple[RemainingCopy, ...]:
    gone = {commit.id for commit in chosen}
    holders: list[tuple[str, Records]] = [(HARNESS, scan.snapshot.records)]
    holders += [(commit.entry.id, part) for commit in commits if commit.id not in gone for part in commit.delta.parts()]
    found = (
        RemainingCopy(path, holder)
        for holder, part in holders
        for path, record in part.items()
        if record and " 0 " not in record and blobs_in([record]) & blobs
    )
    return tuple(dict.fromkeys(found))


def _erase(
    harness: OpenHarness,
    commits: list[JournalCommit],
    stays: tuple[RemainingCopy, ...],
    consent: Consent,
    *,
    forgetting: bool,
    blobs: Collection[str] = (),
    datasets: Sequence[str] = (),
) -> Erasure:
    """`blobs` are what is to be forgotten, and `datasets` those whose copies may hold it in their free space."""
    secrets = Secrets(harness.scope)
    with suppress(MachineError):  # erasing must work on damaged content: it is the way to be rid of that
        secrets = harness.past_secrets(harness.store.snapshot().state)
    gives_up = forgetting or bool(commits)
    files = sorted(harness.store.folder.glob(_AUDIT_FILES)) if gives_up else []
    files = [path for path in files if path.is_file()]
    files += harness.store.folder.glob(RUN_FILE) if forgetting else ()
    files += sorted(harness.store.folder.glob("calls/*")) if forgetting else ()  # a hook's copies of settings
    names = tuple(str(path.relative_to(harness.root)) for path in files)
    erasure = secrets.masked(Erasure(tuple(commit.entry for commit in reversed(commits)), stays, names))
    erasure = replace(erasure, mirrors=harness.live.mirror.earlier if gives_up else ())
    if not consent(erasure):
        return erasure
    warnings = [_STILL_THERE.format(one) + _VACUUM * (not harness.scope.attachments.server_at(one)) for one in datasets]
    with harness.live.locked(harness.scope, reread=not forgetting, or_last=True) as scan:
        now = {commit.entry.id: commit.entry.effects for commit in harness.store.commits()}
        if any(now.get(commit.entry.id) != commit.entry.effects for commit in commits):
            raise InputError("A hook has divided one of these entries meanwhile.", "Nothing was erased. Run it again.")
        _spare_waiting_rows(harness)
        size = sweep.size_of(harness.store)
        owe_erasure(harness.store.folder, gives_up=gives_up)
        discard_notices(harness.root, {commit.entry.id for commit in commits} if forgetting else ())
        for path in (*files, harness.store.folder / CHECKS_FILE):
            path.unlink(missing_ok=True)
        remains = {commit.entry.id: _without_content(commit.entry, forgetting, secrets) for commit in commits}
        try:
            sweep.erase(harness.store, remains, harness.live.mirror_stores())
        except sweep.StillPacked as error:
            if gives_up:
                raise
            warnings.append(f"{error.message} {error.hint}")
        compact(harness.store, datasets)
        freed = max(0, size - sweep.size_of(harness.store))
    if scan.is_behind and harness.look(or_last=True).is_behind:
        warnings.append(_STILL_FULL)
    warnings += unerased(harness, erasure.mirrors, blobs)
    return replace(erasure, erased=True, freed=freed, warnings=tuple(warnings))


def _without_content(entry: Entry, forgetting: bool, secrets: Secrets) -> Entry:
    """The journal still says who changed which files when. Commands, findings and places in files may quote content."""
    message = "(forgotten)" if forgetting else secrets.mask(entry.message)
    effects = dict.fromkeys(
        Effect(journal.file_address(effect.address), "modified") if "#" in effect.address else effect
        for effect in entry.effects
    )
    decision = "rejected" if entry.decision == "held" else entry.decision
    verdict = entry.verdict and replace(entry.verdict, message=message, decision=decision, findings=(), not_checked=())
    return Entry(
        *(entry.id, entry.kind, entry.time, decision, message, tuple(effects), verdict),
        undoes=entry.undoes,
        left=tuple(dict.fromkeys(map(journal.file_address, entry.left))),  # so that the rest can still be undone
        parts=tuple((id, tuple(one for one in places if "#" not in one)) for id, places in entry.parts),
        resolves=entry.resolves,
        outside=entry.outside,
        actor=entry.actor,
        session=entry.session,
        microsecond=entry.microsecond,
    )


def _path_of(harness: OpenHarness, folder: str, name: str) -> str:
    if not name:
        raise InputError("Nothing was named to forget.", "Give an entry's id, or a path.")
    full = os.path.normpath(harness.root / folder / name)
    if full == str(harness.root):
        raise InputError(f"{name!r} is the whole harness.", "`evoundo gc --older-than 0` gives up every undo.")
    if name.startswith("@") and not os.path.lexists(full):
        return address.checked_path(name)  # an attachment has the same address from every folder
    inside = os.path.relpath(full, harness.root)
    attached = harness.address_of(full)
    return address.checked_path(inside if attached == full or inside in harness.store.snapshot().records else attached)


def _names_of(paths: set[str], commits: list[JournalCommit]) -> set[str]:
    """These paths, and those that they were moved from or to."""
    moves = [(_file(e.source), _file(e.address)) for commit in commits for e in commit.entry.effects if e.source]
    names = set(paths)
    # Each direction in the order of time, so that a folder moved into itself cannot make names without end.
    for old, new in [*reversed(moves), *(move[::-1] for move in moves)]:
        names |= {new + name[len(old) :] for name in names if _is_at(name, {old})}
        names |= {new} if _is_at(old, names) else set()
    return names


def _known_paths(scan: Scan, commits: list[JournalCommit]) -> Iterator[str]:
    yield from scan.snapshot.listing
    for commit in commits:
        yield from _paths_in(commit)


def _paths_in(commit: JournalCommit) -> list[str]:
    """An erased entry has only its effects left."""
    return [*commit.delta.before, *commit.delta.untracked, *map(_file, journal.addresses(commit.entry))]


def _blobs_at(names: set[str], parts: Iterable[Records]) -> set[str]:
    return blobs_in(record for part in parts for path, record in part.items() if _is_at(path, names))


def _is_at(path: str, names: set[str]) -> bool:
    return path in names or not names.isdisjoint(parents(path))


def _file(place: str) -> str:
    return address.split(place)[0]
