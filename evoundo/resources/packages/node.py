"""`node_modules`. A package is its folder with all that is nested there, its links in `.bin`, and its lock entries."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from posixpath import dirname, normpath
from typing import Any

from evoundo.model import address
from evoundo.model.bundle import Tree, Unit, unit_address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Inode, Link, State, parents
from evoundo.resources.packages.imports import later_imports
from evoundo.resources.packages.kind import PackageFolder, PackageNeed
from evoundo.resources.packages.manifest import Manifest
from evoundo.resources.packages.npm_manifests import NpmLock, npm_needs

_LOCK = "/.package-lock.json"
_TOP = re.compile(r"/(?:@[^/]+/|\.bin/)?[^/]+")
_PACKAGE = re.compile(r"(?:/(?:@[^/]+/)?[^/]+/node_modules)*/(?:@[^/]+/)?[^/.@][^/]*")
_STORES = {
    "/.pnpm": "pnpm",
    "/.modules.yaml": "pnpm",
    "/.yarn-integrity": "Yarn",
    "/.yarn-state.yml": "Yarn",
    "/.bun": "Bun",
    "/.deno": "Deno",
}
_SCRIPTS = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx")


class NodeModules(PackageFolder):
    language = "npm"

    def why_whole(self, trees: Sequence[Tree]) -> str | None:
        if manager := next((name for path, name in _STORES.items() for tree in trees if path in tree), None):
            return f"{manager} keeps one record of all its packages"
        return "npm's record of it cannot be read" if any(_LOCK in t and not _lock(t) for t in trees) else None

    def divide(self, tree: Tree) -> dict[str, Unit]:
        files: dict[str, dict[str, Inode]] = defaultdict(dict)
        for path, inode in tree.items():
            if not (top := _TOP.match(path)) or path == _LOCK:
                continue
            if isinstance(inode, Folder) and re.fullmatch(r"/@[^/]+|/\.bin", path):
                continue
            if path.startswith("/.bin/") and isinstance(inode, Link) and re.match(r"\.\./[^.]", inode.target):
                top = _TOP.match(normpath(f"/.bin/{inode.target}")) or top
            files[top[0]][path] = inode
        entries: dict[str, dict[tuple[str, ...], Any]] = defaultdict(dict)
        if lock := _lock(tree):
            for key, value in lock.entries.items():
                entries[f"/{name}" if (name := lock.package(key)) else _LOCK][key] = value
        return {
            name: Unit(files[name], name[1:] * is_package, str(_about(tree, name).get("version", "")), entries[name])
            for name in {*files, *entries}
            for is_package in [not name.startswith("/.") and isinstance(tree.get(name), Folder | Link)]
        }

    def with_units(self, tree: Tree, units: Mapping[str, Unit | None], like: Tree) -> Tree:
        result, now = dict(super().with_units(tree, units, like)), self.units(tree)
        entries = {key: value for unit in {**now, **units}.values() if unit for key, value in unit.entries.items()}
        lock, other = _lock(tree), _lock(like)
        if (not entries and not other) or (other and other.entries == entries):
            result.pop(_LOCK, None)
            return result | ({_LOCK: like[_LOCK]} if other else {})
        file, lock = tree.get(_LOCK) or like.get(_LOCK), lock or other
        if lock and isinstance(file, File) and lock.entries != entries:
            file = replace(file, content=Content(lock.written(entries, None)))
        return result | ({_LOCK: file} if file else {})

    def needs(self, root: str, tree: Tree, manifests: Mapping[str, Manifest]) -> Iterator[PackageNeed]:
        wants = [(address.join(p), "", *one, False) for p, manifest in manifests.items() for one in manifest.declared()]
        for name, unit in self.units(tree).items():
            nested = (path[:-13] for path in unit.files if path.endswith("/package.json") and "/node_modules/" in path)
            for folder in filter(_PACKAGE.fullmatch, (name, *nested)):
                wants += [(unit_address(root, name), folder, *one) for one in npm_needs(_about(tree, folder))]
        for user, folder, name, wanted, is_optional in wants:
            homes = (f"{up}/node_modules/{name}" for up in (folder, *parents(folder)) if up)
            home = next((one for one in homes if one in tree), f"/{name}")
            version = str(_about(tree, home).get("version", "no version")) if home in tree else None
            top = _TOP.match(home)
            is_met = is_optional if version is None else _accepts(wanted, version)
            yield PackageNeed(user, top[0] if top else home, f"{name}@{wanted}", version, is_met)

    def lost_imports(self, root: str, edit: Change, alone: State) -> Iterator[tuple[str, str, str]]:
        now = self.units(edit.before.tree(root))
        lost = {name for name, unit in now.items() if unit.name and root + name not in edit.after}
        for path, line, module in later_imports(edit.after, alone, _SCRIPTS) if lost else ():
            name = top[0] if (top := _TOP.match(f"/{module}")) else ""
            has_another = any(f"{up}/node_modules{name}" in edit.after for up in parents(path))
            if name in lost and dirname(root) in (*parents(path), "") and not has_another:
                yield path, line, name


def _lock(tree: Tree) -> NpmLock | None:
    return _read_lock(file.content) if isinstance(file := tree.get(_LOCK), File) else None


@lru_cache(16)
def _read_lock(content: Content) -> NpmLock | None:
    with suppress(ValueError):
        return NpmLock(content.read())
    return None


def _about(tree: Tree, folder: str) -> Mapping[str, Any]:
    """Its package.json. That of a linked package lies elsewhere, and npm's record has what matters of it."""
    if isinstance(tree.get(folder), Link) and (lock := _lock(tree)):
        target = lock.entries.get(("packages", f"node_modules{folder}"), {}).get("resolved")
        return dict(lock.entries.get(("packages", str(target)), {}))
    return _parsed(file.content) if isinstance(file := tree.get(f"{folder}/package.json"), File) else {}


@lru_cache(8192)
def _parsed(content: Content) -> Mapping[str, Any]:
    with suppress(ValueError, RecursionError):
        return data if isinstance(data := json.loads(content.read()), dict) else {}
    return {}


@lru_cache(8192)
def _accepts(wanted: str, version: str) -> bool:
    """False for what is no range, such as a URL. Such a need then breaks only if the version changes."""
    from semantic_version import NpmSpec, Version

    with suppress(ValueError, AttributeError):
        text = re.sub(r"(?<=[<>=^~]) +", "", re.sub(r"^npm:.+@", "", wanted).strip())
        return text in ("", "*") or Version(version) in NpmSpec(text)
    return False
