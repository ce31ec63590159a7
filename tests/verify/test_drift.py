"""Generated drift is valid for the format, and the same edit in both worlds. Real parsers are the judges."""

import ast
import configparser
import json
import tomllib
from itertools import islice

import pyjson5
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evoundo.model.change import Change
from evoundo.model.scope import Scope
from evoundo.resources.files.formats.table import FORMATS
from evoundo.resources.inodes import state_of, with_files
from evoundo.verify.combination import drifted
from evoundo.verify.schedule import Schedule


def drifts(path, before, after, count, seed=0):
    """Each drift that touches the file, with the file's text in the two worlds."""
    state = state_of({path: before.encode()})
    change = Change(state, with_files(state, {path: after.encode()}))
    schedule = Schedule(change, Scope(), seed)
    for drift in [*islice(schedule.before(), count), *islice(schedule.after(), count)]:
        worlds = drifted(change, drift.edits)
        if drift.edits[0].path == path and path in worlds.before:
            yield drift, worlds.before.read(path).decode("utf-8-sig"), worlds.after.read(path).decode("utf-8-sig")


TEXT = st.text("ab é#:\n'\"😀", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=8,
)
WRITERS = {
    "compact.json": (json.dumps, json.loads),
    "wide.json": (lambda value: json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\r\n"), json.loads),
    "block.yaml": (lambda value: yaml.safe_dump(value, allow_unicode=True), yaml.safe_load),
    "flow.yaml": (lambda value: yaml.safe_dump(value, default_flow_style=None), yaml.safe_load),
}


@pytest.mark.parametrize("path", WRITERS)
@settings(max_examples=20)
@given(kept=VALUES, old=VALUES, new=VALUES, seed=st.integers(0, 9))
def test_the_two_worlds_differ_only_where_the_mutation_is(path, kept, old, new, seed):
    write, read = WRITERS[path]
    before, after = (write({"first": kept, "changed": value, "last": 1}) for value in (old, new))
    for drift, *texts in drifts(path, before, after, 12, seed):
        without, mutated = (read(text) for text in texts)
        assert without | {"changed": 0} == mutated | {"changed": 0}
        if drift.kind == "reformat":
            assert (without, mutated) == (read(before), read(after))


def read_ini(text):
    configparser.ConfigParser().read_string(text)


SAMPLES = {
    "a.json5": (pyjson5.decode, "{\n  // a, b\n  x: 'OLD', /* ] */\n  l: [1, 'OLD',],\n  e: {},\n}\n"),
    "a.jsonl": (lambda text: [json.loads(line) for line in text.splitlines()], '{"a": "x"}\n{"a": "OLD"}'),
    "a.yaml": (
        yaml.safe_load,
        "\ufeffbase: &b\n  k: 1\nuse: *b\ntext: |+\n  OLD\n\nl:\n- - OLD\n  - z\n- n: a  # c\n  v: >\n    OLD\nnone:\n",
    ),
    "a.toml": (
        tomllib.loads,
        'a.b = "OLD"\nt = 1979-05-27 07:32:00\ns = """\n[x]\n"""\n'
        '[[p]]\nn = "OLD"\n[p.sub]\nk = {v = ["OLD"]} # c\n[z]\n',
    ),
    "a.ini": (read_ini, "[s]\na = OLD\n  more\nb: 2\n\n[t]\nc = OLD\n"),
    "a.py": (
        lambda text: compile(ast.parse(text), "a.py", "exec"),
        '#!/bin/python\n"""Doc."""\nfrom __future__ import annotations\nL = (("é"), "OLD")\nD = {"k": "OLD"}; E = 1\n'
        'class A:\n    @staticmethod\n    def f(): return "OLD"\n\n    def g(self):\n        return f"{L}OLD"\n',
    ),
}


@pytest.mark.parametrize("path", SAMPLES)
def test_awkward_files_stay_valid(path):
    read, text = SAMPLES[path]
    kinds = set()
    for drift, without, mutated in drifts(path, text, text.replace("OLD", "NEW"), 60):
        read(without), read(mutated)
        kinds.add(drift.kind)
    assert len(kinds) >= 5


def test_drift_after_never_enters_what_the_mutation_created():
    created = {"a.json": '"web": {"args": ["x", "y"]}', "a.md": "## New\n\n- x\n- y\n"}
    texts = {"a.json": '{"fs": {"args": []}%s}', "a.md": "# Top\n\n- a\n\n%s"}
    for path, text in texts.items():
        made = ", " * (path == "a.json") + created[path]
        seen = [mutated for drift, _, mutated in drifts(path, text % "", text % made, 40) if drift.kind != "reformat"]
        assert len(seen) > 20 and all(created[path] in mutated for mutated in seen)


def test_there_is_no_drift_inside_a_package():
    before = state_of({"node_modules/a/a.json": b'{"v": 1}', "node_modules/a/b.json": b"{}"})
    schedule = Schedule(Change(before, with_files(before, {"node_modules/a/a.json": b'{"v": 2}'})), Scope(), 0)
    paths = [
        edit.path for stream in (schedule.before(), schedule.after()) for d in islice(stream, 20) for edit in d.edits
    ]
    assert len(paths) == 40 and not any(path.startswith("node_modules/a") for path in paths)


def test_a_secret_is_not_copied_to_a_made_up_key():
    before, after = (f"password: {value}\nmodel: {value}x\n" for value in ("old", "hunter"))
    copies = [mutated for drift, _, mutated in drifts("a.yaml", before, after, 40) if drift.kind == "same value beside"]
    assert copies and all(mutated.count(": hunter\n") == 1 for mutated in copies)


def test_jsx_with_an_ampersand_drifts_by_member():
    text = "const a = <b>Q&A</b>\nconst c = 1\n"
    assert FORMATS["typescript"].oracle.dialect.read(text).children[1].key == "c"


def test_a_function_gets_a_function_as_its_neighbour():
    before = "def read():\n    return 1\n"
    texts = [mutated for _, _, mutated in drifts("t.py", before, f"{before}\n\ndef find():\n    return 2\n", 10)]
    assert any("return 2\n\n\ndef drift_" in text for text in texts)
