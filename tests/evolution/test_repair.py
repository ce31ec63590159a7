import base64
import json
import os
import re
from dataclasses import replace

import pytest
from driver import FEW_STATES, probe
from model_server import ModelServer, Raw, rate_limited

from evoundo.evolution.client import Endpoint
from evoundo.evolution.repair.examiner import Examiner
from evoundo.evolution.repair.prompt import Prompt, Settings
from evoundo.evolution.repair.propose import propose_with_repair
from evoundo.guard.harness import OpenHarness
from evoundo.model.proposal import Proposal
from evoundo.model.secrets import Secrets
from evoundo.model.verdict import Finding

# The agent's notes move to a new file, so what it writes later is stranded unless the undo carries it back.
AGENT = {"store.txt": "notes.txt\n", "notes.txt": "first\n", "config.yaml": "retries: 3\nname: a\n"}
REMEMBERS = FEW_STATES + probe('echo later >> "$(grep notes store.txt)"', "workload")
MOVE = {"run": "[ ! -e new-notes.txt ] && sed -i 's/^notes.txt$/new-notes.txt/' store.txt"}
FORGETS = {"undo": "sed -i 's/^new-notes.txt$/notes.txt/' store.txt; rm -f new-notes.txt"}
CARRIES = {
    "capture": "grep -qx notes.txt store.txt",
    "undo": "sed -i 's/^new-notes.txt$/notes.txt/' store.txt\n"
    "if [ -e new-notes.txt ]; then cat new-notes.txt >> notes.txt; rm new-notes.txt; fi",
}
UNDECLARED = {"run": "sed -i 's/^retries: .*/retries: 5/' config.yaml", "touches": ["config.yaml#/name"]}
ANYTHING = {"touches": ["*"]}


def repair(harness, proposal, *replies, endpoint=(), dry_run=False, **settings):
    with ModelServer(*replies) as server:
        verdict, done = propose_with_repair(
            OpenHarness(harness.root),
            Proposal.from_json(proposal),
            Endpoint(server.url, "scripted", **dict(endpoint)),
            Settings(**settings),
            seed=1,
            dry_run=dry_run,
        )
    return verdict, done, server


def outcomes(done):
    return [attempt.outcome for attempt in done.rounds]


def test_a_repaired_undo_is_committed_and_carries_later_notes_back(harness):
    guard = harness.guard(AGENT, REMEMBERS)
    with ModelServer("Let me think.", rate_limited(), FORGETS, f"Here:\n```json\n{json.dumps(CARRIES)}\n```") as server:
        done = harness.cli("propose", "--repair", *server.options, "--", MOVE["run"])
    assert done.returncode == 0, done.stdout + done.stderr
    assert "answer 1 could not be used" in done.stderr
    assert "answer 2 failed in the development states" in done.stderr
    assert "Repaired by answer 3 (4 calls, 300 tokens)" in done.stdout
    assert "cat new-notes.txt >> notes.txt" in done.stdout
    [entry] = guard.log()
    assert "The model scripted wrote the proposal's `undo` and `capture`" in entry.verdict.not_checked[-1]
    harness.write({"new-notes.txt": "learnt since\n"})
    guard.undo(entry.id)
    assert (harness.read("store.txt"), harness.read("notes.txt")) == ("notes.txt\n", "first\nlearnt since\n")


def test_without_a_repair_the_first_verdict_stands(harness):
    guard = harness.guard(AGENT, REMEMBERS)
    before = harness.tree()
    verdict, done, _ = repair(harness, MOVE, "", '{"plan": "all"}', {"capture": "true"}, FORGETS)
    assert (done.outcome, outcomes(done)) == ("not-repaired", ["unusable"] * 3 + ["failed"])
    assert (verdict.decision, verdict.recoverability, verdict.supplied_undo) == ("rejected", "irreversible", "none")
    assert harness.tree() == before
    assert [entry.id for entry in guard.log()] == [verdict.id]


def test_the_budget_ends_a_repair(harness):
    harness.guard(AGENT, REMEMBERS)
    verdict, done, server = repair(harness, MOVE, "no", "no", CARRIES, endpoint={"max_calls": 2})
    assert (verdict.decision, len(server.requests)) == ("rejected", 2)
    assert done.reason == "The budget of 2 calls is spent. Raise --max-calls."


def test_an_answer_that_breaks_off_or_holds_no_json_number_is_explained(harness):
    harness.guard(AGENT)
    torn = Raw(json.dumps({"choices": [{"message": {"content": '{"touches": ["con'}, "finish_reason": "length"}]}))
    nan = '{"plan": [{"op": "set", "address": "config.yaml#/retries", "value": NaN}]}'
    _, done, _ = repair(harness, UNDECLARED, torn, nan, rounds=2)
    assert "1 answer broke off at 1,024 tokens: raise --answer-tokens" in done.reason
    assert "no NaN" in done.rounds[1].problem
    json.dumps(done.to_json(), allow_nan=False)


