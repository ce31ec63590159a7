"""Evidence in the records themselves that they depend on a change to code or settings."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from posixpath import basename, splitext

from evoundo.model import address, roles
from evoundo.stranding.causes import TIME, Cause, mentions
from evoundo.stranding.later import LaterData, Moments
from evoundo.stranding.records import UNREAD, StoredRecord, collections_in, is_table, text_of
from evoundo.stranding.shapes import SAMPLE, fields, shape_change

_CELLS, _KEYED_LINE = re.compile(r"[\t|,;]"), re.compile(r"(\w+): ")
_VERSION, _COMPARES = (
    re.compile(r"(?i)\w*(?:version|schema|format)|_?v"),
    re.compile(r"[=!]=|[^-=]>|<| -(?:eq|ne|[gl][te]) "),
)
_LABEL = re.compile(r"[\w.:/@-]{2,64}")


@dataclass(frozen=True, slots=True)
class Evidence:
    reason: str
    cause: str
    is_sure: bool = True
    home: str | None = None
    count: int | None = None  # where only some of the later records show it
    is_moved: bool = False  # the agent would not look at the place, as opposed to misreading what is there


def count(data: LaterData, home: str | None, moments: Moments) -> int:
    """Of the later records. A new table that starts with the old one's header has one line that is none."""
    old = text_of(moments.undone.get(address.split(home)[0])) if home and is_table(data.path) else None
    return max(1, len(data.later) - (old or "").startswith(f"{data.later[0].text}\n"))


def other_columns(data: LaterData, moments: Moments) -> Evidence | None:
    """The undo gives a table its old header, and the later rows follow the new one."""
    if not is_table(data.path):
        return None
    sides = moments.now.get(data.path_now), moments.undone.get(data.path)
    new, old = (_CELLS.split((text_of(side) or "").partition("\n")[0]) for side in sides)
    if any(name in new and new.index(name) != position for position, name in enumerate(old)):
        reason = f"Later rows have the columns {', '.join(new)}, and the undo brings back {', '.join(old)}."
        return Evidence(reason, data.path)
    return None


def other_shape(
    data: LaterData, earlier: Sequence[StoredRecord], causes: Sequence[Cause], edited_since: Collection[roles.Role]
) -> Evidence | None:
    """Free text changes shape by chance, and a later change may be to blame. Then a word must tie it to this one."""
    if data.later[0].text == UNREAD or not (change := shape_change(earlier, data.later)):
        return None
    for cause in causes:
        # To add a key takes nothing from the old reader, so the change must have replaced or removed one.
        if any(
            cause.takes_away(word) or (cause.lines_that_bring(word) and word in cause.swaps) for word in change.words
        ):
            return Evidence(change.sentence, cause.path, count=change.count)
    # A new script is to blame only for a store that it names.
    causes = [cause for cause in causes if cause.without or data.path.rpartition("/")[2] in cause.with_change]
    is_free_text = data.layout == "lines" and roles.may_be_prose(data.path) and not change.is_exact
    if causes and "code" not in edited_since and not is_free_text:
        return Evidence(change.sentence, causes[0].path, "settings" not in edited_since, count=change.count)
    return None


def other_key(data: LaterData, cause: Cause) -> Evidence | None:
    """The undo swaps a key of theirs for one that they lack. This needs no earlier record."""
    if not cause.swaps:
        return None
    keys = {name.rpartition(".")[2] for record in data.later[-SAMPLE:] for name, _ in fields(record.value)}
    if data.layout == "lines":  # front matter, or the header of a new table
        keys |= {found[1] for record in data.later[-SAMPLE:] if (found := _KEYED_LINE.match(record.text))}
        keys |= set(_CELLS.split(data.later[0].text)) if is_table(data.path) and not data.as_changed else set()
    for key in sorted(keys):
        if (old := cause.swaps.get(key)) and old not in keys and cause.takes_away(old):
            return Evidence(
                f"Later records have `{key}`, and after the undo {cause.path} asks for `{old}`.", cause.path
            )
    return None


def rewritten(data: LaterData, cause: Cause) -> Evidence | None:
    """The change converted most of the earlier records, and the undo converts back only those."""
    gone = list((Counter(data.earlier) - Counter(data.as_changed)).elements())
    made = list((Counter(data.as_changed) - Counter(data.earlier)).elements())
    if len(gone) < 2 or 4 * len(gone) < 3 * len(data.earlier) or len(made) != len(gone):
        return None
    if all(_is_extended(old, new) for old, new in zip(gone[:SAMPLE], made, strict=False)):
        return None
    if _times_moved_on(gone, made) or (
        roles.is_markdown(data.path) and _without_numbers(gone) == _without_numbers(made)
    ):
        return None  # they were made anew, or brought up to date
    reason = f"The change converted {len(gone):,} earlier records, and the undo converts back only those."
    return Evidence(reason, cause.path)


