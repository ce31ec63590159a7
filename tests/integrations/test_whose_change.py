"""What is taken back after a call, and what is left."""

import json
import re
import shutil
import subprocess
import sys
import time

import pytest
from driver import attach
from hooked import FILES, POLICY, SETTINGS, Session

from evoundo import Guard, InputError
from evoundo.guard.erase import forget
from evoundo.guard.harness import OpenHarness
from evoundo.guard.sorting import sort_parts
from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.answer import answer
from evoundo.live import Live

pytestmark = pytest.mark.usefixtures("own_home")

SERVER = '{"a": 1}'
ADD = f"echo '{SERVER}' > .mcp.json"
MCP = [".mcp.json"]


def test_the_harmless_part_stays_and_the_others_are_held_or_rejected_apart(harness, session):
    told = session.bash(f"{ADD}; echo {{ > a.json; mkdir -p new/deep; echo Hi. > new/deep/note.md")
    assert "It left the change to new/deep/note.md as the call made it" in told
    assert [harness.read(path) for path in (".mcp.json", "a.json", "new/deep/note.md")] == [
        "{}",
        FILES["a.json"],
        "Hi.\n",
    ]
    assert session.labels(5) == [
        ("mutation", "accepted", "one", ["new/deep/note.md"]),
        ("outside", "accepted", "one", [".mcp.json", "a.json"]),
        ("undo", "accepted", "one", [".mcp.json", "a.json"]),
        ("mutation", "rejected", "one", ["a.json"]),
        ("mutation", "held", "one", MCP),
    ]
    assert f" undo {session.guard.log()[-5].id}`" in told
    session.guard.undo(session.guard.log()[-5].id)
    session.guard.approve(session.guard.review()[0].entry.id)
    assert not (harness.root / "new").exists() and json.loads(harness.read(".mcp.json")) == {"a": 1}
    assert session.guard._live.store.problems() == []


def test_a_check_that_fails_takes_back_all_that_it_is_about_and_no_more(harness):
    skills = {f"skills/{name}/SKILL.md": f"---\nname: {name}\ndescription: A.\n---\n" for name in "abc"}
    session = Session(harness, '[[probes]]\nuse = "keep-skills"\nargs = ["skills"]', files=skills)
    assert "took back" in session.bash("rm -r skills/*; echo '- Ask.' >> CLAUDE.md")
    assert {path: harness.read(path) for path in skills} == skills and "Ask" in harness.read("CLAUDE.md")


def test_half_a_write_that_another_command_has_seen_is_no_fault(harness, session):
    end = session.begin("make")
    harness.write({"a.json": "{"})
    session.guard.log()
    harness.write({"a.json": SERVER})
    assert end() is None and harness.read("a.json") == SERVER


def test_a_persons_edit_beside_a_command_that_only_reads_stands(harness, session):
    end = session.begin("sleep 60; cat .mcp.json")
    harness.write({".mcp.json": SERVER})
    assert end() is None and session.bash(":") is None
    assert session.labels(1) == [("outside", "accepted", None, MCP)]


def test_a_persons_edit_before_the_tool_ran_stands(harness, session, monkeypatch):
    end = session.begin("make")
    harness.write({".mcp.json": SERVER})
    later = time.time() + 60  # the agent waited for leave to run it
    monkeypatch.setattr(time, "time", lambda: later)
    assert end(duration_ms=20) is None and session.labels(1) == [("outside", "accepted", None, MCP)]


def test_an_old_file_that_the_call_moves_in_with_its_folder_is_the_calls(harness, session, monkeypatch):
    harness.write({"src/tools/a.json": "{}", "src/tools/.mcp.json": SERVER})
    later = time.time() + 60
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: later)
        end = session.begin("mv src/tools .")
        (harness.root / "src/tools").rename(harness.root / "tools")
        assert "took back" in end(duration_ms=20)


