"""What `≈` overlooks, and what it does not."""

import pytest

from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Link
from evoundo.verify.comparison import mismatches

SAME = [
    ("a.json", '{"a": 1, "b": "é"}', '{\n  "b": "\\u00e9",\n  "a": 1\n}\n'),
    ("a.json", "{a: 1, // why\n}", '{\n  // why\n  "a": 1\n}'),
    ("a.json", '\ufeff{"a": 1}', '{"a": 1}'),
    ("a.json", '{"a": NaN}', '{"a":NaN}'),
    ("a.yaml", "a: [1, x]  # why\nb: 2\n", "b: 2\r\n# why\r\na:\r\n- 1\r\n- 'x'\r\n"),
    ("a.yaml", "a: &x !Ref {k: 1}\nb: *x\n", "a: &x !Ref\n  k: 1\nb: *x\n"),
    ("a.yaml", "a: |\n  # text\n", 'a: "# text\\n"\n'),
    ("a.toml", "a = {b = '#'} # why\n", '# why\n[a]\nb = "#"\n'),
    ("a.md", "1. a\n2. b\n", "1. a\n3. b\n"),
]
DIFFERENT = [
    ("a.json", '{"a": 1}', '{"a": true}', "a.json#/a"),
    ("a.json", '{"a": 1}', '{"a": 1.0}', "a.json#/a"),
    ("a.json", '{"a/b": null}', "{}", "a.json#/a~1b"),
    ("a.json", '{"a": [1, 2]}', '{"a": [1]}', "a.json#/a"),
    ("a.json", '{"a": 1}', '{"a": 2, "a": 1}', "a.json#/a"),
    ("a.json", '{"a": 1} // why', '{"a": 1}', "a.json"),
    ("a.json", '{"a": 1}', '{"a": 1', "a.json"),
    ("a.json", '{"a": 1}', '\ufeff{"a": 1}', "a.json"),
    ("a.md", "\ufeffa\n", "a\n", "a.md"),
    ("a.json", "[" * 5000 + "]" * 5000, "[" * 5000 + "1" + "]" * 5000, "a.json"),
    ("a.yaml", "a: 1\n", "a: '1'\n", "a.yaml#/a"),
    ("a.yaml", "a: 1\n", "a: 2\na: 1\n", "a.yaml#/a"),
    ("a.yaml", "a: é😀 # why\n", "a: é😀\n", "a.yaml"),
    ("a.yaml", "a: | # why\n  x\n", "a: |\n  x\n", "a.yaml"),
    ("a.yaml", "a: !Ref x\n", "a: x\n", "a.yaml#/a"),
    ("a.yaml", "[" * 5000 + "]" * 5000, "[" * 5000 + "1" + "]" * 5000, "a.yaml"),
    ("a.toml", "a = 1 # why\n", "a = 1\n", "a.toml"),
    ("a.py", "a = 1\n", "a  = 1\n", "a.py"),
    ("a.md", "a\n", "a\r\n", "a.md"),
    ("a.md", "a\n", "a", "a.md"),
    ("a.bin", b"\0\1", b"\0\2", "a.bin"),
    ("a", File(Content(b"x"), 0o755), File(Content(b"x")), "a"),
    ("a", Link("x"), Link("y"), "a"),
    ("a", Folder(), None, "a"),
]


@pytest.mark.parametrize("path, one, other", SAME)
def test_layout_is_overlooked_except_in_an_exact_comparison(state_of, path, one, other):
    states = state_of({path: one}), state_of({path: other})
    assert not list(mismatches(*states)) and list(mismatches(*states, exact=True))


@pytest.mark.parametrize("path, one, other, address", DIFFERENT, ids=range(len(DIFFERENT)))
def test_a_difference_is_found_at_its_address(state_of, path, one, other, address):
    (mismatch,) = mismatches(state_of({path: one}), state_of({path: other}))
    assert mismatch.address == address and mismatch.expected != mismatch.actual


def test_values_are_whole_so_that_a_secret_can_be_masked(state_of):
    secret = "sk-" + "Ab1" * 400
    (mismatch,) = mismatches(state_of({"a.txt": f"one\nkey {secret}\ntwo\n"}), state_of({"a.txt": "one\ntwo\n"}))
    assert (mismatch.expected, mismatch.actual, mismatch.line) == (f"key {secret}", None, 2)
