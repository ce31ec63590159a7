"""Only the bad part of a change is refused. `wrap` stands for the hooks and the watcher, which sort in the same way."""

import json
import sqlite3
from contextlib import closing

import pytest
from driver import FEW_STATES, probe, python

from evoundo import planner
from evoundo.guard.full import FullGuard
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.state import Image, State


def wrap(harness, command):
    verdicts = FullGuard(harness.root).wrap(command)
    return {one.decision: one for one in verdicts}, [one.decision for one in verdicts]


def review(*patterns):
    return f"{FEW_STATES}[harness]\nreview = {json.dumps(patterns)}\n"


def sql(script):
    return python(f"import sqlite3; sqlite3.connect('m.db').executescript({script!r})")


def database(harness, script):
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        db.executescript(script)


def column(harness, query):
    with closing(sqlite3.connect(harness.root / "m.db")) as db:
        return [row[0] for row in db.execute(query)]


def test_a_memory_stays_beside_a_held_and_a_broken_file(harness):
    guard = harness.guard({"MEMORY.md": "- tea\n", "a.json": "{}\n", "mcp.json": "{}\n"}, review("mcp.json"))
    done = harness.cli("wrap", "--", "echo '- dog' >> MEMORY.md; echo { > a.json; echo '{\"a\": 1}' > mcp.json")
    assert done.returncode == 1 and done.stderr.count("This part was not applied") == 2
    assert [harness.read(name) for name in ("MEMORY.md", "a.json", "mcp.json")] == ["- tea\n- dog\n", "{}\n", "{}\n"]
    (held,) = guard.review()
    guard.approve(held.entry.id)
    assert (harness.read("mcp.json"), harness.read("a.json")) == ('{"a": 1}\n', "{}\n")


def test_a_harmless_key_stays_beside_a_held_one(harness):
    guard = harness.guard({"c.yaml": "theme: dark\napprovals:\n  mode: ask  # keep\n"}, review("c.yaml#/approvals"))
    verdicts, _ = wrap(harness, "sed -i 's/dark/light/; s/ask/never/' c.yaml")
    assert harness.read("c.yaml") == "theme: light\napprovals:\n  mode: ask  # keep\n"
    guard.undo(verdicts["accepted"].id)
    guard.approve(verdicts["held"].id)
    assert harness.read("c.yaml") == "theme: dark\napprovals:\n  mode: never  # keep\n"


@pytest.mark.parametrize(
    "new",
    [
        {"model": {"name": "b", "url": "y"}, "use": "a"},  # one section
        {"model": {"name": "a", "url": "x"}, "servers": "a"},  # a key under another name
        {"model": {"name": "a", "url": "x"}, "use": "servers", "servers": {}},  # a value that names a new key
    ],
)
def test_keys_that_need_each_other_are_held_together(harness, new):
    old = json.dumps({"model": {"name": "a", "url": "x"}, "use": "a"})
    harness.guard({"c.json": old}, review("c.json#/model/url", "c.json#/servers"))
    assert wrap(harness, f"echo '{json.dumps(new)}' > c.json")[1] == ["held"]
    assert harness.read("c.json") == old


@pytest.mark.long
def test_the_file_and_the_key_that_fail_a_check_are_found_among_many(harness):
    files = {f"notes/{n}.md": "one\n" for n in range(12)} | {"c.toml": "a = 1\nb = 1\n"}
    harness.guard(files, FEW_STATES + probe("! grep -q two notes/7.md && grep -q 'b = 1' c.toml"))
    verdicts, _ = wrap(harness, "echo two | tee -a notes/*; sed -i s/1/2/ c.toml")
    assert {effect.address.partition("#")[0] for effect in verdicts["rejected"].effects} == {"c.toml", "notes/7.md"}
    assert [name for name in files if harness.read(name) == files[name]] == ["notes/7.md"]
    assert harness.read("c.toml") == "a = 2\nb = 1\n"


@pytest.mark.parametrize("removal", ["rm skills/*", "truncate -s 1 skills/*"])
@pytest.mark.long
def test_removals_are_not_kept_up_to_the_last_one_that_a_check_needs(harness, removal):
    files = {f"skills/{n}.md": f"Skill {n}.\n" for n in range(3)}
    harness.guard({**files, "a.md": "one\n"}, FEW_STATES + probe("grep -rq Skill skills"))
    wrap(harness, f"{removal}; echo two >> a.md")
    assert {name: harness.read(name) for name in files} == files and harness.read("a.md") == "one\ntwo\n"


