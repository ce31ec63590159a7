"""Keeps a wrapped run whose guard is killed or finds no room. The next command journals it as held."""

from __future__ import annotations

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from evoundo import planner
from evoundo.guard import run_folders
from evoundo.guard.commit import entry_of
from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.live.identity import Identity, is_held_by_another, stands_at
from evoundo.live.mirroring import tell
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry, timestamp
from evoundo.model.errors import EvoUndoError, MachineError, machine_error
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import File, State
from evoundo.model.state_folder import run_holders
from evoundo.model.text import listed
from evoundo.model.verdict import CUT_SHORT, Finding, Verdict
from evoundo.sandbox import kept
from evoundo.store import Stored, disk
from evoundo.store.records import Listing
from evoundo.verify import Verification
from evoundo.verify.policy import PolicyCheck

_VERSION = 1
_RECORD, _LISTING = "run.json", "listing"
_ROOM = 1 << 20  # bytes, besides the listing
_ORPHAN_AGE = 30 * 24 * 3600  # seconds for which a run outlasts its harness
_UNSEEN = "What the agent did outside the harness: the record of that ended with the guard."
_told: set[Path] = set()


@dataclass(frozen=True, slots=True)
class _Record:
    root: str
    started: str
    scanned: int
    seed: int  # each verdict on the run has it, which shows that the journal has the run
    attachments: dict[str, str]  # where each stood
    run: str
    message: str
    session: str | None
    actor: str | None
    version: int = _VERSION


@contextmanager
def keeping(harness: OpenHarness, scan: Scan, proposal: Proposal, seed: int) -> Iterator[str | None]:
    """Yields the folder for `Command.kept_in`, or None if there is no place for one. The block journals the run.

    If it fails, the run is journalled here if that can be done, and the error says where the run is.
    """
    places = {one.top: one.real for one in harness.scope.attachments}
    names = proposal.run or "", proposal.message, proposal.session, proposal.actor
    record = _Record(str(harness.root), timestamp(precision="seconds"), scan.time, seed, places, *names)
    with ExitStack() as stack:
        if not (folder := _new_folder(harness, record, Listing.encode(scan.snapshot.records), stack)):
            yield None
            return
        try:
            yield str(folder)
        except Exception as caught:
            if not (fate := _settle(harness, folder)):
                raise
            error = machine_error(caught) if isinstance(caught, OSError) else caught
            if not isinstance(error, EvoUndoError):
                tell(fate)
                raise
            error.hint = f"{fate}\n{error.hint}"
            raise error from None
        kept.discard(folder)


def journal_cut_short(harness: OpenHarness, folders: list[Path]) -> None:
    """Each of these runs that has lost its guard. What goes wrong is told once, and stops no command."""
    for folder in folders:
        with suppress(OSError), run_folders.claimed(folder) as is_free:
            if is_free and (fate := _settle(harness, folder)) and folder not in _told:
                _told.add(folder)
                tell(f"A wrapped run was cut short. {fate}")


def _new_folder(harness: OpenHarness, record: _Record, listing: bytes, stack: ExitStack) -> Path | None:
    _remove_orphans()
    taken = [str(harness.root), *(one.real for one in harness.scope.attachments if one.real)]
    if not (identity := Identity.read(harness.root)):
        return None
    for holder in run_holders():
        if any(holder.is_relative_to(place) for place in taken):
            continue
        draft = holder / f"new{os.urandom(4).hex()}"  # no other command looks at it until it is locked and whole
        try:
            for above in holder.parent, holder:
                above.mkdir(0o700, parents=True, exist_ok=True)
            if not run_folders.is_private(holder) or shutil.disk_usage(holder).free < len(listing) + _ROOM:
                continue
            draft.mkdir(0o700)
            stack.enter_context(run_folders.claimed(draft))
            kept.write_durably(draft / _LISTING, listing)
            kept.write_durably(draft / _RECORD, json.dumps(asdict(record)).encode())
            folder = draft.rename(holder / f"{identity.id}-{os.urandom(4).hex()}")
            disk.sync_folder(holder)
            return folder
        except OSError:
            shutil.rmtree(draft, ignore_errors=True)
    return None


def _remove_orphans() -> None:
    for folder in run_folders.run_folders():
        with suppress(OSError, ValueError, TypeError), run_folders.claimed(folder) as is_free:
            is_old = is_free and time.time() - folder.stat().st_mtime > _ORPHAN_AGE
            if is_old and not stands_at(Path(_read(folder).root), _store_id(folder)):
                kept.discard(folder)


def _store_id(folder: Path) -> str:
    return folder.name.partition("-")[0]


def _read(folder: Path) -> _Record:
    fields = json.loads((folder / _RECORD).read_bytes())
    if fields["version"] != _VERSION:
        raise ValueError(f"it has format version {fields['version']}")
    return _Record(**fields)


