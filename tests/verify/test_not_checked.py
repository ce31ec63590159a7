"""A verdict says where it has no evidence, and nothing of the kind about an ordinary change."""

import pytest

FEW = "[verify]\nstates = 10\n"
USUAL = ("No command ran", "The policy has no workload")


@pytest.fixture
def notes(judge):
    def of(files, after):
        verdict = judge(files, {"after": after}, FEW).verdict
        assert verdict.decision == "accepted", verdict.explain()
        return [note for note in verdict.not_checked if not note.startswith(USUAL)]

    return of


def test_prose_and_settings_that_parse_need_no_remark(notes):
    files = {"a.md": "# A\n\nOne.\n", "c.yaml": "x: 1\n", "LICENSE": "Old.\n", "run.sh": "echo a long line\n"}
    after = {"a.md": "# A\n\nTwo.\n", "c.yaml": "x: 2\n", "LICENSE": "New.\n", "skills/new/notes.txt": "Hello.\n"}
    assert notes(files, after) == []


def test_a_change_at_which_no_state_aimed_is_named(notes):
    files = {"node_modules/x/index.js": "1\n", "c.yaml": "x: 1\n"}
    assert notes(files, {"node_modules/x/index.js": "2\n"}) == [
        "No drifted state had a later package that needs one of these, or changes one."
    ]
    assert notes(files, {"env/pyvenv.cfg": ""})[0] == "No drifted state aimed at env."


def test_of_many_files_those_that_were_not_drawn_are_named(notes):
    (note,) = notes({}, {f"n{number}.md": f"Note {number}.\n" for number in range(40)})
    assert note.startswith("No drifted state aimed at") and note.count(".md") == 8


def test_a_file_that_drift_can_only_replace_is_named(notes):
    assert notes({"i.bin": b"\0a"}, {"i.bin": "\0b"}) == ["No drifted state made a later edit inside i.bin."]


@pytest.mark.parametrize(
    "path, old, new, reason",
    [
        ("run.sh", "echo 1\n", "if then\n", "no parser for the language"),
        ("a.js", "let a\n", "// @flow\nlet a: ?B\n", "no parser for Flow"),
        ("main.go", None, "func {\n", "no parser for the language"),
        ("bin/tool", None, "#!/bin/sh\nfi\n", "no parser for the language"),
        ("c.json", None, " " * (17 << 20), "over 16 MB"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_syntax_that_was_not_read_is_named(notes, path, old, new, reason):
    (note,) = notes({path: old} if old else {}, {path: new})
    assert note.startswith(f"Syntax was not checked in {path}") and reason in note


def test_a_file_that_was_read_and_is_broken_is_called_so(notes):
    (new,) = notes({}, {"c.json": "{]"})
    assert new.startswith("c.json is new and does not parse (line 1: ")
    (old,) = notes({"c.toml": "a = (\nb = 1\n"}, {"c.toml": "a = (\nb = 2\n"})
    assert old.startswith("c.toml did not parse before, and still does not (")
    assert notes({}, {f"{n}.json": "{" for n in range(10)})[8:] == ["The same goes for 2 more files."]


@pytest.mark.parametrize("before", [{}, {"c.json": "[]"}])
def test_deep_nesting_is_not_called_bad_syntax(judge, before):
    (finding,) = judge(before, {"after": {"c.json": "[" * 99 + "]" * 99}}).verdict.findings
    assert finding.message.startswith("It is nested more than 64 levels") and finding.hint == "Make it flatter."


def test_code_may_grow_too_large_to_be_read(judge):
    verdict = judge({"a.js": "let a\n"}, {"after": {"a.js": f"let a\n// {'b' * (1 << 20)}\n"}}).verdict
    assert verdict.decision == "accepted"
    assert "Syntax was not checked in a.js: code over 1 MB." in verdict.not_checked
