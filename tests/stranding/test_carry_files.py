"""What a carry makes of files, and where it refuses."""

import json

import pytest
from carrying import carried, files_of, refusal, settings

from evoundo.model.content import Content
from evoundo.model.policy import parse_policy
from evoundo.model.state import File, Link
from evoundo.model.stranded import Stranded
from evoundo.resources.inodes import state_of
from evoundo.stranding import Moments
from evoundo.stranding.carry import carry, checks
from evoundo.stranding.carry.values import NotMechanical


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def moved(suffix, old, later, migrated=None, **more):
    """The change names another file, and leaves the old one."""
    home, source = f"notes.{suffix}", f"second.{suffix}"
    before = settings(file=home, **dict.fromkeys(more, "text")) | {home: old}
    change = settings(file=source, **more) | {source: migrated}
    return carried(before, change, {source: later}, (source, home))


@pytest.mark.parametrize(
    ("suffix", "old", "later", "expected"),
    [
        ("txt", "a\nb", "c\n", "a\nb\nc\n"),
        ("txt", "a\r\nb\r\n", "c\nd\n", "a\r\nb\r\nc\r\nd\r\n"),
        ("txt", "a\r\nb\n", "c\n", "a\r\nb\nc\n"),
        ("md", "- tea\n- milk\n", "- tea\n- jam\n", "- tea\n- milk\n- tea\n- jam\n"),
        ("md", "My notes\n- a\n", "My notes\n- b\n", "My notes\n- a\n- b\n"),
        ("md", "# Notes\n\n- a\n", "# Notes 2\n\n- b\n", "# Notes\n\n- a\n- b\n"),
        ("md", "# Notes\n\n- a\n", "- b\n", "# Notes\n\n- a\n- b\n"),
        ("md", "one\n§\ntwo", "three\n§\nfour", "one\n§\ntwo\n§\nthree\n§\nfour"),
        ("md", "---\none\n---\ntwo\n", "---\nthree\n", "---\none\n---\ntwo\n---\nthree\n"),
        ("md", "One.\n\nTwo.\n", "Three.\n", "One.\n\nTwo.\n\nThree.\n"),
        ("md", "## A\n- a\n\n## B\n- b\n", "## A\n- c\n\n## C\n- d\n", "## A\n- a\n- c\n\n## B\n- b\n\n## C\n- d\n"),
        ("md", "## Note\na\n## Note\nb\n", "## Note\nc\n", "## Note\na\n## Note\nb\n## Note\nc\n"),
        ("txt", "a\nb\nc\nd\n", "b\nc\nd\ne\n", "a\nb\nc\nd\ne\n"),  # the agent itself copied the old file
        ("jsonl", lines("fed"), lines("fed", "ran"), lines("fed", "fed", "ran")),  # here it did not
        ("txt", "Mon\nfed\nTue\n", "Mon\nfed\nWed\n", "Mon\nfed\nTue\nMon\nfed\nWed\n"),
        ("md", "- fed\n", "- fed\n", "- fed\n- fed\n"),
        ("md", "| a |\n|---|\n| b |\n", "| a |\n|---|\n| c |\n", "| a |\n|---|\n| b |\n| c |\n"),
        ("md", "# Me\n\n## A\n- a\n\n## B\n- b\n", "## A\n- c\n", "# Me\n\n## A\n- a\n- c\n\n## B\n- b\n"),
        ("txt", "3. May vet\n", "17. June gig\n", "3. May vet\n17. June gig\n"),
        ("md", "Tea\n1. boil\n", "Jam\n1. stir\n", "Tea\n1. boil\nJam\n1. stir\n"),
        (
            "json",
            '{"me": {"likes": {"a": "b"}}}',
            '{"me": {"likes": {"c": "d"}}}',
            '{"me": {"likes": {"a": "b", "c": "d"}}}',
        ),
        ("csv", 'id,t\n1,"a\nb"\n2,c\n', "id,t\n1,d\n", 'id,t\n1,"a\nb"\n2,c\n3,d\n'),
        ("csv", "ann,tea\nbo,jam\n", "cy,figs\n", "ann,tea\nbo,jam\ncy,figs\n"),
        ("jsonl", '{"id": 1, "t": "a"}\n', '{"id": 1, "t": "b"}\n', '{"id": 1, "t": "a"}\n{"id": 2, "t": "b"}\n'),
        (
            "json",
            '{"next_id": 2, "n": [{"id": 1}], "updated": 9}',
            '{"next_id": 2, "n": [{"id": 1, "t": 0}], "updated": 10}',
            '{"next_id": 3, "n": [{"id": 1}, {"id": 2, "t": 0}], "updated": 10}',
        ),
        ("dat", '["a"]', '["b"]', '["a", "b"]'),
        ("json", '{"1": "a", "2": "b"}', '{"1": "c", "2": "d"}', '{"1": "a", "2": "b", "3": "c", "4": "d"}'),
        ("json", '{"a": "x"}', '{"b": "y"}', '{"a": "x", "b": "y"}'),
        ("json", '[\n  "a", // first\n  "b",\n]\n', '["c"]', '[\n  "a", // first\n  "b",\n  "c",\n]\n'),
        (
            "yaml",
            "# mine\nall:\n  - a # x\nn: 1\n",
            "all:\n- |\n  b\n  c\n",
            "# mine\nall:\n  - a # x\n  - |\n    b\n    c\nn: 1\n",
        ),
    ],
)
def test_a_new_file_joins_the_old_one(suffix, old, later, expected):
    files = files_of(moved(suffix, old, later))

    assert files == {"settings.yaml": f"file: notes.{suffix}\n".encode(), f"notes.{suffix}": expected.encode()}


