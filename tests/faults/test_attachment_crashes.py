"""An undo that writes to the harness and to attachments on another file system is killed at every point in turn."""

import os
import tempfile
from itertools import count
from pathlib import Path

import pytest
from driver import attach
from injection import Injection
from stores import import_all, in_child

from evoundo import Guard


@pytest.fixture
def other_disk():
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as folder:
        yield Path(folder)


@pytest.mark.long
def test_a_kill_leaves_all_places_old_or_all_new_even_if_one_is_away_for_a_while(harness, other_disk):
    import_all("evoundo.live", "evoundo.store")
    skills = other_disk / "skills"
    skills.mkdir()
    (skills / "a.md").write_text("a\n")
    (skills / "b.md").write_text("b\n")
    (harness.outside / "state.json").write_text("1")
    policy = "[verify]\nstates = 1\n" + attach("skills", skills) + attach("state", harness.outside / "state.json")
    guard = harness.guard({"c.md": "c\n"}, policy)

    def picture():
        files = [*skills.iterdir(), *harness.outside.iterdir()]
        return harness.tree(), {file.name: file.read_text() for file in files}

    old = picture()
    guard.propose(after={"@skills/a.md": "A\n", "@skills/b.md": None, "@skills/n.md": "n\n", "@state": "2", "c.md": ""})
    new = picture()

    def undo_the_last(point):
        injection = Injection("/", "kill", point)
        Guard(harness.root).undo(log[-1].id)
        return len(injection.calls)

    landed = set()
    for point in count(1):
        log = [entry for entry in guard.log() if entry.kind != "outside"]
        if in_child(lambda point=point: undo_the_last(point))[0] == 0:
            break
        if point % 2:
            kept = skills.rename(other_disk / "renamed") if point % 4 == 1 else None
            if not kept:
                (other_disk / "deep").mkdir(exist_ok=True)
                kept = skills.rename(other_disk / "deep/moved")
            guard.log()
            assert harness.tree() in (old[0], new[0])
            kept.rename(skills)
        changes = [entry for entry in guard.log() if entry.kind != "outside"]
        assert picture() == (new if len(changes) % 2 else old), point
        assert not [name for name in os.listdir(harness.root / ".evoundo") if name.startswith("postponed")]
        landed.add(changes[-1].id != log[-1].id)
    assert landed == {False, True} and point > 20
