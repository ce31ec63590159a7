"""The arguments of a call to a library, and what they show about it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from evoundo.stranding.code.values import (
    NOTHING,
    Fields,
    Term,
    Value,
    frozen,
    string,
)

# What a model answers is free text, whatever its prompt and settings. An embedding is not.
_ASKS_A_MODEL = re.compile(r"(?i)chat|complet|messages|generate|invoke|responses|prompt|^model$|llm|ollama|claude")
_EMBEDS = re.compile("(?i)embed|vector|encode")
_USUAL_OPTION = re.compile(r"(?i)utf[-_]?8(-sig)?|[rwaxbt+]{1,3}|ignore|\w*replace|surrogate\w+|strict|\s*")
ON_STRINGS = {"lower", "upper", "title", "replace", "split", "rsplit", "splitlines", "partition", "rpartition"}
ON_STRINGS |= {"strip", "lstrip", "rstrip", "startswith", "endswith", "removeprefix", "removesuffix"}


class Caller(Protocol):
    guards: list[Term]
    is_sure: bool

    def call(self, function: Value, arguments: list[Value], named: dict[str, Value]) -> Value: ...


@dataclass(frozen=True, slots=True)
class Passed:
    name: str  # what the program calls
    given: list[Value]
    named: dict[str, Value]

    def __getitem__(self, at: int) -> Value:
        return self.given[at] if at < len(self.given) else NOTHING

    def rest(self, start: int) -> list[Value]:
        return [*self.given[start:], *self.named.values()]

    @property
    def family(self) -> str:
        """The `json` of `json.loads` and of `JSON.parse`."""
        return re.sub(r"^(?:or|u|js-)", "", self.name.lower().partition(".")[0]).replace("$parse", "json")


def is_record(value: Value) -> bool:
    return isinstance(value, Fields) and value.kind == "record"


def unusual(settings: Iterable[Value]) -> list[Term]:
    flat = [one for value in settings for one in (value.pairs.values() if isinstance(value, Fields) else [value])]
    return [
        frozen(one) for one in flat if (word := string(one)) and (word == "\t" or not _USUAL_OPTION.fullmatch(word))
    ]


def asks_a_model(call: Term) -> bool:
    """Known by the names of the function, its keywords and its address. The text that is passed has no say."""
    if call.name[1:] in ON_STRINGS:
        return False
    names, receiver = [call.name], call.parts[0] if call.name[0] == "." and call.parts else NOTHING
    while receiver.name == "item" and not receiver.sources:
        names.append(str(receiver.parts[1].value))
        receiver = receiver.parts[0]
    for part in call.parts:
        pieces = [string(one) or "" for one in (part.parts if part.name == "text" else [part])]
        names += [piece for piece in pieces if "/" in piece and " " not in piece]
        names += [part.value] if part.name == "named" else []
        names += [string(one) or "" for one in part.parts[:1] if part.name == "list"]  # a program
        records = [one for one in (part, *part.parts) if one.name == "record"]
        names += [str(pair.parts[0].value) for one in records for pair in one.parts]
    return any(map(_ASKS_A_MODEL.search, names)) and not any(map(_EMBEDS.search, names))
