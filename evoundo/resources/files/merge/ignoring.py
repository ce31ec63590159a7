"""Gives one version of a file the ignored keys of another, so that the two differ only in what is tracked."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evoundo.model.ignored_places import IgnoredPlaces, Keys
from evoundo.model.suffixes import holds_settings
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import COMMENT, Malformed, Node, names_in
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.merge.effects import changes, divisible
from evoundo.resources.files.merge.identity import Match, own_name
from evoundo.resources.files.merge.layout import Child, filled, whole_text
from evoundo.resources.files.merge.order import interleaved
from evoundo.resources.files.merge.siblings import Identity

_ALIAS = re.compile(r'\*([^\s"]+) ')  # as a YAML node's value spells it


def with_ignored_from(path: str, own: bytes | None, source: bytes, ignored: IgnoredPlaces) -> bytes | None:
    """`own` is None for an absent file. The result is None where a version cannot be read by key."""
    versions = [source] if own is None else [source, own]
    if not holds_settings(path) or (own is None and not ignored.covers_the_rest_of(())):
        return None
    reader = format_of(path).reader
    if not (documents := decode(*versions)) or any(reader.why_unread(document.text) for document in documents):
        return None
    try:
        roots = [reader.read(document.text) for document in documents]
        if own is not None and _is_wiped(roots[1], roots[0], ignored):
            return None
        copy = _IgnoredKeys(ignored, reader, roots)
        result = copy.untracked_part(roots[0], ()) if own is None else copy.container(roots[1], roots[0], ())
        if result is roots[-1] and own is not None and not ignored.covers_the_rest_of(()):
            return own
        text = whole_text(result)
        # A program that stamps a file also lays it out anew, which is then no change either.
        if next(changes(reader.read(text), roots[0], ""), None) is None:
            return source
        return own if result is roots[-1] else replace(documents[-1], text=text).encode()
    except (Malformed, UnicodeEncodeError):
        return None


def without_ignored(path: str, data: bytes, ignored: IgnoredPlaces) -> tuple[str, set[Keys]] | None:
    reader = format_of(path).reader
    if not (holds_settings(path) and (documents := decode(data))) or reader.why_unread(documents[0].text):
        return None
    try:
        root = reader.read(documents[0].text)
        text = whole_text(_IgnoredKeys(ignored, reader, [root]).tracked_part(root, ()))
    except Malformed:
        return None
    return text, _ignored_at_the_top(root, ignored)


def _is_wiped(own: Node, source: Node, ignored: IgnoredPlaces) -> bool:
    """Someone who knows only the tracked keys has written a file of those alone. An undo must bring the rest back."""
    had, has = (_ignored_at_the_top(root, ignored) for root in (own, source))
    return ignored.covers_the_rest_of(()) and len(had) > 1 and had.isdisjoint(has)


def _ignored_at_the_top(root: Node, ignored: IgnoredPlaces) -> set[Keys]:
    return {place for place in _top_keys(root) if ignored.covers(place) and not ignored.divide(place)}


def _top_keys(node: Node) -> Iterator[Keys]:
    for child in node.children:
        yield from [place] if (place := _place_of(child, ())) else _top_keys(child)


class _IgnoredKeys:
    """A tracked container comes and goes whole, as a job does with its counters. One whose rest is ignored only holds
    the keys that are tracked in it, so it is there if the source has it, or if it holds one of them."""

    def __init__(self, ignored: IgnoredPlaces, reader: FormatReader, roots: Sequence[Node]) -> None:
        self._ignored, self._reader = ignored, reader
        self._anchors = {f"&{name} " for root in roots for name in _ALIAS.findall(root.value)}

    def container(self, own: Node, source: Node, place: Keys) -> Node:
        pairs = self._pairs(own, source, place)
        back = {j: i for i, j in pairs.items()}
        theirs: list[Identity] = [back.get(j, ("source", j)) for j in range(len(source.children))]
        others = dict(zip(theirs, source.children, strict=True))
        children, is_changed = [], False
        for identity in interleaved(range(len(own.children)), theirs, (), first=True):
            mine = own.children[identity] if isinstance(identity, int) else None
            node = self._child(mine, others.get(identity), place)
            # TOML writes an empty list as a key, and a full one as tables, which are no pair.
            if node and not mine and node.frame and not node.children and _is_defined(node, own):
                node = None
            is_changed |= node is not mine
            if node:
                model, siblings = (mine, own.children) if mine else (others[identity], source.children)
                space = None if model is siblings[0] else model.space
                children.append(Child(node, space, mine.indent if mine else None))
        if not is_changed:
            return own
        if not (children or source.children):
            return source
        return self._filled(own if own.children else source, children)

    def untracked_part(self, node: Node, place: Keys) -> Node:
        """Without what is tracked. A map or a list that is tracked as a whole stays, empty."""
        kept = []
        for child in node.children:
            inner = _place_of(child, place)
            if not self._is_tracked(child, inner):
                kept.append((child, child))
            elif self._only_holds(child, inner):
                kept.append((child, self.untracked_part(child, inner)))
            elif child.frame and self._ignored.covers_the_rest_of(inner[:-1]):
                kept.append((child, self._filled(child, [])))
        return self._with(node, kept)

    def tracked_part(self, node: Node, place: Keys) -> Node:
        if not (self._ignored.divide(place) and node.frame):
            return node
        inner = ((child, _place_of(child, place)) for child in node.children)
        return self._with(node, [(c, self.tracked_part(c, at)) for c, at in inner if self._is_tracked(c, at)])

    def _child(self, own: Node | None, source: Node | None, outer: Keys) -> Node | None:
        node = own or source
        assert node
        place = _place_of(node, outer)
        is_repeated = any(f"{one.value.partition(' ')[0]} " in self._anchors for one in (own, source) if one)
        if is_repeated or (own and source and own.text == source.text):
            return own
        if own and source and self._ignored.divide(place) and divisible(own, source):
            return self.container(own, source, place)
        if not any(self._is_tracked(one, place) for one in (own, source) if one):
            return replace(source, tail=own.tail) if own and source else source
        if not own and node.frame and self._ignored.covers(place) and not self._only_holds(node, place):
            return self._filled(node, [])  # each item is tracked, and not what holds them
        if (own and source) or not self._only_holds(node, place):
            return own
        return self.tracked_part(node, place) if own else self.untracked_part(node, place)

    def _only_holds(self, node: Node, place: Keys) -> bool:
        return bool(self._ignored.covers_the_rest_of(place) and node.frame)

    def _is_tracked(self, node: Node, place: Keys) -> bool:
        """Whether anything in it is. In YAML, so is what an alias repeats or a `<<` brings in."""
        ignored = self._ignored
        if node.key == "<<" or any(anchor in node.value for anchor in self._anchors):
            return True
        if node.group == COMMENT:
            return not ignored.covers_the_rest_of(place)
        if ignored.divide(place) and node.children:
            return any(self._is_tracked(child, _place_of(child, place)) for child in node.children)
        if node.frame and not node.children:
            return not any(map(ignored.covers_the_rest_of, (place, place[:-1])))
        return not ignored.covers(place)

    def _pairs(self, own: Node, source: Node, place: Keys) -> dict[int, int]:
        """A key is known by its name, and an item of a list by what is tracked in it."""
        by_key: dict[tuple[str, str | None], deque[int]] = defaultdict(deque)
        for j, child in enumerate(source.children):
            by_key[child.group, child.key].append(j)
        keyed = ((i, by_key[c.group, c.key]) for i, c in enumerate(own.children) if c.key is not None)
        pairs = {i: found.popleft() for i, found in keyed if found}
        old, new = ([(i, c) for i, c in enumerate(node.children) if c.key is None] for node in (own, source))
        if len(old) == len(new) == 1 and old[0][1].label == new[0][1].label == "":
            return {**pairs, old[0][0]: new[0][0]}
        if not (old and new):
            return pairs
        match = Match(*([self.tracked_part(c, _place_of(c, place)) for _, c in side] for side in (old, new)))
        return pairs | {old[i][0]: new[j][0] for i, j in match.pairs.items() if not _ids_differ(old[i][1], new[j][1])}

    def _with(self, node: Node, kept: Sequence[tuple[Node, Node]]) -> Node:
        """`kept` has each child that stays, and what it becomes."""
        if len(kept) == len(node.children) and all(old is new for old, new in kept):
            return node
        return self._filled(node, [Child(new, old.space, old.indent) for old, new in kept])

    def _filled(self, shell: Node, children: list[Child]) -> Node:
        assert shell.frame
        ranks = [child.node.rank for child in children if child.node.group != COMMENT]
        if ranks != sorted(ranks):
            children = sorted(children, key=lambda child: child.node.rank)
        children[:1] = [first._replace(space=None) for first in children[:1]]
        return filled(shell, shell.frame, children, self._reader)


def _ids_differ(one: Node, other: Node) -> bool:
    old, new = own_name(one), own_name(other)
    return bool(old and new and old[1] == new[1] in ("id", "uuid") and old != new)


def _is_defined(node: Node, container: Node) -> bool:
    return any(f"{child.label}/".startswith(f"{node.label}/") for child in container.children if node.key)


def _place_of(child: Node, outer: Keys) -> Keys:
    return outer if child.group == COMMENT else (*outer, *names_in(child.label or ""))
