import shlex

import pytest
from driver import EVOUNDO, FEW_STATES, probe

import evoundo

POLICY = FEW_STATES + '[harness]\nreview = ["servers.yaml"]\n'


@pytest.fixture
def held(harness):
    guard = harness.guard({"servers.yaml": "web: 1\ndb: 1\n"}, POLICY + probe("! grep -q 2 servers.yaml || ! ls off"))
    verdict = guard.propose(after={"servers.yaml": "web: 2\ndb: 1\n"})
    assert verdict.decision == "held"
    return guard, verdict.id


def test_approval_merges_and_either_id_undoes_it(harness, held):
    guard, id = held
    assert [(details.entry.id, "+web: 2" in details.diff) for details in guard.review()] == [(id, True)]
    harness.write({"servers.yaml": "web: 1\ndb: 5\n"})
    guard.approve(id)
    assert (harness.read("servers.yaml"), guard.review()) == ("web: 2\ndb: 5\n", [])
    with pytest.raises(evoundo.InputError, match="applied already"):
        guard.approve(id)
    guard.undo(id)
    assert harness.read("servers.yaml") == "web: 1\ndb: 5\n"


@pytest.mark.parametrize("force", [False, True])
def test_approval_never_overwrites_later_work(harness, held, force):
    guard, id = held
    harness.write({"servers.yaml": "web: 9\ndb: 1\n"})
    with pytest.raises(evoundo.Conflict):
        guard.approve(id, force=force)
    assert (harness.read("servers.yaml"), len(guard.review())) == ("web: 9\ndb: 1\n", 1)


def test_approval_runs_the_checks_on_the_harness_as_it_is_by_then(harness, held):
    guard, id = held
    harness.write({"off": ""})
    with pytest.raises(evoundo.Conflict, match="would be broken"):
        guard.approve(id)


def test_a_rejected_change_is_kept_for_force(harness, held):
    guard, id = held
    guard.reject(id)
    assert guard.review() == []
    with pytest.raises(evoundo.InputError, match="--force"):
        guard.approve(id)
    guard.undo(guard.approve(id, force=True).id)
    assert harness.read("servers.yaml") == "web: 1\ndb: 1\n"


def test_force_never_writes_into_the_top_git_folder(harness):
    guard = harness.guard({".git/HEAD": "main\n"})
    verdict = guard.propose(run="echo other > .git/HEAD; echo x > new.txt")
    guard.approve(verdict.id, force=True)
    assert (verdict.decision, harness.read(".git/HEAD"), harness.read("new.txt")) == ("rejected", "main\n", "x\n")


@pytest.mark.parametrize("prefix", ["", "env -u EVOUNDO_SANDBOX "])
def test_a_sandboxed_agent_cannot_approve_its_own_change(harness, held, prefix):
    guard, id = held
    harness.cli("wrap", "--", prefix + shlex.join([*EVOUNDO, "-C", str(harness.root), "approve", id]))
    assert (harness.read("servers.yaml"), guard.review()[0].entry.id) == ("web: 1\ndb: 1\n", id)


@pytest.mark.parametrize("way, web", [("keep_later", 9), ("overwrite", 2)])
def test_a_person_can_say_which_side_of_a_conflict_wins(harness, way, web):
    guard = harness.guard({"servers.yaml": "web: 1\ndb: 1\n"}, POLICY)
    id = guard.propose(after={"servers.yaml": "web: 2\ndb: 2\n"}).id
    harness.write({"servers.yaml": "web: 9\ndb: 1\n"})
    guard.approve(id, **{way: True})
    assert harness.read("servers.yaml") == f"web: {web}\ndb: 2\n"
    guard.undo(id)
    assert harness.read("servers.yaml") == "web: 9\ndb: 1\n"


def test_a_late_approval_keeps_ignored_files_that_were_written_meanwhile(harness):
    files = {"sessions/1.log": "old\n", "token": "old\n"}
    guard = harness.guard(files, FEW_STATES + '[harness]\nignore = ["sessions/", "token"]\n')
    verdict = guard.propose(run="rm -r sessions; echo stale > token")
    harness.write({"sessions/2.log": "new\n", "token": "rotated\n"})
    guard.approve(verdict.id)
    assert (set(harness.tree()), harness.read("token")) == ({"sessions", "sessions/2.log", "token"}, "rotated\n")
