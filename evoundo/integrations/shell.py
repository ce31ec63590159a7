"""What the words of a shell command show. They decide only what could not be taken back: the rest is judged by effect.

This stops no disguised attempt. The parser is imported only for a command that has one of a few words.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from evoundo.guard.spelling import real_path
from evoundo.integrations.baseline import STORE, STORE_IS_CLOSED, why_closed

if TYPE_CHECKING:
    from evoundo.audit.readers.foreign.calls import Act
    from evoundo.audit.readers.foreign.shell.syntax import ShellCommand

# Every other command of the guard's is a person's, and so is each that a later release adds.
FOR_AGENTS = {"status", "log", "show", "diff", "blame", "bisect", "review", "policy", "doctor", "propose", "mcp"}
FOR_AGENTS |= {"audit", "report", "suite", "demo", "completion", "help"}
_WORTH_PARSING = re.compile(r"(?i)evoundo|\b(rm|clean|stash)\b")
_FLAGS = {"--force", "--cascade", "--keep-later", "--json"}
_RUNNERS = {"uv", "uvx", "pipx", "poetry", "pdm", "hatch", "pixi", "pipenv", "conda", "env"}
_RUNNER_OPTIONS = "with from spec project directory python p extra group package env-file n name C chdir u"
_PYTHON_INTERFACE = re.compile(r"(?ms)(^|;)\s*(from |import (\w+, *)*)evoundo\b.*\.(approve|reject|undo|restore)\(")
_INERT = "sleep ls cat head tail wc grep echo true false pwd cd stat diff jq date which test"
_INERT_COMMAND = re.compile(rf"\s*(({_INERT.replace(' ', '|')}|git (status|log|diff|show))(\s.*)?)?")
_SHELLS = (["sh"], ["bash"], ["zsh"])
_ASK = "Tell the user what you need, and let them do it."


def writes_nothing(command: str) -> bool:
    """Whether it only chains programs that cannot write, so that no change beside it is its own."""
    text = re.sub(r"[\d&]?>\s*(/dev/null|&\d)(?![^\s;&|])", "", command)
    return not re.search(r"[>`(\\]|--output", text) and all(map(_INERT_COMMAND.fullmatch, re.split(r"[;&|\n]", text)))


def jobs_of(command: str) -> str:
    """The parts of it that may go on after it has returned, as a command of their own."""
    if not re.search(r"(?<![&>|])&(?![&>])|\bsetsid\b", command):
        return ""
    from evoundo.audit.readers.foreign.shell.syntax import Script

    script = Script(command)
    # A script in quotes or in a here-document may start one too.
    inner = (text for one in script.commands if one.words[:1] in _SHELLS for text in (one.stdin, *one.words[1:]))
    jobs = [f"(cd {shlex.quote(folder or '.')}; {text}\n)" for folder, text in script.jobs]
    jobs += [shlex.join(one.words[1:]) for one in script.commands if one.words[:1] == ["setsid"]]
    return "\n".join(filter(None, [*jobs, *map(jobs_of, inner)]))


def moves(command: str, cwd: str, path: str) -> bool:
    """Whether the command says that it moves this full path away."""
    acts = _acts(command, cwd) if re.search(r"\bmv\b", command) else ()
    return any(act.verb == "move" and _covers(_resolved(folder, act.source), path) for act, folder, _ in acts)


def spells_write(command: str, cwd: str, path: str) -> bool:
    """Whether the command says that it writes this full path, or a folder above it."""
    acts = ((act, folder) for act, folder, _ in _acts(command, cwd) if act.verb != "make")
    return any(_covers(_resolved(folder, word), path) for act, folder in acts for word in _changed_by(act))


def singles_out(command: str, cwd: str, folder: str, path: str) -> bool:
    """Whether the command says that it changes this path of a folder, and not that folder as a whole."""
    for act, where, _ in _acts(command, cwd):
        named = [_resolved(where, word) for word in _changed_by(act) if act.verb != "make"]
        if act.verb in ("copy", "move"):  # the target may be the folder that it goes into
            named += [f"{_resolved(where, act.target)}/{os.path.basename(act.source.rstrip('/'))}"]
        # A glob, as in `mv old/* new`, may well take all of a folder.
        inner = (one for one in named if one.count("/") > folder.count("/") and not one.endswith(("/*", "/.*", "/.")))
        if any(_covers(one, f"{folder}/{path}") for one in inner):
            return True
    return False


def copies_folder_with(command: str, cwd: str, file: str) -> bool:
    """Whether the command copies a folder to above this file, and that folder has the same file."""
    from glob import glob

    from evoundo.git.repository import read

    for act, where, _ in _acts(command, cwd):
        if act.verb == "copy" and file.startswith(target := f"{_resolved(where, act.target)}/"):
            inside, sources = file.removeprefix(target), glob(_resolved(where, act.source))
            originals = (f"{top}/{inside}" for source in sources for top in (source, os.path.dirname(source)))
            if any(one != file and os.path.isfile(one) and read(one) == read(file) for one in originals):
                return True
    return False


def moves_to(command: str, cwd: str, folder: str) -> bool:
    """Whether the command moves something to this folder, or to one above it."""
    moved = (
        (where, act.target if act.verb == "move" else act.words[-1])
        for act, where, _ in _acts(command, cwd)
        if act.verb == "move" or act.target == "git mv"
    )
    return any(_covers(_resolved(where, target), folder) for where, target in moved)


def clones(command: str, cwd: str) -> bool:
    return any(act.target == "git clone" for act, _, _ in _acts(command, cwd))


def why_refused(command: str, cwd: str, root: str) -> str | None:
    """Why the agent may not run this."""
    if not _WORTH_PARSING.search(re.sub(r"""["'\\]""", "", command)):
        return None
    for act, folder, stdin in _acts(command, cwd):
        words = _without_runner(act.words)
        program = os.path.basename(re.split("@|==", words[0])[0] if "/" not in words[0] else words[0]) if words else ""
        if program == "evoundo" and (verb := _subcommand(words)) and verb not in FOR_AGENTS:
            return f"Only a person may run `evoundo {verb}`: EvoUndo does not let the agent overrule it. {_ASK}"
        if program.startswith("python") and any(map(_PYTHON_INTERFACE.search, [stdin, *words])):
            return f"Only a person may approve, reject or undo through EvoUndo's Python interface. {_ASK}"
        if program == "git" and (reason := _why_git_refused(words, folder, root)):
            return reason
        for word in _changed_by(act):
            path = _resolved(folder, word)
            if act.verb == "delete" and _covers(path, f"{root}/{STORE}"):
                return STORE_IS_CLOSED
            if reason := why_closed(root, path):
                return reason
    return None


