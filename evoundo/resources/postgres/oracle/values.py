"""Makes up values, in just the text that Postgres prints for them."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from evoundo.model.draw import Draw
from evoundo.resources.postgres.documents import parsed, printed

TEXTS = re.compile(r"text|\w+\.citext|character varying(?:\((\d+)\))?")
LARGEST = {"smallint": 1 << 15, "integer": 1 << 31, "bigint": 1 << 63}


def made_up(draw: Draw, type: str, held: Sequence[Any]) -> Any:
    """One that is most likely not among those `held`. None for a type that it does not know."""
    number, word = draw.number(100, 999), draw.word()
    day, time = f"2{number}-{draw.number(10, 12)}-{draw.number(10, 28)}", f"12:{draw.number(10, 59)}:30"
    if type in LARGEST:
        above = max((value for value in held if isinstance(value, int)), default=0) + number
        return above if above < LARGEST[type] else number
    if found := TEXTS.fullmatch(type):
        return word[-int(found[1] or 0) :]
    if found := re.fullmatch(r"character\((\d+)\)", type):
        return word[-int(found[1]) :].ljust(int(found[1]))
    if found := re.fullmatch(r"numeric\((\d+),(\d+)\)", type):
        digits, scale = int(found[1]) - int(found[2]), int(found[2])
        return f"{number % 10 ** min(digits, 3):.{scale}f}" if digits >= 0 else None
    if found := re.fullmatch(r"\w+\.(?:vector|halfvec)(?:\((\d+)\))?", type):
        length = int(found[1] or 0) or next((value.count(",") + 1 for value in held), 3)
        return f"[{','.join(([str(draw.number(1, 99)) for _ in range(8)] * length)[:length])}]"
    if type == "jsonb" and isinstance(value := parsed(draw.pick(held)) if held else {}, dict | list):
        return printed({**value, word: number} if isinstance(value, dict) else [*value, *value[-1:]] or [word])
    return {
        "boolean": draw.pick("tf"),
        "numeric": f"{number}.10",
        **dict.fromkeys(("real", "double precision"), f"{number}.5"),
        "uuid": str(uuid.UUID(int=draw.number(0, (1 << 128) - 1), version=4)),
        "date": day,
        "timestamp with time zone": f"{day} {time}+00",
        "timestamp without time zone": f"{day} {time}",
        **dict.fromkeys(("time without time zone", "interval"), time),
        "bytea": f"\\x{draw.binary().hex()}",
        "json": f'{{"{word}": 1}}',
        "jsonb": f'"{word}"',
        **dict.fromkeys(("text[]", "character varying[]"), f"{{{word}}}"),
        **{f"{name}[]": f"{{{number}}}" for name in (*LARGEST, "real", "double precision", "numeric")},
    }.get(re.sub(r"(?<=timestamp)\(\d\)", "", type))


def today(type: str) -> str:
    """What a clock shows at the end of this day, in a column of this type."""
    time = " 23:59:59" + ".5" * ("(0)" not in type) + "+00" * type.endswith(" with time zone")
    return f"{datetime.now(UTC).date()}" + time * (type != "date")


def has_grown(old: Any, new: Any) -> bool:
    """Whether a list of texts or objects has gained items at its end."""
    if not (isinstance(old, list) and isinstance(new, list) and len(old) < len(new)):
        return False
    return printed(new[: len(old)]) == printed(old) and all(type(item) in (str, dict) for item in new)


def objects_in_both(one: Any, other: Any) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Those that stand under the same keys, and in no array."""
    if isinstance(one, dict) and isinstance(other, dict):
        yield one, other
        for key in (key for key in one if key in other):
            yield from objects_in_both(one[key], other[key])
