"""A virtual environment. A package is what its RECORD lists, its `.dist-info`, and the rest of its own folders."""

from __future__ import annotations

import csv
import hashlib
import re
from base64 import urlsafe_b64encode
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from posixpath import dirname, normpath
from typing import TYPE_CHECKING

from evoundo.model import address
from evoundo.model.bundle import Tree, Unit, unit_address
from evoundo.model.change import Change, Obstacle
from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Inode, State, parents
from evoundo.resources.packages.imports import later_imports
from evoundo.resources.packages.kind import PackageFolder, text_of
from evoundo.resources.packages.manifest import Manifest, PackageNeed, python_name

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_IN_SITE = re.compile(r"(/lib(?:64)?/[^/]+/site-packages)/([^/]+)")
_INFO = re.compile(r"/lib(?:64)?/[^/]+/site-packages/([^/-]+)-([^/]+)\.dist-info")
_INTERPRETER = re.compile(r"/bin/(?:python|pypy|𝜋thon)[\d.]*t?")
_SETTINGS = re.compile(r"(?m)^(?:home|implementation|version|version_info|include-system-site-packages) *=.*")
# What the environment is made with. It is the unit "".
_OWN = re.compile(
    rf"{_INTERPRETER.pattern}|/(?:pyvenv\.cfg|lib64|\.gitignore|CACHEDIR\.TAG)|/bin/(?i:(?:de)?activate[\w.]*|pydoc\.bat)"
    r"|/lib/[^/]+/site-packages/_virtualenv\.(?:py|pth)"
)
_REQUIRES = re.compile(r"(?im)^Requires-Dist: *(.*?)\r?\n")


class VirtualEnvironment(PackageFolder):
    language = "python"
    founding = frozenset({"", "#pip", "#setuptools", "#wheel"})

    def why_whole(self, trees: Sequence[Tree]) -> str | None:
        settings = [_SETTINGS.findall(text_of(tree, "/pyvenv.cfg")) for tree in trees]
        programs = [
            {p: one for p, one in self.units(t).get("", Unit({})).files.items() if _INTERPRETER.fullmatch(p)}
            for t in trees
        ]
        if any(one != some[0] for some in (settings, programs) for one in some):
            return "its interpreter changed"
        return None

    def divide(self, tree: Tree) -> dict[str, Unit]:
        files: dict[str, dict[str, Inode]] = defaultdict(dict)
        versions: dict[str, list[str]] = defaultdict(list)
        owners: dict[str, set[str]] = defaultdict(set)  # of each listed file, and of each folder above one
        for info in sorted(filter(None, map(_INFO.fullmatch, tree)), key=lambda found: found[0]):
            name, record = f"#{python_name(info[1])}", tree.get(f"{info[0]}/RECORD")
            versions[name].append(info[2])
            listed = _listed(dirname(info[0]), record.content) if isinstance(record, File) else ()
            for path in (info[0], *(path for path in listed if not isinstance(tree.get(path), Folder | None))):
                while path and name not in owners[path]:
                    owners[path].add(name)
                    path = path.rpartition("/")[0]
        holders = {path.rpartition("/")[0] for path in tree}
        for path, inode in tree.items():
            is_folder = isinstance(inode, Folder)
            if path in holders or path == "/.lock":  # uv leaves that empty file, whoever installs
                continue
            if _OWN.fullmatch(path) and not is_folder:
                names = {""}
            elif not (names := owners.get(path, set())):
                site = _IN_SITE.match(path)
                above = (owners[up] for up in parents(path) if site and len(up) >= site.end() and up in owners)
                if len(names := next(above, set())) != 1:
                    names = set() if is_folder else {site[0] if site and site[0] not in owners else path}
            for name in names:
                files[name][path] = inode
        return {
            name: Unit(own, name[1:], " and ".join(versions[name])) if name in versions else Unit(own)
            for name, own in files.items()
        }

    def summary(self, before: Unit | None, after: Unit | None) -> str | None:
        if _is_only_marked(before, after) or _is_only_marked(after, before):
            return f"{after} {'now' if _is_only_marked(before, after) else 'no longer'} asked for by name"
        return super().summary(before, after)

    def obstacle(self, place: str, before: Unit | None, after: Unit | None, now: Unit | None) -> Obstacle:
        if _is_only_marked(after, now):
            return Obstacle(place, "was asked for by name since")
        return super().obstacle(place, before, after, now)

    def merged(self, base: Unit, target: Unit, now: Unit) -> Unit | None:
        """`uv add` installs the project itself again each time, with one more requirement in its metadata."""
        sides = base, target, now
        info = _info_of(now)
        volatile = [f"{info}/{name}" for name in ("METADATA", "RECORD", "uv_cache.json", "uv_build.json")]
        texts = [text_of(unit.files, volatile[0]) for unit in sides]
        rests = [
            (_REQUIRES.sub("", text), {path: one for path, one in unit.files.items() if path not in volatile})
            for unit, text in zip(sides, texts, strict=True)
        ]
        if not (texts[2] and rests[0] == rests[1] == rests[2]):
            return None
        old, new, found = (_REQUIRES.findall(text) for text in texts)
        if not re.search(r'"editable": *true', text_of(now.files, f"{info}/direct_url.json")):
            return None
        wanted = [one for one in dict.fromkeys([*found, *new]) if one not in old or (one in new and one in found)]
        head, line, rest = re.split(r"(?m)(^Version:.*\n)|\Z", rests[2][0], maxsplit=1)
        data = "".join([head, line or "", *(f"Requires-Dist: {one}\n" for one in wanted), rest]).encode()
        row = f"sha256={urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}"
        record = re.sub(r"(?<=\.dist-info/METADATA,)[^\r\n]*", row, text_of(now.files, volatile[1])).encode()
        written = zip(volatile, (data, record), strict=False)
        edits = {
            p: replace(file, content=Content(one)) for p, one in written if isinstance(file := now.files.get(p), File)
        }
        return replace(now, files={**now.files, **edits})

    def needs(self, root: str, tree: Tree, manifests: Mapping[str, Manifest]) -> Iterator[PackageNeed]:
        units = self.units(tree)
        python = re.search(r"(?m)^version(?:_info)? *= *(\d+\.\d+(?:\.\d+)?)", text_of(tree, "/pyvenv.cfg"))

        def of(name: str, extra: str) -> list[tuple[str, str, str]]:
            metadata = units[name].files.get(f"{_info_of(units[name])}/METADATA")
            lines = _requirements(metadata.content) if isinstance(metadata, File) else ()
            return [(unit_address(root, name), line, extra) for line in lines]

        pending = [one for name, unit in units.items() if unit.name for one in of(name, "")]
        pending += [(address.join(path), line, "") for path, one in manifests.items() for _, line in one.declared()]
        extras: set[tuple[str, str]] = set()
        for user, line, extra in pending:  # it grows by the extras that are asked for
            if wanted := _in_force(line, extra, python[1] if python else ""):
                unit, is_met = units.get(name := f"#{python_name(wanted.name)}"), False
                with suppress(ValueError):
                    is_met = bool(unit and wanted.specifier.contains(unit.version, prereleases=True))
                found = unit.version if unit else None
                yield PackageNeed(user, unit_address(root, name), f"{wanted.name}{wanted.specifier}", found, is_met)
                for asked in {(name, one) for one in wanted.extras if unit} - extras:
                    extras.add(asked)
                    pending += of(*asked)

    def lost_imports(self, root: str, edit: Change, alone: State) -> Iterator[tuple[str, str, str]]:
        now, result = (self.units(state.tree(root)) for state in (edit.before, edit.after))
        lost = {module: name for name in now.keys() - result.keys() if now[name].name for module in _modules(now[name])}
        for path, line, module in later_imports(edit.after, alone, (".py",)) if lost else ():
            own = (f"{folder}/{module.partition('.')[0]}".lstrip("/") for folder in (dirname(path), ""))
            is_own = any(one + end in edit.after for one in own for end in (".py", "/__init__.py"))
            if module in lost and not is_own and not any(module in _modules(unit) for unit in result.values()):
                yield path, line, lost[module]


