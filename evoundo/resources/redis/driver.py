"""The driver of Redis works on the files of images, which no other program has open. Their updates are SQLite's."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from evoundo.model.change import Obstacle
from evoundo.model.content import Content
from evoundo.model.errors import DamagedCopy, DamagedDataset
from evoundo.model.ignored_places import IgnoredPlaces
from evoundo.model.resource import CopyComparison, Prepared
from evoundo.resources.redis import merge
from evoundo.resources.redis.image import opened
from evoundo.resources.spool import content_at
from evoundo.resources.sqlite import driver as files
from evoundo.resources.sqlite.pages import updates

apply_update, collect, compact, damage, expose = (
    files.apply_update,
    files.collect,
    files.compact,
    files.damage,
    files.expose,
)


def compare(live: Path, copy: Path, update: Path, ignored: IgnoredPlaces, *, wait: float = 0) -> CopyComparison:
    started, image, excerpts = time.process_time(), content_at(str(live)), None
    if is_updated := not copy.exists():
        with files.writing_update(update) as draft, image.open() as source, updates.create(draft) as target:
            shutil.copyfileobj(source, target, 1 << 20)
    else:
        try:
            is_updated = _write_update(copy, update, image)
            before, after = merge.excerpt(content_at(str(copy)), image) if is_updated else (image, image)
        except DamagedDataset as error:
            raise DamagedCopy(error.message, "The next command takes a new one.") from None
        before = (ignored and merge.with_ignored_from("", before, after, ignored)) or before
        excerpts = None if merge.same(before, after) else merge.excerpt(before, after) if ignored else (before, after)
    return CopyComparison(excerpts, is_updated, None, "", time.process_time() - started)


def update_for(copy: Path, update: Path, before: Content, after: Content) -> bool:
    edited, _ = merge.merge(copy.name, before, after, content_at(str(copy)), "force", forward=True)
    return _write_update(copy, update, edited)


def _write_update(copy: Path, update: Path, image: Content) -> bool:
    """Only the rows that differ are written, so that few pages do."""
    kept = content_at(str(copy))
    with opened(kept) as old, opened(image) as new:
        if old.clock.ahead == new.clock.ahead and not any(old.unlike(new)):
            return False
        with opened(kept, to_write=True, gain=image.size) as edited:
            for name, _, key in old.unlike(new):
                edited.put(name, key)
            edited.clock = new.clock._replace(runs=old.clock.runs)
            content = edited.finish()
    files.write_update(copy, update, content)
    return True


def read(live: Path) -> Content:
    return collect(str(live))


@contextmanager
def prepare(live: Path, before: Content, after: Content) -> Iterator[Prepared]:
    edited, conflicts = merge.merge(live.name, before, after, current := read(live), "keep-later", forward=False)
    done = [Obstacle(live.name, "has this edit already")] * (edited is current and not merge.same(before, after))
    yield SimpleNamespace(conflicts=tuple(conflicts or done), commit=lambda: live.write_bytes(edited.read()))


def replay(live: Path, before: Content, after: Content) -> tuple[Obstacle, ...]:
    edited, conflicts = merge.merge(live.name, before, after, read(live), "keep-later", forward=False)
    live.write_bytes(edited.read())
    return tuple(conflicts)


def stays_locked(live: Path, seconds: float) -> bool:
    return False


def replace_text(live: Path, old: str, new: str) -> None:
    """No command finds an image among its files, so none holds a path of the sandbox for that reason."""
