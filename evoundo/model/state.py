"""A harness at one moment: an immutable map from path to what stands there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

from evoundo.model.content import Content


@dataclass(frozen=True, slots=True)
class File:
    kind: ClassVar[str] = "file"
    content: Content
    mode: int = 0o644


@dataclass(frozen=True, slots=True)
class Link:
    kind: ClassVar[str] = "link"
    target: str


@dataclass(frozen=True, slots=True)
class Folder:
    kind: ClassVar[str] = "folder"
    mode: int = 0o755


@dataclass(frozen=True, slots=True)
class Unread:
    """A live dataset that nobody has read. `kind` names its resource."""

    kind: str
    mode: int = 0o644


@dataclass(frozen=True, slots=True)
class Image:
    """All of a dataset, as of one moment."""

    kind: str
    content: Content
    mode: int = 0o644


@dataclass(frozen=True, slots=True)
class Excerpt:
    """The part of a dataset that one change touched, which is all that the store keeps."""

    kind: str
    content: Content
    mode: int = 0o644


# State that its own program holds open, so that it is read and edited through a driver, in place.
Dataset = Unread | Image | Excerpt
Readable = File | Image | Excerpt
Writable = File | Link | Folder | Image
Inode = File | Link | Folder | Dataset


def content_of(inode: Inode | None) -> Content | None:
    return inode.content if isinstance(inode, Readable) else None


def writable(inode: Inode) -> Writable:
    """Everything that reaches a disk passes here, since a part written in place of the whole would lose the rest."""
    if isinstance(inode, Unread | Excerpt):
        raise TypeError(f"{type(inode).__name__} cannot be written")
    return inode


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while path := path.rpartition("/")[0]:
        yield path


class State(Mapping[str, Inode]):
    """Paths are relative and joined by `/`, and every folder above a path is in the map too.

    States derived from one another share a base, so each costs only the paths that differ, and so does `differing`.
    """

    __slots__ = ("_base", "_edits", "_found_in_base", "_trees")

    def __init__(self, base: Mapping[str, Inode] | None = None) -> None:
        """`base` must be whole (no path without its folders) and never change. It may load its inodes lazily."""
        self._base: Mapping[str, Inode] = {} if base is None else base
        self._edits: dict[str, Inode | None] = {}
        self._found_in_base: dict[tuple[str, str], dict[str, Inode]] = {}
        self._trees: dict[str, Mapping[str, Inode]] = {}

    def edit(self, edits: Mapping[str, Inode | None]) -> State:
        """This state with these paths set or removed (None). Folders above are made; what was inside one goes."""
        state = State(self._base)
        state._found_in_base = self._found_in_base
        merged = state._edits = dict(self._edits)
        gone = tuple(
            f"{path}/"
            for path, inode in edits.items()
            if not isinstance(inode, Folder) and isinstance(self.get(path), Folder)
        )
        if gone:
            merged.update(dict.fromkeys(path for path in self if path.startswith(gone)))
        merged.update(edits)
        for path, inode in edits.items():
            for folder in parents(path) if inode else ():
                if isinstance(state.get(folder), Folder):
                    break
                merged[folder] = Folder()
        return state

    def load(self, paths: Iterable[str], read: Callable[[str], Inode | None]) -> State:
        """This state with what `read` gives in place of each unread dataset among `paths`. Its mode stays."""
        loaded = {}
        for path in paths:
            if isinstance(unread := self.get(path), Unread):
                image = read(path)
                loaded[path] = replace(image, mode=unread.mode) if isinstance(image, Image) else image
        return self.edit(loaded) if loaded else self

    def read(self, path: str) -> bytes | None:
        """The bytes of the ordinary file at `path`, or None where there is none."""
        inode = self.get(path)
        return inode.content.read() if isinstance(inode, File) else None

    def tree(self, root: str) -> Mapping[str, Inode]:
        """What stands at `root` and below it, by the rest of each path: "" for the root, "/a" for a file in it."""
        if root not in self._trees:
            start = f"{root}/"
            self._trees[root] = self._picked("tree", root, lambda path: path.startswith(start) or path == root)
        return self._trees[root]

    def children(self, folder: str) -> list[str]:
        """The paths right inside a folder, which is "" for the top."""
        found = self._picked("children", folder, lambda path: path.rpartition("/")[0] == folder)
        return [folder + rest for rest in found]

    def _picked(self, question: str, start: str, is_wanted: Callable[[str], bool]) -> dict[str, Inode]:
        """The base is searched once for all the states that share it."""
        cut = len(start)
        if (key := (question, start)) not in self._found_in_base:
            self._found_in_base[key] = {path[cut:]: self._base[path] for path in filter(is_wanted, self._base)}
        found = self._found_in_base[key] | {path[cut:]: self._edits[path] for path in filter(is_wanted, self._edits)}
        return {rest: inode for rest, inode in found.items() if inode is not None}

    def differing(self, other: State) -> list[str]:
        """The paths at which the two states differ, sorted, so that a folder precedes what it holds."""
        paths = self._edits.keys() | other._edits.keys() if self._base is other._base else {*self, *other}
        return sorted(path for path in paths if self.get(path) != other.get(path))

    def get(self, path: str, default: None = None) -> Inode | None:  # type: ignore[override]
        return self._edits[path] if path in self._edits else self._base.get(path)

    def __getitem__(self, path: str) -> Inode:
        if (inode := self.get(path)) is None:
            raise KeyError(path)
        return inode

    def __contains__(self, path: object) -> bool:
        return self._edits[path] is not None if path in self._edits else path in self._base

    def __iter__(self) -> Iterator[str]:
        edits = self._edits
        yield from (path for path in self._base if path not in edits)
        yield from (path for path, inode in edits.items() if inode is not None)

    def __len__(self) -> int:
        return len(self._base) + sum((inode is not None) - (path in self._base) for path, inode in self._edits.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and not self.differing(other)

    def __repr__(self) -> str:
        return f"State({dict(self)!r})" if len(self) <= 20 else f"State({len(self)} paths)"
