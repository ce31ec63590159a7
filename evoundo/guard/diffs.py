"""What some entries changed, taken together."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.entry_parts import cut
from evoundo.guard.harness import OpenHarness
from evoundo.guard.later_rows import is_large
from evoundo.guard.listing import EntryFilter, is_meant, names_by_entry
from evoundo.guard.overview import look, unread_rows
from evoundo.guard.results import Diff
from evoundo.guard.rewind import rewind
from evoundo.live import Scan
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.secrets import MASK
from evoundo.model.state import Excerpt
from evoundo.model.text import listed
from evoundo.model.times import doubt_on
from evoundo.store import Store
from evoundo.store.journal import JournalCommit
from evoundo.store.records import inodes_of, is_dataset

_NAMED = 5


def diff(harness: OpenHarness, id: str | None, wanted: EntryFilter) -> Diff:
    if (id is None) == (wanted.session is None and wanted.since is None):
        what = "No entry was named." if id is None else "An id does not go with a session or a time."
        raise InputError(what, "Give either an id, or a session or a time, as in `evoundo diff --since 2h`.")
    scan, store = look(harness), harness.store
    wanted = replace(wanted, addresses=[*map(harness.address_of, wanted.addresses)])
    commits = list(store.commits(scan.snapshot))[::-1]
    entries = [commit.entry for commit in commits]
    if id is None:
        chosen = [entry for entry in wanted.apply(entries) if entry.decision == "accepted"]
        # Entries at other addresses are summed too, or they would cut a file's diff into steps.
        span = replace(wanted, addresses=()).apply(entries) if chosen else ()
        changes, notes = _net_changes(store, scan, commits, {entry.id for entry in span})
        notes += filter(None, [doubt_on(chosen[0]) if chosen and wanted.since else None])
    else:
        chosen, changes = [entry := store.entry(id)], [store.load(id).change]
        notes = [f"{entry.id} was {entry.decision}, and did not change the harness."] * (entry.decision != "accepted")
    secrets = harness.past_secrets(scan.state, *changes)
    changes = [planner.tracked_part(change, harness.scope) for change in changes]
    if names := names_by_entry(entries, wanted.addresses):
        changes = [_narrowed(change, {name for one in chosen for name in names[one.id]}) for change in changes]
    counts = Counter(path for change in changes for path in change.file_paths)
    if split := [address.join(path) for path, count in counts.items() if count > 1]:
        notes.append(f"Shown in several steps, oldest first, and not as their sum: {listed(split, _NAMED)}.")
    if lost := [place for entry in chosen for place in entry.lost]:
        notes.append(f"The store has no copy of {listed(lost, _NAMED)}, so the deletion is not shown.")
    text = "".join(planner.git_diff(change, secrets) for change in changes)
    if MASK in text:
        notes.append("Secrets are masked, so do not apply this as a patch. `evoundo undo` has the real text.")
    effects = tuple(dict.fromkeys(effect for change in changes for effect in planner.effects(change)))
    return Diff(tuple(entry.id for entry in chosen), secrets.masked(effects), text, secrets.masked(tuple(notes)))


def _net_changes(
    store: Store, scan: Scan, commits: Sequence[JournalCommit], ids: Collection[str]
) -> tuple[list[Change], list[str]]:
    """One change, unless other entries wrote to the same files in between. `commits` are oldest first."""
    start = next((number for number, commit in enumerate(commits) if commit.entry.id in ids), len(commits))
    commits = [commit for commit in commits[start:] if commit.entry.decision == "accepted"]
    own = [commit for commit in commits if commit.entry.id in ids]
    # The journal has only the rows that each entry changed, so their sum comes from rewinding the dataset.
    others = {path for one in commits if one.entry.id not in ids or one.entry.erased for path in _paths(one)}
    edits = Counter(path for one in own for path in one.delta.before if one.delta.edits_rows_of(path))
    summed = {path for path, count in edits.items() if count > 1 and not is_large(scan, path)} - others
    then, notes = rewind(store, scan, own[::-1], summed)
    now = scan.state.load(then, scan.read_image)
    changes = [_sum(store, part, then.keys()) for part in _parts(commits, ids, then.keys())]
    changes += [Change(now.edit(then), now)] * bool(then)
    if erased := [commit.entry.id for commit in own if commit.entry.erased]:
        notes.append(f"Left out, since `gc` or `forget` erased their content: {listed(erased, _NAMED)}.")
    return changes, [*notes, *unread_rows(scan)]


def _parts(commits: Sequence[JournalCommit], ids: Collection[str], apart: Collection[str]) -> list[list[JournalCommit]]:
    """The chosen commits, in groups within which each file went straight from one commit to the next."""
    parts: dict[int, list[JournalCommit]] = defaultdict(list)
    last: dict[str, int] = {}  # for each path, the group that wrote it last
    free: dict[str, int] = {}  # and the first that may write it again
    for commit in commits:
        paths = _paths(commit).difference(apart)
        if commit.entry.id not in ids or commit.entry.erased:
            free |= {path: last[path] + 1 for path in paths if path in last}
        elif paths:
            # A group is a diff, so a file's commits must be adjacent in it, and its groups must be in order.
            number = max(free.get(path, 0) for path in paths)
            parts[number].append(commit)
            last |= dict.fromkeys(paths, number)
            free |= {path: number + is_dataset(commit.delta.after[path]) for path in paths}
    return [parts[number] for number in sorted(parts)]


def _sum(store: Store, commits: Sequence[JournalCommit], apart: Collection[str]) -> Change:
    old = {path: record for one in commits[::-1] for path, record in one.delta.before.items() if path not in apart}
    new = {path: record for one in commits for path, record in one.delta.after.items() if path not in apart}
    before = store.load(commits[0].entry.id).change.before.edit(inodes_of(old, store.objects))
    after = before.edit(inodes_of(new, store.objects))
    # What others took out of a folder before these entries removed it is no part of the change.
    change = Change(before.edit({path: None for path in before.differing(after) if path not in new}), after)
    return change.with_datasets(Excerpt, lambda _, one, other: (one, other))


def _narrowed(change: Change, patterns: Collection[str]) -> Change:
    """The part of a change that is at these addresses. A file that cannot be cut so is kept whole."""
    files = [*map(journal.file_address, patterns)]
    paths = [path for path in change.paths if any(address.names(file, address.join(path)) for file in files)]
    change = Change(change.before, change.before.edit({path: change.after.get(path) for path in paths}))
    effects = planner.effects(change)
    meant = [one.address for one in effects if "#" not in one.address or is_meant(one.address, patterns)]
    with suppress(InputError):
        if len(meant) < len(effects):
            return cut(Entry("", "outside", "", effects=effects), change, (), meant)[1]
    return change


def _paths(commit: JournalCommit) -> set[str]:
    """Of an erased entry only the addresses are left."""
    return {*commit.delta.before, *(address.split(place)[0] for place in journal.addresses(commit.entry))}
