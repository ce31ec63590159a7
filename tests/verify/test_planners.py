"""The check can fail: each broken planner is caught, and the real one is not."""

import json
from dataclasses import replace

import pytest

from evoundo import planner
from evoundo.evolution.repair.variant import Variant
from evoundo.model.change import Obstacle, Outcome
from evoundo.model.content import Content
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import File, Link
from evoundo.resources.inodes import with_files
from evoundo.verify.undos import PlanUndo


def planning_by(revert, **switches):
    """A way to verify in which `revert`, which gives a state or an outcome, stands for the planner's."""

    class Replaced(PlanUndo):
        def revert(self, plan, change, current):
            result = revert(plan, change, current)
            return result if isinstance(result, Outcome) else Outcome(result)

    class Replacing(Variant):
        def undos(self, proposal, runner):
            return [Replaced()]

    return Replacing(**switches)


def right(plan, change, current):
    return planner.revert(plan, change, current).state


def does_nothing(plan, change, current):
    return current


def restores_the_snapshot(plan, change, current):
    inodes = {path: (change.before.get(path), current.get(path)) for path in change.paths}
    return current.edit({path: old and replace(old, mode=now.mode) for path, (old, now) in inodes.items()})


def removes_by_index(plan, change, current):
    if current == change.after:
        return change.before
    data = json.loads(current.read("a.json"))
    del data["chain"][1]
    return with_files(current, {"a.json": json.dumps(data).encode()})


def forgets_a_mode(plan, change, current):
    state = right(plan, change, current)
    return state.edit({path: File(state[path].content) for path in change.paths})


def skips_a_file(plan, change, current):
    return right(plan, change, current).edit({change.paths[-1]: current.get(change.paths[-1])})


def drops_comments(plan, change, current):
    state = right(plan, change, current)
    return with_files(state, {"a.yaml": b"".join(x for x in state.read("a.yaml").splitlines(True) if b"#" not in x)})


def restores_other_files(plan, change, current):
    return right(plan, change, current).edit({"other.md": change.before["other.md"]})


YAML = {"a.yaml": "x: 1\ny: 2\n"}, {"a.yaml": "x: 5\ny: 2\n"}
BROKEN = {
    does_nothing: (*YAML, "round trip", "a.yaml#/x"),
    restores_the_snapshot: (*YAML, "drift after", "a.yaml"),
    drops_comments: (*YAML, "drift", "a.yaml"),
    restores_other_files: ({**YAML[0], "other.md": "Hello.\n"}, YAML[1], "drift after", "other.md"),
    removes_by_index: (
        {"a.json": '{"chain": ["log", "cache"]}'},
        {"a.json": '{"chain": ["log", "retry", "cache"]}'},
        "drift after",
        "a.json#/chain",
    ),
    forgets_a_mode: ({"run.sh": File(Content(b"true\n"), 0o755)}, {"run.sh": None}, "round trip", "run.sh"),
    skips_a_file: (dict.fromkeys("abc", "1\n"), dict.fromkeys("abc", "2\n"), "round trip", "c"),
}


@pytest.mark.parametrize("revert", BROKEN, ids=lambda revert: revert.__name__)
def test_a_broken_planner_is_caught(judge, revert):
    before, after, law, address = BROKEN[revert]
    verdict = judge(before, {"after": after}, method=planning_by(revert)).verdict
    assert (verdict.decision, verdict.recoverability) == ("rejected", "irreversible")
    finding = verdict.findings[0]
    assert finding.kind == "not-restored" and finding.law.startswith(law) and finding.address.startswith(address)
    assert finding.expected != finding.actual and finding.hint
    assert judge(before, {"after": after}).verdict.decision == "accepted"


def test_a_round_trip_that_restores_the_values_but_not_the_bytes_is_caught(judge):
    def reindents(plan, change, current):
        state = right(plan, change, current)
        return with_files(state, {"a.json": json.dumps(json.loads(state.read("a.json")), indent=4).encode()})

    method = planning_by(reindents)
    verdict = judge({"a.json": '{"x": 1}'}, {"after": {"a.json": '{"x": 2}'}}, method=method).verdict
    assert verdict.recoverability == "irreversible"
    assert {(finding.kind, finding.law) for finding in verdict.findings} == {("not-restored", "round trip")}


