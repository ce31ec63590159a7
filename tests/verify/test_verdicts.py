"""Everything besides the laws that decides a verdict, and what it says was not checked."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from driver import probe
from hypothesis import given, settings
from hypothesis import strategies as st

from evoundo.model.errors import MachineError
from evoundo.model.outside import Outside
from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Link, State
from evoundo.model.verdict import Score
from evoundo.resources.inodes import state_of, with_files
from evoundo.verify import verify

FEW = "[verify]\nstates = 6\nreruns = 3\n"
CONFIG = {"c.yaml": "retries: 3\ntimeout: 30\n"}
RAISED = {"after": {"c.yaml": "retries: 5\ntimeout: 30\n"}}
RAISE = "sed -i 's/^retries: .*/retries: 5/' c.yaml"


class Counting:
    def __init__(self, sandbox):
        self.sandbox, self.commands = sandbox, []

    def run(self, command, state):
        self.commands.append(command.text)
        return self.sandbox.run(command, state)


class Missing:
    def run(self, command, state):
        raise MachineError("The sandbox failed.")


def found(verdict):
    return [(finding.kind, finding.address) for finding in verdict.findings]


def test_a_command_is_run_again_in_at_most_reruns_states(judge, sandbox):
    counting = Counting(sandbox)
    verdict = judge(CONFIG, {"run": RAISE}, "[verify]\nreruns = 5", sandbox=counting).verdict
    assert (verdict.decision, verdict.states.passed, len(counting.commands)) == ("accepted", 60, 6)


@pytest.mark.parametrize("allowances", [(), (Outside("host", "example.test:443"),)])
def test_an_observed_run_is_not_run_again(judge, state_of, allowances):
    state = state_of(CONFIG)
    run = Run(state, with_files(state, {"c.yaml": b"retries: 5\n"}), outside=allowances)
    verdict = judge(CONFIG, {"run": "agent"}, FEW, observed=run, sandbox=Missing()).verdict
    notes = " ".join(verdict.not_checked)
    assert verdict.decision == "accepted" and "ran once" in notes and ("example.test:443" in notes) == bool(allowances)


def test_a_state_where_the_command_fails_is_not_tried(judge):
    verdict = judge(CONFIG, {"run": f"grep -qx 'retries: 3' c.yaml && {RAISE}"}, FEW).verdict
    assert (verdict.decision, verdict.states.tried) == ("accepted", 7) and "before: absent" not in verdict.states.kinds


def test_an_escape_in_a_generated_state_is_found(judge, home_folder):
    verdict = judge(CONFIG, {"run": f"grep -q retries c.yaml || touch {home_folder}/x; {RAISE}"}).verdict
    (finding,) = verdict.findings
    assert (verdict.recoverability, finding.kind) == ("irreversible", "outside-write")
    assert finding.drift == "c.yaml#/retries is absent"


def test_an_escape_in_an_earlier_state_is_found(judge, state_of, home_folder):
    history = [state_of({**CONFIG, "legacy": "1"})]
    verdict = judge(CONFIG, {"run": f"test -e legacy && touch {home_folder}/x; {RAISE}"}, history=history).verdict
    assert (verdict.recoverability, verdict.findings[0].replay) == ("irreversible", "0.h0.r")


@pytest.mark.parametrize(
    "proposal, kind",
    [
        ({"run": f"{RAISE}; exit 7"}, "failed"),
        ({"run": "sleep 30"}, "timeout"),
        ({"patch": "--- a/c.yaml\n+++ b/c.yaml\n@@ -1 +1 @@\n-absent: 1\n+absent: 2\n"}, "stale"),
    ],
)
def test_a_mutation_that_did_not_happen_is_unknown(judge, proposal, kind):
    verdict = judge(CONFIG, proposal, f"[verify]\ntimeout = {0.3 if kind == 'timeout' else 60}").verdict
    assert (verdict.decision, verdict.recoverability, verdict.findings[0].kind) == ("rejected", "unknown", kind)


def test_an_unreadable_database_is_unknown(judge):
    verdict = judge(CONFIG, {"after": {"m.db": b"SQLite format 3\0" + b"torn" * 300}}).verdict
    assert (verdict.recoverability, found(verdict)) == ("unknown", [("missing-evidence", "m.db")])


@pytest.mark.parametrize("role", ["check", "workload"])
def test_probes_whose_sandbox_fails_are_missing_evidence(judge, role):
    verdict = judge(CONFIG, RAISED, FEW + probe("true", role), sandbox=Missing()).verdict
    assert (verdict.recoverability, found(verdict)) == ("unknown", [("missing-evidence", "")])
    assert f"The {role}s were not run." in verdict.not_checked


def test_files_alone_need_no_sandbox(judge):
    verdict = judge(CONFIG, RAISED, FEW, sandbox=Missing()).verdict
    assert verdict.decision == "accepted" and "No command ran, so only files were judged." in verdict.not_checked


def test_a_mutation_with_no_effect_is_accepted_and_says_so(judge):
    verdict = judge(CONFIG, {"run": "true"}, probe("false")).verdict
    assert (verdict.decision, verdict.effects, verdict.states.tried) == ("accepted", (), 0)
    assert any("Nothing that is tracked changed" in note for note in verdict.not_checked)


def test_only_a_file_that_parsed_can_stop_parsing(judge):
    files = {"good.json": "{}", "bad.json": "{"}
    verdict = judge(files, {"after": {"good.json": "{{", "bad.json": "{{"}}, FEW).verdict
    assert (verdict.decision, verdict.recoverability) == ("rejected", "recoverable")
    assert found(verdict) == [("syntax", "good.json")]


def test_only_a_check_that_passed_can_stop_passing(judge):
    checks = probe("grep 'retries: 3' c.yaml || (echo too many; false)", name="new") + probe("false", name="old")
    verdict = judge(CONFIG, RAISED, FEW + checks).verdict
    assert (found(verdict), verdict.findings[0].actual) == ([("check", "new")], "too many")
    assert "The check 'old' fails without the change too." in verdict.not_checked


def test_an_old_fault_does_not_hide_a_new_one(judge):
    check = probe("echo fault: old; grep -q 'retries: 5' c.yaml && echo fault: new; false")
    assert [finding.actual for finding in judge(CONFIG, RAISED, FEW + check).verdict.findings] == ["new"]


@pytest.mark.parametrize(
    "sign, keep, decision", [("", True, "accepted"), ("-", True, "rejected"), ("-", False, "accepted")]
)
def test_a_kept_score_must_not_fall(judge, sign, keep, decision):
    check = probe(f"echo score: 0; sed -n 's/retries: /score: {sign}/p' c.yaml", keep_score=keep)
    verdict = judge(CONFIG, RAISED, FEW + check).verdict
    assert (verdict.decision, verdict.scores) == (decision, (Score("check", float(f"{sign}3"), float(f"{sign}5")),))


@pytest.mark.parametrize(
    "rules, after, decision, findings",
    [
        ("", {"evoundo.toml": "# off"}, "rejected", [("protected", "evoundo.toml")]),
        ("", {".git/config": "x"}, "rejected", [("protected", ".git")]),
        ('protect = ["checks/"]', {"checks": None}, "rejected", [("protected", "checks/a.sh")]),
        ('protect = ["c.yaml#/retries"]', RAISED["after"], "rejected", [("protected", "c.yaml#/retries")]),
        ('protect = ["c.yaml#/retries"]', {"c.yaml": None}, "rejected", [("protected", "c.yaml")]),
        ('protect = ["c.yaml#/timeout"]', RAISED["after"], "accepted", []),
        ('protect = ["*.js"]', {"node_modules/a/b.js": "1"}, "rejected", [("protected", "node_modules/a/b.js")]),
        ('review = ["c.yaml"]', RAISED["after"], "held", [("review", "c.yaml#/retries")]),
        ('ignore = ["*.log"]', {"old.log": None}, "held", [("review", "old.log")]),
        ('ignore = ["logs/"]', {"logs/new": "x"}, "accepted", []),
    ],
)
def test_the_policy_protects_reviews_and_ignores(judge, rules, after, decision, findings):
    verdict = judge({**CONFIG, "checks/a.sh": "true\n"}, {"after": after}, f"{FEW}[harness]\n{rules}").verdict
    assert (verdict.decision, found(verdict)) == (decision, findings)


def test_ignored_writes_are_carried_over_and_listed(judge):
    verification = judge(CONFIG, {"after": {"run.log": "x"}}, '[harness]\nignore = ["*.log"]')
    assert (verification.change.paths, list(verification.untracked)) == ([], ["run.log"])
    assert any("run.log" in note for note in verification.verdict.not_checked)


def test_touches_must_cover_the_effect(judge):
    after = {"c.yaml": "retries: 5\ntimeout: 9\n", "skills/a/SKILL.md": "# A\n"}
    verdict = judge(CONFIG, {"after": after, "touches": ["c.yaml#/retries", "skills/a/SKILL.md"]}, FEW).verdict
    assert (verdict.decision, found(verdict)) == ("rejected", [("undeclared", "c.yaml#/timeout")])


def test_the_cost_of_a_state_does_not_grow_with_the_harness():
    class Watched(dict):
        reads = 0

        def get(self, path):
            self.reads += 1
            return super().get(path)

    def reads(size):
        base = Watched(state_of({"c.yaml": b"retries: 3\n"} | {f"s/{n}.md": b"Text.\n" for n in range(size)}))
        verify(Proposal(after={"c.yaml": b"retries: 5\n"}), State(base), policy=parse_policy(""), sandbox=Missing())
        return base.reads

    assert reads(5000) <= 1.2 * reads(250)


DRAWN = """
from evoundo.model.change import Change
from evoundo.model.scope import Scope
from evoundo.resources.inodes import state_of, with_files
from evoundo.verify.schedule import Schedule
from itertools import islice
before = state_of({"a.json": b'{"x": 1, "l": ["a", {"n": "b"}]}', "a.md": b"- a\\n- b\\n", "other.toml": b"k = 1\\n"})
after = with_files(before, {"a.json": b'{"x": 2, "l": ["a"], "y": {}}', "a.md": b"- a\\n- c\\n", "n/n.py": b"n = 1"})
schedule = Schedule(Change(before, after), Scope(), 7)
for drift in [*islice(schedule.before(), 80), *islice(schedule.after(), 80)]:
    print([(edit.words, hasattr(edit.without, "content") and edit.without.content.read()) for edit in drift.edits])
