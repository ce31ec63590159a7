"""The oracle of files. It has parsers that the merger does not use, so that a fault in one cannot hide in both."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.drift import Aim
from evoundo.model.mismatch import Mismatch
from evoundo.model.scope import Scope
from evoundo.model.state import File
from evoundo.model.text import plural
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.oracle.contents import holdings, writes
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.drift.paths import PathDrift
from evoundo.resources.files.oracle.encoding import text_of
from evoundo.resources.files.oracle.text import text_mismatches
from evoundo.resources.files.oracle.values import document_mismatches

__all__ = ["aims", "holdings", "is_valid", "mismatches", "writes"]


def aims(change: Change, paths: Sequence[str], scope: Scope) -> Iterator[Aim]:
    """Folders and links are this oracle's too."""
    return PathDrift(change, paths, scope).aims()


def mismatches(path: str, expected: Content, actual: Content, *, exact: bool) -> Iterator[Mismatch]:
    wanted, found = text_of(File(expected)), text_of(File(actual))
    if not (wanted and found):
        sizes = [f"a file of {plural(side.size, 'byte')}" for side in (expected, actual)]
        if expected != actual:
            yield Mismatch(address.join(path), sizes[0], f"{sizes[1]}, with other bytes")
        return
    saved = [side.codec + " with a BOM" * bool(side.mark) for side in (wanted, found)]
    # Any reader of these formats takes plain UTF-8, which is how a program saves them.
    by_value = not exact and saved[1] in (saved[0], "utf-8")
    if by_value and (one := document(path, wanted.text)) and (other := document(path, found.text)):
        yield from document_mismatches(path, one, other)
    elif saved[0] != saved[1]:
        yield Mismatch(address.join(path), saved[0], saved[1])
    else:
        yield from text_mismatches(path, wanted.text, found.text, exact=exact)


def is_valid(path: str, content: Content) -> bool:
    dialect, decoded = format_of(path).oracle.dialect, text_of(File(content))
    return bool(dialect and decoded and dialect.accepts(decoded.text))
