from itertools import chain, repeat

import pytest
from driver import FEW_STATES, probe
from manual import example

import evoundo

pytest.importorskip("gepa")
SEED, RECKLESS, GOOD = "Never guess.", "Answer 4.", "Never guess. Answer 4."


def optimise(harness, monkeypatch, reflect):
    """The manual's example. Both new prompts score better, but the first drops a rule that a check requires."""
    harness.write({"agent/prompt.md": SEED, "agent/evoundo.toml": FEW_STATES + probe("grep -q guess prompt.md")})
    monkeypatch.chdir(harness.root)
    names = {
        "trainset": [{"input": "2 + 2", "answer": "4", "additional_context": {}}],
        "task_lm": lambda messages: "4" if "Answer 4" in messages[0]["content"] else "?",
        "reflection_lm": lambda prompt: f"```\n{reflect()}\n```",
    }
    exec(example("guides/integrations.md", "GEPA", "python"), names)
    return names


def test_a_better_candidate_that_fails_a_check_stays_out_of_the_pool(harness, monkeypatch, capsys):
    names = optimise(harness, monkeypatch, chain([RECKLESS], repeat(GOOD)).__next__)
    assert [candidate["prompt"] for candidate in names["result"].candidates] == [SEED, GOOD]
    assert "fails with it" in names["acceptance"].refusal and "EvoUndo rejected" in capsys.readouterr().out
    assert [entry.id for entry in names["guard"].log()] == [names["verdict"].id]
    assert [(entry.actor, entry.session[:5]) for entry in names["guard"].log()] == [("gepa", "gepa-")]
    assert harness.read("agent/prompt.md") == GOOD
    with pytest.raises(evoundo.InputError, match="'other'"):
        names["acceptance"].commit({"other": ""})


def test_an_error_of_the_guard_ends_the_search(harness, monkeypatch):
    def reflect():
        harness.write({"agent/evoundo.toml": "["})
        return GOOD

    with pytest.raises(evoundo.InputError, match="not valid TOML"):
        optimise(harness, monkeypatch, reflect)
    assert harness.read("agent/prompt.md") == SEED
