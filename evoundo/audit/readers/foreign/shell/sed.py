"""`sed`: whether its script only prints, and what a simple one makes of a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.shell.arguments import Arguments

_PLACE = r"(?:\d+(?:~\d+)?|[+~]\d+|\$|/(?:[^/\\\n]|\\.)*/I?)"
# One command that neither writes a file nor runs a program, as `w` and `e` do.
_COMMAND = re.compile(
    rf"[\s;]*(?P<first>{_PLACE})?(?:\s*,\s*(?P<last>{_PLACE}))?\s*(?P<command>!?\s*(?:[{{}}]|[aicr#](?:[^\\\n]|\\[\s\S])*|"
    r"(?:[sy](?P<mark>[^\\\n])(?P<old>(?:\\.|(?!(?P=mark))[^\\\n])*)(?P=mark)"
    r"(?P<new>(?:\\[\s\S]|(?!(?P=mark))[^\\\n])*)(?P=mark)(?P<flags>[gpiImM\d]*)|"
    r"[pPdDnNgGhHxzl=]|[qQ]\d*|[:btT] *\w*)(?=[ \t]*(?:[;}\n]|\Z))))[\s;]*"
)
_SPECIAL = {False: r".*[\^$", True: r".*[\^$+?(){}|"}  # in basic and in extended expressions


def sed_acts(words: list[str]) -> Iterator[Act]:
    words = [re.sub(r"^(-[nErsuz]*)I", r"\1i", word) for word in words]
    if "-i" in words[:-1] and re.fullmatch(r"(\.\w+)?", words[(at := words.index("-i")) + 1]):
        words = [*words[:at], f"-i{words[at + 1]}", *words[at + 2 :]]  # BSD's takes the suffix as the next word
    words = [part for word in words for part in _with_long_option(word)]
    given = Arguments(words[1:], "e expression f file l")
    scripts, paths = given.values("e expression"), given.operands
    if not scripts and not given.has("f file"):
        scripts, paths = paths[:1], paths[1:]
    commands = None if given.has("f file") else _commands("\n".join(scripts))
    if commands is None:
        yield Act("run", "sed", note=UnknownCause.CODE)
    is_plain = not given.options.keys() - {"in-place", "e", "expression", "E", "r"}
    rewrite = partial(_rewritten, commands, given.has("E r")) if commands and is_plain else None
    for path in paths:
        if suffix := given.value("in-place"):
            yield Act("copy", path + suffix, path, exact=True)
        yield Act("overwrite", path, exact=True, rewrite=rewrite) if given.has("in-place") else Act("read", path)


def _with_long_option(word: str) -> list[str]:
    match = re.fullmatch(r"-([nErsuz]*)i(.*)", word)
    return [*(f"-{letter}" for letter in match[1]), f"--in-place={match[2]}"] if match else [word]


def _commands(script: str) -> list[re.Match[str]] | None:
    commands: list[re.Match[str]] = []
    while (at := commands[-1].end() if commands else 0) < len(script):
        if not (command := _COMMAND.match(script, at)):
            return None
        commands.append(command)
    return commands


def _rewritten(commands: list[re.Match[str]], is_extended: bool, content: str) -> str | None:
    """None unless the script only replaces literal text and deletes lines, on which all seds agree."""
    if not content.endswith("\n"):  # BSD's adds one
        return None
    lines = dict(enumerate(content[:-1].split("\n"), 1))
    end = len(lines)
    for command in commands:
        first, last = (end if place == "$" else place for place in command.group("first", "last"))
        if isinstance(first, str) and first[0] == "/" == first[-1] and not last:
            if not (pattern := _literal(first[1:-1], "/", is_extended)):
                return None
            chosen = [number for number, line in lines.items() if pattern.search(line)]
        elif all(str(place).isdigit() for place in (first, last) if place) and (not last or len(lines) == end):
            low = int(first or 1)
            chosen = [number for number in lines if low <= number <= max(low, int(last or first or end))]
        else:
            return None
        if command["command"] == "d":
            for number in chosen:
                del lines[number]
            continue
        pattern = _literal(command["old"], command["mark"], is_extended) if command["command"][0] == "s" else None
        if not pattern or command["flags"] not in ("", "g") or not re.fullmatch(r"([^\\&]|\\[^\w\n])*", command["new"]):
            return None
        new = re.sub(r"\\(.)", r"\1", command["new"]).replace("\\", "\\\\")
        lines |= {number: pattern.sub(new, lines[number], count=not command["flags"]) for number in chosen}
    return "".join(f"{line}\n" for line in lines.values())


def _literal(expression: str, mark: str, is_extended: bool) -> re.Pattern[str] | None:
    """Of plain text, with `^` before it and `.*` or `$` behind it. A dot is any character."""
    special = re.escape(_SPECIAL[is_extended])
    escapable = special.replace(re.escape(mark), "") + re.escape("]/" + mark * (mark in "#@,:%!"))
    match = re.fullmatch(rf"(\^?)((?:[^{special}]|\\[{escapable}]|\.(?!\*))+)((?:\.\*)?\$?)", expression)
    if not match:
        return None
    text = re.sub(r"\\?.", lambda part: "." if part[0] == "." else re.escape(part[0][-1]), match[2])
    return re.compile(match[1] + text + match[3])
