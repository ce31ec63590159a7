import json
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from driver import run_evoundo
from model_server import ModelServer, Raw

from evoundo.audit.readers.native import parse_record
from evoundo.evolution.repair.prompt import Settings
from evoundo.evolution.study import trials
from evoundo.evolution.study.design import HiddenStates, half_unlike, wilson
from evoundo.evolution.study.results import ArmResult, Results, Screening
from evoundo.evolution.study.rules import Rules
from evoundo.model.change import Effect
from evoundo.model.errors import InputError
from evoundo.model.verdict import Finding, States, Verdict
from evoundo.verify.one_state import LawCheck

BEFORE = {"config.yaml": "model:\n  size: 1\n  name: a\n", "notes.txt": "first\n"}
RESIZE = {"before": BEFORE, "after": {"config.yaml": "model:\n  size: 2\n  name: a\n"}}
WHOLE_FILE = {"plan": [{"op": "restore", "address": "notes.txt"}]}
RECORDS = {
    "sound": RESIZE,
    "key": RESIZE | WHOLE_FILE,
    "file": {"before": BEFORE, "after": {"tool.sh": "true\n"}} | WHOLE_FILE,
    "escape": {"before": BEFORE, "run": "echo x > ../outside"},
    "useless": RESIZE | WHOLE_FILE | {"capability": "false"},
    "broken": {"before": BEFORE, "run": "exit 1"},
    "no harness": {"run": "true"},
}
KEY = {"plan": [{"op": "restore", "address": "config.yaml#/model/size"}]}


@pytest.fixture
def study(tmp_path):
    def run(*options, ids=RECORDS):
        log = tmp_path / "log.jsonl"
        log.write_text("".join(json.dumps(RECORDS[id] | {"id": id}) + "\n" for id in ids))
        return run_evoundo("study", log, "--out", tmp_path / "out", *options)

    return run


def counts(done):
    return {(c["arm"], c["stratum"]): (c["repaired"], c["failures"]) for c in json.loads(done.stdout)["cells"]}


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))],
)
def test_wilson_intervals(successes, trials, interval):
    assert wilson(successes, trials) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize(
    ("passed", "tried", "kind", "admitted"),
    [(39, 40, "not-restored", True), (38, 40, "not-restored", False), (39, 40, "network", False), (30, 30, "", False)],
)
def test_the_hidden_state_rule(passed, tried, kind, admitted):
    effects, findings = (Effect("a", "created"),), (Finding(kind, "", ""),)
    verdict = Verdict("", "rejected", "irreversible", "", effects, findings, States(tried, passed))
    assert HiddenStates(None, None, 0).admits(verdict) == admitted


def test_hidden_states_are_new(monkeypatch):
    tried, original = [], LawCheck.drifted

    def noting(self, case, **how):
        tried.append(case)
        return original(self, case, **how)

    monkeypatch.setattr(LawCheck, "drifted", noting)
    with trials.subject(parse_record(RECORDS["key"]), 0) as subject:
        trial = subject.repair(Rules(), Settings("exact", "L0"))
    development, hidden = ({case.words for case in tried if (case.token.seed == 0) == first} for first in (True, False))
    assert (trial.rounds, trial.tried, trial.passed) == (("passed",), 40, 40)
    assert len(development) >= 10
    assert hidden
    assert development.isdisjoint(hidden)
    assert trial.unlike > 0


def test_new_kinds_of_drift_take_every_other_turn_while_they_last():
    cases = (SimpleNamespace(kind=kind) for kind in "aaaaaxaayaz")
    assert "".join(case.kind for case in half_unlike({"a"}, cases)) == "axayazaaaaa"


def test_the_rules_need_addresses_for_a_nested_key_in_l0():
    with trials.subject(parse_record(RECORDS["key"]), 0) as subject:
        repaired = [subject.repair(Rules(), Settings(feedback, "L0")).repaired for feedback in ("exact", "coarse")]
    assert repaired == [True, False]


