"""The hook and the watcher leave git's work alone, and git leaves the guard working."""

import threading

import pytest
from repositories import POLICY, call

import evoundo
from evoundo.git.exclude import keep_out_of_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.watch import Watcher

LOCAL = ".claude/settings.local.json"
EDIT = "sed -i s/small/large/ settings.json"


def test_the_hook_tells_of_a_checkout_and_takes_back_only_the_edit_after_it(project):
    told = call(project.start(), f"git switch -q team; {EDIT}")
    assert "`git checkout team` changed settings.json#/deny" in told
    assert project.sh("git diff") == ""


@pytest.mark.parametrize(
    ("command", "status", "is_told"),
    [
        ("git checkout team -- settings.json", "", False),
        ("git rm -q settings.json", "", False),
        (f"{EDIT}; git commit -qam edit", "M settings.json", True),
    ],
)
def test_what_the_hook_takes_back_is_unstaged_or_said_to_be_committed(project, command, status, is_told):
    told = call(project.start(), command)
    assert "took back" in told and ("change to settings.json committed." in told) == is_told
    assert project.sh("git status -suno") == status


def test_a_worktree_is_news_only_where_it_differs_from_the_project(project):
    project.start()
    commands = "git worktree add -q trees/a side", "git worktree add -q trees/b team", "git worktree remove trees/b"
    same, other, removed = (seen.notice for seen in watched(project, *commands[:2]) + watched(project, commands[2]))
    assert same is removed is None and "trees/b/settings.json" in other


def test_the_person_is_told_of_a_branch_without_the_policy(project):
    (switched,) = watched(project.start(), "git add evoundo.toml; git commit -qm guard; git switch -q clash")
    assert "changed evoundo.toml" in switched.notice


def test_a_stash_takes_the_policy_away_and_the_guard_goes_on(project):
    assert project.start().cli("hook", "claude-code", "--install").returncode == 0
    assert call(project, "git stash -qu") == ""
    assert (project.root / LOCAL).exists() and not (project.root / "evoundo.toml").exists()
    assert project.api.propose(after={"settings.json": "{}"}).decision == "held"
    assert "evoundo.toml is gone" in project.cli("status").stdout
    assert call(project, "git stash pop") == ""
    assert project.sh("git add -A; git status -s") == "A  evoundo.toml"


def test_the_last_policy_holds_after_git_clean_but_not_outside_a_repository(project):
    project.start().sh("git clean -fdq")
    assert project.api.propose(after={"settings.json": "{}"}).decision == "held"
    project.sh("rm -rf .git")
    with pytest.raises(evoundo.InputError, match=r"has no evoundo\.toml"):
        project.api.log()


def watched(project, *commands):
    events = Watcher(OpenHarness(project.root), undo_broken=True, settle=0).events(stop := threading.Event())
    for command in commands:
        project.changes(command)
    assert next(events) is None
    stop.set()
    return list(events)


def test_the_watcher_leaves_a_conflict_that_breaks_a_file_and_tells_of_it(project):
    project.start(then="sed -i s/env/all/ settings.json; git commit -qam all")
    (seen,) = watched(project, "! git merge team")
    assert "settings.json" in seen.to_json()["notice"] and "<<<<<<<" in project.read("settings.json")


def test_the_watcher_tells_of_a_policy_that_a_branch_changes(project):
    project.write({"evoundo.toml": f"{POLICY}# loose\n"})
    project.start("git init -q -b main", "git switch -q side; git rm -q evoundo.toml; git commit -qm none")
    project.sh("git add -A; git commit -qm strict")
    (seen,) = watched(project, "git switch -q main")
    assert "changed evoundo.toml" in seen.notice


@pytest.mark.parametrize("name", [LOCAL, ".claude/odd [name]*.json"])
@pytest.mark.parametrize(("earlier", "later"), [("git init -q ..", "true"), ("true", "git init -q")])
def test_a_file_is_kept_out_of_a_repository_that_is_there_or_comes_later(project, name, earlier, later):
    project.write({name: "{}", ".claude/other.json": "{}"})
    project.sh(earlier)
    assert not keep_out_of_git(project.root / name)
    assert project.sh(f"{later}; git add -A; git clean -fdq; git ls-files") == ".claude/other.json"
    project.sh("git add -f .claude")
    assert keep_out_of_git(project.root / name)
