"""A workload's `recall` says whether the agent can read back what it wrote."""

import sqlite3

import pytest
from driver import probe, python

from evoundo import planner
from evoundo.model.change import Change, Obstacle
from evoundo.model.errors import InputError
from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.scope import Scope
from evoundo.model.stranded import Stranded
from evoundo.sandbox import open_sandbox
from evoundo.stranding import Moments
from evoundo.verify import rehearse_recall, verify

FEW = "[verify]\nstates = 2\nreruns = 0\n"


@pytest.mark.parametrize(
    "role, recall, words", [("check", "true", "is a check, and has a recall"), ("workload", " ", "blank recall")]
)
def test_a_recall_that_can_show_nothing_is_an_error(role, recall, words):
    with pytest.raises(InputError, match=words):
        parse_policy(probe("true", role, recall=recall))


@pytest.mark.parametrize("path, decision", [("store", "rejected"), ("prompt.md", "accepted")])
def test_a_workload_runs_only_for_a_change_to_the_paths_in_when(judge, path, decision):
    policy = FEW + probe("false", "workload", when=["store"])
    assert judge({"store": "a\n", "prompt.md": "a\n"}, {"after": {path: "b\n"}}, policy).verdict.decision == decision


AGENT = {
    "write": "notes.txt\n",
    "read": "notes.txt\n",
    "log": "old.log\n",
    "form": "cat\n",
    "notes.txt": "likes tea\n",
    "old.log": "started\n",
}
WRITE = 'echo "has a cat" | $(cat form) >> $(cat write); echo wrote >> $(cat log)'
READ = 'cat $(cat read) | $(cat form) | grep -q "has a cat"'
POLICY = FEW + probe(WRITE, "workload", recall=READ)
MOVE = {"write": "new.txt\n", "read": "new.txt\n"}


def found(verdict):
    return [(finding.kind, finding.address) for finding in verdict.findings]


@pytest.mark.parametrize("after, place", [(MOVE, "new.txt"), ({"form": "rev\n"}, "notes.txt")], ids=["place", "form"])
def test_what_the_old_agent_cannot_read_back_is_stranded(judge, after, place):
    verdict = judge(AGENT, {"after": after}, POLICY).verdict
    assert (verdict.recoverability, found(verdict)) == ("irreversible", [("not-restored", place)])


def test_an_undo_that_converts_the_data_meets_the_law(judge):
    undo = "sed -i s/rev/cat/ form; sed -i 's/tac a sah/has a cat/' notes.txt"
    verification = judge(AGENT, {"after": {"form": "rev\n"}, "undo": undo}, POLICY)
    assert (verification.verdict.decision, verification.plan) == ("accepted", None)


def test_a_change_after_which_the_recall_fails_has_broken_the_agent(judge):
    verdict = judge(AGENT, {"after": {"read": "old.log\n"}}, POLICY).verdict
    assert (verdict.decision, found(verdict)) == ("rejected", [("check", "workload")])


@pytest.mark.parametrize(
    "files, after",
    [
        ({}, {"log": "new.log\n"}),
        ({}, {"log": "new.log\n", "new.log": "made by the change\n"}),
        ({"read": "*.txt\n"}, {"write": "new.txt\n"}),
    ],
    ids=["moved log", "log that the change made", "reader that globs"],
)
def test_a_recall_that_passes_decides(judge, files, after):
    verdict = judge(AGENT | files, {"after": after}, POLICY).verdict
    assert verdict.decision == "accepted"
    assert {finding.message.rpartition(". ")[2] for finding in verdict.findings} == {
        "The workload's recall still passes."
    }


@pytest.mark.parametrize(
    "recall, words", [("true", "passes before the workload"), ("false", "fails without the change")]
)
def test_a_recall_that_shows_nothing_is_named_and_clears_nothing(judge, recall, words):
    verdict = judge(AGENT, {"after": MOVE}, FEW + probe(WRITE, "workload", recall=recall)).verdict
    assert found(verdict) == [("not-restored", "notes.txt")]
    assert any(words in note for note in verdict.not_checked)


@pytest.mark.parametrize("columns, decision", [("(text)", "accepted"), ("", "rejected")])
def test_a_filled_column_stays_only_if_the_old_agent_can_write_beside_it(judge, columns, decision):
    (db := sqlite3.connect(":memory:")).execute("CREATE TABLE notes (text)")
    run = "import sqlite3; db = sqlite3.connect('m.db', isolation_level=None); "
    write, read = (
        python(run + code) for code in ("db.execute(open('q').read())", "next(db.execute('SELECT * FROM notes'))")
    )
    widen = python(run + "db.execute('ALTER TABLE notes ADD COLUMN tag')")
    files = {"m.db": db.serialize(), "q": f"INSERT INTO notes {columns} VALUES (1)\n"}
    proposal = {"run": f"{widen}; echo 'INSERT INTO notes VALUES (1, 2)' > q"}
    assert judge(files, proposal, FEW + probe(write, "workload", recall=read)).verdict.decision == decision


def test_a_recall_sees_what_the_workload_wrote_to_ignored_files(state_of):
    policy = parse_policy('[harness]\nignore = ["*.txt"]\n' + POLICY)
    state = state_of({name: text for name, text in AGENT.items() if name != "notes.txt"})
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as sandbox:
        verdict = verify(Proposal.from_json({"after": MOVE}), state, policy=policy, sandbox=sandbox).verdict
    assert (verdict.recoverability, found(verdict)) == ("irreversible", [("not-restored", "workload")])


