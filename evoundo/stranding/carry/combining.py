"""Makes on the records at home what was done to those at the new place: additions, edits and deletions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.formats.table import FORMATS
from evoundo.resources.files.merge.align import common, hunks
from evoundo.stranding.carry import numbers
from evoundo.stranding.carry.trees import FRONT, LINE, ROW, SECTION, entries, indented, spaced, with_children
from evoundo.stranding.carry.values import BOOKKEEPING, NotMechanical, Syntax

_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)]) ")
_RULE = re.compile(r"\s*(?:§|-{3,}|\*{3,}|%+)\s*")
_DIVIDER = re.compile(r"[\s:-]*\|[\s:|-]*-[\s:|-]*")  # below the head of a table
_STAMP = re.compile(r'\d\d:\d\d|\d{10}|"id"')  # two records that have one and are equal, are one
_VERSION = re.compile(r"(?i)v|\w*version|schema|format")
_VECTOR = re.compile(r"\[[-+\d.e]+(?:, [-+\d.e]+)+\]")
_COUNTED_HEADING = re.compile(r"#+\D+\d{1,3}")


@dataclass
class Combination:
    syntax: Syntax
    renumbered: dict[int, int] = field(default_factory=dict)  # the later ids that had to give way, and their new ones

    def combined(self, home: Node, base: Node | None, later: Node) -> Node:
        """`base` is what the new place held just after the change. Raises NotMechanical."""
        is_leaf = not (home.frame and later.frame) or bool(_VECTOR.fullmatch(later.value))
        if (base and later.value == base.value) or (later.value == home.value and (is_leaf or base)):
            return home
        is_blank = not home.children and (bool(home.frame) or home.value == "null")
        if (is_leaf and base and home.value == base.value) or (is_blank and not entries(base)):
            return replace(home, body=indented(later.body, later.indent, home.indent))
        if is_leaf or (home.frame and later.frame and home.frame.kind != later.frame.kind):
            where = "the front matter" if home.group == FRONT else f"`{home.key}`" if home.key else "the whole file"
            raise NotMechanical(f"both places have a value for {where}, and one would overwrite the other")
        if self.syntax == "text" and not home.head:
            return self._text(home, base, later)
        return self._children(home, base, later)

    def _text(self, home: Node, base: Node | None, later: Node) -> Node:
        """A file's title is no record: lines go under the old title, or else where the agent would append them."""
        title, old_title = _title(later), _title(home)
        if title and not any(one.key == title.key for one in home.children) and (old_title or _title(base)):
            base, later = _title(base), title
        elif any(one.group != LINE for one in later.children):
            is_part = all(one.group != FRONT and not one.head.startswith("# ") for one in later.children)
            old_title = old_title if is_part else None
        elif home.children and home.children[-1].group == SECTION and not entries(base):
            old_title = home.children[-1]
        else:
            old_title = None
        if not old_title:
            return self._children(home, base, later)
        return with_children(home, [*home.children[:-1], self._children(old_title, base, later)])

    def _children(self, home: Node, base: Node | None, later: Node) -> Node:
        sides = list(home.children), entries(base), entries(later)
        names = _names(sides)
        children = sides[0]
        ours, then, theirs = ([one for one in side if _name(one) not in names] for side in sides)
        if then or theirs:
            children = [*(one for one in children if _name(one) in names), *self._items(home, ours, then, theirs)]
            if self.syntax == "text":  # lines stand ahead of the sections below them
                children.sort(key=lambda one: {FRONT: 0, LINE: 1}.get(one.group, 2))
        was, now = ({_name(one): one for one in side if _name(one) in names} for side in sides[1:])
        return with_children(home, spaced(self._named(home, children, was, now), home.children, later.children))

    def _named(self, home: Node, children: list[Node], base: dict[str, Node], later: dict[str, Node]) -> list[Node]:
        at_home = {_name(one): one for one in children}
        later, renumbered = numbers.with_free_keys(at_home, base, later)
        self.renumbered |= renumbered
        result = []
        for child in children:
            if (name := _name(child)) in later and BOOKKEEPING.fullmatch(name[1:]) and not child.frame:
                result.append(replace(child, body=max(child, later[name], key=numbers.rank).body))
            elif name in later:
                result.append(self.combined(child, base.get(name), later[name]))
            elif name not in base or base[name].value != child.value:
                result.append(child)
        for name, one in later.items():
            if name not in at_home and (name not in base or base[name].value != one.value):
                if one.group == FRONT:
                    raise NotMechanical("only the new file has front matter")
                result.append(self._fitted(one, home))
        return numbers.with_counters_raised(result, self.renumbered)

    def _items(self, home: Node, ours: list[Node], base: list[Node], later: list[Node]) -> list[Node]:
        """An edit stays in its place. What was appended comes behind all that is at home."""
        base = base or later[: _shared_start(ours, later)]
        then, own, now = ([one.value for one in side] for side in (base, ours, later))
        twins = dict(common(then, own))
        gone, ahead_of, appended = set(), dict[int, list[Node]](), list[Node]()
        for hunk in hunks(common(then, now), len(base), len(later)):
            new = [self._fitted(one, home) for one in later[hunk.first : hunk.last]]
            replaced = [twins[at] for at in range(hunk.start, hunk.end) if at in twins]
            gone.update(replaced)
            spot = next((twins[at] for at in range(hunk.start, len(base)) if at in twins), None)
            in_place = 0 if spot is None else len(replaced) if hunk.end == len(base) else len(new)
            ahead_of.setdefault(spot or 0, []).extend(new[:in_place])
            appended += new[in_place:]
        kept = [one for at, own in enumerate(ours) for one in (*ahead_of.get(at, ()), *[own] * (at not in gone))]
        appended = appended[_overlap(kept, appended, is_new=bool(base and kept and kept[-1].value not in then)) :]
        result, renumbered = numbers.counted_on(kept, _parted(kept, appended, later), ours, later)
        self.renumbered |= renumbered
        return result

    def _fitted(self, node: Node, home: Node) -> Node:
        """A record in the style and at the margin of its new siblings."""
        assert home.frame
        if self.syntax not in ("json", "yaml"):
            return node
        if node.flow != home.frame.flow:
            text = FORMATS[self.syntax].reader.spell_entry(node, home.frame)
            node = Node("", text, node.value, node.key, flow=home.frame.flow)
        if not (siblings := list(islice((one for one in reversed(home.children) if one.group != COMMENT), 2))):
            return node
        last = siblings[0]
        return replace(node, body=indented(node.body, node.indent, last.indent), space=last.space * bool(siblings[1:]))


