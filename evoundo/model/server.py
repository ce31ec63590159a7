"""What the guard needs from a kind of server, such as Postgres.

A server is a dataset that lies in no file. Its image is a file all the same, so the three roles of `resource.py` treat
it like any other. A fourth role, the client, makes images of the server and edits it. These protocols are not public.
"""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol
from urllib.parse import unquote

from evoundo.model.resource import DatasetResource

if TYPE_CHECKING:
    from contextlib import AbstractContextManager

    from evoundo.model.change import Obstacle
    from evoundo.model.content import Content
    from evoundo.model.resource import Prepared
    from evoundo.model.verdict import Finding


@dataclass(frozen=True, slots=True)
class Server:
    """An attached server. Its URL may hold a password, so it is never stored or shown."""

    top: str  # `@NAME`, its path in a state
    variable: str  # that holds the URL
    url: str = field(repr=False)
    only: tuple[str, ...] = ()  # with any, the rest of the server is neither read nor written

    @property
    def passwords(self) -> set[str]:
        """As the URL spells each, and as it is meant. The client of Postgres also takes one from a variable."""
        found = re.findall(r"://[^/:]*:(.+)@|[?&](?:ssl)?password=([^&]+)", self.url)
        beside = os.environ.get("PGPASSWORD") if self.url.startswith("postgres") else None
        return {spelt for pair in (*found, [beside]) for one in pair if one for spelt in (one, unquote(one))}


class ServerImage(NamedTuple):
    content: Content
    stamp: str  # stands for what was seen, in a form that only the client reads


class ServerRun(NamedTuple):
    """What a command did to a private copy."""

    content: Content  # the very image that was loaded, if nothing has changed
    escapes: tuple[Finding, ...] = ()  # what it tried beyond the attachment, which was blocked
    gap: Finding | None = None  # it changed something that the image does not hold, so the run is no evidence
    notes: tuple[str, ...] = ()  # where it did less than it would have on the live server, for `not_checked`


class PrivateServer(Protocol):
    """A server of the guard's own. Whoever connects can change its data, and nothing else on this machine."""

    socket: str  # the path of the Unix socket on which it listens, in a folder that other users cannot enter

    def load(self, image: Content) -> None:
        """Drops all that it holds, and takes the image. MachineError if it cannot hold that."""

    def hear(self, replies: bytes) -> None:
        """Gets what it sends to a command, in pieces and from any thread, for errors that show in no log."""

    def collect(self, *, rehearse: bool) -> ServerRun:
        """After a command has ended. With `rehearse`, the client's edit is also tried on it, backwards and forwards."""

    def close(self) -> None:
        """Leaves no process and no file. The process also ends if the guard is killed."""


class Need(NamedTuple):
    """A library, program or right, for `doctor`."""

    what: str  # as a phrase, with what it is needed for
    problem: str = ""  # if it is not met: a sentence that says so, and one with the way on


class ServerClient(Protocol):
    """A server that is down, slow or refuses gives a ServerAway within seconds. No error holds a password."""

    def is_unchanged(self, server: Server, stamp: str) -> bool:
        """True only if it surely is as at that stamp. It costs about one round trip."""

    def read(self, server: Server, last: ServerImage | None) -> ServerImage:
        """A consistent image. If nothing has changed, its content is that of `last`.

        `last` is an earlier image, on which edits that this client committed after its stamp may have been made too.
        """

    def prepare(self, server: Server, before: Content, after: Content) -> AbstractContextManager[Prepared]:
        """Makes the edit between two excerpts. Whatever is no longer as `before` has it is a conflict.

        The result may have a `receipt`: a text by which `replay` can ask the server whether the edit was committed.
        """

    def try_edit(self, server: Server, before: Content, after: Content) -> tuple[Obstacle, ...]:
        """What `prepare` would refuse, apart from what others have written meanwhile. It changes nothing."""

    def replay(self, server: Server, before: Content, after: Content, receipt: str = "") -> tuple[Obstacle, ...]:
        """After a crash: makes a prepared edit unless it was committed, and keeps what others wrote since."""

    def private_url(self, server: Server, host: str) -> str:
        """The URL, with no password, of a private copy whose socket is reached at this host and `default_port`."""

    def start_private(self, server: Server) -> PrivateServer:
        """MachineError if this machine lacks a program for it."""

    def needs(self, server: Server) -> list[Need]: ...


class ServerResource(DatasetResource, Protocol):
    """Its `driver` is given the files of images. `recognises` is false for every file."""

    schemes: tuple[str, ...]  # of its URLs
    default_port: int

    def place(self, url: str) -> str:
        """Which database the URL names, as a URL without user, password or options. InputError if it is malformed.

        Two usual spellings of one database give the same text. It loads no client library.
        """

    def endpoints(self, url: str) -> list[str]:
        """Where the live server listens, as `host:port` or the path of a socket. No command may reach those."""

    @property
    def client(self) -> ServerClient:
        """MachineError if its extra is not installed. The other roles need no extra."""
