"""Drift that saves a JSON, YAML or TOML file in another layout, with the same values and comments."""

from __future__ import annotations

import json

from evoundo.model.draw import Draw
from evoundo.model.drift import Edit
from evoundo.resources.files.oracle.drift import splices
from evoundo.resources.files.oracle.drift.matching import Matched
from evoundo.resources.files.oracle.drift.sides import Sides, line_end
from evoundo.resources.files.oracle.encoding import format_of
from evoundo.resources.files.oracle.outlines.node import Node
from evoundo.resources.files.oracle.values import unique


def reformat(sides: Sides, root: Matched, draw: Draw) -> Edit | None:
    texts = [sides.before.text, sides.after.text]
    new = _saved_by_a_program(format_of(sides.path), texts, draw)
    if new == texts and root.before.free and root.after.free and not root.before.leads:
        new = [_spread(texts[0], root.before), _spread(texts[1], root.after)]
    return None if new == texts else sides.both(f"{sides.address()} is saved in another layout", new[0], new[1])


def _saved_by_a_program(form: str, texts: list[str], draw: Draw) -> list[str]:
    """The texts as they are, where a program would drop their comments."""
    if form == "json" and all(map(is_strict_json, texts)):
        indent, ordered = draw.pick([4, None, "\t", 2]), bool(draw.number(0, 1))
        return [json.dumps(json.loads(text), indent=indent, sort_keys=ordered, ensure_ascii=False) for text in texts]
    if form == "yaml" and not any("#" in text for text in texts):
        from evoundo.resources.files.oracle.outlines.yaml import reemitted

        width = draw.pick([4, 2, 3])
        return [reemitted(text, width) for text in texts]
    return texts


def is_strict_json(text: str) -> bool:
    try:
        json.dumps(json.loads(text, object_pairs_hook=unique))  # a repeated key cannot be written back
    except (ValueError, TypeError):
        return False
    return True


def _spread(text: str, root: Node) -> str:
    """Puts a blank line above each member."""
    margins = ((child.start, splices.margin(text, child)) for child in root.children[1:])
    starts = [start - len(margin) for start, margin in margins if not margin.strip()]
    return line_end(text).join(text[start:end] for start, end in zip([0, *starts], [*starts, None], strict=True))
