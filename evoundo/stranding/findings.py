"""Weighs what the code and the data show, for each place that has gained records."""

from __future__ import annotations

from evoundo.model.stranded import Stranded
from evoundo.stranding.later import Moments, later_data
from evoundo.stranding.records import text_of


def stranded(moments: Moments) -> list[Stranded]:
    found = []
    causes = moments.now.differing(moments.undone)
    for data in later_data(moments) if causes else ():
        for path in causes:
            now, undone = (text_of(state.get(path)) or "" for state in (moments.now, moments.undone))
            if path != data.path and data.path not in moments.before and data.path in now and data.path not in undone:
                reason = "After the undo, nothing names that file."
                found.append(Stranded(data.address, len(data.later), "record", reason, cause=path))
                break
    return found
