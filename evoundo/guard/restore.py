"""Put back more than one entry at once: what a disaster removed, or the whole harness as it stood at some moment."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import takewhile

from evoundo import planner
from evoundo.guard import journal
from evoundo.guard.disaster import Disaster, latest_deletion, latest_disaster
from evoundo.guard.harness import OpenHarness, located
from evoundo.guard.recovery import Recovery
from evoundo.guard.results import Restored
from evoundo.guard.rewind import check_kept, rewind
from evoundo.guard.whole_stores import check_closed, restart_notes
from evoundo.guard.writing import PreparedCommit, check_and_commit
from evoundo.live import Scan
from evoundo.live.reach import check_reach, with_staying_folders
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import RECOVERY, Entry, timestamp
from evoundo.model.errors import InputError, NoSandbox
from evoundo.model.outside import for_good, merged
from evoundo.model.policy import POLICY_FILE, parse_policy
from evoundo.model.scope import Scope
from evoundo.model.state import File, Folder, Inode
from evoundo.model.text import listed
from evoundo.model.times import doubt_on, is_after
from evoundo.resources.inodes import same
from evoundo.store import Stored
from evoundo.store.journal import JournalCommit
from evoundo.store.sightings import changed_meaning


def bring_back(
    harness: OpenHarness, disaster: Disaster | None = None, *, actor: str | None = None, dry_run: bool = False
) -> Restored:
    """Brings back what this disaster removed, or the latest one, and keeps all else. It runs no command."""

    def prepare(scan: Scan) -> PreparedCommit[Restored] | Restored:
        if not (found := disaster or latest_disaster(harness.store)):
            return _nothing(harness, "The journal shows no disaster")
        recovery = Recovery(harness, scan, found)
        change, ignored = _reaching(scan, recovery.edits)
        left = tuple(map(address.join, [*ignored, *recovery.away]))
        notes = [
            *recovery.lost,
            *_left_alone(ignored),
            *["Put that right and run `evoundo restore` again."] * bool(left),
        ]
        if not change.paths and notes:
            return Restored(
                message=f"Nothing more of what {found.ids[0]} removed can come back.", warnings=tuple(notes)
            )
        if not change.paths:
            return _nothing(harness, f"What {found.ids[0]} removed is back")
        notes = [
            *_later_deletion(harness, found),
            *recovery.notes,
            *notes,
            *restart_notes(change),
            *_never_kept(harness),
        ]
        left += tuple(recovery.on_servers)
        message = f"{RECOVERY}{listed(found.ids, 3)} removed"
        planned = Restored(None, "would-restore", message, recovery.undoes, planner.effects(change), tuple(notes))
        return (
            _shown(harness, scan, change, planned)
            if dry_run
            else _prepared(harness, scan, change, planned, actor, left)
        )

    return check_and_commit(harness, prepare, dry_run=dry_run)


def restore(harness: OpenHarness, moment: str | datetime, consent: Callable[[Restored], bool] | None) -> Restored:
    """Puts the harness as it stood after an entry or at a time. `consent` is shown the cost; without it, a dry run."""
    agreed: set[str] = set()  # the agent may write on while the person thinks, and another file is another question

    def prepare(scan: Scan) -> PreparedCommit[Restored] | Restored:
        later, words, notes = _since(harness, moment)
        check_kept(later)
        scan.check_servers(path for commit in later for path in commit.delta.before)
        past, inexact = rewind(harness.store, scan, later)
        earlier = _earlier_scope(harness, past)
        change, ignored = _reaching(scan, past, earlier)
        notes += [*inexact, *_left_alone(ignored)]
        notes += ["The policy goes back too. What only one of the two policies tracks stays as it is."] * bool(earlier)
        notes += [f"{place} was a database, of which no copy is kept." for one in later for place in one.entry.lost]
        notes += [for_good(outside)] if (outside := merged(*(one.entry.outside for one in later))) else []
        if not change.paths:
            return Restored(message=f"The harness is as it was {words} already.", warnings=tuple(notes))
        notes += [*restart_notes(change), *_failing_checks(harness, scan, change, dry_run=not consent)]
        ids = tuple(commit.entry.id for commit in later)
        message = f"restore the harness as it was {words}"
        planned = Restored(None, "would-restore", message, ids, planner.effects(change), tuple(notes))
        planned = replace(planned, given_up=tuple(commit.entry for commit in later))
        if not consent:
            return _shown(harness, scan, change, planned)
        check_closed(change, scan)
        if not (
            agreed.issuperset(change.paths) or consent(shown := harness.secrets(scan.state, change).masked(planned))
        ):
            return shown
        agreed.update(change.paths)
        return _prepared(harness, scan, change, planned)

    return check_and_commit(harness, prepare, dry_run=not consent)


def _since(harness: OpenHarness, moment: str | datetime) -> tuple[list[JournalCommit], str, list[str]]:
    """The accepted entries after that moment, newest first, its name, and what may surprise about it."""
    store, notes = harness.store, []
    if isinstance(moment, str):
        entry = store.entry(moment)
        if approval := journal.approval_of(entry, journal.since(store, entry.id)):
            notes += [f"{entry.id} reached the harness with its approval, {approval.id}."]
        elif entry.decision != "accepted":
            notes += [f"{entry.id} was {entry.decision}, so the harness of that moment does not have its change."]
        id = (approval or entry).id
        later, words = list(takewhile(lambda commit: commit.entry.id != id, store.commits())), f"after {id}"
    else:
        later = list(takewhile(lambda commit: is_after(commit.entry, moment), store.commits()))
        words = f"at {moment.isoformat(' ', 'seconds')}"
        if later and not later[-1].git.parent:
            notes += ["The journal has no entry that early, so this is the harness as the guard first saw it."]
        notes += filter(None, [doubt_on(commit.entry) for commit in later[-1:]])
    return [commit for commit in later if commit.entry.decision == "accepted"], words, notes


def _reaching(scan: Scan, wanted: Mapping[str, Inode | None], earlier: Scope | None = None) -> tuple[Change, list[str]]:
    """The change that puts these in place. What the policy ignores keeps its present value, and is listed."""
    scope = scan.scope
    if earlier:
        beyond = set(changed_meaning(wanted, scope.attachments, earlier.attachments))
        beyond |= {p for p in wanted if not earlier.tracked(p, isinstance(wanted[p] or scan.state.get(p), Folder))}
        beyond -= earlier.above_nested(wanted.keys() - beyond)
        wanted = {path: inode for path, inode in wanted.items() if path not in beyond}
    tracked = {path for path, inode in wanted.items() if not inode or scope.tracked(path, isinstance(inode, Folder))}
    tracked |= scope.above_nested(tracked).intersection(wanted)
    ignored = [path for path in sorted(wanted.keys() - tracked) if not isinstance(wanted[path], Folder)]
    now = scan.state.load(tracked, scan.read_image)
    target = now.edit({path: wanted[path] for path in tracked})
    for one in filter(None, (scope, earlier)):
        target = planner.with_ignored_from(target, now, tracked & {*now}, one)
    target = target.edit({path: now.get(path) for path in tracked if same(now.get(path), target.get(path))})
    check_reach(scan, change := with_staying_folders(scan, Change(now, target)))
    return change, ignored


def _earlier_scope(harness: OpenHarness, past: Mapping[str, Inode | None]) -> Scope | None:
    """That of the policy which comes back, if it tracks other things. No undo of the restore could reach past it."""
    with suppress(InputError):
        if isinstance(file := past.get(POLICY_FILE), File):
            then, now = located(parse_policy(file.content.read()), str(harness.root)).harness, harness.policy.harness
            return Scope(then) if (then.ignore, then.attachments) != (now.ignore, now.attachments) else None
    return None


def _left_alone(ignored: list[str]) -> list[str]:
    return [f"Left alone, since the policy ignored them when this began: {listed(ignored, 5)}."] * bool(ignored)


def _failing_checks(harness: OpenHarness, scan: Scan, change: Change, *, dry_run: bool) -> list[str]:
    """The person asked for that very state, so a fault in it is told and stops nothing."""
    from evoundo.verify import rehearse

    try:
        with harness.sandbox(scan, dry_run=dry_run) as sandbox:
            rehearsal = rehearse(change, [change.reversed()], (), policy=harness.policy, sandbox=sandbox)
    except NoSandbox:
        return ["No sandbox works here, so no check was run."]
    return [*(f"{obstacle}." for obstacle in rehearsal.obstacles), *rehearsal.warnings]


def _later_deletion(harness: OpenHarness, disaster: Disaster) -> Iterator[str]:
    """The person may mean a later, smaller deletion."""
    id = latest_deletion(harness.store)
    if (
        id
        and id not in disaster.ids
        and any(entry.id == id for entry in journal.since(harness.store, disaster.ids[-1]))
    ):
        day = harness.store.entry(disaster.ids[0]).time[:10]
        yield f"That removal was made by {day}. A later deletion, {id}, stays until you undo it."


def _never_kept(harness: OpenHarness) -> list[str]:
    patterns = [pattern for pattern in harness.policy.harness.ignore if pattern[:1] != "!" and "#" not in pattern]
    kinds = [f"ignored files ({listed(patterns, 4)})"] * bool(patterns)
    kinds += ["`.git`, if there was one"] * (not os.path.lexists(harness.root / ".git"))
    return [f"Not brought back, since the guard keeps no copy: {' and '.join(kinds)}."] * bool(kinds)


def _nothing(harness: OpenHarness, why: str) -> Restored:
    id = latest_deletion(harness.store)
    hints = (f"The latest deletion is {id}. To take it back: evoundo undo {id}",) if id else ()
    return Restored(message=f"{why}, so there is nothing to bring back.", warnings=hints)


def _shown(harness: OpenHarness, scan: Scan, change: Change, planned: Restored) -> Restored:
    secrets = harness.secrets(scan.state, change)
    return replace(secrets.masked(planned), diff=planner.diff(change, secrets))


def _prepared(
    harness: OpenHarness,
    scan: Scan,
    change: Change,
    planned: Restored,
    actor: str | None = None,
    left: tuple[str, ...] = (),
) -> PreparedCommit[Restored]:
    plan, secrets = planner.plan(change), harness.secrets(scan.state, change)

    def commit(now: Scan, _notes: tuple[str, ...]) -> Restored:
        entry = Entry(harness.store.new_id(), "undo", timestamp(), "accepted", planned.message, planned.effects)
        entry = replace(entry, plan=plan, undoes=planned.undoes, left=left, actor=actor)
        # Not `harness.commit`, which would tell it as a change taken back. The watcher tells of the disaster.
        harness.live.commit(now, [Stored(harness.signed(entry), change)])
        return secrets.masked(replace(planned, id=entry.id, outcome="restored"))

    return PreparedCommit(commit, change.paths, planned.undoes)
