"""Shows a whole state to a command: the harness, and each attachment where the command looks for it.

An attached folder has a view of its own. An attached file cannot be mounted, since programs save by renaming another
over it, and neither can a folder that is yet to be made. The helper copies those in, to a private view of the folder
above, and copies them out again after the run.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from evoundo.model.attachments import COMPANION_ENDINGS, Attached
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.model.state import State, parents
from evoundo.sandbox.copy_view import CopyView
from evoundo.sandbox.folders import Changes
from evoundo.sandbox.layout import MachineLayout
from evoundo.sandbox.parts import ScannedFolder
from evoundo.sandbox.views import Pins, View, ViewRecord

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import AttachedPaths, Location


class WholeView:
    """Its paths are those of the state. Without a scan there is no part, and no attachment."""

    def __init__(
        self,
        layout: MachineLayout,
        scan: LiveSnapshot | None,
        scope: Scope,
        parts: Sequence[ScannedFolder],
        make_view: Callable[[LiveSnapshot | None, Scope], View],
        *,
        wrapped: bool,
    ) -> None:
        self._layout, self._scanned = layout, scan.state if scan else State()
        self._own = make_view(parts[0] if parts else None, scope)
        self._own_part = parts[0] if parts else None
        self._folders = {part.top: (part, make_view(part, part.scope)) for part in parts[1:]}
        self._modes = {top: stat.S_IMODE(part.root.stat().st_mode) for top, (part, _) in self._folders.items()}
        self._copies = CopyView(layout.workspace, f"{layout.workspace}/attached", None, scope)
        self._locations: list[Location] = []
        self.attached: AttachedPaths = {"tops": [], "mounted": {}, "copied": {}, "copies": self._copies.folder}
        for one in layout.attached:
            self.attached["tops"].append(one.top)
            self._place(one, is_away=scan is None or one.top in scan.away or scope.ignored(one.top), wrapped=wrapped)
        self.attached["tops"] += [one.top for one in scope.attachments.servers if scan]
        self._copied = set(self.attached["copied"].values())

    @property
    def exposed(self) -> bool:
        """Whether a command can read tracked files straight from a live folder."""
        return self._own.exposed or any(view.exposed for _, view in self._folders.values())

    def is_copied(self, path: str) -> bool:
        """Whether the command gets a plain copy of this path, so that a dataset needs its image from the start."""
        return not self._find(path)[0].exposed

    def show(self, state: State, pins: Pins) -> list[Location]:
        own = self._own_part
        sources = self._own.show(own.of(state), own.select(pins, pins)) if own else self._own.show(state, pins)
        locations: list[Location] = [(self._layout.harness, "harness", sources), *self._locations]
        for part, view in self._folders.values():
            sources = view.show(part.of(state), part.select(pins, pins))
            locations.append((self._layout.shown_at(str(part.root)), "harness", sources))
        if self._copied:
            paths = {path for path in (*self._copied, *state.differing(self._scanned)) if self._is_copied_in(path)}
            copies = State({path: state[path] for path in paths if path in state})
            self._copies.show(copies, {path: pins[path] for path in pins if self._is_copied_in(path)})
        return locations

    def changes(self) -> Changes:
        changes = dict(self._own.changes())
        for top, (part, view) in self._folders.items():
            status = os.lstat(view.folder)
            changes |= {top: status} if stat.S_IMODE(status.st_mode) != self._modes[top] else {}
            changes |= {part.outer(path): status for path, status in view.changes().items()}
        return {**changes, **self._copies.changes()} if self._copied else changes

    def records(self) -> list[tuple[str, ViewRecord]]:
        """Each with the paths that it shows: empty for the harness's own, `@NAME/`, or `@` for the copied ones."""
        folders = [(f"{top}/", view.record()) for top, (_, view) in self._folders.items()]
        return [("", self._own.record()), *folders, *([("@", self._copies.record())] if self._copied else [])]

    def is_fixed(self, path: str) -> bool:
        view, inner = self._find(path)
        return view.is_fixed(inner)

    def written_at(self, path: str) -> str:
        """Where the guard finds what the command wrote."""
        view, inner = self._find(path)
        return f"{view.folder}/{inner}"

    def _find(self, path: str) -> tuple[View, str]:
        top, _, inner = path.partition("/")
        if top in self._folders:
            return self._folders[top][1], inner
        return self._copies if top in self._copied else self._own, path

    def _is_copied_in(self, path: str) -> bool:
        return path.partition("/")[0] in self._copied

    def _place(self, one: Attached, *, is_away: bool, wrapped: bool) -> None:
        layout = self._layout
        endings = ("", *COMPANION_ENDINGS * one.is_file)
        above = next((folder for folder in parents(one.real) if os.path.isdir(folder)), None)
        is_shown = True
        if one.top in self._folders:
            self.attached["mounted"][layout.shown_at(one.real)] = one.top
        elif is_away or not above:
            is_shown = False
        elif layout.is_allowed(layout.shown_at(above)):
            # A private view of that folder would swallow the writes that are allowed there.
            if wrapped:
                return
            is_shown = False
        else:
            for ending in endings:
                self.attached["copied"][path := layout.shown_at(one.real + ending)] = one.top + ending
                self._locations.append((path, "harness", ()))
            # A lock lies beside the name that a program uses, even if that is a link.
            for folder in {above, os.path.realpath(os.path.dirname(one.path))}:
                if (
                    folder != "/"
                    and os.path.isdir(folder)
                    and not (layout.is_live(folder) or layout.is_allowed(layout.shown_at(folder)))
                ):
                    self._locations.append((layout.shown_at(folder), "beside", ()))
        if not is_shown or layout.shown_at(one.real) != one.real:
            self._locations += [(one.real + ending, "unreached", ()) for ending in endings]
