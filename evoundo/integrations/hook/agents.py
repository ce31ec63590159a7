"""Where Claude Code and Codex differ. Their events and answers have one shape. This imports nothing slow."""

from __future__ import annotations

import json
import os
import shlex
from typing import NamedTuple

from evoundo.guard.spelling import real_path
from evoundo.integrations.baseline import STORE

BEFORE, AFTER, FAILURE = "PreToolUse", "PostToolUse", "PostToolUseFailure"
QUESTION, STOP, CONFIG_CHANGE = "PermissionRequest", "Stop", "ConfigChange"


class HookedAgent(NamedTuple):
    name: str  # of its command, its home's preset and its entries' actor
    title: str
    folder: str  # in the user's home, and in a project
    variable: str  # that moves its home
    home_file: str  # that holds the hook
    project_file: str
    settings: tuple[str, ...]  # the files in either folder that can switch the hook off
    events: tuple[str, ...]
    edit_tools: frozenset[str]  # they name all that they write
    passive_tools: frozenset[str]  # they write nothing themselves; a subagent's calls come through the hook one by one
    asks: bool  # it can put the hook's question to a person
    reports_every_end: bool  # so a call without an end never ran

    def home(self) -> str:
        return os.path.abspath(os.environ.get(self.variable) or os.path.expanduser(f"~/{self.folder}"))

    def settings_files(self, root: str, project: str) -> set[str]:
        folders = {self.home(), f"{root}/{self.folder}", f"{project}/{self.folder}"}
        folders |= {root} if os.path.basename(root) == self.folder or self.is_hooked_at(root, self.home_file) else set()
        return {real_path(f"{folder}/{name}") for folder in folders for name in self.settings}

    def is_left_to_home(self, root: str, file: str) -> bool:
        """Whether the file is in the agent's home, and that has a hook of its own, which runs beside this one."""
        home = real_path(self.home())
        is_other = home != root and os.path.dirname(file) == home and os.path.isdir(f"{home}/{STORE}")
        return is_other and self.is_hooked_at(home, self.home_file, home)

    def is_hooked_at(self, folder: str, file: str, root: str = "") -> bool:
        """Whether the file has the hook's command; with `root`, one that names that folder."""
        words = json.dumps(f"-C {shlex.quote(root)}", ensure_ascii=False)[1:-1] if root else ""
        try:
            with open(f"{folder}/{file}", "rb") as stream:
                return os.fsencode(f"{words} hook {self.name}") in stream.read()
        except OSError:
            return False


CLAUDE_CODE = HookedAgent(
    "claude-code",
    "Claude Code",
    ".claude",
    "CLAUDE_CONFIG_DIR",
    "settings.json",
    ".claude/settings.local.json",
    ("settings.json", "settings.local.json"),
    (BEFORE, AFTER, FAILURE, QUESTION, STOP, CONFIG_CHANGE),
    frozenset({"Edit", "MultiEdit", "Write", "NotebookEdit"}),
    frozenset(
        {"Read", "Grep", "Glob", "WebFetch", "WebSearch", "TodoWrite", "Task", "Agent", "AskUserQuestion", "Workflow"}
        | {"EnterPlanMode", "ExitPlanMode", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "ToolSearch"}
        | {"TaskOutput", "BashOutput", "ListAgents", "SendMessage", "ScheduleWakeup"}
    ),
    asks=True,
    reports_every_end=True,
)
CODEX = HookedAgent(
    "codex",
    "Codex",
    ".codex",
    "CODEX_HOME",
    "hooks.json",
    ".codex/hooks.json",
    ("hooks.json", "config.toml"),
    (BEFORE, AFTER, STOP),
    frozenset({"apply_patch"}),
    frozenset({"view_image", "update_plan", "request_user_input", "spawn_agent", "wait_agent", "close_agent"}),
    asks=False,
    reports_every_end=False,
)
AGENTS = {agent.name: agent for agent in (CLAUDE_CODE, CODEX)}
