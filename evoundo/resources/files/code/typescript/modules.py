"""Finds the file that an import names, and reads it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from posixpath import dirname, join, normpath, splitext
from typing import Any

import pyjson5

from evoundo.model import address
from evoundo.model.content import Content
from evoundo.model.state import File, State, parents
from evoundo.resources.files.code.typescript.scopes import read_script
from evoundo.resources.files.code.typescript.symbols import ScriptModule
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.table import FORMATS, format_of

# An import names the file that the compiler will write.
_SOURCES = {".js": (".ts", ".tsx", ".d.ts"), ".jsx": (".tsx",), ".mjs": (".mts", ".d.mts"), ".cjs": (".cts", ".d.cts")}
_ENDINGS = (".ts", ".tsx", ".d.ts", ".js", ".jsx", ".mjs", ".cjs", ".mts", ".cts", ".json")
_MOST_EXTENDED = 8


def is_script(path: str, *states: State) -> bool:
    return format_of(path) is FORMATS["typescript"] and not address.bundle_of(path, *states)


def script_at(state: State, path: str) -> ScriptModule | None:
    """None if the file is absent, is no script, or cannot be read."""
    inode = state.get(path)
    typed = "ts" in splitext(path)[1].lower()
    return _script(inode.content, typed) if isinstance(inode, File) and is_script(path, state) else None


@lru_cache(maxsize=512)
def _script(content: Content, typed: bool) -> ScriptModule | None:
    try:
        return read_script(documents[0].text, typed=typed) if (documents := decode(content.read())) else None
    except Malformed:
        return None


def imported_path(state: State, importer: str, specifier: str) -> str | None:
    """None for a file that is absent, and for a package."""
    if specifier.partition("/")[0] in (".", ".."):
        stems = [join(dirname(importer), specifier.partition("?")[0])]
    else:
        stems = list(_aliased(state, importer, specifier))
    paths = (path for stem in stems for path in _spellings(normpath(stem), importer))
    return next((path for path in paths if isinstance(state.get(path), File)), None)


def _spellings(stem: str, importer: str) -> Iterator[str]:
    name, suffix = splitext(stem)
    sources = [name + each for each in _SOURCES.get(suffix, ())]
    yield from [*sources, stem] if "ts" in splitext(importer)[1] else [stem, *sources]
    yield from (stem + ending for ending in _ENDINGS)
    yield from (normpath(f"{stem}/index{ending}") for ending in _ENDINGS)


def _aliased(state: State, importer: str, specifier: str) -> Iterator[str]:
    """Where `paths` and `baseUrl` of the nearest tsconfig.json send a name."""
    configs = (join(folder, f"{kind}config.json") for folder in (*parents(importer), "") for kind in ("ts", "js"))
    path = max((each for each in configs if each in state), key=len, default="")
    base, aliases, home = None, None, ""
    for _ in range(_MOST_EXTENDED):
        if not isinstance(inode := state.get(path), File):
            break
        config = _config(inode.content)
        options = _field(config, "compilerOptions", dict) or {}
        if base is None and (url := _field(options, "baseUrl", str)) is not None:
            base = join(dirname(path), url)
        if aliases is None:
            aliases, home = _field(options, "paths", dict), dirname(path)
        path = normpath(join(dirname(path), (_field(config, "extends", str) or "").removesuffix(".json") + ".json"))
    for pattern in sorted(aliases or (), key=lambda pattern: -len(pattern.partition("*")[0])):
        head, star, tail = pattern.partition("*")
        if specifier.startswith(head) and specifier.endswith(tail) if star else specifier == pattern:
            middle = specifier[len(head) : len(specifier) - len(tail)]
            for target in _field(aliases, pattern, list) or ():
                yield join(home if base is None else base, str(target).replace("*", middle))
    if base is not None:
        yield join(base, specifier)


@lru_cache(maxsize=32)
def _config(content: Content) -> object:
    try:
        return pyjson5.decode(content.read().decode("utf-8-sig", "replace"))
    except pyjson5.Json5Exception:
        return None


def _field(holder: object, name: str, kind: type) -> Any:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) else None
