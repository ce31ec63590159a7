"""What a call of Edit, MultiEdit or Write would leave in a file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evoundo.resources.files.formats.encoding import decode


class EditDoesNotFit(Exception):
    """The edit does not fit the file. The message tells the agent what to do."""


def read(path: str) -> bytes | None:
    return Path(path).read_bytes() if Path(path).is_file() else None


def edited(old: bytes | None, given: Mapping[str, Any]) -> bytes:
    """An edit keeps the file's encoding and line ends, and matches whatever those are."""
    if isinstance(given.get("content"), str):
        return str(given["content"]).encode(errors="replace")
    edits = given.get("edits", [given])
    if not (isinstance(edits, list) and all(map(_is_edit, edits))):
        raise EditDoesNotFit("it needs `content`, or `old_string` and `new_string`, as text.")
    if not (documents := decode(old or b"")):
        raise EditDoesNotFit("the file is not text. Replace it with Write.")
    document = documents[0]
    text = document.text if document.terminated else document.text.removesuffix("\n")
    for edit in edits:
        sought, wanted = edit["old_string"], edit["new_string"]
        if document.newline == "\r\n":
            sought, wanted = sought.replace("\r\n", "\n"), wanted.replace("\r\n", "\n")
        count = text.count(sought) if sought else int(not text.strip())
        if count != 1 and not (count and edit.get("replace_all")):
            raise EditDoesNotFit(f"old_string occurs {count} times. Read the file again, and quote one place exactly.")
        text = text.replace(sought, wanted) if sought else wanted
    try:
        return replace(document, text=text, terminated=True).encode()
    except UnicodeEncodeError:
        raise EditDoesNotFit(f"the file is in {document.encoding}, which lacks a new character. Use Write.") from None


def _is_edit(edit: object) -> bool:
    return isinstance(edit, dict) and all(isinstance(edit.get(key), str) for key in ("old_string", "new_string"))
