"""The text that a YAML scalar stands for."""

from __future__ import annotations

import re

_BREAKS = r"(?<![ \t])[ \t]*+(?:\r?\n[ \t]*+)+"
_FOLD = re.compile(_BREAKS)
_ESCAPE = re.compile(rf"\\(?:x(\w\w)|u(\w{{4}})|U(\w{{8}})|(?:\r?\n[ \t]*+)+|(.))|(?<=\\[ \t])\s*\n\s*|{_BREAKS}")
_ESCAPED = dict(zip('0abt\tnvfre "/\\N_LP', '\0\a\b\t\t\n\v\f\r\x1b "/\\\x85\xa0\u2028\u2029', strict=True))
_BLOCK_FOLD = re.compile(r"(?m)^([^ \t\n].*)\n(\n*)(?=[^ \t\n])")


def folded(text: str) -> str:
    """One line break is a space, and of several the first is dropped."""
    return _FOLD.sub(_fold, text)


def unquoted(written: str) -> str:
    """Raises ValueError for an unknown escape."""
    if written[0] == "'":
        return folded(written[1:-1]).replace("''", "'")
    # As in JSON, two escapes may be the halves of one character.
    return _ESCAPE.sub(_unescape, written[1:-1]).encode("utf-16-le", "surrogatepass").decode("utf-16-le")


def block(lines: list[str], *, folded: bool, chomping: str | None) -> str:
    """`lines` are without their indentation."""
    text = "".join(line + "\n" for line in lines)
    if folded:
        text = _BLOCK_FOLD.sub(lambda found: found[1] + (found[2] or " "), text)
    body = text.rstrip("\n")
    return text if chomping == "+" else body if chomping or not body else body + "\n"


def _fold(breaks: re.Match[str]) -> str:
    return "\n" * (breaks[0].count("\n") - 1) or " "


def _unescape(found: re.Match[str]) -> str:
    if code := found[1] or found[2] or found[3]:
        return chr(min(int(code, 16), 0x110000))
    if not found[0].startswith("\\"):
        return _fold(found)
    if not found[4]:
        return "\n" * (found[0].count("\n") - 1)
    if found[4] not in _ESCAPED:
        raise ValueError(found[0])
    return _ESCAPED[found[4]]
