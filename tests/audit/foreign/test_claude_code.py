import json
from zlib import crc32

import pytest
from audit.foreign.outcomes import calls_of, changes, outcome, outcomes, results
from audit.logs import lines, write_log

from evoundo.audit.readers.foreign.agents import claude_code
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


def said(words, **more):
    return [{"type": "user", "message": {"role": "user", "content": words}, **more}]


BACKUP = {
    "type": "file-history-snapshot",
    "messageId": "m",
    "snapshot": {"trackedFileBackups": {"a.txt": {"backupFileName": "1@v1"}}},
}
CASES = {
    "edit": (edit(), [("recoverable", "modified config.yaml#/retries")]),
    "edit of a large file": (edit(originalFile=None), [("recoverable", "modified config.yaml")]),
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
    "stopped": (
        [
            {"type": "progress", "data": {"type": "bash_progress"}, "parentToolUseID": "b"},
            *call("b", "Bash", {"command": "rm -r a"}, output="The user doesn't want to proceed", error=True),
        ],
        [("unknown", "deleted a")],
    ),
    "timed out": (bash("rm -r a", output="Exit code 143\nCommand timed out", error=True), [("unknown", "deleted a")]),
    "change that a diff only names": (
        bash("make", details={"bashEditDiff": {"changedFiles": ["/me/agent/a"]}}),
        [("unknown", "modified a")],
    ),
    "another agent's call": ([*said("go"), {"type": "tool_call"}], [("unknown",)]),
    "failed halfway": (bash("pytest && rm a", output="Exit code 1", error=True), [("unknown", "deleted a")]),
    "output that looks like a failure": (bash("rm a", output="Exit code 1"), [("irreversible", "deleted a")]),
    "reads": ([*bash("ls"), *call("r", "Read", {"file_path": "a"}), *call("g", "Grep", {"path": "a"})], []),
    "MCP tool": (call("m", "mcp__mail__send", {"to": "x"}), [("irreversible",)]),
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


def read(output, details=None, id="r", **given):
    return call(id, "Read", {"file_path": "/me/agent/a.txt", **given}, details, output)


def shown(content, total):
    return {"type": "text", "file": {"content": content, "totalLines": total}}


def at(second, lines, **more):
    return [{**line, "timestamp": f"2026-01-01T00:00:{second:02}Z", "sessionId": "s", **more} for line in lines]


def before(path, lines=None):
    """The text that the last change is verified to have replaced."""
    *_, record = read_records(path if lines is None else write_log(path, lines))
    return record.before and record.before.read("a.txt")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (read("", shown("a\n\tb\n", 3)), b"a\n\tb\n"),
        (read("", shown("a\nb", 9)), None),
        (read("1\ta\n2\t\tb\n3\t"), b"a\n\tb\n"),
        (read("     1→a\n     2→\n\n<system-reminder>\nBe careful.\n</system-reminder>\n"), b"a\n"),
        (read("1\ta\n2\tb", limit=2), None),
        (read("2\tb\n3\t"), None),
        (read("1\t" + "x" * 2000), None),
        (read("1\ta\n\n<system-reminder>This is a partial view.</system-reminder>"), None),
        (
            [{"type": "attachment", "attachment": {"type": "file", "filename": "a.txt", "content": shown("a", 1)}}],
            b"a",
        ),
    ],
)
def test_only_a_whole_read_is_an_original(tmp_path, lines, expected):
    assert before(tmp_path / "log", lines + bash("rm a.txt")) == expected


def test_write_refuses_a_changed_file_so_a_read_outlasts_a_program(tmp_path):
    overwrite = call("w", "Write", {"file_path": "/me/agent/a.txt", "content": "new"}, output="It has been updated")
    start = read("1\told") + bash("make")
    assert before(tmp_path / "log", start + overwrite) == b"old"
    told = {"type": "attachment", "attachment": {"type": "edited_text_file", "filename": "/me/agent/a.txt"}}
    assert before(tmp_path / "log", [*start, told, *overwrite]) is None


def test_the_patch_of_a_write_gives_the_original_back(tmp_path):
    lines = write("update")
    hunk = {"oldStart": 2, "oldLines": 2, "newStart": 2, "newLines": 2, "lines": ["   b", "-  old", "+  c"]}
    lines[1]["toolUseResult"] |= {"content": "a\n\tb\n\tc\nd\n", "structuredPatch": [hunk]}
    assert before(tmp_path / "log", lines) == b"a\n\tb\n\told\nd\n"


def test_lines_that_were_only_removed_are_placed_by_the_patch(tmp_path):
    lines = edit(old="b", new="", originalFile=None, structuredPatch=[{"lines": [" a", "-b", " c"]}])
    assert calls_of(claude_code, tmp_path / "log", lines)[0].acts[0].hunks == (("a\nb\nc\n", "a\nc\n"),)


