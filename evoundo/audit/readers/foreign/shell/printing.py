"""What a command prints, where its text alone shows that."""

from __future__ import annotations

import re

from evoundo.audit.readers.foreign.shell.grammar import unescaped


def printed(words: list[str], stdin: str | None) -> str | None:
    """None also where bash, dash and zsh differ, since a log seldom says which of them ran."""
    name, *arguments = (words[1:] if words[:1] == ["sudo"] else words) or [":"]
    if name == "tee" or (name == "cat" and arguments in ([], ["-"])):
        return stdin
    if any(word.startswith("~") for word in arguments):
        return None
    if name == "echo":
        end = "" if arguments[:1] == ["-n"] else "\n"
        text = " ".join(arguments if end else arguments[1:])
        return None if "\\" in text or re.match(r"-[neE]*( |$)", text) else text + end
    if name == "printf" and arguments and not re.match(r"-(?!-$)", arguments[0]):
        return _formatted(*(arguments[1:] or [""] if arguments[0] == "--" else arguments))
    return "" if name in (":", "true") or words == ["cat", "/dev/null"] else None


def _formatted(form: str, *values: str) -> str | None:
    parts = re.split(r"(%.?)", form)
    texts, marks = [unescaped(text) for text in parts[::2]], parts[1::2]
    if None in texts or {*marks} - {"%s", "%%"}:
        return None
    pattern = "".join(
        f"{(text or '').replace('%', '%%')}{mark}" for text, mark in zip(texts, [*marks, ""], strict=True)
    )
    count = marks.count("%s")
    starts = range(0, len(values) or 1, count) if count else [0]
    return "".join(pattern % (*values[at : at + count], *[""] * count)[:count] for at in starts)
