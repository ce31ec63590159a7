import json
import sqlite3
import sys
from contextlib import closing
from itertools import count

import pytest
from audit.foreign.outcomes import rows
from audit.logs import write_log

from evoundo.audit.readers.sources import read_records

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CLOCK = count(1_770_000_000_000, 1000)


def said(role, content, **fields):
    time = next(CLOCK)
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return {"type": "message", "timestamp": time, "message": dict(role=role, content=content, timestamp=time, **fields)}


def asked(name, id, stop="toolUse", /, **arguments):
    return said("assistant", [{"type": "toolCall", "id": id, "name": name, "arguments": arguments}], stopReason=stop)


def call(name, output="", details=None, /, **arguments):
    id = f"call{next(CLOCK)}"
    return [asked(name, id, **arguments), said("toolResult", output, toolCallId=id, toolName=name, details=details)]


def run(command, status="completed", **details):
    return call("exec", "", {"status": status, **details}, command=command)


def failed(name, error, **arguments):
    return call(name, "", {"status": "error", "error": error}, **arguments)


def nested(name, **arguments):
    inner = {"toolCallId": "inner", "toolName": name, "input": arguments, "result": {"content": []}}
    return said("custom", "", customType="openclaw.nested-tool.v1", details=inner)


def script(count, *inner):
    start, end = call("exec", "", {"status": "completed", "telemetry": {"callCount": count}}, code="await go()")
    return [start, *inner, end]


def session(*entries, id="s", cwd="/work"):
    return [{"type": "session", "version": 3, "id": id, "timestamp": "2026-01-01T00:00:00Z", "cwd": cwd}, *entries]


def overwritten(output, details=None, **arguments):
    return [*call("read", output, details, path="a", **arguments), *call("write", path="a", content="new\n")]


def in_page(script):
    return call("browser", action="act", request={"kind": "evaluate", "fn": script})


