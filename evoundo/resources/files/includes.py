"""The files that a config takes in: OpenClaw's JSON with `$include`, and Codex's TOML with `config_file`."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import suppress

from evoundo.model.change import Change
from evoundo.model.patterns import path_matcher
from evoundo.model.state import File, State
from evoundo.model.suffixes import named
from evoundo.resources.files.lookup import KeyedFile, NotByKey, format_name

_OTHER_SPELLINGS = (b"\0", b"\\u0024", b"\\u006", b"\\u007", b"\\x24", b"\\x6", b"\\x7")  # UTF-16, and escapes
_KEYS = {"json": "$include", "toml": "config_file"}
_MOST_NESTED = 10  # OpenClaw's own limit


def included(state: State, path: str) -> list[tuple[str, str]]:
    """Each file that this one includes, also by way of others, with the place at which its keys then stand."""
    found: dict[tuple[str, str], None] = {}
    latest = [(path, "")]
    for _ in range(_MOST_NESTED):
        inner = ((file, under + place) for outer, under in latest for file, place in _named_in(state, outer))
        latest = [one for one in dict.fromkeys(inner) if one not in found][:1000]
        found |= dict.fromkeys(latest)
    return list(found)


def changed_among(patterns: Sequence[str], change: Change) -> set[str]:
    """The changed paths that these patterns match, or that a file includes which they match."""
    if not patterns:
        return set()
    matches = path_matcher(patterns)
    configs = [path for path in change.after if named(path).endswith((".json", ".json5")) and matches(path)]
    parts = {file for state in (change.before, change.after) for path in configs for file, _ in included(state, path)}
    return {path for path in change.paths if path in parts or matches(path)}


def _named_in(state: State, path: str) -> Iterator[tuple[str, str]]:
    inode = state.get(path)
    if not (isinstance(inode, File) and (key := _KEYS.get(format_name(path)))):
        return
    data = inode.content.read()
    if key.encode() not in data and not any(sign in data for sign in _OTHER_SPELLINGS):
        return
    with suppress(NotByKey):  # a change to such a file touches all of its rules
        for place, name in KeyedFile(path, inode.content).strings_at(key):
            place = place if key == "$include" else ""  # a role's file is a whole config
            file = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            yield from ((one, place) for one in ([file] if not name.startswith(("/", "~/")) else _ends_of(file, state)))


def _ends_of(full: str, state: State) -> list[str]:
    """The longest end of a full path that is in the harness."""
    names = full.split("/")
    return [end for start in range(1, len(names)) if (end := "/".join(names[start:])) in state][:1]
