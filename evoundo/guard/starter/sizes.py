"""What a harness holds, so that its owner sees what else to ignore, and what is out of reach."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from evoundo.guard.results import PathSize
from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import File, Link, State

_SHOWN = 5


def largest_parts(state: State) -> list[PathSize]:
    files: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for path, inode in sorted(state.items()):
        if isinstance(inode, File) and path != POLICY_FILE:
            top = "".join(path.partition("/")[:2])
            files[top] += 1
            sizes[top] += inode.content.size
    return [PathSize(top, files[top], size) for top, size in sizes.most_common(_SHOWN)]


def links_out(root: Path, state: State) -> list[str]:
    """The links that leave the harness: each is tracked, but not what is behind it."""
    links = (path for path, inode in state.items() if isinstance(inode, Link))
    return sorted(path for path in links if not Path(os.path.realpath(root / path)).is_relative_to(root))