def _settle(harness: OpenHarness, folder: Path) -> str | None:
    """Journals the run in this claimed folder, unless that is done or needless. Says what became of its changes."""
    changed = ""
    try:
        if not kept.has_started(folder):
            kept.discard(folder)
            return None
        record = _read(folder)
        if is_held_by_another(record.root, _store_id(folder), harness.root):
            return None  # this harness is a copy of the run's own
        with harness.live.locked(harness.scope, or_last=True) as scan:  # a commit that was cut short is ended first
            verdicts = (entry.verdict for entry in harness.store.entries() if entry.session == record.session)
            is_journalled = any(verdict and verdict.seed == record.seed for verdict in verdicts)
        if is_journalled:
            kept.discard(folder)
            return None
        given = State(Listing((folder / _LISTING).read_bytes(), harness.store.objects))
        run = kept.read_run(folder, _readable(harness, given, scan), scan, harness.scope)
        changed = listed([address.join(path) for path in Change(run.before, run.after).file_paths], 5) if run else ""
        servers = kept.servers_used(folder)
        entry = _journal(harness, record, run, servers)
    except kept.StillRunning:
        return None
    except (OSError, MachineError) as error:
        reason = (machine_error(error) if isinstance(error, OSError) else error).message
        return (
            f"The run's changes{f' to {changed}' * bool(changed)} are kept in {kept.written_in(folder)}, "
            f"and the first command that can will journal them for `approve`. This one cannot: {reason}"
        )
    except (ValueError, TypeError, LookupError) as error:
        return f"Its record in {folder} cannot be read ({error}). Delete that folder to be rid of this message."
    kept.discard(folder)
    if entry is None:
        return None
    if run is None:
        return f"All its changes to tracked files are lost: `evoundo show {entry.id}` says more."
    waiting = (
        f"The run's changes are not applied, and wait as {entry.id}: see `evoundo review`, then `approve` or `reject`."
    )
    return " ".join([*[waiting] * (entry.decision == "held"), *(_lost_rows(top).message for top in servers)])


def _readable(harness: OpenHarness, given: State, scan: Scan) -> State:
    """The version of a file that the agent started from may have been erased. The present one then stands for it."""
    objects = harness.store.objects
    files = {path: inode for path in given.differing(scan.state) if isinstance(inode := given.get(path), File)}
    return given.edit(
        {path: scan.state.get(path) for path, file in files.items() if not objects.intact(file.content.id)}
    )


def _journal(harness: OpenHarness, record: _Record, run: Run | None, servers: list[str]) -> Entry | None:
    proposal = Proposal(run=record.run, message=record.message, session=record.session, actor=record.actor)
    with harness.live.locked(harness.scope) as scan:
        part = _held(harness, record, run, scan) if run else _lost(record, scan)
        if part is None and not servers:
            return None
        part = part or Verification(Verdict("", "rejected", "unknown"), Change(scan.state, scan.state), None, {})
        verdict = replace(part.verdict, findings=(*part.verdict.findings, *map(_lost_rows, servers)))
        verdict = replace(verdict, id=harness.store.new_id(), message=record.message, seed=record.seed)
        entry = entry_of(harness.secrets(scan.state, part.change).masked(verdict), proposal, part)
        harness.commit(scan, [Stored(entry, part.change, untracked=part.untracked, scanned=record.scanned)])
        return entry


def _held(harness: OpenHarness, record: _Record, run: Run, scan: Scan) -> Verification | None:
    """None if the harness lacks nothing that the agent wrote."""
    places = {one.top: one.real for one in harness.scope.attachments}
    moved = [top for top, real in record.attachments.items() if places.get(top) != real]
    paths = run.before.differing(run.after)
    left_out = [path for path in paths if path.partition("/")[0] in moved]
    change = Change(run.before, run.after.edit({path: run.before.get(path) for path in left_out}))
    tracked = planner.tracked_part(change, harness.scope)
    untracked = {path: inode for path, inode in run.untracked.items() if path.partition("/")[0] not in moved}
    if not left_out and all(tracked.after.get(path) == scan.state.get(path) for path in tracked.paths):
        return None
    effects = planner.effects(tracked)
    check = PolicyCheck(tracked, effects, untracked, harness.scope)
    hint = "`approve` verifies it first. It may be half done, so read the diff."
    findings = (Finding("missing-evidence", "", CUT_SHORT, hint=hint), *check.breaches(None), *check.holds())
    notes = (_UNSEEN, *[f"Lost, since it is attached otherwise now: {listed(left_out, 5)}."] * bool(left_out))
    verdict = Verdict("", "held", "unknown", effects=effects, findings=findings, not_checked=notes)
    return Verification(verdict, change, None, untracked)


def _lost_rows(top: str) -> Finding:
    message = f"Whatever the agent wrote to {top} is lost with its private copy. The live server has none of it."
    return Finding("missing-evidence", top, message)


def _lost(record: _Record, scan: Scan) -> Verification:
    message = (
        f"The run that began at {record.started} was cut short, and its temporary folder has been emptied since. "
        "All its changes to tracked files are lost. What it wrote to ignored files and allowed folders stands."
    )
    verdict = Verdict("", "rejected", "unknown", findings=(Finding("failed", "", message),), not_checked=(_UNSEEN,))
    return Verification(verdict, Change(scan.state, scan.state), None, {})
