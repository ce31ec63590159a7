"""Bounds the work of following a program, so that no code can make an undo or a verdict hang or fail."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf


class _Remaining(threading.local):
    steps = inf


_remaining = _Remaining()


class UsedUp(Exception):
    pass


def spend(steps: int = 1) -> None:
    _remaining.steps -= steps
    if _remaining.steps < 0:
        raise UsedUp


class Budget:
    def __init__(self, steps: int) -> None:
        self.left = steps
        self.has_failed = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Ends the block when the steps are used up, or at any error: an agent's code may be anything at all."""
        outer, _remaining.steps = _remaining.steps, self.left
        try:
            yield
        except Exception:
            self.has_failed = True
        finally:
            self.left, _remaining.steps = int(_remaining.steps), outer
