"""Looks into archives and compressed or encoded files. The bytes may be cut short, or made to unpack without end."""

from __future__ import annotations

import base64
import bz2
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

MOST_BYTES = 8 << 20  # of one file; as much as the helper reports
_MOST_FILES, _MOST_LAYERS = 2000, 4
_DAMAGED = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
)


def unpacked(data: bytes) -> Iterator[bytes]:
    """The bytes themselves, then each file that they hold."""
    room = 8 * MOST_BYTES
    for part in islice(_layers(data, _MOST_LAYERS), _MOST_FILES):
        yield part
        if (room := room - len(part)) < 0:
            return


def _layers(data: bytes, depth: int) -> Iterator[bytes]:
    yield data
    with suppress(*_DAMAGED):
        for part in _parts(data) if depth else ():
            yield from _layers(part, depth - 1)


def _parts(data: bytes) -> Iterator[bytes]:
    if data.startswith(b"\x1f\x8b"):
        yield zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(data, MOST_BYTES)
    elif data.startswith(b"BZh"):
        yield bz2.BZ2Decompressor().decompress(data, MOST_BYTES)
    elif data.startswith(b"\xfd7zXZ"):
        yield lzma.LZMADecompressor().decompress(data, MOST_BYTES)
    elif data.startswith(b"PK\3\4"):
        with zipfile.ZipFile(io.BytesIO(data)) as zipped:
            yield from (zipped.open(member).read(MOST_BYTES) for member in zipped.infolist())
    elif data[257:262] == b"ustar":
        with tarfile.open(fileobj=io.BytesIO(data), mode="r|") as archive:
            files = (archive.extractfile(member) for member in archive if member.isfile())
            yield from (file.read(MOST_BYTES) for file in files if file)
    elif data:
        yield base64.b64decode(data.replace(b"\n", b""), validate=True)
