"""No undo of a random edit history is wrong, and the histories can tell. benchmarks/histories.py runs many more."""

import subprocess
from collections import Counter
from functools import cache

import pytest
from conformance.histories.edits import WEIGHTS, applied
from conformance.histories.models import MODELS
from conformance.histories.rivals import do_nothing, git_merge_file, restore_snapshot
from conformance.histories.trial import attempt, describe, history_of, shrunk, with_journal

from evoundo.resources.files.formats.table import FORMATS, format_of

COUNT = 80
# The share of each model's histories that must be undone. Otherwise a merge that refused everything would pass.
FLOORS = dict.fromkeys(MODELS, 0.45) | dict.fromkeys(("prompt", "python", "shell"), 0.4)


@cache
def histories(name):
    return [history_of(MODELS[name], seed) for seed in range(COUNT)]


def outcomes(name, undo):
    return Counter(attempt(MODELS[name], history, undo).outcome for history in histories(name))


def test_every_format_has_a_model():
    assert {model.format for model in MODELS.values()} == set(FORMATS)
    assert [name for name, model in MODELS.items() if format_of(model.path) is not FORMATS[model.format]] == []


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_no_undo_is_wrong_and_enough_are_made(name):
    model = MODELS[name]
    found = [attempt(model, history).outcome for history in histories(name)]
    if "wrong" in found:
        seed = found.index("wrong")
        replay = f"python benchmarks/histories.py --formats {name} --first-seed {seed} --count 1"
        pytest.fail(f"{describe(model, shrunk(model, histories(name)[seed]))}\nReplay with: {replay}")
    assert 1 - found.count("conflict") / COUNT >= FLOORS[name]


@pytest.mark.long
def test_the_journal_settles_many_conflicts_and_none_wrongly():
    found = Counter(
        attempt(model, history, with_journal).outcome
        for name, model in MODELS.items()
        for history in histories(name)[:40]
        if attempt(model, history).outcome == "conflict"
    )
    assert not found["wrong"]
    assert found["right"] > found.total() / 10


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("undo", [restore_snapshot, do_nothing])
@pytest.mark.long
def test_an_undo_that_ignores_one_side_is_mostly_caught(name, undo):
    assert outcomes(name, undo)["wrong"] > COUNT / 2


def test_a_merge_by_lines_is_caught_on_look_alikes():
    found = sum((outcomes(name, git_merge_file) for name in ("json5", "prompt", "python")), Counter())
    assert found["right"] > 5 * found["wrong"] > 0


def test_every_kind_of_edit_is_drawn_on_both_sides():
    drawn = [history for name in MODELS for history in histories(name)]
    assert {edit.name for history in drawn for edit in history.later} == set(WEIGHTS)
    assert {edit.name for history in drawn for edit in history.change} == set(WEIGHTS)


@pytest.mark.parametrize("name", MODELS)
def test_the_right_undo_agrees_with_a_plain_replay_of_the_later_edits(name):
    """The answers are worked out from the sum of the later edits. For one that adds or deletes, that is the edit."""
    model, agreed = MODELS[name], 0
    for history in histories(name):
        replayed = applied(history.before, history.later)
        if replayed and [edit.name for edit in history.later] in (["add"], ["delete"]):
            assert model.write(replayed) in attempt(model, history, do_nothing).answers
            agreed += 1
    assert agreed


def test_the_models_write_valid_files():
    texts = {name: [MODELS[name].write(history.documents()[2]) for history in histories(name)[:30]] for name in MODELS}
    assert all(MODELS[name].read(text) for name in MODELS for text in texts[name])
    subprocess.run(["sh", "-n"], input="".join(texts["shell"]), text=True, check=True)
