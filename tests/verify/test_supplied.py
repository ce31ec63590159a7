"""Supplied undos and plans face the same laws: the subtly wrong ones fail, and the right ones pass."""

import gzip
import json
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from evoundo.evolution.repair.variant import Variant
from evoundo.model.content import Content
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.state import File
from evoundo.verify import run_supplied_undo

POLICY = "[verify]\nstates = 24\nreruns = 8\n"
W = '"$EVOUNDO_WITNESS"'


def edit_json(statement):
    source = f"import json, os; c = json.load(open('a.json', 'rb')); {statement}; json.dump(c, open('a.json', 'w'))"
    return shlex.join([sys.executable, "-IS", "-c", source])


def keyed(change, undo):
    """A proposal and its undo, which has the captured file as `old`."""
    load = "old = json.load(open(os.environ['EVOUNDO_WITNESS'] + '/old', 'rb'))"
    return {"run": edit_json(change), "capture": f"cp a.json {W}/old"}, edit_json(f"{load}; {undo}")


def sql(statement):
    attach = "db.execute('ATTACH ? AS old', [os.environ['EVOUNDO_WITNESS'] + '/old']); " * ("old." in statement)
    source = f"import os, sqlite3; db = sqlite3.connect('m.db'); {attach}db.execute({statement!r}); db.commit()"
    return shlex.join([sys.executable, "-IS", "-c", source])


def database(script):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(script)
        return db.serialize()


NOTES_DATABASE = database("CREATE TABLE notes (id INTEGER PRIMARY KEY, a, b, c); INSERT INTO notes VALUES (1, 5, 6, 7)")

CONFIG = {"c.yaml": "# limits\nretries: 3\ntimeout: 30\n"}
RAISE = {"run": "sed -i 's/^retries: .*/retries: 5/' c.yaml", "capture": f"cp c.yaml {W}/old"}
BOTH = {**RAISE, "run": "sed -i 's/^retries: .*/retries: 5/; s/^timeout: .*/timeout: 9/' c.yaml"}


def put_back(key, into="-i c.yaml"):
    return f'sed "s/^{key}: .*/$(grep ^{key}: {W}/old)/" {into}'


NOTES = {"notes.md": "- one\n- two\n- three\n"}
ADD_NOTE = {"run": "grep -qx -- '- new' notes.md || echo '- new' >> notes.md", "capture": f"cp notes.md {W}/old"}
CHAIN = {"a.json": '{"chain": ["log", "cache"]}'}
INSERT = {"run": edit_json("c['chain'].insert(1, 'retry')")}
SCRIPT = {"run.sh": File(Content(b"true\n"), 0o755)}
DELETE = {"run": "rm run.sh", "capture": f"cp -p run.sh {W}/old"}
SKILL = {"run": "mkdir new && echo hi > new/SKILL.md"}

