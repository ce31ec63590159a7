"""Tells whose folder this is, by the `[init]` tables of the presets."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evoundo import presets
from evoundo.model.errors import unknown_name
from evoundo.model.policy import Policy


@dataclass(frozen=True, slots=True)
class ModelPlaces:
    """`[init.model]`: where an agent's config says which model it calls. A place is a JSON Pointer."""

    configs: Sequence[str] = ()  # of two files that have a place, the first counts
    providers: Sequence[str] = ()
    default_provider: str = ""
    urls: Sequence[str] = ()  # {provider} stands for each of the providers
    url_variable: str = ""
    logins: Mapping[str, Sequence[str]] = field(default_factory=dict)  # further URLs that a provider needs


@dataclass(frozen=True, slots=True)
class KnownAgent:
    preset: str
    name: str
    unguarded: str  # what the agent also loads, and how to guard that
    next_step: str  # {evoundo} is the command, with the folder where that is needed
    model: ModelPlaces
    program: str = ""  # the command that starts it
    home_preset: str = ""  # for a project, the preset of its agent's own folder
    home: str = ""  # the folder's usual name; a project has none
    variable: str = ""  # the environment variable that moves it
    # Globs in the agent's own folder for its sessions. For a project, {slug} is its path with `-` for each sign.
    logs: Sequence[str] = ()
    # Where `wrap` guards only a project, the agent writes its own folder live, but for these globs.
    read_only: Sequence[str] = ()
    saved_by_itself: Sequence[str] = ()  # and but for these paths, at which an attempt is no escape
    signs: Sequence[str] = ()  # elsewhere, it is known by having all the paths in one of these
    hints: Sequence[str] = ()  # paths that other folders have too, so they only get the preset suggested
    former: Mapping[str, Sequence[str]] = field(default_factory=dict)  # what `init` once wrote, and the preset replaces


def known_agent(preset: str) -> KnownAgent:
    if preset not in presets.names():
        raise unknown_name("preset", preset, presets.names())
    data = presets.read(preset)
    facts = data["init"] | {"model": ModelPlaces(**data["init"].get("model", {}))}
    return KnownAgent(preset, variable=data.get("sandbox", {}).get("home_variable", ""), **facts)


def agents_of(root: Path, policy: Policy) -> list[KnownAgent]:
    return [*map(known_agent, policy.presets)] or detect(root)


def detect(root: Path) -> list[KnownAgent]:
    """Where a folder stands says more than what it holds. A home is one agent's, and a project may serve several."""
    agents = [*map(known_agent, presets.names())]
    if at_home := [agent for agent in agents if agent.home and _is_home(root, agent)]:
        return at_home[:1]
    return fitting(lambda path: os.path.exists(root / path))


def fitting(has: Callable[[str], bool]) -> list[KnownAgent]:
    """By what a folder holds alone."""
    found = [a for a in map(known_agent, presets.names()) if any(all(map(has, sign.split())) for sign in a.signs)]
    return [agent for agent in found if agent.home][:1] or found


def hinted(root: Path) -> list[KnownAgent]:
    return [a for a in map(known_agent, presets.names()) if any(os.path.exists(root / hint) for hint in a.hints)]


def _is_home(root: Path, agent: KnownAgent) -> bool:
    moved = os.environ.get(agent.variable)
    places = [Path.home() / agent.home, *([Path(moved).expanduser()] if moved else [])]
    return root.name == agent.home or root in map(Path.resolve, places)
