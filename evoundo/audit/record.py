"""One past mutation as a reader found it, and what an audit makes of it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from evoundo.model.change import Effect, Obstacle
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.state import Readable, State
from evoundo.model.stranded import Stranded
from evoundo.model.verdict import Finding, Verdict

if TYPE_CHECKING:
    from evoundo.planner.later_history import LaterEntry


@dataclass(frozen=True, slots=True)
class UndoNow:
    """What `evoundo undo` would answer on the harness as it stands now."""

    conflicts: tuple[Obstacle, ...] = ()
    stranded: tuple[Stranded, ...] = ()  # the sure ones are among the conflicts too
    not_checked: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Record:
    """With `verdict` nothing is verified. Else `before` is needed, with `after` or a proposal that makes the change."""

    id: str
    origin: str  # where it stands in its log, for people: "line 3"
    proposal: Proposal = field(default_factory=Proposal)  # holds the message
    before: State | None = None
    after: State | None = None  # of a change that was observed; no command is run for it
    later: State | None = None  # how the whole harness stands now; of a proposal, see `later_files`
    later_files: Mapping[str, bytes | None] | None = None  # the same, as edits of what the mutation leaves
    later_entries: Callable[[], Sequence[LaterEntry]] | None = None  # the way to `later`, where the log shows it
    policy: Policy = field(default_factory=Policy)
    verdict: Verdict | None = None
    undo_now: UndoNow | None = None  # where the reader knows that already
    gaps: tuple[Finding, ...] = ()  # parts of the change that the states do not show: it cannot be `recoverable`
    not_checked: tuple[str, ...] = ()
    diff: str = ""  # shown where there are no states to compare: the patch, or the command
    extra: Mapping[str, Any] = field(default_factory=dict)  # the log's other fields, such as `expected`
    applied: bool = True  # False for a proposal that the guard rejected or still holds
    undone_by: str | None = None

    @classmethod
    def static(
        cls,
        id: str,
        origin: str,
        findings: Iterable[Finding],
        *,
        recoverability: Literal["irreversible", "unknown"] = "unknown",
        message: str = "",
        effects: Iterable[Effect] = (),
        diff: str = "",
    ) -> Record:
        """A record that is judged by reading alone, which can never show that it is recoverable."""
        skipped = ("Nothing was run, and no undo was tried.",)
        verdict = Verdict(id, "rejected", recoverability, message, tuple(effects), tuple(findings), not_checked=skipped)
        return cls(id, origin, Proposal(message=message), verdict=verdict, diff=diff)

    @classmethod
    def bad(cls, id: str, origin: str, problem: str, hint: str = "", *, message: str = "") -> Record:
        """A record that cannot be read."""
        finding = Finding(
            "bad-record", "", f"{origin}: {problem}", hint=hint or "Mend it and audit again.", evidence="static"
        )
        return cls.static(id, origin, [finding], message=message)

    @classmethod
    def unreadable(cls, log: str, line: int, problem: str) -> Record:
        """Text of a log that gives no record, and so no id."""
        return cls.bad(f"{log}:{line}", f"line {line}", f"{problem}.")

    @property
    def message(self) -> str:
        return self.proposal.message

    def fingerprint(self) -> str:
        """Equal for records that must get the same verdict, wherever they stand."""
        states = [state and _listing(state) for state in (self.before, self.after, self.later)]
        return _digest(self.id, self.proposal, states, self.later_files, self.policy, self.verdict, self.gaps)

    def load(self) -> Record:
        return self


@dataclass(frozen=True, slots=True)
class Deferred:
    """A record that the worker reads for itself, since a whole harness is too much to send with each."""

    id: str
    origin: str
    message: str
    load: partial[Record]
    version: str  # changes whenever `load` would give something else

    def fingerprint(self) -> str:
        return _digest(self.id, self.version)


@dataclass(frozen=True, slots=True)
class AuditResult:
    """A judged record. All of its text is masked."""

    verdict: Verdict
    origin: str
    conflicts: tuple[Obstacle, ...] = ()  # why `verdict.later` is "conflict"
    diff: str = ""
    source: str = ""
    applied: bool = True
    undone_by: str | None = None
    stranded: tuple[Stranded, ...] = ()  # later data that an undo would strand now, for sure or perhaps

    def to_json(self) -> dict[str, Any]:
        names = [
            one.name for one in fields(Obstacle) if one.compare
        ]  # the others are for answers, which no audit takes
        conflicts = [{name: getattr(conflict, name) for name in names} for conflict in self.conflicts]
        data = self.verdict.to_json() | {"conflicts": conflicts, "source": self.source, "origin": self.origin}
        if self.stranded:
            data["stranded"] = [asdict(one) | {"files": list(one.files)} for one in self.stranded]
        if self.undone_by or not self.applied:
            data |= {"applied": self.applied, "undone_by": self.undone_by}
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any], diff: str = "") -> AuditResult:
        verdict = Verdict.from_json({key: value for key, value in data.items() if key in Verdict.__slots__})
        conflicts = tuple(Obstacle(**conflict) for conflict in data["conflicts"])
        fate = data.get("applied", True), data.get("undone_by")
        stranded = tuple(Stranded(**one | {"files": tuple(one["files"])}) for one in data.get("stranded", ()))
        return cls(verdict, data["origin"], conflicts, diff, data["source"], *fate, stranded)


def _listing(state: State) -> list[object]:
    return [
        (path, inode.mode, inode.content.id) if isinstance(inode, Readable) else (path, inode)
        for path, inode in sorted(state.items())
    ]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
