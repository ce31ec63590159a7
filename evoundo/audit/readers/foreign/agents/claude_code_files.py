"""What the results of Claude Code's tools show of files. It gives all text with LF, whatever the file has."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, Hunk, ToolCall
from evoundo.audit.readers.foreign.diffs import asked_hunks, hunk_of, lines_of, unpatched
from evoundo.audit.readers.foreign.fields import embedded, field, first_text, objects, strings, text
from evoundo.audit.readers.foreign.places import Places

_LONGEST = 2000  # lines in a read, and characters in a line, that older releases show before they cut without a word
_NUMBERED = re.compile(r" *(\d+)[→\t](.*)", re.DOTALL)
_REMINDER = re.compile(r"(\n{1,2}<system-reminder>\n?(?>.*?</system-reminder>)\s*)+\Z", re.DOTALL)
_TABS = re.compile(r"(?m)^\t+")


def whole_file(details: object) -> str | None:
    """From the details of a `Read`, or of a file that the user mentioned."""
    content = first_text(file := field(details, "file"), "content")
    if content is None or field(file, "truncatedByTokenCap") or field(file, "notText"):
        return None
    lines = content.split("\n")
    return content if field(file, "totalLines") == len(lines) and _LONGEST not in map(len, lines) else None


def whole_output(output: str, arguments: dict[str, Any]) -> str | None:
    """From the numbered lines of a `Read`, which is all that a subagent's log has."""
    numbered = [_NUMBERED.fullmatch(line) for line in _REMINDER.sub("", output).split("\n")]
    lines = [line[2] for at, line in enumerate(numbered, 1) if line and line[1] == str(at)]
    limit = arguments.get("limit", _LONGEST)
    is_short = isinstance(limit, int) and len(lines) < limit and all(len(line) < _LONGEST for line in lines)
    was_paged = re.search(r"(?i)truncat|partial", reminder[0]) if (reminder := _REMINDER.search(output)) else None
    return "\n".join(lines) if len(lines) == len(numbered) and is_short and not was_paged else None


def written(asked: Act, details: object, output: str, last_seen: str | None) -> list[Act]:
    """What a `Write` or an edit did, which the user may have changed from what the model asked for.

    `last_seen` is the file as this agent last read or wrote it. `Write` refuses a file that has changed since.
    """
    path = first_text(details, "filePath", "notebook_path") or asked.target
    old = first_text(details, "originalFile", "originalFileContents", "original_file")
    new = first_text(details, "content", "updated_file")
    if asked.verb == "edit" and new is None:
        return [_edit(replace(asked, target=path), old, details)]
    new = asked.new if new is None else new
    if text(details, "type") == "create" or asked.verb == "create":
        return [Act("create", path, new=new, exact=True)]
    is_update = text(details, "type") == "update" or old is not None or "has been updated" in output
    write = Act("overwrite" if is_update else "write", path, new=new, exact=True)
    if old is not None and new is not None and _agree(old, new, details):
        return [replace(write, old=old)]
    if new is not None and (before := _before_write(new, objects(details, "structuredPatch"))) is not None:
        last_seen = last_seen if last_seen is not None and _spaced(last_seen) == _spaced(before) else before
    elif patch := _hunks(objects(details, "structuredPatch")):
        return [Act("edit", path, hunks=patch)]
    return [Act("read", path, old=last_seen), write] if is_update else [write]


def _edit(asked: Act, old: str | None, details: object) -> Act:
    edits = objects(details, "edits") or [embedded(details)] * bool(field(details, "filePath"))
    hunks = asked_hunks(details) if edits else asked.hunks
    every = [bool(field(one, "replaceAll") or field(one, "replace_all")) for one in edits]
    new = None if old is None or not edits else _edited(old, hunks, every, details)
    if new is not None:
        is_new = not old and not hunks[0][0]
        return Act("create" if is_new else "overwrite", asked.target, old=old, new=new, exact=True)
    # No original is logged for a large file, or for a subagent. Only the patch says where lines went, or how often.
    is_plain = all(after.strip() for _, after in hunks) and not any(every) and not hunks[1:]
    if not is_plain and (patch := _hunks(objects(details, "structuredPatch"))):
        style = "\n".join(side for hunk in hunks for side in hunk)
        patch = tuple((_indented_like(style, before), _indented_like(style, after)) for before, after in patch)
        return Act("edit", asked.target, hunks=patch, exact=True)
    is_exact = asked.exact and old is None and all(after or before.endswith("\n") for before, after in hunks)
    return replace(asked, hunks=hunks, exact=is_exact, every=asked.every or any(every))


