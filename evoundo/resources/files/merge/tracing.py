"""Follows a node through the later versions of its file, one entry at a time, to its present place or its removal."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from evoundo.model.change import Revision
from evoundo.model.values import SWITCHES, values_in
from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.merge import evidence
from evoundo.resources.files.merge.align import TELLING, likeness, words
from evoundo.resources.files.merge.doubts import Doubts
from evoundo.resources.files.merge.effects import divisible
from evoundo.resources.files.merge.identity import Match, is_comment, is_statement, own_name
from evoundo.resources.files.merge.node_conflicts import may_replace
from evoundo.resources.files.merge.remains import COPIED, MOVED, REWORDED, SUMMARISED, NewLines, lines_in

_SENTENCE = 6  # words
_SEVERAL = 3  # lines or values
_SAME_BODY = 0.8
_LABEL = re.compile(r"\|[^|]++\||[*`]*+\w[\w -]{0,30}+[*`]*+(?::[* ]|=|：)")  # a row's first cell, or `Owner:`
_NUMBER = re.compile(r"(?<= )\d++(?= )")
_MARKER = re.compile(r"\s*+(?:[-*+] |\d+[.)] )?")

Trail = tuple[Node, ...]  # from the root of a version down to a node


class Removed(NamedTuple):
    by: str


class TreeVersion:
    """The file as the last of these entries left it."""

    def __init__(self, root: Node, revisions: Sequence[Revision]) -> None:
        self.root, self.by, self._revisions = root, revisions[-1].by, revisions
        self._matches: dict[tuple[Node, Node], tuple[Doubts, Doubts]] = {}

    @cached_property
    def lines(self) -> Counter[str]:
        return lines_in(self.root)

    @cached_property
    def elsewhere(self) -> NewLines:
        return NewLines((line for each in self._revisions for line in each.elsewhere()), MOVED, by_key=True)

    @cached_property
    def named(self) -> dict[object, list[Trail]]:
        found = defaultdict(list)
        for trail in _trails((self.root,)):
            found[_name(trail[-1])].append(trail)
        return found

    def compared(self, old: Node, new: Node, *, one_step: bool) -> Doubts:
        """The children of one of its containers, paired with those of the version before."""
        if (old, new) not in self._matches:
            match = Match(old.children, new.children)
            self._matches[old, new] = Doubts(match, one_step=False), Doubts(match, one_step=True)
        return self._matches[old, new][one_step]


class Tracer:
    """`versions` are the file before the change, after it, and after each later entry. `since` gives the lines that
    other files have gained since the change."""

    def __init__(self, versions: Sequence[TreeVersion], since: Callable[[], Iterable[str]]) -> None:
        self._versions, self._since = versions, since

    def fate(self, trail: Trail, was: Node | None) -> Trail | Removed | None:
        """Where a node that the change wrote stands now. `was` is that node before the change. None if not sure."""
        places, is_sure = [trail], True
        for old, new in pairwise(self._versions[1:]):
            step = _OneEntry(old, new, places[-1])
            if step.trail is None:
                # What seemed to be a container may have been one of its parts, or a look-alike.
                if not new.by or step.was_replaced or (trail[-1].children and not is_sure):
                    return None
                return None if self._lives_on([each[-1] for each in places], was) else Removed(new.by)
            places.append(step.trail)
            is_sure &= step.is_sure
        return places[-1] if is_sure else None

    def _lives_on(self, nodes: Sequence[Node], was: Node | None) -> bool:
        """For the versions of a node up to its removal: whether what the change did to it has gone elsewhere."""
        before, base, *later = self._versions
        lines = [*map(lines_in, nodes), Counter[str]()]
        old_lines = lines_in(was) if was else Counter()
        taken_out, untouched = (old_lines - lines[0]).keys(), (old_lines & lines[0]).keys()
        # If the change moved something out, the undo would take it from there, and have no place to return it to.
        beside = NewLines(_gained(before, base, old_lines, lines[0]), COPIED)
        if beside.holds(taken_out) or (taken_out and base.elsewhere.holds(taken_out)):
            return True
        own: set[str] = set()
        for old, new, (had, has) in zip(self._versions[1:], later, pairwise(lines), strict=False):
            # What its siblings say too is a habit of the file, and shows nothing.
            telling = {line for line, count in had.items() if count == old.lines[line]} or had.keys()
            own |= telling - untouched
            if lost := (telling & (had - has).keys()):
                sought = lost - untouched, set() if has else lost
                here = NewLines(_gained(old, new, had, has), REWORDED)
                if here.holds(*sought) or new.elsewhere.holds(*sought):
                    return True
                if here.echoes(sought[0], SUMMARISED) or new.elsewhere.echoes(sought[0], COPIED):
                    return True
            if had - has and (had - has) & _gained(old, new, had, has):
                return True  # a part of it moved out, or only the line above its parts went
        # An agent often moves a text in two edits, and rewords it on the way.
        first = max(len(nodes) - 2, 0)
        last = later[: len(nodes) + 1][-1]
        nearby = NewLines(_gained(self._versions[1 + first], last, lines[first], Counter()), MOVED)
        if nearby.holds(own) or nearby.echoes(own, REWORDED) or values_in(own) & nearby.values:
            return True
        in_the_file = NewLines(_gained(base, later[-1], lines[0], Counter()), COPIED)
        values = values_in(own) - SWITCHES
        return any(each.holds(own, telling) or values & each.values for each in (in_the_file, self._in_other_files))

    @cached_property
    def _in_other_files(self) -> NewLines:
        return NewLines(self._since(), COPIED)


class _OneEntry:
    """What one entry did to a node. `trail` is where it stands afterwards."""

    def __init__(self, old: TreeVersion, new: TreeVersion, trail: Trail) -> None:
        self._old, self._new = old, new
        self.trail: Trail | None = (new.root,)
        self.is_sure, self.was_replaced = True, False
        self._above = [new.root]  # the containers around it that surely live on
        for parent, node in pairwise(trail):
            had_a_place = self.trail is not None and self.is_sure
            self.trail = self.trail and self._in_place(parent, node, self.trail)
            moved = None if self.trail and self.is_sure else self._moved(node, had_a_place)
            if moved and (not self.trail or self.trail[-1] in moved or self.trail[-1].key != node.key):
                self.trail, self.is_sure = moved, True
            if self.trail and self.is_sure:
                self._above.append(self.trail[-1])

    def _in_place(self, parent: Node, node: Node, above: Trail) -> Trail | None:
        index = parent.children.index(node)
        if not divisible(parent, above[-1]):
            self.was_replaced = True
            return None
        if parent.text == above[-1].text and len(parent.children) == len(above[-1].children):
            return (*above, above[-1].children[index])
        doubts = self._new.compared(parent, above[-1], one_step=not is_statement(node))  # blocks are much alike
        match = doubts.match
        if node.key is None and sum(each.value == node.value for each in match.old) > 1:
            self.is_sure, self.was_replaced = False, True  # nothing tells it from its twin
        if index in match.pairs:
            partner = match.new[match.pairs[index]]
            is_title = all(each.group != "section" for each in above) and _is_retitled(node, partner, match)
            self.is_sure &= is_title or _is_the_same(node, partner, is_doubted=doubts.about(index))
            return (*above, partner)
        gap = next(gap for gap in match.gaps() if gap.start <= index < gap.end)
        keys = [each for j, each in enumerate(match.new) if j not in match.back and each.key and not each.verbatim]
        self.was_replaced |= bool(match.unpaired(gap)[1]) or any(may_replace(node, each) for each in keys)
        if node.verbatim:  # a line may also have been worked into the one beside it
            beside = (i for i in (gap.start - 1, gap.end) if i in match.pairs and match.old[i].key is None)
            self.was_replaced |= any(match.old[i].value != match.new[match.pairs[i]].value for i in beside)
        return None

    def _moved(self, node: Node, had_a_place: bool) -> Trail | None:
        """The only node of its name, in both versions, if it says the same. A short one needs more than that, since a
        parent that gave way to a look-alike would take it along."""
        name = _name(node)
        was, now = (side.named.get(name, []) for side in (self._old, self._new))
        is_only = len(was) == len(now) == 1
        if not is_only:
            was, now = ([each for each in side if said(each[-1]) == said(node)] for side in (was, now))
        if len(was) != 1 or len(now) != 1 or is_comment(node):
            return None
        found, text, is_telling = now[0], said(node), _is_telling(node)
        if not evidence.same_sense(_place(was[0]), _place(found)):
            return None
        if text != said(found[-1]):
            is_edited = node.verbatim and node.key and is_telling and likeness(text, said(found[-1])) >= _SAME_BODY
            return found if is_edited else None
        if had_a_place and self._above[-1] in found and _name(found[-2]) not in self._old.named:  # it got a new parent
            return found if is_only or not is_statement(node) else None
        if is_statement(node):
            return found if is_only and is_telling else None
        if node.key is None:  # the list that a value stands in says what it means, as `allow` and `ask` do
            is_a_rule = had_a_place and node.group == ITEM and len(words(text)) >= TELLING
            return found if node.verbatim and (is_telling or is_a_rule) else None
        is_down = had_a_place and self._above[-1] in found
        is_across = had_a_place and not _is_a_switch(node) and not _are_twins(was[0][-2], found[-2], node.key)
        return found if is_telling or (is_only and (found[-2] in self._above or is_down or is_across)) else None


def is_the_same_line(old: Node, new: Node) -> bool:
    """For two versions of a node that has no name and no parts: whether it is still about the same thing."""
    if old.key is not None or old.children or new.children or said(old) == said(new):
        return True
    if not (old.verbatim or old.string):
        return False
    if evidence.outweighs(words(old.value), words(new.value)):
        return True
    one, other = (_LABEL.match(said(node).strip('"')) for node in (old, new))
    if one and other:
        return one[0] == other[0]
    was, now = (_NUMBER.sub("0", node.value) for node in (old, new))
    return evidence.subject(was) == evidence.subject(now) and evidence.is_edit(was, now)


def _is_the_same(old: Node, new: Node, *, is_doubted: bool) -> bool:
    """One entry that leaves a key's value has renamed it, if the name only got longer or shorter, or the value is
    one like a path or a model's name. Many keys are `true` or `5`."""
    if old.key is None or new.key is None or old.key == new.key:
        return not is_doubted and is_the_same_line(old, new)
    if not evidence.same_sense(old.key, new.key):
        return False
    is_renamed = evidence.extended(old.key, new.key) or len(words(old.string or "")) >= _SEVERAL
    return not is_doubted or (is_renamed and said(old) == said(new) and not _is_a_switch(old))


