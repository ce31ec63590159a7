import json
import os
import pty
import shlex
import signal
import socket
import subprocess
from functools import partial

import pytest
from driver import EVOUNDO, FEW_STATES, probe, python
from sandboxes import ON_THIS_MACHINE, untouched_socket

from evoundo import Guard
from evoundo.guard.harness import OpenHarness
from evoundo.guard.wrap_start import written_live


def wrap(harness, agent, *flags):
    done = harness.cli("wrap", "--json", *flags, "--", agent)
    return done.returncode, json.loads(done.stdout.splitlines()[-1])["verdicts"]


def test_independent_changes_become_entries_that_are_undone_apart(harness):
    guard = harness.guard({"prompt.md": "Be kind.\n", "c.yaml": "x: 1\n"})
    status, verdicts = wrap(harness, "echo 'Be quick.' >> prompt.md; echo 'y: 2' >> c.yaml")
    assert (status, len(verdicts)) == (0, 2)
    guard.undo(next(v["id"] for v in verdicts if v["effects"][0]["address"] == "c.yaml#/y"))
    assert (harness.read("c.yaml"), harness.read("prompt.md")) == ("x: 1\n", "Be kind.\nBe quick.\n")


def test_changes_that_a_check_ties_together_stay_one_entry(harness):
    harness.guard({"a.txt": "1\n", "b.txt": "1\n"}, FEW_STATES + probe("cmp a.txt b.txt"))
    status, verdicts = wrap(harness, "echo 2 | tee a.txt b.txt")
    assert (status, len(verdicts)) == (0, 1)


def test_a_run_that_changes_nothing_leaves_no_entry(harness):
    guard = harness.guard({"a.md": "one\n"})
    assert (wrap(harness, "cat a.md")[0], guard.log()) == (0, [])


def test_a_refused_run_is_kept_and_its_logs_are_live(harness):
    guard = harness.guard({"a.md": "one\n", "logs/run": ""}, FEW_STATES + '[harness]\nignore = ["logs/"]\n')
    status, (verdict,) = wrap(harness, f"echo two >> a.md; echo ran >> logs/run; touch '{harness.outside}/x'; true")
    assert (status, harness.read("a.md"), harness.read("logs/run")) == (1, "one\n", "ran\n")
    guard.approve(verdict["id"], force=True)
    assert (harness.read("a.md"), list(harness.outside.iterdir())) == ("one\ntwo\n", [])


def test_all_hosts_are_let_through_and_listed(harness):
    harness.guard({"a.md": "one\n"})
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        status, (verdict,) = wrap(
            harness, python(f"import socket; socket.create_connection({(host, port)})"), "--all-hosts"
        )
    assert status == 0 and any(f"{host}:{port}" in text for text in verdict["not_checked"])


def test_an_interactive_agent_keeps_its_terminal(harness):
    harness.guard({"memory.md": ""})
    keyboard, terminal = pty.openpty()
    agent = 'test -t 0 && test -t 1 && read -r fact && echo "- $fact" >> memory.md'
    command = [*EVOUNDO, "-C", harness.root, "wrap", "--", agent]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal, start_new_session=True) as process:
        os.write(keyboard, b"likes maps\n")
        assert process.wait(60) == 0
    os.close(keyboard)
    os.close(terminal)
    assert harness.read("memory.md") == "- likes maps\n"


@pytest.mark.parametrize("ending", ["exit 4", "kill -INT $$"])
def test_the_work_of_an_agent_that_ends_badly_is_saved_and_says_how_to_keep_it(harness, ending):
    guard = harness.guard({"a.md": "one\n"})
    done = harness.cli("wrap", "--", f"echo two >> a.md; {ending}")
    (entry,) = guard.log()
    assert done.returncode == 1 and f"To keep them:  evoundo approve {entry.id} --force" in done.stderr
    assert harness.cli("gc").returncode == 0
    guard.approve(entry.id, force=True)
    assert harness.read("a.md") == "one\ntwo\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_during_the_verification_does_not_lose_the_run(harness, number):
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        check = python(f"import socket; socket.create_connection({(host, port)}).recv(1)")
        guard = harness.guard({"a.md": "one\n"}, f'[sandbox]\nallow_hosts = ["{host}:{port}"]\n' + probe(check))
        command = [*EVOUNDO, "-C", harness.root, "wrap", "--", "echo two >> a.md"]
        interruptible = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        server.settimeout(120)
        with subprocess.Popen(command, preexec_fn=interruptible) as process, server.accept()[0]:
            process.send_signal(number)
            assert process.wait(60) == 1
    (entry,) = guard.log()
    assert (entry.verdict.recoverability, harness.read("a.md")) == ("unknown", "one\n")
    guard.approve(entry.id, force=True)
    assert harness.read("a.md") == "one\ntwo\n"


