import re
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from evoundo.audit.readers.foreign.calls import LOOKS, UnknownCause
from evoundo.audit.readers.foreign.shell import programs
from evoundo.audit.readers.foreign.shell.call import shell_call, with_output

# For each outcome, one command a line.
COMMANDS = {
    "": r"""
ss -ltnp; hostname -I; mount; date -u +%F; journalctl -u a -n 5 --no-pager; ip -br addr; sysctl -n hw.ncpu
systemctl --user status a; systemctl is-active a; launchctl list; crontab -l; pm2 logs a; kill -0 1; tmux ls
defaults read a; /usr/bin/plutil -p a; networksetup -getdnsservers Wi-Fi; textutil -convert txt -stdout a
git -C r config --show-origin --get-all a.b; git config user.name; git branch -vv; git tag -l 'v*'; git remote -v
git branch --contains a; git stash list; git reflog -5; git add -n .; git push --dry-run origin; git commit --help
gh pr view 1; gh auth status; gh api repos/a/b; gh api graphql -f query='{a}'; gh run list -R a/b
docker compose -f a.yml logs; docker image ls; docker exec -it a ls /; docker-compose ps; kubectl -n a get pods
npm -v; npm ls -g; npm audit; pip3 show a; python3 -m pip list; brew list; apt list; dpkg -l; uv pip list; node -v
ruff check .; uv run --with a mypy .; npx -y eslint@9 src; npx tsc --noEmit; poetry run black --check .; bash -n a
bun tsc --noEmit; pnpm exec prettier --check .; .venv/bin/python -m py_compile a.py; node --check a.js
sqlite3 -json a.db "select 'delete from'; pragma table_info(a)"; sqlite3 a.db .tables; psql -U u -c '\dt'
echo 'select 1;' | sqlite3 a.db; mysql -u a -psecret -e 'show tables'; redis-cli -p 1 get a
hermes cron list; hermes doctor; openclaw gateway status; openclaw config get a; claude mcp list; codex --version
source .venv/bin/activate && export A=$(pwd); wsl -d Ubuntu ls; git.exe status; sudo -n lsof -i; nvm use 22
unzip -l a; gzip -dc a; tar -xOf a b; xxd a; pdftotext a -; python -m json.tool a; openssl x509 -noout -in a
awk '{printf "%s | %s > \n", $1, $2}' a; awk '/a|b/ {print}' a; sed -n '/w x/,+2{s/e /w/p}' a; ls 2>nul
watch -n 1 'ls | wc'; ssh -T git@host.test; sshpass -p a ssh box ls; gog auth add --help; [[ a > b && -f c ]]
eval "$(brew shellenv)"; chown --help; xxd -len 16 a; echo "$@"; source /opt/ros/jazzy/setup.bash
rtk proxy head a; rtk git status; ip -brief addr; rostopic list; open http://localhost:80
ls **/*(.); echo $((1 > 2)); a=(1 2); while read -r a; do echo "${a%.*}"; done < <(ls); case a in (a|b) ls;; esac
""",
    UnknownCause.PROGRAM: r"""
./deploy.sh --help
python a.py --help
python -m src.cli --help
bin/ls
bin/deploy --help
yarn deploy --help
python -m test
python -m own --help
node check
hermes -z status
export $(./a)
case a in $(./a)) ;; esac
/home/me/project/bin/test
npm run release -- --dry-run
uv run a.py --dry-run
kubectl exec a -- b --dry-run
source setup.sh
date -s tomorrow
history -c
hostname new
rg --pre ./a b
fd -x rm
base64 -i a -o b
yq -s .a b
ruff check --fix
ruff format
black .
prettier -w .
eslint --fix .
git config user.name a
git grep -Ovim a
git apply --stat --apply a
git checkout src
git merge --abort
git branch -M main
openssl rand -out a 8
hermes doctor --fix
hermes chat list
openclaw doctor
openclaw config set a b
claude -p list
docker exec a touch b
ssh box git commit
env -S 'rm a'
time -p a
/usr/bin/time -o a ls
api() { curl -s "$@"; }; api -X DELETE https://api.test/a
a=(-delete); find . "${a[@]}"
if true; then O="-X DELETE"; fi; curl $O https://api.test/a
test -f a && RUN=echo; $RUN rm a
rsync $ARGS
git tag -af v1 -m a
git branch -df a
git fetch origin +main:main
source scripts/activate.sh
wp option update version 2
xattr -dv com.apple.quarantine a
pandoc -d a.yaml
ssh -O exit host
ssh box curl -c /tmp/a localhost
""",
    UnknownCause.CODE: r"""
awk '{print "a;b" > "c"}' a
awk '{print | "sh"}' a
sed 's|a|b|w c' a
sed 's/a/b/e' a
sqlite3 a.db 'insert into a select 1'
sqlite3 a.db "select writefile('a', 'b')"
sqlite3 a.db 'pragma user_version = 2'
sqlite3 a.db '.backup b'
sqlite3 a.db < a.sql
psql -c 'select drop_chunks(1)'
awk --file a.awk b
awk "$PROGRAM" a
psql -c 'select a into b from c'
""",
    UnknownCause.TESTS: r"""
uv run pytest -q
npm run test:unit
make
cargo build
python3 -m unittest
npx tsc
npm pack --dry-run
rtk test make
pdm run test
""",
    UnknownCause.INSTALL: r"""
pip install a
sudo apt-get -y install a
npm ci
npm --loglevel info install a
npm audit fix
uv sync
python -m venv a
""",
    UnknownCause.PROCESS: r"""
systemctl restart a
kill 1
pkill -l a
docker -l info rm a
ss -K
docker rm logs
docker run ls
openclaw gateway restart
""",
    UnknownCause.REQUEST: r"""
curl -d a https://api.test/v1/search
curl --json '{"query": "{a}"}' https://api.test/graphql
curl -d a https://api.test/v1/chat/completions
curl -X DELETE http://localhost:8000/a
curl -d a "$URL"
curl -d a https://api.test/auth/v3/access_token/internal
curl https://api.test/bot1/sendMessage?text=a
gh api graphql -F query=@a
echo > /dev/tcp/127.0.0.1/80
curl --unix-socket a -X POST http://docker/a
curl -d grant_type=a https://api.test/connect
""",
    "remote": r"""
curl --json '{"query": "mutation {a}"}' https://api.test/graphql
curl -X DELETE https://api.test/search
curl -d a https://localhost.test/a
git push -o 'a --dry-run'
npm publish --tag 'a --dry-run'
gh api repos/a/b/issues -ftitle=a
gh issue close 1
gcloud compute instances delete list
openclaw message send -t a -m b
""",
    "reversible": r"""
git add -A
git commit -m 'push and reset --hard'
git restore --staged a
git checkout -b topic
git switch main
git stash -u
git branch -D a
git tag v1
git fetch
git init
git rm a
git mv a b
rmdir a
trash a
gunzip a.gz
hermes cron create 1h a
""",
    "discard": r"""
git rm -f a
git switch -fc a
git mv -fv a b
git restore --staged -qW .
git restore -SW .
crontab -r
docker exec a rm b
sqlite3 a 'drop table b'
""",
    "delete": r"""
rm a --help
rm nul
bash -norc -c 'rm a'
[[ a =~ (#a) ]]; rm b
trap 'rm a' EXIT
watch 'rm a'
ls | xargs -i rm {}
f() { rm a; }
cat <<E\n`rm a`\nE
""",
    "move": "mv a /dev/null",
    "write": "xxd -r a b\ncurl -o a b -o - c\ncurl -O a.test/b\nwget -o a -O- b\ntar czf a b\nshuf -o a",
}


