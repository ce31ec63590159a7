"""Ends work that nobody should wait for. It is noticed where content is read or compared, as all long work does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import thread_time

_end: ContextVar[float | None] = ContextVar("end", default=None)


class OutOfTime(BaseException):
    """No `except Exception` may take it for a fault, and go on with half an answer."""


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """In CPU time, so that a busy machine gives the same answers."""
    token = _end.set(thread_time() + seconds)
    try:
        yield
    finally:
        _end.reset(token)


def check_time() -> None:
    if (end := _end.get()) is not None and thread_time() > end:
        raise OutOfTime