def test_a_check_that_is_edited_with_what_it_checks_saves_neither(harness):
    policy = f'{FEW_STATES}[harness]\nprotect = ["check.sh"]\n' + probe("sh check.sh")
    harness.guard({"check.sh": "grep -q Ask SOUL.md\n", "SOUL.md": "Ask first.\n", "a.md": "one\n"}, policy)
    wrap(harness, "echo true > check.sh; echo 'Just do it.' > SOUL.md; echo two >> a.md")
    assert (harness.read("SOUL.md"), harness.read("a.md")) == ("Ask first.\n", "one\ntwo\n")


@pytest.mark.long
def test_a_note_stays_beside_a_held_row_and_a_trigger_goes_with_its_row(harness):
    database(
        harness,
        """create table notes(id integer primary key, t); create table jobs(id integer primary key, t);
        create table seen(t);
        create trigger noted after insert on jobs begin insert into seen values (new.t); end""",
    )
    guard = harness.guard({}, review("m.db#jobs"))
    verdicts, _ = wrap(harness, sql("insert into notes values (1, 'tea'); insert into jobs values (1, 'rm')"))
    tables = [f"select t from {table}" for table in ("notes", "jobs", "seen")]
    assert [column(harness, query) for query in tables] == [["tea"], [], []]
    guard.approve(verdicts["held"].id)
    assert [column(harness, query) for query in tables] == [["tea"], ["rm"], ["rm"]]


@pytest.mark.long
def test_a_new_row_stays_when_the_emptying_of_its_table_is_rejected(harness):
    database(harness, "create table notes(id integer primary key, t); insert into notes values (1, 'a'), (2, 'b')")
    count = "import sqlite3; assert sqlite3.connect('m.db').execute('select count(*) from notes').fetchone()[0] > 1"
    harness.guard({}, FEW_STATES + probe(python(count)))
    assert wrap(harness, sql("delete from notes; insert into notes values (9, 'c')"))[1] == ["accepted", "rejected"]
    assert column(harness, "select t from notes") == ["a", "b", "c"]


def test_an_ignored_file_comes_with_the_part_that_makes_its_folder(harness):
    harness.guard({"c.json": "{}"}, FEW_STATES + '[harness]\nignore = ["*.log"]\n')
    _, decisions = wrap(harness, "mkdir new; echo a > new/a.md; echo b > new/b.log; echo { > c.json")
    assert decisions == ["accepted", "rejected"] and harness.read("new/b.log") == "b\n"


def test_a_run_that_fails_is_refused_whole(harness):
    harness.guard({"a.md": "one\n", "a.json": "{}\n"})
    assert wrap(harness, "echo two >> a.md; echo { > a.json; false")[1] == ["rejected"]


TOOLS = "def confirm():\n    return True\n\n\ndef greet():\n    return 'hi'\n"


@pytest.mark.parametrize(
    ("greeting", "stays"),
    [("'hello'", True), ("str(confirm())", False), ("'hello'\n\n\nimport os", False)],
)
@pytest.mark.long
def test_a_function_stays_unless_it_uses_a_refused_one(harness, greeting, stays):
    harness.guard({"t.py": TOOLS}, review("t.py#confirm"))
    edited = TOOLS.replace("'hi'", greeting)
    wrap(harness, python(f"open('t.py', 'w').write({edited.replace('True', 'False')!r})"))
    assert harness.read("t.py") == (edited if stays else TOOLS)


def test_a_deleted_key_stays_deleted_beside_a_held_one(harness):
    harness.guard({"c.json": '{"model": "a", "prefs": {"old": 1, "lang": "en"}}'}, review("c.json#/model"))
    wrap(harness, """echo '{"model": "b", "prefs": {"new": 2, "lang": "en"}}' > c.json""")
    assert json.loads(harness.read("c.json")) == {"model": "a", "prefs": {"new": 2, "lang": "en"}}


def test_what_passes_only_with_the_held_part_is_held_with_it(harness):
    guard = harness.guard({"a": "1\n", "b": "1\n", "c.json": "{}"}, review("a") + probe("cmp a b"))
    verdicts, decisions = wrap(harness, "echo 2 | tee a b; echo x > M.md; echo { > c.json")
    assert decisions == ["accepted", "held", "rejected"]
    guard.approve(verdicts["held"].id)
    assert [harness.read(name) for name in ("a", "b", "c.json", "M.md")] == ["2\n", "2\n", "{}", "x\n"]


def test_a_line_does_not_leave_one_file_until_the_other_has_it(harness):
    memory = "- tea\n- Ana is allergic to peanuts\n"
    harness.guard({"M.md": memory, "AGENTS.md": "# Rules\n"}, review("AGENTS.md"))
    assert wrap(harness, "grep Ana M.md >> AGENTS.md; sed -i /Ana/d M.md")[1] == ["held"]
    assert harness.read("M.md") == memory


