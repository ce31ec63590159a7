"""What `wrap` works out before the agent starts: who it is, what it may write live, and what will not work."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evoundo.guard.harness import OpenHarness
from evoundo.guard.starter.agents import agents_of, known_agent
from evoundo.model.errors import InputError
from evoundo.model.policy import Policy, SandboxSettings, parse_policy
from evoundo.model.scope import STORE
from evoundo.sandbox import chosen
from evoundo.sandbox.layout import allowed_path, is_within
from evoundo.sandbox.table import BACKENDS

_ACTORS = {"claude": "claude-code", "codex": "codex", "hermes": "hermes", "openclaw": "openclaw"}
_PROGRAM = re.compile(
    r"(?:^|[;&|\n(])\s*(?:\w+=\S*\s+|(?:exec|env|npx|uvx|sh|bash|cd .* \|\| exit|-\w+)\s+)*['\"]?([^\s'\";&|]+)"
)
_WITHOUT_BUBBLEWRAP = re.compile(r"danger-full-access|--dangerously-bypass|--yolo|use_legacy_landlock\s*(?!=\s*false)")


def actor_of(harness: OpenHarness, agent: str) -> str:
    """A known agent that the command starts; else the one whose folder this is; else the command's program."""
    programs = [os.path.basename(program) for program in _PROGRAM.findall(agent)]
    started = [_ACTORS[program] for program in programs if program in _ACTORS]
    owners = [known.preset.removesuffix("-project") for known in agents_of(harness.root, harness.policy)]
    return [*started, *owners, *programs, "wrap"][0]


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
    folders = [project, *filter(None, [_repository(Path(project))])]
    return [folder for folder in folders if not is_within(folder, os.path.realpath(harness.root))]


def own_home(harness: OpenHarness, actor: str) -> tuple[str, Policy] | None:
    """Where the harness is a project, the agent's home lies outside it. Returns that folder and its preset's policy."""
    if f"{actor}-project" not in harness.policy.presets:
        return None
    known = known_agent(actor)
    home = os.path.realpath(os.path.expanduser(os.environ.get(known.variable) or f"~/{known.home}"))
    if is_within(home, os.path.realpath(harness.root)):
        return None
    if os.path.isdir(f"{home}/{STORE}"):
        command = shlex.join(["evoundo", "-C", home, "wrap", "--project", str(harness.root), "--"])
        raise InputError(f"The agent's home, {home}, is guarded too, and it must write there.", f"Use `{command} ...`.")
    os.makedirs(home, 0o700, exist_ok=True)
    return home, parse_policy(f'preset = "{actor}"')


def notices(harness: OpenHarness, settings: SandboxSettings, agent: str, project: str | None) -> Iterator[str]:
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
    if _needs_bubblewrap(harness, agent) and (backend := chosen(settings)) and not BACKENDS[backend].nests:
        yield (
            f"Codex's own sandbox cannot start in the {backend} backend, so each of its commands will fail. "
            "Give codex `--sandbox danger-full-access`: EvoUndo's sandbox still confines it."
        )


def _needs_bubblewrap(harness: OpenHarness, agent: str) -> bool:
    if "codex" not in map(os.path.basename, _PROGRAM.findall(agent)) or _WITHOUT_BUBBLEWRAP.search(agent):
        return False
    with suppress(OSError):
        config = (harness.root / "config.toml").read_text(errors="replace")
        is_off = re.search(r"""(?m)^sandbox_mode\s*=\s*["']danger-full-access""", config.partition("\n[")[0])
        return not is_off or bool(re.search("workspace-write|read-only|--full-auto", agent))
    return True


def _repository(project: Path) -> str | None:
    for folder in (project, *project.parents):
        if (git := folder / ".git").is_dir():
            return None if folder == project else str(git.resolve())
        with suppress(OSError, ValueError):
            git = folder / git.read_text().removeprefix("gitdir:").strip()
            if (git / "commondir").is_file():
                git /= (git / "commondir").read_text().strip()
            # The agent can write these two files, so they must not open just any folder to its next run.
            return str(git.resolve()) if (git / "objects").is_dir() and (git / "HEAD").is_file() else None
    return None
