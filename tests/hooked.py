"""A guarded project with the hook installed, whose tools are called as an agent calls them: hook, tool, hook."""

import json
import subprocess

from evoundo.guard.harness import OpenHarness
from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.answer import answer
from evoundo.integrations.hook.install import set_hook

SETTINGS = ".claude/settings.local.json"
POLICY = '[harness]\nignore = ["src/"]\nreview = [".mcp.json"]\n{}\n[verify]\nstates = 2\n'
FILES = {"CLAUDE.md": "- Be brief.\n", "a.json": '{\r\n "a": 1,\r\n "b": 1\r\n}', ".mcp.json": "{}", "src/a.py": ""}


class Session:
    def __init__(self, harness, policy="", agent=CLAUDE_CODE, files=(), whole_policy=None):
        self.root, self.agent = harness.root, agent
        self.guard = harness.guard(FILES | dict(files), whole_policy or POLICY.format(policy))
        self.installed = set_hook(agent, OpenHarness(self.root), installed=True)

    def event(self, name, tool=None, more=(), **given):
        event = {"hook_event_name": name, "cwd": str(self.root), "tool_name": tool, "tool_input": given}
        return json.dumps(event | {"session_id": "one"} | dict(more))

    def reply(self, name, tool=None, **given):
        return answer(self.agent, str(self.root), self.event(name, tool, **given).encode())

    def hook(self, name, tool, **given):
        reply = self.reply(name, tool, **given)
        return reply and reply["hookSpecificOutput"]

    def decision(self, tool, **given):
        reply = self.hook("PreToolUse", tool, **given)
        return reply and (reply["permissionDecision"], reply["permissionDecisionReason"])

    def begin(self, command, **more):
        """Starts a shell call. Gives the function that ends it and returns what the agent and the person are told."""
        assert self.decision("Bash", command=command, more=more) is None

        def end(name="PostToolUse", **fields):
            reply = self.reply(name, "Bash", command=command, more=more | fields)
            assert not reply or reply["systemMessage"] == reply["hookSpecificOutput"]["additionalContext"]
            return reply and reply["systemMessage"]

        return end

    def bash(self, command):
        end = self.begin(command)
        failed = subprocess.run(command, shell=True, cwd=self.root).returncode
        return end("PostToolUseFailure" if failed else "PostToolUse")

    def labels(self, count):
        """Of the newest entries."""
        entries = self.guard.log()[-count:]
        return [(e.kind, e.decision, e.session, sorted({f.address.split("#")[0] for f in e.effects})) for e in entries]

    def installed_command(self):
        return json.loads(self.installed.file.read_text())["hooks"]["PreToolUse"][-1]["hooks"][0]["command"]
