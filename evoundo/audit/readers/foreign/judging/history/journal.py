"""Finds the entries of a guard's journal that hold a logged change, and asks what `undo` would make of them."""

from __future__ import annotations

import os
import posixpath
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evoundo.audit.readers.foreign.calls import LOOKS, Act, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.judging.history.question import LATE, Question, before_pattern, takes_in
from evoundo.audit.readers.foreign.judging.steps import JudgedAct
from evoundo.audit.readers.foreign.places import PathMap, is_pattern, is_within
from evoundo.audit.record import Journalled, UndoNow
from evoundo.guard import journal
from evoundo.guard.harness import OpenHarness, open_live
from evoundo.guard.undoability import UndoForecast
from evoundo.live.identity import Identity, store_stamp
from evoundo.model import address
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.model.scope import STORE, is_noise
from evoundo.model.state import Readable, parents
from evoundo.store.records import inode_of, is_dataset

_SECOND = timedelta(seconds=1)  # some logs give whole seconds
_LATE = timedelta(seconds=LATE)
_SOON = timedelta(minutes=1)  # an outside edit has the time of its last write
_UNSEEN = "Edits between the guard's last look and this call: the undo brings back what the guard last saw."
_AS_LAST_SEEN = "It is as the guard last saw it, and may have changed after that."
_IGNORED = "Ignored files in it, if it held any."
_TIMELESS = "When the call ran: the log gives no time, so the entry was found by its path and content alone."
_BLOCKED = "Later edits block {}, which lists the ways past them."
_ELSEWHERE = "What it did outside the harness or to ignored files, which the journal does not hold."


class Touch(NamedTuple):
    """What one entry did to one path. The sides are records of the store; those of an erased entry are not known."""

    entry: Entry
    before: str | None = "?"
    after: str | None = "?"


def was_made_here(root: Path) -> bool:
    """A store that came in a clone or an archive is a stranger's, and its policy may name programs and servers."""
    with suppress(EvoUndoError, OSError):
        identity, store = Identity.read(root), root / STORE
        return identity is not None and identity.store == store_stamp(store) and store.stat().st_uid == os.getuid()
    return False


def sessions_in(root: str) -> set[str | None]:
    """It writes nothing."""
    with suppress(EvoUndoError, OSError):
        if was_made_here(Path(root)):
            return {entry.session for entry in open_live(Path(root)).store.entries() if entry.session}
    return set()


def opened(root: Path, *, is_here: bool) -> Journal | Exception:
    """The error is given back, so that it is kept and no later call tries again."""
    try:
        return Journal(root, is_here=is_here)
    except (EvoUndoError, OSError) as error:
        return error


class Journal:
    """As with any command, edits that the guard has not seen yet are journalled first. No probe is run."""

    def __init__(self, root: Path, *, is_here: bool) -> None:
        harness = OpenHarness(root, open_live(root, "evoundo audit"), mending=True)
        self.root, self.scope, self.store = root, harness.scope, harness.store
        self.command = "evoundo" if is_here else shlex.join(["evoundo", "-C", str(root)])
        self.forecast = cache(UndoForecast(harness, harness.look(or_last=True), explain=False).of)
        self.touches: PathMap[list[Touch]] = PathMap()  # oldest first
        self.paths: dict[str, list[str]] = {}  # of each entry
        self.by_hook: dict[str, list[Entry]] = defaultdict(list)  # of each session
        commits = list(self.store.commits())
        for entry, delta in ((commit.entry, commit.delta) for commit in reversed(commits)):
            erased = [address.split(file)[0] for file in journal.files(entry)] if entry.erased else []
            self.paths[entry.id] = [*delta.after, *erased]
            for path in self.paths[entry.id]:
                sides = () if entry.erased else (delta.before[path], delta.after[path])
                self.touches[path] = self.touches.get(path, [])
                self.touches[path].append(Touch(entry, *sides))
            if entry.session and _is_by_hook(entry) and entry.decision == "accepted":
                self.by_hook[entry.session].append(entry)
        self.entries = {commit.entry.id: commit.entry for commit in commits}  # newest first
        self.undone = journal.undone_by(self.entries.values())
        laid_out = datetime.fromtimestamp((root / STORE / "config").stat().st_mtime, UTC)
        self.began = min([laid_out, *(commit.entry.moment for commit in commits[-1:])])

    def inner(self, places: Iterable[str]) -> str | None:
        """The path in a state of the first that has one. It is empty for the harness itself."""
        for full in places:
            if (attached := self.scope.attachments.state_path(full)) or is_within(full, str(self.root)):
                return attached or full[len(str(self.root)) + 1 :]
        return None


