"""Merges three texts of a `jsonb` value by key and by item. No number is parsed, so `1.10` stays `1.10`."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import NamedTuple

from evoundo.model.change import OnConflict
from evoundo.model.content import Content
from evoundo.resources.postgres.documents import parsed, printed

_MARK = re.compile(r'"(?:[^"\\]|\\.)*+"|[][{},]')
_DEEPEST = 100


class KeyClash(NamedTuple):
    keys: tuple[str, ...]
    target: str | None
    base: str | None
    now: str | None


class MergedValue(NamedTuple):
    """`kept` has the later value at each clash, and `forced` the target's. None is a key that is absent."""

    kept: str | None
    forced: str | None
    clashes: list[KeyClash]


def merge(base: str | None, target: str | None, now: str | None, keys: tuple[str, ...] = ()) -> MergedValue:
    if now in (base, target) or base == target:
        value = now if base == target else target
        return MergedValue(value, value, [])
    old, new, mine = (_members(text) if len(keys) < _DEEPEST else None for text in (base, target, now))
    if old is None or new is None or mine is None:
        rest, is_clash = _merged_items((base, target, now), "keep-later") or (now, True)
        forced, _ = (_merged_items((base, target, now), "force") or (target, True)) if is_clash else (rest, False)
        return MergedValue(rest, forced, [KeyClash(keys, target, base, now)] * is_clash)
    merged = {key: merge(old.get(key), new.get(key), mine.get(key), (*keys, key)) for key in old | new | mine}
    clashes = [clash for value in merged.values() for clash in value.clashes]
    going, coming, later = old.keys() - new.keys(), new.keys() - old.keys(), mine.keys() - old.keys() - new.keys()
    for key in sorted(going - mine.keys()):
        # It is gone, but may live on under another name, or deeper down.
        heirs = [other for other in sorted(later) if coming or mine[other] == old[key]]
        moved = f"{key}: {old[key]}"
        heirs += [other for other, text in mine.items() if text.count(moved) > old.get(other, "").count(moved)]
        clashes += [KeyClash((*keys, heir), None, None, mine[heir]) for heir in heirs[:1]]
    # Half of a rename would leave two names for one value.
    is_held = going and coming and any(clash.keys[len(keys)] in going | coming | later for clash in clashes)
    kept = {key: mine.get(key) if is_held and key in going | coming else value.kept for key, value in merged.items()}
    return MergedValue(_text(kept), _text({key: value.forced for key, value in merged.items()}), clashes)


def _merged_items(texts: tuple[str | None, ...], on_conflict: OnConflict) -> tuple[str, bool] | None:
    """Three lists, merged as in a file, and whether they clash. A list of numbers may be a vector: it is one value."""
    lists = (parsed(text) if text and text[0] == "[" else None for text in texts)
    if not all(one is not None and all(type(item) in (str, dict) for item in one) for one in lists):
        return None
    from evoundo.resources.files import merge as files

    base, target, now = (Content(str(text).encode()) for text in texts)
    merged, obstacles = files.merge("list.json", base, target, now, on_conflict, forward=False)
    items = parsed(merged.read().decode())
    return None if items is None else (printed(items), bool(obstacles))


def renamed(text: str | None, names: Mapping[tuple[int, str], str], depth: int = 0) -> str | None:
    """`names` has another name for some keys, by their depth. One that is taken is not given."""
    if depth > max(names)[0] or (members := _members(text)) is None:
        return text
    result = {}
    for key, value in members.items():
        other = json.dumps(names.get((depth, own := json.loads(key)), own), ensure_ascii=False)
        result[key if other in members else other] = renamed(value, names, depth + 1)
    return _text(result)


def _members(text: str | None) -> dict[str, str] | None:
    """The text of each value of an object, by the text of its key."""
    if not text or text[0] != "{":
        return None
    members, depth, key, start = {}, 0, "", 0
    for mark in _MARK.finditer(text):
        if depth == 1 and key and mark[0] in ",}":
            members[key], key = text[start : mark.start()], ""
        elif depth == 1 and not key and mark[0][0] == '"':
            key, start = mark[0], mark.end() + len(": ")
        depth += (mark[0] in "[{") - (mark[0] in "]}")
    return members


def _text(members: dict[str, str | None]) -> str:
    """Postgres orders keys by their length in bytes, and then by their bytes."""
    keys = sorted(members, key=lambda key: (len(raw := json.loads(key).encode()), raw))
    return "{" + ", ".join(f"{key}: {members[key]}" for key in keys if members[key] is not None) + "}"
