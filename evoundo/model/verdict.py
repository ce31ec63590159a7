"""What the guard says about a mutation or an undo. Field names are those of the JSON output."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from evoundo.model.change import Effect, Obstacle

Decision = Literal["accepted", "rejected", "held"]
Recoverability = Literal["recoverable", "irreversible", "unknown"]

# The kinds of finding that mean that a command tried to leave the harness. A Unix socket counts as `network`.
ESCAPES = frozenset({"network", "outside-write", "process"})


@dataclass(frozen=True, slots=True)
class Finding:
    """One reason for a verdict. `expected` and `actual` are text for people, None where nothing stands."""

    kind: str
    address: str
    message: str
    expected: str | None = None
    actual: str | None = None
    hint: str = ""  # what to do about it
    law: str | None = None  # "round trip", "drift before" or "drift after"
    drift: str | None = None  # the smallest drift that shows it, in words
    replay: str | None = None  # a token for `--replay`, which tries just that state again
    evidence: Literal["observed", "static"] = "observed"

    def __str__(self) -> str:
        return f"{self.kind}{f' at {self.address}' if self.address else ''}: {self.message}"


@dataclass(frozen=True, slots=True)
class States:
    """How many drifted states gave evidence. `kinds` counts the tried ones by kind of drift."""

    tried: int = 0
    passed: int = 0
    refused: int = 0
    kinds: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Score:
    """What a check printed as its score, without the mutation and with it."""

    probe: str
    before: float | None
    after: float | None


@dataclass(frozen=True, slots=True)
class Verdict:
    id: str
    decision: Decision
    recoverability: Recoverability
    message: str = ""
    effects: tuple[Effect, ...] = ()
    findings: tuple[Finding, ...] = ()
    states: States = field(default_factory=States)
    supplied_undo: Literal["passed", "failed", "none"] = "none"
    not_checked: tuple[str, ...] = ()
    scores: tuple[Score, ...] = ()
    seed: int = 0
    later: Literal["clean", "conflict"] | None = None  # only in an audit, for a record that has "later"
    mended_checks: tuple[str, ...] = ()  # they fail without the change, or fail worse, and so will after its undo

    def to_json(self) -> dict[str, Any]:
        data = {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}
        if self.later is None:
            del data["later"]
        if not self.mended_checks:
            del data["mended_checks"]
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Verdict:
        nested: dict[str, Any] = {
            "effects": tuple(Effect(**effect) for effect in data["effects"]),
            "findings": tuple(Finding(**finding) for finding in data["findings"]),
            "scores": tuple(Score(**score) for score in data["scores"]),
            "states": States(**data["states"]),
            "not_checked": tuple(data["not_checked"]),
            "mended_checks": tuple(data.get("mended_checks", ())),
        }
        return cls(**{**data, **nested})

    def explain(self) -> str:
        """The verdict in plain text, for an agent that must decide what to try next."""
        ending = {"accepted": "", "rejected": " Nothing was changed.", "held": " It waits for a person to review it."}
        lines = [f"EvoUndo {self.decision} change {self.id} ({self.recoverability}).{ending[self.decision]}"]
        for finding in self.findings[:10]:
            lines.append(f"- {finding}")
            details = {"when": finding.drift, "expected": finding.expected, "actual": finding.actual}
            lines += [f"  {name}: {text}" for name, text in details.items() if text is not None]
            lines += [f"  {finding.hint}"] if finding.hint else []
        if len(self.findings) > 10:
            lines.append(f"- and {len(self.findings) - 10} more")
        return "\n".join(lines)


@dataclass(frozen=True, slots=True)
class Undone:
    """The result of an undo. `id` is the new journal entry; `conflicts` lists what was kept or overwritten."""

    id: str | None
    outcome: Literal["undone", "conflict"]
    undoes: tuple[str, ...] = ()
    effects: tuple[Effect, ...] = ()
    conflicts: tuple[Obstacle, ...] = ()
    warnings: tuple[str, ...] = ()
    diff: str = ""

    def to_json(self) -> dict[str, Any]:
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}
