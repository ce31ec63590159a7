"""The harness as the guard last saw it. It is the commit at HEAD, and its parent is the journal's newest entry."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property

from evoundo.git.position import Position
from evoundo.model.attachments import Attachments
from evoundo.model.policy import HarnessSettings, Location
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.store.commits import Commit, write_commit, write_tree
from evoundo.store.objects import Objects, Writer
from evoundo.store.records import Listing, Records, blobs_in, inodes_of
from evoundo.store.sightings import Sighting, attachments_of, sightings_from_json, sightings_to_json

# A commit writes the edits since the last whole listing. With more than this many, it writes a new listing.
_GAPS = "store-gaps"
_MAX_EDITS = 200


@dataclass(frozen=True)
class Snapshot:
    objects: Objects
    listing: Listing
    listing_id: str = ""
    tree: str = ""
    journal: str | None = None
    edits: Records = field(default_factory=dict)
    ignore: tuple[str, ...] = ()  # the patterns that the scan left out
    unreadable: tuple[str, ...] = ()  # paths that it could not read; their records are the last ones known
    sightings: tuple[Sighting, ...] = ()
    worktrees: Mapping[str, Position] = field(default_factory=dict)  # where git stood, by folder
    nested: tuple[str, ...] = ()  # the names that the scan looked for in ignored folders
    copies: Mapping[str, str] = field(default_factory=dict)  # the name of the store's copy of each dataset
    left_behind: tuple[str, ...] = ()  # paths at which a dataset is gone, and its companions are not
    # For each vector store that came back into view, the last entry that had touched it. None from earlier releases.
    store_gaps: Mapping[str, str] | None = field(default_factory=dict)

    @cached_property
    def attachments(self) -> Attachments:
        return attachments_of(self.sightings)

    @cached_property
    def scope(self) -> Scope:
        """Tells what the scan left out."""
        location = Location(attachments=self.attachments)
        settings = HarnessSettings(ignore=self.ignore, nested=self.nested, location=location)
        return Scope(settings, cuts_stores=self.store_gaps is None)

    @cached_property
    def records(self) -> dict[str, str]:
        records = {**self.listing.records, **{path: record for path, record in self.edits.items() if record}}
        for path in (path for path, record in self.edits.items() if record is None):
            records.pop(path, None)
        return records

    @cached_property
    def state(self) -> State:
        return State(self.listing).edit(inodes_of(self.edits, self.objects))

    @property
    def linked_worktrees(self) -> set[str]:
        """The folders below the top that are further worktrees of a repository."""
        return {top for top, position in self.worktrees.items() if top and position.main}

    def edited(self, edits: Records) -> Snapshot:
        merged = {**self.edits, **edits}.items()
        return replace(
            self, edits={path: record for path, record in merged if record != self.listing.records.get(path)}
        )

    def write(self, writer: Writer, *, whole: bool = False) -> str:
        listing, tree, edits = self.listing_id, self.tree, self.edits
        if whole or not listing or len(edits) > _MAX_EDITS:
            listing, edits = writer.add(Listing.encode(self.records)), {}
            tree = write_tree(writer, {listing, *blobs_in(self.records.values())})
        data = {"listing": listing, "edits": edits, "ignore": self.ignore, "unread": self.unreadable}
        data |= {"nested": self.nested} if self.nested else {}
        data |= {"attached": sightings_to_json(self.sightings)} if self.sightings else {}
        data |= {"git-1": {top: astuple(one) for top, one in self.worktrees.items()}} if self.worktrees else {}
        data |= {"copies": self.copies} if self.copies else {}
        data |= {"left": self.left_behind} if self.left_behind else {}
        data |= {} if self.store_gaps is None else {_GAPS: self.store_gaps}
        return write_commit(writer, "snapshot", Commit(tree, self.journal, [json.dumps(data).encode()]))

    @classmethod
    def read(cls, objects: Objects, commit: Commit, like: Snapshot | None) -> Snapshot:
        """It shares the listing of `like` if it can, which makes their states cheap to compare."""
        data = json.loads(commit.lines[0])
        id = data["listing"]
        listing = like.listing if like and like.listing_id == id else Listing(objects.read(id)[1], objects)
        ignore, unreadable = tuple(data["ignore"]), tuple(data["unread"])
        sightings = sightings_from_json(data["attached"]) if "attached" in data else ()
        worktrees = {top: Position.from_json(fields) for top, fields in data.get("git-1", {}).items()}
        return cls(
            objects,
            listing,
            id,
            commit.tree,
            commit.parent,
            data["edits"],
            ignore,
            unreadable,
            sightings,
            worktrees,
            tuple(data.get("nested", ())),
            data.get("copies", {}),
            tuple(data.get("left", ())),
            data.get(_GAPS),
        )
