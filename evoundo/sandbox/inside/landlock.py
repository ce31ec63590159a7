"""Confinement by Landlock, where namespaces are forbidden. The observer refuses what Landlock has no rule for."""

from __future__ import annotations

import os
import stat
import struct
from contextlib import contextmanager, suppress

from . import kernel
from .protocol import without_overlay
from .writes import DEVICES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .protocol import Location, Request

_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # remove, make and move entries of every type
_OWN_SOCKETS_AND_SIGNALS = 0b11


class Landlock:
    isolated = False

    def __init__(self, _workspace: str) -> None:
        version = kernel.call("landlock_create_ruleset", None, 0, 1)
        if version < 2:
            raise OSError("this Landlock forbids moving a file between folders; Linux 5.19 allows it")
        self._on_files = _WRITE_FILE | _READ_FILE | _TRUNCATE * (version >= 3)
        self._scopes = _OWN_SOCKETS_AND_SIGNALS * (version >= 6)
        self._rules = -1
        kernel.prctl(kernel.PR_SET_CHILD_SUBREAPER, 1)  # orphans stay below the helper, where it can find them

    def renew_network(self) -> None:
        """The network is the machine's own."""

    @contextmanager
    def prepared(self, request: Request) -> Iterator[list[Location]]:
        """Yields the locations as they really are."""
        locations = [without_overlay(one, request) if one[1] == "held" else one for one in request["locations"]]
        everything = self._on_files | _CHANGE_FOLDER
        self._rules = kernel.call("landlock_create_ruleset", struct.pack("3Q", everything, 0, self._scopes), 24, 0)
        try:
            hidden = request["unreadable"]
            for path in _all_but("/", hidden):
                self._allow(path, _READ_FILE)
            streams = request["terminal"] if isinstance(request["terminal"], list) else []
            for path in (*DEVICES, "/dev/pts", *(os.path.realpath(f"/proc/self/fd/{n}") for n in streams)):
                self._allow(path, self._on_files)
            for path, role, sources in locations:
                if sources or role not in ("outside", "hidden", "withheld", "unreached"):
                    self._allow(path, everything)
            yield locations
        finally:
            os.close(self._rules)

    def restrict(self) -> None:
        kernel.call("landlock_restrict_self", self._rules, 0)

    def _allow(self, path: str, rights: int) -> None:
        with suppress(OSError):  # what is absent or out of reach needs no rule
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            try:
                if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                    rights &= self._on_files
                kernel.call("landlock_add_rule", self._rules, 1, struct.pack("=Qi", rights, descriptor), 0)
            finally:
                os.close(descriptor)


def _all_but(path: str, hidden: list[str]) -> Iterator[str]:
    """Paths that together cover everything under `path` except `hidden`. Landlock can only allow."""
    folder = path.rstrip("/") + "/"
    if not (within := [other for other in hidden if other.startswith(folder)]):
        yield from [] if path in hidden else [path]
        return
    try:
        names = os.listdir(path)
    except OSError:
        names = [other.removeprefix(folder).partition("/")[0] for other in within]
    for name in names:
        yield from _all_but(folder + name, within)
