"""What git brings is journalled apart from what anyone wrote."""

import pytest
from repositories import NOTES

TEAM = "NOTES.md old settings.json skills"
EDIT = "sed -i s/small/large/ settings.json"
NOTE = "sed -i 's/note 6/mine 6/' NOTES.md"
LIKE_MAIN = """sleep 0.02; sed -i 's/, "keys"//; s/small/large/' settings.json"""
NOTE_1 = "sed -i 's/note 1$/x/' NOTES.md"
CLASH = "git switch -q clash"
RESOLVE = "sed -i '/^[<=>]/d' NOTES.md; git add NOTES.md"

# Each story is a list of calls with a scan after each: the call, git's files, and the other edits' files.
# A plain text at its start runs before the first scan.
STORIES = {
    "moves": [
        ("git checkout -q team", TEAM, ""),
        ("git switch -q --detach main", TEAM, ""),
        ("git pull -q . team", TEAM, ""),
        ("git revert HEAD", TEAM, ""),
        ("git reset -q --hard team", TEAM, ""),
        ("git switch -q main; git gc -q", TEAM, ""),
        ("git switch -q team; git reflog expire --expire=all --all", TEAM, ""),
    ],
    "merges": [
        ("git switch -q side", "NOTES.md", ""),
        ("git merge -q team", TEAM, ""),
        ("git reset -q --hard @{1}", TEAM, ""),
        ("git merge -q --no-commit team; git commit -q", TEAM, ""),
        ("git reset -q --hard @{1}", TEAM, ""),
        ("git merge -q --squash team", TEAM, ""),
    ],
    "rebase": ["git switch -q side", ("git rebase -q team", TEAM, "")],
    "cherry-pick": ["git switch -q side", ("git cherry-pick team", TEAM, "")],
    "merge conflicts": [
        CLASH,
        ("! git merge team", TEAM, ""),
        ("git merge --abort", TEAM, ""),
        (f"git switch -q --detach; ! git merge team; {EDIT}", TEAM, "settings.json"),
        ("git checkout @ settings.json", "", "settings.json"),
        (f"{RESOLVE}; {NOTE}", "", "NOTES.md"),
        ("git checkout -m NOTES.md", "", "NOTES.md"),
        (f"{RESOLVE}; sed -i /7/d NOTES.md", "", "NOTES.md"),
        ("git checkout @ NOTES.md; git commit -qa", "NOTES.md", ""),
    ],
    "aborted, detached": ["git switch -q --detach clash; ! git merge team", ("git merge --abort", TEAM, "")],
    "rebase conflicts": [
        CLASH,
        ("! git rebase team", TEAM, ""),
        ("git rebase --abort", TEAM, ""),
        ("! git rebase team", TEAM, ""),
        (f"{RESOLVE}; git rebase --continue", "NOTES.md", ""),
    ],
    "cherry-pick conflicts": [
        CLASH,
        ("! git cherry-pick team", TEAM, ""),
        ("git checkout --theirs NOTES.md; git add -u", "NOTES.md", ""),
        ("git cherry-pick --abort", TEAM, ""),
    ],
    "one conflict after another": [
        f"{CLASH}; sed -i 's/clash 1/again 1/' NOTES.md; git commit -qam again; ! git rebase team",
        (f"{RESOLVE}; ! git rebase --continue", "NOTES.md", ""),
    ],
    "merged and resolved": [CLASH, (f"! git merge team; {RESOLVE}; git commit -q", TEAM, "")],
    "rebased and resolved": [CLASH, (f"! git rebase team; {RESOLVE}; git rebase --continue", TEAM, "")],
    "edit, merge refused": [
        f"{CLASH}; ! git rebase side~ --exec false",
        (f"{EDIT}; ! git merge team", "", "settings.json"),
    ],
    "stashes": [
        (f"{EDIT}; git stash -q; git stash pop", "", "settings.json"),
        ("git stash -q", "settings.json", ""),
        ("git stash apply", "settings.json", ""),
        ("git reset -q --hard", "", "settings.json"),
        ("git checkout stash -- settings.json", "", "settings.json"),
        ("git reset -q --hard", "", "settings.json"),
        ("git stash pop", "settings.json", ""),
        (f"{NOTE}; git stash -q; git stash apply", "", "NOTES.md"),
    ],
    "untracked files": [
        "seq 9 > new.md",
        ("git stash -qu", "evoundo.toml new.md", ""),
        ("seq 8 > new.md", "", "new.md"),
        ("rm new.md", "", "new.md"),
        ("git stash apply", "evoundo.toml new.md", ""),
    ],
    "--keep-index": [
        f"{NOTE}; git add -u; echo more >> NOTES.md",
        ("git stash -qk", "NOTES.md", ""),
        (f"{EDIT}; git add -u; git stash -qk", "", "settings.json"),
    ],
    "pop elsewhere": [f"{NOTE}; git stash -q; git switch -q team", ("git stash pop", "NOTES.md", "")],
    "pop conflict": [
        f"{NOTE_1}; git stash -q; {CLASH}",
        ("! git stash pop", "NOTES.md", ""),
        (RESOLVE, "NOTES.md", ""),
    ],
    "edit, pop conflict": [
        (f"{NOTE_1}; {EDIT}; git stash; {CLASH}; ! git stash pop", "NOTES.md", "NOTES.md settings.json")
    ],
    "stash, pull, pop": [NOTE, ("git stash -q; git pull -q . team; git stash pop", TEAM, "")],
    "stash, pull, conflict": [NOTE_1, ("git stash; git merge team; ! git stash pop", TEAM, "")],
    "autostash": [f"git switch -q side; {NOTE}", ("git rebase -q --autostash team", TEAM, "")],
    "soft reset": ["git switch -q team", (f"git reset -q --soft main; {LIKE_MAIN}", "", "settings.json")],
    "mixed resets": [
        "git switch -q team",
        (f"git reset -q main; {LIKE_MAIN}", "", "settings.json"),
        ("git reset -q @{1}; sleep 0.02; git restore settings.json", "", "settings.json"),
    ],
    "edits": [
        ("git format-patch -1 --stdout side | git am -q", "", "NOTES.md"),
        (f"{EDIT}; git commit -qam edit", "", "settings.json"),
        (f"{NOTE}; git commit -qa --amend", "", "NOTES.md"),
        ("git checkout -q --orphan x; git checkout team -- settings.json", "", "settings.json"),
    ],
    "edit, checkout": [(f"{EDIT}; git switch -q side", "NOTES.md", "settings.json")],
    "edit on a branch, merge": [
        (
            f"git switch -qc x; {EDIT}; git commit -qam x; git switch -q side; git merge -q x",
            "NOTES.md",
            "settings.json",
        )
    ],
    "other trees": [
        ("git worktree add -q tree side", "tree", ""),
        ("git -C tree reset -q --hard main", "tree", ""),
        ("git worktree remove tree", "tree", ""),
        ("git switch -q --orphan x", "NOTES.md old settings.json", ""),
        ("git clone -q --template= -b main . copy", "", "copy"),
    ],
}


