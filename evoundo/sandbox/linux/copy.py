"""For a machine that forbids mounts: the command runs in a copy of the harness, and Landlock confines it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from evoundo.model.policy import HarnessSettings, SandboxSettings
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.sandbox.channel import Channel, LocalChannel, require_linux
from evoundo.sandbox.copy_view import CopyView
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.linux.unmounted import UnmountedLayout
from evoundo.sandbox.views import View
from evoundo.sandbox.workspace import Workspace


class CopyBackend:
    name = "copy"
    summary = "A private copy at another path, confined by Landlock and seccomp."
    needs = "It needs Linux 5.19 or newer, with Landlock enabled."
    mounts = False
    nests = False
    holds_repository = False

    def workspace(
        self, scan: LiveSnapshot | None, settings: SandboxSettings, *, wrapped: bool, kept_in: str | None
    ) -> Workspace:
        require_linux()
        return Workspace(scan, kept_in=kept_in, is_seen=True)

    def layout(
        self, workspace: str, root: Path | None, settings: SandboxSettings, harness: HarnessSettings
    ) -> MachineLayout:
        return UnmountedLayout(workspace, root, settings, harness)

    def start(self, workspace: Workspace, layout: MachineLayout, shared: Sequence[str], *, wrapped: bool) -> Channel:
        return LocalChannel(workspace, "landlock", wrapped=wrapped)

    def view(self, layout: MachineLayout, scan: LiveSnapshot | None, scope: Scope, *, wrapped: bool) -> View:
        return CopyView(layout.workspace, layout.copy_of(scan), scan, scope)
