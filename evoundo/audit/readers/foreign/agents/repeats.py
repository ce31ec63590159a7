"""A call that a resumed session or a subagent logs again counts once. Another call with the same id is no repeat."""

from __future__ import annotations

import re

# Ids that a provider counts from 0 in each reply, or that Hermes makes from the call's text, come up again.
REUSABLE_ID = re.compile(r"[\w.]*?[_:-]\d{1,4}|\D{0,4}\d{0,4}|call_[0-9a-f]{12}")


class Repeats:
    def __init__(self) -> None:
        self._first: dict[tuple[str, int], tuple[str, object]] = {}

    def is_new(self, id: str, asked: object, log: str, when: object) -> bool:
        """With such an id, even the same request is another call if one log has it at another time."""
        if (key := (id, hash(repr(asked)))) not in self._first:
            self._first[key] = log, when
            return True
        first_log, first_when = self._first[key]
        return bool(REUSABLE_ID.fullmatch(id)) and log == first_log and when != first_when
