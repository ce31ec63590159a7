"""Folders of packages that need no installer to make."""

import json

import pytest
from installing import Project

from evoundo import planner
from evoundo.guard.watch.changes import Changes
from evoundo.live import Live
from evoundo.model.change import Change, Effect
from evoundo.model.plan import Step
from evoundo.model.scope import Scope
from evoundo.planner import units
from evoundo.resources.inodes import state_of, with_files
from evoundo.resources.table import BUNDLES

SITE, VENV = ".venv/lib/python3.12/site-packages", {".venv/pyvenv.cfg": b""}


def dist(name, version="1"):
    return {f"{SITE}/{name}-{version}.dist-info/RECORD": b"tool.py,,\n"}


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
    one, two = ({**dist(name), f"{SITE}/tool.py": name.encode()} for name in "ab")
    gone = dict.fromkeys([*one, f"{SITE}/a-1.dist-info"])
    (conflict,) = undo(VENV | one, gone, two).conflicts
    assert str(conflict) == f".venv#a needs the place of {SITE}/tool.py, which later work has taken"


def test_an_upgrade_does_not_go_back_in_a_file_that_a_later_package_lists_too():
    one, two = ({**dist("a", version), f"{SITE}/tool.py": version.encode()} for version in "12")
    (conflict,) = undo({**VENV, **one}, {f"{SITE}/a-1.dist-info": None, **two}, dist("b")).conflicts
    assert str(conflict) == f".venv#a needs the place of {SITE}/tool.py, which later work has taken"


def test_the_first_half_of_an_install_is_not_reported_as_undone(harness):
    p = Project(harness, {**VENV, f"{SITE}/old.py": b""})
    harness.write({f"{SITE}/tool.py": "1"})
    half = p.entry("true")
    harness.write(dist("a"))
    rest = p.entry("true")
    (one,) = p.conflict(half).conflicts
    assert (one.reason, one.by) == ("is a part of a 1 now", rest.id)
    p.guard.undo(half.id, cascade=True)
    assert [path.name for path in (harness.root / SITE).iterdir()] == ["old.py"]


def test_an_edit_in_a_nested_package_is_later_work():
    inner = "node_modules/a/node_modules/b"
    change = package("a") | package("a/node_modules/b") | {f"{inner}/index.js": b"1"}
    later = package("a/node_modules/c") | {f"{inner}/index.js": b"2"}
    assert [one.address for one in undo(package("old"), change, later).conflicts] == ["node_modules/a"]


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\n"), ("utf-8", "\r\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize(
    ("path", "text", "item"),
    [
        ("requirements.txt", "%s", "{}==1 \\\n    --hash=sha256:00\n"),
        ("pyproject.toml", '[project]\ndependencies = [\n%s    "z",\n]\n', '    "{}",\n'),
        ("package.json", '{\n  "dependencies": {\n%s    "z": "1"\n  }\n}\n', '    "{}": "1",\n'),
    ],
)
def test_a_manifest_follows_its_packages_and_stays_as_it_was_saved(path, text, item, encoding, end):
    def saved(names):
        return {path: (text % "".join(map(item.format, names))).replace("\n", end).encode(encoding)}

    def installed(name, data=b""):
        if path == "package.json":
            return package(name) | {f"node_modules/{name}/x": data}
        return {f"{SITE}/{name}-1.dist-info/RECORD": b"", f"{SITE}/{name}-1.dist-info/x": data}

    change, later = installed("a") | installed("b") | saved("ab"), installed("a", b"edited") | saved("abc")
    outcome = undo(VENV | installed("z") | saved(""), change, later, on_conflict="keep-later")
    assert outcome.state.read(path) == saved("ac")[path]


def test_a_manifest_that_cannot_be_read_is_named():
    outcome = undo(package("old"), package("a"), {"package.json": b'{"dependencies": {"a": '})
    assert "package.json cannot be read as a list of packages" in " ".join(outcome.warnings)


def test_a_package_json_keeps_the_layout_that_a_person_gave_it():
    a, b, c = ({"package.json": b'{\n  "files": ["a"],\n  "dependencies": {"a": "%d"}\n}\n' % n} for n in (1, 2, 3))
    assert undo(a, b, c, on_conflict="force").state.read("package.json") == a["package.json"]


def test_a_folder_that_stays_whole_keeps_its_lines():
    def listing(*names):
        return {"package.json": json.dumps({"dependencies": dict.fromkeys(names, "1")}).encode()}

    before = {"node_modules/.pnpm/lock.yaml": b""} | listing()
    sides = before, package("a") | listing("a"), package("b") | listing("a", "b")
    assert undo(*sides, on_conflict="keep-later").state.read("package.json") == listing("a", "b")["package.json"]
    assert "Install its later packages again" in " ".join(undo(*sides, on_conflict="force").warnings)


def test_a_watcher_waits_while_pip_compiles_what_it_has_unpacked(harness):
    Project(harness, VENV)
    with Live(harness.root).locked(Scope()) as scan:
        changes = Changes(scan, 1)
    compiled = [(f"{harness.root}/{SITE}/a/__pycache__/b.pyc", False)]
    changes._take_in(compiled, 1)
    assert changes.latest == 0, "an import alone is no change"
    changes._take_in([(f"{harness.root}/{SITE}/a/b.py", False)], 2)
    changes._take_in(compiled, 3)
    assert changes.latest == 3


@pytest.mark.parametrize(("folder", "verdict"), [(".rustup", "recoverable"), (".other", "irreversible")])
def test_the_folder_that_rustup_tries_to_make_when_pip_asks_it_is_no_escape(harness, monkeypatch, folder, verdict):
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    found = Project(harness, {}).guard.propose(run=f"mkdir ~/{folder}; echo 1 > a.txt")
    assert found.recoverability == verdict and not (harness.outside / folder).exists()
