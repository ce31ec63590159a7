"""Where the bulk of a harness is, so that its owner sees what else to ignore."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from evoundo.model.policy import POLICY_FILE
from evoundo.model.state import File, State

_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Part:
    path: str  # a file or, with a final slash, a folder at the top of the harness
    files: int
    bytes: int


def largest_parts(state: State) -> list[Part]:
    files: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for path, inode in sorted(state.items()):
        if isinstance(inode, File) and path != POLICY_FILE:
            top = "".join(path.partition("/")[:2])
            files[top] += 1
            sizes[top] += inode.content.size
    return [Part(top, files[top], size) for top, size in sizes.most_common(_SHOWN)]
