"""The layout of the `copy` backend. Nothing can be mounted, so a command is led to the copies by its variables.

Each copy stands at its own path below a made-up root. Links fill in what lies around it, so `..`, a relative link and
a redirected `~` lead to a copy where there is one, and else to the real thing.
"""

from __future__ import annotations

import os
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evoundo.model.attachments import COMPANION_ENDINGS
from evoundo.model.policy import HarnessSettings, SandboxSettings
from evoundo.model.state import parents
from evoundo.sandbox.layout import MachineLayout, is_within

_MOST_NEIGHBOURS = 200  # in a folder that only `..` leads to


class UnmountedLayout(MachineLayout):
    def __init__(self, workspace: str, root: Path | None, settings: SandboxSettings, harness: HarnessSettings) -> None:
        super().__init__(workspace, root, settings, harness)
        self._redirected: dict[str, str] = {}
        if self.root:
            values = {name: value for name, value in self._inherited().items() if value.startswith("/")}
            real = {name: os.path.realpath(value) for name, value in values.items() if name != "PWD"}
            self._redirected = {name: path for name, path in real.items() if self._leads_to_a_copy(name, path)}
            self._link_neighbours()

    def shown_at(self, path: str) -> str:
        return self.made_up_root + path

    def _variables(self) -> dict[str, str]:
        variables = super()._variables() | {name: self.shown_at(path) for name, path in self._redirected.items()}
        for name, folder in (("TMPDIR", "tmp"), ("XDG_CACHE_HOME", "cache")):
            os.mkdir(path := f"{self.private}/{folder}")
            variables[name] = path
        return variables

    def _can_write_cache(self, path: str) -> bool:
        """Scratch is the machine's own here, and no file that it has may change."""
        return self.is_allowed(path) or self.is_live(path.removeprefix(self.made_up_root))

    def _leads_to_a_copy(self, name: str, path: str) -> bool:
        if self.is_live(path):
            return True
        if name != "HOME" and not self.is_in_an_attached_path(name):
            return False
        # Nothing new can be made in a made-up folder, so one stands in for an allowed one only for an attachment.
        holders = [folder for place in self.places for folder in parents(place) if is_within(folder, path)]
        if not self.attached and any(map(self.is_allowed, [path, *holders])):
            return False
        spelled = any(is_within(one.path, self._inherited()[name].rstrip("/")) for one in self.attached)
        return bool(holders) or spelled or self.has_entry_for(path, self.root or "")

    def _link_neighbours(self) -> None:
        named = [path for path in self._redirected.values() if not self.is_live(path)]
        spelled = [os.path.realpath(folder) for one in self.attached for folder in parents(one.path)]
        holders = {"/", *named, *spelled}
        holders |= {folder for path in (*self.places, *holders) for folder in parents(path)}
        holders = {folder for folder in holders if os.path.isdir(folder) and not self.is_live(folder)}
        companions = {one.real + ending for one in self.attached for ending in COMPANION_ENDINGS * one.is_file}
        copied = {*holders, *self.places, *companions}
        for folder in holders:
            os.makedirs(self.shown_at(folder), exist_ok=True)
            most = None if any(is_within(folder, path) for path in named) else _MOST_NEIGHBOURS
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in islice(entries, most):
                    target = os.path.realpath(entry) if entry.is_symlink() else entry.path
                    if entry.path not in copied:
                        is_copied = target in copied or self.is_live(target)
                        os.symlink(self.shown_at(target) if is_copied else entry.path, self.shown_at(entry.path))
        if self.home in named and not os.path.lexists(cache := self.shown_at(f"{self.home}/.cache")):
            os.symlink(f"{self.private}/cache", cache)
