"""Hermes's sessions. Results have the fields that its tools give; tests/agents reads what the real agent leaves."""

import difflib
import json
import sqlite3
from contextlib import closing

import pytest
from audit.logs import write_log

from evoundo.audit.readers.sources import find_sources, read_records
from evoundo.model.errors import InputError

HOME = "/home/ann/.hermes"
ID, LATER = "20260301_101500_ab12cd", "20260301_113000_ef34ab"
PROMPT = "User home directory: /home/ann\nCurrent working directory: /srv/shop\n"
DONE = {"output": "", "exit_code": 0, "error": None}


def call(name, result, id="call_0", /, **arguments):
    asked = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    content = result if isinstance(result, str) else json.dumps(result)
    return [{"role": "assistant", "tool_calls": [asked]}, {"role": "tool", "tool_call_id": id, "content": content}]


def rm(path, result=DONE):
    return call("terminal", result, f"call_Xq{path}", command=f"rm {path}")


def said(words):
    return [{"role": "user", "content": words}]


def session(*turns, prompt=PROMPT, id=ID, **about):
    messages = [message for turn in turns for message in turn]
    header = {"session_id": id, "session_start": "2026-03-01T10:15:00", "system_prompt": prompt}
    return header | about | {"messages": messages}


def row(record):
    """A record with both of its sides is one that will be verified."""
    if record.verdict:
        effects = record.verdict.effects
        return " ".join([record.verdict.recoverability, *(f"{one.change} {one.address}" for one in effects)])
    return "lines" if record.effects else tuple(texts(side) for side in (record.before, record.after))


def texts(state):
    files = {path: inode.content.read().decode() for path, inode in state.items() if inode.kind == "file"}
    return {path.removeprefix(f"{HOME[1:]}/"): text for path, text in files.items()}


@pytest.fixture
def rows(tmp_path):
    def rows(*turns, **about):
        return [row(record) for record in read_records(write_log(tmp_path / "log.json", [session(*turns, **about)]))]

    return rows


def lost(*paths):
    return [f"irreversible deleted {path}" for path in paths]


def tagged(turn):
    asked, result = turn[0]["tool_calls"][0]["function"], json.loads(turn[1]["content"])
    asked = json.dumps(asked | {"arguments": json.loads(asked["arguments"])})
    thought = '<think>\n<tool_call>\n{"name": "terminal", "arguments": {"command": "rm c"}}\n</tool_call></think>'
    return [
        {"from": "gpt", "value": f"{thought}\n<tool_call>\n{asked}\n</tool_call>"},
        {"from": "tool", "value": f"<tool_response>\n{json.dumps({'content': result})}\n</tool_response>"},
    ]


def dump(**body):
    return [{"session_id": ID, "reason": "max_retries_exhausted", "request": {"body": body}}]


