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
from evoundo.resources.packages.kind import PackageFolder
from evoundo.resources.packages.manifest import Manifest, PackageNeed
from evoundo.resources.packages.npm_manifests import NpmLock, accepts, npm_needs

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

    def summary(self, before: Unit | None, after: Unit | None) -> str | None:
        if before and after and before.files != after.files and _differ_only_in_nesting(before, after):
            return f"{after} now has other packages nested in it"
        return super().summary(before, after)

    def merged(self, base: Unit, target: Unit, now: Unit) -> Unit | None:
        """A later install moves packages in and out of this one. That is no reason for it to stay."""
        return target if not target.files and _differ_only_in_nesting(base, now) else None

    def needs(self, root: str, tree: Tree, manifests: Mapping[str, Manifest]) -> Iterator[PackageNeed]:
        wants = [(address.join(p), "", *one, False) for p, manifest in manifests.items() for one in manifest.declared()]
        for name, unit in self.units(tree).items():
            for folder in _packages_in(unit):
                wants += [(unit_address(root, name), folder, *one) for one in npm_needs(_about(tree, folder))]
        for user, folder, name, wanted, is_optional in wants:
            homes = (f"{up}/node_modules/{name}" for up in (folder, *parents(folder)) if up)
            home = next((one for one in homes if one in tree), f"/{name}")
            version = str(_about(tree, home).get("version", "no version")) if home in tree else None
            top = _TOP.match(home)
            is_met = is_optional if version is None else accepts(wanted, version)
            yield PackageNeed(user, unit_address(root, top[0] if top else home), f"{name}@{wanted}", version, is_met)

    def lost_imports(self, root: str, edit: Change, alone: State) -> Iterator[tuple[str, str, str]]:
        now = self.units(edit.before.tree(root))
        lost = {name for name, unit in now.items() if unit.name and root + name not in edit.after}
        for path, line, module in later_imports(edit.after, alone, _SCRIPTS) if lost else ():
            name = top[0] if (top := _TOP.match(f"/{module}")) else ""
            has_another = any(f"{up}/node_modules{name}" in edit.after for up in parents(path))
            if name in lost and dirname(root) in (*parents(path), "") and not has_another:
                yield path, line, name


def _packages_in(unit: Unit) -> list[str]:
    return [path for path, inode in unit.files.items() if not isinstance(inode, File) and _PACKAGE.fullmatch(path)]


def _differ_only_in_nesting(one: Unit, other: Unit) -> bool:
    """Whether each difference comes from a nested package that came, went or got another version."""
    nested = {folder for unit in (one, other) for folder in _packages_in(unit) if "/node_modules/" in folder}
    moved = {folder for folder in nested if _about(one.files, folder) != _about(other.files, folder)}
    around = {up for folder in moved for up in parents(folder)}
    changed = (path for path in {*one.files, *other.files} if one.files.get(path) != other.files.get(path))
    return bool(moved) and all(
        path in around or "/node_modules/.bin" in path or not moved.isdisjoint([path, *parents(path)])
        for path in changed
    )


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