WRONG = {
    "hard-coded old value": (CONFIG, RAISE, "sed -i 's/^retries: .*/retries: 3/' c.yaml", "drift before"),
    "value swapped back": (CONFIG, {"run": "sed -i 's/: 3$/: 5/' c.yaml"}, "sed -i 's/: 5$/: 3/' c.yaml", "drift"),
    "whole file": (CONFIG, RAISE, f"cp {W}/old c.yaml", "drift after"),
    "a key too many": (CONFIG, RAISE, f"{put_back('retries')}; {put_back('timeout')}", "drift after"),
    "line number": (CONFIG, RAISE, f'sed -i "2s/.*/$(sed -n 2p {W}/old)/" c.yaml', "drift"),
    "lost comment": (CONFIG, RAISE, f"{put_back('retries')}; sed -i '2,${{/#/d}}' c.yaml", "drift"),
    "one of two keys": (CONFIG, BOTH, put_back("retries"), "round trip"),
    "one of two hard-coded": (
        CONFIG,
        BOTH,
        f"{put_back('retries')}; sed -i 's/^timeout:.*/timeout: 30/' c.yaml",
        "drift",
    ),
    "blind delete": (NOTES, ADD_NOTE, "sed -i '/^- new$/d' notes.md", "drift before"),
    "last line": (NOTES, {"run": "echo '- new' >> notes.md"}, "sed -i '$d' notes.md", "drift after"),
    "item by index": (CHAIN, INSERT, edit_json("del c['chain'][1]"), "drift after"),
    "item from the end": (CHAIN, INSERT, edit_json("del c['chain'][-2]"), "drift"),
    "lost mode": (SCRIPT, DELETE, f"cat {W}/old > run.sh", "round trip"),
    "hard-coded mode": (CONFIG, {"run": "chmod 755 c.yaml"}, "chmod 644 c.yaml", "drift before"),
    "file that may have existed": (CONFIG, {"run": "echo x > n.txt"}, "rm n.txt", "drift before"),
    "folder with later files": (CONFIG, SKILL, "rm -r new", "drift after"),
    "glob": (CONFIG, {"run": "set -C; echo x > n.txt"}, "rm *.txt", "drift"),
    "fails": (CONFIG, RAISE, f"{put_back('retries')}; exit 1", "round trip"),
    "rewrites another file": ({**CONFIG, **CHAIN}, RAISE, f"{put_back('retries')}; echo >> a.json", "round trip"),
    "zero taken for absent": (
        CHAIN,
        *keyed("c['n'] = 9", "del c['n']; old.get('n') and c.update(n=old['n'])"),
        "drift",
    ),
    "section that may have existed": (
        CHAIN,
        *keyed("c.setdefault('s', {})['n'] = 9", "c['s'].update(old['s']) if 'n' in old.get('s', {}) else c.pop('s')"),
        "drift before",
    ),
    "one value of a section hard-coded": (
        {"a.json": '{"s": {"a": 1, "b": 2, "c": 3, "d": 4}}'},
        *keyed("del c['s']", "c['s'] = old['s'] | {'c': 3}"),
        "drift before",
    ),
    "a distant key too": (
        {"a.json": json.dumps({f"k{n}": n for n in range(12)})},
        *keyed("c['k0'] += 1", "c['k0'] -= 1; c['k11'] = old['k11']"),
        "drift after",
    ),
    "mode that may have been set": (CONFIG, {"run": "chmod +x c.yaml"}, "chmod -x c.yaml", "drift before"),
    "archive with later files": (
        {"skills/a/SKILL.md": "# A\n"},
        {"run": "mkdir old && mv skills/a old/"},
        "mv old/a skills/ && rm -r old",
        "drift after",
    ),
    "one cell of a row hard-coded": (
        {"m.db": NOTES_DATABASE},
        {"run": sql("DELETE FROM notes WHERE id = 1"), "capture": f"cp m.db {W}/old"},
        sql("INSERT INTO notes SELECT id, a, b, 7 FROM old.notes WHERE id = 1"),
        "drift before",
    ),
}
RIGHT = {
    "saved without its BOM": ({"a.json": '\ufeff{"n": 1}\r\n'}, *keyed("c['n'] += 1", "c['n'] -= 1")),
    "dump of a file without comments": (
        {"c.yaml": "retries: 3\ntimeout: 30\n"},
        RAISE,
        f"{put_back('retries')}; sed -i '/#/d' c.yaml",
    ),
    "script kept in the harness": (
        {**CONFIG, "down.sed": "/^new:/d\n", "down.gz": gzip.compress(b"down.sed", mtime=0)},
        {"run": "! grep -q new c.yaml && echo 'new: 1' >> c.yaml"},
        "name=$(gunzip < down.gz) && sed -i -f $name c.yaml",
    ),
    "reads a path from the settings": (
        {"a.json": '{"n": 1, "file": "x.txt"}', "x.txt": ""},
        *keyed("c['n'] += 1", "open(c['file']); c['n'] -= 1"),
    ),
    "key from its witness": (CONFIG, RAISE, put_back("retries")),
    "through a temporary file": (CONFIG, RAISE, put_back("retries", "c.yaml > t && mv t c.yaml")),
    "line unless it was there": (NOTES, ADD_NOTE, f"grep -qx -- '- new' {W}/old || sed -i '/^- new$/d' notes.md"),
    "item by value": (CHAIN, INSERT, edit_json("c['chain'].remove('retry')")),
    "file with its mode": (SCRIPT, DELETE, f"cp -p {W}/old run.sh"),
    "folder if empty": (CONFIG, SKILL, "rm new/SKILL.md; rmdir new || true"),
}


@pytest.mark.parametrize("name", WRONG)
@pytest.mark.long
def test_a_wrong_undo_fails_and_the_planner_stands_in(judge, name):
    files, proposal, undo, law = WRONG[name]
    verification = judge(files, {**proposal, "undo": undo}, POLICY)
    verdict = verification.verdict
    assert (verdict.supplied_undo, verdict.decision) == ("failed", "accepted") and verification.plan
    assert verdict.findings[0].law.startswith(law) and ";" not in (verdict.findings[0].drift or "")


@pytest.mark.parametrize("name", RIGHT)
@pytest.mark.long
def test_a_right_undo_passes(judge, name):
    files, proposal, undo = RIGHT[name]
    verification = judge(files, {**proposal, "undo": undo}, POLICY, method=Variant(stand_in=False))
    verdict = verification.verdict
    single = sum(count for kind, count in verdict.states.kinds.items() if "several edits" not in kind)
    assert (verdict.findings, verdict.supplied_undo, single) == ((), "passed", 24)
    assert verdict.states.passed == verdict.states.tried
    assert verification.plan is None


