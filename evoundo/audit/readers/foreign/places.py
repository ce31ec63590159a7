"""The paths of one session. In normal form a path has forward slashes, and `C:\\a` is `/C:/a`."""

from __future__ import annotations

import posixpath
import re
from bisect import bisect_left, insort
from collections.abc import Container
from fnmatch import translate
from typing import TypeVar

from evoundo.model import address

V = TypeVar("V")
AGENTS_HOME = re.compile(
    r"/(\.(claude|codex|openclaw|clawdbot|moltbot)|(\.|AppData/Local/)hermes(/profiles/[^/]+)?)(?=/|$)"
)
_PATTERN = re.compile(r"[*?{$`]")
_HOME = re.compile(r"/root(?=/|$)|(/[A-Z]:)?/(home|Users)/[^/]+")
_HOME_VARIABLE = re.compile(r"(?i)^(~|\$HOME|\$\{HOME\}|\$env:USERPROFILE|%USERPROFILE%)(?=[\\/]|$)")
_TEMPORARY = re.compile(r"(?i)(/private)?(/tmp|/var/tmp|/var/folders)/|/dev/shm/|\$\{?TMPDIR|.*/AppData/Local/Temp/")
_BUILT = re.compile(
    r"(^|/)(node_modules|dist|\.next|\.nuxt|\.turbo|\.vite|\.svelte-kit|\.parcel-cache|\.cache|\.venv|venv|\.tox|"
    r"\.gradle|\.dart_tool|\.build|DerivedData|htmlcov|__pycache__|[^/]*\.egg-info|target/(debug|release))(/|$)|"
    r"(^|/)(build|target|coverage|obj)(/\*)?$|(\.(pyc|o|class|tsbuildinfo|DS_Store|pid|sock)|\.coverage)$"
)
# Any other lock file is a running program's.
_PINS_VERSIONS = re.compile(
    r"cargo|yarn|uv|poetry|pdm|pixi|conda|composer|flake|bun|deno|pubspec|mix|renv|chart|req.*|conan|dvc|.*file"
)


class Places:
    """Addresses are relative to `root`, the folder where the agent started."""

    def __init__(self, root: str = "", home: str = "") -> None:
        self._is_windows = any(re.match(r"/?[A-Za-z]:[\\/]|\\\\", folder) for folder in (root, home))
        self.home = posixpath.normpath(self._slashed(home)) if home else ""
        self.root = posixpath.normpath(self._from_home(root)) if root else ""
        if not self.home and (match := _HOME.match(self.root)):
            self.home = match[0]

    def path(self, given: str, folder: str = "") -> str:
        path = self.root
        for part in map(self._from_home, (folder, given)):
            path = part if part.startswith(("~", "$")) else posixpath.join(path, part)
        return posixpath.normpath(path)

    def address(self, path: str) -> str:
        return address.join(self._shown(path))

    def in_state(self, path: str) -> str:
        """A state has no place for a path outside the root, so that one is given from the top of its disk."""
        return re.sub(r"^(/|\.\./)+", "", self._shown(path))

    def is_temporary(self, path: str) -> bool:
        """In the system's folder for temporary files, and not in a project or a home that lies there."""
        in_project = nearest(path, {folder for folder in (self.root, self.home) if _TEMPORARY.match(folder)})
        return bool(_TEMPORARY.match(path)) and not in_project

    def is_built(self, path: str) -> bool:
        name, _, suffix = posixpath.basename(path).lower().rpartition(".")
        is_lock = suffix == "lock" and not (_PINS_VERSIONS.fullmatch(name) or is_pattern(name))
        return is_lock or bool(_BUILT.search(self._shown(path)))

    def _shown(self, path: str) -> str:
        inside = path.removeprefix(f"{self.root.rstrip('/')}/") if self.root else path
        return re.sub(r"^/(?=[A-Z]:/)", "", inside)

    def _from_home(self, path: str) -> str:
        return self._slashed(_HOME_VARIABLE.sub(lambda _: self.home or "~", path))

    def _slashed(self, path: str) -> str:
        path = path.removeprefix("\\\\?\\")
        drive = r"^/?([A-Za-z]):[\\/]+" + r"|^/([A-Za-z])/" * self._is_windows  # the second is Git Bash's
        path, on_drive = re.subn(drive, lambda match: f"/{match[match.lastindex or 0].upper()}:/", path)
        return path.replace("\\", "/") if on_drive or self._is_windows else path


class PathMap(dict[str, V]):
    """It finds what lies in a folder without going through all else. Only `[]=` and `drop` may change it."""

    def __init__(self) -> None:
        self._sorted: list[str] = []

    def __setitem__(self, path: str, value: V) -> None:
        if path not in self:
            insort(self._sorted, path)
        super().__setitem__(path, value)

    def beneath(self, path: str) -> list[str]:
        """The path and those in it. A pattern stands for all that it may match, and the empty path for all."""
        if not path or is_pattern(path):
            fits = re.compile(f"{translate(path)}|{translate(f'{path}/*' if path else '*')}").match
            start, *rest = re.split(r"[*?]|\[.*", path)
            longest = max(rest, key=len, default="")  # it is quicker to find than the whole pattern
            return [one for one in self._starting(start) if longest in one and fits(one)]
        return [path] * (path in self) + self._starting(f"{path.rstrip('/')}/")

    def drop(self, path: str) -> None:
        for one in set(self.beneath(path)):
            del self[one], self._sorted[bisect_left(self._sorted, one)]

    def _starting(self, start: str) -> list[str]:
        return self._sorted[bisect_left(self._sorted, start) : bisect_left(self._sorted, f"{start}\U0010ffff")]


def nearest(path: str, among: Container[str]) -> str | None:
    """The path itself or the closest folder above it, among these."""
    while path not in among:
        if path == (path := posixpath.dirname(path)):
            return "." if not path and "." in among else None
    return path


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def is_pattern(path: str) -> bool:
    """Square brackets are more often a part of a name, as in `[id].tsx`, than a pattern."""
    return bool(_PATTERN.search(path))
