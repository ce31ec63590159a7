"""Tells a disaster, such as `rm -rf ./*`, from an ordinary deletion, by the journal alone.

Removals that follow one another closely are judged together, since a scan may come while the command is at work.
They are a disaster if they took the policy or the store, or most of the files that had been there for a while.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from evoundo.guard import journal
from evoundo.model import address
from evoundo.model.entry import STORE_REMOVED
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import parents
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import is_dataset, letter_of

_PAUSE = timedelta(minutes=1)  # the longest between two pieces
_RECENT = timedelta(hours=1)
_FEWEST_FILES = 5
_FEWEST_NAMES = 3  # whoever names one or two folders means them, however much they hold

_Pieces = list[JournalCommit]  # oldest first


@dataclass(frozen=True, slots=True)
class Disaster:
    ids: tuple[str, ...]  # the entries that saw it, oldest first
    reason: str
    is_sure: bool = True  # not where most of the harness stands: what went with the policy may have been meant to go


def disaster_of(store: Store, id: str) -> Disaster | None:
    """The sure disaster of which this entry is a piece: one that the guard may take back unasked."""
    if not removed_by(next(commit for commit in store.commits() if commit.entry.id == id)):
        return None
    later: _Pieces = []
    for pieces in _removals(store):
        if (found := _disaster(store, pieces, later)) and id in found.ids and found.is_sure:
            return found
        if any(piece.entry.id == id for piece in later):
            break
        later = pieces
    return None


def latest_disaster(store: Store) -> Disaster | None:
    """The newest one, with the earlier ones that the harness had not got over when it came."""
    undone = journal.undone_by(store.entries())
    found, later = None, _Pieces()
    for pieces in _removals(store):
        if found and not _leads_to(store, pieces[-1], found.ids[0]):
            break
        if one := _disaster(store, pieces, later):
            if found and undone.keys() >= set(one.ids):
                break
            found = Disaster(tuple(dict.fromkeys((*one.ids, *found.ids))), one.reason) if found else one
        later = pieces
    return found


def latest_deletion(store: Store) -> str | None:
    """The newest entry that removed a file and can still be undone."""
    undone = journal.undone_by(store.entries())
    entries = (piece.entry for pieces in _removals(store) for piece in reversed(pieces))
    return next((entry.id for entry in entries if not (entry.erased or entry.id in undone)), None)


def removed_by(commit: JournalCommit) -> list[str]:
    """The files, links and datasets that it took away: not those that were moved, or taken by git or an undo."""
    entry = commit.entry
    if entry.decision != "accepted" or entry.kind == "undo" or entry.is_from_git:
        return []
    deleted = (address.split(effect.address) for effect in entry.effects if effect.change == "deleted")
    if not (named := [path for path, place in deleted if not place]) or entry.erased:
        return named
    moved = {address.split(effect.source)[0] for effect in entry.effects if effect.source}
    before, after = commit.delta.before, commit.delta.after
    gone = [path for path, record in before.items() if letter_of(record) not in ("", "d") and not after[path]]
    return [path for path in gone if moved.isdisjoint([path, *parents(path)])] + list(entry.lost)


def files_before(store: Store, id: str) -> set[str]:
    """The paths of all but folders, just before this entry."""
    records: dict[str, str | None] = dict(store.snapshot().records)
    for commit in store.commits():
        if commit.entry.decision == "accepted":
            records.update(commit.delta.before)
        if commit.entry.id == id:
            break
    return {path for path, record in records.items() if letter_of(record) not in ("", "d")}


def _removals(store: Store) -> Iterator[_Pieces]:
    """Newest first. A pause, an undo of one of them, or an entry that mostly writes, parts them."""
    pieces: _Pieces = []
    undone: set[str] = set()  # by the entries since the one in hand, and before the oldest piece
    for commit in store.commits():
        entry = commit.entry
        undone.update(() if entry.is_take_back else entry.undoes)  # a watcher takes back while `rm` goes on
        if entry.decision != "accepted" or entry.kind == "undo":
            continue
        removed, written = removed_by(commit), _count_written(commit)
        is_piece = len(removed) > written or bool(removed and _took_the_guard(commit))
        is_near = bool(pieces) and _time(pieces[0]) - _time(commit) <= _PAUSE and entry.id not in undone
        # That command had ended, and its deletion was accepted. The wipe is a disaster without it.
        was_meant = is_near and entry.kind == "mutation" and any(map(_took_the_guard, pieces))
        if pieces and not (is_near and (is_piece or not written) and not was_meant):
            yield pieces
            pieces = []
        if removed:
            pieces, undone = [commit, *pieces], set()
        if pieces and written and not is_piece:
            yield pieces
            pieces = []
    if pieces:
        yield pieces


def _took_the_guard(commit: JournalCommit) -> bool:
    return STORE_REMOVED in commit.entry.message or POLICY_FILE in removed_by(commit)


def _count_written(commit: JournalCommit) -> int:
    """A busy database is written to whatever else goes on."""
    return sum(letter_of(record) not in ("", "d") and not is_dataset(record) for record in commit.delta.after.values())


def _disaster(store: Store, pieces: _Pieces, later: _Pieces) -> Disaster | None:
    """The `later` removals belong to it if they took all that it had left: a scan or a restore came between."""
    removed = {path for piece in pieces for path in removed_by(piece)}
    took_store = any(STORE_REMOVED in piece.entry.message for piece in pieces)
    took_most = not took_store and _is_most(store, pieces, removed)
    if not (took_store or took_most or POLICY_FILE in removed):
        return None
    files = set(filter(is_visible, files_before(store, pieces[0].entry.id)))
    rest = {path for piece in later for path in removed_by(piece)}
    if files - removed and files <= removed | rest:
        pieces, removed = pieces + later, removed | rest
    ids = tuple(piece.entry.id for piece in pieces)
    if took_store:
        return Disaster(ids, "files were removed together with the store")
    names, left = ({path.partition("/")[0] for path in paths} for paths in (files, files - removed))
    has_no_survivor = files <= {path for piece in pieces for path in piece.delta.before} and len(removed) > 1
    if took_most or has_no_survivor or (len(removed) > 1 and 2 * len(left) < len(names)):
        return Disaster(ids, "most of the harness was removed")
    return Disaster(ids, f"{POLICY_FILE} was removed", is_sure=False)


def is_visible(path: str) -> bool:
    """Whether `./*` takes it."""
    return not path.startswith((".", "@"))


def _is_most(store: Store, pieces: _Pieces, removed: set[str]) -> bool:
    """Scratch files that came and went do not count, and all of an installed package's files count as one."""
    gone = {path for piece in pieces for path, record in piece.delta.after.items() if record is None}
    if len(removed) < _FEWEST_FILES or sum(gone.isdisjoint(parents(path)) for path in gone) < _FEWEST_NAMES:
        return False
    files = files_before(store, pieces[0].entry.id)
    bundles = {path.rpartition("/")[0] for path in files if path.endswith("/pyvenv.cfg")}
    for commit in store.commits():
        if _time(pieces[0]) - _time(commit) > _RECENT:
            break
        if commit.entry.decision == "accepted" and commit.entry.kind != "undo":
            files -= {path for path, record in commit.delta.before.items() if record is None}

    def count(paths: Iterable[str]) -> int:
        return len({next((up for up in reversed([*parents(path)]) if _is_bundle(up, bundles)), path) for path in paths})

    return count(files & removed) >= max(_FEWEST_FILES, count(files - removed) + 1)


def _is_bundle(folder: str, environments: set[str]) -> bool:
    return folder in environments or folder.rpartition("/")[2] == "node_modules"


def _leads_to(store: Store, earlier: JournalCommit, id: str) -> bool:
    return datetime.fromisoformat(store.entry(id).time) - _time(earlier) <= _RECENT or (
        POLICY_FILE not in files_before(store, id)
    )


def _time(commit: JournalCommit) -> datetime:
    return datetime.fromisoformat(commit.entry.time)
