"""Compares what a workload wrote in two worlds, apart from clocks and random ids.

Two control runs, one before the real run and one after it, show which fields vary by themselves. Each hides only
itself. A clock is held to the time between the two, so the answer does not depend on whether it happened to tick.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from evoundo.model import address
from evoundo.model.mismatch import Mismatch
from evoundo.model.state import Inode, Link, Readable, State, content_of
from evoundo.model.text import shared_start
from evoundo.resources.table import RESOURCES
from evoundo.verify.comparison import inode_mismatches

_BETWEEN_FIELDS = re.compile(r"""([\s,;|"'(){}\[\]<>]+)""")
_DATE_OR_TIME = r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?|\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_TOKEN = re.compile(rf"(?:{_DATE_OR_TIME})(?!\d)|{_NUMBER}(?![^\W_])|[^\W_]+|.", re.DOTALL)
_EPOCH = re.compile(r"\d{8,19}(?:\.\d+)?")
_WHOLE = 0  # the line of a write that makes or removes a path, or sets its mode
_MOST_CANDIDATES = 200  # for the counterpart of a write whose address varies


def differences(start: State, control: State, second_control: State, result: State) -> list[Mismatch]:
    """Where `result` differs from the controls, and they do not differ from each other."""
    varying = set(control.differing(second_control))
    paths = sorted(varying.union(control.differing(result)))
    first, second, actual = (
        Counter(write for path in paths for write in _writes(path, start, state))
        for state in (control, second_control, result)
    )
    same = first & second & actual
    one, other, surplus = ([*(side - same).elements()] for side in (first, second, actual))
    pairs = _paired(one, other, lambda write, candidate: True)
    unmatched = [pair for pair in pairs if not _take(surplus, pair)]
    # What only one control has, such as the heading of a new day's file, is right to have and right to lack.
    optional = Counter([*one, *other]) - Counter(write for pair in pairs for write in pair)
    surplus = [*(Counter(surplus) - optional).elements()]
    found = _reported(unmatched, surplus, control, result)
    named = {address.split(mismatch.address)[0] for mismatch in found}
    for path in paths:  # the rest of equivalence, such as an encoding or a full-text index
        if path not in varying and path not in named and path in control and path in result:
            found += inode_mismatches(path, control[path], result[path])
    return [mismatch for mismatch in found if _differs(address.split(mismatch.address)[0], control, result)]


def _differs(path: str, control: State, result: State) -> bool:
    return any(inode_mismatches(path, control.get(path), result.get(path)))


def _writes(path: str, start: State, state: State) -> Iterator[Mismatch]:
    """Each value, line or row in which the state differs from the start."""
    old, new = start.get(path), state.get(path)
    if old == new:
        return
    is_same_kind = bool(old and new and old.kind == new.kind)
    if not (is_same_kind and isinstance(new, Readable) and isinstance(old, Readable) and old.mode == new.mode):
        yield Mismatch(address.join(path), None, _outside_of(new) if new else None, _WHOLE)
    if isinstance(new, Readable):
        earlier = content_of(old) if is_same_kind else None
        yield from RESOURCES[new.kind].oracle.writes(path, earlier, new.content)


def _outside_of(inode: Inode) -> str:
    return f"a link to {inode.target}" if isinstance(inode, Link) else f"{inode.kind} {inode.mode:o}"


def _paired(
    one: Sequence[Mismatch], other: Sequence[Mismatch], fits: Callable[[Mismatch, Mismatch], bool]
) -> list[tuple[Mismatch, Mismatch]]:
    """Each write with its counterpart: one that is equal, or else the likest of its sort."""
    equal = Counter(one) & Counter(other)
    pairs = [(write, write) for write in equal.elements()]
    left, right = ([*(Counter(side) - equal).elements()] for side in (one, other))
    if swapped := len(left) > len(right):
        left, right = right, left
    for write in left:
        near = (c for c in islice(right, _MOST_CANDIDATES) if _sort_of(c) == _sort_of(write))
        candidates = [c for c in near if (fits(c, write) if swapped else fits(write, c))]
        if candidates:
            right.remove(best := max(candidates, key=lambda c: len(_words(c) & _words(write))))
            pairs.append((best, write) if swapped else (write, best))
    return pairs


def _take(writes: list[Mismatch], controls: tuple[Mismatch, Mismatch]) -> bool:
    """Removes the write that these two explain, if there is one."""
    first, second = controls
    for index, write in enumerate(islice(writes, _MOST_CANDIDATES)):
        is_there = _sort_of(write) == _sort_of(first) and _at_same_place(first, second, write)
        if is_there and explained(first.actual or "", second.actual or "", write.actual or ""):
            del writes[index]
            return True
    return False


def _at_same_place(first: Mismatch, second: Mismatch, write: Mismatch) -> bool:
    is_on_its_line = write.line == first.line or first.line != second.line
    return is_on_its_line and explained(first.address, second.address, write.address)


def _reported(
    unmatched: Sequence[tuple[Mismatch, Mismatch]], surplus: Sequence[Mismatch], control: State, result: State
) -> list[Mismatch]:
    """A write in the wrong form is one mismatch, and so is a whole file that is missing or left over."""
    seconds = dict(unmatched)
    missing = [first for first, _ in unmatched]
    pairs = _paired(missing, surplus, lambda first, write: _at_same_place(first, seconds[first], write))
    alone: list[tuple[Mismatch | None, Mismatch | None]] = [
        *((write, None) for write in Counter(missing) - Counter(first for first, _ in pairs)),
        *((None, write) for write in Counter(surplus) - Counter(write for _, write in pairs)),
    ]
    found: list[Mismatch] = []
    whole: list[str] = []
    for wanted, write in sorted([*pairs, *alone], key=lambda pair: _position(_either(*pair))):
        one = _either(wanted, write)
        path = address.split(one.address)[0]
        if any(address.within(one.address, place) for place in whole):
            continue
        if one.line != _WHOLE:
            expected, actual = (side.actual if side else one.expected for side in (wanted, write))
            found.append(Mismatch(one.address, expected, actual, one.line))
        else:
            whole += [one.address] * (not (wanted and write))
            other = result.get(address.split((write or one).address)[0])
            found += islice(inode_mismatches(path, control.get(path), other), 1)
    return found


def _either(one: Mismatch | None, other: Mismatch | None) -> Mismatch:
    either = one or other
    assert either
    return either


def _position(write: Mismatch) -> tuple[str, int]:
    return write.address, 1 if write.line is None else write.line


def _sort_of(write: Mismatch) -> tuple[bool, bool, bool]:
    return write.line == _WHOLE, write.actual is None, write.line is None


@lru_cache(maxsize=4 * _MOST_CANDIDATES)
def _words(write: Mismatch) -> frozenset[str]:
    return frozenset([write.address, f"line {write.line}", *re.findall(r"\w+", f"{write.address} {write.actual}")])


def explained(first: str, second: str, actual: str) -> bool:
    """Whether `actual` differs from the two controls only in fields in which they differ from each other."""
    if actual in (first, second) or first == second:
        return actual in (first, second)
    one, other, fields = (_BETWEEN_FIELDS.split(text) for text in (first, second, actual))
    if len(one) != len(other):  # free text
        return _has_what_both_have(first, second, actual, lambda *middles: True)
    if len(fields) != len(one):
        return False
    for gap in range(1, len(one), 2):
        if one[gap + 1] != other[gap + 1]:  # a number that varies may be padded to a width
            one[gap], other[gap], fields[gap] = (side[gap].rstrip(" ") for side in (one, other, fields))
    return all(map(_field_explained, one, other, fields))


def _field_explained(first: str, second: str, actual: str) -> bool:
    if actual in (first, second) or first == second:
        return actual in (first, second)
    sides = [_TOKEN.findall(text) for text in (first, second, actual)]
    if len({tuple(token if _is_mark(token) else "" for token in tokens) for tokens in sides}) == 1:
        return all(c in (a, b) or (a != b and _is_of_a_kind(a, b, c)) for a, b, c in zip(*sides, strict=True))
    return _has_what_both_have(first, second, actual, _is_of_a_kind)  # an id may have dashes anywhere


def _has_what_both_have(first: str, second: str, actual: str, between: Callable[[str, str, str], bool]) -> bool:
    """Their beginning, their end, and the words that they share between these."""
    one, other = _TOKEN.findall(first), _TOKEN.findall(second)
    head = "".join(one[: shared_start(one, other)])
    one, other = (_TOKEN.findall(text[len(head) :]) for text in (first, second))
    tail = "".join(one[len(one) - shared_start(one[::-1], other[::-1]) :])
    if not (actual.startswith(head) and actual[len(head) :].endswith(tail)):
        return False
    middles = [text[len(head) : len(text) - len(tail)] for text in (first, second, actual)]
    a, b, c = ({token for token in _TOKEN.findall(middle) if len(token) > 2} for middle in middles)
    return a & b <= c and between(*middles)


def _is_of_a_kind(first: str, second: str, actual: str) -> bool:
    """Whether `actual` could be a third value of a field that has had these two."""
    if _is_clock(first, second):
        if _form(actual) not in (_form(first), _form(second)):
            return False
        if all(text.startswith("00:00") for text in (first, second, actual)):  # a duration, which may shrink
            return True
        early, late, time = (re.sub(r"\D", "", text).ljust(32, "0") for text in (first, second, actual))
        return early <= time <= late if early <= late else not late < time < early  # past midnight
    if all(re.fullmatch(_NUMBER, text) for text in (first, second, actual)):
        return True
    return len(actual) in (len(first), len(second)) or _marks(actual) <= _marks([*first, *second])


def _is_clock(first: str, second: str) -> bool:
    if _EPOCH.fullmatch(first) and _EPOCH.fullmatch(second):
        return 0 <= float(second) - float(first) < float(first) / 100_000  # hours apart at most, unlike two random ids
    return all(re.fullmatch(_DATE_OR_TIME, text) for text in (first, second))


def _form(clock: str) -> str:
    """A fraction loses its last zeros, so its length tells nothing."""
    return re.sub(r"\d", "0", re.sub(r"\.\d+", ".", clock))


def _is_mark(token: str) -> bool:
    return len(token) == 1 and not token.isalnum()


def _marks(characters: Iterable[str]) -> set[str]:
    return set(filter(_is_mark, characters))
