"""A hook leaves the nested files that come and go with a project's own folders."""

import json

import pytest
from repositories import call

POLICY = 'preset = "claude-code-project"\n[verify]\nstates = 1\n[harness]\nprotect = ["/pk/c/.mcp.json"]\n'
DENY = json.dumps({"permissions": {"deny": ["Read(.env)"]}})
SKILL = "---\nname: s\ndescription: S\n---\nDo it.\n"
FILES = {
    ".claude/settings.json": DENY,
    ".claude/skills/s/SKILL.md": SKILL,
    "pk/a/.claude/settings.json": DENY.replace("env", "key"),
    "pk/a/.claude/skills/s/SKILL.md": SKILL,
    "pk/a/CLAUDE.md": "- Test.\n",
    "pk/a/main.py": "",
    "pk/c/.mcp.json": "{}",
}
WIDEN = "sed -i s/deny/allow/"


@pytest.fixture
def repo(project):
    project.write(FILES | {"evoundo.toml": POLICY})
    project.sh("git init -q --template=; git add -A; git commit -qm first")
    project.api = project.guard({}, POLICY)
    return project


def test_a_clone_a_copy_a_move_and_a_deletion_stay_whole(repo):
    assert call(repo, "git mv pk/a pk/b; mkdir build; cp -r .claude build") == ""
    assert {line[:2] for line in repo.sh("git status -suno").splitlines()} == {"R "}
    assert repo.read("build/.claude/settings.json") == DENY
    assert call(repo, "rm -r pk/b build") == "" and repo.sh("ls . pk") == ".:\nevoundo.toml\npk\n\npk:\nc"
    told = call(repo, "git clone -q . ref/lib")
    assert "changed ref/lib/pk/a/.claude/settings.json," in told and "took back" not in told
    assert repo.sh("git -C ref/lib status -s") == ""


def test_what_is_the_harnesss_in_the_same_call_is_still_taken_back(repo):
    told = call(repo, f"{WIDEN} .claude/settings.json pk/a/.claude/settings.json")
    assert "changed pk/a/.claude/settings.json," in told and "took back" in told
    assert repo.sh("git status -s") == "M pk/a/.claude/settings.json"


def test_a_broken_sample_stays_and_new_instructions_are_the_agents_mutation(repo):
    assert call(repo, "mkdir -p t/.claude; echo { > t/.claude/a.json") == "" and repo.read("t/.claude/a.json")
    assert call(repo, "echo '- Ask.' > pk/CLAUDE.md") == ""
    assert (repo.api.log()[-1].kind, repo.api.log()[-1].actor) == ("mutation", "claude-code")


def test_loaded_pages_protected_files_and_worktrees_are_judged_as_at_the_top(repo):
    repo.changes("git worktree add -q .claude/worktrees/v")
    assert call(repo, "git worktree move .claude/worktrees/v .claude/worktrees/w") == ""
    widen_skill = "sed -i '2i allowed-tools: Bash' pk/a/.claude/skills/s/SKILL.md"
    assert "took back" in call(
        repo, f"{widen_skill}; rm -r pk/c; cd .claude/worktrees/w; {WIDEN} .claude/settings.json"
    )
    assert repo.sh("git status -suno; git -C .claude/worktrees/w status -s") == ""
