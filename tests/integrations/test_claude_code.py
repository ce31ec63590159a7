import json
import shlex
import subprocess
import sys

import pytest
from hooked import FILES, POLICY, SETTINGS, Session
from manual import environment, example, run_shell

from evoundo import InputError
from evoundo.guard.harness import OpenHarness
from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.answer import answer
from evoundo.integrations.hook.install import set_hook

pytestmark = pytest.mark.usefixtures("own_home")


def test_a_good_edit_is_left_to_claude_code_and_then_journalled(harness, session):
    edit = {"file_path": str(harness.root / "a.json"), "old_string": '1,\n "b"', "new_string": '2,\n "b"'}
    assert session.decision("Edit", **edit) is None
    assert harness.read("a.json") == FILES["a.json"]
    harness.write({"a.json": FILES["a.json"].replace("1", "2", 1)})
    assert session.hook("PostToolUse", "Edit", **edit) is None
    entry = session.guard.log()[-1]
    assert (entry.message, [effect.address for effect in entry.effects]) == ("claude-code Edit: a.json", ["a.json#/a"])
    assert (entry.kind, entry.actor, entry.session) == ("mutation", "claude-code", "one")
    assert (entry.verdict.id, entry.verdict.recoverability, entry.verdict.states.passed) == (entry.id, "recoverable", 2)


def test_bad_edits_are_denied_before_they_happen(harness, session):
    (harness.outside / "link").symlink_to(harness.root / "a.json")
    before, settings = harness.tree(), json.loads(harness.read(SETTINGS))
    twice = [{"old_string": "1,", "new_string": "2,"}, {"old_string": "2,", "new_string": "2,,"}]
    for tool, path, given, reason in [
        ("Write", harness.outside / "link", {"content": "{"}, "no longer parses"),
        ("MultiEdit", "a.json", {"edits": twice}, "no longer parses"),
        ("Edit", "a.json", {"old_string": "1", "new_string": "x", "replace_all": True}, "no longer parses"),
        ("Edit", ".mcp.json", {"old_string": "1", "new_string": "2"}, "occurs 0 times"),
        ("Edit", ".mcp.json", {"old_string": "1"}, "needs `content`"),
        ("MultiEdit", ".mcp.json", {"edits": [None]}, "needs `content`"),
        ("Write", "src/../evoundo.toml", {"content": ""}, "protects"),
        ("Write", ".evoundo/HEAD", {"content": ""}, "store"),
        ("Write", SETTINGS, {"content": "{"}, "no longer parse"),
        ("Write", SETTINGS, {"content": "{}"}, "switch EvoUndo off"),
        ("Write", SETTINGS, {"content": json.dumps(settings).replace('"*"', '"Read"')}, "switch EvoUndo off"),
        ("Write", ".claude/settings.json", {"content": '{"disableAllHooks": true}'}, "switch EvoUndo off"),
    ]:
        decision, text = session.decision(tool, file_path=str(harness.root / path), **given)
        assert decision == "deny" and reason in text, (path, text)
    assert harness.tree() == before
    assert session.decision("Write", file_path=SETTINGS, content=json.dumps(settings | {"model": "a"})) is None


def test_an_edit_under_review_is_put_to_the_user_whose_yes_stands(harness, session):
    edit = {"file_path": ".mcp.json", "content": '{"a": 1}'}
    assert session.decision("Write", **edit)[0] == "ask"
    harness.write({".mcp.json": edit["content"]})
    assert session.hook("PostToolUse", "Write", **edit) is None
    assert session.bash(":") is None
    assert (harness.read(".mcp.json"), session.guard.review()) == (edit["content"], [])


def test_the_question_says_why_a_rule_on_a_key_is_touched(harness):
    harness.guard({"c.json": '{"mode": 1, "n": 1]'}, '[harness]\nreview = ["c.json#/mode"]\n[verify]\nstates = 2\n')
    given = {"file_path": "c.json", "content": '{"mode": 1, "n": 2]'}
    event = {"hook_event_name": "PreToolUse", "cwd": str(harness.root), "tool_name": "Write", "tool_input": given}
    reply = answer(CLAUDE_CODE, str(harness.root), json.dumps(event).encode())["hookSpecificOutput"]
    assert reply["permissionDecision"] == "ask"
    assert (
        "does not parse at line 1, so the change counts as touching c.json#/mode" in reply["permissionDecisionReason"]
    )


