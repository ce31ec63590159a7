"""Which files make up a vector store, told by their names. Each store is a bundle (see bundle.py).

A LanceDB table is a folder. A Chroma store and a FAISS index may share theirs with ordinary files, which stay ordinary.
"""

from __future__ import annotations

import re
from collections.abc import Container

CHROMA_DATABASE = "chroma.sqlite3"
CHROMA_READS = "acquire_write"  # the table that gains a row whenever the store is opened
CHROMA_SAVED = "index_metadata.pickle"  # an index has it once it has been saved
HALF = "half old and half new"

_SEGMENT = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_OF_CHROMA = re.compile(rf"(?s)((?:.*/)?)(?:chroma\.sqlite3|{_SEGMENT}(?:/.*)?)")
_INDEX_FILE = r"(?:data_level0|header|length|link_lists)\.bin|index_metadata\.pickle"
_SURELY_OF_CHROMA = re.compile(rf"(?s)((?:.*/)?)(?:chroma\.sqlite3|{_SEGMENT}/(?:{_INDEX_FILE}))")
_OF_LANCE = re.compile(r"(?s)(.*?\.lance)/(?:data|_\w+)(?:/.*)?")
_ANY_SEGMENT = "00000000-0000-0000-0000-000000000000"
FAISS_ENDINGS = (".faiss", ".pkl", ".json")


def is_lance_table(folder: str, state: Container[str]) -> bool:
    """An attached one has lost its name."""
    is_named = folder.endswith(".lance") or (folder.startswith("@") and f"{folder}/_transactions" in state)
    return is_named and f"{folder}/_versions" in state


def root_among_other_files(path: str, *states: Container[str]) -> str | None:
    """The address of the Chroma store or the FAISS index of which this path is a part.

    That of a Chroma store is its folder. The harness's top folder has no address, so there it is the database.
    """
    if path.endswith(FAISS_ENDINGS):
        main = root = f"{path.rpartition('.')[0]}.faiss"
    elif ("-" in path or path.endswith(CHROMA_DATABASE)) and (found := _OF_CHROMA.fullmatch(path)):
        main, root = found[1] + CHROMA_DATABASE, found[1].removesuffix("/") or CHROMA_DATABASE
    else:
        return None
    return root if any(main in state for state in states) else None


def kind_among_other_files(root: str, *states: Container[str]) -> str | None:
    main, kind = (root, "faiss") if root.endswith(".faiss") else (chroma_database(root), "chroma")
    return kind if any(main in state for state in states) else None


def chroma_database(root: str) -> str:
    return root if root == CHROMA_DATABASE else f"{root}/{CHROMA_DATABASE}"


def is_unsaved_index(path: str, *states: Container[str]) -> bool:
    """Whether it is, in all states, a file of an index that Chroma has never saved.

    Chroma makes such an index anew from the database for a mere query, and fills its files with whatever is in memory.
    """
    if not (path.endswith(".bin") and _SURELY_OF_CHROMA.fullmatch(path)):
        return False
    return all(path in state and f"{path.rpartition('/')[0]}/{CHROMA_SAVED}" not in state for state in states)


def deciding_paths(path: str) -> list[tuple[str, bool]]:
    """For a part of a store: the paths, each with whether it is a folder, that `ignore` matches in its place.

    They are the same for all parts, so that no pattern cuts a store in two.
    """
    if ".lance/" in path and (found := _OF_LANCE.fullmatch(path)):
        return [(f"{found[1]}/_versions", True), (f"{found[1]}/_versions/1.manifest", False)]
    if path.endswith((CHROMA_DATABASE, ".bin", ".pickle")) and (found := _SURELY_OF_CHROMA.fullmatch(path)):
        return [(found[1] + CHROMA_DATABASE, False), (found[1] + _ANY_SEGMENT, True)]
    return []
