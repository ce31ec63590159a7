"""Workload: adds one note to each of the agent's memories, wherever they are now and in their own format."""

from __future__ import annotations

import json
import os
import re
import sqlite3
from contextlib import closing

from evoundo.probes.faults import DISK, IF_PRESENT

NOTE = "A note written after the change."
_MEMORY_FILE = re.compile(r"(?i)memor(y|ies)\.(md|txt|jsonl?|db|sqlite3?)")
_MEMORY_TABLE = re.compile(r"(?i)memor(y|ies)|notes?|facts?")


def main(args: list[str]) -> int:
    named = [arg for arg in args if arg != IF_PRESENT]
    paths = [path for path in DISK.matching(named) if named or _MEMORY_FILE.fullmatch(os.path.basename(path))]
    for path in paths:
        with open(path, "rb") as file:
            data = file.read(16)
        try:
            (_add_rows if data == b"SQLite format 3\0" else _add_text)(path)
        except (ValueError, OSError, sqlite3.Error) as error:
            print(f"fault: {path}: cannot add a note: {error}")
            return 1
        print(f"remembered in {path}")
    if missing := not paths and IF_PRESENT not in args:
        print(f"fault: {', '.join(args) or 'memory.*'}: no such file; name the agent's memory in args")
    return int(missing)


def _add_text(path: str) -> None:
    with open(path, "rb") as file:
        data = file.read()
    text = DISK.text(path)
    if path.endswith(".json"):
        # Spliced before the closing bracket, so that every other byte stays.
        notes = json.loads(text)
        if not isinstance(notes, (list, dict)):
            raise ValueError("it holds neither a list nor an object")
        note = _like(notes[-1] if notes else "") if isinstance(notes, list) else {f"note {len(notes) + 1}": NOTE}
        addition = (", " if notes else "") + json.dumps([note] if isinstance(notes, list) else note)[1:-1]
        tail = len(text[len(text.rstrip()[:-1].rstrip()) :].replace("\n", "\r\n" if b"\r" in data else "\n"))
    else:
        lines = text.strip().split("\n")
        if path.endswith(".jsonl"):
            addition = json.dumps(_like(json.loads(lines[-1] or '""')))
        else:
            addition = f"§\n{NOTE}" if "§" in lines else f"- {NOTE}" if path.endswith(".md") else NOTE
        addition, tail = ("\n" if text and not text.endswith("\n") else "") + addition + "\n", 0
    encoding = json.detect_encoding(data).replace("-sig", "")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if data[0] == 0xFF else "-be"
    cut = len(data) - tail * len(" ".encode(encoding))
    with open(path, "wb") as file:
        file.write(data[:cut] + addition.replace("\n", "\r\n" if b"\r" in data else "\n").encode(encoding) + data[cut:])


def _like(last: object) -> object:
    """A new note in the shape of the last one."""
    if not isinstance(last, dict):
        return NOTE
    longest = max(last, key=lambda key: len(last[key]) if isinstance(last[key], str) else -1, default="text")
    return {**last, longest: NOTE}


def _add_rows(path: str) -> None:
    with closing(sqlite3.connect(path)) as db, db:
        names = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rowid")]
        if not names:
            raise ValueError("it has no table")
        table = next(filter(_MEMORY_TABLE.fullmatch, names), names[0])
        count = db.execute(f"SELECT count(*) FROM {_quoted(table)}").fetchone()[0]
        row = {
            _quoted(name): count + 1 if re.search("(?i)int|real|num|bool", kind) else f"{NOTE} ({count + 1})"
            for _, name, kind, _, default, key in db.execute(f"PRAGMA table_info({_quoted(table)})")
            if default is None and not (key and kind.upper() == "INTEGER")
        }
        values = f"({', '.join(row)}) VALUES ({', '.join('?' * len(row))})" if row else "DEFAULT VALUES"
        db.execute(f"INSERT INTO {_quoted(table)} {values}", list(row.values()))


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