def _is_a_switch(node: Node) -> bool:
    return not node.children and words(node.string or node.value) <= SWITCHES


def _are_twins(one: Node, other: Node, but: str) -> bool:
    """Two servers or jobs have the same keys, and each has its own values for them."""
    return bool({each.key for each in one.children} & {each.key for each in other.children} - {but, None})


def _place(trail: Trail) -> str:
    return " ".join(node.key or "" for node in trail[1:-1])


def _is_retitled(old: Node, new: Node, match: Match) -> bool:
    """The one section that holds all of a file is that file, and gets a new title when the file is renamed."""
    sections = [each for each in (*match.old, *match.new) if each.group == "section"]
    return sections == [old, new] and _is_telling(old) and likeness(said(old), said(new)) >= _SAME_BODY


def _is_telling(node: Node) -> bool:
    """Whether it says too much to go from one place and come to another by chance, in one sentence or in all."""
    lines = lines_in(node)
    return len(lines) > _SEVERAL or any(len(words(line)) >= _SENTENCE for line in lines)


def _gained(old: TreeVersion, new: TreeVersion, had: Counter[str], has: Counter[str]) -> Counter[str]:
    """The lines that a file gained outside one node, given that node's own."""
    return (new.lines - has) - (old.lines - had)


def _trails(trail: Trail) -> Iterator[Trail]:
    for child in trail[-1].children:
        yield (*trail, child)
        yield from _trails((*trail, child))


def _name(node: Node) -> object:
    if node.key is None:
        return own_name(node) or said(node)
    return node.key if node.verbatim else node.key.rpartition("/")[2]


def said(node: Node) -> str:
    """Its value, at any depth: without the indentation, the bullet, or the level of its headings."""
    if not node.verbatim:
        return node.value
    lines = (node.body if node.key and node.children else node.text).split("\n")
    lines = [line.lstrip("#") for line in lines] if node.group == "section" else lines
    return "\n".join(_MARKER.sub("", line, count=1) for line in lines if line.strip())
