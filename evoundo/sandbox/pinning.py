"""Keeps the live folder's movements out of a run.

A command may see a tracked file straight from the live folder. If that file has moved since the scan, or is a dataset,
it is pinned (laid above the live one as the scan has it, or as a consistent image) and the command is run again.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from evoundo.model.errors import MachineError
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.model.state import Folder, Image, Inode, State, Unread
from evoundo.resources.table import SERVERS, is_companion
from evoundo.sandbox.folders import Changes, Where, holds_dataset
from evoundo.sandbox.views import Pins
from evoundo.sandbox.whole_view import WholeView


class Pinning:
    """What one run has learnt holds for all later runs on the same scan."""

    def __init__(self, scan: LiveSnapshot | None, scope: Scope) -> None:
        self._scan, self._scope = scan, scope
        self._images: dict[str, Image] = {}
        self._moved: set[str] = set()
        self._unread: list[str] | None = None

    def prepare(self, state: State, is_needed: Callable[[str], bool]) -> State:
        """Takes the images that are needed from the start. A dataset that is no longer live leaves the state."""
        scanned = self._scan.state if self._scan else State()
        if is_needed("") or self._scope.attachments:
            if self._unread is None:
                unread = [path for path, inode in scanned.items() if isinstance(inode, Unread)]
                self._unread = [path for path in unread if scanned[path].kind not in SERVERS]
            away = self._scan.away if self._scan else ()
            self._take_images(path for path in self._unread if is_needed(path) and path.partition("/")[0] not in away)
        unread = [path for path in state.differing(scanned) if isinstance(state.get(path), Unread)]
        self._take_images([path for path in unread if isinstance(scanned.get(path), Unread)])
        gone = [path for path in unread if path not in self._images]
        return state.edit(dict.fromkeys(gone)) if gone else state

    def pins(self, state: State) -> dict[str, Inode | None]:
        pins = {path: state.get(path) for path in list(self._moved)}
        for path, image in list(self._images.items()):
            inode = state.get(path)
            if isinstance(inode, Unread):
                pins[path] = image if inode.mode == image.mode else replace(image, mode=inode.mode)
            elif inode is None and not self._scope.tracked(path):
                pins[path] = image
        return pins

    def loaded(self, state: State, paths: Iterable[str]) -> State:
        """The state with the images that were taken of these paths."""
        return state.load(self._images.keys() & paths, self._images.get)

    def add_images(self, paths: Iterable[str], state: State, pins: Pins, changes: Changes, where: Where) -> bool:
        """Whether the run met a live dataset that it should have seen as an image."""
        unread = [path for path in paths if lacks_image(state, pins, path)]
        self._take_images(unread)
        ignored = []
        for path in changes:
            live = self._scope.attachments.real_path(self._scan.root, path) if self._scan and path not in pins else ""
            if os.path.isfile(live) and self._scope.ignored(path) and holds_dataset(where(path)):
                with suppress(MachineError):  # the live file is no dataset, so the command has replaced it
                    self._take_images([path])
                    ignored.append(path)
        return bool(unread or ignored)

    def add_moved(self, paths: Iterable[str], state: State, view: WholeView) -> list[str]:
        """Those that the run may have seen other than as the state has them."""
        moved = [
            path
            for path in sorted(paths)
            if self._scan
            and not view.is_fixed(path)
            and (path in state or self._is_tracked(path, state))
            and not isinstance(state.get(path), Folder)
            and not self._scan.unchanged(path)
        ]
        self._moved.update(moved)
        return moved

    def _is_tracked(self, path: str, state: State) -> bool:
        return not is_companion(path, state) and self._scope.tracked(path) and self._scope.tracked(path, True)

    def _take_images(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self._scan and path not in self._images:
                self._images[path] = self._scan.read_image(path)


def lacks_image(state: State, pins: Pins, path: str) -> bool:
    return isinstance(state.get(path), Unread) and not isinstance(pins.get(path), Image)
