"""Comments that are no node and no tail, and so can only come or go with the key or the value that they stand in."""

from __future__ import annotations

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.merge.effects import divisible
from evoundo.resources.files.merge.moved_nodes import comments


def loses_an_edit(base: Node, target: Node, current: Node, merged: Node) -> bool:
    """Whether a merged entry lacks what one side did to such a comment, or to any in a value that is replaced whole."""
    later = {current.aside} - {base.aside}
    if not (divisible(base, target) and divisible(base, current)):
        later = set(comments(current) - comments(base)) - {current.tail.strip()}
    if any(line.strip() not in merged.text for comment in later for line in comment.split("\n")):
        return True
    if target.aside == base.aside or target.aside == current.aside:
        return False
    return any((line in merged.text) != bool(target.aside) for line in (target.aside or base.aside).split("\n"))
