"""The hook's entries in an agent's settings: reading them, seeing them go, and writing the file."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import tomli

from evoundo.resources.files.formats.encoding import decode

_OURS = re.compile(r"evoundo.* hook (claude-code|codex)")


class Handler(NamedTuple):
    event: str
    group: int
    number: int
    matcher: object
    fields: dict[str, Any]


def disables_hook(file: str, old: bytes | None, new: bytes | None) -> bool:
    """Whether the new settings lose or alter what keeps the hook on, or switch all hooks off."""
    read = _codex_switches if file.lower().endswith(".toml") else _json_switches
    (had, was_off), (has, is_off) = read(file, old or b""), read(file, new or b"")
    return (is_off and not was_off) or any(entry not in has for entry in had)


def _json_switches(file: str, data: bytes) -> tuple[list[object], bool]:
    try:
        settings = json.loads(text_of(data) or "{}")
        ours = list(handlers_of(settings))
    except (ValueError, TypeError, AttributeError):
        return [], False
    # Codex trusts a handler at its place, so there one that is put in front switches ours off.
    is_placed = file.endswith("hooks.json")
    return [one if is_placed else one._replace(group=0, number=0) for one in ours], bool(
        settings.get("disableAllHooks")
    )


def _codex_switches(file: str, data: bytes) -> tuple[list[object], bool]:
    try:
        config = tomli.loads(text_of(data))
        features, states = config.get("features", {}), config.get("hooks", {}).get("state", {})
        trusted: list[object] = [
            (key, state.get("trusted_hash"))
            for key, state in states.items()
            if state.get("enabled") is not False and _holds_ours(key.rsplit(":", 3)[0])
        ]
        projects = config.get("projects", {}).items()
        trusted += [
            p for p, its in projects if its.get("trust_level") == "trusted" and _holds_ours(f"{p}/.codex/hooks.json")
        ]
        return trusted, False in (features.get("hooks"), features.get("codex_hooks"))
    except (ValueError, TypeError, AttributeError):
        return [], False


def _holds_ours(file: str) -> bool:
    return os.path.isfile(file) and bool(_OURS.search(Path(file).read_text(errors="replace")))


def handlers_of(settings: dict[str, Any]) -> Iterator[Handler]:
    """Ours."""
    for event, groups in settings.get("hooks", {}).items():
        for at, group in enumerate(groups):
            for number, handler in enumerate(group.get("hooks", [])):
                if isinstance(handler, dict) and _OURS.search(str(handler.get("command"))):
                    yield Handler(event, at, number, group.get("matcher"), handler)


def text_of(data: bytes) -> str:
    if not (documents := decode(data)):
        raise ValueError("it is not text")
    return documents[0].text.strip()


def parse(data: bytes) -> dict[str, Any]:
    """Raises ValueError for whatever could not be written back without loss."""
    settings = json.loads(text_of(data) or "{}", object_pairs_hook=_without_duplicate_keys)
    json.dumps(settings, allow_nan=False)  # Python reads NaN and 1e999, and writes what no agent can read
    if not isinstance(settings, dict) or not isinstance(hooks := settings.get("hooks", {}), dict):
        raise ValueError("it and its `hooks` must be objects")
    for event, groups in hooks.items():
        if not isinstance(groups, list) or not all(
            isinstance(group, dict) and isinstance(group.get("hooks", []), list) for group in groups
        ):
            raise ValueError(f"hooks.{event} must be a list of objects, each with a list `hooks`")
    return settings


def _without_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("an object has the same key twice")
    return members


def spelled_like(old: bytes, settings: dict[str, Any]) -> bytes:
    (document,) = decode(old) or ()
    indent = match[0] if (match := re.search(r'(?m)^[ \t]+(?=")', document.text)) else "  "
    try:
        return replace(document, text=json.dumps(settings, indent=indent, ensure_ascii=False) + "\n").encode()
    except UnicodeEncodeError:
        return replace(document, text=json.dumps(settings, indent=indent) + "\n").encode()


def write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, prefix=".evoundo-spare-", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
            if file.exists():
                shutil.copymode(file, draft.name)
            os.replace(draft.name, file)
        finally:
            Path(draft.name).unlink(missing_ok=True)
