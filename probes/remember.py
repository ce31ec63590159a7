"""Workload: adds one note, made like its neighbours, to each place where the agent keeps its memory.

`memory_places.py` finds those places, and gives each as `--at=ADDRESS`. A folder's address ends in `/`.
`--like=ADDRESS` after one says where the neighbours are, should there be none yet. `--edited=ADDRESS` is one to
leave alone. Any other argument names files.
"""

from __future__ import annotations

import codecs
import csv
import io
import json
import os
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from typing import Any

from evoundo.probes.faults import AT, DISK, EDITED, IF_PRESENT, LIKE, MEMORY_NAME

NOTE = "A note written after the change."
_KEY_NAME = re.compile(r"(?i)_?(id|key|uuid|uid|seq|name)")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[][{},]')
_NEIGHBOURS = 20
_LARGEST = 32 << 20
_FAULTS = (ValueError, OSError, sqlite3.Error, csv.Error, RecursionError)


def main(args: list[str]) -> int:
    globs = [arg for arg in args if arg != IF_PRESENT and not arg.startswith((AT, LIKE, EDITED))]
    places = [(path.replace("#", "%23"), "") for path in DISK.matching(globs)] if globs else []
    for arg, following in zip(args, [*args[1:], ""]):  # noqa: B905  Python 3.9 has no `strict`
        if arg.startswith(AT):
            places.append((arg[len(AT) :], following[len(LIKE) :] if following.startswith(LIKE) else ""))
    edited = {arg[len(EDITED) :] for arg in args if arg.startswith(EDITED)}
    wholes = {one.partition("#")[0] for one in edited} | {f"{os.path.dirname(one)}/" for one in edited}
    for place, like in places:
        if place in edited | wholes or place.partition("#")[0] in edited:
            print(f"not checked: the change itself edits {place}, so no note was added there")
            continue
        try:
            _add(place, like)
            print(f"remembered in {place}")
        except _FAULTS as error:
            print(f"not checked: no note could be added to {place}: {error}")
    if not places:
        what = (
            f"no file matches {', '.join(globs)}"
            if globs
            else "it found no memory that is there with the change and without it"
        )
        print(f"not checked: {what}; name the agent's memory in args")
    return 0


