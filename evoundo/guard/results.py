"""What the use cases return, for a front end to print. Their text is masked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from evoundo.model.change import Effect, Obstacle, as_json
from evoundo.model.entry import Entry
from evoundo.model.policy import Policy
from evoundo.model.stranded import Stranded
from evoundo.model.verdict import Verdict

if TYPE_CHECKING:
    from evoundo.guard.watchers import LiveWatcher
    from evoundo.model.state_folder import MirrorState
    from evoundo.sandbox import BackendStatus

HARNESS = "the harness"
RUN_FILE = "evolve.json"  # a saved run quotes its evaluator's output
CHECKS_FILE = "checks"  # the results that `status` keeps quote a line of each check's


@dataclass(frozen=True, slots=True)
class AttachmentStatus:
    address: str
    path: str
    only: tuple[str, ...]
    exists: bool
    away: str | None  # why it cannot be reached


@dataclass(frozen=True, slots=True)
class Delivery:
    """The last attempt to reach one target under `[notify]`."""

    target: str  # "run", or "url 2"
    error: str | None
    time: str | None  # None if there has been none
    unsent: int  # notices


@dataclass(frozen=True, slots=True)
class CheckResult:
    name: str
    result: Literal["passes", "fails", "unknown"]
    detail: str = ""
    time: str = ""  # when it was run


@dataclass(frozen=True, slots=True)
class ServiceFile:
    path: str
    text: str = field(repr=False)  # not masked
    is_private: bool


@dataclass(frozen=True, slots=True)
class Service:
    manager: str
    name: str
    files: tuple[ServiceFile, ...]  # the service file first
    variables: tuple[str, ...]  # the names of those that may hold secrets, which are in the last file
    start: tuple[str, ...]  # commands, like the next two
    output: str
    remove: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_json(self, *, with_text: bool) -> dict[str, Any]:
        text = {"text": self.files[0].text} if with_text else {}
        return as_json(self) | {"files": [file.path for file in self.files]} | text


@dataclass(frozen=True, slots=True)
class Status:
    root: str
    files: int
    bytes: int
    databases: int
    entries: int
    waiting: tuple[str, ...]
    latest: tuple[Entry, ...]  # oldest first
    unread: tuple[str, ...]  # paths that this user cannot read, and that are therefore not guarded
    warnings: tuple[str, ...]  # about patterns of the policy
    attachments: tuple[AttachmentStatus, ...] = ()
    mirror: MirrorState | None = None
    watcher: LiveWatcher | None = None
    enforcer_down: bool = False  # a watcher was set to enforce, and none that does is alive
    held: tuple[Entry, ...] = ()  # the newest of those that wait
    taken_back: tuple[Entry, ...] = ()  # the guard's own latest undos, oldest first
    checks: tuple[CheckResult, ...] = ()
    notify: tuple[Delivery, ...] = ()

    def to_json(self) -> dict[str, Any]:
        entries = {name: [one.to_json() for one in getattr(self, name)] for name in ("latest", "held", "taken_back")}
        return {
            **as_json(self),
            **entries,
            "watching": self.watcher is not None,
            "enforcing": self.watcher is not None and self.watcher.mode == "enforce",
            "watcher": self.watcher and self.watcher._asdict(),
            "failing": [check.name for check in self.checks if check.result == "fails"],
        }


@dataclass(frozen=True, slots=True)
class Undoability:
    """What `undo` would make of one entry now. It is worked out without running a command."""

    outcome: Literal["clean", "conflict", "nothing", "impossible", "unknown"]
    message: str = ""  # what stands in the way, or why there is no answer
    hint: str = ""
    conflicts: tuple[Obstacle, ...] = ()
    stranded: tuple[Stranded, ...] = ()
    warnings: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return as_json(self)


@dataclass(frozen=True, slots=True)
class Diff:
    entries: tuple[str, ...]  # oldest first
    effects: tuple[Effect, ...]
    diff: str
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return as_json(self)


@dataclass(frozen=True, slots=True)
class Details:
    entry: Entry
    diff: str
    undone_by: str | None = None
    resolved_by: str | None = None
    undo: Undoability | None = None  # `review` leaves it out

    def to_json(self) -> dict[str, Any]:
        entry = self.entry
        return {
            **(entry.verdict.to_json() if entry.verdict else {}),
            **entry.to_json(),
            "proposal": entry.proposal.to_json() if entry.proposal else None,
            "plan": None if entry.plan is None else [step.to_json() for step in entry.plan],
            "undone_by": self.undone_by,
            "resolved_by": self.resolved_by,
            "diff": self.diff,
            "undo": self.undo and self.undo.to_json(),
        }


@dataclass(frozen=True, slots=True)
class LogLine:
    entry: Entry
    undone_by: str | None
    is_partly_undone: bool = False
    undo: Undoability | None = None  # only where it was asked for

    def to_json(self) -> dict[str, Any]:
        undo = {"undo": self.undo.to_json()} if self.undo else {}
        return self.entry.to_json() | {"undone_by": self.undone_by} | undo


@dataclass(frozen=True, slots=True)
class Blame:
    entry: Entry
    address: str
    before: str | None
    after: str | None

    def to_json(self) -> dict[str, Any]:
        return self.entry.to_json() | {"before": self.before, "after": self.after}


@dataclass(frozen=True, slots=True)
class WatchedEntry:
    """A new entry. One made outside the guard has the verdict that it would have got as a proposal."""

    entry: Entry
    verdict: Verdict | None = None
    notice: str | None = None  # for one that git made at a guarded address

    def to_json(self) -> dict[str, Any]:
        told = {"notice": self.notice} if self.notice else {}
        return (self.verdict.to_json() if self.verdict else {}) | self.entry.to_json() | told


@dataclass(frozen=True, slots=True)
class Restored:
    """The result of `restore`. `id` is the new entry: None in a dry run, and where nothing was to be done."""

    id: str | None = None
    outcome: Literal["restored", "would-restore", "nothing"] = "nothing"
    message: str = ""
    undoes: tuple[str, ...] = ()  # newest first
    effects: tuple[Effect, ...] = ()
    warnings: tuple[str, ...] = ()
    diff: str = ""
    given_up: tuple[Entry, ...] = ()  # those of `undoes`, where it goes back to an earlier moment

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in as_json(replace(self, given_up=())).items() if name != "given_up"}


@dataclass(frozen=True, slots=True)
class PathSize:
    path: str  # a file or, with a final slash, a folder at the top of the harness
    files: int
    bytes: int


@dataclass(frozen=True, slots=True)
class Setup:
    """A harness as `init` leaves it."""

    status: Status
    largest: list[PathSize]
    links_out: list[str]
    agent: str | None  # None if the folder is that of no known agent
    policy: Policy
    policy_for: str | None  # what the policy was written for; None if one was there, and was kept
    advice: str  # on the hosts that the new policy allows
    next_steps: tuple[str, ...]  # {evoundo} stands for the command
    unguarded: tuple[str, ...]  # for each preset, what it leaves out

    def to_json(self) -> dict[str, Any]:
        largest = [asdict(part) for part in self.largest]
        found = {"agent": self.agent, "presets": self.policy.presets, "largest": largest, "links_out": self.links_out}
        return self.status.to_json() | found


@dataclass(frozen=True, slots=True)
class ServerDiagnosis:
    name: str  # `@NAME`
    kind: str | None  # None if its variable holds no URL
    variable: str
    usable: bool
    needs: tuple[dict[str, str], ...]  # each has the fields of a `Need`


@dataclass(frozen=True, slots=True)
class Diagnosis:
    backend: str | None
    backends: tuple[BackendStatus, ...]
    root: str | None = None
    problems: tuple[str, ...] = ()  # damage to the store
    failing: tuple[str, ...] = ()  # probes that fail on the harness as it is, and so guard nothing
    warnings: tuple[str, ...] = ()  # about patterns of the policy
    preset_advice: tuple[str, ...] = ()  # how to move the policy to a preset that fits the folder
    mirror: MirrorState | None = None
    servers: tuple[ServerDiagnosis, ...] = ()


@dataclass(frozen=True, slots=True)
class RemainingCopy:
    """Content that was to be forgotten, and stays because `needed_by`, an entry's id or the harness, has it too."""

    path: str
    needed_by: str


@dataclass(frozen=True, slots=True)
class Erasure:
    entries: tuple[Entry, ...]  # oldest first, masked, as they were before
    stays: tuple[RemainingCopy, ...] = ()
    files: tuple[str, ...] = ()  # of the store, that go whole
    erased: bool = False
    freed: int = 0  # bytes
    mirrors: tuple[str, ...] = ()  # earlier ones, that go whole
    warnings: tuple[str, ...] = ()  # about where the content stays, and about a disk that is still full

    def to_json(self) -> dict[str, Any]:
        return {
            "erased": self.erased,
            "entries": [entry.to_json() for entry in self.entries],
            "undos_given_up": [entry.id for entry in self.entries if entry.decision == "accepted"],
            "stays": [{"path": each.path, "needed_by": each.needed_by} for each in self.stays],
            "files": list(self.files),
            "freed_bytes": self.freed,
            "mirrors": list(self.mirrors),
            "warnings": list(self.warnings),
        }


# Is shown what would be erased, while no lock is held, and says whether to go on.
Consent = Callable[[Erasure], bool]
