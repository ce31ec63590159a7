"""Which child of one version of a container is which child of another."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import cached_property

from evoundo.resources.files.formats.node import COMMENT, Node
from evoundo.resources.files.formats.text.reader import ITEM
from evoundo.resources.files.merge.align import Hunk, best_pairs, common, hunks, increasing, likeness
from evoundo.resources.files.merge.evidence import RELATED, extended, subject

# Fields that say which item of a list a record is, and then those that only say what kind of item.
IDENTIFYING = ("id", "uuid", "name", "key", "slug", "title")
KINDS = ("role", "type")
_NAMING = (*IDENTIFYING, "path", "url", "matcher", "command", *KINDS)
_HOLDING_A_NAME = ("metadata", "function")  # as in Kubernetes, and in a list of tools for a model
_OPTION = re.compile(r"""["']--?[A-Za-z][\w-]*["']""")


class Match:
    """`pairs` maps the index of each old child that seems to live on to its new index. `doubts.py` says how surely."""

    def __init__(self, old: Sequence[Node], new: Sequence[Node], *, guess: bool = True) -> None:
        self.old, self.new = old, new
        self.pairs: dict[int, int] = {}
        self.back: dict[int, int] = {}
        if (keys := [node.key for node in old]) == [node.key for node in new] and len({None, *keys}) > len(keys):
            self._add([(i, i) for i in range(len(old))])
        else:
            self._by_key_and_value(guess)
        if len(self.pairs) < min(len(old), len(new)):
            self._by_name()
            if guess:
                self._by_declared_name()
                self._by_likeness()

    @cached_property
    def old_below(self) -> dict[int, int]:
        return entries_below(self.old)

    @cached_property
    def new_below(self) -> dict[int, int]:
        return entries_below(self.new)

    def gaps(self) -> list[Hunk]:
        """The stretches between the children that kept their order."""
        return hunks(increasing(sorted(self.pairs.items())), len(self.old), len(self.new))

    def unpaired(self, gap: Hunk) -> tuple[list[int], list[int]]:
        gone = [i for i in range(gap.start, gap.end) if i not in self.pairs]
        return gone, [j for j in range(gap.first, gap.last) if j not in self.back]

    def _add(self, pairs: Sequence[tuple[int, int]]) -> None:
        self.pairs.update(pairs)
        self.back.update((j, i) for i, j in pairs)

    def _by_key_and_value(self, guess: bool) -> None:
        counts = [Counter(node.key for node in nodes) for nodes in (self.old, self.new)]
        repeated = {None} | {key for count in counts for key, times in count.items() if times > 1}
        old, new = (
            [(node.group, node.key, node.value if node.key in repeated else "") for node in nodes]
            for nodes in (self.old, self.new)
        )
        if guess and (options := _repeated_options(self.old) | _repeated_options(self.new)):
            self._add(common(*(_with_arguments(nodes, options) for nodes in (self.old, self.new))))
            self._by_place(old, new)
        else:
            self._add(common(old, new))
        if len(self.pairs) == min(len(old), len(new)):
            return
        moved: dict[object, deque[int]] = defaultdict(deque)
        for j, identity in enumerate(new):
            if j not in self.back:
                moved[identity].append(j)
        self._add([(i, moved[name].popleft()) for i, name in enumerate(old) if i not in self.pairs and moved.get(name)])

    def _by_place(self, old: Sequence[object], new: Sequence[object]) -> None:
        """Pairs the equal children of each gap."""
        for start, end, first, last in self.gaps():
            self._add([(start + i, first + j) for i, j in common(old[start:end], new[first:last])])

    def _by_name(self) -> None:
        old, new = self.old, self.new
        if any(node.key is None and not node.verbatim for node in old):
            gone, fresh = self.unpaired(Hunk(0, len(old), 0, len(new)))
            names = [{own_name(nodes[i]): i for i in indices} for nodes, indices in ((old, gone), (new, fresh))]
            once = Counter(own_name(node) for node in [old[i] for i in gone] + [new[j] for j in fresh])
            self._add([(i, names[1][n]) for n, i in names[0].items() if n and n in names[1] and once[n] == 2])

    def _by_declared_name(self) -> None:
        """A function that became a constant, or `async`, is still the one of that name."""
        gone, fresh = self.unpaired(Hunk(0, len(self.old), 0, len(self.new)))
        names = {self.new[j].key: j for j in fresh if self.new[j].verbatim and self.new[j].key}
        once = Counter(node.key for node in (*self.old, *self.new)) if names else Counter()
        self._add([(i, names[key]) for i in gone if (key := self.old[i].key) in names and once[key] == 2])

    def _by_likeness(self) -> None:
        old, new = self.old, self.new
        for gap in self.gaps():
            self._add(best_pairs(*self.unpaired(gap), lambda i, j: _score(old[i], new[j], near=True)))
        anywhere = self.unpaired(Hunk(0, len(old), 0, len(new)))
        self._add(best_pairs(*anywhere, lambda i, j: _score(old[i], new[j], near=False)))
        for gap in self.gaps():
            gone, fresh = self.unpaired(gap)
            if len(gone) == len(fresh) == 1 and _replaces(old[gone[0]], new[fresh[0]]):
                self._add([(gone[0], fresh[0])])


def is_statement(node: Node) -> bool:
    """Whether its place is part of its meaning, as for a statement or a line of a paragraph, but not a list item."""
    return node.verbatim and not node.flow and node.key is None and node.group != ITEM and not is_comment(node)


def is_block(node: Node) -> bool:
    """Whether it is a head with statements or lines below it."""
    return bool(node.verbatim and node.head.strip() and node.children and not node.children[0].flow)


def is_comment(node: Node) -> bool:
    """Plain text has no syntax, but a line that looks like a comment is treated as one."""
    return node.group == COMMENT or (node.verbatim and not node.group and node.head.lstrip().startswith(("#", "//")))


def entries_below(nodes: Sequence[Node]) -> dict[int, int]:
    """Each comment with the entry that it is about: the next one, unless a blank line parts them."""
    found: dict[int, int] = {}
    entry = None
    for index in reversed(range(len(nodes))):
        if not is_comment(nodes[index]):
            entry = index
        elif entry is not None:
            found[index] = entry
        if nodes[index].space.count("\n") > 1:
            entry = None
    return found


def argument_of(nodes: Sequence[Node], index: int) -> str | None:
    """For an option in a command's list of arguments, such as `-e`, the value behind it."""
    option, *rest = nodes[index : index + 2]
    if option.key is None and _OPTION.fullmatch(option.value) and rest and not _OPTION.fullmatch(rest[0].value):
        return rest[0].value
    return None


def option_of(nodes: Sequence[Node], index: int) -> str | None:
    """For the value of an option in a command's list of arguments, that option."""
    return nodes[index - 1].value.strip("\"'") if index and argument_of(nodes, index - 1) else None


def is_command(nodes: Sequence[Node]) -> bool:
    """Whether these are the arguments of a command, in which options and their values may well stand twice."""
    return any(argument_of(nodes, index) for index in range(len(nodes)))


def _repeated_options(nodes: Sequence[Node]) -> set[str]:
    counts = Counter(node.value for node in nodes if node.key is None and _OPTION.fullmatch(node.value))
    return {option for option, times in counts.items() if times > 1}


def _with_arguments(nodes: Sequence[Node], options: set[str]) -> list[tuple[str, str | None]]:
    """An option that is given several times is known by its value."""
    return [(node.value, argument_of(nodes, i) if node.value in options else None) for i, node in enumerate(nodes)]


def name_of(node: Node) -> tuple[str, str, str] | None:
    """What a record in a list calls itself, or at least its kind: its group, the field, and the name."""
    if node.key is not None or node.verbatim:
        return None
    fields = {child.key: child.value for child in node.children if child.group != COMMENT}
    inner = (child.children for child in node.children if child.key in _HOLDING_A_NAME)
    fields = {each.key: each.value for each in next(inner, ()) if each.key == "name"} | fields
    if field := next((field for field in _NAMING if field in fields), None):
        return node.group, field, fields[field]
    return (node.group, "", str(next(iter(fields)))) if len(fields) == 1 and None not in fields else None


def own_name(node: Node) -> tuple[str, str, str] | None:
    """Its name, if that says which record it is. A record with a single key has that key for a name."""
    name = name_of(node)
    return name if name and name[1] in ("", *IDENTIFYING) else None


def _score(old: Node, new: Node, *, near: bool) -> float:
    """How likely `new` is `old` edited or renamed, or zero. Far from its old place, it takes more."""
    if old.group != new.group or (old.key is None) != (new.key is None) or is_comment(old) != is_comment(new):
        return 0.0
    least = 0.5 if near else 0.8
    if old.key != new.key and old.frame and new.frame:
        score, least = _shared(old, new), 0.6 if near else 1.0
        if old.verbatim and near and len(old.children) > 1:
            score = max(score, likeness(old.body, new.body) - 0.2, least * extended(old.key or "", new.key or ""))
    elif old.key != new.key:
        score = float(old.value == new.value and (near or len(old.value) > 16))
    elif old.verbatim:
        heads, whole = likeness(old.head, new.head), likeness(old.value, new.value)
        if is_statement(old) and bool(old.children) != bool(new.children) and heads < RELATED:
            return 0.0  # a block is not the statement that it wraps
        score = max(heads, whole)
        # Of two that score alike, the one with the same subject or the closer body wins.
        score += (whole + 3 * (subject(old.value) == subject(new.value))) / 10 if score >= least else 0.0
    elif old.frame and new.frame:
        score, one, other = _shared(old, new), name_of(old), name_of(new)
        least += 0.15 if one and other and one != other and likeness(one[2], other[2]) < 0.5 else 0.0
    else:
        score = likeness(old.value, new.value) if old.string and " " in old.string else 0.0
    return score if score >= least else 0.0


def _shared(old: Node, new: Node) -> float:
    """The share of their children that two containers have in common, by number or by length, whichever is more."""
    left, right = ({(each.key, each.value) for each in node.children if each.group != COMMENT} for node in (old, new))
    if not (both := left & right):
        return 0.0
    same, one, other = (sum(len(value) for _, value in children) for children in (both, left, right))
    return max(2 * len(both) / (len(left) + len(right)), 2 * same / (one + other + 40))


def _replaces(old: Node, new: Node) -> bool:
    """Whether the only item that came stands for the only one that went."""
    if old.group != new.group or old.key != new.key or is_comment(old) != is_comment(new):
        return False
    if is_comment(old):
        return likeness(old.value, new.value) >= RELATED
    if old.label == new.label == "":
        return True
    one, other = own_name(old), own_name(new)
    return not ((old.children or new.children) and old.verbatim) and (one == other or not (one and other))
