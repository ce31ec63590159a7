import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evoundo
from evoundo import planner
from evoundo.evolution.levels import beyond_l0, plan_at
from evoundo.model.change import Change
from evoundo.model.plan import MAX_STEPS, OPERATIONS, parse_plan
from evoundo.resources.inodes import state_of

NOTES = b"Likes tea.\nHas a cat.\n"
BEFORE = {"c.json": b'{"n": 1, "chain": ["a"]}', "AGENTS.md": b"Be brief.\n", "notes.txt": NOTES, "old.bin": b"\0"}
AFTER = {"c.json": b'{"n": 2, "chain": ["a", "b"]}', "AGENTS.md": b"Be full.\n", "m/notes.txt": NOTES, "s/new.sh": b"x"}
CHANGE = Change(state_of(BEFORE), state_of(AFTER))
SCHEMA = json.loads(Path(planner.__file__).with_name("plan.schema.json").read_bytes())
VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)


def run(*steps):
    return planner.revert(parse_plan(steps), CHANGE, CHANGE.after).state


def test_the_planners_plan_is_valid_data_and_restores():
    steps = json.loads(json.dumps([step.to_json() for step in planner.plan(CHANGE)]))
    VALIDATOR.validate(steps)
    assert steps[0] == {"op": "move", "address": "m/notes.txt", "to": "notes.txt"}
    assert run(*steps) == CHANGE.before


def test_l0_says_keys_and_prompts_and_no_more():
    plan = plan_at(CHANGE, "L0")
    assert beyond_l0(plan, CHANGE) == []
    result = planner.revert(plan, CHANGE, CHANGE.after).state
    assert result == state_of({**AFTER, "c.json": b'{"n": 1, "chain": ["a", "b"]}', "AGENTS.md": b"Be brief.\n"})


def test_a_new_tool_is_within_l0():
    change = Change(
        state_of({"t.py": b"def a():\n    pass\n"}), state_of({"t.py": b"def a():\n    pass\n\n\ndef b():\n    pass\n"})
    )
    assert planner.revert(plan_at(change, "L0"), change, change.after).state == change.before


@pytest.mark.parametrize(
    "step, reason",
    [
        ({"op": "move", "address": "m/notes.txt", "to": "notes.txt"}, "moves"),
        ({"op": "remove", "address": "c.json#/chain/1"}, "ordered list"),
        ({"op": "restore", "address": "c.json#/chain"}, "ordered list"),
        ({"op": "restore", "address": "c.json"}, "whole file"),
        ({"op": "remove", "address": "s"}, "folder"),
    ],
)
def test_a_step_beyond_l0_is_explained(step, reason):
    plan = parse_plan([{"op": "restore", "address": "c.json#/n"}, step])
    [sentence] = beyond_l0(plan, CHANGE)
    assert sentence.startswith("Step 2") and reason in sentence


def test_a_supplied_plan_does_what_it_says_in_order():
    result = run(
        {"op": "set", "address": "c.json", "value": '{"n": 7}'},
        {"op": "set", "address": "c.json#/n", "value": 9},
        {"op": "remove", "address": "s/new.sh"},
        {"op": "remove", "address": "AGENTS.md"},
    )
    assert result == state_of({"c.json": b'{"n": 9}', "m/notes.txt": NOTES})


@pytest.mark.parametrize(
    "step, cause",
    [
        ({"op": "move", "address": "nowhere", "to": "x"}, "nothing stands"),
        ({"op": "move", "address": "s", "to": "s/inner"}, "not free"),
        ({"op": "move", "address": "s", "to": "c.json"}, "not free"),
        ({"op": "move", "address": "c.json#/n", "to": "c.json#/m"}, "whole file"),
        ({"op": "set", "address": "c.json", "value": 3}, "takes text"),
        ({"op": "set", "address": "c.json/x", "value": ""}, "not a folder"),
        ({"op": "restore", "address": "gone.json#/n"}, "no file"),
    ],
)
def test_a_step_that_cannot_be_carried_out_is_refused(step, cause):
    with pytest.raises(evoundo.InputError, match=cause):
        run(step)


ADDRESSES = st.lists(st.sampled_from(["a", "a", ".", "..", "/", "#", "\0"]), max_size=5).map("".join)
STEPS = st.fixed_dictionaries(
    {"op": st.sampled_from([*OPERATIONS, "copy", 1]), "address": ADDRESSES | st.none()},
    optional={"to": ADDRESSES | st.integers(), "value": st.none() | st.integers()},
)


@settings(max_examples=600)
@given(STEPS)
def test_the_schema_accepts_what_the_parser_does(step):
    try:
        parsed = bool(parse_plan([step]))
    except evoundo.InputError:
        parsed = False
    assert VALIDATOR.is_valid([step]) == parsed


def test_the_schema_lists_every_operation():
    VALIDATOR.check_schema(SCHEMA)
    fields = {form["properties"]["op"]["const"]: form["required"][2:] for form in SCHEMA["items"]["oneOf"]}
    assert fields == {op: [field] if field else [] for op, field in OPERATIONS.items()}
    assert SCHEMA["maxItems"] == MAX_STEPS


def test_the_manuals_plan_is_valid():
    page = (Path(__file__).parents[2] / "docs/reference/recovery-language.md").read_text()
    [example] = re.findall(r"```json\n(.*?)```", page, re.DOTALL)
    VALIDATOR.validate(json.loads(example))


@pytest.mark.parametrize(
    "current, options, cause",
    [
        ([], {}, "must map"),
        ({"a": "text"}, {}, "maps 'a' to str"),
        ({"../a": b""}, {}, "not a path inside"),
        ({"a": b"", "./a": b""}, {}, "same file"),
        ({"a": b"", "a/b": b""}, {}, "both a file and a folder"),
        ({}, {"on_conflict": "keep_later"}, "Did you mean 'keep-later'"),
    ],
)
def test_recover_checks_its_arguments(current, options, cause):
    with pytest.raises(evoundo.InputError, match=cause):
        evoundo.recover({}, {}, current, **options)
