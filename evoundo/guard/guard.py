"""The Python interface. Everything that it returns has its secrets masked.

Each method imports its use case, so that `log` does not pay for loading the checker.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from evoundo.guard import overview
from evoundo.guard.harness import OpenHarness, open_live, require_policy
from evoundo.guard.listing import EntryFilter
from evoundo.guard.results import Details, Diff, Restored
from evoundo.guard.selection import moment_of, texts
from evoundo.live import revival
from evoundo.model.author import Author
from evoundo.model.change import OnConflict
from evoundo.model.entry import Entry
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.verdict import Undone, Verdict

if TYPE_CHECKING:
    from evoundo.guard.transaction import Transaction

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Guard:
    """One guarded folder. Any number of threads and processes may use it at once.

    The policy is read afresh for each call. An id may be shortened to any unique prefix. The entries that it makes
    carry `actor` and `session`, unless a call gives others.
    """

    def __init__(self, root: str | os.PathLike[str], *, actor: str | None = None, session: str | None = None) -> None:
        self.author = Author(actor, session)
        self.root = guarded_folder(root)
        self._live = open_live(self.root)

    @classmethod
    def init(cls, root: str | os.PathLike[str]) -> Guard:
        """Starts guarding a folder. A policy or a store that is there is kept."""
        from evoundo.guard.setup import set_up

        set_up(folder := existing_folder(root))
        return cls(folder)

    def propose(
        self,
        *,
        run: str | None = None,
        patch: str | None = None,
        after: Mapping[str, str | bytes | Mapping[str, str] | None] | None = None,
        message: str = "",
        actor: str | None = None,
        session: str | None = None,
        touches: Sequence[str] | None = None,
        undo: str | None = None,
        capture: str | None = None,
        plan: Sequence[Mapping[str, Any]] | None = None,
        dry_run: bool = False,
        seed: int | None = None,
        replay: str | None = None,
        echo: Callable[[str], None] | None = None,
        deep: bool = False,
    ) -> Verdict:
        """Verifies one of `run`, `patch` and `after`, and commits it if it is accepted. A refusal does not raise.

        `replay` is a finding's token, and implies `dry_run`. `echo` gets the command's output, with secrets masked.
        """
        from evoundo.guard.propose import propose

        harness = self._harness(dry_run=dry_run or bool(replay))
        require_policy(self.root)
        if isinstance(after, Mapping):
            after = {harness.address_of(path) if isinstance(path, str) else path: new for path, new in after.items()}
        change = {"run": run, "patch": patch, "after": after, "message": message, "touches": touches}
        proposal = Proposal.from_json(change | {"undo": undo, "capture": capture, "plan": plan, "session": session})
        proposal = replace(proposal, actor=Author(actor).actor)
        return propose(harness, proposal, dry_run=dry_run, seed=seed, replay=replay, echo=echo, deep=deep)

    def transaction(self, message: str = "", *, session: str | None = None) -> Transaction:
        """For `with` or `async with`: edit under `.path`, a private copy, and read `.verdict` afterwards."""
        from evoundo.guard.transaction import Transaction

        harness = self._harness()
        require_policy(self.root)
        return Transaction(harness, Proposal(message=message, session=Author(session=session).session))

    def tool(self, function: Callable[Concatenate[Path, _P], _R]) -> Callable[_P, _R]:
        """Decorates a self-editing tool, plain or async, so that each call is a transaction.

        The first parameter, after `self`, gets the copy's path. A call that is not accepted raises Refused.
        """
        from evoundo.guard.transaction import guarded

        return guarded(function, self.transaction)

    def undo(
        self,
        id: str | Iterable[str] = (),
        *more: str,
        session: str | None = None,
        since: datetime | str | None = None,
        only: str | Iterable[str] | None = None,
        keep: str | Iterable[str] = (),
        restore: str | Iterable[str] = (),
        use: Mapping[str, bytes | str] | None = None,
        cascade: bool = False,
        keep_later: bool = False,
        force: bool = False,
        dry_run: bool = False,
        carry: bool = False,
        leave_data: bool = False,
        convert: str | None = None,
    ) -> Undone:
        """Takes back entries as one and keeps all else, or raises Conflict and changes nothing.

        They are given by ids, or by a `session`, a time or both. `only` narrows them to some addresses or globs.
        `keep` and `restore` answer the conflicts at some addresses or globs, and `use` gives whole files their bytes.
        Data that the undo would strand is a conflict too, unless `carry` takes it along or `leave_data` gives it up.
        `convert` is a shell script for the data that cannot be carried mechanically, and implies `carry`.
        """
        from evoundo.guard.selection import Selection, texts
        from evoundo.guard.undo import undo
        from evoundo.guard.undo_answers import answers_of
        from evoundo.guard.undo_trial import WayOn

        way = WayOn.of(cascade, keep_later, force, carry, leave_data, convert)
        selection = Selection.of([*texts("id", id), *texts("id", more)], session, since, only)
        harness = self._harness(dry_run=dry_run, mending=True)
        way = replace(way, answers=answers_of(keep, restore, use, harness.address_of))
        return undo(harness, selection, way, dry_run=dry_run)

    def restore(self, id: str | None = None, *, at: datetime | str | None = None, dry_run: bool = False) -> Restored:
        """Puts the whole harness as it stood after an entry or at a time, as one entry that can be undone.

        That gives up all later work. `dry_run` shows how much.
        """
        from evoundo.guard.restore import restore
        from evoundo.model.times import past_time

        if (id is None) == (at is None) or not isinstance(id, str | None):
            raise InputError("A restore needs either the id of an entry or a time.", "Give one of `id` and `at`.")
        moment = (id or "") if at is None else past_time(at, day_starts=False)
        return restore(self._harness(dry_run=dry_run, mending=True), moment, None if dry_run else lambda _: True)

    def log(
        self,
        *,
        session: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        actor: str | None = None,
        addresses: str | Iterable[str] = (),
    ) -> list[Entry]:
        """The journal, oldest first, or those of its entries that meet all that is given."""
        wanted = EntryFilter(session, moment_of(since), moment_of(until), actor, texts("addresses", addresses))
        return [line.entry for line in overview.log(self._harness(mending=True), wanted)]

    def diff(
        self,
        id: str | None = None,
        *,
        session: str | None = None,
        since: datetime | str | None = None,
        addresses: str | Iterable[str] = (),
    ) -> Diff:
        """What one entry changed, or what the accepted entries of a session or since a time changed together."""
        from evoundo.guard.diffs import diff

        wanted = EntryFilter(session, moment_of(since), addresses=texts("addresses", addresses))
        return diff(self._harness(mending=True), id, wanted)

    def show(self, id: str) -> Details:
        """One entry with its diff, and whether it can still be undone. It runs no command."""
        return overview.show(self._harness(mending=True), id)

    def review(self) -> list[Details]:
        """The held changes that wait for a person, oldest first."""
        return overview.review(self._harness(mending=True))

    def approve(self, id: str, *, force: bool = False, keep_later: bool = False, overwrite: bool = False) -> Verdict:
        """Applies a held change, or with `force` a rejected one, to the harness as it is now.

        Later work in the way raises Conflict, unless `keep_later` or `overwrite` says which side wins there.
        """
        from evoundo.guard.review import approve

        if keep_later and overwrite:
            raise InputError("Keep-later and overwrite are two different ways on.", "Choose one of them.")
        on_conflict: OnConflict = "force" if overwrite else "keep-later" if keep_later else "raise"
        return approve(self._harness(), id, force=force, on_conflict=on_conflict)

    def reject(self, id: str) -> Entry:
        from evoundo.guard.review import reject

        return reject(self._harness(), id)

    def _harness(self, *, dry_run: bool = False, mending: bool = False) -> OpenHarness:
        live = self._live.for_dry_run() if dry_run else self._live
        return OpenHarness(self.root, live, mending=mending, author=self.author)


def guarded_folder(root: str | os.PathLike[str]) -> Path:
    """It need not exist, if a mirror can bring it back."""
    folder = Path(root).expanduser().resolve()
    return folder if not os.path.lexists(folder) and revival.mirrors_of(folder) else existing_folder(root)


def existing_folder(root: str | os.PathLike[str]) -> Path:
    if not (folder := Path(root).expanduser().resolve()).is_dir():
        raise InputError(f"{folder} is not a folder.", "Give the folder that holds the agent's prompts and config.")
    return folder
