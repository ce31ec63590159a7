"""Applies the hunks of a diff to the bytes of one file, keeping its encoding, its BOM and its line ends."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.change import Obstacle
from evoundo.model.errors import Conflict, InputError

if TYPE_CHECKING:
    from unidiff.patch import Hunk

_BOM = "\ufeff"
_Line = tuple[str, str]  # the sign, and the text with its line end


def patched(path: str, data: bytes, hunks: Iterable[Hunk]) -> bytes:
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")
    changes = [(hunk, _signed(hunk)) for hunk in hunks]
    if not changes:
        return data
    try:
        text = data.decode(encoding, "surrogateescape")
        # A patch that does not mention the BOM leaves it in place.
        mentioned = any(line.startswith(_BOM) for _, signed in changes for _, line in signed)
        bom = _BOM if text.startswith(_BOM) and not mentioned else ""
        # git takes a file of bare CRs for one line. Other tools give its lines, with the patch's own line ends.
        by_lines = not any("\r" in _bare(line) for _, signed in changes for _, line in signed)
        end = "\r" if by_lines and "\r" in text and "\n" not in text else "\n"
        lines = re.findall(r"[^\n]*\n|[^\n]+", text.removeprefix(bom).replace(end, "\n"))
        result = _apply(path, lines, changes).replace("\n", end)
        return (bom + result).encode(encoding, "surrogateescape") if result else b""
    except UnicodeError:
        raise InputError(f"{path} or its patch is not valid {encoding}.", "Give its contents with `after`.") from None


def _apply(path: str, lines: list[str], changes: list[tuple[Hunk, list[_Line]]]) -> str:
    bare = list(map(_bare, lines))
    endings = {"\r\n" if line.endswith("\r\n") else "\n" for line in lines if line.endswith("\n")}
    uniform = "\r\n" if endings == {"\r\n"} else None
    result: list[str] = []
    done = shift = 0
    for hunk, signed in changes:
        old = [line for sign, line in signed if sign != "+"]
        stated = hunk.source_start - bool(old)
        start = _locate(bare, list(map(_bare, old)), stated + shift, done, signed)
        if start is None:
            reason = f"does not hold the lines that the patch expects at line {hunk.source_start}"
            hint = "Make the patch again from the harness as it is now."
            raise Conflict([Obstacle(address.join(path), reason)], hint=hint)
        found = lines[start : start + len(old)]
        # A patch that has lost or gained its CRs on the way takes the file's line ends.
        ending = ("\r\n" if found[0].endswith("\r\n") else "\n") if found != old else None if old else uniform
        result += lines[done:start]
        kept = iter(found)
        for sign, line in signed:
            if sign == "+":
                result.append(re.sub(r"\r?\n", ending, line) if ending else line)
            elif (own := next(kept)) and sign == " ":
                result.append(own)
        done, shift = start + len(old), start - stated
    return "".join(result + lines[done:])


def _locate(lines: list[str], old: list[str], expected: int, first: int, signed: list[_Line]) -> int | None:
    """The match nearest to the stated line. With no context to go by, only that line will do."""
    last = len(lines) - len(old)
    if not old:
        joins = 0 < expected <= last and not lines[expected - 1].endswith("\n")
        return expected if first <= expected <= last and not joins else None
    new = [line for sign, line in signed if sign != "-"]
    if new and not new[-1].endswith("\n"):
        first = max(first, last)
    if first <= expected <= last and lines[expected : expected + len(old)] == old:
        return expected
    starts = (at for at in range(first, last + 1) if lines[at] == old[0] and lines[at : at + len(old)] == old)
    return min(starts, key=lambda at: abs(at - expected), default=None)


def _signed(hunk: Hunk) -> list[_Line]:
    lines: list[_Line] = []
    for line in hunk:
        if line.line_type == "\\" and lines:
            lines[-1] = lines[-1][0], lines[-1][1].removesuffix("\n")
        elif line.line_type in ("+", "-", " "):
            lines.append((line.line_type, line.value))
    return lines


def _bare(line: str) -> str:
    return f"{line[:-2]}\n" if line.endswith("\r\n") else line
