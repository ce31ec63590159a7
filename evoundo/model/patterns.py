"""The patterns of `protect` and `review`. One that is misspelt, but can mean only one thing, means that."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache, partial

from evoundo.model import address
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, Location

GLOB = re.compile(r"[*?\[]")
INLINE_SHELL = "!shell"  # the place of the commands that a Markdown page runs when it is loaded
TOOLS = "!tools"  # the place of what the front matter of a skill or a subagent lets it use
OF_A_PAGE = (INLINE_SHELL, TOOLS)
_PLAIN_KEY = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_HASH = re.compile(r"(?<!\\)#+")
_WINDOWS_SEPARATOR = re.compile(r"(?<!\\)\\(?![\\ \[\]#!?])")


@dataclass(frozen=True)
class Rule:
    """One pattern, put right. `place` is empty for one that names whole files."""

    written: str
    path: str
    place: str = ""
    is_exception: bool = False

    @classmethod
    def parse(cls, written: str, location: Location) -> Rule:
        is_exception = written.lstrip().startswith("!")
        path, place = [*_HASH.split(written.lstrip()[1:] if is_exception else written, 1), ""][:2]
        path = _WINDOWS_SEPARATOR.sub("/", location.inside.get(written, path).strip())
        if path:
            normal = re.sub("^/+", "/", posixpath.normpath(path))
            # In gitignore syntax a `/` ties a pattern to the top, so one that had some must keep one.
            top = "/" * ("/" in path.rstrip("/") and "/" not in normal)
            path = "/*" if normal in (".", "/") else top + normal + "/" * path.endswith("/")
        return cls(written, path, place.strip().rstrip("/"), is_exception)

    @cached_property
    def stem(self) -> str:
        """The path from the top of the harness. It may hold a glob."""
        return address.split(self.path.strip("/"))[0]


class RuleSet:
    """`protect` or `review`."""

    def __init__(self, patterns: Sequence[str], location: Location) -> None:
        self._spelled = partial(address.normal_name, ignore_case=location.ignores_case)
        lines, self.rules = [], []
        self.with_exceptions: list[Rule] = []  # the rules and the exceptions for places, in order
        for written in patterns:
            lines += [] if _HASH.search(written) else [written]
            rule = Rule.parse(written, location)
            self.with_exceptions += [rule] if rule.path and (rule.place or not rule.is_exception) else []
            # An exception is taken only as it is written: a guess there would guard less.
            if rule.path and not rule.is_exception:
                self.rules.append(rule)
                if not rule.place and rule.path != written:
                    with suppress(InputError):  # a guess must not make a policy invalid
                        path_matcher([rule.path])
                        lines.append(rule.path)
        self._whole = path_matcher(map(self._spelled, lines))
        self._excepted = [self._spelled(line.lstrip()[1:]) for line in lines if line.lstrip().startswith("!")]
        self._keyed = [rule for rule in self.rules if "#" in rule.written]

    def cover(self, path: str, is_folder: bool = False) -> bool:
        """Whether all of what stands at this path is guarded."""
        name = self._spelled(path)
        # A `#` may also be part of a file's name.
        literal = (self._spelled(rule.written).lstrip("/").replace("#", "%23") for rule in self._keyed if "#" in path)
        return self._whole(name + "/" * is_folder) or any(address.covers(p, address.join(name)) for p in literal)

    @cached_property
    def searched_folders(self) -> list[str]:
        """The folders in which a rule's glob looks, as `skills` for `/skills/*/SKILL.md`."""
        stems = (GLOB.split(rule.stem.removeprefix("**/"), 1) for rule in self.rules)
        return list(dict.fromkeys(parts[0][:-1] for parts in stems if len(parts) > 1 and parts[0].endswith("/")))

    def exempts(self, path: str) -> bool:
        """Whether an exception names this whole file, so that it is not guarded for what runs or includes it."""
        return path_matcher(self._excepted)(self._spelled(path))

    def inside(self, path: str) -> list[Rule]:
        """The rules that name a place in this file."""
        return [rule for rule in self.places_in(path) if not rule.is_exception]

    def places_in(self, path: str) -> list[Rule]:
        """The rules and the exceptions that name a place in this file, in order, without those switched off."""
        name = address.join(self._spelled(path))
        files = {rule.path for rule in self.with_exceptions if rule.place}
        files = {file for file in files if address.covers(self._spelled(file.lstrip("/")), name)}
        found: list[Rule] = []
        for rule in self.with_exceptions:
            if rule.place and rule.path in files:
                if rule.is_exception:
                    found = [earlier for earlier in found if not _switches_off(rule.place, earlier.place)]
                found.append(rule)
        return found


