"""A Codex rollout. A call is logged as the model made it, and in newer releases also as an event that says more."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import dropwhile
from typing import Any, NamedTuple

from evoundo.audit.readers.foreign import envelope
from evoundo.audit.readers.foreign.calls import Act, Ending, ToolCall
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, prose, strings, text
from evoundo.audit.readers.foreign.session import Session
from evoundo.audit.readers.foreign.tools import answered, ending_of, patch_call, script_of, shell_call, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_LINES = ("session_meta", "turn_context", "response_item", "event_msg")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_ENDINGS: dict[str, Ending] = {"declined": "refused", "failed": "failed"}


class _Snapshot(NamedTuple):
    """Taken as a turn starts. A file that is untracked in the next one only did not exist at this one."""

    commit: str
    untracked: frozenset[str]


def detect(log: Log) -> bool:
    return any(
        (line.get("type") in _LINES and "payload" in line)
        or line.get("record_type") == "state"  # the first releases put no envelope around an item
        or (line.get("type") in _CALLS and "call_id" in line)
        for line in log.head
    )


def read(log: Log) -> Iterator[Record]:
    session = Session(next(filter(None, (text(line, "payload", "cwd") for line in log.head)), ""))
    held: list[ToolCall | Record | None] = []  # until the next snapshot shows which files were new
    last = None
    for item in _items(log):
        if isinstance(item, _Snapshot):
            if last and item.commit == last.commit:
                session.known.absent.update(map(session.path, item.untracked - last.untracked))
            yield from _records(session, [*dropwhile(lambda one: one is None, held), None])
            held, last = [], item
        elif last:
            held.append(item)
        else:
            yield from _records(session, [item])
    yield from _records(session, held)


def _records(session: Session, items: list[ToolCall | Record | None]) -> Iterator[Record]:
    for item in items:
        if isinstance(item, ToolCall):
            yield from session.records(item)
        else:
            session.known.doubt()
            yield from [item] if item else []


def _items(log: Log) -> Iterator[ToolCall | Record | _Snapshot | None]:
    """Calls as they end, lines that cannot be read, snapshots, and None where the user had a turn."""
    waiting: dict[str, ToolCall] = {}
    ended: set[str] = set()
    folder = ""
    for value in log.values():
        if value.problem:
            yield Record.unreadable(log.name, value.line, value.problem)
        item = field(value.data, "payload", "item") or field(value.data, "payload") or value.data
        kind, origin = text(item, "type"), f"line {value.line}"
        id = first_text(item, "call_id", "id") or origin
        if text(value.data, "type") in ("session_meta", "turn_context"):
            folder = text(item, "cwd") or folder
        elif kind == "ghost_snapshot":
            ghost = item.get("ghost_commit")
            yield _Snapshot(text(ghost, "parent"), frozenset(strings(ghost, "preexisting_untracked_files")))
        elif kind == "message" and text(item, "role") == "user":
            yield None
        elif id in ended:
            continue
        elif kind in _CALLS:
            given = item.get("arguments") or item.get("input") or item.get("action")
            waiting[id] = tool_call(id, origin, text(item, "name") or kind.removesuffix("_call"), given, folder)
        elif kind.removesuffix("_output") in _CALLS and id in waiting:
            ended.add(id)
            yield _with_output(waiting.pop(id), item.get("output"))
        elif kind in _EVENTS and (call := _EVENTS[kind](id, origin, item, folder)):
            ended.add(id)
            failed = field(item, "success") is False or field(item, "result", "Err") is not None
            ending = _ENDINGS.get(text(item, "status")) or ending_of(item.get("exit_code", int(failed))) or "done"
            origin = waiting.pop(id, call).origin
            yield replace(call, origin=origin, ending=ending, output=text(item, "aggregated_output"))
    yield from waiting.values()


def _with_output(call: ToolCall, output: object) -> ToolCall:
    wrapped = embedded(output)
    if ending := ending_of(field(wrapped, "metadata", "exit_code")):
        return answered(call, text(wrapped, "output"), ending)
    return answered(call, text(output, "content") or prose(output))


def _patch(id: str, origin: str, event: dict[str, Any], folder: str) -> ToolCall | None:
    acts: list[Act] = []
    shown = ""
    for path, change in embedded(event.get("changes")).items():
        kind, content = text(change, "type"), first_text(change, "content")
        if kind == "add":
            acts.append(Act("write", path, new=content, exact=True))
        elif kind == "delete":
            acts.append(Act("delete", path, old=content, exact=True))
        else:
            acts += envelope.update(path, text(change, "unified_diff"), text(change, "move_path"))
        lines = "".join(f"{'+' if kind == 'add' else '-'}{line}\n" for line in (content or "").splitlines())
        shown += f"*** {kind} {path}\n{lines}{text(change, 'unified_diff')}"
    return patch_call(id, origin, acts, shown, folder) if acts else None


def _command(id: str, origin: str, event: dict[str, Any], folder: str) -> ToolCall | None:
    command = text(event, "command") or script_of(strings(event, "command"))
    return shell_call(id, origin, command, text(event, "cwd").removeprefix("file://") or folder) if command else None


def _mcp(id: str, origin: str, event: dict[str, Any], folder: str) -> ToolCall:
    tool = event.get("invocation") or event
    name = f"{text(tool, 'server')}.{text(tool, 'tool')}"
    acts = () if event.get("read_only_hint") or event.get("readOnlyHint") else (Act("run", name),)
    return ToolCall(id, origin, name, acts, json.dumps(field(tool, "arguments"), indent=2, ensure_ascii=False))


_EVENTS: dict[str, Callable[[str, str, dict[str, Any], str], ToolCall | None]] = {
    "patch_apply_end": _patch,
    "FileChange": _patch,
    "exec_command_end": _command,
    "CommandExecution": _command,
    "mcp_tool_call_end": _mcp,
    "McpToolCall": _mcp,
}
