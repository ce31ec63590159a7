"""Everything that happens inside one ordinary file: what differs, the three-way merge, and the steps of a plan."""

from evoundo.resources.files.merge.file import apply_steps, differences, value_at
from evoundo.resources.files.merge.merging import merge

__all__ = ["apply_steps", "differences", "merge", "value_at"]
