"""Reads a manifest or a lock file as its entries for packages, and writes it with others."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from posixpath import basename
from typing import Any

from evoundo.model.content import Content
from evoundo.model.state import File, Inode

Key = tuple[str, ...]  # the keys that lead to a list or a table of packages, and then the package's name there
Entries = Mapping[Key, Any]

_NPM_LISTS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_NPM_NAME = re.compile(r"node_modules/((?:@[^/]+/)?[^/]+)")
_REQUIREMENT = re.compile(r"\s*(?:\S*/(\w[\w.]*)-[^/\s]+\.whl|(\w[\w.-]*)\s*(?:$|[\[(<>=!~;@#\\]|--))")
_LOGICAL_LINE = re.compile(r"(?:.*\\\r?\n)*.*\n(?: +#.*\n)*")


class Manifest:
    """ValueError if the file cannot be read as one."""

    language = "python"
    is_lock = False

    def __init__(self, data: bytes) -> None:
        self.text, self.entries = data.decode(), dict[Key, Any]()
        try:
            self._data = self._parsed()
            for path in self._lists(self._data):
                self.entries |= {(*path, name): value for name, value in self._members(_at(self._data, path)).items()}
            self.locked(), list(self.declared()), [self.uses(key) for key in self.entries]
        except (TypeError, KeyError, AttributeError, RecursionError) as error:
            raise ValueError("not a manifest") from error

    def package(self, key: Key) -> str:
        """The package that an entry belongs to."""
        return key[-1]

    def declared(self) -> Iterator[tuple[str, str]]:
        """The name and the requirement of each package that the project asks for."""
        if not self.is_lock:
            yield from (
                (key[-1], line) for key, lines in self.entries.items() for line in lines if isinstance(line, str)
            )

    def locked(self) -> Mapping[str, list[str]]:
        """The versions of each package that a lock file holds."""
        return {}

    def uses(self, key: Key) -> list[str]:
        """The packages without which an entry of a lock file is not whole."""
        return []

    def essence(self, value: Any) -> Any:
        """An entry without what only follows from the others."""
        return value

    def written(self, entries: Entries, like: Manifest | None) -> bytes:
        """With exactly these entries. A list that ends empty goes, unless `like` has it."""
        data = self._editable()
        wanted: dict[Key, dict[str, Any]] = {path: {} for path in self._lists(self._data)}
        for key, value in entries.items():
            wanted.setdefault(key[:-1], {})[key[-1]] = value
        for path, members in wanted.items():
            holder = data
            for depth, step in enumerate(path, 1):
                if step not in holder:
                    self._add(holder, step, [] if depth == len(path) and self.language == "python" else {})
                holder = holder[step]
            self._fill(holder, members)
        for path in wanted:
            while path and not _at(data, path) and not (like and _at(like._data, path) is not None):
                if path in (("lines",), ("package",), ("packages",)) or _at(data, path) is None:
                    break
                del _at(data, path[:-1])[path[-1]]
                path = path[:-1]
        return self._text(data, like).encode()

    def _members(self, holder: Any) -> dict[str, Any]:
        members = defaultdict(list)
        for item in holder:
            members[self._name(item)].append(item)
        return {name: items for name, items in members.items() if name}

    def _fill(self, holder: Any, members: Mapping[str, Any]) -> None:
        now = self._members(holder)
        for name in sorted(name for name in {*now, *members} if now.get(name) != members.get(name)):
            names = [self._name(item) for item in holder]
            own = [index for index, one in enumerate(names) if one == name]
            at = own[0] if own else next((index for index, one in enumerate(names) if one > name), len(names))
            for index in reversed(own):
                del holder[index]
            for item in reversed(members.get(name, ())):
                holder.insert(at, item)

    def _add(self, holder: Any, key: str, value: Any) -> None:
        holder[key] = value

    def _name(self, item: Any) -> str:
        found = _REQUIREMENT.match(item) if isinstance(item, str) else None
        return python_name(found[1] or found[2]) if found else ""

    def _editable(self) -> Any:
        return self._parsed()

    def _parsed(self) -> Any:
        raise NotImplementedError

    def _lists(self, data: Any) -> list[Key]:
        raise NotImplementedError

    def _text(self, data: Any, like: Manifest | None) -> str:
        raise NotImplementedError


class RequirementsFile(Manifest):
    def declared(self) -> Iterator[tuple[str, str]]:
        for name, line in super().declared():
            yield name, name if ".whl" in line else re.split(r"\s+(?:#|--)|\\", line)[0].strip()

    def _name(self, item: Any) -> str:
        """A path or a URL stands for its package."""
        return super()._name(item) or (item.strip() if re.match(r"-e|--editable|[./]|\S+://", item) else "")

    def _parsed(self) -> Any:
        return {"lines": _LOGICAL_LINE.findall(self.text.removesuffix("\n") + "\n" * bool(self.text))}

    def _lists(self, data: Any) -> list[Key]:
        return [("lines",)]

    def _text(self, data: Any, like: Manifest | None) -> str:
        return "".join(data["lines"])


class Pyproject(Manifest):
    _SOURCES = ("tool", "uv", "sources")

    def declared(self) -> Iterator[tuple[str, str]]:
        # An extra or a group need not be installed, and then its needs are unmet before the undo too.
        lines = ((key, line) for key, value in self.entries.items() if key[:-1] != self._SOURCES for line in value)
        return ((key[-1], line) for key, line in lines)

    def package(self, key: Key) -> str:
        return python_name(key[-1])

    def _members(self, holder: Any) -> dict[str, Any]:
        return dict(holder) if isinstance(holder, dict) else super()._members(holder)

    def _fill(self, holder: Any, members: Mapping[str, Any]) -> None:
        if not isinstance(holder, dict):
            return super()._fill(holder, members)
        import tomlkit

        for name in [name for name in {**holder, **members} if holder.get(name) != members.get(name)]:
            if name in members:
                holder[name] = tomlkit.value(_inline(members[name]))
            else:
                del holder[name]
        return None

    def _add(self, holder: Any, key: str, value: Any) -> None:
        holder[key] = {} if key == "sources" else value

    def _parsed(self) -> Any:
        import tomllib

        return tomllib.loads(self.text)

    def _editable(self) -> Any:
        import tomlkit

        return tomlkit.parse(self.text)

    def _lists(self, data: Any) -> list[Key]:
        tables = ("project", "optional-dependencies"), ("dependency-groups",)
        plain = ("project", "dependencies"), ("tool", "uv", "dev-dependencies"), self._SOURCES
        return _present(data, [*plain, *((*table, name) for table in tables for name in _at(data, table) or ())])

    def _text(self, data: Any, like: Manifest | None) -> str:
        return str(data.as_string())


class UvLock(Manifest):
    """The project's own tables are taken out of the list of packages, since they list packages themselves."""

    is_lock = True
    _TABLES = ("optional-dependencies",), ("dev-dependencies",), ("metadata",), ("metadata", "requires-dev")

    def locked(self) -> Mapping[str, list[str]]:
        found = {name: [table.get("version")] for name, table in self._data["project"].items()}
        found |= {key[1]: [one.get("version") for one in value] for key, value in self.entries.items() if len(key) == 2}
        return {name: [*filter(None, versions)] for name, versions in found.items()}

    def uses(self, key: Key) -> list[str]:
        if len(key) > 2:
            return [key[-1]] * (key[2] != "metadata")
        lists = (
            (one.get("dependencies", ()), *one.get("optional-dependencies", {}).values()) for one in self.entries[key]
        )
        return [item["name"] for some in lists for items in some for item in items]

    def _name(self, item: Any) -> str:
        return str(item["name"])

    def _parsed(self) -> Any:
        import tomllib

        data = tomllib.loads(self.text)
        members, tables = data.get("manifest", {}).get("members", ()), data["package"]
        own = {one["name"]: one for one in tables if one["name"] in members or "." in one["source"].values()}
        return {"project": own, "package": [one for one in tables if one["name"] not in own]}

    def _lists(self, data: Any) -> list[Key]:
        found: list[Key] = [("package",)]
        for name, table in data["project"].items():
            groups = [
                (*path, group) for path in self._TABLES if path[-1] != "metadata" for group in _at(table, path) or ()
            ]
            found += [("project", name, *path) for path in (("dependencies",), ("metadata", "requires-dist"), *groups)]
        return _present(data, found)

    def _text(self, data: Any, like: Manifest | None) -> str:
        """As uv writes it. An extra that has lost its packages goes, unless `like` has it."""
        for name, package in data["project"].items():
            extras, filled = ("metadata", "provides-extras"), package.get("optional-dependencies", {})
            kept = {*filled, *((like and _at(like._data, ("project", name, *extras))) or ())}
            if names := [one for one in dict.fromkeys([*(_at(package, extras) or ()), *filled]) if one in kept]:
                package.setdefault("metadata", {})["provides-extras"] = names
            elif _at(package, extras):
                del package["metadata"]["provides-extras"]
                package["metadata"] = package["metadata"] or None
        text = self.text.partition("\n[[package]]\n")[0]
        order = "name", "version", "source", "resolution-markers", "dependencies", "sdist", "wheels", "requires-dist"
        for package in sorted([*data["project"].values(), *data["package"]], key=lambda one: one["name"]):
            for path in ((), *self._TABLES):
                if (table := _at(package, path)) is None:
                    continue
                text += f"\n[package.{'.'.join(path)}]\n" if path else "\n[[package]]\n"
                for key in sorted(table, key=lambda key: (order.index(key) if key in order else len(order), key)):
                    value, most_on_a_line = table[key], "metadata" in path
                    if isinstance(value, list) and len(value) > most_on_a_line and key != "provides-extras":
                        text += f"{key} = [\n" + "".join(f"    {_inline(item)},\n" for item in value) + "]\n"
                    elif (*path, key) not in self._TABLES:
                        text += f"{key} = {_inline(value)}\n"
        return text


