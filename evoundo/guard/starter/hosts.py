"""Where an agent's model is, by its config."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evoundo.guard.attaching import expanded
from evoundo.guard.starter.agents import KnownAgent, ModelPlaces
from evoundo.resources.files.settings import MAX_SETTINGS, parse_settings

_PROVIDERS = {
    "anthropic": ("https://api.anthropic.com",),
    "deepseek": ("https://api.deepseek.com",),
    "openai-codex": ("https://chatgpt.com", "https://auth.openai.com"),
    "openrouter": ("https://openrouter.ai",),
    "xai": ("https://api.x.ai",),
    **dict.fromkeys(("gemini", "google"), ("https://generativelanguage.googleapis.com",)),
    **dict.fromkeys(("openai", "openai-api"), ("https://api.openai.com",)),
}


def model_hosts(root: Path, agents: Sequence[KnownAgent]) -> tuple[list[str], str]:
    """Entries for `allow_hosts`, and a sentence on where they come from."""
    urls: list[Any] = []
    for model in (agent.model for agent in agents):
        configs = []
        for name in model.configs:
            try:
                configs.append(_load(root / expanded(name)))
            except ValueError:
                return [], f"{expanded(name)} could not be read: add the model's host yourself."
        for provider in _providers(model, configs):
            urls += _urls(model, configs, provider)
    hosts = list(dict.fromkeys(filter(None, map(_host, urls))))
    return hosts, "This is where the agent's model is." if hosts else "Add the host of the agent's model."


def _providers(model: ModelPlaces, configs: list[Any]) -> list[str]:
    """A provider may be named alone, as `provider/model`, or as `custom:provider`."""
    named = (value for place in model.providers for value in _texts_at(configs, place.split("/")[1:]))
    return [name.partition("/")[0].rpartition(":")[2] for name in named] or [model.default_provider]


def _urls(model: ModelPlaces, configs: list[Any], provider: str) -> list[str]:
    """The first URL that is set, or else the provider's usual ones."""
    places = (place.replace("{provider}", provider).split("/")[1:] for place in model.urls)
    found = [*(url for keys in places for url in _texts_at(configs, keys)), os.environ.get(model.url_variable)]
    return [*([*filter(None, found)][:1] or _PROVIDERS.get(provider, ())), *model.logins.get(provider, ())]


def _texts_at(values: list[Any], keys: list[str]) -> list[str]:
    """In a list, a key selects the items with that `name`, and `*` all of them."""
    for key in keys:
        members = [value.get(key) for value in values if isinstance(value, dict)]
        items = (item for value in values if isinstance(value, list) for item in value)
        values = members + [item for item in items if key in ("*", isinstance(item, dict) and item.get("name"))]
    return [value for value in values if isinstance(value, str)]


def _host(url: object) -> str | None:
    """Never the user name or password that a URL may hold."""
    try:
        parts = urlsplit(os.path.expandvars(str(url)).strip())
        name, port = parts.hostname or "", parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return None
    if not (port and re.fullmatch(r"[a-z0-9_.-]+|[0-9a-f:.]+", name)):
        return None
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def _load(file: Path) -> Any:
    """None for a file that is missing or empty. Raises ValueError."""
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            return parse_settings(file.name, opened.read(MAX_SETTINGS + 1))
    except OSError as error:
        raise ValueError(file) from error