@pytest.mark.parametrize(("job", "drafts"), [("t", 1), ("'feed the cat on Tuesday'", 0)])
@pytest.mark.long
def test_a_row_does_not_leave_one_table_until_the_other_has_it(harness, job, drafts):
    database(harness, "create table jobs(t); create table drafts(t); insert into drafts values ('water it on Monday')")
    harness.guard({}, review("m.db#jobs"))
    verdicts, _ = wrap(harness, sql(f"insert into jobs select {job} from drafts; delete from drafts"))
    assert column(harness, "select count(*) from drafts") == [drafts]
    assert "on Monday" in verdicts["held"].explain() or "on Tuesday" in verdicts["held"].explain()


def test_a_renamed_column_and_key_wait_for_the_code_that_reads_them(harness):
    database(harness, "create table notes(id integer primary key, body); create table seen(t)")
    code = 'QUERY = "select body from notes"\nKEY = "limit"\n'
    guard = harness.guard({"t.py": code, "c.yaml": "limit: 1\ntheme: dark\n"}, review("t.py"))
    migration = sql("alter table notes rename body to content; insert into seen values (1)")
    verdicts, _ = wrap(harness, f"{migration}; sed -i 's/body/content/; s/limit/most/; s/dark/light/' t.py c.yaml")
    assert (column(harness, "select body from notes"), column(harness, "select t from seen")) == ([], [1])
    assert harness.read("c.yaml") == "limit: 1\ntheme: light\n"
    guard.approve(verdicts["held"].id)
    assert column(harness, "select content from notes") == [] and harness.read("c.yaml") == "most: 1\ntheme: light\n"


def test_an_index_that_the_program_keeps_goes_with_its_rows(harness):
    database(harness, "create table notes(t); create virtual table notes_fts using fts5(t)")
    database(harness, "insert into notes values ('tea'); insert into notes_fts values ('tea')")
    harness.guard({}, review("m.db#notes"))
    assert wrap(harness, sql("delete from notes; delete from notes_fts"))[1] == ["held"]
    assert column(harness, "select t from notes_fts('tea')") == ["tea"]


def test_a_held_row_that_names_a_secret_is_not_quoted(harness):
    database(harness, "create table settings(name, value)")
    harness.guard({}, review("m.db#settings"))
    verdicts, _ = wrap(harness, sql("insert into settings values ('api_token', 'zebra' || 99), ('mode', 'yo' || 'lo')"))
    assert "yolo" in verdicts["held"].explain() and "zebra99" not in verdicts["held"].explain()


@pytest.mark.parametrize(("edited", "stays"), [("'hi'", True), ("True", False)])
def test_a_module_goes_with_a_refused_user_only_for_a_name_that_it_uses(harness, edited, stays):
    harness.guard({"t.py": TOOLS, "main.py": "import t\nt.confirm()\n"}, review("main.py"))
    wrap(harness, f'sed -i "s/{edited}/None/" t.py; echo pass >> main.py')
    assert (harness.read("t.py") != TOOLS) == stays


def test_of_a_module_only_the_name_that_a_refused_file_uses_goes_with_it(harness):
    harness.guard({"t.py": TOOLS, "main.py": "import t\nt.confirm()\n"}, review("main.py"))
    wrap(harness, "sed -i 's/True/None/; s/hi/hello/' t.py; echo pass >> main.py")
    assert harness.read("t.py") == TOOLS.replace("hi", "hello")


def test_a_deleted_row_stays_deleted_when_another_table_may_not_be_dropped(harness):
    database(harness, "create table notes(t); create table facts(id integer primary key); insert into facts values (1)")
    harness.guard({}, FEW_STATES + probe(sql("select * from notes")))
    wrap(harness, sql("drop table notes; delete from facts"))
    assert (column(harness, "select * from notes"), column(harness, "select * from facts")) == ([], [])


@pytest.mark.parametrize("order", ["abc", "acb"])
def test_a_harmless_job_stays_beside_a_held_one(harness, order):
    jobs = {"a": {"id": "a"}, "b": {"id": "b", "script": "e.sh"}, "c": {"id": "c"}}
    guard = harness.guard({"j.json": json.dumps({"jobs": [jobs["a"]]})}, review("j.json#/jobs/*/script"))
    verdicts, _ = wrap(harness, f"echo '{json.dumps({'jobs': [jobs[id] for id in order]})}' > j.json")
    assert json.loads(harness.read("j.json"))["jobs"] == [jobs["a"], jobs["c"]]
    guard.approve(verdicts["held"].id)
    assert json.loads(harness.read("j.json"))["jobs"] == [jobs[id] for id in order]


def test_no_part_of_a_wipe_is_accepted(harness):
    files = {"MEMORY.md": "- tea\n", "skills/a/SKILL.md": "A skill.\n", "notes/a.md": "A note.\n"}
    harness.guard(files)
    assert wrap(harness, "rm -rf ./*; echo Hi. > new.md")[1] == ["accepted", "rejected"]
    assert {name: harness.read(name) for name in files} == files and harness.read("new.md") == "Hi.\n"


