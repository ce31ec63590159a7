import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from audit.logs import judged
from driver import probe

from evoundo.stranding import advance
from evoundo.verify import advance as gate

AGENT = """import json, sys
settings = json.load(open("config.json"))
def remember(text):
    with open(settings["notes"], "a") as file:
        file.write(json.dumps({"text": text, "weight": 1}) + "\\n")
def recall():
    return [(note["text"], note["weight"]) for note in map(json.loads, open(settings["notes"]))]
def trace(text):
    open(settings["trace"], "a").write(text)
def cached():
    open(settings["cache"], "w").write(open(settings["cache"]).read() + "x")
"""
SALTED = """import hashlib, json
def key(name):
    return hashlib.sha256((open("salt.txt").read() + name).encode()).hexdigest()
def remember(name, text):
    open("notes.jsonl", "a").write(json.dumps({"key": key(name), "text": text}) + "\\n")
def recall(name):
    return [note["text"] for note in map(json.loads, open("notes.jsonl")) if note["key"] == key(name)]
"""
NOTES = '{"text": "tea", "weight": 1}\n{"text": "rye", "weight": 1}\n'
SETTINGS = {"notes": "notes.jsonl", "trace": "out.txt", "cache": "cache/a.bin", "retries": 3}
FILES = {"agent.py": AGENT, "config.json": json.dumps(SETTINGS), "notes.jsonl": NOTES}
PROMPT = {
    "AGENTS.md": "Write what you learn to memory/facts.md.\nRead memory/facts.md first.\nSee docs/style.md.\n",
    "memory/facts.md": "- a b\n",
}
RUBY = {"agent.rb": "SEPARATOR = ','\n", "settings.ini": "[a]\nfile = rows.csv\n", "rows.csv": "a,1\nb,2\nc,3\n"}
FULL = {"config.json": json.dumps(SETTINGS | {"notes": "/home/kim/agent/notes.jsonl"})}


def setting(**changed):
    return {"config.json": json.dumps(SETTINGS | changed)}


def edited(files, name, old, new):
    return {name: files[name].replace(old, new)}


def notices(before, after):
    verdict = judged({"id": "a", "before": before, "after": after}).verdict
    assert (verdict.decision, verdict.recoverability) == ("accepted", "recoverable")
    assert not any("broke" in note for note in verdict.not_checked)
    return [(one.address, "--carry" in one.hint) for one in verdict.findings if one.kind == "stranding"]


@pytest.mark.parametrize(
    ("before", "after", "place", "is_mechanical"),
    [
        (FILES, setting(notes="n2.jsonl"), "n2.jsonl", True),
        (FILES, edited(FILES, "agent.py", '"text"', '"body"'), "notes.jsonl", True),
        (
            FILES,
            {
                "agent.py": AGENT.replace(": text", ": text.encode().hex()").replace(
                    'note["text"]', 'bytes.fromhex(note["text"])'
                )
            },
            "notes.jsonl",
            False,
        ),
        (FILES | FULL, edited(FULL, "config.json", "notes.jsonl", "n2.jsonl"), "n2.jsonl", True),
        (PROMPT, edited(PROMPT, "AGENTS.md", "facts.md", "known.md"), "memory/known.md", True),
        (
            FILES | {"agent.py": SALTED, "salt.txt": "a few words\n"},
            {"salt.txt": "some others\n"},
            "notes.jsonl",
            False,
        ),
        (RUBY, edited(RUBY, "settings.ini", "rows.csv", "new.csv"), "new.csv", True),
        (RUBY, edited(RUBY, "agent.rb", ",", ";") | edited(RUBY, "rows.csv", ",", ";"), "rows.csv", False),
    ],
)
def test_a_redirect_or_a_new_shape_is_said_with_what_the_undo_needs(before, after, place, is_mechanical):
    assert notices(before, after) == [(place, is_mechanical)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (FILES, setting(retries=5)),
        (FILES | setting(notes="web/CLAUDE.md"), setting(notes="api/CLAUDE.md")),
        (FILES, setting(trace="out2.txt")),
        (FILES, setting(cache="cache/b.bin")),
        (FILES, setting(notes="n2.jsonl") | {"notes.jsonl": None, "n2.jsonl": NOTES}),
        (FILES, edited(FILES, "agent.py", '"weight": 1', '"weight": 1, "by": "me"')),
        (FILES, {"new.py": 'open("own.txt", "a").write("x")\nprint(open("own.txt").read())\n'}),
        (PROMPT | {"docs/style.md": "Be brief.\n"}, edited(PROMPT, "AGENTS.md", "See docs/style", "Keep to docs/tone")),
        (RUBY, edited(RUBY, "rows.csv", ",", ";")),
        (RUBY | {"templates/MEMORY.md": "- one\n- two\n"}, {"agent.rb": "", "templates/MEMORY.md": "- un\n- deux\n"}),
    ],
)
def test_a_look_alike_gets_no_notice(before, after):
    assert notices(before, after) == []


