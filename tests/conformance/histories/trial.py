"""Asks an undo about one history, judges its result, and shrinks a history that it gets wrong."""

from random import Random
from typing import NamedTuple

from conformance.histories.answers import right_undos
from conformance.histories.document import ROOT, has_clashing_names
from conformance.histories.edits import Edit, applied, delete, draw
from conformance.histories.knowable import is_knowable

import evoundo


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


def attempt(model, history, undo=recover):
    documents = history.documents()
    texts = [model.write(document) for document in documents]
    right = [each for each in right_undos(*documents) if not (model.has_names and has_clashing_names(each))]
    answers = list(dict.fromkeys(map(model.write, right)))
    result = undo(model.path, *texts)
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
    return f"{trial.outcome}: {story}\n" + "".join(f"--- {name}\n{text or '(a conflict)'}\n" for name, text in texts)
