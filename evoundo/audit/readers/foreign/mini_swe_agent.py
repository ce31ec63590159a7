"""A mini-swe-agent trajectory: an object with `messages`, or in the first releases a bare list of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby, takewhile
from typing import Any

from evoundo.audit.readers.foreign.calls import Ending, ToolCall
from evoundo.audit.readers.foreign.fields import field, objects, prose, text
from evoundo.audit.readers.foreign.session import Session
from evoundo.audit.readers.foreign.tools import answered, ending_of, shell_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_FENCE = re.compile(r"```(?:mswea_bash_command|bash)[ \t\r]*\n(.*?)\n```", re.DOTALL)
_SUBMITS = re.compile("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")


def detect(log: Log) -> bool:
    return any(
        text(data, "trajectory_format").startswith("mini-swe-agent")
        or any("role" in message and _commands(message) for message in objects(data, "messages") or [data])
        for data in log.head
    )


def read(log: Log) -> Iterator[Record]:
    name = re.sub(r"(\.traj)?\.jsonl?(\.gz)?$", "", log.name)
    for is_whole, values in groupby(log.values(), lambda value: field(value.data, "messages") is not None):
        messages = []
        for value in values:
            if value.problem:
                yield Record.unreadable(log.name, value.line, value.problem)
            if is_whole:
                session = Session(text(value.data, "info", "config", "environment", "cwd"))
                yield from _records(session, text(value.data, "instance_id") or name, objects(value.data, "messages"))
            else:
                messages.append(value.data)
        yield from _records(Session(), name, messages)


def _records(session: Session, name: str, messages: list[Any]) -> Iterator[Record]:
    """Each command runs in a new shell, so no `cd` lasts."""
    for number, message in enumerate(messages, 1):
        commands = _commands(message) if _acts(message) else []
        answers = list(takewhile(lambda later: not _acts(later), messages[number : number + len(commands)]))
        for at, command in enumerate(commands):
            id = f"{name}:{number}" + (f".{at + 1}" if commands[1:] else "")
            call = shell_call(id, f"message {number}", command)
            yield from session.records(_answered(call, answers[min(at, len(answers) - 1)]) if answers else call)


def _acts(message: object) -> bool:
    return text(message, "role") == "assistant" or bool(objects(message, "extra", "actions"))


def _commands(message: object) -> list[str]:
    if field(message, "extra", "actions") is not None:
        return [text(action, "command") for action in objects(message, "extra", "actions")]
    fenced = _FENCE.findall(prose(field(message, "content")))
    return fenced if len(fenced) == 1 else []  # the agent runs nothing unless there is exactly one


def _answered(call: ToolCall, answer: object) -> ToolCall:
    output = text(answer, "extra", "raw_output") or prose(field(answer, "content"))
    ending: Ending | None = ending_of(field(answer, "extra", "returncode"))
    if text(answer, "extra", "exception_info") == "action was not executed":
        # The interactive agent also says this of the command that ended the run.
        ending = "unlogged" if _SUBMITS.search(call.shown) else "refused"
    elif text(answer, "extra", "interrupt_type") == "FormatError":
        ending = "refused"
    elif text(answer, "role") == "exit" and text(answer, "extra", "exit_status") != "Submitted":
        ending = "unlogged"
    elif ending is None and re.match(r"The last command <command>.*timed out|Interrupted by user", output, re.DOTALL):
        ending = "failed"
    return answered(call, output, ending)
