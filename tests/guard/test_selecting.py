import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest

import evoundo

ONE_STATE = "[verify]\nstates = 1\n"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def config(x=1, y=1, z=1):
    return {"c.yaml": f"x: {x}\ny: {y}\nz: {z}\n"}


@pytest.fixture
def agent(harness):
    """`edit` journals an outside edit, and `session` a proposal. Both give the id."""

    def start(files, policy=ONE_STATE):
        harness.api = harness.guard(files, policy)
        return harness.api

    def edit(files):
        harness.write(files)
        return harness.api.log()[-1].id

    def sql(script):
        with closing(sqlite3.connect(harness.root / "m.db")) as db:
            db.executescript(script)
            return db.execute("SELECT * FROM notes").fetchall()

    harness.start, harness.edit, harness.sql = start, edit, sql
    harness.session = lambda name, files: harness.api.propose(after=files, session=name).id
    harness.holds = lambda files: {name: harness.read(name) for name in files} == files
    return harness


def test_a_session_goes_as_one_entry_and_others_stay(agent):
    guard = agent.start(config())
    first = agent.session("a", config(2))
    agent.session("b", config(2, 2))
    last = agent.session("a", config(3, 2) | {"t.sh": "true\n"})
    undone = guard.undo(session="a")
    assert undone.undoes == (last, first)
    assert agent.holds(config(1, 2))
    assert "t.sh" not in agent.tree()
    assert guard.log()[-1].message == "undo session a"
    assert guard.undo(session="a").effects == ()
    guard.undo(undone.id)
    assert agent.holds(config(3, 2) | {"t.sh": "true\n"})


def test_ids_go_in_any_order_and_all_or_not_at_all(agent):
    guard = agent.start(config())
    one, two, three = (agent.edit(config(*values)) for values in [(2,), (3, 2), (3, 2, 2)])
    later = agent.edit(config(3, 5, 2))
    with pytest.raises(evoundo.Conflict):
        guard.undo([one, two, three])
    assert agent.holds(config(3, 5, 2))
    guard.undo(later)
    assert guard.undo(one, three, two, one, later).undoes == (three, two, one)
    assert agent.holds(config())


def test_since_takes_undos_back_too(agent):
    guard = agent.start(config())
    one, two = agent.edit(config(2)), agent.edit(config(3, 2))
    guard.undo(one, force=True)
    guard.undo(two, only="c.yaml#/y")
    agent.edit(config(1, 1, 7) | {"a/b.txt": "new\n"})
    guard.undo(since=LONG_AGO)
    assert agent.tree().keys() == {"c.yaml"}
    assert agent.holds(config())
    journal = guard.log()
    assert (guard.undo(since=LONG_AGO).id, guard.log()) == (None, journal)


def test_the_entry_in_the_way_is_none_that_an_earlier_undo_took(agent):
    guard = agent.start(config())
    first, between, last = (agent.edit(config(x)) for x in (2, 5, 7))
    guard.undo(first, last, keep="c.yaml#/x")
    assert agent.holds(config(5))
    with pytest.raises(evoundo.Conflict) as raised:
        guard.undo(first)
    assert [one.by for one in raised.value.conflicts] == [between]


def test_a_change_and_its_undo_in_the_selection_meet_no_later_work(agent):
    guard = agent.start(config() | {"n.txt": "a\n"})
    one, two = agent.edit(config(2)), agent.edit({"n.txt": "b\n"})
    undo = guard.undo(one).id
    agent.edit(config(9))
    assert guard.undo(one, two, undo).undoes == (two,)
    assert agent.holds(config(9) | {"n.txt": "a\n"})


@pytest.mark.parametrize("with_its_undo", [False, True])
def test_a_part_that_an_undo_found_gone_does_not_come_back_with_the_selection(agent, with_its_undo):
    first = config() | {"d.yaml": "on: 1\n"}
    guard = agent.start(first)
    ids = [agent.edit(config(2) | {"d.yaml": "on: 2\n"}), agent.edit({"d.yaml": "on: 1\n"})]
    undo = guard.undo(ids[0]).id
    guard.undo(ids + [undo] * with_its_undo)
    assert agent.holds(first)


@pytest.mark.parametrize("other_work", [{}, {"n.txt": "b\n"}])
def test_a_file_is_followed_back_through_each_entry_of_a_selection(agent, other_work):
    guard = agent.start({"c.json": '{"x": 0}'})
    ids = [agent.edit({"c.json": '{"x": 1}'})]
    (agent.root / "c.json").rename(agent.root / "d.json")
    ids += [guard.log()[-1].id, agent.edit({"d.json": '{"other": [2, 3]}'})]
    agent.edit(other_work)
    guard.undo(ids)
    assert agent.tree().keys() == {"c.json", *other_work} and agent.holds({"c.json": '{"x": 0}'})


