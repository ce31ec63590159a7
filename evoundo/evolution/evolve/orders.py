"""What a controller decides, and its JSON form."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

ACTIONS = ("advance", "verify", "undo", "stop")
_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_INSTRUCTION = {"goal": _TEXT, "required": _TEXTS, "prohibited": _TEXTS, "completion": _TEXT, "invariants": _TEXTS}
SCHEMA = {
    "type": "object",
    "properties": {
        "rationale": _TEXT,
        "cites": _TEXTS,
        "action": {"enum": list(ACTIONS)},
        "entry": _TEXT,
        "instruction": {"type": "object", "properties": _INSTRUCTION},
    },
    "required": ["rationale", "cites", "action"],
}


@dataclass(frozen=True, slots=True)
class Instruction:
    """For the worker's next round."""

    goal: str = ""
    required: tuple[str, ...] = ()
    prohibited: tuple[str, ...] = ()
    completion: str = ""
    invariants: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Order:
    """As the controller gave it, so it may make no sense: `Packet.objection` says whether it is carried out."""

    action: str
    rationale: str = ""
    cites: tuple[str, ...] = ()
    entry: str = ""  # the one to undo
    instruction: Instruction = Instruction()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Order:
        """Models give a text for a list, a list for a text, and ids in the brackets in which they saw them."""
        given = data.get("instruction")
        given = given if isinstance(given, Mapping) else {"goal": given}
        fields: dict[str, Any] = {
            name: _text(given.get(name)) if kind is _TEXT else _texts(given.get(name))
            for name, kind in _INSTRUCTION.items()
        }
        cites = (word.strip("[]") for text in _texts(data.get("cites")) for word in text.replace(",", " ").split())
        return cls(
            _text(data.get("action")).lower(),
            _text(data.get("rationale")),
            tuple(dict.fromkeys(filter(None, cites))),
            _text(data.get("entry")).strip("[]"),
            Instruction(**fields),
        )


def _texts(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    return tuple(text for item in items if item is not None and (text := str(item).strip()))


def _text(value: object) -> str:
    return " ".join(_texts(value))
