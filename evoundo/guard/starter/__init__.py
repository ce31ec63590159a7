"""The policy that `init` writes for a folder that has none."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from evoundo.guard.starter.agents import KnownAgent
from evoundo.guard.starter.hosts import model_hosts
from evoundo.model.errors import InputError
from evoundo.model.policy_text import assignment

_POLICY = """\
# EvoUndo's policy for {name}. No mutation can change it.
version = 1
{preset}
[harness]
# Never stored or undone: logs, transcripts, tokens that rotate. Patterns follow gitignore syntax.
ignore = []
# Masked in all output, as .env and key files always are.
secrets = []
# A mutation that touches these is rejected: ["checks/", "config.yaml#/model"]
protect = []
# A mutation that touches these is held for a person.
review = []

[verify]
states = 50     # drifted states in which the undo must work
timeout = 60    # seconds for one run of a command

[sandbox]
# What a command or a wrapped agent may reach, as "host:port". {origin}
{hosts}

# A check must exit 0. A workload uses the agent normally, which shows data that an undo would strand.
# [[probes]]
# name = "starts"
# role = "check"
# run = "python agent.py --self-test"

# This workload finds the agent's memory by itself.
# [[probes]]
# use = "remember"
# role = "workload"
"""
_PRESET = """
# The preset says what is volatile, what needs a review, and how to check the agent. `evoundo policy` prints it.
# The rest of this file adds to it. "!pattern" in a list switches a part of it off.
{}
"""


def starter_policy(root: Path, agents: Sequence[KnownAgent]) -> str:
    if root == Path.home().resolve() and any(not agent.home for agent in agents):
        folder = agents[0].signs[0]
        raise InputError(f"{root} is your home folder, not a project.", f"Run `evoundo -C ~/{folder} init`.")
    hosts, origin = model_hosts(root, agents)
    return _POLICY.format(
        name=names_of(agents) or "this folder",
        preset=_PRESET.format(preset_line([agent.preset for agent in agents])) if agents else "",
        origin=origin,
        hosts=assignment("allow_hosts", hosts),
    )


def names_of(agents: Sequence[KnownAgent]) -> str:
    return " and ".join(agent.name for agent in agents)


def preset_line(names: Sequence[str]) -> str:
    return assignment("preset", names[0] if len(names) == 1 else names)
