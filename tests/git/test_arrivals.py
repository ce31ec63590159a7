"""What git brings is journalled apart from what anyone wrote."""

import pytest
from repositories import NOTES

TEAM = "NOTES.md old settings.json skills"
EDIT = "sed -i s/small/large/ settings.json"
NOTE = "sed -i 's/note 6/mine 6/' NOTES.md"
LIKE_MAIN = """sleep 0.02; sed -i 's/, "keys"//; s/small/large/' settings.json"""
CLASH = "git switch -q clash"
RESOLVE = "sed -i '/^[<=>]/d' NOTES.md; git add NOTES.md"

# What happened before the last scan, the call, git's files, and the other edits' files.
CASES = {
    "checkout": ("", "git checkout -q team", TEAM, ""),
    "detached": ("", "git switch -q --detach team", TEAM, ""),
    "pull": ("", "git pull -q . team", TEAM, ""),
    "merge": ("git switch -q side", "git merge -q team", TEAM, ""),
    "merge, then commit": ("git switch -q side", "git merge -q --no-commit team; git commit -q", TEAM, ""),
    "squash": ("git switch -q side", "git merge -q --squash team", TEAM, ""),
    "rebase": ("git switch -q side", "git rebase -q team", TEAM, ""),
    "reset": ("", "git reset -q --hard team", TEAM, ""),
    "cherry-pick": ("git switch -q side", "git cherry-pick team", TEAM, ""),
    "revert": ("git switch -q team", "git revert HEAD", TEAM, ""),
    "packed": ("git switch -q side; git switch -q main", "git switch -q team; git gc -q --aggressive", TEAM, ""),
    "log expired": ("", "git switch -q team; git reflog expire --expire=all --all", TEAM, ""),
    "merge conflict": (CLASH, "! git merge team", TEAM, ""),
    "rebase conflict": (CLASH, "! git rebase team", TEAM, ""),
    "cherry-pick conflict": (CLASH, "! git cherry-pick team", TEAM, ""),
    "merge aborted": (f"{CLASH}; ! git merge team", "git merge --abort", TEAM, ""),
    "rebase aborted": (f"{CLASH}; ! git rebase team", "git rebase --abort", TEAM, ""),
    "cherry-pick aborted": (f"{CLASH}; ! git cherry-pick team", "git cherry-pick --abort", TEAM, ""),
    "aborted, detached": ("git switch -q --detach clash; ! git merge team", "git merge --abort", TEAM, ""),
    "ours taken": (f"{CLASH}; ! git merge team", "git checkout --ours NOTES.md; git commit -qa", "NOTES.md", ""),
    "theirs taken": (f"{CLASH}; ! git cherry-pick team", "git checkout --theirs NOTES.md", "NOTES.md", ""),
    "ours taken, no conflict": (f"{CLASH}; ! git merge team", "git checkout @ settings.json", "", "settings.json"),
    "resolved with more": (f"{CLASH}; ! git merge team", f"{RESOLVE}; {NOTE}", "", "NOTES.md"),
    "resolved with less": (f"{CLASH}; ! git merge team", f"{RESOLVE}; sed -i /7/d NOTES.md", "", "NOTES.md"),
    "pop resolved": (f"sed -i 's/note 1$/x/' NOTES.md; git stash; {CLASH}; ! git stash pop", RESOLVE, "NOTES.md", ""),
    "like an old stash": ("seq 9 > new.md; git stash -qu", "seq 8 > new.md", "", "new.md"),
    "soft reset, like its commit": (
        "git switch -q team",
        f"git reset -q --soft main; {LIKE_MAIN}",
        "",
        "settings.json",
    ),
    "mixed reset, like its commit": ("git switch -q team", f"git reset -q main; {LIKE_MAIN}", "", "settings.json"),
    "edit, stash -k": ("", f"{EDIT}; git add -u; git stash -qk", "", "settings.json"),
    "edit, pop conflict": (
        "",
        f"sed -i 's/note 1$/x/' NOTES.md; {EDIT}; git stash; {CLASH}; ! git stash pop",
        "NOTES.md",
        "NOTES.md settings.json",
    ),
    "edit, merge refused": (
        f"{CLASH}; ! git rebase side~ --exec false",
        f"{EDIT}; ! git merge team",
        "",
        "settings.json",
    ),
    "conflict resolved": (f"{CLASH}; ! git merge team", f"{RESOLVE}; git commit -q", "NOTES.md", ""),
    "rebase continued": (f"{CLASH}; ! git rebase team", f"{RESOLVE}; git rebase --continue", "NOTES.md", ""),
    "rebased and resolved": (CLASH, f"! git rebase team; {RESOLVE}; git rebase --continue", TEAM, ""),
    "conflict and edit": (CLASH, f"! git merge team; {EDIT}", TEAM, "settings.json"),
    "merged and resolved": (CLASH, f"! git merge team; {RESOLVE}; git commit -q", TEAM, ""),
    "stash": (EDIT, "git stash -q", "settings.json", ""),
    "stash -u": ("echo a > new.md", "git stash -qu", "evoundo.toml new.md", ""),
    "stash --keep-index": (f"{NOTE}; git add -u; echo more >> NOTES.md", "git stash -qk", "NOTES.md", ""),
    "pop": (f"{EDIT}; git stash -q", "git stash pop", "settings.json", ""),
    "apply": (f"{EDIT}; git stash -q", "git stash apply", "settings.json", ""),
    "apply untracked": ("echo a > new.md; git stash -qu", "git stash apply", "new.md", ""),
    "pop elsewhere": (f"{NOTE}; git stash -q; git switch -q team", "git stash pop", "NOTES.md", ""),
    "pop conflict": ("sed -i 's/note 1$/x/' NOTES.md; git stash -q; " + CLASH, "! git stash pop", "NOTES.md", ""),
    "stash, pull, pop": (NOTE, "git stash -q; git pull -q . team; git stash pop", TEAM, ""),
    "stash, pull, conflict": ("sed -i 's/note 1$/x/' NOTES.md", "git stash; git merge team; ! git stash pop", TEAM, ""),
    "autostash": (f"git switch -q side; {NOTE}", "git rebase -q --autostash team", TEAM, ""),
    "one file": ("", "git checkout team -- settings.json", "", "settings.json"),
    "one file of a stash": (f"{EDIT}; git stash -q", "git checkout stash -- settings.json", "", "settings.json"),
    "one file after a reset": (
        "git switch -q team",
        "git reset -q main; sleep 0.02; git restore settings.json",
        "",
        "settings.json",
    ),
    "work thrown away": (EDIT, "git reset -q --hard", "", "settings.json"),
    "edit, commit": ("", f"{EDIT}; git commit -qam edit", "", "settings.json"),
    "edit, amend": ("", f"{EDIT}; git commit -qa --amend", "", "settings.json"),
    "edit, stash, pop": ("", f"{EDIT}; git stash -q; git stash pop", "", "settings.json"),
    "edit, stash, apply": ("", f"{EDIT}; git stash -q; git stash apply", "", "settings.json"),
    "edit, checkout": ("", f"{EDIT}; git switch -q side", "NOTES.md", "settings.json"),
    "edit on a branch, merge": (
        "",
        f"git switch -qc x; {EDIT}; git commit -qam x; git switch -q side; git merge -q x",
        "NOTES.md",
        "settings.json",
    ),
    "soft reset, edit": ("git switch -q team", f"git reset -q --soft main; {EDIT}", "", "settings.json"),
    "patch mailed": ("", "git format-patch -1 --stdout side | git am -q", "", "NOTES.md"),
    "orphan": ("", "git switch -q --orphan x", "NOTES.md old settings.json", ""),
    "orphan, edit": ("", f"git checkout -q --orphan x; {EDIT}", "", "settings.json"),
    "clone": ("", "git clone -q . copy", "", "copy"),
    "worktree added": ("", "git worktree add -q trees/a team", "trees", ""),
    "worktree removed": ("git worktree add -q tree team", "git worktree remove tree", "tree", ""),
    "inside a worktree": ("git worktree add -q tree side", "git -C tree reset -q --hard main", "tree", ""),
}


