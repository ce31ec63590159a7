import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from evoundo.model import times
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.times import how_read, is_after, is_since, past_time


@pytest.fixture
def tuesday():
    """Two days after the clocks went back."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
        time.tzset()
        patch.setattr(times, "_now", lambda: datetime(2026, 11, 3, 10, 16).astimezone())
        yield
    time.tzset()


READINGS = {
    "2026-11-03T08:46:00-05:00": ["90m", "1h30m", "1.5H", "1 hour 30 min ago", "8:46", "13:46 UTC", "today 8:46am"],
    "2026-11-03T09:16:00-05:00": ["an hour ago", "2026-11-03T14:16Z", " 2026-11-03 09:16 "],
    "2026-10-31T11:16:00-04:00": ["3 days ago", "72h"],
    "2026-10-20T11:16:00-04:00": ["2w"],
    "2026-11-03T00:00:00-05:00": ["today", "nov 3", "2026-11-03", "20261103", "12am"],
    "2026-11-02T00:00:00-05:00": ["Yesterday", "monday", "mon", "last monday", "2nd November"],
    "2026-11-01T00:00:00-04:00": ["sunday"],
    "2026-11-01T01:30:00-04:00": ["sunday 1:30"],
    "2026-11-01T01:30:00-05:00": ["2026-11-01T01:30-05:00"],
    "2026-10-27T00:00:00-04:00": ["tuesday", "last tuesday"],
    "2026-11-03T09:00:00-05:00": ["tuesday 9am", "2026-11-03 9am", "2026-11-03 9:00"],
    "2026-10-27T09:00:00-04:00": ["last tuesday 9 am"],
    "2026-10-27T14:00:00-04:00": ["tuesday 14:00"],
    "2026-11-02T14:00:00-05:00": ["yesterday 14:00", "yesterday at 2pm", "14:00"],
    "2025-12-24T00:00:00-05:00": ["dec 24", "24 dec", "December 24, 2025"],
    "2025-12-24T12:00:00-05:00": ["dec 24 noon", "dec 24, 12:00", "24 dec 2025 12pm"],
}


def test_how_a_time_is_read(tuesday):
    for expected, texts in READINGS.items():
        assert {text: past_time(text).isoformat() for text in texts} == dict.fromkeys(texts, expected)
    assert how_read("mon", past_time("mon")) == "Read 'mon' as Monday, 2026-11-02 00:00:00 EST."
    assert past_time(datetime(2026, 11, 3, 9)) == past_time(datetime(2026, 11, 3, 14, tzinfo=UTC)) == past_time("9am")


def test_for_a_restore_a_days_name_means_this_time_of_day(tuesday):
    for text, day in {"today": 3, "now": 3, "yesterday": 2, "last sunday": 1}.items():
        assert past_time(text, day_starts=False) == datetime(2026, 11, day, 10, 16).astimezone()
    assert past_time("nov 2", day_starts=False) == past_time("2026-11-02", day_starts=False) == past_time("yesterday")


def test_what_has_not_just_one_meaning_is_refused(tuesday):
    garbage = ["", "soon", "k3f9", "a", "may", "1mo", "yesterday 9", "yesterday 25:00", "13pm", "feb 30", "2026-13-01"]
    garbage += [
        "2026-10",
        "dec 24 25",
        "dec 45",
        "99 dec",
        "31 nov",
        "14:00 CST",
        "2h foo",
        "in 2h",
        "-2h",
        "9999999999w",
        None,
    ]
    refusals = {
        "is no time": garbage,
        "year-month-day": ["03/04", "03/04/2020", "3.4.2020", "03-04"],
        "needs a unit": ["5", "2026", "1.5", "1793000000", "20260101123"],
        "still to come": ["2999-01-01", "today 14:00", "dec 24 2026", datetime(2027, 1, 1)],
    }
    for reason, texts in refusals.items():
        for text in texts:
            with pytest.raises(InputError, match=reason):
                past_time(text)


def test_a_whole_second_covers_its_entries_and_a_finer_time_divides_them():
    entry = Entry("a", "mutation", "2026-01-01T00:00:05.400000Z")
    shown = past_time(entry.to_json()["time"])
    assert entry.time == "2026-01-01T00:00:05Z" and is_since(entry, shown) and not is_after(entry, shown)
    early, late = (shown + timedelta(seconds=part) for part in (0.3, 0.5))
    assert is_since(entry, early) and is_after(entry, early)
    assert not is_since(entry, late) and not is_after(entry, late)


def test_an_outside_edit_has_the_time_of_its_last_write(harness):
    guard = harness.guard({"a/x.md": "1\n", "b.md": "1\n"})

    def is_late(early, late):
        early()
        time.sleep(0.03)
        moment = datetime.now(UTC)
        late()
        return is_since(guard.log()[-1], moment)

    root, staged = harness.root, harness.root.parent / "staged"
    assert not is_late(lambda: harness.write({"a/x.md": "2\n"}), lambda: None)
    assert not is_late((root / "b.md").unlink, lambda: None)
    assert is_late(lambda: harness.write({"a/x.md": "3\n"}), lambda: os.utime(root / "a/x.md", (0, 0)))
    staged.mkdir()
    assert is_late(
        lambda: (staged / "x.md").write_text("4\n"),
        lambda: ((root / "a").rename(root.parent / "old"), staged.rename(root / "a")),
    )
    assert is_late(lambda: None, (root / "a/x.md").unlink)
