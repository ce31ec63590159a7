"""The patterns of `protect` and `review`. One that is misspelt, but can mean only one thing, means that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial

from evoundo.model import address
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, Location

GLOB = re.compile(r"[*?\[]")
_HASH = re.compile(r"(?<!\\)#+")
_WINDOWS_SEPARATOR = re.compile(r"(?<!\\)\\(?![\\ \[\]#!?])")


@dataclass(frozen=True)
class Rule:
    """One pattern, put right. `place` is empty for one that names whole files."""

    written: str
    path: str
    place: str = ""

    @classmethod
    def parse(cls, written: str, location: Location) -> Rule:
        path, place = [*_HASH.split(written, 1), ""][:2]
        path = _WINDOWS_SEPARATOR.sub("/", location.inside.get(written, path).strip())
        if path:
            normal = re.sub("^/+", "/", posixpath.normpath(path))
            # In gitignore syntax a `/` ties a pattern to the top, so one that had some must keep one.
            top = "/" * ("/" in path.rstrip("/") and "/" not in normal)
            path = "/*" if normal in (".", "/") else top + normal + "/" * path.endswith("/")
        return cls(written, path, place.strip().rstrip("/"))

    @cached_property
    def stem(self) -> str:
        """The path from the top of the harness. It may hold a glob."""
        return address.split(self.path.strip("/"))[0]


class RuleSet:
    """`protect` or `review`."""

    def __init__(self, patterns: Sequence[str], location: Location) -> None:
        self._spelled = partial(address.normal_name, ignore_case=location.ignores_case)
        lines, self.rules = [], []
        for written in patterns:
            lines += [] if _HASH.search(written) else [written]
            # An exception is taken only as it is written: a guess there would guard less.
            if not written.lstrip().startswith("!") and (rule := Rule.parse(written, location)).path:
                self.rules.append(rule)
                if not rule.place and rule.path != written:
                    with suppress(InputError):  # a guess must not make a policy invalid
                        path_matcher([rule.path])
                        lines.append(rule.path)
        self._whole = path_matcher(map(self._spelled, lines))
        self._keyed = [rule for rule in self.rules if "#" in rule.written]

    def cover(self, path: str, is_folder: bool = False) -> bool:
        """Whether all of what stands at this path is guarded."""
        name = self._spelled(path)
        # A `#` may also be part of a file's name.
        literal = (self._spelled(rule.written).lstrip("/").replace("#", "%23") for rule in self._keyed if "#" in path)
        return self._whole(name + "/" * is_folder) or any(address.covers(p, address.join(name)) for p in literal)

    def inside(self, path: str) -> list[Rule]:
        """The rules that name a place in this file."""
        name = address.join(self._spelled(path))
        return [r for r in self._keyed if r.place and address.covers(self._spelled(r.path.lstrip("/")), name)]


class PlacePattern:
    """The part of a pattern after `#`. The first `/` is optional, and `a.b` or `a[0]` may stand for `a/b` or `a/0`."""

    def __init__(self, written: str, *, dots_nest: bool = False, ignore_case: bool = False) -> None:
        self._dots_nest, self._ignore_case = dots_nest, ignore_case
        dotted = re.sub(r"\[(\d+|\*)\]", r"/\1", written.removeprefix("$")).replace(".", "/")
        dotted = re.sub("/+", "/", dotted)
        self.spellings = list(dict.fromkeys(map(self.plain, (written, dotted))))
        self._globs = {glob for each in self.spellings if GLOB.search(each) for glob in (each, each.replace("**/", ""))}

    def plain(self, place: str) -> str:
        """A place of the file, spelled as the pattern is."""
        place = address.normal_name(place, ignore_case=self._ignore_case).removeprefix("/")
        return place.replace("/.", "/").replace(".", "/") if self._dots_nest else place

    def covers(self, place: str) -> bool:
        """Whether the place is one that the pattern names, or lies inside one."""
        place = self.plain(place)
        return any(f"{place}/".startswith(f"{each}/") or _unescaped(place) == each for each in self.spellings) or any(
            fnmatchcase(place, glob + rest) for glob in self._globs for rest in ("", "/*")
        )

    def lies_in(self, place: str) -> bool:
        """Whether the pattern spells out this place on its way to a deeper one."""
        place = self.plain(place)
        return any(each.startswith((f"{place}/", f"{_unescaped(place)}/")) for each in self.spellings)

    def may_lie_in(self, place: str) -> bool:
        """Also where only a glob leads through it."""
        starts = (GLOB.split(glob)[0] for glob in self._globs)
        return not place or self.lies_in(place) or any(map(self.plain(place).startswith, starts))


def _unescaped(place: str) -> str:
    return place.replace("~1", "/").replace("~0", "~")


def path_matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    """For patterns in gitignore syntax. A folder's path must end in `/`."""
    if not (lines := [pattern.removeprefix(".") if pattern[:2] == "./" else pattern for pattern in patterns]):
        return lambda path: False
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(lines).match_file
    except ValueError as error:
        raise InputError(f"{POLICY_FILE} has a bad pattern: {error}", "Patterns follow gitignore syntax.") from None
    except re.error as error:
        raise InputError(f"{POLICY_FILE} has a bad pattern: {error.msg}", "A range goes upwards: [a-z].") from None
