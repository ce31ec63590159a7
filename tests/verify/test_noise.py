"""A clock or a random id hides only its own field, whether or not it ticks between the three runs."""

import base64
import csv
import io
import json
import sqlite3
import uuid
from datetime import UTC, datetime
from random import Random

import pytest

from evoundo.resources.inodes import state_of
from evoundo.verify.noise import differences

MIDNIGHT = datetime(2027, 1, 1, tzinfo=UTC).timestamp()
# When the control, the real run and the second control read the clock.
TIMES = [
    (-9.9, -9.5, -9.2),
    (-9.2, -8.9, -8.5),
    (-9.5, -9.2, -8.9),
    (-0.4, 0.3, 1.1),
    (-1.4, -0.3, 0.2),
    (-61, -30, -1),
]


def written(pattern):
    return lambda now, dice: datetime.fromtimestamp(now, UTC).strftime(pattern)


STAMPS = {
    "seconds": lambda now, dice: str(int(now)),
    "fraction": lambda now, dice: repr(now),
    "iso": written("%Y-%m-%dT%H:%M:%S.%fZ"),
    "date and time": written("%Y-%m-%d %H:%M:%S"),
    "day": written("%Y-%m-%d"),
    "ctime": written("%a %b %e %H:%M:%S %Y"),
    "compact": written("%Y%m%d-%H%M%S"),
    "uuid": lambda now, dice: str(uuid.UUID(int=dice.getrandbits(128), version=4)),
    "hex": lambda now, dice: dice.randbytes(4).hex(),
    "token": lambda now, dice: base64.urlsafe_b64encode(dice.randbytes(16)).decode(),
    "padded": lambda now, dice: f"no. {dice.randrange(1, 10 ** dice.choice([4, 6, 6, 6])):6}",
    "number": lambda now, dice: repr(dice.uniform(-1, 1)),
}


def database(*rows):
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE notes (id TEXT PRIMARY KEY, body, vector)")
    db.executemany("INSERT INTO notes VALUES (?, ?, ?)", [(id, body, id.encode()) for id, body in rows])
    return db.serialize()


def csv_line(*cells):
    csv.writer(text := io.StringIO()).writerow(cells)
    return text.getvalue()


START = {
    "m.json": "[]",
    "m.jsonl": "{}\n",
    "m.csv": "a,b\r\n",
    "m.txt": "old\n",
    "m.db": database(),
    "notes/old.md": "",
}
RECORDS = {
    "json": lambda stamp, text: {"m.json": json.dumps([{"at": stamp, "text": text}])},
    "json key": lambda stamp, text: {"new.json": json.dumps({stamp: {"text": text}})},
    "json lines": lambda stamp, text: {"m.jsonl": "{}\n" + json.dumps({"at": stamp, "text": text, "id": stamp}) + "\n"},
    "csv": lambda stamp, text: {"m.csv": "a,b\r\n" + csv_line(stamp, text, stamp)},
    "line": lambda stamp, text: {"m.txt": f"old\n- [{stamp}] {text}\n"},
    "row": lambda stamp, text: {"m.db": database((stamp, text))},
    "new database": lambda stamp, text: {"new.db": database((stamp, text))},
    "in a named file": lambda stamp, text: {f"notes/{stamp}.md": f"# {stamp}\n{text}\n"},
    "in a named folder": lambda stamp, text: {f"runs/{stamp}/out.txt": text},
    "file's name": lambda stamp, text: {f"notes/{stamp}.{text}.md": "note\n"},
}


def state(files):
    return state_of({path: data.encode() if isinstance(data, str) else data for path, data in (START | files).items()})


def answers(record, control, real, text="tea"):
    """Whether a difference is found, for each way in which the clock can tick."""
    dice, start, found = Random(0), state({}), set()
    for times in TIMES:
        first, middle, last = (MIDNIGHT + time + dice.random() / 100 for time in times)
        runs = (control(first, dice), "tea"), (control(last, dice), "tea"), (real(middle, dice), text)
        found.add(bool(differences(start, *(state(record(*run)) for run in runs))))
    return found


@pytest.mark.parametrize("record", RECORDS)
def test_a_stamp_hides_itself_and_nothing_beside_it(record):
    for name, stamp in STAMPS.items():
        assert (name, answers(RECORDS[record], stamp, stamp)) == (name, {False})
        assert (name, answers(RECORDS[record], stamp, stamp, "TEA")) == (name, {True})


@pytest.mark.parametrize("record", ["json", "csv", "row", "file's name"])
def test_a_change_to_the_clock_itself_is_always_found(record):
    for name, other in [("seconds", "fraction"), ("seconds", "iso"), ("date and time", "day"), ("day", "compact")]:
        assert (name, answers(RECORDS[record], STAMPS[name], STAMPS[other])) == (name, {True})
    for name in "seconds", "iso", "date and time":
        an_hour_on = lambda now, dice, stamp=STAMPS[name]: stamp(now + 3600, dice)  # noqa: E731
        assert (name, answers(RECORDS[record], STAMPS[name], an_hour_on)) == (name, {True})


def test_a_note_may_go_to_the_file_of_either_day():
    start = {"days/2026-12-31.md": "# 2026-12-31\n- 09:00:00 old\n"}
    late = {"days/2026-12-31.md": start["days/2026-12-31.md"] + "- 23:59:59 tea\n"}
    early, later = ({**start, "days/2027-01-01.md": f"# 2027-01-01\n- 00:01:0{second} tea\n"} for second in (1, 2))
    for real in late, early:
        assert differences(*map(state, (start, late, later, real))) == []
        assert differences(
            *map(state, (start, late, later, {path: text.replace("tea", "TEA") for path, text in real.items()}))
        )


def test_the_finding_names_the_field_that_differs():
    runs = (RECORDS["json"](stamp, text) for stamp, text in [("a1", "tea"), ("b2", "tea"), ("c3", "TEA")])
    (found,) = differences(state({}), *map(state, runs))
    assert (found.address, found.expected, found.actual) == ("m.json#/0/text", '"tea"', '"TEA"')
