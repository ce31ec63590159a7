"""Puts a member into an outlined text, or takes one out, leaving all other text as it is."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from evoundo.model.draw import Draw
from evoundo.resources.files.oracle.outline import OutlineNode

Splice = tuple[int, int, str]
_REMARK = re.compile(r"([ \t]*,)?(?:[ \t]*(?:/\*[\s\S]*?\*/|(?://|#)[^\r\n]*))+(?![ \t]*,)")
_OPPOSITE = {"true": "false", "false": "true", "True": "False", "False": "True"}


@dataclass(frozen=True, slots=True)
class Member:
    text: str  # unindented, with plain line ends
    spacing: int = 0  # blank lines between it and its neighbour

    def laid(self, indent: str) -> str:
        return re.sub(r"\n(?=[^\n])", "\n" + indent, self.text)


def margin(text: str, node: OutlineNode) -> str:
    """What stands before a member on its line."""
    return text[text.rfind("\n", 0, node.start) + 1 : node.start]


def _indent(text: str, node: OutlineNode) -> str:
    return re.sub(r"\S", " ", margin(text, node))


def _end_of_line(text: str, at: int) -> int:
    end = text.find("\n", at)
    return len(text) if end < 0 else end - (text[end - 1] == "\r")


def replaced(text: str, parts: Iterable[Splice]) -> str:
    for start, end, new in sorted(parts, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def other_value(node: OutlineNode, draw: Draw) -> Splice:
    """A replacement for a scalar, of the same type and in the same quotes."""
    if node.kind == "text":
        quote = node.raw[0] if node.raw.startswith(("'", '"')) else ""
        value = f"{quote}{draw.word()}{quote}"
    elif not (value := _OPPOSITE.get(node.raw, "")):
        old = int(node.raw) if re.fullmatch(r"[0-9]{1,18}", node.raw) else 100
        value = f"{old + draw.number(101, 900)}{'.5' * ('.' in node.raw)}"
    return node.value_start, node.end, value


def empty_value(node: OutlineNode) -> str:
    """The text of a value of this type that careless code takes for none: `0` or `""`. Empty if there is no such."""
    if node.pinned or node.nests:
        return ""
    if node.kind == "text":
        return node.raw[0] * 2 if re.fullmatch(r"""(["'])[^"'].*\1""", node.raw) else ""
    return "0" if re.fullmatch(r"[1-9][0-9]*", node.raw) else ""


def lifted(text: str, node: OutlineNode, parts: Iterable[Splice] = ()) -> str:
    """A member's text with these replacements, free of its indentation and line ends, to be put somewhere else."""
    member = replaced(text[node.start : node.end], [(s - node.start, e - node.start, new) for s, e, new in parts])
    first, *others = re.split(r"\r?\n", member)
    return "\n".join([first, *(line.removeprefix(_indent(text, node)) for line in others)])


def inserted(text: str, parent: OutlineNode, gap: int, member: Member, *, behind: bool) -> str | None:
    """`gap` counts the children in front. The member clings to the child that it is `behind`, else to the next one."""
    if not parent.children:
        at = parent.end - 1 if parent.commas else _end_of_line(text, parent.end)
        on_a_line = "{}" if parent.commas else "{}\n" if text[at - 1 : at] in "\n" else "\n{}"
        return replaced(text, [(at, at, on_a_line.format(member.text))])
    if any(following.leads for following in parent.children[gap : gap + 1]):
        return None
    behind = gap == len(parent.children) or (behind and gap > 0)
    child = parent.children[gap - behind]
    if parent.commas and margin(text, child).strip():
        laid, between = member.text, ", "
    else:
        indent = _indent(text, child)
        laid, between = member.laid(indent), "," * parent.commas + "\n" * (1 + member.spacing) + indent
    if not behind:
        return replaced(text, [(child.start, child.start, laid + between)])
    if parent.commas and (remark := _REMARK.match(text, child.end)):  # it stays beside the child
        comma = "," * bool(remark[1])
        own_line = f"\n{_indent(text, child)}{laid}{comma}"
        return replaced(text, [(child.end, remark.end(), "," * (not comma) + remark[0] + own_line)])
    at = child.end if parent.commas else _end_of_line(text, child.end)
    return replaced(text, [(at, at, between + laid)])


def insertions(text: str, parent: OutlineNode, gaps: range, member: Member) -> Iterator[str]:
    """Every way for the member to stand in one of these gaps."""
    results = (inserted(text, parent, gap, member, behind=behind) for gap in gaps for behind in (True, False))
    return (result for result in results if result is not None)


def removed(text: str, parent: OutlineNode, child: OutlineNode) -> str | None:
    if not child.free or parent.leads:
        return None
    siblings, index = parent.children, parent.children.index(child)
    if parent.commas and len(siblings) > 1:
        one, other = siblings[index : index + 2] if index + 1 < len(siblings) else siblings[-2:]
        if not (between := re.fullmatch(r"(?s)\s*,(.*)", text[one.end : other.start])):
            return None
        # A comment between the two stays, since the other world may have another neighbour there.
        start, end = (one.start, other.start) if child is one else (one.end, other.end)
        return text[:start] + (between[1] if between[1].strip() else "") + text[end:]
    if parent.commas:
        start, end = parent.value_start + 1, parent.end - 1
    elif not margin(text, child).strip():
        start, end = child.start - len(margin(text, child)), text.find("\n", child.end) + 1 or len(text)
    elif index + 1 < len(siblings):  # the first key on the line of a dash
        start, end = child.start, siblings[index + 1].start
    else:
        return None
    return text[:start] + text[end:]


def commented(text: str, child: OutlineNode, comment: str) -> str | None:
    indent = margin(text, child)
    return None if indent.strip() else replaced(text, [(child.start, child.start, f"{comment}\n{indent}")])
