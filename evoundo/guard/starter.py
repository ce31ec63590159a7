"""The policy that `init` writes for a folder that has none."""

from __future__ import annotations

from pathlib import Path

_POLICY = """\
# EvoUndo's policy for this folder. No mutation can change it.
version = 1

[harness]
ignore = []     # volatile files that are never undone, in gitignore syntax: ["logs/"]
protect = []    # a mutation that touches these is rejected: ["checks/"]
review = []     # ... is held for a person: ["mcp.json"]

[verify]
states = 50     # drifted states in which the undo must work
timeout = 60    # seconds for one run of a command

[sandbox]
allow_hosts = []    # what a command may reach, such as the model's API: ["api.example.com:443"]

# A check must exit 0. A workload uses the agent normally, which shows data that an undo would strand.
# [[probes]]
# name = "starts"
# role = "check"
# run = "python agent.py --self-test"
"""


def starter_policy(root: Path) -> str:
    return _POLICY
