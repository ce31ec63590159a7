"""Why a child of a container cannot simply go, come back, stay away or be merged on its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from evoundo.model.state import parents
from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.merge import conflict, tables
from evoundo.resources.files.merge.align import TELLING, alike_pairs, likeness, words
from evoundo.resources.files.merge.effects import changes
from evoundo.resources.files.merge.siblings import Identity, Siblings

_NEARLY_SAME = 0.8
_EDITED = 0.75
_MOST_DUPLICATES = 100
_MOST_COMPARED = 1000

Fingerprint = tuple[str, str]


class MovedNodes:
    """Tells what was removed from what only moved, by looking through all three versions of the file."""

    def __init__(self, base: Node, target: Node, current: Node) -> None:
        self.roots = base, target, current

    @cached_property
    def fingerprints(self) -> list[Counter[Fingerprint]]:
        return [Counter(_fingerprint(node) for node in _inside(root) if node.label != "") for root in self.roots]

    @cached_property
    def names(self) -> list[Counter[str]]:
        return [Counter(name for name, _ in fingerprints.elements()) for fingerprints in self.fingerprints]

    @cached_property
    def added_values(self) -> list[str]:
        """The values that only one side added. What both added has simply been put back."""
        base, target, current = self.fingerprints
        return [value for _, value in (target - base).keys() ^ (current - base).keys()]

    def lives_on(self, node: Node) -> bool:
        """For a node of the base that is gone from its place: whether a side has it, or its like, elsewhere."""
        name, value = fingerprint = _fingerprint(node)
        if any(
            fingerprints[fingerprint] >= self.fingerprints[0][fingerprint] for fingerprints in self.fingerprints[1:]
        ):
            return True
        if name and any(names[name] >= self.names[0][name] for names in self.names[1:]):
            return True
        too_many = len(self.added_values) > _MOST_COMPARED  # to look through, so it may be among them
        alike = (likeness(value, other) >= _EDITED for other in self.added_values)
        return len(words(value)) >= TELLING and (too_many or any(alike))

    def came_back(self, node: Node) -> bool:
        """For text that only the target has in its place: whether later work has put it back elsewhere."""
        text = node.value.strip()
        if not node.verbatim or node.flow or not words(text) or text not in self.roots[2].body:
            return False
        return [fingerprints[_fingerprint(node)] for fingerprints in self.fingerprints] == [0, 1, 1]


class NodeConflicts:
    def __init__(self, siblings: Siblings, moved_nodes: MovedNodes) -> None:
        self.siblings, self.moved_nodes = siblings, moved_nodes

    def reason(self, identity: Identity) -> str | None:
        match self.siblings.versions[identity]:
            case Node() as base, Node() as target, Node():
                if base.key != target.key and identity in self.extended:
                    return conflict.ADDED_TO
                overridden = base.value != target.value and not base.verbatim and base.key in self.defined_again
                return conflict.CHANGED if overridden else None
            case Node() as base, None, Node() as current:
                if _substance(base) != _substance(current) or _comments(current) - _comments(base):
                    return conflict.EDITED
                return conflict.ADDED_TO if identity in self.extended else None
            case Node() as base, Node() as target, None:
                # It may have gone since if all that the target wants is to take things out of it.
                found = list(changes(target, base, ""))
                lost = any(old or not new or self.moved_nodes.lives_on(new) for _, old, new in found)
                return (
                    conflict.REMOVED
                    if lost or base.key != target.key or (found and identity in self.replaced)
                    else None
                )
            case Node() as base, None, None:
                return conflict.LIVES_ON if identity in self.replaced or self.moved_nodes.lives_on(base) else None
            case None, Node() as target, Node() as current:
                return conflict.RECREATED if target.value != current.value else None
            case None, Node() as target, None:
                if not target.verbatim and (self.vacated or self.lost_tables.intersection(parents(target.label or ""))):
                    return conflict.DISPLACED
                return (
                    conflict.RECREATED
                    if identity in self.near_duplicates or self.moved_nodes.came_back(target)
                    else None
                )
        return None

    @cached_property
    def replaced(self) -> set[Identity]:
        """The base children that may have given way to another, on either side."""
        siblings = self.siblings
        found: set[Identity] = set()
        succeeded: Counter[Identity] = Counter()
        for match, ids in ((siblings.mine, siblings.ids[1]), (siblings.theirs, siblings.ids[2])):
            fresh = {j for j in range(len(ids)) if j not in match.back and None in siblings.versions[ids[j]][1:]}
            keys = [match.new[j] for j in sorted(fresh) if not match.new[j].verbatim and match.new[j].key]
            for gap in match.gaps():
                gone, came = match.unpaired(gap)
                near = [match.new[j] for j in came if j in fresh][:_MOST_DUPLICATES]
                candidates = near + keys[:_MOST_DUPLICATES]  # a map may have been sorted since
                found.update(i for i in gone if any(_may_replace(match.old[i], other) for other in candidates))
                succeeded.update(gone if any(other.group != COMMENT for other in near) else ())
        return found | {identity for identity, sides in succeeded.items() if sides == 2}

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
        inner = {_fingerprint(node) for _, _, now in versions if now for node in now.children}
        return bool(old) and all(_fingerprint(base) in inner for base, _ in old)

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

    @cached_property
    def near_duplicates(self) -> set[Identity]:
        """The sentences that only the target has, of which later work has added a near copy."""
        added, later = (
            {
                identity: node.value
                for identity, versions in self.siblings.versions.items()
                if versions.count(None) == 2 and (node := versions[side]) and _is_sentence(node)
            }
            for side in (1, 2)
        )
        identities = list(added)
        return {identities[i] for i, _ in alike_pairs(list(added.values()), list(later.values()), _NEARLY_SAME)}


def _inside(node: Node) -> Iterator[Node]:
    for child in node.children:
        yield child
        yield from _inside(child)


def _fingerprint(node: Node) -> Fingerprint:
    """The last part of its key, since TOML can write `a.b` as `b` in a table `a`, and its value."""
    name = node.key or ""
    return name.rpartition("/")[2] if node.label == f"/{name}" else name, node.value.strip()


def _substance(node: Node) -> tuple[str | None, list[str]]:
    """An editor that trims the ends of lines has not edited them."""
    return node.key, [line.rstrip() for line in node.value.split("\n")] if node.verbatim else [node.value]


def _comments(node: Node) -> set[str]:
    nodes = [node] if node.verbatim else [node, *_inside(node)]
    return {(each.body if each.group == COMMENT else each.tail).strip() for each in nodes} - {""}


def _may_replace(old: Node, new: Node) -> bool:
    if old.verbatim:
        return (old.group == COMMENT) == (new.group == COMMENT)
    if old.key is None or new.key is None:
        return old.group == new.group
    alike = bool(old.children and new.children) and likeness(old.value, new.value) >= 0.5
    return alike or old.value == new.value or likeness(old.key, new.key) >= 0.5


def _stands_alone(node: Node) -> bool:
    """Whether it makes sense without its neighbours, as a key or a list item does, but not a line of a paragraph."""
    return not node.verbatim or node.flow or node.key is not None or node.group in (ITEM, COMMENT)


def _is_sentence(node: Node) -> bool:
    return node.key is None and (node.verbatim or bool(node.string)) and len(words(node.value)) > TELLING