FORMATS = {
    "a.json": ('{"x": 1, "y": [1, 2]}', '{"x": 2, "y": [1, 2, 3]}'),
    "a.json5": ("{\n  // why\n  x: 'a',\n  y: 1,\n}\n", "{\n  // why\n  x: 'b',\n  y: 1,\n}\n"),
    "a.jsonl": ('{"n": 1}\n', '{"n": 1}\n{"n": 2}\n'),
    "a.yaml": ("chain:\n- name: log\n  level: 1\n- name: retry\n", "chain:\n- name: log\n  level: 2\n- name: retry\n"),
    "many.yaml": ("a: 1\n---\nb: 1\n", "a: 1\n---\nb: 2\n"),
    "a.toml": ('m = "a"\n\n[s.fs]\nc = "f"\n', 'm = "a"\n\n[s.fs]\nc = "f"\n\n[s.web]\nc = "w"\n'),
    "list.toml": ('[[p]]\nn = "a"\n', '[[p]]\nn = "a"\n\n[[p]]\nn = "b"\n'),
    ".env": ("A=1\n# b\nB=x\n", "A=1\n# b\nB=y\nC=3\n"),
    "a.ini": ("[s]\na = 1\n\n[t]\nb = 2\n", "[s]\na = 2\n\n[t]\nb = 2\n"),
    "SKILL.md": ("---\nname: a\nmodel: s\n---\n# A\n", "---\nname: a\nmodel: l\n---\n# A\n"),
    "A.md": ("# A\n\n1. Read\n2. Write\n", "# A\n\n1. Read\n2. Plan\n3. Write\n\n## B\n\n- b\n"),
    "windows.md": ("\ufeff- a\r\n- b\r\n- c", "\ufeff- a\r\n- c"),
    "headless.md": ("---\nname: a\n---\n\n# A\n\nText.\n", "# A\n\nText.\n"),
    "compacted.md": ("# A\n\n## B\n\n- b\n- c\n\n## D\n\n- d\n", "# A\n\nDo b, c and d.\n"),
    "empty.yaml": ("# nothing yet\n", "# nothing yet\na: 1\n"),
    "mac.env": ("A=1\rB=x\r", "A=1\rB=y\r"),
    "one-line.txt": ("Be brief.", "Be exact."),
    "empty.txt": ("", "Be exact.\n"),
    "wide.txt": ("a\nb\n".encode("utf-16"), "a\nc\n".encode("utf-16")),
    "latin.txt": (b"caf\xe9\nb\n", b"caf\xe9\nc\n"),
    "run.sh": ("#!/bin/sh\necho a\necho b\n", "#!/bin/sh\necho a\necho c\n"),
    "tools.py": (
        '"""Tools."""\n\n\ndef read():\n    return 1\n\n\nTOOLS = [read]\n',
        '"""Tools."""\n\n\ndef read():\n    return 2\n\n\ndef find():\n    return []\n\n\nTOOLS = [read, find]\n',
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_in_every_format_the_real_planner_passes_and_a_snapshot_does_not(judge, name):
    before, after = FORMATS[name]
    verdict = judge({name: before}, {"after": {name: after}}).verdict
    assert (verdict.decision, verdict.findings) == ("accepted", ())
    assert verdict.states.passed == sum(verdict.states.kinds.values()) == 50 and verdict.states.refused <= 10
    method = planning_by(restores_the_snapshot)
    assert judge({name: before}, {"after": {name: after}}, method=method).verdict.recoverability == "irreversible"


@pytest.mark.parametrize("name", ["a.md", "a.env", "a.py"])
@pytest.mark.parametrize(
    "before, after",
    [
        ("a=1\r\nb=2\r\n", "a=1\r\nb=2\r\nc=3\n"),
        ("a=1\nb=2\r\nc=3\n", "a=1\nb=4\r\nc=3\n"),
        ("a=1\nb=2\r\nc=3\n", "a=1\r\nb=2\r\nc=3\r\n"),
        ("a=1\nb=2\r\nc=3\n", "b=2"),
        ("a=1\r\nb=2\nc=3", ""),
    ],
)
def test_mixed_line_ends_are_no_reason_to_reject(judge, name, before, after):
    assert judge({name: before}, {"after": {name: after}}).verdict.findings == ()


@pytest.mark.parametrize(
    "name, before",
    [
        ("a.py", "class A:\n  a = 1\n\n  def b(self):\n    c(1)\n    d(2)\n"),
        ("a.ts", "class A {\n  a = 1\n\n  b() {\n    c(1)\n  }\n}\n\nconst T = {\n  a: 1,\n  b: 2,\n}\n"),
    ],
)
@pytest.mark.parametrize("step", ["\t", "    "])
def test_code_may_be_indented_anew(judge, name, before, step):
    assert judge({name: before}, {"after": {name: before.replace("  ", step)}}).verdict.findings == ()


def test_links_modes_binaries_and_folders_drift_too(judge, state_of):
    before = {"ln": Link("a"), "run": File(Content(b"true\n")), "icon": b"\0\1", "old/x.md": "Gone.\n"}
    state = state_of(before)
    edits = {"ln": Link("b"), "run": File(Content(b"true\n"), 0o755), "icon": File(Content(b"\0\2")), "old": None}
    verdict = judge(before, Proposal(), observed=Run(state, state.edit(edits))).verdict
    assert (verdict.decision, verdict.states.passed) == ("accepted", 50)
    assert {
        "before: other value",
        "before: absent",
        "after: mode",
        "after: another file",
    } <= verdict.states.kinds.keys()


def test_every_kind_of_aimed_case_is_sampled_and_counted(judge, state_of):
    before = {"a.yaml": "x: 1\ny: [a]\nw: 0\n"}
    past = state_of({"a.yaml": "x: 1\ny: [a]\n"})
    kinds = judge(before, {"after": {"a.yaml": "x: 2\ny: [a, b]\nw: 0\nz: 1\n"}}, history=[past]).verdict.states.kinds
    own = {f"before: {kind}" for kind in ("other value", "absent", "exists already", "already made")}
    near = ("sibling key", "sibling value", "item in front", "item behind", "comment", "reformat", "another file")
    assert {*own, *(f"after: {kind}" for kind in near), "history"} <= kinds.keys()


def timid(plan, change, current):
    """It refuses whenever a changed file is not as the mutation left it."""
    is_untouched = all(current.get(path) == change.after.get(path) for path in change.paths)
    return right(plan, change, current) if is_untouched else Outcome(current, (Obstacle("a", "moved"),))


def test_a_planner_that_mostly_refuses_gives_too_little_evidence(judge):
    def more_timid(plan, change, current):
        return (
            timid(plan, change, current) if change.before == original else Outcome(current, (Obstacle("a", "moved"),))
        )

    files, proposal = {"a.txt": "one\ntwo\nthree\n"}, {"after": {"a.txt": "one\n2\nthree\n"}}
    original = judge(files, proposal).change.before
    verdict = judge(files, proposal, "[verify]\nstates = 5", method=planning_by(more_timid)).verdict
    assert (verdict.recoverability, verdict.states.tried + verdict.states.refused) == ("unknown", 20)
    assert [finding.kind for finding in verdict.findings] == ["missing-evidence"]


def test_a_planner_that_refuses_every_distant_key_is_no_way_back(judge):
    files = {"a.yaml": "model:\n  name: a\nother:\n  x: 1\n"}
    verdict = judge(
        files, {"after": {"a.yaml": files["a.yaml"].replace(": a", ": b")}}, method=planning_by(timid)
    ).verdict
    assert (verdict.recoverability, verdict.states.kinds) == ("irreversible", {"after: distant key": 1})


def test_a_failure_is_shrunk_to_one_edit_and_replays(judge):
    def assumes_k7(plan, change, current):
        state = right(plan, change, current)
        return with_files(state, {"a.json": json.dumps(json.loads(state.read("a.json")) | {"k7": 0}).encode()})

    before, after = ({"a.json": json.dumps({f"k{n}": value for n in range(12)})} for value in (0, 1))
    method = planning_by(assumes_k7)
    (finding,) = judge(before, {"after": after}, seed=3, method=method).verdict.findings
    assert (finding.address, finding.law, finding.drift) == (
        "a.json#/k7",
        "drift before",
        "a.json#/k7 holds another value",
    )
    replayed = judge(before, {"after": after}, method=method, replay=finding.replay).verdict
    assert (replayed.findings, replayed.states.tried) == ((finding,), 1)
    assert judge(before, {"after": after}, replay=finding.replay).verdict.findings == ()


@pytest.mark.parametrize("token", ["", "nonsense", "0.a1", "0.w0", "0.h3", "0.b1.f0"])
def test_a_token_of_no_state_is_refused(judge, token):
    with pytest.raises(InputError):
        judge(YAML[0], {"after": YAML[1]}, replay=token)


def test_failing_states_can_be_counted(judge):
    method = planning_by(restores_the_snapshot, exhaustive=True)
    states = judge(YAML[0], {"after": YAML[1]}, method=method).verdict.states
    assert states.tried == 50 and 20 <= states.passed <= 35


def test_the_weaker_laws_alone_miss_a_snapshot(judge):
    method = planning_by(restores_the_snapshot, select=lambda cases: (c for c in cases if c.law == "drift before"))
    verdict = judge(YAML[0], {"after": YAML[1]}, "[verify]\nstates = 10", method=method).verdict
    assert verdict.recoverability == "recoverable"