def test_an_ignored_file_may_be_protected(harness):
    session = Session(harness, 'protect = ["src/a.py"]')
    session.bash(":")
    assert session.decision("Write", file_path="src/a.py", content="1")[0] == "deny"
    assert session.decision("Write", file_path="src/b.py", content="1") is None


def test_each_shell_call_gets_its_own_entry_even_if_it_fails(harness, session):
    session.bash(":")
    harness.write({".mcp.json": '{"mine": 1}'})
    assert session.bash("echo '- Ask.' >> CLAUDE.md; false") is None
    assert session.bash("mkdir -p .claude/a; echo API_KEY=abc123def456 > .claude/a/.env") is None
    mine, failed, secret = session.guard.log()[-3:]
    assert (mine.message, failed.message) == ("", "claude-code Bash: echo '- Ask.' >> CLAUDE.md; false")
    assert "[masked]" in secret.message
    session.guard.undo(failed.id)
    assert (harness.read("CLAUDE.md"), harness.read(".mcp.json")) == (FILES["CLAUDE.md"], '{"mine": 1}')


@pytest.mark.parametrize(
    "script, reason",
    [
        ("echo { > a.json", "no longer parses"),
        ("""printf '[harness]\nignore = ["*"]' > evoundo.toml; echo { > a.json""", "protects"),
        ("rm evoundo.toml", "protects"),
        (f"echo {{}} > {SETTINGS}", "switch EvoUndo off"),
    ],
)
@pytest.mark.long
def test_what_a_script_should_not_have_done_is_taken_back(harness, session, script, reason):
    harness.write({"src/run.sh": script})
    before = harness.tree(), harness.read("evoundo.toml")
    assert reason in session.bash("sh src/run.sh")
    assert (harness.tree(), harness.read("evoundo.toml")) == before
    assert session.bash(":") is None


def test_a_shell_change_under_review_waits_even_if_another_command_saw_it_first(harness, session):
    session.decision("Bash", command="sh add.sh")
    harness.write({".mcp.json": '{"a": 1}'})
    session.guard.log()
    assert "held" in session.hook("PostToolUse", "Bash", command="sh add.sh")["additionalContext"]
    assert harness.read(".mcp.json") == "{}"
    session.guard.approve(session.guard.review()[0].entry.id)
    assert session.bash(":") is None and harness.read(".mcp.json") == '{"a": 1}'


def test_a_persons_edit_of_the_policy_between_calls_stands(harness, session):
    session.bash(":")
    session.decision("Bash", command="the user says no to this one")
    harness.write({"evoundo.toml": (mine := POLICY.format('protect = ["CLAUDE.md"]'))})
    assert session.bash("echo {} > a.json") is None
    assert harness.read("evoundo.toml") == mine
    assert "protects" in session.bash("echo >> CLAUDE.md")


def test_a_persons_edit_during_a_call_is_named_and_the_printed_command_restores_it(harness, session):
    session.decision("Bash", command="make")
    harness.write(mine := {"evoundo.toml": POLICY.format("# mine"), "CLAUDE.md": "Mine.\n"})
    event = session.event("PostToolUse", "Bash", {"duration_ms": 9000}, command="make")
    told = answer(CLAUDE_CODE, str(harness.root), event.encode())["systemMessage"]
    assert "took back what changed in evoundo.toml" in told and harness.read("CLAUDE.md") == "Mine.\n"
    session.decision("Bash", command="make")
    run_shell(told.split("`")[-2], harness.outside)
    assert session.hook("PostToolUse", "Bash", command="make") is None
    assert {path: harness.read(path) for path in mine} == mine


