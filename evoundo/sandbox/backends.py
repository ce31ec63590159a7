"""The three backends. Each is a way to show the harness and a way to confine the command; the observer is the same."""

from __future__ import annotations

import os
from dataclasses import dataclass

from evoundo.model.errors import MachineError, unknown_name
from evoundo.model.policy import BACKENDS, SandboxSettings


class Unusable(MachineError):
    """A backend could not start the command, so nothing has run."""


@dataclass(frozen=True, slots=True)
class Design:
    summary: str
    fix: str
    overlay: bool = False  # the harness is an overlay on the live folder, and not a copy
    mounts: bool = False  # namespaces confine the command, and not Landlock
    container: bool = False


DESIGNS = {
    "namespaces": Design(
        "Copy-on-write at the harness's own path, in private namespaces.",
        "It needs Linux 5.12 or newer, with unprivileged user namespaces allowed.",
        overlay=True,
        mounts=True,
    ),
    "copy": Design(
        "A private copy at another path, confined by Landlock and seccomp.",
        "It needs Linux 5.19 or newer, with Landlock enabled.",
    ),
    "docker": Design(
        "A private copy at the harness's own path, in one warm container.",
        "It needs a running Docker engine, and an image that has sh and Python 3.11 or newer.",
        mounts=True,
        container=True,
    ),
}


def candidates(settings: SandboxSettings) -> list[str]:
    """The backends to try, in order."""
    name = os.environ.get("EVOUNDO_BACKEND") or settings.backend
    if name not in BACKENDS:
        raise unknown_name("backend in $EVOUNDO_BACKEND", name, BACKENDS)
    return list(DESIGNS) if name == "auto" else [name]
