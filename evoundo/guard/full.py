"""The one object through which the command line and the MCP server reach a harness.

What is added to `Guard` here is not public, so it may change with them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from evoundo.guard import overview
from evoundo.guard.guard import Guard, existing_folder, guarded_folder
from evoundo.guard.harness import OpenHarness, open_live, read_policy
from evoundo.guard.listing import EntryFilter
from evoundo.guard.results import (
    Blame,
    Consent,
    Diagnosis,
    Erasure,
    LogLine,
    Restored,
    Service,
    Setup,
    Status,
    Undoability,
    WatchedEntry,
)
from evoundo.guard.selection import Selection
from evoundo.live import revival
from evoundo.model.author import Author
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.model.policy import Policy
from evoundo.model.verdict import Undone, Verdict

if TYPE_CHECKING:
    from evoundo.guard.notify.telling import Notifier
    from evoundo.guard.questions import Questions


class FullGuard(Guard):
    """`holder` is the name under which others see this process while they wait for it: "evoundo undo"."""

    def __init__(
        self, root: str | os.PathLike[str], holder: str = "", *, reviving: bool = False, dry_run: bool = False
    ) -> None:
        self.root, self.author = guarded_folder(root), Author()
        live = open_live(self.root, holder, reviving=reviving)
        self._live = live.for_dry_run() if dry_run else live

    @classmethod
    def set_up(cls, root: str | os.PathLike[str], holder: str = "", presets: Sequence[str] = ()) -> Setup:
        """`Guard.init`, with a description of what it found."""
        from evoundo.guard.setup import describe, set_up

        wrote_policy = set_up(folder := existing_folder(root), holder, presets)
        return describe(cls(folder, holder)._harness(), wrote_policy)

    @staticmethod
    def diagnose(folder: Path, holder: str = "") -> Diagnosis:
        """It needs no instance, since it also answers for a folder that is damaged or not guarded."""
        from evoundo.guard.doctor import diagnose

        return diagnose(folder, holder)

    @staticmethod
    def has_mirror(root: Path) -> bool:
        """Whether a harness stood here that can be brought back."""
        return bool(revival.mirrors_of(root))

    @staticmethod
    def read_policy(root: Path) -> Policy:
        """It needs no store, so a policy can be tried before `init`."""
        return read_policy(root)

    @staticmethod
    def notifier(root: Path) -> Notifier:
        """It needs no store either."""
        from evoundo.guard.notify.telling import Notifier

        return Notifier(root, read_policy(root))

    def status(self, *, recheck: bool = False) -> Status:
        return overview.status(self._harness(mending=True), checks="afresh" if recheck else "quickly")

    def service(self, manager: str | None, *, write: bool) -> Service:
        from evoundo.guard.service import service_for, write_service

        service = service_for(self._harness(), manager, with_secrets=write)
        if write:
            write_service(service)
        return service

    def log_lines(self, places: Sequence[str] = (), count: int | None = None, **wanted: Any) -> list[LogLine]:
        """`wanted` are the other fields of an `EntryFilter`."""
        return overview.log(self._harness(mending=True), EntryFilter(addresses=places, **wanted), count)

    def undoability(self) -> Callable[[str], Undoability]:
        """Answers for any number of ids from one scan. It does not look for the entries in the way, or the ways on."""
        from evoundo.guard.undoability import UndoForecast

        return UndoForecast(harness := self._harness(mending=True), harness.look(or_last=True), explain=False).of

    def ids(self, prefix: str = "") -> list[str]:
        """Newest first. It does not scan, and waits for nobody."""
        return [entry.id for entry in self._live.store.entries() if entry.id.startswith(prefix)]

    def blame(self, address: str, count: int | None = None) -> list[Blame]:
        from evoundo.guard.trace import blame

        return list(islice(blame(self._harness(), address), count))

    def bisect(self, command: str, report: Callable[[Entry | None, bool], None]) -> Entry | None:
        from evoundo.guard.trace import bisect

        return bisect(self._harness(), command, report)

    def undo_as_agent(self, ids: str | Sequence[str], *, dry_run: bool, **asked: Any) -> Undone:
        """`asked` are those arguments of `undo` that an agent may give."""
        from evoundo.guard.agent_undo import undo_as_agent

        selection = Selection.of(ids, **_taken(asked, "session", "since", "only"))
        return undo_as_agent(self._harness(dry_run=dry_run), selection, dry_run=dry_run, **asked)

    def questions(self, ids: Sequence[str], origins: Mapping[str, bytes], *, dry_run: bool, **asked: Any) -> Questions:
        """An undo that a person finishes step by step. `asked` are all the other arguments of `undo`."""
        from evoundo.guard.questions import Questions
        from evoundo.guard.undo_answers import answers_of
        from evoundo.guard.undo_trial import WayOn

        harness = partial(self._harness, dry_run=dry_run, mending=True)
        selection = Selection.of(ids, **_taken(asked, "session", "since", "only"))
        answers = answers_of(**_taken(asked, "keep", "restore", "use"), address_of=harness().address_of)
        return Questions(harness, selection, replace(WayOn.of(**asked), answers=answers), origins)

    def bring_back(self, *, dry_run: bool) -> Restored:
        from evoundo.guard.restore import bring_back

        return bring_back(self._harness(dry_run=dry_run, mending=True), dry_run=dry_run)

    def restore_with_consent(self, moment: str | datetime, consent: Callable[[Restored], bool] | None) -> Restored:
        from evoundo.guard.restore import restore

        return restore(self._harness(dry_run=not consent, mending=True), moment, consent)

    def wrap(
        self,
        agent: str,
        *,
        message: str = "",
        all_hosts: bool = False,
        project: str | None = None,
        session: str | None = None,
        tell: Callable[[str], None] = lambda _: None,
    ) -> list[Verdict]:
        from evoundo.guard.wrap import wrap

        return wrap(
            self._harness(), agent, message=message, all_hosts=all_hosts, project=project, session=session, tell=tell
        )

    def watch(self, stop: Event, *, undo_broken: bool, settle: float) -> Iterator[WatchedEntry | EvoUndoError | None]:
        from evoundo.guard.watch.follow import Watcher

        return Watcher(self._harness(), undo_broken=undo_broken, settle=settle).events(stop)

    @staticmethod
    def enforce(
        root: Path, stop: Event, settle: float, hook_delay: Callable[[], float]
    ) -> Iterator[WatchedEntry | EvoUndoError | None]:
        """The folder may be gone, and is then brought back."""
        from evoundo.guard.watch.enforce import enforce

        return enforce(root, stop, settle, hook_delay)

    @staticmethod
    def stop_enforcing(root: Path) -> bool:
        from evoundo.guard.watch.enforce import stop_enforcing

        return stop_enforcing(root)

    def gc(self, consent: Consent, older_than: timedelta | None = None, *, rejected: bool = False) -> Erasure:
        from evoundo.guard.erase import gc

        return gc(self._harness(), consent, older_than, rejected=rejected)

    def forget(self, name: str, consent: Consent, *, folder: str = "") -> Erasure:
        from evoundo.guard.erase import forget

        return forget(self._harness(), name, consent, folder=folder)

    def opened(self) -> OpenHarness:
        """To hand to a use case of `evolution` or `integrations`, which this package may not import."""
        return self._harness()


def _taken(arguments: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: arguments.pop(name) for name in names if name in arguments}