class PackageJson(Manifest):
    language = "npm"

    def declared(self) -> Iterator[tuple[str, str]]:
        return iter(()) if self.is_lock else ((key[-1], str(value)) for key, value in self.entries.items())

    def _members(self, holder: Any) -> dict[str, Any]:
        return {name: value for name, value in holder.items() if name}

    def _fill(self, holder: Any, members: Mapping[str, Any]) -> None:
        names = [name for name in holder if name in members or not name]
        for name in sorted(members.keys() - holder.keys()):
            names.insert(next((index for index, one in enumerate(names) if one > name), len(names)), name)
        filled = {name: members[name] if name else holder[name] for name in names}
        holder.clear()
        holder.update(filled)

    def _parsed(self) -> Any:
        return json.loads(self.text)

    def _lists(self, data: Any) -> list[Key]:
        return _present(data, [(name,) for name in _NPM_LISTS])

    def _text(self, data: Any, like: Manifest | None) -> str:
        indent = re.search(r"\n([ \t]+)", self.text)
        text = json.dumps(data, indent=indent[1] if indent else None, ensure_ascii=False)
        return text.replace("\n", "\r\n" if "\r\n" in self.text else "\n") + self.text[len(self.text.rstrip()) :]


class NpmLock(PackageJson):
    is_lock = True

    def package(self, key: Key) -> str:
        """What is nested or linked belongs to the package at the top of `node_modules`."""
        if key[:-1] != ("packages",):
            return key[-1]
        top = _NPM_NAME.match(key[1])
        return top[1] if top else self._links.get(key[1].partition("/node_modules/")[0], "")

    def locked(self) -> Mapping[str, list[str]]:
        tops = ((_NPM_NAME.fullmatch(key[1]), value) for key, value in self.entries.items() if key[0] == "packages")
        return {top[1]: [value["version"]] if "version" in value else [] for top, value in tops if top}

    def uses(self, key: Key) -> list[str]:
        if key[:-1] != ("packages",):
            return [key[-1]] * (key[0] == "packages")
        needs = (name for name, _, is_optional in npm_needs(self.entries[key]) if not is_optional)
        return [name for name in needs if ("packages", f"{key[1]}/node_modules/{name}") not in self.entries]

    def essence(self, value: Any) -> Any:
        marks = "dev", "optional", "devOptional", "peer", "extraneous"
        return {key: one for key, one in value.items() if key not in marks} if isinstance(value, dict) else value

    @cached_property
    def _links(self) -> dict[str, str]:
        tops = ((_NPM_NAME.fullmatch(key), value) for key, value in self._data["packages"].items())
        return {value.get("resolved"): top[1] for top, value in tops if top and value.get("link")}

    def _lists(self, data: Any) -> list[Key]:
        own = (("packages", "", name) for name in _NPM_LISTS)
        return [("packages",), *_present(data, [*own, ("dependencies",)])]


