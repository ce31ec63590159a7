"""From a script to its acts, through every program that only starts another."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import dropwhile, takewhile

from evoundo.audit.readers.foreign.calls import Act
from evoundo.audit.readers.foreign.envelope import patch_acts
from evoundo.audit.readers.foreign.shell import files, services
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.syntax import Script, ShellCommand

PATHLESS = frozenset({"discard", "remote", "run"})
_RULES = files.RULES | services.RULES
_MAX_DEPTH = 8  # of commands inside commands
_NO_FILE = re.compile(r"-$|/dev/(null|zero|std\w+|tty|fd/\d+)$|[<>]\(")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/(.+)/(.+)")
_SYSTEM_FOLDER = re.compile(r"^(/usr(/local)?|/opt/homebrew)?/s?bin/")
_ASSIGNMENT = re.compile(r"\w+=")
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
# The options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "sudo": ("u g h p C D user group", 0),
    "doas": ("u", 0),
    "env": ("u unset", 0),
    "nice": ("n", 0),
    "ionice": ("c n", 0),
    "stdbuf": ("i o e", 0),
    "timeout": ("k s signal kill-after", 1),
    "flock": ("w", 1),
    "watch": ("n", 0),
    **dict.fromkeys(("time", "nohup", "setsid", "exec", "builtin", "command", "busybox", "npx", "uvx"), ("", 0)),
}


def script_acts(script: Script, depth: int = 0) -> list[Act]:
    acts = [act for command in script.commands for act in command_acts(command, depth)]
    return acts if script.is_whole else [*acts, Act("run", "a script that does not parse")]


def command_acts(command: ShellCommand, depth: int = 0) -> Iterator[Act]:
    written = [Act("edit" if ">>" in operator else "write", file) for operator, file in command.outputs]
    for act in (*_acts(command.words, command.stdin, depth), *written):
        if act.verb in PATHLESS:
            yield act
        elif socket := _SOCKET.match(act.target):
            yield Act("remote", f"{socket[1]}:{socket[2]}")
        elif not _NO_FILE.match(act.target):
            yield replace(
                act, target=_under(command.folder, act.target), source=act.source and _under(command.folder, act.source)
            )


def _under(folder: str, path: str) -> str:
    return path if path.startswith(("~", "$")) else posixpath.join(folder, path)


def _acts(words: list[str], stdin: str, depth: int) -> list[Act]:
    if not words:
        return []
    name = _SYSTEM_FOLDER.sub("", words[0])
    if words[1:] in (["--version"], ["--help"]) or words[:2] in (["command", "-v"], ["command", "-V"]):
        return []
    if name in _RULES:
        return [replace(act, words=tuple(words)) for act in _RULES[name]([name, *words[1:]])]
    if depth < _MAX_DEPTH and name in _WRAPPERS:
        valued, skipped = _WRAPPERS[name]
        rest = Arguments(words[1:], valued, options_first=True).operands[skipped:]
        if name == "env" and any(word.startswith(("-S", "-C", "--split", "--chdir")) for word in words[1:2]):
            return [Act("run", name, words=tuple(words))]
        return _acts(list(dropwhile(_ASSIGNMENT.match, rest)), stdin, depth + 1)
    starter = _STARTERS.get(re.sub(r"^(?:.*/)?(python)[\d.]*$", r"\1", name)) if depth < _MAX_DEPTH else None
    acts = starter(words[1:], stdin, depth + 1) if starter else None
    return [Act("run", name, words=tuple(words))] if acts is None else acts


def _shell(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    given = Arguments(words, "o O", options_first=True)
    source = "".join(given.operands[:1]) if given.has("c") else "" if given.operands else stdin
    return script_acts(Script(source), depth) if source else None


def _xargs(words: list[str], stdin: str, depth: int) -> list[Act]:
    given = Arguments(words, "I n P d L s a E max-args max-procs delimiter", options_first=True)
    mark = given.value("I")
    command = [word.replace(mark, "*") for word in given.operands] if mark else [*given.operands, "*"]
    return _acts(command, "", depth) if given.operands else []


def _find(words: list[str], stdin: str, depth: int) -> list[Act]:
    words = list(dropwhile(("-H", "-L", "-P").__contains__, words))
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words)) or ["."]
    names = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-name", "-iname")]
    name = names[0] if len(names) == 1 and not {"!", "-not", "-o", "-prune"} & {*words} else "*"
    found = [posixpath.join(root, "**", name) for root in roots]
    acts = [Act("list", ".")]
    for at, word in enumerate(words, 1):
        if word == "-delete":
            acts += [Act("delete", path) for path in found]
        elif word.startswith(("-fprint", "-fls")):
            acts += [Act("write", path) for path in words[at : at + 1]]
        elif word in _FIND_RUNS:
            command = list(takewhile(lambda part: part not in (";", "+"), words[at:]))
            acts += [act for path in found for act in _acts([w.replace("{}", path) for w in command], "", depth)]
    return acts


def _ssh(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    host, *command = Arguments(words, "p i o l F J L R D b c E", options_first=True).operands or [""]
    if not (source := " ".join(command) or stdin):
        return None
    verbs = {act.verb for act in script_acts(Script(source), depth)} - {"read", "list"}
    return [Act("remote", host)] if verbs - {"run"} else None if verbs else []


def _after(word: str) -> Callable[[list[str], str, int], list[Act] | None]:
    return lambda words, stdin, depth: _acts(words[1:], stdin, depth) if words[:1] == [word] and words[1:] else None


# Each is given the arguments, stdin and the depth. None: there is no telling what it starts.
_STARTERS: dict[str, Callable[[list[str], str, int], list[Act] | None]] = {
    **dict.fromkeys(("bash", "sh", "zsh", "dash", "ksh"), _shell),
    **dict.fromkeys(("apply_patch", "applypatch"), lambda words, stdin, _: patch_acts("".join(words[:1]) or stdin)),
    "eval": lambda words, _, depth: script_acts(Script(" ".join(words)), depth),
    "python": _after("-m"),
    "xargs": _xargs,
    "find": _find,
    "ssh": _ssh,
}