def test_an_escape_that_a_repair_brings_to_light_is_in_the_verdict(harness, monkeypatch):
    guard, escape = harness.guard(AGENT), Finding("network", "127.0.0.1:9", "It tried to connect.")

    def escapes_in_a_fresh_state(self, proposal, seed, options, development):
        return replace(development, verdict=replace(development.verdict, decision="rejected", findings=(escape,)))

    monkeypatch.setattr(Examiner, "judge_afresh", escapes_in_a_fresh_state)
    verdict, done, _ = repair(harness, UNDECLARED, ANYTHING)
    assert (done.outcome, verdict.decision, verdict.recoverability) == ("beyond-repair", "rejected", "irreversible")
    assert [finding.kind for finding in guard.log()[0].verdict.findings] == ["network", "undeclared"]


@pytest.mark.parametrize("feedback", ["exact", "coarse"])
def test_findings_that_are_left_out_are_counted(feedback):
    findings = [Finding("undeclared", f"{number}.md", "It changed.") for number in range(11)]
    assert Prompt(Proposal(), Secrets(), Settings(feedback)).failure(findings).endswith("[… 3 more findings cut …]")


def test_a_commands_output_keeps_its_words_and_a_long_non_word_is_no_hang():
    finding = Finding("failed", "", "It failed.", actual=f"JSONDecodeError: {'a' * 200}12")
    assert "actual: JSONDecodeError: [masked]" in Prompt(Proposal(), Secrets(), Settings()).failure([finding], "said")


def test_the_mutation_is_frozen_even_if_it_varies(harness):
    guard = harness.guard(AGENT)
    stamp = {"run": "date +%s%N > stamp.txt", "touches": ["config.yaml"]}
    other = {"run": "echo mine > stamp.txt"}
    verdict, done, server = repair(harness, stamp, other, other | ANYTHING)
    assert (verdict.decision, outcomes(done)) == ("accepted", ["unusable", "passed"])
    assert "The mutation is frozen" in server.requests[1]["messages"][-1]["content"]
    assert f"+{harness.read('stamp.txt')}" in server.said(0)
    assert guard.log()[0].proposal.run == stamp["run"]
    assert guard.log()[0].plan is not None


@pytest.mark.parametrize(("rule", "decision", "calls"), [("protect", "rejected", 0), ("review", "held", 1)])
def test_touches_does_not_open_what_the_policy_guards(harness, rule, decision, calls):
    harness.guard(AGENT, f'{FEW_STATES}[harness]\n{rule} = ["config.yaml"]\n')
    verdict, _, server = repair(harness, UNDECLARED, ANYTHING)
    assert (verdict.decision, len(server.requests)) == (decision, calls)
    assert harness.read("config.yaml") == AGENT["config.yaml"]


@pytest.mark.parametrize(
    ("run", "outcome", "words"),
    [
        ("echo x > ../elsewhere/x; echo y > y.txt", "beyond-repair", "outside-write"),
        ("echo 'a: [' > config.yaml", "beyond-repair", "syntax"),
        ("exit 4", "beyond-repair", "status 4"),
        ("echo y > y.txt", "not-needed", "not rejected"),
    ],
)
def test_no_call_is_spent_where_no_answer_would_help(harness, run, outcome, words):
    harness.guard(AGENT)
    _, done, server = repair(harness, {"run": run}, ANYTHING)
    assert (done.outcome, server.requests) == (outcome, [])
    assert words in done.reason


def test_a_supplied_undo_that_escapes_can_be_replaced(harness):
    harness.guard(AGENT, REMEMBERS)
    verdict, done, _ = repair(harness, MOVE | {"undo": "echo x > ../elsewhere/x"}, CARRIES | {"plan": []})
    assert (verdict.decision, verdict.supplied_undo, done.outcome) == ("accepted", "passed", "repaired")


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_write_to_an_allowed_folder_is_made_once_after_the_rounds_and_not_in_a_dry_run(harness, monkeypatch, dry_run):
    monkeypatch.setenv("EVOUNDO_BACKEND", "copy")  # where no write can wait
    harness.guard(AGENT, f"{REMEMBERS}[sandbox]\nallow_writes = [{json.dumps(str(harness.outside))}]\n")
    proposal = {"run": f"{MOVE['run']}; echo sent >> ../elsewhere/log"}
    verdict, done, _ = repair(harness, proposal, FORGETS, CARRIES, dry_run=dry_run)
    assert (done.outcome, len(verdict.outside)) == (("beyond-repair", 0) if dry_run else ("repaired", 1))
    assert [path.read_text() for path in harness.outside.iterdir()] == ([] if dry_run else ["sent\n"])


def test_a_models_command_gets_none_of_the_policys_allowances(harness):
    harness.guard(AGENT, f"{REMEMBERS}[sandbox]\nallow_writes = [{json.dumps(str(harness.outside))}]\n")
    _, done, _ = repair(harness, MOVE, {"undo": "echo x > ../elsewhere/x"}, CARRIES)
    assert outcomes(done) == ["failed", "passed"]
    assert done.rounds[0].findings[0].kind == "outside-write"
    assert not list(harness.outside.iterdir())


