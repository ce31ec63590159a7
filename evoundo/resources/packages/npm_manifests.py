"""package.json and package-lock.json, whose form npm's own record in `node_modules` has too."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from evoundo.model.state import parents
from evoundo.resources.packages.manifest import Entries, Key, Manifest, at, present

_NPM_LISTS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")
_NPM_NAME = re.compile(r"node_modules/((?:@[^/]+/)?[^/]+)")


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
        return present(data, [(name,) for name in _NPM_LISTS])

    def _text(self, data: Any, like: Manifest | None) -> str:
        indent = re.search(r"\n([ \t]+)", self.text)
        separators = None if indent or '": ' in self.text else (",", ":")  # npm keeps a file of one line so
        text = json.dumps(data, indent=indent[1] if indent else None, separators=separators, ensure_ascii=False)
        return text + self.text[len(self.text.rstrip()) :]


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

    def needs(self) -> Iterator[tuple[Key, Key, str, str, bool]]:
        for key in self.entries:
            for name, wanted, provider in _resolved(self.entries, key):
                if version := self.entries[provider].get("version"):
                    yield key, provider, f"{name}@{wanted}", str(version), accepts(wanted, str(version))

    def mended(self, entries: Entries) -> Entries:
        """What is nested goes with its package, and `--omit=dev` must not leave out what a later package needs."""
        gone = {key[1] for key in self.entries.keys() - entries.keys() if key[:-1] == ("packages",)}
        result = {key: value for key, value in entries.items() if len(key) > 2 or gone.isdisjoint(parents(key[1]))}
        pending = [key for key in result if key[:2] == ("packages", "") and key[2] != "devDependencies"]
        seen = set(pending)
        while pending:
            found = {provider for _, _, provider in _resolved(result, pending.pop())} - seen
            for key in (key for key in found if "dev" not in self.entries.get(key, ())):
                result[key] = {field: value for field, value in result[key].items() if field != "dev"}
            seen |= found
            pending += found
        return result

    def essence(self, value: Any) -> Any:
        marks = "dev", "optional", "devOptional", "peer", "extraneous"
        return {key: one for key, one in value.items() if key not in marks} if isinstance(value, dict) else value

    @cached_property
    def _links(self) -> dict[str, str]:
        tops = ((_NPM_NAME.fullmatch(key), value) for key, value in self.data["packages"].items())
        return {value.get("resolved"): top[1] for top, value in tops if top and value.get("link")}

    def _lists(self, data: Any) -> list[Key]:
        own = (("packages", "", name) for name in _NPM_LISTS)
        return [("packages",), *present(data, [*own, ("dependencies",)])]


def _resolved(entries: Entries, key: Key) -> Iterator[tuple[str, str, Key]]:
    """The name and range of each package that an entry of a lock file asks for, and the entry that Node would load."""
    if key[0] != "packages":
        return
    if len(key) == 2 and (link := ("packages", str(entries[key].get("resolved")))) in entries:
        yield key[1], "*", link
    for name, wanted, _ in npm_needs(entries[key] if len(key) == 2 else {"dependencies": {key[-1]: entries[key]}}):
        homes = (("packages", f"{up}/node_modules/{name}".removeprefix("/")) for up in (key[1], *parents(key[1]), ""))
        if home := next((one for one in homes if one in entries), None):
            yield name, wanted, home


@lru_cache(8192)
def accepts(wanted: str, version: str) -> bool:
    """False for what is no range, such as a URL. Such a need then breaks only if the version changes."""
    from semantic_version import NpmSpec, Version

    with suppress(ValueError, AttributeError):
        text = re.sub(r"(?<=[<>=^~]) +", "", re.sub(r"^npm:.+@", "", wanted).strip())
        return text in ("", "*") or Version(version) in NpmSpec(text)
    return False


def npm_needs(about: Mapping[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """The name and range of each package that a package.json asks for, and whether it may be absent."""
    for kind in ("dependencies", "optionalDependencies", "peerDependencies"):
        for name, wanted in about[kind].items() if isinstance(about.get(kind), dict) else ():
            is_optional = kind == "peerDependencies" and at(about, ("peerDependenciesMeta", name, "optional"))
            yield name, str(wanted), bool(is_optional)
