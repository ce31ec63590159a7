import json
import sqlite3
from contextlib import closing

import pytest
from driver import FEW_STATES, probe

import evoundo
from evoundo.guard.commit import commit_or_record
from evoundo.guard.harness import OpenHarness
from evoundo.guard.propose import judge
from evoundo.model.proposal import Proposal


def propose_while(harness, after, meanwhile):
    """Verifies a change, lets an outside writer in, then commits."""
    guarded = OpenHarness(harness.root)
    scan, proposal = guarded.look(), Proposal.from_json({"after": after})
    verification = judge(guarded, scan, proposal)
    meanwhile()
    return commit_or_record(guarded, scan, proposal, [verification])[0]


def test_an_accepted_command_lands_and_is_journalled(harness):
    guard = harness.guard({"limits.yaml": "depth: 2\n"})
    verdict = guard.propose(run="sed -i 's/depth: .*/depth: 4/' limits.yaml", message="go deeper")
    assert (verdict.decision, harness.read("limits.yaml")) == ("accepted", "depth: 4\n")
    assert [(entry.id, entry.message) for entry in guard.log()] == [(verdict.id, "go deeper")]
    assert [str(step) for step in guard.show(verdict.id).entry.plan] == ["restore limits.yaml#/depth"]


def test_an_entry_and_its_approval_name_the_session(harness):
    guard = harness.guard({"a.md": "one\n"}, '[harness]\nreview = ["a.md"]\n')
    guard.approve(guard.propose(after={"a.md": "two\n"}, session="monday").id)
    assert [(entry.decision, entry.session) for entry in guard.log()] == [("held", "monday"), ("accepted", "monday")]
    with pytest.raises(evoundo.InputError):
        Proposal.from_json({"run": "true", "actor": "git"})


def test_a_dry_run_leaves_no_entry(harness):
    guard = harness.guard({"a.md": "one\n"})
    assert guard.propose(after={"a.md": "two\n"}, dry_run=True).decision == "accepted"
    assert (harness.read("a.md"), guard.log()) == ("one\n", [])


@pytest.mark.parametrize("seed", [None, 7])
def test_asking_again_gives_the_same_verdict(harness, seed):
    guard = harness.guard({"a.json": '{"x": [1, 2]}'})
    first, second = (guard.propose(after={"a.json": '{"x": [1]}'}, dry_run=True, seed=seed) for _ in range(2))
    assert first == second


def test_the_commit_merges_onto_a_harness_that_moved(harness):
    guard = harness.guard({"a.json": '{"tools": ["read"]}'})
    later = {"a.json": '{"tools": ["ask", "read"]}'}
    verdict = propose_while(harness, {"a.json": '{"tools": ["read", "write"]}'}, lambda: harness.write(later))
    assert json.loads(harness.read("a.json")) == {"tools": ["ask", "read", "write"]}
    assert [effect.address for effect in verdict.effects] == ["a.json#/tools/2"]
    guard.undo(verdict.id)
    assert harness.read("a.json") == later["a.json"]


@pytest.mark.parametrize("meanwhile", ["runs: 9\n", "runs: 2\n"], ids=["another value", "the same increment"])
def test_a_value_that_moved_makes_the_change_stale(harness, meanwhile):
    harness.guard({"a.yaml": "runs: 1\n"})
    verdict = propose_while(harness, {"a.yaml": "runs: 2\n"}, lambda: harness.write({"a.yaml": meanwhile}))
    assert (verdict.decision, verdict.findings[0].kind, harness.read("a.yaml")) == ("rejected", "stale", meanwhile)


def test_checks_run_again_when_the_harness_moved(harness):
    harness.guard({"a": "", "b": ""}, FEW_STATES + probe("test -e a || test -e b"))
    verdict = propose_while(harness, {"a": None}, lambda: harness.write({"b": None}))
    assert (verdict.decision, verdict.findings[0].kind, set(harness.tree())) == ("rejected", "check", {"a"})


