"""Undos in TOML, where one table has many spellings. The expected file is written from a model, with no merge."""

import copy
import json
import random

import pytest
import tomli

import evoundo
from evoundo.resources.files.merge.file import differences

MODEL = {
    "model": "m1",
    "effort": "low",
    "servers": {
        "web": {"command": "node", "port": 80, "env": {"HOME": "/srv", "LANG": "en"}},
        "db": {"command": "postgres", "port": 5432},
        "cache": {"command": "redis", "size": 64},
    },
    "hooks": [{"name": "lint", "run": "ruff"}, {"name": "test", "run": "pytest"}, {"name": "ship", "run": "make"}],
    "limits": {"steps": 30, "tokens": 900, "cost": 2},
}
EDITS = [
    ("model", "m2"),
    ("effort", None),
    ("servers/web/port", 81),
    ("servers/web/user", "www"),
    ("servers/web/env", None),
    ("servers/db", None),
    ("servers/cache/size", None),
    ("servers/mail", {"command": "exim", "relay": "none"}),
    ("servers/cache/tls", {"key": "k.pem"}),
    ("hooks/0", None),
    ("hooks/1/run", "tox"),
    ("hooks/2", None),
    ("limits/steps", None),
    ("limits/cost", 3),
    ("limits/depth", 7),
    ("theme", {"color": "dark"}),
    ("verbose", True),
]


def edited(*edits):
    model = copy.deepcopy(MODEL)
    for place, value in sorted(edits, key=lambda edit: edit[0], reverse=True):
        *outer, name = (int(name) if name.isdecimal() else name for name in place.split("/"))
        table = model
        for key in outer:
            table = table[key]
        if value is None:
            del table[name]
        else:
            table[name] = value
    return model


def inline(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + " }"
    return f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value)


def written(model, spelling, gap):
    """`spelling` and `gap` say for the name of a table how it is written, and what stands above its header."""

    def lines(table, path, prefix):
        pairs, tables = [], []
        for key, value in table.items():
            how, name = spelling(key) if isinstance(value, dict | list) else "inline", ".".join([*path, key])
            if how == "inline" or (how == "dotted" and isinstance(value, list)):
                pairs.append(f"{prefix}{key} = {inline(value)}\n")
            elif how == "dotted":
                inner = lines(value, [*path, key], f"{prefix}{key}.")
                pairs, tables = pairs + inner[0], tables + inner[1]
            else:
                for item in value if isinstance(value, list) else [value]:
                    own, below = lines(item, [*path, key], "")
                    name = name if how == "header" else ".".join([*path, f'"{key}"'])
                    header = f"[[{name}]]" if isinstance(value, list) else f"[{name}]"
                    tables += [gap(key) + header + "\n"] * bool(own or not below) + own + below
        return pairs, tables

    pairs, tables = lines(model, [], "")
    return "".join(pairs + tables)


def undo(before, after, now):
    files = ({"c.toml": text.encode()} for text in (before, after, now))
    return evoundo.recover(*files)["c.toml"].decode()


def spellings(seed):
    return lambda key: random.Random(f"{seed} {key}").choice(["header", "header", "quoted", "dotted", "inline"])


PAIRS = [(one, other) for one in EDITS for other in EDITS if one != other]


@pytest.mark.parametrize("respeller", ["later work", "the change"])
@pytest.mark.long
def test_an_undo_follows_a_table_into_another_spelling(respeller):
    for seed, (mutation, drift) in enumerate(PAIRS):
        old, new = spellings(seed), spellings(-seed)
        before = written(edited(), old, lambda key: "\n")
        after = written(edited(mutation), old if respeller == "later work" else new, lambda key: "\n")
        now = written(edited(mutation, drift), new, lambda key: "\n")
        undone = undo(before, after, now)
        assert tomli.loads(undone) == edited(drift), (before, after, now)
        if respeller == "later work" and mutation[1] in ("m2", 81, "tox", 3):
            assert undone == written(edited(drift), new, lambda key: "\n")


