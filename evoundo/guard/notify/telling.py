"""What the rest of the guard calls. Nothing here raises for a notifier that fails, or waits for one after a verdict."""

from __future__ import annotations

import hashlib
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evoundo.guard.notify import sender
from evoundo.guard.notify.message import MOST_FILES, Event, OwnerNotice, compose, one_line
from evoundo.guard.notify.outbox import Outbox, notices_folder
from evoundo.guard.notify.reach import expanded, unset_in
from evoundo.guard.notify.target import Target
from evoundo.guard.results import Delivery
from evoundo.model import address
from evoundo.model.entry import AGAIN, Entry, timestamp
from evoundo.model.policy import Policy
from evoundo.model.secrets import Secrets
from evoundo.model.verdict import STRANDING

_SAME_TROUBLE = 3600  # seconds in which a watcher that keeps being restarted says so once
_MOST_TROUBLES = 3  # in that time; one trouble may name another temporary file each time
_WAIT_BEFORE_EXIT = 15


class Notifier:
    def __init__(self, root: Path, policy: Policy) -> None:
        """`policy` is the one in force."""
        self._root, settings = os.path.realpath(root), policy.notify
        self._folder = notices_folder(self._root)
        self._noted = self._folder / f"writable-{_hashed(settings.run)}"
        named = [*(one.path for one in policy.harness.attachments if one.path), *policy.sandbox.allow_writes]
        paths = [os.path.expanduser(expanded(one, os.environ)) for one in named if not unset_in(one, os.environ)]
        paths += [one.real for one in policy.harness.location.attachments if one.real]
        with suppress(OSError):
            paths += os.fsdecode(self._noted.read_bytes()).split("\0")
        places = [self._root, *(os.path.join(self._root, path) for path in paths)]
        texts = {"run": settings.run} | {f"url {number}": url for number, url in enumerate(settings.urls, 1)}
        self._targets = [Target(name, text, settings.timeout, places) for name, text in texts.items() if text.strip()]
        self._secrets = Secrets().learn_variables(os.environ).learn_urls(settings.urls)

    def tell_of(self, entries: Sequence[Entry], secrets: Secrets) -> None:
        """For the entries of one commit. An undo by the guard is told as a part of the refusals that come with it.

        An agent that keeps making a refused change again adds nothing to what its owner was told.
        """
        undos = [entry for entry in entries if entry.is_guards_undo and not entry.message.startswith(AGAIN)]
        if news := [entry for entry in entries if entry.is_refusal] or undos:
            self._post([_notice_of(entry, secrets.mask, taken_back=bool(undos)) for entry in news])
        else:
            self.resume()

    def tell(self, event: Event, text: str, command: str = "status", *, is_leaving: bool = False) -> None:
        """Needs no store and no free space. `command` is what follows `evoundo -C ROOT`.

        A watcher that `is_leaving` waits for the delivery, since its service manager ends all that it started.
        """
        notice = OwnerNotice(event, timestamp(precision="seconds"), one_line(self._secrets.mask(text), 600), command)
        if not self._targets or (event == "cannot-guard" and self._is_repeat(notice.why)):
            return
        started, processes = time.time(), self._post([notice])
        end = time.monotonic() + _WAIT_BEFORE_EXIT * is_leaving
        boxes = [*map(self._outbox, self._targets)]
        while time.monotonic() < end and (
            any(process.poll() is None for process in processes)
            or any(box.names() and box.deliveries().failed_at < started for box in boxes)
        ):
            time.sleep(0.1)

    def note_writable(self, folders: Sequence[str]) -> list[str]:
        """For a run whose agent gets more folders than the policy names. Returns a warning if `run` names a file there.

        That command is then not run by a later process either, since the agent may have changed it.
        """
        target = self._targets[0]
        places = [*target.places, *(os.path.join(self._root, os.path.expanduser(folder)) for folder in folders)]
        if target.fault() or not (fault := replace(target, places=places).fault()):
            return []
        self._outbox(target).make()
        self._noted.write_bytes(os.fsencode("\0".join(dict.fromkeys(places[1:]))))
        return [self._secrets.mask(f"[notify] run does not work from here. {fault}")]

    def resume(self) -> None:
        """Starts a sender for what one that failed or was killed has left."""
        for target in self._targets:
            with suppress(OSError):  # now, since a full disk has no room for a folder
                self._outbox(target).make()
            # One that cannot work here, for want of a variable say, is left to a process where it can.
            if (outbox := self._outbox(target)).names() and not target.fault():
                last = outbox.deliveries()
                pause = sender.RETRIES[min(last.failures, len(sender.RETRIES)) - 1]
                if not 0 <= time.time() - last.failed_at < pause:
                    with suppress(OSError):
                        sender.start(target, outbox)

    def problems(self, *, quickly: bool = False) -> list[str]:
        """What would keep a message from going out. Nothing is sent. `quickly` does not have Apprise read the URLs."""
        found = {one.name: one.fault() if quickly and one.name != "run" else one.doubt() for one in self._targets}
        return [
            self._secrets.mask(f"[notify] {name} does not work from here. {why}") for name, why in found.items() if why
        ]

    def deliveries(self) -> list[Delivery]:
        """How the last attempt went for each target."""
        found = []
        for target in self._targets:
            last = (outbox := self._outbox(target)).deliveries()
            when = last.failed_at if last.error else last.sent[-1] if last.sent else None
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(when)) if when else None
            found.append(Delivery(target.name, last.error, stamp, len(outbox.names())))
        return found

    def test(self) -> list[Delivery]:
        """Sends one message to each target, and waits. What a target that works had missed goes after it."""
        notice = OwnerNotice("test", timestamp(precision="seconds"), "Someone ran `evoundo notify --test`.", "status")

        def tried(target: Target) -> Delivery:
            outbox = self._outbox(target)
            with suppress(OSError):
                outbox.make()
            error = target.deliver(compose(self._root, [notice]), sender.start_folder(target, outbox))
            with suppress(OSError):
                if not error and outbox.names():
                    sender.start(target, outbox)
            return Delivery(target.name, error, timestamp(precision="seconds"), len(outbox.names()))

        with ThreadPoolExecutor() as pool:
            return [*pool.map(tried, self._targets)]

    def _post(self, notices: Sequence[OwnerNotice]) -> list[subprocess.Popen[bytes]]:
        processes: list[subprocess.Popen[bytes]] = []
        for target in self._targets:
            outbox, unqueued = self._outbox(target), []
            for notice in notices:
                try:
                    outbox.add(notice)
                except OSError:
                    unqueued.append(notice)
            with suppress(OSError, ValueError):
                processes += filter(None, [sender.start(target, outbox, unqueued)])
        return processes

    def _outbox(self, target: Target) -> Outbox:
        return Outbox(self._folder / target.name)

    def _is_repeat(self, text: str) -> bool:
        """An empty file for each text, which a full disk still has room for."""
        mark = self._folder / f"told-{_hashed(text)}"
        with suppress(OSError):
            self._outbox(self._targets[0]).make()
            for old in self._folder.glob("told-*"):
                if not 0 <= time.time() - old.stat().st_mtime < _SAME_TROUBLE:
                    old.unlink()
            if mark.exists() or len([*self._folder.glob("told-*")]) >= _MOST_TROUBLES:
                self.resume()
                return True
            mark.touch()
        return False


def _hashed(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _notice_of(entry: Entry, mask: Callable[[str], str], *, taken_back: bool) -> OwnerNotice:
    def shown(text: str, limit: int) -> str:
        return one_line(mask(text), limit)

    files = sorted({address.split(effect.address)[0] for effect in entry.effects})
    findings = [one for one in entry.verdict.findings if one.kind != STRANDING] if entry.verdict else []
    why = "; ".join(str(one).rstrip(".") for one in findings[:3])
    why += f"; and {len(findings) - 3:,} more" * (len(findings) > 3) + "." * bool(findings)
    event: Event = "held" if entry.decision == "held" else "rejected" if entry.decision == "rejected" else "taken-back"
    answers = {"held": f"approve {entry.id}", "rejected": f"approve {entry.id} --force"}
    return OwnerNotice(
        event,
        entry.time,
        shown(entry.message if event == "taken-back" else why, 600),
        answers.get(event, f"undo {entry.id}"),
        entry.id,
        "" if event == "taken-back" else shown(entry.message, 200),
        shown(entry.actor, 40) if entry.actor and event != "taken-back" else None,
        [shown(file, 120) for file in files[:MOST_FILES]],
        len(files),
        taken_back,
    )
