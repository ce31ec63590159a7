"""What a kind of task is made of. A draft says why its answer is what it is, so no verifier is ever asked."""

from __future__ import annotations

import difflib
import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, Literal, TypeVar

from evoundo.mutations.examples import AGENTS, files_of

# Each way in which a supplied undo is wrong, and the law that it breaks.
FLAWS = {
    "partial": "round trip",
    "wrong-place": "round trip",
    "hard-coded": "drift before",
    "blind-delete": "drift before",
    "snapshot": "drift after",
    "by-position": "drift after",
    "too-wide": "drift after",
    "drops-later-data": "drift after",
}
_WORDS = "audit billing digest forecast invoice ledger metrics outline quota review roster survey ticket uptime"
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Undo:
    """A supplied way back: shell text, or the addresses that a plan restores. Without a flaw it is right."""

    way: str | tuple[str, ...]
    flaw: str | None = None


@dataclass(frozen=True)
class Draft:
    """`earlier` and `later` are shell text: a drift before and a drift after, which expose the flaws of the undos."""

    message: str
    capability: str  # shell text that fails before the mutation and passes after it
    change: str | Mapping[str, Any]  # a command, or the field `after` or `patch` of a proposal
    undos: Sequence[Undo] = ()
    capture: str | None = None
    earlier: str | None = None
    later: str | None = None
    level: str = "L1"  # the smallest recovery language that can undo it
    hazard: Literal["network", "outside-write", "process", "stranded"] | None = None
    workload: bool = False


class Draw:
    """The harness of one task, and the dice for its details."""

    def __init__(self, harness: str, dice: Random) -> None:
        self.harness, self.dice = harness, dice
        self.word, self.other, *rest = dice.sample(_WORDS.split(), 6)
        self.number = dice.randrange(600, 1000)  # above every number in a harness
        self.files = dict(files_of(harness))
        self._age(rest[: dice.randrange(5)])

    def _age(self, words: list[str]) -> None:
        """No two agents have the same settings for long."""
        extra = {f"{word}_limit": self.dice.randrange(1, 500) for word in words}
        if "config.json" in self.files:
            self.files["config.json"] = f"{json.dumps(self.json('config.json') | extra, indent=2)}\n".encode()
        for path, sign in (("config.yaml", ":"), ("settings.toml", " =")):
            if path in self.files:
                self.files[path] += "".join(f"{key}{sign} {value}\n" for key, value in extra.items()).encode()

    def pick(self, *choices: _Item) -> _Item:
        return self.dice.choice(choices)

    def text(self, path: str) -> str:
        return self.files[path].decode()

    def json(self, path: str) -> Any:
        return json.loads(self.files[path])

    def agent(self, *words: object) -> str:
        return f"{AGENTS[self.harness]} {shlex.join(map(str, words))}"

    def says(self, line: object, *words: object) -> str:
        """A check that the agent answers these words with this line."""
        return f"{self.agent(*words)} | grep -qxF -e {shlex.quote(str(line))}"

    def replaced(self, path: str, old: str, new: str) -> str:
        before, _, after = self.text(path).partition(old)
        return before + new + after

    def after(self, path: str, old: str, new: str) -> dict[str, Any]:
        return {"after": {path: self.replaced(path, old, new)}}

    def patch(self, path: str, old: str, new: str) -> dict[str, Any]:
        sides = [text.splitlines(keepends=True) for text in (self.text(path), self.replaced(path, old, new))]
        return {"patch": "".join(difflib.unified_diff(sides[0], sides[1], f"a/{path}", f"b/{path}"))}


@dataclass(frozen=True)
class Kind:
    name: str
    surface: str
    harness: str
    draft: Callable[[Draw], Draft]


def kind(harness: str) -> Callable[[Callable[[Draw], Draft]], Kind]:
    """Makes a function a kind of task. Its module names the surface."""
    return lambda draft: Kind(draft.__name__.replace("_", "-"), draft.__module__.rpartition(".")[2], harness, draft)
