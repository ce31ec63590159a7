"""Tells a nested file that came or went with a folder of the project from one that a command wrote by itself."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property

from evoundo.git.arrivals import as_version, version_of
from evoundo.git.objects import GitUnreadable, objects_of
from evoundo.git.repository import repository_around
from evoundo.guard.harness import OpenHarness
from evoundo.integrations import shell
from evoundo.integrations.calls import OpenCall
from evoundo.integrations.ownership import CLOCK_TICK, content_id
from evoundo.model.change import Change
from evoundo.model.state import Folder


class NestedFiles:
    """Those of one call's change."""

    def __init__(self, harness: OpenHarness, call: OpenCall, change: Change) -> None:
        self._root, self._nested, self._call, self._change = str(harness.root), harness.scope.nested, call, change

    def is_with_folder(self, path: str) -> bool:
        """Whether a clone, a submodule, or a copy, move or deletion of the folder around it explains its change."""
        call, old, new = self._call, self._change.before.get(path), self._change.after.get(path)
        at_top = self._nested.as_at_top(path, True)
        file = f"{self._root}/{path}"
        folder, content = file.removesuffix(f"/{at_top}"), content_id(self._change.after, path)
        if not new and not (os.path.isdir(folder) and os.listdir(folder)):  # a submodule leaves an empty one
            return True
        is_from_top = new and content == content_id(self._change.before, at_top)
        if isinstance(new, Folder) or (is_from_top and not old):
            return True
        if shell.singles_out(call.command, call.cwd, folder, at_top):
            return False
        if is_from_top or self._is_checked_out(path):
            return True
        if new and not old and ((at_top, content) in self._known or self._is_older_than_call(file)):
            return True
        # A package that is renamed has its name replaced all through. Taking such a file back would delete it.
        if new and not old and at_top in self._gone and shell.moves_to(call.command, call.cwd, folder):
            return True
        return bool(new) and shell.copies_folder_with(call.command, call.cwd, file)

    @cached_property
    def _known(self) -> set[tuple[str, str]]:
        before = self._change.before
        return {(self._nested.as_at_top(path), content_id(before, path)) for path, _ in before.items()}

    @cached_property
    def _gone(self) -> set[str]:
        return {self._nested.as_at_top(path) for path in self._change.paths if path not in self._change.after}

    def _is_older_than_call(self, file: str) -> bool:
        """A move keeps the time of the last write, and so does an archive."""
        with suppress(OSError):
            return os.lstat(file).st_mtime < self._call.began - CLOCK_TICK
        return False

    def _is_checked_out(self, path: str) -> bool:
        """Whether it is as a clone or a submodule has it committed."""
        folder, name = os.path.split(f"{self._root}/{path}")
        found, own = repository_around(folder), repository_around(self._root)
        if not found or (own and found[1].common == own[1].common):  # the call may have deleted the clone's .git
            return path not in self._change.before and shell.clones(self._call.command, self._call.cwd)
        with suppress(GitUnreadable), objects_of(found[1]) as objects:
            committed = version_of(objects, objects.entry(found[1].head(), os.fsencode(found[0] + name)))
            return committed == as_version(self._change.after.get(path))
        return False
