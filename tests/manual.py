"""Takes the examples out of docs/, and runs them as a user with a home folder of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).parent.parent
_MOVES_AN_AGENT = ("CLAUDE_", "ANTHROPIC_", "HERMES_", "OPENCLAW_", "CODEX_", "XDG_")


def example(page, heading, language="sh"):
    """The first block in this language under the heading."""
    section = re.split(rf"(?m)^#+ {re.escape(heading)}\n", (SOURCE / "docs" / page).read_text())[1]
    return re.search(rf"(?s)```{language}\n(.*?)```", re.split(r"(?m)^#+ ", section)[0])[1]


def environment(home, **more):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_MOVES_AN_AGENT)}
    return kept | {"HOME": str(home), "PATH": f"{Path(sys.executable).parent}:{os.defpath}", **more}


def run_shell(text, home, cwd=None, **more):
    options = {"cwd": cwd or home, "env": environment(home, **more), "stdin": subprocess.DEVNULL, "timeout": 300}
    done = subprocess.run(["sh", "-ec", text], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