@lru_cache(4096)
def _listed(site: str, record: Content) -> list[str]:
    with suppress(csv.Error):
        rows = csv.reader(record.read().decode(errors="surrogateescape").splitlines())
        return [normpath(f"{site}/{row[0]}") for row in rows if row]
    return []


@lru_cache(4096)
def _requirements(metadata: Content) -> list[str]:
    head = re.split(r"(?<=\n)\r?\n", metadata.read().decode(errors="replace"), maxsplit=1)[0]
    return _REQUIRES.findall(head + "\n")


@lru_cache(16384)
def _in_force(line: str, extra: str, python: str) -> Requirement | None:
    """The requirement, if its marker holds on this machine for that version of Python."""
    from packaging.requirements import Requirement

    versions = {"python_full_version": python, "python_version": ".".join(python.split(".")[:2])} if python else {}
    with suppress(ValueError, KeyError):
        wanted = Requirement(line)
        return wanted if not wanted.marker or wanted.marker.evaluate({**versions, "extra": extra}) else None
    return None


def _is_only_marked(old: Unit | None, new: Unit | None) -> bool:
    """An installer notes that a package which came as a dependency is wanted for itself."""
    if not (old and new and (mark := f"{_info_of(new)}/REQUESTED") in new.files and mark not in old.files):
        return False
    return all(path.endswith(("/REQUESTED", "/RECORD")) for path, _ in old.files.items() ^ new.files.items())


def _info_of(unit: Unit) -> str:
    return next((path[:-9] for path in unit.files if path.endswith("/METADATA") and _INFO.fullmatch(path[:-9])), "")


def _modules(unit: Unit) -> set[str]:
    """The names by which it is imported, with the packages above them."""
    inner = (path[site.end(1) + 1 :] for path in unit.files if (site := _IN_SITE.match(path)))
    stems = {path.partition(".")[0] for path in inner if path.endswith((".py", ".so"))}
    return {one.replace("/", ".") for stem in stems for one in (stem, *parents(stem))}