@pytest.mark.parametrize(
    ("suffix", "old", "later", "why"),
    [
        ("json", '{"tea": "green"}', '{"tea": "black"}', "a value for `tea`, and one would overwrite"),
        ("json", '["a"]', '{"b": "c"}', "would overwrite"),
        ("jsonl", lines({"id": 1}), lines({"id": 1, "t": 1}, {"id": 2, "parent": 1}), "the id 1"),
        ("jsonl", lines({"id": 1, "t": 0}), lines({"id": 1, "t": 1}, {"id": 2, "t": 1, "see": [1]}), "`see` may refer"),
        ("csv", "id,s\n41,open\n42,open\n", "id,s\n42,shut\n", "the id 42"),
        ("jsonl", lines({"id": "n1", "t": 0}), lines({"id": "n1", "t": 1}), "the id n1"),
        ("csv", "id,s\n1,a\n2,b\n", "id,s\n1,a\n2,edited\n", "may be the same one"),
        ("json", '{"9": "standup"}', '{"9": "dentist"}', "a value for `9`"),
        ("json", '{"1": 4}', '{"1": 7}', "a value for `1`"),
        ("jsonl", lines({"t": "a"}), '{"t": "b"}\n{"t": ', "cannot be read"),
        ("jsonl", lines({"text": "a"}), lines({"body": "b"}), "Later records lack `text`"),
        ("jsonl", lines({"v": [0.1, 0.2, 0.3]}), lines({"v": [0.1, 0.2, 0.3, 0.4]}), "a vector of 4"),
        ("txt", "a|b\nc|d\n", "e\tf\n", "another form"),
        ("csv", "a,b\n1,2\n", "b,a\n3,4\n", "columns"),
        ("txt", "un café\n".encode("cp1252"), "茶\n", "encoding"),
        ("bin", b"\1one", b"\1two", "cannot be told apart"),
        ("md", "- a b\n", "> e f\n", "do not begin as"),
        ("txt", '{"t": "a"}\n', '{"u": "b"}\n', "cannot be told apart"),
        ("txt", "41\n", "2\n", "a single value"),
        ("toml", "a = 1\n", "b = 1\n", "cannot be told apart"),
    ],
)
def test_what_is_in_doubt_stays(suffix, old, later, why):
    assert why in refusal(moved(suffix, old, later))


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("md", lambda notes: "# Notes\n" + "".join(f"- {note}\n" for note in notes)),
        ("json", lambda notes: json.dumps({"v": 1, "all": notes, "by": {note: note.title() for note in notes}})),
    ],
)
def test_records_that_came_in_the_entry_of_the_change_are_carried_too(suffix, write, is_copied):
    old = ["tea", "jam"]
    first = [*old * is_copied, "figs", "nuts"]
    files = files_of(moved(suffix, write(old), write([*first, "oats"]), migrated=write(first)))
    assert files[f"notes.{suffix}"].decode() == write([*old, "figs", "nuts", "oats"])


