"""The patch format of OpenAI's `apply_patch` tool, which has no line numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from evoundo.audit.readers.foreign.calls import Act, Hunk

_FILE = re.compile(r"^[ \t]*\*\*\* (Add|Update|Delete) File: (.+)\n?", re.MULTILINE)
_MOVE = re.compile(r"\*\*\* Move to: (.+)\n?")
_END = re.compile(r"^\*\*\* End Patch", re.MULTILINE)


def patch_acts(patch: str) -> list[Act]:
    parts = _FILE.split(_END.split(patch)[0])[1:]
    files = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return [act for kind, path, body in files for act in _acts(kind, path.strip(), body)] or [Act("run", "apply_patch")]


def update(path: str, diff: str, moved_to: str) -> Iterator[Act]:
    if diff.strip():
        yield Act("edit", path, hunks=_hunks(diff), exact=True)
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


def _hunks(diff: str) -> tuple[Hunk, ...]:
    chunks = (chunk.removesuffix("\n").split("\n") for chunk in re.split(r"(?m)^@@.*\n", diff) if chunk)
    return tuple((_side(lines, " -"), _side(lines, " +")) for lines in chunks)


def _side(lines: list[str], signs: str) -> str:
    return "".join(f"{line[1:]}\n" for line in lines if line[:1] in signs)