def _edited(content: str, hunks: tuple[Hunk, ...], every: list[bool], details: object) -> str | None:
    for takes_newline in (False, True):  # an edit that empties a line removes the line
        result = content
        for (old, new), is_everywhere in zip(hunks, every, strict=True):
            if old not in result or (result.strip() and not old):
                return None
            old += "\n" if takes_newline and not new and f"{old}\n" in result else ""
            result = result.replace(old, new, -1 if is_everywhere and old else 1)
        if _agree(content, result, details):
            return result
    return None


def _agree(old: str, new: str, details: object) -> bool:
    """Whether the patch gains as many lines."""
    signs = [line[:1] for hunk in objects(details, "structuredPatch") for line in strings(hunk, "lines")]
    return not signs or len(lines_of(new)) - len(lines_of(old)) == signs.count("+") - signs.count("-")


def _before_write(new: str, patch: list[dict[str, Any]]) -> str | None:
    starts = [hunk["newStart"] for hunk in patch if isinstance(hunk.get("newStart"), int)]
    hunks = [(_indented_like(new, before), after) for before, after in _hunks(patch)]
    return unpatched(new, list(zip(starts, hunks, strict=True)), _spaced) if len(starts) == len(hunks) else None


def with_diff(call: ToolCall, diff: object) -> ToolCall:
    """A command with the changes that Claude Code saw it make. It looks only at the files that git does not ignore."""
    if any(act.verb in ("reversible", "move", "copy") for act in call.acts):
        return call  # the diff would show what only changed its place as deleted
    patches = {text(file, "filePath"): objects(file, "hunks") for file in objects(diff, "files")}
    created, deleted = (
        {*strings(diff, f"{fate}Files"), *(text(file, "filePath") for file in objects(diff, "files") if file.get(fate))}
        for fate in ("created", "deleted")
    )
    paths, seen = dict.fromkeys([*patches, *strings(diff, "changedFiles")]), []
    for path in paths:
        hunks = _hunks(patches.get(path, []))
        old, new = hunks[0] if len(hunks) == 1 else (None, None)
        if path in created:
            seen.append(Act("create", path, new=new, exact=True))
        elif path in deleted:
            seen += [Act("read", path, old=old), Act("delete", path, exact=True)]
        else:
            seen.append(Act("edit", path, hunks=hunks, exact=bool(hunks)))
    places = Places(call.folder)
    covered = {places.path(act.target) for act in seen if act.exact}
    rest = [act for act in call.acts if act.verb in LOOKS | PATHLESS or places.path(act.target) not in covered]
    # What the command's text says of these files came before the diff, and so did all that it printed.
    return replace(call, acts=(*seen, *(act for act in rest if act.verb not in LOOKS)), command="") if seen else call


def _hunks(patch: list[dict[str, Any]]) -> tuple[Hunk, ...]:
    """Empty unless the patch has as many lines as it says."""
    hunks = tuple(hunk_of("".join(f"{line}\n" for line in strings(hunk, "lines"))) for hunk in patch)
    said = [hunk.get(count) for hunk in patch for count in ("oldLines", "newLines")]
    return (
        hunks
        if (all(map(any, hunks)) and not any(said)) or said == [len(lines_of(side)) for hunk in hunks for side in hunk]
        else ()
    )


def _indented_like(sample: str, patched: str) -> str:
    """A patch has two spaces for each tab of an indent."""
    return (
        re.sub(r"(?m)^(  )+", lambda indent: "\t" * (len(indent[0]) // 2), patched) if _TABS.search(sample) else patched
    )


def _spaced(content: str) -> str:
    return _TABS.sub(lambda tabs: "  " * len(tabs[0]), content.replace("\r\n", "\n"))
