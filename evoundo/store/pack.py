"""Git packs without deltas: many small objects for the price of one file.

Reading is done here because importing `dulwich.pack` would add 40 ms to every command.
"""

from __future__ import annotations

import hashlib
import io
import os
import struct
import weakref
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from pathlib import Path

from evoundo.store.disk import Draft, read_range, sync_folder

KINDS = {b"commit": 1, b"tree": 2, b"blob": 3}
_NAMES = 8 + 256 * 4  # where the sorted ids start in an index of version 2


class Pack:
    """Stays readable after `gc` has removed its files."""

    def __init__(self, index: Path) -> None:
        """Raises OSError or ValueError if the pack is gone or its index is damaged."""
        self._index = index.read_bytes()
        if hashlib.sha1(self._index[:-20], usedforsecurity=False).digest() != self._index[-20:]:
            raise ValueError(index)
        self._count = self._number(_NAMES - 4)
        self._fd = os.open(index.with_suffix(".pack"), os.O_RDONLY)
        weakref.finalize(self, os.close, self._fd)

    def ids(self) -> Iterator[str]:
        return (self._name(position).hex() for position in range(self._count))

    def find(self, id: str) -> tuple[bytes, Iterator[bytes]] | None:
        """The header that the object would have if it were loose, and its deflated body."""
        name = bytes.fromhex(id)
        position = bisect_left(range(self._count), name, key=self._name)
        if position == self._count or self._name(position) != name:
            return None
        offset = self._number(_NAMES + 24 * self._count + 4 * position)
        if offset >> 31:
            offset = self._number(_NAMES + 28 * self._count + 8 * (offset ^ 1 << 31), width=8)
        head = os.pread(self._fd, 10, offset).ljust(11, b"\0")
        length = next(place for place, byte in enumerate(head, 1) if byte < 0x80)
        size = head[0] & 15 | sum((byte & 127) << 4 + 7 * place for place, byte in enumerate(head[1:length]))
        kind = next((kind for kind, number in KINDS.items() if number == head[0] >> 4 & 7), b"")
        return b"%s %d\0" % (kind, size), self._body(offset + length, size)

    def _body(self, start: int, size: int) -> Iterator[bytes]:
        yield from read_range(self._fd, start, 1 << 62, min(size + 256, 1 << 16))

    def _name(self, position: int) -> bytes:
        return self._index[_NAMES + 20 * position : _NAMES + 20 * position + 20]

    def _number(self, offset: int, width: int = 4) -> int:
        return int.from_bytes(self._index[offset : offset + width])


class PackDraft(Draft):
    def __init__(self, store: Path) -> None:
        super().__init__(store)
        self._entries: list[tuple[bytes, int, int]] = []
        self.write(b"PACK" + struct.pack(">II", 2, 0))

    def add(self, id: str, kind: bytes, data: bytes) -> None:
        head, rest = bytearray([KINDS[kind] << 4 | len(data) & 15]), len(data) >> 4
        while rest:
            head[-1] |= 0x80
            head.append(rest & 127)
            rest >>= 7
        packed = bytes(head) + zlib.compress(data, 1)
        self._entries.append((bytes.fromhex(id), self.size, zlib.crc32(packed)))
        self.write(packed)

    def finish(self) -> Path:
        """Makes the pack durable. Its index comes last, since that is what makes it count."""
        from dulwich.pack import write_pack_index_v2

        self.flush()
        os.pwrite(self.fd, struct.pack(">I", len(self._entries)), 8)
        digest = hashlib.sha1(usedforsecurity=False)
        for chunk in read_range(self.fd, 0, self.size):
            digest.update(chunk)
        self.write(digest.digest())
        path = self._store / "objects" / "pack" / f"pack-{digest.hexdigest()}.idx"
        self.keep(path.with_suffix(".pack"))
        write_pack_index_v2(index := io.BytesIO(), sorted(self._entries), digest.digest())
        with Draft(self._store) as draft:
            draft.write(index.getvalue())
            draft.keep(path)
        sync_folder(path.parent)
        return path
