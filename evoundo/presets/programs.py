"""Which programs, and so which known agents, a shell command starts."""

from __future__ import annotations

import os
import re

from evoundo import presets

_PROGRAM = re.compile(
    r"(?:^|[;&|\n(])\s*(?:\w+=\S*\s+|(?:exec|env|npx|uvx|sh|bash|cd .* \|\| exit|-\w+)\s+)*['\"]?([^\s'\";&|]+)"
)


def programs_in(command: str) -> list[str]:
    return [os.path.basename(program) for program in _PROGRAM.findall(command)]


def agents_in(command: str) -> list[str]:
    """By the names of their presets."""
    known = {presets.read(name)["init"].get("program"): name for name in presets.names()}
    return [known[program] for program in programs_in(command) if program in known]