def copies_in(base: Node, origins: Sequence[Node]) -> Node:
    """`base` without the records that the change itself added. The agent may have written them in the same entry."""
    held, stack = Counter[tuple[str, str]](), list(origins)
    while stack:
        children = entries(stack.pop())
        held.update((_name(one), one.value) for one in children)
        stack += filter(_name, children)

    def is_copy(node: Node) -> bool:
        held[identity := (_name(node), node.value)] -= 1
        is_frame = node.group in (FRONT, COMMENT) or bool(_name(node) and node.frame)
        return is_frame or held[identity] >= 0 or bool(_VERSION.fullmatch(node.key or ""))

    def pruned(node: Node) -> Node:
        if not entries(node):
            return node
        children = [pruned(one) if _name(one) else one for one in node.children if is_copy(one)]
        return with_children(node, spaced(children, node.children, ()))

    return pruned(base)


def _name(node: Node) -> str:
    """Empty for what is known by its content. The one value of a JSON or YAML file has a name too."""
    return "" if node.group == COMMENT else "/" if node.label == "" else "" if node.key is None else f"/{node.key}"


def _names(sides: Sequence[list[Node]]) -> set[str]:
    """A heading that is repeated, or that counts entries, does not show two sections to be one."""
    counts = [Counter(map(_name, side)) for side in sides]
    names = {name for count in counts for name in count if name and all(one[name] < 2 for one in counts)}
    counted = {_name(one) for one in sides[2] if one.group == SECTION and _COUNTED_HEADING.fullmatch(one.head.strip())}
    return names - (counted - counts[1].keys())


def _title(root: Node | None) -> Node | None:
    """The one section that holds all of a text."""
    body = [one for one in entries(root) if one.group != FRONT]
    return body[0] if len(body) == 1 and body[0].head.startswith("# ") else None


def _shared_start(ours: list[Node], later: list[Node]) -> int:
    """How many records of a new file the agent copied from the old one, or writes at the top of each file."""
    counts = [Counter(one.value for one in side) for side in (ours, later)]
    known = next((at for at, one in enumerate(later) if one.value not in counts[0]), len(later))
    equal = next((at for at, one in enumerate(ours[:known]) if one.value != later[at].value), min(known, len(ours)))
    once = sum(counts[0][one.value] == 1 == counts[1][one.value] for one in later[:known])
    if once > 2 and 2 * once > len(ours):
        return known
    if equal and later[0].group == ROW:
        return 1
    if divider := next((at for at, one in enumerate(later[:equal]) if _DIVIDER.fullmatch(one.body)), 0):
        return divider + 1
    # A header is plain words, where no record is.
    header = next((at for at, one in enumerate(later[:equal]) if not _is_plain(one)), equal)
    return 0 if any(map(_is_plain, (*ours[header:], *later[header:]))) else header


def _overlap(kept: list[Node], appended: list[Node], *, is_new: bool) -> int:
    """How many of the appended records end the file at home already, because someone has copied them.

    One equal record may be chance, unless it has an id or a time, or `is_new` says that it came there since the change.
    """
    own, new = ([one.value for one in side] for side in (kept, appended))
    tail = own[-len(new) :] if new and own else []
    sizes = (len(tail) - at for at, one in enumerate(tail) if one == new[0] and new[len(tail) - at - 1] == own[-1])
    size = next((size for size in islice(sizes, 20) if own[-size:] == new[:size]), 0)
    return size if is_new or len({*new[:size]}) > 1 or any(map(_STAMP.search, new[:size])) else 0


def _is_plain(node: Node) -> bool:
    return node.group == LINE and not (_ITEM.match(node.body) or re.search(r"^\s|\d|^\W+$", node.body))


def _parted(kept: list[Node], appended: list[Node], later: list[Node]) -> list[Node]:
    """The later lines, behind the rule or the blank line that stands between two records."""
    if not (kept and appended and appended[0].group == LINE == kept[-1].group):
        return appended
    first, others = appended[0], (*kept[1:], *later[1:])
    rule = next((one for one in others if _RULE.fullmatch(one.body)), None)
    if rule and not _RULE.fullmatch(kept[-1].body) and not _RULE.fullmatch(first.body):
        return [rule, replace(first, space=rule.space), *appended[1:]]
    if first is later[0]:
        space = max((one.space for one in (*kept[1:][-20:], *later[1:20])), key=len, default="\n")
        return [replace(first, space="\n" if rule or _ITEM.match(kept[-1].body) else space), *appended[1:]]
    return appended
