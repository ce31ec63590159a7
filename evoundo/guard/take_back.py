"""Takes the refused parts of outside edits out of the harness, and keeps them for `approve`, in one commit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.commit import entry_of
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_rows import is_large
from evoundo.guard.whole_stores import databases_of, with_whole_databases
from evoundo.live import Moved, Scan
from evoundo.live.reach import with_staying_folders
from evoundo.model import address
from evoundo.model.change import Change, Effect, OnConflict, Outcome
from evoundo.model.entry import AGAIN, TAKE_BACK, Entry, timestamp
from evoundo.model.proposal import Proposal
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Excerpt, Image, State, Unread, parents
from evoundo.model.text import listed
from evoundo.resources.inodes import same
from evoundo.resources.table import excerpt_of
from evoundo.store import Stored
from evoundo.verify import Verification, said_in_advance
from evoundo.verify.checks import unparsable

_RECENT = 200  # entries among which the same refusal is looked for
_NAMED = 3
_TRIES = 4


@dataclass(frozen=True, slots=True)
class TakenBack:
    undo: Entry
    kept: list[Entry]  # the held or rejected entry of each part. For a repeated one it is the earlier entry.


def take_back(
    harness: OpenHarness,
    entries: Sequence[Entry],
    change: Change,
    refused: Sequence[Verification],
    proposal: Proposal,
    *,
    on_conflict: OnConflict = "force",
    permit: Callable[[Scan], None] | None = None,
) -> TakenBack | None:
    """`change` is the sum of `entries`, and `refused` is as `sort_parts` gives it. None if those parts are gone.

    No check runs, since what stays has been judged. Later edits stay where they can. One that has to go is in the kept
    entry. `permit` sees the harness under the lock, and raises if it is too late. Raises Moved if writes never end.
    """
    refused = [said_in_advance(part, harness.policy) for part in refused]
    paths = sorted({path for part in refused for path in part.change.paths})
    staying = refused[0].change.before
    back = Change(change.after, change.after.edit({path: staying.get(path) for path in paths}))
    # The commit finds out whether these rows still stand as they were judged.
    excerpts = {path: inode for path in paths if isinstance(inode := change.after.get(path), Excerpt)}
    databases = databases_of(back).values()
    paths = sorted({*paths, *databases})

    def worked_out(scan: Scan) -> tuple[TakenBack, list[Stored]] | None:
        now = scan.state.edit({path: excerpts[path] for path in excerpts if path not in databases})
        now = now.load(paths, scan.read_image)
        whole = with_whole_databases(back.reversed(), entries, harness.store, scan).reversed()
        result, overwritten = _merged(harness, whole, now, on_conflict)
        if not (undone := with_staying_folders(scan, Change(now, result))).paths:
            return None
        secrets = harness.secrets(scan.state, undone, change)
        kept, records = [], []
        for part in _with_later_writes(refused, undone, overwritten):
            if not (entry := _kept_already(harness, part)):
                message = proposal.message or f"outside edit of {_names(part.change)}"
                verdict = secrets.masked(replace(part.verdict, id=harness.store.new_id(), message=message))
                entry = entry_of(verdict, proposal, part)
                records.append(Stored(entry, _cut(part.change)))
            kept.append(entry)
        undo = _undo_entry(harness, entries, undone, Change(change.before, staying), kept)
        undo = replace(undo, message=secrets.mask(undo.message if records else AGAIN + undo.message))
        return TakenBack(undo, kept), [Stored(undo, undone), *records]

    # Under the lock the agent has the least time to write again. But a large dataset would keep everyone waiting.
    for _ in range(_TRIES):
        earlier = harness.look() if any(isinstance(staying.get(path), Dataset) for path in paths) else None
        earlier = earlier if earlier and any(is_large(earlier, path) for path in paths) else None
        work = worked_out(earlier) if earlier else None
        with harness.live.locked(harness.scope, writing=paths) as scan:
            if permit:
                permit(scan)
            if not (work := work if earlier else worked_out(scan)):
                return None
            with suppress(Moved):  # the agent wrote between the scan and the swap
                harness.commit(replace(scan, images=earlier.images) if earlier else scan, work[1])
                return work[0]
    raise Moved(f"{_names(back)} is being written all the time.")


def _merged(harness: OpenHarness, back: Change, now: State, on_conflict: OnConflict) -> tuple[State, set[str]]:
    """The harness without the refused parts, and the paths at which that overwrites a later edit."""
    moved = [path for path in back.paths if now.get(path) != back.before.get(path)]
    if not (moved or planner.vector_stores(back)) and not any(
        path not in back.before for path in back.before.differing(now)
    ):
        return now.edit({path: back.after.get(path) for path in back.paths}), set()
    outcome = reverted(back.reversed(), now, on_conflict, harness.scope)
    # A file that does not parse is merged by lines, which may leave it broken.
    merged = Change(back.after, back.after.edit({path: outcome.state.get(path) for path in moved}))
    whole = {path: back.after.get(path) for path, _ in unparsable(merged, harness.policy) if path in moved}
    forced = outcome.conflicts if on_conflict == "force" else ()
    return outcome.state.edit(whole), {*whole, *(address.split(found.address)[0] for found in forced)}


def reverted(change: Change, now: State, on_conflict: OnConflict, scope: Scope | None = None) -> Outcome:
    return planner.revert(planner.plan(change), change, now, on_conflict, scope=scope) if change.paths else Outcome(now)


def _with_later_writes(
    refused: Sequence[Verification], undone: Change, overwritten: Collection[str]
) -> Iterator[Verification]:
    """Where both parts have the file, the rejected one takes the later edit, so that `approve` lets in no more than
    was held."""
    left = set(overwritten).intersection(undone.paths)
    for part in sorted(refused, key=lambda part: part.verdict.decision == "held"):
        own = left if len(refused) == 1 else left.intersection(part.change.paths)
        stores = planner.vector_stores(part.change)
        if own := own | {
            path for path in undone.paths if address.bundle_of(path, undone.before, undone.after) in stores
        }:
            sides = zip((part.change.before, part.change.after), (undone.after, undone.before), strict=True)
            change = Change(*(side.edit({path: later.get(path) for path in own}) for side, later in sides))
            part, left = with_change(part, change), left - own
        yield part


def with_change(part: Verification, change: Change) -> Verification:
    """The same refusal, of a change that has grown or shrunk."""
    return replace(part, change=change, plan=None, verdict=replace(part.verdict, effects=planner.effects(change)))


def _kept_already(harness: OpenHarness, part: Verification) -> Entry | None:
    """An agent that tries the same thing in a loop must not fill the review. What a person has rejected stays so."""
    effects, approved, dropped = part.verdict.effects, set[str | None](), set[str | None]()
    for entry in islice(harness.store.entries(), _RECENT):
        (approved if entry.decision == "accepted" else dropped).add(entry.resolves)
        is_alike = entry.decision == part.verdict.decision and entry.effects == effects
        if is_alike and entry.id not in approved and not entry.erased and _ends_alike(harness, entry, part.change):
            return replace(entry, decision="rejected") if entry.id in dropped else entry
    return None


def _ends_alike(harness: OpenHarness, entry: Entry, change: Change) -> bool:
    """The files may differ elsewhere, by good edits that came between."""
    kept = harness.store.load(entry.id).change
    if any(isinstance(change.after.get(path), Dataset) for path in change.paths):
        change = _cut(change)
    elif kept.paths == change.paths and any(kept.before.get(p) != change.before.get(p) for p in kept.paths):
        outcome = planner.rebase(kept, change.before)
        kept = kept if outcome.conflicts else Change(change.before, outcome.state)
    return kept.paths == change.paths and all(same(kept.after.get(p), change.after.get(p)) for p in kept.paths)


def _cut(change: Change) -> Change:
    """With only the rows that differ, also where it is a part of a change of which only excerpts are known."""
    before, after = (
        side.edit(
            {p: Image(it.kind, it.content, it.mode) for p in change.paths if isinstance(it := side.get(p), Excerpt)}
        )
        for side in (change.before, change.after)
    )
    return Change(before, after).with_datasets(Excerpt, excerpt_of)


def _undo_entry(
    harness: OpenHarness, entries: Sequence[Entry], undone: Change, staying: Change, kept: Sequence[Entry]
) -> Entry:
    effects = planner.effects(undone)
    own = _responsible(entries, undone, effects) or entries
    touched = {file for entry in own for file in journal.files(entry)}
    # A dataset that nobody had to read is in neither change, and all that was written to it stays.
    standing = {file for entry in own for file in journal.files(entry) - _taken_back_of(harness, entry)}
    unread = (file for file in standing if isinstance(undone.after.get(address.split(file)[0]), Unread))
    left = {*_among(touched, staying.file_paths), *unread}
    fates = " and ".join(f"{entry.decision} as {entry.id}" for entry in kept)
    message = f"{TAKE_BACK}{_names(undone)}, {fates}"
    entry = Entry(harness.store.new_id(), "undo", timestamp(), "accepted", message, effects)
    undoes = tuple(one.id for one in own)
    return replace(entry, plan=planner.plan(undone), undoes=undoes, left=tuple(sorted(left)), actor="evoundo")


def _taken_back_of(harness: OpenHarness, entry: Entry) -> set[str]:
    """The files in which an earlier take-back has left nothing of it."""
    undos = (one for one in journal.since(harness.store, entry.id) if one.is_take_back and entry.id in one.undoes)
    return {file for undo in undos for file in journal.files(undo).difference(undo.left)}


def _responsible(entries: Sequence[Entry], undone: Change, effects: Sequence[Effect]) -> list[Entry]:
    """Those that wrote the places which are put back. Where lines have shifted, all that wrote the file."""
    places = defaultdict(list)
    for effect in effects:
        places[journal.file_address(effect.address)].append(effect.address)
    writers, sure = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for entry in entries:
        for place in journal.addresses(entry):
            writers[file := journal.file_address(place)].add(entry.id)
            if entry.id not in sure[file] and any(address.overlap(place, one) for one in places[file]):
                sure[file].add(entry.id)
    ids = {id for file in _among(writers.keys(), undone.paths) for id in sure[file] or writers[file]}
    return [entry for entry in entries if entry.id in ids]


def _names(change: Change) -> str:
    paths = change.file_paths or change.paths
    return listed([*{planner.vector_store_of(p, change.before, change.after) or p: None for p in paths}], _NAMED)


def _among(files: Set[str], paths: Sequence[str]) -> Set[str]:
    """One address may stand for a whole folder."""
    return files & {address.join(step) for path in paths for step in (path, *parents(path))}
