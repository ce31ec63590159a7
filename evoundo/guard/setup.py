"""Starts guarding a folder, and says what that came to."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evoundo.guard.harness import OpenHarness, located, policy_source, read_policy, refuse_in_sandbox
from evoundo.guard.overview import status
from evoundo.guard.results import Setup
from evoundo.guard.starter import names_of, preset_line, starter_policy
from evoundo.guard.starter.advice import suggestion
from evoundo.guard.starter.agents import agents_of, detect, hinted, known_agent
from evoundo.guard.starter.hosts import model_hosts
from evoundo.guard.starter.sizes import largest_parts, links_out
from evoundo.live import Live
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope

_ANY_AGENT = (
    "`{evoundo} propose -- COMMAND` or `{evoundo} wrap -- AGENT`. Beside an agent that never stops, "
    "`{evoundo} watch --enforce`; `{evoundo} service` writes its service file."
)


def set_up(root: Path, holder: str = "", presets: Sequence[str] = ()) -> bool:
    """Keeps a policy or a store that is there. Returns whether it wrote the policy."""
    refuse_in_sandbox(root)
    chosen = [*map(known_agent, dict.fromkeys(presets))]
    if is_new := not os.path.lexists(root / POLICY_FILE):
        text = starter_policy(root, chosen or detect(root))
        with suppress(FileExistsError), (root / POLICY_FILE).open("x", encoding="utf-8") as file:
            file.write(text)
    policy = read_policy(root)
    if not set(presets) <= set(policy.presets):
        line = preset_line(list(dict.fromkeys([*policy.presets, *presets])))
        raise InputError(f"{root} has an {POLICY_FILE} already, and `init` keeps it.", f"Write at its top: {line}")
    Live.create(root, Scope(located(policy, str(root)).harness), holder)
    return is_new


def add_project_preset(harness: OpenHarness, preset: str) -> bool:
    """Installing an agent's hook says whose project this is. Returns whether the policy has gained the preset.

    It does only while it is as `init` wrote it. One that tracks the code must also be unused, in a likely project.
    """
    root, had = harness.root, [*map(known_agent, harness.policy.presets)]
    if preset in harness.policy.presets or any(agent.home for agent in (*had, *detect(root))):
        return False
    if policy_source(root) != starter_policy(root, had).encode() or root == Path.home().resolve():
        return False
    if not had and not (hinted(root) and all(commit.entry.kind == "outside" for commit in harness.store.commits())):
        return False
    harness.look()
    (root / POLICY_FILE).write_text(starter_policy(root, [*had, known_agent(preset)]), encoding="utf-8")
    OpenHarness(root).look(f"add the preset {preset}")
    return True


def describe(harness: OpenHarness, wrote_policy: bool) -> Setup:
    found, agents, state = status(harness), agents_of(harness.root, harness.policy), harness.look().state
    name, advice = names_of(agents) or None, ""
    if agents and not harness.policy.presets:
        advice = "It names no preset. `evoundo doctor` says how to move it to one."
    elif agents and wrote_policy and not harness.policy.sandbox.allow_hosts:
        advice = model_hosts(harness.root, agents)[1]
    elif wrote_policy and not agents:
        advice = suggestion(harness.root)
    largest, links = largest_parts(state), links_out(harness.root, state, harness.scope.attachments)
    policy_for = (name or "this folder") if wrote_policy else None
    next_steps = tuple(agent.next_step for agent in agents) or (
        *(a.next_step for a in hinted(harness.root)),
        _ANY_AGENT,
    )
    unguarded = tuple(agent.unguarded for agent in agents if harness.policy.presets)
    return Setup(found, largest, links, name, harness.policy, policy_for, advice, next_steps, unguarded)
