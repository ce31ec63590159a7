"""Writing children back into a container: indentation, white space and commas."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeVar

from evoundo.resources.files.formats.node import COMMENT, Frame, Node, meaning
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.merge.align import pick
from evoundo.resources.files.merge.siblings import Identity, Siblings

_INDENT = re.compile(r"\n([ \t]*+)(?![\r\n])")
_LATE_COMMA = re.compile(r"\A(\s*+),[ \t]*+")
_LAST_LINE = re.compile(r"\r?\n[ \t]*+\Z")

Key = TypeVar("Key")


class Child(NamedTuple):
    """`space` and `indent` are None unless it has stood at such a spot of this container before."""

    node: Node
    space: str | None = None
    indent: str | None = None


def style(node: Node) -> tuple[bool, bool, str] | None:
    """What a reformat changes about a container, whatever it holds. An empty one has no style."""
    entry = _first_entry(node)
    if not entry or not node.frame:
        return None
    spread = not node.frame.flow or "\n" in node.children[0].space
    return node.frame.flow, spread, entry.indent.removeprefix(node.indent) if spread else ""


def reindented(text: str, old: str, new: str, *, scale: bool = False) -> str:
    """The lines after the first, moved from one indentation to another. `scale` also widens the steps between them."""
    if old == new:
        return text
    if scale and old and new:
        return _INDENT.sub(lambda found: "\n" + new[0] * (len(found[1]) * len(new) // len(old)), text)
    return _INDENT.sub(lambda found: "\n" + new + found[1][len(old) :], text)


def placed(shell: Node, siblings: Siblings, merged: Mapping[Identity, Node]) -> list[Child]:
    """The merged children, each with the white space that it has in the versions that are written like `shell`."""
    order = list(merged)
    ranks = [node.rank for node in merged.values() if node.group != COMMENT]
    if ranks != sorted(ranks):
        order.sort(key=lambda identity: merged[identity].rank)
    own = style(shell)
    scale = bool(shell.frame and shell.frame.flow)
    spaces = [
        {
            (above, identity): reindented(child.space, container.indent, shell.indent, scale=scale)
            for above, identity, child in zip([None, *ids], ids, container.children, strict=False)
        }
        if style(container) in (own, None)
        else {}
        for container, ids in zip(siblings.containers, siblings.ids, strict=True)
    ]
    before = [{identity: space for (above, identity), space in side.items() if above is not None} for side in spaces]
    for upper, later, lower in _parted(order, siblings) if shell.verbatim else ():
        # Blank lines that return between two statements stand above what later work put there.
        was, wanted = before[0].get(lower), spaces[1].get((upper, lower))
        is_plain = was == before[2].get(later) == before[2].get(lower)
        if was and wanted and is_plain and 0 < was.count("\n") < wanted.count("\n"):
            spaces[2][upper, later] = wanted
    # The blank line above a table says nothing of a key in its place, nor the other way round.
    kinds = {
        identity: 0 if shell.verbatim else next(filter(None, versions)).rank
        for identity, versions in siblings.versions.items()
    }
    behind = [{(above, kinds[identity]): space for (above, identity), space in side.items()} for side in spaces]
    home = 2 if shell is siblings.containers[2] else 1
    children = []
    for above, identity in zip([None, *order], order, strict=False):
        # White space lies between two children. If these never met, it comes with the one that is new here.
        space = _picked(spaces, (above, identity)) if above is not None else None
        if space is None and above is not None and kinds[identity]:  # a table keeps what sets it off
            space = _picked(before, identity)
        if space is None and (above is None or (isinstance(identity, int) and not isinstance(above, int))):
            space = _picked(behind, (above, kinds[identity]))
        if space is None and above is not None:
            space = _picked(before, identity)
        at_home = siblings.versions[identity][home]
        children.append(Child(merged[identity], space, at_home.indent if at_home else None))
    return _at_one_margin(children, siblings.containers) if shell.verbatim else children


def _parted(order: Sequence[Identity], siblings: Siblings) -> Iterator[tuple[Identity, Identity, Identity]]:
    """Each two children between which later work put its own, with the first of those in the middle."""
    older = [at for at, each in enumerate(order) if any(siblings.versions[each][:2])]
    return ((order[at], order[at + 1], order[to]) for at, to in pairwise(older) if to > at + 1)


def _at_one_margin(children: list[Child], containers: Sequence[Node]) -> list[Child]:
    """Where one side has indented a block of code anew, the lines of the other side follow."""
    spaces = [entry.space for entry in map(_first_entry, containers) if entry and "\n" in entry.space]
    margins = [space.rpartition("\n")[2] for space in spaces]
    if len(margins) < len(containers) or len(set(margins)) == 1:
        return children

    def moved(space: str) -> str:
        above, newline, margin = space.rpartition("\n")
        return above + newline + pick(*margins) if newline and margin in margins else space

    return [child._replace(space=moved(child.space or child.node.space)) for child in children]


def _picked(sides: Sequence[Mapping[Key, str]], key: Key) -> str | None:
    base, target, current = (side.get(key) for side in sides)
    return target if current is None else current if target is None else pick(base, target, current)


def filled(shell: Node, frame: Frame, children: Sequence[Child], reader: FormatReader) -> Node:
    """`shell` around these children. Its own children show how a new one is written."""
    usual = (_first_entry(shell) or shell).indent
    nodes = [_fitted(node, frame, usual if indent is None else indent, reader) for node, _, indent in children]
    entries = [index for index, node in enumerate(nodes) if node.group != COMMENT]
    newline = "\r\n" if "\r\n" in shell.body[:2000] else "\n"
    spaces: list[str] = []
    commented = _ends_in_comment(frame.open)
    for index, (node, child) in enumerate(zip(nodes, children, strict=True)):
        space = _usual_space(shell, frame, node, index) if child.space is None else child.space
        shares_a_line = node.group == COMMENT and child.space is not None  # as in `/* a */ // b`
        if frame.between:
            space = frame.between if index else ""
        elif "\n" not in space and not frame.joined and (commented or (index and not frame.flow and not shares_a_line)):
            space = newline + node.indent
        spaces.append(space)
        commented = _ends_in_comment(node.body if node.group == COMMENT else node.tail)
    spaces.append((newline + shell.indent) * (commented and frame.flow and "\n" not in frame.close) + frame.close)
    commas, (*spaces, close) = _commas(frame, entries, spaces)
    parts = [
        space + node.text + (node.gap + ",") * (index in commas) + node.tail
        for index, (space, node) in enumerate(zip(spaces, nodes, strict=True))
    ]
    body = "".join([frame.empty, *parts] if not entries and frame.empty else [frame.open, *parts, close])
    value = shell.head + body if shell.verbatim else meaning(frame, nodes)
    return replace(shell, body=body, value=value, frame=frame, children=nodes)


def whole_text(root: Node) -> str:
    """The text of a file whose last entry may have gone, or whose first may have come."""
    text = root.text if root.verbatim or root.text.strip() else ""
    return text if not text or text.endswith("\n") else text + "\n"


def _commas(frame: Frame, entries: list[int], spaces: list[str]) -> tuple[set[int], list[str]]:
    """The entries that take a comma, and the spaces without those that part nothing. A space may bring its own."""
    if not frame.flow:
        return set(), spaces
    fitted = [_LATE_COMMA.sub(r"\1", space) if "," in space else space for space in spaces]
    stops = entries[1:] + [len(spaces) - 1] * (frame.trailing or (frame.lone_comma and len(entries) == 1))
    commas = set()
    for entry, stop in zip(entries, stops, strict=False):
        if late := next((index for index in range(entry + 1, stop + 1) if fitted[index] != spaces[index]), None):
            fitted[late] = spaces[late]
        else:
            commas.add(entry)
    return commas, fitted


def _first_entry(container: Node) -> Node | None:
    return next((child for child in container.children if child.group != COMMENT), None)


def _fitted(node: Node, frame: Frame, indent: str, reader: FormatReader) -> Node:
    if node.flow != frame.flow and node.group != COMMENT:
        return replace(node, head="", body=reader.spell_entry(node, frame), indent=indent, flow=frame.flow, gap="")
    if node.indent == indent:
        return node
    return replace(node, body=reindented(node.body, node.indent, indent, scale=node.flow), indent=indent)


def _usual_space(shell: Node, frame: Frame, node: Node, index: int) -> str:
    if index == 0 or not shell.children:
        return (shell.children[0] if shell.children else node).space
    model = shell.children[-1]
    if line := _LAST_LINE.search(model.space):
        # Blank lines set functions, tables and paragraphs apart, and say nothing about a key.
        is_paragraph = node.verbatim and not (node.flow or node.group or model.group)
        return model.space if node.rank == 1 or (node.verbatim and node.key) or is_paragraph else line[0]
    if model is not shell.children[0]:
        return model.space
    return " " if frame.flow and not (model.head or shell.head).endswith('":') else ""


def _ends_in_comment(text: str) -> bool:
    last = text.rpartition("\n")[2].strip()
    return ("#" in last or "//" in last) and not last.endswith("*/")
