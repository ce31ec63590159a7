"""Follows the links of a state."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator

from evoundo.model.policy import Location
from evoundo.model.state import Inode, Link, parents

MAX_LINKS = 40  # as in Linux


def links_on_the_way(at: Callable[[str], Inode | None], path: str, location: Location) -> Iterator[tuple[str, str]]:
    """Each link that the path passes, with the path that it then is: empty once it leaves the harness, or loops."""
    for left in reversed(range(MAX_LINKS + 1)):
        links = ((step, inode) for step in (path, *parents(path)) if isinstance(inode := at(step), Link))
        if not (path and (found := next(links, None))):
            return
        step, link = found
        path = _inside(step, link.target + path.removeprefix(step), location) if left else ""
        yield step, path


def _inside(link: str, target: str, location: Location) -> str:
    root, attachments = location.root or "/harness of a log", location.attachments
    full = os.path.normpath(os.path.join(os.path.dirname(attachments.real_path(root, link)), target))

    def path_of(full: str) -> str:
        return full.removeprefix(f"{root}/") if full.startswith(f"{root}/") else attachments.state_path(full) or ""

    # The way to the harness may itself lead through a link.
    return path_of(full) or (path_of(os.path.realpath(full)) if location.root and "\0" not in full else "")
