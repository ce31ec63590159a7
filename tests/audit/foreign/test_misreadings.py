"""No reader drops a call, or takes a cut or altered text for a file."""

import json

import pytest
from audit.foreign import test_claude_code as claude
from audit.foreign import test_codex as codex
from audit.foreign import test_hermes as hermes
from audit.foreign import test_openhands as openhands
from audit.foreign.outcomes import rows
from audit.logs import write_log

from evoundo.audit.readers.sources import read_records
from evoundo.model.errors import InputError

LOST, UNKNOWN = ["irreversible"], ["unknown"]


def claude_command(id, command, when):
    return [line | {"uuid": str(when)} for line in claude.call(id, "Bash", {"command": command})]


def codex_command(id, command, when):
    return [line | {"payload": line["payload"] | {"call_id": id}} for line in codex.shell(command)]


def hermes_command(id, command, when):
    return hermes.call("terminal", hermes.DONE, id, command=command)


@pytest.mark.parametrize("turn", [claude_command, codex_command, hermes_command])
@pytest.mark.parametrize(("id", "commands"), [("call_x7Kq", ["ls", "rm a", "rm b"]), ("call_0", ["git push"] * 2)])
def test_calls_that_share_an_id_give_a_row_each(tmp_path, turn, id, commands):
    lines = [line for when, command in enumerate(commands) for line in turn(id, command, when)]
    records = list(read_records(write_log(tmp_path / "log", lines)))
    assert [(one.message, one.verdict.recoverability) for one in records] == [(c, *LOST) for c in commands[-2:]]
    assert records[0].id != records[1].id


def streamed(command):
    item = {"id": "item_0", "type": "command_execution", "command": command, "exit_code": 0}
    return [{"type": "thread.started", "thread_id": "t"}, {"type": "item.completed", "item": item}]


def claude_read(content):
    details = {"file": {"content": content, "totalLines": 1}}
    return claude.call("r", "Read", {"file_path": "a"}, details) + claude.bash("rm a")


def steps(action, observation=""):
    return [{"trajectory": [{"action": action, "observation": observation}]}]


chat = hermes.call
RM = hermes.rm("a")
CAT = [
    line | {"payload": line["payload"] | {"call_id": "call_x7Kq"}}
    for line in codex.shell("cat a", "Exit code: 0\nOutput:\nx\n")
]
TAGGED = '<tool_call>\n{\n"name": "terminal",\n"arguments": {"command": "rm a"}\n}\n</tool_call>'
SAVED = [({"a": "x\n"}, {})]
LOGS = {
    "Claude Code: a result before its call": (claude.bash("rm a")[::-1], LOST),
    "Claude Code: a subagent that never answered": (claude.call("t", "Agent", {"prompt": "go"})[:1], UNKNOWN),
    "Claude Code: a note after an output": (claude.bash("cat a", output="x\n[rerun: b1]") + claude.bash("rm a"), SAVED),
    "Claude Code: a line that was cut": (claude_read("x" * 2000), LOST),
    "Claude Code: bytes that are no text": (claude_read("x\ufffd"), LOST),
    "Claude Code: another form of call": ([*claude.said("go"), {"type": "assistant", "message": RM[0]}], UNKNOWN),
    "Codex: two runs in one stream": (streamed("rm a") + streamed("ls"), LOST),
    "Codex: a repeated output": (CAT * 2 + codex.shell("rm a"), SAVED),
    "Codex: only Enter": (codex.function("write_stdin", "", session_id=7, chars="\n"), []),
    "Hermes: calls as a string": (
        [hermes.session([{**RM[0], "tool_calls": json.dumps(RM[0]["tool_calls"])}, RM[1]])],
        LOST,
    ),
    "Hermes: another form of call": ([hermes.session([{"role": "assistant", "toolCalls": [{}]}])], UNKNOWN),
    "Hermes: a call on several lines": (
        [{"completed": True, "conversations": [{"from": "gpt", "value": TAGGED}]}],
        UNKNOWN,
    ),
    "Hermes: a read of its memory": ([hermes.session(chat("memory", {"success": True}, action="read"))], []),
    "a chat: an output in a wrapper": (
        chat("bash", "stdout: x", command="cat a") + chat("bash", "", command="rm a"),
        LOST,
    ),
    "a chat: a subagent": (chat("task", "Done.", prompt="Tidy up"), UNKNOWN),
    "OpenClaw: the user's command": (
        [
            {"message": {"role": "toolResult", "content": "synthetic"}},
            {"message": {"role": "bashExecution", "command": "rm a"}},
        ],
        LOST,
    ),
    "SWE-agent: the barest": (steps("rm -rf docs\n"), LOST),
    "SWE-agent: an edit without a window": (steps("edit 1:1\nx\nend_of_edit", "File updated."), UNKNOWN),
    "OpenHands: the barest": (
        [{"id": 1, "action": "run", "args": {"command": "rm a"}}, {"cause": 1, "observation": "run", "extras": {}}],
        LOST,
    ),
    "OpenHands: the user's command": ([event | {"source": "user"} for event in openhands.run("rm a")], LOST),
    "OpenHands: a subagent": (openhands.sdk("delegate", {"command": "delegate"}), UNKNOWN),
    "mini-swe-agent: another fence": (
        [
            {
                "trajectory_format": "mini-swe-agent-1",
                "messages": [
                    {"role": "assistant", "content": "<run>rm a</run>"},
                    {"role": "user", "content": "<returncode>0</returncode>"},
                ],
            }
        ],
        UNKNOWN,
    ),
}


@pytest.mark.parametrize("name", LOGS)
def test_each_log_gives_its_rows(tmp_path, name):
    assert rows(write_log(tmp_path / "log", LOGS[name][0])) == LOGS[name][1]


@pytest.mark.parametrize(
    "lines",
    [
        [
            {"type": "system", "subtype": "ui_telemetry", "parentUuid": None},
            {"type": "assistant", "message": {"role": "model", "parts": [{"functionCall": {"name": "rm"}}]}},
        ],
        [{"id": 1, "action": "login", "args": {}}],
        steps([0.5, 1]),
    ],
)
def test_a_look_alike_is_not_claimed(tmp_path, lines):
    with pytest.raises(InputError, match="is no log"):
        read_records(write_log(tmp_path / "log", lines))


@pytest.mark.parametrize(
    ("keys", "title"), [("rm -r a\n", "typed: rm -r a"), ("pw4\n", "typed into a running program")]
)
def test_what_was_typed_is_shown_unless_it_may_be_a_password(tmp_path, keys, title):
    [record] = read_records(write_log(tmp_path / "log", codex.function("write_stdin", "", session_id=7, chars=keys)))
    assert record.message == title and "pw4" not in repr(record)


def test_a_hermes_file_of_any_name_counts_once_beside_its_copy(tmp_path):
    write_log(tmp_path / "abc.jsonl", RM)
    write_log(tmp_path / "session_abc.json", [hermes.session(RM, id="abc")])
    assert [record.context.session for record in read_records(tmp_path)] == ["abc"]
