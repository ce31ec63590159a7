"""The bytes of one file, known by their git blob id and read only when someone needs them."""

from __future__ import annotations

import hashlib
import io
from collections.abc import Callable
from typing import BinaryIO

from evoundo.model.time_limit import check_time

_HASHED = 4 << 20  # larger contents are few, and slow to read


class Content:
    """Immutable bytes. Two contents are equal when their bytes are, wherever each is kept."""

    __slots__ = ("_data", "_id", "_opener", "path", "size")

    # A lazy content up to this size stays in memory once it has been read.
    KEPT = 1 << 20

    def __init__(self, data: bytes) -> None:
        self._data: bytes | None = data
        self._id: str | None = None
        self._opener: Callable[[], BinaryIO] | None = None
        self.size = len(data)
        self.path: str | None = None

    @classmethod
    def lazy(
        cls, opener: Callable[[], BinaryIO], *, size: int, id: str | None = None, path: str | None = None
    ) -> Content:
        """Content that `opener` supplies. `path` names a private file that holds it and that nobody changes."""
        content = cls(b"")
        content._data, content._opener, content._id, content.size, content.path = None, opener, id, size, path
        return content

    @property
    def id(self) -> str:
        if self._id is None:
            digest = hashlib.sha1(b"blob %d\0" % self.size, usedforsecurity=False)
            with self.open() as stream:
                while chunk := stream.read(1 << 20):
                    digest.update(chunk)
            self._id = digest.hexdigest()
        return self._id

    def open(self) -> BinaryIO:
        """A stream, for content that may be too large to hold."""
        if self._data is None and self._opener:
            return self._opener()
        return io.BytesIO(self._data or b"")

    def read(self) -> bytes:
        check_time()
        if self._data is not None:
            return self._data
        with self.open() as stream:
            data = stream.read()
        if self.size <= self.KEPT:
            self._data = data
        return data

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Content) or self.size != other.size:
            return False
        if self._data is not None and other._data is not None:
            return self._data == other._data
        if self is other or (self.path and self.path == other.path):
            return True
        if self.path and other.path and not (self._id and other._id):
            # Two large databases mostly differ in their headers, which saves hashing them.
            with self.open() as one, other.open() as another:
                if one.read(4096) != another.read(4096):
                    return False
        return self.id == other.id

    def __hash__(self) -> int:
        return hash(self.size if self.size > _HASHED else self.id)

    def __reduce__(self) -> tuple[type[Content], tuple[bytes]]:
        return Content, (self.read(),)

    def __repr__(self) -> str:
        return f"Content({self._data[:60]!r})" if self._data is not None else f"Content(size={self.size})"
