"""Reads a manifest or a lock file as its entries for packages, and writes it with others."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Key = tuple[str, ...]  # the keys that lead to a list or a table of packages, and then the package's name there
Entries = Mapping[Key, Any]

_REQUIREMENT = re.compile(r"\s*(?:\S*/(\w[\w.]*)-[^/\s]+\.whl|(\w[\w.-]*)\s*(?:$|[\[(<>=!~;@#\\]|--))")


class PackageNeed(NamedTuple):
    """What stands at the address `user` needs the package at `provider`, of which the version `found` stands."""

    user: str
    provider: str
    wanted: str
    found: str | None
    is_met: bool  # False also where the range cannot be read


class Manifest:
    """ValueError if the file cannot be read as one."""

    language = "python"
    is_lock = False

    def __init__(self, data: bytes) -> None:
        self._encoding = json.detect_encoding(data)  # PowerShell saves the output of `pip freeze` as UTF-16
        text = data.decode(self._encoding)
        self._is_crlf = text.count("\r\n") == text.count("\n") > 0
        self.text, self.entries = text.replace("\r\n", "\n") if self._is_crlf else text, dict[Key, Any]()
        try:
            self.data = self._parsed()
            for path in self._lists(self.data):
                self.entries |= {(*path, name): value for name, value in self._members(at(self.data, path)).items()}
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

    def needs(self) -> Iterator[tuple[Key, Key, str, str, bool]]:
        """What a lock file knows of the needs among its entries, each as in `PackageNeed`."""
        return iter(())

    def mended(self, entries: Entries) -> Entries:
        """These entries, which are to replace its own, with what follows from one for the others."""
        return entries

    def essence(self, value: Any) -> Any:
        """An entry without what only follows from the others."""
        return value

    def written(self, entries: Entries, like: Manifest | None) -> bytes:
        """With exactly these entries. A list that ends empty goes, unless `like` has it."""
        data = self._editable()
        wanted: dict[Key, dict[str, Any]] = {path: {} for path in self._lists(self.data)}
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
            while path and not at(data, path) and not (like and at(like.data, path) is not None):
                if path in (("lines",), ("package",), ("packages",)) or at(data, path) is None:
                    break
                del at(data, path[:-1])[path[-1]]
                path = path[:-1]
        text = self._text(data, like)
        return (re.sub(r"\r?\n", "\r\n", text) if self._is_crlf else text).encode(self._encoding)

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
            place = own[0] if own else next((index for index, one in enumerate(names) if one > name), len(names))
            for index in reversed(own):
                del holder[index]
            for item in reversed(members.get(name, ())):
                holder.insert(place, item)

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


def python_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def at(data: Any, path: Key) -> Any:
    for key in path:
        data = data.get(key) if isinstance(data, dict) else None
    return data


def present(data: Any, paths: list[Key]) -> list[Key]:
    return [path for path in paths if at(data, path) is not None]
