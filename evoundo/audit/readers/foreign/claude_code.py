"""A Claude Code transcript: a `tool_use` block is a call, and the line that answers it says what it replaced."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, ToolCall
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, objects, prose, strings, text
from evoundo.audit.readers.foreign.session import Session
from evoundo.audit.readers.foreign.tools import answered, tool_call
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record

_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation")


def detect(log: Log) -> bool:
    return any(
        (line.get("type") in ("user", "assistant") and text(line, "message", "role"))
        or (line.get("type") in _BOOKKEEPING and not {"leafUuid", "messageId", "sessionId"}.isdisjoint(line))
        for line in log.head
    )


def read(log: Log) -> Iterator[Record]:
    session = Session(next(filter(None, (text(line, "cwd") for line in log.head)), ""))
    waiting: dict[str, ToolCall] = {}
    seen: set[str] = set()  # a resumed session repeats its earlier lines
    for value in log.values():
        line, origin = value.data, f"line {value.line}"
        if value.problem:
            yield Record.unreadable(log.name, value.line, value.problem)
            session.known.doubt()
        _note_backups(session, line)
        if text(line, "type") == "user" and text(line, "message", "content"):
            session.known.doubt()
        blocks = objects(line, "message", "content")
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for block in blocks:
            if block.get("type") == "tool_use" and (id := text(block, "id") or origin) not in seen:
                seen.add(id)
                waiting[id] = tool_call(id, origin, text(block, "name"), block.get("input"), text(line, "cwd"))
        for block in results:
            id = text(block, "tool_use_id")
            details = None if results[1:] else field(line, "toolUseResult") or field(line, "tool_use_result")
            call = waiting.pop(id, None)
            if not call and id not in seen and (path := text(details, "filePath")):  # its call is torn or cut off
                seen.add(id)
                call = tool_call(id or origin, origin, "Write" if text(details, "type") else "Edit", details)
                call = replace(call, title=path)
            if call:
                yield from session.records(_answered(call, block, details))
    for call in waiting.values():
        yield from session.records(call)


def _note_backups(session: Session, line: object) -> None:
    backups = field(line, "snapshot", "trackedFileBackups")
    for path, backup in backups.items() if isinstance(backups, dict) else ():
        if name := text(backup, "backupFileName"):
            session.known.copies[session.path(path)] = f"~/.claude/file-history/*/{name}"


def _answered(call: ToolCall, block: dict[str, Any], details: object) -> ToolCall:
    if field(details, "staged") is True:
        return replace(call, ending="refused")
    failed = block.get("is_error") is True or field(details, "interrupted") is True or text(details, "error")
    call = answered(call, prose(block.get("content")), "failed" if failed else "done")
    path = first_text(details, "filePath", "notebook_path")
    if path and call.acts and call.acts[0].verb in ("create", "write", "edit"):
        return replace(call, acts=(_act(path, details, call.acts[0]),))
    if call.acts and call.acts[0].verb == "write" and call.acts[0].exact and "has been updated" in call.output:
        return replace(call, acts=(replace(call.acts[0], verb="overwrite"),))
    return call


def _act(path: str, details: object, asked: Act) -> Act:
    """What was written, which the user may have changed from what the model asked for."""
    old = first_text(details, "originalFile", "originalFileContents", "original_file")
    new = first_text(details, "content", "updated_file")
    if text(details, "type") == "create":
        return Act("create", path, new=new, exact=True)
    if old is not None and new is None:
        new = _edited(old, details)
    if old is not None and new is not None and _agree(old, new, details):
        is_new = not old and field(details, "oldString") == ""
        return Act("create" if is_new else "overwrite", path, old=old, new=new, exact=True)
    # No original is logged for a large file. Its patch, if there is one, has the lines that went.
    if text(details, "type") == "update" and not objects(details, "structuredPatch"):
        return Act("overwrite", path)
    return Act("edit", path, hunks=asked.hunks or (("", asked.new or ""),))


def _edited(content: str, details: object) -> str | None:
    for takes_newline in (False, True):  # an edit that empties a line removes the line
        result = content
        for edit in objects(details, "edits") or [embedded(details)]:
            old, new = first_text(edit, "oldString", "old_string"), first_text(edit, "newString", "new_string")
            if old is None or new is None or old not in result:
                return None
            old += "\n" if takes_newline and not new and f"{old}\n" in result else ""
            result = result.replace(old, new, -1 if field(edit, "replaceAll") or field(edit, "replace_all") else 1)
        if _agree(content, result, details):
            return result
    return None


def _agree(old: str, new: str, details: object) -> bool:
    """`structuredPatch` turns tabs into spaces, so it cannot be applied, but it does say how many lines were gained."""
    signs = [line[:1] for hunk in objects(details, "structuredPatch") for line in strings(hunk, "lines")]
    return not signs or _line_count(new) - _line_count(old) == signs.count("+") - signs.count("-")


def _line_count(content: str) -> int:
    return content.count("\n") + (content[-1:] not in ("", "\n"))
