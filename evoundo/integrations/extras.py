"""The error for a framework that is not installed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from evoundo.model.errors import MachineError, install_hint


@contextmanager
def needs(extra: str) -> Iterator[None]:
    """Goes around the imports that an optional extra supplies."""
    try:
        yield
    except ImportError as error:
        raise MachineError(
            f"This needs the extra `{extra}`, which is missing or too old: {error}.",
            install_hint(extra),
        ) from error
