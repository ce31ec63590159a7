"""Puts the hook into an agent's settings, and takes it out."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evoundo.git.exclude import is_tracked, keep_out_of_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.setup import add_project_preset
from evoundo.guard.starter import preset_line
from evoundo.guard.starter.agents import agents_of, known_agent
from evoundo.integrations.calls import open_calls
from evoundo.integrations.hook import codex_trust
from evoundo.integrations.hook.agents import AFTER, BEFORE, CODEX, FAILURE, HookedAgent
from evoundo.integrations.hook.settings import Handler, handlers_of, parse, spelled_like, write
from evoundo.integrations.hook.switches import read
from evoundo.live.attribution import attribute
from evoundo.model.errors import EvoUndoError, InputError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import STORE


@dataclass(frozen=True, slots=True)
class Installation:
    file: Path
    changed: bool
    notes: tuple[str, ...]


def set_hook(agent: HookedAgent, harness: OpenHarness, *, installed: bool) -> Installation:
    root = harness.root
    is_home = any(known.preset == agent.name for known in agents_of(root, harness.policy))
    home, preset = root if is_home else Path(agent.home()), f"{agent.name}-project"
    file, notes = _file_for(agent, root, home)
    old = read(str(file)) or b""
    with _reading(agent, file):
        settings = parse(old)
    if installed and settings.get("disableAllHooks"):
        raise InputError(f"{file} sets disableAllHooks, so the hook would never run.", "Remove that setting first.")
    is_shared = file.parent == home
    ours = [one for one in handlers_of(settings) if not is_shared or _is_for(one, root)]
    groups = {event: _group(agent, root, event) for event in agent.events} if installed else {}
    wanted = _with_groups(settings, ours, groups)
    writes = {file: spelled_like(old, wanted)} if wanted != settings else {}
    if agent is CODEX:
        now = [one for one in handlers_of(wanted) if _is_for(one, root)]
        writes |= _trust(home, root, file, ours, now, notes)
    if installed and not is_home and add_project_preset(harness, preset):
        harness = OpenHarness(root)
        notes.append(
            f"Added the preset {preset} to {POLICY_FILE}. Not guarded from here: {known_agent(preset).unguarded}"
        )
    if installed and not is_shared:
        file.parent.mkdir(exist_ok=True)
        keep_out_of_git(file)
    if writes:
        harness.look()
        guarded = [harness, *_guarded_home(home, root, writes)]
        for path, data in writes.items():
            _write(path, data)
        # What was left open under an earlier install would answer for all that has happened since.
        for call in open_calls(str(root)):
            if call.actor == agent.name:
                call.end(str(root))
        note = f"{'install' if installed else 'uninstall'} the {agent.title} hook"
        for one in guarded:
            _journal(one, note if one is harness else f"{note} for {root}")
    if installed and is_home and is_tracked(file.resolve()):
        notes.append(f"Git tracks {file}, and the hook's command has paths of this machine. Leave it out of commits.")
    if installed and (preset := agent.name if is_home else preset) not in harness.policy.presets:
        notes.append(
            f"Warning: {POLICY_FILE} has no preset for {agent.title}. The hook stops only what the policy's own rules"
            " name, so a call may add rights, hooks or servers unasked."
        )
        notes.append(f"To guard those, write at its top: {preset_line([*harness.policy.presets, preset])}")
        notes += [] if is_home else ["That preset tracks the agent's own files here, and not the project's code."]
    notes += (
        f"The hook does not guard {one.top}: what a call writes to that server is live, and is journalled later as an"
        " outside edit, without a verdict. `evoundo wrap` gives the agent a private copy."
        for one in harness.scope.attachments.servers
    )
    return Installation(file, bool(writes), tuple(notes))


def _guarded_home(home: Path, root: Path, files: Iterable[Path]) -> list[OpenHarness]:
    """The agent's home, freshly scanned, if a project's hook is about to be written there and it has a journal too."""
    if home.resolve() != root and (home / STORE).is_dir() and any(file.parent == home for file in files):
        with suppress(EvoUndoError):  # a fault in that guard is no reason to leave the project without its hook
            (harness := OpenHarness(home.resolve())).look()
            return [harness]
    return []


def _journal(harness: OpenHarness, note: str) -> None:
    """With an actor, so that no open call takes the change for its own."""
    with harness.live.locked(harness.scope, note=note) as scan:
        if scan.outside:
            paths = harness.store.load(scan.outside.id).change.paths
            attribute(harness.store, scan, scan.outside.id, [(paths, lambda entry: replace(entry, actor="evoundo"))])


def _file_for(agent: HookedAgent, root: Path, home: Path) -> tuple[Path, list[str]]:
    """The command has this machine's paths, so it goes into no file that a project shares."""
    own, users = root / agent.project_file, home / agent.home_file
    if home == root:
        return users, []
    if is_tracked(own) and not agent.is_hooked_at(str(root), agent.project_file):
        return users, [f"Git tracks {agent.project_file}, so the hook is in your own settings instead."]
    if is_tracked(own):
        return own, [f"Git tracks {agent.project_file}, which has this machine's paths: `git rm --cached` it."]
    return own, []


