"""Lets a guard's journal, or else git, settle what the log cannot."""

from __future__ import annotations

import shlex
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from evoundo.audit.readers.foreign.calls import PATHLESS, Act, ToolCall, Transcript, UnknownCause
from evoundo.audit.readers.foreign.judging.history.question import Question
from evoundo.audit.readers.foreign.judging.history.whereabouts import Whereabouts
from evoundo.audit.readers.foreign.judging.knowledge import Knowledge
from evoundo.audit.readers.foreign.judging.steps import JudgedAct, Steps
from evoundo.audit.readers.foreign.places import Places, is_within
from evoundo.audit.readers.foreign.shell.syntax import Script
from evoundo.audit.readers.log import Log
from evoundo.model import address
from evoundo.model.change import Effect
from evoundo.model.errors import EvoUndoError
from evoundo.model.scope import STORE

if TYPE_CHECKING:
    from evoundo.audit.readers.foreign.judging.history.journal import JournalMatch

_LOCAL = (
    "",
    UnknownCause.PROGRAM,
    UnknownCause.TESTS,
    UnknownCause.CODE,
    UnknownCause.TOOL,
)  # programs whose work is most often files


class History(Steps):
    """Of one session. Nothing heavy is imported or opened unless a store or a repository is found."""

    def __init__(self, transcript: Transcript, log: Log, places: Places, known: Knowledge) -> None:
        super().__init__(places, known)
        self._session, self._at_hand, self._where = transcript.session, log.at_hand, Whereabouts(log, places, known)
        self._repeats = _repeats(transcript)
        self._matches: dict[str, JournalMatch] = {}

    def take(self, act: Act, call: ToolCall) -> JudgedAct | None:
        """The act as the log shows it, with what the journal adds to it, or else git."""
        known, places = self._known, self._places
        folder = places.path(_git_folder(act, call), call.folder)
        target = act.target if act.verb not in PATHLESS else act.source if act.verb == "discard" else ""
        path = places.path(target, call.folder) if target else folder
        files = known.files(path) if act.verb in ("delete", "discard") else [path] * (known.present.get(path) == "file")
        seen, edits = {file: known.versions.get(file) for file in files}, known.uncommitted
        if not (plain := super().take(act, call)):
            return None
        step = replace(plain, effect=plain.effect or (Effect(places.address(path), "modified") if target else None))
        written = (step.effect.address, step.effect.source) if step.effect else ()
        paths = [places.path(address.split(place)[0]) for place in written if place]
        path, *sources = paths or [path]
        new = version.text if (version := known.current(path)) else None
        asked = Question(act, call, path, seen, new, edits, self._repeats.get((call.id, call.origin)), places.address)
        settled = self._settled(asked, step, sources)
        if not settled and call.title.startswith("skill_manage"):  # Hermes's log may not show a skill's category
            settled = self._settled(replace(asked, path=path.replace("/skills/", "/skills/*/", 1)), step, [])
        if settled and settled.journalled and sources:
            known.last_copies.drop(path)  # the journal holds what was moved
        known.uncommitted.see(act, call, folder, paths)
        return settled or plain

    def _settled(self, asked: Question, step: JudgedAct, sources: list[str]) -> JudgedAct | None:
        settled = self._by_journal(asked, step, sources)
        if not step.finding or (settled and (settled.journalled or settled.cause == UnknownCause.IN_JOURNAL)):
            return settled
        return self._by_git(asked, settled or step) or settled

    def _by_journal(self, asked: Question, step: JudgedAct, sources: list[str]) -> JudgedAct | None:
        act, unread = asked.act, None
        is_program = act.note in _LOCAL if act.verb == "run" else asked.is_discard_by_git
        for root in self._where.holders(asked.path, STORE) if step.effect or is_program else ():
            if isinstance(match := self._match(root, asked), str):
                if step.is_loss and any(is_within(one, root) for one in self._where.of(asked.path)):
                    unread = replace(step, remedy=f"The journal of {root} may hold it{match}")
                continue
            inner, *source = (match.journal.inner(self._where.of(path)) for path in (asked.path, *sources))
            with suppress(EvoUndoError, OSError):  # a damaged store is no way back
                if is_program and (inner is not None or act.verb == "run"):
                    settled = match.of_program(asked, step)
                else:
                    settled = None if inner is None else match.of_path(asked, step, inner, *source)
                if settled:
                    return settled
        return unread

    def _match(self, root: str, asked: Question) -> JournalMatch | str:
        """Or why it is not read. To open a harness journals its outside edits, so a log must do more than name it."""
        from evoundo.audit.readers.foreign.judging.history import journal

        if root not in self._matches:
            is_given, is_own = self._where.is_given(root), self._where.is_own(root)
            is_here = Path(root) == self._at_hand.folder and not self._at_hand.is_named
            is_related = (
                is_own
                or any(map(asked.is_borne_out, self._where.as_logged(asked.path)))
                or self._session in self._at_hand.opened("sessions", root, journal.sessions_in)
            )
            if not is_given and not (is_related and journal.was_made_here(Path(root))):
                return f". If you trust that, audit with `{shlex.join(['evoundo', '-C', root])}`."
            found = self._at_hand.opened(STORE, root, lambda _: journal.opened(Path(root), is_here=is_here))
            if isinstance(found, Exception):
                return f", but could not be read: {found}"
            self._matches[root] = journal.JournalMatch(found, self._session, is_own=is_own, is_given=is_given)
        return self._matches[root]

    def _by_git(self, asked: Question, step: JudgedAct) -> JudgedAct | None:
        if not ((step.effect and not asked.act.is_of_mode) or asked.is_discard_by_git):
            return None
        for path in self._where.of(asked.path):
            if not (top := self._where.holder(path, ".git")):
                continue
            from evoundo.audit.readers.foreign.judging.history import commits, git

            is_own = self._at_hand.is_named or path in self._where.as_logged(asked.path)
            try:
                found, inner = self._at_hand.opened(".git", top, commits.Commits), path[len(top) + 1 :]
                ask = git.of_path if step.effect else git.of_discard
                if settled := ask(asked, step, found, inner, is_own=is_own):
                    return settled
            except Exception:  # dulwich has no one error for a repository that it cannot read
                if step.is_loss and not step.is_rebuildable:
                    return replace(step, remedy=f"The repository in {top} may hold it, but could not be read.")
        return None


def _git_folder(act: Act, call: ToolCall) -> str:
    """Where a `cd` of the script has led git. A variable, if the text does not show that."""
    if act.program != "git":
        return ""
    folders = {one.folder for one in Script(call.command).commands if tuple(one.words) == act.words}
    return folders.pop() if len(folders) == 1 else "$PWD"


def _repeats(transcript: Transcript) -> dict[tuple[str, str], datetime]:
    """For a call, when the session next made one that a hook would describe in the same words."""
    found, last = {}, dict[str, ToolCall]()
    for call in (event for event in transcript.events if isinstance(event, ToolCall)):
        if earlier := last.get(words := call.command or call.title.partition(" ")[0]):
            found[earlier.id, earlier.origin] = call.time or datetime.min.replace(tzinfo=UTC)
        last[words] = call
    return found
