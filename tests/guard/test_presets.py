"""How a policy takes in its preset, and what `init`, `policy`, `doctor` and an audit make of one."""

import json
import re
import sys
from pathlib import Path

import pytest

import evoundo
from evoundo import presets
from evoundo.audit.judge import capped
from evoundo.guard.harness import OpenHarness
from evoundo.integrations.hook.agents import AGENTS
from evoundo.integrations.hook.install import set_hook
from evoundo.model.policy import SandboxSettings, parse_policy
from evoundo.model.policy_text import policy_toml
from evoundo.model.scope import Scope

# As `init` wrote it before there were presets, shortened, and with a line of the user's own in each list.
OLD_POLICY = """\
[harness]
ignore = ["/logs/", "/state/", "/my notes/"]
review = ["/extensions/*", "openclaw.json#/gateway", "workspace/SOUL.md"]

[[probes]]
use = "references"
args = ["openclaw.json", "--if-present"]

[[probes]]
use = "sqlite"
"""


@pytest.fixture(autouse=True)
def own_home(harness, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.outside))
    for name in "CODEX_HOME", "CLAUDE_CONFIG_DIR":
        monkeypatch.delenv(name, raising=False)


def test_the_file_adds_to_its_preset_and_switches_parts_off():
    policy = parse_policy(
        """preset = "codex"
        attach = [{name = "skills", off = true}]
        probes = [{name = "keep-memory", off = true}, {name = "keep-instructions", args = ["A.md"]}, {run = "true"}]
        harness = {ignore = ["!/log/", "/mine/"], review = ["!/rules/*", "/AGENTS.md"]}
        sandbox = {quiet_hosts = ["!github.com:443", "a.example:443"], home_variable = "MINE"}
        """
    )
    scope, probes = Scope(policy.harness), {probe.name: probe for probe in policy.probes}
    assert [scope.ignored(name, True) for name in ("log", "mine", "sessions")] == [False, True, True]
    assert [scope.guarded(path) for path in ("rules/a", "AGENTS.md", "hooks.json")] == [False, True, True]
    assert "keep-memory" not in probes and policy.probes[-1].run == "true" and not policy.harness.attachments
    assert (probes["keep-instructions"].use, probes["keep-instructions"].args) == ("keep-instructions", ("A.md",))
    assert {"chatgpt.com:443", "a.example:443"} <= set(
        policy.sandbox.quiet_hosts
    ) and policy.sandbox.home_variable == "MINE"
    assert "github.com:443" not in policy.sandbox.quiet_hosts
    assert parse_policy('preset = "codex"').harness.attachments  # the preset itself was not changed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('preset = "hermse"', "hermes"),
        ('preset = "../policy"', "claude-code"),
        ("preset = 1", "a name in quotes"),
        ('[harness]\npreset = "hermes"', "Move it to the top"),
        ('preset = "hermes"\nprobes = [{name = "keep-memry", off = true}]', "keep-memory"),
        ('preset = "hermes"\nprobes = [{name = "skills", off = "yes"}]', "true or false"),
        ('preset = "hermes"\nsandbox.quiet_hosts = ["!pypi.org"]', "pypi.org:443"),
    ],
)
def test_a_slip_is_an_error_that_names_the_way_on(text, words):
    with pytest.raises(evoundo.InputError) as raised:
        parse_policy(text)
    assert words in f"{raised.value} {raised.value.hint}"


@pytest.mark.parametrize("names", [*([name] for name in presets.names()), ["claude-code-project", "codex-project"]])
def test_the_printed_policy_means_the_same(names):
    policy = parse_policy(f"preset = {json.dumps(names)}\nharness.ignore = ['caf\u00e9 \U0001f600\\*']")
    assert parse_policy(policy_toml(policy)) == policy
    patterns = (*policy.harness.ignore, *policy.harness.review, *policy.harness.follow, *policy.harness.nested)
    assert not [pattern for pattern in patterns if re.search("[{},]", pattern)]


def test_init_writes_only_the_name_and_policy_prints_the_rest(harness):
    harness.write({".claude/settings.json": "{}", ".codex/config.toml": ""})
    out = harness.cli("init").stdout
    assert "Not guarded from here: the project's code" in out and "`evoundo -C ~/.codex init`" in out
    assert "hook claude-code --install" in out and "hook codex --install" in out
    text = harness.read("evoundo.toml")
    assert 'preset = ["claude-code-project", "codex-project"]' in text and "settings.json" not in text
    printed = json.loads(harness.cli("policy", "--json").stdout)
    assert (
        printed["presets"] == ["claude-code-project", "codex-project"] and "AGENTS.md" in printed["harness"]["nested"]
    )
    scope = Scope(parse_policy(text).harness)
    assert scope.tracked(".claude/settings.json") and scope.tracked(".codex/config.toml") and not scope.tracked("a.py")


