"""Data files as trees of their exact text, so that records can be renamed and moved and no other byte changes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from evoundo.resources.files.formats.markdown.reader import outline
from evoundo.resources.files.formats.node import COMMENT, Frame, Node, quote
from evoundo.resources.files.formats.table import FORMATS
from evoundo.resources.files.formats.text.reader import split_lines, unnumbered
from evoundo.stranding.carry.values import FRONT_MATTER, HEADING, Syntax, csv_rows

LINE, ROW, SECTION, FRONT = "line", "row", "section", "front matter"  # the groups of nodes that are made here

_ROW = re.compile(r'(\n*)((?:"[^"]*"|[^\n])+)')


def tree_of(text: str, syntax: Syntax) -> Node:
    """Raises Malformed."""
    if syntax == "text":
        return _text(text)
    if syntax == "csv":
        rows = [Node("", row, repr(csv_rows(row)), group=ROW, space=space) for space, row in _ROW.findall(text)]
        return _holding(Node("", text, text), rows, text[len(text.rstrip("\n")) :])
    return FORMATS[syntax].reader.read(text)


def _holding(node: Node, children: list[Node], close: str = "") -> Node:
    return replace(node, frame=Frame("list", close=close), children=children)


def _text(text: str) -> Node:
    """Front matter, lines, and sections that hold the same again."""
    front = FRONT_MATTER.match(text)
    top = [Node("", front[0], front[0], FRONT, group=FRONT)] if front else []
    lines = split_lines(text[front.end() + 1 :] if front else text)
    space = "\n" if front else ""
    if front and text[front.end()] == "\r":
        lines, space = split_lines(text[front.end() + 2 :]), "\r\n"
    open_sections: list[tuple[int, Node, list[Node]]] = [(0, Node("", "", ""), top)]

    def close_down_to(level: int) -> None:
        while open_sections[-1][0] >= level:
            _, section, children = open_sections.pop()
            body = "".join(child.space + child.text for child in children)
            value = unnumbered(section.head + body)
            open_sections[-1][2].append(_holding(replace(section, body=body, value=value), children))

    for line, depth in zip(lines, outline(lines), strict=True):
        if not line.strip():
            space += line + "\n"
            continue
        if depth <= 6 and HEADING.fullmatch(line.rstrip()):
            close_down_to(depth)
            open_sections.append((depth, Node(line, "", "", line.rstrip(), group=SECTION, space=space), []))
        else:
            open_sections[-1][2].append(Node("", line, unnumbered(line.rstrip()), group=LINE, space=space))
        space = "\n"
    close_down_to(1)
    return _holding(Node("", text, text), top, space)


def entries(node: Node | None) -> list[Node]:
    return [child for child in node.children if child.group != COMMENT] if node and node.frame else []


def with_children(node: Node, children: Sequence[Node]) -> Node:
    """The container written anew. Its `value` is out of date until it is read again."""
    frame = node.frame
    assert frame
    real = [child for child in children if child.group != COMMENT]
    parts = [frame.open]
    for child in children:
        has_comma = frame.flow and child.group != COMMENT and (child is not real[-1] or frame.trailing)
        parts += [child.space, child.text, child.gap + "," if has_comma else "", child.tail]
    body = "".join(parts) + frame.close
    if not real and frame.empty:
        body = frame.empty + frame.close
    elif not real and not frame.flow and node.head.endswith(":") and node.group != SECTION:
        body = " []" if frame.kind == "list" else " {}"
    return replace(node, body=body, frame=frame, children=children)


def spaced(children: Sequence[Node], like: Sequence[Node], spare: Sequence[Node]) -> list[Node]:
    """The first child has other space in front than the rest. `like` were the children, and `spare` show more."""
    if not children:
        return []
    first = (like or spare)[0]
    between = first.space if "\n" in first.space else " " if first.flow else "\n" + first.indent
    between = next((side[1].space for side in (like, spare if not first.indent else ()) if side[1:]), between)
    if first.flow and "\n" not in first.space and not like[1:]:
        between = " "
    rest = [
        one if "\n" in one.space or (one.space and "\n" not in between) else replace(one, space=between)
        for one in children[1:]
    ]
    return [replace(children[0], space=first.space), *rest]


def with_key(node: Node, key: str) -> Node:
    """Spelled as the present key is, if it can be."""
    assert node.key is not None
    is_plain = node.group == SECTION or re.fullmatch(r'[^"\\\n]+' if '"' in node.head else r"[\w.-]+", key)
    if is_plain and node.key in node.head:
        return replace(node, head=node.head.replace(node.key, key, 1), key=key)
    return replace(node, head=quote(key) + node.head[node.head.rindex(":") :], key=key)


def indented(text: str, margin: str, wanted: str) -> str:
    return text if margin == wanted else re.sub(rf"\n{margin}(?=.)", f"\n{wanted}", text)
