"""Drift of whole files, folders, links and modes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import islice
from os.path import splitext

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.draw import Draw
from evoundo.model.drift import Aim, Edit
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope
from evoundo.model.state import File, Folder, Inode, Link, parents
from evoundo.resources.files.oracle.drift.contents import Growth, content_aims, new_file
from evoundo.resources.files.oracle.encoding import text_of

_MAX_LISTED = 200  # other files are chosen among so many, so that the cost does not grow with the harness
_MAX_OTHER = 32 << 10
_MODES = (0o600, 0o640, 0o700, 0o750)


class PathDrift:
    def __init__(self, change: Change, paths: Sequence[str], scope: Scope) -> None:
        self._change, self._paths, self._scope = change, paths, scope
        self._growth = cache(Growth)

    def aims(self) -> Iterator[Aim]:
        for path in self._paths:
            yield from self._aims_at(path, self._change.before.get(path), self._change.after.get(path))
        yield Aim("another file", "", self._new_path, "far")
        if self._others:
            yield Aim("another file", "", self._grow_other, "far")

    def _aims_at(self, path: str, before: Inode | None, after: Inode | None) -> Iterator[Aim]:
        def own(kind: str, words: str, make: Callable[[Draw], Inode | None]) -> Aim:
            return Aim(kind, path, lambda draw: Edit(f"{address.join(path)} {words}", path, make(draw), after), "own")

        if isinstance(before, File) and isinstance(after, File):
            if before.content != after.content:
                yield from content_aims(path, before, after)
            # For the escapes that it may provoke. An undo need not know whether the mutation made the file.
            yield replace(own("file absent", "is absent", lambda draw: None), plans_only=True)
            if before.mode == after.mode:
                yield Aim("mode", path, partial(_chmod, path, before, after), plans_only=True)
            elif before.content == after.content:
                yield Aim("last line", path, partial(self._grow_both, path, before, after))
        elif isinstance(before, File | Link):
            yield own("other value", "holds something else", partial(self._other, path, before))
            yield own("absent", "is absent", lambda draw: None)
        elif before is None and isinstance(after, File | Link):
            yield own("exists already", "exists already, holding something else", partial(self._other, path, after))
            yield own("already made", "exists already", lambda draw: after)
        elif isinstance(before, Folder) and after is None:
            yield Aim("other value", path, partial(self._file_in, path, mutated=False), "own")
        elif before is None and isinstance(after, Folder):
            yield Aim("exists already", path, partial(self._file_in, path), "own")
            # In a folder that was renamed, a later file could as well follow it back.
            if not self._deleted_folders or self._takes_in_a_folder(path):
                yield Aim("file in new folder", path, partial(self._file_in, path))
        if isinstance(before, File | Folder) and isinstance(after, type(before)) and before.mode != after.mode:
            modes = [mode for mode in _MODES if mode not in (before.mode, after.mode)]
            usable = [mode | 0o100 * isinstance(before, Folder) for mode in modes]
            yield own("other value", "has another mode", lambda draw: replace(before, mode=draw.pick(usable)))
            yield own("already made", "has the new mode already", lambda draw: replace(before, mode=after.mode))

    @cached_property
    def _deleted_folders(self) -> list[str]:
        before, after = self._change.before, self._change.after
        return [path for path in self._change.paths if isinstance(before.get(path), Folder) and path not in after]

    def _takes_in_a_folder(self, new: str) -> bool:
        """Such as a new `archive`, which is then no old folder under another name."""
        after, splits = self._change.after, (path.rpartition("/") for path in self._deleted_folders)
        return any(f"{new}/{name}" in after and (not home or home in after) for home, _, name in splits)

    @cached_property
    def _others(self) -> list[tuple[str, File]]:
        before, after = self._change.before, self._change.after
        return [
            (path, inode)
            for path in sorted(islice(before, _MAX_LISTED))
            if isinstance(inode := before[path], File)
            and inode.content.size <= _MAX_OTHER
            and inode == after.get(path)
            and path != POLICY_FILE
            and not address.bundle_of(path, before)
        ]

    def _other(self, path: str, inode: File | Link, draw: Draw) -> Inode:
        if isinstance(inode, Link):
            return Link(draw.word())
        return self._growth(path, inode)(draw) or replace(new_file(path, draw), mode=inode.mode)

    def _grow_both(self, path: str, before: File, after: File, draw: Draw) -> Edit | None:
        if not (grown := self._growth(path, before)(draw)):
            return None
        return Edit(f"{address.join(path)} has something added", path, grown, replace(grown, mode=after.mode))

    def _grow_other(self, draw: Draw) -> Edit | None:
        path, file = draw.pick(self._others)
        # An undo may unpack or run it, and bytes added to a binary file would damage it.
        return self._grow_both(path, file, file, draw) if text_of(file) else None

    def _file_in(self, folder: str, draw: Draw, *, mutated: bool = True) -> Edit | None:
        path = f"{folder}/{draw.word()}.md"
        file = new_file(path, draw)
        edit = Edit(
            f"{address.join(folder)} holds another file, {address.join(path)}", path, file, file if mutated else None
        )
        return edit if self._scope.tracked(path) else None

    def _new_path(self, draw: Draw) -> Edit | None:
        """Beside a changed file and named like it, where a careless glob would take it too."""
        model = draw.pick(self._paths or [""])
        sides = self._change.before, self._change.after
        folders = (f"{folder}/" for folder in parents(model) if all(isinstance(s.get(folder), Folder) for s in sides))
        path = next(folders, "") + draw.word()
        suffix = splitext(model)[1][:10]
        shapes: list[tuple[str, str, Inode]] = [
            *[("file", path + suffix, new_file(path + suffix, draw))] * 3,
            ("link", path, Link(draw.word())),
            ("folder", path, Folder()),
        ]
        noun, path, inode = draw.pick(shapes)
        edit = Edit(f"there is another {noun}, {address.join(path)}", path, inode, inode)
        return edit if self._scope.tracked(path, isinstance(inode, Folder)) else None


def _chmod(path: str, before: File, after: File, draw: Draw) -> Edit:
    mode = draw.pick([mode for mode in _MODES if mode != before.mode])
    return Edit(f"{address.join(path)} has mode {mode:o}", path, replace(before, mode=mode), replace(after, mode=mode))