def test_a_backup_and_a_long_output_are_read_from_beside_the_log(tmp_path):
    log, backup = tmp_path / "projects/p/s.jsonl", tmp_path / "file-history/s/1@v1"
    for path, content in {backup: b"old\r\n", log.with_name("s") / "tool-results/o.txt": b"long\n"}.items():
        path.parent.mkdir(parents=True)
        path.write_bytes(content)
    assert before(log, [BACKUP, *write("update")]) == b"old\r\n"
    assert (
        before(log, bash("cat a.txt", output="<persisted-output>\nsaved to: /x/o.txt\n") + bash("rm a.txt"))
        == b"long\n"
    )
    backup.unlink()
    backup.symlink_to(log)
    assert before(log, [BACKUP, *write("update")]) is None


def test_the_diff_of_a_command_is_evidence_for_its_files_alone(tmp_path):
    diff = {"files": [{"filePath": "/me/agent/a.txt", "hunks": [{"lines": ["-old"]}], "deleted": True}]}
    assert before(tmp_path / "log", bash("rm a.txt", details={"bashEditDiff": diff})) == b"old\n"
    (found,) = outcomes(tmp_path / "log", bash("rm a.txt .env", details={"bashEditDiff": diff}))
    assert found == ("irreversible", "deleted a.txt", "deleted .env")


TASK = call("t", "Task", {"prompt": "look"}, {"agentId": "x"})
INSIDE = at(2, said("look") + read("1\told") + bash("rm b"), agentId="x", isSidechain=True)


@pytest.mark.parametrize("place", ["s/subagents/agent-x.jsonl", "agent-x.jsonl", ""])
@pytest.mark.parametrize("has_progress", [False, True])
def test_a_subagent_is_read_once_and_in_the_order_of_time(tmp_path, place, has_progress):
    progress = [{"type": "progress", "data": {"agentId": "x", "message": line}} for line in INSIDE] * has_progress
    main = [
        *at(9, [{"type": "queue-operation"}]),
        *at(0, read("1\tolder", id="q")),
        *at(1, TASK[:1]),
        *progress,
        *INSIDE * (not place),
        *at(3, TASK[1:] + bash("rm a.txt")),
    ]
    if place:
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        write_log(tmp_path / place, INSIDE)
    for named in (write_log(tmp_path / "s.jsonl", main), tmp_path):
        first, second = read_records(named)
        assert (first.message, first.context.session, second.before.read("a.txt")) == ("rm b", "s/x", b"old")


def notice(status):
    return said(f"<task-notification>\n<task-id>b1</task-id>\n<status>{status}</status>\n</task-notification>")


STARTED = bash("rm a", output="Command running in background with ID: b1")
TRANSLATED = {
    "subagent without its log": (TASK, ["done: run a subagent"]),
    "subagent that only reads": (call("t", "Agent", {"subagent_type": "Explore"}), []),
    "sidechain of the first releases": (said("look", isSidechain=True) + TASK, []),
    "still in the background": (STARTED, ["unlogged: delete a"]),
    "ended in the background": (STARTED + notice("completed"), ["done: delete a"]),
    "killed in the background": (STARTED + notice("killed"), ["failed: delete a"]),
    "polled": (
        STARTED
        + call("o", "BashOutput", {"bash_id": "b1"}, output="<status>completed</status><exit_code>1</exit_code>"),
        ["failed: delete a"],
    ),
    "typed": (said("<bash-input>rm a</bash-input>") + said("<bash-stdout></bash-stdout>"), ["done: delete a"]),
    "monitor": (call("m", "Monitor", {"command": "rm a"}, {"taskId": "b1"}), ["unlogged: delete a"]),
    "artifact": (call("l", "Artifact", {"action": "list"}) + call("p", "Artifact", {}), ["done: remote claude.ai"]),
    "worktree": (
        call("x", "ExitWorktree", {"action": "remove", "discard_changes": True}),
        ["done: discard the worktree"],
    ),
    "new tool": (call("n", "Teleport", {}), ["done: run Teleport"]),
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_each_call_is_translated(tmp_path, name):
    assert changes(calls_of(claude_code, tmp_path / "log", TRANSLATED[name][0])) == TRANSLATED[name][1]


@pytest.mark.parametrize(
    "start", [{"type": "ai-title", "sessionId": "s"}, {"type": "system", "subtype": "hook_started", "hook_id": "h"}]
)
def test_a_log_may_start_with_any_amount_of_bookkeeping(tmp_path, start):
    (record,) = read_records(write_log(tmp_path / "log", [start] * 60 + bash("rm a")))
    assert record.verdict.effects[0].address == "a"
