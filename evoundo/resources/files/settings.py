"""A settings file as plain values, as its program loads it."""

from __future__ import annotations

import posixpath
from collections.abc import Callable
from typing import Any

import tomli

from evoundo.model.patterns import unescaped
from evoundo.model.state import File, State
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.includes import included
from evoundo.resources.files.lookup import NotByKey, front_matter

MAX_SETTINGS = 1 << 20


def parse_settings(name: str, data: bytes) -> Any:
    """Of a Markdown page, its front matter. None for an empty file. Raises ValueError."""
    import pyjson5
    import yaml

    parsers: dict[str, Callable[[str], Any]] = {
        ".toml": tomli.loads,
        ".md": lambda page: yaml.safe_load(front_matter(page)),
        **dict.fromkeys((".yaml", ".yml"), yaml.safe_load),
        **dict.fromkeys((".json", ".json5", ".jsonc"), pyjson5.decode),
    }
    parse = parsers.get(posixpath.splitext(name)[1])
    if not (parse and len(data) <= MAX_SETTINGS and (documents := decode(data))):
        raise ValueError(name)
    try:
        return parse(documents[0].text) if documents[0].text.strip() else None
    except (RecursionError, NotByKey, yaml.YAMLError, pyjson5.Json5Exception) as error:
        raise ValueError(name) from error


class SettingsFiles:
    """Files of a state, of which the first that has a key decides. What one includes comes after it."""

    def __init__(self, state: State, paths: list[str]) -> None:
        """Raises ValueError if one cannot be read."""
        parts = [part for path in paths for part in [(path, ""), *included(state, path)]]
        self._parts = [
            (path, under, parse_settings(path, inode.content.read()))
            for path, under in parts
            if isinstance(inode := state.get(path), File)
        ]

    def find(self, pointer: str) -> tuple[Any, str, str]:
        """The value, or None, with the file that has it and its place there."""
        for path, under, value in self._parts:
            if f"{pointer}/".startswith(f"{under}/"):
                place = pointer.removeprefix(under)
                for key in place.split("/")[1:]:
                    value = _entries(value).get(unescaped(key))
                if value is not None:
                    return value, path, place
        return None, "", ""

    def keys(self, pointer: str) -> list[str]:
        """Those of the map or the list at this place, in all files."""
        own = [key for key in _entries(self.find(pointer)[0]) if key != "$include"]
        lent = (_entries(value) for _, under, value in self._parts if under == pointer)
        return list(dict.fromkeys([*own, *(key for entries in lent for key in entries)]))


def _entries(value: Any) -> dict[str, Any]:
    pairs = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {str(key): inner for key, inner in pairs}
