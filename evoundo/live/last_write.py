"""When an outside edit was made. The scan that finds it may come days later."""

from __future__ import annotations

import os
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from evoundo.model.scope import Scope
from evoundo.model.state import parents
from evoundo.resources.table import COMPANIONS
from evoundo.store import Store

_TICK = 0.01  # a file's times come from a clock that lags by up to this many seconds


def last_write(root: Path, scope: Scope, store: Store, paths: Collection[str]) -> datetime:
    """A time by which all these paths were as they are now, and not before the journal's last entry.

    It reads the time of the last status change, which no program can set. The folders above count too, since one may
    have been moved here with older files in it.
    """
    now = datetime.now(UTC)
    if not paths or any(map(scope.attachments.server_at, paths)):  # a server does not say when it was written
        return now
    real = {scope.attachments.real_path(root, one) for path in paths for one in (path, *parents(path))}
    real |= set(filter(os.path.lexists, (path + ending for path in real for ending in COMPANIONS)))
    try:
        seconds = max(_changed_at(Path(path)) for path in real)
    except OSError:
        return now
    earlier = [entry.moment for entry in islice(store.entries(), 1)]
    return min(now, max([datetime.fromtimestamp(seconds + _TICK, UTC), *earlier]))


def _changed_at(path: Path) -> float:
    """What is gone went when its folder last changed, or earlier."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.lstat(path).st_ctime
    return _changed_at(path.parent)
