"""How a merged text is saved: its encoding, its BOM and its line ends are merged apart from its words."""

from __future__ import annotations

from dataclasses import replace

from evoundo.resources.files.formats.encoding import Document
from evoundo.resources.files.formats.text.reader import split_lines
from evoundo.resources.files.merge.align import common, pick


def texts_to_merge(base: Document, target: Document, current: Document) -> list[str]:
    """The blank line that `echo > file` leaves is the change's own, and goes with it whatever was added since."""
    old, wanted, found = map(_with_line_feeds, (base, target, current))
    if old.isspace() and old != wanted and found.startswith(old):
        return ["", wanted, found.removeprefix(old)]
    return [old, wanted, found]


def _with_line_feeds(document: Document) -> str:
    """Its text with one kind of line end, even if the file mixes them."""
    return document.text.replace("\r\n", "\n")


def saved(text: str, base: Document, target: Document, current: Document) -> bytes:
    """Raises UnicodeEncodeError for a character that the encoding lacks."""
    # A last line that later work wrote keeps its own line end, or its lack of one.
    old, now, new = (split_lines(version[-2000:])[-1:] for version in (*map(_with_line_feeds, (base, current)), text))
    later = current.terminated if current.text else base.terminated
    document = Document(
        text,
        pick(base.encoding, target.encoding, current.encoding) or current.encoding or target.encoding,
        pick(base.bom, target.bom, current.bom),
        pick(base.newline, target.newline, current.newline) or current.newline or target.newline,
        later if new == now != old else pick(base.terminated, target.terminated, later),
    )
    if any("\r\n" in version.text for version in (base, target, current)):
        text = _with_own_ends(split_lines(text), base, target, current)
        document = replace(document, text=text if document.terminated else text.removesuffix("\r\n"))
    return document.encode()


def _with_own_ends(lines: list[str], *versions: Document) -> str:
    """Where line ends are mixed, each line keeps its own. A line that no version has ends like the one above it."""
    base, target, current = (_ends(lines, version) for version in versions)
    end = next(iter(current.values()), "\n")
    parts = []
    for index, line in enumerate(lines):
        now = current.get(index) or target.get(index) or end
        end = pick(base.get(index), target.get(index), now) or now
        parts += [line, end]
    return "".join(parts)


def _ends(lines: list[str], version: Document) -> dict[int, str]:
    own = version.text.split("\n")[: -1 if version.terminated else -2]
    pairs = common(lines, [line.removesuffix("\r") for line in own])
    return {index: "\r\n" if own[place].endswith("\r") else "\n" for index, place in pairs}
