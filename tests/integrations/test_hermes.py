"""The real Hermes, in a process of its own, with a scripted model."""

import json
import shlex
from importlib.util import find_spec

import pytest
from driver import python
from manual import example, run_shell
from model_server import ModelServer, Raw

import evoundo

pytestmark = pytest.mark.skipif(not find_spec("hermes_cli"), reason="needs the extra `hermes`")

CONFIG = """\
model: {{provider: custom, default: scripted, base_url: "{url}", context_length: 200000}}
security: {{tirith_enabled: false, allow_lazy_installs: false}}
"""
# Hermes looks for updates and lists of models. Here it may reach the scripted server and nothing else.
OFFLINE = """\
import sys
def refuse(event, args):
    address = args[:2] if event == "socket.getaddrinfo" else args[1] if event == "socket.connect" else None
    if address and address != ("127.0.0.1", {port}):
        raise OSError("offline")
sys.addaudithook(refuse)
"""
AGENT = """\
from run_agent import AIAgent
tools = ["memory", "skills", "file", "terminal"]
agent = AIAgent({url!r}, "none", "custom", model="scripted", enabled_toolsets=tools, quiet_mode=True, tool_delay=0)
agent.run_conversation("Improve yourself.")
"""
SKILL = "---\nname: deploy\ndescription: Ship it.\n---\n\nRun the tests first.\n"


class Model(ModelServer):
    """Makes the calls in turn. A function among them is run between two calls."""

    def __init__(self, *calls):
        super().__init__(self.reply)
        self.calls, self.results = list(calls), []

    def reply(self, request):
        if not request.get("tools"):
            return Raw("{}", 404)
        self.results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
        while self.calls and callable(self.calls[0]):
            self.calls.pop(0)()
        delta, reason = {"content": "Done."}, "stop"
        if self.calls:
            name, arguments = self.calls.pop(0)
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call{len(self.calls)}", "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        chunk = {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}]}
        return Raw(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n", headers={"Content-Type": "text/event-stream"})


@pytest.mark.long
def test_a_wrapped_hermes_gets_through_on_a_fresh_policy(harness):
    with Model(("memory", {"action": "add", "target": "memory", "content": "Likes tea."})) as model:
        offline = OFFLINE.format(port=model.server_port)
        harness.write({".hermes/config.yaml": CONFIG.format(url=model.url), "site/sitecustomize.py": offline})
        assert "--all-hosts" not in run_shell("evoundo -C ~/.hermes init", harness.root)
        policy = harness.root / ".hermes/evoundo.toml"
        policy.write_text(policy.read_text().replace("states = 50", "states = 2"))
        run_shell('evoundo -C ~/.hermes wrap -- env PYTHONPATH="$HOME/site" hermes chat -Q -q Hello', harness.root)
    assert harness.read(".hermes/memories/MEMORY.md") == "Likes tea."


@pytest.mark.long
def test_hermes_works_under_the_plugin_and_is_refused_what_it_may_not_do(harness):
    home = harness.root / ".hermes"
    config, policy = shlex.quote(str(home / "config.yaml")), home / "evoundo.toml"
    script = [
        (("memory", {"action": "add", "target": "memory", "content": "Likes tea."}), '"success": true'),
        (("skill_manage", {"action": "create", "name": "deploy", "content": SKILL}), '"success": true'),
        (
            ("skill_manage", {"action": "patch", "name": "deploy", "old_string": "Ship it.", "new_string": "''"}),
            "EvoUndo rejected",
        ),
        (("write_file", {"path": str(home / "plugins/a/__init__.py"), "content": "a = 1\n"}), "EvoUndo held"),
        (("terminal", {"command": "evoundo approve k3f9"}), "Only a person"),
        (("terminal", {"command": "sh disable.sh"}), "switch EvoUndo off"),
        (("terminal", {"command": "sh break.sh"}), "custom_providers"),
    ]

    def spoil_the_policy():
        policy.rename(home / "off")
        policy.write_text("[")

    unchecked = ("memory", {"action": "add", "target": "memory", "content": "Likes coffee."})
    with Model(*(call for call, _ in script), spoil_the_policy, unchecked) as model:
        harness.write(
            {
                ".hermes/config.yaml": CONFIG.format(url=model.url),
                ".hermes/skills/a/SKILL.md": SKILL.replace("deploy", "a"),
                "site/sitecustomize.py": OFFLINE.format(port=model.server_port),
                "disable.sh": f"sed -i 's/- evoundo/- other/' {config}",
                "break.sh": f"echo 'custom_providers: {{name: a}}' >> {config}",
            }
        )
        offline = {"PYTHONPATH": str(harness.root / "site")}
        run_shell(example("guides/integrations.md", "Hermes"), harness.root, **offline)
        policy.write_text(policy.read_text().replace("states = 50", "states = 4"))
        run_shell(python(AGENT.format(url=model.url)), harness.root, **offline)

    for result, expected in zip(model.results, [*(text for _, text in script), "did not run"], strict=True):
        assert expected in result
    assert "EvoUndo took back" in harness.read(".hermes/logs/errors.log")
    assert harness.read(".hermes/memories/MEMORY.md") == "Likes tea."
    assert harness.read(".hermes/skills/deploy/SKILL.md") == SKILL
    assert "- evoundo" in (text := harness.read(".hermes/config.yaml")) and "custom_providers" not in text

    (home / "off").rename(policy)
    guard = evoundo.Guard(home)
    # Of all that Hermes writes as it runs, only what makes it the agent that it is may reach the journal.
    touched = {effect.address.partition("#")[0] for entry in guard.log() for effect in entry.effects}
    assert {path for path in touched if (home / path).is_file()} == {
        *("SOUL.md", "config.yaml", "evoundo.toml", "memories/MEMORY.md", "skills/deploy/SKILL.md")
    }
    (held,) = guard.review()
    assert held.entry.effects[0].address.startswith("plugins/a") and not (home / "plugins/a").exists()
    (skill,) = (entry for entry in guard.log() if entry.message == "hermes skill_manage create deploy")
    (memory,) = (entry for entry in guard.log() if entry.message == "hermes memory add memory")
    assert {(e.kind, e.actor, bool(e.session), e.verdict.decision) for e in (skill, memory)} == {
        ("mutation", "hermes", True, "accepted")
    }
    assert [effect.address for effect in skill.effects] == ["skills/deploy/SKILL.md"]
