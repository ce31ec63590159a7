"""The policy that `init` writes for a folder that has none."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from evoundo.guard.starter.agents import CLAUDE_PROJECT, KnownAgent, detect
from evoundo.guard.starter.hosts import model_hosts
from evoundo.guard.starter.validators import try_validator
from evoundo.model.errors import InputError
from evoundo.probes.faults import IF_PRESENT

_POLICY = """\
# EvoUndo's policy for {name}. No mutation can change it.
version = 1

[harness]
# Never stored or undone: logs, transcripts, tokens that rotate. Patterns follow gitignore syntax.
{ignore}
# Masked in all output, as .env and key files always are.
secrets = {secrets}
# A mutation that touches these is rejected: ["checks/", "config.yaml#/model"]
protect = []
# A mutation that touches these is held for a person.
review = {review}

[verify]
states = 50     # drifted states in which the undo must work
timeout = 60    # seconds for one run of a command

[sandbox]
# What a command or a wrapped agent may reach, as "host:port". {origin}
allow_hosts = {hosts}

{probes}# A check must exit 0. A workload uses the agent normally, which shows data that an undo would strand.
# [[probes]]
# name = "starts"
# role = "check"
# run = "python agent.py --self-test"
"""


def starter_policy(root: Path) -> str:
    agent = detect(root)
    if agent is CLAUDE_PROJECT and root == Path.home().resolve():
        raise InputError(f"{root} is your home folder, not a project.", "Run `evoundo -C ~/.claude init`.")
    hosts, origin = model_hosts(root, agent)
    groups = "".join(f"    # {why}\n{_rows(patterns.split())}" for why, patterns in agent.ignore.items())
    return _POLICY.format(
        name=agent.name,
        ignore=f"ignore = [\n{groups}]" if groups else "ignore = []",
        secrets=_array(agent.secrets.split()),
        review=_array(agent.review.split()),
        origin=f"{origin}\n# {agent.other_hosts}" if agent.other_hosts else origin,
        hosts=_array(hosts),
        probes="".join(f"{probe}\n\n" for probe in _probes(root, agent)),
    )


def _probes(root: Path, agent: KnownAgent) -> Iterator[str]:
    for use, paths in agent.probes.items():
        yield f'[[probes]]\nuse = "{use}"\nargs = {_array([*paths.split(), IF_PRESENT])}'
    if validator := agent.validator:
        command, fault = try_validator(root, validator)
        table = f'[[probes]]\nname = "{validator.program} config"\nrun = {json.dumps(command, ensure_ascii=False)}'
        yield f"# {agent.name}'s own validator is left out: {fault}." if fault else f"# Its own validator.\n{table}"


def _array(items: Sequence[str]) -> str:
    return line if len(line := json.dumps(list(items))) < 100 else f"[\n{_rows(items)}]"


def _rows(items: Sequence[str]) -> str:
    from textwrap import fill

    text = " ".join(f"{json.dumps(item)}," for item in items)
    return fill(text, 116, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False) + "\n"
