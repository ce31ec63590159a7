"""Finds the harnesses among a repository's files, so that an audit of its history leaves out what is volatile."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from evoundo import presets
from evoundo.guard.starter.agents import fitting, known_agent
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, HarnessSettings, Policy, parse_policy
from evoundo.model.scope import Scope
from evoundo.model.state import parents

_DEEPEST = 3  # folders, as in home/user/.hermes


class Home(NamedTuple):
    prefix: str  # its folder with a closing slash, or nothing for the top
    settings: HarnessSettings
    ruler: str  # whose `ignore` that is, for people
    is_agents: bool = True  # and no project


def find_homes(files: Collection[str], top_name: str, read: Callable[[str], bytes | None]) -> tuple[Home, ...]:
    """The innermost come first. `read` gives a file that is there."""
    folders = {folder for path in files for folder in parents(path)}
    present = {*files, *folders}
    homes: list[Home] = []
    for prefix in sorted({"", *(f"{one}/" for one in folders if one.count("/") < _DEEPEST)}):
        # Inside a home a name shows nothing: each of OpenClaw's workspaces has a .openclaw.
        is_inside = any(prefix.startswith(home.prefix) and home.is_agents for home in homes)
        name = "" if is_inside else prefix[:-1].rpartition("/")[2] or top_name
        if home := _by_policy(prefix, read(prefix + POLICY_FILE)) or _by_layout(prefix, name, present):
            homes.append(home)
    return tuple(homes[::-1])


def _by_policy(prefix: str, source: bytes | None) -> Home | None:
    """With one that cannot be used, the layout decides."""
    with suppress(InputError):
        if source is not None:
            (scope := Scope(parse_policy(source, attaching=False).harness)).ignored_in("")
            return Home(prefix, scope.settings, prefix + POLICY_FILE)
    return None


def _by_layout(prefix: str, name: str, present: Collection[str]) -> Home | None:
    agents = [*map(known_agent, presets.names())]
    in_projects = {sign for agent in agents if not agent.home for sign in agent.signs}  # a project has a .claude too
    named = [agent for agent in agents if name and agent.home == name and name not in in_projects]
    if not (found := [agent.preset for agent in named or fitting(lambda path: prefix + path in present)]):
        return None
    settings = parse_policy(f"preset = {found}", attaching=False).harness
    # A project's preset ignores the project. Nobody chose that here, and its code may be the agent itself.
    ignore = tuple(pattern for pattern in settings.ignore if pattern != "/*")
    own = HarnessSettings(ignore, secrets=settings.secrets)
    return Home(prefix, own, f"the preset {' and '.join(found)}", ignore == settings.ignore)


def is_ignored(homes: tuple[Home, ...], path: str) -> bool:
    home = next((home for home in homes if path.startswith(home.prefix)), None)
    return bool(home and _scope(home.settings).ignored(path.removeprefix(home.prefix)))


@cache
def policy_of(homes: tuple[Home, ...]) -> Policy:
    """The ignored keys and the secret files, from the top of the repository. Ignored files are in no state."""
    keys = [_from_top(home, pattern) for home in homes[::-1] for pattern in home.settings.ignore if "#" in pattern[1:]]
    secrets = [_from_top(home, pattern) for home in homes for pattern in home.settings.secrets]
    return Policy(HarnessSettings(tuple(keys), secrets=tuple(secrets)))


def _from_top(home: Home, pattern: str) -> str:
    sign, rest = "!" * pattern.startswith("!"), pattern.removeprefix("!").removeprefix("./")
    is_anchored = "/" in pattern.partition("#")[0].rstrip("/")
    folder = "".join(f"\\{one}" if one in "*?[" else one for one in home.prefix)
    return f"{sign}/{folder}{'' if is_anchored else '**/'}{rest.lstrip('/')}"


_scope = cache(Scope)
