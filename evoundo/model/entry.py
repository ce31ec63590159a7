"""One line of the journal."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from evoundo.model.change import Effect, as_json
from evoundo.model.outside import Outside
from evoundo.model.plan import Plan
from evoundo.model.proposal import Proposal
from evoundo.model.text import shorten
from evoundo.model.verdict import Decision, Verdict

TAKE_BACK = "take back "  # starts the message of an undo of refused parts, after `AGAIN` if it has that
AGAIN = "again: "  # starts the message of an undo whose refused parts were all kept already
RECOVERY = "restore what "  # starts the message of an undo that brings back what a disaster removed
LEFT_BEHIND = ". Left behind: "  # in the message of the guard's own undo, before the later data that it strands

STORE_REMOVED = "the store was removed too"  # in the message of the first outside entry after it came back


@dataclass(frozen=True, slots=True)
class Entry:
    """Only an accepted entry changed the harness. The store keeps its `Change` and its witness folder beside it."""

    id: str
    kind: Literal["mutation", "undo", "outside"]
    time: str  # ISO 8601, UTC, in whole seconds. Of an outside edit, when its last file was written
    decision: Decision = "accepted"
    message: str = ""
    effects: tuple[Effect, ...] = ()
    verdict: Verdict | None = None
    proposal: Proposal | None = None  # without `patch` and `after`: the stored change holds that content
    plan: Plan | None = None  # the way back; None where the proposal's own `undo` command is the way back
    workload_places: tuple[str, ...] = ()  # where that command was seen to take later writes back
    undoes: tuple[str, ...] = ()
    left: tuple[str, ...] = ()  # addresses at which this undo left a part of them standing
    parts: tuple[tuple[str, tuple[str, ...]], ...] = ()  # each of them that it undid in part, with that entry's places
    resolves: str | None = None  # the held or rejected entry that this one approves or drops
    lost: tuple[str, ...] = ()  # addresses of datasets that an outside edit deleted; the store never had them
    erased: bool = False  # `gc` or `forget` took its content, so it cannot be loaded, undone or approved
    outside: tuple[Outside, ...] = ()  # what an allowance let out, for it or for the entries that it undoes or answers
    actor: str | None = None  # who made the change, such as "claude-code" or "git"
    session: str | None = None  # the run or conversation of that agent
    microsecond: int = 0  # of `time`

    def __post_init__(self) -> None:
        if "." in self.time:
            object.__setattr__(self, "microsecond", datetime.fromisoformat(self.time).microsecond)
            object.__setattr__(self, "time", f"{self.time[:19]}Z")

    @property
    def moment(self) -> datetime:
        return datetime.fromisoformat(self.time).replace(microsecond=self.microsecond)

    @property
    def title(self) -> str:
        """How a message names this entry."""
        return f'{self.id} "{shorten(self.message, 60)}"' if self.message else self.id

    @property
    def is_from_git(self) -> bool:
        """Whether a checkout, a merge, a stash or the like made the change. Nothing takes it back by itself."""
        return self.kind == "outside" and self.actor == "git"

    @property
    def is_refusal(self) -> bool:
        """Whether the guard held or rejected it. A person's `reject` is an answer."""
        return self.decision != "accepted" and self.resolves is None

    @property
    def is_guards_undo(self) -> bool:
        """Whether it is an undo that the guard made by itself."""
        return self.kind == "undo" and self.actor == "evoundo"

    @property
    def is_take_back(self) -> bool:
        """Whether the guard undid the parts of an outside edit that it refused."""
        return self.actor == "evoundo" and self.message.removeprefix(AGAIN).startswith(TAKE_BACK)

    @property
    def left_behind(self) -> str:
        """What the guard's own undo of a whole entry says of the data that it strands."""
        _, mark, data = self.message.partition(LEFT_BEHIND)
        return mark.lstrip(". ") + data if self.is_guards_undo else ""

    @property
    def is_recovery(self) -> bool:
        return self.kind == "undo" and self.message.startswith(RECOVERY)

    @property
    def undone_by_command(self) -> bool:
        """Whether the way back is the proposal's own `undo`, which passed where no plan did."""
        passed = self.verdict is not None and self.verdict.supplied_undo == "passed"
        return self.plan is None and passed and bool(self.proposal and self.proposal.undo)

    def to_json(self) -> dict[str, Any]:
        """The entry as `log` prints it."""
        return {
            "id": self.id,
            "kind": self.kind,
            "time": self.time,
            "decision": self.decision,
            "message": self.message,
            "effects": [*map(as_json, self.effects)],
            "undoes": list(self.undoes),
            "resolves": self.resolves,
            "erased": self.erased,
            "outside": [one.to_json() for one in self.outside],
            "actor": self.actor,
            "session": self.session,
        }


def timestamp(moment: datetime | None = None, precision: str = "microseconds") -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")
