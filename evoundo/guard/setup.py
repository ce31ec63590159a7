"""Starts guarding a folder, and says what that came to."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from evoundo.guard.harness import OpenHarness, read_policy, refuse_in_sandbox
from evoundo.guard.overview import status
from evoundo.guard.results import Setup
from evoundo.guard.starter import starter_policy
from evoundo.guard.starter.agents import UNKNOWN, detect
from evoundo.guard.starter.hosts import model_hosts
from evoundo.guard.starter.sizes import largest_parts, links_out
from evoundo.live import Live
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope


def set_up(root: Path, holder: str = "") -> bool:
    """Keeps a policy or a store that is there. Returns whether it wrote the policy."""
    refuse_in_sandbox(root)
    if is_new := not os.path.lexists(root / POLICY_FILE):
        text = starter_policy(root)
        with suppress(FileExistsError), (root / POLICY_FILE).open("x", encoding="utf-8") as file:
            file.write(text)
    Live.create(root, Scope(read_policy(root).harness), holder)
    return is_new


def describe(harness: OpenHarness, wrote_policy: bool) -> Setup:
    found, agent, state = status(harness), detect(harness.root), harness.look().state
    name, advice = None if agent is UNKNOWN else agent.name, ""
    if wrote_policy and name:
        hosts, origin = model_hosts(harness.root, agent)
        advice = agent.other_hosts if hosts else origin
    largest, links = largest_parts(state), links_out(harness.root, state)
    policy_for = agent.name if wrote_policy else None
    return Setup(found, largest, links, name, harness.policy, policy_for, advice, agent.next_step)
