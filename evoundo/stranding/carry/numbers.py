"""Two places that each count their records from 1 become one, so the later records count on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, pairwise

from evoundo.model.ids import is_count
from evoundo.resources.files.formats.node import Node
from evoundo.stranding.carry.trees import LINE, ROW, SECTION, entries, with_children, with_key
from evoundo.stranding.carry.values import BOOKKEEPING, NotMechanical

_NUMBER = {LINE: re.compile(r"\d{1,9}(?=[.)] )"), ROW: re.compile(r"\d{1,9}(?=[,;|\t])")}


def counted_on(
    kept: list[Node], appended: list[Node], ours: list[Node], later: list[Node]
) -> tuple[list[Node], dict[int, int]]:
    """All the records, and the ids that had to give way. `ours` and `later` are what the two places held."""
    group = later[0].group if later else ""
    if group == ROW and not (ours and re.match(r'(?i)"?id\b', ours[0].body)):
        return kept + appended, {}
    old, new, own, theirs = (list(_numbers(side)) for side in (kept, appended, ours, later))
    if group == LINE:
        is_one_list = own and theirs and own[0] <= 1 and theirs[0] <= own[-1] + 1
        is_one_list = is_one_list and all(b == a + 1 for side in (own, theirs) for a, b in pairwise(side))
        starts_anew = new and new[0] <= 1 and not all(any(_numbers([one])) for one in (*kept[-1:], appended[0]))
        return _numbered(kept + appended, own[0]) if is_one_list and not starts_anew else kept + appended, {}
    ids = (
        [[id for one in side for id in _ids(one)] for side in (kept, appended)] if appended and not new else (old, new)
    )
    if not (taken := {*ids[0]} & {*ids[1]}) or any(len({*side}) < len(side) for side in ids):
        return kept + appended, {}
    own_values = {one.value for one in ours}
    if not is_count(new, theirs) or any(one.value in own_values for one in appended):
        raise NotMechanical(f"both places have a record with the id {min(map(str, taken))}, which may be the same one")
    return kept + _numbered(appended, max(old) + 1), dict(zip(new, count(max(old) + 1)))


def with_free_keys(
    home: Mapping[str, Node], base: Mapping[str, Node], later: dict[str, Node]
) -> tuple[dict[str, Node], dict[int, int]]:
    """The same for a map whose keys count its records."""
    new = {name: one for name, one in later.items() if name not in base and home.get(name, one).value != one.value}
    if not (new and all(re.fullmatch(r"0|[1-9]\d*", one.key or "") for one in later.values())):
        return later, {}
    new = {name: one for name, one in later.items() if name in new or (name not in base and name not in home)}
    keys = [str(one.key) for one in new.values()]
    is_a_value = any(str(one.key) in _ids(one) or not (one.frame or '"' in one.value) for one in new.values())
    if is_a_value or not is_count(list(map(int, keys)), [int(str(one.key)) for one in later.values()]):
        return later, {}
    first = max(int(one.key) for one in home.values() if one.key and one.key.isdecimal()) + 1
    free = {f"/{number}": with_key(one, str(number)) for number, one in enumerate(new.values(), first)}
    return {name: one for name, one in later.items() if name not in new} | free, dict(zip(map(int, keys), count(first)))


def rank(node: Node) -> tuple[int, str]:
    """Orders whole numbers, and times that are written alike."""
    return len(node.value) * node.value.isdecimal(), node.value


def with_counters_raised(nodes: list[Node], renumbered: Mapping[int, int]) -> list[Node]:
    """No id is given out twice."""

    def raised(node: Node) -> Node:
        if not (BOOKKEEPING.fullmatch(node.key or "") and (number := node.body.strip()).isdecimal()):
            return node
        is_last = str(node.key).lower().startswith(("last", "max"))
        return replace(
            node, body=node.body.replace(number, str(max(int(number), max(renumbered.values()) + (not is_last))))
        )

    return list(map(raised, nodes)) if renumbered else nodes


def _ids(node: Node) -> dict[str, Node]:
    return {one.value.strip('"'): one for one in entries(node) if one.key == "id" and node.group != SECTION}


def _numbers(nodes: list[Node]) -> Iterator[int]:
    for node in nodes:
        if node.group in _NUMBER:
            yield from [int(found[0])] if (found := _NUMBER[node.group].match(node.body)) else ()
        else:
            yield from (int(id) for id in _ids(node) if id.isdecimal())


def _numbered(nodes: list[Node], first: int) -> list[Node]:
    result = []
    for node in nodes:
        for number in _numbers([node]):
            if node.group in _NUMBER:
                node = replace(node, body=_NUMBER[node.group].sub(str(first), node.body, count=1))
            else:
                own = next(iter(_ids(node).values()))
                new = own.body.replace(str(number), str(first))
                node = with_children(node, [replace(one, body=new) if one is own else one for one in node.children])
            first += 1
        result.append(node)
    return result
