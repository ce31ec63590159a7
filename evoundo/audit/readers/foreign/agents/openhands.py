"""The events of OpenHands, of 0.x or of its SDK: as a list, as a run's `history`, or in a folder with a file each."""

from __future__ import annotations

import ast
import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign import file_editor
from evoundo.audit.readers.foreign.calls import Act, Ending, Pause, ToolCall, Transcript, UnknownCause
from evoundo.audit.readers.foreign.code.python import cell_acts
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, moment, prose, stem, text
from evoundo.audit.readers.foreign.shell.call import shell_call
from evoundo.audit.readers.foreign.shell.syntax import Script
from evoundo.audit.readers.foreign.tools import UNSEEN_SUBAGENT, call_of, tool_call, typed_call
from evoundo.audit.readers.log import Log
from evoundo.audit.readers.values import Value
from evoundo.audit.record import Record

Fields = dict[str, Any]

_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")
_SHELLS = ("run", "terminal", "execute_bash", "bash")
_CHANGES_NOTHING = re.compile(
    r"message|system|start|initialize|null|think|finish|reject|pause|resume|stop|change_agent_state|recall|delegate|"
    r"condensation(_request)?|task_tracking|(add|modify)_task|browse|invoke_skill|"
    r"browser_(navigate|get_\w+|scroll|go_back|(list|switch|close)_tabs?)"
)
# What the code of a cell, or of the browser, may call and still only look.
_LOOKING_CALLS = re.compile(
    r"(\s*(open_file|goto_line|scroll(_up|_down)?|search_(dir|file)|find_file|goto|go_back|go_forward|noop|hover)"
    r"""\((?:'[^']*'|"[^"]*"|[^()'"])*\))+\s*"""
)


def detect(log: Log) -> bool:
    return any(_is_event(event) for data in log.head for event in _history(data) or [data])


def covers(log: Log) -> list[Path]:
    files = _event_files(log)
    return [*files, log.path.absolute().parent.with_name("event_cache")] if files else []


def transcripts(log: Log) -> Iterator[Transcript]:
    name = stem(log.name)
    if files := _event_files(log):
        folder = log.path.absolute().parent
        yield _transcript((folder.parent if folder.name == "events" else folder).name, _from_files(files))
        return
    loose: list[Fields | Record] = []
    for value in log.values():
        if (history := _history(value.data)) is not None:
            yield _transcript(text(value.data, "instance_id") or f"{name}/{value.line}", history)
        else:
            loose += _events_in(log.name, value)
    yield _transcript(name, loose)


def _is_event(data: object) -> bool:
    if not isinstance(data, dict):
        return False
    is_of_sdk = re.fullmatch(r"\w+Event", text(data, "kind")) and {"id", "source", "timestamp"} <= data.keys()
    is_action = text(data, "action") and "args" in data and ("message" in data or _runs(data))
    is_of_0x = is_action or (text(data, "observation") and "extras" in data)
    return bool(is_of_sdk or is_of_0x)


def _runs(event: Fields) -> bool:
    return text(event, "action") in ("run", "run_ipython") and bool(first_text(event.get("args"), "command", "code"))


def _history(data: object) -> list[Fields] | None:
    """The first releases list each action with its observation as a pair."""
    for key in ("history", "trajectory", "events", "items"):
        if isinstance(items := field(data, key), list):
            events = (event for item in items for event in (item if isinstance(item, list) else [item]))
            return [event for event in events if isinstance(event, dict)]
    return None


def _event_files(log: Log) -> list[Path]:
    if not _EVENT_FILE.fullmatch(log.path.name) or len(log.head) != 1 or not _is_event(log.head[0]):
        return []
    numbered = ((_EVENT_FILE.fullmatch(file.name), file) for file in log.path.parent.iterdir() if file.is_file())
    return [file for _, file in sorted((int(match[1]), file) for match, file in numbered if match)]


