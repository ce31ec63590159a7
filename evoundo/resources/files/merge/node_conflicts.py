"""Why a child of a container cannot simply go, come back, stay away or be merged on its own."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from evoundo.model.state import parents
from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.merge import conflict, tables
from evoundo.resources.files.merge.align import likeness, words
from evoundo.resources.files.merge.doubts import substance
from evoundo.resources.files.merge.duplicates import Duplicates
from evoundo.resources.files.merge.effects import changes
from evoundo.resources.files.merge.evidence import RELATED, is_edit, is_long, subject
from evoundo.resources.files.merge.identity import is_comment, is_statement
from evoundo.resources.files.merge.moved_nodes import CURRENT, TARGET, MovedNodes, comments, fingerprint
from evoundo.resources.files.merge.placement import Placement
from evoundo.resources.files.merge.siblings import Identity, Siblings

_SHORT = 10  # words
_MOST_DUPLICATES = 100


class NodeConflicts:
    def __init__(self, siblings: Siblings, moved_nodes: MovedNodes) -> None:
        self.siblings, self.moved_nodes = siblings, moved_nodes
        self.placement, self.duplicates = Placement(siblings), Duplicates(siblings, moved_nodes)

    def of_all(self) -> str | None:
        """Why the children cannot be merged as a whole."""
        if self.placement.has_disputed_twins:
            return conflict.TWINS
        if self.placement.shifts_an_argument:
            return conflict.ARGUMENTS
        return conflict.REORDERED if self.placement.has_unclear_order else None

    def reason(self, identity: Identity) -> str | None:
        match identity, *self.siblings.versions[identity]:
            case int(index), Node() as base, Node() as target, Node() as current:
                return self.of_kept(index, base, target, current)
            case int(index), Node() as base, None, Node() as current:
                return self.of_going(index, base, current)
            case int(index), Node() as base, Node() as target, None:
                return self.of_removed(index, base, target)
            case int(index), Node() as base, None, None:
                return self.of_gone(index, base)
            case (_, int(index)), None, Node() as target, Node() as current:
                return self.of_put_back(index, target, current)
            case (_, int(index)), None, Node() as target, None:
                return self.of_returning(index, target)
        return None

    def of_kept(self, index: int, base: Node, target: Node, current: Node) -> str | None:
        """For a child that all three versions seem to have."""
        siblings = self.siblings
        if (base.text, base.tail) == (target.text, target.tail):
            return None
        old, wanted, found = ((node.key, substance(node), comments(node)) for node in (base, target, current))
        if wanted == old:
            return None
        if wanted != found:
            if siblings.their_doubts.about(index):
                return conflict.LOOK_ALIKE
            if found != old and (siblings.my_doubts.about(index) or _is_rewritten(base, target, current)):
                return conflict.EDITED
        if base.key != target.key and (
            index in self.extended or (index in self.placement.commented_since and siblings.my_doubts.about(index))
        ):
            return conflict.ADDED_TO
        if self.duplicates.of_edited(base, target, current):
            return conflict.RECREATED
        returns_a_value = target.value not in (base.value, current.value) and not base.verbatim
        return conflict.CHANGED if returns_a_value and base.key in self.defined_again else None

    def of_going(self, index: int, base: Node, current: Node) -> str | None:
        """For a child that the target lacks."""
        doubts, placement = self.siblings.their_doubts, self.placement
        had, has = comments(base), comments(current)
        if (base.key, substance(base)) != (current.key, substance(current)) or has - had:
            return conflict.EDITED
        if base.verbatim and base.text != current.text and _item_depths(base) != _item_depths(current):
            return conflict.EDITED  # unlike a formatter, later work gave an item another parent
        if self.moved_nodes.target_has_any(had - has):
            return conflict.EDITED  # it has only moved or got a new name, and would take a lost comment along
        if doubts.about(index):
            return conflict.LOOK_ALIKE
        if (
            doubts.moved
            and (base.key is None or self.siblings.ordered)
            and not is_comment(base)
            and index in self.replaced[TARGET]
        ):
            return conflict.REORDERED
        commented_out = self.moved_nodes.commented_out
        if is_comment(base) and commented_out.by_the_change(base.value) and commented_out.was_disturbed(base):
            return conflict.ADDED_TO
        built_on = index in self.extended or index in placement.commented_since or placement.has_later_label(index)
        return conflict.ADDED_TO if built_on else None

    def of_removed(self, index: int, base: Node, target: Node) -> str | None:
        """For a child that later work removed. That is no obstacle if the target only takes things out of it."""
        siblings, lives_on = self.siblings, self.moved_nodes.lives_on
        if index in siblings.look_alikes:
            return conflict.LOOK_ALIKE
        if base.verbatim and (base.value, base.tail) == (target.value, target.tail):
            return None  # the change only gave it another number
        found = list(changes(target, base, ""))
        if found and index in self.replaced[CURRENT]:
            return conflict.REPLACED
        lost = base.key != target.key or any(
            old or not new or lives_on(new, TARGET) or lives_on(new, CURRENT) for _, old, new in found
        )
        return (conflict.LIVES_ON if lives_on(base, CURRENT) else conflict.REMOVED) if lost else None

    def of_gone(self, index: int, base: Node) -> str | None:
        """For a child that both sides lack. Either may have it still, in another form."""
        moved_nodes = self.moved_nodes
        if is_comment(base) and moved_nodes.commented_out.by_the_change(base.value):
            return conflict.REMOVED
        if is_comment(base) and moved_nodes.comments_dropped and not moved_nodes.target_has_any([base.value.strip()]):
            return None
        if moved_nodes.lives_on(base, CURRENT) or moved_nodes.has_left_a_comment(base):
            return conflict.LIVES_ON
        if index in self.replaced[CURRENT]:
            return conflict.REPLACED
        return conflict.REMOVED if self.may_be_rewritten(base) or moved_nodes.is_in_target(base) else None

    def may_be_rewritten(self, node: Node) -> bool:
        """For a child that the target lacks: whether it may be one that the target has, rewritten by the change."""
        return any(
            may_replace(node, each)
            if node.verbatim and not is_comment(node)
            else is_comment(node) or not is_comment(each)
            for each in self.older
        )

    def of_put_back(self, index: int, target: Node, current: Node) -> str | None:
        """For a child that both sides added. Beside the one that had replaced it, it may be one more instead."""
        if target.value != current.value:
            return conflict.RECREATED
        above, below = self.siblings.spots[0][index]
        mine, theirs = self.siblings.mine, self.siblings.theirs
        between = range(above + 1, len(mine.old) if below < 0 else below)
        beside = any(i not in mine.pairs and i in theirs.pairs for i in between) or (
            is_statement(target) and not self.siblings.their_doubts.interchangeable.isdisjoint([above, below])
        )
        may_repeat = (target.key is None or target.verbatim) and not is_comment(target)
        return conflict.RECREATED if beside and may_repeat else None

    def of_returning(self, index: int, target: Node) -> str | None:
        """For a child that only the target has."""
        if not target.verbatim and (self.vacated or self.lost_tables.intersection(parents(target.label or ""))):
            return conflict.DISPLACED
        return conflict.RECREATED if self.duplicates.of_returning(index) else self.placement.of_returning(index)

    @cached_property
    def older(self) -> list[Node]:
        """The children that the change took out, or may have."""
        mine, doubts = self.siblings.mine, self.siblings.my_doubts
        return [each for j, each in enumerate(mine.new) if j not in mine.back or doubts.about(mine.back[j])]

    @cached_property
    def replaced(self) -> dict[int, set[int]]:
        """For each side, the base children that may have given way to another there."""
        siblings = self.siblings
        found: dict[int, set[int]] = {TARGET: set(), CURRENT: set()}
        for side, match in ((TARGET, siblings.mine), (CURRENT, siblings.theirs)):
            ids = siblings.ids[side]
            fresh = {j for j in range(len(ids)) if j not in match.back and None in siblings.versions[ids[j]][1:]}
            keys = [match.new[j] for j in sorted(fresh) if not match.new[j].verbatim and match.new[j].key]
            for gap in match.gaps():
                gone, came = match.unpaired(gap)
                near = [match.new[j] for j in came if j in fresh][:_MOST_DUPLICATES]
                candidates = near + keys[:_MOST_DUPLICATES]  # a map may have been sorted since
                found[side].update(i for i in gone if any(may_replace(match.old[i], other) for other in candidates))
                if side == TARGET and not all(map(is_comment, near)):
                    found[side].update(gone)  # one change that does both has most likely rewritten it
        return found

    @cached_property
    def defined_again(self) -> set[str | None]:
        """The keys that later work gave once more, further down, instead of editing them."""
        base, _, current = (Counter(child.key for child in each.children) for each in self.siblings.containers)
        return {key for key, times in current.items() if key and times > max(base[key], 1)}

    @cached_property
    def vacated(self) -> bool:
        """Whether later work moved all the keys of this map into a new one inside it."""
        versions = self.siblings.versions.values()
        old = [(base, now) for base, _, now in versions if base and base.key]
        if any(now for _, now in old):
            return False
        inner = {fingerprint(node) for _, _, now in versions if now for node in now.children}
        return bool(old) and all(fingerprint(base) in inner for base, _ in old)

    @cached_property
    def lost_tables(self) -> set[str | None]:
        """The tables that later work removed or renamed. In TOML, those below one stand beside it."""
        versions = self.siblings.versions.values()
        lost = {base.label for base, _, now in versions if base and base.rank == 1 and (not now or now.key != base.key)}
        old, _, new = self.siblings.containers
        return (lost - tables.implied(new)) | tables.renamed(old, new)

    @cached_property
    def extended(self) -> set[Identity]:
        """The children about to go that later work built on: with a table below one, or a line between two."""
        versions = self.siblings.versions
        going = {identity for identity, (base, target, _) in versions.items() if base and not target}
        leaving = {
            base.label: identity
            for identity, (base, target, _) in versions.items()
            if base and base.rank == 1 and not base.verbatim and (not target or target.key != base.key)
        }
        renamed = tables.renamed(*self.siblings.containers[:2])
        found: set[Identity] = set()
        above: Identity | None = None
        between: list[Node] = []
        for identity, node in zip(self.siblings.ids[2], self.siblings.containers[2].children, strict=True):
            if versions[identity][:2] == (None, None):
                between.append(node)
                outers = set(parents(node.label or ""))
                found.update(leaving[outer] for outer in outers if outer in leaving)
                found.update(tables.members(self.siblings.containers[0], outers & renamed))
                continue
            if between and above in going and identity in going and not all(map(_stands_alone, [*between, node])):
                found.update([above, identity])
            above, between = identity, []
        return found


def _item_depths(node: Node) -> list[int]:
    inner = ([0] * (child.group == ITEM) + [depth + 1 for depth in _item_depths(child)] for child in node.children)
    return [depth for depths in inner for depth in depths]


def _is_rewritten(base: Node, *sides: Node) -> bool:
    """Whether a side made another statement of one that is too short to take apart."""
    short = is_statement(base) and not base.children and len(words(base.value)) < _SHORT
    is_command = not base.group and base.value.lstrip()[:1].islower()  # `git push` is not `git pull` edited
    if short and is_command and any(subject(side.value) != subject(base.value) for side in sides):
        return True
    return short and not all(is_edit(base.value, side.value) or is_edit(side.value, base.value) for side in sides)


def may_replace(old: Node, new: Node) -> bool:
    if old.verbatim:
        unrelated = is_long(words(old.value)) and likeness(old.value, new.value) < RELATED
        return is_comment(old) == is_comment(new) and not unrelated
    if old.key is None or new.key is None:
        return old.group == new.group
    alike = bool(old.children and new.children) and likeness(old.value, new.value) >= 0.5
    return alike or old.value == new.value or likeness(old.key, new.key) >= 0.5


def _stands_alone(node: Node) -> bool:
    """Whether it makes sense without its neighbours, as a key or a list item does, but not a line of a paragraph."""
    return not node.verbatim or node.flow or node.key is not None or node.group in (ITEM, COMMENT)