class JournalMatch:
    """One session's way through a journal. A hook makes an entry for each call; any other may hold several calls.

    A log that is not the user's own may be of another machine with the same paths. An entry must then be near in time,
    or be of a harness that the user has given and show just what the call did.
    """

    def __init__(self, found: Journal, session: str, *, is_own: bool, is_given: bool) -> None:
        self.journal, self._session, self._is_own, self._is_given = found, session, is_own, is_given
        self._reached: dict[str, int] = {}  # for each path, the last of its touches that was this session's

    def of_path(self, asked: Question, step: JudgedAct, inner: str, source: str | None = None) -> JudgedAct | None:
        """None if no entry holds it. `source` is the path from which a move came."""
        is_first, found = inner not in self._reached, self._touches(asked, inner)
        own = found.get(inner)
        if not (found and step.effect):
            return None
        was_there = step.is_loss or asked.seen or asked.act.verb == "edit"
        if own and is_first and not own.before:
            file = self.journal.scope.attachments.real_path(self.journal.root, inner)
            if was_there or (step.finding and not own.entry.session and asked.stood_before(file)):
                return None  # it came after the guard's last look
        files = {asked.in_log(path, inner): touch for path, touch in found.items()}
        if step.effect.change == "moved":
            removal = replace(asked, act=Act("delete", "", exact=True), new=None)
            if not (source and (gone := self._touches(removal, source))):
                # An undo would remove the only copy of what was moved. No later call can count on this entry either.
                self._reached |= {path: self._reached[path] + (not one.entry.session) for path, one in found.items()}
                return None
            found |= gone
        entries = list({touch.entry.id: touch.entry for touch in found.values()}.values())
        if erased := [entry for entry in entries if entry.erased]:
            note = f"The journal's entry {erased[0].id} held this change, but `evoundo gc` or `forget` has erased it."
            return replace(step, remedy=step.remedy or note)
        if step.effect.change == "created" and own and own.before and is_first:
            step = replace(step, effect=replace(step.effect, change="modified"), sides={})
        answer, is_exact = self._answer(step, found), all(entry.session for entry in entries)
        if answer.journalled and answer.journalled.undo_now and (step.finding or step.originals):
            answer = asked.with_originals(answer, self._contents(files), "" if is_exact else _AS_LAST_SEEN)
        if not step.finding:
            return answer
        kept = replace(step, remedy=answer.remedy, originals=answer.originals)
        lost = [file for entry in entries for file in entry.lost if takes_in(inner, file)]
        lacking = [path for path in asked.seen if path not in files and not is_noise(path)] * asked.deletes
        if loss := asked.without(kept, [*lacking, *(asked.in_log(file, inner) for file in lost)], "The journal"):
            return loss
        if self._ignores_a_part(asked, inner, own):
            return kept.in_doubt(
                UnknownCause.IN_JOURNAL, "The journal holds it, but for the part that the policy ignores."
            )
        if not is_exact and is_first and self._is_older(asked, own):
            return kept.in_doubt(UnknownCause.STALE, "The journal holds an older version of it than the log shows.")
        notes = {_UNSEEN: not is_exact, _IGNORED: len(files) > 1, _TIMELESS: not (asked.call.time or is_exact)}
        return replace(answer, not_checked=(*answer.not_checked, *(note for note in notes if notes[note])))

    def of_program(self, asked: Question, step: JudgedAct) -> JudgedAct | None:
        """Only a hook tells one call from the next."""
        call, start = asked.call, asked.call.time or self.journal.began
        own = (entry for session in self._sessions(call) for entry in self.journal.by_hook.get(session, ()))
        end = asked.repeated or datetime.max.replace(tzinfo=UTC)  # without times, such calls cannot be told apart
        entries = [entry for entry in own if start <= entry.moment < end and _names(entry, call)]
        if asked.act.verb == "discard" and call.time and not entries:
            outside = (
                entry for entry in self.journal.entries.values() if entry.kind == "outside" and not entry.session
            )
            entries = [entry for entry in outside if start <= entry.moment < start + _SOON][-1:]
        others = [act for act in call.acts if act.verb not in LOOKS and act != asked.act]
        named = {posixpath.basename(path) for act in others for path in (act.target, act.source)}
        found = {
            path: next(touch for touch in self.journal.touches[path] if touch.entry is entry)
            for entry in entries
            for path in self.journal.paths[entry.id]
        }
        is_its_own = any(named.isdisjoint(path.split("/")) for path in found) and not any(map(is_pattern, named))
        if not is_its_own or any(entry.lost or entry.erased for entry in entries):
            return None
        self._reached |= {path: self.journal.touches[path].index(touch) for path, touch in found.items()}
        answer = replace(self._answer(step, found), effects=tuple(one for e in entries for one in e.effects))
        if asked.act.verb == "run" and not any(act.verb == "run" for act in others):
            return replace(answer, not_checked=(*answer.not_checked, _ELSEWHERE))
        message = "The journal holds what changed in the harness then, but not what else this did."
        return answer.in_doubt(UnknownCause.IN_JOURNAL, message, asked.act.target)

    def _sessions(self, call: ToolCall) -> set[str]:
        return {self._session, call.session} - {""}

    def _touches(self, asked: Question, top: str) -> dict[str, Touch]:
        paths = [top] if asked.act.verb == "make" else self.journal.touches.beneath(before_pattern(top))
        is_all = asked.deletes and asked.act.exact
        found = (
            (path, self._touch(asked, path, is_sure=is_all or path == top)) for path in paths if takes_in(top, path)
        )
        return {path: touch for path, touch in found if touch}

    def _touch(self, asked: Question, path: str, *, is_sure: bool) -> Touch | None:
        """A hook's entry for this call, else one that shows what the call did, else the first after the call.

        That last will do only if the call `is_sure` to have changed this path.
        """
        call, reached, time, new_id = asked.call, self._reached.get(path, -1), asked.call.time, asked.new_id
        touches, start = self.journal.touches.get(path, []), max(reached, 0)
        ranks: dict[int, tuple[bool, ...]] = {}
        is_past = False  # an entry that came after the call has touched the path, so no later one holds the call
        for place, (entry, before, after) in enumerate(touches[start:], start):
            is_after, is_near = (entry.moment >= time, abs(entry.moment - time) < _LATE) if time else (False, False)
            if is_past and not is_near:
                break
            shows_it = not after if asked.deletes else (after or "")[-40:] == new_id
            is_accepted = entry.decision == "accepted"
            if is_hooks := _is_by_hook(entry) and entry.session in self._sessions(call):
                fits = place > reached and is_accepted and (is_after or is_near or not time)
                fits &= _names(entry, call) or (not call.command and (shows_it or (is_after and is_near)))
                fits &= not _is_of_repeat(entry, asked)
            else:
                fits = not is_past and (is_near or self._is_own or (self._is_given and shows_it))
                fits &= self._may_hold(entry, asked)
                fits &= (shows_it or is_sure) if is_after else shows_it and ((is_near and is_accepted) or not time)
            if fits and (before or not asked.deletes):
                ranks[place] = is_hooks, shows_it, is_after, is_accepted or entry.message.startswith("wrap: ")
            is_past |= time is not None and entry.moment >= time + _SECOND and is_accepted
        if not ranks or (not time and len(ranks) > 1 and not max(ranks.values())[0]):
            return None
        self._reached[path] = best = max(ranks, key=ranks.__getitem__)
        return touches[best]

    def _may_hold(self, entry: Entry, asked: Question) -> bool:
        """Of an entry that does not name the call's session."""
        if entry.kind == "undo" or entry.resolves or (entry.is_from_git and asked.act.program != "git"):
            return False
        is_anothers = _is_by_hook(entry) and (entry.decision != "accepted" or bool(self._sessions(asked.call)))
        return not is_anothers and not (asked.call.time and asked.call.time + _SECOND < self.journal.began)

    def _standing(self, path: str, touch: Touch) -> Entry:
        """A change that was refused or taken back stands again if a person has approved it since."""
        if touch.entry.decision == "accepted" and touch.entry.id not in self.journal.undone:
            return touch.entry
        later = self.journal.touches[path][self.journal.touches[path].index(touch) :]
        approvals = (one.entry for one in later if one.entry.resolves and one[1:] == touch[1:])
        return next((entry for entry in approvals if entry.decision == "accepted"), touch.entry)

    def _answer(self, step: JudgedAct, found: dict[str, Touch]) -> JudgedAct:
        """The step as `undo` sees it. Of an entry that holds other changes too, only this part is asked about."""
        known, sentences, undos, notes, undone_by = self.journal, [], [], list(step.not_checked), None
        paths = defaultdict(list)
        for path, touch in found.items():
            paths[self._standing(path, touch).id].append(path)
        entries = sorted((known.entries[id] for id in paths), key=lambda entry: entry.moment, reverse=True)
        for entry in entries:
            tops = [path for path in paths[entry.id] if posixpath.dirname(path) not in paths[entry.id]]
            only = () if self._is_whole(entry, found) else tuple(map(address.join, sorted(tops)))
            command = f"`{known.command} undo {shlex.join([entry.id, *(f'--only={one}' for one in only)])}`"
            forecast = known.forecast(entry.id, only)
            if entry.decision != "accepted":
                sentences += [f"The guard {entry.decision} this as {entry.id}, so it never changed the harness."]
            elif forecast.outcome == "nothing":
                later = (one.entry for one in reversed(known.touches[paths[entry.id][0]]))  # it may be undone by parts
                undone_by = next((one.id for one in later if entry.id in one.undoes), known.undone.get(entry.id))
                sentences += [f"It is {entry.id} in the journal, and {undone_by or 'a later edit'} took it back."]
            elif forecast.outcome == "impossible":
                message = f"It is {entry.id} in the journal. {forecast.message}"
                return step.in_doubt(UnknownCause.IN_JOURNAL, message) if step.finding else step
            else:
                is_blocked = forecast.outcome == "conflict"
                sentences += [_BLOCKED.format(command) if is_blocked else f"{command} takes it back."]
                undos += [UndoNow(forecast.conflicts, forecast.stranded, forecast.not_checked)]
                notes += [f"Whether the undo meets a conflict. {forecast.message}"] * (forecast.outcome == "unknown")
        is_applied = any(entry.decision == "accepted" for entry in entries)
        fate = Journalled(
            str(known.root), UndoNow.of(undos) if undos else None, is_applied, None if undos else undone_by
        )
        return replace(step.recovered(" ".join(sentences)), not_checked=tuple(notes), journalled=fate)

    def _is_whole(self, entry: Entry, found: Collection[str]) -> bool:
        folders = {folder for path in found for folder in parents(path)}
        return all(path in found or path in folders for path in self.journal.paths[entry.id])

    def _ignores_a_part(self, asked: Question, inner: str, touch: Touch | None) -> bool:
        """Tables of a database whose rows went, or files that the policy names in a folder that went."""
        patterns = [one.lstrip("/") for one in self.journal.scope.settings.ignore]
        if asked.act.verb == "discard" and touch and is_dataset(touch.before):
            return any(one.startswith(f"{inner}#") for one in patterns)
        return asked.deletes and any("#" not in one and takes_in(inner, one) for one in patterns)

    def _content(self, touch: Touch) -> bytes | None:
        """Of a database that stayed, the store has only the rows that changed."""
        is_whole = touch.before and (touch.before[0] == "f" or not touch.after)
        inode = inode_of(touch.before, self.journal.store.objects) if touch.before and is_whole else None
        return inode.content.read() if isinstance(inode, Readable) else None

    def _contents(self, files: dict[str, Touch]) -> Iterator[tuple[str, bytes]]:
        return ((path, content) for path, touch in files.items() if (content := self._content(touch)) is not None)

    def _is_older(self, asked: Question, touch: Touch | None) -> bool:
        if not (touch and (version := asked.seen.get(asked.path))):
            return False
        return (self._content(touch) or b"").decode(errors="replace").splitlines() != version.text.splitlines()


def _is_by_hook(entry: Entry) -> bool:
    """A hook starts its message with the agent's name."""
    return bool(entry.actor) and entry.message.startswith(f"{entry.actor} ") and not entry.resolves


def _is_of_repeat(entry: Entry, asked: Question) -> bool:
    """Whether it came only after the session had run the same command again."""
    time, again = asked.call.time, asked.repeated
    if not (asked.call.command and time and again and again > time):
        return False
    return entry.moment >= again + _SECOND * (again.microsecond == 0)


def _names(entry: Entry, call: ToolCall) -> bool:
    """Whether its message has the call's command, but for what the guard has cut off, or else the call's tool."""
    command, message = " ".join(call.command.split()), entry.message
    if not command:
        return message.replace(":", " ").split()[1:2] == call.title.split()[:1]
    return message.endswith(f" {command}") or (message[-1:] == "…" and message[40:-1] in command)
