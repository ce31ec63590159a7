"""Says how to move a policy to the presets that fit its folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from evoundo.guard.starter import names_of, preset_line
from evoundo.guard.starter.agents import KnownAgent, detect, hinted, known_agent
from evoundo.model.policy import POLICY_FILE, Policy, parse_policy
from evoundo.model.policy_text import assignment
from evoundo.model.scope import Scope


def preset_advice(root: Path, policy: Policy) -> list[str]:
    """Lines to print. There are none if the policy has each preset that it could have."""
    missing = [agent for agent in detect(root) if agent.preset not in policy.presets]
    if not missing or (policy.presets and any(a.home for a in (*missing, *map(known_agent, policy.presets)))):
        return []
    line = preset_line([*policy.presets, *(agent.preset for agent in missing)])
    if policy.presets:
        return [f"This folder is also {names_of(missing)}. To guard that too, write in {POLICY_FILE}: {line}"]
    if not missing[0].home and not Scope(policy.harness).ignored("any-file"):
        return [
            f"{POLICY_FILE} names no preset, and tracks the code in this folder. The preset for {names_of(missing)}"
            " would stop that, and changes to the code could no longer be undone.",
            f"  Only if the code is no part of an agent, add as the first line: {line}",
        ]
    return [
        f"{POLICY_FILE} names no preset, so new releases do not improve it. To move it to the one for"
        f" {names_of(missing)}:",
        f"  Add as its first line: {line}",
        *(f"  {part}" for step in _cuts(policy, parse_policy(line), missing) for part in step.splitlines()),
        "  Keep all other lines. `evoundo policy` then prints the result.",
    ]


def suggestion(root: Path) -> str:
    """For a folder that may be a project. To take it for one would stop guarding the code of an agent that is in it."""
    if not (found := [hint for agent in hinted(root) for hint in agent.hints]):
        return ""
    return (
        f"It has {' and '.join(found)}, and all its files are tracked. If it is a project that a coding agent"
        " works in, install that agent's hook next, which brings in its preset."
    )


def _cuts(policy: Policy, preset: Policy, agents: Sequence[KnownAgent]) -> Iterator[str]:
    """What an earlier `init` wrote must go: standing after the preset, it would override that."""

    def former(key: str) -> set[str]:
        return {item for agent in agents for item in agent.former.get(key, ())}

    for key in "ignore", "secrets", "review":
        written, replaced = getattr(policy.harness, key), former(key).union(getattr(preset.harness, key))
        if len(own := [pattern for pattern in written if pattern not in replaced]) < len(written):
            yield f"Replace the list `{key}` with: {assignment(key, own)}"
    for probe in policy.probes:
        if " ".join([probe.name, *probe.args]) in former("probes"):
            yield f"Delete the [[probes]] table of {probe.name!r}."
