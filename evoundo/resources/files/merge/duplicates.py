"""What the target would put back may be back already, in another form or place. Both together would say it twice."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from evoundo.resources.files.formats.node import Node
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.merge.align import TELLING, TextIndex, likeness, words
from evoundo.resources.files.merge.doubts import kind_of
from evoundo.resources.files.merge.evidence import Actions, LaterCode, actions, is_edit, is_long, subject
from evoundo.resources.files.merge.identity import KINDS, is_block, is_command, is_comment, is_statement, name_of
from evoundo.resources.files.merge.moved_nodes import MovedNodes, inside
from evoundo.resources.files.merge.siblings import Siblings

_NEARLY_SAME = 0.8
_FAIRLY_ALIKE = 0.7
_ALIKE = 0.6
_MOST_COMPARED = 50


class Duplicates:
    def __init__(self, siblings: Siblings, moved_nodes: MovedNodes) -> None:
        self.siblings, self.moved_nodes = siblings, moved_nodes

    def of_returning(self, index: int) -> bool:
        """For a child that only the target has."""
        node = self.siblings.mine.new[index]
        if self.moved_nodes.came_back(node) or self.moved_nodes.commented_out.since(node):
            return True
        is_import = node.group == ITEM and node.frame and node.frame.flow
        if node.key is not None or is_comment(node) or is_import:
            return False
        if node.verbatim and kind_of(node) in self._later_kinds:
            return True
        if self._has_a_near_copy(index, node) or name_of(node) in self._later_names or self._is_done_again(node):
            return True
        if node.verbatim and not node.flow and self._is_done_in_its_place(index, node):
            return True
        return node.value in self._later_values or self._joins_a_later_array(node)

    def of_edited(self, base: Node, target: Node, current: Node) -> bool:
        """For a child to which the target gives back an old name or content."""
        if target.key is not None:
            return target.key not in (base.key, current.key) and any(each.key == target.key for each in self._later)
        if target.value in (base.value, current.value):
            return False
        if name_of(target) != name_of(current) and name_of(target) in self._later_names:
            return True
        near = (
            self._later_texts.like(target.value, _ALIKE)
            if (target.verbatim or target.string) and not target.children
            else []
        )
        if target.value in self._later_values or any(
            _restores(base, target, later) for later in near if later != current.value
        ):
            return True
        if target.verbatim and kind_of(target) != kind_of(current) and kind_of(target) in self._later_kinds:
            return True
        if is_statement(target) and not is_block(target):
            here = Actions([base.value, current.value])
            if any(action in self._later_code.done for action in actions(target.value) if action not in here):
                return True
        rewritten = not target.children and base.value == current.value and not is_edit(base.value, target.value)
        return rewritten and self._is_done_again(target)

    def _has_a_near_copy(self, index: int, node: Node) -> bool:
        """It takes less likeness in its old place, or where no other sibling had its subject."""
        if not _is_sentence(node):
            return False
        beside = (later.value for later in self.siblings.added_beside(index)[:_MOST_COMPARED])
        copies = [text for text in beside if likeness(text, node.value) >= _FAIRLY_ALIKE]
        is_usual = subject(node.value) in self._known_subjects
        copies += self._later_texts.like(node.value, _NEARLY_SAME if is_usual else _FAIRLY_ALIKE)
        return any(subject(copy) == subject(node.value) or is_long(words(copy)) for copy in copies)

    def _is_done_in_its_place(self, index: int, node: Node) -> bool:
        """Where more siblings do the same, a first string tells calls apart, and an item's label is a habit."""
        beside = Actions(later.value for later in self.siblings.added_beside(index)[:_MOST_COMPARED])
        for name, about in actions(node.value):
            is_usual = (name, "") in self._known_actions
            if (is_statement(node) or not is_usual) and (name, about if is_usual else "") in beside:
                return True
        return False

    def _joins_a_later_array(self, node: Node) -> bool:
        """Whether an array of TOML tables would get back a name that later work has given to another."""
        if not node.group.startswith("/") or not any(later.group == node.group for later in self._later):
            return False
        return any(old.value == node.value and old.group != node.group for old in self.siblings.mine.old)

    def _is_done_again(self, node: Node) -> bool:
        return node.verbatim and not node.flow and self._later_code.repeats(node.value)

    @cached_property
    def _later(self) -> list[Node]:
        """The children that later work has added or edited, other than those that it put back."""
        versions = self.siblings.versions.values()
        return [
            now
            for base, wanted, now in versions
            if now and now.value not in (base and base.value, wanted and wanted.value)
        ]

    @cached_property
    def _known_subjects(self) -> set[tuple[str, ...]]:
        return {subject(node.value) for node in self.siblings.mine.old}

    @cached_property
    def _known_actions(self) -> Actions:
        return Actions(node.head if is_block(node) else node.value for node in self.siblings.mine.old)

    @cached_property
    def _later_texts(self) -> TextIndex:
        return TextIndex(node.value for node in self._later)

    @cached_property
    def _later_values(self) -> set[str]:
        return set() if is_command(self.siblings.mine.new) else {node.value for node in self._later}

    @cached_property
    def _later_names(self) -> set[tuple[str, str, str]]:
        """The names, paths and commands by which only later records are known."""
        known = set(map(name_of, self.siblings.mine.old))
        return {name for name in map(name_of, self._later) if name and name not in known and name[1] not in KINDS}

    @cached_property
    def _later_kinds(self) -> set[str]:
        """The heads of the blocks that later work has added."""
        base, _, current = (Counter(map(kind_of, filter(is_block, each.children))) for each in self.siblings.containers)
        return set(current - base)

    @cached_property
    def _later_code(self) -> LaterCode:
        base, _, current = self.siblings.containers
        return LaterCode(_statements(base), _statements(current))


def _restores(base: Node, target: Node, later: str) -> bool:
    """Whether a later sibling that is like the target's child has what the target would put back into it."""
    wanted = words(target.value) - words(base.value)
    closer = likeness(target.value, later) > likeness(base.value, later) or bool(wanted & words(later))
    return subject(later) == subject(target.value) and (closer or subject(base.value) != subject(later))


def _statements(container: Node) -> list[str]:
    """Its statements, and those inside them. A block counts by its head."""
    found = (node for node in inside(container) if node.verbatim and not node.flow and not is_comment(node))
    return [node.head if is_block(node) else node.value for node in found]


def _is_sentence(node: Node) -> bool:
    is_text = node.verbatim or bool(node.string)
    return is_text and not (is_statement(node) and node.children) and len(words(node.value)) >= TELLING
