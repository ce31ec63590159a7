"""Warnings for code in a language that no format reads. Definitions are told by their look, so none is a conflict."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from posixpath import basename, splitext

from evoundo.model.address import bundle_of
from evoundo.model.change import Change
from evoundo.model.state import State
from evoundo.planner.inodes import text_of

_LARGEST = 1 << 20
_SHELL = "sh bash zsh ksh fish"
# The suffixes whose files can use each other's names.
_LANGUAGES = (
    *(_SHELL, "c h cc cpp cxx hh hpp m mm cu", "java kt kts scala groovy gradle", "rb rake", "pl pm", "ex exs"),
    *("ps1 psm1", "clj cljs", "el lisp scm rkt", "vue svelte astro", "ml mli", "fs fsx", "erl hrl"),
    *("go", "rs", "cs", "swift", "php", "lua", "dart", "zig", "nim", "jl", "r", "hs", "cr", "sol", "awk", "tcl", "vim"),
    *("nu", "gd", "elm", "coffee", "d", "pas", "proto", "graphql gql"),
)
_LANGUAGE_OF = {f".{suffix}": language for language in _LANGUAGES for suffix in language.split()}
_INTERPRETER = re.compile(r"#!\s*\S*?(?:env\s+(?:-\S+\s+)*)?([a-z]+)[\d.]*(?:\s|$)")
_INTERPRETERS = {"ruby": "rb", "perl": "pl", "dash": "sh"}

_STRING = r""""(?:[^"\\\n]|\\.)*"|(?<![\w&<])'(?:[^'\\\n]|\\.)*'"""
_COMMENT = r"(?<!\S)(?:#(?!define|\[|\{)|//|-- |;;).*|/\*[\s\S]*?(?:\*/|\Z)"
_NO_CODE = re.compile(f"{_STRING}|{_COMMENT}")
_FIELD = re.compile(r"\$\([^()]*\)?|\$\w+|\$?\{[^{}]*\}?")  # what a string may hold of code
_NAME = r"([A-Za-z_]\w*)"
_DEFINITION = re.compile(
    rf"""\b(?:func|fn|fun|function|def|defp|defn|defun|defmodule|sub|proc|class|module|trait|interface|type|alias)
        \ +(?:\([^()]*\)\ *|\w+[.:])?{_NAME}
    | \b(?:struct|enum|union)\ +{_NAME}\ *[{{<(:;]
    | (?:\#define|\bmacro_rules!)\ +{_NAME}
    | \b(?:mod|static(?:\ mut)?|typedef(?:\ \w+)+)\ +\**{_NAME}\ *[{{:;]
    | ^\ *{_NAME}\ *\(\)\ *[{{(]
    | ^[\ \t]*(?!return|else|new|throw)(?:[\w:<>,\[\]]+[\ *&]+){{1,6}}{_NAME}\([^;()]*\)[\w\ ,]*(?:\{{|\n\ *\{{)
    | ^(?:import|use)\ +["\w:./-]*?{_NAME}"?;?$""",
    re.MULTILINE | re.VERBOSE,
)
_SHELL_FUNCTION = re.compile(r"\s*(?:(?:function|alias) +([\w:.-]+)|([\w:.-]+) *\(\))")
# What stands before the name of a command: an operator, a keyword or the pattern of a case, and then settings.
_COMMAND = r"(?:^|[;&|({`!]|^[^()]*\)|\b(?:if|elif|then|do|else|while|until|time|trap|export -f))\s*(?:\w+=\S*\s+)*"
# Several declarations under one keyword: `import (...)` in Go, and `use a::{...}` in Rust.
_GROUP = re.compile(r"^(import|const|var|type) \(\n([^()]*)\)|^(use) [\w:]*\{([^{}]*)\};", re.MULTILINE)
# A variable: after a keyword, or before the first `=` of its line.
_VARIABLE = re.compile(
    rf"""\b(?:let|var|val|const|local|my|our)\ +(?:mut\ +)?[$@%]?{_NAME}\b(?!\ +[\w*]+\ *=|\()
    | ^\s*(?:for\ +|if\ +)?(\w+(?:,\ *\w+)*)\ *:=
    | ^\s*(?:[\w<>\[\]*-]+\ +){{0,5}}[$@*]?{_NAME}\ *(?:=(?![=~>])|<-\ )""",
    re.VERBOSE,
)
_KEYWORDS = {"if", "for", "while", "switch", "catch", "self", "mut", "_"}


def still_used(edit: Change, target: State) -> Iterator[str]:
    """Where later lines have a name whose definition `edit` removes, or returning lines one that has gone since."""
    now, result = edit.before, edit.after
    edited = {path: language for path in edit.paths if (language := _language(path, now, result))}
    if not edited:
        return
    later = {path: language for path in target.differing(result) if (language := _language(path, target, result))}
    for side, other, providers, users, what in (
        (now, target, edited, later, "whose definition in {} will be gone"),
        (target, now, later, edited, "whose definition in {} was removed since"),
    ):
        for provider, language in providers.items():
            alike = [path for path in users if users[path] == language]
            for path, name in dict.fromkeys(_uses(provider, alike, side, other, result)):
                yield f"{path} uses {name}, {what.format(provider)}."


