"""An inode as one short text, so that a large harness loads and compares without an object for each path.

`f644 SIZE ID` is a file, `d755` a folder and `lTARGET` a link. A dataset starts with the letter of its resource:
`s644 SIZE ID` has content, and `s644` is unread.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from evoundo.model.state import File, Folder, Image, Inode, Link, Unread, content_of
from evoundo.resources.table import DATASETS, RESOURCES
from evoundo.store.objects import Objects

_DATASET_KINDS = {resource.letter: kind for kind, resource in DATASETS.items()}

Records = Mapping[str, str | None]  # None: nothing stands there


def record_of(inode: Inode | None) -> str | None:
    match inode:
        case None:
            return None
        case Link(target):
            return f"l{target}"
        case Folder(mode):
            return f"d{mode:o}"
    body = f" {content.size} {content.id}" if (content := content_of(inode)) else ""
    return f"{RESOURCES[inode.kind].letter}{inode.mode:o}{body}"


def inode_of(record: str, objects: Objects) -> Inode:
    if record[0] == "l":
        return Link(record[1:])
    mode, *body = record[1:].split(" ")
    kind = _DATASET_KINDS.get(record[0])
    if not body:
        return Unread(kind, int(mode, 8)) if kind else Folder(int(mode, 8))
    content = objects.content(body[1], int(body[0]))
    return Image(kind, content, int(mode, 8)) if kind else File(content, int(mode, 8))


def inodes_of(records: Records, objects: Objects) -> dict[str, Inode | None]:
    return {path: inode_of(record, objects) if record else None for path, record in records.items()}


def letter_of(record: str | None) -> str:
    return record[0] if record else ""


def is_dataset(record: str | None) -> bool:
    return letter_of(record) in _DATASET_KINDS


def mode_of(record: str) -> int:
    return int(record[1:].partition(" ")[0], 8)


def with_mode(record: str, mode: int) -> str:
    return record if record[0] == "l" else f"{record[0]}{mode:o}{''.join(record.partition(' ')[1:])}"


def snapshot_record(record: str | None) -> str | None:
    """The record as a snapshot has it: of a dataset it holds only that one is there."""
    return record.partition(" ")[0] if record and is_dataset(record) else record


def blobs_in(records: Iterable[str | None]) -> set[str]:
    return {record[-40:] for record in records if record and record[0] != "l" and " " in record}


class Listing(Mapping[str, Inode]):
    """Every path of a harness at one moment. It is the base that the states of many scans share."""

    def __init__(self, data: bytes, objects: Objects) -> None:
        fields = iter(os.fsdecode(data).split("\0"))
        self.records = dict(zip(fields, fields, strict=False))
        self._objects = objects
        self._inodes: dict[str, Inode] = {}

    @staticmethod
    def encode(records: Mapping[str, str]) -> bytes:
        return os.fsencode("".join(f"{path}\0{records[path]}\0" for path in sorted(records)))

    def __getitem__(self, path: str) -> Inode:
        if (inode := self._inodes.get(path)) is None:
            inode = self._inodes[path] = inode_of(self.records[path], self._objects)
        return inode

    def __contains__(self, path: object) -> bool:
        return path in self.records

    def __iter__(self) -> Iterator[str]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)
