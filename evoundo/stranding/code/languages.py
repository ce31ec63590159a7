"""The languages that can be followed. A new one is a module that defines LANGUAGE, and a row here."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import cast

from evoundo.model.content import Content
from evoundo.model.state import File, State
from evoundo.model.suffixes import TYPESCRIPT, named
from evoundo.resources.files.formats.encoding import decode
from evoundo.stranding.code.tree import Language, Lower, Statement

# Each module with its suffixes, and the programs that the first line of a file without a suffix may name.
_MODULES = {
    "python": ("py", r"python[\d.]*"),
    "typescript": (TYPESCRIPT, "node|bun|deno|tsx|ts-node"),
    "shell": ("sh bash zsh", "(?:ba|da|z|k)?sh"),
}
_BY_SUFFIX = {suffix: module for module, (suffixes, _) in _MODULES.items() for suffix in suffixes.split()}
_SOURCED = re.compile(r"(?m)(?:^|[;&])[ \t]*+(?:source|\.) [^;&|\n]{0,200}?([\w.-]++)[\"']?[ \t]*+(?:$|[;&|#]|2>)")
_EXPORTS = re.compile(r"(?m)^[ \t]*+(?:export |set -a|(?:exec |env )*[A-Z_]++=\S++ +\S)")


def in_order(paths: Iterable[str], state: State) -> list[str]:
    """Shell scripts that set the environment of other programs come first. One that is sourced comes last, since it
    needs the variables of the script that sources it."""
    paths = list(paths)
    found = {path: decode(state.read(path) or b"") for path in paths if _module_for(path, state) == "shell"}
    scripts = {path: documents[0].text for path, documents in found.items() if documents}
    sourced = {name for text in scripts.values() for name in _SOURCED.findall(text)}
    return sorted(
        paths, key=lambda path: (path.rpartition("/")[2] in sourced, not _EXPORTS.search(scripts.get(path, "")))
    )


def language_of(path: str, state: State) -> Language | None:
    module = _module_for(path, state)
    return language_named(module) if module else None


def is_followed(path: str, *states: State) -> bool:
    """As `language_of`, without loading a parser."""
    return any(_module_for(path, state) for state in states)


def _module_for(path: str, state: State) -> str | None:
    _, dot, suffix = named(path).rpartition("/")[2].rpartition(".")
    if dot:
        return _BY_SUFFIX.get(suffix.lower())
    return _by_first_line(inode.content) if isinstance(inode := state.get(path), File) else None


@lru_cache(maxsize=1024)
def _by_first_line(content: Content) -> str | None:
    with content.open() as stream:
        start = stream.read(200).decode("utf-8-sig", "replace")
    return next((module for module, (_, names) in _MODULES.items() if re.match(rf"#!.*\b(?:{names})\b", start)), None)


@lru_cache
def language_named(module: str) -> Language:
    return cast(Language, import_module(f".{module}", __package__).LANGUAGE)


@lru_cache(maxsize=128)
def lowered(lower: Lower, path: str, content: Content) -> tuple[Statement, ...] | None:
    documents = decode(content.read())
    return lower(path, documents[0].text) if documents else None
