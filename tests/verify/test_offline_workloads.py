import json
import socket
import sys

import pytest

from evoundo.model.errors import InputError
from evoundo.model.policy import parse_policy

WRITE, RECALL = 'echo note >> "$(cat place)"', 'grep -q note "$(cat place)"'


def policy(run=WRITE, recall=RECALL, more=""):
    probe = f'role = "workload"\noffline = true\nrun = {json.dumps(run)}\nrecall = {json.dumps(recall)}'
    return f"verify.states = 1\n{more}\n[[probes]]\n{probe}\n"


def test_only_its_recall_judges(harness):
    verdict = harness.guard({"place": "a", "a": ""}, policy(f"{WRITE}; cat place >> seen")).propose(
        after={"place": "b"}
    )
    assert (verdict.recoverability, [finding.address for finding in verdict.findings]) == ("irreversible", ["b"])


@pytest.mark.parametrize(
    ("run", "recall", "why"),
    [
        (f"grep -q a place && {WRITE}", RECALL, "with the change it exited with status 1"),
        (WRITE, "grep -q a place", "with the change its recall exited with status 1"),
    ],
)
def test_it_is_left_out_where_it_fails(harness, run, recall, why):
    verdict = harness.guard({"place": "a", "a": ""}, policy(run, recall)).propose(after={"place": "b"})
    assert verdict.decision == "accepted" and why in " ".join(verdict.not_checked)


def test_it_reaches_no_allowed_host(harness):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        host, port = server.getsockname()
        call = f'{sys.executable} -S -c \'import socket; socket.create_connection(("{host}", {port})).send(b"a")\''
        guard = harness.guard(
            {"place": "a"}, policy(f"{call}; {WRITE}", more=f'sandbox.allow_hosts = ["{host}:{port}"]')
        )
        verdict = guard.propose(after={"place": "b"})
        with pytest.raises(BlockingIOError):
            server.accept()
    assert verdict.decision == "accepted" and f"it needs {host}:{port}" in " ".join(verdict.not_checked)


def test_it_needs_a_recall():
    with pytest.raises(InputError, match="is offline, and has no recall"):
        parse_policy('[[probes]]\nrole = "workload"\noffline = true\nrun = "true"')


@pytest.mark.parametrize(
    ("preset", "file", "setting", "other"),
    [
        ("hermes", "config.yaml", {"memory": {"provider": "holographic"}}, {"memory": {"nudge_interval": 3}}),
        (
            "openclaw",
            "openclaw.json",
            {"agents": {"defaults": {"workspace": "a"}}},
            {"agents": {"defaults": {"name": "a"}}},
        ),
    ],
)
def test_a_preset_tries_its_agent_only_for_a_memory_setting(harness, monkeypatch, preset, file, setting, other):
    monkeypatch.setenv("PATH", "/usr/bin:/bin")
    guard = harness.guard({file: "{}"}, f'preset = "{preset}"\nverify.states = 1\n')
    verdict = guard.propose(after={file: json.dumps(setting)})
    assert verdict.decision == "held" and f"'{preset} memory' was left out" in " ".join(verdict.not_checked)
    assert f"{preset} memory" not in " ".join(guard.propose(after={file: json.dumps(other)}, dry_run=True).not_checked)
    off = parse_policy(f'preset = "{preset}"\n[[probes]]\nname = "{preset} memory"\noff = true')
    assert not any(probe.role == "workload" for probe in off.probes)