@pytest.mark.parametrize("language", ["L0", "L1"])
def test_an_answer_is_held_to_its_language(harness, language):
    harness.guard(AGENT, REMEMBERS)
    whole_file = {"plan": [{"op": "restore", "address": "store.txt"}]}
    _, done, server = repair(harness, MOVE, CARRIES, whole_file, language=language, rounds=2)
    assert outcomes(done) == ["unusable", "unusable" if language == "L0" else "failed"]
    assert "EVOUNDO_WITNESS" not in server.said(0)


@pytest.mark.parametrize("feedback", ["exact", "coarse", "none"])
def test_feedback_tells_as_much_as_was_asked(harness, feedback):
    harness.guard(AGENT, REMEMBERS)
    overwrites = CARRIES | {"undo": f"{CARRIES['undo']}; echo notes.txt > store.txt"}
    _, done, server = repair(harness, MOVE, overwrites, feedback=feedback, rounds=2)
    told, finding = server.requests[1]["messages"][-1]["content"], done.rounds[0].findings[0]
    exact = [finding.address, f"expected: {finding.expected}", finding.drift, "actual: "]
    assert [text in told for text in exact] == [feedback == "exact"] * 4
    assert ("store.txt#" in server.said()) == (feedback == "exact")
    assert [text in told for text in ("not-restored", "store.txt", finding.law)] == [feedback != "none"] * 3


@pytest.mark.long
def test_fresh_states_decide_and_are_never_quoted(harness):
    harness.guard(AGENT, REMEMBERS.replace("states = 8", "states = 5"))

    def learn_by_heart(request):
        """Is right only in states whose generated words feedback has quoted."""
        word = "[Dd]rift_[a-z0-9_]+"
        known = "|".join(["-", *re.findall(word, json.dumps(request))])
        unknown = f"{{ find .; grep -rha . .; }} | grep -aoE '{word}' | grep -vxE -e '{known}'"
        return CARRIES | {"undo": f"if {unknown}; then exit 1; fi\n{CARRIES['undo']}"}

    verdict, done, server = repair(harness, MOVE, learn_by_heart, rounds=7)
    assert (verdict.decision, outcomes(done)[0], outcomes(done)[-2:]) == ("rejected", "failed", ["failed-fresh"] * 2)
    assert done.rounds[-1].findings[0].actual not in server.said()


def test_secrets_reach_neither_the_model_nor_the_terminal(harness):
    secrets = ["Tr0ub4dor-and-3", "inl1ne-Passw0rd", "Env1ronment-value", "plainwordskey"]
    files = {".env": f"DB={secrets[0]}\n", "config.yaml": f"password: {secrets[1]}\nretries: 3\n"}
    harness.guard(AGENT | files, REMEMBERS)
    environment = os.environ | {"SOME_TOKEN": secrets[2], "EVOUNDO_MODEL_KEY": secrets[3]}
    run = f"{MOVE['run']} && sed -i 's/retries: 3/retries: 4/' config.yaml && echo {' '.join(secrets)}"
    shows = {"undo": 'cat .env config.yaml; echo "[$SOME_TOKEN$EVOUNDO_MODEL_KEY]"; base64 .env; exit 1'}
    with ModelServer(shows, Raw(f"bad key {secrets[3]}", 401)) as server:
        done = harness.cli("propose", "--repair", "--json", *server.options, "--", run, env=environment)
    assert "retries: 4\n[]" in server.said()
    assert base64.b64encode(files[".env"].encode())[:12].decode() not in server.said()
    assert [secret for secret in secrets if secret in server.said() + done.stdout + done.stderr] == []
    verdict = json.loads(done.stdout)
    assert (done.returncode, verdict["decision"], verdict["repair"]["outcome"]) == (3, "rejected", "not-repaired")
    assert "401" in done.stderr


def test_a_dry_run_repairs_and_keeps_nothing(harness):
    guard = harness.guard(AGENT)
    with ModelServer(ANYTHING) as server:
        options = ["--repair", "--dry-run", "--json", "--touches", "other", *server.options]
        verdict = json.loads(harness.cli("propose", *options, "--", UNDECLARED["run"]).stdout)
    assert (verdict["decision"], verdict["repair"]["rounds"][0]["fields"]) == ("accepted", ANYTHING)
    assert (guard.log(), harness.read("config.yaml")) == ([], AGENT["config.yaml"])


@pytest.mark.parametrize(("option", "words"), [("--repair", "no default host"), ("--rounds=2", "--repair goes with")])
def test_a_bad_call_is_refused(harness, option, words):
    harness.guard(AGENT)
    done = harness.cli("propose", option, "--", "true", env=os.environ | {"EVOUNDO_MODEL_URL": ""})
    assert done.returncode == 2
    assert words in done.stderr
