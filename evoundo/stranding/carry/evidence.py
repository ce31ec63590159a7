"""Learns what a change renamed, and refuses where it did more to the data than that."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from statistics import median
from typing import Any

from evoundo.stranding.carry.routes import Route
from evoundo.stranding.carry.values import (
    Fields,
    Keys,
    Name,
    NotMechanical,
    Renames,
    fields,
    is_vector,
    renamed,
    scalars,
    spelt,
    tally,
)
from evoundo.stranding.carry.words import Swap, UndoneWords, swaps
from evoundo.stranding.records import StoredRecord
from evoundo.stranding.shapes import SAMPLE, shape_change

_MOST_NAMES = 200  # of a kind at one depth. More than that are data, not a schema.
_OTHER_SCALE = 20
_START = re.compile(r"[-*+>|] |\d{4}-\d\d")
_UNIT = re.compile(
    r"(?:milli|micro|nano|kilo|centi)\w*|[mnu]?s|secs?|seconds|mins?|minutes|h|hours|days|[kmg]b|bytes|[km]?g|grams"
    r"|lbs?|oz|m?l|[kcm]?m|meters|miles|cents|dollars|usd|eur|pct|percent|ratio|celsius|fahrenheit|utc|epoch|iso"
)


@dataclass(frozen=True, slots=True)
class StoreValues:
    """The values of one store, with one for each of its files."""

    earlier: Sequence[Any]  # at home, before the change
    migrated: Sequence[Any]  # at the new place, just after the change
    present: Sequence[Any]  # at the new place, now
    others: Sequence[Any] = ()  # at the new place, before the change. They stay there.
    is_left: bool = False  # the change named another place, and did not touch the old one


def learn(versions: StoreValues, words: UndoneWords, route: Route) -> Renames:
    """The old name of each key, column and heading that the change renamed. Raises NotMechanical."""
    earlier, migrated, present = map(fields, (versions.earlier, versions.migrated, versions.present))
    fresh = [name for name in present | migrated if name not in earlier and name[1]]
    # Nothing was written under these since the change.
    idle = [name for name in earlier if name[1] and len(present.get(name, ())) <= len(migrated.get(name, ()))]
    prefixed = _with_old_prefix(fresh, earlier, words)
    fresh = [name for name in fresh if name not in prefixed]
    renames, by_words = prefixed | dict(_unified(earlier, migrated, present, words)), list[Name]()
    for new in [name for name in fresh if words.touches(_bare(name[1])) or name in migrated][:_MOST_NAMES]:
        rivals = [old for old in idle if old[0] == new[0]][:_MOST_NAMES]
        copied = [old[1] for old in rivals if new in migrated and _is_copy(migrated[new], earlier[old])]
        if not migrated.get(new) and words.brings(_bare(new[1])):  # the agent may have converted them as it wrote
            gone = (old for old in rivals if old not in present and words.touches(_bare(old[1])))
            copied = [old[1] for old in gone if _is_copy(present[new], earlier[old], may_have_grown=True)]
        is_one_to_one = len(rivals) == 1 == sum(name[0] == new[0] for name in fresh)
        swapped = [old for _, old in rivals if _is_swapped(new[1], old, words, route, is_one_to_one)]
        if not any(name[0] == new[0] and name[1] for name in earlier):
            swapped = _without_old_records(new[1], words, route)
        if not swapped and (place := _old_place(new[1], route)) and (new[0], place) not in earlier:
            swapped = [place]
        if len(sure := [old for old in swapped if old in copied] or swapped or copied) == 1:
            renames[new] = sure[0]
            by_words += [new] * (sure[0] not in copied)
    if len({(new[0], old) for new, old in renames.items()}) < len(renames):
        raise NotMechanical("the change split one name into several")
    for new in by_words:
        old = renames[new]
        _check_meaning(new[1], old, present.get(new, []), earlier.get((new[0], old), []))
        for line in words.lines_that_swap(_bare(new[1]), _bare(old)):
            if line.swaps - route.swaps - explained_by(renames):
                raise NotMechanical(
                    f"line {line.number + 1} of {line.path} does more than rename `{old}` to `{new[1]}`"
                )
    known = [renamed(one, renames) for one in versions.migrated]
    before = [renamed(one, renames) for one in versions.earlier] if renames.keys() & earlier else versions.earlier
    if known != before or versions.others:
        _check_migration(replace(versions, earlier=before), known)
    _check_shapes(
        versions.earlier,
        versions.others if versions.is_left else known,
        [renamed(one, renames) for one in versions.present],
    )
    for depth, name in fresh if renames or route.source != route.home else ():
        is_title = name.startswith("# ") and route.source != route.home
        if (depth, name) not in renames and not is_title and words.brings(_bare(name)):
            raise NotMechanical(f"the later records have `{name}`, and nothing shows an old name for it")
    return renames


def _with_old_prefix(fresh: Sequence[Name], earlier: Collection[Name], words: UndoneWords) -> dict[Name, str]:
    """For keys that start with a text that the undo swaps, where the earlier keys start with the other one."""
    found = {}
    for new, old in sorted(words.values_swapped()):
        starts = [
            re.compile(re.escape(one) + ("(?=[:/|#._-].)" if one[-1].isalnum() else "(?=.)")) for one in (new, old)
        ]
        depths = [{depth for depth, name in earlier if start.match(name)} for start in starts]
        for depth, name in fresh:
            if (
                depth in depths[1] - depths[0]
                and starts[0].match(name)
                and not (old.startswith(new) and starts[1].match(name))
            ):
                found[depth, name] = old + name[len(new) :]
    return found


def _unified(earlier: Fields, migrated: Fields, present: Fields, words: UndoneWords) -> Iterator[tuple[Name, str]]:
    """The records had two names, and the change gave them all one, as a carry does."""
    gone = [name for name in earlier if name not in migrated and name not in present][:_MOST_NAMES]
    for new in [name for name in migrated if name in earlier and words.touches(name[1])][:_MOST_NAMES]:
        for old in (old for old in gone if old[0] == new[0] and words.lines_that_swap(new[1], old[1])):
            if _is_copy(migrated[new], earlier[new] + earlier[old]):
                yield new, old[1]


def _is_swapped(new: str, old: str, words: UndoneWords, route: Route, is_one_to_one: bool) -> bool:
    is_named = words.lines_that_swap(new, old) or _old_place(new, route) == old
    return bool(is_named) or (is_one_to_one and words.sets(_bare(new)))


def _old_place(new: str, route: Route) -> str | None:
    """The heading, key or table where the findings say that the old agent looks."""
    found = {one.rpartition("/")[2]: other.rpartition("/")[2] for one, other in route.places.items()}.get(_bare(new))
    return found and new.removesuffix(_bare(new)) + found


def _without_old_records(new: str, words: UndoneWords, route: Route) -> list[str]:
    """With no old record to compare, the words alone must tell, and those of the path tell nothing."""
    marks = new.removesuffix(_bare(new))
    found = words.replacements(_bare(new))
    return [marks + old for old in found if not swaps(_bare(new), old) <= route.swaps]


def explained_by(renames: Renames) -> frozenset[Swap]:
    return frozenset(swap for (_, new), old in islice(renames.items(), _MOST_NAMES) for swap in swaps(new, old))


def _bare(name: str) -> str:
    return name.lstrip("# ")


def _is_copy(migrated: list[Any], earlier: list[Any], *, may_have_grown: bool = False) -> bool:
    """Values that are all the same, such as a default, say nothing."""
    held, copy = Counter(scalars(earlier)), Counter(scalars(migrated))
    return (len(held) > 1 or any(len(one) > 8 for one in held)) and (copy >= held if may_have_grown else copy == held)


def _check_meaning(new: str, old: str, later: list[Any], earlier: list[Any]) -> None:
    """For a rename that no migration vouches for."""
    parts = [set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())) for name in (new, old)]
    sizes = [
        [abs(float(one)) for one in map(str, side) if re.fullmatch(r"-?\d+(\.\d+)?", one)] for side in (later, earlier)
    ]
    # As in `temp_c` and `temp_f`, or `price_gbp` and `price_chf`.
    has_two_codes = parts[0] & parts[1] and all(any(len(one) < 4 for one in a - b) for a, b in (parts, parts[::-1]))
    if sizes[0] and (has_two_codes or any(map(_UNIT.fullmatch, parts[0] ^ parts[1]))):
        raise NotMechanical(f"the names `{old}` and `{new}` suggest different units")
    if all(sizes):
        small, large = sorted(map(median, sizes))
        if small and large / small >= _OTHER_SCALE:
            raise NotMechanical(f"the numbers in `{new}` are on another scale than those in `{old}`")


def _check_migration(versions: StoreValues, known: Sequence[Any]) -> None:
    """What the change did to the old records, the agent may do to each new one."""
    earlier, migrated = tally(versions.earlier), tally(known)
    others = tally(versions.others)
    if others and (others & tally(versions.migrated)) - tally(versions.present):
        raise NotMechanical("the new place held other records before the change, and those were edited since")
    gone, made = earlier - migrated, migrated - earlier - others
    lost, gained = gone.total(), made.total()
    is_most = lost and gained and (2 * min(lost, gained) >= earlier.total() or lost == gained > 1)
    if is_most and (not versions.is_left or _is_made_of(made, gone)):
        raise NotMechanical("the change rewrote the values of the old records, and not just their names")


def _is_made_of(made: Collection[tuple[Keys, str]], gone: Collection[tuple[Keys, str]]) -> bool:
    """If not, they are the first records that the agent wrote, in the entry of the change itself."""
    new, old = (
        [set(re.findall(r"[^\W\d_]+", "".join(scalars(json.loads(one))).casefold())) for _, one in islice(side, SAMPLE)]
        for side in (made, gone)
    )
    return any(5 * len(was & now) >= 4 * len(was) for now in new for was in old)


def _check_shapes(before: Sequence[Any], known: Sequence[Any], present: Sequence[Any]) -> None:
    """Compares the old records with those that are neither old nor `known`."""
    earlier, also = _by_container(before), _by_container(known if known != before else ())
    for keys, members in _by_container(present).items():
        old = earlier.get(keys, [])
        # An entry that keeps its key is no further record. What it holds is compared by itself.
        taken = {one.key or one.text for one in (*old, *also.get(keys, ()))}
        later = [replace(one, key=None) for one in members if (one.key or one.text) not in taken]
        starts = [{_start(one.text) for one in side} for side in (old, later)]
        if len(starts[0]) == 1 and all(starts[0]) and later and not starts[0] & starts[1]:
            raise NotMechanical("the later lines do not begin as all the earlier ones do")
        if change := shape_change([replace(one, key=None) for one in old[-SAMPLE:]], later):
            raise NotMechanical(f"the later records have another form. {change.sentence.removesuffix('.')}")


def _start(line: str) -> str:
    """The mark or the date with which a line begins."""
    found = _START.match(line)
    return re.sub(r"\d", "0", found[0]) if found else ""


def _by_container(documents: Sequence[Any]) -> dict[Keys, list[StoredRecord]]:
    found = defaultdict(list)
    for document in documents:
        for keys, key, member in _members(document, ()):
            # A comma in a sentence parts no fields.
            text = re.sub("[,;] ", " ", member) if isinstance(member, str) else spelt(member)
            found[keys].append(StoredRecord(text, key))
    # Among several files, each is a record too.
    if len(documents) > 1:
        found["/",] = [StoredRecord(spelt(_without_text(one))) for one in documents if isinstance(one, dict)]
    return found


def _without_text(document: dict[Any, Any]) -> dict[Any, Any]:
    return {key: value for key, value in document.items() if not str(key).startswith("#")}


def _is_a_frame(value: Any) -> bool:
    """A map of texts may be a store as well as a record, and so may one that holds further maps."""
    return isinstance(value, dict) and all(isinstance(one, dict | str) for one in value.values())


def _members(value: Any, keys: Keys) -> Iterator[tuple[Keys, str | None, Any]]:
    if isinstance(value, list) and not is_vector(value):
        yield from ((keys, None, item) for item in value)
    for key, item in value.items() if isinstance(value, dict) else ():
        if isinstance(item, dict) or is_vector(item):
            yield keys, str(key) if _is_a_frame(item) else None, item
        yield from _members(item, (*keys, str(key)))