LOST, UNKNOWN, RECOVERABLE = ["irreversible"], ["unknown"], ["recoverable"]
JOB = {"id": "j", "schedule": {}, "payload": {}}
CHAT = said("user", "[Telegram Ann id:42 2026-01-01 10:00 UTC] tell 77")
PATCH = "--- a\n+++ a\n@@ -2,1 +2,2 @@\n-old\n\\ No newline at end of file\n+new\n+er\n"
SESSIONS = {
    "a whole read": (overwritten("old\n"), [({"a": "old\n"}, {"a": "new\n"})]),
    "an empty file": (overwritten("File is empty (0 bytes).", {"kind": "text"}), [({"a": ""}, {"a": "new\n"})]),
    "a read from the middle": (overwritten("old\n", offset=2), LOST),
    "a read of the start": (overwritten("old\n\n[3 more lines in file. Use offset=2 to continue.]"), LOST),
    "a read cut when it was stored": (overwritten("old[... 9 more characters truncated]"), LOST),
    "a masked read": (overwritten("KEY=sk-abc…6789\n"), LOST),
    "a masked short secret": (overwritten("password: ***\n"), LOST),
    "a file that was missing": (
        [*failed("read", "ENOENT: no such file", file_path="a"), *call("write", file="a", content="x")],
        [({}, {"a": "x"})],
    ),
    "a listing": ([*call("ls", '"b"\n"c/"', path="."), *call("write", path="a", content="x")], [({}, {"a": "x"})]),
    "a write that may be new": (call("write", path="a", content="x"), UNKNOWN),
    "a write that says so": (call("write", "", {"created": True}, path="a", content="x"), [({}, {"a": "x"})]),
    "a write with its patch": (
        call("write", "", {"created": False, "patch": PATCH}, path="a", content="top\nnew\ner\n"),
        [({"a": "top\nold"}, {"a": "top\nnew\ner\n"})],
    ),
    "a loose edit": (
        [
            *call("read", "top\n“hi”\n", path="a"),
            *call("edit", "", {"diff": " 1 top\n-2 “hi”\n+2 bye"}, path="a", oldText='"hi"', newText="bye"),
        ],
        [({"a": "top\n“hi”\n"}, {"a": "top\nbye\n"})],
    ),
    "a failed edit": (failed("edit", "Found 4 occurrences", path="a", oldText="x", newText="y"), []),
    "a patch that stops halfway": (
        failed("apply_patch", "no", input="*** Delete File: a\n*** Update File: b\n@@\n-x\n+y\n"),
        UNKNOWN,
    ),
    "a command": (run("rm a", exitCode=0), LOST),
    "a command that failed": (run("rm a", exitCode=1), []),
    "a command that was denied": (failed("exec", "exec denied: allowlist miss", command="./go"), []),
    "an answer that broke off": ([asked("exec", "c", "aborted", command="rm a")], []),
    "no result": ([asked("exec", "c", command="rm a")], UNKNOWN),
    "still running": (run("rm a", "running", sessionId="mild-wharf"), UNKNOWN),
    "polled": (
        [*run("rm a", "running", sessionId="w"), *call("process", "", {"exitCode": 0}, action="poll", sessionId="w")],
        LOST,
    ),
    "ended by a notice": (
        [*run("rm a", "running", sessionId="mild-wharf"), said("user", "System: Exec completed (mild-wha, code 0)")],
        LOST,
    ),
    "approved": (
        [*run("rm a", "approval-pending", approvalId="p-1"), said("user", "Exec finished (gateway id=p-1, code 0)")],
        LOST,
    ),
    "not approved": (
        [*run("rm a", "approval-pending", approvalId="p-1"), said("user", "Exec denied (gateway id=p-1, user-denied)")],
        [],
    ),
    "on another machine": ([*call("read", "x", path="a"), *call("exec", command="rm a", host="node")], LOST),
    "an answer in the chat": ([CHAT, *call("message", action="send", target="telegram:42")], []),
    "a message to another": ([CHAT, *call("message", action="send", target="77")], LOST),
    "a deleted message": ([CHAT, *call("message", action="delete", target="42")], LOST),
    "a new job": (call("cron", "", JOB, action="add"), RECOVERABLE),
    "a job that was listed": (
        [*call("cron", "", {"jobs": [JOB]}, action="list"), *call("automations", action="remove", jobId="j")],
        RECOVERABLE,
    ),
    "a job that was not": (call("cron", action="remove", jobId="j"), LOST),
    "settings that were read": (
        [
            *call("gateway", "", {"result": {"path": "/c.json", "raw": "{}"}}, action="config.get"),
            *call("gateway", "", {"result": {"path": "/c.json"}}, action="config.patch"),
        ],
        RECOVERABLE,
    ),
    "settings that were not": (call("gateway", action="config.apply"), UNKNOWN),
    "looking": ([*call("browser", action="snapshot"), *call("memory_search"), *call("nodes", action="status")], []),
    "a click": (call("browser", action="act", request={"kind": "click"}), UNKNOWN),
    "a script that reads a page": (in_page("() => { const a = document.querySelector('a'); return a.href }"), []),
    "scripts that act on it": (
        [*in_page("() => forms[0].submit()"), *in_page("() => { location.href = 'x' }"), *in_page("a['click']()")],
        UNKNOWN * 3,
    ),
    "a message that was not sent": (failed("message", "Unknown target", action="send", target="7"), []),
    "a message that may have been": (failed("message", "gateway timeout", action="send", target="7"), UNKNOWN),
    "a plugin's tool": (call("water_plants", action="list"), UNKNOWN),
    "a tool behind tool_call": (call("tool_call", id="openclaw:core:exec", args={"command": "rm a"}), LOST),
    "a script's calls": (script(1, nested("exec", command="rm a")), LOST),
    "a script whose calls are not logged": (script(1) + script(None), UNKNOWN * 2),
    "advice": ([said("assistant", "```bash\nrm a\n```")], []),
    "a call in a foreign form": ([said("assistant", "", tool_calls=[{"id": "c"}])], UNKNOWN),
    "a subagent without its log": (call("sessions_spawn", "", {"childSessionKey": "agent:b:subagent:k"}), UNKNOWN),
}


@pytest.mark.parametrize("name", SESSIONS)
def test_each_call_is_told_by_its_arguments_and_its_result(tmp_path, name):
    entries, expected = SESSIONS[name]
    assert rows(write_log(tmp_path / "s.jsonl", session(*entries))) == expected


def trace(type, **data):
    return {"traceSchema": "openclaw-trajectory", "type": type, "ts": next(CLOCK), "data": data}


