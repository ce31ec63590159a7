"""A guarded folder in a real git repository."""

import json
import os
import re
import shutil
import subprocess

from driver import Harness

import evoundo
from evoundo.guard.full import FullGuard
from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.answer import answer
from evoundo.live import Live

SETTINGS = {"deny": ["env"], "a": 1, "b": 2, "c": 3, "model": "small"}
NOTES = "# Notes\n\n" + "".join(f"- note {number}\n" for number in range(12))
POLICY = '[verify]\nstates = 1\nreruns = 1\n[harness]\nreview = ["settings.json"]\n'
ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull, "GIT_EDITOR": "true"}
ENVIRONMENT["GIT_CONFIG_PARAMETERS"] = "'maintenance.auto=false'"  # or each commit starts another process
for role in ("AUTHOR", "COMMITTER"):
    ENVIRONMENT |= {f"GIT_{role}_NAME": "dev", f"GIT_{role}_EMAIL": "dev@example.invalid"}

# `team` is one commit ahead of `main`. `side` starts there too and merges cleanly with it; `clash` does not.
BRANCHES = """
export GIT_COMMITTER_DATE=2020-01-01T00:00
git add -A; git commit -qm first
git switch -qc team; sed -i 's/"env"/"env", "keys"/' settings.json; sed -i 's/note 1$/team 1/' NOTES.md
mkdir -p skills/new; echo new > skills/new/SKILL.md; git rm -qr old; git add -A; git commit -qm team
git switch -qc side main; sed -i 's/note 10/side 10/' NOTES.md; git commit -qam side
git switch -qc clash main; sed -i 's/note 1$/clash 1/' NOTES.md; git commit -qam clash
git switch -q main
"""


class Project(Harness):
    template = None  # a repository that is built once, to be copied

    def sh(self, text):
        done = subprocess.run(["sh", "-ec", text], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def build(self, init):
        self.write({"settings.json": json.dumps(SETTINGS, indent=1) + "\n", "NOTES.md": NOTES, "old/a.md": "a\n"})
        self.sh(f"{init}\n{BRANCHES}")

    def start(self, init=None, then="", policy=POLICY):
        """The policy is not committed."""
        if init:
            self.build(init)
        else:
            shutil.copytree(self.template, self.root, dirs_exist_ok=True)
        if then:
            self.sh(then)
        self.write({"evoundo.toml": policy})
        evoundo.Guard.init(self.root)
        self.api = FullGuard(self.root)
        return self

    def changes(self, text):
        """The names at the top that each new entry touches, by its actor."""
        known = len(list(Live(self.root).store.commits()))
        self.sh(text)
        entries = self.api.log()[known:]
        assert [entry.actor for entry in entries] in ([], ["git"], [None], ["git", None])
        return {
            entry.actor: " ".join(sorted({re.split("[#/]", e.address)[0] for e in entry.effects})) for entry in entries
        }


def call(project, command):
    """What the person is told of one shell call under Claude Code's hook."""
    event = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(project.root), "tool_use_id": "1"}

    def hook(name):
        return answer(CLAUDE_CODE, str(project.root), json.dumps(event | {"hook_event_name": name}).encode()) or {}

    assert hook("PreToolUse") == {}
    project.sh(command)
    return hook("PostToolUse").get("systemMessage", "")