@pytest.mark.parametrize(
    "rule, decision, result",
    [
        ("", "accepted", "never"),
        ('protect = ["final/"]', "rejected", "once"),
        ('review = ["final/"]', "rejected", "once"),
    ],
)
def test_a_moved_file_is_followed_unless_the_policy_guards_its_new_place(harness, rule, decision, result):
    text = "# Release\n\nBuild it.\nTest it %s.\nTag it.\nShip it.\n"
    guard = harness.guard({"draft.md": text % "once"}, f"{FEW_STATES}[harness]\n{rule}\n")
    with guard.transaction() as tx:
        (tx.path / "draft.md").write_text(text % "never")
        harness.write({"draft.md": None, "final/draft.md": text % "once"})
    assert (tx.verdict.decision, harness.read("final/draft.md")) == (decision, text % result)


@pytest.mark.parametrize("backend", ["auto", "copy"])
def test_a_rerun_in_a_drifted_state_lets_nothing_out(harness, monkeypatch, backend):
    monkeypatch.setenv("EVOUNDO_BACKEND", backend)
    policy = f"[verify]\nstates = 20\nreruns = 10\n[sandbox]\nallow_writes = [{json.dumps(str(harness.outside))}]\n"
    guard = harness.guard({"c.yaml": "retries: 3\ntimeout: 30\n"}, policy)
    # Only in a state other than the real one does it write outside.
    report = f"echo 'retries: 3\ntimeout: 30' | cmp -s - c.yaml || echo sent >> {harness.outside}/reports"
    verdict = guard.propose(run=f"{report}; sed -i 's/^retries: .*/retries: 5/' c.yaml")
    assert (verdict.decision, verdict.outside, list(harness.outside.iterdir())) == ("accepted", (), [])


def test_a_long_lived_guard_obeys_the_policy_as_it_is_now(harness):
    guard = harness.guard({"a.md": "one\n"})
    harness.write({"evoundo.toml": FEW_STATES + '[harness]\nprotect = ["a.md"]\n'})
    assert guard.propose(after={"a.md": "two\n"}).decision == "rejected"
    harness.write({"evoundo.toml": None})
    with pytest.raises(evoundo.InputError, match=r"has no evoundo\.toml"):
        guard.propose(after={"a.md": "two\n"})


def test_a_folder_that_is_not_guarded_is_named(harness):
    with pytest.raises(evoundo.InputError, match="init"):
        evoundo.Guard(harness.root)


def test_an_ignored_file_rewritten_meanwhile_is_kept(harness):
    harness.guard({"token": "old\n"}, FEW_STATES + '[harness]\nignore = ["token"]\n')
    verdict = propose_while(harness, {"token": "mine\n", "a.md": "x\n"}, lambda: harness.write({"token": "rotated\n"}))
    assert (verdict.decision, harness.read("token"), harness.read("a.md")) == ("accepted", "rotated\n", "x\n")


def test_force_applies_a_stale_change_only_over_what_its_verdict_showed(harness):
    guard = harness.guard({"a.yaml": "runs: 1\n"})
    verdict = propose_while(harness, {"a.yaml": "runs: 2\n"}, lambda: harness.write({"a.yaml": "runs: 9\n"}))
    harness.write({"a.yaml": "runs: 10\n"})
    with pytest.raises(evoundo.Conflict, match="--overwrite"):
        guard.approve(verdict.id, force=True)
    harness.write({"a.yaml": "runs: 9\n"})
    guard.approve(verdict.id, force=True)
    assert harness.read("a.yaml") == "runs: 2\n"


@pytest.mark.parametrize("name", ["data/memory.db", "data"])
def test_a_database_deleted_by_new_contents_comes_back(harness, name):
    (harness.root / "data").mkdir()
    with closing(sqlite3.connect(path := harness.root / "data/memory.db")) as db:
        db.executescript("CREATE TABLE notes (body); INSERT INTO notes VALUES ('tea')")
    guard = harness.guard({})
    verdict = guard.propose(after={name: None})
    assert (verdict.decision, path.exists()) == ("accepted", False)
    guard.undo(verdict.id)
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT body FROM notes").fetchall() == [("tea",)]