@pytest.mark.parametrize(("earlier", "call", "gits", "others"), CASES.values(), ids=CASES)
def test_git_is_the_actor_of_what_it_brought_and_of_nothing_else(project, earlier, call, gits, others):
    found = project.start(then=earlier).changes(call)
    assert found == {actor: files for actor, files in (("git", gits), (None, others)) if files}


@pytest.mark.parametrize(
    "call",
    [
        f"git switch -q team; {EDIT}",
        f"git reset -q --hard team; {EDIT}",
        f"git pull -q . team; {EDIT}; git commit -qam edit",
        f"{EDIT}; git commit -qam edit; git pull -q --rebase . team",
        f"{EDIT}; git commit -qam edit; git merge -q team",
        f"{EDIT}; git stash -q; git pull -q . team; git stash pop",
    ],
)
def test_undoing_an_edit_to_a_file_that_git_brought_leaves_the_branchs_version(project, call):
    assert project.start().changes(call) == {"git": TEAM, None: "settings.json"}
    project.api.undo(project.api.log()[-1].id)
    assert project.sh("git diff team") == ""


def test_a_person_can_undo_gits_entry_and_git_is_left_alone(project):
    before = project.start().sh("cat NOTES.md settings.json old/*; ls")
    project.changes("git switch -q team")
    (entry,) = project.api.log()
    assert (entry.kind, entry.message) == ("outside", "git checkout team")
    project.api.undo(entry.id)
    assert project.sh("cat NOTES.md settings.json old/*; ls") == before
    assert project.sh("git branch --show-current") == "team"