@pytest.mark.parametrize("story", STORIES.values(), ids=STORIES)
@pytest.mark.long
def test_git_is_the_actor_of_what_it_brought_and_of_nothing_else(project, story):
    earlier, *steps = story if isinstance(story[0], str) else ["", *story]
    project.start(then=earlier)
    for call, gits, others in steps:
        assert project.changes(call) == {who: files for who, files in (("git", gits), (None, others)) if files}, call


@pytest.mark.parametrize(
    "call",
    [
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


def test_a_stash_and_its_pop_are_named_apart(project):
    project.start(then=NOTE)
    project.changes("git stash -q")
    project.changes("git stash pop")
    assert [entry.message for entry in project.api.log()[-2:]] == ["git stash", "git stash pop"]


LAYOUTS = {
    "subfolder": ("git init -q --template= -b main ..", ""),
    "sha256": ("git init -q --template= -b main --object-format=sha256", ""),
    "separate folder": ("git init -q --template= -b main --separate-git-dir ../elsewhere/repo", ""),
    "autocrlf": ("git init -q --template= -b main", "git config core.autocrlf true; rm NOTES.md; git checkout ."),
    "no reflog": (
        "git init -q --template= -b main; git config core.logAllRefUpdates false",
        "",
    ),
}


@pytest.mark.parametrize(("init", "then"), LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.long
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
    init = "git init -q --template= -b main; echo 'NOTES.md filter=rot' > .gitattributes"
    init += "".join(f"; git config filter.rot.{way} 'tr a-z n-za-m'" for way in ("clean", "smudge"))
    assert project.start(init).changes("git switch -q team") == {"git": TEAM}


@pytest.mark.parametrize("ignore", ["[]", '["/work/.git/"]'])
def test_a_repository_inside_the_harness(project, ignore):
    project.start(then="git clone -q --template= . work", policy=f"[harness]\nignore = {ignore}\n")
    assert project.changes("cd work; git commit -q --allow-empty -m x; git status; git gc -q") == {}
    assert project.changes("cd work; git checkout -q origin/side") == {"git": "work"}


def test_an_attached_folder_in_a_repository(project):
    project.start(then="git clone -q --template= . ../shared", policy='[[attach]]\nname = "s"\npath = "../shared"\n')
    assert project.changes("cd ../shared; git switch -q side") == {"git": "@s"}


def test_a_file_and_a_folder_trade_places(project):
    project.start(then="git switch -qc flat; rm -r old NOTES.md; echo a > old; mkdir NOTES.md; ln -s x NOTES.md/a")
    project.changes("git add old NOTES.md; git commit -qm flat")
    for branch in ("main", "flat"):
        assert project.changes(f"git switch -q {branch}") == {"git": "NOTES.md old"}


@pytest.mark.parametrize("damage", ["rm -f .git/objects/pack/*", "echo junk | tee .git/HEAD .git/index .git/logs/HEAD"])
def test_a_damaged_repository_vouches_for_nothing(project, damage):
    assert project.start().changes(f"git switch -q team; {damage}") == {None: TEAM}
