"""Two edits to the same lines, merged word by word."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import accumulate, product
from typing import NamedTuple

from evoundo.resources.files.merge.align import SPACELESS, Hunk, common, hunks, likeness, regions, widened, words
from evoundo.resources.files.merge.evidence import outweighs

# A version, a path, a URL or a dotted name is one token: half of each of two is neither.
_LETTERS = rf"(?:[^\W{SPACELESS}]++|[\u0300-\u036f\u0900-\u0dff\udc80-\udcff])+"
_TOKEN = re.compile(rf"{_LETTERS}(?:(?:[-+./:@'’=?&%#~\\]++|(?<=\d),(?=\d)){_LETTERS})*|[ \t]++|.", re.DOTALL)
_STOPS = frozenset(".!?。！？")
_SEPARATORS = _STOPS | frozenset(",;|\n，；、")
_REWRITTEN = 0.4  # a text that kept less of its words is another text, whatever a diff lines up
_CHANCE = 2  # so few words between two changes of one side are more likely chance than something kept
_LONGEST = 200_000

Tokens = Sequence[str]


class _WordEdit(NamedTuple):
    removed: Tokens
    added: Tokens
    by: str


class _Rewording(NamedTuple):
    hunk: Hunk
    first: int  # the sentences that it touches
    last: int
    lost: frozenset[str]
    replaces: bool
    drops_a_name: bool
    qualifies: bool  # it only adds words, but no whole sentence or item, and does not just tick a box


def merge_words(base: str, target: str, current: str, *, identified: bool) -> str | None:
    """None if the two edits meet in one phrase, or one of them may have made another text of it. A text that is
    `identified` by a name of its own stays what it is."""
    if max(map(len, (base, target, current))) > _LONGEST or _rewrites(base, target) or _rewrites(base, current):
        return None
    old, mine, theirs = (_TOKEN.findall(text) for text in (base, target, current))
    my_hunks, their_hunks = _hunks(old, mine), _hunks(old, theirs)
    if not identified and _may_be_about_another(
        old, _rewordings(old, mine, my_hunks), _rewordings(old, theirs, their_hunks)
    ):
        return None
    result: list[str] = []
    previous: _WordEdit | None = None
    at = 0
    for own, others in regions(my_hunks, their_hunks):
        hunk = widened(own, others) if own else widened(others, own)
        added = (mine if own else theirs)[hunk.first : hunk.last]
        if own and others:
            later = theirs[widened(others, own).first : widened(others, own).last]
            if added != later and not (hunk.start == hunk.end and _both_stay(added, later)):
                return None
            added = added if added == later else added + later
        edit = _WordEdit(
            old[hunk.start : hunk.end], added, "both" if own and others else "target" if own else "current"
        )
        if previous and {previous.by, edit.by} == {"target", "current"} and _meet(previous, old[at : hunk.start], edit):
            return None
        result += [*old[at : hunk.start], *added]
        at, previous = hunk.end, edit
    merged = "".join([*result, *old[at:]])
    return merged if _open_marks(merged) in map(_open_marks, (base, target, current)) else None


def _may_be_about_another(old: Tokens, own: list[_Rewording], later: list[_Rewording]) -> bool:
    """Whether one side may have made the text say the same of something else, so that the other's edit is misplaced.

    "Alice likes tea" and "Bob likes tea" are two facts. The signs are a name or a first word that was replaced before
    the other edit's sentence ends, and any word that later work replaced, or put in front, within that sentence.
    """
    names, reworded, lost = False, False, set[str]()
    for one, other in product(own, later):
        if one.hunk[:2] == other.hunk[:2]:
            continue
        names |= (one.drops_a_name and one.first <= other.last) or (other.drops_a_name and other.first <= one.last)
        if one.first <= other.last and other.first <= one.last:
            reworded |= other.replaces or (other.qualifies and other.hunk < one.hunk)
            lost |= other.lost
    said = words("".join(old))
    return (names or reworded) and not outweighs(said, said - lost, name_replaced=names)


def _rewordings(old: Tokens, new: Tokens, edits: list[Hunk]) -> list[_Rewording]:
    """The hunks that do more than change marks and spaces."""
    sentences = [0, *accumulate(map(_ends_sentence, old, [*old[1:], " "]))]
    found = []
    for hunk in edits:
        removed, added = old[hunk.start : hunk.end], new[hunk.first : hunk.last]
        was, now = words("".join(removed)), words("".join(added))
        if was == now:
            continue
        replaces = bool(was and now)
        opens = not was <= now and not any(token[0].isalpha() for token in old[: hunk.start])
        found.append(
            _Rewording(
                hunk,
                first=sentences[hunk.start],
                last=sentences[max(hunk.start, hunk.end - 1)],
                lost=was - now if replaces else frozenset(),
                replaces=replaces,
                drops_a_name=replaces
                and (opens or any(token[0].isupper() and not words(token) <= now for token in removed)),
                qualifies=not was and now != {"x"} and not _is_phrase(added[0], added[-1]),
            )
        )
    return found


def _ends_sentence(token: str, following: str) -> bool:
    return token in _STOPS and (following.isspace() or not token.isascii())


def _rewrites(old: str, new: str) -> bool:
    only_grew_or_shrank = words(old) and words(new) and (words(old) <= words(new) or words(new) <= words(old))
    return likeness(old, new) < _REWRITTEN and not only_grew_or_shrank


def _hunks(old: Tokens, new: Tokens) -> list[Hunk]:
    found: list[Hunk] = []
    for hunk in hunks(common(old, new), len(old), len(new)):
        if found and sum(token[0].isalnum() for token in old[found[-1].end : hunk.start]) < _CHANCE:
            found[-1] = found[-1]._replace(end=hunk.end, last=hunk.last)
        else:
            found.append(hunk)
    for index, hunk in enumerate(found):
        if hunk.start == hunk.end or hunk.first == hunk.last:
            found[index] = _whole_phrase(old, new, hunk, found[index - 1].end if index else 0)
    return found


def _whole_phrase(old: Tokens, new: Tokens, hunk: Hunk, lowest: int) -> Hunk:
    """A diff puts an insert or a removal as far right as it can. Where it can also be " A sentence." or ", an item",
    that is what was meant."""
    tokens, start, end = (new, *hunk[2:]) if hunk.start == hunk.end else (old, *hunk[:2])
    for by in range(hunk.start - lowest + 1):
        if by and tokens[start - by] != tokens[end - by]:
            break
        if _is_phrase(tokens[start - by], tokens[end - by - 1]):
            return hunk.moved(-by)
    return hunk


def _is_phrase(first: str, last: str) -> bool:
    return first in ",，、" or (last in _STOPS and (first.isspace() or not last.isascii()))


def _both_stay(one: Tokens, other: Tokens) -> bool:
    """Whether two inserts at one spot are two sentences or two items, and not two wordings of one."""
    alike = one[0] == other[0] or one[-1] == other[-1]
    whole = all(_is_phrase(tokens[0], tokens[-1]) for tokens in (one, other))
    first, second = words("".join(one)), words("".join(other))
    return alike and whole and len(first & second) * 2 < min(len(first), len(second))


def _meet(left: _WordEdit, between: Tokens, right: _WordEdit) -> bool:
    """Whether no word and no punctuation parts two edits."""
    if any(token[0].isalnum() or token in _SEPARATORS for token in between):
        return False
    ends = _starts_apart(left.removed[::-1]) and _starts_apart(left.added[::-1])
    return not ends and not (_starts_apart(right.removed) and _starts_apart(right.added))


def _starts_apart(tokens: Tokens) -> bool:
    return next((token in _SEPARATORS for token in tokens if token.strip(" \t")), True)


def _open_marks(text: str) -> list[int]:
    """The brackets and quotes that a text leaves open."""
    brackets = [text.count(left) - text.count(right) for left, right in (("(", ")"), ("[", "]"), ("{", "}"))]
    return brackets + [text.count(mark) % 2 for mark in ('"', "`", "**")]
