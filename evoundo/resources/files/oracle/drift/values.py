"""The other values that a member of a structured file may hold."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

from evoundo.model.draw import Draw
from evoundo.resources.files.oracle.drift import splices
from evoundo.resources.files.oracle.drift.splices import Splice
from evoundo.resources.files.oracle.outline import OutlineNode

MAX_SCALARS = 48
_PATH = re.compile(r"""["']?[\w./~-]*(?:/|\.[a-z]\w{0,5})["']?""")


def names_a_file(node: OutlineNode) -> bool:
    """An undo may read such a setting, and no real harness changes it without moving the file."""
    return any(scalar.kind == "text" and _PATH.fullmatch(scalar.raw) for scalar in islice(node.scalars(), MAX_SCALARS))


def other_values(node: OutlineNode, draw: Draw) -> list[Splice]:
    """All of them, so that none is left to chance. An item keeps its name, or a command would no longer find it."""
    scalars = list(islice(node.scalars(), MAX_SCALARS))
    name = next((s for s in scalars if s.kind == "text"), None) if node.key is None and len(scalars) > 1 else None
    return [splices.other_value(scalar, draw) for scalar in scalars if scalar is not name]


def emptied(node: OutlineNode, draw: Draw) -> list[Splice]:
    return [(node.value_start, node.end, splices.empty_value(node))]


def maps_down_from(node: OutlineNode) -> Iterator[OutlineNode]:
    """The maps that a command may have made only on its way to a key."""
    if node.kind == "map" and node.children and not node.raw:
        yield node
        yield from maps_down_from(node.children[0])


def other_keys(node: OutlineNode, draw: Draw) -> list[Splice]:
    return [(*child.key_span, draw.word()) for child in node.children[:MAX_SCALARS] if child.key_span]