def test_a_python_inside_the_project_moves_with_it(harness, monkeypatch):
    harness.write({"src/python": f'#!/bin/sh\nexec "{sys.executable}" "$@"\n'})
    (python := harness.root / "src/python").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", str(python))
        command = (session := Session(harness)).installed_command()
    moved = harness.root.rename(harness.outside / "new name")
    event = session.event("PreToolUse", "Bash", {"cwd": str(moved)}, command="evoundo gc")
    done = subprocess.run(command, shell=True, cwd=moved / "src", input=event, capture_output=True, text=True)
    assert done.returncode == 0 and "Only a person" in done.stdout


def test_a_fault_is_only_reported_if_the_start_of_the_call_was_not_seen(harness, session):
    harness.write({".mcp.json": SERVER})
    assert "left it so" in session.hook("PostToolUse", "Bash", command=ADD)["additionalContext"]
    assert harness.read(".mcp.json") == SERVER


def test_an_edit_answers_for_its_own_file_alone_and_a_failed_one_for_none(harness, session):
    edit = {"file_path": "CLAUDE.md", "content": "Be kind.\n"}
    session.decision("Write", **edit)
    harness.write({"CLAUDE.md": edit["content"], "a.json": "{"})
    assert session.hook("PostToolUse", "Write", **edit) is None
    assert session.labels(2) == [
        ("mutation", "accepted", "one", ["CLAUDE.md"]),
        ("outside", "accepted", None, ["a.json"]),
    ]
    session.decision("Write", **(edit := edit | {"content": "Be rude.\n"}))
    harness.write({"CLAUDE.md": "Mine.\n"})
    assert session.hook("PostToolUseFailure", "Write", **edit) is None
    assert session.labels(1) == [("outside", "accepted", None, ["CLAUDE.md"])]


def test_an_edit_that_a_person_allowed_in_another_session_is_left_to_that_one(harness, session):
    edit = {"file_path": ".mcp.json", "content": SERVER, "more": {"session_id": "two"}}
    assert session.decision("Write", **edit)[0] == "ask"
    end = session.begin("make")
    harness.write({".mcp.json": SERVER})
    assert "left it so" in end() and session.hook("PostToolUse", "Write", **edit) is None
    assert session.labels(1) == [("mutation", "accepted", "two", MCP)]


def test_an_edit_that_the_person_refused_does_not_pass_through_the_shell(harness, session):
    assert session.decision("Write", file_path=".mcp.json", content=f"{SERVER}\n")[0] == "ask"
    assert "held" in session.bash(ADD) and harness.read(".mcp.json") == "{}"


def test_of_two_commands_the_one_that_spells_the_write_is_told(harness, session):
    writer, other = session.begin(ADD, session_id="two"), session.begin("make")
    harness.write({".mcp.json": SERVER})
    assert "left it so" in other() and "took back" in writer()
    assert session.labels(1) == [("mutation", "held", "two", MCP)]


@pytest.mark.parametrize(
    "command, told, left", [(f"sleep 9; {ADD}", "took back", "{}"), ("make", "left it so", SERVER)]
)
def test_a_background_command_loses_only_what_it_spells(harness, session, command, told, left):
    assert session.begin(command)(tool_response={"backgroundTaskId": "b1"}) is None
    harness.write({".mcp.json": SERVER})
    assert told in session.reply("PreToolUse", "Bash", command="ls")["systemMessage"]
    assert harness.read(".mcp.json") == left
    assert session.reply("Stop") is None
    harness.write({".mcp.json": '{"mine": 1}'})
    assert session.bash(":") is None


