"""requirements.txt, pyproject.toml and uv.lock."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from evoundo.resources.packages.manifest import Key, Manifest, at, present, python_name

_LOGICAL_LINE = re.compile(r"(?:.*\\\r?\n)*.*\n(?: +#.*\n)*")


class RequirementsFile(Manifest):
    def declared(self) -> Iterator[tuple[str, str]]:
        for name, line in super().declared():
            yield name, name if ".whl" in line else re.split(r"\s+(?:#|--)|\\", line)[0].strip()

    def essence(self, value: Any) -> Any:
        return value and [line.replace("\r\n", "\n") for line in value]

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
        return present(data, [*plain, *((*table, name) for table in tables for name in at(data, table) or ())])

    def _text(self, data: Any, like: Manifest | None) -> str:
        return str(data.as_string())


class UvLock(Manifest):
    """The project's own tables are taken out of the list of packages, since they list packages themselves."""

    is_lock = True
    _TABLES = ("optional-dependencies",), ("dev-dependencies",), ("metadata",), ("metadata", "requires-dev")

    def locked(self) -> Mapping[str, list[str]]:
        found = {name: [table.get("version")] for name, table in self.data["project"].items()}
        found |= {key[1]: [one.get("version") for one in value] for key, value in self.entries.items() if len(key) == 2}
        return {name: [*filter(None, versions)] for name, versions in found.items()}

    def uses(self, key: Key) -> list[str]:
        if len(key) > 2:
            return [key[-1]] * (key[2] != "metadata")
        lists = (
            (one.get("dependencies", ()), *one.get("optional-dependencies", {}).values()) for one in self.entries[key]
        )
        return [item["name"] for some in lists for items in some for item in items]

    def needs(self) -> Iterator[tuple[Key, Key, str, str, bool]]:
        """It has the ranges of the project alone."""
        from packaging.specifiers import SpecifierSet

        versions = {name: " and ".join(map(str, found)) for name, found in self.locked().items()}
        for key, value in self.entries.items():
            for name in (name for name in self.uses(key) if len(key) == 2 and versions.get(name)):
                yield key, ("package", name), f"{name} (in a range that is not recorded)", versions[name], False
            for wanted in (str(one["specifier"]) for one in value if "specifier" in one and versions.get(key[-1])):
                is_met = any(SpecifierSet(wanted).contains(one, True) for one in versions[key[-1]].split(" and "))
                yield key, ("package", key[-1]), key[-1] + wanted, versions[key[-1]], is_met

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
                (*path, group) for path in self._TABLES if path[-1] != "metadata" for group in at(table, path) or ()
            ]
            found += [("project", name, *path) for path in (("dependencies",), ("metadata", "requires-dist"), *groups)]
        return present(data, found)

    def _text(self, data: Any, like: Manifest | None) -> str:
        """As uv writes it. An extra that has lost its packages goes, unless `like` has it."""
        for name, package in data["project"].items():
            extras, filled = ("metadata", "provides-extras"), package.get("optional-dependencies", {})
            kept = {*filled, *((like and at(like.data, ("project", name, *extras))) or ())}
            if names := [one for one in dict.fromkeys([*(at(package, extras) or ()), *filled]) if one in kept]:
                package.setdefault("metadata", {})["provides-extras"] = names
            elif at(package, extras):
                del package["metadata"]["provides-extras"]
                package["metadata"] = package["metadata"] or None
        text = self.text.partition("\n[[package]]\n")[0]
        order = "name", "version", "source", "resolution-markers", "dependencies", "sdist", "wheels", "requires-dist"
        for package in sorted([*data["project"].values(), *data["package"]], key=lambda one: one["name"]):
            for path in ((), *self._TABLES):
                if (table := at(package, path)) is None:
                    continue
                text += f"\n[package.{'.'.join(path)}]\n" if path else "\n[[package]]\n"
                for key in sorted(table, key=lambda key: (order.index(key) if key in order else len(order), key)):
                    value, most_on_a_line = table[key], "metadata" in path
                    if isinstance(value, list) and len(value) > most_on_a_line and key != "provides-extras":
                        text += f"{key} = [\n" + "".join(f"    {_inline(item)},\n" for item in value) + "]\n"
                    elif (*path, key) not in self._TABLES:
                        text += f"{key} = {_inline(value)}\n"
        return text


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_inline(one)}" for key, one in value.items()) + " }"
    return f"[{', '.join(map(_inline, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
