"""The tables and arrays of TOML that have no node, since only their members name them: `[a.b]`, `[[a]]`, `a.b = 1`."""

from __future__ import annotations

from collections.abc import Iterator

from evoundo.model.state import parents
from evoundo.resources.files.formats.node import COMMENT, Node, names_in
from evoundo.resources.files.merge.align import common
from evoundo.resources.files.merge.conflict import Mode
from evoundo.resources.files.merge.order import merged_order
from evoundo.resources.files.merge.siblings import Identity, Siblings


def renamed(old: Node, new: Node) -> set[str]:
    """Those of a container that are gone from its new version, if a table came that one of them may have become."""
    gone = implied(old) - implied(new) - {child.label for child in new.children}
    return gone if gone and set(_tables(new, ())) - set(_tables(old, ())) else set()


def members(container: Node, tables: set[str]) -> list[int]:
    """The indices of the children that belong to one of these tables."""
    children = enumerate(container.children if tables else ())
    return [index for index, child in children if tables.intersection(parents(child.label or ""))]


def with_arrays_in_order(order: list[Identity], siblings: Siblings, mode: Mode) -> tuple[list[Identity], bool]:
    """The order of tables has no meaning, but that of each array's items has. Also whether one of those is disputed."""
    groups = {identity: next(filter(None, versions)).group for identity, versions in siblings.versions.items()}
    order, disputed = list(order), False
    for array in sorted({group for group in groups.values() if group.startswith("/")}):
        base, target, current, found = (
            [item for item in ids if groups[item] == array] for ids in (*siblings.ids, order)
        )
        wanted, both_moved = merged_order(base, target, current, mode)
        kept = [item for item in current if isinstance(item, int)]
        # An array that goes may return under its old name, and would then lose the order that later work gave it.
        disputed |= both_moved or (not target and kept != sorted(kept))
        standing = [item for item in found if siblings.versions[item].current]
        if found == wanted or not (fixed := {standing[index] for index, _ in common(standing, wanted)}):
            continue
        for above, item in zip([None, *wanted], wanted, strict=False):
            if item not in fixed:
                order.remove(item)
                at = (
                    next(i for i, each in enumerate(order) if each in fixed)
                    if above is None
                    else order.index(above) + 1
                )
                while above is None and at and groups[order[at - 1]] == COMMENT:  # it stays with the item below it
                    at -= 1
                order.insert(at, item)
    return order, disputed


def implied(container: Node) -> set[str]:
    return {outer for child in container.children if not child.verbatim for outer in parents(child.label or "")}


def _tables(container: Node, names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The names of all tables and arrays in it, however they are spelled. The items of an array share its name."""
    for child in container.children:
        inner = (*names, *(name for name in names_in(child.label or "") if not name.isdecimal()))
        yield from (inner[:length] for length in range(len(names) + 1, len(inner) + bool(child.frame)))
        yield from _tables(child, inner)