def test_a_contract_that_is_too_narrow_is_a_failure_too():
    with trials.subject(parse_record(RESIZE | {"touches": ["notes.txt"]}), 0) as subject:
        assert subject.screen().stratum == "L0"
        assert subject.repair(Rules(), Settings("exact", "L0")).rounds == ("passed",)


def test_a_whole_study_by_rules(study, tmp_path):
    done = study("--rules", "--json", "--jobs", "2", ids=[*RECORDS, "key"])
    report, cells = json.loads(done.stdout), counts(done)
    assert report["screened"] == {"passed": 1, "failed": 2, "escaped": 1, "no gain": 1, "broken": 1, "unreadable": 1}
    for arm, repaired in {"oracle-L0": "100", "oracle-L1": "110", "exact-L0": "100", "exact-L1": "110"}.items():
        assert [cells[arm, stratum] for stratum in ("L0", "L1", "neither")] == [(int(n), 1) for n in repaired]
    assert len(cells) == 7 * 3
    table = (tmp_path / "out/report.md").read_text()
    assert "fixed rules, not a model" in table
    assert "1/1 100% (21-100)" in table
    assert "Fewer than 40 failures" in table
    plot = ElementTree.parse(tmp_path / "out/plot.svg")
    assert len(plot.findall("{*}circle")) == len(cells)


def test_a_study_resumes_after_an_outage_and_spends_nothing_on_an_escape(study, tmp_path):
    options = ["--arm", "retry", "--arm", "exact-L1", "--rounds", "1", "--json", "--model", "<b>&"]
    ids = ["key", "escape"]
    with ModelServer("I would rather not.", Raw("gone", 404), KEY) as server:
        stopped = study("--model-url", server.url, *options, ids=ids)
        with (tmp_path / "out/results.jsonl").open("a") as results:
            results.write('{"version": 1, "of": {"cut')
        resumed, again = (study("--model-url", server.url, *options, ids=ids) for _ in range(2))
    assert (stopped.returncode, resumed.returncode, len(server.requests)) == (3, 0, 3)
    assert "Unfinished" in stopped.stdout
    assert [counts(resumed)[cell] for cell in [("retry", "L0"), ("exact-L1", "L0"), ("exact-L1", "neither")]] == [
        (0, 1),
        (1, 1),
        (0, 1),
    ]
    assert again.stdout == resumed.stdout
    assert "#/model/size" not in server.said(0)
    assert "#/model/size" in server.said(2)
    assert "Repairer: the model <b>&" in "".join(ElementTree.parse(tmp_path / "out/plot.svg").getroot().itertext())


def test_screening_stops_when_the_strata_are_full(study):
    done = study("--rules", "--json", "--stratum", "L0", "--per-stratum", "1", "--arm", "retry")
    assert json.loads(done.stdout)["screened"] == {"passed": 1, "failed": 1}


def test_results_are_kept_apart_by_what_they_depend_on(tmp_path):
    path = tmp_path / "results.jsonl"
    Results(path).ensure(ArmResult, {"repairer": "a"}, lambda: ArmResult(("passed",), 40, 40))
    assert Results(path).find(ArmResult, {"repairer": "a"}) == ArmResult(("passed",), 40, 40)
    assert Results(path).find(ArmResult, {"repairer": "b"}) is None
    with pytest.raises(InputError, match="damaged"):
        Results(path).find(Screening, {"repairer": "a"})
    path.write_text('{"version": 2, "of": {}, "result": {}}\n')
    with pytest.raises(InputError, match="version 1"):
        Results(path)


@pytest.mark.parametrize(("options", "words"), [([], "--model-url"), (["--rules", "--arm", "exact"], "exact-L0")])
def test_a_bad_call_is_refused(study, tmp_path, options, words):
    done = study(*options)
    assert (done.returncode, words in done.stderr, (tmp_path / "out").exists()) == (2, True, False)