def _uses(provider: str, users: list[str], side: State, other: State, result: State) -> Iterator[tuple[str, str]]:
    """The names that `provider` defines in `side` and not in `result`, in lines that `other` does not have."""
    had, has = _code(side, provider), _code(result, provider)
    language = _language(provider, side)
    fresh = {path: set(_code(result, path)) - set(_code(other, path)) for path in users}
    for name in sorted(_shared_names(had, language) - _shared_names(has, language)):
        use = _use_of(name, had, language)
        using = [path for path in users if any(map(use.search, fresh[path]))]
        if using and not any(name in _shared_names(_code(result, p), language) for p in _files(result, language)):
            yield from ((path, name) for path in using)
    left = set(has)
    for index, line in enumerate(had if provider in fresh and language != _SHELL else ()):
        for name in _variables(line) if line[:1].isspace() and line not in left else ():
            lines = [each for each in filter(_use_of(name, (), language).search, _block(had, index)) if each in left]
            if fresh[provider].intersection(lines) and not _still_defined(name, lines[0], has):
                yield provider, name


def _language(path: str, *states: State) -> str | None:
    if bundle_of(path, *states):
        return None
    if suffix := splitext(path)[1]:
        return _LANGUAGE_OF.get(suffix.lower())
    if basename(path) in (".bashrc", ".zshrc", ".profile", ".envrc"):
        return _SHELL
    found = next(filter(None, (_INTERPRETER.match(text_of(state.get(path), _LARGEST) or "") for state in states)), None)
    return _LANGUAGE_OF.get(f".{_INTERPRETERS.get(found[1], found[1])}", found[1]) if found else None


def _files(state: State, language: str | None) -> Iterator[str]:
    return (path for path in state if _language(path, state) == language)


def _code(state: State, path: str) -> tuple[str, ...]:
    return _lines_of_code(text_of(state.get(path), _LARGEST) or "", _language(path, state) == _SHELL)


@lru_cache(maxsize=64)
def _lines_of_code(text: str, is_shell: bool) -> tuple[str, ...]:
    """Without comments, and without the plain words of strings. In a shell, `/*` is a glob."""

    def code(found: re.Match[str]) -> str:
        if found[0].startswith('"'):
            is_import = text.endswith("import ", 0, found.start())
            return found[0] if is_import else '"{}"'.format(" ".join(_FIELD.findall(found[0])))
        return ""

    def ungrouped(found: re.Match[str]) -> str:
        parts = found[2].split("\n") if found[1] else found[4].split(",")
        return "\n".join(f"{found[1] or found[3]} {part.strip()}" for part in parts)

    text = re.sub(r"""\btrap +(["'])(.*?)\1""", r"trap \2", text) if is_shell else _GROUP.sub(ungrouped, text)
    pattern = re.compile(rf"{_STRING}|(?<!\S)#.*") if is_shell else _NO_CODE
    return tuple(line.rstrip()[:500] for line in pattern.sub(code, text).splitlines() if line.strip())


@lru_cache(maxsize=64)
def _shared_names(lines: tuple[str, ...], language: str | None) -> set[str]:
    """Those that other blocks can use: definitions, constants, unindented variables, and a shell's variables."""
    names = set() if language == _SHELL else _defined("\n".join(lines))
    for line in lines:
        found = _variables(line)
        if language == _SHELL:
            found += re.findall(r"\bfor (\w+) in\b", line) + re.findall(r"\w+", line.partition("read ")[2])
            names.update(f"${name}" for name in found)
            if command := _SHELL_FUNCTION.match(line):
                names.add(command[1] or command[2])
        else:
            names.update(name for name in found if not line[0].isspace() or name[0].isupper())
    return names


def _variables(line: str) -> list[str]:
    found = _VARIABLE.search(line)
    return [name for name in re.findall(r"\w+", "".join(found.groups(""))) if name not in _KEYWORDS] if found else []


def _use_of(name: str, definitions: tuple[str, ...], language: str | None) -> re.Pattern[str]:
    if name.startswith("$"):
        # `${name:-default}` does without, and arithmetic needs no dollar sign.
        return re.compile(rf"\$(?:\{{[#!]?)?{name[1:]}\b(?!:?[-=+])|\(\([^()]*\b{name[1:]}\b")
    if language == _SHELL:
        return re.compile(rf"{_COMMAND}{re.escape(name)}(?![\w=./:-])")
    # After a dot, the name is another thing's, unless it is defined as a method or to be exported.
    method = re.compile(rf"(?:^\s.*|[).:] ?|^pub .*)\b{name}\b")
    is_member = name[0].isupper() or any(
        name in line and method.search(line) and name in _defined(line) for line in definitions
    )
    return re.compile(rf"(?<![\w{'' if is_member else '.'}]){name}\b(?!:[^:])")


def _defined(code: str) -> set[str]:
    return {"".join(groups) for groups in _DEFINITION.findall(code)} - _KEYWORDS


def _block(lines: tuple[str, ...], index: int) -> Iterator[str]:
    """The lines after one, to the end of its block."""
    indent = lines[index].removesuffix(lines[index].lstrip())
    return takewhile(lambda line: line.startswith(indent), lines[index + 1 :])


def _still_defined(name: str, use: str, lines: tuple[str, ...]) -> bool:
    """Whether a line has the name, from the head of the function down to its first use in the block."""
    for line in reversed(lines[: lines.index(use)]):
        if re.search(rf"(?<![\w.]){name}\b", line):
            return True
        if not line[0].isspace() or _DEFINITION.search(line):
            break
    return name in _variables(use) and len(re.findall(rf"\b{name}\b", use)) == 1
