"""Puts a member into an outlined text, or takes one out, leaving all other text as it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from evoundo.verify.drift.draw import Draw
from evoundo.verify.drift.outlines.node import Node
from evoundo.verify.drift.sides import line_end

_OPPOSITE = {"true": "false", "false": "true", "True": "False", "False": "True"}


def margin(text: str, node: Node) -> str:
    """What stands before a member on its line."""
    return text[text.rfind("\n", 0, node.start) + 1 : node.start]


def _indent(text: str, node: Node) -> str:
    return re.sub(r"\S", " ", margin(text, node))


def _end_of_line(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end - (text[end - 1] == "\r")


def replaced(text: str, parts: Iterable[tuple[int, int, str]]) -> str:
    for start, end, new in sorted(parts, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def other_value(node: Node, draw: Draw) -> tuple[int, int, str]:
    """A replacement for a scalar, of the same type and in the same quotes."""
    if node.kind == "text":
        quote = node.raw[0] if node.raw.startswith(("'", '"')) else ""
        value = f"{quote}{draw.word()}{quote}"
    elif not (value := _OPPOSITE.get(node.raw, "")):
        old = int(node.raw) if re.fullmatch(r"[0-9]{1,18}", node.raw) else 100
        value = f"{old + draw.number(1, 900)}{'.5' * ('.' in node.raw)}"
    return node.value_start, node.end, value


def lifted(text: str, node: Node, parts: Iterable[tuple[int, int, str]] = ()) -> str:
    """A member's text with these replacements, free of its indentation and line ends, to be put somewhere else."""
    member = replaced(text[node.start : node.end], [(s - node.start, e - node.start, new) for s, e, new in parts])

    return re.sub(rf"\r?\n(?:{_indent(text, node)})?", "\n", member)


def _laid(member: str, indent: str, eol: str) -> str:
    return re.sub(r"\n(?=[^\n])", "\n" + indent, member).replace("\n", eol)


def inserted(text: str, parent: Node, gap: int, member: str, *, behind: bool) -> str | None:
    """`gap` counts the children in front. The member clings to the child that it is `behind`, else to the next one."""
    if not parent.children:
        if parent.commas:
            return replaced(text, [(parent.end - 1, parent.end - 1, _laid(member, "", line_end(text)))])
        return None if text.strip() else text + member + "\n"
    behind = gap == len(parent.children) or (behind and gap > 0)
    child, eol = parent.children[gap - behind], line_end(text)
    if any(following.leads for following in parent.children[gap : gap + 1]):
        return None
    indent, inline = _indent(text, child), parent.commas and margin(text, child).strip()
    member = _laid(member, "" if inline else indent, eol)
    between = ", " if inline else "," * parent.commas + eol * (1 + child.table) + indent
    if not behind:
        return replaced(text, [(child.start, child.start, member + between)])
    at = child.end if parent.commas else _end_of_line(text, child.end)
    return replaced(text, [(at, at, between + member)])


def insertions(text: str, parent: Node, gaps: range, member: str) -> Iterator[str]:
    """Every way for the member to stand in one of these gaps, among their blank lines and comments too."""
    children, eol = parent.children, line_end(text)
    for gap in gaps:
        for behind in (True, False):
            if (result := inserted(text, parent, gap, member, behind=behind)) is not None:
                yield result
                if gap == len(children):  # the mutation may have added or dropped the last line end
                    yield result.removesuffix(eol) if result.endswith(eol) else result + eol
        if children and not parent.commas:
            near = children[min(gap, len(children) - 1)]
            line = _indent(text, near) + _laid(member, _indent(text, near), eol) + eol
            start = children[gap - 1].end if gap else 0
            end = children[gap].start if gap < len(children) else len(text)
            for match in re.compile("\n").finditer(text, start, end):
                for block in (line, eol + line, line + eol) if near.table else (line,):
                    yield text[: match.end()] + block + text[match.end() :]
            if not gap:
                yield line + text


def removed(text: str, parent: Node, child: Node) -> str | None:
    if not child.free or parent.leads:
        return None
    siblings, index = parent.children, parent.children.index(child)
    if parent.commas and index + 1 < len(siblings):
        start, end = child.start, siblings[index + 1].start
    elif parent.commas:
        start, end = (siblings[index - 1].end, child.end) if index else (parent.value_start + 1, parent.end - 1)
    elif not margin(text, child).strip():
        start, end = child.start - len(margin(text, child)), text.find("\n", child.end) + 1 or len(text)
    elif index + 1 < len(siblings):  # the first key on the line of a dash
        start, end = child.start, siblings[index + 1].start
    else:
        return None
    return text[:start] + text[end:]


def commented(text: str, child: Node, comment: str) -> str | None:
    indent = margin(text, child)
    return None if indent.strip() else replaced(text, [(child.start, child.start, comment + line_end(text) + indent)])
