"""Git packs: many small objects for the price of one file. The store writes them without deltas; `git gc` adds some.

`dulwich.pack` is slow to import, so this module is imported only where a pack is met.
"""

from __future__ import annotations

import hashlib
import io
import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dulwich import pack as git
from dulwich.object_format import SHA1
from dulwich.objects import ObjectID

from evoundo.store.disk import Draft, inflated, read_range, sync_folder

_KINDS = {1: b"commit", 2: b"tree", 3: b"blob"}
_NUMBERS = {kind: number for number, kind in _KINDS.items()}
_DELTA_CACHE = 16 << 20  # bytes


class Pack:
    """Stays readable after `gc` has removed its files. Damage raises ValueError or zlib.error."""

    def __init__(self, path: Path) -> None:
        """`path` is that of its index."""
        with _damage_as_value_error():
            index = git.load_pack_index_file(path, io.BytesIO(path.read_bytes()), SHA1)
            index.check()
        self._file = file = path.with_suffix(".pack").open("rb")
        self._pack = git.Pack.from_lazy_objects(
            lambda: git.PackData(file.name, SHA1, file, delta_cache_size=_DELTA_CACHE), lambda: index
        )
        self._resolving = threading.Lock()  # threads would share dulwich's cache
        weakref.finalize(self, file.close)
        weakref.finalize(self, self._pack.close)

    def __contains__(self, id: str) -> bool:
        return ObjectID(id.encode()) in self._pack

    def ids(self) -> Iterator[str]:
        return (id.decode() for id in self._pack.index)

    def pieces(self, id: str) -> Iterator[bytes]:
        """The header that the object would have if it were loose, and then its body."""
        name, fd = ObjectID(id.encode()), self._file.fileno()
        offset = self._pack.index.object_offset(name)
        with _damage_as_value_error():
            head, _ = git.take_msb_bytes(io.BytesIO(os.pread(fd, 10, offset)).read)
            number = head[0] >> 4 & 7
            if number in git.DELTA_TYPES:
                with self._resolving:
                    number, body = self._pack.get_raw(name)
                size, chunks = len(body), iter([body])
            else:  # dulwich would hold all of it in memory
                size = head[0] & 15 | sum((byte & 127) << 4 + 7 * place for place, byte in enumerate(head[1:]))
                chunks = inflated(read_range(fd, offset + len(head), 1 << 62, min(size + 256, 1 << 16)))
            header = b"%s %d\0" % (_KINDS[number], size)
        yield header
        yield from chunks


@contextmanager
def _damage_as_value_error() -> Iterator[None]:
    """dulwich reports damage with a dozen kinds of exception, AssertionError among them."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise ValueError(error) from error


class PackDraft(Draft):
    def __init__(self, store: Path) -> None:
        super().__init__(store)
        self._entries: list[tuple[bytes, int, int]] = []
        self.write(b"PACK" + struct.pack(">II", 2, 0))

    def add(self, id: str, kind: bytes, data: bytes) -> None:
        packed = bytes(git.pack_object_header(_NUMBERS[kind], None, len(data), SHA1)) + zlib.compress(data, 1)
        self._entries.append((bytes.fromhex(id), self.size, zlib.crc32(packed)))
        self.write(packed)

    def finish(self) -> Path:
        """Makes the pack durable. Its index comes last, since that is what makes it count."""
        self.flush()
        os.pwrite(self.fd, struct.pack(">I", len(self._entries)), 8)
        digest = hashlib.sha1(usedforsecurity=False)
        for chunk in read_range(self.fd, 0, self.size):
            digest.update(chunk)
        self.write(digest.digest())
        path = self._store / "objects" / "pack" / f"pack-{digest.hexdigest()}.idx"
        self.keep(path.with_suffix(".pack"))
        git.write_pack_index_v2(index := io.BytesIO(), sorted(self._entries), digest.digest())
        try:
            with Draft(self._store) as draft:
                draft.write(index.getvalue())
                draft.keep(path)
        except OSError:
            if not path.exists():  # on a full disk it would take the room that `gc` needs
                path.with_suffix(".pack").unlink()
            raise
        sync_folder(path.parent)
        return path
