"""Hermes's file tools. Their results give sizes and diffs, which show whether the logged text is the file's own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.diffs import hunk_of, placed_hunks
from evoundo.audit.readers.foreign.fields import encoded, first_text, text

CUT = "...[truncated]"  # ends an argument that compression shortened
_OPERATION = re.compile(r"(?m)^\*\*\*\s*(Add|Update|Delete|Move)\s+File:\s*(.+?)(?:\s*->\s*(.+?))?\s*$")
_DIFF_PART = re.compile(r"(?:\A|\n)(?:--- (?:a/(.*)|/dev/null)\n\+\+\+ (?:b/(.*)|/dev/null)\n|# (?:Moved|Deleted): .*)")


def whole(given: object, *names: str) -> str | None:
    """An argument, unless it was shortened."""
    found = first_text(given, *names)
    return None if found is None or found.endswith(CUT) else found


def unnumbered(content: str) -> str:
    return re.sub(r"(?m)^ *\d+\|", "", content)


def read_file(given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
    path = text(given, "path")
    if text(reply, "error").startswith("File not found"):
        yield Act("missing", path)
    elif "file_size" in reply and not reply.get("error"):
        is_all = re.match(r" *1\||$", text(reply, "content")) and not reply.get("truncated")
        shown = unnumbered(text(reply, "content")) if is_all and not reply.get("extracted_document") else None
        content = _of_size(shown, reply["file_size"])
        yield Act("read", path, old=content, exact=content is not None)


def write_file(given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
    content = whole(given, "content")
    content = _of_size(content, reply["bytes_written"]) if "bytes_written" in reply else content
    yield Act("write", _path(given, reply), new=content, exact=True)


def patch(given: dict[str, Any], reply: dict[str, Any]) -> Iterator[Act]:
    """It matches loosely, so only the diff in its result tells which lines went."""
    parts = _DIFF_PART.split(text(reply, "diff"))[1:]
    diffs = [(old or new, body) for old, new, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True) if body]
    if given.get("mode") != "patch":
        yield _edit(_path(given, reply), diffs[0][1] if diffs else "", given)
        return
    operations = _OPERATION.findall(text(given, "patch"))
    if not operations or whole(given, "patch") is None:
        yield Act("run", "patch", note=UnknownCause.NO_CONTENT)
    for kind, path, target in operations:
        found = next((pair for pair in diffs if pair[0].endswith(path.lstrip("~."))), None) if kind != "Move" else None
        body = diffs.pop(diffs.index(found))[1] if found else ""
        if kind == "Add":  # it replaces a file that is there, and adds no last newline
            yield Act("write", path, new=re.sub(r"(?m)^\+", "", body) if body else None, exact=True)
        elif kind == "Delete":
            yield Act("delete", path, old=next((old for _, (old, _) in placed_hunks(body)), None), exact=True)
        elif kind == "Move":  # it refuses to replace a file
            yield from [Act("missing", target)] if reply.get("success") else []
            yield Act("move", target, path, exact=True)
        else:
            yield _edit(path, body, {})


def _path(given: dict[str, Any], reply: dict[str, Any]) -> str:
    """As it was given, unless that is relative: other calls do not name a file by its real path."""
    path = text(given, "path")
    return path if re.match(r"[/~]|\w:", path) else text(reply, "resolved_path") or path


def _of_size(content: str | None, size: object) -> str | None:
    """Hermes hides and keeps a file's BOM and line ends, and masks secrets. The size in bytes shows each of these."""
    ends = [] if content is None else [content, content.replace("\n", "\r\n")]
    fitting = {form for end in ends for form in (end, f"\ufeff{end}") if len(encoded(form)) == size}
    return fitting.pop() if len(fitting) == 1 else None


def _edit(path: str, diff: str, given: dict[str, Any]) -> Act:
    """The counts are off where the file has no last newline: its last line runs into the diff's next one."""
    if hunks := tuple(hunk for _, hunk in placed_hunks(diff)):
        return Act("edit", path, hunks=hunks, exact=True)
    old, new = whole(given, "old_string"), whole(given, "new_string")
    if not old or new is None:
        return Act("edit", path, hunks=(("", ""),))
    is_literal = old in hunk_of(diff)[0]
    return Act("edit", path, hunks=((old, new),), exact=is_literal, every=given.get("replace_all") is True)
