"""The patterns of `ignore` that name a key or a table inside a file."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from evoundo.model.patterns import GLOB, Rule, RuleSet, path_matcher, unescaped

Keys = tuple[str, ...]  # the way to a place, from the top of its file

# Editors put a `#` into the names of files, so `.#*` and `*#*` go on meaning those.
_WITH_A_PLACE = re.compile(r"(!?)([^#]*[^#\\.]#/.+|(?:/?@[^#/]+|[^#]*\.\w+)#.+)")
_UNNAMED = "\0"  # a key that only `*` matches


@dataclass(frozen=True)
class IgnoredPlaces:
    """Those of one file. Each pattern says whether it ignores or tracks again, and the last that matches wins."""

    patterns: tuple[tuple[bool, Keys], ...] = ()

    def __bool__(self) -> bool:
        return any(ignores for ignores, _ in self.patterns)

    def covers(self, place: Keys) -> bool:
        above = (ignores for ignores, keys in reversed(self.patterns) if () in _rests(keys, place))
        return next(above, False)

    def covers_the_rest_of(self, place: Keys) -> bool:
        """Whether all in it is ignored that no pattern tracks again."""
        return self.covers((*place, _UNNAMED))

    def divide(self, place: Keys) -> bool:
        """Whether a pattern names something inside it."""
        return any(any(_rests(keys, place)) for _, keys in self.patterns)


def ignored_places(ignore: Iterable[str], guarded: Sequence[RuleSet]) -> Callable[[str], IgnoredPlaces]:
    """For each path. A key that `protect` or `review` names is tracked all the same."""
    parsed = [(path_matcher([rule.path]), ignores, keys_of(rule.place)) for ignores, rule in place_patterns(ignore)]

    def of(path: str) -> IgnoredPlaces:
        if not (found := IgnoredPlaces(tuple((ignores, keys) for matches, ignores, keys in parsed if matches(path)))):
            return found
        named = (keys_of(rule.place) for rules in guarded for rule in rules.inside(path))
        tracked = ((False, keys) for keys in named if found.covers(keys) and not GLOB.search(keys[-1]))
        return IgnoredPlaces((*found.patterns, *tracked))

    return of


def place_patterns(ignore: Iterable[str]) -> list[tuple[bool, Rule]]:
    """The patterns that name a place, and whether each ignores it."""
    found = filter(None, (_WITH_A_PLACE.fullmatch(written.strip()) for written in ignore))
    return [(not match[1], Rule(match[0], *match[2].split("#", 1))) for match in found]


def keys_of(place: str) -> Keys:
    return tuple(map(unescaped, place.strip("/").split("/")))


def _rests(globs: Keys, place: Keys) -> Iterator[Keys]:
    """What is left of a pattern once it has followed the way to a place. Nothing is, if it names it or one above."""
    if not (globs and place):
        yield globs
    elif globs[0] == "**":
        yield from _rests(globs[1:], place)
        yield from _rests(globs, place[1:])
    elif place[0] == globs[0] or fnmatchcase(place[0], globs[0]):
        yield from _rests(globs[1:], place[1:])
