"""Which reader a file gets, and whether it parses."""

from __future__ import annotations

from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.markdown import memory
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.table import format_of

MAX_SIZE = 16 << 20


def reader_of(path: str, *texts: str) -> FormatReader:
    """The name decides, except that only `texts`, some versions of the file, can show prose to be a memory."""
    reader = format_of(path).reader
    return memory.READER if reader.prose and memory.holds_entries(path, texts) else reader


def syntax_error(path: str, data: bytes, *, was: bytes | None = None) -> str | None:
    """Why a file does not parse. None if it does, has no syntax, or is larger than MAX_SIZE.

    `was` is an earlier version, whose dialect the file must keep.
    """
    reader = format_of(path).reader
    if not reader.has_syntax or len(data) > MAX_SIZE:
        return None
    if not (documents := decode(data)):
        return "is not text"
    try:
        reader.read(documents[0].text)
    except Malformed as error:
        return str(error)
    if reader.dialect_error and was is not None and (earlier := decode(was)):
        return reader.dialect_error(path, earlier[0].text, documents[0].text)
    return None
