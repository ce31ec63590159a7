"""A Codex rollout. A call is logged as the model made it, and in newer releases also as an event that says more."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign.agents.codex_calls import EVENTS, CodexCall, CodexTurn, command_of
from evoundo.audit.readers.foreign.agents.codex_script import ExecScript, NestedCall, OutputOf
from evoundo.audit.readers.foreign.agents.repeats import Repeats
from evoundo.audit.readers.foreign.agents.subagents import EARLIEST, Event, Head, in_order, logs_by
from evoundo.audit.readers.foreign.calls import Act, Pause, ToolCall, Transcript
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, moment, prose, strings, text
from evoundo.audit.readers.foreign.places import nearest
from evoundo.audit.readers.foreign.tools import UNSEEN_SUBAGENT
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_LINES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted", "world_state")
_CALLS = ("function_call", "custom_tool_call", "local_shell_call")
_SCRIPT = re.compile(r"Script (?P<state>\w+)(?: with cell ID (?P<cell>\S+))?.*\n(?:Wall time.*\n)?Output:\n?")
_TYPED = re.compile(r"<user_shell_command>\n<command>\n(.*?)\n</command>\n<result>\n(.*)\n</result>", re.DOTALL)
_THROWN_BY = {"patch": r"(?s).{0,29}apply_patch", "command": r"exec.command|Exit code"}
_DAYS = 31  # after a session's start, in which its subagents are looked for


def detect(log: Log) -> bool:
    return any(
        (line.get("type") in _LINES and "payload" in line)
        or line.get("record_type") == "state"  # the first releases put no envelope around an item
        or (line.get("type") == "thread.started" and "thread_id" in line)  # what `codex exec --json` prints
        or (line.get("type") in _CALLS and "call_id" in line)
        for line in log.head
    )


def covers(log: Log) -> list[Path]:
    return list(_subagent_logs(log))


def transcripts(log: Log) -> Iterator[Transcript]:
    repeats = Repeats()  # a subagent repeats the calls of its parent
    readers = [RolloutReader(log, repeats)]
    for path in _subagent_logs(log):
        with closing(Log(path)) as subagent:
            readers.append(RolloutReader(subagent, repeats, parent=readers[0].session))
    found = {reader.session for reader in readers}
    events = in_order(event for reader in readers for event in reader.events(found))
    yield Transcript("codex", readers[0].session, readers[0].root, events)


def _meta(head: Head) -> dict[str, Any]:
    return embedded(head[0].get("payload") or head[0]) if head else {}


def _parent(head: Head) -> str:
    meta = _meta(head)
    return text(meta, "parent_thread_id") or text(meta, "source", "subagent", "thread_spawn", "parent_thread_id")


def _subagent_logs(log: Log) -> dict[Path, None]:
    """And theirs in turn. Each lies in the folder of the day on which it started."""
    if not log.path.is_file():
        return {}
    folders = [own := log.path.absolute().parent]
    with suppress(ValueError, OverflowError):
        start = date.fromisoformat("-".join(own.parts[-3:]))
        folders += [own.parents[2] / f"{start + timedelta(later):%Y/%m/%d}" for later in range(1, _DAYS)]
    children = [logs_by(folder, "rollout-*", _parent) for folder in folders]
    found: dict[Path, None] = {}
    for session in (sessions := [text(_meta(log.head), "id")]):  # it grows
        for path in (path for by_parent in children for path in by_parent.get(session, ())):
            if path not in found and path != log.path.absolute():
                found[path] = None
                with closing(Log(path)) as child:
                    sessions.append(text(_meta(child.head), "id"))
    return found


@dataclass(slots=True)
class _Cell:
    """One run of `exec`."""

    script: ExecScript
    calls: dict[NestedCall, CodexCall]
    printed: list[str]
    has_ended: bool = False


class RolloutReader:
    def __init__(self, log: Log, repeats: Repeats, parent: str = "") -> None:
        meta = _meta(log.head)
        self.session, self.root = first_text(meta, "id", "thread_id") or "", ""
        self._parent, self._repeats, self._file = parent, repeats, str(log.path)
        self._turn, self._clock = CodexTurn(), moment(meta.get("timestamp")) or EARLIEST
        self._events: list[tuple[datetime, Event | CodexCall]] = []
        self._calls: dict[str, CodexCall] = {}
        self._cells: dict[str, _Cell] = {}  # by the id of a call, and by the id that `wait` takes
        self._scripts: list[_Cell] = []
        self._logged: set[str] = set()  # the kinds of a script's calls for which this release logs an event
        self._spawned: dict[str, str] = {}  # the session that each call started
        self._asked_for_more = False  # than its sandbox allows
        self._snapshot: tuple[int, dict[str, Any]] | None = None
        for value in log.values():
            if value.problem:
                self._events.append((self._clock, Record.unreadable(log.name, value.line, value.problem)))
            elif isinstance(value.data, dict):
                self._clock = max(self._clock, moment(value.data.get("timestamp")) or EARLIEST)
                self._line(value.data, f"{log.name}, " * bool(parent) + f"line {value.line}")

    def events(self, sessions_found: set[str]) -> Iterator[tuple[datetime, Event]]:
        for time, event in self._events:
            if not isinstance(event, CodexCall):
                yield time, event
                continue
            call = event.translated()
            if event.name.endswith("spawn_agent") and (event.id in self._spawned or event.ending == "unlogged"):
                call = replace(call, acts=() if self._spawned.get(event.id) in sessions_found else (UNSEEN_SUBAGENT,))
            yield time, replace(call, session=f"{self._parent}/{self.session}" * bool(self._parent))

    def _add(self, id: str, origin: str, name: str, given: object) -> CodexCall:
        if name == "request_permissions":
            self._asked_for_more, self._turn = True, self._turn._replace(is_read_only=False)
        call = CodexCall(id, origin, self._clock if self._clock > EARLIEST else None, self._turn, name, given)
        self._events.append((self._clock, call))
        return call

    def _is_new(self, id: str, origin: str, *asked: object) -> bool:
        return self._repeats.is_new(id, asked, self._file, self._clock if self._clock > EARLIEST else origin)

    def _line(self, line: dict[str, Any], origin: str) -> None:
        item = embedded(field(line, "payload", "item") or line.get("payload") or line.get("item") or line)
        kind, id = text(item, "type"), first_text(item, "call_id", "id") or origin
        if line.get("type") in ("session_meta", "turn_context"):
            self._context(item)
        elif kind == "thread.started":  # each run of `codex exec` numbers its items afresh
            self._calls.clear()
        elif kind == "message":
            self._message(text(item, "role"), prose(item.get("content")), id, origin)
        elif kind == "ghost_snapshot":
            self._take_snapshot(embedded(item.get("ghost_commit")), origin)
        elif kind.endswith("_call") and kind not in EVENTS:
            self._call(id, origin, item)
        elif kind.endswith("_call_output"):
            self._result(id, item.get("output"))
        elif kind in EVENTS and item.get("source") not in ("user_shell", "unified_exec_interaction"):
            self._event(id, origin, item)
        elif child := first_text(item, "agent_thread_id", "new_thread_id"):
            self._spawned[text(item, "event_id") or id] = child

    def _context(self, item: dict[str, Any]) -> None:
        folder, policy = text(item, "cwd") or self._turn.folder, embedded(item.get("sandbox_policy"))
        is_windows = bool(re.match(r"\w:[\\/]|\\\\", folder))  # where a sandbox may be one in name only
        is_read_only = (
            first_text(policy, "type", "mode") == "read-only"
            and not (is_windows or policy.get("network_access"))
            and item.get("approval_policy") in ("never", "on-request")  # the others run a command again outside
            and not self._asked_for_more
        )
        self.root = self.root or folder
        shell = self._turn.shell or "powershell" * is_windows
        self._turn = self._turn._replace(folder=folder, shell=shell, is_read_only=is_read_only)

    def _message(self, role: str, said: str, id: str, origin: str) -> None:
        if role == "developer" and (listed := re.search(r"(?s)Approved command prefix.*", said)):
            self._turn = self._turn._replace(approved=self._turn.approved + listed[0])
        if role != "user":
            return
        if context := re.search(r"(?s)<environment_context>.*</environment_context>", said):
            told = dict(re.findall(r"<(cwd|shell)>(.*?)</", context[0]))
            self._turn = self._turn._replace(shell=told.get("shell", self._turn.shell))
            if not self.root:
                self._context(told)
        if not self._parent:
            self._events.append((self._clock, Pause(said)))
        if (typed := _TYPED.match(said)) and self._is_new("", origin, said):
            call = self._add(id, origin, "shell_command", {"command": typed[1], "with_escalated_permissions": True})
            call.take_result(typed[2])

    def _take_snapshot(self, now: dict[str, Any], origin: str) -> None:
        """One is taken as each turn starts. A file that is untracked only in this one was not there at the last."""
        at, last = self._snapshot or (0, {})
        if last and last.get("parent") == now.get("parent"):
            known = {*strings(last, "preexisting_untracked_files"), *strings(last, "preexisting_untracked_dirs")}
            new = [path for path in strings(now, "preexisting_untracked_files") if nearest(path, known) is None]
            acts = tuple(Act("missing", path) for path in new)
            self._events[at] = self._events[at][0], ToolCall("", origin, "", acts, ending="done")
        self._snapshot = len(self._events), now
        self._events.append((self._clock, Pause()))

    def _call(self, id: str, origin: str, item: dict[str, Any]) -> None:
        name, space = text(item, "name") or item["type"].removesuffix("_call"), text(item, "namespace")
        given = item.get("arguments") or item.get("input") or item.get("action")
        self._cells.pop(id, None)
        if not self._is_new(id, origin, name, given):
            self._calls[id] = CodexCall(id, origin, None, self._turn, "", None)  # it takes the repeated result
        elif name == "exec" and item["type"] == "custom_tool_call":
            script = ExecScript(text(item, "input"))
            numbers = [f".{at}" for at, _ in enumerate(script.calls, 1)] if script.calls[1:] else [""]
            calls = {
                nested: self._add(id + number, origin, nested.name, nested.given if nested.name else script.source)
                for nested, number in zip(script.calls, numbers, strict=False)
            }
            self._cells[id] = _Cell(script, calls, [])
            self._scripts.append(self._cells[id])
        elif name == "wait" and (cell := self._cells.get(text(embedded(given), "cell_id"))):
            self._cells[id] = cell
        else:
            full_name = name if space in ("", "functions") else f"{space.removesuffix('__')}__{name.lstrip('_')}"
            self._calls[id] = self._add(id, origin, full_name, given)

    def _event(self, id: str, origin: str, event: dict[str, Any]) -> None:
        if call := self._calls.get(id):
            if call.name != "write_stdin":
                call.take_event(event)
        elif self._is_new(id, origin, event["type"], event.get("command"), event.get("changes")):
            if nested := self._nested_call(event):
                self._logged.add(EVENTS[event["type"]])
            self._calls[id] = nested or self._add(id, origin, "", None)
            self._calls[id].take_event(event)

    def _nested_call(self, event: dict[str, Any]) -> CodexCall | None:
        """The call of a script that this event tells of. A command may end long after its script."""
        kind, command = EVENTS[event["type"]], command_of(event)
        tool = re.sub(r"\W", "_", text(event, "tool") or text(event, "invocation", "tool")).lower()
        cells = [cell for cell in reversed(self._scripts) if not cell.has_ended]  # several may run side by side
        for cell in chain(cells, reversed(self._scripts) if kind == "command" else ()):
            for call in (call for call in cell.calls.values() if not call.event and call.ending != "refused"):
                if kind == "command" and call.command and command.rpartition("UTF8;\n")[2] == call.command:
                    return call
                if kind == call.kind != "command" and call.name.lower().endswith(tool) and _may_be(call, event):
                    return call
        unread = [[call for call in cell.calls.values() if call.kind == kind and call.is_unread] for cell in cells]
        if len(owners := list(filter(None, unread))) == 1:
            for call in owners[0]:
                call.ending = "refused"  # it needs no row, since each of its events has one
        return None

    def _result(self, id: str, result: object) -> None:
        if cell := self._cells.get(id):
            self._script_result(cell, [prose(part) for part in result] if isinstance(result, list) else [prose(result)])
        elif call := self._calls.get(id):
            self._take_result(call, result)

    def _take_result(self, call: CodexCall, result: object) -> None:
        call.take_result(result)
        if call.name.endswith("spawn_agent") and (child := first_text(embedded(result), "agent_id", "task_name")):
            self._spawned.setdefault(call.id, child)
        if call.name == "write_stdin" and not call.output.startswith("write_stdin failed"):
            process = str(embedded(call.given).get("session_id"))
            started = (one for _, one in reversed(self._events) if isinstance(one, CodexCall) and one.kind == "command")
            if polled := next((one for one in started if one.process == process), None):
                polled.take_result(result)
        elif call.name == "write_stdin":
            call.ending = "refused"

    def _script_result(self, cell: _Cell, parts: list[str]) -> None:
        header = _SCRIPT.match(first := "".join(parts[:1]))
        state = header["state"] if header else "terminated" if "aborted" in first[:40] else "completed"
        cell.printed += [*filter(None, [first[header.end() if header else 0 :]]), *parts[1:]]
        if header and header["cell"]:
            self._cells[header["cell"]] = cell
            return
        cell.has_ended = True
        error = cell.printed.pop().removeprefix("Script error:\n") if state == "failed" and cell.printed else ""
        lacking = len(cell.script.printed) - len(cell.printed)
        is_matched = lacking == 0 or (error and lacking > 0)
        shown = dict(zip(cell.script.printed, cell.printed, strict=False)) if is_matched else {}
        ran = self._calls_before(error, cell) if error else list(cell.calls) * (state == "completed")
        for nested, call in cell.calls.items():
            if nested in shown:
                self._take_result(call, shown[nested])
            elif call.ending != "unlogged":
                continue
            elif call.kind in self._logged - {"mcp"}:
                # With no event, a patch was not applied. A command still runs, or the sandbox denied it something.
                call.ending = "refused" if call.kind == "patch" and nested in ran else "unlogged"
            elif OutputOf(nested) in shown or (nested.is_sure and nested in ran):
                call.take_output(shown.get(OutputOf(nested), "\n".join(cell.printed)), OutputOf(nested) in shown)

    def _calls_before(self, error: str, cell: _Cell) -> list[NestedCall]:
        """Gives the error of a script to the call that threw it, if only one can have."""
        if re.match(r"SyntaxError(?!.*(JSON|regular))", error):
            for call in cell.calls.values():
                call.ending = "refused"
        kind = next((kind for kind, pattern in _THROWN_BY.items() if re.match(pattern, error)), None)
        order = list(cell.calls)
        suspects = [
            order.index(one) for one, call in cell.calls.items() if (call.kind, call.ending) == (kind, "unlogged")
        ]
        if len(suspects) != 1 or not order[suspects[0]].is_sure:
            return []
        cell.calls[order[suspects[0]]].take_result(error)
        if "Promise" in cell.script.source:
            return []
        for nested in order[suspects[0] + 1 :]:
            if nested.is_sure and not cell.calls[nested].event:
                cell.calls[nested].ending = "refused"
        return order[: suspects[0]]


def _may_be(call: CodexCall, event: dict[str, Any]) -> bool:
    """A script may go on after a patch that did not apply, so a patch must name the files of its event."""
    names = (re.split(r"[\\/]", path)[-1] for path in embedded(event.get("changes")))
    return call.kind == "mcp" or all(name in (call.command or str(call.given)) for name in names)
