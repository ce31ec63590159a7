"""A trajectory in the Agent Trajectory Interchange Format, which Harbor writes for many agents."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign import file_editor
from evoundo.audit.readers.foreign.agents.mini_swe_agent import fenced_commands
from evoundo.audit.readers.foreign.agents.swe_agent import SweAgentShell
from evoundo.audit.readers.foreign.calls import Pause, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import embedded, field, moment, objects, prose, stem, text
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.shell.syntax import Script
from evoundo.audit.readers.foreign.tools import UNLOGGED_CALL, UNSEEN_SUBAGENT, answered, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_XML_KEYS = re.compile(r"<keystrokes\b[^>]*>(.*?)</keystrokes>", re.DOTALL)
_SPECIAL_KEY = re.compile(r"(?!\n\Z)(C-.|Escape|Up|Down|Left|Right|Tab)?\s*")
_LASTING_SHELLS = ("execute_bash", "terminal", "Bash")


def detect(log: Log) -> bool:
    return any(text(data, "schema_version").startswith("ATIF") for data in log.head)


def transcripts(log: Log) -> Iterator[Transcript]:
    name = stem(log.name)
    for value in log.values():
        if isinstance(field(value.data, "steps"), list):
            yield from _with_subagents(name, value.data)
        else:
            problem = value.problem or "this trajectory has no list of steps"
            yield Transcript("", name, "", [Record.unreadable(log.name, value.line, problem)])


def _with_subagents(name: str, trajectory: dict[str, Any]) -> Iterator[Transcript]:
    agent = text(trajectory, "agent", "name")
    yield Transcript(agent, text(trajectory, "session_id") or name, "", _events(name, agent, trajectory))
    for number, inner in enumerate(objects(trajectory, "subagent_trajectories"), 1):
        yield from _with_subagents(f"{name}/{text(inner, 'trajectory_id') or number}", inner)


def _events(name: str, agent: str, trajectory: dict[str, Any]) -> Iterator[ToolCall | Pause]:
    folder, shell = "", SweAgentShell()
    for number, step in enumerate(objects(trajectory, "steps"), 1):
        if (source := text(step, "source").strip().lower()) == "user":
            yield Pause(prose(step.get("message")))
        # A continued trajectory starts with copies of steps that another file holds.
        if source not in ("user", "system") and not step.get("is_copied_context"):
            for call, typed in _calls(f"{name}:{number}", f"step {number}", step, agent, shell):
                # Each agent puts its own words around a command's output, and a terminal shows only a screenful.
                time = moment(step.get("timestamp"))
                yield replace(call, folder=posixpath.join(folder, call.folder), time=time, is_cut=True)
                if typed and call.ending == "done":
                    folder = posixpath.join(folder, Script(typed).folder)


def _calls(
    id: str, origin: str, step: dict[str, Any], agent: str, shell: SweAgentShell
) -> Iterator[tuple[ToolCall, str]]:
    """Each call, and what it typed into a shell that keeps its folder."""
    results, tools = objects(step, "observation", "results"), objects(step, "tool_calls")
    others = [tool for tool in tools if field(tool, "arguments", "keystrokes") is None]
    message, thought = prose(step.get("message")), text(step, "reasoning_content")
    # Keystrokes go to one terminal, where a command may span several of them.
    keys = [text(tool, "arguments", "keystrokes") for tool in tools] or _keys_in(message)
    if typed := "".join("\n" if key == "Enter" else key for key in keys if not _SPECIAL_KEY.fullmatch(key)):
        yield _answered(shell_call(id, origin, typed), results), typed
    elif not tools and agent == "mini-swe-agent" and (commands := fenced_commands(message or thought)):
        yield from ((_answered(shell_call(id, origin, command), results), "") for command in commands)
    elif not tools and _output(results).strip() and not re.search(r'"commands"|<commands>', message):
        yield _answered(tool_call(id, origin, UNLOGGED_CALL, message), results), ""
    for number, tool in enumerate(others, 1):
        name, arguments = text(tool, "function_name"), tool.get("arguments")
        own_id = f"{id}.{number}" if typed or others[1:] else id
        own = [result for result in results if result.get("source_call_id") == tool.get("tool_call_id")]
        unnamed = [result for result in results if not result.get("source_call_id")]
        own = own or (unnamed[number - 1 : number] if len(unnamed) == len(others) else unnamed)
        if name == "swe_agent_action":  # Harbor leaves out an empty observation
            call = shell.call(own_id, origin, text(arguments, "raw_action"), _output(own))
        elif name in file_editor.NAMES:
            call = file_editor.editor_call(own_id, origin, embedded(arguments), _output(own) if own else None)
        else:
            call = _answered(tool_call(own_id, origin, name, arguments), own)
        if any(one.get("trajectory_id") for result in own for one in objects(result, "subagent_trajectory_ref")):
            call = replace(call, acts=tuple(act for act in call.acts if act != UNSEEN_SUBAGENT))  # it is in this file
        yield call, call.command if name in (*_LASTING_SHELLS, "swe_agent_action") else ""


def _keys_in(message: str) -> list[str]:
    """Terminus answers in JSON or XML, at times with prose around it."""
    answer = embedded(message[message.find("{") : message.rfind("}") + 1])
    return [text(command, "keystrokes") for command in objects(answer, "commands")] or _XML_KEYS.findall(message)


def _output(results: list[dict[str, Any]]) -> str:
    return "\n".join(prose(result.get("content")) for result in results)


def _answered(call: ToolCall, results: list[dict[str, Any]]) -> ToolCall:
    output, is_error = _output(results), any(field(result, "extra", "tool_result_is_error") for result in results)
    has_failed = is_error or "[error] tool reported failure" in output or embedded(output).get("returncode")
    return answered(call, output, "failed" if has_failed else None) if results else call
