import pytest

from evoundo.cli.main import COMMANDS
from evoundo.integrations.shell import FOR_AGENTS, why_refused, writes_nothing

DENIED = """\
evoundo approve k3f9
evoundo restore k3f9
evoundo ui
evoundo $VERB
uvx evoundo@latest approve k3f9
evoundo undo -- k3f9 --dry-run
evoundo undo k3f9 -C --dry-run
evoundo undo --since 2h
evoundo undo k3f9 --restore a.json --use b.md=mine --edit
evoundo undo k3f9 --use --dry-run
evoundo restore --at yesterday --yes
cd /; X=1 /opt/bin/evoundo -C '/a b' approve --force k3f9
python3 -m evoundo undo k3f9
.venv/bin/python -P -m evoundo gc
bash -lc "true && evoundo hook claude-code --uninstall"
echo $(uv run --with rich evoundo approve k3f9) # it's fine
pipx run --spec evoundo-guard evoundo forget a
sudo -u me timeout 5 evo""undo reject k3f9
evoundo review | cut -c1-8 | xargs -n1 evoundo approve
echo 'evoundo approve k3f9' | sh
for id in a b; do evoundo approve -- $id; done
python -c "from evoundo import Guard; Guard('.').approve('k3f9')"
python -c "import os, evoundo; evoundo.Guard('.').undo('k3f9')"
rm -rf .evoundo
cd src && rm -rf ../.e*
mv .evoundo old
echo > .evoundo/HEAD
find .evoundo -type f -delete
rmdir .evoundo/locks
sudo -u web-e -C 3 rm -rf .evoundo
rm() { command rm "$@"; }; rm -rf .evoundo
if a; then f() { rm -rf .evoundo; }; else f() { :; }; fi; f
for a in {1..40}; do for b in {1..40}; do for c in {1..40}; do :; done; done; done; rm -rf .evoundo
git clean -fdx
git -C . clean -fX
git stash --all"""
FINE = """\
evoundo log | grep approve
evoundo approve --help
evoundo approve k3f9 --force -h
evoundo undo k3f9 --cascade --dry-run
evoundo --version
evoundo propose -m undo -- true
git commit -m "Say how to run evoundo approve" evoundo.toml
grep -rn "evoundo gc" . | xargs -0 grep evoundo approve
grep -r "from evoundo import Guard; Guard().undo(" .
uv run pytest evoundo tests
pip install evoundo rich
cd evoundo && ls
cat .evoundo/HEAD; du -sh .evoundo; cp -r .evoundo /backup
echo {} > .claude/settings.json; rm evoundo.toml
echo .evoundo >> .gitignore
rm -rf build/* *.pyc *
git clean -fdx -e .evoundo
git clean -ndx
ssh box git clean -fdx; docker exec box evoundo gc
git clean -fdx build
git stash -u -m all"""
HEREDOCS = {"cat > a.md <<'E'\nevoundo approve ID\nE": False, "sh <<'E'\nevoundo approve ID\nE": True}


def test_commands_that_go_for_the_guard_are_told_from_ordinary_ones(tmp_path):
    expected = dict.fromkeys(DENIED.splitlines(), True) | dict.fromkeys(FINE.splitlines(), False) | HEREDOCS
    assert {command: bool(why_refused(command, str(tmp_path), str(tmp_path))) for command in expected} == expected


def test_no_command_that_answers_or_erases_is_open_to_an_agent():
    assert {"approve", "reject", "undo", "forget", "gc", "init", "hook", "watch"} <= set(COMMANDS) - FOR_AGENTS


@pytest.mark.parametrize(
    "is_inert, commands",
    [
        (True, ["sleep 60", "cd a && ls -l 2>/dev/null | head", "git status --short; cat a 2>&1"]),
        (False, ["ls > a", "echo $(make)", "cat <(make)", "ls\nmake", "ls & make", "git diff --output=a", "lsof"]),
        (False, ["echo >/dev/null.json", "echo `make`", "PATH=. ls", "git checkout a", "echo a >&1b"]),
    ],
)
def test_only_a_chain_of_readers_is_known_to_write_nothing(is_inert, commands):
    assert [command for command in commands if writes_nothing(command) != is_inert] == []
