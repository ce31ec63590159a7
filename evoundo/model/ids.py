"""When the id of a record may be changed, for records in files and for rows alike."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

# The name of a field that may hold the id of another record.
REFERENCE = re.compile(r"\w+(?:_id|Id|ID)s?|(?i:\w*(?:parent|reply|depend|supersede|related)\w*|refs?|links?|src|dst)")


def is_count(added: Collection[int], all_ids: Iterable[int]) -> bool:
    """Whether a store gave out these ids by counting on from its others, gaps aside. If not, they name something."""
    last = max(set(all_ids).difference(added), default=0)
    return bool(added) and min(added) <= last + 2 + len(added) // 2 and max(added) <= last + 3 * len(added)
