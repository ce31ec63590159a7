"""The three-way merge of one file, and the checks that its result must pass."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from evoundo.model import address
from evoundo.model.answers import Answers
from evoundo.model.change import Obstacle, OnConflict
from evoundo.model.state import parents
from evoundo.resources.files.formats.encoding import decode, printable
from evoundo.resources.files.formats.node import Malformed, Node, TooDeep, duplicates
from evoundo.resources.files.formats.reader import FormatReader
from evoundo.resources.files.formats.syntax import MAX_SIZE, reader_of
from evoundo.resources.files.merge import conflict
from evoundo.resources.files.merge.align import pick
from evoundo.resources.files.merge.conflict import Mode, PlaceConflict
from evoundo.resources.files.merge.folding import fold
from evoundo.resources.files.merge.layout import whole_text
from evoundo.resources.files.merge.lines import merge_text
from evoundo.resources.files.merge.saving import saved, texts_to_merge
from evoundo.resources.files.merge.tree import NodeMerge, merge_outlined

_ONLY_AT_THE_TOP = "---", "#!"
_ANCHOR_OR_ALIAS = re.compile(r"(?m)^[ \t]*+([^\s#\"]*[:-]) ([&*])([\w-]+)")


def merge(
    path: str,
    base: bytes,
    target: bytes,
    current: bytes,
    on_conflict: OnConflict,
    *,
    forward: bool = False,
    answers: Answers | None = None,
) -> tuple[bytes, list[Obstacle]]:
    """The edit from `base` to `target`, made on `current`. With "raise" and any obstacle, `current` comes back.

    To undo, `base` is the file after the mutation and `target` the file before it. `forward` is the other way round.
    With `answers`, even none, each conflict has an address of its own, and `on_conflict` settles the others.
    """
    if current in (base, target) or base == target:
        return target if current == base else current, []
    mode = Mode(on_conflict, forward)
    if answers is not None:
        return _as_answered(path, target, current, partial(_merge_bytes, path, base, target, current), mode, answers)
    merged, conflicts = _merge_bytes(path, base, target, current, mode)
    if merged is None or (conflicts and on_conflict == "raise"):
        merged = target if mode.force else current
    return merged, list(dict.fromkeys(_obstacle(path, found, forward) for found in conflicts))


def _as_answered(
    path: str,
    target: bytes,
    current: bytes,
    merge: Callable[[Mode], tuple[bytes | None, list[PlaceConflict]]],
    mode: Mode,
    answers: Answers,
) -> tuple[bytes, list[Obstacle]]:
    """The questions come from a merge in which none is answered, so that no answer changes an address."""
    asking, keeping = (replace(mode, on_conflict="keep-later", asking=asks) for asks in (True, False))
    is_plain = mode.on_conflict == "keep-later" and not answers
    merged, found = merge(keeping if is_plain else asking)
    asked = _addressed(path, found, mode.forward)
    obstacles = list(asked)
    if restored := {one for one in obstacles if answers.restores(one.address, mode.on_conflict)}:
        is_all = len(restored) == len(obstacles)
        keys = frozenset(asked[one] for one in restored)
        result, _ = merge(replace(mode, on_conflict="force") if is_all else replace(asking, restoring=keys))
        # Where only the whole old file can come back, an answer for a part of it does not ask for that.
        if result is not None or (is_all and answers.restores(address.join(path), mode.on_conflict)):
            return target if result is None else result, obstacles
        obstacles = [_not_alone(one) if one in restored else one for one in obstacles]
    if obstacles and not is_plain:
        merged, _ = merge(keeping)
    return current if merged is None else merged, obstacles


def _addressed(path: str, conflicts: Sequence[PlaceConflict], forward: bool) -> dict[Obstacle, Hashable]:
    """Each conflict, by an address that answers no other, with its key.

    Several at one place, such as a function or a long string, are its `@1`, `@2` and so on. So is one at a place that
    holds others, such as a heading.
    """
    found = {(_obstacle(path, each, forward), each.key): None for each in conflicts}
    shared, numbers, asked = Counter(one.address for one, _ in found), Counter[str](), {}
    holders = {address.join(path), *(outer for place in shared for outer in parents(place))} if len(found) > 1 else ()
    for one, key in found:
        numbers[place := one.address] += 1
        if shared[place] > 1 or place in holders:
            place += f"{'/' if '#' in place else '#'}@{numbers[place]}"
        asked[replace(one, address=place)] = key
    return asked


def _not_alone(obstacle: Obstacle) -> Obstacle:
    reason = f"{obstacle.reason}, and its old text does not fit in with the rest of the file"
    return replace(obstacle, reason=reason, can_restore=False)


def _merge_bytes(
    path: str, base: bytes, target: bytes, current: bytes, mode: Mode
) -> tuple[bytes | None, list[PlaceConflict]]:
    if max(len(base), len(target), len(current)) > MAX_SIZE:
        return None, [PlaceConflict("", f"{conflict.CHANGED}, and files over {MAX_SIZE >> 20} MB are not merged")]
    if not (documents := decode(base, target, current)):
        return None, [PlaceConflict("", f"{conflict.CHANGED}, and binary files are not merged")]
    texts = texts_to_merge(*documents)
    reader = reader_of(path, *texts)
    text, conflicts = _merge_folded(reader, reader.in_one_dialect(texts), mode)
    if text is None:
        return None, conflicts
    try:
        return saved(text, *documents), conflicts
    except UnicodeEncodeError:
        return None, [PlaceConflict("", "is now in an encoding that cannot hold the old text")]


def _merge_folded(reader: FormatReader, texts: Sequence[str], mode: Mode) -> tuple[str | None, list[PlaceConflict]]:
    """A conflict is looked for again in the whole texts, which have its true address."""
    if folded := fold(reader, texts):
        text, conflicts = _merge_texts(reader, folded.texts, mode)
        if text is not None and not conflicts:
            return folded.unfold(text), []
    return _merge_texts(reader, texts, mode)


def _merge_texts(reader: FormatReader, texts: Sequence[str], mode: Mode) -> tuple[str | None, list[PlaceConflict]]:
    base, target, current = texts
    if current in (base, target) or base == target:
        return pick(base, target, current), []
    roots = [_parsed(reader, text) for text in texts]
    old, mine, theirs = roots
    if isinstance(old, Node) and isinstance(mine, Node) and isinstance(theirs, Node):
        merged, conflicts = _merge_trees(reader, (old, mine, theirs), mode)
        return merged and _around_a_blank(reader, texts, merged, mode), conflicts
    if deep := next((root for root in roots if isinstance(root, TooDeep)), None):
        return None, [PlaceConflict("", f"{conflict.CHANGED}, and is not merged because it {deep}")]
    text, conflicts = merge_outlined(base, target, current, reader.outline, mode)
    if isinstance(mine, Node) and isinstance(theirs, Node) and (flaw := _flaw(reader, text, mine, theirs)):
        return None, conflicts or [flaw]
    if conflicts and isinstance(theirs, Malformed) and isinstance(mine, Node):
        conflicts = [each._replace(reason=f"{each.reason}, and the file no longer parses") for each in conflicts]
        return None if mode.force and isinstance(_parsed(reader, text), Malformed) else text, conflicts
    return text, conflicts


def _around_a_blank(reader: FormatReader, texts: Sequence[str], merged: str, mode: Mode) -> str:
    """What was written below or above a blanked page stands there when its text returns. A tree cannot tell which."""
    base, target, current = texts
    if mode.forward or not reader.prose or base.strip():
        return merged
    if merged.split() not in ((current + target).split(), (target + current).split()):
        return merged
    if current.startswith(base) and not current.lstrip().startswith(_ONLY_AT_THE_TOP):
        return target + current.removeprefix(base)
    if base and current.endswith(f"\n{base}") and not target.startswith(_ONLY_AT_THE_TOP):
        return current.removesuffix(base) + target
    return merged


def _merge_trees(
    reader: FormatReader, roots: tuple[Node, Node, Node], mode: Mode
) -> tuple[str | None, list[PlaceConflict]]:
    """The result is read again, and must mean what the merge meant: a splice can change how its neighbours read."""
    _, target, current = roots
    flaws = []
    for respell in (False, True):
        merger = NodeMerge(reader, mode, roots, respell=respell)
        node = merger.entry(*roots, "")
        if merger.conflicts and mode.gives_up:
            return None, merger.conflicts
        text = whole_text(node)
        flaw = _flaw(reader, text, target, current, None if node.verbatim else node.value)
        if not flaw:
            return _respaced(reader, text, roots, mode) if reader.spaced else text, merger.conflicts
        flaws.append(merger.conflicts or [flaw])
    return None, flaws[0]


def _respaced(reader: FormatReader, text: str, roots: tuple[Node, Node, Node], mode: Mode) -> str:
    """The merge of lines in place of the tree's, if it has the same lines and means the same."""
    base, target, current = roots
    other, conflicts = merge_text(base.text, target.text, current.text, reader.outline, mode)
    if conflicts or other == text or _solid_lines(other, base.verbatim) != _solid_lines(text, base.verbatim):
        return text
    value = None if base.verbatim else reader.read(text).value
    return text if _flaw(reader, other, target, current, value) else other


