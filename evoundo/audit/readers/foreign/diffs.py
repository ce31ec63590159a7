"""Hunks as tools take them in their arguments, and as they give them in a unified diff."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from evoundo.audit.readers.foreign.calls import Hunk
from evoundo.audit.readers.foreign.fields import first_text, objects

_HEADER = re.compile(r"(?m)^@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@.*\n")
_NO_NEWLINE = re.compile(r"\n\\.*\n?\Z")  # "\ No newline at end of file"


def asked_hunks(arguments: Any) -> tuple[Hunk, ...]:
    """What an edit tool is to replace, and by what. Each agent has its own names for the two."""

    def side(edit: object, age: str) -> str:
        return first_text(edit, *(age + end for end in ("_string", "String", "_str", "Text", "_text", "_source"))) or ""

    return tuple((side(edit, "old"), side(edit, "new")) for edit in objects(arguments, "edits") or [arguments])


def lines_of(content: str) -> list[str]:
    """Only LF ends a line, as in a diff."""
    return re.findall(r".*\n|.+", content)


def hunk_of(body: str) -> Hunk:
    """An empty line is context whose space was trimmed."""
    lines = re.findall(r".+(?:\n\\.*)?\n?", re.sub(r"(?m)^\n", " \n", body))
    old, new = ("".join(_NO_NEWLINE.sub("", line)[1:] for line in lines if line[0] in signs) for signs in (" -", " +"))
    return old, new


def placed_hunks(diff: str) -> list[tuple[int, Hunk]]:
    """Each with the line where it starts in the new file. Empty unless each has as many lines as it says."""
    parts, hunks = _HEADER.split(diff)[1:], []
    for old_count, start, new_count, body in zip(*(parts[at::4] for at in range(4)), strict=True):
        hunks.append((int(start), hunk := hunk_of(body)))
        if [len(lines_of(side)) for side in hunk] != [int(old_count or 1), int(new_count or 1)]:
            return []
    return hunks


def unpatched(content: str, hunks: Sequence[tuple[int, Hunk]], as_shown: Callable[[str], str] = str) -> str | None:
    """What the hunks made this content from, if they fit. `as_shown` alters text as the diff's maker does."""
    lines = lines_of(content)
    for start, (old, new) in reversed(hunks):
        place = slice(at := max(start - bool(new), 0), at + len(lines_of(new)))
        if as_shown("".join(lines[place])) != new:
            return None
        lines[place] = [old]
    return "".join(lines) if hunks else None
