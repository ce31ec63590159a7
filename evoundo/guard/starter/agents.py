"""The agents whose folders `init` knows. Lists of paths are written as words."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from evoundo.guard.starter import validators


@dataclass(frozen=True, slots=True)
class KnownAgent:
    name: str
    next_step: str  # {evoundo} is the command, with the folder where that is needed
    home: str = ""  # the folder's usual name
    variable: str = ""  # the environment variable that moves it
    signs: tuple[str, ...] = ()  # elsewhere, it is known by having all the paths of one of these
    configs: str = ""  # the files that name its model; a later one overrides an earlier one
    ignore: Mapping[str, str] = field(default_factory=dict)  # a comment, and the patterns under it
    secrets: str = ""
    review: str = ""  # only what runs code or widens the agent's rights: it edits all else as a matter of course
    probes: Mapping[str, str] = field(default_factory=dict)  # a ready-made check, and the paths that it looks at
    validator: validators.Validator | None = None
    other_hosts: str = ""  # what it calls besides its model


def _places(file: str, keys: str) -> str:
    return " ".join(f"/{file}#/{key}" for key in keys.split())


_RUNNING = "/*.lock .*.lock *.json.lock *.md.lock *.pid *.sock *.tmp *.log .DS_Store"  # uv.lock is no such lock
_CLAUDE_RIGHTS = "hooks permissions env apiKeyHelper"
_CLAUDE_NEXT = "`{evoundo} hook claude-code --install`."

UNKNOWN = KnownAgent("this folder", "`{evoundo} propose -- COMMAND`, `{evoundo} wrap -- AGENT` or `{evoundo} watch`.")
HERMES = KnownAgent(
    "Hermes",
    "`hermes plugins enable evoundo`, or `{evoundo} watch`.",
    home=".hermes",
    variable="HERMES_HOME",
    signs=("SOUL.md memories", "config.yaml SOUL.md state.db", "config.yaml hermes-agent"),
    configs="config.yaml",
    ignore={
        "transcripts and logs": "/sessions/ /logs/ /state.db* /response_store.db* /verification_evidence.db* /pastes/"
        " /.hermes_history /cron/output/ /cron/executions.db* /browser_screenshots/ /browser_recordings/ /images/",
        "caches and its own backups": "/cache/ /.cache/ /*_cache/ /*_cache.* /.skills_prompt_snapshot.json"
        " /checkpoints/ /backups/ /state-snapshots/ /skills/.curator_backups/ /skills/.hub/index-cache/",
        "the state of its processes": f"{_RUNNING} /gateway_state.json /processes.json /channel_directory.json"
        " /.update_* /.restart_* /.tirith-* /.clean_shutdown /cron/ticker_* /sandboxes/ /skills/.usage.json"
        " /skills/.curator_state /skills/.curator_ledger.jsonl",
        "tokens that rotate: an undo would bring back a dead one": "/auth.json /.anthropic_oauth.json /mcp-tokens/"
        " /whatsapp/",
        "its own code, and other profiles": "/hermes-agent/ /venv/ /.venv/ /node/ /node_modules/ /bin/ /.worktrees/"
        " /profiles/",
    },
    secrets=".env auth.json .anthropic_oauth.json mcp-tokens/",
    review=f"/plugins/* /hooks/* {_places('config.yaml', 'mcp_servers plugins hooks approvals security')}",
    probes={"skills": "skills", "references": "config.yaml"},
    validator=validators.HERMES,
    other_hosts="Hermes also fetches updates and lists of models. A first `wrap --all-hosts` names the hosts to add.",
)
OPENCLAW = KnownAgent(
    "OpenClaw",
    "`{evoundo} watch --undo-broken`.",
    home=".openclaw",
    variable="OPENCLAW_STATE_DIR",
    signs=("openclaw.json",),
    configs="openclaw.json",
    ignore={
        "transcripts and logs": "/sessions/ /agents/*/sessions/ /cron/runs/ /logs/ /media/",
        "databases that mix transcripts, tokens and indexes": "/agents/**/*.sqlite* /memory/*.sqlite* /state/",
        "the state of its processes, and its own backups": f"{_RUNNING} /*delivery-queue/ /browser/ /sandboxes/"
        " /update-check.json /openclaw.json.* /cron/*.bak /workspace*/.git/",
        "tokens that rotate: an undo would bring back a dead one": "/credentials/ auth-profiles.json",
    },
    secrets=".env credentials/ auth-profiles.json identity/",
    review=f"/extensions/* /hooks/* {_places('openclaw.json', 'gateway plugins hooks mcp')}",
    probes={"skills": "skills workspace/skills", "references": "openclaw.json"},
    validator=validators.OPENCLAW,
)
# Claude Code takes a skill without a `name`, which the `skills` check would refuse.
CLAUDE_HOME = KnownAgent(
    "Claude Code",
    _CLAUDE_NEXT,
    home=".claude",
    variable="CLAUDE_CONFIG_DIR",
    signs=(
        "projects shell-snapshots",
        "projects .credentials.json",
        "settings.json .credentials.json",
        "projects settings.json CLAUDE.md",
    ),
    configs="settings.json",
    ignore={
        "transcripts, but not the memory beside them": "/projects/*/* !/projects/*/memory/ /history.jsonl",
        "the state of its sessions": f"{_RUNNING} /file-history/ /plans/ /todos/ /tasks/ /debug/ /session-env/"
        " /sessions/ /shell-snapshots/ /ide/ /statsig/ /telemetry/ /.claude.json*",
        "caches, downloads and its own backups": "/cache/ /*-cache/ /*-cache.json /backups/ /downloads/ /local/"
        " /plugins/cache/ /plugins/marketplaces/ /plugins/repos/ /plugins/known_marketplaces.json",
        "tokens that rotate: an undo would bring back a dead one": "/.credentials.json",
    },
    secrets=".credentials.json .claude.json backups/",
    review=f"/hooks/* {_places('settings.json', _CLAUDE_RIGHTS)}",
    probes={"references": "settings.json"},
)
CLAUDE_PROJECT = KnownAgent(
    "a Claude Code project",
    f"{_CLAUDE_NEXT} Only Claude Code's own files are tracked, not the project's code.",
    signs=(".claude",),
    configs=".claude/settings.json .claude/settings.local.json",
    ignore={
        "the project itself, which is the agent's work and not its harness": "/* !/.claude/ !/CLAUDE.md"
        " !/CLAUDE.local.md !/AGENTS.md !/.mcp.json",
        "the state of its sessions": f"{_RUNNING} /.claude/worktrees/",
    },
    # Not settings.local.json: Claude Code writes there whenever the user says "don't ask again".
    review=f"/.mcp.json /.claude/hooks/* {_places('.claude/settings.json', _CLAUDE_RIGHTS)}",
    probes={"references": ".claude/settings.json .mcp.json"},
)
CODEX = KnownAgent(
    "Codex",
    "`{evoundo} wrap -- codex` or `{evoundo} watch`.",
    home=".codex",
    variable="CODEX_HOME",
    signs=("config.toml auth.json", "config.toml history.jsonl sessions"),
    configs="config.toml",
    ignore={
        "transcripts and logs": "/sessions/ /archived_sessions/ /history.jsonl /session_index.jsonl /log/ /*.sqlite*",
        "caches and the state of its processes": f"{_RUNNING} /cache/ /*_cache.json /version.json /tmp/ /.tmp/"
        " /shell_snapshots/ /worktrees/ /skills/.system/",
        "tokens that rotate: an undo would bring back a dead one": "/auth.json /.credentials.json",
    },
    secrets="auth.json .credentials.json",
    review=f"/hooks.json {_places('config.toml', 'mcp_servers approval_policy sandbox_mode')}",
    probes={"skills": "skills", "references": "config.toml hooks.json"},
)
_KNOWN_AGENTS = (HERMES, OPENCLAW, CODEX, CLAUDE_HOME, CLAUDE_PROJECT)


def detect(root: Path) -> KnownAgent:
    """Where a folder stands says more than what it holds."""
    for agent in _KNOWN_AGENTS:
        moved = os.environ.get(agent.variable)
        places = [Path(moved).expanduser()] if moved else []
        if agent.home and (root.name == agent.home or root in map(Path.resolve, [*places, Path.home() / agent.home])):
            return agent
    for agent in _KNOWN_AGENTS:
        if any(all(os.path.exists(root / path) for path in sign.split()) for sign in agent.signs):
            return agent
    return UNKNOWN
