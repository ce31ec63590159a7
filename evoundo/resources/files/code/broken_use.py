"""What a finder of dependents reports, in any language."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from evoundo.model import address
from evoundo.model.change import Dependent, Obstacle
from evoundo.model.state import State
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.table import format_of

Fault = Literal["gone", "returns", "call", "constant", "rebound", "doubled", "unread user", "unread provider"]
_REASONS: dict[Fault, str] = {
    "gone": "{verb} {lost}, which would be gone",
    "returns": "needs {lost}, which was changed or removed since",
    "call": "calls {provider} in a way that would no longer work",
    "constant": "assigns to a variable that would be a constant again",
    "rebound": "uses the name {name}, which would then mean another declaration",
    "doubled": "would declare {name} twice",
    "unread user": "cannot be read as {language}, and may use {provider}, which would be gone",
    "unread provider": "may use {provider}, which changes and cannot be read as {language}",
}


@dataclass(frozen=True, slots=True)
class BrokenUse:
    """The code at the address `user` needs `name`, which is defined at the address `provider`."""

    user: str
    name: str
    provider: str
    line: str
    fault: Fault = "gone"  # with "returns", the undo brings the code back, and later work took the name away

    def dependent(self, now: State, language: str) -> Dependent:
        place = address.split(self.provider)[1]
        is_module = not place and (not self.name or self.name in address.split(self.provider)[0])
        lost = self.provider if is_module or place.endswith(self.name) else f"{self.name} of {self.provider}"
        verb = "imports" if is_module else "uses"
        reason = _REASONS[self.fault].format(
            verb=verb, lost=lost, name=self.name, provider=self.provider, language=language
        )
        if self.fault == "returns":
            return Dependent(Obstacle(self.user, reason, before=self.line), _needs(now, self.user))
        return Dependent(Obstacle(self.user, reason, now=self.line), _needs(now, self.provider))


def text_at(state: State, path: str) -> str:
    documents = decode(state.read(path) or b"")
    return documents[0].text if documents else ""


def _needs(state: State, definition: str) -> tuple[str, ...]:
    """The addresses that define a name. That of an import is its module, not the name that it binds."""
    path, name = address.split(definition)
    try:
        statements = format_of(path).reader.read(text_at(state, path)).children if name else ()
    except Malformed:
        statements = ()
    labels = (each.label or "" for each in statements if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", each.text))
    listing = (label for label in labels if label.partition(" ")[0] in ("import", "from", "export"))
    return definition, *(address.join(path, label) for label in listing)
