"""Later data that may go out of reach with no loss: caches, logs, indexes, copies, and what people write."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from evoundo.model.state import File
from evoundo.resources.files.formats.table import FORMATS, format_of
from evoundo.stranding.causes import MAX_TEXT, is_of_a_project, role_of
from evoundo.stranding.later import LaterData, Moments
from evoundo.stranding.records import StoredRecord, collections_in, text_of

OF_MEMORY = re.compile(r"(?i)memor|note|journal|diary|fact|knowledge|lesson|learn|histor|\b(?:data|store|state)")
_OF_A_CACHE = re.compile(r"(?i)(?<![a-z])(?:caches?|tmp|temp|locks?|pid)(?![a-z])")
_OF_A_LOG = re.compile(
    r"(?i)\.log\b|(?<![a-z])(?:logs/|(?:debug|traces?|metrics|telemetry|usage|stats|audit)(?![a-z]))"
)
_OF_A_SKILL = re.compile(
    r"(?i)(?:^|/)(?:skills|agents|commands|docs?|prompts|rules|templates|tests?|examples?)/.*\.mdx?$"
)
_OF_AN_INDEX = re.compile(r"(?i)index|idx|vec|embed|count|fts|hash|seen")
_WORD = re.compile(r'\b[^\W\d_]{3,}\b(?!":)')  # a key of JSON is none
_STUB = 40  # bytes: a file with no more than a title


def is_cache(place: str, home: str | None) -> bool:
    """It is filled again. The name from before the change counts, and a memory may lie in a folder of that name."""
    name = home or place
    last = _OF_A_CACHE.split(name)[-1]
    return last != name and not OF_MEMORY.search(last)


def is_log(place: str, home: str | None) -> bool:
    """By its name, for where no code shows whether it is read."""
    return bool(_OF_A_LOG.search(home or place))


def is_store(path: str) -> bool:
    """Whether a file of this name is likely to hold records, and not a page or settings."""
    if is_of_a_project(path):
        return False
    return format_of(path) in (FORMATS["json"], FORMATS["jsonl"], FORMATS["text"]) or bool(OF_MEMORY.search(path))


def is_authored(data: LaterData, moments: Moments) -> bool:
    """Whether it is a prompt, a script or settings that were edited, for where no code shows who writes it."""
    text = text_of(moments.now.get(data.path_now), MAX_TEXT)
    if is_of_a_project(data.path) or _OF_A_SKILL.search(data.path) or (text and role_of(data.path, text) == "code"):
        return True
    made = moments.after.get(data.path_now)
    was_written = bool(data.earlier) or (isinstance(made, File) and made.content.size > _STUB)
    return was_written and not is_store(data.path)


def is_derived(data: LaterData, still_read: Sequence[LaterData]) -> bool:
    """An index, a summary or a backup: what it says also went to a store that the agent had before."""
    if data.earlier or not (stores := [other for other in still_read if other.is_in_an_old_place]):
        return False
    if any(data.later == store.later for store in stores):
        return True
    if not (own := _words(data.later)):
        return bool(_OF_AN_INDEX.search(data.address))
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
