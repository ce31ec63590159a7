import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from driver import FEW_STATES, python

from evoundo.model.policy import Probe
from evoundo.probes.catalogue import command_for

ENGLISH = [f"The user wants report number {number} on Mondays." for number in range(6)]
CHINESE = [f"用户希望在每周一收到第{number}份报告。" for number in "一二三四五六"]
RUSSIAN = [f"Пользователь ждёт отчёт номер {number} по понедельникам." for number in range(6)]


def page(*groups):
    return "".join(f"- {line}\n" for group in groups for line in group)


def policy(*args):
    return f'{FEW_STATES}[[probes]]\nuse = "compaction"\nargs = {json.dumps(args)}\n'


def faults(harness, old, new, *args):
    harness.write(new)
    harness.write({f"../elsewhere/{name}": text for name, text in old.items()})
    command = command_for(Probe(use="compaction", args=args))
    env = {"PATH": os.defpath, "EVOUNDO_WITNESS": str(harness.outside)}
    done = subprocess.run(["sh", "-c", command], cwd=harness.root, env=env, capture_output=True, text=True)
    found = [line.removeprefix("fault: ") for line in done.stdout.splitlines() if line.startswith("fault: ")]
    assert (done.stderr, done.returncode) == ("", int(bool(found)))
    return found


@pytest.mark.parametrize(
    ("new", "fault"),
    [
        (page(ENGLISH[:3], CHINESE[:3], RUSSIAN[:2]), None),
        (page(ENGLISH, CHINESE, RUSSIAN, ["More."]), None),
        ("\n", "memory.md: was emptied"),
        ("# Memory\n", "memory.md: keeps 1%, which is less than 10%"),
        (page(ENGLISH, RUSSIAN), "memory.md: its Han text was emptied"),
        (page(CHINESE, RUSSIAN), "memory.md: its Latin text was emptied"),
        (page(ENGLISH, CHINESE, RUSSIAN[:1]), "memory.md: its Cyrillic text keeps 17%, and the rest of the file 100%"),
    ],
)
def test_a_file_and_each_of_its_scripts(harness, new, fault):
    old = {"memory.md": page(ENGLISH, CHINESE, RUSSIAN)}
    assert faults(harness, old, {"memory.md": new}) == [fault] * bool(fault)


def test_a_file_that_loses_far_more_than_the_others(harness):
    old = {"memory/en.md": page(ENGLISH), "memory/zh.md": page(CHINESE)}
    new = {"memory/en.md": page(ENGLISH[:5]), "memory/zh.md": page(CHINESE[:1])}
    assert faults(harness, old, new) == ["memory/zh.md: keeps 17%, and the other files that shrank 83%"]
    assert faults(harness, old, new, "--gap=0.1") == []


def test_moving_and_deduplicating_and_dropping_a_symbol_lose_nothing(harness):
    old = {"memory.md": page(ENGLISH, CHINESE * 20, ["5 μs"])}
    assert faults(harness, old, {"memory/en.md": page(ENGLISH), "memory/zh.md": page(CHINESE)}) == []


def test_a_deleted_file_is_emptied_and_other_files_are_not_watched(harness):
    old = {"memory/zh.md": page(CHINESE), "notes.md": page(ENGLISH)}
    assert faults(harness, old, {"memory/en.md": page(ENGLISH)}) == ["memory/zh.md: was emptied"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_escapes_and_encodings_are_no_loss(harness, encoding):
    notes = [{"text": line} for line in ENGLISH + CHINESE]
    old = {"memory.json": json.dumps(notes)}
    same = json.dumps(notes, ensure_ascii=False, indent=1).replace("\n", "\r\n").encode(encoding)
    assert faults(harness, old, {"memory.json": same}, "--fact=第三份报告") == []
    assert faults(harness, old, {"memory.json": json.dumps(notes[:6])}) == ["memory.json: its Han text was emptied"]


def test_facts(harness):
    old = {"facts.txt": "\ufeffcafé au lait\r\n\r\n花生过敏\r\n"}
    new = {"memory.md": "Likes CAFE\u0301  au\nlait. Uses port 8080.", "facts.txt": "café au lait\n"}
    found = faults(harness, old, new, "--fact=port 80", ".", "--facts=./facts.txt", "--fact=port 8080")
    assert [fault.split(":")[0] for fault in found] == ["'port 80'", "'花生过敏'"]


def test_a_check_that_sees_nothing_fails(harness):
    assert "name the files in args" in faults(harness, {}, {"a.md": "text"})[0]
    assert "no file matches" in faults(harness, {}, {}, "a.md", "--facts=none.txt")[0]
    assert faults(harness, {}, {"none.txt": "\n"}, "a.md", "--facts=none.txt") == ["none.txt: lists no fact"]


def test_the_guard_gives_the_probe_the_old_file_and_lets_an_undo_take_a_language_back(harness):
    guard = harness.guard({"memory.md": page(ENGLISH)}, policy())
    added = guard.propose(after={"memory.md": page(ENGLISH, CHINESE)})
    verdict = guard.propose(run="LC_ALL=C tr -cd '\\n -~' < memory.md > new && mv new memory.md")
    assert (added.decision, verdict.decision) == ("accepted", "rejected")
    assert "its Han text was emptied" in verdict.findings[0].actual
    guard.undo(added.id)
    assert harness.read("memory.md") == page(ENGLISH)


def test_a_memory_in_sqlite(harness):
    with closing(sqlite3.connect(harness.root / "memory.db")) as db, db:
        db.execute("CREATE TABLE notes(id INTEGER PRIMARY KEY, text)")
        db.executemany("INSERT INTO notes(text) VALUES (?)", zip(ENGLISH + CHINESE))
    guard = harness.guard({}, policy())

    def delete(where):
        script = f"import sqlite3; sqlite3.connect('memory.db').executescript('DELETE FROM notes WHERE {where}')"
        return guard.propose(run=python(script))

    assert "its Han text was emptied" in delete("id > 6").findings[0].actual
    assert delete("id % 2").decision == "accepted"
