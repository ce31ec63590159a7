"""For a machine that forbids mounts: the command runs in a copy of the harness, and Landlock confines it."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evoundo.model.policy import SandboxSettings
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.sandbox.channel import Channel, LocalChannel, require_linux
from evoundo.sandbox.copy_view import CopyView
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.views import View
from evoundo.sandbox.workspace import Workspace

_MOST_NEIGHBOURS = 200


class CopyBackend:
    name = "copy"
    summary = "A private copy at another path, confined by Landlock and seccomp."
    needs = "It needs Linux 5.19 or newer, with Landlock enabled."

    def workspace(self, scan: LiveSnapshot | None, settings: SandboxSettings, *, wrapped: bool) -> Workspace:
        require_linux()
        return Workspace(scan)

    def layout(self, workspace: str, root: Path | None, settings: SandboxSettings) -> MachineLayout:
        return _UnmountedLayout(workspace, root, settings)

    def start(self, workspace: Workspace, layout: MachineLayout, shared: Sequence[str], *, wrapped: bool) -> Channel:
        return LocalChannel(workspace, "landlock", wrapped=wrapped)

    def view(self, layout: MachineLayout, scan: LiveSnapshot | None, scope: Scope, *, wrapped: bool) -> View:
        view = CopyView(layout.copy, scan, scope)
        _link_neighbours(layout)
        return view


class _UnmountedLayout(MachineLayout):
    """Nothing can be mounted, so the harness stays in its copy, and private folders stand in for scratch."""

    @property
    def harness(self) -> str:
        return self.copy

    def environment(self, *, witness: bool) -> dict[str, str]:
        variables = super().environment(witness=witness)
        for name, folder in (("TMPDIR", "tmp"), ("XDG_CACHE_HOME", "cache")):
            os.mkdir(path := f"{self.private}/{folder}")
            variables[name] = path
        return variables


def _link_neighbours(layout: MachineLayout) -> None:
    """Lets `..` and relative links lead from the copy to where they lead from the harness."""
    for folder in Path(layout.root).parents if layout.root else ():
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in islice(entries, _MOST_NEIGHBOURS):
                with suppress(FileExistsError):
                    os.symlink(entry.path, layout.made_up_root + entry.path)
