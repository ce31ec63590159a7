"""A moment in the past, as a person types it. What could be read in two ways, such as 03/04, is refused."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from evoundo.model.errors import InputError

_EXAMPLES = "Give a time such as 2030-01-31T09:30, 2h, 3d, yesterday or 'tuesday 14:00'."
_UNITS = "seconds", "minutes", "hours", "days", "weeks"
_WEEKDAYS = "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)(?![a-z]) ?"
_DAY_AND_CLOCK = r"(?:(last )?([a-z]+))? ?(?:at )?(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?)?"


def past_time(text: str) -> datetime:
    """In the local time zone, which is also meant where the text names none."""
    now, moment = datetime.now().astimezone(), None
    with suppress(ValueError, OverflowError):
        words = " ".join(text.lower().split())
        moment = (_ago(words, now) or _on_a_day(words, now) or datetime.fromisoformat(text.strip())).astimezone()
    if not moment:
        raise InputError(f"{text!r} is no time.", _EXAMPLES)
    if moment > now:
        raise InputError(f"{text!r} was read as {moment.isoformat(' ', 'seconds')}, which is still to come.", _EXAMPLES)
    return moment


def _ago(words: str, now: datetime) -> datetime | None:
    if not re.fullmatch(f"(?:{_AMOUNT})+(?:ago)?", words):
        return None
    units = {unit[0]: timedelta(**{unit: 1}) for unit in _UNITS}
    return now - sum((float(number) * units[unit[0]] for number, unit in re.findall(_AMOUNT, words)), timedelta())


def _on_a_day(words: str, now: datetime) -> datetime | None:
    """The latest such moment. A day without a clock time means this time on that day."""
    if not (words and (match := re.fullmatch(_DAY_AND_CLOCK, words))):
        return None
    last, day, hour, minute, second = match.groups("")
    at = time(int(hour), int(minute), int(second or 0)) if hour else now.time()
    for back in range(8):
        moment = datetime.combine(now.date() - timedelta(back), at)
        weekday = _WEEKDAYS[moment.weekday()]
        if (day, back) in (("now", 0), ("today", 0), ("yesterday", 1)):
            return moment
        is_too_late = moment.astimezone() > now or (back == 0 and day and (last or not hour))
        if day in ("", weekday, weekday[:3]) and not is_too_late:
            return moment
    return None