def outcomes(call):
    return {act.note if act.verb == "run" else act.verb for act in call.acts if act.verb not in LOOKS}


@pytest.mark.parametrize("outcome", COMMANDS)
def test_each_command_has_its_outcome(outcome):
    commands = [line.replace("\\n", "\n") if "<<" in line else line for line in COMMANDS[outcome].strip().split("\n")]
    found = {command: outcomes(shell_call("id", "line 1", command)) for command in commands}
    assert {command: one for command, one in found.items() if one != {outcome} - {""}} == {}


def test_the_table_is_sound():
    entries = tomllib.loads(Path(programs.__file__).with_suffix(".toml").read_text())["programs"]
    names = [name for entry in entries for name in entry["names"].split()]
    assert len(names) == len(set(names))
    for entry in entries:
        for outcome, pattern, *note in [*entry.get("rules", ()), (entry.get("else", "program"), "")]:
            re.compile(pattern)
            assert outcome in ("read", "remote", "discard") or outcome.upper() in UnknownCause.__members__ or note


@pytest.mark.parametrize(
    "command, title",
    [
        ("# tidy up\ncd a && ls && rm -r b 2>/dev/null", "rm -r b"),
        ("mkdir -p d && git add . && rm a", "rm a"),
        ("mkdir -p d && git add . && git commit -m a", "git add .; git commit -m a"),
        ("python3 - <<'PY'\nimport a\na.run()\nPY", "python3 -: a.run()"),
        ("unlock --raw <<< 'a password'", "unlock --raw"),
        ("unlock <<E\na password\nE", "unlock"),
        ("deploy " + "k" * 200, "deploy …"),
        ("cd d; cat <<'E' > a.md\ntext\nE", "cat > d/a.md"),
        ("apply_patch <<'PATCH'\n*** Begin Patch\n*** Delete File: a\n*** End Patch\nPATCH", "apply_patch a"),
        ("for f in a b; do rm $f; done", "rm a; rm b"),
        ("TOKEN=a timeout 5 make \\\n  all | tail", "timeout 5 make all"),
    ],
)
def test_a_title_names_the_commands_that_change_something(command, title):
    assert shell_call("id", "line 1", command).title == title


