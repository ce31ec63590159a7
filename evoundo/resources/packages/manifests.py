"""The files that list packages, by their names."""

from __future__ import annotations

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from posixpath import basename

from evoundo.model.content import Content
from evoundo.model.state import File, Inode
from evoundo.resources.packages.manifest import Manifest, what_they_use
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


def with_lines(path: str, file: Inode | None, source: Inode | None, packages: Collection[str]) -> Inode | None:
    """The file with the entries that `source` has for these packages. One that cannot be read stays as it is."""
    standing = file or source
    with suppress(ValueError):
        if isinstance(standing, File) and isinstance(source, File | None):
            own, other = read(path, standing.content), read(path, source.content) if source else None
            entries = {key: one for key, one in own.entries.items() if file and own.package(key) not in packages}
            if other:
                entries |= {key: one for key, one in other.entries.items() if other.package(key) in packages}
                entries |= what_they_use(other, [key for key in entries if other.package(key) in packages], entries)
            if entries != (own.entries if file else {}):
                data = own.written(entries, other)
                return (
                    source
                    if other and data == other.written(other.entries, other)
                    else replace(standing, content=Content(data))
                )
    return file