def test_a_conflict_says_so_where_its_value_is_not_the_present_one(agent):
    guard = agent.start(config())
    first, _, last = (agent.edit(config(x)) for x in (2, 3, 4))
    with pytest.raises(evoundo.Conflict, match=f"as it stands once the undo has taken back {last}"):
        guard.undo(first, last)
    (note,) = guard.undo(first, last, keep="c.yaml#/x").warnings
    assert note == "At c.yaml#/x, the later work that was in conflict stays, and the rest is undone."


def test_a_value_that_an_own_file_left_is_undone_once_it_is_the_entrys_again(agent):
    guard = agent.start(config())
    first, second = agent.edit(config(2)), agent.edit(config(3))
    guard.undo(first, use=config(3))
    guard.undo(second)
    guard.undo(first)
    assert agent.holds(config())


def test_force_takes_back_a_row_that_two_of_the_entries_wrote(agent):
    agent.sql("CREATE TABLE notes (id INTEGER PRIMARY KEY, body); INSERT INTO notes VALUES (1, 'a')")
    guard = agent.start({})
    ids = [agent.sql(f"UPDATE notes SET body = '{body}'") and guard.log()[-1].id for body in "bcd"]
    undone = guard.undo(ids[:2], force=True)
    assert (agent.sql(""), undone.warnings, undone.partly) == ([(1, "a")], (), ())


def test_the_rest_of_an_entry_can_follow_though_the_undo_of_a_part_was_forgotten(agent):
    guard = agent.start(config() | {"n.txt": "a\n"})
    id = agent.edit(config(2) | {"n.txt": "b\n"})
    agent.cli("forget", guard.undo(id, only="n.txt").id, "--yes")
    guard.undo(id)
    assert agent.holds(config() | {"n.txt": "a\n"})


def test_what_names_nothing_is_an_error(agent):
    guard = agent.start(config(), ONE_STATE + '[harness]\nprotect = ["c.yaml#/z"]\n')
    id, uuid = agent.session("run-12", config(2)), "0199aaaa-bbbb-7ccc-8ddd-eeeeffff0000"
    agent.session("refused", config(2, 1, 5))
    agent.session(uuid, config(2, 2))
    for selection, words in [
        ({}, "No entry was named"),
        ({"session": "run-1"}, "Did you mean run-12"),
        ({"session": ""}, "no session"),
        ({"session": "0199"}, "no session"),
        ({"session": "refused"}, "No change was accepted in session refused"),
        ({"since": datetime.now(UTC)}, "no entry since"),
        ({"id": id, "session": "run-12"}, "do not go with"),
        ({"id": id, "only": []}, "is empty"),
        ({"id": id, "only": ""}, "cannot be given"),
        ({"id": id, "only": ["c.yaml#/x", "c.yaml#/y"]}, "'c.yaml#/y' is no part"),
        ({"id": [id, "nothing"]}, "no entry 'nothing'"),
    ]:
        with pytest.raises(evoundo.InputError, match=words):
            guard.undo(**selection)
    assert agent.holds(config(2, 2))
    guard.undo(session=uuid[:8])
    assert agent.holds(config(2))


@pytest.mark.parametrize(
    ("name", "before", "after", "steps"),
    [
        ("n.txt", "a\n", "a\nb\nc\nd\n", {"L2": "a\nc\nd\n", "L4": "a\nc\n"}),
        ("n.txt", "a\r\nb\r\nc\r\nd\r\n", "a\r\nd\r\n", {"L3": "a\r\nc\r\nd\r\n"}),
        ("M.md", "# M\n- a\n", "# M\n- a\n- bad\n- good\n", {"L3": "# M\n- a\n- good\n"}),
        ("M.md", "# M\n", "# M\n## N\n- a\n- b\n- c\n", {"L3": "# M\n## N\n- b\n- c\n", "M/N/L5": "# M\n## N\n- b\n"}),
        ("M.md", None, "# M\n- bad\n- good\n", {"L2": "# M\n- good\n"}),
        ("R.md", "1. a\n2. c\n", "1. a\n2. b\n3. c\n4. d\n", {"L2": "1. a\n2. c\n3. d\n"}),
        ("R.md", None, "1. a\n2. b\n3. c\n4. d\n", {"L2": "1. a\n2. c\n3. d\n", "L2 ": "1. a\n2. d\n"}),
        ("m.jsonl", '{"a": 1}\n', '{"a": 1}\n{"a": 2}\n{"a": 3}\n', {"/1": '{"a": 1}\n{"a": 3}\n'}),
        ("c.json", '{"a": 1}', '{"a": 1, "s": {"x": 1, "y": 2}}', {"/s/x": '{"a": 1, "s": {"y": 2}}'}),
        ("t.py", "A = 1\nB = 1\n", "A = 2\nB = 2\n", {"B": "A = 2\nB = 1\n"}),
    ],
)  # fmt: skip
def test_parts_go_by_the_entrys_own_addresses_and_then_the_rest(agent, name, before, after, steps):
    guard = agent.start({name: before} if before else {"other.txt": ""})
    start, id = agent.tree(), agent.edit({name: after})
    for place, expected in steps.items():
        assert guard.undo(id, only=f"{name}#{place.strip()}").partly == (id,)
        assert agent.read(name) == expected
    assert guard.undo(id).partly == ()
    assert agent.tree() == start
    assert "already undone" in guard.undo(id).warnings[0]