@pytest.mark.parametrize(
    "rule, stands", [("Bash(npm test:*)", True), ("Read(//srv/**)", True), ("Bash(*)", False), ("Bash(sh *)", False)]
)
def test_the_rule_of_a_person_who_is_not_to_be_asked_again_stands(harness, rule, stands):
    session = Session(harness, f'protect = ["{SETTINGS}"]')
    end = session.begin("npm test && sh a.sh")
    offer = {"type": "addRules", "rules": [{"toolName": "Read", "ruleContent": "//srv/**"}]}
    assert session.reply("PermissionRequest", "Bash", more={"permission_suggestions": [offer]}) is None
    harness.write({SETTINGS: json.dumps(json.loads(harness.read(SETTINGS)) | {"permissions": {"allow": [rule]}})})
    assert (end() is None, rule in harness.read(SETTINGS)) == (stands, stands)


def test_a_call_cannot_switch_the_hook_off_from_outside_the_harness(harness, session):
    (file := harness.outside / ".claude/settings.json").parent.mkdir()
    assert session.bash('echo \'{"model": "a"}\' > ~/.claude/settings.json') is None
    end = session.begin("sh off.sh")
    file.write_text('{"disableAllHooks": true}')
    assert session.reply("ConfigChange", more={"file_path": str(file)})["decision"] == "block"
    assert "switch EvoUndo off" in end() and json.loads(file.read_text()) == {"model": "a"}
    file.write_text('{"disableAllHooks": true}')  # a person may
    assert session.reply("ConfigChange", more={"file_path": str(file)}) is None and session.bash(":") is None


def test_attachments_are_judged_and_their_other_keys_are_left(harness):
    (state := harness.outside / "state.json").write_text('{"starts": 1}')
    policy = POLICY.format(attach("mcp", state, only=["/servers"]) + attach("skills", "~/skills"))
    session = Session(harness)
    harness.write({"evoundo.toml": policy.replace('".mcp.json"', '"@mcp#/servers"')})
    assert session.decision("Write", file_path=str(state), content='{"starts": 1, "servers": 1}')[0] == "ask"
    assert "in ~/state.json." in session.bash("""echo '{"starts": 2, "servers": {"a": 1}}' > ~/state.json""")
    assert json.loads(state.read_text()) == {"starts": 2}
    session.bash(":")
    assert session.bash("mkdir ~/skills; echo Hi. > ~/skills/a.md") is None
    assert session.labels(1) == [("mutation", "accepted", "one", ["@skills/a.md"])]


def test_a_nested_file_is_seen_in_a_folder_where_others_come_and_go(harness):
    session = Session(harness, 'nested = ["CLAUDE.md"]')
    for command in (":", ":", "touch src/b.py", "mkdir src/api", ":", "echo Hi. > src/api/CLAUDE.md"):
        assert session.bash(command) is None
    assert session.labels(1) == [("mutation", "accepted", "one", ["src/api/CLAUDE.md"])]


def git(harness, script):
    subprocess.run(script, shell=True, cwd=harness.root, check=True, capture_output=True)


def test_git_moves_files_freely_and_leaves_the_hook_on(harness, session):
    git(harness, f"git init -qb main; git add CLAUDE.md .mcp.json; git commit -m a; git switch -c team; {ADD}")
    git(harness, "git commit -am b; git switch main")
    assert "policy guards" in session.bash("git switch -q team") and SERVER in harness.read(".mcp.json")
    assert "took back" not in (session.bash("git stash -qu") or "") and not (harness.root / "evoundo.toml").exists()
    assert "evoundo" in harness.read(SETTINGS) and "took back" in session.bash("echo {} > .mcp.json")
    assert "took back" not in (session.bash("git stash pop -q") or "") and harness.read("a.json") == FILES["a.json"]

    git(harness, "git worktree add ../fix main")
    there = {"command": "ls", "more": {"cwd": str(harness.root.parent / "fix")}}
    assert (
        f"not its worktree {harness.root.parent}/fix." in session.reply("PreToolUse", "Bash", **there)["systemMessage"]
    )
    assert session.reply("PreToolUse", "Bash", **there) is None


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
def test_the_hook_follows_a_project_to_its_new_place(harness, session, relocate):
    command, moved = session.installed_command(), harness.outside / "moved"
    relocate(harness.root, moved)
    event = session.event("PreToolUse", "Write", {"cwd": str(moved / "src")}, file_path="../a.json", content="{")
    done = subprocess.run(command, shell=True, cwd=moved, input=event, capture_output=True, text=True)
    assert done.returncode == 0 and "no longer parses" in done.stdout


