"""Workloads expose a mutation that is harmless on paper."""

import sqlite3

import pytest
from driver import probe, python

from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.resources.inodes import with_files
from evoundo.verify import run_supplied_undo

FEW = "[verify]\nstates = 4\nreruns = 1\n"
AGENT = {"store": "memory.txt\n", "memory.txt": "likes tea\n", "prompt.md": "Be brief.\n"}
REMEMBER = FEW + probe('echo "lives in Oslo" >> "$(head -1 store)"', "workload")
MIGRATE = "mv memory.txt old && tr a-z A-Z < old > memory.log && rm old && sed -i 1s/txt/log/ store"
MIGRATE_BACK = "tr A-Z a-z < memory.log > memory.txt && rm memory.log && sed -i 1s/log/txt/ store"
NEW_PROMPT = {"after": {"prompt.md": "Be exact.\n"}}


def edit_memory(statement):
    return python(f"import json, os; m = json.load(open('m.json')); {statement}; json.dump(m, open('m.json', 'w'))")


def addresses(verdict, kind):
    return [finding.address for finding in verdict.findings if finding.kind == kind]


def test_a_harmless_change_passes_and_the_workload_is_counted(judge):
    verdict = judge(AGENT, NEW_PROMPT, REMEMBER).verdict
    assert (verdict.decision, verdict.findings, verdict.states.kinds["workload"]) == ("accepted", (), 1)


@pytest.mark.parametrize("files", [AGENT, {"store": "memory.txt\n"}], ids=["existing store", "store not made yet"])
def test_one_setting_strands_later_writes(judge, files):
    verdict = judge(files, {"after": {"store": "other.txt\n"}}, REMEMBER).verdict
    assert (verdict.recoverability, addresses(verdict, "not-restored")) == ("irreversible", ["memory.txt"])
    assert (
        judge(files, {"after": {"store": "other.txt\n"}}, REMEMBER, replay="0.w0").verdict.findings == verdict.findings
    )


def test_writes_stranded_in_another_list_of_the_same_file_are_found(judge):
    remember = edit_memory("m[m['to']].append('x')")
    before, after = (f'{{"to": "{to}", "notes": [], "spare": []}}' for to in ("notes", "spare"))
    verdict = judge({"m.json": before}, {"after": {"m.json": after}}, FEW + probe(remember, "workload")).verdict
    assert addresses(verdict, "not-restored") == ["m.json#/notes"]


def test_writes_stranded_in_a_list_of_another_item_are_found(judge):
    files = {"m.json": '{"users": [{"notes": []}, {"notes": []}]}', "to": "0"}
    remember = edit_memory("m['users'][int(open('to').read())]['notes'].append('x')")
    verdict = judge(files, {"after": {"to": "1"}}, FEW + probe(remember, "workload")).verdict
    assert addresses(verdict, "not-restored") == ["m.json#/users/0/notes"]


def test_writes_stranded_in_a_subfolder_are_found(judge):
    policy = FEW + probe("mkdir -p $(cat to); echo x > $(cat to)/$(date +%s%N)", "workload")
    verdict = judge({"to": "notes", "notes/1": "a"}, {"after": {"to": "notes/v2"}}, policy).verdict
    assert addresses(verdict, "not-restored") == ["notes"]


def test_writes_stranded_in_another_table_are_found(judge):
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE notes (body); CREATE TABLE spare (body)")
    insert = "db = sqlite3.connect('m.db'); db.execute(f'INSERT INTO {open(\"to\").read()} VALUES (1)'); db.commit()"
    policy = FEW + probe(python(f"import sqlite3; {insert}"), "workload")
    verdict = judge({"m.db": database.serialize(), "to": "notes"}, {"after": {"to": "spare"}}, policy).verdict
    assert addresses(verdict, "not-restored") == ["m.db#notes"]


def test_a_migration_needs_an_undo_that_carries_later_writes(judge, sandbox):
    assert judge(AGENT, {"run": MIGRATE}, REMEMBER).verdict.recoverability == "irreversible"
    proposal = Proposal(run=MIGRATE, undo=MIGRATE_BACK)
    policy = REMEMBER.replace("reruns = 1", "reruns = 0").replace("states = 4", "states = 1")
    verification = judge(AGENT, proposal, policy)
    assert (verification.verdict.decision, verification.plan, verification.workload_places) == (
        "accepted",
        None,
        ("memory.log",),
    )

    def undo(files):
        given = proposal, verification.change, verification.witness, verification.workload_places
        return run_supplied_undo(*given, with_files(verification.change.after, files), policy=Policy(), sandbox=sandbox)

    assert undo({"memory.log": b"LIKES TEA\nHAS A CAT\n"}).state.read("memory.txt") == b"likes tea\nhas a cat\n"
    assert undo({"store": b"newest.log\n"}).conflicts
    assert undo({"memory.txt": b"someone's new file\n"}).conflicts


