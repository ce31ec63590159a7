"""Reads the files that are compared by value."""

from __future__ import annotations

from evoundo.resources.files.oracle.encoding import format_of
from evoundo.resources.files.oracle.values import Document, frozen, read_json, read_toml


def _read_yaml(text: str) -> Document:
    from evoundo.resources.files.oracle.yaml import read_yaml

    return read_yaml(text)


_READERS = {"json": read_json, "yaml": _read_yaml, "toml": read_toml}


def document(path: str, text: str) -> Document | None:
    """None for another format, and for a file that does not parse or nests too deeply: those are compared as text."""
    if not (read := _READERS.get(format_of(path))):
        return None
    try:
        parsed = read(text)
        # Whoever walks the value later needs as much stack as this does.
        frozen([[[[[[parsed.value]]]]]])
    except (ValueError, RecursionError):
        return None
    return parsed