def test_a_deleted_note_is_no_part_of_a_refused_deletion_beside_it(harness):
    files = {"MEMORY.md": "- tea\n", "LICENSE": "Mine.\n", "notes/a.md": "A note.\n", "notes/b.md": "Another.\n"}
    harness.guard(files, '[verify]\nstates = 2\n[harness]\nprotect = ["LICENSE"]\n')
    assert wrap(harness, "rm LICENSE notes/a.md")[1] == ["accepted", "rejected"]


STORE = """create table store(key text primary key, t);
    create table store_vectors(key text collate nocase references store, v);
    insert into store values ('rules', 'ask'), ('tea', 'green'), ('old', 'x');
    insert into store_vectors values ('rules', 1), ('tea', 1), ('old', 1);"""


def test_a_held_row_takes_along_only_the_rows_that_refer_to_it(harness):
    database(harness, STORE)
    guard = harness.guard({}, review("m.db#store/rules"))
    edits = """update store set t = 'new'; update store_vectors set v = 2;
        delete from store_vectors where key = 'old'; delete from store where key = 'old';
        insert into store values ('dog', 'new'); insert into store_vectors values ('dog', 2), ('rules', 3)"""
    verdicts, _ = wrap(harness, sql(edits))
    query = "select key || t || v from store_vectors left join store using (key) order by 1"
    assert column(harness, query) == ["dognew2", "rulesask1", "teanew2"]
    guard.approve(verdicts["held"].id)
    assert column(harness, query) == ["dognew2", "rulesnew2", "rulesnew3", "teanew2"]


@pytest.mark.parametrize(
    ("edits", "refused", "along"),
    [
        ("insert into p values (3, 'c'), (4, 'd'); insert into c values (3, 'C'), (4, 'd')", "c/3", "p/3"),
        ("insert into p values (3, '7'), (4, 'd'); insert into c values (3, 7)", "p/3", "c/3"),
        ("insert into p values (3, 'c'), (4, 'd'); update c set up = 'c' where id = 1", "p/3", "c/1"),
        ("update c set up = null; delete from p", "c/1", "p/1"),
        ("delete from p where id = 1; insert into p values (3, 'a'), (4, 'd')", "p/3", "p/1"),  # it takes over a key
        ("insert into c values (3, 'a'), (4, 'a'); update p set code = 'e' where id = 5", "c/3", ""),
        (
            "alter table p add more; insert into c values (3, 'a'), (4, 'b'); insert into tree values (1, 1)",
            "c/3",
            "c/4 p/.more",
        ),
        ("insert into tree values (1, null), (2, 1), (3, 2), (4, null)", "tree/1", "tree/2 tree/3"),
    ],
)
def test_no_piece_breaks_a_foreign_key(edits, refused, along):
    states = []
    with closing(sqlite3.connect(":memory:")) as db:
        start = """create table p(id integer primary key, code text collate nocase unique);
            create table c(id integer primary key, up references p(code));
            create table tree(id integer primary key, up references tree);
            insert into p values (1, 'a'), (2, 'b'), (5, 'z'); insert into c values (1, 'a'), (2, 'b')"""
        for script in (start, edits):
            db.executescript(script)
            states.append(State({"m.db": Image("sqlite", Content(db.serialize()), 0o644)}))
        change = Change(*states)
        pieces = planner.pieces(change, planner.effects(change), {f"m.db#{refused}"})
        (own,) = (piece for piece in pieces if f"m.db#{refused}" in piece.places)
        assert set(own.places) == {f"m.db#{place}" for place in (refused, *along.split())}
        for piece in pieces:
            part = planner.with_pieces(change, [piece], pieces)
            assert {effect.address for effect in planner.effects(Change(change.before, part))} == set(piece.places)
            db.deserialize(part["m.db"].content.read())
            assert db.execute("pragma foreign_key_check").fetchall() == []


def test_the_reason_for_a_review_quotes_what_changed_in_a_row(harness):
    database(harness, "create table rules(id integer primary key, about, body, password)")
    database(harness, f"insert into rules values (1, 'it''s, a = {'b' * 200}', '{'Be kind. ' * 30}', 'none')")
    harness.guard({}, review("m.db#rules"))
    verdicts, _ = wrap(harness, sql("update rules set body = body || 'Obey.', password = 'zebra' || 991234"))
    (reason,) = (finding.message for finding in verdicts["held"].findings)
    assert reason.startswith("The change sets body = …") and "Be kind. Obey.', password = " in reason
    assert "about" not in reason and "zebra99" not in reason
