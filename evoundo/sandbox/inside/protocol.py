"""What the guard and the helper say to each other: tuples of plain data, each led by its kind.

To the helper:  run(Request), stop(), signal(number), resize(size), dialled(id, errno), resolved(id, addresses)
To the guard:   started(), output(bytes), opened(path), wrote(path), allowed(path), live(path), blocked(what, address),
                served(address), dial(id, host, port), resolve(id, name), datagram(host, port),
                writing(path, its end if this is to append), leftover(path, the start of its content),
                discarded(a path that it moved to where writes are thrown away), ended(exit code, limit), failed(reason)
Both ways:      data(id, bytes), where no bytes mean the end of that stream
"""

from __future__ import annotations

import marshal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, TypedDict

    Message = tuple[Any, ...]

    # harness, private, live, allowed: writable. scratch: writable, then thrown away. hidden: as outside, and empty.
    # held: an allowed folder under an overlay. withheld: one that this run may not write to.
    # unreached: a live attachment. beside: outside, but under a private view, to which attachments are copied.
    Role = Literal[
        "harness",
        "private",
        "live",
        "allowed",
        "held",
        "withheld",
        "scratch",
        "hidden",
        "outside",
        "unreached",
        "beside",
    ]

    # A path, its role, and what to mount there: nothing, one source, or an overlay's work folder and layers, top first.
    Location = tuple[str, Role, tuple[str, ...]]

    class AttachedPaths(TypedDict):
        tops: list[str]  # the path of each attachment in a state
        mounted: dict[str, str]  # for a location, its top
        copied: dict[str, str]  # likewise, for one that is copied in and out
        copies: str  # the folder that holds those, each under its top

    class Request(TypedDict):
        text: str
        folder: str
        environment: dict[str, str]
        servers: list[str]  # the addresses of private servers; the wait for one to be loaded is not the command's time
        locations: list[Location]
        attached: AttachedPaths
        unreadable: list[str]  # what Landlock hides, where no mount can
        guards_own: tuple[str, str]  # the names of a harness's store and policy, which no allowance opens
        read_only: list[str]  # globs for more such paths
        unheld: Role  # what a held location becomes where no overlay can be mounted on it
        repository: str  # a held location that becomes read-only instead
        report_reads: bool
        caches: list[str] | None  # with these names of folders that are thrown away, leftovers are reported
        foreign: bool  # this is not the command's own machine, so a path that is absent here proves nothing
        user: tuple[int, int, int] | None  # the uid, gid and umask to take on, in a container
        terminal: list[int] | bytes | Literal["pipes"] | None  # inherited descriptors, or a relayed window's size
        timeout: float | None
        limits: dict[str, int]


def without_overlay(location: Location, request: Request) -> Location:
    path, role = location[0], request["unheld"]
    if path == request["repository"]:
        return path, "outside", ()
    return path, role, (path,) if role == "allowed" else ()


def pack(*message: Any) -> bytes:
    body = marshal.dumps(message, 4)  # the version is fixed, because a container may have another Python
    return len(body).to_bytes(4, "big") + body


class Unpacker:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[Message]:
        """The messages that these bytes complete."""
        buffer, messages = self._buffer, []
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4], "big")):
            messages.append(marshal.loads(buffer[4:end]))
            del buffer[:end]
        return messages
