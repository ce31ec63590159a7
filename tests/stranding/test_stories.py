"""Each story of benchmarks/stranding.py ends as its label says. Here the change is made outside the guard."""

import os
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import evoundo

BENCHMARK = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "stranding.py")))
STORIES = [story for path in sorted(BENCHMARK.STORIES.glob("*.toml")) for story in BENCHMARK.read_stories(path)]


@pytest.mark.long
@pytest.mark.parametrize("story", STORIES, ids=lambda story: story["id"])
def test_no_undo_strands_in_silence_and_no_carry_is_wrong(story, tmp_path):
    node = shutil.which("node", path=Path(os.environ.get("EVOUNDO_TEST_AGENTS", ""), "bin"))
    if not (node and shutil.which("jq") and shutil.which("sqlite3")):
        pytest.skip("needs jq, sqlite3 and the Node of $EVOUNDO_TEST_AGENTS")
    agent = BENCHMARK.Agent(story, tmp_path, SimpleNamespace(evoundo=None, node=node))
    guard = evoundo.Guard.init(agent.root)
    BENCHMARK.write_files(agent.root, agent.story.get("edits", {}))
    agent.must("command")
    change = guard.log()[-1]
    agent.must("use")

    try:
        undone = guard.undo(change.id, carry=True)
    except evoundo.Conflict as conflict:
        assert story["expected"] == "warn" and conflict.stranded and not story.get("mechanical")
        return
    assert bool(undone.carried) == (story["expected"] == "warn") and not undone.stranded
    assert undone.carried or not undone.warnings
    assert agent.passes("recall") and agent.passes("recall_earlier")