def _switches_off(exception: str, place: str) -> bool:
    return exception in (place, "*") or (exception == "/*" and place.startswith("/"))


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
        return any(f"{place}/".startswith(f"{each}/") or unescaped(place) == each for each in self.spellings) or any(
            fnmatchcase(place, glob + rest) for glob in self._globs for rest in ("", "/*")
        )

    def lies_in(self, place: str) -> bool:
        """Whether the pattern spells out this place on its way to a deeper one."""
        place = self.plain(place)
        return any(each.startswith((f"{place}/", f"{unescaped(place)}/")) for each in self.spellings)

    def may_lie_in(self, place: str) -> bool:
        """Also where only a glob leads through it."""
        starts = (GLOB.split(glob)[0] for glob in self._globs)
        return not place or self.lies_in(place) or any(map(self.plain(place).startswith, starts))


class GuardedKeys:
    """Which keys of one file a list of rules and exceptions guards. The last one that matches a key decides.

    `under` is the place at which another file includes this one.
    """

    def __init__(self, rules: Sequence[Rule], *, under: str = "", ignore_case: bool = False) -> None:
        self._under, self._ignore_case = under, ignore_case
        self._latest_first = [
            (rule.is_exception, (_Pointer if rule.is_exception else PlacePattern)(rule.place, ignore_case=ignore_case))
            for rule in reversed(rules)
            if rule.place not in OF_A_PAGE
        ]
        self._match = lru_cache(1024)(self._first_match)  # hundreds of pages have the same few keys

    def plain(self, place: str) -> str:
        return place.casefold() if self._ignore_case else place

    def guards(self, place: str) -> bool:
        """Whether a single value at this place is guarded."""
        return self._match(self._under + place)[0]

    def covers(self, place: str) -> bool:
        """Whether all that may stand in this place is guarded."""
        return self._match(self._under + place) == (True, False)

    def may_lie_in(self, place: str) -> bool:
        """Whether anything that may stand in this place is guarded."""
        return self._match(self._under + place) != (False, False)

    def rules_out(self, place: str, text: str) -> bool:
        """Whether each rule spells a key that is neither on the way here nor in this text of all that stands here.

        A rule's `*` crosses keys, so without this every corner of a large file would have to be visited.
        """
        if self.guards(place):
            return False
        spellings = (each for _, one in self._latest_first if isinstance(one, PlacePattern) for each in one.spellings)
        needed = ([key for key in each.split("/") if _PLAIN_KEY.fullmatch(key)] for each in spellings)
        return all(any(key not in self._under + place and key not in text for key in keys) for keys in needed)

    def guards_empty(self, place: str) -> bool:
        """Being there can be a setting, as in `"groups": {"*": {}}`, unless an exception spells out a key inside."""
        exceptions = (pattern for _, pattern in self._latest_first if isinstance(pattern, _Pointer))
        return self.guards(place) and not any(pattern.lies_in(self._under + place) for pattern in exceptions)

    def _first_match(self, place: str) -> tuple[bool, bool]:
        """Whether it is guarded, and whether a later pattern may say otherwise of something inside it."""
        if not place:
            return False, True
        inside = set()
        for is_exception, pattern in self._latest_first:
            if pattern.covers(place):
                return not is_exception, (not is_exception) in inside
            if pattern.may_lie_in(place):
                inside.add(is_exception)
        return False, False in inside


class _Pointer:
    """The place of an exception. Nothing is guessed: `*` stays inside one key, and `**` stands for any keys."""

    def __init__(self, written: str, *, ignore_case: bool) -> None:
        self._spelled = str.casefold if ignore_case else str
        self._keys = self._spelled(written).removeprefix("/").split("/")

    def covers(self, place: str) -> bool:
        return len(self._keys) in self._reached(place)

    def may_lie_in(self, place: str) -> bool:
        return bool(self._reached(place))

    def lies_in(self, place: str) -> bool:
        depth = place.count("/")
        return "**" not in self._keys[:depth] and depth < len(self._keys) and depth in self._reached(place)

    def _reached(self, place: str) -> set[int]:
        """How many of the pattern's keys this place can use up."""
        keys, reached = self._keys, {0}
        for name in self._spelled(place).removeprefix("/").split("/"):
            if len(keys) in reached:
                break
            reached |= {i + 1 for i in reached if keys[i] == "**" and i + 1 < len(keys)}
            stays = {i for i in reached if keys[i] == "**"}
            reached = stays | {i + 1 for i in reached if fnmatchcase(name, keys[i].replace("[", "[[]"))}
        return reached


def unescaped(place: str) -> str:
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
