"""Where the attachments are. In a state, the attachment NAME is the file, folder or dataset `@NAME` at the top."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from evoundo.model.server import Server


@dataclass(frozen=True, slots=True)
class Attached:
    """An `[[attach]]` of the policy, as found on this machine. Nothing need stand there yet."""

    name: str
    path: str  # in full, as a command would spell it; empty for a server, and if it names a variable that is not set
    real: str  # the same without links; for a server, its URL without user and password
    is_file: bool = False
    only: tuple[str, ...] = ()
    former: tuple[str, ...] = ()  # where it really stood before it was moved; only the store knows that
    variable: str = ""  # only a server has one: it holds the URL
    kind: str = ""  # the server's resource; empty if the variable holds no URL

    @property
    def top(self) -> str:
        """Its path in a state, which is also its address."""
        return f"@{self.name}"

    @property
    def server(self) -> Server:
        """The URL is looked up each time, so that no record holds its password."""
        return Server(self.top, self.variable, os.environ.get(self.variable, "").strip(), self.only)

    def continues(self, earlier: Attached) -> bool:
        """Whether it is the same file, folder or server."""
        return earlier.real in (self.real, *self.former)


# A database keeps these beside itself, so they go with an attached file.
COMPANION_ENDINGS = ("-wal", "-shm", "-journal")


@dataclass(frozen=True)
class Attachments:
    """Maps the paths of a state to those of the machine, and back."""

    found: tuple[Attached, ...] = ()
    left_out: tuple[str, ...] = field(default=(), compare=False)  # why each other `[[attach]]` is not in effect

    @cached_property
    def _tops(self) -> dict[str, Attached]:
        return {one.top + end: one for one in self.found for end in ("", *COMPANION_ENDINGS * one.is_file)}

    @cached_property
    def servers(self) -> tuple[Attached, ...]:
        return tuple(one for one in self.found if one.variable)

    def __iter__(self) -> Iterator[Attached]:
        """Those that lie on a disk."""
        return (one for one in self.found if not one.variable)

    def __len__(self) -> int:
        return len(self.found)

    def holding(self, path: str) -> Attached | None:
        """The attachment in which this path of a state lies. None for the harness's own folder."""
        return self._tops.get(path.partition("/")[0]) if path[:1] == "@" else None

    def server_at(self, path: str) -> Attached | None:
        return one if (one := self.holding(path)) and one.variable else None

    def real_path(self, root: str | os.PathLike[str], path: str) -> str:
        """The full path of what a state has at `path`. In an attachment that has no path, it leads nowhere."""
        one = self.holding(path)
        return ((one.path and one.real) or os.devnull) + path.removeprefix(one.top) if one else os.path.join(root, path)

    def state_path(self, full: str) -> str | None:
        """The path in a state of a full and normal path. None unless it lies in an attachment."""
        for one in self:
            for start in (one.real, one.path) if one.path else ():
                rest = full.removeprefix(start)
                if rest != full and (rest in ("", *COMPANION_ENDINGS * one.is_file) or rest[0] == "/"):
                    return one.top + rest
        return None
