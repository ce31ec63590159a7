"""A file's places: which differ, what stands at one, and what a plan makes of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from evoundo.model import address
from evoundo.model.change import Effect
from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.resources.files.formats.encoding import Document, decode, printable
from evoundo.resources.files.formats.node import COMMENT, Malformed, Node, TooDeep
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.syntax import MAX_SIZE, reader_of
from evoundo.resources.files.formats.text import reader as plain
from evoundo.resources.files.merge import numbering
from evoundo.resources.files.merge import steps as edits
from evoundo.resources.files.merge.effects import changes
from evoundo.resources.files.merge.layout import whole_text

_MOST_EFFECTS = 2000  # more than this says no more than "the whole file"
_CACHED_SIZE = 256 << 10


def differences(path: str, before: bytes, after: bytes) -> list[Effect]:
    """The places that differ. Where none can be named, as for a change of layout alone, the file itself."""
    if before == after:
        return []
    size = len(before) + len(after)
    find = _cached if size <= _CACHED_SIZE else _cached_large if size <= MAX_SIZE else _differences
    return list(find(path, before, after))


def value_at(path: str, data: bytes, place: str) -> str | None:
    """What stands at a place, as the file writes it."""
    if not (read := _read(path, data)):
        return None
    trail = edits.find(read[2][0], place)
    return printable(trail[-1 if place else 0].shown) if trail else None


def run_steps(path: str, steps: Sequence[Step], before: bytes | None, after: bytes) -> bytes:
    """What the steps make of `after`. Restoring every effect gives `before`, with its layout too."""
    wanted = {step.address for step in steps if step.op == "restore"}
    data = after
    if before is not None and wanted:
        effects = differences(path, before, after)
        covered = [e.address in wanted or any(address.within(e.address, outer) for outer in wanted) for e in effects]
        if all(covered):
            data = before
        elif any(covered):
            data = _restore(path, [address.split(place)[1] for place in wanted], before, after)
    for step in steps:
        if step.op != "restore" or before is None:
            data = _run_step(path, step, data)
    return data


def _differences(path: str, before: bytes, after: bytes) -> tuple[Effect, ...]:
    whole = (Effect(address.join(path), "modified"),)
    if not (read := _read(path, before, after)):
        return whole
    found: dict[str, set[str]] = {}
    for place, old, new in changes(read[2][0], read[2][1], ""):
        kinds = found.setdefault(place, set())
        if (node := old or new) and node.group != COMMENT:
            kinds.add("modified" if (old and new) or not node.label else "created" if new else "deleted")
    if not found or "" in found or len(found) > _MOST_EFFECTS:
        return whole
    return tuple(
        Effect(
            address.join(path, printable(place)),
            "created" if kinds == {"created"} else "deleted" if kinds == {"deleted"} else "modified",
        )
        for place, kinds in found.items()
    )


# The verifier asks about one change in many states.
_cached, _cached_large = (lru_cache(maxsize=count)(_differences) for count in (32, 3))


def _read(path: str, *versions: bytes) -> tuple[FormatReader, Sequence[Document], list[Node]] | None:
    """The trees of some versions of a file, as plain text unless all parse. None if binary, too large or too deep."""
    if max(map(len, versions)) > MAX_SIZE or not (documents := decode(*versions)):
        return None
    reader = reader_of(path, *(document.text for document in documents))
    try:
        return reader, documents, [reader.read(document.text) for document in documents]
    except TooDeep:
        return None
    except Malformed:
        return plain.READER, documents, [plain.READER.read(document.text) for document in documents]


def _restore(path: str, places: Sequence[str], before: bytes, after: bytes) -> bytes:
    read = _read(path, before, after)
    assert read  # the file has places, or a step could not cover only some of them
    reader, documents, (old, new) = read
    wanted = set(places)
    node = edits.restored(old, new, lambda place: printable(place) in wanted, reader)
    return _written(f"restore {address.join(path, min(places))}", reader, documents[1], node)


def _run_step(path: str, step: Step, data: bytes) -> bytes:
    if step.op == "move" or not (read := _read(path, data)):
        raise InputError(
            f"Cannot {step}: this works only on the whole file.", f"Give the address {address.join(path)}."
        )
    reader, (document,), (root,) = read
    place = address.split(step.address)[1]
    try:
        node = (
            edits.assigned(root, place, step.value, reader) if step.op == "set" else edits.removed(root, place, reader)
        )
    except Malformed as error:
        raise InputError(f"Cannot {step.op} {step.address}: the value {error}.") from None
    return _written(f"{step.op} {step.address}", reader, document, node)


def _written(action: str, reader: FormatReader, document: Document, root: Node) -> bytes:
    text = whole_text(root)
    if reader.prose and text.count("\n") != document.text.count("\n"):
        text = numbering.counted_on(text, document.text, reader.outline)
    try:
        reader.read(text)
        return replace(document, text=text).encode()
    except (Malformed, UnicodeEncodeError) as error:
        raise InputError(f"Cannot {action}: the file would be broken ({error}).", "Name a larger place.") from None
