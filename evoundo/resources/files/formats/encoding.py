"""Bytes to text and back without loss. The encoding, the BOM and the line ends are merged apart from the text."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from evoundo.model.text import NOT_WESTERN

BOM = "\ufeff"
_RAW = "raw"  # UTF-8 where it is valid; any other byte is carried as it is
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a]")


@dataclass(frozen=True, slots=True)
class Document:
    """`text` has no BOM and, unless it is empty, ends in a line feed. None means that the file does not show it."""

    text: str
    encoding: str | None
    bom: bool
    newline: str | None
    terminated: bool

    def encode(self) -> bytes:
        """Raises UnicodeEncodeError for a character that the encoding lacks."""
        text = self.text if self.terminated else self.text.removesuffix("\n")
        text = BOM * self.bom + text.replace("\n", self.newline or "\n")
        return text.encode(errors="surrogateescape") if self.encoding in (None, _RAW) else text.encode(self.encoding)


def decode(*versions: bytes) -> Sequence[Document] | None:
    """Versions of one file, read alike so that equal lines compare equal. None if any is binary."""
    encodings = [_encoding(data) for data in versions]
    if "binary" in encodings:
        return None
    if _RAW in encodings:
        encodings = [_RAW if name in ("utf-8", "cp1252") else name for name in encodings]
    texts = [
        data.decode(errors="surrogateescape") if name in (None, _RAW) else data.decode(name)
        for data, name in zip(versions, encodings, strict=True)
    ]
    newlines = [_newline(text) for text in texts]
    if "mixed" in newlines:
        newlines = [None] * len(texts)
    return [_document(*parts) for parts in zip(texts, encodings, newlines, strict=True)]


def printable(text: str) -> str:
    """Text for people, with a stand-in for each byte that is no character."""
    return text.encode(errors="replace").decode()


def _document(text: str, encoding: str | None, newline: str | None) -> Document:
    body = text.removeprefix(BOM).replace(newline or "\n", "\n")
    terminated = not body or body.endswith("\n")
    return Document(body if terminated else body + "\n", encoding, text.startswith(BOM), newline, terminated)


def _encoding(data: bytes) -> str | None:
    name: str = json.detect_encoding(data)
    if name in ("utf-16", "utf-32"):
        name += "-le" if data.startswith(b"\xff") else "-be"
    elif name == "utf-8" and len(data) % 2 == 0:  # without a BOM, a first character outside ASCII shows nothing
        name = {b"\n\0": "utf-16-le", b"\0\n": "utf-16-be"}.get(data[-2:], name)
    if not name.startswith("utf-8"):
        try:
            return "binary" if _CONTROL.search(data.decode(name)) else name
        except UnicodeDecodeError:
            return "binary"
    if b"\0" in data:
        return "binary"
    if data.isascii():
        return None
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252" if name == "utf-8" and not NOT_WESTERN.search(data) else _RAW
    return "utf-8"


def _newline(text: str) -> str | None:
    if "\r" not in text:
        return "\n" if "\n" in text else None
    if "\n" not in text:
        return "\r"
    return "\r\n" if text.count("\r") == text.count("\n") == text.count("\r\n") else "mixed"
