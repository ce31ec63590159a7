"""Asks an undo about one history, judges its result, and shrinks a history that it gets wrong."""

from functools import partial
from itertools import pairwise
from random import Random
from typing import NamedTuple

from conformance.histories.answers import right_undos
from conformance.histories.document import ROOT, has_clashing_names
from conformance.histories.edits import Edit, applied, delete, draw
from conformance.histories.knowable import is_knowable, moves_a_copy, reads_as_it_happened

import evoundo
from evoundo import planner
from evoundo.model.change import Change
from evoundo.planner.later_history import LaterEntry, LaterHistory
from evoundo.resources.inodes import state_of


class Trial(NamedTuple):
    outcome: str  # "right", "respaced" (right, but laid out or its keys ordered otherwise), "conflict" or "wrong"
    texts: list  # before the change, after it, and now
    result: str | None
    answers: list


def recover(path, before, after, now):
    """The undo under test. Like the others that a trial takes, it gives a text, or None for a conflict."""
    try:
        return evoundo.recover(*({path: text.encode()} for text in (before, after, now)))[path].decode()
    except evoundo.Conflict:
        return None


def with_journal(path, *texts):
    """The undo of a guard, which also has the texts between the change and now."""
    before, after, *later = (state_of({path: text.encode()}) for text in texts)
    steps = enumerate(pairwise([after, *later]))
    entries = [LaterEntry(f"e{n}", {path: new[path]}, partial(Change, old, new)) for n, (old, new) in steps]
    change = Change(before, after)
    outcome = planner.revert(planner.plan(change), change, later[-1], history=LaterHistory(after, entries))
    return None if outcome.conflicts else outcome.state[path].content.read().decode()


def history_of(model, seed):
    random = Random(f"{model.path} {seed}")
    while not _is_fair(model, history := draw(model.root, random)):
        pass
    return history


def _is_fair(model, history):
    documents = history.documents()
    if not (documents and is_knowable(*documents)):
        return False
    before, after, now = map(model.write, documents)
    return before != after != now


def journal_of(model, history):
    """The texts between the change and now, as a journal has them. An entry holds one edit or more, and like a whole
    history, it must read as it happened. None if no journal of these edits does."""
    _, after, now = history.documents()
    random = Random(model.write(now))
    kept = [after]
    steps = [each for count in range(1, len(history.later)) if (each := applied(after, history.later[:count]))]
    for document, following in pairwise([*steps, now]):
        is_due = random.random() < 0.8 or moves_a_copy(kept[-1], following)
        if is_due and reads_as_it_happened(kept[-1], document):
            kept.append(document)
    while not reads_as_it_happened(kept[-1], now):
        kept.pop()
    if any(moves_a_copy(*step) for step in pairwise([*kept, now])):
        return None
    return [model.write(document) for document in kept[1:]]


def attempt(model, history, undo=recover):
    documents = history.documents()
    texts = [model.write(document) for document in documents]
    right = [each for each in right_undos(*documents) if not (model.has_names and has_clashing_names(each))]
    answers = list(dict.fromkeys(map(model.write, right)))
    between = journal_of(model, history) if undo is with_journal else []
    result = recover(model.path, *texts) if between is None else undo(model.path, *texts[:2], *between, texts[2])
    return Trial(_judge(model, result, answers), texts, result, answers)


def _judge(model, result, answers):
    if result is None:
        return "conflict"
    if result in answers:
        return "right"
    try:
        meaning = model.read(result)
    except Exception:  # each parser has errors of its own
        return "wrong"
    return "respaced" if any(meaning == model.read(answer) for answer in answers) else "wrong"


def shrunk(model, history, undo=recover):
    """A history with the same outcome from which no edit and no node can be dropped."""
    outcome = attempt(model, history, undo).outcome
    while True:
        for smaller in _smaller(history):
            if smaller.before and _is_fair(model, smaller) and attempt(model, smaller, undo).outcome == outcome:
                history = smaller
                break
        else:
            return history


def _smaller(history):
    for field in ("later", "change"):
        edits = getattr(history, field)
        for index in range(len(edits)):
            yield history._replace(**{field: edits[:index] + edits[index + 1 :]})
    for identity in history.before:
        if identity != ROOT:
            yield history._replace(before=applied(history.before, [Edit("delete", ((delete, identity),))]))


def describe(model, history, undo=recover):
    trial = attempt(model, history, undo)
    story = ", then ".join(" + ".join(edit.name for edit in edits) for edits in (history.change, history.later))
    right = trial.answers[0] if trial.answers else None
    texts = zip(("before", "after", "now", "result", "right"), (*trial.texts, trial.result, right), strict=True)
    if undo is with_journal:
        texts = [*texts, *((f"entry {n}", text) for n, text in enumerate(journal_of(model, history) or (), 1))]
    return f"{trial.outcome}: {story}\n" + "".join(f"--- {name}\n{text or '(a conflict)'}\n" for name, text in texts)
