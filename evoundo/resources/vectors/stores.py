"""The kinds of vector store. `model/vector_files.py` says which files each has."""

from __future__ import annotations

from dataclasses import replace

from evoundo.model import address
from evoundo.model.bundle import Tree, Unit
from evoundo.model.change import Obstacle
from evoundo.model.resource import DatasetResource
from evoundo.model.state import Excerpt, Image, Inode, State, Unread
from evoundo.model.vector_files import (
    CHROMA_DATABASE,
    CHROMA_READS,
    CHROMA_SAVED,
    FAISS_ENDINGS,
    root_among_other_files,
)
from evoundo.model.vector_store import VectorStoreKind

_DATABASE = f"/{CHROMA_DATABASE}"


class LanceTable(VectorStoreKind):
    noun = "LanceDB table"


class FaissIndex(VectorStoreKind):
    """With the pickle or the JSON file of its name, which says what document each vector stands for."""

    noun = "FAISS index"

    def path(self, root: str, rest: str) -> str:
        return root.removesuffix(".faiss") + rest

    def tree(self, state: State, root: str) -> Tree:
        return {rest: inode for rest in FAISS_ENDINGS if (inode := state.get(self.path(root, rest)))}


class ChromaStore(VectorStoreKind):
    """A database, and a folder for the index of each collection. The database says how far each index has got."""

    noun = "Chroma store"

    def __init__(self, databases: DatasetResource) -> None:
        self._databases = databases

    def path(self, root: str, rest: str) -> str:
        return rest[1:] if root == CHROMA_DATABASE else root + rest

    def tree(self, state: State, root: str) -> Tree:
        start = self.path(root, "/")
        marked = [start + CHROMA_DATABASE]  # its indexes are found without the database too
        paths = (
            path for path in state if path.startswith(start) and root_among_other_files(path, marked, state) == root
        )
        return {f"/{path.removeprefix(start)}": state[path] for path in paths}

    def same(self, one: Unit | None, other: Unit | None) -> bool:
        """Whether nothing but reading lies between the two."""
        if not (one and other) or _indexes(one.files) != _indexes(other.files):
            return one == other
        first, second = one.files.get(_DATABASE), other.files.get(_DATABASE)
        if not (isinstance(first, Image | Excerpt) and isinstance(second, type(first))) or first.mode != second.mode:
            return first == second
        effects = self._databases.merger.differences("", first.content, second.content)
        return all(address.within(effect.address, f"#{CHROMA_READS}") for effect in effects)

    def carried(self, base: Tree, target: Tree, now: Tree) -> Tree | None:
        """Without all of the database, as for a held change, the rows decide: each write moves a counter in them."""
        old, new, found = (tree.get(_DATABASE) for tree in (base, target, now))
        if not found or _indexes(now) != _indexes(base):
            return None
        if old and old == new and Unread in (type(old), type(found)):
            return {**target, _DATABASE: found}
        if not (isinstance(old, Excerpt) and isinstance(new, Excerpt) and isinstance(found, Image)):
            return None
        merge = self._databases.merger.merge
        content, obstacles = merge("", old.content, new.content, found.content, "raise", forward=True)
        return None if obstacles else {**target, _DATABASE: replace(found, content=content)}

    def obstacle(self, place: str, before: Unit | None, after: Unit | None, now: Unit | None) -> Obstacle:
        is_known = not (before and isinstance(before.files.get(_DATABASE), Excerpt | Unread))
        return replace(super().obstacle(place, before, after, now), can_restore=is_known)


def _indexes(tree: Tree) -> dict[str, Inode]:
    """Those that have been saved. Chroma makes the others anew whenever it needs them."""
    return {rest: inode for rest, inode in tree.items() if f"/{rest.split('/')[1]}/{CHROMA_SAVED}" in tree}