@pytest.mark.parametrize(
    "gap",
    [
        lambda key: "",
        lambda key: "\n",
        lambda key: "\n\n",
        lambda key: "\n" * (key not in ("env", "tls")),
        lambda key: "" if key == "hooks" else f"\n# About {key}.\n",
    ],
)
@pytest.mark.long
def test_an_undo_adds_no_blank_line_and_drops_none(gap):
    for mutation, drift in PAIRS:
        before, after, now, expected = (
            written(edited(*edits), lambda key: "header", gap) for edits in ([], [mutation], [mutation, drift], [drift])
        )
        undone = undo(before, after, now)
        assert sorted(undone.split("\n")) == sorted(expected.split("\n")), (mutation, drift)


@pytest.mark.parametrize(
    ("before", "after", "now"),
    [
        ("[[a]]\nn = 1\n[[a]]\nn = 2\n", "[[a]]\nn = 1\n", "[[b]]\nn = 1\n"),
        ("[a.x]\nn = 1\n[a.y]\nn = 2\n", "[a.x]\nn = 1\n", "[b.x]\nn = 3\n"),
        ("[a]\nn = 1\n[a.y]\nn = 2\n", "[a]\nn = 1\n", "[b]\nn = 1\n"),
        ("[t]\na.m = 1\na.n = 2\n", "[t]\na.m = 1\n", "[t]\nb.m = 1\n"),
        ("[[a]]\nn = 1\n[[a]]\nn = 2\n[t]\n", "[[a]]\nn = 1\n[t]\n", "[t]\nb = [{ n = 1 }]\n"),
        ("[[a]]\nn = 1\n[[a]]\nn = 2\n", "[[b]]\nn = 1\n[[b]]\nn = 2\n", "[[b]]\nn = 2\n[[b]]\nn = 1\n"),
        ("[[a]]\nn = 1\n", "[[b]]\nn = 1\n", "[[b]]\nn = 1\n[[b]]\nn = 2\n"),
    ],
)
def test_a_table_that_one_side_renamed_and_the_other_gave_other_members_is_a_conflict(before, after, now):
    with pytest.raises(evoundo.Conflict):
        undo(before, after, now)


def test_a_member_returns_to_a_table_whose_other_members_were_only_removed():
    assert undo("[a.x]\nn = 1\n[a.y]\nn = 2\n", "[a.x]\nn = 1\n", "# none\n").count("[a.y]\nn = 2\n") == 1


def test_the_items_of_an_array_keep_their_order_when_the_tables_were_sorted():
    before, after = "[t]\nk = 1\n[[a]]\nn = 1\n[[a]]\nn = 2\n", "[t]\nk = 1\n[[a]]\nn = 2\n"
    assert undo(before, after, "[[a]]\nn = 2\n[t]\nk = 1\n") == "[[a]]\nn = 1\n[[a]]\nn = 2\n[t]\nk = 1\n"


def test_no_blank_line_comes_between_a_restored_key_and_a_later_one():
    tail = "\n[t]\nx = 1\n"
    assert undo("a = 1\nb = 2\n" + tail, "a = 1\n" + tail, "a = 1\nc = 3\n" + tail) == "a = 1\nb = 2\nc = 3\n" + tail


def test_a_comment_returns_above_a_table_that_is_now_on_one_line():
    assert undo("[a]\n# why\nx = 1\ny = 2\n", "[a]\ny = 2\n", "a = {y = 4}\n") == "# why\na = {x = 1, y = 4}\n"


def test_a_table_belongs_to_the_last_item_above_it_across_other_tables():
    before, after = (f"[[a]]\n[[a]]\n[t]\n[a.b]\nn = {n}\n".encode() for n in (1, 2))
    assert [effect.address for effect in differences("c.toml", before, after)] == ["c.toml#/a/1/b/n"]
