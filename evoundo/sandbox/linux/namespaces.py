"""An overlay on the live folder, mounted over that folder in namespaces of the helper's own."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from evoundo.model.policy import HarnessSettings, SandboxSettings
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.sandbox.channel import Channel, LocalChannel, require_linux
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.overlay_view import OverlayView, is_light
from evoundo.sandbox.views import View
from evoundo.sandbox.workspace import Workspace


class NamespacesBackend:
    name = "namespaces"
    summary = "Copy-on-write at the harness's own path, in private namespaces."
    needs = "It needs Linux 5.12 or newer, with unprivileged user namespaces allowed."
    mounts = True
    nests = True
    holds_repository = True

    def workspace(
        self, scan: LiveSnapshot | None, settings: SandboxSettings, *, wrapped: bool, kept_in: str | None
    ) -> Workspace:
        require_linux()
        light = not wrapped and (scan is None or is_light(scan.state))
        return Workspace(scan, attributes=True, memory_mb=2 * settings.write_mb if light else None, kept_in=kept_in)

    def layout(
        self, workspace: str, root: Path | None, settings: SandboxSettings, harness: HarnessSettings
    ) -> MachineLayout:
        return MachineLayout(workspace, root, settings, harness)

    def start(self, workspace: Workspace, layout: MachineLayout, shared: Sequence[str], *, wrapped: bool) -> Channel:
        return LocalChannel(workspace, "namespaces", wrapped=wrapped)

    def view(self, layout: MachineLayout, scan: LiveSnapshot | None, scope: Scope, *, wrapped: bool) -> View:
        return OverlayView(tempfile.mkdtemp(dir=layout.workspace), scan, scope, wrapped=wrapped)