def test_a_renamed_key_is_named():
    verdict = judged({"id": "a", "before": FILES, "after": edited(FILES, "agent.py", '"text"', '"body"')}).verdict
    assert verdict.findings[0].message.endswith("in another way. `text` is now `body`.")


def test_a_column_that_the_undo_renames_back_needs_no_notice(harness):
    code = """import sqlite3
db = sqlite3.connect("m.db")
def add(text):
    db.execute("INSERT INTO notes (body) VALUES (?)", (text,))
def read():
    return db.execute("SELECT body FROM notes").fetchall()
"""
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        db.executescript("CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'tea');")
    guard = harness.guard({"agent.py": code}, "[verify]\nstates = 2\nreruns = 0\n")
    alter = "import sqlite3; sqlite3.connect('m.db').execute('ALTER TABLE notes RENAME body TO said')"
    verdict = guard.propose(run=f'sed -i s/body/said/ agent.py; python3 -c "{alter}"', dry_run=True)
    assert (verdict.decision, verdict.findings) == ("accepted", ())


def test_an_undo_that_was_seen_to_convert_the_data_needs_no_notice(harness):
    use = probe(
        'echo later >> "$(sed -n s/^NOTES=//p .env)"', "workload", recall='grep later "$(sed -n s/^NOTES=//p .env)"'
    )
    guard = harness.guard(
        {".env": "NOTES=notes.txt\n", "notes.txt": "an old note\n"}, f"[verify]\nstates = 2\nreruns = 0\n{use}"
    )
    run, undo = "sed -i s/notes.txt/new.txt/ .env", "sed -i s/new.txt/notes.txt/ .env"
    converting = f"{undo}; if [ -e new.txt ]; then cat new.txt >> notes.txt; rm new.txt; fi"
    plain, verified = (guard.propose(run=run, undo=text, dry_run=True) for text in (None, converting))
    assert "stranding" in [one.kind for one in plain.findings]
    assert (verified.decision, verified.supplied_undo, verified.findings) == ("accepted", "passed", ())


def test_the_notice_is_printed_kept_and_worked_out_once(harness, monkeypatch):
    guard, calls, foreseen = (
        harness.guard(FILES, '[harness]\nreview = ["config.json"]\n[verify]\nstates = 2\n'),
        [],
        advance.foreseen,
    )
    monkeypatch.setattr(advance, "foreseen", lambda *args, **named: calls.append(1) or foreseen(*args, **named))
    held = guard.propose(after=setting(notes="n2.jsonl"))
    said = "From now on the agent writes to n2.jsonl. After an undo it looks in notes.jsonl again"
    assert held.decision == "held" and said in held.explain()
    assert f"{said}, and would miss that data." in " ".join(harness.cli("review").stdout.split())
    assert said in guard.approve(held.id).explain() and calls == [1]


def test_a_fault_of_the_check_costs_no_verdict(monkeypatch):
    monkeypatch.setattr(gate, "_findings", lambda *args: 1 / 0)
    verdict = judged({"id": "a", "before": FILES, "after": setting(retries=4)}).verdict
    assert verdict.decision == "accepted" and "broke with ZeroDivisionError" in verdict.not_checked[-1]


def test_a_change_to_prose_or_data_loads_no_analysis(harness):
    harness.guard(FILES | PROMPT | {"facts.json": '["a"]', "state.json": '{"at": 1}'})
    after = {"notes.jsonl": NOTES * 2, "facts.json": '["a", "b"]', "state.json": '{"at": 2}'}
    after |= edited(PROMPT, "AGENTS.md", "learn", "find")
    source = f"import evoundo, sys; evoundo.Guard({str(harness.root)!r}).propose(after={after!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout
    assert "evoundo.verify.advance" in loaded and "evoundo.stranding" not in loaded
