"""A vector store on the disk: its files in a scan, and whether it is being saved or partly out of view."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Set
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from evoundo.live.walk import Walk
from evoundo.model import address
from evoundo.model.scope import Scope
from evoundo.model.state import parents
from evoundo.model.vector_files import (
    CHROMA_DATABASE,
    CHROMA_SAVED,
    FAISS_ENDINGS,
    chroma_database,
    main_file,
    store_of,
)
from evoundo.store import Store

_QUIET = 0.2  # seconds without a write, after which a save counts as finished
_TICK = 0.01  # a file's times come from a clock that lags by up to this


def stores_among(paths: Iterable[str], walk: Walk) -> set[str]:
    return {root for path in paths if (root := store_of(path, walk.survey.known.records, walk.records))}


def parts_of(stores: Set[str], walk: Walk) -> set[str]:
    """With the folders above them that have gone."""
    records = walk.survey.known.records, walk.records
    parts = {path for side in records if stores for path in side if store_of(path, *records) in stores}
    return parts | {up for path in parts for up in parents(path) if up not in walk.records}


def last_entries(store: Store, roots: Set[str]) -> dict[str, str]:
    """For each of these vector stores that an entry has touched, the last that did."""
    accepted = [entry for entry in (store.entries() if roots else ()) if entry.decision == "accepted"]
    effects = ((entry.id, effect.address) for entry in reversed(accepted) for effect in entry.effects)
    return {root: id for id, place in effects for root in roots if address.overlap(place, address.join(root))}


def written_since(start: float, stores: Iterable[str], root: Path, scope: Scope) -> set[str]:
    """Those of the stores that a scan which began at `start` may have seen in the middle of a save.

    It first waits to see whether a recent write was the last of its save.
    """

    def last_write(store: str) -> float:
        times = [0.0]
        for file in _saved_files(store, root, scope):
            with suppress(OSError):
                times.append(os.lstat(file).st_ctime)
        now = time.time()
        return max(one for one in times if one <= now)  # the clock may have been set back

    last = {store: last_write(store) for store in stores}
    if (wait := max(last.values(), default=0) + _QUIET - time.time()) > 0:
        time.sleep(wait)
        last = {store: last_write(store) for store in last}
    return {store for store in last if last[store] >= start - _TICK}


def _saved_files(store: str, root: Path, scope: Scope) -> list[str]:
    """Chroma's database is read in one transaction, so it is never seen in the middle of a write."""
    real, database = (scope.attachments.real_path(root, path) for path in (store, chroma_database(store)))
    if os.path.isfile(database):
        return [file for file in _parts(database) if file != database]
    return _parts(real) or [f"{top}/{name}" for top, _, names in os.walk(real) for name in (".", *names)]


def part_out_of_view(path: str, root: Path, scope: Scope) -> str | None:
    """The name of a file that is of one store with this one, and that the policy ignores or does not attach."""
    one = scope.attachments.holding(path)
    is_alone = bool(one and one.top == path)
    if not ((is_alone or main_file(path)) and (main := main_file(real := scope.attachments.real_path(root, path)))):
        return None
    for part in (part for part in _parts(main) if part != real):
        own = os.path.normpath(os.path.join(path, os.path.relpath(part, real)))
        if is_alone or scope.ignored_at_or_above(own, False):
            return part if is_alone else own
    return None


def _parts(main: str) -> list[str]:
    """The files of the FAISS index or the Chroma store that has this main file, without indexes not yet saved."""
    if not os.path.isfile(main):
        return []
    if not main.endswith(CHROMA_DATABASE):
        return [*filter(os.path.isfile, (main.removesuffix(".faiss") + ending for ending in FAISS_ENDINGS))]
    saved = map(os.path.dirname, glob(f"{escape(os.path.dirname(main))}/*/{CHROMA_SAVED}"))
    return [main, *(file for index in saved for file in glob(f"{escape(index)}/*") if main_file(file) == main)]
