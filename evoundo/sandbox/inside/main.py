"""The helper's life: confine itself once, then supervise one run after another until the guard closes the channel."""

from __future__ import annotations

import fcntl
import os
import resource
import signal
from contextlib import closing, suppress

from .attached import CopiedAttachments
from .landlock import Landlock
from .loop import GuardGone, Loop
from .namespaces import Namespaces
from .supervisor import Supervisor

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .protocol import Request

_CONFINEMENTS: dict[str, type[Namespaces | Landlock]] = {"namespaces": Namespaces, "landlock": Landlock}
# A terminal sends some of these to a whole job. They are for the command; the helper ends when the guard does.
_SURVIVED = (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE, signal.SIGXFSZ)


def main(confinement: str, workspace: str, *kept: str) -> None:
    """`kept` are descriptors that the helper holds for as long as it lives, and keeps from commands."""
    for number in _SURVIVED:
        signal.signal(number, lambda *_: None)  # unlike an ignored signal, a handler does not pass to the command
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for descriptor in kept:
        os.set_inheritable(int(descriptor), False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would count as part of the mutation
    with suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("500")  # if the machine runs out of memory before the limit is noticed, a command goes first
    with suppress(OSError):  # whoever finds the guard dead waits on this until the command has ended too
        fcntl.flock(os.open(workspace, os.O_RDONLY), fcntl.LOCK_SH)
    loop = Loop()
    with suppress(GuardGone):
        try:
            _serve(loop, _CONFINEMENTS[confinement](workspace))
        except OSError as error:
            loop.send("failed", f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    os._exit(0)


def _serve(loop: Loop, confinement: Namespaces | Landlock) -> None:
    requests: list[Request] = []
    while True:
        loop.handlers = {"run": requests.append}
        while not requests:
            loop.turn(None)
        request = requests.pop()
        with closing(CopiedAttachments(request)) as attached, confinement.prepared(request) as locations:
            Supervisor({**request, "locations": locations}, loop, confinement, attached).run()
