"""A file's bytes as text."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from evoundo.model.state import File, Inode

MAX_TEXT = 8 << 20  # a larger file is only bytes
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    mark: bytes
    codec: str

    def encode(self, text: str) -> bytes:
        """Other text, saved as this was."""
        return self.mark + text.encode(self.codec)


def decoded(data: bytes) -> Decoded | None:
    """None for a binary file. Latin-1 stands for every legacy encoding, since it gives each byte back as it was."""
    mark, codec = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))
    try:
        text = data[len(mark) :].decode(codec)
    except UnicodeDecodeError:
        text, codec = data[len(mark) :].decode("latin-1"), "latin-1"
    return None if "\0" in text else Decoded(text, mark, codec)


def text_of(inode: Inode | None) -> Decoded | None:
    return decoded(inode.content.read()) if isinstance(inode, File) and inode.content.size <= MAX_TEXT else None
