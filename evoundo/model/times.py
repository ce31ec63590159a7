"""A moment in the past, as a person types it.

A wrong reading means a wrong undo. So dateutil, which makes something of nearly any number, is only given text of a
shape that has one meaning. The rest, such as 03/04, is refused.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from evoundo.model.entry import Entry
from evoundo.model.errors import InputError

_EXAMPLES = "Give a time such as 2030-01-31T09:30, 2h, '3 days ago', yesterday, 'tuesday 14:00' or 'dec 24'."
_UNITS = {unit[0]: unit for unit in ("seconds", "minutes", "hours", "days", "weeks")}
_AMOUNT = r"([0-9]+(?:\.[0-9]+)?|an? ) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z]) ?"
_HOUR_OF_24, _HOUR_OF_12 = "[0-9]{1,2}(?::[0-9]{2}){1,2}", "(?:0?[1-9]|1[0-2])(?::[0-9]{2}){0,2} ?[ap]m"
_CLOCK = f"(?:at )?(?<![0-9:])({_HOUR_OF_24}|{_HOUR_OF_12})( ?(?:utc|z))?"
_DAY = "(?:0?[1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?"
_DATE = f"(?:([a-z]+) {_DAY}|{_DAY} ([a-z]+))(,? [0-9]{{4}})?"


def past_time(when: str | datetime, *, day_starts: bool = True) -> datetime:
    """In the local time zone, which is also meant where `when` names none.

    `yesterday` or `tuesday` alone is the start of that day, or without `day_starts` this time on that day.
    """
    now, moment = _now(), None
    text = when.isoformat() if isinstance(when, datetime) else when
    if not isinstance(text, str):
        raise InputError(f"{when!r} is no time.", "Give a datetime, or a text such as '2h'.")
    words = " ".join(text.lower().split())
    with suppress(ValueError, OverflowError):
        moment = _iso(text) or _ago(words, now) or _day_and_clock(words, now, day_starts)
        moment = moment and moment.astimezone()
    if not moment:
        raise InputError(f"{text!r} is no time{_why_not(words)}.", _EXAMPLES)
    if moment > now:
        raise InputError(f"{text!r} was read as {spelled(moment)}, which is still to come.", _EXAMPLES)
    return moment


def how_read(text: str, moment: datetime) -> str:
    return f"Read {text!r} as {spelled(moment)}."


def is_since(entry: Entry, moment: datetime) -> bool:
    """A time in whole seconds stands for all of that second, so an entry is since the time that `log` shows for it."""
    return entry.moment >= moment


def is_after(entry: Entry, moment: datetime) -> bool:
    """For the same reason, an entry is not after the time that `log` shows for it."""
    return (entry.moment if moment.microsecond else entry.moment.replace(microsecond=0)) > moment


def doubt_on(oldest: Entry) -> str | None:
    """What to tell of the oldest entry that a time selects. An outside entry holds all edits between two scans."""
    if oldest.kind != "outside":
        return None
    last = spelled(oldest.moment)
    return f"The edits of {oldest.id} were made by {last}. Some may be from before the time that you gave."


def spelled(moment: datetime) -> str:
    return f"{moment.astimezone():%A, %Y-%m-%d %H:%M:%S %Z}"


def _now() -> datetime:
    return datetime.now().astimezone()


def _why_not(words: str) -> str:
    if re.fullmatch("[0-9.]+", words) and words.count(".") < 2:
        return ": a number needs a unit"
    return " with one meaning: write a date as year-month-day" * bool(re.match("[0-9]{1,2}[-/.][0-9]", words))


def _iso(text: str) -> datetime | None:
    with suppress(ValueError):
        # Python takes any character for the T, and so reads a longer number as a date and an hour.
        return None if re.fullmatch("[0-9]{9,}", text.strip()) else datetime.fromisoformat(text.strip())
    return None


def _ago(words: str, now: datetime) -> datetime | None:
    """Elapsed time, whatever the clocks did meanwhile."""
    if words != "now" and not re.fullmatch(f"(?:{_AMOUNT})+(?:ago)?", words):
        return None
    amounts = [(1 if number[0] == "a" else float(number), unit) for number, unit in re.findall(_AMOUNT, words)]
    return now - sum((timedelta(**{_UNITS[unit[0]]: number}) for number, unit in amounts), timedelta())


def _day_and_clock(words: str, now: datetime, day_starts: bool) -> datetime | None:
    """The latest such moment that has passed."""
    from dateutil.parser import parse

    words = re.sub(r"\bnoon$", "12:00", words)
    clock = re.search(f",? ?{_CLOCK}$", words)
    day = words[: clock.start()] if clock else words
    if clock:
        at = parse(clock[1] + " UTC" * bool(clock[2])).timetz()
    else:
        at = time() if day_starts or not day.removeprefix("last ").isalpha() else now.time()
    today = now.astimezone(at.tzinfo).date()
    moments = [datetime.combine(one, at) for one in _days(day, today, has_clock=bool(clock))]
    return next((one for one in moments if one.astimezone() <= now), moments[-1] if moments else None)


def _days(words: str, today: date, *, has_clock: bool) -> list[date]:
    """The days that the words can mean, latest first."""
    from dateutil.parser import parse, parserinfo

    week, names = [today - timedelta(back) for back in range(8)], parserinfo()
    name = words.removeprefix("last ")
    if named := {"": week[:2] * has_clock, "now": week[:1], "today": week[:1], "yesterday": week[1:2]}.get(name):
        return named
    if (weekday := names.weekday(name)) is not None:
        # On a Tuesday, `tuesday 9:00` is today. `tuesday` and `last tuesday 9:00` are a week ago.
        return [day for day in week[0 if has_clock and name == words else 1 :] if day.weekday() == weekday]
    if (match := re.fullmatch(_DATE, words)) and names.month(match[1] or match[2]):
        return [parse(words, default=datetime(year, 1, 1)).date() for year in (today.year, today.year - 1)]
    return [date.fromisoformat(words)]
