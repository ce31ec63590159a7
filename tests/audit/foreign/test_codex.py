import json

import pytest
from audit.foreign.outcomes import calls_of, changes, outcomes
from audit.logs import write_log

from evoundo.audit.readers.foreign.agents import codex
from evoundo.audit.readers.foreign.agents.codex_script import ExecScript
from evoundo.audit.readers.sources import read_records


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


def git(words, output):
    return shell(f"git {words}", f"Exit code: 0\nOutput:\n{output}")


def snapshot(*untracked):
    return [item("ghost_snapshot", ghost_commit={"parent": "c0", "preexisting_untracked_files": untracked})]


ADD, DELETE = "*** Add File: d/a.txt\n+one\n+two", "*** Delete File: a.txt"
UPDATE = "*** Update File: d/a.txt\n@@\n one\n-two\n+three"
GONE = {"/repo/a.txt": {"type": "delete", "content": "old\n"}}
MADE = [*shell(["mkdir", "d"]), *patch(ADD)]
MADE_GIVES = [("recoverable", "created d"), ("recoverable", "created d/a.txt")]
CASES = {
    "add, which may have overwritten": (patch(ADD), [("unknown", "created d/a.txt")]),
    "add over a file": (shell(["cat", "d/a.txt"]) + patch(ADD), [("irreversible", "modified d/a.txt")]),
    "add in a new folder": (MADE, MADE_GIVES),
    "add in a folder that was moved in": (
        shell("mkdir e; mv x.d e/d") + patch("*** Add File: e/d/a\n+x"),
        [("recoverable", "created e", "moved e/d"), ("unknown", "created e/d/a")],
    ),
    "add after a mkdir that may have failed": (
        shell("mkdir d || true") + patch(ADD),
        [("recoverable", "created d"), ("unknown", "created d/a.txt")],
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
    "add that git shows to be new": (
        git("status -s", " M b\n") + patch(ADD) + git("commit -am x", " create mode 100644 d/a.txt\n"),
        [("recoverable", "created d/a.txt"), ("recoverable",)],
    ),
    "add in a folder that was untracked": (
        git("status -s", "?? d/\n") + patch(ADD) + git("status -s -uall", "?? d/a.txt\n"),
        [("unknown", "created d/a.txt")],
    ),
    "add that git does not call new": (git("status -s", "") + patch(ADD), [("unknown", "created d/a.txt")]),
    "delete and add in one patch": (
        patch("*** Delete File: a.txt\n*** Add File: a.txt\n+x", event={"changes": {"/repo/a.txt": {"type": "add"}}}),
        [("irreversible", "modified a.txt")],
    ),
    "patch that failed at its second file": (
        patch(f"{DELETE}\n{UPDATE}", "Exit code: 1\nOutput:\nFailed to write file"),
        [("unknown", "deleted a.txt", "modified d/a.txt")],
    ),
    "timed out": (shell("rm -r a", "Exit code: 124\nOutput:\n"), [("unknown", "deleted a")]),
    "update": (patch(UPDATE), [("recoverable", "modified d/a.txt")]),
    "update of a logged file": (MADE + patch(UPDATE), [*MADE_GIVES, ("recoverable", "modified d/a.txt#L2")]),
    "the same after a formatter": (
        MADE + shell("fmt-all") + patch(UPDATE),
        [*MADE_GIVES, ("unknown",), ("recoverable", "modified d/a.txt")],
    ),
    "the same after the user's turn": (
        [*MADE, item("message", role="user"), *patch(UPDATE)],
        [*MADE_GIVES, ("recoverable", "modified d/a.txt")],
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


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r"""const p = "a\n\u00e9\ud83d\ude00" + 'é'; await tools.t(p)""", ["a\né😀é"]),
        (r"const d = 'é'; tools.t(`rm ${d}\t`); tools.t(String.raw`C:\new`)", ["rm é\t", r"C:\new"]),
        (
            "for (const [a, b] of [[1, 'x'], [2, 'y']]) await tools.t({a, 'b': b})",
            [{"a": 1, "b": "x"}, {"a": 2, "b": "y"}],
        ),
        ("const run = c => tools['t']([c, 'z'].join(' ')); await Promise.all(['x', 'y'].map(run))", ["x z", "y z"]),
        ("let c = 'ls'; c = 'rm a'; tools.t(c)", [None]),
        ("const all = ['ls']; all.push('rm a'); tools.t(all.join(';'))", [None]),
        ("const o = {c: 'ls'}; o.c = 'rm a'; tools.t(o)", [None]),
        ("const a = {c: 'ls'}, b = a; b.c = 'rm a'; tools.t(a.c)", [None]),
        ("const o = {c: 'ls'}; Object.assign(o, load('k')); tools.t(o)", [None]),
        ("var c = 'ls'; { var c = 'rm a' } tools.t(c)", [None]),
        ("let c = 'ls'; for (c of load('k')) {} tools.t(c)", [None]),
        ("const all = {}; for (const [k, c] of Object.entries({a: 'x'})) all[c] = tools.t(k + c)", ["ax"]),
        ("const n = 2; tools.t(` a${n * 3 + 1} `.trim().replaceAll('a', 'b') + n)", ["b72"]),
        ("tools.t({c: 'ls', ...load('k')})", [None]),
        ("const c = 'ls'; for (const c of load('k')) tools.t(c)", [("unsure", None)]),
        ("if (x) tools.t('a'); if (y) exit(); tools.t('b')", [("unsure", "a"), ("unsure", "b")]),
        ("f(); function f() { tools.t('a') }", [("unsure", "a")]),
        ("text('tools.t(1)') // tools.t(2)", []),
    ],
)
def test_a_scripts_constants_are_followed(source, expected):
    assert [call.given if call.is_sure else ("unsure", call.given) for call in ExecScript(source).calls] == expected


