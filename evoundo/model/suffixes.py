"""The suffixes of settings files. The table of formats reads files by them, and secrets are masked by them."""

from __future__ import annotations

JSON = "json jsonc json5"
YAML = "yaml yml"
TOML = "toml"
INI = "ini cfg"
_SETTINGS = tuple(f".{suffix}" for format in (JSON, YAML, TOML, INI) for suffix in format.split())


def holds_settings(path: str) -> bool:
    return path.lower().endswith(_SETTINGS)
