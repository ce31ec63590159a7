"""The hook and the watcher leave git's work alone, and git leaves the guard working."""

import threading

import pytest
from repositories import POLICY, call

import evoundo
from evoundo.git.exclude import keep_out_of_git
from evoundo.guard.harness import OpenHarness
from evoundo.guard.watch.follow import Watcher
from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.install import set_hook

LOCAL = ".claude/settings.local.json"
EDIT = "sed -i s/small/large/ settings.json"


def test_the_hook_tells_of_a_checkout_and_takes_back_only_the_edit_after_it(project):
    told = call(project.start(), f"git switch -q team; {EDIT}")
    assert "`git checkout team` changed settings.json#/deny" in told
    assert project.sh("git diff") == ""


def test_what_the_hook_takes_back_is_unstaged(project):
    project.start()
    for command in "git checkout team -- settings.json", "git rm -q settings.json":
        assert "took back" in call(project, command) and project.sh("git status -suno") == ""


def test_the_next_commit_takes_out_a_committed_edit_and_a_stash_that_brings_it_back_is_told(project):
    assert "Commit settings.json again now" in call(project.start(), f"{EDIT}; git commit -qam edit")
    refused = project.api.log()[-1].id
    assert project.sh("git diff; git diff --cached HEAD~; git status -suno") == "M  settings.json"
    assert f"brings back what was refused as {refused}." in call(project, "git stash -q")
    assert "refused" not in call(project, "git stash pop")


def test_a_resolution_stays_and_one_that_adds_something_becomes_a_conflict_again(project):
    project.start(then="sed -i s/env/all/ settings.json; git commit -qam all; ! git merge team")
    resolve = "git checkout --theirs settings.json"
    assert "took back" in call(project, f"{resolve}; {EDIT}; git add -u")
    assert project.sh("git status -s settings.json") == "UU settings.json"
    assert "took back" not in call(project, f"{resolve}; git add -u")
    assert project.sh("git diff team") == ""
    assert "took back" not in call(project, "git merge --abort")


def test_an_edit_in_a_merge_is_unstaged_to_the_merges_own_result(project):
    project.start(then="git switch -q clash; ! git merge team")
    assert "took back" in call(project, f"{EDIT}; git add settings.json")
    assert project.sh("git diff --cached team settings.json; git merge --abort; git status -suno") == ""


def test_a_move_that_writes_no_file_does_not_cover_for_a_later_call(project):
    project.start(then="git switch -q team")
    assert call(project, "git reset -q --soft main") == ""
    told = call(project, """sed -i 's/, "keys"//; s/small/large/' settings.json; git commit -qam edit""")
    assert "took back" in told and "keys" in project.read("settings.json")


def test_a_conflict_in_the_policy_leaves_the_last_one_in_force(project):
    commits = "echo '# a' >> evoundo.toml; git add -A; git commit -qm a; git switch -q side"
    project.start().changes(f"{commits}; git show main:evoundo.toml | sed s/#/##/ > evoundo.toml; git add -A")
    assert "changed evoundo.toml, which" in call(project, "git commit -qm b; ! git merge main")
    assert "conflict markers" in project.api.status().warnings[0]
    assert "took back" in call(project, EDIT)
    assert "took back" not in call(project, "git merge --abort")


@pytest.mark.long
def test_a_worktree_is_news_only_where_it_differs_from_the_project(project):
    project.start()
    commands = "git worktree add -q trees/a side", "git worktree add -q trees/b team", "git worktree remove trees/b"
    same, other, removed = (seen.notice for seen in watched(project, *commands[:2]) + watched(project, commands[2]))
    assert same is removed is None and "trees/b/settings.json" in other


def test_the_person_is_told_of_a_branch_without_the_policy(project):
    (switched,) = watched(project.start(), "git add evoundo.toml; git commit -qm guard; git switch -q clash")
    assert "changed evoundo.toml" in switched.notice


def test_a_stash_takes_the_policy_away_and_the_guard_goes_on(project):
    set_hook(CLAUDE_CODE, OpenHarness(project.start().root), installed=True)
    assert call(project, "git stash -qu") == ""
    assert (project.root / LOCAL).exists() and not (project.root / "evoundo.toml").exists()
    assert project.api.propose(after={"settings.json": "{}"}).decision == "held"
    assert "evoundo.toml is gone" in project.api.status().warnings[0]
    assert call(project, "git stash pop") == ""
    assert project.sh("git add -A; git status -s") == "A  evoundo.toml"


def test_the_last_policy_holds_after_git_clean_but_not_outside_a_repository(project):
    project.start().sh("git clean -fdq")
    assert project.api.propose(after={"settings.json": "{}"}).decision == "held"
    project.sh("rm -rf .git")
    with pytest.raises(evoundo.InputError, match=r"has no evoundo\.toml"):
        project.api.propose(after={"settings.json": "{}"})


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


@pytest.mark.parametrize(("earlier", "later"), [("git init -q ..", "true"), ("true", "git init -q")])
def test_a_file_is_kept_out_of_a_repository_that_is_there_or_comes_later(project, earlier, later):
    name = ".claude/odd [name]*.json"
    project.write({name: "{}", ".claude/other.json": "{}"})
    project.sh(earlier)
    assert not keep_out_of_git(project.root / name)
    assert project.sh(f"{later}; git add -A; git clean -fdq; git ls-files") == ".claude/other.json"
    project.sh("git add -f .claude")
    assert keep_out_of_git(project.root / name)
