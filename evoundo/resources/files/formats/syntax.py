"""Which reader a file gets, and whether it parses."""

from __future__ import annotations

from posixpath import basename, splitext

from evoundo.model.content import Content
from evoundo.model.suffixes import named
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.markdown import memory
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.table import FORMATS, format_of

MAX_SIZE = 16 << 20
# Suffixes of text that no program parses, or that any text satisfies.
_FREE_FORM = frozenset({"", ".text", ".rst", ".adoc", ".org", ".log", ".csv", ".tsv", ".bak", ".orig", ".old"})
_CODE_NAMES = frozenset({"Makefile", "Dockerfile", "Justfile", "justfile", "Gemfile", "Rakefile", "crontab"})


def reader_of(path: str, *texts: str) -> FormatReader:
    """The name decides, except that only `texts`, some versions of the file, can show prose to be a memory."""
    reader = format_of(path).reader
    return memory.READER if reader.prose and memory.holds_entries(path, texts) else reader


def syntax_error(path: str, data: bytes, *, was: bytes | None = None) -> str | None:
    """Why a file does not parse. None if it does, has no syntax, or is not read.

    `was` is an earlier version, whose dialect the file must keep.
    """
    reader = format_of(path).reader
    if not reader.has_syntax or len(data) > MAX_SIZE:
        return None
    if not (documents := decode(data)):
        return "it is not text"
    if reader.why_unread(documents[0].text):
        return None
    try:
        reader.read(documents[0].text)
    except Malformed as error:
        return str(error)
    if reader.dialect_error and was is not None and (earlier := decode(was)):
        return reader.dialect_error(path, earlier[0].text, documents[0].text)
    return None


def why_unread(path: str, content: Content) -> str | None:
    """Why `syntax_error` is silent on a file that may well have a syntax. None for prose and binary files."""
    if (row := format_of(path)).reader.has_syntax:
        if content.size > MAX_SIZE:
            return f"over {MAX_SIZE >> 20} MB"
        return row.reader.why_unread(documents[0].text) if (documents := decode(content.read())) else None
    if row is not FORMATS["text"]:
        return None
    with content.open() as stream:
        start = stream.read(1 << 13)
    name = basename(named(path))
    is_code = start.startswith(b"#!") or name in _CODE_NAMES or splitext(name)[1].lower() not in _FREE_FORM
    return "no parser for the language" if is_code and start and b"\0" not in start else None
