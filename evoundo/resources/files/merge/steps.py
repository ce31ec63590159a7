"""Running the steps of a plan on the tree of one file."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from evoundo.model.errors import InputError
from evoundo.resources.files.formats.json import reader as json_reader
from evoundo.resources.files.formats.node import COMMENT, Node, names_in, segment
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.merge.effects import divisible
from evoundo.resources.files.merge.layout import Child, filled, placed
from evoundo.resources.files.merge.order import interleaved
from evoundo.resources.files.merge.siblings import Identity, Siblings

_LINE = re.compile(r"L\d+")  # a line may be named without the headings above it


def find(root: Node, place: str) -> list[Node]:
    """The nodes from the root down to the innermost one at a place; none if nothing stands there."""
    return max(_trails([root], "", place), key=len, default=[])


def restored(old: Node, new: Node, wanted: Callable[[str], bool], reader: FormatReader, place: str = "") -> Node:
    """`new`, with what `old` has, or lacks, at the wanted places."""
    if old.text == new.text or not divisible(old, new):
        return new
    siblings = Siblings(new, old, new)
    chosen: dict[Identity, Node | None] = {}
    taken = set()
    for identity, versions in siblings.versions.items():
        now, then, _ = versions
        renamed = now and then and now.key != then.key and wanted(place + (then.label or ""))
        if renamed or (versions.label and wanted(place + versions.label)):
            chosen[identity] = then
            taken.add(identity)
        else:
            chosen[identity] = restored(then, now, wanted, reader, place + versions.label) if now and then else now
    if not taken and all(chosen[index] is child for index, child in enumerate(new.children)):
        return new
    if not any(chosen.values()) and not old.children:
        return old
    # Only what is restored goes back to its old position.
    order = interleaved(
        [identity for identity in siblings.ids[0] if identity not in taken], siblings.ids[1], (), first=True
    )
    shell = new if new.children else old
    assert shell.frame
    kept = {identity: node for identity in order if (node := chosen[identity])}
    return filled(shell, shell.frame, placed(shell, siblings, kept), reader)


def removed(root: Node, place: str, reader: FormatReader) -> Node:
    trail = find(root, place)
    return _rewritten(trail, None, reader) if trail[1:] else root


def assigned(root: Node, place: str, value: object, reader: FormatReader) -> Node:
    """`value` is data, or for code and prose the whole text of the place."""
    if not (trail := find(root, place)):
        return _added(root, place, value, reader)
    if not trail[-1].verbatim:
        body = reader.spell(_node(value))
        return _rewritten(trail, replace(trail[-1], body=body, frame=None, children=()), reader)
    if not isinstance(value, str):
        raise InputError(f"The place {place} holds text, so its value must be a string.")
    return _rewritten(trail, replace(trail[-1], head="", body=value.removesuffix("\n")), reader)


def with_children(parent: Node, new: Mapping[Node, Node | None], reader: FormatReader) -> Node:
    """With some of its children replaced, or taken out."""
    children = [Child(node, child.space, child.indent) for child in parent.children if (node := new.get(child, child))]
    if children:
        children[0] = children[0]._replace(space=parent.children[0].space)
    assert parent.frame
    return filled(parent, parent.frame, children, reader)


def _added(root: Node, place: str, value: object, reader: FormatReader) -> Node:
    outer, _, name = place.rpartition("/")
    trail = find(root, outer)
    if not place.startswith("/") or not trail or trail[-1].verbatim or not (frame := trail[-1].frame):
        raise InputError(f"Nothing at {outer or place} can hold a value.", "Set the place above it instead.")
    key = names_in(place)[-1] if frame.kind == "map" else None
    # Marked as written in the other style, the entry is spelled afresh for its container.
    entry = replace(_node(value), key=key, label=segment(key or ""), flow=not frame.flow, space="\n" * (not frame.flow))
    children = [Child(child, child.space, child.indent) for child in trail[-1].children]
    keys = sum(child.node.rank == 0 for child in children)
    position = min(int(name), keys) if key is None and name.isdecimal() else keys
    if position == 0 and children:
        children[0] = Child(children[0].node)
    children.insert(position, Child(entry))
    return _rewritten(trail, filled(trail[-1], frame, children, reader), reader)


def _node(value: object) -> Node:
    return json_reader.READER.read(json.dumps(value, ensure_ascii=False)).children[0]


def _trails(trail: list[Node], at: str, place: str) -> Iterator[list[Node]]:
    is_line = _LINE.fullmatch(place)
    if at == place or (is_line and at.endswith(f"/{place}")):
        yield trail
    for child in trail[-1].children:
        if child.label is not None and child.group != COMMENT and (is_line or place.startswith(at + child.label)):
            yield from _trails([*trail, child], at + child.label, place)


def _rewritten(trail: list[Node], new: Node | None, reader: FormatReader) -> Node:
    """The root, with the last node of a trail replaced or taken out."""
    for parent, old in zip(trail[-2::-1], trail[:0:-1], strict=True):
        new = with_children(parent, {old: new}, reader)
    assert new
    return new