def other_label(data: LaterData, earlier: Sequence[StoredRecord], cause: Cause) -> Evidence | None:
    """A field, or the start of a key, that had one word before the change and has another since."""
    old, new = _constants(earlier[-SAMPLE:]), _constants(data.later[-SAMPLE:])
    for field, word in new.items():
        if not (earlier and cause.lines_that_bring(word)) or any(word in record.text for record in earlier[-SAMPLE:]):
            continue
        if field in old and cause.takes_away(old[field]):
            reason = f"Later records have {word!r} where earlier ones have {old[field]!r}, to which the undo goes back."
            return Evidence(reason, cause.path, is_sure=False)
        if field.endswith(":") and field[:-1] not in new and field[:-1] in _texts(earlier[-1]):
            reason = f"Later records start with {word!r}, which the undo takes out of {cause.path}."
            return Evidence(reason, cause.path, is_sure=False)
    return None


def other_version(data: LaterData, cause: Cause) -> Evidence | None:
    """The agent has stamped a new version on the store since, and the undo brings back another test of that."""
    old, new = _versions(data.as_changed[-SAMPLE:]), _versions(data.later[-SAMPLE:])
    for name, value in sorted(new - old):
        tests = [line for line in cause.returning if mentions(line, name) and _COMPARES.search(line)]
        if tests and any(mentions(line, value) for line in cause.going) and not any(mentions(t, value) for t in tests):
            return Evidence(
                f"It now has `{name}` {value}, which {cause.path} does not know after the undo.", cause.path
            )
    return None


def _versions(records: Sequence[StoredRecord]) -> set[tuple[str, str]]:
    named = (pair for record in records for pair in ((record.key, record.value), *fields(record.value)))
    return {(name, str(value)) for name, value in named if name and _VERSION.fullmatch(name)}


def other_file_names(data: LaterData, cause: Cause, moments: Moments) -> Evidence | None:
    """The files beside it are named by numbers or dates of one form, and the change edited a line that names them."""
    folder, _, name = data.path.rpartition("/")
    suffix = splitext(name)[1]
    is_edited = all(any(suffix in line for line in lines) for lines in (cause.going, cause.returning))
    if data.path in moments.before or not (folder and suffix and is_edited):
        return None
    beside = [basename(path) for path in moments.files_before.get(folder, ()) if path.endswith(suffix)]
    forms = {re.sub(r"\d+", "0", splitext(one)[0]) for one in beside}
    if len(forms) == 1 and not min(forms).strip("0-_.") and re.sub(r"\d+", "0", splitext(name)[0]) not in forms:
        return Evidence(f"The earlier files have names of another form, such as {max(beside)}.", cause.path, False)
    return None


def earlier_records(data: LaterData, moments: Moments) -> Sequence[StoredRecord]:
    """Those of the same place or, for a new file, of the newest files that stood beside it."""
    if data.earlier or data.path in moments.before or "/" not in data.path:
        return data.earlier
    folder, suffix = data.path.rpartition("/")[0], data.path.rpartition(".")[2]
    beside = sorted(path for path in moments.files_before.get(folder, ()) if path.endswith(suffix))[-5:]
    found = (collections_in(path, moments.before[path]).get(data.place) for path in beside)
    return [record for collection in found if collection for record in collection.records] if len(beside) > 1 else []


def _is_extended(old: StoredRecord, new: StoredRecord) -> bool:
    """Or only tidied: the same but for case and spacing."""
    was, now = dict(fields(old.value)), dict(fields(new.value))
    pairs = [(value, now.get(name)) for name, value in was.items() if not isinstance(value, dict)]
    if not was:
        return _plain(new.text).startswith(_plain(old.text))
    return all(value is None or _plain(value) == _plain(other) for value, other in pairs)


def _times_moved_on(gone: Sequence[StoredRecord], made: Sequence[StoredRecord]) -> bool:
    """A conversion leaves a record its time, if perhaps in another notation."""
    old, new = ({time for record in side for time in TIME.findall(record.text)} for side in (gone, made))
    return bool(old - new and new) and len(max(old)) == len(max(new)) and max(new) > max(old)


def _without_numbers(records: Sequence[StoredRecord]) -> set[str]:
    return {re.sub(r"[\d.,]+", "", record.text) for record in records}


def _plain(value: object) -> str:
    return "".join(str(value).casefold().split())


def _constants(records: Sequence[StoredRecord]) -> dict[str, str]:
    """The fields that hold one and the same word in all of them."""
    labels = [_labels(record) for record in records]
    first = labels[0] if labels else {}
    return {field: word for field, word in first.items() if all(one.get(field) == word for one in labels)}


def _labels(record: StoredRecord) -> dict[str, str]:
    texts = _texts(record)
    starts = {f"{name}:": re.split(r"[:/]", text)[0] for name, text in texts.items()}
    return {name: text for name, text in (texts | starts).items() if _LABEL.fullmatch(text)}


def _texts(record: StoredRecord) -> dict[str, str]:
    cells = dict(fields(record.value)) or {str(n): cell for n, cell in enumerate(_CELLS.split(record.text))}
    return {name: cell.strip("'\" ") for name, cell in {**cells, "": record.key}.items() if isinstance(cell, str)}
