"""What a call of an edit tool would leave in its files. Claude Code's tools are here, and Codex's in `patch.py`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evoundo.integrations.hook.events import HookEvent
from evoundo.integrations.hook.patch import EditDoesNotFit, patched

__all__ = ["EditDoesNotFit", "contents_after"]

_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_OPENS = r"(?<![^\s(\[{\u2013\u2014])"


def contents_after(event: HookEvent) -> dict[str, bytes | None]:
    """By each of the event's targets. None deletes."""
    if event.tool == "apply_patch":
        return patched(str(event.given.get("command")), event.cwd)
    file, given = Path(event.targets[0]), event.given
    old = file.read_bytes() if file.is_file() else b""
    encoding = "utf-16-le" if old.startswith(b"\xff\xfe") else "utf-8"
    text = old.decode(encoding, "replace")
    if event.tool == "NotebookEdit":
        text = _with_cell(text, given)
    elif isinstance(given.get("content"), str):
        text = given["content"]
    else:
        text = _edited(text, given.get("edits", [given]))
    return {event.targets[0]: text.encode(encoding, "replace")}


def _edited(text: str, edits: object) -> str:
    """Claude Code matches without carriage returns, and then writes the line end that most of the first lines had."""
    if not (isinstance(edits, list) and all(map(_is_edit, edits))):
        raise EditDoesNotFit("it needs `content`, or `old_string` and `new_string`, as text.")
    newline = "\r\n" if 2 * text[:4096].count("\r\n") > text[:4096].count("\n") else "\n"
    text = text.replace("\r\n", "\n")
    for edit in edits:
        sought, wanted = (edit[key].replace("\r\n", "\n") for key in ("old_string", "new_string"))
        text = _replaced(text, sought, wanted, everywhere=edit.get("replace_all") in (True, "true"))
    return text.replace("\n", newline)


def _replaced(text: str, sought: str, wanted: str, *, everywhere: bool) -> str:
    if not sought:
        if text.strip("\ufeff").strip():
            raise EditDoesNotFit("old_string is empty, and the file is not.")
        return wanted
    if sought not in text and (at := text.translate(_STRAIGHT).find(sought.translate(_STRAIGHT))) >= 0:
        sought = text[at : at + len(sought)]
        wanted = _quoted_like(sought, wanted)
    if (count := text.count(sought)) != 1 and not (count and everywhere):
        raise EditDoesNotFit(f"old_string occurs {count} times. Read the file again, and quote one place exactly.")
    if not wanted and not sought.endswith("\n") and f"{sought}\n" in text:  # a deletion takes its line end along
        sought += "\n"
    return text.replace(sought, wanted)


def _quoted_like(found: str, wanted: str) -> str:
    for straight, opening, closing in ('"\u201c\u201d', "'\u2018\u2019"):
        if opening in found or closing in found:
            wanted = re.sub(_OPENS + straight, opening, wanted).replace(straight, closing)
    return wanted


def _is_edit(edit: object) -> bool:
    return isinstance(edit, dict) and all(isinstance(edit.get(key), str) for key in ("old_string", "new_string"))


def _with_cell(text: str, given: Mapping[str, Any]) -> str:
    """Claude Code gives an inserted cell a random id, so that edit is verified once more afterwards."""
    try:
        notebook, name, mode = json.loads(text.removeprefix("\ufeff")), given.get("cell_id"), given.get("edit_mode")
        cells, ids = notebook["cells"], [cell.get("id") for cell in notebook["cells"]]
        at = -1 if not name else ids.index(name) if name in ids else int(name.removeprefix("cell-"))
        if mode == "delete":
            del cells[at]
        else:
            if mode == "insert":
                cells.insert(at := at + 1, {"cell_type": "code", "source": "", "metadata": {}})
            cells[at] |= {"source": given["new_source"], "cell_type": given.get("cell_type") or cells[at]["cell_type"]}
            cells[at] |= {"execution_count": None, "outputs": []} if cells[at]["cell_type"] == "code" else {}
    except (ValueError, LookupError, TypeError, AttributeError):
        raise EditDoesNotFit("the file is no notebook, or it has no such cell.") from None
    return json.dumps(notebook, indent=1, ensure_ascii=False)
