"""Which files make up a vector store, told by their names. Each store is a bundle (see bundle.py).

A LanceDB table is a folder. A Chroma store and a FAISS index may share theirs with ordinary files, which stay ordinary.
"""

from __future__ import annotations

import re
from collections.abc import Container, Mapping

from evoundo.model.state import Folder, parents

CHROMA_DATABASE = "chroma.sqlite3"
CHROMA_READS = "acquire_write"  # the table that gains a row whenever the store is opened
CHROMA_SAVED = "index_metadata.pickle"  # an index has it once it has been saved
HALF = "half old and half new"
UNJOURNALLED = f"has had writes that the journal lacks, so an undo would leave it {HALF}"

_SEGMENT = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_INDEX_FILE = r"(?:data_level0|header|length|link_lists)\.bin|index_metadata\.pickle"
_OF_CHROMA = re.compile(rf"(?s)((?:.*/)?)(?:chroma\.sqlite3|{_SEGMENT}/(?:{_INDEX_FILE}))")
_IN_SEGMENT = re.compile(rf"(?s)((?:.*/)?{_SEGMENT})(?:/.*)?")
_OF_LANCE = re.compile(r"(?s)(.*?[^/]\.lance)/(?:data|tree|_\w+)(?:/.*)?")
_ANY_SEGMENT = "00000000-0000-0000-0000-000000000000"
FAISS_ENDINGS = (".faiss", ".pkl", ".json")


def is_lance_table(folder: str, state: Container[str]) -> bool:
    """A new one has its data first. An attached one has lost its name."""
    if folder.endswith(".lance"):
        return f"{folder}/_versions" in state or f"{folder}/data" in state
    return folder.startswith("@") and f"{folder}/_transactions" in state and f"{folder}/_versions" in state


def store_of(path: str, *states: Container[str]) -> str | None:
    """The address of the store of which this path is a part. The states may be mere records."""
    folders = (path, *parents(path)) if ".lance" in path or path.startswith("@") else ()
    tables = (folder for folder in folders if any(is_lance_table(folder, state) for state in states))
    return next(tables, None) or root_among_other_files(path, *states)


def root_among_other_files(path: str, *states: Container[str]) -> str | None:
    """The address of the Chroma store or the FAISS index of which this path is a part.

    That of a Chroma store is its folder. The harness's top folder has no address, so there it is the database.
    """
    if "-" in path and (found := _IN_SEGMENT.fullmatch(path)) and _is_file(header := f"{found[1]}/header.bin", states):
        path = header  # any other folder that is named by a UUID is ordinary
    if not ((main := main_file(path)) and _is_file(main, states)):
        return None
    return main.removesuffix(f"/{CHROMA_DATABASE}")


def main_file(path: str) -> str | None:
    """That of the Chroma store or the FAISS index of which a file of this name would be a part."""
    if path.endswith(FAISS_ENDINGS):
        return f"{path.rpartition('.')[0]}.faiss"
    found = path.endswith((CHROMA_DATABASE, ".bin", ".pickle")) and _OF_CHROMA.fullmatch(path)
    return found[1] + CHROMA_DATABASE if found else None


def kind_among_other_files(root: str, *states: Container[str]) -> str | None:
    if root.endswith(".faiss") and _is_file(root, states):
        return "faiss"
    return "chroma" if _is_file(chroma_database(root), states) else None


def _is_file(path: str, states: tuple[Container[str], ...]) -> bool:
    found = (state[path] if isinstance(state, Mapping) else "f" for state in states if path in state)
    return any(not (one.startswith("d") if isinstance(one, str) else isinstance(one, Folder)) for one in found)


def chroma_database(root: str) -> str:
    return root if root == CHROMA_DATABASE else f"{root}/{CHROMA_DATABASE}"


def is_unsaved_index(path: str, *states: Container[str]) -> bool:
    """Whether it is, in all states, a file of an index that Chroma has never saved.

    Chroma makes such an index anew from the database for a mere query, and fills its files with whatever is in memory.
    """
    if not (path.endswith(".bin") and main_file(path)):
        return False
    return all(path in state and f"{path.rpartition('/')[0]}/{CHROMA_SAVED}" not in state for state in states)


def deciding_paths(path: str, attached_tables: Container[str]) -> list[tuple[str, bool]]:
    """For a part of a store: the paths, each with whether it is a folder, that `ignore` matches in its place.

    They are the same for all parts, so that no pattern cuts a store in two.
    """
    top, _, rest = path.partition("/")
    name = f"{top}.lance/{rest}" if top in attached_tables else path
    if ".lance/" in name and (found := _OF_LANCE.fullmatch(name)):
        table = found[1] if name == path else top
        return [(f"{table}/_versions", True), (f"{table}/_versions/1.manifest", False)]
    if (main := main_file(path)) and main.endswith(CHROMA_DATABASE):
        return [(main, False), (main.removesuffix(CHROMA_DATABASE) + _ANY_SEGMENT, True)]
    return []