@pytest.mark.parametrize(
    "command, output, left",
    [
        ("jq . a; pm2 restart a", "bash: line 1: pm2: command not found", set()),
        ("a; rm b", "zsh:1: command not found: a", {"delete"}),
        ("git add . && git push | tail", "Everything up-to-date", {"reversible"}),
        ("git push 2>&1 | tail", " ! [rejected] a -> a\nerror: failed to push some refs", set()),
        ("git push --all | tail", "   12ab..34cd  b -> b\nerror: failed to push some refs", {"remote"}),
        ("git push a; git push b", "Everything up-to-date", {"remote"}),
        ("curl -d a https://api.test | jq", "curl: (6) Could not resolve host", set()),
        ("git checkout topic", "Switched to branch 'topic'", {"reversible"}),
        ("git checkout 1.x", "Switched to branch '1.x'", {"reversible"}),
        ("pip install a", "Requirement already satisfied: a\n", set()),
        ("pip install a b", "Requirement already satisfied: a\nCollecting b", {UnknownCause.INSTALL}),
        ("pip install a b | head -1", "Requirement already satisfied: a\n", {UnknownCause.INSTALL}),
        ("rm a; echo 'b", "bash: -c: line 1: unexpected EOF while looking for matching", set()),
        ("rm a\necho 'b", "bash: -c: line 2: unexpected EOF while looking for matching", {"delete", UnknownCause.CODE}),
        ("git commit -qam a && git status", "nothing to commit, working tree clean", {"reversible"}),
        ("git commit -qam a | tail", "nothing to commit, working tree clean", set()),
        ("curl b.test; curl -d a https://api.test", "curl: (6) Could not resolve host", {"remote"}),
        ("a; tail old.log", "bash: a: command not found", {UnknownCause.PROGRAM}),
        ("a; pip install a; a", "bash: a: command not found", {UnknownCause.PROGRAM, UnknownCause.INSTALL}),
        ("rm a; mv b c; ls", "rm: cannot remove 'a': No such file or directory", {"move"}),
        ("rm a b; ls", "rm: a: No such file or directory", {"delete"}),
        ("rm a; rm -r a", "rm: a: No such file or directory", {"delete"}),
        ("rm a; rm a", "rm: a: No such file or directory", {"delete"}),
        ("pip install a || pip3 install a", "bash: pip: command not found", {UnknownCause.INSTALL}),
        ("python a.py || .venv/bin/python a.py", "bash: python: command not found", {UnknownCause.PROGRAM}),
        ("git branch -D a", "", {UnknownCause.PROGRAM}),
        ("git branch -D a b | tail -1", "Deleted branch b (was 1a2b3c4).", {UnknownCause.PROGRAM}),
        ("git branch -d a", "error: the branch 'a' is not fully merged", set()),
        ("git branch -d a b", "error: branch 'a' not found\nDeleted branch b (was 1a2b3c4).", {UnknownCause.PROGRAM}),
        ("git init; git remote add a b", "Reinitialized existing Git\nerror: remote a already exists.", set()),
        ('git add . && git commit -m "First commit"', "Author identity unknown", {"reversible"}),
        ("rm -f a; ls", "rm: cannot remove 'a': Operation not permitted", {UnknownCause.HALFWAY}),
        ("rm a || sudo rm a", "rm: cannot remove 'a': Permission denied", {"delete"}),
        ("curl -d a https://api.test", "404 page not found", {UnknownCause.HALFWAY}),
        ("curl -d a https://api.test", "HTTP: 404", {UnknownCause.HALFWAY}),
        ("curl -d a https://api.test", '{"message": "Bad credentials"}', {UnknownCause.HALFWAY}),
        ("curl -d a https://api.test", '{"id": 404, "status": "201"}', {"remote"}),
        ("gh repo create a || echo no", "GraphQL: Name already exists", {UnknownCause.HALFWAY}),
        ("curl -X DELETE https://api.test; curl https://api.test", "404 page not found", {"remote"}),
        ("for a in $(ls); do curl -d a=$a https://api.test; done", "404 page not found", {"remote"}),
        ("python3 -m pytest", "/usr/bin/python3: No module named pytest", set()),
        ("python3 a.py", "python3: can't open file '/w/a.py': [Errno 2] No such file or directory", set()),
        ("bash a.sh", "a.sh: line 2: b: No such file or directory", {UnknownCause.PROGRAM}),
        ("psql -f a", "sh: 1: psql: not found", set()),
        ("git checkout src", "Updated 1 path from the index", {UnknownCause.PROGRAM}),
    ],
)
def test_the_output_shows_what_did_not_happen(command, output, left):
    call = replace(shell_call("id", "line 1", command), ending="done", output=output)
    assert outcomes(with_output(call)) == left


