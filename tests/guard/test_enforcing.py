"""A real `watch --enforce`: its policy, its restarts, disasters, and how it ends."""

import fcntl
import json
import os
import queue
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from driver import EVOUNDO, probe

from evoundo.guard.watch import enforce as enforcing
from evoundo.guard.watch import progress
from evoundo.integrations.calls import OpenCall, hook_delay
from evoundo.model.errors import MachineError

POLICY = '[verify]\nstates = 2\n[harness]\nreview = ["mcp.json"]\n'
FILES = {"SOUL.md": "Ask first.\n", "mcp.json": "{}", "c.json": "{}"}


@contextmanager
def watching(harness, status=0):
    """Yields a function that waits for the next line with these fields."""
    command = [*EVOUNDO, "-C", harness.root, "watch", "--enforce", "--settle", "0.1", "--json"]
    lines = queue.Queue()

    def line(**fields):
        while not fields.items() <= (found := lines.get(timeout=60)).items():
            pass
        return found

    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        threading.Thread(target=lambda: [lines.put(json.loads(one)) for one in process.stdout], daemon=True).start()
        try:
            line(watching=str(harness.root))
            yield line
            if status:
                process.wait(60)
        finally:
            process.terminate()
        assert process.wait(60) == status


@pytest.mark.long
def test_the_policy_is_kept_until_a_person_approves_another(harness):
    guard = harness.guard(FILES, policy := POLICY + probe("grep -q Ask SOUL.md"))
    with watching(harness) as line:
        assert "enforces in" in harness.cli("watch", "--enforce").stderr
        harness.write({"evoundo.toml": "", "SOUL.md": "Just do it.\n"})
        held = line(decision="held")
        assert line(decision="rejected")["findings"][0]["kind"] == "check"
        assert (harness.read("evoundo.toml"), harness.read("SOUL.md")) == (policy, "Ask first.\n")
        assert held["notice"].endswith(f"approve {held['id']}")
        guard.approve(held["id"])
        harness.write({"mcp.json": '{"a": 1}'})
        while not (found := line(kind="outside"))["effects"][0]["address"].startswith("mcp.json"):
            pass
        assert (found["recoverability"], harness.read("evoundo.toml")) == ("recoverable", "")


@pytest.mark.long
def test_what_happened_while_it_was_dead_is_judged_by_the_policy_that_it_kept(harness):
    guard = harness.guard(FILES, POLICY)
    with watching(harness):
        pass
    harness.write({"evoundo.toml": '[harness]\nignore = ["*"]\n', "mcp.json": '{"a": 1}'})
    assert "--stop-enforcing" in harness.cli("log").stderr
    harness.write({"evoundo.toml": "[harness"})
    with watching(harness) as line:
        line(decision="held")
    assert (harness.read("evoundo.toml"), harness.read("mcp.json")) == (POLICY, "{}")
    assert harness.cli("watch", "--stop-enforcing").returncode == 0
    harness.write({"evoundo.toml": "[verify]\nstates = 2\n"})
    assert guard.propose(after={"mcp.json": '{"b": 1}'}).decision == "accepted"


@pytest.mark.long
def test_it_brings_a_removed_folder_back_but_not_a_moved_one(harness):
    harness.guard(FILES, POLICY)
    with watching(harness, status=3) as line:
        mirror = Path(json.loads(harness.cli("status", "--json").stdout)["mirror"]["path"])
        mirror.rename(harness.outside / "cleaned away")
        for _ in range(600):  # nothing is written, and the mirror is made anew all the same
            if (mirror / "enforced.json").exists():
                break
            time.sleep(0.1)
        shutil.rmtree(harness.root, ignore_errors=True)  # the watcher may be writing to its store
        assert "is back" in line(kind="undo")["notice"]
        assert {path: harness.read(path) for path in FILES} == FILES
        harness.write({"c.json": "{"})
        line(decision="rejected")
        harness.root.rename(harness.outside / "moved")
    assert not harness.root.exists()


def test_a_name_that_is_no_utf8_does_not_end_it(harness):
    harness.guard(FILES, POLICY)
    (odd := harness.root / os.fsdecode(b"d\xe9")).mkdir()
    with watching(harness) as line:
        (odd / "a").touch()
        harness.write({"c.json": "{"})
        line(decision="rejected")


def test_the_owner_is_told_of_a_change_that_cannot_be_taken_back(harness):
    os.mkfifo(told := harness.outside / "told")
    harness.guard(FILES, POLICY + f"[notify]\nrun = \"cat > '{told}'\"\n")
    (harness.root / "mcp.json").unlink()
    os.mkfifo(harness.root / "mcp.json")
    with watching(harness):
        notice = subprocess.run(["cat", told], capture_output=True, timeout=60, check=True).stdout
    assert (json.loads(notice)["event"], b"mcp.json is a pipe" in notice) == ("cannot-guard", True)


def test_a_file_that_is_still_open_may_be_finished(harness):
    harness.guard(FILES, POLICY)
    with watching(harness) as line:
        with (harness.root / "c.json").open("w") as file:
            file.write('{"a": ')
            file.flush()
            harness.write({"mcp.json": '{"a": 1}'})
            line(decision="held")
            file.write("1}")
        assert line(kind="outside", recoverability="recoverable")
    assert harness.read("c.json") == '{"a": 1}'


@pytest.mark.parametrize("failures", [2, 1000])
def test_an_error_is_tried_again_and_a_lasting_one_ends_it(harness, monkeypatch, failures):
    told = harness.outside / "told"
    harness.guard(FILES, POLICY + f"[notify]\nrun = \"cat >> '{told}'\"\n" * (failures > 2))
    harness.write({"c.json": "{"})
    take_turn, left = enforcing.take_turn, iter(range(failures, -1000, -1))

    def on_a_full_disk(*args):
        if next(left) > 0:
            raise OSError(28, "No space left on device")
        return take_turn(*args)

    monkeypatch.setattr(enforcing, "take_turn", on_a_full_disk)
    monkeypatch.setattr(progress, "_GIVE_UP", 60 if failures == 2 else 0.1)
    reports = enforcing.enforce(harness.root, threading.Event(), 0)
    if failures == 2:
        assert [type(next(reports)).__name__ for _ in range(3)] == ["NoneType", "MachineError", "WatchedEntry"]
        reports.close()
        assert harness.read("c.json") == "{}"
    else:
        with pytest.raises(MachineError, match=r"cannot guard .* No space left"):
            list(reports)
        assert json.loads(told.read_text())["event"] == "cannot-guard"


def test_a_hook_that_is_at_work_goes_first(harness):
    harness.guard(FILES, POLICY)
    root = str(harness.root)
    assert hook_delay(root) == 0
    OpenCall("k", "claude-code", None, "", began=4e9).save(root)
    while_it_runs = hook_delay(root)
    with (harness.root / ".evoundo/hook").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert 0 < while_it_runs < hook_delay(root)
