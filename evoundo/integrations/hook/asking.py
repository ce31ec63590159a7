"""Whether, and how, a person can be asked about an edit."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from evoundo.integrations.hook.agents import HookedAgent
from evoundo.integrations.hook.events import HookEvent


def can_ask(agent: HookedAgent, event: HookEvent) -> bool:
    """`claude -p` answers every question with no, unless it was given someone to ask."""
    if not agent.asks or event.text("permission_mode") in ("dontAsk", "bypassPermissions"):
        return False
    return _way_in(event) != "sdk-cli" or "--permission-prompt-tool" in _arguments(os.environ.get("CLAUDE_PID", ""))


def hides_reason(event: HookEvent) -> bool:
    """While its question about a file is open, Claude Code's terminal shows nothing that a hook has said."""
    return _way_in(event) == "cli"


def _way_in(event: HookEvent) -> str | None:
    """The variables may be inherited from another session."""
    is_own = os.environ.get("CLAUDE_CODE_SESSION_ID") == event.text("session_id")
    return os.environ.get("CLAUDE_CODE_ENTRYPOINT") if is_own else None


def _arguments(pid: str) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
    with suppress(OSError):
        return subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, errors="replace").stdout
    return ""