def test_the_entries_of_a_run_share_an_actor_and_a_session_and_differ_in_their_messages(harness):
    guard = harness.guard({"a.md": "one\n", "b.md": "one\n"})
    wrap(harness, "echo two | tee -a a.md b.md", "-m", "learn")
    assert "undo --session monday" in harness.cli("wrap", "--session", "monday", "--", "echo three >> a.md").stderr
    entries = {entry.message: (entry.actor, entry.session) for entry in guard.log()}
    assert entries.pop("wrap: echo three >> a.md") == ("echo", "monday")
    assert entries.keys() == {"learn (a.md)", "learn (b.md)"}
    ((actor, session),) = set(entries.values())
    assert actor == "echo" and session.startswith("wrap-")


@pytest.mark.parametrize("backend", ON_THIS_MACHINE)
@pytest.mark.parametrize("project", ["elsewhere", "."], ids=["apart", "holding the harness"])
@pytest.mark.long
def test_the_project_is_written_live_and_the_harness_waits(harness, backend, project):
    guard = harness.guard({"c.yaml": "a: 1\n"}, f'[sandbox]\nbackend = "{backend}"\nhome_variable = "AGENT_HOME"\n')
    here = harness.root.parent
    done = harness.cli("wrap", "--project", project, "--", "pwd; echo x > app.py", cwd=here)
    assert (done.returncode, done.stdout, guard.log()) == (0, f"{here / project}\n", [])
    assert f"wrote {here / project}/app.py" in done.stderr
    done = harness.cli(
        "wrap", "--project", project, "--", 'echo y > app.py; echo "a: [" > "$AGENT_HOME/c.yaml"', cwd=here
    )
    assert (done.returncode, (here / project / "app.py").read_text(), harness.read("c.yaml")) == (1, "y\n", "a: 1\n")
    assert [finding.kind for finding in guard.log()[0].verdict.findings] == ["syntax"]


def test_a_project_inside_the_harness_is_judged_and_says_so(harness):
    guard = harness.guard({"work/a.md": "one\n"})
    done = harness.cli("wrap", "--project", "work", "--", "echo two >> a.md", cwd=harness.root)
    assert "wait for the verdict" in done.stderr and guard.log()[0].effects[0].address.startswith("work/a.md")
    done = harness.cli("wrap", "--project", "work", "--", "true", cwd=harness.outside)
    assert done.returncode == 2 and "'work' does not exist" in done.stderr


def test_a_worktree_can_commit(harness):
    harness.guard({})
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m"
    start = f"git init -q main && cd main && {commit} one && git worktree add -q ../tree"
    subprocess.run(start, shell=True, cwd=harness.outside, check=True)
    status, (verdict,) = wrap(harness, f"{commit} two", "--project", harness.outside / "tree")
    assert (status, {one["address"] for one in verdict["outside"]}) == (0, {f"{harness.outside}/main/.git"})