ADVICE = [{"role": "assistant", "content": "You could run:\n```bash\nrm b\n```"}]
TALK = [*said("Tidy up."), *rm("a"), *ADVICE, *said("Thanks.")]
FORMS = {
    "lines": TALK,
    "lines with a header": [{"role": "session_meta", "tools": []}, *TALK],
    "calls after a long talk": [{"role": "session_meta"}, *said("Hm.") * 60, *TALK],
    "one object": [session(TALK)],
    "export": [{"id": ID, "source": "cli", "started_at": 1, "parent_session_id": None, "messages": TALK}],
    "dump": dump(messages=TALK),
    "dump of responses": dump(
        input=[
            {"type": "function_call", "call_id": "c", "name": "terminal", "arguments": '{"command": "rm a"}'},
            {"type": "function_call_output", "call_id": "c", "output": json.dumps(DONE)},
        ]
    ),
    "dump of blocks": dump(
        messages=[
            {"role": "assistant", "content": [{"type": "tool_use", "name": "terminal", "input": {"command": "rm a"}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": json.dumps(DONE)}]},
        ]
    ),
    "trajectory": [{"conversations": tagged(rm("a")), "completed": True}],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_its_calls_and_none_of_its_advice(tmp_path, form):
    [record] = read_records(write_log(tmp_path / "log.jsonl", FORMS[form]))
    assert ([row(record)], record.context.actor) == (lost("a"), "hermes")


def test_line_ends_and_encodings_change_nothing_and_a_torn_line_is_a_row(tmp_path):
    lines = "".join(json.dumps(line) + "\r\n" for line in TALK) + '{"role": "assis'
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "log").write_bytes(lines.encode(encoding))
        assert [row(record) for record in read_records(tmp_path / "log")] == [*lost("a"), "unknown"]


def test_a_chat_without_a_sign_of_hermes_is_read_but_not_named_its(tmp_path):
    talk = [*call("bash", "", command="rm a"), *call("memory", "ok", action="add", content="x"), *ADVICE]
    records = list(read_records(write_log(tmp_path / "chat.jsonl", talk)))
    assert [(row(record), record.context.actor) for record in records] == [(*lost("a"), ""), ("unknown", "")]
    with pytest.raises(InputError):  # its agent may act through its text
        find_sources([write_log(tmp_path / "talk.jsonl", [*said("Go."), *ADVICE])])


def test_the_files_of_one_conversation_give_each_call_once_from_its_fullest_copy(tmp_path):
    listing = call("terminal", DONE, "call_Xqlong", command=f"ls {'x' * 600}")
    cut = call("terminal", "[terminal] ran `ls` -> exit 0, 1 lines output", "call_Xqlong", command="ls ...[truncated]")
    write_log(tmp_path / f"{ID}.jsonl", [{"role": "session_meta"}, *cut, *rm("a"), *rm("c")])
    write_log(tmp_path / f"session_{ID}.json", [session(listing, rm("a"), rm("b"), rm("c"))])
    write_log(tmp_path / f"session_{LATER}.json", [session(cut, rm("c"), rm("d"), id=LATER)])
    sources = find_sources([tmp_path])
    assert [len(source.unread) for source in sources] == [0, 0]
    found = [(row(record), record.context.session) for record in sources[0].read()]
    assert found == list(zip(lost(*"abcd"), [ID, ID, ID, LATER], strict=True))


def test_a_call_that_is_made_again_under_a_counted_id_is_a_row_again(rows):
    again = call("terminal", DONE, "functions.terminal:0", command="git push")
    assert rows(again, again) == ["irreversible"] * 2


def state_db(path):
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(
        """PRAGMA journal_mode = WAL;
        CREATE TABLE sessions (id, source, started_at, parent_session_id, chat_id);
        CREATE TABLE messages (id INTEGER PRIMARY KEY,
            session_id, role, content, tool_call_id, tool_calls, timestamp)"""
    )
    return db


def store(db, id, parent, time, *turns):
    db.execute("INSERT INTO sessions VALUES (?, 'cli', ?, ?, NULL)", [id, time, parent])
    for number, message in enumerate(message for turn in turns for message in turn):
        fields = [message.get(name) for name in ("role", "content", "tool_call_id")]
        calls = message.get("tool_calls") and json.dumps(message["tool_calls"])
        db.execute("INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?)", [id, *fields, calls, time + number])


def test_a_database_in_use_gives_subagents_and_compressed_sessions_in_order_and_is_not_touched(tmp_path):
    delegate = call("delegate_task", {"results": [{"status": "completed"}]}, "call_Xqask", goal="Remove b.")
    cd = call("terminal", DONE, "call_Xqcd", command="cd lib")
    with closing(state_db(tmp_path / "state.db")) as db:
        store(db, ID, None, 2000, said("Go."), rm("a"), cd, delegate, rm("c"))  # stamped when the turn ended
        store(db, "sub", ID, 1000, said("Remove b."), rm("b"))
        store(db, "its child", "sub", 1500, said("Remove b."), rm("b"))
        store(db, LATER, ID, 3000, said("Go."), rm("c"), rm("d"), rm("d"))
        (tmp_path / "sessions").mkdir()
        write_log(tmp_path / f"sessions/session_{LATER}.json", [session(rm("d"), rm("e"), id=LATER)])
        before = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")}
        found = [(row(record), record.context.session) for record in read_records(tmp_path)]
        assert {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*")} == before
    assert found == list(
        zip(lost("a", *(f"lib/{name}" for name in "bcde")), [ID, "sub", ID, LATER, LATER], strict=True)
    )


def test_a_subagent_whose_calls_are_elsewhere_is_unknown_unless_it_only_looked(rows):
    def delegated(*tools):
        return call("delegate_task", {"results": [{"tool_trace": [{"tool": tool} for tool in tools]}]}, goal="Go.")

    assert rows(delegated("web_search", "read_file")) == []
    assert rows(delegated("web_search", "terminal"), delegated()) == ["unknown"] * 2


def test_the_terminals_folder_lasts_and_the_file_tools_follow_it(rows):
    def cd(folder, result=DONE, **more):
        return call("terminal", result, command=f"cd {folder}", **more)

    no_folder = {"output": "bash: cd: x: No such file or directory", "exit_code": 1}
    behind = {"output": "Background process started", "session_id": "p", "pid": 7, "exit_code": 0}
    write = call("write_file", {"bytes_written": 1}, path="b", content="b")
    found = rows(cd("lib"), cd("x", no_folder), cd("y", behind), rm("a"), write, cd("z", workdir="/opt"), rm("c"))
    assert found == [*lost("lib/a"), "unknown created lib/b", *lost("/opt/z/c")]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"output": "", "exit_code": -1, "error": "No.", "status": "blocked"}, []),
        ({"output": "", "exit_code": -1, "error": "", "status": "pending_approval"}, []),
        ("[Tool execution cancelled — terminal was skipped due to user interrupt]", []),
        ({"output": "", "exit_code": 124, "error": "Command timed out after 9 seconds"}, ["unknown deleted a"]),
        ("[Orphan recovery: this tool may have executed before Hermes stopped]", ["unknown deleted a"]),
        ("[Old tool output cleared to save context space]", ["unknown deleted a"]),
        ("[terminal] ran `rm a` -> exit 0, 1 lines output", lost("a")),
        (json.dumps(DONE) + "\n\n[Subdirectory context discovered: AGENTS.md]", lost("a")),
    ],
)
def test_how_a_command_ended(rows, result, expected):
    assert rows(rm("a", result)) == expected


