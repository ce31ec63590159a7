"""Where an agent's model is, by its config."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import tomli

from evoundo.guard.starter import agents
from evoundo.resources.files.formats.encoding import decode

_MAX_CONFIG = 1 << 20
_CHATGPT = ("https://chatgpt.com", "https://auth.openai.com")
_PROVIDERS = {
    "anthropic": ("https://api.anthropic.com",),
    "deepseek": ("https://api.deepseek.com",),
    "openai-codex": _CHATGPT,
    "openrouter": ("https://openrouter.ai",),
    "xai": ("https://api.x.ai",),
    **dict.fromkeys(("gemini", "google"), ("https://generativelanguage.googleapis.com",)),
    **dict.fromkeys(("openai", "openai-api"), ("https://api.openai.com",)),
}


def model_hosts(root: Path, agent: agents.KnownAgent) -> tuple[list[str], str]:
    """Entries for `allow_hosts`, and a sentence on where they come from."""
    hosts: list[str] = []
    if urls_in := _READERS.get(agent.name):
        configs = []
        for name in agent.configs.split():
            try:
                configs.append(_load(root / name))
            except ValueError:
                return [], f"{name} could not be read: add the model's host yourself."
        hosts = list(dict.fromkeys(filter(None, map(_host, urls_in(configs)))))
    return hosts, "This is where the agent's model is." if hosts else "Add the host of the agent's model."


def _hermes(configs: list[Any]) -> Iterable[Any]:
    model = _at(configs[0], "model")
    provider = str(_at(model, "provider")).removeprefix("custom:")
    custom = _at(configs[0], "custom_providers")
    named = [_at(one, "base_url") for one in custom if _at(one, "name") == provider] if isinstance(custom, list) else []
    return _first([_at(model, "base_url"), *named, _at(configs[0], "providers", provider, "base_url")], provider)


def _openclaw(configs: list[Any]) -> Iterable[Any]:
    model = _at(configs[0], "agents", "defaults", "model")
    fallbacks = _at(model, "fallbacks")
    for name in [_at(model, "primary") or model, *(fallbacks if isinstance(fallbacks, list) else ())]:
        provider = str(name).partition("/")[0]
        yield from _first([_at(configs[0], "models", "providers", provider, "baseUrl")], provider)


def _claude(configs: list[Any]) -> Iterable[Any]:
    urls = [_at(config, "env", "ANTHROPIC_BASE_URL") for config in reversed(configs)]
    return _first([*urls, os.environ.get("ANTHROPIC_BASE_URL")], "anthropic")


def _codex(configs: list[Any]) -> Iterable[Any]:
    config = configs[0]
    profile = _at(config, "profiles", str(_at(config, "profile")))
    provider = str(_at(profile, "model_provider") or _at(config, "model_provider") or "openai")
    if url := _at(config, "model_providers", provider, "base_url"):
        return [url]
    return [*_first([_at(config, "openai_base_url")], provider), *_CHATGPT] if provider == "openai" else []


_READERS: dict[str, Callable[[list[Any]], Iterable[Any]]] = {
    agents.HERMES.name: _hermes,
    agents.OPENCLAW.name: _openclaw,
    agents.CLAUDE_HOME.name: _claude,
    agents.CLAUDE_PROJECT.name: _claude,
    agents.CODEX.name: _codex,
}


def _first(urls: list[Any], provider: str) -> Iterable[Any]:
    """The first URL that is set, or else the provider's usual ones."""
    return [*filter(None, urls)][:1] or _PROVIDERS.get(provider, ())


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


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
    import pyjson5
    import yaml

    parsers: dict[str, Callable[[str], Any]] = {
        ".toml": tomli.loads,
        ".yaml": yaml.safe_load,
        ".json": pyjson5.decode,
    }
    try:
        if not file.is_file():
            return None
        if file.stat().st_size > _MAX_CONFIG or not (documents := decode(file.read_bytes())):
            raise ValueError(file)
        return parsers[file.suffix](documents[0].text) if documents[0].text.strip() else None
    except (OSError, RecursionError, yaml.YAMLError, pyjson5.Json5Exception) as error:
        raise ValueError(file) from error