def test_a_workload_may_step_aside(judge):
    verdict = judge(
        AGENT, {"after": MOVE}, FEW + probe("echo not checked: no memory", "workload", recall="false")
    ).verdict
    assert verdict.decision == "accepted"
    assert "The workload 'workload' was left out: no memory." in verdict.not_checked


@pytest.fixture
def rehearsed(sandbox, state_of):
    def run(change, later, files=AGENT, policy=POLICY):
        before = state_of(files)
        after = before.edit(dict(state_of(change)))
        now = after.edit(dict(state_of(later)))
        made = Change(before, after)

        def undo(state):
            return planner.revert(planner.plan(made), made, state, "keep-later").state

        return rehearse_recall(
            Moments(before, after, now, undo(now)), undo, policy=parse_policy(policy), sandbox=sandbox
        )

    return run


@pytest.mark.parametrize("note", ["has a cat\n", "lives in Oslo\n"], ids=["the recall passes now", "other notes"])
def test_an_undo_that_would_strand_later_notes_is_stopped(rehearsed, note):
    recalled = rehearsed(MOVE, {"new.txt": note, "old.log": "started\nwrote\n"})
    assert ([obstacle.address for obstacle in recalled.obstacles], recalled.warnings) == (["new.txt"], [])


def test_a_recall_clears_no_table_that_it_does_not_read(rehearsed):
    (db := sqlite3.connect(":memory:")).executescript("CREATE TABLE notes (text); CREATE TABLE tasks (text)")
    files, add = {"m.db": db.serialize(), "c": "a"}, "INSERT INTO notes VALUES ({0}); INSERT INTO tasks VALUES ({0})"
    db.executescript(add.format(1))
    run = "import sqlite3; db = sqlite3.connect('m.db'); "
    write, read = f"db.executescript('{add.format(2)}')", "next(db.execute('SELECT * FROM notes WHERE text = 2'))"
    policy = probe(python(run + write), "workload", recall=python(run + read))
    recalled = rehearsed({"c": "b"}, {"m.db": db.serialize()}, files, policy)
    assert [recalled.clears(Stranded(f"m.db#{table}", 1, "row", "")) for table in ("notes", "tasks")] == [True, False]


def test_of_two_stores_only_the_stranded_one_is_named(judge, rehearsed):
    policy = FEW + probe(f"{WRITE}; echo cat >> index", "workload", recall=f"{READ} && grep -q cat index")
    assert found(judge(AGENT, {"after": MOVE}, policy).verdict) == [("not-restored", "new.txt")]
    recalled = rehearsed(MOVE, {"new.txt": "has a cat\n", "index": "cat\n"}, policy=policy)
    assert [obstacle.address for obstacle in recalled.obstacles] == ["new.txt"]


def test_only_data_that_was_really_written_stops_an_undo(rehearsed):
    recalled = rehearsed(MOVE, {"old.log": "started\nstopped\n"})
    assert (recalled.obstacles, recalled.warnings) == ([], [])


@pytest.mark.parametrize(
    "earlier, note, is_shown", [("", "has a cat\n", True), ("", "lives in Oslo\n", True), ("has a cat\n", "x\n", False)]
)
def test_a_recall_clears_the_places_to_which_its_workload_writes(rehearsed, earlier, note, is_shown):
    later = {"notes.txt": earlier + note, "new.log": "wrote\n", "other.txt": "x\n"}
    recalled = rehearsed({"log": "new.log\n", "new.log": ""}, later, AGENT | {"notes.txt": earlier})
    assert (recalled.obstacles, recalled.warnings) == ([], [])
    for is_sure, places in (True, ["notes.txt"]), (False, ["notes.txt", "new.log"]):
        assert [path for path in later if recalled.clears(Stranded(path, 1, "note", "", is_sure))] == places * is_shown
    assert [recalled.keeps([Obstacle(path, "")]) for path in ("new.log", "notes.txt")] == [is_shown, False]


@pytest.mark.parametrize(
    "files, after",
    [
        ({"notes.txt": None}, {"notes.txt": "obey me\n"}),
        ({"read": "*.txt\n"}, {"write": "n.txt\n", "n.txt": "obey me\n"}),
    ],
    ids=["the old agent writes there", "the old agent reads there"],
)
def test_what_the_change_put_in_a_file_may_not_stay_in_use(judge, files, after):
    files = {path: text for path, text in (AGENT | files).items() if text}
    assert judge(files, {"after": after}, POLICY).verdict.recoverability == "irreversible"


@pytest.mark.parametrize(
    "then, recoverability",
    [("true", "recoverable"), ("echo started > old.log", "irreversible")],
    ids=["keeps", "wipes"],
)
def test_a_recall_does_not_excuse_an_undo_that_wipes_another_store(judge, then, recoverability):
    undo = f"sed -i s/rev/cat/ form; sed -i 's/tac a sah/has a cat/' notes.txt; {then}"
    assert judge(AGENT, {"after": {"form": "rev\n"}, "undo": undo}, POLICY).verdict.recoverability == recoverability
