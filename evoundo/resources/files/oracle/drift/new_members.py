"""Makes up a key, item or function in the shape of its siblings, so that code that reads them can read it too."""

from __future__ import annotations

from evoundo.model.draw import Draw
from evoundo.resources.files.oracle.drift import splices
from evoundo.resources.files.oracle.drift.matching import Matched
from evoundo.resources.files.oracle.drift.sides import Sides
from evoundo.resources.files.oracle.drift.splices import Member
from evoundo.resources.files.oracle.format import Dialect
from evoundo.resources.files.oracle.outline import OutlineNode

_MAX_COPY = 600  # a longer sibling is no model for a new member
_MAX_COMPARED = 200


def new_member(
    sides: Sides, dialect: Dialect, matched: Matched, neighbours: list[OutlineNode], value: str | None, draw: Draw
) -> list[Member] | None:
    """As each side would write it. `value` is the text of the value that a new key must have."""
    is_list, table = matched.before.kind == "list", any(node.table for node in neighbours)
    spacing = max((node.spacing for node in neighbours), default=0)
    if spacing and not table and value is None:
        # If the mutation indented the block anew, a second line would have no one right margin after the undo.
        margins = {
            splices.margin(side.text, node) for side, node in zip((sides.before, sides.after), neighbours, strict=False)
        }
        between = " " if len(margins) > 1 else "\n    "
        return [Member(f"def {draw.word()}(*args):{between}return None", spacing)] * 2
    spacing *= bool(matched.before.children and matched.after.children)  # or only one world would get the blank lines
    if value is None and (copy := _copy_of_a_sibling(sides, matched, table, draw)):
        return [Member(copy, spacing)] * 2
    key, value = draw.word(), value or f'"{draw.word()}"'
    if table:
        return None if is_list else [Member(f"[{key}]\n{dialect.pair.format(key, value)}", spacing)] * 2
    if is_list:
        return [Member(value if parent.commas else dialect.dash + value) for parent in (matched.before, matched.after)]
    parents = matched.before, matched.after
    forms = (dialect.inline_pair if parent.commas else parent.pair or dialect.pair for parent in parents)
    return [Member(form.format(key, value)) for form in forms]


def _copy_of_a_sibling(sides: Sides, matched: Matched, table: bool, draw: Draw) -> str | None:
    """The smallest one, under a new key and with new values, so that the two cannot be taken for each other."""
    models = [(sides.before.text, matched.before.children[old]) for old in matched.matches]
    if matched.before.kind == "list":
        models += [(sides.before.text, matched.before.children[old]) for old in matched.deleted]
        models += [(sides.after.text, matched.after.children[new]) for new in matched.created]
    models = [(text, node) for text, node in models if node.table == table and node.free and node.kind != "opaque"]
    if not models or matched.before.commas != matched.after.commas:
        return None
    text, model = min(models, key=lambda pair: (pair[1].nests, pair[1].end - pair[1].start))
    if model.end - model.start > _MAX_COPY:
        return None
    parts = [splices.other_value(scalar, draw) for scalar in model.scalars()]
    if model.key is not None:
        return splices.lifted(text, model, [*parts, (*model.key_span, draw.word())]) if model.key_span else None
    # One that is in the list already, such as the opposite of a boolean, would be taken for that item.
    copy = splices.lifted(text, model, parts)
    lists = (sides.before.text, matched.before), (sides.after.text, matched.after)
    taken = any(copy == splices.lifted(source, item) for source, of in lists for item in of.children[:_MAX_COMPARED])
    return None if taken else copy
