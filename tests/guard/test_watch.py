import json
import queue
import subprocess
import threading
from itertools import islice

import pytest
from driver import EVOUNDO, FEW_STATES, probe

import evoundo
from evoundo.guard.harness import OpenHarness
from evoundo.guard.watch.follow import Watcher


@pytest.fixture
def next_line(harness):
    """Of a running `watch --undo-broken`, which must end cleanly on SIGTERM."""
    policy = FEW_STATES + '[harness]\nignore = ["*.log"]\n' + probe("! grep -q unsafe c.json")
    harness.guard({"c.json": '{"x": 1}'}, policy)
    command = [*EVOUNDO, "-C", harness.root, "watch", "--undo-broken", "--settle", "0.2", "--json"]
    lines = queue.Queue()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        threading.Thread(target=lambda: [lines.put(json.loads(line)) for line in process.stdout], daemon=True).start()
        try:
            assert lines.get(timeout=60) == {"watching": str(harness.root)}
            yield lambda: lines.get(timeout=60)
        finally:
            process.terminate()
        assert process.wait(60) == 0


def test_good_edits_stay_and_broken_ones_are_taken_back(harness, next_line):
    harness.write({"c.json": '{"x": 2}', "run.log": "noise"})
    good = next_line()
    assert (good["kind"], good["recoverability"], len(good["effects"])) == ("outside", "recoverable", 1)
    for text, kind in [('{"x": ', "syntax"), ('{"x": "unsafe"}', "check")]:
        harness.write({"c.json": text})
        broken, undo = next_line(), next_line()
        assert kind in {finding["kind"] for finding in broken["findings"]}
        assert (undo["undoes"], harness.read("c.json")) == ([broken["id"]], '{"x": 2}')
        assert undo["message"] == f"undo {broken['id']}"


def test_an_edit_that_another_command_journalled_first_is_still_judged(harness, next_line):
    guard = evoundo.Guard(harness.root)
    harness.write({"c.json": "{"})
    guard.log()
    assert [next_line()["kind"] for _ in range(2)] == ["outside", "undo"]


def test_the_watch_outlives_a_broken_policy_and_mends_it(harness, next_line):
    policy = harness.read("evoundo.toml")
    (draft := harness.outside / "draft").write_text("[harness")
    draft.replace(harness.root / "evoundo.toml")  # the watcher's first look would else find it empty
    assert [next_line()["kind"] for _ in range(2)] == ["outside", "undo"]
    assert harness.read("evoundo.toml") == policy


def watched_after(harness, *edits):
    """The kinds of entry that a watch reports when it comes to edits that were journalled while it was busy."""
    guard = harness.guard({"c.json": '{"x": 1}', "a.md": "a\n"})
    events = Watcher(OpenHarness(harness.root), undo_broken=True, settle=0).events(stop := threading.Event())
    for files in edits:
        harness.write(files)
        guard.log()
    assert next(events) is None
    stop.set()
    return [seen.entry.kind for seen in events]


def test_a_fault_that_the_agent_has_mended_is_not_taken_back(harness):
    kinds = watched_after(harness, {"c.json": '{"x": ', "a.md": "b\n"}, {"c.json": '{"x": 1}'})
    assert (kinds, harness.read("a.md")) == (["outside", "outside"], "b\n")


def test_a_file_that_was_broken_twice_is_still_put_back(harness):
    kinds = watched_after(harness, {"c.json": '{"x": '}, {"c.json": '{"y'})
    assert (kinds, harness.read("c.json")) == (["outside", "outside", "undo"], '{"x": 1}')


def test_an_edit_made_before_the_watch_started_is_judged(harness):
    harness.guard({"c.json": "{}"})
    harness.write({"c.json": "{"})
    events = Watcher(OpenHarness(harness.root), undo_broken=True, settle=0).events()
    assert [seen and seen.entry.kind for seen in islice(events, 3)] == [None, "outside", "undo"]
