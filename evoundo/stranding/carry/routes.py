"""Which file, folder or database goes where."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import islice
from posixpath import basename, dirname, splitext
from typing import Any

from evoundo.model import address
from evoundo.model.state import File, Folder, Inode, Link, parents
from evoundo.model.stranded import Stranded
from evoundo.model.text import listed, plural
from evoundo.planner.moves import moved
from evoundo.stranding.carry.values import NotMechanical, Renames
from evoundo.stranding.carry.words import Swap, UndoneWords, swaps
from evoundo.stranding.causes import causes
from evoundo.stranding.later import Moments


@dataclass(frozen=True, slots=True)
class Way:
    """How the data of one route gets home."""

    edits: Mapping[str, Inode | None]
    renames: Renames
    values: Sequence[Any]  # the data, as it is now
    notes: Sequence[str] = ()  # sentences
    swaps: frozenset[Swap] = frozenset()  # that it explains, besides those of the route and the renames


def notes_on(home: str, noun: str, known: int, renumbered: int) -> list[str]:
    there = f"{known:,} of them {'was' if known == 1 else 'were'} in {home} already."
    return [there] * bool(known) + [f"In {home}, {plural(renumbered, f'later {noun}')} got the next free id."] * bool(
        renumbered
    )


@dataclass(slots=True)
class Route:
    source: str  # the path now
    home: str  # the same, for a change in place
    findings: list[Stranded]
    files: set[str]  # the paths that the findings name

    def holds(self, path: str) -> bool:
        """A folder of data may have settings or code in it too."""
        is_inside = path.startswith((f"{self.source}/", f"{self.home}/")) and not address.is_code(path)
        suffixes = {splitext(one)[1] for one in self.files - {self.source}}
        return path in (self.source, self.home) or (is_inside and (not suffixes or splitext(path)[1] in suffixes))

    @property
    def places(self) -> dict[str, str]:
        """The old place for each table, key or heading of which the findings know one."""
        pairs = ((address.split(one.address)[1], address.split(one.home or "")[1]) for one in self.findings)
        return {new: old for new, old in pairs if new and old and new != old}

    @property
    def swaps(self) -> frozenset[Swap]:
        names = [(self.source, self.home), *self.places.items()]
        parts = zip(reversed(self.source.split("/")), reversed(self.home.split("/")), strict=False)
        return frozenset(swap for new, old in (*names, *parts) for swap in swaps(new, old))

    def check(self, moments: Moments, words: UndoneWords) -> None:
        is_outside = self.home not in moments.before and words.spell_elsewhere(self.home, self.source)
        if is_outside or self.home.startswith(("/", "~")) or ".." in self.home.split("/"):
            raise NotMechanical(f"{self.home} lies outside the harness")
        if link := next((one for one in parents(self.home) if isinstance(moments.undone.get(one), Link | File)), None):
            raise NotMechanical(f"{link} is no folder of the harness")
        if re.search(r"[*?]", self.home):
            raise NotMechanical(f"the old agent spreads its records over {self.home}")
        is_shown = any(one.is_sure for one in self.findings) or words.lines_that_swap(self.source, self.home)
        if self.source != self.home and not is_shown:
            raise NotMechanical(f"it is not certain that it belongs in {self.home}")
        for finding in (one for one in self.findings if one.home and self.source != self.home):
            if address.split(finding.home or "")[1] and not address.split(finding.address)[1] and not finding.files:
                raise NotMechanical(f"a whole file would have to become the part {finding.home}")
        source = moments.now.get(self.source)
        for home in (state[self.home] for state in (moments.before, moments.now) if self.home in state):
            if source is None or isinstance(home, Link) or home.kind != source.kind:
                raise NotMechanical(f"{self.source} and {self.home} are not of one kind")
        if isinstance(source, File) and (word := _word_from_the_data(self, words)):
            raise NotMechanical(f"`{word}` in its name comes from the data, and {self.home} has no place for that")

    def sentences(self, way: Way) -> Iterator[str]:
        shown = {place.rpartition("/")[2] for place in self.places}
        names = [
            f"`{new}` named `{old}` again" for (_, new), old in way.renames.items() if new.lstrip("# ") not in shown
        ]
        for number, finding in enumerate(self.findings):
            place = address.split(finding.address)[1]
            source, home = address.join(self.source, place), address.join(self.home, self.places.get(place, ""))
            where = f"from {source} to {home}" if self.source != self.home or place in self.places else f"in {source}"
            how = f", with {listed(names, 3)}" if names and not number else ""
            yield f"Carried {plural(finding.count, finding.noun)} {where}{how}."
        yield from way.notes


def routes(moments: Moments, findings: Sequence[Stranded]) -> tuple[list[Route], UndoneWords]:
    """Also the words that the undo swaps, outside the data."""
    origins = {old: new for new, old in moments.moves.items()}
    found = []
    for finding in findings:
        path = address.split(finding.address)[0]
        files = [one if one in moments.now else moved(one, origins) for one in (path, *finding.files)]
        home = address.split(finding.home)[0].rstrip("/") if finding.home else path
        found.append(_by_folder(Route(files[0], home, [finding], set(files)), files[-1], moments))
    words = UndoneWords([cause for cause in causes(moments) if not any(one.holds(cause.path) for one in found)])
    joined: dict[tuple[str, str], Route] = {}
    for route in found:
        if route.source == route.home and route.source not in moments.before:
            route.home = _swapped_path(route.source, moments, words) or route.home
        if (first := joined.setdefault((route.source, route.home), route)) is not route:
            first.findings += route.findings
            first.files |= route.files
    return list(joined.values()), words


def _word_from_the_data(route: Route, words: UndoneWords) -> str | None:
    """A word of the file's name that its home lacks, and that neither code nor settings spell, such as a title."""
    own, kept = (re.findall(r"[^\W_]+", splitext(basename(path))[0].casefold()) for path in (route.source, route.home))
    texts = [cause.with_change.casefold() for cause in words.causes]
    return next((word for word in own if word not in kept and not any(word in text for text in texts)), None)


def _by_folder(route: Route, file: str, moments: Moments) -> Route:
    """From folder to folder, if the files would be found at home under their own names."""
    if not isinstance(moments.now.get(file), File) or "/" not in file:
        return route
    source = dirname(file) if file == route.source else route.source
    folder, _, name = route.home.rpartition("/")
    if any(isinstance(side.get(route.home), Folder) for side in (moments.before, moments.now)):
        return replace(route, source=source)
    is_pattern = "*" in name and fnmatchcase(splitext(basename(file))[0], splitext(name)[0])
    is_one_of_them = file != route.source and f"{source}/{name}" in route.files
    return replace(route, source=source, home=folder) if folder and (is_pattern or is_one_of_them) else route


def _swapped_path(source: str, moments: Moments, words: UndoneWords) -> str | None:
    """The one file or folder whose name the undo puts in place of this one's."""
    kind = type(moments.now.get(source))
    returning = {word for cause in words.causes for line in cause.returning for word in re.findall(r"[\w-]+", line)}
    named = (path for path in moments.before if not returning.isdisjoint(re.findall(r"[\w-]+", path)))
    found = [
        path
        for path in islice(named, 2000)
        if type(moments.before[path]) is kind and words.lines_that_swap(source, path)
    ]
    return found[0] if len(found) == 1 else None
