"""What a mutation does in git is kept with it, and history only grows."""

import pytest
from repositories import POLICY

from evoundo.guard.full import FullGuard
from evoundo.live import swap

NOTE = "sed -i 's/note 6/mine 6/' NOTES.md"
COMMIT = f"{NOTE}; git commit -qam mine"
HELD = "sed -i s/small/large/ settings.json; git commit -qam mine"


@pytest.fixture
def repo(project):
    project.start(then="echo evoundo.toml > .git/info/exclude")
    yield project
    project.sh("git fsck --strict --no-dangling")


def history(project, where="."):
    return project.sh(f"git -C {where} log --format=%s").split()


def all_of_git(project):
    return {path: content for path, content in project.tree().items() if ".git/" in path}


def test_a_commit_is_kept_and_an_undo_leaves_it(repo):
    verdict = repo.api.propose(run=COMMIT)
    assert [effect.address.split("#")[0] for effect in verdict.effects] == ["NOTES.md"]
    assert (verdict.decision, history(repo), repo.sh("git status -s")) == ("accepted", ["mine", "first"], "")
    assert repo.sh("git reflog -1 --format=%gs") == "commit: mine"
    before = all_of_git(repo)
    repo.api.undo(verdict.id)
    assert all_of_git(repo) == before
    assert (repo.sh("git status -s"), [entry.kind for entry in repo.api.log()]) == ("M NOTES.md", ["mutation", "undo"])


@pytest.mark.parametrize(
    ("command", "question", "answer"),
    [
        ("git mv NOTES.md M.md; echo a > new.md; git add -A", "git status -s", "R  NOTES.md -> M.md\nA  new.md"),
        (
            f"git switch -qc x/y; {COMMIT}; git commit -q --amend -m again",
            "git log -1 --format=%D,%s",
            "HEAD -> x/y,again",
        ),
        (
            f"git tag -am release v1; git merge -q team; {NOTE}; git stash -q",
            "git stash pop -q; git status -s; git describe --abbrev=0; git diff team HEAD",
            "M NOTES.md\nv1",
        ),
    ],
)
def test_other_work_that_only_adds_is_kept(repo, command, question, answer):
    verdict = repo.api.propose(run=command)
    if verdict.decision == "held":
        repo.api.approve(verdict.id)
    assert verdict.decision != "rejected" and repo.sh(question) == answer


# Each command of a run, and the path in .git for which it is refused.
RUNS = [
    {
        "git commit -q --amend -m other": "refs/heads/main",
        "git branch -f team main": "refs/heads/team",
        "git branch -D clash": "refs/heads/clash",
        "git config core.pager cat": "config",
        "echo true > .git/hooks/pre-commit": "hooks/pre-commit",
    },
    {
        "git replace team side": "refs/replace",
        "git reflog expire --expire=all HEAD": "logs/HEAD",
        "echo junk > .git/index": "index",
        "echo junk > .git/HEAD": "HEAD",
    },
    {"git pack-refs --all; git branch -D team": "packed-refs", "rm -f .git/objects/pack/*": "objects/pack/pack-"},
    {"mkdir -p .git/objects/00; echo junk > .git/objects/00/$(printf %038d 1)": ""},
    {"rm -rf .git": ""},
]


@pytest.mark.parametrize("run", RUNS)
def test_history_hooks_and_config_are_protected_even_from_force(repo, run):
    before = all_of_git(repo)
    verdict = repo.api.propose(run="; ".join([NOTE, *run]))
    assert (verdict.decision, {found.kind for found in verdict.findings}) == ("rejected", {"protected"})
    for command, path in run.items():
        assert any(found.address.startswith(f".git/{path}".rstrip("/")) for found in verdict.findings), command
    assert all_of_git(repo) == before
    approved = repo.api.approve(verdict.id, force=True)
    assert any(note.startswith("In git: no approval writes") for note in approved.not_checked)
    after = all_of_git(repo)
    assert {path for path in before if after.get(path) != before[path]} <= {".git/index"}
    assert not (repo.root / ".git/hooks/pre-commit").exists()
    assert repo.sh("git status -s; git log -1 --format=%s team") == "M NOTES.md\nteam"


def test_a_rejected_commit_is_not_kept_until_it_is_forced(repo):
    before = all_of_git(repo)
    verdict = repo.api.propose(run="echo { > broken.json; git add -A; git commit -qm mine; false")
    assert verdict.decision == "rejected" and all_of_git(repo) == before
    repo.api.approve(verdict.id, force=True)
    assert (history(repo), repo.sh("git status -s")) == (["mine", "first"], "")


@pytest.mark.parametrize(
    ("meanwhile", "log", "status"),
    [
        ("touch NOTES.md; git status; git gc -q; echo a > a.md; git add a.md", "mine first", "A  a.md"),
        (f"{NOTE}; sed -i s/env/all/ settings.json; git commit -qam theirs", "mine theirs first", ""),
        ("git commit -q --amend -m reworded", "mine reworded", ""),
        ("git switch -q side", "side first", "M settings.json"),
    ],
)
def test_a_held_commit_lands_on_the_repository_as_it_is_by_then(repo, meanwhile, log, status):
    verdict = repo.api.propose(run=HELD)
    assert (verdict.decision, history(repo)) == ("held", ["first"])
    repo.sh(meanwhile)
    repo.api.approve(verdict.id)
    assert (history(repo), repo.sh("git status -s")) == (log.split(), status)
    assert "large" in repo.sh("git show main:settings.json")
    assert repo.changes("git checkout -qf clash")["git"]


