"""Inodes made of plain bytes and compared, each as its resource has it."""

from __future__ import annotations

from collections.abc import Mapping

from evoundo.model.content import Content
from evoundo.model.state import Dataset, Excerpt, File, Image, Inode, State
from evoundo.resources.table import DATASETS, HEADER_SIZE, dataset_in


def inode_holding(data: bytes, like: Inode | None = None) -> File | Image:
    """It has the mode of the file that it replaces."""
    mode = like.mode if isinstance(like, File | Dataset) else 0o644
    resource = dataset_in(data[:HEADER_SIZE])
    return Image(resource.kind, Content(data), mode) if resource else File(Content(data), mode)


def with_files(state: State, files: Mapping[str, bytes | None]) -> State:
    """Like `State.edit`, for plain bytes."""
    return state.edit({p: None if data is None else inode_holding(data, state.get(p)) for p, data in files.items()})


def state_of(files: Mapping[str, bytes | None]) -> State:
    return State(dict(with_files(State(), files)))


def same(one: Inode | None, other: Inode | None) -> bool:
    """Datasets are the same when their merger says so. An unread one is the same only as another unread one."""
    if isinstance(one, Image | Excerpt) and isinstance(other, Image | Excerpt) and one.kind == other.kind:
        # Hashing a large one costs as much as comparing it.
        is_copy = one.content.size <= Content.KEPT and one.content == other.content
        return one.mode == other.mode and (is_copy or DATASETS[one.kind].merger.same(one.content, other.content))
    return one == other
