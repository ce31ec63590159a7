"""Evidence from names: the change named the place of the later data, or stopped naming the place that stands idle."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from posixpath import basename, splitext

from evoundo.model import address
from evoundo.model.state import Dataset, File, parents
from evoundo.stranding.causes import Cause, instructions, mentions, role_of
from evoundo.stranding.evidence import Evidence
from evoundo.stranding.harmless import OF_MEMORY
from evoundo.stranding.later import LaterData, Moments
from evoundo.stranding.records import collections_in

_WRITING = re.compile(r"(?i)\b(?:writ|wrote|sav|append|record|stor|log|keep|kept|add|note|remember|persist|put|go)")
_PATH = re.compile(r"[\w@.-]+(?:/[\w.-]+)*\.\w+")


class Naming:
    def __init__(self, moments: Moments) -> None:
        self._moments = moments

    def evidence(self, data: LaterData, cause: Cause) -> Evidence | None:
        if data.path != data.path_now:  # the undo takes the file along
            return None
        found = self._of_the_file(data, cause) or self._of_the_place(data, cause)
        return found and replace(found, is_moved=True)

    def _of_the_file(self, data: LaterData, cause: Cause) -> Evidence | None:
        before = self._moments.before
        is_new = not collections_in(data.path, before.get(data.path)) if data.path in before else True
        is_new = is_new or (isinstance(old := before.get(data.path), File) and old.content.size < 4)
        folders = [folder for folder in parents(data.path) if folder not in before]
        names = {data.path: "file", basename(data.path): "file"}
        names |= {name: "folder" for folder in folders for name in (folder, basename(folder))}
        for name, noun in names.items():
            lines = cause.lines_that_bring(name)
            if cause.role == "prose":
                lines = [line for line in lines if _WRITING.search(line) and (noun == "file" or f"{name}/" in line)]
            if lines and not self._is_named(name, data, cause):
                home = self._home(data, cause)
                # A prompt also names places for output that the agent never reads again.
                if home or (is_new and (cause.role != "prose" or OF_MEMORY.search(" ".join(lines)))):
                    is_sure = not self._is_in_a_named_folder(data, cause)
                    return Evidence(f"After the undo, nothing names that {noun}.", cause.path, is_sure, home)
        if cause.role == "prose" or not is_new:
            return None
        word = next((part for part in _parts(data.path) if cause.lines_that_bring(part)), None)
        if (home := self._home(data, cause)) and (word or _stem(home) == _stem(data.path)):
            return Evidence(f"Nothing went to {home}, where the agent looks after the undo.", cause.path, True, home)
        if word and not self._is_named(word, data, cause):
            return Evidence(f"Its name has {word!r}, which the undo takes out of {cause.path}.", cause.path, False)
        return None

    def _of_the_place(self, data: LaterData, cause: Cause) -> Evidence | None:
        noun = {"rows": "table", "lines": "section"}.get(data.layout, "key")
        for name in filter(None, data.place.split("/") if noun == "key" else [data.place]):
            if cause.lines_that_bring(name) and not self._is_named(name, data, cause):
                old = collections_in(data.path, self._moments.undone.get(data.path))
                idle = [place for place in old if place and cause.takes_away(place.rpartition("/")[2])]
                idle = idle or ([data.place.replace(name, cause.swaps[name])] if name in cause.swaps else [])
                home = address.join(data.path, idle[0]) if len(idle) == 1 else None
                if home or not (data.earlier or cause.role == "prose"):
                    # An agent that reads a page whole finds a new section too.
                    is_sure = cause.role != "prose" and (bool(home) or noun != "section")
                    return Evidence(f"After the undo, nothing names that {noun}.", cause.path, is_sure, home)
        return None

    def _is_named(self, name: str, data: LaterData, cause: Cause) -> bool:
        """A program does not learn of a place from a prompt."""
        return any(
            mentions(text, name)
            for path, text in self._instructions
            if path != data.path and (cause.role == "prose" or role_of(path, text) != "prose")
        )

    def _is_in_a_named_folder(self, data: LaterData, cause: Cause) -> bool:
        """The agent may read all of that folder."""
        folder = next(parents(data.path), None)
        whole = re.compile(rf"(?<![\w./-])(?:\./)?{re.escape(folder or '')}/(?![\w.{{$<])")
        return bool(folder) and any(whole.search(text) for path, text in self._instructions if path != data.path)

    @cached_property
    def _instructions(self) -> list[tuple[str, str]]:
        return list(instructions(self._moments.undone))

    def _home(self, data: LaterData, cause: Cause) -> str | None:
        """The one idle file whose name the undo brings back, or else the one such name with the same suffix."""
        moments, suffix = self._moments, splitext(data.path)[1]
        returning = set(re.findall(r"\w+", "\n".join(cause.returning)))
        idle = [
            path
            for path, inode in moments.undone.items()
            if isinstance(inode, File | Dataset) and not returning.isdisjoint(re.findall(r"\w+", path))
            if path != data.path and path not in moments.written and not address.is_code(path)
        ]
        whole = [path for path in idle if any(map(cause.takes_away, (path, basename(path))))]
        partly = [path for path in idle if any(map(cause.takes_away, _parts(path)))]
        absent = {name for name in _PATH.findall("\n".join(cause.returning)) if cause.takes_away(name)}
        choices: Sequence[Sequence[str]] = [
            [path for path in whole if path.endswith(suffix)],
            whole,
            [path for path in partly if path.endswith(suffix) and basename(path) == basename(data.path)],
            [path for path in partly if path.endswith(suffix) or _stem(path) == _stem(data.path)],
            [
                name.removeprefix("./")
                for name in absent
                if name.endswith(suffix) and mentions(cause.with_change, data.path)
            ],
        ]
        return next((paths[0] for paths in choices if len(paths) == 1), None)


def _stem(path: str) -> str:
    return basename(path).partition(".")[0]


def _parts(path: str) -> Iterator[str]:
    """The pieces from which a program may put this path together."""
    for name in path.split("/"):
        pieces = (*name.split("."), *re.split(r"[._-]", name), *re.split(r"[._-]", name.partition(".")[0], maxsplit=1))
        yield from (piece for piece in dict.fromkeys(pieces) if len(piece) > 1 and not piece.isdigit())
