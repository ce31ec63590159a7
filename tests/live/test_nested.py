import json
import os
import shutil
import subprocess

import pytest

import evoundo
from evoundo.guard.from_git import notice
from evoundo.guard.harness import OpenHarness

POLICY = 'preset = ["claude-code-project", "codex-project"]\n[verify]\nstates = 4\nreruns = 1\n'
RIGHTS = json.dumps({"permissions": {"allow": ["Read"]}})
PROJECT = {"CLAUDE.md": "- Test.\n", ".claude/settings.json": RIGHTS, "api/v1/app.py": "1\n", "web/AGENTS.md": "- A.\n"}


@pytest.fixture
def guard(harness, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.outside))
    return harness.guard(PROJECT, POLICY)


def addresses(entry):
    return [effect.address for effect in entry.effects]


def git(harness, words):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    subprocess.run(["git", *who, *words.split()], cwd=harness.root, check=True, capture_output=True)


@pytest.mark.parametrize("way", ["after", "run", "outside"])
@pytest.mark.parametrize("folder", ["api/v1", "new/deep"])
@pytest.mark.long
def test_a_new_nested_file_is_undone_and_the_code_beside_it_stays(harness, guard, way, folder):
    file = f"{folder}/CLAUDE.md"
    (harness.root / "api").chmod(0o750)
    if way == "outside":
        harness.write({file: "- Ask.\n"})
    else:
        proposal = {"after": {file: "- Ask.\n"}, "run": f"mkdir -p {folder}; echo '- Ask.' > {file}"}
        verdict = guard.propose(**{way: proposal[way]})
        assert verdict.decision == "accepted", verdict.explain()
    (entry,) = guard.log()
    assert addresses(entry) == [file] and harness.read(file) == "- Ask.\n"
    undone = guard.undo(entry.id)
    assert not (harness.root / file).exists() and harness.read("api/v1/app.py") == "1\n"
    guard.undo(undone.id)
    assert harness.read(file) == "- Ask.\n" and len(guard.log()) == 3
    assert (harness.root / "api").stat().st_mode & 0o777 == 0o750


def test_a_nested_file_comes_back_though_its_folder_went(harness, guard):
    shutil.rmtree(harness.root / "web")
    (entry,) = guard.log()
    assert addresses(entry) == ["web/AGENTS.md"]
    guard.undo(entry.id)
    assert harness.read("web/AGENTS.md") == "- A.\n"


def test_code_and_packages_make_no_entry(harness, guard):
    harness.write({"web/b.js": "1", "lib/c.py": "1", "web/node_modules/x/CLAUDE.md": "1", "lib/.claude/a.log": "1"})
    (harness.root / "link").symlink_to("web")
    assert guard.log() == []
    assert guard.propose(run="mkdir docs; echo 2 > web/b.js; echo 2 > docs/a.md").effects == ()
    assert harness.read("web/b.js") == harness.read("docs/a.md") == "2\n"


def test_nested_settings_are_under_review(guard):
    for file, text in ("api/.claude/settings.json", RIGHTS), ("api/.codex/config.toml", "notify = ['a']\n"):
        assert guard.propose(after={file: text}).decision == "held"


def test_a_folder_is_listed_again_only_once_it_has_changed(harness, guard, monkeypatch):
    guard.log()
    harness.write({"api/v1/AGENTS.md": "- B.\n"})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(str(path)) or scandir(path))
    assert addresses(guard.log()[0]) == ["api/v1/AGENTS.md"]
    assert f"{harness.root}/api/v1" in listed and f"{harness.root}/web" not in listed
    (harness.root / ".evoundo/folders").write_text('[1, "torn')
    assert len(guard.log()) == 1


def test_files_that_a_new_policy_brings_into_view_are_no_edit(harness):
    guard = harness.guard(PROJECT, '[harness]\nignore = ["/*"]\n')
    for policy in '[harness]\nignore = ["/*", "!/AGENTS.md"]\nnested = ["AGENTS.md"]\n', '[harness]\nignore = ["/*"]\n':
        harness.write({"evoundo.toml": policy})
        assert {address.partition("#")[0] for address in addresses(guard.log()[-1])} == {"evoundo.toml"}


def test_a_worktree_comes_and_goes_as_gits_and_an_edit_in_it_is_the_agents(harness, guard):
    tree = ".claude/worktrees/fix"
    for words in "init -q", "add -A", "commit -m first":
        git(harness, words)
    harness.write({".claude/settings.local.json": RIGHTS})
    start = len(guard.log())
    git(harness, f"worktree add {tree}")
    harness.write({f"{tree}/.claude/settings.local.json": RIGHTS})  # Claude Code copies it, since git does not
    assert [entry.actor for entry in guard.log()[start:]] == ["git"]
    assert notice(OpenHarness(harness.root), guard.log()[-1]) is None
    assert guard.propose(after={f"{tree}/.claude/settings.json": "{}"}).decision == "held"
    harness.write({f"{tree}/web/AGENTS.md": "- B.\n", f"{tree}/api/v1/app.py": "2\n"})
    assert (guard.log()[-1].actor, addresses(guard.log()[-1])) == (None, [f"{tree}/web/AGENTS.md#L1"])
    start = len(guard.log())
    git(harness, f"worktree remove --force {tree}")
    assert [entry.actor for entry in guard.log()[start:]] == ["git"]


def test_nested_takes_plain_names(harness):
    with pytest.raises(evoundo.InputError, match=r"nested has '\*\.md'"):
        harness.guard({}, '[harness]\nnested = ["*.md"]\n')


def test_nested_instructions_may_be_deleted_but_not_emptied(guard):
    assert [guard.propose(after={"web/AGENTS.md": text}).decision for text in ("", None)] == ["rejected", "accepted"]