def _acts(command: str, cwd: str, depth: int = 0) -> Iterator[tuple[Act, str, str]]:
    """Each with the folder in which it runs, and its here-document."""
    from evoundo.audit.readers.foreign.calls import PATHLESS

    earlier = None
    for one, acts in _commands(command):
        folder = _resolved(cwd, one.folder)
        yield from ((act, folder if act.verb in PATHLESS else cwd, one.stdin) for act in acts)
        if earlier and depth < 3 and one.words in _SHELLS:  # it is piped a script
            yield from _acts(earlier.stdin or " ".join(earlier.words[1:]), folder, depth + 1)
        earlier = one


@lru_cache(maxsize=8)  # a command is asked about for each file that has changed
def _commands(command: str) -> list[tuple[ShellCommand, list[Act]]]:
    from evoundo.audit.readers.foreign.shell.acts import command_acts
    from evoundo.audit.readers.foreign.shell.syntax import Script

    return [(one, list(command_acts(one))) for one in Script(command).commands]


def _changed_by(act: Act) -> list[str]:
    from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS

    if act.verb in LOOKS | PATHLESS:
        return [act.source] if act.source and act.verb != "run" else []  # an empty folder, or a database
    return [act.target, act.source] if act.verb == "move" else [act.target]


def _without_runner(words: Sequence[str]) -> Sequence[str]:
    """The command that `uv run`, `python -m` and their like start."""
    from evoundo.audit.readers.foreign.shell.arguments import Arguments

    name = os.path.basename(words[0]) if words else ""
    if name.startswith("python") and "-m" in words:
        return [word.removesuffix(".__main__") for word in words[words.index("-m") + 1 :]]
    if name in _RUNNERS or name in ("run", "tool") or re.match(r"\w+=", name):
        return _without_runner(Arguments(words[1:], _RUNNER_OPTIONS, options_first=True).operands)
    return words


def _subcommand(words: Sequence[str]) -> str | None:
    from evoundo.audit.readers.foreign.shell.arguments import Arguments

    verb, *rest = Arguments(words[1:], "C", options_first=True).operands or [""]
    # Behind an option that takes a value, or behind `--`, the word would be no flag.
    flags = {word for before, word in pairwise([verb, *rest]) if not before.startswith("-") or before in _FLAGS}
    only_reads = flags & {"-h", "--help"} or (verb == "undo" and "--dry-run" in flags)
    return None if only_reads and "--" not in rest else verb


def _why_git_refused(words: Sequence[str], folder: str, root: str) -> str | None:
    """Git ignores the store and the hook's file, so these two would take both away, and nothing would notice."""
    from evoundo.audit.readers.foreign.shell.arguments import Arguments

    general = Arguments(words[1:], "C c git-dir work-tree", options_first=True)
    verb, *rest = general.operands or [""]
    given, folder = Arguments(rest, "e exclude m message"), _resolved(folder, general.value("C"))
    paths = [word for word in given.operands if verb == "clean" or word not in ("push", "save")]
    if not any(_covers(_resolved(folder, path), f"{root}/{STORE}") for path in paths or ["."]):
        return None
    if verb == "stash" and given.has("a all"):
        return "That would stash EvoUndo's store and its hook. Use `git stash -u`."
    if verb == "clean" and (given.has("X") or (given.has("x") and not any(STORE in word for word in rest))):
        spared = f"-e {STORE} -e settings.local.json -e hooks.json"
        return f"That would delete EvoUndo's store and its hook. Use `-x` with `{spared}`, or name the paths to clean."
    return None


def _resolved(cwd: str, word: str) -> str:
    return real_path(os.path.join(cwd, os.path.expanduser(os.path.expandvars(word.replace("\0", "")))))


def _covers(pattern: str, path: str) -> bool:
    """Whether a path with globs is this one, or a folder above it."""
    parts, names = pattern.rstrip("/").split("/"), path.split("/")
    return len(parts) <= len(names) and all(
        part == name or (fnmatchcase(name, part) and (part[0] == "." or name[0] != "."))
        for part, name in zip(parts, names, strict=False)
    )
