"""A copy of the harness, mounted at the harness's own path in a container that serves many runs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from evoundo.model.policy import HarnessSettings, SandboxSettings
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.sandbox.channel import Channel
from evoundo.sandbox.copy_view import CopyView
from evoundo.sandbox.layout import TEMPORARY, MachineLayout
from evoundo.sandbox.views import View
from evoundo.sandbox.workspace import Workspace

# These describe the guard's machine, and would mislead a command in a container.
_LOCAL_VARIABLES = ("PATH", "TMPDIR", "XDG_CACHE_HOME", "VIRTUAL_ENV", "PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH")


class DockerBackend:
    name = "docker"
    summary = "A private copy at the harness's own path, in one warm container."
    needs = "It needs a running Docker engine, and an image that has sh and Python 3.11 or newer."
    mounts = True
    nests = False
    holds_repository = False

    def workspace(
        self, scan: LiveSnapshot | None, settings: SandboxSettings, *, wrapped: bool, kept_in: str | None
    ) -> Workspace:
        return Workspace(scan, kept_in=kept_in)

    def layout(
        self, workspace: str, root: Path | None, settings: SandboxSettings, harness: HarnessSettings
    ) -> MachineLayout:
        return _ContainerLayout(workspace, root, settings, harness)

    def start(self, workspace: Workspace, layout: MachineLayout, shared: Sequence[str], *, wrapped: bool) -> Channel:
        from evoundo.sandbox.docker.channel import start_container

        root = Path(layout.root) if layout.root else None
        return start_container(workspace, layout.settings.image, root, [*layout.allowed, *shared])

    def view(self, layout: MachineLayout, scan: LiveSnapshot | None, scope: Scope, *, wrapped: bool) -> View:
        return CopyView(layout.workspace, layout.copy_of(scan), scan, scope)


class _ContainerLayout(MachineLayout):
    @property
    def is_foreign(self) -> bool:
        return True

    def user(self) -> tuple[int, int, int]:
        """The helper is root in its container; the command must own what the guard owns, and make files alike."""
        os.mkdir(sample := f"{self.private}/umask")
        return os.geteuid(), os.getegid(), 0o777 & ~os.stat(sample).st_mode

    def _inherited(self) -> dict[str, str]:
        return {name: value for name, value in super()._inherited().items() if name not in _LOCAL_VARIABLES}

    def _temporary_folders(self) -> list[str]:
        """The image's own, whatever links this machine has at these paths."""
        return list(TEMPORARY)
