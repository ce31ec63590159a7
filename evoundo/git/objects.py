"""Reads commits and files from git's objects, loose or packed."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache

from dulwich.errors import NotTreeError
from dulwich.graph import find_merge_base
from dulwich.object_format import SHA1, SHA256
from dulwich.object_store import DiskObjectStore, tree_lookup_path
from dulwich.objects import S_ISGITLINK, Commit, ObjectID, ShaFile, SubmoduleEncountered
from dulwich.repo import MemoryRepo

from evoundo.git.repository import Repository, read

TreeEntry = tuple[int, ObjectID]  # the mode and the id of a file or a link


class GitUnreadable(Exception):
    """An object or the index is missing or damaged."""


class GitObjects:
    def __init__(self, store: DiskObjectStore) -> None:
        self.store = store
        self._parsed = lru_cache(4096)(store.__getitem__)

    def commit(self, id: str) -> Commit:
        if not isinstance(found := self._parsed(ObjectID(id.encode())), Commit):
            raise GitUnreadable(f"{id} is no commit")
        return found

    def parents(self, id: str) -> list[str]:
        return [parent.decode() for parent in self.commit(id).parents]

    def entry(self, id: str, path: bytes, *, submodules: bool = False) -> TreeEntry | None:
        """What a commit or a tree has at this path, unless that is a folder."""
        if not id:
            return None
        found = self._parsed(tree := ObjectID(id.encode()))
        tree = found.tree if isinstance(found, Commit) else tree
        try:
            mode, blob = tree_lookup_path(self._parsed, tree, path)
        except (NotTreeError, SubmoduleEncountered):
            return None
        except KeyError as error:
            if error.args[0] in path.split(b"/"):
                return None
            raise
        return None if stat.S_ISDIR(mode) or (S_ISGITLINK(mode) and not submodules) else (mode, blob)

    def add(self, new: ShaFile) -> ObjectID:
        self.store.add_object(new)
        return ObjectID(new.get_id(self.store.object_format))

    def merge_base(self, one: str, other: str) -> str:
        history = MemoryRepo()
        history.object_store = self.store
        bases = find_merge_base(history, [ObjectID(one.encode()), ObjectID(other.encode())])
        return bases[0].decode() if bases else ""

    def merge_of(self, head: str, merging: str) -> tuple[str, str, str]:
        """The base, our side and their side, for a `Position.merging`."""
        name, other = merging.split()
        if name == "MERGE_HEAD":
            return self.merge_base(head, other), head, other
        parent = next(iter(self.parents(other)), "")
        return (other, head, parent) if name == "REVERT_HEAD" else (parent, head, other)


@contextmanager
def objects_of(repository: Repository, extra: str | None = None) -> Iterator[GitObjects]:
    """With the folder `extra`, its objects too, and new ones are written there. Raises GitUnreadable."""
    own = f"{repository.common}/objects"
    form = SHA256 if b"objectformat = sha256" in read(f"{repository.common}/config").lower() else SHA1
    try:
        store = DiskObjectStore(extra or own, object_format=form, alternates=[os.path.abspath(own)] if extra else None)
        with closing(store):
            yield GitObjects(store)
    except GitUnreadable:
        raise
    except Exception as error:  # dulwich has no one error for bad input
        raise GitUnreadable(repr(error)) from error
