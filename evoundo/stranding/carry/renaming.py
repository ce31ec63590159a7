"""Gives keys, columns and headings their old names, in the text of a file."""

from __future__ import annotations

import re
from dataclasses import replace

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.formats.table import FORMATS
from evoundo.stranding.carry.combining import Combination
from evoundo.stranding.carry.trees import FRONT, ROW, SECTION, entries, spaced, tree_of, with_children, with_key
from evoundo.stranding.carry.values import FRONT_MATTER, Renames, delimiter_of, name_of

_KEY = re.compile(r'"([^"]*)"(\s*:)?')


def with_old_names(node: Node, base: Node | None, renames: Renames, combination: Combination, depth: int = 1) -> Node:
    """Where the old name stands beside the new one, it gets what the new one has gained since `base`."""
    if node.group == FRONT and (front := FRONT_MATTER.match(node.body + "\n")):
        inner = with_old_names(tree_of(front[1], "yaml"), None, renames, Combination("yaml")).body
        return replace(node, body=node.body[: front.start(1)] + inner + node.body[front.end(1) :])
    if not any(name in node.body or "\\" in node.body for _, name in renames):
        return node
    if (
        combination.syntax.startswith("json")
        and node.key is None
        and node.label
        and (body := _flat_record(node.body, renames, depth))
    ):
        return replace(node, body=body, frame=None, children=())
    if not (node.frame and node.children):
        return node
    if node.children[0].group == ROW:
        return with_children(node, [_header(node.children[0], renames), *node.children[1:]])
    earlier = {one.key: one for one in entries(base) if one.key is not None or one.label == ""}

    def inside(child: Node, base: Node | None) -> Node:
        return with_old_names(child, base, renames, combination, depth + (_has_name(child) and child.group != SECTION))

    children = [inside(child, earlier.get(child.key)) for child in node.children]
    for child in [one for one in children if _has_name(one) and name_of(one.key, depth) in renames]:
        old = renames[name_of(child.key, depth)]
        twins = [one for one in children if one.key == old]
        at = children.index(child)
        if len(twins) != 1 or sum(one.key == child.key for one in node.children) > 1:
            children[at] = with_key(child, old)
            continue
        then = _read_again(inside(earlier[child.key], None), combination) if child.key in earlier else None
        home, later = (_read_again(one, combination) for one in (twins[0], child))
        children[children.index(twins[0])] = combination.combined(home, then, later)
        del children[at]
    return with_children(node, spaced(children, node.children, ()) if len(children) < len(node.children) else children)


def _flat_record(body: str, renames: Renames, depth: int) -> str | None:
    """Most records need not be taken apart, which is ten times slower. None for one that does."""
    if not (body.startswith("{") and body.endswith("}")) or body.count("{") > 1 or "\\" in body:
        return None
    if any(f'"{old}"' in body or not old.isidentifier() or f'"{new}"' not in body for (_, new), old in renames.items()):
        return None
    return _KEY.sub(lambda key: f'"{renames.get((depth, key[1]), key[1])}"{key[2]}' if key[2] else key[0], body)


def _has_name(node: Node) -> bool:
    return node.key is not None and node.label != "" and node.group not in (FRONT, COMMENT)


def _read_again(node: Node, combination: Combination) -> Node:
    """Records are compared by their values, which a rename inside them has changed."""
    if not node.frame or combination.syntax == "text":
        return node
    reader = FORMATS["yaml" if combination.syntax == "yaml" else "json"].reader

    def value(one: Node) -> str:
        return reader.read(f"{one.indent}{one.text}\n").value if one.key is None and one.group != COMMENT else one.value

    return replace(node, children=[replace(one, value=value(one)) for one in node.children])


def _header(header: Node, renames: Renames) -> Node:
    def cell(found: re.Match[str]) -> str:
        name = found[0].strip('"\r')
        return found[0].replace(name, renames.get((1, name), name))

    return replace(header, body=re.sub(rf'"[^"]*"|[^{re.escape(delimiter_of(header.body))}]+', cell, header.body))
