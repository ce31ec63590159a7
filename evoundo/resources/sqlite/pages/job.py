"""One comparison of a live database with its copy, as the child process runs it."""

from __future__ import annotations

import os
import shutil
import sqlite3
import time
from typing import TYPE_CHECKING, Any

from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.resources.sqlite.pages import updates
from evoundo.resources.sqlite.pages.damage import damage
from evoundo.resources.sqlite.pages.header import MalformedFile
from evoundo.resources.sqlite.pages.snapshot import write_changed_pages, write_image
from evoundo.resources.sqlite.pages.unusable import gap_in

if TYPE_CHECKING:
    from collections.abc import Sequence


def compare(
    live: str, copy: str, update: str, halves: Sequence[str], patterns: Any, *, wait: float
) -> dict[str, object]:
    """Writes the excerpts to `halves`. The answer has `error` and `code`, or says what was written."""
    ignored = IgnoredPlaces(tuple((ignores, tuple(keys)) for ignores, keys in patterns))
    try:
        if not os.path.exists(copy):
            answer = _first_copy(live, update, wait) | {"gap": gap_in(update, ignored)}
        else:
            seen = write_changed_pages(live, copy, update, wait=wait)
            answer = {"stamp": seen.stamp, "updated": bool(seen.changed)}
            answer |= _write_excerpts(copy, update, halves, ignored) if seen.changed else {"gap": gap_in(copy, ignored)}
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            raise
        return {"error": f"it is damaged ({error})", "code": "damaged"}
    finally:
        updates.remove_all(f"{update}.")
    if answer["updated"] and "error" not in answer:
        updates.sync(update)
    return answer | {"cpu_seconds": time.process_time()}


def _first_copy(live: str, update: str, wait: float) -> dict[str, object]:
    stamp = write_image(live, update, wait=wait)
    if reason := damage(update):
        raise MalformedFile(reason)
    return {"stamp": stamp, "updated": True}


def _write_excerpts(copy: str, update: str, halves: Sequence[str], ignored: IgnoredPlaces) -> dict[str, object]:
    from evoundo.resources.sqlite.pages.excerpts import MalformedCopy, excerpts_of

    try:
        pair, gap = excerpts_of(copy, update, ignored)
    except MalformedCopy as error:
        return {"error": str(error), "code": "damaged copy"}
    for content, path in zip(pair or (), halves, strict=False):
        with content.open() as source, open(path, "wb") as target:
            shutil.copyfileobj(source, target, 1 << 20)
    return {"differs": bool(pair), "gap": gap}