@pytest.mark.parametrize(
    "command, ending, output, way_back",
    [
        ("git branch -D a", "done", "Deleted branch a (was 1a2b3c4).", "`git branch a 1a2b3c4`"),
        ("git -C r tag -d v1", "done", "Deleted tag 'v1' (was 1a2b3c4)", "`git tag v1 1a2b3c4`"),
        ("make && git commit -m a", "failed", "Error 1", "If `git commit` ran: take"),
        ("git commit -m a", "failed", "", "If `git commit` ran: take"),
    ],
)
def test_the_way_back_claims_what_the_output_shows(command, ending, output, way_back):
    act = with_output(replace(shell_call("id", "line 1", command), ending=ending, output=output)).acts[-1]
    assert act.is_done and way_back in act.note


def test_after_an_error_message_no_act_is_exact():
    call = replace(shell_call("id", "line 1", "echo a > d/b; ls"), ending="done")
    assert with_output(call).acts[0].new == "a\n"
    assert with_output(replace(call, output="bash: d/b: No such file or directory")).acts[0].new is None


@pytest.mark.parametrize(
    "command, output, is_done",
    [
        ("cd d && rm a && pytest", "1 failed", True),
        ("rm a && pytest", "rm: cannot remove 'a'", False),
        ("pytest && rm a", "1 failed", False),
        ("rm a 2>/dev/null && pytest", "1 failed", False),
        ("rm a && pytest", "execution error: no such folder", False),
    ],
)
def test_a_delete_counts_if_it_came_before_what_failed(command, output, is_done):
    call = with_output(replace(shell_call("id", "line 1", command), ending="failed", output=output))
    assert [act.is_done for act in call.acts if act.verb == "delete"] == [is_done]