def test_a_background_command_ends_as_a_later_call_shows(rows):
    started = rm("a", {"output": "Background process started", "session_id": "p", "pid": 7, "exit_code": 0})
    waited = call("process", {"status": "exited", "exit_code": 0}, action="wait", session_id="p")
    assert (rows(started), rows(started, waited)) == (["unknown deleted a"], lost("a"))
    assert rows(started, said("[IMPORTANT: Background process p completed (exit code 0)."), rm("b")) == lost("a", "b")


@pytest.mark.parametrize(
    ("shown", "size", "held"),
    [
        ("     1|a\n     2|", 2, "a\n"),
        ("1|é\n2|3|b", 6, "é\n3|b"),
        ("1|a\n2|", 3, "a\r\n"),
        ("1|key=***\n2|", 40, None),
        ("2|a\n3|", 2, None),
    ],
)
def test_a_read_counts_as_the_file_only_if_it_has_the_files_size(rows, shown, size, held):
    read = call("read_file", {"content": shown, "file_size": size, "truncated": False}, path="a")
    assert rows(read, rm("a")) == ([({"a": held}, {})] if held else lost("a"))


def test_a_write_after_a_read_that_found_nothing_is_a_creation(rows):
    write = call("write_file", {"bytes_written": 2}, path="a", content="a\n")
    assert rows(call("read_file", {"error": "File not found: a"}, path="a"), write) == [({}, {"a": "a\n"})]