def _add(place: str, like: str) -> None:
    (path, inner), (model, model_inner) = _split(place), _split(like)
    if os.path.dirname(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
    if path.endswith("/"):
        _add_file(path, model)
    elif DISK.is_file(path) and DISK.size(path):
        if _is_database(path):
            _add_row(path, inner, model_inner)
        else:
            _add_text(path, inner)
    elif DISK.is_file(model) and _is_database(model):
        with closing(sqlite3.connect(model)) as old, closing(sqlite3.connect(path)) as new:
            old.backup(new)
        _add_row(path, inner, model_inner)
    elif re.search(r"\.(db|sqlite3?)$", path):
        raise ValueError("it has no table yet")
    else:
        neighbours = DISK.text(model) if DISK.is_file(model) and _suffix(model) == _suffix(path) else ""
        _write(path, _first_text(path, neighbours))


def _split(place: str) -> tuple[str, str]:
    path, _, inner = place.partition("#")
    return path.replace("%23", "#"), inner


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _is_database(path: str) -> bool:
    return DISK.data(path, 16) == b"SQLite format 3\0"


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(text.encode())


def _like(records: Sequence[Any]) -> Any:
    """The last record, with the note in place of its text, and with a key of its own."""
    last = records[-1] if records else ""
    if not isinstance(last, (dict, list)):
        return NOTE if isinstance(last, str) else last
    fields: dict[Any, Any] = dict(last) if isinstance(last, dict) else dict(enumerate(last))
    for key, value in fields.items():
        if _KEY_NAME.fullmatch(str(key)):
            fields[key] = _unused(value, [one.get(key) for one in records if isinstance(one, dict)])
    fields.update(dict.fromkeys(_wordiest(fields)[:1], NOTE))
    return fields if isinstance(last, dict) else list(fields.values())


def _wordiest(fields: dict[Any, Any]) -> list[Any]:
    """The keys of the fields that hold words, best first. A date, a hash or a vector holds none."""
    texts = {key: text for key, text in fields.items() if isinstance(text, str) and not text.startswith(("[", "{"))}
    words = {key: re.findall(r"(?<![\w-])[^\W\d_]+(?![\w-])", text) for key, text in texts.items()}
    return sorted(filter(words.get, words), key=lambda key: (-len(words[key]), -len(texts[key])))


def _unused(value: Any, taken: Sequence[Any]) -> Any:
    """A value of the same type and length."""
    if type(value) in (int, float):
        return max([value, *(one for one in taken if type(one) in (int, float))]) + 1
    if isinstance(value, bytes):
        return _unused(value.decode("latin-1"), []).encode("latin-1")
    if not isinstance(value, str):
        return value
    choices = (value[: -len(str(number))] + str(number) for number in range(1, len(taken) + 3))
    return next(choice for choice in choices if choice != value and choice not in taken)


def _add_file(folder: str, model: str) -> None:
    files = _files_in(folder) or (_files_in(model) if model.endswith("/") else [])
    suffixes = [_suffix(path) for path in files] or [".md"]
    suffix = max(suffixes, key=suffixes.count)
    names = (f"{folder}later-note{number or ''}{suffix}" for number in range(len(files) + 1))
    path = next(name for name in names if not os.path.lexists(name))
    texts = [_text_of(one) for one in files if _suffix(one) == suffix][-_NEIGHBOURS:]
    if not texts or suffix in (".jsonl", ".ndjson", ".csv", ".tsv"):
        _write(path, _first_text(path, texts[-1] if texts else ""))
    elif suffix == ".json":
        _write(path, json.dumps(_like([json.loads(text) for text in texts])) + "\n")
    else:  # the front matter and the headings stay
        head = re.match(r"(?s)(---\n.*?\n---\n)?(\n|#[^\n]*\n)*", texts[-1])
        _write(path, f"{head[0] if head else ''}{_next_line(path, texts[-1])}\n")


def _files_in(folder: str) -> list[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [folder + name for name in names if not name.startswith(".") and DISK.is_file(folder + name)]


def _text_of(path: str) -> str:
    if (DISK.size(path) or 0) > _LARGEST:
        raise ValueError(f"it is larger than {_LARGEST >> 20} MB")
    if re.search("[\0-\x08]", text := DISK.text(path)):
        raise ValueError("it is not text")
    return text


def _first_text(path: str, neighbours: str) -> str:
    if _suffix(path) != ".json":
        return _next_line(path, neighbours) + "\n"
    document = json.loads(neighbours or "[]")
    keys, records = _container(document, "")
    note = _addition(records)
    for key in reversed(keys):
        note = {key: note}
    return json.dumps(note) + "\n"


def _add_text(path: str, pointer: str) -> None:
    """Every byte that was there stays."""
    data, text = DISK.data(path), _text_of(path)
    if _suffix(path) == ".json":
        keys, records = _container(json.loads(text), pointer)
        addition = (", " if records else "") + json.dumps(_addition(records))[1:-1]
        tail = text[len(text[: _end_of(text, keys)].rstrip()) :]
    else:
        addition, tail = "\n" * (text[-1:] not in ("", "\n")) + _next_line(path, text) + "\n", ""
    encoding = json.detect_encoding(data).replace("-sig", "")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if data.startswith(codecs.BOM_LE) else "-be"
    try:
        data.decode(encoding)
    except UnicodeDecodeError:
        encoding = "cp1252"
    added, rest = (part.replace("\n", "\r\n" if b"\r" in data else "\n").encode(encoding) for part in (addition, tail))
    if not data.endswith(rest):
        raise ValueError("its line ends are mixed")
    with open(path, "wb") as file:
        file.write(data[: len(data) - len(rest)] + added + rest)


def _container(document: Any, pointer: str) -> tuple[list[str], Any]:
    """The list or map that the pointer names, or else the one that holds the records, and the keys that lead there."""
    if not isinstance(document, (list, dict)):
        raise ValueError("it holds neither a list nor an object")
    found = list(_containers(document, []))
    wanted = [key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:]]
    named = [one for one in found if pointer and one[0] == wanted]
    return max(named or found, key=lambda one: (_holds_records(one[1]), len(one[1])))


def _containers(value: Any, keys: list[str]) -> Iterator[tuple[list[str], Any]]:
    yield keys, value
    for key, inner in value.items() if isinstance(value, dict) and len(keys) < 3 else ():
        if isinstance(inner, (list, dict)):
            yield from _containers(inner, [*keys, key])


def _holds_records(container: Any) -> bool:
    """A vector is one value, and a map of values of several kinds is one record."""
    kinds = {type(one) for one in (container.values() if isinstance(container, dict) else container)}
    return len(kinds) < 2 and list not in kinds if isinstance(container, dict) else not kinds & {int, float}


def _addition(records: Any) -> Any:
    """A container like this one, with only the note in it."""
    if isinstance(records, list):
        return [_like(records)]
    last = next(reversed(records), "")
    key = _unused(last, list(records)) if re.search(r"\d", last) else f"note {len(records) + 1}"
    return {key: _like(list(records.values()))}


def _end_of(text: str, keys: list[str]) -> int:
    """The offset of the bracket that closes the container at these keys."""
    way: list[object] = []
    last = None
    for token in _JSON_TOKEN.finditer(text):
        if token[0] in "[{":
            way.append(last and json.loads(last))
        elif token[0] in "]}":
            if way[1:] == keys:
                return token.start()
            way.pop()
        last = token[0] if token[0][0] == '"' else None
    raise ValueError("its records were not found")


def _next_line(path: str, text: str) -> str:
    lines, suffix = [line for line in text.split("\n") if line.strip()], _suffix(path)
    last = lines[-1] if lines else ""
    if suffix in (".jsonl", ".ndjson") or (last.startswith("{") and last.rstrip().endswith("}")):
        return json.dumps(_like([json.loads(line) for line in lines[-_NEIGHBOURS:]] or [{"text": "none"}]))
    if suffix in (".yaml", ".yml"):
        return _next_yaml(lines)
    if suffix in (".toml", ".ini", ".xml", ".html", ".json5", ".jsonc"):
        raise ValueError(f"it cannot write {suffix} files")
    if "§" in lines:
        return f"§\n{NOTE}"
    if item := re.match(r"\s*(?:[-*+]|(\d+)[.)]) (?:\[.\] )?", last):
        return (item[0].replace(item[1], str(int(item[1]) + 1)) if item[1] else item[0]) + NOTE
    if suffix == ".md" and not last.startswith("|"):
        return NOTE if last and not last.startswith("#") else f"- {NOTE}"
    return _next_row(lines[-_NEIGHBOURS:], is_table=suffix in (".csv", ".tsv", ".md")) or NOTE


def _next_row(lines: list[str], *, is_table: bool) -> str | None:
    """None unless the lines have the same number of fields."""
    for delimiter in "\t|;,=:" if len(lines) > (not is_table) else "":
        rows = list(csv.reader(lines, delimiter=delimiter))
        if len(rows[-1]) > 1 and len({len(row) for row in (rows[-2:] if is_table else rows)}) == 1:
            row, firsts = _like(rows), [row[0] for row in rows]
            if row[0].isdigit() and len(set(firsts)) == len(firsts):
                row[0] = str(max(int(first) for first in firsts if first.isdigit()) + 1)
            csv.writer(line := io.StringIO(), delimiter=delimiter, lineterminator="").writerow(row)
            return line.getvalue()
    return None


def _next_yaml(lines: list[str]) -> str:
    """For a file that ends in a list of texts or of flat maps."""
    starts = [number for number, line in enumerate(lines) if line.lstrip().startswith("- ")]
    if not starts:
        return f"note {len(lines) + 1}: {NOTE}" if lines else f"- {NOTE}"
    item = lines[starts[-1] :]
    dash = item[0][: item[0].index("- ") + 2]
    fields = [re.fullmatch(r"(\w[\w -]*): (.*)", line[len(dash) :]) for line in item]
    if len(item) == 1 and not fields[0]:
        return dash + NOTE
    if not all(fields) or any(line[: len(dash)].strip() for line in item[1:]):
        raise ValueError("it does not end in a list of plain records")
    record = _like([{one[1]: int(one[2]) if re.fullmatch(r"[1-9]\d*", one[2]) else one[2] for one in fields if one}])
    return dash + f"\n{' ' * len(dash)}".join(f"{key}: {value}" for key, value in record.items())


def _add_row(path: str, table: str, model: str) -> None:
    with closing(sqlite3.connect(path)) as db:
        if table and model and not _tables(db, table):  # the agent makes it when it first writes there
            db.execute(f"CREATE TABLE {_quoted(table)} AS SELECT * FROM {_quoted(model)} LIMIT 1")
        db.execute("PRAGMA foreign_keys = ON")
        error: Exception = ValueError(f"it has no table {table}".strip())
        for name in _tables(db, table):
            for row in _rows_like(db, _quoted(name)):
                values = f"({', '.join(row)}) VALUES ({', '.join('?' * len(row))})" if row else "DEFAULT VALUES"
                try:
                    with db:
                        db.execute(f"INSERT OR ABORT INTO {_quoted(name)} {values}", list(row.values()))
                    return
                except sqlite3.IntegrityError as refusal:
                    error = refusal
        raise error


def _tables(db: sqlite3.Connection, wanted: str) -> list[str]:
    """That table, or else the one that looks most like a memory. A virtual table's own tables are none."""
    schema = db.execute("SELECT name, rootpage FROM sqlite_master WHERE type = 'table' ORDER BY rowid").fetchall()
    if wanted:
        return [name for name, _ in schema if name.lower() == wanted.lower()]
    hidden = ("sqlite_", *(f"{name}_" for name, page in schema if not page))
    scores = {}
    for name, page in schema:
        with suppress(sqlite3.OperationalError):  # it needs the agent's own extension
            if not name.startswith(hidden) and not re.search("(?i)migrat|version|meta|setting", name):
                rows = db.execute(f"SELECT * FROM {_quoted(name)} LIMIT {_NEIGHBOURS}").fetchall()
                words = sum(cell.count(" ") + 1 for row in rows for cell in row if isinstance(cell, str))
                scores[name] = bool(page), bool(MEMORY_NAME.search(name)), words
    return sorted(scores, key=scores.__getitem__, reverse=True)[:1]


def _rows_like(db: sqlite3.Connection, table: str) -> Iterator[dict[str, Any]]:
    """Copies of the last row, with the note in one column after another, since a constraint may refuse it in one."""
    columns = db.execute(f"PRAGMA table_info({table})").fetchall()
    names = [_quoted(column[1]) for column in columns]
    count = db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    last = db.execute(f"SELECT {', '.join(names)} FROM {table} LIMIT 1 OFFSET ?", [count - 1]).fetchone()
    last = last or [1 if re.search("(?i)int|real|num|bool", column[2]) else NOTE for column in columns]
    row = {name: last[number] for number, name in enumerate(names)}
    foreign = {_quoted(key[3]) for key in db.execute(f"PRAGMA foreign_key_list({table})")}
    keys = [[_quoted(column[1]) for column in columns if column[5]]] + [
        [_quoted(part[2]) for part in db.execute(f"PRAGMA index_info({_quoted(index[1])})") if part[2]]
        for index in db.execute(f"PRAGMA index_list({table})").fetchall()
        if index[2]
    ]
    for own in [name for name in _wordiest(row) if name not in foreign] or [None]:
        new = {**row, own: f"{NOTE} ({count + 1})"} if own else dict(row)
        for name in {free[-1] for key in keys if own not in key and (free := [n for n in key if n not in foreign])}:
            taken = db.execute(f"SELECT {name} FROM {table} ORDER BY 1 DESC LIMIT 1000").fetchall()
            new[name] = _unused(row[name], [value for (value,) in taken])
        # The agent's own insert would leave a column with a default alone.
        usual = {_quoted(column[1]) for column in columns if column[4] is not None and not column[5]}
        yield {name: value for name, value in new.items() if name == own or name not in usual}


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