@pytest.mark.parametrize("migrated", [None, "- a\n- b\n"])
def test_records_that_were_copied_back_by_hand_stand_once(migrated):
    before, change = settings(file="a.md") | {"a.md": "- a\n- b\n"}, settings(file="b.md") | {"b.md": migrated}
    since = {"a.md": "- a\n- b\n- c\n- d\n", "b.md": (migrated or "") + "- c\n- d\n- e\n"}
    result = carried(before, change, since, ("b.md", "a.md"))
    assert files_of(result)["a.md"] == b"- a\n- b\n- c\n- d\n- e\n"
    assert result.done[-1] == "2 of them were in a.md already."


@pytest.mark.parametrize(("later", "is_carried"), [("b.md", False), ("/srv/b.md", True)])
def test_a_full_path_counts_only_beside_one_in_the_same_folder(later, is_carried):
    result = carried(settings(file="/srv/a.md"), settings(file=later), {"b.md": "- a\n"}, ("b.md", "a.md"))
    assert bool(result.done) == is_carried


def test_a_value_that_came_in_the_entry_of_the_change_is_not_dropped_but_a_version_is():
    def store(**more):
        return json.dumps({"version": 1, "a": "ale", "b": "bun", "c": "cod"} | more)

    assert "a value for `a`" in refusal(moved("json", store(), store(a="oat", d="dal"), migrated=store(a="oat")))
    files = files_of(moved("json", store(), store(version=2, d="dal"), migrated=store(version=2)))
    assert files["notes.json"].decode() == store(d="dal")


def test_a_copy_with_other_values_is_not_taken_for_new_records():
    old, copy = (lines({"t": "tea", "n": n}, {"t": "jam", "n": 2 * n}) for n in (1, 3))
    assert "rewrote the values" in refusal(moved("jsonl", old, copy + lines({"t": "figs", "n": 9}), migrated=copy))


@pytest.mark.parametrize(
    ("home", "why"), [("../a.md", "outside"), ("old/a.md", "old is no folder"), ("logs/a.md", "not tracked")]
)
def test_nothing_is_carried_to_a_place_that_the_guard_does_not_see(home, why):
    states = [state_of({"s.yaml": f"file: {name}".encode()}).edit({"old": Link("/x")}) for name in (home, "b.md")]
    now, undone = (state.edit({"b.md": File(Content(b"- a\n"))}) for state in reversed(states))
    moments = Moments(*states, now, undone, parse_policy('version = 1\nharness.ignore = ["logs/"]'))
    assert why in refusal(carry(moments, [Stranded("b.md", 1, "note", "", home=home)]))


def test_a_binary_file_moves_whole():
    assert files_of(moved("bin", b"\0one", b"\0one two", migrated=b"\0one"))["notes.bin"] == b"\0one two"


def test_another_format_is_not_mechanical():
    before, change = settings(file="n.json") | {"n.json": '["a"]'}, settings(file="n.yaml")
    assert "another format" in refusal(carried(before, change, {"n.yaml": "- b\n"}, ("n.yaml", "n.json")))


def test_the_conflict_over_a_created_file_is_settled():
    result = moved("md", "- a\n", "# New\n- b\n", migrated="# New\n")

    assert files_of(result)["notes.md"] == b"- a\n- b\n"
    assert result.settles("second.md#New") and not result.settles("settings.yaml#/file")
    assert result.done == ("Carried 2 records from second.md to notes.md.",)


