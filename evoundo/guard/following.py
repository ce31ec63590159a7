"""Tracks the scripts that guarded settings run and the skills behind links, also where `ignore` covers them."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.model.content import Content
from evoundo.model.patterns import GLOB, Rule
from evoundo.model.policy import Policy
from evoundo.model.scope import Scope
from evoundo.model.state import File, Folder, Inode, Link, State, parents

_LARGEST = 16 << 20
_VOLATILE = ("*.log", "node_modules/", ".git/", ".DS_Store")
_SCRIPT = re.compile(r"[\w./-]+\.(?:py|[cm]?js|ts|(?:ba|z)?sh|rb|pl)")


def with_scripts_tracked(policy: Policy) -> Policy:
    """For a policy that has its location."""
    settings = policy.harness
    if not (settings.follow and settings.ignore):
        return policy
    from evoundo.resources.files.followed import scripts_run

    scope = Scope(settings)
    scope.name_attached_files()
    named = (Rule.parse(written, settings.location) for written in settings.follow)
    files = [rule.stem.removeprefix("**/") for rule in named if not rule.is_exception]
    files = [file for file in files if not GLOB.search(file)]
    # A script that is gone stays tracked, or it could be deleted and then written anew without being seen.
    states = [State(_OnDisk(scope, with_missing_scripts=missing)) for missing in (False, True)]
    found = (scripts_run(states, files, rules, settings) for rules in (scope.protect, scope.review))
    scripts = {script for runs in found for script, _ in runs if not scope.attachments.holding(script)}
    linked = set(_linked(scope))
    folders = {
        folder for path in scripts | linked for folder in parents(path) if scope.ignored_at_or_above(folder, True)
    }
    patterns = [pattern for one in sorted(folders) for pattern in (f"!/{_literal(one)}/", f"/{_literal(one)}/*")]
    patterns += [f"!/{_literal(script)}" for script in sorted(scripts) if scope.ignored_at_or_above(script, False)]
    patterns += [f"!/{_literal(path)}{end}" for path in sorted(linked) for end in ("", "/**")]
    patterns += [f"/{_literal(path)}/**/{name}" for path in sorted(linked) for name in _VOLATILE]
    return replace(policy, harness=replace(settings, ignore=(*settings.ignore, *patterns)))


def _linked(scope: Scope) -> Iterator[str]:
    """The ignored paths behind the links that stand for a skill or the like, or for the folder of those."""
    root = scope.settings.location.root
    for folder in (*scope.protect.searched_folders, *scope.review.searched_folders):
        with suppress(OSError), os.scandir(f"{root}/{folder}") as entries:
            for link in (folder, *(f"{folder}/{entry.name}" for entry in entries if entry.is_symlink())):
                path = os.path.relpath(full := os.path.realpath(f"{root}/{link}"), root)
                is_own = not any(scope.nested.passes_by(step, True) for step in (path, *parents(path)))
                if path != link and full.startswith(f"{root}/") and is_own and scope.ignored_at_or_above(path, True):
                    yield path


def _literal(path: str) -> str:
    return re.sub(r"([\\*?\[\]# ])", r"\\\1", path)


class _OnDisk(dict[str, Inode]):
    """The live folder as the base of a state, ignored files and all. It is read path by path, and cannot be listed."""

    def __init__(self, scope: Scope, *, with_missing_scripts: bool) -> None:
        self._scope, self._with_missing_scripts = scope, with_missing_scripts

    def __contains__(self, path: object) -> bool:
        return self.get(str(path)) is not None

    def get(self, path: str, default: None = None) -> Inode | None:  # type: ignore[override]
        full = self._scope.attachments.real_path(self._scope.settings.location.root, path)
        try:
            seen = os.lstat(full)
            if stat.S_ISLNK(seen.st_mode):
                return Link(os.readlink(full))
            if stat.S_ISREG(seen.st_mode) and seen.st_size <= _LARGEST:
                return File(Content(Path(full).read_bytes()), stat.S_IMODE(seen.st_mode))
        except FileNotFoundError:
            return File(Content(b"")) if self._with_missing_scripts and _SCRIPT.fullmatch(path) else None
        except (OSError, ValueError):
            return None
        return Folder() if stat.S_ISDIR(seen.st_mode) else None
