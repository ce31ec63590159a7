"""Which file, folder or database goes where."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from posixpath import basename, dirname
from typing import Any

from evoundo.model import address
from evoundo.model.state import File, Folder, Inode, Link
from evoundo.model.stranded import Stranded
from evoundo.model.text import plural
from evoundo.planner.moves import moved
from evoundo.stranding.carry.values import NotMechanical, Renames
from evoundo.stranding.carry.words import Swap, UndoneWords, swaps
from evoundo.stranding.later import Moments


@dataclass(frozen=True, slots=True)
class Way:
    """How the data of one route gets home."""

    edits: Mapping[str, Inode | None]
    renames: Renames
    values: Sequence[Any]  # the data, as it is now
    notes: Sequence[str] = ()  # sentences


@dataclass(slots=True)
class Route:
    source: str  # the path now
    home: str  # the same, for a change in place
    findings: list[Stranded] = field(default_factory=list)
    files: set[str] = field(default_factory=set)  # the paths that the findings name

    def holds(self, path: str) -> bool:
        return any(path == own or path.startswith(f"{own}/") for own in (self.source, self.home))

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
        if re.search(r"[*?]", self.home):
            raise NotMechanical(f"the old agent spreads its records over {self.home}")
        is_shown = any(one.is_sure for one in self.findings) or words.lines_that_swap(self.source, self.home)
        if self.source != self.home and not is_shown:
            raise NotMechanical(f"it is not certain that it belongs in {self.home}")
        source = moments.now.get(self.source)
        for home in (state[self.home] for state in (moments.before, moments.now) if self.home in state):
            if source is None or isinstance(home, Link) or home.kind != source.kind:
                raise NotMechanical(f"{self.source} and {self.home} are not of one kind")

    def sentences(self, way: Way) -> Iterator[str]:
        names = [f"`{new}` named `{old}` again" for (_, new), old in way.renames.items()]
        for number, finding in enumerate(self.findings):
            place = address.split(finding.address)[1]
            source, home = address.join(self.source, place), address.join(self.home, self.places.get(place, ""))
            where = f"from {source} to {home}" if self.source != self.home or place in self.places else f"in {source}"
            how = f", with {' and '.join(names)}" if names and not number else ""
            yield f"Carried {plural(finding.count, finding.noun)} {where}{how}."
        yield from way.notes


def routes(moments: Moments, findings: Sequence[Stranded]) -> list[Route]:
    found: dict[tuple[str, str], Route] = {}
    origins = {old: new for new, old in moments.moves.items()}
    for finding in findings:
        path = address.split(finding.address)[0]
        files = [one if one in moments.now else moved(one, origins) for one in (path, *finding.files)]
        source, home = files[0], address.split(finding.home)[0].rstrip("/") if finding.home else path
        if (folder := _folder_of(home, files[-1], moments)) is not None:
            source, home = source if finding.files else dirname(source), folder
        route = found.setdefault((source, home), Route(source, home))
        route.findings.append(finding)
        route.files.update(files)
    return list(found.values())


def _folder_of(home: str, file: str, moments: Moments) -> str | None:
    """The folder that `home` stands for, if the file would be found in it under its own name."""
    if not isinstance(moments.now.get(file), File) or "/" not in file:
        return None
    folder, _, name = home.rpartition("/")
    if "*" in name and folder and "*" not in folder and fnmatchcase(basename(file), name):
        return folder
    return home if any(isinstance(side.get(home), Folder) for side in (moments.before, moments.now)) else None