def test_a_file_that_was_made_anew_at_the_old_place_is_kept_too():
    before, change = settings(file="a.txt") | {"a.txt": "1\n"}, settings(file="b.txt") | {"a.txt": None, "b.txt": "1\n"}
    result = carried(before, change, {"b.txt": "1\n2\n", "a.txt": "3\n"}, ("b.txt", "a.txt"))
    assert files_of(result)["a.txt"] == b"1\n2\n3\n"


def in_place(path, old, now, code=("text", "body"), migrated=None):
    before, change = {"agent.py": f"save({code[0]!r})\n", path: old}, {"agent.py": f"save({code[1]!r})\n"}
    return carried(before, change | {path: migrated or old}, {path: now}, path)


@pytest.mark.parametrize(
    ("path", "old", "now", "expected", "code"),
    [
        (
            "n.jsonl",
            '{"text":"a"}\n',
            '{"text":"a"}\n{ "body" : "body" }\n',
            '{"text":"a"}\n{ "text" : "body" }\n',
            ("text", "body"),
        ),
        (
            "n.json",
            '{"notes": ["a"], "v": 1}',
            '{"notes": ["a"], "v": 1, "memos": ["b"]}',
            '{"notes": ["a", "b"], "v": 1}',
            ("notes", "memos"),
        ),
        (
            "n.json",
            '{"ann": {"likes": {"a": "b"}}}',
            '{"ann": {"likes": {"a": "b"}}, "bo": {"likes": {"c": "d"}}}',
            '{"ann": {"likes": {"a": "b", "c": "d"}}}',
            ("ann", "bo"),
        ),
        ("n.json", '{"kv:a": "b"}', '{"kv:a": "b", "kv.v2:c": "d"}', '{"kv:a": "b", "kv:c": "d"}', ("kv", "kv.v2")),
        ("n.yaml", "notes:\n- a\n", "notes:\n- a\nmemos:\n- b\n", "notes:\n- a\n- b\n", ("notes", "memos")),
        (
            "m.md",
            "# M\n\n## Facts\n- a\n\n## Rules\n- r\n",
            "# M\n\n## Facts\n- a\n\n## Rules\n- r\n\n## What I know\n- b\n",
            "# M\n\n## Facts\n- a\n- b\n\n## Rules\n- r\n",
            ("## Facts", "## What I know"),
        ),
    ],
)
def test_a_swapped_word_is_a_rename(path, old, now, expected, code):
    assert files_of(in_place(path, old, now, code))[path] == expected.encode()


def test_a_copied_list_is_not_doubled():
    old, copied = '{"notes": [{"t": "a"}, {"t": "b"}]}', '{"notes": [{"t": "a"}, {"t": "b"}], "memos": [%s]}'
    result = in_place(
        "n.json", old, copied % '{"t": "b"}, {"t": "c"}', ("notes", "memos"), copied % '{"t": "a"}, {"t": "b"}'
    )
    assert files_of(result)["n.json"] == b'{"notes": [{"t": "b"}, {"t": "c"}]}'


@pytest.mark.parametrize(
    ("old", "new", "before", "now", "expected"),
    [
        (
            'db.setdefault("likes", [])',
            'db.setdefault("loves", db.pop("likes", []))',
            '{"likes": ["a", "b"]}',
            '{"loves": ["a", "b", "c"]}',
            '{"likes": ["a", "b", "c"]}',
        ),
        ('save({"value": pick})\nshow(r.value)', "save({pick})\nshow(r.pick)", None, '[{"pick": 1}]', '[{"value": 1}]'),
        ('save({"pick": value})', 'save({"pick": pick})', None, '[{"pick": 1}]', None),
    ],
)
def test_a_rename_is_seen_in_code_that_swaps_more_than_a_word(old, new, before, now, expected):
    result = carried({"a.js": old, "n.json": before}, {"a.js": new}, {"n.json": now}, "n.json")
    assert result.state.read("n.json").decode() == (expected or now) and bool(result.done) == bool(expected)


def test_the_undo_of_a_carry_can_carry_too():
    mixed, unified = (lines({"text": "tea"}, {key: "jam"}) for key in ("body", "text"))
    result = in_place("n.jsonl", mixed, unified + lines({"text": "figs"}), ("body", "text"), unified)
    assert files_of(result)["n.jsonl"].decode() == mixed + lines({"body": "figs"})


