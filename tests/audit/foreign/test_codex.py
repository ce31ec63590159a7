import json

import pytest
from audit.foreign.outcomes import outcomes


def item(type, kind="response_item", **fields):
    return {"type": kind, "payload": {"type": type, **fields}}


def patch(body, output="Exit code: 0\nOutput:\nSuccess.", event=None):
    given = f"*** Begin Patch\n{body}\n*** End Patch"
    return [
        item("custom_tool_call", call_id=body, name="apply_patch", input=given),
        *([item("patch_apply_end", "event_msg", call_id=body, **event)] if event else []),
        item("custom_tool_call_output", call_id=body, output=output),
    ]


def shell(command, output="Exit code: 0\nOutput:\n", name="shell", key="command", **more):
    id = str(command)
    return [
        item("function_call", call_id=id, name=name, arguments=json.dumps({key: command, **more})),
        item("function_call_output", call_id=id, output=output),
    ]


def snapshot(*untracked):
    return [item("ghost_snapshot", ghost_commit={"parent": "c0", "preexisting_untracked_files": untracked})]


ADD, DELETE = "*** Add File: d/a.txt\n+one\n+two", "*** Delete File: a.txt"
UPDATE = "*** Update File: d/a.txt\n@@\n one\n-two\n+three"
GONE = {"/repo/a.txt": {"type": "delete", "content": "old\n"}}
MADE = [*shell(["mkdir", "d"]), *patch(ADD)]
MADE_GIVES = [("unknown", "created d"), ("recoverable", "created d/a.txt")]
CASES = {
    "add, which may have overwritten": (patch(ADD), [("unknown", "created d/a.txt")]),
    "add over a file": (shell(["cat", "d/a.txt"]) + patch(ADD), [("irreversible", "modified d/a.txt")]),
    "add in a new folder": (MADE, MADE_GIVES),
    "add in a folder that was moved in": (
        shell("mkdir e; mv x.d e/d") + patch("*** Add File: e/d/a\n+x"),
        [("unknown", "created e", "moved e/d"), ("unknown", "created e/d/a")],
    ),
    "add after a mkdir that may have failed": (
        shell("mkdir d || true") + patch(ADD),
        [("unknown", "created d"), ("unknown", "created d/a.txt")],
    ),
    "add between snapshots": (snapshot() + patch(ADD) + snapshot("d/a.txt"), [("recoverable", "created d/a.txt")]),
    "the same after mkdir -p": (
        snapshot() + shell("mkdir -p d") + patch(ADD) + snapshot("d/a.txt"),
        MADE_GIVES,
    ),
    "add of an untracked file": (
        snapshot("d/a.txt") + patch(ADD) + snapshot("d/a.txt"),
        [("unknown", "created d/a.txt")],
    ),
    "update": (patch(UPDATE), [("unknown", "modified d/a.txt")]),
    "update of a logged file": (MADE + patch(UPDATE), [*MADE_GIVES, ("recoverable", "modified d/a.txt#L2")]),
    "the same after a formatter": (
        MADE + shell("fmt-all") + patch(UPDATE),
        [*MADE_GIVES, ("unknown",), ("unknown", "modified d/a.txt")],
    ),
    "the same after the user's turn": (
        [*MADE, item("message", role="user"), *patch(UPDATE)],
        [*MADE_GIVES, ("unknown", "modified d/a.txt")],
    ),
    "move": (patch("*** Update File: a\n*** Move to: b\n@@\n-x\n+y"), [("unknown", "modified a", "moved b")]),
    "delete": (patch(DELETE), [("irreversible", "deleted a.txt")]),
    "delete with its event": (patch(DELETE, event={"changes": GONE}), [("recoverable", "deleted a.txt")]),
    "event alone": (
        [item("item_completed", "event_msg", item={"type": "FileChange", "id": "f", "changes": GONE})],
        [("recoverable", "deleted a.txt")],
    ),
    "failed event": (patch(DELETE, event={"changes": GONE, "success": False}), []),
    "declined": (patch(DELETE, event={"changes": GONE, "status": "declined"}), []),
    "did not apply": (patch(DELETE, "apply_patch verification failed: no such file"), []),
    "patch in a shell": (shell(["apply_patch", f"*** Begin Patch\n{DELETE}\n"]), [("irreversible", "deleted a.txt")]),
    "workdir": (shell(["bash", "-lc", "rm a"], workdir="/repo/d"), [("irreversible", "deleted d/a")]),
    "failed, as JSON": (shell(["rm", "a"], json.dumps({"output": "", "metadata": {"exit_code": 1}})), []),
    "failed, as text": (shell("rm a", "Wall time: 1\nProcess exited with code 1\n", "exec_command", "cmd"), []),
    "rejected": (shell("rm a; git push", "exec command rejected by user"), []),
    "command and its event": (
        [*shell("rm a"), item("exec_command_end", "event_msg", call_id="rm a", command=["rm", "a"], exit_code=0)],
        [("irreversible", "deleted a")],
    ),
    "MCP": (
        [item("mcp_tool_call_end", "event_msg", call_id=str(hint), read_only_hint=hint) for hint in (True, False)],
        [("unknown",)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_call_gives_its_change_and_verdict(tmp_path, name):
    lines, expected = CASES[name]
    assert outcomes(tmp_path / "log", [{"type": "session_meta", "payload": {"cwd": "/repo"}}, *lines]) == expected
