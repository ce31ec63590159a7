"""The recovery language. A plan names places; the old values come from the witnesses, so it holds no secret."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from evoundo.model import address
from evoundo.model.errors import InputError, unknown_name

# Each operation, with the field that it needs besides `address`.
OPERATIONS = {
    "restore": None,  # put back what the witness saw there: a value, or nothing
    "remove": None,  # take out what stands there, whatever the witness saw
    "set": "value",  # write this JSON value there (text, for a file or a section)
    "move": "to",  # take the file or folder back to its old path
}
MAX_STEPS = 100_000


@dataclass(frozen=True, slots=True)
class Step:
    op: str
    address: str
    value: Any = None
    to: str | None = None

    def to_json(self) -> dict[str, Any]:
        extra = OPERATIONS[self.op]
        return {"op": self.op, "address": self.address} | ({extra: getattr(self, extra)} if extra else {})

    def __str__(self) -> str:
        tail = {"set": f" = {json.dumps(self.value, ensure_ascii=False)}", "move": f" -> {self.to}"}
        return f"{self.op} {self.address}{tail.get(self.op, '')}"


Plan = tuple[Step, ...]


def parse_plan(data: object) -> Plan:
    """A plan from its JSON form, a list of steps."""
    if not isinstance(data, list | tuple) or len(data) > MAX_STEPS:
        raise InputError(
            f"A plan is a list of at most {MAX_STEPS} steps.",
            'For example: [{"op": "restore", "address": "config.yaml#/retries"}]',
        )
    return tuple(_step(number, step) for number, step in enumerate(data, 1))


def _step(number: int, data: object) -> Step:
    if not isinstance(data, dict) or not isinstance(data.get("op"), str):
        raise InputError(f"Step {number} of the plan has no op.", 'Write a step as {"op": ..., "address": ...}.')
    if data["op"] not in OPERATIONS:
        raise unknown_name(f"op in step {number} of the plan:", data["op"], OPERATIONS)
    fields = [name for name in ("op", "address", OPERATIONS[data["op"]]) if name]
    if data.keys() != set(fields) or not all(isinstance(data[name], str) for name in fields if name != "value"):
        raise InputError(
            f"Step {number} of the plan is malformed.", f"{data['op']} takes exactly: {', '.join(fields)}."
        )
    normal = {name: _normal(data[name]) for name in ("address", "to") if name in data}
    return Step(**data | normal)


def _normal(given: str) -> str:
    path, place = address.split(given)
    return address.join(address.checked_path(path), place)
