"""What `wrap` works out before the agent starts: who it is, what it may write live, and what will not work."""

from __future__ import annotations

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from evoundo.git.repository import read, repository_around
from evoundo.guard.harness import OpenHarness
from evoundo.guard.starter.agents import KnownAgent, agents_of, known_agent
from evoundo.model.errors import InputError
from evoundo.model.policy import Policy, SandboxSettings, parse_policy
from evoundo.model.scope import STORE
from evoundo.presets.programs import agents_in, programs_in
from evoundo.sandbox import chosen
from evoundo.sandbox.layout import allowed_path, is_within
from evoundo.sandbox.servers import routes_to
from evoundo.sandbox.table import BACKENDS

_WITHOUT_BUBBLEWRAP = re.compile(r"danger-full-access|--dangerously-bypass|--yolo|use_legacy_landlock\s*(?!=\s*false)")


@dataclass(frozen=True, slots=True)
class AgentHome:
    """The agent's own folder, where only a project is guarded. It needs to write there, and nothing can be undone."""

    path: str
    known: KnownAgent
    policy: Policy  # its preset's

    @property
    def read_only(self) -> tuple[str, ...]:
        return tuple(f"{glob.escape(self.path)}/{one}" for one in (*self.known.read_only, *self.known.saved_by_itself))

    def added_to(self, settings: SandboxSettings) -> SandboxSettings:
        saved = (f"{self.path}/{path}" for path in self.known.saved_by_itself)
        return replace(
            settings,
            allow_writes=(*settings.allow_writes, self.path),
            quiet_hosts=(*settings.quiet_hosts, *self.policy.sandbox.quiet_hosts),
            quiet_writes=(*settings.quiet_writes, *self.policy.sandbox.quiet_writes, *saved),
        )


def actor_of(harness: OpenHarness, agent: str) -> str:
    """A known agent that the command starts; else the one whose folder this is; else the command's program."""
    owners = [known.home_preset or known.preset for known in agents_of(harness.root, harness.policy)]
    return [*agents_in(agent), *owners, *programs_in(agent), "wrap"][0]


def project_folder(given: str) -> str:
    """Its real path."""
    path = os.path.realpath(os.path.expanduser(given))
    if not (given and os.path.isdir(path)):
        cause = "is not a folder" if given and os.path.exists(path) else "does not exist"
        raise InputError(f"The project {given!r} {cause}.", "Give a folder. A relative path starts where you are.")
    if path == "/":
        raise InputError(
            "The project is /, which would let the agent write anywhere.", "Give the project's own folder."
        )
    return path


def written_live(harness: OpenHarness, project: str) -> list[str]:
    """The project, and its repository where that lies apart: above a subfolder, or behind a worktree."""
    folders = [project, *filter(None, [_repository(project)])]
    return [folder for folder in folders if not is_within(folder, os.path.realpath(harness.root))]


def own_home(harness: OpenHarness, actor: str) -> AgentHome | None:
    if not any(known_agent(preset).home_preset == actor for preset in harness.policy.presets):
        return None
    known = known_agent(actor)
    home = os.path.realpath(os.path.expanduser(os.environ.get(known.variable) or f"~/{known.home}"))
    if is_within(home, os.path.realpath(harness.root)):
        return None
    if os.path.isdir(f"{home}/{STORE}"):
        command = shlex.join(["evoundo", "-C", home, "wrap", "--project", str(harness.root), "--"])
        raise InputError(f"The agent's home, {home}, is guarded too, and it must write there.", f"Use `{command} ...`.")
    os.makedirs(home, 0o700, exist_ok=True)
    return AgentHome(home, known, parse_policy(f'preset = "{actor}"'))


def notices(
    harness: OpenHarness, settings: SandboxSettings, agent: str, project: str | None, away: Mapping[str, str]
) -> Iterator[str]:
    root, attachments = os.path.realpath(harness.root), harness.scope.attachments
    if project and project != root:
        path = os.path.relpath(project, root) if is_within(project, root) else attachments.state_path(project)
        if path and not harness.scope.ignored(path, True):
            yield f"The project is a part of the harness ({path}), so its changes wait for the verdict."
    if project and not is_within(project, root):
        folders = map(str, (project, *Path(project).parents))
        if guarded := next((folder for folder in folders if os.path.isdir(f"{folder}/{STORE}")), None):
            yield f"{guarded} is guarded too, but no hook runs under wrap: its changes are journalled, not judged."
    allowed = [allowed_path(root, folder) for folder in settings.allow_writes]
    for one in attachments:
        folder = next((folder for folder in allowed if is_within(os.path.dirname(one.real), folder)), None)
        if folder and not os.path.isdir(one.real) and (backend := chosen(settings)) and BACKENDS[backend].mounts:
            yield f"{one.top} lies in {folder}, which is written live: a change to it is journalled, but not judged."
    for route in routes_to(attachments.servers):
        if (top := route.server.top) in away:
            yield (
                f"{top} is away, so the agent will fail to connect to {route.host}, "
                f"the address that stands for its private copy: {away[top]}."
            )
        else:
            yield (
                f"The agent works on a private copy of {top}, for which the address {route.host} stands. "
                "It does not see what others write there meanwhile, and its own writes are lost if the guard is killed."
            )
    if _needs_bubblewrap(harness, agent) and (backend := chosen(settings)) and not BACKENDS[backend].nests:
        yield (
            f"Codex's own sandbox cannot start in the {backend} backend, so each of its commands will fail. "
            "Give codex `--sandbox danger-full-access`: EvoUndo's sandbox still confines it."
        )


def _needs_bubblewrap(harness: OpenHarness, agent: str) -> bool:
    if "codex" not in agents_in(agent) or _WITHOUT_BUBBLEWRAP.search(agent):
        return False
    with suppress(OSError):
        config = (harness.root / "config.toml").read_text(errors="replace")
        is_off = re.search(r"""(?m)^sandbox_mode\s*=\s*["']danger-full-access""", config.partition("\n[")[0])
        return not is_off or bool(re.search("workspace-write|read-only|--full-auto", agent))
    return True


def _repository(project: str) -> str | None:
    """The agent can write a `.git` file or link, so the repository that it leads to must know of this folder too."""
    if not (around := repository_around(project)):
        return None
    top = os.path.normpath(project.removesuffix(around[0].rstrip("/")))
    own, common = map(os.path.realpath, around[1])
    if own == common == f"{top}/.git":
        return None if top == project else common
    if own == common:  # a submodule
        named = re.search(r'(?m)^\s*worktree\s*=\s*"?(.*?)"?\s*$', os.fsdecode(read(f"{own}/config")))
        back = f"{named[1]}/.git" if named else ""
    else:
        is_worktree = os.path.dirname(own) == f"{common}/worktrees"
        back = os.fsdecode(read(f"{own}/gitdir")).strip("\r\n") if is_worktree else ""
    return common if back and os.path.realpath(os.path.join(own, back)) == f"{top}/.git" else None