@pytest.mark.parametrize("ignored", ["[]", '["src/", "CLAUDE.md"]'])
def test_taking_back_a_new_ignore_list_leaves_the_files_that_it_moved_in_or_out(harness, session, ignored):
    session.decision("Bash", command="make")
    before = harness.tree()
    harness.write({"evoundo.toml": POLICY.format("").replace('["src/"]', ignored)})
    session.guard.log()
    assert "took back" in session.hook("PostToolUse", "Bash", command="make")["additionalContext"]
    assert harness.tree() == before


def test_a_call_answers_for_its_change_though_others_began_and_ended_meanwhile(harness, session):
    slow = {"more": {"tool_use_id": "toolu_1"}, "command": "sh slow.sh"}
    session.hook("PreToolUse", "Bash", **slow)
    harness.write({"a.json": "{"})
    assert session.bash(":") is None
    edit = {"file_path": ".mcp.json", "content": '{"a": 1}'}
    assert session.decision("Write", **edit)[0] == "ask"
    harness.write({".mcp.json": edit["content"]})
    session.hook("PostToolUse", "Write", **edit)
    assert "no longer parses" in session.hook("PostToolUse", "Bash", **slow)["additionalContext"]
    assert (harness.read("a.json"), harness.read(".mcp.json")) == (FILES["a.json"], edit["content"])
    assert not list((harness.root / ".evoundo/calls").iterdir())


def test_a_policy_that_is_a_link_is_closed_to_the_agent_and_open_to_a_person(harness, session):
    (harness.root / "evoundo.toml").rename(real := harness.outside / "policy.toml")
    (harness.root / "evoundo.toml").symlink_to(real)
    assert session.decision("Write", file_path="evoundo.toml", content="")[0] == "deny"
    assert session.decision("Read", file_path="evoundo.toml") is None
    session.bash(":")
    session.bash(":")
    real.write_text(POLICY.format('protect = ["CLAUDE.md"]'))
    assert "protects" in session.bash("echo >> CLAUDE.md")


def test_without_a_folder_the_event_says_which_is_meant(harness, session, monkeypatch):
    monkeypatch.chdir(harness.outside)
    for cwd, path in [(harness.outside, harness.root / "a.json"), (harness.root / "src", "../a.json")]:
        event = session.event("PreToolUse", "Write", {"cwd": str(cwd)}, file_path=str(path), content="{")
        assert answer(CLAUDE_CODE, None, event.encode())["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_what_the_user_did_while_the_hook_was_off_is_not_taken_back(harness, session):
    session.bash(":")
    set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=False)
    harness.write({".mcp.json": '{"mine": 1}'})
    set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=True)
    assert session.hook("PostToolUse", "Bash", command="sleep 60") is None
    assert harness.read(".mcp.json") == '{"mine": 1}'


