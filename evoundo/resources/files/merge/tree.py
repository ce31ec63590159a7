"""The three-way merge of two edits to a tree of nodes."""

from __future__ import annotations

import re
from dataclasses import replace

from evoundo.resources.files.formats.markdown import reader as markdown
from evoundo.resources.files.formats.node import COMMENT, Frame, Node, quote
from evoundo.resources.files.formats.reader import FormatReader, Outline
from evoundo.resources.files.formats.text import reader as plain
from evoundo.resources.files.merge import conflict, line_conflicts, second_opinion
from evoundo.resources.files.merge.align import is_sentence, likeness, pick
from evoundo.resources.files.merge.asides import loses_an_edit
from evoundo.resources.files.merge.conflict import Mode, PlaceConflict
from evoundo.resources.files.merge.effects import divisible, is_void, line_places
from evoundo.resources.files.merge.evidence import RELATED
from evoundo.resources.files.merge.layout import filled, placed, reindented, style
from evoundo.resources.files.merge.lines import merge_text
from evoundo.resources.files.merge.moved_nodes import MovedNodes
from evoundo.resources.files.merge.node_conflicts import NodeConflicts
from evoundo.resources.files.merge.order import merged_order, with_comments
from evoundo.resources.files.merge.placement import joins_statements
from evoundo.resources.files.merge.siblings import Identity, Siblings, Versions
from evoundo.resources.files.merge.tables import with_arrays_in_order

_PROMPT = re.compile(r"""(?:"{3}|'{3}|`)[^"`]*\n#+ """)  # a string in code that has headings
_STRING_PREFIX = re.compile(r"""\b[a-zA-Z]{1,2}(?="{3}|'{3})""")