def test_every_form_of_a_session_adds_its_calls_once(tmp_path):
    first, second, third = run("rm a.md"), run("rm b.md"), run("rm c")
    write_log(tmp_path / "s.checkpoint.1.jsonl", session(*first, *second))
    write_log(tmp_path / "s.jsonl.reset.2026-01-02", session(*second, *third, *third))
    snapshot = trace("model.completed", messagesSnapshot=[entry["message"] for entry in first])
    write_log(tmp_path / "s.trajectory.jsonl", [snapshot])
    assert [record.message for record in read_records(tmp_path)] == ["rm a.md", "rm b.md", "rm c"]


def test_a_trace_stands_in_for_a_session_that_is_gone(tmp_path):
    snapshot = [entry["message"] for entry in run("rm a")]
    runs = [trace("model.completed", messagesSnapshot=snapshot) for _ in range(2)]
    assert rows(write_log(tmp_path / "t", [*runs, trace("model.completed", truncated=True)])) == LOST + UNKNOWN


def test_a_run_whose_trace_has_no_end_is_not_passed_over(tmp_path):
    assert rows(write_log(tmp_path / "t", [trace("session.started"), trace("session.started")])) == UNKNOWN * 2


def test_an_export_has_variables_for_its_folders(tmp_path):
    entries = [*call("read", "old", path="$OPENCLAW_STATE_DIR/w/a"), *run("rm a")]
    events = [trace("message", message=one["message"]) | {"workspaceDir": "$OPENCLAW_STATE_DIR/w"} for one in entries]
    assert rows(write_log(tmp_path / "events.jsonl", events)) == [({"a": "old"}, {})]


def family():
    spawn = call("sessions_spawn", "", {"childSessionKey": "agent:b:subagent:k"})
    child = session(said("user", "go"), *call("write", "", {"created": True}, path="a", content="x"), id="c", cwd="/b")
    return session(*spawn, *run("rm /b/a")), child


FAMILY = [({}, {"b/a": "x"}), ({"b/a": "x"}, {})]


@pytest.mark.parametrize("link", ["index", "report"])
def test_a_subagent_shares_what_it_knows(tmp_path, link):
    parent, child = family()
    for agent in "ab":
        (tmp_path / "agents" / agent / "sessions").mkdir(parents=True)
    if link == "index":
        (tmp_path / "agents/b/sessions/sessions.json").write_text('{"agent:b:subagent:k": {"sessionId": "c"}}')
    else:
        parent.append(said("user", "session_key: agent:b:subagent:k\nsession_id: c\n"))
    write_log(tmp_path / "agents/a/sessions/s.jsonl", parent)
    write_log(tmp_path / "agents/b/sessions/c.jsonl.deleted.1", child)
    assert rows(tmp_path) == FAMILY


def test_the_store_is_read_with_its_wal_its_packed_rows_and_its_archives(tmp_path):
    parent, child = family()
    with closing(sqlite3.connect(tmp_path / "agent.sqlite", isolation_level=None)) as db:
        db.executescript("""PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE transcript_events(session_id, seq, event_json, event_zstd);
            CREATE TABLE session_transcript_archives(session_id, archive_blob);
            CREATE TABLE session_windows(session_id, session_key, spawned_by, created_at);
            INSERT INTO session_windows VALUES ('s', 'main', NULL, 1), ('c', 'agent:b:subagent:k', 'main', 2)""")
        for seq, (id, entry) in enumerate([*(("s", one) for one in parent), *(("c", one) for one in child)]):
            cells = (json.dumps(entry), None) if seq % 2 else (None, zstd.compress(json.dumps(entry).encode()))
            db.execute("INSERT INTO transcript_events VALUES (?, ?, ?, ?)", (id, seq, *cells))
        archive = "\n".join(map(json.dumps, session(*run("rm z"), id="old")))
        db.execute("INSERT INTO session_transcript_archives VALUES ('old', ?)", [zstd.compress(archive.encode())])
        files = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
        assert rows(tmp_path / "agent.sqlite") == FAMILY + LOST
        assert files == {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_another_encoding_and_a_torn_line_lose_nothing_else(tmp_path, encoding):
    lines = [*map(json.dumps, session(*overwritten("é\n"))), '{"type": "mess']
    (tmp_path / "s.jsonl").write_bytes("\r\n".join(lines).encode(encoding))
    assert rows(tmp_path / "s.jsonl") == [({"a": "é\n"}, {"a": "new\n"}), "unknown"]
