"""The results are those of Claude Code 2.1.358 and Codex 0.177.3."""

import json

import pytest

from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.edits import EditDoesNotFit, contents_after
from evoundo.integrations.hook.events import read_event
from evoundo.integrations.hook.patch import patched


def after(folder, text, tool, **given):
    (folder / "f").write_bytes(text.encode())
    event = {"hook_event_name": "PreToolUse", "cwd": str(folder), "tool_name": tool, "tool_input": given}
    event["tool_input"]["notebook_path" if tool == "NotebookEdit" else "file_path"] = "f"
    (content,) = contents_after(read_event(CLAUDE_CODE, json.dumps(event).encode())).values()
    return content.decode()


@pytest.mark.parametrize(
    "text, old, new, result",
    [
        (
            "say \u201chi\u201d it\u2019s\n",
            'say "hi" it\'s',
            "\"yo\" ('a') it's",
            "\u201cyo\u201d (\u2018a\u2019) it\u2019s\n",
        ),
        ('say "hi"\n', "say \u201chi\u201d", "say \u201cyo\u201d", "say \u201cyo\u201d\n"),
        ('\u201ca\u201d "a"\n', '"a"', '"b"', '\u201ca\u201d "b"\n'),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny", "x\r\ny\r\nc\r\n"),
        ("a\r\nb\nc\nd\n", "a\nb", "x\ny", "x\ny\nc\nd\n"),
        ("a\nb\nc\n", "b", "", "a\nc\n"),
        ("  \n", "", "new", "new"),
        ("\ufeffa\n", "a", "$& b", "\ufeff$& b\n"),
    ],
)
def test_an_edit_comes_out_as_in_claude_code(tmp_path, text, old, new, result):
    assert after(tmp_path, text, "Edit", old_string=old, new_string=new) == result


def test_a_notebook_comes_out_as_in_claude_code(tmp_path):
    cell = {"cell_type": "code", "id": "a", "source": "x", "outputs": ["1"], "execution_count": 1}
    new = after(tmp_path, json.dumps({"cells": [cell]}), "NotebookEdit", cell_id="a", new_source="y")
    assert new == json.dumps({"cells": [cell | {"source": "y", "outputs": [], "execution_count": None}]}, indent=1)


PATCHES = [
    ("a\n", "@@\n-a\n+z\n \n", "z\n"),
    ("  a\r\nb\r\nc\r\n", "@@\n a\n-b\n+x\n", "  a\r\nx\r\nc\r\n"),
    ("a\nb\na\nb\n", "@@ b\n a\n-b\n+c\n", "a\nb\na\nc\n"),
    ("a\nb\na\n", "@@\n-a\n+c\n*** End of File\n", "a\nb\nc\n"),
    ("a\nb", "@@\n+c\n", "a\nb\nc\n"),
    ("  a \u2013 b \nc\n", "-a - b\n+d\n@@\n-c\n+e\n", "d\ne\n"),
]


@pytest.mark.parametrize("text, hunks, result", PATCHES)
def test_a_patch_comes_out_as_in_codex(tmp_path, text, hunks, result):
    (tmp_path / "f").write_bytes(text.encode())
    patch = f"*** Begin Patch\n*** Update File: f\n*** Move to: g\n{hunks}*** Add File: h\n+i\n*** End Patch\n"
    assert patched(patch, str(tmp_path)) == {
        f"{tmp_path}/f": None,
        f"{tmp_path}/g": result.encode(),
        f"{tmp_path}/h": b"i\n",
    }
    with pytest.raises(EditDoesNotFit):
        patched(patch.replace(hunks, "@@\n-z\n"), str(tmp_path))


def test_an_edit_that_cannot_be_foreseen_is_judged_afterwards(harness, session):
    edit, before = {"file_path": "a.json", "old_string": "z", "new_string": "y"}, harness.read("a.json")
    assert session.decision("Edit", **edit) is None
    harness.write({"a.json": "{"})
    assert "took back" in session.hook("PostToolUse", "Edit", **edit)["additionalContext"]
    assert harness.read("a.json") == before


def test_in_the_terminal_the_reasons_come_before_the_question(session, monkeypatch):
    edit = {"file_path": ".mcp.json", "content": '{"a": 1}'}
    monkeypatch.setenv("CLAUDE_CODE_ENTRYPOINT", "cli")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "another")
    assert ".mcp.json#/a: The change adds 1." in session.reply("PreToolUse", "Write", **edit)["systemMessage"]
    assert session.decision("Write", **edit)[0] == "ask"
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "one")
    first = session.reply("PreToolUse", "Write", **edit)
    assert first["hookSpecificOutput"]["permissionDecision"] == "deny" and ".mcp.json#/a: The" in first["systemMessage"]
    assert session.decision("Write", **edit)[0] == "ask" and session.guard.review() == []


def test_where_nobody_can_be_asked_the_edit_is_held(session):
    edit = {"file_path": ".mcp.json", "content": '{"a": 1}', "more": {"permission_mode": "dontAsk"}}
    assert session.decision("Write", **edit)[0] == "deny" and len(session.guard.review()) == 1
