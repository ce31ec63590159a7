"""One notice, and the message that a burst of them makes. All text is masked before it gets here."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from evoundo.model.text import listed, shorten

Event = Literal["cannot-guard", "brought-back", "held", "taken-back", "rejected", "test"]

FORMAT_VERSION = 1
MOST_FILES = 20
_MOST_NOTICES = 20
_TEXT_SIZE = 1800  # characters; Discord takes 2,000
# Most pressing first.
_HEADINGS: dict[Event, str] = {
    "cannot-guard": "the watcher cannot guard",
    "brought-back": "what was removed has been brought back",
    "held": "a change is held for review",
    "taken-back": "a change was taken back",
    "rejected": "a change was rejected",
    "test": "a test",
}


@dataclass(frozen=True, slots=True)
class OwnerNotice:
    event: Event
    time: str
    why: str
    answer: str  # what follows `evoundo -C ROOT`
    id: str | None = None
    message: str = ""
    actor: str | None = None
    files: Sequence[str] = ()  # the first MOST_FILES
    file_count: int = 0
    taken_back: bool = False  # the change had reached the live harness


def one_line(text: str, limit: int) -> str:
    """Users' text can neither start a line of its own nor steer a terminal."""
    words = " ".join(shorten(text, 4 * limit).split())
    return shorten("".join(char if char.isprintable() else ascii(char)[1:-1] for char in words), limit)


def compose(root: str, notices: Sequence[OwnerNotice], dropped: int = 0) -> dict[str, Any]:
    """The object that a target gets. Its top has the fields of the most pressing notice."""
    told = sorted(notices, key=lambda one: [*_HEADINGS].index(one.event))
    evoundo, count = f"evoundo -C {_quoted(root)}", len(told) + dropped
    events = Counter(one.event.replace("-", " ") for one in told)
    summary = _heading(told[0]) if count == 1 else ", ".join(f"{n:,} {event}" for event, n in events.items())
    lines, shown = [f"Harness: {one_line(root, 300)}"], 0
    for block in (_block(one, evoundo, is_alone=count == 1) for one in told):
        if shown and len("\n".join([*lines, *block])) + len(evoundo) + 50 > _TEXT_SIZE:
            break
        lines, shown = [*lines, *block], shown + 1
    lines += ["", f"And {count - shown:,} more. To see them: {evoundo} log"] * (count > shown)
    fields = [_fields(one, evoundo) for one in told[:_MOST_NOTICES]]
    title = f"EvoUndo in {one_line(root.rpartition('/')[2], 40)}: {summary}"
    whole = {"harness": root, "title": title, "text": "\n".join(lines), "count": count, "notices": fields}
    whole["ids"] = [one.id for one in notices if one.id]
    return fields[0] | whole | {"version": FORMAT_VERSION}


def _heading(notice: OwnerNotice) -> str:
    if notice.taken_back and notice.event != "taken-back":
        return f"a change was taken back and {'is held for review' if notice.event == 'held' else 'rejected'}"
    return _HEADINGS[notice.event]


def _block(notice: OwnerNotice, evoundo: str, *, is_alone: bool) -> list[str]:
    what = _heading(notice).capitalize() + (f": {notice.id}" if notice.id else "")
    what += (f' "{notice.message}"' if notice.message else "") + (f", by {notice.actor}" if notice.actor else "")
    more = notice.file_count - len(files := notice.files[: 5 if is_alone else 2])
    lines = ["", f"{what}."]
    lines += [f"Files: {shorten(listed(files), 300)}{f' and {more:,} more' * (more > 0)}"] * bool(files)
    lines += [f"Why: {shorten(notice.why, 200 if notice.id and not is_alone else 600)}"] * bool(notice.why)
    lines += [f"To see it: {evoundo} show {notice.id}"] * bool(notice.id and is_alone)
    to = {"held": "To apply it", "rejected": "To apply it anyway", "taken-back": "To have it back"}
    lines += [f"{to.get(notice.event, 'To know more')}: {evoundo} {notice.answer}"]
    return lines + [f"To drop it: {evoundo} reject {notice.id}"] * (notice.event == "held" and is_alone)


def _fields(notice: OwnerNotice, evoundo: str) -> dict[str, Any]:
    fields = {"event": notice.event, "id": notice.id} | asdict(notice)
    return fields | {"files": [*notice.files], "answer": f"{evoundo} {notice.answer}"}


def _quoted(path: str) -> str:
    if path.isprintable():
        return shlex.quote(path)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in path.encode(errors="surrogateescape")) + "'"