def test_a_migration_alone_shows_a_rename():
    old, migrated = lines({"k": "one"}, {"k": "two"}), lines({"key": "one"}, {"key": "two"})
    result = carried({"n.jsonl": old}, {"n.jsonl": migrated}, {"n.jsonl": migrated + lines({"key": "six"})}, "n.jsonl")
    assert files_of(result)["n.jsonl"] == (old + lines({"k": "six"})).encode()


@pytest.mark.parametrize(
    ("old", "new", "code", "why"),
    [
        ({"text": "a"}, {"body": "b"}, ("x", "y"), "Later records lack `text`"),
        ({"wait": 2}, {"wait_ms": 3}, ("wait", "wait_ms"), "different units"),
        ({"temp_c": 20}, {"temp_f": 68}, ("temp_c", "temp_f"), "different units"),
        ({"size": 2}, {"amount": 3000}, ("size", "amount"), "another scale"),
        ({"when": "2026-01-01"}, {"at": "noon"}, ("when", "at"), "another form"),
    ],
)
def test_a_rename_is_never_guessed(old, new, code, why):
    assert why in refusal(in_place("n.jsonl", lines(old), lines(old, new), code))


def test_a_line_that_does_more_than_rename_is_refused():
    before = {"a.py": 'save({"open": flag})\n', "n.jsonl": lines({"open": True})}
    since = {"n.jsonl": lines({"open": True}, {"done": True})}
    result = carried(before, {"a.py": 'save({"done": not flag})\n'}, since, "n.jsonl")
    assert refusal(result) == "line 1 of a.py does more than rename `open` to `done`"


def test_a_migration_that_changes_values_is_refused():
    old, migrated = lines({"cost": 1}, {"cost": 2}), lines({"price": 2}, {"price": 4})
    result = in_place("n.jsonl", old, migrated + lines({"price": 6}), ("cost", "price"), migrated)
    assert "rewrote the values" in refusal(result)


def test_a_move_that_comes_with_another_meaning_is_refused():
    code = """import json, sys
FILE = "{}"
SCALE = {}
open(FILE, "a").write(json.dumps({{"n": int(sys.argv[1]) * SCALE}}) + "\\n")
print([json.loads(line)["n"] / SCALE for line in open(FILE)])
"""
    before, since = {"a.py": code.format("a.jsonl", 1), "a.jsonl": lines({"n": 1})}, {"b.jsonl": lines({"n": 4})}

    assert not carried(before, {"a.py": code.format("b.jsonl", 1) + "print()\n"}, since, ("b.jsonl", "a.jsonl")).refused
    result = carried(before, {"a.py": code.format("b.jsonl", 2)}, since, ("b.jsonl", "a.jsonl"))
    assert "SCALE also changes how" in refusal(result)


def test_vectors_do_not_move_along_with_another_setting():
    before = settings(file="a.jsonl", model="small") | {"a.jsonl": lines({"v": [0.1, 0.2, 0.3]})}
    since = {"b.jsonl": lines({"v": [0.4, 0.5, 0.6]})}
    assert "vectors" in refusal(carried(before, settings(file="b.jsonl", model="large"), since, ("b.jsonl", "a.jsonl")))


def test_a_folder_takes_edits_deletions_and_front_matter_along():
    def note(key, text):
        return f"---\n{key}: {text} note\n---\nAbout the title.\n"

    old = {f"cards/{name}.md": note("title", name) for name in "abc"}
    copied = {f"box/{name}.md": note("subject", name) for name in "abc"}
    since = {"box/a.md": None, "box/b.md": note("subject", "edited"), "box/d.md": note("subject", "d")}
    before, change = settings(folder="cards", key="title") | old, settings(folder="box", key="subject") | copied

    result = carried(before, change, since, ("box", "cards"))

    expected = {
        "cards/b.md": note("title", "edited"),
        "cards/c.md": old["cards/c.md"],
        "cards/d.md": note("title", "d"),
    }
    assert {path: data.decode() for path, data in files_of(result).items() if "/" in path} == expected
    assert "box" not in result.state


