"""What a harness holds, so that its owner sees what else to ignore, and what is out of reach."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from evoundo.guard.results import PathSize
from evoundo.model.attachments import Attachments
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


def links_out(root: Path, state: State, attachments: Attachments) -> list[str]:
    """The links that leave the harness and its attachments: each is tracked, but not what is behind it."""
    links = (path for path, inode in state.items() if isinstance(inode, Link))
    targets = {path: os.path.realpath(attachments.real_path(root, path)) for path in links}
    return sorted(
        p for p, end in targets.items() if not (Path(end).is_relative_to(root) or attachments.state_path(end))
    )