@pytest.mark.parametrize(
    "source", ["const t = tools; t.x()", "tools[load('k')]()", "eval(x)", "const f = () => f(); f()", "(" * 3000]
)
def test_a_script_that_cannot_be_followed_may_call_anything(source):
    assert "" in [call.name for call in ExecScript(source).calls]


def script(source, *printed, state="completed", events=(), id="s"):
    output = [{"text": one} for one in (f"Script {state}\nWall time 0.1 seconds\nOutput:\n", *printed)]
    return [
        item("custom_tool_call", call_id=id, name="exec", input=source),
        *events,
        item("custom_tool_call_output", call_id=id, output=output),
    ]


def ran(command, code=0):
    event = {"type": "CommandExecution", "id": command, "command": ["bash", "-lc", command], "exit_code": code}
    return [item("item_completed", "event_msg", item=event)]


def function(name, output, **arguments):
    given = {"call_id": name, "name": name, "arguments": json.dumps(arguments)}
    return [item("function_call", **given), item("function_call_output", call_id=name, output=output)]


def sandbox(approval="never", cwd="/repo"):
    policy = {"cwd": cwd, "sandbox_policy": {"type": "read-only"}, "approval_policy": approval}
    return [{"type": "turn_context", "payload": policy}]


RM = "const r = await tools.exec_command({cmd: 'rm a'});"
PATCH = "await tools.apply_patch('*** Delete File: b');"
LOOP = "for (const f of load('k')) await tools.exec_command({cmd: f})"
RUNNING = function("exec_command", "Wall time: 1\nProcess running with session ID 7\nOutput:\n", cmd="rm a")
APPROVED = item("message", role="developer", content='Approved command prefix saved:\n- ["make"]')
TRANSLATED = {
    "script and its event": (script(RM, events=ran("rm a")), ["done: delete a"]),
    "script without events": (script(RM + PATCH), ["done: delete a", "done: delete b"]),
    "status that it prints": (script(RM + "text(r)", '{"exit_code": 1, "output": ""}'), ["failed: delete a"]),
    "event after the script": (script(RM) + script("1", id="t") + ran("rm a", 1), ["failed: delete a"]),
    "denied, and so without an event": (
        script("tools.exec_command({cmd: 'ls'})", events=ran("ls"), id="t") + script(RM),
        ["unlogged: delete a"],
    ),
    "denied, by its output": (script(RM + "text(r.output)", "rm: a: Read-only file system"), ["failed: delete a"]),
    "side by side": (
        script(PATCH, events=script("1", id="t")[:1] + patch("", event={"changes": {"b": {"type": "delete"}}})[1:2]),
        ["done: delete b"],
    ),
    "input that only events show": (script(LOOP, events=ran("rm a") + ran("ls")), ["done: delete a"]),
    "input that nothing shows": (script(LOOP), ["unlogged: run exec_command"]),
    "patch that stops its script": (
        script(PATCH + RM, "Script error:\napply_patch verification failed", state="failed"),
        [],
    ),
    "script that throws": (script(RM + "x()", "Script error:\nReferenceError", state="failed"), ["unlogged: delete a"]),
    "still running": (script(RM, state="running with cell ID 3"), ["unlogged: delete a"]),
    "waited for": (
        script(RM, state="running with cell ID 3") + function("wait", "Script completed\nOutput:\n", cell_id="3"),
        ["done: delete a"],
    ),
    "process that never ends": (RUNNING, ["unlogged: delete a"]),
    "process that a poll ends": (
        RUNNING + function("write_stdin", "Process exited with code 0\nOutput:\n", session_id=7, chars=""),
        ["done: delete a"],
    ),
    "typed into a process": (function("write_stdin", "", session_id=7, chars="y\n"), ["done: run a running program"]),
    "typed by the user": (
        [
            item(
                "message",
                role="user",
                content="<user_shell_command>\n<command>\nrm a\n</command>\n<result>\nExit code: 0\n\n</result>",
            )
        ],
        ["done: delete a"],
    ),
    "a new kind of call": ([item("computer_call", call_id="c"), item("web_search_call")], ["unlogged: run computer"]),
    "never started": (shell("rm a; make", 'exec_command failed: CreateProcess { message: "Rejected(x)" }'), []),
    "read-only sandbox": (sandbox() + shell("make"), []),
    "denied there": (sandbox() + shell("rm a b", "Exit code: 1\nOutput:\nrm: a: Read-only file system"), []),
    "let out by the user": (sandbox("on-request") + shell("rm -f a"), ["done: delete a"]),
    "asked to leave it": (sandbox() + shell("make", sandbox_permissions="require_escalated"), ["done: run make"]),
    "approved to leave it": ([APPROVED, *sandbox(), *shell("make")], ["done: run make"]),
    "run again outside": (sandbox("on-failure") + shell("make"), ["done: run make"]),
    "on Windows": (sandbox(cwd="C:\\repo") + shell(["bash", "-lc", "make"]), ["done: run make"]),
    "subagent without its log": (function("spawn_agent", '{"agent_id": "c"}'), ["done: run a subagent"]),
    "printed by exec --json": (
        [
            {
                "type": f"item.{step}",
                "item": {"id": "1", "type": "command_execution", "command": "rm a", "exit_code": code},
            }
            for step, code in (("started", None), ("completed", 0))
        ],
        ["done: delete a"],
    ),
}


