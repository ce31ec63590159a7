"""What every kind of vector store has in common. `vector_files.py` says which files one has."""

from __future__ import annotations

from evoundo.model.bundle import BundleKind, Unit
from evoundo.model.change import Obstacle
from evoundo.model.state import State
from evoundo.model.vector_files import HALF


class VectorStoreKind(BundleKind):
    noun: str

    def paths(self, root: str, *states: State) -> set[str]:
        return {self.path(root, rest) for state in states for rest in self.tree(state, root)}

    def obstacle(self, place: str, before: Unit | None, after: Unit | None, now: Unit | None) -> Obstacle:
        deed = "was removed since" if not now else "was written to since" if after else "was made anew since"
        return Obstacle(place, f"{deed}, and a {self.noun} cannot be left {HALF}")
