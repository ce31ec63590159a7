"""After a carry, a store holds what it would hold if the change had never been made."""

import csv
import io
import json
import os
import random
import sqlite3
from contextlib import closing

import pytest
import yaml
from carrying import carried, files_of, settings

SEEDS = range(int(os.environ.get("EVOUNDO_CARRY_SEEDS", "12")))
WORDS = ["tea", "café", "a, b", 'say "hi"', "x: y", "#7", "body", "text", "it's", "[1]"]


def as_csv(notes, key, draw):
    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows([["kind", key], *(["note", note] for note in notes)])
    return out.getvalue()


def as_database(notes, key, draw):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE TABLE notes (id INTEGER PRIMARY KEY, {key} TEXT NOT NULL)")
        db.executemany("INSERT INTO notes VALUES (?, ?)", [(note.id, str(note)) for note in notes])
        return db.serialize()


def rows_of(data):
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(data)
        return [text for (text,) in db.execute("SELECT text FROM notes ORDER BY id")]


def nested(notes, key):
    return [{"kind": "note", "data": {key: str(note)}} for note in notes]


def unnested(records):
    assert all(record.keys() == {"kind", "data"} and record["data"].keys() == {"text"} for record in records)
    return [record["data"]["text"] for record in records]


def numbered(text):
    title, *lines = filter(None, text.split("\n"))
    assert title == "## text"
    assert [line.partition(". ")[0] for line in lines] == [str(n) for n in range(1, len(lines) + 1)]
    return [line.partition(". ")[2] for line in lines]


# For each suffix: how the agent writes its notes, and how the old agent reads them.
STORES = {
    "jsonl": (
        lambda notes, key, draw: "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in nested(notes, key)),
        lambda text: unnested([json.loads(line) for line in text.splitlines()]),
    ),
    "json": (
        lambda notes, key, draw: (
            json.dumps({"v": 1, "all": nested(notes, key)}, indent=draw.choice([None, 2, 4])) + "\n"
        ),
        lambda text: unnested(json.loads(text)["all"]),
    ),
    "yaml": (
        lambda notes, key, draw: yaml.safe_dump(
            {"all": nested(notes, key)}, allow_unicode=True, default_flow_style=draw.choice([False, False, None])
        ),
        lambda text: unnested(yaml.safe_load(text)["all"]),
    ),
    "csv": (as_csv, lambda text: [row["text"] for row in csv.DictReader(io.StringIO(text))]),
    "md": (
        lambda notes, key, draw: f"## {key}\n\n" + "".join(f"{n}. {note}\n" for n, note in enumerate(notes, 1)),
        numbered,
    ),
    "db": (as_database, rows_of),
}


class Note(str):
    id = 0


def appended(notes, draw, label, count):
    notes, first = list(notes), max((note.id for note in notes), default=0) + 1
    for number in range(count):
        notes.append(note := Note(f"{label} {number} {draw.choice(WORDS)}"))
        note.id = first + number
    return notes


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("suffix", STORES)
def test_a_carry_gives_the_store_of_a_world_without_the_change(suffix, seed):
    draw = random.Random(f"{suffix} {seed}")
    write, read = STORES[suffix]
    how = draw.choice(["left", "copied", "moved", "in place"])
    key = "body" if how == "in place" else draw.choice(["text", "body"])
    home, source = f"memory/notes.{suffix}", f"memory/notes.{suffix}" if how == "in place" else f"data/v2.{suffix}"
    encoding, newline = draw.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]), draw.choice(["\n", "\r\n"])
    is_cut = draw.random() < 0.2

    def saved(notes, key, own=True):
        text = write(notes, key, draw)
        if suffix == "db" or not (own or encoding == "cp1252" or draw.random() < 0.5):
            return text
        return (text.removesuffix("\n") if is_cut else text).replace("\n", newline).encode(encoding)

    old = appended([], draw, "old", draw.choice([0, 1, 2, 3, 6]))
    has_home = bool(old) or how != "left" or draw.random() < 0.5
    before = settings(file=home, field="text") | ({home: saved(old, "text")} if has_home else {})
    change = settings(file=source, field=key) | ({home: None} if how == "moved" else {})
    notes = [] if how == "left" else list(old)
    if how != "left":
        change[source] = saved(notes, key)
    later = appended(notes, draw, "later", draw.choice([1, 2, 5]))[len(notes) :]
    if len(notes) > 2 and draw.random() < 0.5:
        del notes[draw.randrange(len(notes) - 1)]
    if notes and draw.random() < 0.5:
        at = draw.randrange(len(notes))
        id, notes[at] = notes[at].id, Note(f"{notes[at]} edited")
        notes[at].id = id
    since = {source: saved(notes + later, key, own=how != "left" or not has_home)}
    grown = []
    if how in ("left", "copied") and has_home and draw.random() < 0.4:
        grown = appended(old, draw, "grown", 2)[len(old) :]
        since[home] = saved(old + grown, "text")

    files = files_of(carried(before, change, since, (source, home)))

    assert files.keys() == {"settings.yaml", home}
    assert files["settings.yaml"] == before["settings.yaml"].encode()
    data = files[home]
    if suffix != "db":  # a new file, or one without records, may have another encoding
        is_own = old or how != "left" or encoding == "cp1252"
        data = data.decode(encoding if is_own else json.detect_encoding(data)).replace("\r\n", "\n")
    found = read(data)
    assert [note for note in found if note not in grown] == [*(old if how == "left" else notes), *later]
    assert [note for note in found if note in grown] == grown
    if how == "left" and old and suffix in ("jsonl", "csv", "md"):
        assert files[home].startswith(since.get(home, before[home]))
