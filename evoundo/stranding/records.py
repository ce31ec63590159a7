"""Reads a file or a dataset as the records that it holds, whatever its name says."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from evoundo.model import address, roles
from evoundo.model.state import File, Image, Inode
from evoundo.model.suffixes import named
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.table import FORMATS, format_of
from evoundo.resources.table import DATASETS

MAX_FILE = 32 << 20
BINARY, UNREAD = "\0", "\1"  # the text of the one record that a binary file is, and a larger one
_MAX_DEPTH, _MAX_NOTE = 3, 10_000
_ROW = re.compile(r'(?m)(?:(?:^|(?<=[,;\t]))"(?:[^"]|""){0,10000}+"|[^\n])++')  # a cell in quotes may hold a line break
_CONTINUED = re.compile(r"[ \t]++(?![-*+] |\d+\. )\S")
_HEADING = re.compile(r"#{1,6}[ \t]+(\S.*)")

Layout = Literal["rows", "list", "map", "lines", "bytes"]


@dataclass(frozen=True, slots=True)
class StoredRecord:
    """`text` is a line or JSON. `key` is a map's key, a row's place, or the id of a binary file's content."""

    text: str
    key: str | None = None

    @property
    def value(self) -> object:
        """What it holds if it is JSON, and else its text. A row is a map of its cells."""
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError):
            return self.text


@dataclass(frozen=True, slots=True)
class Collection:
    layout: Layout
    records: list[StoredRecord]


def collections_in(path: str, inode: Inode | None) -> dict[str, Collection]:
    """By place: each table, list, map and Markdown section. Other text is its lines, at the empty place."""
    if isinstance(inode, Image):
        return _tables(inode)
    if not isinstance(inode, File):
        return {}
    if (text := text_of(inode)) is None:
        return {
            "": Collection(
                "bytes", [StoredRecord(UNREAD if inode.content.size > MAX_FILE else BINARY, inode.content.id)]
            )
        }
    text = re.sub(r"\r\n?", "\n", text)  # where the line ends are mixed
    if isinstance(value := _document(path, text), dict | list):
        with suppress(RecursionError):
            return dict(_containers(value, ()))
    return (
        _sections(text)
        if roles.is_markdown(path)
        else {"": _lines(_ROW.findall(text) if is_table(path) else text.split("\n"))}
    )


def is_table(path: str) -> bool:
    return named(path).lower().endswith((".csv", ".tsv"))


def text_of(inode: Inode | None, limit: int | None = None) -> str | None:
    if (
        isinstance(inode, File)
        and inode.content.size <= (limit or MAX_FILE)
        and (documents := decode(inode.content.read()))
    ):
        return documents[0].text
    return None


def _tables(image: Image) -> dict[str, Collection]:
    merger = DATASETS[image.kind].merger
    return {
        table: Collection("rows", [StoredRecord(_json(cells), place) for place, cells in rows.items()])
        for table in merger.own_tables(image.content)
        if (rows := merger.rows(image.content, table))
    }


def _document(path: str, text: str) -> object:
    """None unless the whole text is one value. JSON Lines with one record only look so."""
    format = format_of(path)
    with suppress(ValueError, RecursionError):
        if format is FORMATS["json"] or text.count("\n") > 1:
            return json.loads(text)
    with suppress(Malformed, ValueError, RecursionError):
        if format in (FORMATS["yaml"], FORMATS["toml"]) or (format is FORMATS["json"] and len(text) <= roles.MAX_TEXT):
            value = json.loads(format.reader.read(text).value)  # this reads JSON with comments too, but slowly
            return value[0] if format is FORMATS["yaml"] and len(value) == 1 else value  # a list of documents
    return None


def _containers(value: dict[str, object] | list[object], keys: tuple[str, ...]) -> Iterator[tuple[str, Collection]]:
    """A map that holds only lists, or several kinds of value, is a frame around its containers."""
    if isinstance(value, list):
        yield address.pointer(*keys), Collection("list", [StoredRecord(_json(item)) for item in value])
        return
    inner = {key: one for key, one in value.items() if len(keys) < _MAX_DEPTH and _holds_records(one)}
    own = [StoredRecord(_json(one), key) for key, one in value.items() if key not in inner]
    yield address.pointer(*keys), Collection("map", own)
    for key, one in inner.items():
        assert isinstance(one, dict | list)
        yield from _containers(one, (*keys, key))


def _holds_records(value: object) -> bool:
    """A vector is one value, and a map of fields is one record."""
    if isinstance(value, list):
        return not (value and all(isinstance(item, int | float) for item in value))
    return isinstance(value, dict) and len({type(one) for one in value.values()}) <= 1


def _sections(text: str) -> dict[str, Collection]:
    sections: dict[str, list[str]] = {"": (lines := [])}
    for line in text.split("\n"):
        if heading := _HEADING.fullmatch(line):
            lines = sections.setdefault(heading[1].rstrip(" \t#") or "#", [])
        elif lines and _CONTINUED.match(line) and len(lines[-1]) < _MAX_NOTE:
            lines[-1] += f"\n{line}"
        else:
            lines.append(line)
    found = {title: _lines(lines) for title, lines in sections.items()}
    is_only_headings = len(found) > 2 and not any(one.records for one in found.values())
    return {"": _lines(text.split("\n"))} if is_only_headings else found


def _lines(lines: list[str]) -> Collection:
    """Rules and marks between records, such as `---` or `§`, are none themselves."""
    return Collection("lines", [StoredRecord(line) for line in lines if any(map(str.isalnum, line))])


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
