"""What the output of a script shows of the files: one that is whole, those of a folder, one that is missing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from evoundo.audit.readers.foreign.calls import LOOKS, Act, FolderListing, ToolCall
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.syntax import Script, ShellCommand, under

_SILENT = ("cd", "export", "set", "true")
_MISSING = re.compile(
    r"^(?:ls|cat|sed|head|tail|nl|wc|stat|find|rg|grep): (?:cannot \w+ |can't read )?['‘]?(.+?)['’]?(?: for reading)?: "
    r"No such file or directory",
    re.MULTILINE,
)
_NOT_ALL = re.compile(r"(?i)truncated|omitted|permission denied|not permitted|command not found|\bcd: |timed out")
# A tool's own words, a secret that it masked, or bytes that were no text.
_NOT_THE_FILE = re.compile(
    r"""(?i)\A(\(.*no output|Exit code|Chunk ID|<returncode>)|"""
    r"""redacted|[=:] ?["']?\*\*\*|\b[\w-]{6}\.\.\.\w{4}\b|\ufffd"""
)
_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)
_MAX_NAMES = 100_000  # characters
_ANY_DEPTH = 1 << 10


def with_sightings(call: ToolCall) -> ToolCall:
    """The call of a shell, with the looks that its output bears out in place of those that its text suggests."""
    if "||" in call.command or "No such file" in call.output:
        call = replace(call, acts=tuple(act for act in call.acts if act.verb not in LOOKS))
    if call.ending not in ("done", "failed") or any(act.verb not in (*LOOKS, "run") for act in call.acts):
        return call
    script = Script(call.command)
    commands = [one for one in script.commands if one.words and one.words[0] not in _SILENT]
    if not script.is_whole or not commands:
        return call
    seen = list(_missing(commands, call.output))
    if call.ending == "done" and not call.is_cut and not _NOT_ALL.search(call.output):
        seen += _whole_file(commands[0], call.output) if not commands[1:] else []
        seen += _listings(commands, call.output)
    return replace(call, acts=(*seen, *call.acts))


def _missing(commands: list[ShellCommand], output: str) -> Iterator[Act]:
    for name in _MISSING.findall(output):
        if len(folders := {one.folder for one in commands if name in one.words[1:]}) == 1:
            yield Act("missing", under(folders.pop(), name))


def _whole_file(command: ShellCommand, output: str) -> list[Act]:
    """Tools trim an output, so the text is not exact. One that has as many lines as were asked for may go on."""
    limit = None
    match command.words:
        case ["cat", path]:
            pass
        case ["cat", "-n", path] | ["nl", "-ba", path]:
            output = _NUMBER.sub("", output)
        case ["sed", "-n", lines, path] if asked := re.fullmatch(r"1,(\d+)p", lines):
            limit = int(asked[1])
        case ["head", "-n", lines, path] | ["head", lines, path] if lines.lstrip("-").isdigit():
            limit = abs(int(lines))
        case _:
            return []
    is_whole = limit is None or len(output.splitlines()) < limit - 3  # blank lines at its ends may have been trimmed
    if (
        not is_whole
        or not output.strip()
        or not _prints(command)
        or _NOT_THE_FILE.search(output)
        or output.startswith(f"{command.words[0]}: ")
    ):
        return []
    return [Act("read", under(command.folder, path), old=output if output.endswith("\n") else f"{output}\n")]


def _listings(commands: list[ShellCommand], output: str) -> Iterator[Act]:
    """A name that is nowhere in the output is not in a folder that was listed, whatever else was printed."""
    for command, following in zip(commands, [*commands[1:], None], strict=True):
        is_shown = _prints(command) or (following and _prints(following) and _passes_all(following.words, output))
        for folder, listing in _listed(command.words, output) if is_shown and command.is_sure else ():
            # Only a lone `ls` of one folder shows for sure what is there, too.
            is_alone = len(commands) == 1 and command.words[0] == "ls" and len(Arguments(command.words).operands) < 3
            names = tuple(_names(output)) if is_alone and listing.depth == 1 else None
            yield Act("list", under(command.folder, folder), names=names, listing=listing)


def _listed(words: list[str], output: str) -> list[tuple[str, FolderListing]]:
    given = Arguments(words[1:])
    match words:
        case ["ls", *_] if not given.has("d directory I ignore hide B"):
            depth = _ANY_DEPTH if given.has("R") else 1
            return [(one, FolderListing(output, depth, given.has("a A all"))) for one in given.operands or ["."]]
        case ["rg", "--files", *_] if not given.options.keys() - {"files", "hidden", "u", "no-ignore"}:
            return [(one, FolderListing(output, _ANY_DEPTH, given.has("hidden"))) for one in given.operands or ["."]]
        case ["find", folder, *tests] if plain := re.fullmatch(
            r"(?:-maxdepth (\d+) ?)?(-type f ?)?(?:-print)?", " ".join(tests)
        ):
            if not (plain[1] and plain[2]):  # it would not name a folder whose files all lie deeper
                return [(folder, FolderListing(output, int(plain[1] or _ANY_DEPTH)))]
    return []


def _names(output: str) -> Iterator[str]:
    lines = output[:_MAX_NAMES].splitlines()
    if not lines or not lines[0].startswith("total "):
        return (name for line in lines for name in line.split() if "/" not in name.rstrip("/"))
    return (line.split(" -> ")[0].split(None, 8)[-1] for line in lines[1:] if line.strip())


def _prints(command: ShellCommand) -> bool:
    return not command.is_piped and all(operator.startswith("2") for operator, _ in command.outputs)


def _passes_all(words: list[str], output: str) -> bool:
    limit = re.fullmatch(r"(?:head (?:-n ?|-)|sed -n 1,)(\d+)p?", " ".join(words))
    return words == ["sort"] or bool(limit and len(output.splitlines()) < int(limit[1]))
