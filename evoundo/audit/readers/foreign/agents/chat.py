"""A conversation as a model's API has it: OpenAI's messages or response items, or Anthropic's blocks.

Only a tool call is an act. What the assistant merely says, a shell block included, is none.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from evoundo.audit.readers.foreign.calls import Pause, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import embedded, field, moment, objects, prose, text
from evoundo.audit.readers.foreign.tools import answered, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

Message = tuple[str, dict[str, Any]]  # where it stands in its log, and its fields
_CALL_TYPES = ("tool_use", "function_call")
_UNREAD = "a call that cannot be read"
_ANY_CALL = re.compile(r"(?i).*(tool|function).?(use|call)s?")


@dataclass(slots=True)
class Exchange:
    """A call with its result."""

    id: str
    origin: str
    name: str
    arguments: dict[str, Any]
    time: datetime | None = None
    turn: str | None = None  # what the user said since the call before
    result: str | None = None
    session: str = ""


def detect(log: Log) -> bool:
    return any(one.name != _UNREAD for one in first_calls(log))


def first_calls(log: Log) -> list[Exchange]:
    """For a detector. A record of EvoUndo's own format may have a conversation among its other fields."""
    chats = (objects(data, "messages") or [data] for data in log.head if "before" not in data)
    return exchanges(("", message) for messages in chats for message in messages)


def has_other_calls(message: object, *known: str) -> bool:
    """Whether a message holds a call under another key, or in a block of another type, than a reader knows."""
    blocks = [*objects(message, "content"), *objects(message, "parts")]
    names = [key for part in (embedded(message), *blocks) for key, value in part.items() if value]
    names += [text(block, "type") for block in blocks]
    return any(_ANY_CALL.fullmatch(name) and name not in known for name in names)


def transcripts(log: Log) -> Iterator[Transcript]:
    """The log does not say which agent wrote it, so its tools are known only by their names."""
    loose: list[Message] = []
    for value in log.values():
        if whole := objects(value.data, "messages"):
            yield _transcript((f"line {value.line}, message {n}", message) for n, message in enumerate(whole, 1))
        elif isinstance(value.data, dict):
            loose.append((f"line {value.line}", value.data))
        else:
            yield Transcript("", "", "", [Record.unreadable(log.name, value.line, value.problem or "it is no message")])
    yield _transcript(loose)


def _transcript(messages: Iterable[Message]) -> Transcript:
    events: list[ToolCall | Pause] = []
    for one in exchanges(messages):
        call = tool_call(one.id, one.origin, one.name, one.arguments)
        events += [] if one.turn is None else [Pause(one.turn)]
        events.append(replace(call if one.result is None else answered(call, one.result), time=one.time))
    return Transcript("", "", "", events)


def _calls_in(message: dict[str, Any]) -> list[dict[str, Any]]:
    blocks = [block for block in (message, *objects(message, "content")) if text(block, "type") in _CALL_TYPES]
    listed = embedded(f'{{"tool_calls": {stored}}}') if (stored := text(message, "tool_calls")) else message
    calls = [*objects(listed, "tool_calls"), *filter(None, [embedded(message.get("function_call"))]), *blocks]
    is_unread = not listed or has_other_calls(message, "tool_calls", "server_tool_use", *_CALL_TYPES)
    return [*calls, {"name": _UNREAD}] if is_unread and "role" in message else calls


def exchanges(messages: Iterable[Message]) -> list[Exchange]:
    found: list[Exchange] = []
    waiting: list[tuple[set[str], Exchange]] = []
    turn = None
    for origin, message in messages:
        results = list(_results_in(message))
        for id, result in results:
            # Some providers give no ids, or one id to all calls. Then results come in the order of their calls.
            if asked := next((one for ids, one in waiting if one.result is None and (id in ids or not id)), None):
                asked.result = result
        if message.get("role") == "user" and not results:
            turn = "\n".join(filter(None, [turn, prose(message.get("content"))]))
        if calls := _calls_in(message):
            waiting = waiting if text(message, "type") == "function_call" else []  # such items come one at a time
        for call in calls:
            asks, ids = embedded(call.get("function")) or call, [text(call, "call_id"), text(call, "id")]
            given = asks.get("arguments", asks.get("input"))
            arguments = embedded(given) or ({} if given in (None, "", "{}", {}) else {"input": given})
            id = ids[0] or ids[1] or origin
            found.append(Exchange(id, origin, text(asks, "name"), arguments, moment(message.get("timestamp")), turn))
            waiting.append(({*ids, *ids[1].split("|")}, found[-1]))
            turn = None
    return found


def _results_in(message: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if message.get("role") in ("tool", "function"):
        yield text(message, "tool_call_id"), _as_text(message.get("content"))
    elif message.get("type") == "function_call_output":
        yield text(message, "call_id"), _as_text(message.get("output"))
    for block in objects(message, "content"):
        if block.get("type") == "tool_result":
            yield text(block, "tool_use_id"), _as_text(block.get("content"))


def _as_text(content: object) -> str:
    return json.dumps(content) if isinstance(content, dict) and not field(content, "type") else prose(content)
