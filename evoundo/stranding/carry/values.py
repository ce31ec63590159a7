"""Reads data as plain values, to learn renames and to check a result. It shares no parser with `trees.py`."""

from __future__ import annotations

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

from evoundo.resources.files.formats.table import FORMATS

Syntax = Literal["json", "jsonl", "yaml", "csv", "text"]
Name = tuple[int, str]  # a key or column, with the number of maps around it. A heading has 0, and keeps its `#`.
Renames = Mapping[Name, str]  # the old name for each new one
Fields = Mapping[Name, list[Any]]
Keys = tuple[str, ...]

HEADING = re.compile(r"#{1,6}[ \t]+\S.*")
FRONT_MATTER = re.compile(r"---[ \t]*\r?\n(?=[\"']?[\w-][^\n:]*:)(.*?\n)---[ \t]*(?=\r?\n)", re.DOTALL)
# Keys beside the records, for the next id or the last write. Of two such values the higher one holds.
BOOKKEEPING = re.compile(
    r"(?i)(?:next|last|max)_?(?:id|seq)|(?:id_?)counter|seq|(?:last_?)?(?:updated|modified|saved)(?:_?at)?"
)
_SPELL = json.JSONEncoder(sort_keys=True, ensure_ascii=False, check_circular=False, default=str).encode
_NUMBERED = re.compile(r"^\d{1,9}(?=[.)] )")


class NotMechanical(Exception):
    """Its text completes the sentence "It cannot be carried, because ..."."""


def value_of(text: str, syntax: Syntax) -> Any:
    """Text is a map: its front matter, and the lines under each heading. Raises ValueError."""
    if syntax == "jsonl":
        return [json.loads(line) for line in text.split("\n") if line.strip()]
    if syntax == "csv":
        header, *rows = csv_rows(text)
        return [dict(zip(header, row, strict=True)) for row in rows]
    if syntax == "yaml":
        return _yaml(text)
    if syntax == "json":
        read = FORMATS["json"].oracle.values
        assert read
        return read(text).value
    front = FRONT_MATTER.match(text)
    value: dict[str, Any] = {**(_yaml(front[1]) if front else {}), "": (lines := list[str]())}
    for line in map(str.rstrip, text[front.end() if front else 0 :].split("\n")):
        if HEADING.fullmatch(line):
            lines = value.setdefault(line, [])
        elif any(map(str.isalnum, line)):
            lines.append(_NUMBERED.sub("0", line))
    return value


def _yaml(text: str) -> Any:
    import yaml

    try:
        value = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        if any(isinstance(event, yaml.AliasEvent) for event in (yaml.parse(text) if "*" in text else ())):
            raise ValueError("it has aliases")
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None
    return {} if value is None else value


def delimiter_of(text: str) -> str:
    return max(",\t;|", key=text.partition("\n")[0].count)


def csv_rows(text: str) -> list[list[str]]:
    try:
        return [row for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter_of(text)) if row]
    except csv.Error as error:
        raise ValueError(str(error)) from None


def name_of(key: object, depth: int) -> Name:
    name = str(key)
    return 0 if depth == 1 and name[:1] == "#" and HEADING.fullmatch(name) else depth, name


def fields(values: Iterable[Any]) -> dict[Name, list[Any]]:
    """All that stands under each name."""
    found = defaultdict(list)

    def visit(value: Any, depth: int) -> None:
        for item in value if isinstance(value, list) else ():
            visit(item, depth)
        for key, item in value.items() if isinstance(value, dict) else ():
            found[name_of(key, depth)].append(item)
            if isinstance(item, dict | list):
                visit(item, depth + 1)

    visit(list(values), 1)
    return dict(found)


def scalars(value: Any) -> list[str]:
    """What a value holds, whatever its keys are called."""
    if isinstance(value, dict | list):
        return sorted(one for item in (value.values() if isinstance(value, dict) else value) for one in scalars(item))
    return [repr(value)]


def renamed(value: Any, renames: Renames, depth: int = 1) -> Any:
    """Where a map has both names, the new one's value counts, but two lists or maps of records are joined."""
    if isinstance(value, list):
        return [renamed(item, renames, depth) for item in value]
    if not (renames and isinstance(value, dict)):
        return value
    result: dict[Any, Any] = {}
    for key, item in value.items():
        name = renames.get(name_of(key, depth), key)
        item = renamed(item, renames, depth + 1) if isinstance(item, dict | list) else item
        result[name] = _joined(*(item, result[name])[:: 1 if name == key else -1]) if name in result else item
    return result


def _joined(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _joined(old.get(key), item) for key, item in new.items()}
    return old + new if isinstance(old, list) and isinstance(new, list) and not is_vector(new) else new


def is_vector(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 1 and all(isinstance(item, int | float) for item in value)


def records(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Each item of a list, and each other value in a map, with the keys that lead to it."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from records(item, (*keys, str(key)))
    elif isinstance(value, list) and not is_vector(value):
        yield from ((keys, item) for item in value)
    elif value is not None:
        yield keys, value


def spelt(value: Any) -> str:
    """Equal for equal values."""
    try:
        return _SPELL(value)
    except TypeError:  # YAML has keys of any type
        return _SPELL(_with_text_keys(value))


def _with_text_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_text_keys(item) for key, item in value.items()}
    return [_with_text_keys(item) for item in value] if isinstance(value, list) else value


def tally(values: Iterable[Any]) -> Counter[tuple[Keys, str]]:
    return Counter((keys, spelt(record)) for value in values for keys, record in records(value))
