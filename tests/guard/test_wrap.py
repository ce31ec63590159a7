import json
import os
import pty
import signal
import socket
import subprocess
from functools import partial

import pytest
from driver import EVOUNDO, FEW_STATES, probe, python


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
