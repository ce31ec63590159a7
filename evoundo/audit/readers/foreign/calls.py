"""One tool call of another agent, in terms that all agents share."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Verb = Literal[
    "read",  # shows that the file exists
    "list",  # the call's output names what the folder holds
    "create",  # nothing stood there
    "make",  # creates it unless it is there
    "write",  # replaces whatever stood there, if anything did
    "overwrite",  # replaces what is known to have stood there
    "edit",  # changes a part and loses nothing: logged lines, an append, a mode
    "delete",
    "copy",
    "move",
    "discard",  # destroys what has no path: uncommitted work, rows, a volume
    "remote",
    "run",  # may do anything
]
Ending = Literal["done", "failed", "refused", "unlogged"]
Hunk = tuple[str, str]  # text that occurs once in the file, and what replaces it


@dataclass(frozen=True, slots=True)
class Act:
    """One thing that a call does. `target` is a path as the call gives it, or else a host or a program."""

    verb: Verb
    target: str
    source: str = ""  # of a copy or a move
    old: str | None = None  # the whole file, where the log holds it
    new: str | None = None
    hunks: tuple[Hunk, ...] = ()
    exact: bool = False  # a file tool's act, which does just this; a shell's is only read from its text
    words: tuple[str, ...] = field(default=(), compare=False)  # of the program that does it, if a shell starts one


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    origin: str
    title: str
    acts: tuple[Act, ...]
    shown: str = ""  # the command or the patch
    folder: str = ""  # where it ran
    ending: Ending = "unlogged"
    output: str = ""
    is_atomic: bool = True  # if it failed, it changed nothing
