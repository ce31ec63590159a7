"""One OpenClaw session's messages, from every form that it is kept in, and the calls that they hold."""

from __future__ import annotations

import heapq
import json
import re
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from evoundo.audit.readers.foreign.agents.chat import has_other_calls
from evoundo.audit.readers.foreign.agents.openclaw_tools import NESTED, OpenClawTools
from evoundo.audit.readers.foreign.agents.subagents import EARLIEST, Event
from evoundo.audit.readers.foreign.calls import ToolCall
from evoundo.audit.readers.foreign.fields import embedded, field, moment, objects, prose, text
from evoundo.audit.readers.values import Value
from evoundo.audit.record import Record

_CALL_BLOCKS = ("toolCall", "toolUse", "tool_use", "functionCall")
# An export puts variables for the start of paths. Here they become folders, so that a path is no pattern.
_EXPORTED_FOLDER = re.compile(r'("(?:path|file|file_path|cwd|workdir|workspaceDir)": ")\$(?=[A-Z_]+_DIR)')


class _Entry(NamedTuple):
    time: datetime
    origin: str
    message: dict[str, Any] | Event


def is_trajectory(entry: object) -> bool:
    return text(entry, "traceSchema") == "openclaw-trajectory"


class Conversation:
    def __init__(self, id: str, forms: Iterable[tuple[str, Iterable[Value]]]) -> None:
        """`forms` are the name and the lines of each file."""
        self.id, self.root = id, ""
        self._traced: list[_Entry] = []
        self._forms = [entries for name, lines in forms if (entries := list(self._entries(name, lines)))]
        # A trace holds the messages cut and masked, so they count only where the session itself is gone.
        is_kept = any(isinstance(entry.message, dict) for entries in self._forms for entry in entries)
        self._forms += [] if is_kept else [self._traced]

    def events(self, subagents: Container[str]) -> list[tuple[datetime, Event]]:
        """A call stands where its result came. One that went on in the background is given its end there, too."""
        tools, clock = OpenClawTools(subagents, self.root), EARLIEST
        times: list[datetime] = []
        for entry, block, result in _paired(self._once()):
            if block:
                time = None if entry.time == EARLIEST else entry.time
                tools.add(ToolCall(text(block, "id") or self.id, entry.origin, "", (), time=time), block, result)
            elif not isinstance(entry.message, dict):
                tools.events.append(entry.message)
            elif (role := entry.message.get("role")) in ("user", "bashExecution", "custom"):
                tools.hear(prose(entry.message.get("content")), is_turn=role != "custom")
            clock = max(clock, entry.time)
            times += [clock] * (len(tools.events) - len(times))
        return list(zip(times, tools.events, strict=True))

    def _once(self) -> Iterator[_Entry]:
        """Forms overlap, and a rewrite of a session appends its messages again under new ids."""
        seen = set()
        for entry in heapq.merge(*self._forms, key=lambda entry: entry.time):
            if isinstance(message := entry.message, dict) and message.get("timestamp"):
                calls = [message.get("toolCallId") or field(message, "details", "toolCallId")]
                calls += [block.get("id") for block in _call_blocks(message)]
                key = re.sub(r"[\W_]", "", f"{message.get('role')} {message['timestamp']} {calls}")
                if key in seen:
                    continue
                seen.add(key)
            yield entry

    def _entries(self, name: str, lines: Iterable[Value]) -> Iterator[_Entry]:
        time, unfinished = EARLIEST, None
        for line in lines:
            data = embedded(field(line.data, "row", "event_json")) or line.data  # as a cold archive wraps it
            time = moment(field(data, "timestamp") or field(data, "ts")) or time
            entry = _Entry(time, f"line {line.line}", embedded(field(data, "message")))
            if line.problem or has_other_calls(entry.message, *_CALL_BLOCKS) or text(data, "message", "role") == "tool":
                problem = line.problem or "OpenClaw does not write a call in this form"
                yield entry._replace(message=Record.unreadable(name, line.line, problem))
            elif is_trajectory(data):
                data = json.loads(_EXPORTED_FOLDER.sub(r"\1/", json.dumps(data)))
                self.id, self.root = text(data, "sessionId") or self.id, self.root or text(data, "workspaceDir")
                if data.get("type") in ("session.started", "model.completed"):
                    lost = Record.unreadable(name, line.line, "the trace lacks the end of this run")
                    self._traced += [unfinished] if unfinished and data["type"] == "session.started" else []
                    unfinished = entry._replace(message=lost) if data["type"] == "session.started" else None
                self._traced += (entry._replace(message=one) for one in _traced(name, line.line, data))
            elif field(data, "type") == "session":
                self.id, self.root = text(data, "id") or self.id, text(data, "cwd") or self.root
            elif field(data, "type") == "custom_message":
                yield entry._replace(message={**data, "role": "custom"})
            elif entry.message:
                yield entry
        self._traced += [unfinished] if unfinished else []


def _paired(entries: Iterable[_Entry]) -> Iterator[tuple[_Entry, dict[str, Any] | None, dict[str, Any] | None]]:
    """Each entry, and after it the call that it ends: where that was asked for, its block and its result."""
    waiting: list[tuple[_Entry, dict[str, Any]]] = []
    asked: set[str] = set()
    for entry in entries:
        yield entry, None, None
        message, inner = embedded(entry.message), embedded(field(entry.message, "details"))
        if message.get("role") == "assistant" and (blocks := _call_blocks(message)):
            yield from ((*one, None) for one in waiting)  # some models number their calls afresh in each turn
            waiting = [(entry, block) for block in blocks]
            asked.update(text(block, "id") for block in blocks)
        elif message.get("role") == "toolResult":
            id = text(message, "toolCallId")
            if found := next((one for one in waiting if text(one[1], "id") == id), None):
                waiting.remove(found)
                yield *found, message
            elif id not in asked and "synthetic" not in prose(message.get("content")):  # the call is cut off
                yield entry, {"id": id, "name": message.get("toolName")}, message
        # Of what a `tool_call` calls, its own result holds more.
        elif message.get("customType") == NESTED and all(block.get("name") != "tool_call" for _, block in waiting):
            block = {"id": inner.get("toolCallId"), "name": inner.get("toolName"), "input": inner.get("input")}
            yield entry, block | {"type": NESTED}, embedded(inner.get("result")) | {"isError": inner.get("isError")}
        elif message.get("role") == "bashExecution":  # the user typed it
            block = {"id": f"! {entry.origin}", "name": "exec", "input": {"command": message.get("command")}}
            yield entry, block, {"details": {"exitCode": message.get("exitCode")}}
    yield from ((*one, None) for one in waiting)


def _call_blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    """No call of an answer that broke off is run."""
    blocks = [] if message.get("stopReason") in ("aborted", "error") else objects(message, "content")
    return [block for block in blocks if block.get("type") in _CALL_BLOCKS]


def _traced(name: str, line: int, event: dict[str, Any]) -> Iterator[dict[str, Any] | Record]:
    """The messages that a trace holds: of an export one by one, and of a run all together at its end."""
    if message := embedded(field(event, "data", "message")):
        yield message
    elif event.get("type") == "model.completed":
        snapshot = field(event, "data", "messagesSnapshot")
        messages = objects(event, "data", "messagesSnapshot")
        yield from messages
        if not isinstance(snapshot, list) or any(message.get("truncated") for message in messages):
            yield Record.unreadable(name, line, "the trace leaves out messages of this run, and the session is gone")
