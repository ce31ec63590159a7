import json
import os
import shlex

import pytest
from manual import example, run_shell

import evoundo
from evoundo.guard.full import FullGuard
from evoundo.guard.starter import starter_policy
from evoundo.guard.starter.agents import detect
from evoundo.model.policy import parse_policy
from evoundo.model.scope import Scope
from evoundo.model.state import State
from evoundo.resources.files.dead_patterns import policy_warnings

SKILL = "---\nname: deploy\ndescription: Ship it.\n---\n\nSee [the steps](steps.md).\n"
# For each agent: its files, its host, what it writes as it runs, its ordinary self-edits, and one that needs a person.
AGENTS = {
    "Hermes": (
        {"config.yaml": "model:\n  provider: openrouter\n", "SOUL.md": "Be kind.\n", "memories/USER.md": "Ann"}
        | {"skills/a/SKILL.md": SKILL},
        ["openrouter.ai:443"],
        "logs/agent.log sessions/1.json state.db-wal auth.json gateway.pid cron/.tick.lock memories/USER.md.lock",
        {"memories/MEMORY.md": "Likes tea.", "skills/deploy/SKILL.md": SKILL, "skills/deploy/uv.lock": "1"},
        {"config.yaml": "model:\n  provider: openrouter\nmcp_servers:\n  a:\n    command: sh\n"},
    ),
    "OpenClaw": (
        {"openclaw.json": "// mine\n{agents: {defaults: {model: {primary: 'anthropic/a', fallbacks: ['xai/b']}}}}\n"},
        ["api.anthropic.com:443", "api.x.ai:443"],
        "agents/main/sessions/1.jsonl agents/main/agent/a.sqlite-wal cron/runs/1.jsonl openclaw.json.bak credentials/a",
        {"workspace/memory/2026-01-01.md": "- Tea.\n", "workspace/skills/deploy/SKILL.md": SKILL},
        {"extensions/a/index.js": "1\n"},
    ),
    "Claude Code": (
        {"settings.json": '{"model": "a"}\n', "projects/-a/0.jsonl": "{}\n", ".credentials.json": "{}"},
        ["api.anthropic.com:443"],
        "projects/-a/1.jsonl projects/-new/2/subagents/3.jsonl history.jsonl todos/1.json .credentials.json",
        {"projects/-a/memory/MEMORY.md": "- [Tea](tea.md)\n", "settings.json": '{"model": "b"}\n'}
        | {"skills/a/SKILL.md": "No front matter.\n"},
        {"settings.json": '{"model": "b", "permissions": {"allow": ["Bash"]}}\n'},
    ),
    "a Claude Code project": (
        {".claude/settings.json": '{"env": {"ANTHROPIC_BASE_URL": "https://u:pw@gw.example:8443/v1"}}', "a.py": "1"},
        ["gw.example:8443"],
        "a.py src/b.py node_modules/x/index.js .claude/worktrees/a/a.py",
        {"CLAUDE.md": "- Test first.\n", ".claude/rules/a.md": "- Ask.\n", ".claude/settings.local.json": "{}"},
        {".mcp.json": "{}"},
    ),
    "Codex": (
        {"config.toml": 'model = "a"\n', "auth.json": "{}", "sessions/0.jsonl": "{}\n"},
        ["api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443"],
        "sessions/2026/1.jsonl history.jsonl log/tui.log logs_1.sqlite auth.json models_cache.json",
        {"AGENTS.md": "- Test first.\n", "config.toml": 'model = "b"\n'},
        {"config.toml": 'model = "b"\nsandbox_mode = "danger-full-access"\n'},
    ),
}


@pytest.fixture(autouse=True)
def no_agent_installed(monkeypatch):
    monkeypatch.setenv("PATH", os.defpath)
    monkeypatch.delenv("ANTHROPIC_BASE_URL", raising=False)


def written_for(root):
    return starter_policy(root, detect(root))


def with_few_states(root):
    (root / "evoundo.toml").write_text(written_for(root).replace("states = 50", "states = 4"))
    return evoundo.Guard.init(root)


@pytest.mark.parametrize("agent", AGENTS)
def test_a_fresh_policy_lets_ordinary_work_through_and_holds_new_rights(harness, agent):
    files, hosts, volatile, ordinary, sensitive = AGENTS[agent]
    harness.write(files)
    assert detect(harness.root)[0].name == agent
    guard = with_few_states(harness.root)
    assert list(parse_policy(harness.read("evoundo.toml")).sandbox.allow_hosts) == hosts

    harness.write(dict.fromkeys(volatile.split(), "noise"))
    assert guard.log() == []
    verdict = guard.propose(after=ordinary)
    assert verdict.decision == "accepted", verdict.explain()
    assert {effect.address.partition("#")[0] for effect in verdict.effects} == set(ordinary)
    assert guard.propose(after=sensitive).decision == "held"
    assert not FullGuard(harness.root).status().warnings
    assert not policy_warnings(Scope(parse_policy(harness.read("evoundo.toml")).harness), State())


