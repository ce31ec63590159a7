"""A mini-swe-agent trajectory: an object with `messages`, or in the first releases a bare list of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise, takewhile
from typing import Any

from evoundo.audit.readers.foreign.calls import Ending, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import field, moment, objects, prose, stem, text
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.tools import UNLOGGED_CALL, answered, ending_of, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_FENCE = re.compile(r"```(?:mswea_bash_command|bash)[ \t\r]*\n(.*?)\n```", re.DOTALL)
_SUBMITS = re.compile("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
_OBSERVATION = re.compile(r"\s*(<exception>.*?</exception>\s*)?<returncode>-?\d+</returncode>", re.DOTALL)


def detect(log: Log) -> bool:
    """Any chat may hold a shell block. Only this agent's stamp, or its answer to one, shows that blocks were run."""
    if any(text(data, "trajectory_format").startswith("mini-swe-agent") for data in log.head):
        return True
    messages = [message for data in log.head for message in objects(data, "messages") or [data]]
    if any(message.get("tool_calls") and not objects(message, "extra", "actions") for message in messages):
        return False  # calls that this reader would miss
    return any(
        _acts(message) and _commands(message) and _is_observation(answer) for message, answer in pairwise(messages)
    )


def _is_observation(message: object) -> bool:
    is_tagged = _OBSERVATION.match(prose(field(message, "content")))
    return bool(is_tagged) or field(message, "extra", "returncode") is not None


def transcripts(log: Log) -> Iterator[Transcript]:
    name = stem(log.name)
    messages, unreadable = [], []
    for value in log.values():
        if value.problem:
            unreadable.append(Record.unreadable(log.name, value.line, value.problem))
        elif field(value.data, "messages") is None:
            messages.append(value.data)
        else:
            session = text(value.data, "instance_id") or name
            root = text(value.data, "info", "config", "environment", "cwd")
            yield Transcript("mini-swe-agent", session, root, _calls(session, objects(value.data, "messages")))
    yield Transcript("mini-swe-agent", name, "", chain(_calls(name, messages), unreadable))


def fenced_commands(answer: str) -> list[str]:
    fenced = _FENCE.findall(answer)
    return fenced if len(fenced) == 1 else []  # the agent runs nothing unless there is exactly one


def _calls(name: str, messages: list[Any]) -> Iterator[ToolCall]:
    """Each command runs in a new shell, so no `cd` lasts."""
    for number, message in enumerate(messages, 1):
        if not _acts(message):
            continue
        origin, commands = f"message {number}", _commands(message)
        answers = list(takewhile(lambda later: not _acts(later), messages[number : number + len(commands)]))
        if not commands and any(map(_is_observation, messages[number : number + 1])):
            yield tool_call(f"{name}:{number}", origin, UNLOGGED_CALL, prose(message.get("content")))
        for at, command in enumerate(commands):
            id = f"{name}:{number}" + (f".{at + 1}" if commands[1:] else "")
            call = replace(shell_call(id, origin, command), time=moment(field(message, "extra", "timestamp")))
            yield _answered(call, answers[min(at, len(answers) - 1)]) if answers else call


def _acts(message: object) -> bool:
    return text(message, "role") == "assistant" or bool(objects(message, "extra", "actions"))


def _commands(message: object) -> list[str]:
    if field(message, "extra", "actions") is not None:
        return [text(action, "command") for action in objects(message, "extra", "actions")]
    return [] if field(message, "tool_calls") else fenced_commands(prose(field(message, "content")))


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
    call = answered(call, output, ending)
    if field(answer, "extra", "raw_output") is not None:
        return replace(call, output=text(answer, "extra", "raw_output"))
    bare = re.fullmatch(r"\s*<returncode>.*?<output>\n(.*)</output>\s*", output, re.DOTALL)
    return replace(call, output=bare[1] if bare else output, is_cut=not bare)
