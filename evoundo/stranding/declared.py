"""What a policy's `[[memory]]` tables say, for an agent whose program is not in the harness."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from evoundo import presets
from evoundo.model import address
from evoundo.model.patterns import GLOB
from evoundo.model.policy import Memory, Policy
from evoundo.model.state import State
from evoundo.resources.files.settings import SettingsFiles
from evoundo.stranding.code.answer import Answer

_KEY = re.compile(r"(?<!\$)\{([^{}]+)\}")
_ONLY_AGENT = "main"


@dataclass(frozen=True, slots=True)
class _Kept:
    """Where and how one agent keeps one memory."""

    path: str  # in a state, or else a full path; empty if it keeps none
    shape: dict[str, str]  # the value of each key under `how`
    consulted: dict[str, tuple[object, str]]  # each key that was asked for, with its value and its address
    is_default: bool


def declared_redirects(with_change: State, without: State, policy: Policy) -> list[Answer]:
    """The places that the settings move or reshape. An address is a file or a folder, and may be a glob.

    One outside the harness and its attachments is a full path. Only the files that `[[memory]]` names are read.
    """
    return list(dict.fromkeys(a for one in policy.memories for a in _redirects(one, with_change, without, policy)))


def answer_about(place: str, redirects: list[Answer]) -> Answer | None:
    """The one of `declared_redirects` that holds for this address, with the address's own home."""
    path, inner = address.split(place)
    names = path.split("/")
    for answer in redirects:
        depth = answer.address.count("/") + 1
        if _is_at(answer.address, "/".join(names[:depth])):
            home = answer.home and address.join("/".join([answer.home, *names[depth:]]), inner)
            return replace(answer, address=place, home=home)
    return None


def _redirects(memory: Memory, with_change: State, without: State, policy: Policy) -> Iterator[Answer]:
    for files in _groups(memory, with_change, without):
        try:
            new, old = (_kept(memory, SettingsFiles(state, files), policy) for state in (with_change, without))
        except ValueError:  # the agent does not start with such a file, and writes nothing under it
            continue
        read = {kept.path for kept in old.values()}
        for agent, kept in new.items():
            # The memory of an agent that the change brought goes out of use with that agent.
            was = old.get(agent) or next((one for one in old.values() if one.is_default and kept.is_default), None)
            if was and kept.path and (kept.path not in read or (kept.path == was.path and kept.shape != was.shape)):
                yield from _answers(memory, kept, was, files[0])


def _answers(memory: Memory, kept: _Kept, was: _Kept, file: str) -> Iterator[Answer]:
    keys = was.consulted | kept.consulted
    asked = ((kept.consulted.get(key, (None, "")), was.consulted.get(key, (None, ""))) for key in keys)
    cause = next((new[1] or old[1] for new, old in asked if new[0] != old[0]), address.join(file))
    for name in memory.holds or ("",):
        place, home = (path and f"{path}/{name}".rstrip("/") for path in (kept.path, was.path))
        if place == home:
            key = next(key for key in kept.shape if kept.shape[key] != was.shape[key])
            reason = f"the undo alters {key.rpartition('/')[2]}, which decides how it is written and read"
            yield Answer(address=place, kind="reshaped", reason=reason, cause=cause)
        else:
            reason = f"after the undo the agent reads {home}" if home else "after the undo nothing reads it"
            yield Answer(address=place, kind="moved", reason=reason, cause=cause, home=home or None)


def _groups(memory: Memory, one: State, other: State) -> list[list[str]]:
    """The files that are read together. Each file that a glob matches describes an agent of its own."""
    globs = [name for name in memory.settings if GLOB.search(name)]
    own = [path for path in (one.differing(other) if globs else ()) if path in one and path in other]
    plain = [name for name in memory.settings if name not in globs]
    return [plain] * bool(plain) + [[path] for path in own if any(fnmatchcase(path, glob) for glob in globs)]


def _kept(memory: Memory, settings: SettingsFiles, policy: Policy) -> dict[str, _Kept]:
    """By the agent's name."""
    entries = {
        str(settings.find(entry + "/id")[0] or key): entry
        for pointer in memory.agents
        for key in settings.keys(pointer)
        if (entry := pointer + address.pointer(key))
    } or {_ONLY_AGENT: "/"}
    return {
        agent: _of_agent(memory, settings, policy, agent, entry, len(entries) == 1) for agent, entry in entries.items()
    }


def _of_agent(memory: Memory, settings: SettingsFiles, policy: Policy, agent: str, entry: str, is_alone: bool) -> _Kept:
    consulted: dict[str, tuple[object, str]] = {}

    def value(key: str) -> str:
        if key == "id":
            return agent
        found, path, place = settings.find(key if key.startswith("/") else f"{entry}/{key}")
        text = "" if isinstance(found, dict | list | None) else str(found).strip()
        text = text.lower() if isinstance(found, bool) else text
        consulted[key] = text or None, address.join(path, place)
        return text

    is_default, path = is_alone or value("default") == "true", ""
    for choice in memory.where if is_default else memory.where_others or memory.where:
        template, _, condition = choice.partition(" if ")
        key, _, wanted = condition.partition("=")
        if (not condition or value(key.strip()) == wanted.strip()) and all(map(value, _KEY.findall(template))):
            path = in_a_state(_KEY.sub(lambda found: value(found[1]), template), policy)
            break
    shape = {
        key.strip(): value(key.strip()) or usual.strip() for key, _, usual in (h.partition("=") for h in memory.how)
    }
    return _Kept(path, shape, consulted, is_default)


def in_a_state(written: str, policy: Policy) -> str:
    """The path that a state has for one that settings or code spell so. Outside the harness, it is a full path."""
    location = policy.harness.location
    names = [f"${name}" for name in (policy.sandbox.home_variable, f"{{{policy.sandbox.home_variable}}}")]
    if not location.root:  # a log does not say where its harness stood
        names += [f"~/{home}" for name in policy.presets if (home := presets.read(name)["init"].get("home"))]
    top = next((name for name in names if f"{written}/".startswith(f"{name}/")), None)
    path = os.path.normpath(f".{written.removeprefix(top)}" if top else written)
    if not (location.root and path.startswith(("/", "~", "$", ".."))):
        return path
    # The usual folder may be a link to the harness.
    full = os.path.realpath(os.path.join(location.root, os.path.expanduser(os.path.expandvars(path))))
    inside = os.path.relpath(full, location.root)
    return inside if inside.partition("/")[0] != ".." else location.attachments.state_path(full) or full


def _is_at(pattern: str, path: str) -> bool:
    return path == pattern or fnmatchcase(path, pattern)
