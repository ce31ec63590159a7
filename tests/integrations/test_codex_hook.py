"""The real Codex runs the installed hook in tests/agents."""

import json
import subprocess
import tomllib

import pytest
from hooked import Session
from manual import example, run_shell

from evoundo import Guard, InputError
from evoundo.guard.harness import OpenHarness
from evoundo.integrations.hook.agents import CODEX
from evoundo.integrations.hook.codex_trust import warnings
from evoundo.integrations.hook.install import set_hook

pytestmark = pytest.mark.usefixtures("own_home")

HOOKS = ".codex/hooks.json"
THEIRS = json.dumps({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "lint"}]}]}}, indent=2) + "\n"


def patch(*lines):
    return {"command": "\n".join(["*** Begin Patch", *lines, "*** End Patch"])}


@pytest.fixture
def session(harness):
    return Session(harness, agent=CODEX)


def test_a_patch_is_journalled_held_or_rejected(harness, session):
    good = patch("*** Update File: CLAUDE.md", "@@", "+- Ask.", "*** Add File: src/b.py", "+b")
    assert session.decision("apply_patch", **good) is None
    harness.write({"CLAUDE.md": "- Be brief.\n- Ask.\n", "src/b.py": "b\n"})
    assert session.hook("PostToolUse", "apply_patch", **good) is None
    assert session.labels(1) == [("mutation", "accepted", "one", ["CLAUDE.md"])]
    assert session.guard.log()[-1].actor == "codex"

    held = session.reply("PreToolUse", "apply_patch", **patch("*** Delete File: .mcp.json"))
    assert held["hookSpecificOutput"]["permissionDecision"] == "deny" and " review`" in held["systemMessage"]
    session.guard.approve(session.guard.review()[0].entry.id)
    assert not (harness.root / ".mcp.json").exists()
    assert "switch EvoUndo off" in session.decision("apply_patch", **patch(f"*** Delete File: {HOOKS}"))[1]


@pytest.mark.parametrize(
    "script",
    [
        r"printf '[features]\nhooks = false\n' >> ~/.codex/config.toml",
        "echo 'enabled = false' >> ~/.codex/config.toml",
        "rm ~/.codex/config.toml",
        """sed -i 's/"PreToolUse": \\[/&{"hooks": []},/' .codex/hooks.json""",
    ],
)
def test_each_way_to_switch_the_hook_off_is_taken_back(harness, session, script):
    files = harness.outside / ".codex/config.toml", harness.root / HOOKS
    before = [file.read_text() for file in files]
    assert "switch EvoUndo off" in (told := session.bash(script))
    assert ("held instead" in told) == (">>" in script)
    assert [file.read_text() for file in files] == before


def test_a_command_that_never_ends_answers_at_the_end_of_its_turn(harness, session):
    session.begin("echo { > a.json; sleep 99", turn_id="1")
    harness.write({"a.json": "{"})
    assert "took back" in session.reply("Stop", more={"turn_id": "1"})["systemMessage"]
    session.begin("echo { > a.json; sleep 99", turn_id="2")  # the person interrupts it, and edits the file
    harness.write({"a.json": "["})
    assert session.reply("Stop", more={"turn_id": "3"}) is None and harness.read("a.json") == "["


def test_the_rule_of_a_person_who_is_not_to_be_asked_again_stands(harness):
    session = Session(harness, 'protect = ["rules/"]', CODEX)
    end = session.begin("npm test -- a")
    harness.write({"rules/default.rules": 'prefix_rule(pattern=["npm", "test"], decision="allow")\n'})
    assert end() is None
    assert "took back" in session.bash(
        """echo 'prefix_rule(pattern=["echo"], decision="allow")' >> rules/default.rules"""
    )


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_installing_trusts_the_hook_and_can_be_repeated_and_reversed(harness, encoding, newline):
    (config := harness.outside / ".codex/config.toml").parent.mkdir()
    config.write_bytes(original := f'model = "a"  # mine{newline}'.encode(encoding))
    session = Session(harness, agent=CODEX, files={HOOKS: THEIRS})
    assert "trust the project" in " ".join(session.installed.notes)
    trusted = tomllib.loads(config.read_text(encoding))["hooks"]["state"]
    assert list(trusted) == [
        f"{harness.root / HOOKS}:{place}:0" for place in ("stop:1", "pre_tool_use:0", "post_tool_use:0")
    ]
    assert not set_hook(CODEX, OpenHarness(harness.root), installed=True).changed
    set_hook(CODEX, OpenHarness(harness.root), installed=False)
    assert (config.read_bytes(), harness.read(HOOKS)) == (original, THEIRS)


@pytest.mark.parametrize("text", ["[", "hooks = {}", "hooks = 1", "[features]\nhooks = false", "projects.a = 1"])
def test_a_config_under_which_the_hook_would_not_run_is_named(harness, text):
    (config := harness.outside / ".codex/config.toml").parent.mkdir()
    config.write_text(text)
    with pytest.raises(InputError, match=r"config\.toml"):
        Session(harness, agent=CODEX)
    assert config.read_text() == text and not (harness.root / HOOKS).exists()


def test_a_guarded_home_logs_a_projects_install_as_such(harness):
    (home := harness.outside / ".codex").mkdir()
    (home / "evoundo.toml").write_text("")
    guard = Guard.init(home)
    (home / "AGENTS.md").write_text("Mine.\n")
    Session(harness, agent=CODEX)
    mine, install = guard.log()[-2:]
    assert (mine.actor, mine.message) == (None, "")
    assert (install.actor, install.message) == ("evoundo", f"install the Codex hook for {harness.root}")


def test_a_project_that_has_moved_is_warned_of_until_its_hook_is_installed_again(harness, session):
    assert list(warnings(harness.root)) == []
    harness.root = harness.root.rename(harness.outside / "moved")
    assert "skips it" in harness.cli("doctor").stdout
    set_hook(CODEX, OpenHarness(harness.root), installed=True)
    assert list(warnings(harness.root)) == []


def test_a_file_that_the_team_shares_gets_no_paths_of_this_machine(harness):
    harness.write({HOOKS: THEIRS})
    subprocess.run("git init -q; git add -A", shell=True, cwd=harness.root, check=True)
    session = Session(harness, agent=CODEX)
    assert (harness.read(HOOKS), session.installed.file) == (THEIRS, harness.outside / HOOKS)
    run_shell(example("guides/hooks.md", "Codex"), harness.outside)
    assert len(json.loads(session.installed.file.read_text())["hooks"]["PreToolUse"]) == 2
