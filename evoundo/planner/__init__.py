"""Plans the undo of a change, and runs it on a harness that has moved on. States in, states out."""

from evoundo.planner.bundles import vector_store_of, vector_stores
from evoundo.planner.display import diff, git_diff
from evoundo.planner.effects import effects
from evoundo.planner.ignoring import ignored_writes, tracked_part, with_ignored_from, with_present_values
from evoundo.planner.inodes import value_at
from evoundo.planner.parts import split
from evoundo.planner.patches import apply_patch
from evoundo.planner.pieces import Piece, pieces, with_pieces
from evoundo.planner.plan import plan
from evoundo.planner.revert import rebase, recover, revert

__all__ = [
    "Piece",
    "apply_patch",
    "diff",
    "effects",
    "git_diff",
    "ignored_writes",
    "pieces",
    "plan",
    "rebase",
    "recover",
    "revert",
    "split",
    "tracked_part",
    "value_at",
    "vector_store_of",
    "vector_stores",
    "with_ignored_from",
    "with_pieces",
    "with_present_values",
]
