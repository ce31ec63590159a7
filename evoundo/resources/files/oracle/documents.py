"""Reads the files that are compared by value."""

from __future__ import annotations

from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.oracle.values import ParsedValues, frozen


def document(path: str, text: str) -> ParsedValues | None:
    """None for another format, and for a file that does not parse or nests too deeply: those are compared as text."""
    if not (read := format_of(path).oracle.values):
        return None
    try:
        parsed = read(text)
        # Whoever walks the value later needs as much stack as this does.
        frozen([[[[[[parsed.value]]]]]])
    except (ValueError, RecursionError):
        return None
    return parsed