def test_the_rest_leaves_alone_what_was_written_where_a_part_had_been(agent):
    guard = agent.start(config())
    id = agent.edit(config(2, 2, 2))
    part = guard.undo(id, only="c.yaml#/x").id
    assert "already undone" in guard.undo(id, only="c.yaml#/x").warnings[0]
    again = agent.edit(config(2, 2, 2))
    guard.undo(id)
    assert agent.holds(config(2))
    guard.undo(again)
    guard.undo(part)
    guard.undo(id)
    assert agent.holds(config())


@pytest.mark.parametrize("way", [{"keep_later": True}, {"keep": "c.yaml#/x"}])
def test_so_does_the_rest_of_an_undo_that_kept_later_work(agent, way):
    guard = agent.start(config())
    one, two = agent.edit(config(2, 2)), agent.edit(config(2, 3, 2))
    later = agent.edit(config(7, 3, 2))
    guard.undo(one, two, **way)
    agent.edit(config(7, 2, 2))
    guard.undo(later)
    assert guard.undo(one, two).undoes == (one,)
    assert agent.holds(config(1, 2, 2))


def test_a_part_is_named_by_any_name_of_its_file(agent):
    guard = agent.start({"old/c.yaml": config()["c.yaml"], "old/keep.txt": "some words\n"})
    id = agent.edit({"old/c.yaml": config(2, 2)["c.yaml"]})
    (agent.root / "old").rename(agent.root / "new")
    guard.undo(id, only="new/c.yaml#/x")
    guard.undo(id, only="old/c.yaml#/y")
    assert agent.holds({"new/c.yaml": config()["c.yaml"]})


def test_a_move_and_the_edit_that_came_with_it_go_apart(agent):
    text = "".join(f"key{n}: value {n}\n" for n in range(12))
    guard = agent.start({"a.yaml": text + "x: 1\n"})
    id = agent.edit({"a.yaml": None, "b.yaml": text + "x: 2\n"})
    guard.undo(id, only="b.yaml#/x")
    assert agent.holds({"b.yaml": text + "x: 1\n"})
    guard.undo(id)
    assert agent.tree().keys() == {"a.yaml"}


def test_a_folder_or_a_glob_narrows_a_whole_selection(agent):
    guard = agent.start(config())
    agent.edit(config(2) | {"skills/a/SKILL.md": "# A\n"})
    agent.edit(config(3))
    agent.edit({"skills/b/SKILL.md": "# B\n", "notes.txt": "n\n"})
    assert len(guard.undo(since=LONG_AGO, only="skills/").undoes) == 2
    assert agent.tree().keys() == {"c.yaml", "notes.txt"}
    assert agent.holds(config(3))


@pytest.mark.parametrize("line", ["N.md:5", "N.md#L5"])
def test_a_line_is_named_by_the_number_that_it_has_now(agent, line):
    guard = agent.start({"M.md": "# M\n- likes tea\n- lives in Oslo\n"})
    agent.edit({"M.md": "# M\n- likes tea\n- lives in Oslo\n- hates tests\n- owns a bike\n"})
    agent.edit({"M.md": "# M\n- new\n- likes tea\n- lives in Oslo\n- hates tests\n- owns a bike\n"})
    (agent.root / "M.md").rename(agent.root / "N.md")
    with pytest.raises(evoundo.InputError, match=r"M\.md#M/L4  - hates tests"):
        guard.undo(since=LONG_AGO, only="N.md:3")
    assert "-- hates tests" in guard.undo(since=LONG_AGO, only=line).diff
    assert agent.read("N.md") == "# M\n- new\n- likes tea\n- lives in Oslo\n- owns a bike\n"


