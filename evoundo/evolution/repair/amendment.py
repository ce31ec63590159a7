"""What a model may change about a proposal, and how its answer is read."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any, Literal

from evoundo.evolution.answers import json_object
from evoundo.evolution.levels import beyond_l0
from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.model.plan import OPERATIONS
from evoundo.model.proposal import Proposal

Language = Literal["L0", "L1", "shell"]  # "shell" is L1, or else an undo command

FIELDS = ("plan", "undo", "capture", "touches")
_MUTATION = ("run", "patch", "after")
_TEXT = {"type": "string"}


def answer_schema(proposal: Proposal, language: Language) -> dict[str, Any]:
    """Plainer than the published schema of a plan, since servers compile only a part of JSON Schema."""
    steps = [
        _object({"op": {"enum": [op]}, "address": _TEXT} | ({extra: _TEXT if extra == "to" else {}} if extra else {}))
        for op, extra in OPERATIONS.items()
        if (op, language) != ("move", "L0")
    ]
    fields: dict[str, Any] = {"plan": {"type": "array", "items": {"anyOf": steps}, "minItems": 1}}
    if language == "shell":
        fields |= {"undo": _TEXT, "capture": _TEXT}
    if proposal.touches is not None:
        fields["touches"] = {"type": "array", "items": _TEXT}
    return _object(fields) | ({"required": []} if len(fields) > 1 else {})


def amended(proposal: Proposal, answer: str, language: Language, change: Change) -> Proposal:
    """The proposal with the answer's fields. Raises InputError, in words for the model, if they cannot be used."""
    data = json_object(answer, (*FIELDS, *_MUTATION)) or {}
    # Models fill the fields that they do not need with null, "" or [].
    given = {name: data[name] for name in FIELDS if data.get(name)}
    if not given:
        frozen = "The mutation is frozen. " * any(name in data for name in _MUTATION)
        raise InputError(f"{frozen}The answer has no JSON object with any of {', '.join(FIELDS)}.")
    if language != "shell" and given.keys() & {"undo", "capture"}:
        raise InputError(f"{language} has no commands.", "Answer with a plan.")
    try:
        json.dumps(given, allow_nan=False)
    except ValueError:
        raise InputError("JSON has no NaN or Infinity.", "Use restore to put back such a value.") from None
    parsed = Proposal.from_json({"run": "", **given})
    if parsed.plan and language == "L0" and (reasons := beyond_l0(parsed.plan, change)):
        raise InputError(" ".join(reasons[:3]))
    dropped = ("undo", "capture") if parsed.plan else ("plan",) if parsed.undo else ()
    fields: dict[str, Any] = {name: getattr(parsed, name) for name in given} | dict.fromkeys(dropped)
    result = replace(proposal, **fields)
    if parsed.capture and not (result.undo or parsed.plan):
        raise InputError("A capture needs an undo.", "Give both.")
    return result


def fields_of(proposal: Proposal) -> dict[str, Any]:
    """The fields that a repair may change, as JSON."""
    return {name: value for name, value in replace(proposal, after=None).to_json().items() if name in FIELDS}


def _object(fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
