"""Finds the file that an import names."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import chain, islice
from posixpath import dirname, join, normpath, splitext
from typing import Any

import pyjson5

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import File, State, parents

# An import names the file that the compiler will write.
_SOURCES = {".js": (".ts", ".tsx", ".d.ts"), ".jsx": (".tsx",), ".mjs": (".mts", ".d.mts"), ".cjs": (".cts", ".d.cts")}
_ENDINGS = (".ts", ".tsx", ".d.ts", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".json")
_MOST_CONFIGS = 16  # they may extend each other in a circle


class Specifiers:
    """A stem is a path that may still lack its ending."""

    def __init__(self, state: State) -> None:
        self.state = state

    def path_of(self, importer: str, specifier: str) -> str | None:
        """None for a file that is absent, and for an installed package."""
        stems: Iterator[str]
        if specifier.partition("/")[0] in (".", ".."):
            stem = normpath(join(dirname(importer), specifier.partition("?")[0]))
            stems = chain([stem], self._main(stem))
        else:
            stems = chain(
                self._by_paths(importer, specifier), self._by_imports(importer, specifier), self._by_package(specifier)
            )
        paths = (path for stem in stems for path in _spellings(normpath(stem), importer))
        return next((path for path in paths if isinstance(self.state.get(path), File)), None)

    def _by_paths(self, importer: str, specifier: str) -> Iterator[str]:
        """By `paths` and `baseUrl` of the nearest tsconfig.json, or of the projects that it refers to."""
        nearest = self._nearest(importer, "tsconfig.json", "jsconfig.json")
        references = (_field(each, "path", str) for each in self._setting(nearest, "references", list) or ())
        for project in (nearest, *(self._config_path(nearest, each) for each in references if each)):
            configs = list(islice(self._extended(project), _MOST_CONFIGS))
            url, url_home = self._option(configs, "baseUrl", str)
            aliases, home = self._option(configs, "paths", dict)
            base = home if url is None else join(url_home, url)
            yield from (join(base, target) for target in _mapped(aliases, specifier))
            if url is not None:
                yield join(base, specifier)

    def _extended(self, path: str) -> Iterator[str]:
        """A config and those that it extends, the strongest first."""
        yield path
        for other in reversed(list(_strings(self._setting(path, "extends", object)))):
            yield from self._extended(self._config_path(path, other))

    def _config_path(self, origin: str, name: str) -> str:
        path = normpath(join(dirname(origin), name))
        inside = normpath(join(path, "tsconfig.json"))
        return inside if inside in self.state else path.removesuffix(".json") + ".json"

    def _option(self, configs: list[str], name: str, kind: type) -> tuple[Any, str]:
        """Its value, and the folder of the config that sets it."""
        values = ((_field(self._setting(path, "compilerOptions", dict), name, kind), dirname(path)) for path in configs)
        return next((pair for pair in values if pair[0] is not None), (None, ""))

    def _by_imports(self, importer: str, specifier: str) -> Iterator[str]:
        for path in (self._nearest(importer, "package.json"), self._nearest(importer, "deno.json", "deno.jsonc")):
            yield from (join(dirname(path), each) for each in _mapped(self._setting(path, "imports", dict), specifier))

    def _by_package(self, specifier: str) -> Iterator[str]:
        """In a package of the harness's own. Where what it exports is not built yet, its sources stand in."""
        parts = specifier.split("/")
        length = 2 if specifier.startswith("@") else 1
        if not (manifest := self._manifests.get("/".join(parts[:length]))):
            return
        folder, inner = dirname(manifest), "/".join([".", *parts[length:]])
        exports = self._setting(manifest, "exports", object)
        has_paths = isinstance(exports, dict) and any(key.startswith(".") for key in exports)
        yield from (join(folder, each) for each in _mapped(exports if has_paths else {".": exports}, inner))
        yield from self._main(folder) if inner == "." else ()
        yield from (join(folder, inner), join(folder, "src", inner))

    def _main(self, folder: str) -> Iterator[str]:
        if main := self._setting(normpath(join(folder, "package.json")), "main", str):
            yield join(folder, main)

    @cached_property
    def _manifests(self) -> dict[str | None, str]:
        """Each package.json, by the name of its package."""
        paths = (path for path in self.state if f"/{path}".endswith("/package.json"))
        return {self._setting(path, "name", str): path for path in paths if not address.bundle_of(path, self.state)}

    def _nearest(self, importer: str, *names: str) -> str:
        folders = sorted({*parents(importer), ""}, key=len, reverse=True)
        return next((path for folder in folders for name in names if (path := join(folder, name)) in self.state), "")

    def _setting(self, path: str, name: str, kind: type) -> Any:
        inode = self.state.get(path)
        return _field(_config(inode.content), name, kind) if isinstance(inode, File) else None


def _spellings(stem: str, importer: str) -> Iterator[str]:
    name, suffix = splitext(stem)
    sources = [name + each for each in _SOURCES.get(suffix, ())]
    yield from [*sources, stem] if "ts" in splitext(importer)[1] else [stem, *sources]
    yield from (stem + ending for ending in _ENDINGS)
    yield from (normpath(f"{stem}/index{ending}") for ending in _ENDINGS)


def _mapped(table: dict[str, object] | None, specifier: str) -> Iterator[str]:
    """Where a table of patterns sends a name. A pattern may hold a `*`, or end in a slash as in an import map."""
    for pattern, targets in sorted((table or {}).items(), key=lambda pair: -len(pair[0].partition("*")[0])):
        rest = "*" * pattern.endswith("/")
        head, star, tail = (pattern + rest).partition("*")
        if specifier.startswith(head) and specifier.endswith(tail) if star else specifier == pattern:
            middle = specifier[len(head) : len(specifier) - len(tail)]
            yield from ((target + rest).replace("*", middle) for target in _strings(targets))


def _strings(value: object) -> Iterator[str]:
    """A setting may be one path, a list of them, or one for each condition."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


@lru_cache(maxsize=256)
def _config(content: Content) -> object:
    try:
        return pyjson5.decode(content.read().decode("utf-8-sig", "replace"))
    except pyjson5.Json5Exception:
        return None


def _field(holder: object, name: str, kind: type) -> Any:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) else None
