"""Folders of packages that need no installer to make."""

import json

import pytest
from installing import Project

from evoundo import planner
from evoundo.model.change import Change, Effect
from evoundo.model.plan import Step
from evoundo.planner import units
from evoundo.resources.inodes import state_of, with_files
from evoundo.resources.table import BUNDLES


def package(name, version="1.0.0", **fields):
    return {f"node_modules/{name}/package.json": json.dumps({"version": version, **fields}).encode()}


def undo(before, change, later, **how):
    made = Change(start := state_of(before), with_files(start, change))
    return planner.revert(planner.plan(made), made, with_files(made.after, later), **how)


def test_a_folder_without_a_package_json_is_a_package(harness):
    p = Project(harness, {"node_modules/old/main": "0\n"})
    first = p.guard.propose(after={"node_modules/first/main": "1\n"})
    p.guard.propose(after={"node_modules/second/main": "2\n"})
    assert first.to_json()["effects"] == [
        {"address": "node_modules/first", "change": "created", "source": None, "summary": "first installed"}
    ]
    p.guard.undo(first.id)
    assert sorted(path.name for path in (harness.root / "node_modules").iterdir()) == ["old", "second"]


def test_the_laws_fail_an_undo_that_takes_a_later_package_along(harness, monkeypatch):
    p = Project(harness, package("old"))
    after = {**package("new"), **{f"node_modules/new/{number}.js": "" for number in range(500)}}
    verdict = p.guard.propose(after=after, dry_run=True)
    assert verdict.recoverability == "recoverable" and "a sample" in " ".join(verdict.not_checked)
    monkeypatch.setattr(units, "merge", lambda kind, root, base, target, *_: units.MergedBundle(target))
    verdict = p.guard.propose(after=after, dry_run=True)
    assert verdict.recoverability == "irreversible" and "is installed in node_modules" in verdict.findings[0].drift


def test_an_entry_that_names_the_whole_folder_is_undone_by_package(harness, monkeypatch):
    """Earlier releases stored one effect and one step for it."""
    p = Project(harness, package("old"))
    with monkeypatch.context() as patch:
        patch.setattr(planner.bundles, "differences", lambda root, change: [Effect(root, "modified")])
        first = p.guard.propose(after=package("first"), plan=[Step("restore", "node_modules").to_json()])
    assert [effect.address for effect in p.guard.log()[-1].effects] == ["node_modules"]
    harness.write(package("second"))
    p.guard.undo(first.id)
    assert not p.has("node_modules/first") and p.has("node_modules/second")


def test_a_tree_is_not_given_the_files_of_an_equal_one_from_elsewhere():
    kind = BUNDLES["node_modules"]
    one, other = (state_of(package("a")).tree("node_modules") for _ in range(2))
    kind.units(one)
    assert kind.units(other)["/a"].files["/a/package.json"] is other["/a/package.json"]


def test_the_folder_of_pnpm_is_one_whole():
    before = {"node_modules/.pnpm/lock.yaml": b""}
    made = Change(state_of(before), state_of(before | package("a")))
    assert [effect.summary[:26] for effect in planner.effects(made)] == ["node_modules as one whole,"]
    (conflict,) = undo(before, package("a"), package("b")).conflicts
    assert (
        str(conflict)
        == "node_modules was changed again, and is one whole, since pnpm keeps one record of all its packages"
    )


@pytest.mark.parametrize(
    ("wanted", "is_met"),
    [("^1.0.0", True), ("1 || 2", True), ("npm:lib@>= 1", True), ("*", True), ("^2", False), ("github:a/b", False)],
)
def test_a_range_that_cannot_be_read_takes_no_other_version(wanted, is_met):
    later = package("user", dependencies={"lib": wanted})
    assert bool(undo(package("lib"), package("lib", "2.0.0"), later).conflicts) != is_met


def test_a_package_does_not_come_back_without_what_it_needs():
    before = package("user", dependencies={"lib": "^1"}) | package("lib")
    sides = before, dict.fromkeys(["node_modules/user"]), package("lib", "2.0.0")
    (conflict,) = undo(*sides).conflicts
    assert conflict.reason == "(user 1.0.0) needs lib@^1, which is now at 2.0.0"
    assert "node_modules/user" not in undo(*sides, on_conflict="keep-later").state


def test_a_package_does_not_come_back_over_the_file_of_a_later_one():
    site = ".venv/lib/python3.12/site-packages"
    one, two = (
        {f"{site}/{name}-1.dist-info/RECORD": b"tool.py,,\n", f"{site}/tool.py": name.encode()} for name in "ab"
    )
    gone = dict.fromkeys([*one, f"{site}/a-1.dist-info"])
    (conflict,) = undo({".venv/pyvenv.cfg": b"", **one}, gone, two).conflicts
    assert str(conflict) == f".venv#a needs the place of {site}/tool.py, which later work has taken"
