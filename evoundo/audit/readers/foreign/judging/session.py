"""Goes through an agent's calls in their order, and gives a record for each that changed something, or may have."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from evoundo.audit.readers.foreign.calls import LOOKS, Act, FolderListing, Pause, ToolCall, Transcript, UnknownCause
from evoundo.audit.readers.foreign.code.interpreters import has_stopped, script_file_acts
from evoundo.audit.readers.foreign.judging.git_output import with_git_output
from evoundo.audit.readers.foreign.judging.history.consult import History
from evoundo.audit.readers.foreign.judging.knowledge import Knowledge, SeenFile
from evoundo.audit.readers.foreign.judging.records import call_record
from evoundo.audit.readers.foreign.judging.steps import JudgedAct, Steps
from evoundo.audit.readers.foreign.places import Places, is_pattern
from evoundo.audit.readers.foreign.shell.call import with_output
from evoundo.audit.readers.foreign.shell.output import with_sightings
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record
from evoundo.model.secrets import secrets_in

_AGENTS_FOLDERS = (".claude", ".codex", ".hermes", ".openclaw")
_NUMBERED = re.compile(r"(?m)^ *\d+[→\t|](.{0,80})")
_PRINTS_A_PART = re.compile(r"(cd \S+ && )?(head|tail|sed -n '?\d+,\d+p'?)( -n)?( [-+]?\d+)? [^\s;&|<>-][^\s;&|<>]*")


def reading(transcripts: Callable[[Log], Iterable[Transcript]]) -> Callable[[Log], Iterator[Record]]:
    """The `read` of a reader that translates its log into transcripts."""
    return lambda log: (record for one in transcripts(log) for record in _with_secrets(_at_home(one, log), log))


def records_of(transcript: Transcript, log: Log | None = None) -> Iterator[Record]:
    """With the log, a journal or a repository that is at hand is consulted too."""
    session = Session(replace(transcript, events=list(with_git_output(transcript.events))), log)
    return filter(None, map(session.record_of, session.transcript.events))


class Session:
    def __init__(self, transcript: Transcript, log: Log | None) -> None:
        self.transcript = transcript
        self._places = Places(transcript.root, transcript.home)
        self._known = Knowledge()
        self._judge = History(transcript, log, self._places, self._known) if log else Steps(self._places, self._known)
        self._project = str(log.at_hand.folder) if log and log.at_hand.is_named else ""

    def record_of(self, event: ToolCall | Pause | Record) -> Record | None:
        """Events must come in their order. None for one that changed nothing."""
        if isinstance(event, ToolCall):
            steps = [step for step in self._steps_of(event) if step and not step.changes_nothing]
            return call_record(event, steps, self.transcript, self._places, self._project) if steps else None
        self._known.doubt_contents()
        if isinstance(event, Pause):
            self._known.heard(event.text)
            return None
        self._known.doubt_listings()
        return event

    def _steps_of(self, call: ToolCall) -> Iterator[JudgedAct | None]:
        if call.ending == "refused":
            return
        if any(act.verb == "list" for act in call.acts):  # also one that is filtered, and so is no listing
            self._known.heard(call.output)
        self._known.uncommitted.see_status(call, self._places)
        call = with_output(call)
        if call.command:
            call = with_sightings(call)
        for act in self._with_scripts(call):
            if act.verb in LOOKS:
                self._look(act, call)
            elif (call.ending == "done" or act.is_done) and not (act.is_in_code and has_stopped(call.output)):
                yield self._judge.take(act, call)
            elif call.ending == "unlogged" or not call.is_atomic or act.is_in_code:
                yield self._perhaps_done(act, call)

    def _with_scripts(self, call: ToolCall) -> Iterator[Act]:
        """A script whose text is known by the time it runs gives the acts of that text."""
        for act in call.acts:
            folder = self._places.path(act.folder, call.folder)
            script = act.verb == "run" and act.source and self._known.current(self._places.path(act.source, folder))
            yield from script_file_acts(act, script.text) if script else [act]

    def _perhaps_done(self, act: Act, call: ToolCall) -> JudgedAct | None:
        step = self._judge.take(replace(act, exact=False, names=None), call)
        if not step or step.journalled or act.verb == "run":  # what a program does is not known, however it ends
            return step
        if call.ending == "unlogged":
            return step.in_doubt(UnknownCause.NO_RESULT, "The log has no result for this call, so it may not have run.")
        return step.in_doubt(
            UnknownCause.HALFWAY, "The call failed, so it may have done only a part of this, or nothing."
        )

    def _look(self, act: Act, call: ToolCall) -> None:
        known, path = self._known, self._places.path(act.target, call.folder)
        if is_pattern(path) or (call.ending != "done" and act.verb != "missing"):
            return
        match act.verb:
            case "missing" if call.command or not re.match("/[a-z]/", act.target):  # Windows knows no Git Bash path
                known.saw_nothing(path)
            case "tracked":
                known.in_git[path] = True
            case "untracked":
                known.in_git[path] = False
            case "saved":
                known.copied(path, self._places.path(act.source, call.folder))
            case "read" if act.old is None or "\ufffd" in act.old:  # a tool shows that for bytes that are no text
                known.saw_file(path)
                known.saw_lines(path, _lines_shown(call))
            case "read" if act.old is not None:
                known.saw_file(path, SeenFile(act.old, call.origin, act.exact))
            case "list":
                for name in (".", *(act.names or ())):
                    known.saw(posixpath.normpath(posixpath.join(path, name)))
                if listing := act.listing or (act.names is not None and FolderListing("\n".join(act.names))):
                    known.saw_listing(path, listing)


def _lines_shown(call: ToolCall) -> list[str]:
    """Those of an output that are surely lines of the one file that the call read, and not the tool's own words."""
    if call.is_cut or len({act.target for act in call.acts}) > 1:
        return []
    if call.command:
        return call.output.splitlines() if _PRINTS_A_PART.fullmatch(call.command.strip()) else []
    lines = call.output.splitlines()
    return _NUMBERED.findall(call.output) or (lines[:1] if lines[2:] else [])


def _with_secrets(transcript: Transcript, log: Log) -> Iterator[Record]:
    """A password that one call, its output or the user names as such may stand bare in any other call."""
    events = list(transcript.events)
    calls = [event for event in events if isinstance(event, ToolCall)]
    said = [*(call.output for call in calls), *(event.text for event in events if isinstance(event, Pause))]
    secrets = secrets_in([call.shown for call in calls], said)
    return (replace(record, secrets=secrets) for record in records_of(replace(transcript, events=events), log))


def _at_home(transcript: Transcript, log: Log) -> Transcript:
    """A log that lies where its agent keeps it, in this user's home, means that home by `~`."""
    home = Path(os.path.expanduser("~"))
    is_own = any(log.path.resolve().is_relative_to((home / folder).resolve()) for folder in _AGENTS_FOLDERS)
    is_here = is_own and Path(transcript.root).is_relative_to(home)
    return replace(transcript, home=str(home)) if is_here and not transcript.home else transcript
