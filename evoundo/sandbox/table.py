"""The backends. A new one is a folder beside this file, and a row here. No other module imports that folder."""

from __future__ import annotations

import os

from evoundo.model.errors import InputError, unknown_name
from evoundo.model.policy import POLICY_FILE, SandboxSettings
from evoundo.sandbox.backend import Backend
from evoundo.sandbox.docker.backend import DockerBackend
from evoundo.sandbox.linux.copy import CopyBackend
from evoundo.sandbox.linux.namespaces import NamespacesBackend

# In the order in which `auto` tries them.
_ROWS: list[Backend] = [
    NamespacesBackend(),
    CopyBackend(),
    DockerBackend(),
]

BACKENDS = {row.name: row for row in _ROWS}
_CHOICES = ("auto", *BACKENDS)


def check_backend_name(settings: SandboxSettings) -> None:
    """The model cannot see this table, so it leaves this one key of a policy unchecked."""
    if settings.backend not in _CHOICES:
        hint = f"Expected one of {', '.join(_CHOICES)}."
        raise InputError(f"{POLICY_FILE}: [sandbox] has backend={settings.backend!r}.", hint)


def candidates(settings: SandboxSettings) -> list[Backend]:
    """The backends to try, in order."""
    check_backend_name(settings)
    name = os.environ.get("EVOUNDO_BACKEND") or settings.backend
    if name not in _CHOICES:
        raise unknown_name("backend in $EVOUNDO_BACKEND", name, _CHOICES)
    return list(_ROWS) if name == "auto" else [BACKENDS[name]]
