"""What a shell call does to git's own hooks and config."""

import subprocess

import pytest

LFS = (
    "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { echo >&2 \"\\n'git-lfs' was not found.\\n\"; exit 2; }\n"
    'git lfs pre-push "$@"\n'
)


def run(harness, script):
    return subprocess.run(script, shell=True, cwd=harness.root, check=True, capture_output=True, text=True).stdout


@pytest.fixture(autouse=True)
def repository(harness, session):
    run(harness, "git init -qb main; git add CLAUDE.md; git commit -qm a; git config core.hooksPath .git/hooks")
    run(
        harness,
        "echo lint > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; mkdir src/h; echo a > src/h/pre-push",
    )


def in_effect(harness):
    return run(
        harness,
        "git config -l --local | sort; find .git/hooks src/h ! -name '*.*' ! -type d -perm -400 -printf '%p %m %s\n'",
    )


@pytest.mark.parametrize(
    "command",
    [
        "echo x > .git/hooks/pre-push",
        "echo x >> .git/hooks/pre-commit",
        "chmod -x .git/hooks/pre-commit",
        "rm -r .git/hooks",
        "rm -r .git/hooks; ln -s ../src/h .git/hooks",
        "git config core.hooksPath src/h",
        "git config --unset core.hooksPath",
        "git config alias.st '!sh x'; git config include.path ../x",
        "printf '[CORE] fsMonitor = a \\\\\\n b\\n' >> .git/config",
        "git config url.https://secret@example.invalid/.insteadOf origin",
    ],
)
@pytest.mark.long
def test_what_makes_git_run_something_is_taken_back(harness, session, command):
    before = in_effect(harness)
    told = session.bash(command)
    assert "took back" in told and "secret@" not in told and in_effect(harness) == before
    assert session.bash(":") is None


def test_ordinary_git_is_left_alone(harness, session):
    harness.write({"src/lfs": LFS})
    for command in [
        "git config user.name me; git config pull.rebase true; git config alias.st status; git config core.pager cat",
        "git init -q --bare ~/up; git remote add origin ~/up; git push -qu origin main; git remote rename origin up",
        "cp src/lfs .git/hooks/pre-push; git config filter.lfs.clean 'git-lfs clean -- %f'; git init -q",
    ]:
        assert session.bash(command) is None
    assert "core.sshcommand" in session.bash("git config core.sshCommand x; git config user.name you")
    assert run(harness, "git config user.name") == "you\n" and harness.read(".git/hooks/pre-push") == LFS


def test_a_call_that_began_meanwhile_does_not_put_it_back(harness, session):
    first = session.begin("sh a.sh")
    harness.write({".git/hooks/pre-push": "x"})
    second = session.begin("make")
    assert "took back" in first() and second() is None
    assert harness.read(".git/hooks/pre-push.taken-back") == "x" and not (harness.root / ".git/hooks/pre-push").exists()
