"""The tool `str_replace_editor`, or `file_editor`, which SWE-agent and OpenHands both have."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, FolderListing, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.diffs import asked_hunks
from evoundo.audit.readers.foreign.fields import first_text, text
from evoundo.audit.readers.foreign.tools import call_of

NAMES = ("str_replace_editor", "str_replace_based_edit_tool", "file_editor", "planning_file_editor")
_REFUSES = re.compile(
    r"\s*(ERROR:|Error|Invalid `|No replacement was|No edit history|The (path|parent directory) |File already exists|"
    r"Parameter `|Unrecognized command|Ran into |usage: |\[An error occurred|Missing required)"
)
_CUT = re.compile(r"<response clipped>|Observation truncated|<secret-hidden>")


def editor_call(id: str, origin: str, arguments: Mapping[str, Any], output: str | None) -> ToolCall:
    """`output` is None if the log has no result."""
    command, path = text(arguments, "command"), text(arguments, "path")
    is_refused = bool(_REFUSES.match(output or ""))
    if is_refused and re.search(r"The path .* does not exist", (output or "")[:1000]):
        act = Act("missing", path)
    elif command == "view":
        act = _viewed(path, output or "", is_ranged=bool(arguments.get("view_range")))
    elif command == "create":  # where it says so, it would have refused to replace a file
        is_new = "File created successfully" in (output or "")
        act = Act("create" if is_new else "write", path, new=first_text(arguments, "file_text"), exact=True)
    elif command == "str_replace":
        act = Act("edit", path, hunks=asked_hunks(arguments), exact=True)
    elif command == "insert" and str(line := arguments.get("insert_line")).isdecimal():
        act = lines_replaced(path, int(str(line)), int(str(line)), text(arguments, "new_str").split("\n"), {})
    else:
        act = Act("edit", path) if command == "undo_edit" else Act("run", "the editor", note=UnknownCause.TOOL)
    call = call_of(id, origin, f"{command} {path}".strip(), [act], arguments, "")
    return call if output is None else replace(call, output=output, ending="failed" if is_refused else "done")


def lines_replaced(path: str, start: int, stop: int, new: list[str], seen: Mapping[int, str]) -> Act:
    """`start` and `stop` are those of a slice, and `seen` has the lines that the log has shown, from 0 too."""

    def rewrite(content: str) -> str:
        lines = content.split("\n")
        return "\n".join([*lines[:start], *new, *lines[stop:]])

    if stop - start > len(seen) or any(at not in seen for at in range(start, stop)):
        return Act("edit", path, exact=True, rewrite=rewrite)
    above, below = ([seen[at]] if at in seen else [] for at in (start - 1, stop))
    sides = [seen[at] for at in range(start, stop)], new
    before, after = ("".join(f"{line}\n" for line in (*above, *side, *below)) for side in sides)
    return Act("edit", path, hunks=((before, after),), exact=True, rewrite=rewrite)


def _viewed(path: str, output: str, *, is_ranged: bool) -> Act:
    head, _, body = output.partition("\n")
    if head.startswith("Here's the files and directories"):
        return Act("list", path, listing=None if _CUT.search(body) else FolderListing(body, depth=2, has_hidden=False))
    rows = [row.lstrip(" ").partition("\t") for row in body.rstrip("\n").split("\n")]
    is_numbered = "`cat -n`" in head and all(row[0] == str(at) for at, row in enumerate(rows, 1))
    content = "\n".join(row[2] for row in rows)
    # Some releases show a tab as spaces, so a file whose every indent could be tabs is not known.
    indents = {len(indent) % 8 for indent in re.findall(r"(?m)^ +(?=\S)", content)}
    is_whole = is_numbered and not is_ranged and not _CUT.search(body) and indents != {0}
    return Act("read", path, old=content if is_whole else None)