def test_a_submodule_can_commit_and_a_forged_git_file_opens_no_other_repository(harness):
    harness.guard({})
    commit = "git -c user.name=a -c user.email=a@example.invalid commit -q --allow-empty -m"
    start = f"git init -q lib && (cd lib && {commit} one && git worktree add -q ../tree) && git init -q main && cd main"
    subprocess.run(
        f"{start} && git -c protocol.file.allow=always submodule -q add ../lib",
        shell=True,
        cwd=harness.outside,
        check=True,
    )
    assert wrap(harness, f"{commit} two", "--project", harness.outside / "main/lib")[0] == 0
    made_up = "mkdir g; echo 'ref: refs/heads/a' > g/HEAD; echo ../../lib/.git > g/commondir; echo ../.git > g/gitdir"
    for number, forge in enumerate(
        [
            "echo 'gitdir: ../lib/.git' > .git",
            "echo 'gitdir: ../lib/.git/worktrees/tree' > .git",
            "echo 'gitdir: ../main/.git/modules/lib' > .git",
            "ln -s ../lib/.git .git",
            f"{made_up}; echo 'gitdir: g' > .git",
        ]
    ):
        (project := harness.outside / str(number)).mkdir()
        subprocess.run(forge, shell=True, cwd=project, check=True)
        assert written_live(OpenHarness(harness.root), str(project)) == [str(project)], forge


def test_a_quiet_host_is_blocked_and_listed_and_another_is_an_escape(harness):
    with untouched_socket() as (host, port), untouched_socket() as other:
        harness.guard({}, f'[sandbox]\nquiet_hosts = ["{host}:{port}", "*.example.invalid"]\n')
        call = "import socket; socket.socket().connect_ex({})".format
        look_up = python("import socket; socket.getaddrinfo('news.example.invalid', 443)")
        status, (verdict,) = wrap(harness, f"{python(call((host, port)))}; {look_up}; echo a > a.md")
        assert (status, verdict["outside"]) == (0, [])
        assert any(f"{host}:{port}, news.example.invalid" in note for note in verdict["not_checked"])
        assert wrap(harness, python(call(other)))[0] == 1


def test_an_allowed_folder_that_is_gone_blocks_only_a_write_to_it(harness):
    guard = harness.guard({}, FEW_STATES + '[sandbox]\nallow_writes = ["../elsewhere/gone"]\n')
    assert guard.propose(run="echo a > a.md").decision == "accepted"
    assert "does not exist" in guard.propose(run="mkdir ../elsewhere/gone").findings[0].message


@pytest.mark.parametrize(
    ("backend", "agent", "is_told"),
    [("copy", "codex exec go", True), ("copy", "codex -s danger-full-access", False), ("copy", "echo codex", False)],
)
def test_codex_is_told_beforehand_where_its_own_sandbox_cannot_start(harness, monkeypatch, backend, agent, is_told):
    (harness.outside / "codex").write_text("#!/bin/sh\necho started >&2\n")
    (harness.outside / "codex").chmod(0o755)
    monkeypatch.setenv("PATH", f"{harness.outside}:{os.environ['PATH']}")
    harness.guard({}, f'[sandbox]\nbackend = "{backend}"\n')
    told = harness.cli("wrap", "--", agent).stderr.partition("started")[0]
    assert ("own sandbox cannot start" in told, "cannot reach a model" in told) == (is_told, agent != "echo codex")


@pytest.mark.parametrize("ending", ["true", "false"])
def test_an_agents_own_folders_logs_and_counters_are_kept_without_an_entry(harness, ending):
    policy = '[harness]\nignore = ["*.log", "state.json#/starts"]\n'
    guard = harness.guard({"state.json": '{"starts": 1}'}, policy)
    start = """mkdir -m 700 chats; mkdir chats/memory; echo hi > chats/1.log; echo '{"starts": 2}' > state.json"""
    wrap(harness, f"{start}; {ending}")
    assert (harness.read("chats/1.log"), json.loads(harness.read("state.json"))) == ("hi\n", {"starts": 2})
    assert (harness.root / "chats/memory").is_dir() and (harness.root / "chats").stat().st_mode & 0o777 == 0o700
    assert [(entry.decision, entry.effects) for entry in guard.log()] == [("rejected", ())] * (ending == "false")


def test_a_held_change_to_a_new_state_file_is_approved_beside_the_agents_own_keys(harness):
    policy = '[harness]\nreview = ["@state#/servers"]\n[[attach]]\nname = "state"\npath = "../elsewhere/state.json"\n'
    guard = harness.guard({}, FEW_STATES + policy + 'only = ["/servers"]\n')
    state = harness.outside / "state.json"
    _, (verdict,) = wrap(harness, """echo '{"starts": 1, "servers": {"a": 1}}' > ../elsewhere/state.json""")
    assert (verdict["decision"], json.loads(state.read_text())) == ("held", {"starts": 1, "servers": {}})
    guard.approve(verdict["id"])
    assert json.loads(state.read_text()) == {"starts": 1, "servers": {"a": 1}} and len(guard.log()) <= 2


