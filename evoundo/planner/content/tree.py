"""The three-way merge of two edits to a tree of nodes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from evoundo.formats import Format, markdown
from evoundo.formats.node import COMMENT, Node, string
from evoundo.planner.content import clash
from evoundo.planner.content.align import pick
from evoundo.planner.content.clash import Clash, Mode
from evoundo.planner.content.effects import changes, line_place
from evoundo.planner.content.layout import reindented, style
from evoundo.planner.content.lines import merge_text
from evoundo.planner.content.siblings import Siblings, assemble
from evoundo.planner.content.survivors import Survivors

_SENTENCE = 5  # a string with fewer spaces is one value, and two edits to it always conflict


class TreeMerge:
    """With `respell`, a changed value is written afresh instead of copied: the way out when two layouts do not mix."""

    def __init__(self, format: Format, mode: Mode, roots: tuple[Node, Node, Node], *, respell: bool = False) -> None:
        self.format, self.mode, self.roots, self.respell = format, mode, roots, respell
        self.clashes: list[Clash] = []

    def run(self) -> Node:
        return self.entry(*self.roots, "")

    @cached_property
    def survivors(self) -> Survivors:
        return Survivors(*self.roots)

    def entry(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """Three versions of one entry."""
        if (target.text, target.tail, target.value) == (base.text, base.tail, base.value):
            return current
        if not self.respell and (current.text, current.tail, current.indent) == (base.text, base.tail, base.indent):
            return target if current.gap == target.gap else replace(target, gap=pick(base.gap, target.gap, current.gap))
        if len({base.key, target.key, current.key}) == 3:
            return self.conflict(place, "was renamed again", base, target, current)
        node = self.body(base, target, current, place)
        tail = self.comment(place, base.tail, target.tail, current.tail)
        head, named = self.head(base, target, current, node, place), current if base.key == target.key else target
        value = head + node.body if node.verbatim else node.value
        return replace(node, head=head, tail=tail, value=value, key=named.key, label=named.label, rank=named.rank)

    def head(self, base: Node, target: Node, current: Node, node: Node, place: str) -> str:
        if node.verbatim:
            return self.text(base.head, target.head, current.head, place)
        named = (
            target
            if base.key != target.key
            else pick(base.head, target.head, current.head) == target.head and target or current
        )
        if named.key == node.key and (named.flow, named.rank, "\n" in named.head) != (node.flow, node.rank, False):
            return node.head
        return named.head

    def comment(self, place: str, base: str, target: str, current: str) -> str:
        if len({base.strip(), target.strip(), current.strip()}) == 3 and current.strip():
            return self.text(base, target, current, place)
        return target if base.strip() == current.strip() != target.strip() else pick(base, target, current)

    def body(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """The version that the result is written like, with the merged body."""
        if base.verbatim and target.verbatim and current.verbatim:
            return self.code_or_prose(base, target, current, place)
        if _alike(base, target, current):
            return self.children(base, target, current, place)
        if target.value in (base.value, current.value):
            unchanged = (current.body, current.flow) == (base.body, base.flow) and not self.respell
            return target if unchanged and target.value == current.value else current
        if current.value == base.value:
            return self.spelled(target, current) if self.respell or base.rank != current.rank else target
        if (
            base.string
            and target.string
            and current.string
            and (merged := self.sentences(base, target, current, place))
        ):
            return merged
        return self.conflict(place, clash.CHANGED, base, target, current)

    def spelled(self, value: Node, like: Node) -> Node:
        body = self.format.spell(value)
        return replace(value, head=like.head, body=body, flow=like.flow, indent=like.indent, rank=like.rank)

    def sentences(self, base: Node, target: Node, current: Node, place: str) -> Node | None:
        """A prompt inside a config file is merged like one in a file of its own."""
        texts = base.string or "", target.string or "", current.string or ""
        lines = all("\n" in text.strip() for text in texts)
        if not lines and sum(char == " " or char > "\u2e7f" for char in texts[0][:1000]) < _SENTENCE:
            return None
        text, clashes = merge_text(*texts, markdown.outline, self.mode)
        if clashes and not lines:
            return None
        self.clashes += [found._replace(place=place, line=None) for found in clashes]
        value = string(text, "")
        bodies = (reindented(node.body, node.indent, current.indent) for node in (base, target, current))
        written, failed = merge_text(*bodies, markdown.outline, self.mode)  # type: ignore[call-arg]
        if self.respell or (failed and not clashes):
            return replace(self.spelled(value, current), key=current.key)
        return replace(current, body=written, value=value.value, string=text)

    def code_or_prose(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """Lines and the tree each see what the other cannot: a rewrapped paragraph, a moved item. Either may succeed."""
        known = len(self.clashes)
        attempts = [self.by_lines, self.by_children] if self.format.prose else [self.by_children, self.by_lines]
        if self.format.prose and base.head:
            attempts.reverse()
        failures = []
        for attempt in attempts:
            if (node := attempt(base, target, current, place)) is not None:
                if len(self.clashes) == known:
                    return node
                failures.append((node, self.clashes[known:]))
                del self.clashes[known:]
        self.clashes += failures[0][1]
        return failures[0][0]

    def by_lines(self, base: Node, target: Node, current: Node, place: str) -> Node:
        if base.head or base.flow or not base.expand and not base.frame:
            # The head is part of the text: it is the parent of the other lines, and may be where an edit ends.
            text = self.text(base.text, target.text, current.text, place)
            head = self.head(base, target, current, current, place) if current.head else ""
            if text.startswith(head):
                return replace(current, body=text[len(head) :], frame=None, children=(), expand=None)
            return self.conflict(place, clash.CHANGED, base, target, current)
        text, clashes = merge_text(base.body, target.body, current.body, self.format.outline, self.mode)
        self.clashes += [found._replace(place=place + line_place(base, target, found.line)) for found in clashes]
        return replace(current, body=text, frame=None, children=(), expand=None)

    def by_children(self, base: Node, target: Node, current: Node, place: str) -> Node | None:
        return self.children(base, target, current, place) if _alike(base, target, current) else None

    def text(self, base: str, target: str, current: str, place: str) -> str:
        text, clashes = merge_text(base, target, current, self.format.outline, self.mode)
        self.clashes += [found._replace(place=place, line=None) for found in clashes]
        return text

    def children(self, base: Node, target: Node, current: Node, place: str) -> Node:
        siblings = Siblings(base.children, target.children, current.children)
        merged: dict[object, Node] = {}
        for identity, (old, mine, theirs) in siblings.versions.items():
            known = old or mine or theirs
            assert known
            inner = place + (known.label or "")
            node = (
                self.entry(old, mine, theirs, inner)
                if old and mine and theirs
                else self.lone(siblings, identity, inner)
            )
            if node:
                merged[identity] = node
        order, disputed = siblings.order(self.mode)
        assert base.frame and target.frame and current.frame
        if disputed and base.frame.kind == "list":
            self.note(place, clash.REORDERED, base, target, current)
        frames = base.frame, target.frame, current.frame
        shell = target if style(current) is None or (style(current) == style(base) and style(target)) else current
        if (self.respell or style(target) == style(current) or base.flow != current.flow) and style(current):
            shell = current
        if not merged and (empty := next((node for node in (target, current) if not node.children), None)):
            return empty
        frame = replace(
            shell.frame or current.frame,
            mark=pick(*(frame.mark for frame in frames)),
            **self.edges(place, shell, base, target, current),
        )
        return assemble(shell, frame, (base, target, current), siblings, order, merged, self.format)

    def edges(self, place: str, shell: Node, *versions: Node) -> dict[str, str | bool]:  # type: ignore
        """What opens and closes a container, from the versions that are written like `shell`."""
        base, target, current = ((node if style(node) == style(shell) else shell) for node in versions)
        assert base.frame and target.frame and current.frame
        openings, closings = (
            [reindented(getattr(node.frame, part), node.indent, shell.indent) for node in (base, target, current)]
            for part in ("open", "close")
        )
        return {
            "open": self.comment(place, *openings),
            "close": self.comment(place, *closings),
            "trailing": pick(base.frame.trailing, target.frame.trailing, current.frame.trailing),
        }

    def lone(self, siblings: Siblings, identity: object, place: str) -> Node | None:
        """A child that some version lacks."""
        base, target, current = siblings.versions[identity]
        reason = self.objection(siblings, identity, place)
        if reason:
            self.note(place, reason, base, target, current)
            return target if self.mode.force else current
        return None if base else current or target

    def objection(self, siblings: Siblings, identity: object, place: str) -> str | None:
        base, target, current = siblings.versions[identity]
        if base and current:
            if (base.key, base.value) != (current.key, current.value) or _comments(current) - _comments(base):
                return clash.EDITED
            return clash.ADDED_TO if siblings.extended(identity) else None
        if base and target:
            found = list(changes(target, base, "")) if (base.value, base.key) != (target.value, target.key) else []
            if any(change.old or not change.new or self.survivors.lives_on(change.new) for change in found):
                return clash.REMOVED
            return clash.REMOVED if found and siblings.replaced(identity) else None
        if base:
            return clash.LIVES_ON if siblings.replaced(identity) or self.survivors.lives_on(base) else None
        if target and current:
            return clash.RECREATED if target.value != current.value else None
        if target and (siblings.rivalled(identity) or self.survivors.came_back(target)):
            return clash.RECREATED
        return None

    def conflict(self, place: str, reason: str, base: Node, target: Node, current: Node) -> Node:
        self.note(place, reason, base, target, current)
        if not self.mode.force:
            return current
        return self.spelled(target, current) if self.respell and not target.verbatim else target

    def note(self, place: str, reason: str, base: Node | None, target: Node | None, current: Node | None) -> None:
        keyed = len({node.key for node in (base, target, current) if node}) > 1
        shown = (node and (node.text.strip() if keyed else node.shown) for node in (target, base, current))
        self.clashes.append(Clash(place, reason, *shown))


def _alike(*nodes: Node) -> bool:
    """Whether they are containers of one kind."""
    kinds = {frame.kind if (frame := node.opened().frame) else None for node in nodes}
    return len(kinds) == 1 and None not in kinds


def _comments(node: Node) -> set[str]:
    inside: Sequence[Node] = [] if node.verbatim else [child for _, child in node.walk()]
    return {(child.body if child.group == COMMENT else child.tail).strip() for child in [node, *inside]} - {""}
