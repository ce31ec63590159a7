"""The suffixes that the table of formats shares with the model: settings hold secrets, and code nests by dots."""

from __future__ import annotations

JSON = "json jsonc json5"
YAML = "yaml yml"
TOML = "toml"
INI = "ini cfg"
PYTHON = "py pyi"
TYPESCRIPT = "ts tsx mts cts js jsx mjs cjs"
CODE = tuple(f".{suffix}" for format in (PYTHON, TYPESCRIPT) for suffix in format.split())
_SETTINGS = tuple(f".{suffix}" for format in (JSON, YAML, TOML, INI) for suffix in format.split())


def holds_settings(path: str) -> bool:
    return path.lower().endswith(_SETTINGS)