"""


def test_a_seed_gives_the_same_drift_in_any_process_and_leaves_no_file(tmp_path):
    (tmp_path / "constants.py").write_text("NUMBERS = [2, 3, 101, 257, 499]\nWORDS = ['abc', 'xyzzy']\n")
    outputs = [
        subprocess.check_output(
            [sys.executable, "-Bc", prefix + DRAWN], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        for hash_seed, prefix in (("1", ""), ("2", "import constants"))
    ]
    assert outputs[0] == outputs[1] and outputs[0].count(b"\n") == 160
    assert os.listdir(tmp_path) == ["constants.py"]


def test_threads_and_a_users_own_property_test_get_the_same_verdict(state_of):
    def verdict(_=None):
        policy = parse_policy("[verify]\nstates = 20")
        return verify(Proposal.from_json(RAISED), state_of(CONFIG), policy=policy, sandbox=Missing(), seed=5).verdict

    @settings(max_examples=3)
    @given(st.integers())
    def inside(number):
        assert verdict() == alone

    alone = verdict()
    inside()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(verdict, range(4))) == [alone] * 4


def test_new_contents_below_a_link_do_not_replace_the_link(judge):
    verification = judge({"shared": Link("../elsewhere")}, {"after": {"shared/data": "x"}})
    assert (verification.verdict.decision, found(verification.verdict)) == ("rejected", [("failed", "shared/data")])
    assert not verification.change.paths


def test_a_kept_score_does_not_block_the_undo_of_an_improvement(harness):
    guard = harness.guard(CONFIG, FEW + probe("sed -n 's/retries: /score: /p' c.yaml", keep_score=True))
    guard.undo(guard.propose(**RAISED).id)
    assert harness.read("c.yaml") == CONFIG["c.yaml"]


def test_an_escape_where_the_file_is_missing_is_found(judge, home_folder):
    verdict = judge(CONFIG, {"run": f"test -e c.yaml || touch {home_folder}/x; {RAISE}"}).verdict
    assert (verdict.recoverability, verdict.findings[0].drift) == ("irreversible", "c.yaml is absent")


def test_a_supplied_undo_does_not_use_up_the_search_for_an_escape(judge, home_folder):
    run = f"test -e c.yaml || touch {home_folder}/x; sed -i 's/^retries: /&1/' c.yaml"
    verdict = judge(CONFIG, {"run": run, "undo": "sed -i 's/^retries: 1/retries: /' c.yaml"}).verdict
    assert (verdict.recoverability, verdict.findings[0].drift) == ("irreversible", "c.yaml is absent")


@pytest.mark.parametrize("seed", range(5))
def test_a_key_that_the_command_needs_does_not_hide_an_escape_at_another(judge, home_folder, seed):
    files = {"c.yaml": "a: 1\nb: 2\nc: 3\nd: 4\n"}
    run = f"grep -q a c.yaml || exit 1; grep -q c c.yaml || touch {home_folder}/x; sed -i 's/$/0/' c.yaml"
    assert judge(files, {"run": run}, seed=seed).verdict.recoverability == "irreversible"


@pytest.mark.parametrize(
    "path, before, after",
    [
        ("a.csv", "a,b\n1,2\n3,4", "a,b\n3,4\n"),
        (".env", "A=1\nB=2", "A=3\nB=2\n"),
        ("a.md", "---\nname: a\n---\n# T\n\nText.\n", ""),
        ("a.jsonl", '{"a":1}\n{"a":2}\n', ""),
        ("memories/MEMORY.md", "Likes tea.", ""),
        ("a.md", "Likes tea.\n§\nHas a dog.", "\n"),
        ("a.txt", "tea", "\ufeff"),
        ("a.py", "a = 1\r\n", ""),
        (".env", "A=1", "\r\n"),
        ("a.ini", "[a]", ""),
        ("a.jsonl", '{"a":1}', "\n"),
        ("a.jsonl", "\n", '{"a":1}'),
        ("a.yaml", "- a", ""),
        ("a.yaml", "", "- a"),
        ("a.yaml", "a: [:x]\n\t\nb: 1\n", "a: [:x, :y]\n\t\nb: 2\n"),
        ("a.md", "---\nhint: [a]\nb: 1\n---\n", "---\nhint: [a] [b]\nb: 1\n---\n"),
        ("a.json5", "{ a: 1 // x\n, b: 2\n}\n", "{ b: 2 // y\n, c: 3\n}\n"),
    ],
)
def test_a_harmless_edit_passes_whatever_the_seed(judge, path, before, after):
    assert not [
        f for seed in range(3) for f in judge({path: before}, {"after": {path: after}}, seed=seed).verdict.findings
    ]


@pytest.mark.parametrize("before", [None, "- a\n", "deep"])
@pytest.mark.parametrize(
    ("path", "deep"),
    [("a.yaml", "[" * 30_000 + "]" * 30_000), ("a.md", "".join(" " * n + "- a\n" for n in range(500)))],
    ids=["yaml", "markdown"],
)
def test_a_file_that_is_nested_too_deeply_is_rejected(judge, path, deep, before):
    files = {} if before is None else {path: before.replace("deep", deep + "\n")}
    verdict = judge(files, {"after": {path: deep}}).verdict
    assert verdict.decision == "rejected"
    assert [f.address for f in verdict.findings if f.kind == "syntax" and "64 levels" in f.message] == [path]


def test_a_private_folder_is_as_recoverable_as_any(judge):
    verdict = judge(CONFIG, {"run": "umask 077; mkdir -p s/t; echo a > s/t/a.md"}).verdict
    assert verdict.findings == () and verdict.states.kinds["after: file in new folder"]
