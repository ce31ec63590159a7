"""Finds what `nested` names in a project of any size. A folder whose time has not changed is not listed again."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evoundo.live.stamps import is_settled
from evoundo.model.nested import Nested
from evoundo.model.scope import STORE, is_noise
from evoundo.store.disk import FOLDERS, replace_file

_VERSION = 1


class _Listed(NamedTuple):
    stamp: str  # empty if the folder changed so lately that a further change might not show
    folders: list[str]
    found: list[str]
    has_git: bool


class NestedSearch:
    def __init__(self, root: Path, nested: Nested, clock: os.stat_result) -> None:
        """`clock` is the status of a file that was touched just now."""
        self._root, self._nested, self._clock = str(root), nested, clock
        self._listed: dict[str, _Listed] = {}
        self.unreadable: set[str] = set()
        if nested.names:
            self._search(root / STORE)
        self.folders = list(self._listed)
        self.found = sorted(path for folder, one in self._listed.items() if folder for path in one.found)
        self.holding_git = {folder for folder, one in self._listed.items() if one.has_git}

    def _search(self, store: Path) -> None:
        known = self._read(store / FOLDERS)
        pending, is_news = [""], False
        while pending:
            folder = pending.pop()
            try:
                seen = os.lstat(f"{self._root}/{folder}")
                stamp = f"{seen.st_ino} {seen.st_ctime_ns}"
                if not (one := known.get(folder)) or one.stamp != stamp:
                    one, is_news = self._list(folder, stamp if is_settled(seen, self._clock) else ""), True
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                self.unreadable.add(folder)
                continue
            self._listed[folder] = one
            pending += one.folders
        if is_news:
            text = json.dumps([_VERSION, self._nested.patterns, self._listed])
            with suppress(OSError):  # a full disk only makes the next search slower
                replace_file(store / FOLDERS, text.encode(), durable=False)

    def _read(self, file: Path) -> dict[str, _Listed]:
        with suppress(OSError, ValueError, TypeError, AttributeError):
            version, patterns, listed = json.loads(file.read_bytes())
            if (version, tuple(patterns)) == (_VERSION, self._nested.patterns):
                return {folder: _Listed._make(fields) for folder, fields in listed.items()}
        return {}

    def _list(self, folder: str, stamp: str) -> _Listed:
        folders, found, has_git = [], [], False
        with os.scandir(f"{self._root}/{folder}") as entries:
            for entry in entries:
                has_git = has_git or entry.name == ".git"
                is_folder, is_named = entry.is_dir(follow_symlinks=False), entry.name in self._nested.names
                if is_folder or is_named:
                    path = f"{folder}/{entry.name}" if folder else entry.name
                    if not (is_noise(entry.name) or self._nested.passes_by(path, is_folder)):
                        folders += [path] * is_folder
                        found += [path] * is_named
        return _Listed(stamp, folders, found, has_git)
