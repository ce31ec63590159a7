"""Writing merged children back into a container: indentation, white space and commas."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from evoundo.formats import Format
from evoundo.formats.node import COMMENT, Frame, Node, meaning

_INDENT = re.compile(r"\n([ \t]*+)(?=[^\r\n])")


class Child(NamedTuple):
    """A merged child. `space` and `indent` are None unless it has stood at such a spot of this container before."""

    node: Node
    space: str | None = None
    indent: str | None = None


def style(node: Node) -> tuple[object, ...] | None:
    """What a reformat changes about a container, whatever it holds."""
    entry = next((child for child in node.children if child.group != COMMENT), None)
    if not entry or not node.frame:
        return None
    broken = "\n" in node.children[0].space and node.frame.flow
    return node.frame.flow, broken, entry.indent.removeprefix(node.indent) if broken or not node.frame.flow else ""


def reindented(text: str, old: str, new: str, *, scale: bool = False) -> str:
    """Lines after the first, moved from one indentation to another. `scale` also widens the steps between them."""
    if old == new:
        return text
    if scale and old and new:
        return _INDENT.sub(lambda found: "\n" + new[0] * (len(found[1]) * len(new) // len(old)), text)
    return _INDENT.sub(lambda found: "\n" + new + found[1][len(old) :], text)


def filled(shell: Node, frame: Frame, children: Sequence[Child], format: Format) -> Node:
    """`shell` around these children. Its own children show where a newcomer goes."""
    usual = next((child for child in shell.children if child.group != COMMENT), None)
    indent = usual.indent if usual else shell.indent
    nodes = [_fitted(child.node, frame, indent if child.indent is None else child.indent, format) for child in children]
    entries = [index for index, node in enumerate(nodes) if node.group != COMMENT]
    line = "\r\n" if "\r\n" in shell.body[:2000] else "\n"
    parts = [frame.open]
    commented = _ends_in_comment(frame.open)
    for index, (node, child) in enumerate(zip(nodes, children, strict=True)):
        space = _space(shell, child, index, frame)
        if "\n" not in space and not frame.joined and (commented or (index and not frame.flow)):
            space = line + node.indent
        comma = frame.flow and node.group != COMMENT and (index != entries[-1] or frame.trailing)
        gap = node.gap if comma or node.gap.strip() else ""
        parts += [space, node.head, node.body, gap, "," * comma, node.tail]
        commented = _ends_in_comment(node.body if node.group == COMMENT else node.tail)
    if commented and frame.flow and "\n" not in frame.close:
        parts.append(line + shell.indent)
    body = "".join([*parts, frame.close])
    if not entries and frame.empty:
        body = frame.empty + "".join(parts[1:])
    value = shell.head + body if shell.verbatim else meaning(frame, nodes)
    return replace(shell, body=body, value=value, frame=frame, children=nodes)


def _fitted(node: Node, frame: Frame, indent: str, format: Format) -> Node:
    if node.flow != frame.flow and node.group != COMMENT:
        return replace(node, head="", body=format.spell_entry(node, frame), indent=indent, flow=frame.flow, gap="")
    if node.indent == indent:
        return node
    return replace(node, body=reindented(node.body, node.indent, indent, scale=node.flow), indent=indent)


def _space(shell: Node, child: Child, index: int, frame: Frame) -> str:
    if child.space is not None:
        return child.space
    if not shell.children:
        return child.node.space
    if index == 0 or len(shell.children) > 1:
        space = shell.children[0 if index == 0 else -1].space
        return space if index == 0 or "\n" not in space else space[space.rfind("\n") - ("\r" in space) :]
    only = shell.children[0]
    if "\n" in only.space:
        return only.space[only.space.rfind("\n") - ("\r" in only.space) :]
    return " " if frame.flow and not only.head.endswith('":') else ""


def _ends_in_comment(text: str) -> bool:
    last = text.rpartition("\n")[2].strip()
    return ("#" in last or "//" in last) and not last.endswith("*/")