@pytest.mark.parametrize("exact, decision, kind", [(False, "accepted", "residue"), (True, "rejected", "not-restored")])
def test_other_differences_are_residue_unless_exact(judge, exact, decision, kind):
    verdict = judge(AGENT, NEW_PROMPT, FEW + probe("cat prompt.md >> memory.txt", "workload", exact=exact)).verdict
    (finding,) = verdict.findings
    assert (verdict.decision, finding.kind, finding.expected, finding.actual) == (
        decision,
        kind,
        "Be brief.",
        "Be exact.",
    )


@pytest.mark.parametrize(
    "command",
    [
        "date +%s%N >> memory.txt",
        "mkdir -p runs; echo x > runs/$(date +%s%N)",
        edit_memory("m[os.urandom(8).hex()] = {'notes': ['x']}"),
        python(
            "import os, sqlite3; sqlite3.connect('m.db').execute(f'CREATE TABLE t{os.urandom(8).hex()} AS SELECT 1')"
        ),
    ],
    ids=["clock", "file", "key", "table"],
)
def test_clocks_and_random_names_do_not_fail_an_exact_workload(judge, command):
    verdict = judge({**AGENT, "m.json": "{}"}, NEW_PROMPT, FEW + probe(command, "workload", exact=True)).verdict
    assert (verdict.decision, verdict.findings) == ("accepted", ())


def test_a_clock_does_not_excuse_the_other_lines_of_its_file(judge):
    policy = FEW + probe("(date +%s%N; cat prompt.md) >> memory.txt", "workload", exact=True)
    assert [finding.actual for finding in judge(AGENT, NEW_PROMPT, policy).verdict.findings] == ["Be exact."]


def test_a_clock_does_not_excuse_a_line_too_many_behind_it(judge):
    policy = FEW + probe("(date +%s%N; grep exact prompt.md; true) >> memory.txt", "workload", exact=True)
    assert judge(AGENT, NEW_PROMPT, policy).verdict.recoverability == "irreversible"


def test_a_check_that_fails_after_the_undo_fails_the_state(judge):
    policy = FEW + probe("cat prompt.md >> memory.txt", "workload") + probe("! grep -q exact memory.txt")
    verdict = judge(AGENT, NEW_PROMPT, policy).verdict
    assert (verdict.recoverability, verdict.findings[0].kind) == ("irreversible", "check")


@pytest.mark.parametrize("command, kind", [("exit 1", "missing-evidence"), ("grep -q brief prompt.md", "failed")])
def test_a_workload_that_fails_is_no_evidence(judge, command, kind):
    verdict = judge(AGENT, NEW_PROMPT, FEW + probe(command, "workload")).verdict
    assert (verdict.decision, verdict.recoverability, verdict.findings[0].kind) == ("rejected", "unknown", kind)


def test_an_escape_that_the_mutation_plants_in_the_agent_is_found(judge, home_folder):
    policy = FEW + probe("sh hook.sh; true", "workload")
    verdict = judge({"hook.sh": "true\n"}, {"after": {"hook.sh": f"touch {home_folder}/x\n"}}, policy).verdict
    assert (verdict.recoverability, verdict.findings[0].kind) == ("irreversible", "outside-write")


@pytest.mark.parametrize(
    "carry, decision", [("cat new.txt >> memory.txt", "accepted"), ("cp new.txt memory.txt", "rejected")]
)
def test_later_writes_must_not_replace_the_old_ones(judge, carry, decision):
    undo = f"if test -e new.txt; then {carry}; rm new.txt; fi; sed -i 's/^new.txt/memory.txt/' store"
    verdict = judge(AGENT, {"after": {"store": "new.txt\n"}, "undo": undo}, REMEMBER).verdict
    assert verdict.decision == decision
    assert any("loses something" in finding.message for finding in verdict.findings) == (decision == "rejected")


def test_an_undo_may_gather_a_new_folder_that_the_agent_writes_to(judge):
    remember = "if test -d notes; then echo new > notes/2; else echo new >> memory.txt; fi"
    proposal = {"run": "mkdir notes && mv memory.txt notes/1", "undo": "cat notes/* > memory.txt && rm -r notes"}
    verdict = judge({"memory.txt": "old\n"}, proposal, "[verify]\nstates = 12\n" + probe(remember, "workload")).verdict
    assert (verdict.decision, verdict.supplied_undo) == ("accepted", "passed")