@pytest.mark.long
def test_in_a_guarded_project_the_agent_writes_its_own_home_live(harness, monkeypatch):
    monkeypatch.setenv("HOME", str(harness.outside))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    guard, home = harness.guard({"CLAUDE.md": "Hi.\n"}, 'preset = "claude-code-project"\n'), harness.outside / ".claude"
    assert wrap(harness, "echo a >> ~/.claude/history.jsonl; echo {} > ~/.claude.json")[0] == 0 and guard.log() == []
    _, (verdict,) = wrap(harness, """echo '{"mcpServers": {"a": {"command": "true"}}}' > ~/.claude.json""")
    assert verdict["decision"] == "held" and "command" not in (harness.outside / ".claude.json").read_text()
    _, (verdict,) = wrap(harness, "mkdir -p ~/.claude/projects/a/memory; echo a > ~/.claude/projects/a/memory/a.md")
    assert verdict["outside"] == [{"kind": "write", "address": f"{home}/projects/a/memory/a.md"}]
    (home / ".evoundo").mkdir()
    assert f"-C {home} wrap --project" in harness.cli("wrap", "--", "true").stderr


@pytest.mark.parametrize("backend", ON_THIS_MACHINE)
@pytest.mark.long
def test_in_a_guarded_project_the_settings_and_skills_in_the_agents_home_are_read_only(harness, monkeypatch, backend):
    monkeypatch.setenv("CODEX_HOME", str(home := harness.outside / "[home]"))
    kept = [f"{home}/{name}" for name in ("AGENTS.md", "config.toml", "skills/a/SKILL.md")]
    harness.guard(dict.fromkeys(kept, "old"), f'preset = "codex-project"\n[sandbox]\nbackend = "{backend}"\n')
    done = harness.cli("wrap", "--", 'cd "$CODEX_HOME"; echo > config.toml; mkdir skills/.system')
    assert done.returncode == 0 and "read-only" in done.stderr and f"own doing: {home}/config.toml" in done.stderr
    tries = "rm AGENTS.md; mv skills old; echo > skills/a/SKILL.md; echo {} > new; mv new hooks.json; true"
    status, (verdict,) = wrap(harness, f'cd "$CODEX_HOME"; {tries}')
    assert {one["address"] for one in verdict["findings"]} == {kept[0], kept[2], f"{home}/hooks.json"}
    assert (status, [*map(harness.read, kept)], (home / "hooks.json").exists()) == (1, ["old"] * 3, False)


@pytest.mark.parametrize("backend", ON_THIS_MACHINE)
def test_no_hook_stands_in_a_wrapped_agents_way(harness, backend):
    harness.guard({}, f'[sandbox]\nbackend = "{backend}"\n')
    Guard.init(harness.outside)
    event = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "ls"}, "tool_use_id": "1"}
    send = f"echo {shlex.quote(json.dumps(event | {'cwd': str(harness.outside)}))}"
    hooks = (shlex.join([*EVOUNDO, "-C", str(root), "hook", "claude-code"]) for root in (harness.root, harness.outside))
    done = harness.cli("wrap", "--project", harness.outside, "--", " && ".join(f"{send} | {hook}" for hook in hooks))
    assert (done.returncode, done.stdout) == (0, "") and "is guarded too" in done.stderr


def test_ignored_keys_that_came_with_a_change_may_be_rewritten_before_the_next_scan(harness):
    policy = FEW_STATES + '[harness]\nignore = ["state.json#/starts"]\n'
    guard = harness.guard({"a.md": "one\n", "state.json": '{"starts": 1}'}, policy)
    assert wrap(harness, """echo two >> a.md; echo '{"starts": 2}' > state.json""")[0] == 0
    harness.write({"state.json": '{"starts": 3}'})
    assert len(guard.log()) == 1