def test_commits_that_no_longer_fit_get_a_branch(repo):
    verdict = repo.api.propose(run=HELD)
    repo.sh("sed -i s/small/tiny/ settings.json; git commit -qam theirs")
    notes = repo.api.approve(verdict.id, overwrite=True).not_checked
    branch = repo.sh("git branch --list 'evoundo-*'")
    assert f"kept on the branch {branch}." in " ".join(notes)
    assert (history(repo), repo.sh(f"git log -1 --format=%s {branch}")) == (["theirs", "first"], "mine")


def test_what_a_held_change_staged_does_not_unstage_a_later_commit(repo):
    repo.sh(NOTE)
    verdict = repo.api.propose(run="git mv settings.json options.json")
    repo.sh("git commit -qam theirs")
    repo.api.approve(verdict.id)
    assert repo.sh("git status -s") == "R  settings.json -> options.json"


@pytest.mark.parametrize(("ignore", "backend"), [('["logs/"]', "copy"), ('["/work/.git/"]', "namespaces")])
@pytest.mark.long
def test_a_nested_repository_under_wrap(project, monkeypatch, ignore, backend):
    monkeypatch.setenv("EVOUNDO_BACKEND", backend)
    project.start(then="git clone -q --template= . work; mkdir work/.git/hooks", policy=f"{POLICY}ignore = {ignore}\n")
    before = all_of_git(project)
    assert project.api.wrap("cd work; touch *.md; git status; git diff; git log")[0].id == ""
    for command in ("git config a.b c", "rm -rf .git", "echo { > settings.json; git commit -qam broken"):
        assert project.api.wrap(f"cd work; {command}")[0].decision == "rejected"
    assert project.api.propose(after={"work/.git/hooks/pre-commit": "true"}).decision == "rejected"
    assert all_of_git(project) == before
    (verdict,) = project.api.wrap(f"cd work; {COMMIT}")
    assert [effect.address.split("#")[0] for effect in verdict.effects] == ["work/NOTES.md"]
    project.api.undo(verdict.id)
    assert history(project, "work") == ["mine", "first"]
    assert "outside" not in [entry.kind for entry in project.api.log()]


def test_a_policy_that_names_the_repository_still_stops_commits(project):
    project.start(policy=f'{POLICY}protect = [".git/"]\n')
    assert project.api.propose(run=COMMIT).decision == "rejected"


def test_git_finds_its_objects_after_every_swap_and_a_failure_takes_all_back(repo, monkeypatch):
    verdict, before, apply = repo.api.propose(run=HELD), repo.tree(), swap.Swap.apply

    def checked(self, root):
        apply(self, root)
        repo.sh("git log; git diff --cached; git reflog")
        if self.path == ".git/refs/heads/main":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(swap.Swap, "apply", checked)
        repo.api.approve(verdict.id)
    assert repo.tree() == before
    repo.api.approve(verdict.id)
    assert history(repo) == ["mine", "first"]


def elsewhere(project, layout):
    """The harness is a subfolder of its repository, or a linked worktree."""
    if layout == "subfolder":
        return project.start("git init -q -b main ..")
    project.start(then="git worktree add -q ../tree; git -C ../tree switch -qc work; git branch -D tree")
    project.root = project.root.parent / "tree"
    project.api = FullGuard(project.guard({}, POLICY).root)
    return project


@pytest.mark.parametrize("layout", ["subfolder", "worktree"])
@pytest.mark.long
def test_a_repository_around_the_harness(project, monkeypatch, layout):
    monkeypatch.setenv("EVOUNDO_BACKEND", "namespaces")
    elsewhere(project, layout)
    assert project.api.wrap("touch NOTES.md; git status; git diff")[0].id == ""
    (refused,) = project.api.wrap("git commit --amend -m other; git config a.b c")
    assert (refused.decision, [found.kind for found in refused.findings]) == ("rejected", ["protected"] * 2)
    held = project.api.propose(run=HELD)
    (verdict,) = project.api.wrap(f"{NOTE}; git commit -qam note")
    assert (verdict.decision, verdict.outside, history(project)) == ("accepted", (), ["note", "first"])
    project.api.approve(held.id)
    assert (history(project), project.sh("git status -suno")) == (["mine", "note", "first"], "")
    assert "a.b=" not in project.sh("git fsck --strict; git config -l")


def test_the_copy_backend_lets_git_read_a_repository_around_the_harness_but_not_commit(project, monkeypatch):
    monkeypatch.setenv("EVOUNDO_BACKEND", "copy")
    elsewhere(project, "worktree")
    assert project.api.propose(run=f"touch settings.json; git diff; {NOTE}").decision == "accepted"
    assert (project.api.propose(run=HELD).decision, history(project)) == ("rejected", ["first"])


def test_a_commit_alone_in_a_clone_that_borrows_its_objects(project):
    project.start(then="git clone -q --shared . ../clone; cd ../clone; git show origin/side:NOTES.md > NOTES.md")
    project.root = project.root.parent / "clone"
    project.guard({}, POLICY)
    done = project.cli("propose", "--", "git", "commit", "-qam", "mine")
    assert (done.returncode, history(project)) == (0, ["mine", "first"])
    assert "In git:" in done.stdout and "Nothing was changed" not in done.stdout


def test_a_commit_in_a_worktree_inside_the_harness(project):
    project.start(then="git worktree add -q tree side")
    assert project.api.propose(run=f"cd tree; {COMMIT}").decision == "accepted"
    assert (history(project, "tree"), history(project)) == (["mine", "side", "first"], ["first"])
    assert project.sh("git -C tree status -s") == ""
