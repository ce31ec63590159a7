"""Git objects, streamed. Every read is checked against the object's id, so damage is never taken for content."""

from __future__ import annotations

import hashlib
import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from evoundo.model.content import Content
from evoundo.model.errors import MachineError
from evoundo.store.disk import CHUNK, Draft, damaged, hand_over, inflated, sync_folder

if TYPE_CHECKING:
    from evoundo.store.pack import Pack, PackDraft

_HEADER = re.compile(rb"([a-z]+) (\d{1,20})\0")
_FEW = 24  # up to this many objects are written loose, with an fsync each; more make a pack


def digest_of(kind: bytes, size: int, chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha1(b"%s %d\0" % (kind, size), usedforsecurity=False)
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


def chunks_of(content: Content) -> Iterator[bytes]:
    with content.open() as stream:
        while chunk := stream.read(CHUNK):
            yield chunk


class Objects:
    """Reading needs no lock. Writing needs the store's."""

    def __init__(self, store: Path) -> None:
        self.store = store
        self.folder = store / "objects"
        self._packs: dict[Path, Pack] = {}

    def content(self, id: str, size: int) -> Content:
        return Content.lazy(partial(self._open, id), size=size, id=id)

    def read(self, id: str) -> tuple[bytes, bytes]:
        """The kind of an object and its body."""
        kind, _, chunks = self.stream(id)
        return kind, b"".join(chunks)

    def stream(self, id: str) -> tuple[bytes, int, Iterator[bytes]]:
        """The kind of an object, its size, and its body in pieces. Damage may show only at the last piece."""
        pieces = self._checked(id)
        if not (header := _HEADER.match(first := next(pieces))):
            raise damaged(f"object {id} is corrupt")
        return header[1], int(header[2]), chain([first[header.end() :]], pieces)

    def holds(self, id: str) -> bool:
        """Whether there is a copy, sound or not, among the loose objects and the packs that were last listed."""
        return os.access(f"{self.folder}/{id[:2]}/{id[2:]}", os.F_OK) or _holder(self._packs, id) is not None

    def intact(self, id: str) -> bool:
        try:
            for _ in self._checked(id):
                pass
        except MachineError:
            return False
        return True

    def loose(self) -> dict[str, Path]:
        return {path.parent.name + path.name: path for path in self.folder.glob("??/" + "[0-9a-f]" * 38)}

    def packs(self) -> dict[Path, Pack]:
        """The readable packs as they are now, by the path of their index."""
        packs = {}
        for index in sorted((self.folder / "pack").glob("*.idx")):
            from evoundo.store.pack import Pack

            with suppress(FileNotFoundError, ValueError):
                packs[index] = self._packs.get(index) or Pack(index)
        self._packs = packs
        return packs

    @contextmanager
    def writing(self, *, packed: bool = False) -> Iterator[Writer]:
        """What is added in the block is durable, and readable, after it. `packed` takes the least room."""
        self.packs()
        with ExitStack() as stack:
            writer = Writer(self, stack, 0 if packed else _FEW)
            yield writer
            writer.finish()

    def _open(self, id: str) -> BinaryIO:
        return io.BufferedReader(_Stream(self.stream(id)[2]))

    def _checked(self, id: str) -> Iterator[bytes]:
        """Header and body. The last piece is held back until the whole has been checked."""
        digest, held = hashlib.sha1(usedforsecurity=False), b""
        with suppress(zlib.error, ValueError):
            for piece in self._pieces(id):
                digest.update(piece)
                if len(held) >= CHUNK:
                    yield held
                    held = b""
                held += piece
        if digest.hexdigest() != id:
            raise damaged(f"object {id} is {'corrupt' if held or _holder(self._packs, id) else 'missing or empty'}")
        yield held

    def _pieces(self, id: str) -> Iterator[bytes]:
        with suppress(FileNotFoundError), open(f"{self.folder}/{id[:2]}/{id[2:]}", "rb", buffering=0) as file:
            yield from inflated(iter(partial(file.read, 1 << 16), b""))
            return
        if pack := _holder(self._packs, id) or _holder(self.packs(), id):
            yield from pack.pieces(id)


class Writer:
    """An object that is there already is read through, and written again if it is damaged."""

    def __init__(self, objects: Objects, stack: ExitStack, most_loose: int) -> None:
        self._most_loose = most_loose
        self._objects = objects
        self._stack = stack
        self._seen: set[str] = set()
        self._damaged: set[str] = set()
        self._waiting: list[tuple[str, bytes, bytes]] = []
        self._pack: PackDraft | None = None
        self._folders: set[Path] = set()

    def has(self, id: str) -> bool:
        if id not in self._seen and self._objects.holds(id):
            (self._seen if self._objects.intact(id) else self._damaged).add(id)
        return id in self._seen

    def add(self, data: bytes, kind: bytes = b"blob") -> str:
        id = digest_of(kind, len(data), [data])
        if self.has(id):
            return id
        if id in self._damaged:  # a loose copy is the one that readers find first
            return self.add_stream(len(data), iter([data]), kind)
        self._seen.add(id)
        self._waiting.append((id, kind, data))
        if self._pack or len(self._waiting) > self._most_loose:
            from evoundo.store.pack import PackDraft

            self._pack = self._pack or self._stack.enter_context(PackDraft(self._objects.store))
            while self._waiting:
                self._pack.add(*self._waiting.pop())
        return id

    def add_content(self, content: Content) -> str:
        if content.size <= CHUNK:
            return self.add(b"".join(chunks_of(content)))
        return content.id if self.has(content.id) else self.add_stream(content.size, chunks_of(content))

    def add_stream(self, size: int, chunks: Iterator[bytes], kind: bytes = b"blob") -> str:
        """Writes a loose object without holding it in memory. `chunks` must give exactly `size` bytes."""
        first = b"%s %d\0" % (kind, size) + next(chunks, b"")
        sample = first[: 1 << 16]
        # Weights and media do not shrink, and deflating them is many times slower than copying.
        deflater = zlib.compressobj(int(size <= CHUNK or len(zlib.compress(sample, 1)) < 0.9 * len(sample)))
        digest = hashlib.sha1(usedforsecurity=False)
        with Draft(self._objects.store) as draft:
            for chunk in chain([first], chunks):
                digest.update(chunk)
                draft.write(deflater.compress(chunk))
            draft.write(deflater.flush())
            id = digest.hexdigest()
            folder = self._objects.folder / id[:2]
            with suppress(FileExistsError):
                os.mkdir(folder, 0o700)
                hand_over(folder, self._objects.store)
                self._folders.add(self._objects.folder)
            draft.keep(folder / id[2:])
        self._folders.add(folder)
        self._seen.add(id)
        return id

    def finish(self) -> None:
        for _, kind, data in self._waiting:
            self.add_stream(len(data), iter([data]), kind)
        for folder in self._folders:
            sync_folder(folder)
        if self._pack:
            self._pack.finish()


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count

    def readall(self) -> bytes:
        rest, self._rest = self._rest, memoryview(b"")
        return b"".join([rest, *self._pieces])


def _holder(packs: dict[Path, Pack], id: str) -> Pack | None:
    return next((pack for pack in packs.values() if id in pack), None)
