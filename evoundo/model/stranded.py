"""Data that was written after a change, and that the agent could not find or read once the change is undone."""

from __future__ import annotations

from dataclasses import dataclass

from evoundo.model.change import Obstacle
from evoundo.model.text import plural


@dataclass(frozen=True, slots=True)
class Stranded:
    address: str  # of the file, list, section or table, or of the folder that holds `files`
    count: int  # 0 where the journal shows no later record, as in a place that is not tracked
    noun: str  # what is counted: "note", "record", "row" or "file"
    reason: str  # whole sentences
    is_sure: bool = True  # if not, it is worth a warning only
    cause: str = ""  # the address of the setting or code that the undo takes back
    home: str | None = None  # where the agent looks after the undo, if that is elsewhere and is known
    files: tuple[str, ...] = ()  # for a folder: the paths of the later files in it

    def obstacle(self, by: str | None = None) -> Obstacle:
        return Obstacle(self.address, f"has gained {plural(self.count, self.noun)} since. {self.reason}", by=by)

    def __str__(self) -> str:
        if not self.count:
            return f"The agent keeps data in {self.address}. {self.reason}"
        verb = "was" if self.count == 1 else "were"
        return f"{plural(self.count, self.noun)} {verb} written to {self.address} since this change. {self.reason}"

    def as_warning(self) -> str:
        return f"{'Left behind' if self.is_sure else 'Perhaps left behind'}: {self}"