@pytest.mark.parametrize(
    ("names", "later", "expected"),
    [
        (["tea.md"], ["tea.md"], {"tea.md": "old tea.md\n", "tea-2.md": "new tea.md\n"}),
        (["01.md"], ["01.md", "02.md"], {"01.md": "old 01.md\n", "02.md": "new 01.md\n", "03.md": "new 02.md\n"}),
        (["311.md"], ["311.md"], {"311.md": "old 311.md\n", "311-2.md": "new 311.md\n"}),
        (["2026-01-02.md"], ["2026-01-02.md"], {"2026-01-02.md": "old 2026-01-02.md\nnew 2026-01-02.md\n"}),
    ],
)
def test_a_name_that_is_taken_is_not_overwritten(names, later, expected):
    before = settings(folder="a") | {f"a/{name}": f"old {name}\n" for name in names}
    result = carried(before, settings(folder="b"), {f"b/{name}": f"new {name}\n" for name in later}, ("b", "a"))
    assert {path[2:]: data.decode() for path, data in files_of(result).items() if "/" in path} == expected


def test_a_file_to_which_another_refers_is_not_renamed():
    since = {"b/tea.md": "new one\n", "b/jam.md": "See [[tea]].\n"}
    result = carried(settings(folder="a") | {"a/tea.md": "old one\n"}, settings(folder="b"), since, ("b", "a"))
    assert "refer to b/tea.md" in refusal(result)


def test_records_that_the_new_place_had_before_stay_there():
    before = settings(file="a.md") | {"a.md": "- mine\n", "b.md": "- other\n- more\n"}

    files = files_of(carried(before, settings(file="b.md"), {"b.md": "- other\n- more\n- later\n"}, ("b.md", "a.md")))

    assert (files["a.md"], files["b.md"]) == (b"- mine\n- later\n", b"- other\n- more\n")
    assert "edited since" in refusal(
        carried(before, settings(file="b.md"), {"b.md": "- more\n- later\n"}, ("b.md", "a.md"))
    )


def test_the_files_of_the_change_go_along_and_their_deletion_costs_no_old_file():
    before, change = (
        settings(folder="a") | {"a/x.md": "old x\n", "a/y.md": "y\n", "a/z.md": "z\n"},
        settings(folder="b"),
    )
    change |= {"b/x.md": "other x\n", "b/y.md": "y\n", "b/z.md": "z\n", "b/README.md": "new place\n", "b/v.md": "v\n"}
    files = files_of(carried(before, change, {"b/x.md": None, "b/w.md": "w\n"}, ("b", "a")))
    assert sorted(files) == ["a/v.md", "a/w.md", "a/x.md", "a/y.md", "a/z.md", "settings.yaml"]


def test_a_file_that_the_agent_opens_by_name_keeps_that_name():
    def carried_with(code):
        before = settings(folder="a") | {"agent.py": code, "a/tea": "old one\n"}
        return carried(before, settings(folder="b"), {"b/tea": "new one\n"}, ("b", "a"))

    assert files_of(carried_with("open(folder / 'tea')"))["a/tea"] == b"old one\nnew one\n"
    assert files_of(carried_with("folder.iterdir()"))["a/tea-2"] == b"new one\n"
    assert "would not find by another name" in refusal(carried_with("open(folder / topic)"))


@pytest.mark.parametrize("result", [["a"], ["a", "b", "b"], ["b"], ["a", "b", "c"]])
def test_the_last_check_counts_every_record(result):
    checks.every_record_once([["a"]], [], [["b"]], [["a", "b"]], renumbered=False)
    with pytest.raises(NotMechanical):
        checks.every_record_once([["a"]], [], [["b"]], [result], renumbered=False)


def test_a_file_that_is_named_for_what_it_holds_is_not_poured_into_another():
    before = settings(store="book.md") | {"book.md": "## dal\nSimmer.\n"}
    result = carried(before, settings(store="cards/"), {"cards/rice.md": "Boil.\n"}, ("cards/rice.md", "book.md"))
    assert "`rice` in its name comes from the data" in refusal(result)