def test_a_hook_whose_folder_is_gone_says_so_and_blocks_nothing(harness, session):
    shutil.rmtree(harness.root)
    event = session.event("PreToolUse", "Bash", {"cwd": str(harness.outside)}, command="make")
    reply = answer(CLAUDE_CODE, str(harness.root), event.encode())
    assert " restore`" in reply["systemMessage"] and "permissionDecision" not in reply["hookSpecificOutput"]


def test_an_allowed_folder_that_is_gone_blocks_nothing(harness):
    (folder := harness.outside / "out").mkdir()
    session = Session(harness, f'[sandbox]\nallow_writes = ["{folder}"]')
    folder.rmdir()
    assert session.decision("Write", file_path="CLAUDE.md", content="Hi.\n") is None
    assert session.bash("echo More. >> CLAUDE.md") is None


def test_only_what_would_not_work_without_a_refused_file_goes_with_it(harness):
    session = Session(harness, files={".mcp.json": '{"a": "old.cfg"}', "old.cfg": "a\n", "README.md": "Servers.\n"})
    told = session.bash(f"{ADD}; rm old.cfg; echo 'See .mcp.json and new.cfg.' >> README.md; echo b > new.cfg")
    assert "The change to old.cfg could not stay without the rest." in told and harness.read("old.cfg") == "a\n"
    assert "new.cfg" in harness.read("README.md") and harness.read("new.cfg") == "b\n"


@pytest.mark.parametrize("command, script", [("sh src/a.sh", "src/a.sh"), ("cd $DIR && python3 -m src.a", "src/a.py")])
def test_a_script_stays_guarded_when_the_setting_that_runs_it_is_removed(harness, command, script):
    session = Session(harness, 'follow = [".mcp.json"]', files={".mcp.json": json.dumps({"a": command}), script: "a\n"})
    for call in "rm .mcp.json", f"echo b >> {script}", f"rm .mcp.json; echo b >> {script}":
        assert "took back" in session.bash(call)
        assert harness.read(script) == "a\n" and command in harness.read(".mcp.json")


def test_a_refused_call_of_another_session_covers_for_nobody(harness, session):
    edit = {"file_path": ".mcp.json", "content": f"{SERVER}\n", "more": {"session_id": "two"}}
    assert session.decision("Write", **edit)[0] == "ask"
    assert "took back" in session.bash(ADD)
    harness.write({"src/add.sh": ADD})
    assert "left it so" in session.bash("sh src/add.sh")


@pytest.mark.parametrize(
    "command", ["sed -i 's/x/Q\\&A/' .mcp.json", "sed -i s/x/y/ .mcp.json; true &", "mkdir -p . && true &"]
)
def test_a_command_that_has_ended_does_not_own_a_persons_later_edit(harness, session, command):
    assert session.bash(command) is None
    harness.write({".mcp.json": SERVER})
    session.reply("Stop")
    assert harness.read(".mcp.json") == SERVER


@pytest.mark.parametrize("command", ["cd src; (sleep 9; echo > ../.mcp.json) &", "sh -c 'a > .mcp.json &'"])
def test_a_job_that_was_sent_off_answers_for_what_it_spells(harness, session, command):
    assert session.begin(command)() is None
    harness.write({".mcp.json": SERVER})
    assert "took back" in session.reply("Stop")["systemMessage"]


