"""Redis has no tables. To find stranded data, keys that are named alike count as one: `note:1` is a row of `note:*`.

The rows of a list, a set, a stream or a hash with a name of its own are its items.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from evoundo.model.content import Content
from evoundo.resources.redis.image import GROUP, MAPS, RedisKey, alive, opened, place_of
from evoundo.resources.redis.merge.effects import shown

_ID = re.compile(r"(?<=[:/])(\d+|(?=[^:/]*\d)[\w-]{8,})(?=[:/]|$)")


def table_of(name: str, type: str) -> str:
    general = _ID.sub("*", name)
    return place_of(re.sub(r"(?<=:)[^:]*$", "*", general) if type not in (*MAPS, "list") else general)


@lru_cache(maxsize=4)
def names_by_table(content: Content) -> dict[str, list[str]]:
    found = defaultdict(list)
    with opened(content) as image:
        for name, type in image.types():
            found[table_of(name, type)].append(name)
    return dict(found)


def rows(content: Content, table: str) -> dict[str, dict[str, object]]:
    with opened(content) as image:
        now = image.clock.time
        keys = ((name, alive(image.get(name), now)) for name in names_by_table(content).get(table, ()))
        return {place: cells for name, key in keys if key for place, cells in _rows_of(name, key, table)}


def _rows_of(name: str, key: RedisKey, table: str) -> Iterator[tuple[str, dict[str, object]]]:
    if key.type == "hash" and table.endswith("*"):
        yield place_of(name), {place_of(field): _cell(value) for field, value in key.value.items()}
    elif key.type not in (*MAPS, "list"):
        yield place_of(name), {"value": _cell(key.value if key.type == "string" else key.type)}
    elif key.type == "stream":
        for id, entry in key.value.items():
            if not id.startswith(GROUP):
                yield place_of(name, id), dict(zip(map(place_of, entry[::2]), map(_cell, entry[1::2]), strict=True))
    else:
        for member, value in enumerate(key.value) if key.type == "list" else key.value.items():
            yield place_of(name, str(member)), {"value": _cell(member if key.type in ("set", "zset") else value)}


def _cell(value: object) -> object:
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(shown(value) or "")
    return shown(value)


def ends(content: Content, count: int) -> Content:
    with opened(content) as image, opened(None, gain=content.size) as small:
        small.clock = image.clock
        for names in names_by_table(content).values():
            # By length first, so that `note:10` comes after `note:9`.
            ordered = sorted(names, key=len)
            for name in dict.fromkeys(ordered[:count] + ordered[-count:]):
                if (key := image.get(name)) and key.type in (*MAPS, "list") and len(key.value) > 2 * count:
                    items = list(key.value if key.type == "list" else key.value.items())
                    key = replace(key, value=type(key.value)(items[:count] + items[-count:]))
                small.put(name, key)
        return small.finish()
