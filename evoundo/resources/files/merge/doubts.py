"""Which of the pairs in a `Match` are only guesses. A guess may order a list, but no edit is carried across one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.merge import evidence
from evoundo.resources.files.merge.align import TELLING, hunks, increasing, words
from evoundo.resources.files.merge.identity import (
    IDENTIFYING,
    Match,
    is_block,
    is_comment,
    is_statement,
    name_of,
    option_of,
    own_name,
)
from evoundo.resources.files.merge.moved_nodes import inside

_WORDY = re.compile(r"[^\W\d]{2}")  # unlike a date or a schedule
_SEVERAL = 3
_SERIAL = re.compile(r"(?:^|_)(?:uu)?id$|[a-z]Id$")  # nobody edits these: a record with another one is another record
_KEEPS_A_RESULT = re.compile(r"=|\breturn\b")
_STAMP = re.compile(r"(?i)updat|modif|last|next|seen")


class Doubts:
    """With `one_step`, the two versions are a single change apart."""

    def __init__(self, match: Match, *, one_step: bool) -> None:
        self.match, self.one_step = match, one_step

    def about(self, index: int) -> bool:
        """Whether the partner of an old child may be a look-alike."""
        old, new = self.match.old[index], self.match.new[self.match.pairs[index]]
        if is_comment(old):
            return self._strayed(index)
        if old.key != new.key:
            return not self._renamed(old.key or "", new.key or "", old, new)
        if old.key is not None:
            return old.value != new.value and index in self.interchangeable
        if is_statement(old) and (index in self.moved or index in self.interchangeable):
            return True
        if is_block(old) and self.moved and any(count[_opening(old)] > 1 for count in self._openings):
            return True
        if option_of(self.match.old, index) != option_of(self.match.new, self.match.pairs[index]):
            return True
        if old.label == "" or old.value == new.value or substance(old) == substance(new):
            return False
        return not (self._same_code_or_prose(old, new) if old.verbatim else self._same_record(old, new))

    @cached_property
    def moved(self) -> set[int]:
        """The old children that live on, but not in their old order."""
        return set(self.match.pairs).difference(i for i, _ in increasing(sorted(self.match.pairs.items())))

    @cached_property
    def interchangeable(self) -> set[int]:
        """The old children of which an equal one came or went nearby, with nothing between them to tell them apart."""
        match = self.match
        old, new = (list(map(kind_of, nodes)) for nodes in (match.old, match.new))
        counts = Counter(old), Counter(new)
        unique = [(i, j) for i, j in sorted(match.pairs.items()) if counts[0][old[i]] == counts[1][new[j]] == 1]
        found: set[int] = set()
        for start, end, first, last in hunks(increasing(unique), len(old), len(new)):
            here, there = Counter(old[start:end]), Counter(new[first:last])
            found.update(i for i in range(start, end) if 0 < there[old[i]] != here[old[i]])
        return found

    def _strayed(self, comment: int) -> bool:
        """Whether a comment has moved without its entry, or stands above one that may have replaced it."""
        match = self.match
        was, now = match.old_below.get(comment), match.new_below.get(match.pairs[comment])
        if was is None or now is None or match.pairs.get(was) == now:
            return comment in self.moved and was not in self.moved
        return was not in match.pairs or comment in self.moved or comment in self.interchangeable

    def _renamed(self, name: str, other: str, old: Node, new: Node) -> bool:
        """Many keys hold `true`, `3` or the name of a model, so an equal value is no evidence by itself."""
        if evidence.respelled(name, other):
            return True
        before, now = _entries(old), _entries(new)
        if evidence.extended(name, other):
            # A longer condition or title is the same one, but `db_replica` may well be another `db`.
            is_alone = old.group == "section" and len(self.match.old) == len(self.match.new) == 1
            if old.verbatim and (not (before and now) or (before & now and (is_statement(old) or is_alone))):
                return True
            if evidence.is_enough(self._own_words(old) & self._own_words(new)):
                return True
        only_the_name = self.one_step and before == now and (old.verbatim or old.key)
        if only_the_name and _size(old) >= _SEVERAL + old.verbatim:
            return True
        return self._outweighs(old, new, but=name)

    def _same_record(self, old: Node, new: Node) -> bool:
        if not old.children or not new.children:
            return True  # a plain value, whose edits are judged word by word
        if all(len(node.children) == 1 and node.children[0].frame and not node.children[0].key for node in (old, new)):
            return True  # only brackets around something that is judged in its turn
        before, now = _entries(old), _entries(new)
        if any(_SERIAL.search(key or "") and key in dict(now) for key, _ in before - now):
            return False
        if (name := own_name(old)) and (new_name := own_name(new)):
            return name == new_name or self._renamed(name[2], new_name[2], old, new)
        if before <= now or now <= before:
            return True
        opening, other = _opening(old)[1], _opening(new)[1]
        replaced = [child for child in old.children if child.string and (child.key, child.value) not in now]
        texts_stay = all(
            _STAMP.search(child.key or "") or (self.one_step and not _WORDY.search(child.value)) for child in replaced
        )
        if self._alone_with_its_opening(old, new):
            # A first field such as `"city": "Berlin"` is in many records, so it takes a second sign.
            sure = texts_stay or self.one_step or len(words(opening)) > TELLING
        else:
            one_field = len(before - now) == 1
            sure = one_field and (
                (self.one_step and (texts_stay or _is_reworded(opening, other)))
                or (opening != other and evidence.extended(opening, other))
            )
        return sure or self._outweighs(old, new)

    def _same_code_or_prose(self, old: Node, new: Node) -> bool:
        name, other = _title(old), _title(new)
        if name is None and other is None:
            return True  # a single line, whose edits are judged word by word
        name, other = (old.text.strip() if name is None else name), (new.text.strip() if other is None else other)
        if (label := _label(old)) and label != _label(new):
            return self._renamed(label, _label(new), old, new)
        if evidence.unformatted(name) != evidence.unformatted(other):
            reworded = self.one_step and _is_reworded(name, other) and evidence.is_long(words(name + other))
            return reworded or self._renamed(name, other, old, new)
        if not old.children:  # such as a chain of calls, which its first string names
            return evidence.subject(old.value) == evidence.subject(new.value) or self._outweighs(old, new)
        before, now = _entries(old), _entries(new)
        if before <= now or now <= before:
            return True
        return self._alone_with_its_opening(old, new) or self._outweighs(old, new)

    def _alone_with_its_opening(self, old: Node, new: Node) -> bool:
        opening = _opening(old)
        return opening == _opening(new) and all(count[opening] == 1 for count in self._openings)

    @cached_property
    def _openings(self) -> list[Counter[tuple[str | None, str]]]:
        return [Counter(map(_opening, nodes)) for nodes in (self.match.old, self.match.new)]

    def _outweighs(self, old: Node, new: Node, but: str = "") -> bool:
        before, now = self._own_words(old), self._own_words(new)
        few = len(_entries(old) & _entries(new)) < _SEVERAL  # one or two lines may be a form that many fill in
        return evidence.outweighs(before - words(but), now, name_replaced=bool(but) and (few or old.verbatim))

    def _own_words(self, node: Node) -> frozenset[str]:
        """What a sibling holds too is a habit of the file, and shows nothing."""
        own = (child for child in node.children or [node] if self._holders[child.key, substance(child)] <= 1)
        return frozenset(word for child in own for text in _texts(child) for word in words(text))

    @cached_property
    def _holders(self) -> Counter[tuple[str | None, str]]:
        return Counter(entry for node in self.match.old for entry in _entries(node))


def substance(node: Node) -> str:
    """What it says. A formatter has not edited it."""
    return evidence.unformatted(node.value) if node.verbatim else node.value


def kind_of(node: Node) -> str:
    """Siblings with the same key, head or value can be told apart only by their places."""
    return node.key or (node.head.strip() if is_block(node) else node.value)


def _entries(node: Node) -> set[tuple[str | None, str]]:
    return {(child.key, substance(child)) for child in node.children if child.group != COMMENT}


def _size(node: Node) -> int:
    """How many plain values, statements or lines it holds."""
    inner = (each for each in inside(node) if not (each.verbatim and each.flow) and not is_comment(each))
    return sum(not (each.children and not each.children[0].verbatim) and bool(words(each.value)) for each in inner)


def _texts(node: Node) -> Iterator[str]:
    """Its code, its prose or its strings. Keys, numbers and switches are the same in many look-alikes."""
    if node.verbatim or node.string:
        yield from (node.string or node.value).split("\n")
    else:
        for child in node.children:
            yield from _texts(child)


def _is_reworded(text: str, other: str) -> bool:
    return len(words(text)) > TELLING and evidence.subject(text) == evidence.subject(other)


def _label(node: Node) -> str:
    """The field of a literal or the argument of a call that names it."""
    return next((substance(child) for child in node.children if child.flow and child.key in IDENTIFYING), "")


def _title(node: Node) -> str | None:
    """What a statement, an item or an entry opens with, if more follows."""
    if node.frame and node.frame.flow:
        return node.head.strip()
    first, _, rest = node.text.strip().partition("\n")
    return (node.head.strip() if node.head.strip() and node.children else first) if rest or node.children else None


def _opening(node: Node) -> tuple[str | None, str]:
    """What tells it from its siblings, if it has no name: a block's head, a call's first argument, a first field."""
    if node.verbatim and not (node.frame and node.frame.flow):
        return None, evidence.unformatted(_title(node) or "")
    if name := name_of(node):
        return name[1:]
    first = next((child for child in node.children if child.group != COMMENT), node)
    if not node.verbatim:
        return first.key, first.value
    # A call whose result is kept is known by what keeps it, and `grant(user="ann")` by its first argument.
    stands_alone = node.head.strip() and not _KEEPS_A_RESULT.search(node.head) and not first.children
    return node.head.strip(), substance(first) if stands_alone else first.key or substance(first)
