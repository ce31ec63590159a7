"""An agent's session and its tool calls, in terms that all agents share. A reader translates a log into these."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from evoundo.audit.record import Record

Verb = Literal[
    "read",  # shows that the file exists, and with `old` all that it holds
    "list",  # shows that the folder exists, and with `names` all that it holds
    "missing",  # shows that nothing stands there
    "saved",  # shows that a copy of it lies at `source`
    "tracked",  # shows that git holds a version of it
    "untracked",  # shows that git holds none, and that a later commit is the first to have it
    "create",  # nothing stood there; with empty `names` it is a folder
    "make",  # creates it unless it is there
    "write",  # replaces whatever stood there, if anything did
    "overwrite",  # replaces what is known to have stood there
    "append",  # adds `new` at the end
    "edit",  # changes a part: the logged hunks, or a mode
    "delete",
    "copy",
    "move",
    "reversible",  # loses nothing by its nature, and `note` is the way back
    "discard",  # destroys what has no path: uncommitted work, rows, a volume; `source` is their file, if any
    "remote",
    "run",  # may do anything, and `note` is a `UnknownCause`
]
LOOKS = frozenset({"read", "list", "missing", "saved", "tracked", "untracked"})
PATHLESS = frozenset({"reversible", "discard", "remote", "run"})
Ending = Literal["done", "failed", "refused", "unlogged"]
Hunk = tuple[str, str]  # text of the file, and what replaces it


class UnknownCause(StrEnum):
    """Why a change is `unknown`. A report groups by these, under the heading "Unknown: ..."."""

    PROGRAM = "ran a program whose writes the log does not show"
    TESTS = "ran the project's tests or its build"
    CODE = "ran code whose effect its text does not show"
    INSTALL = "installed or removed packages"
    PROCESS = "started or stopped a process or a service"
    REQUEST = "sent a request that may only have asked something"
    BROWSER = "acted in a browser or on a screen"
    MESSAGE = "sent a message, perhaps only to its own chat"
    TOOL = "used a tool whose effect is not known"
    SUBAGENT = "started a subagent whose log is not at hand"
    HALFWAY = "failed, perhaps halfway"
    NO_RESULT = "the log has no result for the call"
    MAYBE_NEW = "wrote a file that may have been there before"
    NO_CONTENT = "the log does not hold the content"
    STALE = "deleted or replaced a file of which the log holds only an earlier version"
    COPIED = "deleted or replaced a file after saving a copy"
    IN_GIT = "deleted or replaced what git held, perhaps without its last edits"
    IN_JOURNAL = "the guard's journal holds only a part of it"
    OWN_FILE = "deleted or replaced what the session itself had made"


@dataclass(frozen=True, slots=True)
class FolderListing:
    """Text that names all that a folder holds, and perhaps much else."""

    text: str
    depth: int = 1  # how many levels it shows
    has_hidden: bool = True


@dataclass(frozen=True, slots=True)
class Act:
    """One thing that a call does. `target` is a path as the call gives it, or else a host or a program."""

    verb: Verb
    target: str
    source: str = ""  # of a copy or a move; of a run, the file of its script
    folder: str = ""  # of a run, where the call's script has led by then
    old: str | None = None  # the whole file, where the log holds it
    new: str | None = None
    hunks: tuple[Hunk, ...] = ()
    # It does just this, to just this path. Of a read: `old` has the file's own line ends and last newline.
    exact: bool = False
    is_done: bool = False  # it counts as done even though its call failed
    is_in_code: bool = False  # inline code or a script does it, which may stop at an error before or after
    every: bool = False  # a hunk replaces its text wherever that occurs, and not just in one place
    rewrite: Callable[[str], str | None] | None = field(default=None, compare=False)  # gives the new text from the old
    names: tuple[str, ...] | None = None
    listing: FolderListing | None = None  # where `names` are not all, or cannot be told from the rest of the output
    note: str = ""  # of an act without a path: see the verb. For `discard` and `remote`, a sentence on what it did.
    words: tuple[str, ...] = field(default=(), compare=False)  # of the program that does it, if a shell starts one

    @property
    def program(self) -> str:
        return self.words[0] if self.words else ""

    @property
    def is_of_mode(self) -> bool:
        """It changes only a mode or an owner."""
        return self.verb == "edit" and bool(self.words) and not self.hunks


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    origin: str
    title: str
    acts: tuple[Act, ...]
    shown: str = ""  # the command or the patch
    folder: str = ""  # where it ran
    ending: Ending = "unlogged"
    output: str = ""  # without what the tool puts around it
    is_atomic: bool = True  # if it failed, it changed nothing
    command: str = ""  # the script that a POSIX shell was given, if that is what the call did
    is_cut: bool = False  # the tool left out a part of the output
    time: datetime | None = None  # with its zone
    session: str = ""  # where that is not the transcript's own, as for a subagent


@dataclass(frozen=True, slots=True)
class Pause:
    """The user had a turn, and so time to change files."""

    text: str = ""


@dataclass(frozen=True, slots=True)
class Transcript:
    """One session with its subagents. A `Record` among its events is a line that cannot be read."""

    actor: str  # as the journal names the agent: "claude-code"
    session: str
    root: str  # the folder where the agent started, if the log names it
    events: Iterable[ToolCall | Pause | Record]  # calls as they end
    home: str = ""  # what `~` stands for, if the log shows it
