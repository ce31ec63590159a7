"""Evidence from names: the change named the place of the later data, or stopped naming the place that stands idle."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from posixpath import basename, dirname, splitext

from evoundo.model import address
from evoundo.model.state import Dataset, File, parents
from evoundo.stranding.causes import Cause, instructions, mentions, role_of
from evoundo.stranding.evidence import Evidence
from evoundo.stranding.harmless import OF_MEMORY, is_store
from evoundo.stranding.later import LaterData, Moments
from evoundo.stranding.records import collections_in

_ONE_PROGRAM = 10  # files of code
WRITING = re.compile(r"(?i)\b(?:writ|wrote|sav|append|record|stor|log|keep|kept|add|note|remember|persist|put|go)")
_PATH = re.compile(r"[\w@.-]+(?:/[\w.-]+)*\.\w+")


class Naming:
    def __init__(self, moments: Moments) -> None:
        self._moments = moments
        self._code_naming = cache(lambda name: [text for text in self._code if mentions(text, name)])

    def evidence(self, data: LaterData, cause: Cause) -> Evidence | None:
        if data.path != data.path_now:  # the undo takes the file along
            return None
        found = self._of_the_file(data, cause) or (self._of_the_place(data, cause) if self.ties(data, cause) else None)
        return found and replace(found, is_moved=True)

    def ties(self, data: LaterData, cause: Cause) -> bool:
        """Whether the cause may have to do with this store: it names the store, or some code names both.

        In a harness with little code, all of that is taken to be one program.
        """
        own = {
            basename(data.path),
            *(basename(folder) + "/" for folder in parents(data.path) if OF_MEMORY.search(folder)),
        }
        if any(name in cause.with_change for name in own):
            return True
        return cause.role != "prose" and (
            0 < len(self._code) <= _ONE_PROGRAM
            or any(_stem(cause.path) in text for text in self._code_naming(basename(data.path)))
        )

    @cached_property
    def _code(self) -> list[str]:
        return [text for path, text in self._instructions if role_of(path, text) == "code"]

    def _of_the_file(self, data: LaterData, cause: Cause) -> Evidence | None:
        before = self._moments.before
        is_new = not collections_in(data.path, before.get(data.path)) if data.path in before else True
        is_new = is_new or (isinstance(old := before.get(data.path), File) and old.content.size < 4)
        folders = [folder for folder in parents(data.path) if folder not in before]
        names = {data.path: "file", basename(data.path): "file"}
        names |= {name: "folder" for folder in folders for name in (folder, basename(folder))}
        for name, noun in names.items():
            lines = cause.lines_that_bring(name)
            lines = [line for line in lines if _is_a_path_in(line, name, noun, cause)]
            if lines and not self._is_named(name, data, cause):
                home = self._home(data, cause)
                # A prompt also names places for output that the agent never reads again.
                if home or (is_new and (cause.role != "prose" or OF_MEMORY.search(" ".join(lines)))):
                    is_sure = not self._is_in_a_named_folder(data, cause)
                    return Evidence(f"After the undo, nothing names that {noun}.", cause.path, is_sure, home)
        if cause.role == "prose" or not is_new:
            return None
        if home := self._home_by_a_word(data, cause):
            return Evidence(f"Nothing went to {home}, where the agent looks after the undo.", cause.path, True, home)
        words = (part for part in _parts(data.path) if part in cause.swaps and cause.lines_that_bring(part))
        if (word := next(words, None)) and not self._is_named(word, data, cause):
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
                # An agent that reads a page whole finds a new section too.
                is_sure = cause.role != "prose"
                if home or (is_sure and noun != "section" and not data.earlier):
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
        """The one file whose name the undo puts in the place of this one's, if that is idle or not there yet."""
        suffix, names = splitext(data.path)[1], _PATH.findall("\n".join(cause.returning))
        names = [name.removeprefix("./") for name in dict.fromkeys(names) if cause.takes_away(name)]
        idle = [path for name in names for path in self._idle.get(basename(name), ()) if path.endswith(name)]
        swapped = {old for new, old in cause.swaps.items() if new in _parts(data.path)}
        choices = (
            [path for path in idle if swapped.intersection(_parts(path))],
            [path for path in idle if path.endswith(suffix) and is_store(path)],
            [path for path in [self._home_by_a_word(data, cause)] if path],
            [name for name in names if swapped.intersection(_parts(name)) and name not in self._moments.undone],
        )
        return next((paths[0] for paths in choices if len(paths) == 1), None)

    def _home_by_a_word(self, data: LaterData, cause: Cause) -> str | None:
        """The idle file whose path has the word that the undo puts back, and is otherwise much the same."""
        for new, old in cause.swaps.items():
            if new in _parts(data.path):
                path = re.sub(rf"(?<![^\W_]){re.escape(new)}(?![^\W_])", old, data.path, count=1)
                if path in self._idle.get(basename(path), ()):
                    return path
                if (folder := dirname(path)) != dirname(data.path) and folder in self._moments.before:
                    return path
            others = self._idle.get(f"{_stem(data.path)}.{old}", ())  # another backend
            if len(others) == 1 and is_store(others[0]):
                return others[0]
        return None

    @cached_property
    def _idle(self) -> dict[str, list[str]]:
        """By name, the files that nobody has written to since the change."""
        written, paths = set(self._moments.written), defaultdict(list)
        for path, inode in self._moments.undone.items():
            if isinstance(inode, File | Dataset) and path not in written and not address.is_code(path):
                paths[basename(path)].append(path)
        return paths


def _is_a_path_in(line: str, name: str, noun: str, cause: Cause) -> bool:
    """A folder's name may be a common word. A prompt must also speak of writing."""
    if cause.role == "prose":
        return bool(WRITING.search(line)) and (noun == "file" or f"{name}/" in line)
    return noun == "file" or bool(re.search(rf"""(?:["'`/]|[=:] ?){re.escape(name)}(?:["'`/]|\s*$)""", line))


def _stem(path: str) -> str:
    return basename(path).partition(".")[0]


def _parts(path: str) -> Iterator[str]:
    """The pieces from which a program may put this path together."""
    for name in path.split("/"):
        pieces = (*name.split("."), *re.split(r"[._-]", name), *re.split(r"[._-]", name.partition(".")[0], maxsplit=1))
        yield from (piece for piece in dict.fromkeys(pieces) if len(piece) > 1 and not piece.isdigit())
