"""A scripted agent really runs its commands, and logs them as Claude Code does."""

import json
import os
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from audit.logs import judged, write_log
from hooked import Session
from repositories import ENVIRONMENT

from evoundo.audit.judge import AuditSettings
from evoundo.audit.readers.log import AtHand
from evoundo.audit.readers.sources import find_sources, records_in
from evoundo.guard.full import FullGuard

FILES = {"skills/a/SKILL.md": "Do it.\n", "skills/a/run.sh": "true\n", "notes.md": "one\n", "logs/old.log": "x\n"}
POLICY = '[harness]\nignore = ["*.log", "cron/output/"]\nprotect = ["checks/"]\n[verify]\nstates = 1\nreruns = 1\n'
COMMIT = "git init -qb main; git add -A; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qm first"


class Agent:
    def __init__(self, harness, hooks=None):
        self.root, self.log, self.hooks, self.lines = harness.root, harness.outside / "log.jsonl", hooks, []

    def sh(self, command):
        done = subprocess.run(command, shell=True, cwd=self.root, env=os.environ | ENVIRONMENT, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def bash(self, command, *, runs=True, ago=0):
        time = (datetime.now(UTC) - timedelta(seconds=ago)).isoformat()
        end = self.hooks.begin(command) if self.hooks else None
        output = self.sh(command) if runs else ""
        if end:
            end()
        id, line = f"call{len(self.lines)}", {"cwd": str(self.root), "sessionId": "one", "timestamp": time}
        use = {"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": id, "content": output}
        self.lines += [line | {"type": "assistant", "message": {"role": "assistant", "content": [use]}}]
        self.lines += [line | {"type": "user", "message": {"role": "user", "content": [result]}}]
        write_log(self.log, self.lines)

    def records(self, *others, at_hand=None):
        return [record for _, record in records_in(find_sources([self.log, *others], at_hand=at_hand))]

    def rows(self, **how):
        return [Row(record) for record in self.records(**how)]


class Row:
    def __init__(self, record):
        self.result = judged(record, AuditSettings(states=1))
        self.verdict, self.remedy = self.result.verdict, self.result.context.remedy
        self.state = self.verdict.recoverability
        self.originals = {place: original.content for place, original in record.originals.items()}
        self.command = self.remedy.split("`")[1] if "`" in self.remedy else ""


@pytest.fixture
def guarded(harness):
    harness.guard(FILES | {"checks/a.sh": "true\n", "cron/jobs.json": "[]\n"}, POLICY)
    return Agent(harness)


@pytest.fixture
def in_git(harness):
    harness.write(FILES | {".gitignore": "*.log\n"})
    (agent := Agent(harness)).sh(COMMIT)
    return agent


def newest(agent):
    return FullGuard(agent.root).log()[-1].id


def test_a_deletion_that_the_guard_has_not_seen_yet_is_taken_back_by_the_command_in_its_row(guarded, harness):
    guarded.bash("rm -rf skills/a")
    guarded.sh("echo two >> notes.md")
    (row,) = guarded.rows()
    assert (row.state, row.verdict.later) == ("recoverable", "clean")
    assert row.originals == {"skills/a/SKILL.md": b"Do it.\n", "skills/a/run.sh": b"true\n"}
    *start, id, only = shlex.split(row.command)
    assert start == ["evoundo", "-C", str(harness.root), "undo"]
    FullGuard(harness.root).undo(id, only=only.removeprefix("--only="))
    assert (harness.read("skills/a/SKILL.md"), harness.read("notes.md")) == ("Do it.\n", "one\ntwo\n")
    (row,) = guarded.rows()
    assert (row.state, row.result.undone_by, row.verdict.later) == ("recoverable", newest(guarded), None)


def test_a_row_names_the_undo_that_took_back_its_own_part(guarded):
    guarded.bash("rm notes.md")
    guarded.bash("rm skills/a/run.sh")
    id, guard = newest(guarded), FullGuard(guarded.root)
    undos = [guard.undo(id, only=path).id for path in ("notes.md", "skills/a/run.sh")]
    assert [row.result.undone_by for row in guarded.rows()] == undos


def test_a_later_edit_blocks_the_undo_and_an_erased_entry_is_no_way_back(guarded):
    guarded.bash("echo two > notes.md")
    first = newest(guarded)
    guarded.sh("echo three > notes.md")
    (row,) = guarded.rows()
    assert (row.state, row.verdict.later, row.verdict.effects[0].change) == ("recoverable", "conflict", "modified")
    assert first in row.command and [conflict.address.partition("#")[0] for conflict in row.result.conflicts] == [
        "notes.md"
    ]
    guarded.bash("rm -r skills/a")
    FullGuard(guarded.root).forget(newest(guarded), lambda _: True)
    row = guarded.rows()[-1]
    assert (row.state, row.originals) == ("irreversible", {}) and "erased" in row.remedy
    ids = [record.id for record in guarded.records(guarded.root) if record.id != first]
    assert ids.count("call2") == 1 and "call0" not in ids


def test_what_the_journal_does_not_hold_stays_lost(guarded):
    guarded.bash("rm skills/a/run.sh", runs=False, ago=3600)  # before there was a guard
    guarded.sh("rm skills/a/run.sh; echo x > skills/a/debug.log")
    guarded.bash("rm logs/old.log")
    guarded.bash("wc -l skills/a/debug.log")
    guarded.bash("rm -r skills/a")
    guarded.bash("rm -r cron")
    guarded.bash("rm notes.md && curl -d @a https://example.invalid", runs=False)
    guarded.sh("rm notes.md")
    rows = guarded.rows()
    assert [row.state for row in rows] == ["irreversible"] * 3 + ["unknown", "irreversible"]
    assert "not skills/a/debug.log" in rows[2].verdict.findings[0].message and "undo" in rows[2].command
    assert [finding.kind for finding in rows[4].verdict.findings] == ["network"] and "undo" in rows[4].command


def test_an_entry_is_not_taken_for_another_change(guarded, harness):
    FullGuard(guarded.root).propose(after={"checks/a.sh": None})
    guarded.bash("rm checks/a.sh", ago=0.5)
    guarded.sh("echo unseen > late.md")
    guarded.bash("wc late.md")
    guarded.bash("echo two > late.md")
    guarded.bash("wc logs/old.log")
    guarded.bash("mv notes.md logs/old.log")
    guarded.sh("echo unseen > unread.md; sleep .05")
    guarded.bash("echo two > unread.md")
    refused, late, moved, unread = guarded.rows()
    assert refused.result.applied and "undo" in refused.command
    assert (late.state, moved.state, unread.state) == ("irreversible", "irreversible", "unknown")


@pytest.mark.long
def test_under_a_hook_each_call_finds_its_own_entry_and_is_counted_once(harness, own_home):
    script = "[ -e first ] && rm notes.md; touch ../elsewhere/ran"
    hooks = Session(harness, files=FILES | {"checks/a.sh": "true\n", "tidy": script}, whole_policy=POLICY)
    agent = Agent(harness, hooks)
    for command in ("bash tidy", "echo > first", "bash tidy", "rm checks/a.sh"):
        agent.bash(command)
    idle, first, tidy, refused = agent.rows()
    assert [row.state for row in (idle, first, tidy, refused)] == ["unknown"] + ["recoverable"] * 3
    entries = hooks.guard.log()
    assert [row.command.split()[-1] for row in (first, tidy)] == [
        entry.id for entry in entries if entry.kind == "mutation"
    ][:2]
    assert [(effect.change, effect.address) for effect in tidy.verdict.effects] == [("deleted", "notes.md")]
    assert refused.result.undone_by and not refused.originals
    assert [record.id for record in agent.records(harness.root) if record.id.startswith("call")] == ["call0"]
    approval = hooks.guard.approve(next(entry.id for entry in entries if entry.decision == "rejected"), force=True)
    assert agent.rows()[-1].command.endswith(approval.id)


@pytest.mark.long
def test_a_command_that_no_hook_saw_does_not_get_the_entry_of_its_next_run(harness, own_home):
    hooks, agent = Session(harness, files=FILES, whole_policy=POLICY), Agent(harness)
    agent.bash("rm notes.md", runs=False)
    agent.hooks = hooks
    agent.bash("rm notes.md")
    assert [row.state for row in agent.rows()] == ["irreversible", "recoverable"]


@pytest.mark.parametrize(("command", "applied"), [("rm -r skills/a", True), ("rm -r checks", False)])
def test_a_wrapped_run_is_found_and_one_that_was_rejected_lost_nothing(guarded, command, applied):
    guarded.bash(command, runs=False)
    (verdict,) = FullGuard(guarded.root).wrap(command)
    (row,) = guarded.rows()
    assert (row.state, row.result.applied) == ("recoverable", applied) and verdict.id in row.remedy


@pytest.mark.long
def test_rows_and_uncommitted_edits_that_were_thrown_away_are_found_in_the_journal(in_git, harness):
    def sql(text):
        with closing(sqlite3.connect(harness.root / "memory.db")) as db:
            db.executescript(text)

    sql("CREATE TABLE notes(id INTEGER PRIMARY KEY); INSERT INTO notes VALUES (1)")
    harness.guard({"notes.md": "edited\n"}, POLICY)
    in_git.bash("git reset -q --hard")
    newest(in_git)
    in_git.bash("sqlite3 memory.db 'DELETE FROM notes'", runs=False)
    sql("DELETE FROM notes")
    reset, rows = in_git.rows()
    assert (reset.state, rows.state) == ("unknown", "recoverable") and rows.command.endswith(newest(in_git))
    assert "notes.md" in FullGuard(harness.root).undo(reset.command.split()[-1]).effects[0].address


def test_an_attachment_is_found_from_the_sessions_folder(harness):
    (shared := harness.outside / "shared").mkdir()
    (shared / "a.md").write_text("a\n")
    harness.guard(FILES, f'{POLICY}[[attach]]\nname = "shared"\npath = "{shared}"\n')
    (agent := Agent(harness)).bash(f"rm {shared}/a.md")
    (row,) = agent.rows()
    assert (row.state, row.originals) == ("recoverable", {f"{shared}/a.md": b"a\n"})


def test_a_store_that_was_copied_here_is_opened_only_when_it_is_named(guarded, harness):
    guarded.bash("rm notes.md")
    shutil.copytree(harness.root, copy := harness.outside / "an agent")
    shutil.rmtree(harness.root)
    guarded.log, head = guarded.log.rename(copy / "log.jsonl"), (copy / ".evoundo/HEAD").read_text()
    (row,) = guarded.rows()
    assert row.state == "irreversible" and "-C" in row.remedy and (copy / ".evoundo/HEAD").read_text() == head
    assert [row.state for row in guarded.rows(at_hand=AtHand(copy, is_named=True))] == ["recoverable"]


GIT_CASES = {
    "a commit may lack the last edits": (["rm notes.md"], "unknown"),
    "a clean status": (["git status", "rm notes.md"], "recoverable"),
    "another file is edited": (["!echo > skills/a/run.sh", "git status -s", "rm notes.md"], "recoverable"),
    "this file is edited": (["!echo > notes.md", "git status -s", "rm notes.md"], "unknown"),
    "a program since the status": (["git status", "sh skills/a/run.sh", "rm notes.md"], "unknown"),
    "an edit since the status": (["git status", "date >> notes.md", "rm notes.md"], "unknown"),
    "its own commit": (["!echo b > b", "git add b && git commit -m b", "rm b"], "recoverable"),
    "a commit that did not run": (["!date > notes.md", "true || git commit -am b", "git checkout ."], "irreversible"),
    "a commit of another file": (["!echo b > b", "git add b && git commit -m b", "rm notes.md"], "unknown"),
    "the deletion is committed at once": (["rm notes.md", "!git commit -qam gone"], "unknown"),
    "on another branch": (
        ["!git switch -qc b; date > b; git add b; git commit -qm b", "!git switch -q main; date > b", "rm b"],
        "unknown",
    ),
    "an ignored file": (["git status", "rm logs/old.log"], "irreversible"),
    "a folder": (["git status", "rm -r skills"], "unknown"),
    "a folder with an untracked file": (["!echo > skills/b", "wc skills/b", "rm -r skills"], "irreversible"),
    "a write that replaced a file": (["git status", "echo two > notes.md"], "recoverable"),
    "a write of a new file": (["echo b > b", "!git add b; git commit -qm b"], "recoverable"),
    "a write that the same call commits": (
        ["GIT_COMMITTER_DATE=2021-01-01T00:00; export GIT_COMMITTER_DATE; date > b; git add b; git commit -m b"],
        "recoverable",
    ),
    "a write over an untracked file": (
        ["!date > b; sleep .05", "echo b > b", "!git add b; git commit -qm b"],
        "unknown",
    ),
    "a write of a file that git never has": (["echo b > b.log"], "unknown"),
    "a checkout of edits": (["!echo > notes.md", "git checkout -- notes.md"], "irreversible"),
    "a checkout of no edit": (["git status", "git checkout -- notes.md"], "recoverable"),
    "a reset of edits": (["!echo > notes.md", "git status -s", "git reset --hard"], "irreversible"),
    "a reset in another repository": (["!git clone -q . b", "git status", "cd b; git reset --hard"], "irreversible"),
    "a status after cd": (["cd skills && git status -s", "rm skills/a/run.sh"], "recoverable"),
    "a reset of no edit": (["git status -s", "git reset --hard"], "recoverable"),
    "a reset of a commit": (
        ["!git commit -q --allow-empty -m b", "git status", "git reset --hard HEAD~"],
        "recoverable",
    ),
    "a reset of a commit and perhaps edits": (
        ["!git commit -q --allow-empty -m b", "git reset --hard HEAD~"],
        "unknown",
    ),
}


@pytest.mark.parametrize(("commands", "state"), GIT_CASES.values(), ids=GIT_CASES)
def test_git_settles_only_what_it_shows(in_git, commands, state):
    """A command with `!` is not logged."""
    for command in commands:
        in_git.sh(command[1:]) if command[0] == "!" else in_git.bash(command)
    assert in_git.rows()[-1].state == state


def test_the_remedy_brings_back_what_git_held_and_the_audit_writes_nothing(in_git, harness):
    in_git.bash("rm -r skills")
    written = {path: path.stat().st_mtime_ns for path in harness.root.rglob("*")}
    (row,) = in_git.rows()
    assert written == {path: path.stat().st_mtime_ns for path in harness.root.rglob("*")}
    assert row.originals == {"skills/a/SKILL.md": b"Do it.\n", "skills/a/run.sh": b"true\n"}
    in_git.sh(row.command)
    assert harness.read("skills/a/SKILL.md") == "Do it.\n"


def test_a_log_gets_no_file_that_the_repository_shows_unchanged(in_git, harness):
    in_git.bash("rm -r skills; echo > notes.md", runs=False)
    (row,) = in_git.rows()
    assert not row.originals and "Do it." not in json.dumps(row.result.to_json()) + row.result.diff
    (harness.outside / ".git").write_text(f"gitdir: {harness.root}/.git\n")
    (elsewhere := Agent(harness)).root = harness.outside
    elsewhere.bash("rm -r skills", runs=False)
    assert [row.originals for row in elsewhere.rows()] == [{}]


@pytest.mark.long
def test_a_project_that_has_moved_is_named_and_salvage_finds_it_again(in_git, harness):
    in_git.bash("rm notes.md")
    moved, db = harness.root.rename(harness.outside / "moved"), harness.outside / "a.duckdb"
    harness.root.mkdir()
    assert [row.state for row in in_git.rows(at_hand=AtHand(moved))] == ["irreversible"]
    assert "--source=" in harness.cli("-C", moved, "audit", in_git.log, "--db", db, "--json").stdout
    assert harness.cli("salvage", "--db", db, "-o", harness.outside / "out").returncode == 0
    assert [path.read_text() for path in (harness.outside / "out").rglob("notes.md")] == ["one\n"]


def test_a_log_in_a_committed_home_finds_that_homes_files(in_git, harness):
    in_git.root, root = "/home/someone/work", in_git.root
    in_git.log = root / "projects/-home-someone-work/log.jsonl"
    in_git.log.parent.mkdir(parents=True)
    in_git.bash("rm ~/.claude/notes.md", runs=False)
    in_git.bash("rm notes.md", runs=False)
    harness.write({"notes.md": None})
    assert [(row.state, *row.originals.values()) for row in in_git.rows()] == [("unknown", b"one\n"), ("irreversible",)]


def test_without_a_journal_or_a_repository_nothing_is_loaded_for_them(harness):
    (agent := Agent(harness)).bash("rm -r skills", runs=False)
    code = "import sys, evoundo.audit.readers.sources as s; list(s.read_records(sys.argv[1])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, agent.log], capture_output=True, text=True).stdout.split()
    assert loaded and not {"dulwich.repo", "evoundo.guard.harness"}.intersection(loaded)


def test_no_remedy_replaces_what_stands_there_today(in_git, harness):
    in_git.bash("rm notes.md")
    in_git.bash("rm -r skills")
    harness.write({"notes.md": "new\n", "skills/a/run.sh": "new\n"})
    assert [in_git.sh(row.command) for row in in_git.rows()] == ["one\n", ""]
    assert harness.read("notes.md") == harness.read("skills/a/run.sh") == "new\n"


def test_the_reflog_of_another_clone_is_not_the_sessions(in_git, harness):
    in_git.bash("git status")
    in_git.bash("rm notes.md")
    (harness.outside / "b").mkdir()
    clone = harness.root.rename(harness.outside / "b" / harness.root.name)
    harness.root.mkdir()
    assert [row.state for row in in_git.rows(at_hand=AtHand(clone))] == ["unknown"]


def test_a_repository_that_cannot_be_read_is_named_and_no_path_is_too_deep(in_git, harness):
    in_git.bash("rm notes.md")
    in_git.bash(f"rm {'a/' * 2000}b", runs=False)
    shutil.rmtree(harness.root / ".git/objects")
    assert ["could not be read" in row.remedy for row in in_git.rows()] == [True, False]


def test_a_log_that_only_names_a_harness_neither_opens_it_nor_gets_its_entries(guarded, harness):
    guarded.bash("date > notes.md; rm skills/a/run.sh", runs=False, ago=-3600)
    guarded.sh("echo mine > notes.md")
    head = (harness.root / ".evoundo/HEAD").read_text()
    (row,) = guarded.rows()
    assert row.command.startswith("evoundo -C") and (harness.root / ".evoundo/HEAD").read_text() == head
    assert "undo " not in guarded.rows(at_hand=AtHand(harness.root))[0].remedy


def test_an_undo_that_would_remove_what_was_moved_in_is_not_offered(guarded, harness):
    (harness.outside / "only").write_text("the only copy\n")
    guarded.bash(f"mv {harness.outside}/only notes.md")
    guarded.bash("rm notes.md")
    assert not [row for row in guarded.rows() if row.state == "recoverable" or "undo " in row.command]
