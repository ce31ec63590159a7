"""One commit of the journal: an entry, and both sides of each path that it changed."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from evoundo.model import address
from evoundo.model.attachments import Attachments
from evoundo.model.change import Change, Effect
from evoundo.model.entry import Entry
from evoundo.model.outside import HeldWrite, Outside
from evoundo.model.plan import Step
from evoundo.model.proposal import Proposal
from evoundo.model.state import Inode, Readable, State
from evoundo.model.verdict import Verdict
from evoundo.store.commits import Commit, write_commit, write_tree
from evoundo.store.objects import Writer
from evoundo.store.records import Records, blobs_in, is_dataset, record_of
from evoundo.store.sightings import Sighting, attachments_of, sightings_from_json, sightings_to_json

_STORED_AS = {"workload_places": "carries"}  # the fields of an entry that have another name in the store
# The first release listed an allowance only in this note.
_LET_THROUGH = re.compile(r"What was done through (.+) was let through, and cannot be undone\.")


@dataclass(frozen=True, slots=True)
class Stored:
    """An entry with what it takes to undo it, or to apply it if it was not accepted."""

    entry: Entry
    change: Change
    witness: State = field(default_factory=State)
    untracked: Mapping[str, Inode | None] = field(default_factory=dict)
    scanned: int = 0  # the `Scan.time` on which `untracked` was written
    held: Mapping[str, HeldWrite] = field(default_factory=dict)
    attachments: Attachments = field(default_factory=Attachments)  # as they were then; only `Store.load` fills it in


@dataclass(frozen=True, slots=True)
class Delta:
    before: Records = field(default_factory=dict)
    after: Records = field(default_factory=dict)
    witness: Records = field(default_factory=dict)
    untracked: Records = field(default_factory=dict)
    scanned: int = 0
    held: Records = field(default_factory=dict)  # by full path
    versions: Mapping[str, str | None] = field(default_factory=dict)  # of what each of those replaces
    has_old_excerpts: bool = True  # the first release, which cut datasets by other rules, did not write this field

    @property
    def is_only_rows(self) -> bool:
        return bool(self.before) and all(map(is_dataset, (*self.before.values(), *self.after.values())))

    def edits_rows_of(self, path: str) -> bool:
        """Whether a dataset stood there on both sides, so that only the rows that changed are stored."""
        return is_dataset(self.before.get(path)) and is_dataset(self.after.get(path))

    def parts(self) -> tuple[Records, ...]:
        return self.before, self.after, self.witness, self.untracked, self.held

    def blobs(self) -> set[str]:
        return blobs_in(record for part in self.parts() for record in part.values())


class JournalCommit:
    """Each half is parsed when it is asked for: `log` needs no delta, and stepping back needs no verdict."""

    def __init__(self, id: str, git: Commit) -> None:
        self.id = id
        self.git = git

    @cached_property
    def entry(self) -> Entry:
        return _entry_from(json.loads(self.git.lines[0]))

    @cached_property
    def delta(self) -> Delta:
        return Delta(*json.loads(self.git.lines[1]))

    @cached_property
    def sightings(self) -> tuple[Sighting, ...]:
        return sightings_from_json(json.loads(self.git.lines[2])) if self.git.lines[2:] else ()

    @cached_property
    def attachments(self) -> Attachments:
        return attachments_of(self.sightings)

    def versions_at(self, is_wanted: Callable[[str], bool]) -> list[list[str]]:
        """The path and the record, on both sides, of each file in which it changed such an address."""
        paths = {address.split(effect.address)[0] for effect in self.entry.effects if is_wanted(effect.address)}
        sides = (self.delta.before, self.delta.after) if paths else ()
        return [[path, record] for side in sides for path in paths if (record := side.get(path))]


def write_delta(writer: Writer, stored: Stored) -> Delta:
    """Stores the contents. Those that the store should have are read through, so no undo rests on a damaged one."""
    change = stored.change
    sides = [{path: side.get(path) for path in change.paths} for side in (change.before, change.after)]
    held = {path: write.inode for path, write in stored.held.items()}
    parts: list[Mapping[str, Inode | None]] = [*sides, stored.witness, stored.untracked, held]
    for inode in (inode for part in parts for inode in part.values()):
        if isinstance(inode, Readable) and not writer.has(inode.content.id):
            writer.add_content(inode.content)
    before, after, witness, untracked, waiting = (
        {path: record_of(one) for path, one in part.items()} for part in parts
    )
    versions = {path: write.version for path, write in stored.held.items()}
    return Delta(before, after, witness, untracked, stored.scanned, waiting, versions, has_old_excerpts=False)


def write_entry(
    writer: Writer, parent: str | None, entry: Entry, delta: Delta, sightings: tuple[Sighting, ...] = ()
) -> str:
    """`sightings` say where the attachments were, which the paths of the delta rely on."""
    parts = [_entry_to(entry), [getattr(delta, known.name) for known in fields(delta)]]
    parts += [sightings_to_json(sightings)] if sightings else []
    lines = [json.dumps(part, separators=(",", ":")).encode() for part in parts]
    return write_commit(writer, f"{entry.kind} {entry.id}", Commit(write_tree(writer, delta.blobs()), parent, lines))


def _entry_to(entry: Entry) -> dict[str, Any]:
    return {_STORED_AS.get(known.name, known.name): getattr(entry, known.name) for known in fields(entry)} | {
        "effects": [(e.address, e.change, e.source, *([e.summary] if e.summary else [])) for e in entry.effects],
        "verdict": entry.verdict and replace(entry.verdict, effects=(), outside=()).to_json(),
        "outside": [(one.kind, one.address, one.is_deletion) for one in entry.outside],
        "proposal": entry.proposal and asdict(replace(entry.proposal, patch=None, after=None)),
        "plan": None if entry.plan is None else [step.to_json() for step in entry.plan],
    }


def _entry_from(data: dict[str, Any]) -> Entry:
    effects = tuple(Effect(*effect) for effect in data["effects"])
    outside = tuple(Outside(*one) for one in data["outside"]) if "outside" in data else _outside_in_notes(data)
    proposal = data["proposal"] and _tupled(data["proposal"]) | {"plan": _plan_from(data["proposal"]["plan"])}
    nested: dict[str, Any] = {
        "effects": effects,
        "verdict": data["verdict"] and replace(Verdict.from_json(data["verdict"]), effects=effects, outside=outside),
        "outside": outside,
        "proposal": proposal and Proposal(**proposal),
        "plan": _plan_from(data["plan"]),
        "parts": tuple((id, tuple(places)) for id, places in data.get("parts", ())),
    }
    names = {stored: name for name, stored in _STORED_AS.items()}
    return Entry(**{names.get(key, key): value for key, value in _tupled(data).items()} | nested)


def _outside_in_notes(data: dict[str, Any]) -> tuple[Outside, ...]:
    notes = data["verdict"]["not_checked"] if data["verdict"] else ()
    used = [match[1] for note in notes if (match := _LET_THROUGH.fullmatch(note))]
    return tuple(Outside("host" if re.fullmatch(r"[^/]+:\d+", one) else "write", one) for one in used)


def _plan_from(steps: list[dict[str, Any]] | None) -> tuple[Step, ...] | None:
    return None if steps is None else tuple(Step(**step) for step in steps)


def _tupled(data: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in data.items()}
