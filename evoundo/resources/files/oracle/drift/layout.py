"""Drift that saves a file in another layout, with the same values and comments."""

from __future__ import annotations

from evoundo.model.draw import Draw
from evoundo.model.drift import Edit
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.oracle.drift import splices
from evoundo.resources.files.oracle.drift.matching import Matched
from evoundo.resources.files.oracle.drift.sides import Sides
from evoundo.resources.files.oracle.outline import OutlineNode


def reformat(sides: Sides, root: Matched, draw: Draw) -> Edit | None:
    texts = [sides.before.text, sides.after.text]
    new = format_of(sides.path).oracle.resaved(texts, draw)
    if new == texts and root.before.free and root.after.free and not root.before.leads:
        new = [_spread(texts[0], root.before), _spread(texts[1], root.after)]
    return None if new == texts else sides.both(f"{sides.address()} is saved in another layout", new[0], new[1])


def _spread(text: str, root: OutlineNode) -> str:
    """Puts a blank line above each member."""
    margins = ((child.start, splices.margin(text, child)) for child in root.children[1:])
    starts = [start - len(margin) for start, margin in margins if not margin.strip()]
    return "\n".join(text[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True))