def _from_files(files: list[Path]) -> Iterator[Fields | Record]:
    for file in files:
        with closing(Log(file)) as log:
            for value in log.values():
                problem = value.problem or "this is no event of OpenHands" * (not _is_event(value.data))
                yield from _events_in(file.name, replace(value, problem=problem))


def _events_in(name: str, value: Value) -> Iterator[Fields | Record]:
    if value.problem:
        yield Record.unreadable(name, value.line, value.problem)
    yield from _history({"events": [value.data]}) or []


def _transcript(session: str, given: Iterable[Fields | Record]) -> Transcript:
    """The shell keeps its folder, and says after each command where it stands."""
    events = list(given)
    answers = _answers(events)
    calls: list[ToolCall | Pause | Record] = []
    root, folder, is_first = "", "", True
    for at, event in enumerate(events):
        if isinstance(event, Record):
            calls.append(event)
        elif event.get("source") == "user" and not _runs(event):
            calls += [Pause(text(event, "message") or prose(field(event, "llm_message", "content") or ""))]
        elif event.get("action") or event.get("kind") == "ACPToolCallEvent":
            number = event.get("id") if isinstance(event.get("id"), int) else at
            call = _call(f"{session}:{number}", f"event {number}", event, answers.get(at))
            calls.append(replace(call, folder=folder, time=moment(event.get("timestamp"))))
            if call.command and call.ending != "refused":
                moved, now = Script(call.command).folder, text(_result(answers.get(at)), "metadata", "working_dir")
                root, is_first = now if is_first and not moved else root, False
                folder = now or (posixpath.join(folder, moved) if call.ending == "done" else folder)
    return Transcript("openhands", session, root, calls)


def _answers(events: list[Fields | Record]) -> dict[int, Fields]:
    """By the place of the action. Where none is named, it is the one just before."""
    answers: dict[int, Fields] = {}
    places: dict[str, int] = {}
    for at, event in enumerate(events):
        if isinstance(event, Record) or event.get("observation") in ("null", "agent_state_changed"):
            continue
        if "action" in event:
            places |= {str(event[key]): at for key in ("id", "tool_call_id") if key in event}
        elif "observation" in event or "tool_call_id" in event:
            cause = next((event[key] for key in ("cause", "action_id", "tool_call_id") if event.get(key)), None)
            answers.setdefault(places.get(str(cause), at - 1), event)
    return answers


def _result(answer: Fields | None) -> Fields:
    return embedded(field(answer, "extras")) or embedded(field(answer, "observation"))


def _call(id: str, origin: str, event: Fields, answer: Fields | None) -> ToolCall:
    name = text(event, "tool_name") or text(event, "action") or f"ACP: {text(event, 'title')}"
    arguments, result = embedded(event.get("args")) or embedded(event.get("action")), _result(answer)
    said = field(answer, "content") or result.get("content") or first_text(result, "output", "message")
    output = first_text(result, "formatted_output_and_error") or prose(said or "")
    ending = _ending(event, answer, result)
    name, arguments = _as_editor(name, arguments)
    if name in _SHELLS:
        return _command(id, origin, arguments, result, output, ending)
    code = text(arguments, "code") or text(arguments, "browser_actions")
    if name in file_editor.NAMES:
        call = file_editor.editor_call(id, origin, arguments, None if answer is None else output)
        ending = call.ending if ending == "done" else ending
    elif name == "delegate" and "args" not in event:  # the SDK gives a subagent a log of its own
        call = call_of(id, origin, name, [UNSEEN_SUBAGENT], arguments, "")
    elif _CHANGES_NOTHING.fullmatch(name) or _LOOKING_CALLS.fullmatch(code):
        call = ToolCall(id, origin, name, ())
    elif name == "run_ipython":
        title = "IPython: " + code.strip().partition("\n")[0]
        call = ToolCall(id, origin, title, tuple(cell_acts(code)), code, is_atomic=False)
        ending = "failed" if "Traceback (most recent call last)" in output else ending
    elif name.startswith("browse"):
        call = call_of(id, origin, name, [Act("run", "browser", note=UnknownCause.BROWSER)], arguments, "")
    elif name == "call_tool_mcp":
        call = tool_call(id, origin, f"mcp__{text(arguments, 'name')}", arguments.get("arguments"))
    elif name in ("read", "write", "edit") and "args" in event:
        act = _plain(name, arguments, output)
        call = call_of(id, origin, f"{name} {act.target}", [act], arguments, "")
    else:
        call = tool_call(id, origin, name, arguments)
    if ending == "done" and (whole := _whole_change(arguments, result)):
        call = replace(call, acts=(whole,))
    return replace(call, output=output, ending=ending)


