"""Whether a folder has lost its store. A hook asks this, so it imports nothing slow until a mirror names the folder."""

from __future__ import annotations

import os


def is_wiped(folder: str) -> bool:
    """Whether opening it would bring its store back."""
    import json
    from contextlib import suppress
    from pathlib import Path

    from evoundo.model.state_folder import MIRROR_LABEL, known_mirrors

    inode = os.stat(folder).st_ino if os.path.isdir(folder) else None
    for mirror in known_mirrors():
        with suppress(OSError, ValueError, TypeError, LookupError):
            label = json.loads((mirror / MIRROR_LABEL).read_bytes())
            if label["root"] == folder or label["inode"] == inode:
                from evoundo.live import revival

                return revival.is_wiped(Path(folder))
    return False
