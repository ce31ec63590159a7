"""The files that list packages, by their names."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from posixpath import basename

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import File, Inode, State
from evoundo.resources.packages.manifest import Key, Manifest, what_they_use
from evoundo.resources.packages.npm_manifests import NpmLock, PackageJson
from evoundo.resources.packages.python_manifests import Pyproject, RequirementsFile, UvLock

_FORMATS = {"pyproject.toml": Pyproject, "uv.lock": UvLock, "package.json": PackageJson, "package-lock.json": NpmLock}


def manifest_at(path: str) -> type[Manifest] | None:
    is_requirements = re.fullmatch(r"(?:[\w-]+[-_])?requirements(?:[-_.][\w-]+)?\.txt", name := basename(path))
    return RequirementsFile if is_requirements else _FORMATS.get(name)


@lru_cache(32)
def read(path: str, content: Content) -> Manifest:
    """ValueError if it is none. The states of one proposal share most of their manifests."""
    if not (form := manifest_at(path)):
        raise ValueError(f"{path} lists no packages")
    return form(content.read())


def readable(path: str, state: State) -> Manifest | None:
    with suppress(ValueError):
        return read(path, file.content) if isinstance(file := state.get(path), File) else None
    return None


def manifests_in(folder: str, language: str, *states: State) -> list[str]:
    paths = {path for state in states for path in state.children(folder)}
    return sorted(path for path in paths if (form := manifest_at(path)) and form.language == language)


def entry_address(path: str, key: Key) -> str:
    return address.join(path, address.pointer(*key[key[0] == "lines" :]))


def with_lines(paths: Collection[str], state: State, source: State, packages: Collection[str]) -> State:
    """The state with the entries that `source` has for these packages. A file that cannot be read stays as it is."""
    for path in paths:
        with suppress(ValueError):
            if file := _with_lines(path, state.get(path), source.get(path), packages):
                state = state.edit({path: file})
    return state


def _with_lines(path: str, file: Inode | None, source: Inode | None, packages: Collection[str]) -> Inode | None:
    if not (isinstance(standing := file or source, File) and isinstance(source, File | None)):
        return None
    own, other = read(path, standing.content), read(path, source.content) if source else None
    entries = {key: one for key, one in own.entries.items() if file and own.package(key) not in packages}
    if other:
        entries |= {key: one for key, one in other.entries.items() if other.package(key) in packages}
        entries |= what_they_use(other, [key for key in entries if other.package(key) in packages], entries)
    if entries == (own.entries if file else {}):
        return None
    data = own.written(own.mended(entries), other)
    return source if other and data == other.written(other.entries, other) else replace(standing, content=Content(data))
