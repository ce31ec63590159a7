"""What Codex's `apply_patch` would leave in its files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

_FILE = re.compile(r"(?m)^[ \t]*\*\*\* (Add|Update|Delete) File: (.+)\n?(?:\*\*\* Move to: (.+)\n?)?")
_DASHES, _SINGLE, _DOUBLE = (
    "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    "\u2018\u2019\u201a\u201b",
    "\u201c\u201d\u201e\u201f",
)
_PLAIN = str.maketrans(f"{_DASHES}{_SINGLE}{_DOUBLE}\xa0", "-" * 7 + "'" * 4 + '"' * 4 + " ")
# Codex looks for a line as it is, and then ever less strictly.
_SPELLINGS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip, lambda line: line.strip().translate(_PLAIN))
_AT_END = "*** End of File"


class EditDoesNotFit(Exception):
    """The edit does not fit the file. The message tells the agent what to do."""


def patched(patch: str, cwd: str) -> dict[str, bytes | None]:
    files: dict[str, bytes | None] = {}
    parts = _FILE.split(re.split(r"(?m)^[ \t]*\*\*\* End Patch\s*\Z", patch.replace("\r\n", "\n"))[0])[1:]
    for kind, name, moved_to, body in zip(parts[::4], parts[1::4], parts[2::4], parts[3::4], strict=True):
        path = os.path.join(cwd, name.strip())
        old = files[path] if path in files else Path(path).read_bytes() if os.path.isfile(path) else None
        if kind == "Add":
            files[path] = "".join(f"{ln[1:]}\n" for ln in body.split("\n") if ln[:1] == "+").encode(errors="replace")
        elif old is None:
            raise EditDoesNotFit(f"there is no file {name.strip()}.")
        else:
            files[path] = None
            if kind == "Update":
                files[os.path.join(cwd, (moved_to or name).strip())] = _updated(old.decode(errors="replace"), body)
    return files


def _updated(text: str, body: str) -> bytes:
    """Context lines stay as the file has them, and new ones get its first line's end."""
    lines = text.removesuffix("\n").split("\n") if text else []
    ending = "\r" * (lines[:1] != [] and lines[0].endswith("\r"))
    bare = [line.removesuffix("\r") for line in lines]
    splices, position = [], 0
    first, *rest = re.split(r"(?m)^@@(.*)\n", body)
    for heading, hunk in zip(["", *rest[::2]], [first, *rest[1::2]], strict=True):
        if heading.strip():
            position = _find(bare, [heading[1:]], position) + 1
        rows = hunk.rstrip("\n").split("\n") if hunk.strip("\n") else []
        if rows[-1:] == [" "] and "" not in bare[position:]:  # it stands for the file's last line end
            rows.pop()
        at = len(lines)
        if old := [row[1:] for row in rows if row[:1] in " -"]:
            at = _find(bare, old, max(position, len(lines) - len(old)) if _AT_END in rows else position)
            position = at + len(old)
        found, new = iter(lines[at:]), []
        for row in (row for row in rows if row != _AT_END):
            line = row[1:] + ending if row[:1] == "+" else next(found, "")
            new += [line] * (row[:1] != "-")
        splices.append((at, len(old), new))
    for at, count, new in sorted(splices, key=lambda splice: splice[0])[::-1]:
        lines[at : at + count] = new
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")


def _find(lines: list[str], sought: list[str], start: int) -> int:
    for spelled in _SPELLINGS:
        have, want = [*map(spelled, lines)], [*map(spelled, sought)]
        for at in range(start, len(lines) - len(sought) + 1):
            if have[at : at + len(want)] == want:
                return at
    raise EditDoesNotFit("the lines of a hunk are not in the file. Read it again, and quote them exactly.")
