"""The laws, on generated files of every format. The expected file is written from a model, without any merge."""

import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evoundo.model.plan import Step
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.resources.files.merge.file import differences, run_steps
from evoundo.resources.files.merge.merging import merge

NAMES = [f"{letter}{letter}{letter}" for letter in "abcdefgh"]


def lines(template, joint=""):
    return lambda model: joint.join(template.format(key=key, value=value) for key, value in model.items())


def nested(model):
    return {"top": {key: {"id": key, "value": value} for key, value in model.items()}}


def numbered(model):
    return "".join(f"{n}. {key} is {key}{value}\n" for n, (key, value) in enumerate(model.items(), 1))


WRITERS = {
    "indented.json": lambda model: json.dumps(nested(model), indent=2),
    "records.json": lambda model: json.dumps(list(nested(model)["top"].values())),
    "commented.json": lambda model: "{\n" + lines("  // {key}\n  {key}: '{key}{value}',\n")(model) + "}\n",
    "memory.jsonl": lines('{{"id": "{key}", "value": {value}}}\n'),
    "block.yaml": lambda model: yaml.safe_dump(nested(model), sort_keys=False),
    "text.yaml": lines("- name: {key}  # {key}\n  prompt: |\n    Say {value}.\n"),
    "tables.toml": lines("[servers.{key}]\nvalue = {value}\n", "\n"),
    "array.toml": lines('[[servers]]\nname = "{key}"\nvalue = {value}\n'),
    ".env": lines("{key}={key}{value}\n"),
    "setup.ini": lines("[{key}]\nvalue = {key}{value}\n", "\n"),
    "sections.md": lines("## {key}\n\n- {key} is {key}{value}\n", "\n"),
    "steps.md": numbered,
    "front.md": lambda model: "---\n" + lines("{key}: {key}{value}\n")(model) + "---\n# Skill\n",
    "memories/MEMORY.md": lines("{key} is {key}{value}", "\n§\n"),
    "notes.txt": lines("{key} is {key}{value}\n"),
    "tools.py": lines("def {key}():\n    return {key}{value}\n", "\n\n"),
    "registry.py": lambda model: "TOOLS = {" + lines('"{key}": {key}{value}', ", ")(model) + "}\n",
}
values = st.integers(0, 3)
edits = st.dictionaries(st.sampled_from(NAMES), st.none() | values, min_size=1, max_size=3)
models = st.dictionaries(st.sampled_from(NAMES), values, min_size=2)
each_format = pytest.mark.parametrize("path", WRITERS)


def written(path, model, *changes):
    for change in changes:
        model = model | change
    kept = {"a": 0} | {key: value for key, value in sorted(model.items()) if value is not None}
    return WRITERS[path](kept).encode()


def unordered(data):
    """Where both sides insert at one spot, either order is right."""
    text = data.decode()
    return sorted(text.replace(",", " ").replace("{", " ").replace("}", " ").replace("]", " ").split()), text.count(
        "\n"
    )


@each_format
@settings(max_examples=30)
@given(model=models, mutation=edits, drift=edits)
def test_an_undo_after_drift_gives_the_world_without_the_mutation(path, model, mutation, drift):
    drift = {key: value for key, value in drift.items() if key not in mutation and value is not None}
    before, after, now = written(path, model), written(path, model, mutation), written(path, model, mutation, drift)
    expected = written(path, model, drift)
    merged, obstacles = merge(path, after, before, now, "raise")
    assert not obstacles
    if len(mutation) == 1 and None not in mutation.values():
        assert merged == expected
    else:
        assert unordered(merged) == unordered(expected)


@each_format
@settings(max_examples=30)
@given(model=models, key=st.sampled_from(NAMES))
def test_a_value_that_was_changed_again_is_a_conflict(path, model, key):
    before, after, now = (written(path, model, {key: value}) for value in (5, 6, 7))
    assert merge(path, after, before, now, "raise")[1]
    assert merge(path, after, before, now, "keep-later")[0] == now
    assert merge(path, after, before, now, "force")[0] == before


@each_format
@settings(max_examples=30)
@given(model=models, mutation=edits, drift=edits)
def test_any_two_edits_end_in_a_file_that_parses(path, model, mutation, drift):
    before, after, now = written(path, model), written(path, model, mutation), written(path, model, mutation, drift)
    for on_conflict in ("keep-later", "force"):
        assert syntax_error(path, merge(path, after, before, now, on_conflict)[0], was=before) is None
    effects = differences(path, before, after)
    assert bool(effects) == (before != after)
    for effect in effects:
        assert run_steps(path, [Step("restore", effect.address)], before, after) != after
