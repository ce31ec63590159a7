"""Prepares a merge with what the later versions of a file show, and three texts cannot.

The undo of a part that has moved is made at its present place, and that of a part that is gone for good is dropped.
Both are taken out of the target, so that the merge, with all its checks, is left with the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from evoundo.model import address
from evoundo.model.change import PreparedMerge, Revision
from evoundo.model.content import Content
from evoundo.resources.files.formats.encoding import Document, decode, printable
from evoundo.resources.files.formats.node import Malformed, Node, duplicates, indent_at
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.syntax import reader_of
from evoundo.resources.files.merge import numbering
from evoundo.resources.files.merge.conflict import Mode
from evoundo.resources.files.merge.effects import changes, divisible
from evoundo.resources.files.merge.identity import is_comment
from evoundo.resources.files.merge.layout import filled, placed, reindented, whole_text
from evoundo.resources.files.merge.line_conflicts import new_flaw
from evoundo.resources.files.merge.moved_nodes import TARGET, MovedNodes, comments
from evoundo.resources.files.merge.node_conflicts import NodeConflicts
from evoundo.resources.files.merge.order import interleaved
from evoundo.resources.files.merge.siblings import Identity, Siblings
from evoundo.resources.files.merge.steps import with_children
from evoundo.resources.files.merge.tracing import Removed, Tracer, Trail, TreeVersion, is_the_same_line, said
from evoundo.resources.files.merge.tree import NodeMerge

_MOST_READ = 4 << 20  # bytes, of all versions together
_MOST_TRACED = 200
_CACHED_SIZE = 64 << 10


def prepared(
    path: str, target: bytes, revisions: Sequence[Revision], since: Callable[[], Iterable[str]]
) -> PreparedMerge | None:
    """`revisions` lead from the base to the current file. None if they show nothing that helps."""
    if sum(each.content.size for each in revisions) > _MOST_READ:
        return None
    if not (documents := decode(target, *(each.content.read() for each in revisions))):
        return None
    reader = reader_of(path, documents[0].text, documents[1].text, documents[-1].text)
    roots = [_read(reader, document.text) for document in documents]
    wanted, base, current = roots[0], roots[1], roots[-1]
    if not (wanted and base and current):
        return None
    tracer = Tracer([TreeVersion(wanted, [Revision(None, Content(target))]), *_readable(roots[1:], revisions)], since)
    parts = _Parts(reader, (base, wanted, current), tracer)
    rest = parts.without_settled((base,), wanted, current, "")
    if rest is wanted or not (undone := parts.with_moved(current)):
        return None
    texts = _written(reader, documents[0], wanted, rest), _written(reader, documents[-1], current, undone)
    if texts[0] is None or texts[1] is None:
        return None
    removed = {address.join(path, printable(place)): by for place, by in parts.removed.items()}
    not_returned = tuple(address.join(path, printable(place)) for place in parts.not_returned)
    return PreparedMerge(texts[0], texts[1], removed, not_returned)


class _Parts:
    def __init__(self, reader: FormatReader, roots: tuple[Node, Node, Node], tracer: Tracer) -> None:
        self._reader, self._roots, self._tracer = reader, roots, tracer
        self._moved_nodes = MovedNodes(*roots)
        self.removed: dict[str, str] = {}  # each place, with the entry that removed it
        self.not_returned: list[str] = []
        self._traced = self._unsettled = 0
        self._moved: dict[Node, tuple[Node, Node | None]] = {}  # a current node, with its base and its target
        self._above_moved: set[Node] = set()

    def without_settled(self, trail: Trail, target: Node, current: Node | None, place: str) -> Node:
        """`target`, with the base's version of each part inside it that is gone or has moved."""
        base = trail[-1]
        if not divisible(base, target) or (current and current.text == base.text):
            return target
        siblings = Siblings(base, target, current if current and divisible(base, current) else base)
        conflicts = NodeConflicts(siblings, self._moved_nodes)
        chosen: dict[Identity, Node | None] = {each: versions.target for each, versions in siblings.versions.items()}
        for index, old in enumerate(base.children):
            _, mine, theirs = siblings.versions[index]
            if mine and _as_written(mine) == _as_written(old):
                continue
            below, inner = (*trail, old), place + (old.label or "")
            if siblings.containers[2] is base or not _is_in_place(siblings, index):
                theirs = None
                if self._is_one_part(conflicts, index) and self._settle(below, mine, inner):
                    chosen[index] = old
                    continue
                self._unsettled += 1
            if mine and not siblings.my_doubts.about(index):
                chosen[index] = self.without_settled(below, mine, theirs, inner)
        if all(node is siblings.versions[each].target for each, node in chosen.items()):
            return target
        order = interleaved(siblings.ids[1], siblings.ids[0], (), first=True)
        kept = {each: node for each in order if (node := chosen[each])}
        shell = target if target.children else replace(base, head=target.head, tail=target.tail)
        assert shell.frame
        return filled(shell, shell.frame, placed(shell, Siblings(base, target, base), kept), self._reader)

    def with_moved(self, node: Node) -> Node | None:
        """A node of the current file, with the undo made in all that has moved. None if two of those do not agree."""
        result = node
        if node in self._above_moved:
            children: dict[Node, Node | None] = {}
            for child in node.children:
                if child in self._moved and self._moved[child][1] is None:
                    children[child] = None
                elif undone := self.with_moved(child):
                    children[child] = undone
                else:
                    return None
            result = with_children(node, children, self._reader)
        base, target = self._moved.get(node, (node, None))
        return self._merged(base, target, result) if target else result

    def _is_one_part(self, conflicts: NodeConflicts, index: int) -> bool:
        """Whether the change surely made or edited this child, and did not put it in place of another or move it."""
        siblings = conflicts.siblings
        old, mine, _ = siblings.versions[index]
        assert old
        if is_comment(old) and self._moved_nodes.commented_out.by_the_change(old.value):
            return False
        if mine is None:
            return not conflicts.may_be_rewritten(old) and not self._moved_nodes.is_in_target(old)
        doubts = siblings.my_doubts
        return not doubts.about(index) and index not in doubts.moved and is_the_same_line(mine, old)

    def _settle(self, trail: Trail, target: Node | None, place: str) -> bool:
        self._traced += 1
        base, fate = trail[-1], self._traced <= _MOST_TRACED and self._tracer.fate(trail, target)
        if isinstance(fate, Removed):
            found = list(changes(target, base, "")) if target else []
            if any(self._moved_nodes.lives_on(new, TARGET) for _, old, new in found if new and not old):
                return False  # the change had moved it here, so it may be due elsewhere
            self.removed[place] = fate.by
            self.not_returned += [place] * any(not new for _, _, new in found)
            return True
        if not fate or fate[-1] in self._moved or is_comment(base):
            return False
        now = fate[-1]
        if target is None:
            if len({(node.key, said(node), *comments(node)) for node in (base, now)}) > 1 or _has_a_comment(fate):
                return False
        elif not (target := self._to_make_at(trail, target, now, place)):
            return False
        self._moved[now] = base, target
        self._above_moved.update(fate[:-1])
        return True

    def _to_make_at(self, trail: Trail, target: Node, now: Node, place: str) -> Node | None:
        """What is left of the target of a part that has moved. Its merge sees no other part, so it cannot tell whether
        something that has left it lives on: each such thing must be settled."""
        unsettled, earlier = self._unsettled, (dict(self.removed), list(self.not_returned), dict(self._moved))
        rest = self.without_settled(trail, target, now, place)
        if unsettled == self._unsettled and self._merged(trail[-1], rest, now):
            return rest
        self.removed, self.not_returned, self._moved = earlier
        return None

    def _merged(self, base: Node, target: Node, current: Node) -> Node | None:
        merger = NodeMerge(self._reader, Mode(), self._roots)
        if base.verbatim and self._reader.prose:
            base, target = (_at_the_margin_of(current, node) for node in (base, target))
        if base.key == target.key and (not base.verbatim or (base.head == target.head and base.children)):
            # Its name, the level of its heading and its signature belong to its new place.
            base, target = (replace(node, head=current.head, key=current.key) for node in (base, target))
        if not (self._reader.prose and current.verbatim):
            node = merger.entry(base, target, current, "")
            return None if merger.conflicts else replace(node, rank=current.rank)
        # As a page of its own, since in prose the lines and the tree check each other.
        old, wanted, found = (_read(self._reader, f"{node.text}\n") for node in (base, target, current))
        if not (old and wanted and found):
            return None
        text = merger.entry(old, wanted, found, "").text.removesuffix("\n")
        return None if merger.conflicts else replace(current, head="", body=text, frame=None, children=())


