"""Finds the logs of a folder's own agent. Only a preset says where they lie: no policy can name a log."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from evoundo import presets
from evoundo.audit.readers import journal
from evoundo.audit.readers.foreign.fields import text
from evoundo.audit.readers.log import AtHand, Log
from evoundo.audit.readers.sources import LogSearch, Source
from evoundo.audit.record import UnreadFile
from evoundo.guard.starter.agents import KnownAgent, agents_of, detect, known_agent
from evoundo.model.errors import InputError
from evoundo.model.scope import STORE

_MAX_SLUG = 200  # Claude Code puts a hash in place of the rest
_WAYS_ON = "Name a LOG, such as `.` for all beneath this folder or ~/.claude/projects, or use --git."
_NO_SESSION = "no session of this harness's agent was found here, so only the journal was audited"


def own_sources(root: Path, skip: Sequence[str] = (), at_hand: AtHand | None = None) -> list[Source]:
    """The journal of a guarded folder, and the sessions of the agent whose home or project it is."""
    search, is_guarded = LogSearch(skip=skip, at_hand=at_hand or AtHand(root)), (root / STORE).is_dir()
    agents = agents_of(root, journal.opened(root).policy) if is_guarded else detect(root)
    places, needs_proof = _places(root, agents, is_guarded), is_guarded and not agents
    slug = re.sub(r"[^A-Za-z0-9]", "-", str(root))[:_MAX_SLUG]
    for home, agent in places:
        for path in (path for pattern in agent.logs for path in sorted(home.glob(pattern.format(slug=slug)))):
            search.add_beneath(path, None if agent.home else partial(_began_elsewhere, root, needs_proof))
    if not (is_guarded or search.logs):
        raise search.refusal(f"No agent's log was found for {root}. {_WAYS_ON}")
    empty = () if search.logs else (UnreadFile(str(home), _NO_SESSION, False) for home, agent in places if agents)
    return [replace(journal_source(root), unread=tuple(empty))] * is_guarded + search.sources()


def _places(root: Path, agents: Sequence[KnownAgent], is_guarded: bool) -> list[tuple[Path, KnownAgent]]:
    """Agents' homes. A workspace lies in one, and a project need not show which agent works in it."""
    own = [(root, agent) for agent in agents if agent.home]
    above = [] if own else [(folder, agent) for folder in root.parents for agent in detect(folder) if agent.home]
    named = {agent.preset for agent in agents} if own or is_guarded else set()
    of_projects = [
        (_home(known_agent(agent.home_preset)), agent)
        for agent in map(known_agent, presets.names())
        if agent.home_preset and (not named or named & {agent.preset, agent.home_preset})
    ]
    return own + above[:1] + of_projects


def journal_source(root: Path) -> Source:
    return Source(str(root), lambda: journal.read(Log(root)))


def _home(agent: KnownAgent) -> Path:
    return Path(os.environ.get(agent.variable) or Path.home() / agent.home).expanduser()


def _began_elsewhere(project: Path, needs_proof: bool, file: Path) -> bool:
    """A file that names no folder may be a damaged session of the project, unless no agent is known to work there."""
    with suppress(InputError, ValueError), closing(Log(file)) as log:
        for line in log.head:
            if folder := text(line, "cwd") or text(line, "payload", "cwd"):
                return not Path(os.path.realpath(folder)).is_relative_to(project) or not os.path.isabs(folder)
    return needs_proof
