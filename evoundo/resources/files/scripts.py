"""The scripts in a harness that a guarded setting runs. Commands are read as text, and never run."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from evoundo.model.links import links_on_the_way
from evoundo.model.policy import Location
from evoundo.model.state import File, Folder, Inode, Link, parents
from evoundo.resources.files.lookup import format_name

_PYTHON, _JAVASCRIPT = (".py",), (".js", ".mjs", ".cjs", ".ts", ".mts")
_SHELL = (".sh", ".bash", ".zsh", ".fish")
_SCRIPTS = (*_PYTHON, *_JAVASCRIPT, *_SHELL, ".rb", ".pl", ".php", ".lua", ".ps1", ".jar")
# The next word that is no option is a program.
_RUNNER = re.compile(
    r"(?:python|pypy)[\d.]*|(?:ba|da|z|k|fi)?sh|node|bun|deno|tsx|ts-node|ruby|perl|php|lua|pwsh|java|source|\.|run|exec"
    r"|env|nohup|nice|time|timeout|sudo|xargs|command|if|then|else|elif|while|until|do|!|\{"
)
_OPTION = re.compile(r"-.*|\w+=.*|[\d.]*\d[smh]?")
_PERMISSION = re.compile(r"(?<![\w$])[A-Z]\w*\([^)]*\)")  # `Bash(./test.sh)` allows a command, and runs none
_COMPUTED_FOLDER = re.compile(r"""\$\((?:[^()]|\([^()]*\))*\)(?=["']?/)|\$\{[^}]*\}(?=["']?/)""")
_WORD = re.compile(r"""(?:"[^"\n]*"|'[^'\n]*'|\\.|[^\s;&|()`<>])+|[<>]+&?|[;&|()`\n]""")
_PYTHON_IMPORT = re.compile(r"(?m)^[ \t]*(?:from +\.?([\w.]*) +)?import +\(?([\w., ]+)")
_JAVASCRIPT_IMPORT = re.compile(r"""(?:from|import|require)\s*\(?["'](\.\.?/[^"'\n]+)["']""")
_LARGEST = 1 << 20  # a larger program is not read for what it runs


def may_be_script(path: str) -> bool:
    return format_name(path) in ("python", "typescript", "text")


@dataclass(frozen=True)
class ScriptFinder:
    at: Callable[[str], Inode | None]  # what stands at a path of the harness
    location: Location

    def run_by(self, commands: Iterable[str], file: str) -> list[str]:
        """The scripts that the commands of one setting in this file run, with those that they run in turn."""
        commands = [_PERMISSION.sub("", command) for command in commands]
        found = list(dict.fromkeys(self._named(commands, file)))
        for script in found:  # the list grows
            found += [inner for inner in dict.fromkeys(self._run_by_script(script)) if inner not in found]
        return found

    def _named(self, commands: list[str], file: str) -> Iterator[str]:
        """Agents differ on where a relative path starts, so any likely place will do: also a folder that is named."""
        starts = ["", *parents(file)]
        words = {_unquoted(word) for command in commands for word in _WORD.findall(command)}
        words.update(commands, *map(str.split, words))
        folders = (path for word in sorted(words) for path in self._paths(word, starts))
        starts += [path for path in folders if isinstance(self.at(path), Folder)]
        for command in commands:
            for word, is_surely_run in [(command, False), *_programs(command)]:
                for path in self._paths(word, starts):
                    yield from self._script_at(path, is_surely_run)

    def _run_by_script(self, path: str) -> Iterator[str]:
        if not isinstance(inode := self.at(path), File) or inode.content.size > _LARGEST:
            return
        text = inode.content.read().decode("utf-8-sig", "replace")
        shebang = text.partition("\n")[0] if text.startswith("#!") else ""
        if path.endswith(_PYTHON) or "python" in shebang:
            names = [file for outer, inner in _PYTHON_IMPORT.findall(text) for file in _imported(outer, inner)]
        elif path.endswith(_JAVASCRIPT) or "node" in shebang:
            ends = ("", *_JAVASCRIPT, "/index.js", "/index.ts")
            names = [name + end for name in _JAVASCRIPT_IMPORT.findall(text) for end in ends]
        else:
            is_shell = path.endswith(_SHELL) or "sh" in shebang
            yield from self._named([re.sub(r"(?m)(?:^|\s)#.*|\\\r?\n", " ", text)], path) if is_shell else ()
            return
        for name in names:
            yield from self._script_at(posixpath.normpath(posixpath.join(posixpath.dirname(path), name)), False)

    def _script_at(self, path: str, is_surely_run: bool) -> list[str]:
        """Also the links on the way to it. What is installed is left to its package manager."""
        links = list(links_on_the_way(self.at, path, self.location))
        if not (path := links[-1][1] if links else path):
            return []
        if not isinstance(inode := self.at(path), File) or not may_be_script(path):
            return []
        if any(up.endswith("node_modules") or self.at(f"{up}/pyvenv.cfg") for up in parents(path)):
            return []
        is_program = is_surely_run or path.endswith(_SCRIPTS) or inode.mode & 0o111
        return [*(link for link, _ in links), path] if is_program else []

    def _paths(self, word: str, starts: list[str]) -> Iterator[str]:
        """The paths in the harness that a word may stand for."""
        if not word or len(word) > 1000 or "\0" in word or "\n" in word:
            return
        root = self.location.root
        word = re.sub(r"^\$(?:HOME|\{HOME\})/", "~/", word)
        if word.startswith(("/", "~/")) and root:
            full = os.path.normpath(os.path.expanduser(word))
            real = os.path.join(os.path.realpath(os.path.dirname(full)), os.path.basename(full))
            inside = (one.removeprefix(f"{root}/") for one in (full, real) if one.startswith(f"{root}/"))
            yield from filter(None, [next(inside, None) or self.location.attachments.state_path(full)])
            return
        names = word.split("/")
        # Where the start is not known, the longest end that is in the harness is meant.
        is_open = word.startswith(("/", "~", "$")) or (word.startswith(".") and names[0] == os.path.basename(root))
        for end in ("/".join(names[i:]) for i in (range(1, len(names)) if is_open else [0])):
            paths = [posixpath.normpath(posixpath.join(start, end)) for start in starts]
            paths = [path for path in paths if path.partition("/")[0] not in ("", ".", "..")]
            if found := [p for p in paths if self.at(p) or any(isinstance(self.at(up), Link) for up in parents(p))]:
                yield from found
                return


def _programs(command: str) -> Iterator[tuple[str, bool]]:
    """The words of shell text that are run, each with whether an interpreter gets it."""
    previous, option = "", ""
    for written in _WORD.findall(_COMPUTED_FOLDER.sub(_as_variable, command)):
        word = _unquoted(written)
        if written in ";&|()`\n":
            previous, option = "", ""
        elif _OPTION.fullmatch(word):
            option = word
        else:
            if option.endswith("c") or "$(" in word:  # shell text in quotes
                yield from _programs(word) if word != command else ()
            if option == "-m":
                yield from ((file, True) for file in (*_imported("", word), *_imported(word, "__main__")))
            elif not previous or _RUNNER.fullmatch(posixpath.basename(previous)):
                yield word, bool(previous)
            # A long option may have a value, as in `uv run --with requests hook.py`.
            previous, option = previous if option.startswith("--") and "." not in word and previous else word, ""


def _as_variable(folder: re.Match[str]) -> str:
    return "$HOME" if folder[0] == "${HOME}" else "$FOLDER"


def _unquoted(word: str) -> str:
    return re.sub(r""""([^"]*)"|'([^']*)'|\\(.)""", lambda part: part[part.lastindex or 0], word)


def _imported(outer: str, inner: str) -> list[str]:
    """The files that `from OUTER import INNER` may load."""
    modules = [outer, *(f"{outer}.{name.split()[0]}" for name in inner.split(",") if name.strip())]
    return [name.strip(".").replace(".", "/") + end for name in modules if name for end in (".py", "/__init__.py")]
