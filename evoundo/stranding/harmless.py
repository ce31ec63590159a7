"""Later data that may go out of reach with no loss: caches, logs, indexes, copies, and what people write."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from evoundo.model import address, roles
from evoundo.model.state import File
from evoundo.model.suffixes import named
from evoundo.stranding.causes import Instructions, names_in
from evoundo.stranding.later import LaterData, Moments
from evoundo.stranding.records import StoredRecord, collections_in

_WORD = re.compile(r'\b[^\W\d_]{3,}\b(?!":)')  # a key of JSON is none
_STUB = 40  # bytes: a file with no more than a title


def is_cache(place: str, cause: str, instructions: Instructions) -> bool:
    """It is filled again. `place` is where it was before the change, and `cause` the setting that decides that."""
    return _is_called(roles.CACHE, place, cause, instructions, roles.MEMORY)


def is_log(place: str, cause: str, instructions: Instructions) -> bool:
    """For where no code shows whether it is read."""
    return _is_called(roles.LOG, place, cause, instructions, roles.MEMORY, roles.READING)


def _is_called(
    kind: re.Pattern[str], place: str, cause: str, instructions: Instructions, *against: re.Pattern[str]
) -> bool:
    """A memory may lie in a folder of that name. Then its own name, its setting or a line that names it says so."""
    path, inner = address.split(place)
    path = re.sub(r"^@[^/.]*$", "", named(path))  # Redis is often attached as `cache`, whatever it holds
    if not (words := list(kind.finditer(name := f"{path}/{inner}"))):
        return False
    if (roles.STORE if kind is roles.CACHE else roles.MEMORY).search(name[words[-1].end() :]):
        return False
    word, said = words[-1][0].rstrip("/"), [address.split(cause)[1]]
    for line in instructions.lines_with(word):
        paths = {one.strip("./~") for one in names_in(line) if word in one} - {word}
        said += [line.replace(one, " ") for one in paths if f"/{one}/" in f"/{path.lstrip('.')}/"]
    return not any(other.search(text) for text in said if not kind.search(text) for other in against)


def is_edited_page(data: LaterData, moments: Moments) -> bool:
    """Whether it is a prompt, a script or settings that someone edited, for where no code shows who writes it."""
    made = moments.after.get(data.path_now)
    was_written = bool(data.earlier) or (isinstance(made, File) and made.content.size > _STUB)
    is_a_script = data.layout == "lines" and (moments.now.read(data.path_now) or b"").startswith(b"#!")
    return roles.is_authored(data.path) or is_a_script or (was_written and not roles.is_store(data.path))


def is_derived(data: LaterData, still_read: Sequence[LaterData]) -> bool:
    """An index, a summary or a backup: what it says also went to a store that the agent had before."""
    if data.earlier or not (stores := [other for other in still_read if other.is_in_an_old_place]):
        return False
    if any(data.later == store.later for store in stores):
        return True
    if not (own := _words(data.later)):
        return bool(roles.INDEX.search(data.address))
    return 2 * len(own & _words(record for store in stores for record in store.later)) >= len(own)


def is_copied(data: LaterData, home: str, moments: Moments) -> bool:
    """Whether the file that the agent reads after the undo has gained these records too."""
    if home == data.path or home not in moments.undone or moments.undone[home] == moments.before.get(home):
        return False
    old, new = (
        [record for collection in collections_in(home, state.get(home)).values() for record in collection.records]
        for state in (moments.before, moments.undone)
    )
    gained = set(new).difference(old)
    known = _words(gained)
    has_words = all(words and words <= known for words in (_words([record]) for record in data.later))
    return has_words or gained.issuperset(data.later)


def _words(records: Iterable[StoredRecord]) -> set[str]:
    return {word for record in records for word in _WORD.findall(record.text.casefold())}
