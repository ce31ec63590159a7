import json
from zlib import crc32

import pytest
from audit.foreign.outcomes import outcome, outcomes, results
from audit.logs import lines, write_log

from evoundo.audit.readers.sources import read_records

CONFIG = "retries: 3\ntimeout: 30\n"


def call(id, name, given, details=None, output="ok", error=False):
    use = {"type": "tool_use", "id": id, "name": name, "input": given}
    result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": error}
    return [
        {"type": "assistant", "cwd": "/me/agent", "message": {"role": "assistant", "content": [use]}},
        {"type": "user", "message": {"role": "user", "content": [result]}, "toolUseResult": details},
    ]


def edit(id="e", old="3", new="5", path="/me/agent/config.yaml", **details):
    details = {"filePath": path, "oldString": old, "newString": new, "originalFile": CONFIG} | details
    return call(id, "Edit", {"file_path": path, "old_string": old, "new_string": "as the model asked"}, details)


def write(kind, original=None, path="/me/agent/a.txt", patch=()):
    details = {"type": kind, "filePath": path, "content": "new\n", "originalFile": original}
    details["structuredPatch"] = [{"lines": patch}] if patch else []
    return call("w", "Write", {"file_path": path, "content": "new\n"}, details)


def bash(command, **how):
    return call(str(crc32(command.encode())), "Bash", {"command": command}, **how)


BACKUP = {
    "type": "file-history-snapshot",
    "messageId": "m",
    "snapshot": {"trackedFileBackups": {"a.txt": {"backupFileName": "1@v1"}}},
}
CASES = {
    "edit": (edit(), [("recoverable", "modified config.yaml#/retries")]),
    "edit of a large file": (edit(originalFile=None), [("unknown", "modified config.yaml")]),
    "edit that does not fit its original": (edit(old="9"), [("unknown", "modified config.yaml")]),
    "edit outside": (edit(path="/me/.claude/c.yaml"), [("recoverable", "modified me/.claude/c.yaml#/retries")]),
    "staged": (edit(staged=True), []),
    "repeated on resume": (edit() * 2, [("recoverable", "modified config.yaml#/retries")]),
    "result alone": (edit()[1:], [("recoverable", "modified me/agent/config.yaml#/retries")]),
    "no result": (bash("rm a")[:1], [("unknown", "deleted a")]),
    "new file": (write("create"), [("recoverable", "created a.txt")]),
    "overwrite": (write("update", "old\n"), [("recoverable", "modified a.txt#L1")]),
    "overwrite of a large file": (write("update"), [("irreversible", "modified a.txt")]),
    "original that belies the patch": (write("update", "", patch=["-old", "+new"]), [("unknown", "modified a.txt")]),
    "large file with a backup": ([BACKUP, *write("update")], [("unknown", "modified a.txt")]),
    "failed edit": (call("e", "Edit", {"file_path": "a"}, "Error", "String not found", error=True), []),
    "denied": (bash("rm a; rm b", output="The user doesn't want to proceed with this tool use.", error=True), []),
    "failed halfway": (bash("rm a && pytest", output="Exit code 1", error=True), [("unknown", "deleted a")]),
    "output that looks like a failure": (bash("rm a", output="Exit code 1"), [("irreversible", "deleted a")]),
    "reads": ([*bash("ls"), *call("r", "Read", {"file_path": "a"}), *call("g", "Grep", {"path": "a"})], []),
    "MCP tool": (call("m", "mcp__mail__send", {"to": "x"}), [("unknown",)]),
}


@pytest.mark.parametrize("name", CASES)
def test_each_call_gives_its_change_and_verdict(tmp_path, name):
    assert outcomes(tmp_path / "log", CASES[name][0]) == CASES[name][1]


@pytest.mark.parametrize(
    ("fields", "after"),
    [
        ({"replaceAll": True}, "retries: 5\ntimeout: 50\n"),
        ({"old": "retries: 3", "new": "", "structuredPatch": [{"lines": ["-retries: 3"]}]}, "timeout: 30\n"),
        ({"edits": [{"old_string": "3", "new_string": "4"}, {"old_string": "4", "new_string": "6"}]}, None),
    ],
)
def test_the_new_content_is_what_was_written(tmp_path, fields, after):
    (record,) = read_records(write_log(tmp_path / "log", edit(**fields)))
    assert record.after.read("config.yaml").decode() == (after or "retries: 6\ntimeout: 30\n")


def test_a_raw_line_separator_is_text_and_a_torn_line_is_named(tmp_path):
    whole = "".join(json.dumps(line, ensure_ascii=False) + "\r\n" for line in edit(new="a\u2028b"))
    (tmp_path / "log").write_text(whole + '{"type": "us\n' + lines(bash("git push")), encoding="utf-16")
    first, torn, last = results(tmp_path / "log")
    assert "a\u2028b" in first.diff and "line 3" in torn.verdict.findings[0].message
    assert outcome(last) == ("irreversible",)


def test_a_command_is_never_run_and_secrets_are_masked(tmp_path):
    large = edit(path="/me/agent/.env", old="DB=hunter2hunter2", originalFile=None)
    log = [*bash(f"touch {tmp_path}/ran"), *bash("echo DB=hunter2hunter2 >> .env"), *large]
    found = results(write_log(tmp_path / "log", log))
    assert len(found) == 3 and "hunter2" not in repr(found) and not (tmp_path / "ran").exists()


def test_a_folder_stands_for_its_transcripts_and_not_for_its_other_files(tmp_path):
    (tmp_path / "projects").mkdir()
    write_log(tmp_path / "projects/a.jsonl", bash("rm a"))
    (tmp_path / "todos.json").write_text('[{"id": "1", "content": "x"}]')
    assert outcomes(tmp_path) == [("irreversible", "deleted a")]
