"""A trajectory in the Agent Trajectory Interchange Format, which Harbor writes for many agents."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import ToolCall
from evoundo.audit.readers.foreign.fields import embedded, field, objects, prose, text
from evoundo.audit.readers.foreign.session import Session
from evoundo.audit.readers.foreign.shell.syntax import Script
from evoundo.audit.readers.foreign.tools import answered, shell_call, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_XML_KEYS = re.compile(r"<keystrokes\b[^>]*>(.*?)</keystrokes>", re.DOTALL)
_SPECIAL_KEY = re.compile(r"(C-.|Escape|Up|Down|Left|Right|Tab)?\s*")
_LASTING_SHELLS = ("execute_bash", "terminal", "Bash")


def detect(log: Log) -> bool:
    return any(text(data, "schema_version").startswith("ATIF") for data in log.head)


def read(log: Log) -> Iterator[Record]:
    name = re.sub(r"\.jsonl?(\.gz)?$", "", log.name)
    for value in log.values():
        if isinstance(field(value.data, "steps"), list):
            yield from _records(name, value.data)
        else:
            yield Record.unreadable(log.name, value.line, value.problem or "this trajectory has no list of steps")


def _records(name: str, trajectory: dict[str, Any]) -> Iterator[Record]:
    session, folder = Session(), ""
    for number, step in enumerate(objects(trajectory, "steps"), 1):
        if (source := text(step, "source").strip().lower()) == "user":
            session.known.doubt()
        # A continued trajectory starts with copies of steps that another file holds.
        if source not in ("user", "system") and not step.get("is_copied_context"):
            for call, typed in _calls(f"{name}:{number}", f"step {number}", step):
                yield from session.records(replace(call, folder=posixpath.join(folder, call.folder)))
                if typed and call.ending == "done":
                    folder = posixpath.join(folder, Script(typed).folder)
    for number, inner in enumerate(objects(trajectory, "subagent_trajectories"), 1):
        yield from _records(f"{name}/{text(inner, 'trajectory_id') or number}", inner)


def _calls(id: str, origin: str, step: dict[str, Any]) -> Iterator[tuple[ToolCall, str]]:
    """Each call, and what it typed into a shell that keeps its folder."""
    results, tools = objects(step, "observation", "results"), objects(step, "tool_calls")
    others = [tool for tool in tools if field(tool, "arguments", "keystrokes") is None]
    # Keystrokes go to one terminal, where a command may span several of them.
    keys = [text(tool, "arguments", "keystrokes") for tool in tools] or _keys_in(prose(step.get("message")))
    if typed := "".join(
        "\n" if key == "Enter" else key for key in keys if not _SPECIAL_KEY.fullmatch(key) or key == "\n"
    ):
        yield _answered(shell_call(id, origin, typed), results), typed
    for number, tool in enumerate(others, 1):
        name, arguments = text(tool, "function_name"), tool.get("arguments")
        call = tool_call(f"{id}.{number}" if typed or others[1:] else id, origin, name, arguments)
        own = [result for result in results if result.get("source_call_id") == tool.get("tool_call_id")]
        unnamed = [result for result in results if not result.get("source_call_id")]
        own = own or (unnamed[number - 1 : number] if len(unnamed) == len(others) else unnamed)
        yield _answered(call, own), text(arguments, "command") if name in _LASTING_SHELLS else ""


def _keys_in(message: str) -> list[str]:
    """Terminus answers in JSON or XML, at times with prose around it."""
    answer = embedded(message[message.find("{") : message.rfind("}") + 1])
    return [text(command, "keystrokes") for command in objects(answer, "commands")] or _XML_KEYS.findall(message)


def _answered(call: ToolCall, results: list[dict[str, Any]]) -> ToolCall:
    return answered(call, "\n".join(prose(result.get("content")) for result in results)) if results else call
