"""The mirror's own work is stopped at every call that changes the disk, in turn. Run with -s to see the points."""

import os
import shutil
import signal
import tempfile
from itertools import count
from pathlib import Path

import pytest
from driver import Harness
from injection import Injection
from mirrors import QUICK, bytes_in, ids_in, mirror_of
from stores import import_all, in_child

from evoundo import Guard, MachineError
from evoundo.guard.full import FullGuard
from evoundo.guard.harness import OpenHarness

SECRET = b"the pin is 73914"


@pytest.fixture
def scenes(monkeypatch):
    """Yields a fresh harness for each point. A killed process loses no unsynced write, so memory will do."""
    import_all("evoundo.live", "evoundo.store", "evoundo.guard")

    def each(scratch):
        harness = Harness(folder := Path(tempfile.mkdtemp(dir=scratch)))
        monkeypatch.setenv("XDG_STATE_HOME", str(harness.outside))
        harness.guard({"a.md": SECRET}, QUICK)
        harness.write({"a.md": "two\n"})
        OpenHarness(harness.root).look()
        template = shutil.copytree(folder, f"{scratch}/template")
        for point in count(1):
            yield point, harness, mirror_of(harness.root)
            shutil.rmtree(folder)
            shutil.copytree(template, folder)

    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as scratch:
        yield each(scratch)


def injured(folder, action, fault, point):
    """Whether the fault was reached. Only calls in this folder count, and only a kill may stop the action."""

    def child():
        injection = Injection(folder, fault, point)
        action()
        return len(injection.calls) >= point

    status, reached = in_child(child)
    assert status in (0, -signal.SIGKILL), reached
    return reached is not False


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.parametrize("work", ["first copy", "following", "erasing"])
@pytest.mark.long
def test_the_mirror_is_sound_after_a_fault_at_any_point_and_catches_up(scenes, work, fault):
    for point, harness, mirror in scenes:
        guard, old = FullGuard(harness.root), ids_in(mirror)
        if work == "first copy":
            shutil.rmtree(harness.outside / "evoundo")
        harness.write({"b.md": "new\n"} if work == "following" else {})
        action = (lambda guard=guard: guard.forget("a.md", bool)) if work == "erasing" else guard.opened().look
        if not injured(harness.outside, action, fault, point):
            break
        if work != "first copy" or (mirror / "HEAD").exists():
            assert ids_in(mirror)[: len(old)] == old
        assert ids_in(mirror_of(harness.root)) == ids_in(mirror) == ids_in(harness.root / ".evoundo")
        assert work != "erasing" or SECRET not in bytes_in(mirror)
    print(f"\n{fault}, {work}: {point - 1} points")
    assert point > 10


@pytest.mark.parametrize("fault", ["kill", "full disk"])
@pytest.mark.long
def test_a_store_comes_back_whole_after_a_fault_at_any_point_of_its_return(scenes, fault):
    def bring_back():
        try:
            Guard(harness.root)
        except MachineError as error:
            assert "cannot be brought back" in error.message

    for point, harness, mirror in scenes:
        shutil.rmtree(harness.root / ".evoundo/objects")
        if not injured(harness.root, bring_back, fault, point):
            break
        assert [entry.id for entry in Guard(harness.root).log()] == ids_in(harness.root / ".evoundo") == ids_in(mirror)
        assert sorted(os.listdir(harness.root)) == [".evoundo", "a.md", "evoundo.toml"]
    print(f"\n{fault}, return: {point - 1} points")
    assert point > 10


@pytest.mark.long
def test_a_commit_that_is_killed_and_then_wiped_comes_back_as_its_journal_says(scenes):
    """At every third point of the commit, with and without a command in between that ends it."""
    change, endings = {"a.md": "three\n", "new/b.md": "b\n"}, set()
    for point, harness, _ in scenes:
        old = harness.tree()
        if not injured(harness.root, lambda: Guard(harness.root).propose(after=change), "kill", 3 * point):  # noqa: B023
            break
        seen = len(Guard(harness.root).log()) if point % 2 else None
        shutil.rmtree(harness.root)
        (guard := FullGuard(harness.root)).bring_back(dry_run=False)
        earlier = guard.log()[:-2]
        endings.add(is_new := earlier[-1].kind == "mutation")
        assert seen in (None, len(earlier))
        assert all(harness.read(name) == text for name, text in change.items()) if is_new else harness.tree() == old
    assert endings == {False, True}