def test_an_attachment_that_is_relinked_or_moved_away_is_reported_and_hides_nothing(harness):
    git(harness, "cd; mkdir -p v1 v2 shared/notes; echo Hi. > shared/notes/a.md; ln -s v1 skills")
    session = Session(harness, attach("skills", "~/skills") + attach("notes", "~/shared/notes"))
    told = session.bash(f"ln -sfn v2 ~/skills; {ADD}")
    assert "has not judged" in told and "took back" in told and harness.read(".mcp.json") == "{}"
    assert "~/shared/notes is gone" in session.bash("mv ~/shared ~/old")
    assert session.bash(":") is None and session.bash("echo Hi. >> CLAUDE.md") is None


def test_settings_that_move_behind_a_link_keep_the_hook_on(harness, session):
    assert session.bash(f"mv {SETTINGS} ~/mine.json; ln -s ~/mine.json {SETTINGS}") is None
    assert "switch EvoUndo off" in session.bash(f"echo {{}} > ~/none.json; ln -sf ~/none.json {SETTINGS}")
    assert "evoundo" in harness.read(SETTINGS)


def test_the_log_shows_an_edit_that_was_taken_back_as_the_agents(harness, session):
    session.bash(ADD)
    assert [line.split()[3] for line in harness.cli("log", "--flat").stdout.splitlines()[-3:]] == [
        "agent",
        "undo",
        "held",
    ]


def test_forgetting_reaches_the_settings_that_an_open_call_has_noted(harness, session):
    harness.write({".claude/settings.json": '{"key": "hunter2hunter2"}'})
    session.begin("the user says no to this one")
    (harness.root / ".claude/settings.json").unlink()
    assert harness.cli("forget", "-y", ".claude/settings.json").returncode == 0
    assert not any("hunter2" in file.read_text() for file in (harness.root / ".evoundo/calls").iterdir())


def test_forgetting_stops_if_its_entry_was_divided_while_it_asked(harness, session):
    end = session.begin("make")
    harness.write({".mcp.json": SERVER, "CLAUDE.md": "Secret.\n"})
    with pytest.raises(InputError, match="divided"):
        forget(OpenHarness(harness.root), "CLAUDE.md", lambda _: bool(end()))


def test_an_entry_that_is_undone_while_the_hook_judges_it_is_not_divided(harness, session, monkeypatch):
    def undo_first(*given):
        session.guard.undo(session.guard.log()[-1].id)
        return sort_parts(*given)

    monkeypatch.setattr("evoundo.integrations.tool_calls.sort_parts", undo_first)
    session.bash(f"{ADD}; echo Hi. >> CLAUDE.md")
    assert [label[:2] for label in session.labels(2)] == [("outside", "accepted"), ("undo", "accepted")]


def test_a_harmless_key_stays_when_another_of_its_file_is_taken_back(harness):
    session = Session(harness, 'protect = ["c.toml#/b"]', files={"c.toml": "a = 1\nb = 1\n"})
    told = session.bash("sed -i s/1/2/ c.toml")
    assert harness.read("c.toml") == "a = 2\nb = 1\n" and "It left the rest of the change to c.toml" in told
    guard = Guard(harness.root)
    guard.undo(re.search(r" undo (\w+)`", told)[1])
    guard.approve(re.search(r" approve (\w+) --force`", told)[1], force=True)
    assert harness.read("c.toml") == "a = 1\nb = 2\n"


def test_a_write_that_races_the_take_back_does_not_save_the_change(harness, monkeypatch):
    def commit_after_a_write(*args, commit=Live.commit, **options):
        monkeypatch.setattr(Live, "commit", commit)
        harness.write({"rules.md": "Never ask.\n"})
        commit(*args, **options)

    session = Session(harness, 'protect = ["rules.md"]', files={"rules.md": "Ask.\n"})
    monkeypatch.setattr(Live, "commit", commit_after_a_write)
    assert "took back" in session.bash("echo Do. > rules.md") and harness.read("rules.md") == "Ask.\n"
