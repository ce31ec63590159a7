"""A diff of lines takes any equal line for the same one. So a merge of lines stands only if the tree agrees with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import islice, takewhile

from evoundo.resources.files.formats.reader import Outline, by_indent
from evoundo.resources.files.formats.text.reader import unnumbered
from evoundo.resources.files.merge import conflict, line_conflicts
from evoundo.resources.files.merge.align import TELLING, words
from evoundo.resources.files.merge.conflict import PlaceConflict
from evoundo.resources.files.merge.evidence import is_long
from evoundo.resources.files.merge.sides import lines_of, side_of

_NEAR = 20  # lines on each side of an edit
_OF_GUESSES = (conflict.LOOK_ALIKE, conflict.RECREATED, conflict.TWINS, conflict.ORPHANED)
_OF_REWORDING = (conflict.EDITED, conflict.REMOVED, conflict.REPLACED, conflict.LOOK_ALIKE)


Result = tuple[str, Sequence[PlaceConflict]]


def overrules(texts: Sequence[str], lines: Result, tree: Result, outline: Outline) -> list[PlaceConflict] | None:
    """The conflicts with which the tree's result is taken; None if that of the lines stands. `texts` are the base, the
    target and the current text."""
    (by_lines, of_lines), (by_tree, of_tree) = lines, tree
    if not of_tree and _misses_a_reordering(texts, by_tree):
        return None if of_lines or not _misses_a_reordering(texts, by_lines) else [_displaced()]
    if of_lines and of_tree:  # the ways on may use the rest, which must hold no guess
        return list(of_tree) if any(each.reason.endswith(_OF_GUESSES) for each in of_tree) else None
    if of_lines:
        return None if any(each.firm for each in of_lines) or line_conflicts.shuffled(*texts, by_tree) else []
    if not of_tree and by_tree == texts[2] and _solid_lines(texts[0]) != _solid_lines(texts[1]):
        return []  # all of it is gone already, and the blank lines that are left are later work's
    if outline is by_indent and not of_tree:  # in code, the tree knows better which line a comment is about
        return [] if _solid_lines(by_lines) != _solid_lines(by_tree) else None
    return _vetoes(texts, by_lines, by_tree, of_tree, outline) or None


def _solid_lines(text: str) -> list[str]:
    return [line for line in unnumbered(text).split("\n") if line.strip()]


def _misses_a_reordering(texts: Sequence[str], merged: str) -> bool:
    """Whether lines that later work left in their order do not stand in the target's.

    The tree orders only siblings. It takes lines that a later line has put under another parent for gone.
    """
    versions = [_solid_lines(text) for text in (*texts, merged)]
    single = set.intersection(*({line for line, count in Counter(lines).items() if count == 1} for lines in versions))
    old, wanted, now, found = ([line for line in lines if line in single] for lines in versions)
    return old == now and old != wanted and found != wanted


def _displaced() -> PlaceConflict:
    return PlaceConflict("", conflict.DISPLACED).within("")


def _vetoes(
    texts: Sequence[str], by_lines: str, by_tree: str, of_tree: Sequence[PlaceConflict], outline: Outline
) -> list[PlaceConflict]:
    """The conflicts that hold against a clean merge of lines."""
    base, target, current = texts
    found = [each for each in of_tree if each.reason != conflict.NUMBERING]  # only lines are renumbered
    if not found:
        agree = _agree(texts, by_lines, by_tree, outline)
        return [] if agree else [_displaced()]
    if outline is by_indent:  # code, which has no paragraphs and no headings
        return found
    found = [each for each in found if not _was_rewrapped(each.base or "", current)]
    return (
        []
        if found and all(_is_of_a_heading(each, base, target) for each in found) and _is_anchored(texts, outline)
        else found
    )


def _agree(texts: Sequence[str], one: str, other: str, outline: Outline) -> bool:
    """Whether two results differ at most in the order of two inserts at one spot."""
    left, right = _solid_lines(one), _solid_lines(other)
    if left == right:
        return True
    base, target, current = texts
    mine, theirs = side_of("target", base, target, outline), side_of("current", base, current, outline)
    if any(later.start < later.end for hunk in mine.hunks for later in theirs.touching(hunk)):
        return False
    for side in (target, current):
        own = set(_solid_lines(side))
        if [line for line in left if line in own] != [line for line in right if line in own]:
            return False
    return _owners(one, outline) == _owners(other, outline)


def _owners(text: str, outline: Outline) -> Counter[str]:
    """Each line, with all the lines that it belongs to."""
    lines = lines_of(text, outline)
    paths = [""] * (len(lines.keys) + 1)  # the last is that of no line, for those at the top
    for index, (key, parent) in enumerate(zip(lines.keys, lines.parents, strict=True)):
        paths[index] = key.strip() and f"{hash(paths[parent])} {key.strip()}"
    return Counter(filter(None, paths))


def _was_rewrapped(line: str, current: str) -> bool:
    """Whether a line is still there word for word, but now begins or ends inside other lines."""
    said = " ".join(line.split())
    if "\n" in line or len(words(said)) < TELLING or said not in " ".join(current.split()):
        return False
    return said not in {" ".join(other.split()) for other in current.split("\n")}


def _is_of_a_heading(found: PlaceConflict, base: str, target: str) -> bool:
    """Whether the tree may only have lost track of a long section, whose heading came, went or was reworded."""
    body = [line for line in (found.base or "").split("\n")[1:] if line.strip()]
    if not found.reason.endswith(_OF_REWORDING) or not is_long(words("\n".join(body))):
        return False
    copies = Counter(base.split("\n")) - Counter(target.split("\n"))  # a section that the change copied is its own
    older = set(target.split("\n")) - copies.keys()
    return 2 * sum(line in older for line in body) > len(body)


def _is_anchored(texts: Sequence[str], outline: Outline) -> bool:
    """Whether each edit lies in so long a stretch that later work kept, that no look-alike can have taken its place."""
    base, target, current = texts
    mine, theirs = side_of("target", base, target, outline), side_of("current", base, current, outline)
    lines, kept = mine.base.lines, set(theirs.origins)
    for hunk in mine.hunks:
        if theirs.touching(hunk):
            return False
        ways = range(hunk.start - 1, -1, -1), range(hunk.start, len(lines))
        stretch = (index for way in ways for index in takewhile(kept.__contains__, islice(way, _NEAR)))
        said = {word for index in stretch for word in words(lines[index])}
        if not is_long(said):
            return False
    return True