def _trust(
    home: Path, root: Path, file: Path, had: list[Handler], has: list[Handler], notes: list[str]
) -> dict[Path, bytes]:
    """Codex resolves the links in $CODEX_HOME, and not those in its default."""
    config_file, spellings = home / "config.toml", [file, file.parent.resolve() / file.name]
    if Path(CODEX.home()).resolve() == file.parent.resolve():
        spellings.append(Path(CODEX.home(), file.name))
    old = read(str(config_file)) or b""
    with _reading(CODEX, config_file):
        config = codex_trust.read_config(old)
        new = codex_trust.with_trust(old, codex_trust.trust_of(spellings, had), codex_trust.trust_of(spellings, has))
    if has and False in map(config.get("features", {}).get, ("hooks", "codex_hooks")):
        raise InputError(
            f"{config_file} switches hooks off, so the hook would never run.", "Run `codex features enable hooks`."
        )
    if has and new != old:
        notes.append(f"Marked it as trusted in {config_file}, since Codex skips any other hook.")
    if has and file.parent != home and not codex_trust.trusts_project(config, root):
        notes.append(
            "Codex runs a project's hooks only if you trust the project. Start `codex` there once, and say so."
        )
    return {config_file: new} if new != old else {}


def _group(agent: HookedAgent, root: Path, event: str) -> dict[str, Any]:
    # -P: a project's own json.py must not be imported.
    command = f"{_python(root)} {shlex.join(['-P', '-m', 'evoundo', '-C', str(root), 'hook', agent.name])}"
    # Any status but 2 lets a call through. At the end of a turn, 2 would keep the agent from stopping.
    blocks = event in (BEFORE, AFTER, FAILURE)
    handler = {"type": "command", "command": f"{command} || exit {2 if blocks else 1}", "timeout": 600}
    if agent is CODEX or not blocks:
        return {"hooks": [handler]}
    return {"matcher": "*", "hooks": [handler | {"onFailure": "block"}]}


def _python(root: Path) -> str:
    """One that lies in the project moves with it."""
    python = Path(sys.executable).parent.resolve() / Path(sys.executable).name
    if not python.is_relative_to(root):
        return shlex.quote(sys.executable)
    inside = shlex.quote(str(python.relative_to(root)))
    search = f'p={shlex.quote(str(root))}; [ -x "$p"/{inside} ] || p=${{CLAUDE_PROJECT_DIR:-$PWD}}; '
    return f'{search}while [ ! -x "$p"/{inside} ] && [ "$p" ]; do p=${{p%/*}}; done; "$p"/{inside}'


def _is_for(handler: Handler, root: Path) -> bool:
    """The user's own file may also hold the hooks of projects. Those of a folder that is gone are replaced."""
    try:
        words = shlex.split(handler.fields["command"])
        folder = words[words.index("-C") + 1]
    except (ValueError, IndexError):
        return True
    return os.path.realpath(folder) == str(root) or not os.path.isdir(folder)


def _with_groups(settings: dict[str, Any], old: list[Handler], new: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A group that is ours alone is replaced in its place, since Codex trusts the others by theirs."""
    hooks, new = deepcopy(settings.get("hooks", {})), dict(new)
    for handler in reversed(old):
        groups = hooks[handler.event]
        del groups[handler.group]["hooks"][handler.number]
        if not groups[handler.group]["hooks"]:
            groups[handler.group : handler.group + 1] = [new.pop(handler.event)] if handler.event in new else []
        if not groups:
            del hooks[handler.event]
    for event, group in new.items():
        hooks.setdefault(event, []).append(group)
    if hooks == settings.get("hooks", {}):
        return settings
    return settings | {"hooks": hooks} if hooks else {key: value for key, value in settings.items() if key != "hooks"}


@contextmanager
def _reading(agent: HookedAgent, file: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        hint = "It was left as it is. Correct it, and run the command again."
        raise InputError(f"{file} cannot be read as {agent.title}'s settings: {error}.", hint) from None


def _write(file: Path, data: bytes) -> None:
    try:
        write(file.resolve(), data)
    except OSError as error:
        hint = "It must be a file that you may replace, or a link to one."
        raise InputError(f"{file} cannot be written: {error.strerror}.", hint) from None
