"""What the guard says about a mutation or an undo. Field names are those of the JSON output."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from evoundo.model.change import Effect, Obstacle, as_json
from evoundo.model.outside import DATA_OUTSIDE, Outside, for_good, let_through, merged, some_of, unchanged
from evoundo.model.stranded import Stranded

Decision = Literal["accepted", "rejected", "held"]
Recoverability = Literal["recoverable", "irreversible", "unknown"]

# The kinds of finding that mean that a command tried to leave the harness. A Unix socket counts as `network`.
ESCAPES = frozenset({"network", "outside-write", "process"})
STRANDING = "stranding"  # the kind of finding about later data. It decides nothing.
# The finding by which `approve` knows a held run that it has yet to verify. Stores have this text.
# Notes of a change that a watcher refused in haste. `approve` makes up for them.
CHECKS_SKIPPED = "The checks and the undo's laws were not tried, so that it could be taken back at once."
LAWS_SKIPPED = "The undo's laws were not tried, so that it could be taken back at once."
CUT_SHORT = "The guard was stopped before it had judged this run."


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
    outside: tuple[Outside, ...] = ()  # what an allowance let out: no undo takes it back
    held_back: tuple[str, ...] = ()  # its writes to allowed folders that have not been made

    def to_json(self) -> dict[str, Any]:
        data = {name: list(value) if isinstance(value, tuple) else value for name, value in as_json(self).items()}
        data["outside"] = [one.to_json() for one in self.outside]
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
            "outside": tuple(Outside(**one) for one in data.get("outside", ())),
            "held_back": tuple(data.get("held_back", ())),
        }
        return cls(**{**data, **nested})

    @property
    def lost_data(self) -> list[str]:
        """The notes on database servers that it reached through an allowance."""
        return [note for note in self.not_checked if note.startswith(DATA_OUTSIDE)]

    def letting_out(self, more: Iterable[Outside]) -> Verdict:
        """The verdict with these under `outside` too, and with the notes on all of it."""
        outside, old = merged(self.outside, more), let_through(self.outside)
        notes = (*let_through(outside), *(note for note in self.not_checked if note not in old))
        return replace(self, outside=outside, not_checked=notes)

    def explain(self) -> str:
        """The verdict in plain text, for an agent that must decide what to try next."""
        ending = {"accepted": "", "rejected": unchanged(self.outside), "held": "It waits for a person to review it."}
        opening = f"EvoUndo {self.decision} change {self.id} ({self.recoverability})."
        lines = [" ".join(filter(None, [opening, ending[self.decision], for_good(self.outside)]))]
        lines += self.lost_data
        lines += [f"Held back, and not written: {some_of(self.held_back)}."] * bool(self.held_back)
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
    """The result of an undo. `id` is the new journal entry; `conflicts` lists what a way on kept or overwrote."""

    id: str | None
    outcome: Literal["undone", "conflict"]
    undoes: tuple[str, ...] = ()
    effects: tuple[Effect, ...] = ()
    conflicts: tuple[Obstacle, ...] = ()
    warnings: tuple[str, ...] = ()
    diff: str = ""
    outside: tuple[Outside, ...] = ()  # what those entries, or this undo's checks, let out. It stays as it is.
    stranded: tuple[Stranded, ...] = ()  # later data that is out of the agent's reach after the undo
    carried: tuple[str, ...] = ()  # what later data the undo took along, in words
    kept: tuple[str, ...] = ()  # the places in conflict where `keep` left the later work
    restored: tuple[str, ...] = ()  # and those where `restore` put the old state back
    used: tuple[str, ...] = ()  # the files that hold the bytes which `use` gave
    partly: tuple[str, ...] = ()  # those of `undoes` of which a part stays, and can be undone later

    def to_json(self) -> dict[str, Any]:
        data = {name: list(value) if isinstance(value, tuple) else value for name, value in as_json(self).items()}
        data["stranded"] = [one | {"files": list(one["files"])} for one in data["stranded"]]
        return data | {"outside": [one.to_json() for one in self.outside]}