class NodeMerge:
    """With `respell`, a changed value is written afresh instead of copied: the way out when two layouts do not mix."""

    def __init__(
        self, reader: FormatReader, mode: Mode, roots: tuple[Node, Node, Node], *, respell: bool = False
    ) -> None:
        self.reader, self.mode, self.respell = reader, mode, respell
        self.moved_nodes = MovedNodes(*roots)
        self.conflicts: list[PlaceConflict] = []

    def entry(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """Three versions of one entry, as one."""
        if _written(target) == _written(base):
            return current
        if _written(current) == _written(base) and not self.respell:
            return target
        if len({base.key, target.key, current.key}) == 3:
            return self.conflict(place, conflict.RENAMED, base, target, current)
        named = current if base.key == target.key else target
        if base.verbatim and target.verbatim and current.verbatim:
            node = self.code_or_prose(base, target, current, place)
            node = replace(node, value=node.text)
        else:
            node = self.value(base, target, current, place)
            # A head fits only a value that is written in its style: `a = ` is no head for a table's keys.
            head = named if base.key != target.key else target if base.head == current.head else current
            if node.key != named.key or (head.flow, head.rank) == (node.flow, node.rank):
                node = replace(node, head=head.head)
            if loses_an_edit(base, target, current, node):
                return self.conflict(place, conflict.CHANGED, base, target, current)
        tail = self.remark(base.tail, target.tail, current.tail, place)
        return replace(node, tail=tail, key=named.key, label=named.label)

    def value(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """The version that the result is written like, with the merged body."""
        if divisible(base, target) and divisible(base, current):
            return self.children(base, target, current, place)
        if current.value == base.value:
            if target.value == base.value and (current.body != base.body or self.respell):
                return current
            return self.spelled(target, current) if self.respell or base.rank != current.rank else target
        if target.value == current.value:
            return current
        if all(node.string for node in (base, target, current)) and (text := self.string(base, target, current, place)):
            return text
        return current if target.value == base.value else self.conflict(place, conflict.CHANGED, base, target, current)

    def string(self, base: Node, target: Node, current: Node, place: str) -> Node | None:
        """A prompt inside a config file is merged like one in a file of its own. A short string is one value."""
        old, wanted, found = base.string or "", target.string or "", current.string or ""
        has_lines = "\n" in old or ("\n" in wanted and "\n" in found)
        if not has_lines and not is_sentence(old):
            return None
        text, conflicts = merge_outlined(old, wanted, found, markdown.outline, self.mode.at(place))
        if conflicts and not has_lines:
            return None
        self.conflicts += [each.within(place) for each in conflicts]
        merged = replace(current, value=quote(text), string=text)
        if conflicts and self.mode.gives_up:
            return merged
        old, wanted, found = (reindented(node.body, node.indent, current.indent) for node in (base, target, current))
        merge = merge_outlined if self.mode.restoring else merge_text  # the same conflicts, for the same answers
        body, failed = merge(old, wanted, found, markdown.outline, self.mode.at(place))
        if self.respell or (failed and not conflicts):
            return current if text == current.string else self.spelled(merged, current)
        return replace(merged, body=body)

    def code_or_prose(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """Code is merged by its tree as far as that goes, since equal lines stand all over it."""
        if self.reader.prose and not base.head and base.frame:
            return self.prose(base, target, current, place)
        if node := self.by_children(base, target, current, place):
            return node
        if (
            len({tuple(_STRING_PREFIX.findall(node.text)) for node in (base, target, current)}) > 1
            and not self.reader.prose
        ):
            return self.conflict(place, conflict.CHANGED, base, target, current)  # its braces may mean something else
        merge = merge_text if self.reader.prose else merge_outlined
        mode = replace(self.mode.at(place), identified=_is_named(base, target, current) and "\n" not in base.text)
        outline = markdown.outline if _PROMPT.search(base.text) else self.reader.outline
        text, conflicts = merge(base.text, target.text, current.text, outline, mode)
        self.conflicts += [each.within(place) for each in conflicts]
        return replace(current, head="", body=text, frame=None, children=())

    def prose(self, base: Node, target: Node, current: Node, place: str) -> Node:
        """Lines see a rewrapped paragraph, and the tree sees a moved item or a look-alike. Each checks the other."""
        texts = base.text, target.text, current.text
        text, of_lines = merge_text(*texts, self.reader.outline, self.mode.at(place))
        if (self.mode.on_conflict == "keep-later" and not self.mode.asking) or not any(each.firm for each in of_lines):
            known = len(self.conflicts)
            by_tree = self.by_children(base, target, current, place)
            assert by_tree
            of_tree, self.conflicts[known:] = self.conflicts[known:], []
            found = second_opinion.overrules(texts, (text, of_lines), (by_tree.text, of_tree), self.reader.outline)
            if found is not None:
                self.conflicts += found
                return by_tree
        lines = [each.line for each in of_lines]
        inner = line_places(base, [line for line in lines if line >= 0])
        inner |= {~line: at for line, at in line_places(target, [~line for line in lines if line < 0]).items()}
        self.conflicts += [each.on_line(place + inner[each.line]) for each in of_lines]
        return replace(current, body=text, frame=None, children=())

    def by_children(self, base: Node, target: Node, current: Node, place: str) -> Node | None:
        if not divisible(base, target) or not divisible(base, current):
            return None
        if _frame(base).flow and any(side.head != base.head and side.body != base.body for side in (target, current)):
            return None  # these may be the arguments of another call, as in `f(a)` and `g(f(a))`
        mode = replace(self.mode.at(place), identified=_is_named(base, target, current))
        head, conflicts = merge_outlined(base.head, target.head, current.head, self.reader.outline, mode)
        self.conflicts += [each.within(place) for each in conflicts]
        node = replace(self.children(base, target, current, place), head=head)
        if self.reader.prose and (reason := line_conflicts.new_flaw(node.text, target.text, current.text)):
            self.note(place, reason, Versions(base, target, current))
        return node

    def children(self, base: Node, target: Node, current: Node, place: str) -> Node:
        siblings = Siblings(base, target, current)
        node_conflicts = NodeConflicts(siblings, self.moved_nodes)
        merged: dict[Identity, Node | None] = {}
        restored: set[Identity] = set()
        known = len(self.conflicts)
        for identity, versions in siblings.versions.items():
            old, mine, theirs = versions
            if reason := node_conflicts.reason(identity):
                shown = versions._replace(current=theirs or siblings.look_alikes.get(identity))
                if self.note(place + versions.label, reason, shown):
                    restored.add(identity)
                merged[identity] = mine if identity in restored else theirs
            elif old and mine and theirs:
                merged[identity] = self.entry(old, mine, theirs, place + versions.label)
            else:
                merged[identity] = None if old else theirs or mine
        # What a child that stays had replaced cannot come back beside it, unless that was asked for.
        staying = (each for each, (_, mine, _) in siblings.versions.items() if not mine and merged[each])
        merged |= dict.fromkeys(set(siblings.replaced_by(staying)) - restored)
        order, disputed = _order(siblings, self.mode)
        if disputed or (len(self.conflicts) == known and node_conflicts.of_all()):
            reason = node_conflicts.of_all() or conflict.REORDERED
            if self.note(place, reason, Versions(base, target, current)):
                order, _ = _order(siblings, replace(self.mode, on_conflict="force"))
        kept = {identity: node for identity in with_comments(order, siblings) if (node := merged[identity])}
        if not self.reader.prose and joins_statements(list(kept.values()), current, target):
            self.note(place, conflict.JOINED, Versions(base, target, current))
        if not kept and (empty := next((node for node in (target, current) if not node.children), None)):
            return empty
        # The target's layout comes back only if later work kept the one that replaced it.
        restyled = style(current) == style(base) != style(target) and base.flow == current.flow and not self.respell
        shell = target if style(target) and (restyled or not style(current)) else current
        shell = target if is_void(target) and all(node.verbatim for node in kept.values()) else shell
        frame = self.frame(shell, (base, target, current), place)
        return filled(shell, frame, placed(shell, siblings, kept), self.reader)

    def frame(self, shell: Node, versions: tuple[Node, Node, Node], place: str) -> Frame:
        """What opens and closes a container, leaving out the versions that differ from `shell` in layout alone."""
        own = _frame(shell)

        def edge(part: str) -> str:
            texts = []
            for node in versions:
                text = reindented(getattr(_frame(node), part), node.indent, shell.indent)
                says_more = _frame(node).flow == own.flow and text.strip() != getattr(own, part).strip()
                texts.append(text if says_more or style(node) == style(shell) else getattr(own, part))
            return self.remark(texts[0], texts[1], texts[2], place)

        trailing = [_frame(node).trailing if style(node) == style(shell) else own.trailing for node in versions]
        mark = pick(*(_frame(node).mark for node in versions))
        return replace(own, open=edge("open"), close=edge("close"), trailing=pick(*trailing), mark=mark)

    def remark(self, base: str, target: str, current: str, place: str) -> str:
        """Three versions of a comment, with the white space around it."""
        if len({base.strip(), target.strip(), current.strip()}) == 3 and current.strip():
            return self.text(base, target, current, place)
        if (
            base.strip()
            and not current.strip()
            and likeness(base, target) < RELATED
            and self.moved_nodes.comments_dropped
        ):
            return target  # what went since is not the target's comment, but one that had replaced it
        return target if base.strip() == current.strip() != target.strip() else pick(base, target, current)

    def text(self, base: str, target: str, current: str, place: str) -> str:
        text, conflicts = merge_text(base, target, current, self.reader.outline, self.mode.at(place))
        self.conflicts += [each.within(place) for each in conflicts]
        return text

    def spelled(self, value: Node, like: Node) -> Node:
        body = self.reader.spell(value)
        return replace(value, head=like.head, body=body, flow=like.flow, indent=like.indent, rank=like.rank)

    def conflict(self, place: str, reason: str, base: Node, target: Node, current: Node) -> Node:
        if not self.note(place, reason, Versions(base, target, current)):
            return current
        return self.spelled(target, current) if self.respell and not target.verbatim else target

    def note(self, place: str, reason: str, versions: Versions) -> bool:
        """Records a conflict, and says whether the target wins there."""
        keys = {node.key for node in versions if node}
        base, target, current = ((n.text.strip() if len(keys) > 1 else n.shown) if n else None for n in versions)
        found = PlaceConflict(place, reason, target, base, current, key=(self.mode.inside, place, target, base))
        node = next(filter(None, versions))
        if node.group == COMMENT:
            found = found.within(place, "a comment")
        self.conflicts.append(found.within(place) if node.label is None else found)
        return self.mode.restores(found)


def merge_outlined(
    base: str, target: str, current: str, outline: Outline, mode: Mode
) -> tuple[str, list[PlaceConflict]]:
    """Merges text that has no tree of its own, such as a prompt in a config or a long statement, as a file of prose."""
    if not any("\n" in text.strip() for text in (base, target, current)):
        return merge_text(base, target, current, outline, mode)
    roots = plain.read(base, outline), plain.read(target, outline), plain.read(current, outline)
    merger = NodeMerge(replace(plain.READER, outline=outline), mode, roots)
    return merger.entry(*roots, "").text, merger.conflicts


def _order(siblings: Siblings, mode: Mode) -> tuple[list[Identity], bool]:
    order, disputed = merged_order(*siblings.ids, mode)
    is_map = _frame(siblings.containers[0]).kind == "map"
    return with_arrays_in_order(order, siblings, mode) if is_map else (order, disputed)


def _is_named(base: Node, target: Node, current: Node) -> bool:
    return base.key is not None and base.key == target.key == current.key


def _written(node: Node) -> tuple[str, ...]:
    return node.head, node.body, node.tail, node.indent, node.value


def _frame(node: Node) -> Frame:
    assert node.frame
    return node.frame