def diff(path, old, new):
    sides = (side.splitlines(keepends=True) for side in (old, new or ""))
    return "".join(difflib.unified_diff(*sides, f"a/{path}", "/dev/null" if new is None else f"b/{path}"))


def test_a_loose_patch_is_judged_by_its_diff(rows):
    old, new = "if x:\n    go()\n", "if x:\n    stop()\n"
    read = call("read_file", {"content": "1|if x:\n2|    go()\n3|", "file_size": len(old)}, path="a")

    def patch(result, old_string="go( )"):
        return call("patch", result, path="a", old_string=old_string, new_string="stop()")

    assert rows(read, patch({"success": True, "diff": diff("a", old, new)})) == [({"a": old}, {"a": new})]
    assert rows(patch({"success": False, "error": "Could not find a match"})) == []
    run_together = {"success": True, "diff": diff("a", "go()", "stop()")}
    assert (rows(patch(run_together, "go()")), rows(patch(run_together))) == (["lines"], ["unknown modified a"])


def test_a_patch_of_several_files(rows):
    def patch(headers, *diffs, **result):
        text = "".join(f"*** {header}\n" for header in headers)
        return call("patch", {"success": True, "diff": "\n".join(diffs)} | result, mode="patch", patch=text)

    deleted = patch(["Delete File: a", "Add File: a"], diff("a", "old\n", None), "--- /dev/null\n+++ b/a\n+1\n+2")
    assert rows(deleted) == [({"a": "old\n"}, {"a": "1\n2"})]
    assert rows(patch(["Move File: a -> b"], "# Moved: a -> b")) == ["recoverable moved b"]
    assert rows(patch(["Delete File: a"], success=False, error="Apply phase failed")) == ["unknown deleted a"]


def test_memory_is_rebuilt_from_the_prompt_and_from_results_where_the_lengths_agree(rows):
    def memory(size, entries=None, **arguments):
        listed = {"entries": entries} if entries else {}
        return call("memory", {"success": True, "usage": f"1% — {size}/2,200 chars"} | listed, **arguments)

    def change(old, new):
        return {"memories/MEMORY.md": old}, {"memories/MEMORY.md": new}

    prompt = f"{PROMPT}════\nMEMORY (your personal notes) [1% — 16/2,200 chars]\n════\nWe sell tea\n§\n80\n\nMore."
    remove, add = {"action": "remove", "old_text": "tea"}, {"action": "add", "content": "Cents"}
    assert rows(memory(10, operations=[remove, add]), prompt=prompt) == [change("We sell tea\n§\n80", "80\n§\nCents")]
    assert rows(memory(9, **remove), prompt=prompt) == [f"unknown modified {HOME}/memories/MEMORY.md"]
    assert rows(memory(2, **remove)) == [f"irreversible modified {HOME}/memories/MEMORY.md"]
    assert rows(memory(30, **add)) == ["lines"]
    found = rows(memory(11, ["tea", "Cents"], **add), memory(5, **remove))
    assert found == [change("tea", "tea\n§\nCents"), change("tea\n§\nCents", "Cents")]
    assert rows(call("memory", {"success": True, "staged": True}, **remove)) == []