@pytest.mark.parametrize("bad", ["- FOUR bad\n", "- bad\n- four\n"])
def test_a_line_does_not_bring_back_the_one_that_had_its_number(agent, bad):
    guard = agent.start({"M.md": "# M\n- one\n- two\n- three\n- four\n- five\n"})
    start, id = agent.tree(), agent.edit({"M.md": f"# M\n- three\n{bad}- five\n"})
    guard.undo(id, only="M.md:3")
    assert agent.read("M.md") == "# M\n- three\n- four\n- five\n"
    guard.undo(id)
    assert agent.tree() == start


def test_a_line_stands_for_its_key_but_not_for_its_function(agent):
    code, settings = (
        "def f():\n    a = {}\n    b = {}\n",
        '{{\r\n  "a": {0},\r\n  "key": "{1}",\r\n  "b": {2}\r\n}}\r\n',
    )
    guard = agent.start({"c.json": settings.format(1, "", 1), "t.py": code.format(1, 1)})
    id = agent.edit({"c.json": settings.format(2, "", 2), "t.py": code.format(2, 2)})
    guard.undo(id, only="c.json:4")
    assert agent.read("c.json") == settings.format(2, "", 1)
    with pytest.raises(evoundo.InputError, match=r"t\.py#f"):
        guard.undo(id, only="t.py:2")


def test_the_list_of_parts_shows_no_secret(agent):
    guard = agent.start({"c.yaml": "password: one\n", ".env": "A=1\n"})
    id = agent.edit({"c.yaml": "password: hunter2hunter2\n", ".env": "A=1\nDB_TOKEN=tiger7tiger7\n"})
    agent.edit({"c.yaml": "x: 1\n", ".env": "A=1\n"})
    with pytest.raises(evoundo.InputError, match="password") as raised:
        guard.undo(id, only="other")
    assert "hunter2" not in str(raised.value)
    assert "tiger7" not in str(raised.value)


def test_brackets_in_a_name_are_no_glob(agent):
    guard = agent.start({"[id].txt": "1\n", "i.txt": "1\n"})
    id = agent.edit({"[id].txt": "2\n", "i.txt": "2\n"})
    agent.edit({"[id].txt": "3\n", "i.txt": "3\n"})
    guard.undo(id, only="[id].txt", force=True)
    assert agent.holds({"[id].txt": "1\n", "i.txt": "3\n"})


@pytest.mark.parametrize("count", [3, 3000])
def test_one_row_goes_and_then_the_others(agent, count):
    agent.sql("CREATE TABLE notes (id INTEGER PRIMARY KEY, text); INSERT INTO notes VALUES (0, 'old')")
    guard = agent.start({})
    rows = agent.sql("INSERT INTO notes VALUES " + ", ".join(f"({n}, 'note {n}')" for n in range(1, count)))
    id = guard.log()[-1].id
    guard.undo(id, only="m.db#notes/2")
    assert agent.sql("") == rows[:2] + rows[3:]
    agent.sql("INSERT INTO notes VALUES (2, 'later')")
    guard.undo(id)
    assert agent.sql("") == [(0, "old"), (2, "later")]


def test_a_part_that_the_rest_needs_stays(agent):
    guard = agent.start({"t.py": "A = 1\n"})
    id = agent.edit({"t.py": "A = 1\n\n\ndef one():\n    return 1\n\n\ndef two():\n    return one()\n"})
    with pytest.raises(evoundo.Conflict, match="one"):
        guard.undo(id, only="t.py#one")


def test_data_that_goes_too_is_not_stranded(agent):
    guard = agent.start({"c.yaml": "memory: notes.md\n", "notes.md": "- likes tea\n"})
    start, id = agent.tree(), agent.edit({"c.yaml": "memory: n2.md\n", "o.txt": "o\n"})
    notes = agent.edit({"n2.md": "- owns a cat\n- lives in Oslo\n"})
    other = agent.edit({"other.txt": "x\n"})
    for selection in ({"id": [id, other]}, {"since": LONG_AGO, "only": "c.yaml"}):
        with pytest.raises(evoundo.Conflict, match=r"n2\.md"):
            guard.undo(**selection)
    assert guard.undo(id, notes, other).stranded == ()
    assert agent.tree() == start


def test_data_that_the_rest_of_the_entry_wrote_is_stranded_by_a_part(agent):
    guard = agent.start({"c.yaml": "memory: notes.md\n", "notes.md": "- likes tea\n"})
    id = agent.edit({"c.yaml": "memory: n2.md\n", "n2.md": "- owns a cat\n- lives in Oslo\n"})
    with pytest.raises(evoundo.Conflict, match=r"n2\.md"):
        guard.undo(id, only="c.yaml")
