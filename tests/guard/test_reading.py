"""`log`, `diff` and `show`: what a person reads to find the change that they mean."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from driver import EVOUNDO, probe

import evoundo
from evoundo.cli.journal_views import print_details, print_log
from evoundo.guard import undoability
from evoundo.guard.full import FullGuard
from evoundo.live import pacing

QUICK = "[verify]\nstates = 1\n[mirror]\nenabled = false\n"
UUID = "0f3a9c1e-5b7d-4e2f-8a6c-1d2e3f4a5b6c"
TEXT = "".join(f"Rule {number} says what the agent does on day {number}.\n" for number in range(12))


@pytest.fixture
def guard(harness):
    harness.guard({"c.yaml": "a: 1\nb: 1\n", "notes.md": TEXT}, QUICK)
    return FullGuard(harness.root)


@pytest.fixture
def edit(harness, guard):
    def edit(files):
        harness.write(files)
        return guard.log()[-1].id

    return edit


def ids(entries):
    return [entry.id for entry in entries]


def changed(diff):
    return [line for line in diff.diff.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


def sql(harness, guard, script):
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        db.executescript(script)
    return guard.log()[-1]


def test_sessions_that_interleave_stand_together_and_can_be_asked_for(guard, edit, capsys):
    names = [(UUID, "codex"), ("night", "hermes"), (UUID, "codex")]
    one, two, three = (
        guard.propose(after={f"{n}.md": "x\n"}, session=session, actor=actor).id
        for n, (session, actor) in enumerate(names)
    )
    four = edit({"c.yaml": "a: 2\nb: 1\n"})
    print_log(guard.log_lines(), lambda line: line, flat=False)
    assert [line.split("  ")[0] for line in capsys.readouterr().out.splitlines() if line] == [
        *("session night, by hermes", two),
        *(f"session {UUID}, by codex, 2 entries", one, three),
        *("no session", four),
    ]
    assert ids(guard.log(session=UUID[:8])) == ids(guard.log(actor="codex")) == [one, three]
    moments = [entry.moment for entry in guard.log()]
    assert ids(guard.log(since=moments[1], until=moments[2])) == [two, three]
    guard.propose(after={"y.md": "x\n"}, session=f"{UUID[:9]}ffff{UUID[13:]}")
    print_log(guard.log_lines(), lambda line: line, flat=True)
    assert f"[codex {UUID[:13]}]" in capsys.readouterr().out.splitlines()[0]
    for wrong in ({"session": "nihgt"}, {"actor": "hermse"}):
        with pytest.raises(evoundo.InputError, match=r"Did you mean '?(night|hermes)"):
            guard.log(**wrong)


def test_an_address_follows_its_file_through_renames_and_no_further(guard, edit):
    own = [edit({"notes.md": TEXT + "One more.\n"}), edit({"notes.md": None, "b.md": TEXT + "One more.\n"})]
    heir = edit({"notes.md": "Something else.\n"})
    own += [edit({"b.md": None, "d/c.md": TEXT + "One more.\n"}), edit({"d/c.md": TEXT + "Two more.\n"})]
    edit({"b.md": "A new file with an old name.\n"})
    assert ids(guard.log(addresses="./d/c.md")) == own
    assert ids(guard.log(addresses="notes.md")) == [*own[:2], heir, *own[2:]]
    assert changed(guard.diff(own[0], addresses="d/c.md")) == ["+One more."]


def test_brackets_are_a_part_of_a_name_that_has_them(guard, edit):
    own, other = edit({"app/[id].ts": "own\n"}), edit({"app/i.ts": "other\n"})
    assert ids(guard.log(addresses="app/[id].ts")) == ids(guard.log(addresses="*/[id].ts")) == [own]
    assert changed(guard.diff(since="1h", addresses="app/[id].ts")) == ["+own"]
    assert ids(guard.log(addresses="app/[a-z].ts")) == [other]


@pytest.mark.parametrize("name", ["m.md", "m.txt"])
def test_blame_follows_a_line_that_has_shifted(guard, edit, name):
    made = edit({name: "- tea\n- Oslo\n"})
    added = edit({name: "- tea\n- Oslo\n- a bike\n- hates tests\n"})
    reworded = edit({name: "- tea\n- Oslo\n- a bike\n- likes tests\n"})
    above = edit({name: "- one\n- two\n- tea\n- Oslo\n- a bike\n- likes tests\n"})
    found = [[one.entry.id for one in guard.blame(f"{name}#L{number}", None)] for number in (2, 4, 5, 6)]
    assert found == [[above], [made], [added], [reworded, added]]


def test_blame_follows_an_item_that_has_shifted(guard, edit):
    steps = "ls cd", "ls cd rm git", "cat ls cd rm git", "cat cd rm git", "cat cd rm svn"
    made, added, front, _, last = (edit({"s.json": json.dumps({"allow": step.split()})}) for step in steps)
    found = [guard.blame(f"s.json#/allow/{index}", 1)[0].entry.id for index in range(4)]
    assert found == [front, made, added, last]


def test_git_takes_a_diff_back_byte_for_byte(harness, guard, edit):
    odd = {
        "crlf.txt": "a\r\nb\r\n",
        "bom.md": "\ufeffa\nb",
        'sp ace "é".md': "a\n",
        "gone": "",
        "d/x.md": "In a folder.\n",
    }
    edit(odd | {"run.sh": "true\n", "-- a": "-- a\n"})
    tree = harness.tree()
    (harness.root / "d").rename(harness.root / "e")
    (harness.root / "run.sh").chmod(0o755)
    (harness.root / "link").symlink_to("c.yaml")
    first = edit({"crlf.txt": "a\r\nc\r\n", "bom.md": "\ufeffz\nb", 'sp ace "é".md': "b\n", "gone": None, "new": ""})
    edit({"notes.md": None, "moved.md": TEXT + "More.\n", "-- a": "++ b\n", "for a while": "x\n"})
    edit({"for a while": None})
    since = guard.show(first).entry.moment.isoformat()
    patch = subprocess.check_output([*EVOUNDO, "diff", "--since", since], cwd=harness.root)
    assert b"while" not in patch and b"rename from notes.md" in patch
    git = {"input": patch, "check": True, "env": os.environ | {"GIT_CEILING_DIRECTORIES": str(harness.root.parent)}}
    subprocess.run(["git", "apply", "-R"], cwd=harness.root, **git)
    assert harness.tree() == tree


def test_the_diff_of_a_session_leaves_out_what_others_wrote_in_between(guard, edit):
    guard.propose(after={"c.yaml": "a: 2\nb: 1\n", "x.md": "1\n"}, session="s")
    guard.propose(after={"x.md": "2\n"}, session="s")
    edit({"c.yaml": "a: 2\nb: 7\n"})
    guard.propose(after={"c.yaml": "a: 3\nb: 7\n"}, session="s")
    diff = guard.diff(session="s")
    assert changed(diff) == ["-a: 1", "+a: 2", "+2", "-a: 2", "+a: 3"]
    assert len(diff.warnings) == 1 and diff.warnings[0].endswith(": c.yaml.")
    assert changed(guard.diff(since="1h", addresses="c.yaml#/b")) == ["-b: 1", "+b: 7"]
    assert changed(guard.diff(since="1h", addresses="c.yaml#/a")) == ["-a: 1", "+a: 3"]
    assert changed(guard.diff(since="1h", addresses="*.md")) == ["+2"]


def test_a_diff_has_the_sum_of_the_rows_and_no_secret(harness, guard, edit):
    made = sql(harness, guard, "CREATE TABLE t (id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES (1, 'first')")
    assert "first" in guard.diff(made.id).diff
    start = sql(harness, guard, "UPDATE t SET v = 'second'; INSERT INTO t VALUES (2, 'brief')")
    edit({".env": "KEY=Vxa9-plain-looking\n", "a.png": b"\0one"})
    edit({".env": "KEY=Vxb9-plain-looking\n", "notes.md": "Use Vxa9-plain-looking.\n"})
    sql(harness, guard, "UPDATE t SET v = 'third'; DELETE FROM t WHERE id = 2")
    text = json.dumps(guard.diff(since=start.moment).to_json())
    assert all(word in text for word in ("first", "third", "KEY=[masked]", "Binary files /dev/null and b/a.png"))
    assert not any(word in text for word in ("second", "brief", "plain-looking"))


def test_a_diff_says_what_was_erased(guard, edit):
    edit({"c.yaml": "a: 2\nb: 1\n"})
    erased = edit({"c.yaml": "a: 2\nb: 2\n"})
    guard.forget(erased, lambda _: True)
    diff = guard.diff(since="1h")
    assert changed(diff) == ["-a: 1", "+a: 2"] and any(erased in note for note in diff.warnings)
    assert guard.show(erased).undo.outcome == "impossible"


def test_show_says_what_undo_would_do_and_changes_nothing(harness, guard, edit, capsys):
    def shown(id):
        print_details(details := guard.show(id), with_plan=False, with_states=False)
        assert guard.undoability()(id).outcome == details.undo.outcome
        return details.undo.outcome, capsys.readouterr().out

    both = edit({"c.yaml": "a: 2\nb: 2\n"})
    assert shown(both)[0] == "clean"
    later = edit({"c.yaml": "a: 3\nb: 2\n"})
    outcome, text = shown(both)
    assert outcome == "conflict" and f"c.yaml#/a was changed again by {later}" in text and "--cascade" in text
    assert ids(guard.log()) == [both, later] and harness.read("c.yaml") == "a: 3\nb: 2\n"
    part = guard.undo(both, only="c.yaml#/b").id
    outcome, text = shown(both)
    assert outcome == "conflict" and f"A part of it was undone by {part}" in text
    undo = guard.undo(later).id
    assert shown(both)[0] == "clean" and f"It was undone by {undo}" in shown(later)[1]
    rejected = guard.propose(after={"c.yaml": "a: [\n"}).id
    outcome, text = shown(rejected)
    assert outcome == "nothing" and text.index("syntax at c.yaml") < text.index("+a: [") and "--force" in text


def test_show_runs_no_command_and_copies_no_large_database_and_says_so(harness, monkeypatch):
    guard = harness.guard({"a.md": "1\n"}, QUICK + probe("grep -q 2 a.md", name="starts"))
    harness.write({"a.md": "2\n"})
    undo = guard.show(guard.log()[-1].id).undo
    assert (undo.outcome, undo.warnings, undo.not_checked) == ("clean", (), ("The check 'starts' was not run.",))
    with monkeypatch.context() as patch:
        patch.setattr(undoability, "_SECONDS", 0)
        assert "given up" in guard.show(guard.log()[-1].id).undo.message
    sql(harness, guard, "CREATE TABLE t (v)")
    rows = sql(harness, guard, "INSERT INTO t VALUES (1)")
    monkeypatch.setattr(pacing, "SMALL", 0)
    undo = guard.show(rows.id).undo
    assert undo.outcome == "unknown" and "m.db" in undo.message and f"undo {rows.id} --dry-run" in undo.hint


@pytest.mark.long
def test_a_person_reads_local_time_and_a_program_utc(harness, guard, edit):
    first, _ = edit({"c.yaml": "a: 2\nb: 1\n"}), edit({"c.yaml": "a: 3\nb: 1\n"})
    far = {"env": os.environ | {"TZ": "FAR-05:30"}}
    read, one, two = harness.cli("log", "--since", "1h", "--conflicts", **far).stdout.splitlines()
    moment = guard.show(first).entry.moment
    assert read.endswith(" FAR.") and one.split()[2][3:] == f"{(moment.minute + 30) % 60:02}"
    assert one.endswith("(undo conflicts)") and "(" not in two
    done = harness.cli("log", "--since", "1h", "--conflicts", "--json", **far)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [row["undo"]["outcome"] for row in rows] == ["conflict", "clean"] and "Read '1h'" in done.stderr
    assert rows[0]["time"] == f"{moment:%Y-%m-%dT%H:%M:%SZ}"
