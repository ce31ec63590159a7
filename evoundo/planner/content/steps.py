"""Carrying out the steps of a plan inside one file."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import replace

from evoundo.formats import JSON, Format
from evoundo.formats.node import COMMENT, Node, segment
from evoundo.model.errors import InputError
from evoundo.planner.content.clash import Mode
from evoundo.planner.content.effects import divisible
from evoundo.planner.content.layout import Child, filled
from evoundo.planner.content.siblings import Siblings, assemble


def find(root: Node, place: str) -> Node | None:
    """The innermost node at a place."""
    found = None
    for at, node in _path(root, "", place):
        if at == place and node.label is not None and node.group != COMMENT:
            found = node
    return found


def restored(old: Node, new: Node, wanted: Callable[[str], bool], format: Format, place: str = "") -> Node:
    """`new`, with what `old` has, or lacks, at the wanted places."""
    if old.text == new.text or not divisible(old, new):
        return new
    siblings = Siblings(new.children, old.children, new.children)
    merged: dict[object, Node] = {}
    moved = False
    for identity, (now, then, _) in siblings.versions.items():
        places = [place + node.label for node in (now, then) if node and node.label]
        if any(map(wanted, places[:1] if now and then and now.key == then.key else places)):
            node, moved = then, True
        elif now and then:
            node = restored(then, now, wanted, format, place + (now.label or ""))
        else:
            node = now
        if node:
            merged[identity] = node
    if not moved and all(merged[index] is child for index, child in enumerate(new.children)):
        return new
    if not merged and not old.children:
        return old
    order = siblings.order(Mode())[0]
    if not moved:
        order = siblings.ids[0]
    shell = new if new.children else old
    assert shell.frame
    return assemble(shell, shell.frame, (new, old, new), siblings, order, merged, format)


def removed(root: Node, place: str, format: Format) -> Node:
    node = find(root, place)
    return _rewritten(root, "", place, {node: None}, format) if node else root


def assigned(root: Node, place: str, value: object, format: Format) -> Node:
    if node := find(root, place):
        if not node.verbatim:
            fresh = _node(value)
            new = replace(node, body=format.spell(fresh), value=fresh.value, frame=None, children=(), expand=None)
        elif isinstance(value, str):
            new = replace(node, head="", body=value.removesuffix("\n"), frame=None, children=())
        else:
            raise InputError(f"{place} is text, so its value must be a string.")
        return _rewritten(root, "", place, {node: new}, format)
    outer, _, name = place.rpartition("/")
    parent = find(root, outer) if outer else find(root, "") or root
    if not parent or not parent.opened().frame or parent.verbatim or not place.startswith("/"):
        raise InputError(f"There is nothing at {outer or place} to hold the value.", "Set the whole of it instead.")
    assert parent.frame
    key = name.replace("~1", "/").replace("~0", "~") if parent.frame.kind == "map" else None
    entry = replace(_node(value), key=key, label=segment(key or ""), flow=not parent.frame.flow)
    children = [Child(child, child.space, child.indent) for child in parent.children]
    children.insert(
        sum(child.rank == 0 for child in parent.children),
        Child(entry, None if children else "" if parent.frame.flow else "\n"),
    )
    grown = filled(parent, parent.frame, children, format)
    return grown if parent is root else _rewritten(root, "", outer, {parent: grown}, format)


def _node(value: object) -> Node:
    return JSON.read(json.dumps(value, ensure_ascii=False)).children[0]


def _path(node: Node, at: str, place: str) -> list[tuple[str, Node]]:
    """The nodes whose place leads to `place`."""
    found = [(at, node)]
    for child in node.opened().children:
        if child.label is not None and place.startswith(at + child.label):
            found += _path(child, at + child.label, place)
    return found


def _rewritten(node: Node, at: str, place: str, changed: Mapping[Node, Node | None], format: Format) -> Node:
    children = []
    for child in node.children:
        new = changed.get(child, child)
        if new is child and child.label is not None and place.startswith(at + child.label):
            new = _rewritten(child, at + child.label, place, changed, format)
        if new:
            first = not children
            children.append(Child(new, child.space if first == (child is node.children[0]) else None, child.indent))
    if not node.frame or [child.node for child in children] == list(node.children):
        return node
    return filled(node, node.frame, children, format)
