"""The patch format of OpenAI's `apply_patch` tool, which has no line numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from evoundo.audit.readers.foreign.calls import Act
from evoundo.audit.readers.foreign.diffs import hunk_of

_FILE = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.+)\n?")
_END = re.compile(r"^\*\*\* End Patch", re.MULTILINE)


def patch_acts(patch: str) -> list[Act]:
    parts = _FILE.split(_END.split(patch.replace("\r\n", "\n"))[0])[1:]
    files = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [act for kind, path, body in files for act in _acts(kind, path.strip(), body)] or [Act("run", "apply_patch")]


def update(path: str, diff: str, moved_to: str) -> Iterator[Act]:
    hunks = [hunk_of(body) for body in re.split(r"(?m)^@@.*\n", diff) if body.strip()]
    if placed := tuple(hunk for hunk in hunks if hunk[0]):
        yield Act("edit", path, hunks=placed, exact=True)
    if added := "".join(new for old, new in hunks if not old):  # lines with no context go to the end
        yield Act("append", path, new=added, exact=True)
    if moved_to:
        yield Act("move", moved_to, path, exact=True)


def _acts(kind: str, path: str, body: str) -> Iterator[Act]:
    if kind == "Add":  # it replaces a file that is there, without a word
        yield Act("write", path, new="".join(f"{ln[1:]}\n" for ln in body.split("\n") if ln[:1] == "+"), exact=True)
    elif kind == "Delete":
        yield Act("delete", path, exact=True)
    elif move := _MOVE.match(body):
        yield from update(path, body[move.end() :], move[1].strip())
    else:
        yield from update(path, body, "")
