"""Evidence from names: the change named the place of the later data, or stopped naming the place that stands idle."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property
from posixpath import basename, dirname, splitext

from evoundo.model import address, roles
from evoundo.model.state import Dataset, File, parents
from evoundo.stranding.causes import Cause, Instructions, mentions, names_of
from evoundo.stranding.evidence import Evidence
from evoundo.stranding.later import LaterData, Moments
from evoundo.stranding.records import collections_in

_ONE_PROGRAM = 10  # files of code


class Naming:
    def __init__(self, moments: Moments, instructions: Instructions) -> None:
        """`instructions` are those that the undo leaves."""
        self._moments, self._instructions = moments, instructions
        self._naming_whole, self._idle_names = cache(self._files_naming_whole), cache(self._idle_names_of)
        self._users = cache(self._code_that_names)

    def evidence(self, data: LaterData, cause: Cause) -> Evidence | None:
        if data.path != data.path_now:  # the undo takes the file along
            return None
        is_tied = self.ties(data, cause) or self._is_renamed_with(data, cause)
        found = self._of_the_file(data, cause) or (self._of_the_place(data, cause) if is_tied else None)
        return found and replace(found, is_moved=True)

    def ties(self, data: LaterData, cause: Cause) -> bool:
        """Whether the cause may have to do with this store: it names the store, or some code names both.

        In a harness with little code, all of that is taken to be one program.
        """
        name = names_of(data.path)[-1]
        is_made_up = data.path not in self._moments.before or any(map(str.isdigit, name))  # code names only its folder
        folders = (basename(folder) + "/" for folder in parents(data.path) if is_made_up and roles.STORE.search(folder))
        if any(own in cause.with_change for own in (name, *folders)):
            return True
        return cause.role != "prose" and (
            0 < len(self._code) <= _ONE_PROGRAM or any(mentions(text, name) for text in self._users(cause))
        )

    def _code_that_names(self, cause: Cause) -> list[str]:
        texts = (self._instructions.texts[path] for path in self._code)
        return [text for text in texts if _stem(cause.path) in text]

    def _is_renamed_with(self, data: LaterData, cause: Cause) -> bool:
        """Whether the change swapped its name into a setting, for another table's or for its own former one."""
        name = next((one for one in (data.place, *_parts_of_key(data)) if one in cause.swaps), None)
        if cause.role != "settings" or name is None:
            return False
        then, since = (
            collections_in(data.path, side.get(data.path)) for side in (self._moments.before, self._moments.after)
        )
        old = data.place.replace(name, cause.swaps[name])
        return old in then and (data.layout == "rows" or (old not in since and data.place in since))

    @cached_property
    def _code(self) -> set[str]:
        return {path for path, role in self._instructions.roles.items() if role == "code"}

    def _of_the_file(self, data: LaterData, cause: Cause) -> Evidence | None:
        old = self._moments.before.get(data.path)
        is_new = old is None or (old.content.size < 4 if isinstance(old, File) else not data.earlier)
        folders = [folder for folder in parents(data.path) if folder not in self._moments.before]
        names = {data.path: "file", names_of(data.path)[-1]: "file"}
        names |= {name: "folder" for folder in folders for name in (folder, basename(folder))}
        for name, noun in names.items():
            lines = [line for line in cause.lines_that_bring(name) if _is_a_path_in(line, name, noun, cause)]
            if not lines or self._is_named(name, data, cause):
                continue
            home = self._home(data, cause)
            is_sure = not any(path != data.path for path in self._naming_whole(dirname(data.path)))
            if cause.role == "prose":
                # A prompt also names places to read, and places for output that the agent never reads again.
                lines = list(filter(roles.WRITING.search, lines))
                is_sure = is_sure and bool(lines) and not self._instructions.naming(name)
                is_shown = bool(home and (lines or is_new)) or (is_new and any(map(roles.STORE.search, lines)))
            else:
                is_shown = bool(home) or is_new
            if is_shown:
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
        names = data.place.split("/") if noun == "key" else dict.fromkeys([data.place, *_parts_of_key(data)])
        for name in filter(None, names):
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
        """A program does not learn of a place from a prompt, and nobody does from what the agent wrote since."""
        others = (path for path in self._instructions.naming(name) if path != data.path and path not in self._records)
        return any(cause.role == "prose" or self._instructions.roles[path] != "prose" for path in others)

    @cached_property
    def _records(self) -> set[str]:
        return set(filter(roles.is_named_like_data, self._moments.written)) - self._code

    def _files_naming_whole(self, folder: str) -> list[str]:
        """The agent may read all of a folder that is named by itself."""
        whole = re.compile(rf"(?<![\w./-])(?:\./)?{re.escape(folder)}/(?![\w.{{$<])")
        texts = self._instructions.texts.items() if folder else ()
        return [path for path, text in texts if f"{folder}/" in text and whole.search(text)]

    def _home(self, data: LaterData, cause: Cause) -> str | None:
        """The one file whose name the undo puts in the place of this one's, if that is idle or not there yet."""
        idle, own = self._idle_names(cause), names_of(data.path)[-1]
        swapped = {cause.swaps[part] for part in _parts(data.path) if part in cause.swaps}
        files = (name.removeprefix("./") for name in cause.lost_names if splitext(name)[1])
        choices = (
            [path for path in idle if swapped.intersection(_parts(path))],
            [path for path in idle if path.endswith(splitext(data.path)[1]) and roles.is_store(path)],
            [path for path, name in idle.items() if basename(cause.successor(name) or "") == own],
            [path for path in [self._home_by_a_word(data, cause)] if path],
            [name for name in files if swapped.intersection(_parts(name)) and name not in self._moments.undone],
        )
        return next((paths[0] for paths in choices if len(paths) == 1), None)

    def _idle_names_of(self, cause: Cause) -> dict[str, str]:
        """The idle files whose names the change removed, with how it spelt them."""
        return {
            path: name
            for name in cause.lost_names
            for path in self._idle.get(basename(name), ())
            if "." in name and (path.endswith(name.removeprefix("./")) or name.endswith(f"/{path}") or path[0] == "@")
        }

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
            if len(others) == 1 and roles.is_store(others[0]):
                return others[0]
        return None

    @cached_property
    def _idle(self) -> dict[str, list[str]]:
        """By name, the files that nobody has written to since the change."""
        written, paths = set(self._moments.written), defaultdict(list)
        for path, inode in self._moments.undone.items():
            if isinstance(inode, File | Dataset) and path not in written and not address.is_code(path):
                paths[names_of(path)[-1]].append(path)
        return paths


def _is_a_path_in(line: str, name: str, noun: str, cause: Cause) -> bool:
    """A folder's name may be a common word."""
    if cause.role == "prose":
        return noun == "file" or f"{name}/" in line
    return noun == "file" or bool(re.search(rf"""(?:["'`/]|[=:] ?){re.escape(name)}(?:["'`/]|\s*$)""", line))


def _stem(path: str) -> str:
    return basename(path).partition(".")[0]


def _parts(path: str) -> Iterator[str]:
    """The pieces from which a program may put this path together."""
    for name in path.split("/"):
        pieces = (*name.split("."), *re.split(r"[._-]", name), *re.split(r"[._-]", name.partition(".")[0], maxsplit=1))
        yield from (piece for piece in dict.fromkeys(pieces) if len(piece) > 1 and not piece.isdigit())


def _parts_of_key(data: LaterData) -> list[str]:
    """A program puts the name of a key in Redis together from parts, as in `note:*`."""
    return re.split(r"[:*]+", data.place) if data.layout == "rows" else []
