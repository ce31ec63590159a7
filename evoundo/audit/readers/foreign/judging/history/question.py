"""One act on one path, as the journal and git are asked about it."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path

from evoundo.audit.readers.foreign.calls import Act, ToolCall
from evoundo.audit.readers.foreign.judging.git_output import Uncommitted
from evoundo.audit.readers.foreign.judging.knowledge import SeenFile
from evoundo.audit.readers.foreign.judging.steps import JudgedAct
from evoundo.audit.readers.foreign.places import is_pattern
from evoundo.audit.record import Original
from evoundo.model.content import Content
from evoundo.model.text import listed

LATE = 600  # seconds; some logs give a call the time at which its turn was saved
_TICK = 0.02  # a file's times come from a clock that lags by up to this many seconds
_MAX_ORIGINALS = 64 << 20  # bytes, of one act


@dataclass(frozen=True, slots=True)
class Question:
    act: Act
    call: ToolCall
    path: str  # as the log has it; the call's folder for an act that has none
    seen: Mapping[str, SeenFile | None]  # the files at that path or in it that the log had shown before
    new: str | None  # what the act left there, if the log shows that
    edits: Uncommitted  # just before the act
    repeated: datetime | None  # when the session made such a call again
    address: Callable[[str], str]

    @property
    def deletes(self) -> bool:
        return self.act.verb == "delete"

    @property
    def is_discard_by_git(self) -> bool:
        return self.act.verb == "discard" and self.act.program == "git"

    @property
    def new_id(self) -> str | None:
        return None if self.new is None else Content(self.new.encode(errors="replace")).id

    def is_borne_out(self, file: str) -> bool:
        """Whether this path of the machine, or the folder from which it went, last changed at the time of the call."""
        there = next(one for one in (Path(file), *Path(file).parents) if os.path.lexists(one))
        return bool(self.call.time and abs(os.lstat(there).st_ctime - self.call.time.timestamp()) < LATE)

    def stood_before(self, file: str) -> bool:
        """Whether this file of the machine was made before the call. A write in place keeps that time."""
        from evoundo.live.identity import birth_time

        born = birth_time(Path(file)) if self.call.time and os.path.isfile(file) else None
        return bool(born and self.call.time and born / 1e9 + _TICK < self.call.time.timestamp())

    def in_log(self, file: str, inner: str) -> str:
        """The log's path for a file of a harness or a repository, in which the act's own path is `inner`."""
        fixed = before_pattern(inner)
        start = posixpath.join(self.path, *[".."] * (len(names(inner)) - len(names(fixed))))
        return posixpath.normpath(f"{start}/{file.removeprefix(fixed)}")

    def with_originals(self, step: JudgedAct, files: Iterable[tuple[str, bytes]], doubt: str) -> JudgedAct:
        """What the log itself holds is newer, so it stays."""
        found, size = {}, 0
        for path, content in files:
            if (size := size + len(content)) > _MAX_ORIGINALS:
                break
            found[self.address(path)] = Original(content, doubt)
        return replace(step, originals=found | dict(step.originals))

    def without(self, step: JudgedAct, lacking: Iterable[str], holder: str) -> JudgedAct | None:
        """The loss that is left of a folder, if the log shows files in it that neither it nor the holder has."""
        if not (step.is_loss and (lost := [self.address(path) for path in sorted(lacking) if not self.seen.get(path)])):
            return None
        assert step.finding
        message = f"It was deleted. {holder} holds a part of it, but not {listed(lost, 5)}."
        return replace(step, finding=replace(step.finding, message=message))


def names(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]


def before_pattern(path: str) -> str:
    return "/".join(takewhile(lambda name: not is_pattern(name), names(path)))


def takes_in(pattern: str, file: str) -> bool:
    """Whether the file is this path or lies in it. As in a shell, a `*` matches no slash and no leading dot."""
    if not is_pattern(pattern):
        return f"{file}/".startswith(f"{pattern}/") or not pattern
    pairs = list(zip(names(pattern), names(file), strict=False))
    fits = (one == name or (fnmatchcase(name, one) and (name[0] != "." or one[0] == ".")) for one, name in pairs)
    return len(pairs) == len(names(pattern)) and all(fits)
