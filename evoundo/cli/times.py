"""A moment in the past, as a person types it."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime

from evoundo.model.errors import InputError

_EXAMPLES = "Give a time such as 2030-01-31T09:30, 2h, 3d, yesterday or 'tuesday 14:00'."


def past_time(text: str) -> datetime:
    """In the local time zone, which is also meant where the text names none."""
    if not (moment := _parsed(text.strip())):
        raise InputError(f"{text!r} is no time.", _EXAMPLES)
    if moment > datetime.now().astimezone():
        raise InputError(f"{text!r} was read as {moment.isoformat(' ', 'seconds')}, which is still to come.", _EXAMPLES)
    return moment


def _parsed(text: str) -> datetime | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).astimezone()
    if text.isdigit() or text[:4].isdigit():  # a bare number has no unit, and a faulty date must not be guessed at
        return None
    import dateparser

    with suppress(ValueError, OverflowError):
        found: datetime | None = dateparser.parse(text, languages=["en"], settings={"PREFER_DATES_FROM": "past"})
        return found and found.astimezone()
    return None
