"""`status`: the watcher, what waits, what was taken back, and the checks."""

import json
import socket
from dataclasses import replace
from select import select

import pytest
from driver import FEW_STATES, probe, python

from evoundo.guard import present_checks
from evoundo.guard.full import FullGuard
from evoundo.guard.overview import keep_status_quick
from evoundo.guard.watchers import watching
from evoundo.model.change import Change
from evoundo.model.entry import Entry, timestamp
from evoundo.store import Stored, summary
from evoundo.verify.runner import Runner


def status(harness, **options):
    return FullGuard(harness.root).status(**options)


def journal(harness, entries):
    opened = FullGuard(harness.root).opened()
    with opened.live.locked(opened.scope) as scan:
        opened.commit(scan, [Stored(entry, Change(scan.state, scan.state)) for entry in entries])


def entry(id, decision="accepted", **fields):
    return replace(Entry(id, "mutation", timestamp(), decision), **fields)


def test_status_says_which_watcher_is_alive(harness):
    harness.guard({"SOUL.md": "x\n"})
    for mode in "watch", "enforce":
        with watching(harness.root / ".evoundo", mode):
            found = status(harness).to_json()
        assert (found["watching"], found["enforcing"], found["watcher"]["mode"]) == (True, mode == "enforce", mode)
    found = status(harness).to_json()
    assert (found["watching"], found["watcher"], found["enforcer_down"]) == (False, None, False)


def test_status_reads_only_the_new_end_of_a_long_journal(harness, monkeypatch):
    guard = harness.guard({".env": "PIN=zebra-9-quartz\n"})
    harness.write({".env": "PIN=other-8-value\n"})
    by_guard = {"kind": "undo", "actor": "evoundo"}
    old = [entry("h1", "held"), entry("h2", "held"), entry("u1", time="2020-01-01T00:00:00Z", **by_guard)]
    journal(harness, [*old, entry("u2", **by_guard), entry("u3", kind="undo"), *(entry(f"m{n}") for n in range(600))])
    keep_status_quick(FullGuard(harness.root).opened())

    journal(harness, [entry("a1", resolves="h1"), entry("h3", "held", message="it was zebra-9-quartz")])
    read, commit_at = [], summary.commit_at
    monkeypatch.setattr(summary, "commit_at", lambda store, id: read.append(id) or commit_at(store, id))
    found = status(harness)
    assert (found.entries, found.waiting, [one.id for one in found.taken_back]) == (608, ("h2", "h3"), ["u2"])
    assert found.latest[-1].message == found.held[-1].message == "it was [masked]" and len(read) < 210

    (harness.root / ".evoundo/summary").write_text("[1,")
    assert status(harness) == found
    FullGuard(harness.root).forget("h2", lambda _: True)  # which rewrites the journal
    assert (status(harness).entries, status(harness).waiting) == (len(guard.log()), ("h3",))


def test_status_runs_the_checks_once_for_each_state(harness, monkeypatch):
    settings = '[[probes]]\nuse = "settings"\nargs = ["config.json"]\n'
    checks = probe("grep Ask SOUL.md || { cat .env; false; }", name="asks") + probe("false", "workload") + settings
    harness.guard({"SOUL.md": "Ask.\n", "config.json": "{}\n", ".env": "PIN=zebra-9-quartz\n"}, FEW_STATES + checks)
    assert [(one.name, one.result) for one in status(harness).checks] == [("asks", "passes"), ("settings", "passes")]
    with monkeypatch.context() as patch:
        patch.delattr(Runner, "probe")
        assert status(harness).checks[0].result == "passes"

    harness.write({"SOUL.md": "Do it.\n", "config.json": "{\n"})
    assert "The check 'asks' fails: PIN=[masked]" in harness.cli("status").stdout
    assert status(harness).to_json()["failing"] == ["asks", "settings"]


def test_a_failure_that_is_mended_where_no_scan_looks_is_gone_at_once(harness):
    harness.guard({}, '[harness]\nignore = ["token"]\n' + probe("test -f token"))
    assert status(harness).checks[0].result == "fails"
    harness.write({"token": "x"})
    assert status(harness).checks[0].result == "passes"


@pytest.mark.long
def test_a_hanging_check_leaves_the_rest_of_status(harness, monkeypatch):
    checks = probe("sleep 500", name="hangs") + probe("echo 'not checked: no agent here'", name="skips")
    harness.guard({}, "[verify]\ntimeout = 1.5\n" + checks)
    monkeypatch.setattr(present_checks, "_PATIENCE", 1)
    assert [one.result for one in status(harness).checks] == ["unknown", "unknown"]
    assert status(harness, recheck=True).checks[0].result == "fails"
    assert json.loads(harness.cli("status", "--json").stdout)["failing"] == ["hangs"]


def test_status_reaches_an_allowed_host_only_when_asked_to_recheck(harness):
    with socket.create_server(("127.0.0.1", 0)) as server:
        host, port = server.getsockname()
        check = probe(python(f"import socket; socket.create_connection({(host, port)})"))
        harness.guard({}, f'[sandbox]\nallow_hosts = ["{host}:{port}"]\n' + check)
        assert "needs an allowance" in status(harness).checks[0].detail and not select([server], [], [], 0)[0]
        assert status(harness, recheck=True).checks[0].result == "passes"
