"""The suffixes that the table of formats shares with the model: settings hold secrets, and code nests by dots."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType

JSON = "json jsonc json5"
YAML = "yaml yml"
TOML = "toml"
INI = "ini cfg"
PYTHON = "py pyi"
TYPESCRIPT = "ts tsx mts cts js jsx mjs cjs"
CODE = tuple(f".{suffix}" for format in (PYTHON, TYPESCRIPT) for suffix in format.split())
_SETTINGS = tuple(f".{suffix}" for format in (JSON, YAML, TOML, INI) for suffix in format.split())


# An attached file stands in a state as `@NAME`, with no suffix. These are the names that such files have on the disk,
# for the harness that this thread or task is working on. `Scope.name_attached_files` sets them.
ATTACHED_NAMES: ContextVar[Mapping[str, str]] = ContextVar("attached_names", default=MappingProxyType({}))


def named(path: str) -> str:
    """The path whose name tells the format. Ask this before looking at a suffix."""
    return ATTACHED_NAMES.get().get(path, path) if path[:1] == "@" else path


def holds_settings(path: str) -> bool:
    return named(path).lower().endswith(_SETTINGS)
