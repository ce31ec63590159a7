"""Codex silently skips a hook until the user's config.toml trusts it, by its place and a hash of its definition."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli

from evoundo.integrations.hook.agents import CODEX
from evoundo.integrations.hook.settings import Handler, handlers_of, parse, text_of
from evoundo.integrations.hook.switches import read
from evoundo.resources.files.formats.encoding import decode


def trust_of(files: Iterable[Path], handlers: Iterable[Handler]) -> dict[str, str]:
    """The hash for each key. `files` are the spellings under which Codex may find the one file."""
    hashes = {}
    for handler in handlers:
        event = re.sub("(?<=.)(?=[A-Z])", "_", handler.event).lower()
        identity = {"event_name": event, "hooks": [{"async": False, **handler.fields}]}
        text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        for file in files:
            hashes[f"{file}:{event}:{handler.group}:{handler.number}"] = (
                f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"
            )
    return hashes


def with_trust(data: bytes, dropped: Iterable[str], added: dict[str, str]) -> bytes:
    """Only those tables change. Raises ValueError where that cannot be done."""
    config = read_config(data)
    states = config.setdefault("hooks", {}).setdefault("state", {})
    (document,) = decode(data) or ()
    text = document.text
    for key in {*dropped, *added} & states.keys():
        if key not in added or states[key] != {"trusted_hash": added[key]}:
            del states[key]
            text = re.sub(rf"(?m)\n?^\[hooks\.state\.{re.escape(_quoted(key))}\].*\n(\w.*\n)*", "", text)
    for key in (key for key in added if key not in states):
        states[key] = {"trusted_hash": added[key]}
        text += f'\n[hooks.state.{_quoted(key)}]\ntrusted_hash = "{added[key]}"\n'
    try:
        written = tomli.loads(text)
    except ValueError:
        written = {}
    written.setdefault("hooks", {}).setdefault("state", {})
    if written != config:
        raise ValueError("its `hooks` are not written as tables")
    return data if text == document.text else replace(document, text=text, terminated=True).encode()


def read_config(data: bytes) -> dict[str, Any]:
    config = tomli.loads(text_of(data))
    tables = [config.get(name, {}) for name in ("hooks", "features", "projects")]
    if not all(isinstance(table, dict) for table in tables) or not isinstance(tables[0].get("state", {}), dict):
        raise ValueError("its `hooks`, `features` and `projects` must be tables")
    if not all(isinstance(project, dict) for project in tables[2].values()):
        raise ValueError("each of its `projects` must be a table")
    return config


def warnings(root: Path) -> Iterator[str]:
    """Says so if Codex would skip the hook of this project, as it does once the project has moved."""
    file = root / CODEX.project_file
    with suppress(ValueError):  # Codex itself reports settings that it cannot read
        wanted = trust_of([file], handlers_of(parse(read(str(file)) or b"")))
        states = read_config(read(f"{CODEX.home()}/config.toml") or b"").get("hooks", {}).get("state", {})
        if any(
            states.get(key) not in ({"trusted_hash": h}, {"trusted_hash": h, "enabled": True})
            for key, h in wanted.items()
        ):
            yield f"Codex does not trust the hook in {file}, and skips it. Run `evoundo hook codex --install` there."


def trusts_project(config: dict[str, Any], root: Path) -> bool:
    projects = config.get("projects", {}).items()
    trusted = (os.path.realpath(path) for path, its in projects if "trusted" in its.values())
    return any(root.is_relative_to(path) for path in trusted)


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)
