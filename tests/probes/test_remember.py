import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from evoundo.probes.remember import NOTE, main

SAVED_AS = {
    "plain": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
}
# `@` marks where the addition goes.
NEIGHBOURS = {
    "list.md": ("# Memory\n* thé\n@", f"* {NOTE}\n"),
    "numbered.md": ("1. thé\n2. milk@", f"\n3. {NOTE}\n"),
    "signs.md": ("thé\n§\nmilk@", f"\n§\n{NOTE}\n"),
    "table.md": ("|n|what|\n|-|-|\n|7|thé vert|\n@", f"|7|{NOTE}|\n"),
    "list.json": ('[\n  "thé"@\n]\n', f', "{NOTE}"'),
    "nested.json": ('{"v": 1, "prefs": {"a]": "thé"@}, "last": "é"}\n', f', "note 2": "{NOTE}"'),
    "vectors.jsonl": ('{"id": 4, "text": "thé", "v": [1, 2]}\n@', f'{{"id": 5, "text": "{NOTE}", "v": [1, 2]}}\n'),
    "rows.csv": ('id;what;day\n1;"thé; hot";2030-01-01\n@', f"2;{NOTE};2030-01-01\n"),
    "tabs": ("thé\t0,1\nmilk\t1,0\n@", f"{NOTE}\t1,0\n"),
    "items.yaml": ("notes:\n  - id: 1\n    text: thé\n@", f"  - id: 2\n    text: {NOTE}\n"),
}
REMEMBER = '[verify]\nstates = 1\n[[probes]]\nuse = "remember"\nrole = "workload"\n'


@pytest.fixture
def here(harness, monkeypatch):
    monkeypatch.chdir(harness.root)
    return harness


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_a_note_looks_like_its_neighbours(here, saved):
    here.write({path: saved(text.replace("@", "")) for path, (text, _) in NEIGHBOURS.items()})
    assert main(["."]) == 0
    for path, (text, addition) in NEIGHBOURS.items():
        assert Path(path).read_bytes() == saved(text.replace("@", addition)), path


def test_a_new_file_looks_like_those_of_the_old_place(here):
    here.write({"old/a.json": '{"text": "tea", "v": [1]}', "cards/a.md": "---\nby: me\n---\nTea\n", "a.csv": "tea,3\n"})
    main(["--at=new/", "--like=old/", "--at=cards/", "--at=b/b.csv", "--like=a.csv"])
    assert json.loads(here.read("new/later-note.json")) == {"text": NOTE, "v": [1]}
    assert (here.read("cards/later-note.md"), here.read("b/b.csv")) == (f"---\nby: me\n---\n{NOTE}\n", f"{NOTE},3\n")


def test_a_row_keeps_the_constraints(here):
    with closing(sqlite3.connect("a.db")) as db:
        db.executescript("""
            CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT); INSERT INTO users VALUES (7, 'Ann');
            CREATE TABLE facts (
                id TEXT PRIMARY KEY, user INT NOT NULL REFERENCES users, n INT, body TEXT NOT NULL, vector BLOB,
                kind TEXT CHECK (kind IN ('a long kind')), size AS (length(body)), UNIQUE (n, user)) WITHOUT ROWID;
            INSERT INTO facts VALUES ('f-1', 7, 1, 'tea', x'0102', 'a long kind');""")
        main(["--at=a.db", "--at=a.db#facts"])
        rows = db.execute("SELECT user, n, body LIKE 'A note%', vector, kind FROM facts ORDER BY n").fetchall()
    assert rows == [(7, n, n > 1, b"\1\2", "a long kind") for n in (1, 2, 3)]


@pytest.mark.parametrize("content", [b"\x80\x04\x95\0\1", b"{", b"7", b"SQLite format 3\0" * 99])
def test_it_leaves_alone_what_it_cannot_write(here, capsys, content):
    here.write({"a.json": content})
    assert main(["a.json"]) == 0 and Path("a.json").read_bytes() == content
    assert capsys.readouterr().out.startswith("not checked: no note could be added to a.json")


@pytest.mark.parametrize(
    ("files", "change"),
    [
        ({"a.py": ""}, {"a.py": "A = 1\n"}),
        ({"memory.md": "- tea\n"}, {"memory.md": None}),
        ({"memory.md": "- tea\n", "notes.txt": "tea\n"}, {"notes.txt": b"\0\1\2", "a.py": ""}),
        ({"memory.md": "# Memory\n\n- tea\n"}, {"memory.md": "# Memory\n\n- tea\n\n## People\n\n- Ann\n"}),
    ],
)
def test_it_steps_aside_and_rejects_nothing(harness, files, change):
    verdict = harness.guard(files, REMEMBER).propose(after=change)
    assert verdict.decision == "accepted" and "The workload 'remember' was left out" in " ".join(verdict.not_checked)


@pytest.mark.parametrize("moved", [{}, {"m2.md": "- tea\n"}], ids=["deleted", "moved"])
def test_a_memory_that_the_policy_names_must_stay(harness, moved):
    guard = harness.guard({"memory.md": "- tea\n"}, REMEMBER + 'args = ["memory.md"]\n')
    verdict = guard.propose(after={"memory.md": None} | moved)
    assert verdict.decision == "rejected" and "no file matches memory.md" in verdict.findings[0].actual


def test_the_journal_shows_where_the_agent_writes(harness):
    guard = harness.guard({"brain/people.txt": "Ann\n", "a.py": ""}, REMEMBER)
    assert "workload" not in guard.propose(after={"a.py": "A = 1\n"}).states.kinds
    harness.write({"brain/people.txt": "Ann\nBo\n"})
    assert guard.propose(after={"a.py": "A = 2\n"}).states.kinds["workload"] == 1


def test_the_note_goes_where_a_setting_sends_it(harness):
    guard = harness.guard({"config.yaml": "memory: a.txt\nsize: 1\n", "a.txt": "tea\n"}, REMEMBER)
    assert guard.propose(after={"config.yaml": "memory: a.txt\nsize: 2\n"}).decision == "accepted"
    verdict = guard.propose(after={"config.yaml": "memory: b/b.txt\nsize: 2\n"})
    assert (verdict.recoverability, verdict.findings[0].address) == ("irreversible", "a.txt")


def test_the_note_goes_where_the_code_writes(harness):
    code = "P = 'kept/{}.txt'\ndef put(text): open(P, 'a').write(text)\ndef get(): print(open(P).read())\n"
    guard = harness.guard({"agent.py": code.format("a"), "kept/a.txt": "tea\n"}, REMEMBER)
    assert guard.propose(after={"agent.py": code.format("a") + "N = 1\n"}).states.kinds["workload"] == 1
    verdict = guard.propose(after={"agent.py": code.format("b")})
    assert (verdict.recoverability, verdict.findings[0].address) == ("irreversible", "kept/a.txt")