def _ending(event: Fields, answer: Fields | None, result: Fields) -> Ending:
    if answer is None:
        is_held = text(event, "args", "confirmation_state") in ("awaiting_confirmation", "rejected")
        return "refused" if is_held else "unlogged"
    if answer.get("observation") == "user_rejected" or "rejection_reason" in answer:
        return "refused"
    has_failed = answer.get("observation") == "error" or answer.get("error") or result.get("error")
    return "failed" if has_failed or result.get("is_error") else "done"


def _as_editor(name: str, arguments: Fields) -> tuple[str, Fields]:
    """Some releases of 0.x run the editor as a line of Python, and later ones log it as `read` and `edit`."""
    code = text(arguments, "translated_ipython_code") or text(arguments, "code")
    if inner := re.fullmatch(r"print\(file_editor\(\*\*(.*)\)\)", code, re.DOTALL):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return "file_editor", embedded(ast.literal_eval(inner[1]))
    if arguments.get("impl_source") == "oh_aci":
        return "file_editor", {**arguments, "command": arguments.get("command") or {"read": "view"}.get(name)}
    return name, arguments


def _command(id: str, origin: str, arguments: Fields, result: Fields, output: str, ending: Ending) -> ToolCall:
    command, metadata = text(arguments, "command"), embedded(result.get("metadata"))
    if str(arguments.get("is_input")).lower() == "true" or re.fullmatch(r"(C-.|ctrl\+c)?", command):
        return replace(typed_call(id, origin, command), ending=ending)
    if "is NOT executed" in text(metadata, "suffix") or output.startswith("ERROR: Cannot execute multiple commands"):
        ending = "refused"
    elif ending == "done" and (status := metadata.get("exit_code", result.get("exit_code"))):
        ending = "unlogged" if status == -1 else "failed"  # it is still running
    # Without metadata, the output ends with the prompt.
    is_cut = not metadata or bool(metadata.get("prefix") or re.search("Observation truncated|secret-hidden", output))
    return replace(shell_call(id, origin, command), output=output, ending=ending, is_cut=is_cut)


def _plain(name: str, arguments: Fields, output: str) -> Act:
    path = text(arguments, "path")
    is_whole = not arguments.get("start") and arguments.get("end", -1) == -1
    if name == "read":
        is_text = not re.search(r"\Adata:|Observation truncated", output)
        return Act("read", path, old=output if is_whole and is_text else None)
    if name == "write" and is_whole:
        return Act("write", path, new=text(arguments, "content") + "\n", exact=True)
    return Act("edit", path)


def _whole_change(arguments: Fields, result: Fields) -> Act | None:
    """From 0.24 on, these fields of 0.x hold only the replaced text, with `prev_exist` false whatever was there."""
    path = first_text(result, "path", "file_path") or text(arguments, "path")
    old, new = first_text(result, "old_content"), first_text(result, "new_content")
    if new is None or "<secret-hidden>" in f"{old}{new}":
        return None
    if result.get("prev_exist") is True or result.get("is_new_file") is False:
        return None if old is None else Act("overwrite", path, old=old, new=new, exact=True)
    is_new = not old and arguments.get("command") in (None, "", "create") and {"prev_exist", "is_new_file"} & {*result}
    return Act("create", path, new=new, exact=True) if is_new else None
