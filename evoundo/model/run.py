"""What goes into a sandbox and what comes out of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from evoundo.model.attachments import Attached
from evoundo.model.errors import MachineError
from evoundo.model.outside import HeldWrite, Outside, innermost
from evoundo.model.state import Image, Inode, State
from evoundo.model.verdict import Finding

# What the allowances give a command.
# live: it reaches the hosts, and writes to the folders.
# hold: it reaches the hosts. Its writes are returned in `Run.held`, where the backend can hold them, and else are live.
# none: it reaches no host. Its writes are held, or else refused.
Reach = Literal["live", "hold", "none"]


@dataclass(frozen=True, slots=True)
class Command:
    text: str  # shell text, run in the harness
    timeout: float | None
    witness: State | None = None  # the folder $EVOUNDO_WITNESS; without it the variable is not set
    echo: Callable[[str], None] | None = None  # gets the output as it comes, in whole lines
    wrapped: bool = False  # an agent under `wrap`: it keeps the terminal, and writes ignored files live
    kept_in: str | None = None  # a private folder from which a later process can tell what a wrapped agent wrote
    folder: str | None = None  # a live folder to start in, in place of the harness's top
    read_only: tuple[str, ...] = ()  # globs for the full paths in allowed folders that it may still not write
    all_hosts: bool = False  # every host is let through, and listed in `outside`
    reach: Reach = "live"
    held: Mapping[str, HeldWrite] = field(default_factory=dict)  # an earlier run's writes, shown as if they were made
    is_mutation: bool = True  # its effect may be kept, so what it leaves in temporary files may be a loss
    is_check: bool = False  # only its answer counts, so it does not matter if a state cannot hold all that it wrote


@dataclass(frozen=True, slots=True)
class Run:
    """What one command did. Nothing of it has reached the live harness."""

    before: State  # the state that it was given, with an image for each dataset that it opened
    after: State  # tracked paths only; a dataset that only lies differently on disk is unchanged
    exit_code: int = 0
    output: str = ""  # the end of stdout and stderr together
    witness: State = field(default_factory=State)
    # Writes to ignored paths and to git folders. Those to a repository around the harness have full paths.
    untracked: Mapping[str, Inode | None] = field(default_factory=dict)
    escapes: tuple[Finding, ...] = ()  # network, outside-write, process
    stopped: Finding | None = None  # timeout, limit or stale: the run is no evidence
    outside: tuple[Outside, ...] = ()  # what the allowances let out
    held: Mapping[str, HeldWrite] = field(default_factory=dict)  # its writes to allowed folders, by full path
    withheld: tuple[str, ...] = ()  # the allowed hosts and paths that it was kept from
    quiet: tuple[str, ...] = ()  # the `quiet_hosts` and `quiet_writes` that it tried, in vain
    unserved: MachineError | None = None  # why it got no copy of a server that it connected to; it is `stopped` too
    notes: tuple[str, ...] = ()  # where it did less on a private server than it would have on the live one

    @property
    def allowances(self) -> tuple[str, ...]:
        """Each allowed host and path that it used or tried to."""
        return (*(one.address for one in self.outside), *innermost(self.held), *self.withheld)

    @property
    def succeeded(self) -> bool:
        """It ended by itself, with status 0. It may have escaped all the same."""
        return not (self.exit_code or self.stopped)


class LiveSnapshot(Protocol):
    """The live folder beneath a sandbox, as it was scanned. It may move on while a command runs."""

    @property
    def root(self) -> Path: ...

    @property
    def state(self) -> State: ...

    @property
    def away(self) -> Mapping[str, str]:
        """The top of each attachment that cannot be reached, and why."""

    def last_seen(self, server: Attached) -> Attached:
        """With the place that it had, if its variable names none now."""

    def unchanged(self, path: str) -> bool:
        """Whether the live path still is as `state` has it (absent, if it is not in `state`)."""

    def read_image(self, path: str) -> Image:
        """A consistent image of a live dataset, taken once and then kept for the life of this scan."""
