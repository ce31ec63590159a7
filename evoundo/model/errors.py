"""The errors that reach a user. Each says what cannot be done, then the way on."""

from __future__ import annotations

import errno
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evoundo.model.change import Obstacle
    from evoundo.model.entry import Entry
    from evoundo.model.outside import Outside
    from evoundo.model.stranded import Stranded
    from evoundo.model.verdict import Verdict

MAKE_ROOM = (
    "Make room and try again. `evoundo gc` shrinks the store, also on a full disk, and gives up old undos for more "
    "with `--older-than 30d`. If it is the temporary folder that is full, set TMPDIR to another."
)


class EvoUndoError(Exception):
    """Base of every error that EvoUndo raises on purpose."""

    exit_status = 3
    outside: tuple[Outside, ...] = ()  # what an allowance had let out by then

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}".rstrip()


class InputError(EvoUndoError):
    """A bad call, proposal, policy or log."""

    exit_status = 2


class MachineError(EvoUndoError):
    """This machine or this store cannot do it: no sandbox, a full disk, a damaged object."""


class NoSandbox(MachineError):
    """No backend works on this machine, so the command has not run."""


class DamagedDataset(MachineError):
    """A live dataset cannot be read as one."""


class DamagedCopy(MachineError):
    """The store's copy of a dataset cannot be read as one."""


class ServerAway(MachineError):
    """An attached server is down, too slow, or refuses the guard."""


class NoRoom(MachineError):
    """A disk or a quota is full."""


class Conflict(EvoUndoError):
    """Later work stands in the way of an undo or an approval. Nothing was changed."""

    exit_status = 1
    stranded: tuple[Stranded, ...] = ()  # the later data that an undo would put out of the agent's reach
    answerable: tuple[str, ...] = ()  # the addresses among `conflicts` that `keep` can answer
    entries: tuple[Entry, ...] = ()  # the later ones that `conflicts` name: who made each, when and why
    uncarried: tuple[str, ...] = ()  # why a carry could not take it
    conversion_request: str = ""  # what a model needs to know to convert it, masked

    def __init__(self, conflicts: Iterable[Obstacle], message: str = "", hint: str = "") -> None:
        self.conflicts = tuple(conflicts)
        super().__init__(message or "; ".join(f"{c.address} {c.reason}" for c in self.conflicts), hint)
        self.args = (self.conflicts, self.message, hint)


class Refused(EvoUndoError):
    """A guarded tool's change was rejected or held. The message is written for the agent to act on."""

    exit_status = 1

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict.explain())
        self.verdict = verdict
        self.args = (verdict,)


def install_hint(extra: str) -> str:
    """It names no package, since the one of our name on PyPI is another project."""
    return f"In EvoUndo's source folder, run `uv tool install '.[{extra}]'` or `pip install '.[{extra}]'`."


def machine_error(error: OSError) -> MachineError:
    message = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    if not is_no_room(error):
        return MachineError(message, "Put that right and try again.")
    return NoRoom(message, MAKE_ROOM)


def is_no_room(error: BaseException) -> bool:
    return isinstance(error, NoRoom) or (isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT))


def unknown_name(what: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest one that does."""
    from difflib import get_close_matches

    names = sorted(valid)
    guess = "".join(f"Did you mean {near!r}? " for near in get_close_matches(name, names, n=1, cutoff=0.4))
    return InputError(f"Unknown {what} {name!r}.", f"{guess}Valid: {', '.join(names)}.")