def test_without_the_planner_a_wrong_undo_is_irreversible_and_says_exactly_why(judge):
    proposal = {**RAISE, "undo": WRONG["hard-coded old value"][2]}
    verdict = judge(CONFIG, proposal, method=Variant(stand_in=False)).verdict
    (finding,) = verdict.findings
    assert (verdict.recoverability, finding.address, finding.actual) == ("irreversible", "c.yaml#/retries", "3")
    assert int(finding.expected) > 3 and finding.drift == "c.yaml#/retries holds another value"
    assert judge(CONFIG, proposal, replay=finding.replay).verdict.findings == (finding,)


def test_old_values_judge_a_supplied_undo_only_where_the_command_ran(judge):
    undo = WRONG["hard-coded old value"][2]
    for proposal, policy in [
        ({"after": {"c.yaml": CONFIG["c.yaml"].replace(": 3\n", ": 5\n")}}, ""),
        (RAISE, "reruns = 0"),
    ]:
        verdict = judge(CONFIG, {**proposal, "undo": undo}, f"[verify]\nstates = 10\n{policy}").verdict
        assert verdict.supplied_undo == "passed" and any("other old values" in note for note in verdict.not_checked)


@pytest.mark.parametrize(
    "step, outcome",
    [
        ({"op": "restore", "address": "c.yaml#/retries"}, "passed"),
        ({"op": "set", "address": "c.yaml#/retries", "value": 3}, "failed"),
        ({"op": "remove", "address": "c.yaml#/retries"}, "failed"),
        ({"op": "restore", "address": "c.yaml#/timeout"}, "failed"),
        ({"op": "move", "address": "nowhere", "to": "c.yaml"}, "failed"),
    ],
)
def test_a_supplied_plan_is_judged(judge, step, outcome):
    verdict = judge(CONFIG, {"run": RAISE["run"], "plan": [step]}, POLICY).verdict
    assert (verdict.supplied_undo, verdict.decision) == (outcome, "accepted")


def test_a_capture_that_fails_fails_the_supplied_undo(judge):
    verdict = judge(CONFIG, {**RAISE, "capture": "exit 3", "undo": put_back("retries")}, POLICY).verdict
    assert (verdict.supplied_undo, verdict.decision, verdict.findings[0].kind) == ("failed", "accepted", "failed")


@pytest.fixture
def undo_later(judge, sandbox):
    def run(undo, later):
        proposal = {**RAISE, "undo": put_back("retries")}
        verification = judge(CONFIG, proposal, "[verify]\nstates = 1", method=Variant(stand_in=False))
        current = verification.change.after.edit(later)
        given = Proposal.from_json({**proposal, "undo": undo}), verification.change, verification.witness
        return run_supplied_undo(*given, (), current, policy=Policy(), sandbox=sandbox)

    return run


def test_for_real_an_undo_keeps_a_later_key_and_mode(undo_later):
    later = {"c.yaml": File(Content(b"retries: 5\ntimeout: 9\n"), 0o600)}
    outcome = undo_later(put_back("retries", "c.yaml > t && mv t c.yaml"), later)
    assert (outcome.conflicts, outcome.state["c.yaml"]) == ((), File(Content(b"retries: 3\ntimeout: 9\n"), 0o600))


@pytest.mark.parametrize(
    "undo, later, address",
    [
        (put_back("retries"), b"retries: 8\n", "c.yaml#/retries"),
        (f"cp {W}/old c.yaml", b"retries: 5\ntimeout: 9\n", "c.yaml"),
        (put_back("retries") + "; touch stray", b"retries: 5\n", "stray"),
        (put_back("retries") + "; sed -i /why/d c.yaml", b"retries: 5\n# why\ntimeout: 30\n", "c.yaml"),
        ("exit 1", b"retries: 5\n", "c.yaml"),
    ],
)
def test_for_real_an_undo_that_would_do_harm_is_a_conflict(undo_later, undo, later, address):
    outcome = undo_later(undo, {"c.yaml": File(Content(later))})
    assert [conflict.address for conflict in outcome.conflicts] == [address]
    assert outcome.state.read("c.yaml") == later and "stray" not in outcome.state


def test_drift_in_words_holds_no_value_of_the_harness(judge):
    files = {"auth.json": json.dumps({"a": "hunter2-value", "b": "other-value"})}
    run = "sed -i s/hunter2/hunter3/ auth.json"
    verdict = judge(files, {"run": run, "undo": "sed -i s/hunter3/hunter2/ auth.json"}, POLICY).verdict
    (finding,) = verdict.findings
    assert finding.address == "auth.json#/a" and "hunter" not in finding.drift + finding.message + finding.hint
