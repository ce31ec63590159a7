"""The machine as a command sees it: where the harness stands, what is writable, and its environment."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, SandboxSettings
from evoundo.model.scope import STORE, is_noise
from evoundo.sandbox.backends import Design

if TYPE_CHECKING:
    from evoundo.sandbox.inside.protocol import Place

_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_CACHES = (".cache", ".npm")  # in the home folder; the first is scratch even if it is yet to be made
_MOST_NEIGHBOURS = 200
# These describe the guard's machine, and would mislead a command in a container.
_LOCAL_VARIABLES = ("PATH", "TMPDIR", "XDG_CACHE_HOME", "VIRTUAL_ENV", "PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH")


class Layout:
    """`stage` is a made-up machine in the workspace, for a harness that cannot stand at its own path."""

    def __init__(self, workspace: str, root: Path | None, design: Design, settings: SandboxSettings) -> None:
        self._workspace, self._design, self._root = workspace, design, os.path.realpath(root) if root else None
        self._stage = f"{workspace}/machine"
        self.copy = self._stage + (self._root or "/srv/agents/harness")
        self.harness = self._root if self._root and design.mounts else self.copy
        self.private = f"{workspace}/private"  # holds the witness and, without mounts, what stands in for scratch
        self.home = os.path.realpath(Path.home()) if root else f"{self._stage}/home"
        self._caches = [f"{self.home}/{name}" for name in _CACHES]
        self._scratch = list(_TEMPORARY)
        if root and not design.container:
            self._caches += filter(None, [os.environ.get("XDG_CACHE_HOME")])
            self._scratch += filter(None, [os.environ.get("TMPDIR")])
        self._caches = [os.path.realpath(path) for path in self._caches]
        if not design.container:
            self._scratch = [os.path.realpath(path) for path in self._scratch]
        self.allowed = {self._allowed_path(folder): folder for folder in settings.allow_writes if root}
        self.unreadable = [f"{self._root}/{STORE}"] if root else []
        os.mkdir(self.private)
        if not root:
            os.makedirs(self._caches[0])

    @cached_property
    def places(self) -> list[Place]:
        """All but the harness."""
        places: list[Place] = [
            (self._workspace, "hidden", ()),
            (self.private, "private", (self.private,)),
            *((path, "allowed", (path,)) for path in self.allowed),
        ]
        if self._root and self.harness != self._root:
            places.append((self._root, "outside", ()))
        taken = [path for path in (self.harness, self._root, *self.allowed) if path]
        for path in {*self._scratch, self._caches[0], *filter(os.path.isdir, self._caches[1:])}:
            if not any(_is_within(path, other) for other in taken) and path not in ("/", self.home):
                places.append((path, "scratch", ()))
        if (holder := self._holder()) and not any(_is_within(holder, other) for other in taken):
            places.append((holder, "outside", ()))
        if not self._root or (self._design.container and not any(_is_within(self.home, other) for other in taken)):
            places.append((self.home, "outside", ()))
        return places

    def environment(self, *, witness: bool) -> dict[str, str]:
        variables = dict(os.environ) if self._root else {"PATH": os.environ.get("PATH", os.defpath), "HOME": self.home}
        for name in ("EVOUNDO_WITNESS", "OLDPWD", *(_LOCAL_VARIABLES if self._design.container else ())):
            variables.pop(name, None)
        variables |= {"EVOUNDO_SANDBOX": "1", "GIT_OPTIONAL_LOCKS": "0", "PWD": self.harness}
        if witness:
            variables["EVOUNDO_WITNESS"] = f"{self.private}/witness"
        if not self._design.mounts:
            for name, folder in (("TMPDIR", "tmp"), ("XDG_CACHE_HOME", "cache")):
                os.mkdir(path := f"{self.private}/{folder}")
                variables[name] = path
        return variables

    def link_neighbours(self) -> None:
        """Lets `..` and relative links lead from a copy to where they lead from the harness."""
        for folder in Path(self._root).parents if self._root and not self._design.mounts else ():
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in islice(entries, _MOST_NEIGHBOURS):
                    with suppress(FileExistsError):
                        os.symlink(entry.path, self._stage + entry.path)

    def name_of(self, path: str) -> str:
        """A path as the user would know it."""
        if not path.startswith(f"{self._stage}/"):
            return path
        if self._root:
            return path.removeprefix(self._stage)
        if _is_within(path, self.home):
            return "~" + path.removeprefix(self.home)
        return os.path.relpath(path, self.harness)

    def is_live(self, path: str) -> bool:
        return self._root is not None and _is_within(path, self._root)

    def is_noise(self, path: str) -> bool:
        if _is_within(path, self._workspace) and not _is_within(path, self._stage):
            return True
        is_cache = any(_is_within(path, cache) for cache in self._caches) and not self.is_live(path)
        return is_cache or is_noise(path)

    def _holder(self) -> str | None:
        """The entry of a temporary folder that holds the harness. Its files are neighbours, and no scratch."""
        for folder in Path(self._root).parents if self._root else ():
            if str(folder) in self._scratch:
                break
            if str(folder.parent) in self._scratch:
                return str(folder)
        return None

    def _allowed_path(self, folder: str) -> str:
        path = os.path.realpath(os.path.join(self._root or "", os.path.expanduser(folder)))
        if self.is_live(path) or path == "/":
            hint = "Name a folder outside the harness. For volatile files inside it, use ignore under [harness]."
            raise InputError(f"{POLICY_FILE}: allow_writes has {folder!r}.", hint)
        if not os.path.exists(path):
            hint = "Make the folder, or take it off the list."
            raise InputError(f"{POLICY_FILE}: allow_writes has {folder!r}, which does not exist.", hint)
        return path


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")