def _solid_lines(text: str, is_code: bool) -> list[str]:
    """The lines that are not blank. Outside code their order is free, but a comment stays with the line below it."""
    lines = [line for line in text.split("\n") if line.strip()]
    pairs = pairwise([*lines, ""])
    return lines if is_code else sorted(line + below * line.lstrip().startswith(("#", ";")) for line, below in pairs)


def _flaw(
    reader: FormatReader, text: str, target: Node, current: Node, value: str | None = None
) -> PlaceConflict | None:
    root = _parsed(reader, text)
    if isinstance(root, Malformed):
        return PlaceConflict("", f"would no longer parse ({root})")
    if twice := duplicates(root):
        for place in twice - (duplicates(target) | duplicates(current)):
            return PlaceConflict(place, "would be defined twice")
    if not root.verbatim and _aliases(text) - _aliases(target.text) - _aliases(current.text):
        return PlaceConflict("", conflict.REBOUND)
    if value is not None and root.value != value:
        return PlaceConflict("", "was laid out anew since, and the old text does not fit in")
    return None


def _aliases(text: str) -> set[tuple[str, str]]:
    """Each alias of YAML with its anchor, both known by what leads up to them on their lines."""
    anchors: dict[str, str] = {}
    found = set()
    for lead, mark, name in _ANCHOR_OR_ALIAS.findall(text) if " &" in text else ():
        if mark == "&":
            anchors[name] = lead
        elif name in anchors:
            found.add((f"{lead} {name}", anchors[name]))
    return found


def _parsed(reader: FormatReader, text: str) -> Node | Malformed:
    try:
        return reader.read(text)
    except Malformed as error:
        return error


def _obstacle(path: str, found: PlaceConflict, forward: bool) -> Obstacle:
    values = (found.base, found.target) if forward else (found.target, found.base)
    before, after, now = (value and printable(value) for value in (*values, found.current))
    return Obstacle(address.join(path, printable(found.place)), found.reason, before, after, now)
