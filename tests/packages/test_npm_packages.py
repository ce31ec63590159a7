"""`node_modules` as the real npm fills it, from a registry of the test's own."""

import json
import os

import pytest
from installing import Project, needs, summaries

pytestmark = [needs("npm"), pytest.mark.long]

FILES = {"package.json": '{\n  "name": "agent",\n  "version": "1.0.0"\n}\n'}
IS_CONTENT = "npm ls --all && npm ci --dry-run"
IGNORED = '[harness]\nignore = ["node_modules/"]\n'


def installed(p):
    """What npm's own record lists, which must be what is there."""
    listed = sorted(json.loads(p.harness.read("node_modules/.package-lock.json"))["packages"])
    assert listed == sorted(
        str(one.parent.relative_to(p.harness.root)) for one in p.harness.root.glob("node_modules/**/package.json")
    )
    return [name.removeprefix("node_modules/") for name in listed]


@pytest.mark.parametrize("backend", ["namespaces", "copy"])
def test_the_first_install_goes_and_a_later_one_stays(harness, registry, backend):
    policy = f'[verify]\nstates = 12\n[sandbox]\nbackend = "{backend}"\nallow_hosts = ["{registry}"]\n'
    p = Project(harness, FILES, policy=policy)
    first, _ = p.accept("npm install first"), p.accept("npm install @team/second easy")
    assert summaries(first) == ["first 1.0.0 installed", "shared 1.0.0 installed"] and not os.listdir(harness.outside)
    p.guard.undo(first.id)
    assert installed(p) == ["@team/second", "easy"]
    assert sorted(os.listdir(harness.root / "node_modules/.bin")) == ["easy", "second"]
    before = harness.tree()
    p.run(f"{IS_CONTENT} && node_modules/.bin/second && npm install")
    assert harness.tree() == before


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_layout_of_package_json_makes_no_conflict_and_stays(harness, by_hand):
    p = Project(harness, {"package.json": '{"name":"x","version":"1.0.0"}\n'})
    first, _ = p.entry("npm install lib"), p.entry("npm install shared")
    wanted = '{"name":"x","version":"1.0.0","dependencies":{"shared":"^1.0.0"}}'
    if by_hand:
        wanted = wanted.replace('"version":', '\n   "version" : ')
        harness.write({"package.json": harness.read("package.json").replace('"version":', '\n   "version" : ')})
    p.guard.undo(first.id)
    assert installed(p) == ["shared"] and harness.read("package.json").strip() == wanted
    p.run(IS_CONTENT)


@pytest.mark.parametrize("way", [{"force": True}, {"restore": "node_modules/sharer"}])
def test_the_ways_past_a_need_say_which_package_they_break(harness, way):
    p = Project(harness, FILES)
    first, _ = p.entry("npm install first"), p.entry("npm install sharer")
    hint = p.conflict(first).hint
    assert "give up what node_modules/sharer needs" in hint and "leaves node_modules/sharer broken" in hint
    undone = p.guard.undo(first.id, **way)
    assert "node_modules/sharer (sharer 1.0.0) is left broken: it needs shared@1.x, which is gone." in undone.warnings
    assert not undone.restored


def test_a_registry_that_is_not_allowed_is_named(harness, registry):
    verdict = Project(harness, FILES).guard.propose(run="npm install first")
    blocked = verdict.findings[0]
    assert (verdict.decision, blocked.address) == ("rejected", registry) and "allow_hosts" in blocked.hint


def test_a_dependency_that_a_later_package_shares_stays(harness):
    p = Project(harness, FILES)
    first, later = p.entry("npm install --save-dev first"), p.entry("npm install sharer")
    (one,) = p.conflict(first).conflicts
    assert str(one).startswith("node_modules/sharer (sharer 1.0.0) needs shared@1.x") and one.by == later.id
    p.guard.undo(first.id, keep_later=True)
    assert installed(p) == ["shared", "sharer"] and "devDependencies" not in harness.read("package.json")
    p.run(IS_CONTENT)


def test_an_upgrade_goes_back_unless_a_peer_needs_it(harness):
    p = Project(harness, FILES, "npm install lib@1")
    upgrade, _, peer = (p.entry(f"npm install {one}") for one in ("lib@2", "ancient", "modern"))
    assert summaries(upgrade) == ["lib 1.0.0 to 2.0.0"]
    (one,) = p.conflict(upgrade).conflicts
    assert "needs lib@>= 2, which would go back to 1.0.0" in one.reason and one.by == peer.id
    p.guard.undo(upgrade.id, cascade=True)
    assert installed(p) == ["ancient", "ancient/node_modules/lib", "lib"]
    assert p.run(f"({IS_CONTENT}) >&2 && node_modules/.bin/lib") == "lib 1.0.0\n"


def test_a_linked_package_goes_unless_later_code_imports_it(harness):
    p = Project(harness, {**FILES, "mine/package.json": '{"name": "mine", "version": "0.1.0"}'})
    link, _ = p.entry("npm install ./mine"), p.entry("npm install shared")
    assert summaries(link) == ["mine 0.1.0 installed"]
    code = p.entry("""echo 'const mine = require("mine/tools")' > tool.js""")
    assert [(one.address, one.by) for one in p.conflict(link).conflicts] == [("tool.js", code.id)]
    p.guard.undo(link.id, cascade=True)
    assert installed(p) == ["shared"] and "mine" not in harness.read("package-lock.json") + harness.read("package.json")
    p.run(IS_CONTENT)


@pytest.mark.parametrize("policy", ["", IGNORED], ids=["tracked", "ignored"])
def test_a_package_goes_with_what_a_later_install_has_nested_in_it(harness, policy):
    p = Project(harness, FILES, "npm install lib@1", policy)
    first, _ = p.entry("npm install ancient"), p.entry("npm install lib@2")
    assert p.guard.undo(first.id).warnings == ()
    assert "ancient" not in harness.read("package-lock.json") + harness.read("package.json")
    p.run("npm ci" if policy else IS_CONTENT)
    assert installed(p) == ["lib"]


def test_what_a_later_package_needs_is_not_marked_for_development_again(harness):
    p = Project(harness, FILES, "npm install --save-dev shared")
    first, _ = p.entry("npm install first"), p.entry("npm install sharer")
    p.guard.undo(first.id)
    assert '"dev"' not in harness.read("package-lock.json"), "npm 10 would trust the mark"
    p.run("npm ci --omit=dev")
    assert installed(p) == ["shared", "sharer"]


def test_the_lock_file_tells_what_a_later_package_needs_where_the_folder_is_ignored(harness):
    p = Project(harness, FILES, "npm install lib@1", f"[verify]\nstates = 8\n{IGNORED}")
    upgrade, peer = p.entry("npm install lib@2 shared"), p.entry("npm install modern")
    (one,) = p.conflict(upgrade).conflicts
    assert (one.reason, one.by) == ("needs lib@>= 2, which would go back to 1.0.0", peer.id)
    p.guard.undo(upgrade.id, keep_later=True)
    p.run(f"npm ci && {IS_CONTENT}")
    assert installed(p) == ["lib", "modern"]
