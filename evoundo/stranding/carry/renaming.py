"""Gives keys, columns and headings their old names, in the text of a file."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from dataclasses import replace

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.formats.table import FORMATS
from evoundo.stranding.carry.combining import Combination
from evoundo.stranding.carry.trees import FRONT, ROW, SECTION, entries, spaced, tree_of, with_children, with_key
from evoundo.stranding.carry.values import FRONT_MATTER, Renames, delimiter_of, name_of

_JSON_TOKEN = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|[{}]|//[^\n]*|/\*.*?\*/', re.DOTALL)


def with_old_names(node: Node, base: Node | None, renames: Renames, combination: Combination, depth: int = 1) -> Node:
    """Where the old name stands beside the new one, it gets what the new one has gained since `base`."""
    if node.group == FRONT and (front := FRONT_MATTER.match(node.body + "\n")):
        inner = with_old_names(tree_of(front[1], "yaml"), None, renames, Combination("yaml")).body
        return replace(node, body=node.body[: front.start(1)] + inner + node.body[front.end(1) :])
    is_item = combination.syntax.startswith("json") and node.key is None and node.label
    if is_item and (body := with_old_keys(node.body, renames, depth)):
        return node if body == node.body else replace(node, body=body, frame=None, children=())
    if not (node.frame and node.children):
        return node
    if node.children[0].group == ROW:
        return with_children(node, [_header(node.children[0], renames), *node.children[1:]])
    earlier = {one.key: one for one in entries(base) if one.key is not None or one.label == ""}

    def inside(child: Node, base: Node | None) -> Node:
        return with_old_names(child, base, renames, combination, depth + (_has_name(child) and child.group != SECTION))

    children = [inside(child, earlier.get(child.key)) for child in node.children]
    at_key, joined = defaultdict(list), set()
    for at, child in enumerate(children):
        at_key[child.key].append(at)
    for at, child in enumerate(children):
        if not (_has_name(child) and (old := renames.get(name_of(child.key, depth)))):
            continue
        if len(at_key[old]) != 1 or len(at_key[child.key]) > 1:
            children[at] = with_key(child, old)
            continue
        then = _read_again(inside(earlier[child.key], None), combination) if child.key in earlier else None
        home, later = (_read_again(one, combination) for one in (children[at_key[old][0]], child))
        children[at_key[old][0]] = combination.combined(home, then, later)
        joined.add(at)
    children = [child for at, child in enumerate(children) if at not in joined]
    return with_children(node, spaced(children, node.children, ()) if joined else children)


def with_old_keys(text: str, renames: Renames, depth: int = 1) -> str | None:
    """For JSON, and ten times faster than a tree. None if a map would have one key twice."""
    maps: list[set[str]] = []
    parts, done = [], 0
    for token in _JSON_TOKEN.finditer(text):
        if token[2]:
            name = json.loads(token[1]) if "\\" in token[1] else token[1][1:-1]
            if old := renames.get((depth + len(maps) - 1, name)):
                parts += [text[done : token.start()], json.dumps(old, ensure_ascii=False)]
                done = token.end(1)
            if (old or name) in maps[-1]:
                return None
            maps[-1].add(old or name)
        elif token[0] == "{":
            maps.append(set())
        elif token[0] == "}":
            maps.pop()
    return "".join(parts) + text[done:]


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