@pytest.mark.parametrize("name", TRANSLATED)
def test_each_call_is_translated(tmp_path, name):
    assert changes(calls_of(codex, tmp_path / "log", TRANSLATED[name][0])) == TRANSLATED[name][1]


@pytest.mark.parametrize(("output", "is_cut"), [("old\n", False), ("o…9 tokens truncated…d\n", True)])
def test_an_output_comes_without_its_header(tmp_path, output, is_cut):
    header = "Command: sh -c 'cat a\nOutput:\n'\nChunk ID: 1\nProcess exited with code 0\nOutput:\n"
    lines = shell("cat a", header + output) + script(RM + "text(r.output)", output)
    assert [(call.output, call.is_cut) for call in calls_of(codex, tmp_path / "log", lines)] == [(output, is_cut)] * 2


def test_a_subagent_of_the_next_day_is_merged_and_what_it_repeats_counts_once(tmp_path):
    def on(day, lines):
        return [{**line, "timestamp": f"2026-01-0{day}T00:00:00Z"} for line in lines]

    start = [{"type": "session_meta", "payload": {"id": "p", "cwd": "/repo"}}, *shell("rm b")]
    child = [{"type": "session_meta", "payload": {"id": "c", "parent_thread_id": "p"}}, *start, *shell("rm c")]
    parent = on(1, start + function("spawn_agent", '{"agent_id": "c"}')) + on(3, shell("rm d"))
    for day, lines in ((2, on(2, child)), (1, parent)):
        (folder := tmp_path / f"2026/01/0{day}").mkdir(parents=True)
        log = write_log(folder / "rollout-x.jsonl", lines)
    for named in (log, tmp_path):
        found = [(record.message, record.context.session) for record in read_records(named)]
        assert found == [("rm b", "p"), ("rm c", "p/c"), ("rm d", "p")]
