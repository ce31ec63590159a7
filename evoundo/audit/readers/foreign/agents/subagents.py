"""A session whose subagents write files of their own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign.calls import Pause, ToolCall
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record
from evoundo.model.errors import InputError

Event = ToolCall | Pause | Record
Head = list[dict[str, Any]]
EARLIEST = datetime.min.replace(tzinfo=UTC)


def in_order(events: Iterable[tuple[datetime, Event]]) -> list[Event]:
    """Some models give many calls one id, so the later ones get a number."""
    ordered, ids = [], Counter[str]()
    for _, event in sorted(events, key=lambda timed: timed[0]):
        if isinstance(event, ToolCall) and event.id:
            ids[event.id] += 1
            event = replace(event, id=f"{event.id}.{ids[event.id]}") if ids[event.id] > 1 else event
        ordered.append(event)
    return ordered


def until_changed(index: Callable[..., dict[str, list[Path]]]) -> Callable[..., dict[str, list[Path]]]:
    """Keeps an index of the folder that is its first argument, since each of thousands of sessions asks for it."""
    kept = lru_cache(maxsize=1024)(lambda changed, *given: index(*given))

    def current(folder: Path, *more: object) -> dict[str, list[Path]]:
        try:
            return kept(folder.stat().st_mtime_ns, folder.absolute(), *more)
        except OSError:
            return {}

    return current


@until_changed
def logs_by(folder: Path, pattern: str, key: Callable[[Head], str]) -> dict[str, list[Path]]:
    """The logs in a folder, by what their first lines say."""
    found: dict[str, list[Path]] = {}
    for path in sorted(filter(Path.is_file, folder.glob(pattern))):
        with suppress(InputError), closing(Log(path)) as log:
            if value := key(log.head):
                found.setdefault(value, []).append(path)
    return found
