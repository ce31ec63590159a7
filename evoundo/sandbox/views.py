"""What the two ways of showing a state to a command have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypedDict

from evoundo.model.state import Inode, State
from evoundo.resources.table import companions_of
from evoundo.sandbox.folders import Changes

# What must stand at these paths, whatever the state or the live folder has there: mostly images of datasets.
Pins = Mapping[str, Inode | None]


class ViewRecord(TypedDict):
    folder: str
    stamps: Mapping[str, Sequence[int] | None] | None  # of a plain copy before the run; None for an overlay's top layer
    images: dict[str, str]  # for each dataset, a file that has it as it was before the run


class View(Protocol):
    folder: str  # where the guard finds what the command wrote

    @property
    def exposed(self) -> bool:
        """Whether a command can read tracked files straight from the live folder."""

    def show(self, state: State, pins: Pins) -> tuple[str, ...]:
        """Gets ready for a run, and returns what to mount as the harness."""

    def changes(self) -> Changes:
        """What the run may have changed. Whatever a removed folder held is listed too."""

    def record(self) -> ViewRecord:
        """Between `show` and the run: what another process needs to find its changes."""

    def is_fixed(self, path: str) -> bool:
        """Whether the run saw this path as the state has it, however the live folder moved."""


def companions(paths: Iterable[str], *states: Mapping[str, Inode | None]) -> list[str]:
    """Those of each path that is a dataset in one of the states. A live log must never meet another image."""
    return [companion for path in paths for state in states for companion in companions_of(path, state.get(path))]