def test_init_takes_a_preset_by_name_but_never_rewrites_a_policy(harness):
    harness.cli("init", "--preset", "hermes")
    text = harness.read("evoundo.toml")
    assert parse_policy(text).presets == ("hermes",)
    assert 'preset = ["hermes", "codex"]' in harness.cli("init", "--preset", "codex").stderr
    assert harness.read("evoundo.toml") == text


@pytest.mark.long
def test_an_old_policy_keeps_its_meaning_until_it_is_moved_as_doctor_says(harness):
    guard = harness.guard({"openclaw.json": "{}", "state/a": "1"}, OLD_POLICY + "[verify]\nstates = 1\n")
    wider = {"openclaw.json": '{"tools": {"profile": "full"}}'}
    assert guard.propose(after=wider, dry_run=True).decision == "accepted"
    advice = "\n".join(json.loads(harness.cli("doctor", "--json").stdout)["preset_advice"])
    assert 'preset = "openclaw"' in advice and "'references'" in advice and "sqlite" not in advice
    lists = re.findall(r"Replace the list `\w+` with: (.*)", advice)
    assert lists == ['ignore = ["/my notes/"]', 'review = ["workspace/SOUL.md"]']
    harness.write({"evoundo.toml": "\n".join(['preset = "openclaw"', "verify.states = 1", "[harness]", *lists])})
    assert guard.propose(after=wider, dry_run=True).decision == "held"
    assert {effect.address.partition("#")[0] for effect in guard.log()[-1].effects} == {"evoundo.toml"}


@pytest.mark.parametrize("name", presets.names())
def test_an_audit_takes_nothing_of_a_preset_that_reaches_outside(name):
    policy = parse_policy(f'preset = "{name}"')
    assert (capped(policy).harness.attachments, capped(policy).sandbox) == ((), SandboxSettings())
    assert capped(policy).harness.review == policy.harness.review


@pytest.mark.parametrize(("installed", "decision"), [(True, "rejected"), (False, "accepted")])
def test_hermes_validates_its_config_and_only_that(harness, monkeypatch, installed, decision):
    pytest.importorskip("hermes_cli")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:" * installed + "/usr/bin:/bin")
    policy = 'preset = "hermes"\nverify.states = 1\nharness.review = ["!/config.yaml#/*"]\n'
    guard = harness.guard({"config.yaml": "model: a\n"}, policy)
    verdict = guard.propose(after={"config.yaml": "model: a\ncustom_providers: {name: not a list}\n"})
    assert verdict.decision == decision
    assert any("Hermes was not found" in line for line in verdict.not_checked) != installed
    assert not any("Hermes" in line for line in guard.propose(after={"SOUL.md": "A.\n"}).not_checked)


def install(harness, agent):
    notes = set_hook(AGENTS[agent], OpenHarness(harness.root), installed=True).notes
    return parse_policy(harness.read("evoundo.toml")).presets, " ".join(notes)


@pytest.mark.parametrize(("page", "agent"), [("CLAUDE.md", "claude-code"), ("AGENTS.md", "codex")])
@pytest.mark.long
def test_a_project_with_only_instructions_gets_its_preset_with_the_hook(harness, page, agent):
    harness.write({page: "- A.\n", "a.py": "a = 1\n"})
    assert f"hook {agent} --install" in harness.cli("init").stdout
    assert parse_policy(harness.read("evoundo.toml")).presets == ()
    names, notes = install(harness, agent)
    assert names == (f"{agent}-project",) and "Not guarded from here: the project's code" in notes
    guard = evoundo.Guard(harness.root)
    assert [guard.propose(after=files).decision for files in ({page: ""}, {"a.py": "a ="})] == ["rejected", "accepted"]
    assert not any(effect.address == "a.py" for entry in guard.log() for effect in entry.effects)
    assert set(install(harness, next(name for name in AGENTS if name != agent))[0]) == {f"{a}-project" for a in AGENTS}


@pytest.mark.parametrize("doubt", ["edited", "used", "no instructions"])
def test_the_hook_leaves_a_policy_alone_that_may_guard_an_agents_code(harness, doubt):
    harness.write({"a.md" if doubt == "no instructions" else "CLAUDE.md": "- A.\n"})
    guard = evoundo.Guard.init(harness.root)
    harness.write({"evoundo.toml": harness.read("evoundo.toml") + "# mine\n" * (doubt == "edited")})
    if doubt == "used":
        guard.propose(after={"agent.py": "a = 1\n"})
    names, notes = install(harness, "claude-code")
    assert names == () and 'preset = "claude-code-project"' in notes


def test_doctor_warns_that_a_projects_preset_would_stop_tracking_the_code(harness):
    harness.guard({"agent.py": "", ".claude/settings.json": "{}"}, "")
    assert "could no longer be undone" in harness.cli("doctor").stdout


def test_a_second_agents_hook_says_that_its_preset_is_missing(harness):
    harness.guard({}, 'preset = "claude-code-project"')
    outputs = (harness.cli("hook", agent, "--install") for agent in ("claude-code", "codex"))
    assert ["write at its top" in done.stdout + done.stderr for done in outputs] == [False, True]