def test_skills(rows):
    def manage(action, result=None, **arguments):
        return call("skill_manage", result or {"success": True}, action=action, name="ship", **arguments)

    shown = {"success": True, "content": "Test first.\n", "path": "ops/ship/SKILL.md", "linked_files": None}
    view, file = call("skill_view", shown, name="ship"), "skills/ops/ship/SKILL.md"
    patch = manage("patch", old_string="first", new_string="twice")
    note = manage("write_file", file_path="references/a.md", file_content="A")
    assert rows(view, patch) == [({file: "Test first.\n"}, {file: "Test twice.\n"})]
    assert rows(view, note) == [({}, {"skills/ops/ship/references/a.md": "A"})]
    assert rows(patch) == [f"unknown modified {HOME}/skills/ship/SKILL.md"]  # it may have matched other text
    exists = manage("create", {"success": False, "error": "It exists."}, content="New")
    assert rows(exists, note) == [f"unknown created {HOME}/skills/ship/references/a.md"]
    assert rows(manage("create", content="New"), note)[1] == ({}, {"skills/ship/references/a.md": "A"})
    assert rows(view, manage("delete")) == [f"unknown deleted {HOME}/{file}"]
    with_script = call("skill_view", shown | {"linked_files": {"scripts": ["scripts/a.sh"]}}, name="ship")
    assert rows(with_script, manage("delete"))[0].startswith("irreversible")
    index = "<available_skills>\n  ops:\n    - ship: How to ship.\n</available_skills>"
    assert rows(manage("delete"), prompt=PROMPT + index) == lost(f"{HOME}/skills/ops/ship")


def test_a_job_can_be_set_back_only_if_the_log_has_its_whole_prompt(rows, tmp_path):
    def cron(action, prompt, /, **arguments):
        job = {"job_id": "j", "name": "digest", "prompt_preview": prompt[:100] + "..." * bool(prompt[100:])}
        result = {"jobs": [job]} if action == "list" else {"job": job}
        return call("cronjob", {"success": True} | result, action=action, job_id="j", **arguments)

    long, update = "Sum up. " * 20, cron("update", "Count.", prompt="Count.")
    assert rows(cron("list", "Sum up."), update) == ["recoverable"]
    assert rows(cron("list", long), update) == rows(cron("remove", long)) == ["irreversible"]
    assert rows(cron("pause", long), cron("run", long)) == ["recoverable", "unknown"]
    write_log(tmp_path / f"session_cron_j_{ID}.json", [session(said(long))])
    assert [row(one) for one in read_records(write_log(tmp_path / f"session_{ID}.json", [session(update)]))] == [
        "unknown"
    ]


def test_a_message_is_a_change_unless_it_goes_to_the_agents_own_chat(rows):
    sent = [call("send_message", {"success": True}, target=to) for to in ("telegram:1", "telegram:2", "slack:1")]
    assert rows(*sent, platform="telegram", chat_id="1") == ["irreversible"] * 2
    assert rows(*sent, platform="telegram") == ["unknown", "unknown", "irreversible"]


def test_code_and_mcp_tools_are_read_as_any_agents_are(rows):
    def code(source, status="success"):
        return call("execute_code", {"status": status, "output": ""}, code=source)

    removes = "from hermes_tools import terminal\nterminal('rm a')"
    assert rows(code("print(1)"), call("mcp_notes_list_pages", "[]"), code(removes)) == lost("a")
    assert rows(code(removes, "error"), code("print(1)\n#...[truncated]")) == ["unknown deleted a", "unknown"]


def test_looking_is_left_out_and_any_other_tool_is_unknown(rows):
    looks = [call(name, {}) for name in ("search_files", "browser_navigate", "browser_console", "todo")]
    others = [call("browser_click", {}), call("browser_console", {}, expression="f()"), call("a_plugin", "ok")]
    assert rows(*looks, *others, call("tool_call", {}, name="web_search")) == ["unknown"] * 3


def test_a_log_in_the_users_own_home_means_that_home_even_under_tmp(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".hermes").mkdir()
    write = call("write_file", {"bytes_written": 1}, path="~/a", content="a")
    log = write_log(
        tmp_path / ".hermes/log.json", [session(write, prompt=f"Current working directory: {tmp_path}/shop")]
    )
    assert [row(record) for record in read_records(log)] == [f"unknown created {tmp_path}/a"]
