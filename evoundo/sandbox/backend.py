"""The one seam between the guard and a way to confine commands. `table.py` lists the backends.

A backend chooses four parts for a worker: a workspace, a layout, a view and a channel to the helper. The helper
(`inside/`), which confines and observes each run, is the same for all. Together the parts must guarantee that:

- a command sees exactly the state that it is given, and cannot read the store;
- nothing outside the view changes, except in allowed folders and at the locations that `shared` makes writable;
- no process or mount is left behind, even if the guard is killed, and no file but those of a run that is to be kept.

A part that cannot work on this machine raises OSError, in words for the user, and the next backend is tried. It never
falls back on less confinement. `tests/sandbox` holds every row of the table to this. The protocol is not public.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from evoundo.model.policy import HarnessSettings, SandboxSettings
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.sandbox.channel import Channel
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.views import View
from evoundo.sandbox.workspace import Workspace


class Backend(Protocol):
    """Keeps no state, since threads share it, and is cheap to import, since every command loads the table.

    `scan` and `root` are None in an audit, which has no live harness. A `wrapped` worker serves one run of an agent.
    """

    name: str  # as policies have it, and so never changes
    summary: str  # a sentence for `doctor`, where it works
    needs: str  # a sentence for where it does not
    mounts: bool  # whether a command finds the harness and the attachments at their own paths
    nests: bool  # whether a command can build a sandbox of its own from namespaces, as bubblewrap does
    holds_repository: bool  # whether it can hold back writes to a git folder that lies outside the harness

    def workspace(
        self, scan: LiveSnapshot | None, settings: SandboxSettings, *, wrapped: bool, kept_in: str | None
    ) -> Workspace:
        """A private folder outside the harness, on a file system that can hold the view. See `Command.kept_in`."""

    def layout(
        self, workspace: str, root: Path | None, settings: SandboxSettings, harness: HarnessSettings
    ) -> MachineLayout:
        """Where the command finds the harness, and what else it may write to. Starts nothing."""

    def start(self, workspace: Workspace, layout: MachineLayout, shared: Sequence[str], *, wrapped: bool) -> Channel:
        """Starts the helper, without waiting for it. It must end when the channel closes or the guard dies.

        It must find the workspace, `layout.allowed` and the live paths in `shared` at the paths that they have here.
        """

    def view(self, layout: MachineLayout, scan: LiveSnapshot | None, scope: Scope, *, wrapped: bool) -> View:
        """Shows states of one folder to commands, and never writes to it. It is asked again for each attached one."""