LAYOUTS = {
    "subfolder": ("git init -q -b main ..", "true"),
    "sha256": ("git init -q -b main --object-format=sha256", "true"),
    "separate folder": ("git init -q -b main --separate-git-dir ../elsewhere/repo", "true"),
    "autocrlf": ("git init -q -b main", "git config core.autocrlf true; rm NOTES.md; git checkout ."),
    "no reflog": (
        "git init -q -b main; git config core.logAllRefUpdates false",
        "true",
    ),
}


@pytest.mark.parametrize(("init", "then"), LAYOUTS.values(), ids=LAYOUTS)
def test_other_kinds_of_repository(project, init, then):
    assert project.start(init, then).changes(f"git switch -q team; {NOTE}") == {"git": TEAM, None: "NOTES.md"}
    project.api.undo(project.api.log()[-1].id)
    ending = "\r\n" if "autocrlf" in then else "\n"
    assert project.read("NOTES.md") == NOTES.replace("note 1\n", "team 1\n").replace("\n", ending)
    assert project.changes(f"{EDIT}; git commit -qam edit") == {None: "settings.json"}


def test_a_linked_worktree_as_the_harness(project):
    project.start(then="git worktree add -q ../tree side")
    project.root = project.root.parent / "tree"
    project.api = project.guard({})
    assert project.changes("git merge -q team") == {"git": TEAM}


def test_a_file_that_a_filter_writes(project):
    init = "git init -q -b main; echo 'NOTES.md filter=rot' > .gitattributes"
    init += "".join(f"; git config filter.rot.{way} 'tr a-z n-za-m'" for way in ("clean", "smudge"))
    assert project.start(init).changes("git switch -q team") == {"git": TEAM}


@pytest.mark.parametrize("ignore", ["[]", '["/work/.git/"]'])
def test_a_repository_inside_the_harness(project, ignore):
    project.start(then="git clone -q . work", policy=f"[harness]\nignore = {ignore}\n")
    assert project.changes("cd work; git commit -q --allow-empty -m x; git status; git gc -q") == {}
    assert project.changes("cd work; git checkout -q origin/side") == {"git": "work"}


def test_an_attached_folder_in_a_repository(project):
    project.start(then="git clone -q . ../shared", policy='[[attach]]\nname = "s"\npath = "../shared"\n')
    assert project.changes("cd ../shared; git switch -q side") == {"git": "@s"}


def test_a_file_and_a_folder_trade_places(project):
    project.start(then="git switch -qc flat; rm -r old NOTES.md; echo a > old; mkdir NOTES.md; ln -s x NOTES.md/a")
    project.changes("git add old NOTES.md; git commit -qm flat")
    for branch in ("main", "flat"):
        assert project.changes(f"git switch -q {branch}") == {"git": "NOTES.md old"}


@pytest.mark.parametrize("damage", ["rm -rf .git/objects/??", "echo junk | tee .git/HEAD .git/index .git/logs/HEAD"])
def test_a_damaged_repository_vouches_for_nothing(project, damage):
    assert project.start().changes(f"git switch -q team; {damage}") == {None: TEAM}
