"""One past mutation as a reader found it, and what an audit makes of it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from evoundo.model.change import Effect, Obstacle
from evoundo.model.policy import Policy
from evoundo.model.proposal import Proposal
from evoundo.model.state import Readable, State
from evoundo.model.stranded import Stranded
from evoundo.model.verdict import Decision, Finding, Recoverability, Verdict

if TYPE_CHECKING:
    from evoundo.planner.later_history import LaterEntry


@dataclass(frozen=True, slots=True)
class UndoNow:
    """What `evoundo undo` would answer on the harness as it stands now."""

    conflicts: tuple[Obstacle, ...] = ()
    stranded: tuple[Stranded, ...] = ()  # the sure ones are among the conflicts too
    not_checked: tuple[str, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[UndoNow]) -> UndoNow:
        joined: list[list[Any]] = [[one for part in parts for one in getattr(part, f.name)] for f in fields(cls)]
        return cls(*(tuple(dict.fromkeys(items)) for items in joined))


@dataclass(frozen=True, slots=True)
class Journalled:
    """What became of a logged change that a guard's journal holds too."""

    harness: str
    undo_now: UndoNow | None  # None if nothing is left to undo
    applied: bool
    undone_by: str | None


@dataclass(frozen=True, slots=True)
class Context:
    """What a report tells of a change besides its verdict. Each field is a field of the JSON, where it is not empty."""

    time: str = ""  # ISO 8601, in UTC
    session: str = ""
    actor: str = ""
    folder: str = ""  # where the agent started, to which its addresses are relative
    cause: str = ""  # why it is `unknown`, in words that many records share
    rebuildable: bool = False  # all that it lost is scratch, or what a build makes again
    salvage: tuple[str, ...] = ()  # the addresses whose earlier content the log holds
    remedy: str = ""  # what can still be done
    project: str = ""  # the folder that -C named, in whose journal or history `salvage` must look too

    @classmethod
    def of(cls, time: datetime | None, session: str | None, actor: str | None) -> Context:
        return cls(time.astimezone(UTC).isoformat(timespec="seconds") if time else "", session or "", actor or "")

    def to_json(self) -> dict[str, Any]:
        return {name: list(value) if name == "salvage" else value for name, value in asdict(self).items() if value}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Context:
        given = cls(**{one.name: data[one.name] for one in fields(cls) if one.name in data})
        return replace(given, salvage=tuple(given.salvage))


@dataclass(frozen=True, slots=True)
class Original:
    """A whole file that a change deleted or overwrote. A part of one is no original."""

    content: bytes
    doubt: str = ""  # a sentence, if it may not be just as it stood then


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
    is_fragment: bool = False  # of a transcript, whose states hold only the files or the lines that changed
    effects: tuple[Effect, ...] = ()  # where the states are only excerpts, these and `diff` stand for them
    extra: Mapping[str, Any] = field(default_factory=dict)  # the log's other fields, such as `expected`
    applied: bool = True  # False for a proposal that the guard rejected or still holds
    undone_by: str | None = None
    context: Context = Context()
    originals: Mapping[str, Original] = field(default_factory=dict)  # by address; they are not masked, and not stored
    secrets: frozenset[str] = field(default=frozenset(), repr=False)  # what the rest of its session shows to be such
    journal: str = ""  # the harness whose journal holds all that this call is known to have changed

    @classmethod
    def static(
        cls,
        id: str,
        origin: str,
        findings: Iterable[Finding],
        *,
        recoverability: Recoverability = "unknown",
        message: str = "",
        effects: Iterable[Effect] = (),
        diff: str = "",
    ) -> Record:
        """A record that is judged by reading alone."""
        skipped = ("Nothing was run, and no undo was tried.",)
        decision: Decision = "accepted" if recoverability == "recoverable" else "rejected"
        verdict = Verdict(id, decision, recoverability, message, tuple(effects), tuple(findings), not_checked=skipped)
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
        """Equal for records of one change that must get the same verdict, wherever they stand."""
        states = [state and _listing(state) for state in (self.before, self.after, self.later)]
        parts = self.id, self.proposal, states, self.later_files, self.policy, self.verdict, self.gaps
        # Agents that count their calls give the same id and text in many sessions.
        return _digest(*parts, *filter(None, [self.context.actor and (self.context.time or self.context.session)]))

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
class UnreadFile:
    """A file beneath an audited folder that gave no records, or a folder there that was not entered."""

    path: str
    reason: str  # in words that many files share
    may_be_log: bool  # False where it is known to be none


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
    context: Context = Context()

    def to_json(self) -> dict[str, Any]:
        names = [
            one.name for one in fields(Obstacle) if one.compare
        ]  # the others are for answers, which no audit takes
        conflicts = [{name: getattr(conflict, name) for name in names} for conflict in self.conflicts]
        data = self.verdict.to_json() | {"conflicts": conflicts, "source": self.source, "origin": self.origin}
        data |= self.context.to_json()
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
        return cls(verdict, data["origin"], conflicts, diff, data["source"], *fate, stranded, Context.from_json(data))


def _listing(state: State) -> list[object]:
    return [
        (path, inode.mode, inode.content.id) if isinstance(inode, Readable) else (path, inode)
        for path, inode in sorted(state.items())
    ]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
