"""The process that empties one outbox. It outlives the command that started it, and shares no pipe or lock with it."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from evoundo.guard.notify.message import OwnerNotice, compose
from evoundo.guard.notify.outbox import Deliveries, Outbox, queued_at
from evoundo.guard.notify.reach import AgentReach
from evoundo.guard.notify.target import Target, python_module

_JOB = "EVOUNDO_NOTIFY_JOB"  # in the environment, which other users cannot read
# All in seconds. A burst has ended after a quiet time, which is longer just after a message.
_QUIET, _QUIET_AFTER_A_MESSAGE, _JUST_AFTER = 1.2, 5, 30
_LONGEST_WAIT = 60
_FLOOD, _FLOOD_SPAN = 10, 600  # after this many messages in that time, each waits the longest
RETRIES = (3, 15, 60, 300)  # after those it is left to the next command, or to the watcher


def start(target: Target, outbox: Outbox, unqueued: Sequence[OwnerNotice] = ()) -> subprocess.Popen[bytes] | None:
    """Unless a sender is at work. Notices that the outbox had no room for get one of their own, which is returned."""
    lock = None if unqueued else outbox.lock()
    if lock is None and not unqueued:
        return None
    job = {"target": asdict(target), "folder": str(outbox.folder), "lock": lock, "notices": [*map(asdict, unqueued)]}
    try:
        # Through a shell that ends at once, so that an agent that has the guard inside it gains no child.
        process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@"' if unqueued else '"$@" &', "sh", *python_module("sender")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=AgentReach(target.places).cleaned(os.environ) | {_JOB: json.dumps(job)},
            pass_fds=() if lock is None else (lock,),
            start_new_session=True,
        )
    finally:
        if lock is not None:
            os.close(lock)
    if unqueued:
        return process
    process.wait()
    return None


def main() -> None:
    job = json.loads(os.environ.pop(_JOB))
    target, outbox, lock = Target(**job["target"]), Outbox(Path(job["folder"])), job["lock"]
    if lock is None:
        message = compose(target.places[0], [OwnerNotice(**fields) for fields in job["notices"]])
        if target.deliver(message, "/"):
            time.sleep(RETRIES[0])
            target.deliver(message, "/")
        return
    name, retries = os.urandom(8).hex(), iter(RETRIES)
    outbox.save(replace(outbox.deliveries(), sender=name))
    while lock is not None:
        is_sent = _send_burst(target, outbox)
        os.close(lock)
        # Whoever queues a notice from now on starts a sender with the policy of that time. This one gives way to it.
        if not is_sent and not _waited(next(retries, None), outbox, name):
            return
        lock = outbox.lock() if outbox.names() and outbox.deliveries().sender in (name, "") else None


def _send_burst(target: Target, outbox: Outbox) -> bool:
    latest = time.monotonic() + _LONGEST_WAIT  # the other clock may be set back
    while notices := outbox.notices():
        if (wait := min(due_at(notices, outbox.deliveries()) - time.time(), latest - time.monotonic())) <= 0:
            break
        time.sleep(min(wait, 1))
    else:
        return True
    before = outbox.deliveries()
    error = target.deliver(compose(target.places[0], [*notices.values()], before.dropped), start_folder(target, outbox))
    if error:
        outbox.save(replace(before, error=error, failed_at=time.time(), failures=before.failures + 1))
    else:
        outbox.remove([*notices])
        outbox.save(Deliveries(before.sender, [*before.sent, time.time()][-_FLOOD:]))
    return not error


def due_at(notices: Mapping[str, OwnerNotice], deliveries: Deliveries) -> float:
    """When what waits is sent, unless more comes."""
    first, last, sent = queued_at(min(notices)), queued_at(max(notices)), deliveries.sent
    if any(one.event == "cannot-guard" for one in notices.values()):
        return first
    quiet = _QUIET_AFTER_A_MESSAGE if sent and first - sent[-1] < _JUST_AFTER else _QUIET
    is_flood = len(sent) >= _FLOOD and first - sent[0] < _FLOOD_SPAN
    return first + _LONGEST_WAIT if is_flood else min(last + quiet, first + _LONGEST_WAIT)


def start_folder(target: Target, outbox: Outbox) -> str:
    """A relative path in the command leads nowhere from here."""
    with suppress(OSError):
        (folder := outbox.folder / "start").mkdir(exist_ok=True)
        return "/" if AgentReach(target.places).leads_in(str(folder)) else str(folder)
    return "/"


def _waited(seconds: float | None, outbox: Outbox, name: str) -> bool:
    """False if there is no reason to try again."""
    end = time.monotonic() + (seconds or 0)
    while seconds and outbox.names() and outbox.deliveries().sender in (name, ""):
        if time.monotonic() >= end:
            return True
        time.sleep(1)
    return False


if __name__ == "__main__":
    main()