def test_the_checks_cover_a_first_skill_and_let_the_last_one_go(harness):
    harness.write({"openclaw.json": "{}"})
    guard = with_few_states(harness.root)
    decisions = [guard.propose(after={"skills/a/SKILL.md": text}).decision for text in ("No name.\n", SKILL, None)]
    assert decisions == ["rejected", "accepted", "accepted"]


def test_an_agent_is_known_by_its_place_and_not_by_common_names(harness, monkeypatch):
    harness.write({"config.yaml": "a: 1\n", "config.toml": "", "skills/a/SKILL.md": SKILL, "CLAUDE.md": ""})
    assert parse_policy(written_for(harness.root)) == parse_policy("")
    monkeypatch.setenv("CODEX_HOME", str(harness.root))
    assert detect(harness.root)[0].name == "Codex"
    assert detect(harness.outside / ".openclaw")[0].name == "OpenClaw"


def test_the_home_folder_is_not_taken_for_a_project(harness, monkeypatch):
    harness.write({".claude/settings.json": "{}"})
    monkeypatch.setenv("HOME", str(harness.root))
    with pytest.raises(evoundo.InputError, match=r"-C ~/\.claude"):
        evoundo.Guard.init(harness.root)
    assert os.listdir(harness.root) == [".claude"]


CONFIGS = {
    ".hermes/config.yaml": "# café\nmodel:\n\n  base_url: http://[::1]:8000/v1\n",
    ".codex/config.toml": '# café\nmodel_provider = "a"\n[model_providers.a]\nbase_url = "http://[::1]:8000/v1"\n',
    ".openclaw/openclaw.json": "// café\n{agents: {defaults: {model: 'a/b'}},\n"
    "models: {providers: {a: {baseUrl: 'http://[::1]:8000'}}}}",
    ".claude/settings.json": '{"café": 1,\n"env": {"ANTHROPIC_BASE_URL": "http://[::1]:8000"}}',
}


@pytest.mark.parametrize("name", CONFIGS)
def test_the_host_is_read_however_the_config_was_saved(harness, name):
    root = (harness.root / name).parent
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        harness.write({name: CONFIGS[name].replace("\n", "\r\n").encode(encoding)})
        assert parse_policy(written_for(root)).sandbox.allow_hosts == ("[::1]:8000",)
    harness.write({name: "{ = ["})
    assert "could not be read: add the model's host" in written_for(root)


def test_init_names_the_agent_and_the_largest_parts(harness):
    harness.write({"openclaw.json": "{}", "workspace/a.md": "a" * 3000, "workspace/b.md": "b", "logs/a": "x" * 9000})
    (harness.root / "skills").symlink_to(harness.outside)
    out = harness.cli("init").stdout
    assert "links that leave the folder: skills" in out
    assert "3.0 kB  workspace/ (2 files)" in out and "for OpenClaw" in out and "logs" not in out
    found = json.loads(harness.cli("init", "--json").stdout)
    assert (found["agent"], found["largest"][0]) == ("OpenClaw", {"path": "workspace/", "files": 2, "bytes": 3001})


def test_init_says_that_a_config_could_not_be_read(harness):
    harness.write({"config.toml": "a = [", "auth.json": "{}"})
    assert "config.toml could not be read" in harness.cli("init").stdout


def test_the_manuals_commands_run(harness):
    harness.write({".hermes/SOUL.md": "Be kind.\n"})
    out = run_shell(
        "".join(example("reference/agents.md", heading) for heading in ("init", "wrap", "review")), harness.root
    )
    assert "for Hermes" in out and "Nothing waits" in out
    assert f"`evoundo -C {shlex.quote(f'{harness.root}/.hermes')} watch --enforce`" in out
    assert harness.read(".hermes/SOUL.md") == "Be kind.\nBe brief.\n"


def test_a_codex_project_gets_the_model_host_from_codexs_own_folder(harness, monkeypatch):
    def hosts():
        return parse_policy(written_for(harness.root)).sandbox.allow_hosts

    monkeypatch.setenv("HOME", str(harness.outside))
    monkeypatch.delenv("CODEX_HOME", raising=False)
    harness.write({".codex/config.toml": 'model = "a"\n'})
    assert hosts() == ("api.openai.com:443", "chatgpt.com:443", "auth.openai.com:443")
    (harness.outside / ".codex").mkdir()
    config = 'model_provider = "a"\n[model_providers.a]\nbase_url = "https://a.invalid/v1"\n'
    (harness.outside / ".codex/config.toml").write_text(config)
    assert hosts() == ("a.invalid:443",)
    monkeypatch.setenv("CODEX_HOME", str(harness.outside / "other"))
    assert "a.invalid:443" not in hosts()
