"""An inode as one short text, so that a large harness loads and compares without an object for each path.

`f644 SIZE ID` is a file, `d755` a folder, `lTARGET` a link, `s644 SIZE ID` a SQLite image and `s644` a live database.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from evoundo.model.state import Database, File, Folder, Inode, Link
from evoundo.store.objects import Objects

Records = Mapping[str, str | None]  # None: nothing stands there


def record_of(inode: Inode | None) -> str | None:
    match inode:
        case None:
            return None
        case Link(target):
            return f"l{target}"
        case Folder(mode):
            return f"d{mode:o}"
    body = "" if inode.content is None else f" {inode.content.size} {inode.content.id}"
    return f"{'f' if isinstance(inode, File) else 's'}{inode.mode:o}{body}"


def inode_of(record: str, objects: Objects) -> Inode:
    if record[0] == "l":
        return Link(record[1:])
    mode, *body = record[1:].split(" ")
    if not body:
        return Folder(int(mode, 8)) if record[0] == "d" else Database(None, int(mode, 8))
    return (File if record[0] == "f" else Database)(objects.content(body[1], int(body[0])), int(mode, 8))


def inodes_of(records: Records, objects: Objects) -> dict[str, Inode | None]:
    return {path: inode_of(record, objects) if record else None for path, record in records.items()}


def kind_of(record: str | None) -> str:
    return record[0] if record else ""


def mode_of(record: str) -> int:
    return int(record[1:].partition(" ")[0], 8)


def with_mode(record: str, mode: int) -> str:
    return record if record[0] == "l" else f"{record[0]}{mode:o}{''.join(record.partition(' ')[1:])}"


def marker_of(record: str | None) -> str | None:
    """The record as a snapshot has it: of a database it holds only that one is there."""
    return record.partition(" ")[0] if record and record[0] == "s" else record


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