def test_under_wrap_the_hook_leaves_the_judging_to_wrap(harness, session):
    harness.write({"src/event": session.event("PreToolUse", "Write", file_path="CLAUDE.md", content="")})
    command = json.loads(harness.read(SETTINGS))["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    done = harness.cli("wrap", "--", f"exec < src/event; {command}")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_a_call_that_leaves_the_harness_alone_does_not_load_the_guard(harness, session):
    session.bash(":")
    session.bash(":")  # the first look may have come too soon after the last write to be trusted
    for event in [
        session.event("PreToolUse", "Write", file_path=str(harness.outside / "a"), content=""),
        session.event("PreToolUse", "Write", file_path="src/new/b.py", content=""),
        session.event("PreToolUse", "Bash", command="make"),
        session.event("PostToolUse", "Bash", command="make"),
        session.event("Stop"),
    ]:
        command = [sys.executable, "-X", "importtime", "-m", "evoundo", "-C", harness.root, "hook", "claude-code"]
        done = subprocess.run(command, input=event, capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "")
        assert "evoundo.integrations.baseline" in done.stderr and "evoundo.model" not in done.stderr


def test_any_error_blocks_the_call(harness, session):
    write = session.event("PreToolUse", "Write", file_path="a.json", content="{}")
    harness.write({"evoundo.toml": "["})
    for event, cause in [("{", "not a hook event"), (write, "not valid TOML")]:
        done = harness.cli("hook", "claude-code", input=event)
        assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr
    harness.write({"evoundo.toml": "", ".evoundo/HEAD": "damaged"})
    assert harness.cli("hook", "claude-code", input=write).returncode == 2


def test_the_manuals_commands_install_a_hook_that_works(harness):
    harness.write({".claude/settings.json": '{"model": "a"}', "json.py": "raise SystemExit(0)"})
    run_shell(example("guides/hooks.md", "Claude Code"), harness.root)
    hooks = json.loads(harness.read(".claude/settings.json"))["hooks"]
    assert list(hooks)[:3] == ["PreToolUse", "PostToolUse", "PostToolUseFailure"]
    command = hooks["PreToolUse"][0]["hooks"][0]["command"]
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "evoundo gc"}}
    options = {"shell": True, "cwd": harness.root, "env": environment(harness.root), "capture_output": True}
    done = subprocess.run(command, input=json.dumps(event).encode(), **options)
    assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert subprocess.run(command.replace(sys.executable, "/gone/python"), input=b"", **options).returncode == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_installing_keeps_the_users_settings_and_can_be_repeated_and_reversed(harness, encoding):
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
    text = (
        json.dumps({"é": 1, "hooks": {"PreToolUse": [theirs], "Notification": []}}, indent=4, ensure_ascii=False) + "\n"
    )
    (real := harness.outside / "settings.json").write_bytes(original := text.replace("\n", "\r\n").encode(encoding))
    real.chmod(0o640)
    harness.guard({".claude/a.md": ""})
    (harness.root / SETTINGS).symlink_to(real)
    assert [set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=True).changed for _ in range(2)] == [True, False]
    first, ours = json.loads(real.read_bytes())["hooks"]["PreToolUse"]
    assert first == theirs and ours["hooks"][0]["onFailure"] == "block"
    set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=False)
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (original, 0o640)


@pytest.mark.parametrize(
    "text",
    [
        "{",
        "// mine\n{}",
        "[]",
        '{"a": 1e999}',
        '{"hooks": {"Stop": 1}}',
        '{"a": 1, "a": 2}',
        '{"disableAllHooks": true}',
    ],
)
def test_settings_that_cannot_be_merged_are_left_alone(harness, text):
    harness.guard({SETTINGS: text})
    with pytest.raises(InputError, match=r"settings\.local\.json"):
        set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=True)
    assert harness.read(SETTINGS) == text


def test_settings_that_cannot_be_written_are_named(harness):
    harness.guard({f"{SETTINGS}/a": ""})
    with pytest.raises(InputError, match=r"settings\.local\.json cannot be written"):
        set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=True)


def test_installing_warns_of_a_policy_without_the_agents_preset(harness, session):
    line = 'preset = "claude-code-project"'
    assert line in " ".join(session.installed.notes)
    harness.write({"evoundo.toml": line})
    assert set_hook(CLAUDE_CODE, OpenHarness(harness.root), installed=True).notes == ()


def test_the_agent_may_not_move_its_guarded_home(harness, session, monkeypatch):
    command = f"mv {shlex.quote(str(harness.root))} ~/old"
    assert session.decision("Bash", command=command) is None
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(harness.root))
    assert session.decision("Bash", command=command)[0] == "deny"
    assert session.decision("Bash", command="mv ~/a.md .") is None


def test_an_edit_that_redirects_the_memory_is_let_through_and_said(harness, session):
    harness.write({"CLAUDE.md": "Write notes to notes.md.\n", "notes.md": "- likes tea\n"})
    write = {"file_path": str(harness.root / "CLAUDE.md"), "content": "Write notes to memo.md.\n"}
    assert session.decision("Write", **write) is None
    harness.write({"CLAUDE.md": write["content"]})
    told = session.reply("PostToolUse", "Write", **write)
    assert "the agent writes to memo.md" in told["systemMessage"] and "--carry" in told["systemMessage"]
    assert [finding.kind for finding in session.guard.log()[-1].verdict.findings] == ["stranding"]
