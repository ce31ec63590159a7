"""Finds the files in the harness that make up the evaluator, so that the guard protects them from the worker."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, groupby
from pathlib import Path

from evoundo.model.errors import InputError

_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|node|deno|bun|ruby|perl|source|\.")
_LAUNCHER = re.compile(r"\w+=.*|-.*|[\d.]+[smh]?|env|exec|time|timeout|nice|uv|poetry|run|npx|!|if|then|else|do|\{")
_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl")
_TESTS = ("test_*.py", "*_test.py", "tests/")
_RUNNERS = {
    "pytest": (*_TESTS, "conftest.py", "pytest.ini", "pytest.toml", "tox.ini", "pyproject.toml#/tool/pytest"),
    "unittest": _TESTS,
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "npm": ("package.json#/scripts", "*.test.*", "*.spec.*"),
}


def evaluator_files(evaluator: str, root: Path) -> list[str]:
    """Patterns for `protect`. A file that the command only reads is the worker's to change, and is not among them."""
    try:
        return list(dict.fromkeys(_of_text(evaluator, root, root)))
    except ValueError as error:
        raise InputError(f"The evaluator cannot be read as shell text: {error}.", "Put it in a script.") from None


def _of_text(text: str, root: Path, folder: Path) -> Iterator[str]:
    lexer = shlex.shlex(text.replace("\\\n", ""), posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    for is_separator, group in groupby(lexer, lambda word: bool(word) and not word.strip(";&|()\n")):
        words = [] if is_separator else list(dropwhile(_LAUNCHER.fullmatch, group))
        match words:
            case ["cd", place]:
                folder = folder / place
            case [program, *arguments]:
                yield from _of_command(program, arguments, root, folder)


def _of_command(program: str, arguments: list[str], root: Path, folder: Path) -> Iterator[str]:
    name = os.path.basename(program)
    yield from _RUNNERS.get(name, ())
    if "/" in program:
        yield from _of_script(folder / program, root)
    if not _INTERPRETER.fullmatch(name):
        return
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if re.fullmatch(r"-[a-z]*c", word) and name.endswith("sh"):
            yield from _of_text(following, root, folder)
        elif word in ("-c", "-m") and name.startswith("python"):
            yield from _shadows(folder, root)
            if word == "-m":
                yield from _of_module(following, root, folder)
        elif os.path.isfile(folder / word) or word.endswith(_SCRIPTS):
            yield from _of_script(folder / word, root)
        else:
            continue
        return


def _of_module(module: str, root: Path, folder: Path) -> Iterator[str]:
    yield from _RUNNERS.get(module, ())
    top = module.partition(".")[0]
    yield from _pattern(folder / top, root)
    yield from _pattern(folder / f"{top}.py", root)


def _of_script(script: Path, root: Path) -> Iterator[str]:
    """A script's folder holds its cases and its modules, unless that is the whole harness."""
    if not os.path.isfile(script):
        # The worker could write it, and so judge itself. What the shell expands cannot be known here.
        if any(_pattern(script, root)) and not re.search(r"[$~*?`]", name := os.path.relpath(script, root)):
            raise InputError(f"The evaluator runs {name}, which does not exist.", "Give its path in the harness.")
        return
    for path in sorted({Path(os.path.normpath(script)), Path(os.path.realpath(script))}):
        yield from _pattern(path if path.parent == root else path.parent, root)
        if path.suffix == ".py" and path.parent == root:
            yield from _shadows(root, root)


def _shadows(folder: Path, root: Path) -> Iterator[str]:
    """Python would import a new `json.py` here in place of its own."""
    for name in sorted(name for name in sys.stdlib_module_names if not name.startswith("_")):
        if not (os.path.exists(folder / name / "__init__.py") or os.path.exists(folder / f"{name}.py")):
            yield from _pattern(folder / f"{name}.py", root)
            yield from _pattern(folder / name / "__init__.py", root)


def _pattern(path: Path, root: Path) -> Iterator[str]:
    """Nothing for a path outside the harness, where the sandbox lets nobody write."""
    with suppress(ValueError):
        if (inside := Path(os.path.normpath(path)).relative_to(root).as_posix()) != ".":
            yield "/" + re.sub(r"[\\*?\[\] ]", r"\\\g<0>", inside).replace("#", "?")
