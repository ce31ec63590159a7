"""Where EvoUndo keeps what must outlast a harness. No scan enters these folders, and no sandbox sees a mirror."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

MIRROR_ID = "[0-9a-f]{12}"
MIRROR_LABEL = "label.json"
MOVED_MIRRORS = "evoundo-mirrors"  # is made in the folder that a policy names
_MIRRORS = "mirrors"


@dataclass(frozen=True, slots=True)
class MirrorState:
    path: str | None = None  # None if it is switched off, or has no place
    problem: str | None = None  # why it is behind the store
    earlier: tuple[str, ...] = ()  # mirrors from before the policy moved it or switched it off


def state_folder() -> Path | None:
    """This user's, or None for one who has no home. It may not exist yet."""
    if os.path.isabs(base := os.environ.get("XDG_STATE_HOME", "")):
        folder = os.path.join(base, "evoundo")
    else:
        from platformdirs import user_state_dir

        try:
            folder = user_state_dir("evoundo")
        except RuntimeError:
            return None
    # `sudo` may keep the caller's variables, and a folder that root made there would lock that user out.
    if os.geteuid() == 0 and (owner := _owner_of(folder)):
        if not os.path.isabs(base):
            folder = os.path.join(os.path.expanduser("~root"), os.path.relpath(folder, os.path.expanduser("~")))
        elif os.environ.get("SUDO_UID") == str(owner):
            folder = os.path.expanduser("~root/.local/state/evoundo")
    return Path(os.path.realpath(folder)) if os.path.isabs(folder) else None


def default_mirrors() -> Path | None:
    """It holds a folder for each mirror, and a link to each one that lies elsewhere."""
    return (folder := state_folder()) and folder / _MIRRORS


def known_mirrors() -> list[Path]:
    """The real path of each, whether or not it can be reached now."""
    with suppress(OSError):
        if folder := default_mirrors():
            found = {Path(os.path.realpath(path)) for path in folder.iterdir()}
            return sorted(path for path in found if re.fullmatch(MIRROR_ID, path.name))
    return []


def mirror_holders() -> set[str]:
    """The folders that hold nothing but mirrors."""
    moved = (str(folder.parent) for folder in known_mirrors() if folder.parent.name in (MOVED_MIRRORS, _MIRRORS))
    return {*moved, *([os.path.realpath(default)] if (default := default_mirrors()) else [])}


def run_holders() -> list[Path]:
    """Where wrapped runs lie. The last is for a user whose state folder is missing, full or inside the harness."""
    own = state_folder()
    return [*([own / "runs"] if own else []), Path(f"/var/tmp/evoundo-runs-{os.geteuid()}")]


def _owner_of(path: str) -> int:
    """Of the nearest folder that exists."""
    for folder in (Path(path), *Path(path).parents):
        with suppress(OSError):
            return folder.stat().st_uid
    return 0