_FORMATS = {"pyproject.toml": Pyproject, "uv.lock": UvLock, "package.json": PackageJson, "package-lock.json": NpmLock}


def manifest_at(path: str) -> type[Manifest] | None:
    is_requirements = re.fullmatch(r"(?:[\w-]+[-_])?requirements(?:[-_.][\w-]+)?\.txt", name := basename(path))
    return RequirementsFile if is_requirements else _FORMATS.get(name)


def with_lines(path: str, file: Inode | None, source: Inode | None, packages: Collection[str]) -> Inode | None:
    """The file with the entries that `source` has for these packages. One that cannot be read stays as it is."""
    form, standing = manifest_at(path), file or source
    with suppress(ValueError):
        if form and isinstance(standing, File) and isinstance(source, File | None):
            own, other = form(standing.content.read()), form(source.content.read()) if source else None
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


def what_they_use(lock: Manifest, keys: list[Key], present: Entries) -> dict[Key, Any]:
    """The entries of the lock file that these need, directly or not, for packages that have none in `present`."""
    held: dict[str, list[Key]] = defaultdict(list)
    for key in lock.entries:
        held[lock.package(key)] += [key] * (len(key) == 2)
    found: dict[Key, Any] = {}
    pending = [key for key in keys if key in lock.entries]
    while pending:
        for name in lock.uses(pending.pop()):
            if not any(key in present or key in found for key in held[name]):
                found |= {key: lock.entries[key] for key in held[name]}
                pending += held[name]
    return found


def npm_needs(about: Mapping[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """The name and range of each package that a package.json asks for, and whether it may be absent."""
    for kind in ("dependencies", "optionalDependencies", "peerDependencies"):
        for name, wanted in about[kind].items() if isinstance(about.get(kind), dict) else ():
            is_optional = kind == "peerDependencies" and _at(about, ("peerDependenciesMeta", name, "optional"))
            yield name, str(wanted), bool(is_optional)


def python_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _at(data: Any, path: Key) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _present(data: Any, paths: list[Key]) -> list[Key]:
    return [path for path in paths if _at(data, path) is not None]


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(one)}" for key, one in value.items()) + " }"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
