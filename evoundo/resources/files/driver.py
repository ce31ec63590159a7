"""The driver of files: private copies for commands. A commit swaps live files whole, in `live/swap.py`."""

from __future__ import annotations

import os
import shutil
from contextlib import suppress

from evoundo.model.content import Content


def expose(content: Content, target: str, *, share: bool) -> None:
    if share and content.path:
        with suppress(OSError):
            os.link(content.path, target)
            return
    with content.open() as source, open(target, "xb") as copy:
        shutil.copyfileobj(source, copy, 1 << 20)


def collect(path: str) -> Content:
    with open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= Content.KEPT:
            return Content(file.read())
    from evoundo.resources.spool import Spool

    shutil.copyfile(path, (spool := Spool()).path)
    return Content.lazy(spool.open, size=os.path.getsize(spool.path), path=spool.path)