def _as_written(node: Node) -> tuple[str, str]:
    """Without the numbers of a list."""
    return node.value if node.verbatim else node.text, node.tail


def _is_in_place(siblings: Siblings, index: int) -> bool:
    """Whether the three texts alone show which child of the current file this one is."""
    old, _, now = siblings.versions[index]
    return old is not None and now is not None and not siblings.their_doubts.about(index) and is_the_same_line(old, now)


def _at_the_margin_of(model: Node, node: Node) -> Node:
    """The same lines of prose, at another depth of a list."""
    old, new = (indent_at(each.text, 0) for each in (node, model))
    return replace(node, head=new + node.head.removeprefix(old), body=reindented(node.body, old, new))


def _has_a_comment(trail: Trail) -> bool:
    siblings = trail[-2].children
    return any(map(is_comment, siblings[: siblings.index(trail[-1])][-1:]))


def _readable(roots: Sequence[Node | None], revisions: Sequence[Revision]) -> Iterator[TreeVersion]:
    """A version that does not parse counts as a part of the next entry."""
    first = 0
    for at, root in enumerate(roots):
        if root:
            yield TreeVersion(root, revisions[first : at + 1])
            first = at + 1


def _read(reader: FormatReader, text: str) -> Node | None:
    """The undos of many entries are tried on the same versions."""
    try:
        return _cached_read(reader, text) if len(text) <= _CACHED_SIZE else reader.read(text)
    except Malformed:
        return None


@lru_cache(maxsize=256)
def _cached_read(reader: FormatReader, text: str) -> Node:
    return reader.read(text)


def _written(reader: FormatReader, document: Document, old: Node, new: Node) -> bytes | None:
    """The text is read again, and must mean what the tree does."""
    text = document.text if new is old else whole_text(new)
    root = _read(reader, text)
    if not root or (not new.verbatim and root.value != new.value) or duplicates(root) - duplicates(old):
        return None
    if reader.prose:
        text = numbering.counted_on(text, document.text, reader.outline)
        if new_flaw(text, document.text):
            return None
    try:
        return replace(document, text=text).encode()
    except UnicodeEncodeError:
        return None
