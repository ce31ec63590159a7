"""Divides a state into its folders on the machine: the harness's own, and each attached one.

A view shows one folder, and knows nothing of attachments. A part gives it that folder as if it were a whole harness.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from evoundo.model.attachments import Attached
from evoundo.model.policy import Location
from evoundo.model.run import LiveSnapshot
from evoundo.model.scope import Scope
from evoundo.model.state import Folder, Image, Inode, State


class ScannedFolder:
    """One folder of a scan, and itself a `LiveSnapshot`. `top` is its path in the state: `@NAME`, or empty."""

    def __init__(self, scan: LiveSnapshot, scope: Scope, top: str) -> None:
        self.top, self._scan, self._attachments = top, scan, scope.attachments
        self.root = Path(scope.attachments.real_path(scan.root, top)).resolve()
        self.scope = _FolderScope(scope, self.outer) if top else scope
        self.away: Mapping[str, str] = {}
        if top:
            self.state = State({path: inode for path, inode in self.select(scan.state, scan.state).items() if inode})
        else:
            tops = [one.top for one in scope.attachments.found if one.top in scan.state]
            self.state = scan.state.edit(dict.fromkeys(tops)) if tops else scan.state

    def outer(self, path: str) -> str:
        return f"{self.top}/{path}" if self.top else path

    def inner(self, path: str) -> str | None:
        """None unless this path of the whole state lies inside the folder."""
        if not self.top:
            return None if self._attachments.holding(path) else path
        top, _, inner = path.partition("/")
        return inner if inner and top == self.top else None

    def select(self, paths: Iterable[str], inodes: Mapping[str, Inode | None]) -> dict[str, Inode | None]:
        return {inner: inodes.get(path) for path in paths if (inner := self.inner(path))}

    def of(self, state: State) -> State:
        """Its share of a state, which costs only the paths that differ from the scan."""
        return self.state.edit(self.select(state.differing(self._scan.state), state)) if self._attachments else state

    def last_seen(self, server: Attached) -> Attached:
        return server

    def unchanged(self, path: str) -> bool:
        return self._scan.unchanged(self.outer(path))

    def read_image(self, path: str) -> Image:
        return self._scan.read_image(self.outer(path))


class _FolderScope(Scope):
    def __init__(self, whole: Scope, outer: Callable[[str], str]) -> None:
        super().__init__()
        self._whole, self._outer = whole, outer
        top = outer("")
        private = frozenset(path.removeprefix(top) for path in whole.settings.location.private if path.startswith(top))
        # `only` may leave out any path.
        self.settings = replace(self.settings, ignore=("*",), location=Location(private=private))

    def ignored(self, path: str, is_folder: bool = False) -> bool:
        return self._whole.ignored(self._outer(path), is_folder)


def parts_of(scan: LiveSnapshot, scope: Scope) -> list[ScannedFolder]:
    """The harness's own comes first."""
    tops = [one.top for one in scope.attachments if one.top not in scan.away]
    return [
        ScannedFolder(scan, scope, top)
        for top in ("", *(top for top in tops if isinstance(scan.state.get(top), Folder)))
    ]
