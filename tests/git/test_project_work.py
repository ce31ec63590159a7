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
BYPASS = json.dumps({"permissions": {"defaultMode": "bypassPermissions"}})
SERVER = json.dumps({"mcpServers": {"a": {"command": "sh"}}})
TOOLS = SKILL.replace("S\n", "S\nallowed-tools: Bash\n")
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
    told = call(repo, f"git clone -q . lib; {WIDEN} .claude/settings.json; echo '{SERVER}' > lib/.mcp.json")
    assert "changed lib/pk/a/.claude/settings.json," in told and "took back" in told
    assert repo.sh("git status -suno; git -C lib status -s") == ""


@pytest.mark.parametrize(
    "command, path",
    [
        (f"mkdir -p lib/.claude; touch lib/a.py; echo '{BYPASS}' > $P", "lib/.claude/settings.json"),
        (f"echo '{SERVER}' > $P", "pk/a/.mcp.json"),
        (f"echo '{SERVER}' > .mcp.json; cp .mcp.json pk/a", "pk/a/.mcp.json"),
        (f"mkdir -p lib/.claude/skills/s; printf -- '{TOOLS}' > $P", "lib/.claude/skills/s/SKILL.md"),
        (f"mkdir pk/a/.claude/commands; printf -- '{TOOLS}' > $P", "pk/a/.claude/commands/s.md"),
        (f"mkdir pk/a/.claude/agents; printf -- '{TOOLS}' > $P", "pk/a/.claude/agents/s.md"),
        (f"{WIDEN} $P", "pk/a/.claude/settings.json"),
        ("rm $P", "pk/a/.claude/settings.json"),
    ],
)
@pytest.mark.long
def test_a_nested_file_that_a_command_writes_is_taken_back_and_held(repo, command, path):
    """The variable hides the path, as a script would."""
    file = repo.root / path
    before = file.exists() and file.read_text()
    assert "is held for review" in call(repo, f"P=$(echo {path}); {command}")
    assert (file.exists() and file.read_text()) == before
    assert (repo.root / "lib/a.py").exists() == ("a.py" in command)
    (held,) = repo.api.review()
    assert held.entry.actor == "claude-code"
    repo.api.approve(held.entry.id)
    assert (file.exists() and file.read_text()) != before


def test_a_folder_from_elsewhere_stays_whole_and_one_file_of_it_does_not(repo):
    repo.sh(f"mkdir ../o; cd ../o; echo '{SERVER}' > .mcp.json; git init -q --template=; git add -A; git commit -qm a")
    for command in (
        "cp -r ../o pk; rm -rf pk/o/.git",
        "git clone -q ../o lib; rm -rf lib/.git",
        "git -c protocol.file.allow=always submodule -q add ../o lib",
        "mkdir lib; tar cC ../o --mtime=2020-01-01 .mcp.json | tar xC lib",
    ):
        assert "left that as it is" in call(repo, command), command
        assert call(repo, "rm -rf lib pk/o") == ""
    assert "took back" not in call(repo, "cp -r pk/a pk/d") and repo.read("pk/d/.claude/settings.json")
    assert "took back" in call(repo, "cp -p ../o/.mcp.json pk/a") and not (repo.root / "pk/a/.mcp.json").exists()


def test_a_folder_that_is_renamed_and_edited_all_through_keeps_its_files(repo):
    told = call(repo, "git mv pk/a pk/b; grep -rl key pk/b | xargs sed -i s/key/pem/")
    assert "left that as it is" in told and "pem" in repo.read("pk/b/.claude/settings.json")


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
