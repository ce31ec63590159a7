# ruff: noqa: E501  (one row a line keeps the table readable)

import pytest

from evoundo.model.errors import InputError
from evoundo.model.plan import Step
from evoundo.resources.files.merge.file import differences, run_steps, value_at

CLASS = "class S:\n    def run(self):\n        return {}\n"
EFFECTS = {
    "pointer": ("a.json", '{"a/b": {"c": 1}}', '{"a/b": {"c": 2, "d": 3}}', {"/a~1b/c": "modified", "/a~1b/d": "created"}),
    "layout beside a value": ("a.json", '{"a":1,"b":1}', '{\n  "a": 2,\n  "b": 1\n}', {"/a": "modified"}),
    "layout alone": ("a.json", '{"a":1}', '{"a": 1}', {"": "modified"}),
    "list item": ("c.yaml", "- a\n- b\n- c\n", "- a\n- c\n", {"/1": "deleted"}),
    "comment goes with its key": ("c.yaml", "a: 1\n", "a: 1\n# why\nb: 2\n", {"/b": "created"}),
    "documents": ("c.yaml", "a: 1\n---\nb: 1\n", "a: 1\n---\nb: 2\n", {"/1/b": "modified"}),
    "table": ("c.toml", "[s.a]\nx = 1\n", "[s.a]\nx = 2\n[[t]]\n", {"/s/a/x": "modified", "/t/0": "created"}),
    "variable": (".env", "A=1\nB=2\n", "A=1\n", {"/B": "deleted"}),
    "section": ("S.md", "---\nm: 1\n---\n# A\n- a\n", "---\nm: 2\n---\n# A\n- a\n- b\n## B\n", {"/m": "modified", "A/L6": "created", "A/B": "created"}),
    "line": ("a.txt", "a\nb\n", "a\nc\n", {"L2": "modified"}),
    "method": ("t.py", CLASS.format(1), CLASS.format(2) + "T = [S]\n", {"S.run": "modified", "T": "created"}),
    "registry": ("t.py", "T = {'a': a}\n", "T = {'a': a, 'b': b}\n", {"T/b": "created"}),
    "binary": ("a.bin", "\0\1", "\0\2", {"": "modified"}),
}  # fmt: skip


@pytest.mark.parametrize("row", EFFECTS)
def test_effects_have_exact_addresses_and_restoring_them_gives_the_old_bytes(row):
    path, before, after, expected = EFFECTS[row]
    effects = differences(path, before.encode(), after.encode())
    assert {effect.address.partition("#")[2]: effect.change for effect in effects} == expected
    steps = [Step("restore", effect.address) for effect in effects]
    assert run_steps(path, steps, before.encode(), after.encode()) == before.encode()


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (Step("restore", "c.yaml#/a"), "a: 1\nl:\n- x\nn: 5\n"),
        (Step("restore", "c.yaml#/l/1"), "a: 2\nl:\n- x\n- y\nn: 5\n"),
        (Step("restore", "c.yaml#/n"), "a: 2\nl:\n- x\n"),
        (Step("remove", "c.yaml#/a"), "l:\n- x\nn: 5\n"),
        (Step("set", "c.yaml#/a", {"k": [1]}), 'a: {"k": [1]}\nl:\n- x\nn: 5\n'),
        (Step("set", "c.yaml#/z", "on"), 'a: 2\nl:\n- x\nn: 5\nz: "on"\n'),
        (Step("set", "c.yaml#/l/-", 1), "a: 2\nl:\n- x\n- 1\nn: 5\n"),
    ],
    ids=str,
)
def test_a_step_changes_only_its_own_place(step, expected):
    assert run_steps("c.yaml", [step], b"a: 1\nl:\n- x\n- y\n", b"a: 2\nl:\n- x\nn: 5\n").decode() == expected


@pytest.mark.parametrize("step", [Step("set", "c.toml#/x/y", 1), Step("set", "c.toml#/a", None)], ids=str)
def test_a_step_that_cannot_run_is_refused(step):
    with pytest.raises(InputError):
        run_steps("c.toml", [step], b"", b"a = 1\n")


def test_the_value_at_a_place():
    assert value_at("c.yaml", b"a:\n  b: 'x'  # why\n", "/a/b") == "'x'"
    assert value_at("p.md", b"# A\n## B\ntext\n## C\n", "A/B") == "## B\ntext"
    assert value_at("c.yaml", b"a: 1\n", "/b") is None
