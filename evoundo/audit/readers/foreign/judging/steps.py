"""Judges one act by what its session knows, and notes what the act leaves."""

from __future__ import annotations

import posixpath
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from evoundo.audit.readers.foreign.calls import PATHLESS, Act, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.fields import encoded
from evoundo.audit.readers.foreign.judging.hunks import edited, excerpt
from evoundo.audit.readers.foreign.judging.knowledge import Knowledge, SeenFile
from evoundo.audit.readers.foreign.places import AGENTS_HOME, Places, is_pattern, nearest
from evoundo.audit.record import Journalled, Original
from evoundo.model.change import Effect
from evoundo.model.scope import is_noise
from evoundo.model.verdict import Finding

_GUARD = "Run the agent under `evoundo wrap` or a hook, which keeps what each change replaces."
_RESTORE = "Restore it from a backup or from version control, if either has it."
_REBUILD = "Run the build, the install or the program that made it."
_LINE_ENDS = "Line ends and the last newline, which the log does not show."
_REST_OF_FILE = "The rest of {}, which was not seen: the undo was verified on the logged lines alone."
_WRITES_NO_FILE = (UnknownCause.REQUEST, UnknownCause.BROWSER)


@dataclass(frozen=True, slots=True)
class JudgedAct:
    """One act, judged. Without a finding it is recoverable: by `sides`, which are verified, or else by its `remedy`."""

    effect: Effect | None = None
    sides: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)  # each path's text before, after
    is_excerpt: bool = False  # the sides are only the lines that changed
    finding: Finding | None = None
    cause: str = ""  # of missing evidence
    remedy: str = ""
    not_checked: tuple[str, ...] = ()
    originals: Mapping[str, Original] = field(default_factory=dict)
    is_rebuildable: bool = False
    journalled: Journalled | None = None
    effects: tuple[Effect, ...] = ()  # of a program, where the journal shows them

    @property
    def is_loss(self) -> bool:
        return self.finding is not None and not self.cause

    @property
    def changes_nothing(self) -> bool:
        return bool(self.sides) and not self.is_excerpt and all(old == new for old, new in self.sides.values())

    @property
    def all_effects(self) -> tuple[Effect | None, ...]:
        return self.effect, *self.effects

    def recovered(self, remedy: str) -> JudgedAct:
        return replace(self, finding=None, cause="", is_rebuildable=False, remedy=remedy)

    def in_doubt(self, cause: str, message: str, place: str = "") -> JudgedAct:
        place = place or (self.effect.address if self.effect else self.finding.address if self.finding else "")
        finding = Finding("missing-evidence", place, message, hint=_GUARD, evidence="static")
        return replace(self, finding=finding, cause=cause, sides={})

    def lost(self, kind: str, place: str, message: str, hint: str) -> JudgedAct:
        return replace(self, finding=Finding(kind, place, message, hint=hint, evidence="static"))


class Steps:
    def __init__(self, places: Places, known: Knowledge) -> None:
        self._places, self._known = places, known

    def take(self, act: Act, call: ToolCall) -> JudgedAct | None:
        """None for an act that changes nothing."""
        if act.verb in PATHLESS:
            return self._pathless(act, call)
        path = self._places.path(act.target, call.folder)
        if is_noise(path):
            return None
        match act.verb:
            case "copy" | "move":
                return self._transfer(act, self._places.path(act.source, call.folder), path, call.origin)
            case "make":
                return self._make(act, path)
            case "delete":
                return self._delete(act, path, call.origin)
            case "edit" if act.is_of_mode:
                return self._change_mode(path)
            case "edit" | "append":
                return self._edit(act, path, call.origin)
        return self._write(act, path, call.origin)

    def _pathless(self, act: Act, call: ToolCall) -> JudgedAct:
        known = self._known
        if act.verb == "remote":
            message = act.note or "It writes to another machine, which no undo here can reach."
            return JudgedAct().lost("network", act.target, message, "Take it back there.")
        if act.verb == "run":
            if act.note not in _WRITES_NO_FILE:
                known.doubt_contents()
                known.heard(f"{call.folder}\n{call.shown}\n{call.output}")
            return JudgedAct().in_doubt(
                act.note or UnknownCause.PROGRAM, "The log does not show what this changed.", act.target
            )
        if not act.exact:  # it may swap any file, as `git switch` does
            known.doubt_contents()
            known.doubt_listings()
        if act.verb == "reversible":
            return JudgedAct(remedy=act.note)
        return JudgedAct().lost("not-restored", act.target, act.note or "It throws away what was not saved.", _RESTORE)

    def _make(self, act: Act, path: str) -> JudgedAct | None:
        known, place = self._known, self._places.address(path)
        kind = known.present.get(path)
        if known.current(path) or (kind and act.program == "mkdir") or (kind == "file" and act.program != "touch"):
            return None
        is_new = known.is_absent(path)
        if act.program == "mkdir" and act.exact:
            known.made_folder(path, is_empty=is_new)
        else:
            self._note_write(act, path, None)
        step = JudgedAct(Effect(place, "created"), remedy=_removal(act, place))
        if is_new or (act.program == "touch" and not kind):
            known.made[path] = is_new
        if is_new:
            return step
        unsure = f"Whether {place} was there before. If it was, it stayed as it was."
        return replace(step, remedy=f"{step.remedy[:-1]}, if it is new.", not_checked=(unsure,))

    def _change_mode(self, path: str) -> JudgedAct:
        known, place = self._known, self._places.address(path)
        step, made = JudgedAct(Effect(place, "modified")), nearest(path, known.made)
        if made is None or known.holds_last_copy(path):
            return step.in_doubt(UnknownCause.NO_CONTENT, "The log does not show its mode or its owner before.")
        unsure = () if known.made[made] else (f"Whether {place} stood before the session wrote it, with another mode.",)
        remedy = f"The session made {place}, so it has no earlier mode to go back to."
        return replace(step, remedy=remedy, not_checked=unsure)

    def _edit(self, act: Act, path: str, origin: str) -> JudgedAct:
        known, place = self._known, self._places.address(path)
        if act.verb == "append" and known.is_absent(path):
            return self._write(replace(act, verb="write"), path, origin)
        step, old = JudgedAct(Effect(place, "modified")), known.versions.get(path)
        new = edited(old.text, act) if old else None
        self._note_write(act, path, replace(old, text=new, origin=origin) if old and new is not None else None)
        if old and old.is_current and new is not None:
            return replace(step, sides={path: (old.text, new)}, not_checked=_unless_exact(old))
        if lines := excerpt(act):
            return replace(step, sides={path: lines}, is_excerpt=True, not_checked=(_REST_OF_FILE.format(place),))
        if old and old.is_current:
            return self._with_original(step, old)
        held = "what it added" if act.verb == "append" else "enough of the lines to put them back"
        return step.in_doubt(UnknownCause.NO_CONTENT, f"The log does not hold {held}.")

    def _write(self, act: Act, path: str, origin: str) -> JudgedAct:
        """A creation, or new content for a whole file."""
        known, place = self._known, self._places.address(path)
        old = known.versions.get(path) if act.old is None else SeenFile(act.old, origin)
        new = act.new if act.exact else None
        if act.rewrite and old and old.is_current:
            new = edited(old.text, act)
        is_new = act.verb == "create" or (act.verb == "write" and known.is_absent(path))
        is_unseen = act.verb == "write" and not (old or path in known.present or known.in_git.get(path))
        step = JudgedAct(Effect(place, "created" if is_new or is_unseen else "modified"))
        unsure = self._likely_new(path) if is_unseen and not is_new else ()
        if is_new or unsure:
            sides = {} if new is None else {path: (None, new)}
            step = replace(step, sides=sides, remedy=_removal(act, place), not_checked=unsure)
        elif is_unseen:
            message = "The log does not show whether this replaced a file. If it did, that file is lost."
            step = step.in_doubt(UnknownCause.MAYBE_NEW, message)
        elif old and old.is_current:
            step = self._with_original(replace(step, sides={} if new is None else {path: (old.text, new)}), old)
        else:
            step = self._loss(step, path, "overwritten")
        known.lose_copies_at(path)
        if act.names == () and act.exact:
            known.made_folder(path, is_empty=True)
        else:
            self._note_write(act, path, None if new is None else SeenFile(new, origin))
        if is_new or is_unseen:
            known.made[path] = is_new
        return step

    def _likely_new(self, path: str) -> tuple[str, ...]:
        """What is not checked if an unseen file is taken as new. In an agent's home, files long go uncommitted."""
        place = self._places.address(path)
        if self._places.is_temporary(path):
            return (f"Whether a temporary file stood at {place}. The log shows none.",)
        if self._known.is_new_to_git(path) and not (AGENTS_HOME.search(path) or "/clawd/" in path):
            return (f"Whether an uncommitted file stood at {place}. The next commit is the first to have it.",)
        return ()

    def _delete(self, act: Act, path: str, origin: str) -> JudgedAct:
        known = self._known
        old = known.current(path) if act.old is None else SeenFile(act.old, origin)
        step = JudgedAct(Effect(self._places.address(path), "deleted"))
        if old:
            step = replace(step, sides={path: (old.text, None)}, is_rebuildable=self._places.is_temporary(path))
            step = self._with_original(step, old)
        else:
            step = self._loss(step, path, "deleted")
        known.lose_copies_at(path)
        self._note_removal(act, path)
        return step

    def _transfer(self, act: Act, source: str, path: str, origin: str) -> JudgedAct:
        known, kind = self._known, self._known.present.get(path)
        if act.words and (kind == "folder" or (kind == "either" and "." not in posixpath.basename(path))):
            path = posixpath.join(path, posixpath.basename(source))
        version = known.versions.get(source)
        if not act.exact or not (known.present.get(path) == "file" or known.is_absent(path) or not act.words):
            version = None  # it may have gone into a folder of that name
        content = version.text if version and version.is_current else None
        is_last = nearest(source, known.made) is None or known.holds_last_copy(source)
        step = self._write(Act("write", path, new=content, exact=act.exact), path, origin)
        if version:
            known.wrote(path, version)
        if act.verb == "copy":
            known.copied(source, path)
            return step
        self._note_removal(act, source)
        if is_last:
            known.last_copies[path] = None
        here, there = map(self._places.address, (path, source))
        sides = step.sides and {source: (content, None), **step.sides}
        replaced = f" The log holds the {here} that it replaced." * bool(step.originals)
        remedy = "" if step.finding else f"Move {here} back to {there}.{replaced}"
        return replace(step, effect=Effect(here, "moved", there), sides=sides, remedy=remedy)

    def _note_write(self, act: Act, path: str, version: SeenFile | None) -> None:
        if act.exact and not is_pattern(path):
            self._known.wrote(path, version)
        else:
            self._known.perhaps_wrote(path)

    def _note_removal(self, act: Act, path: str) -> None:
        if act.exact and not is_pattern(path):
            self._known.removed(path)
        else:
            self._known.perhaps_removed(path)

    def _with_original(self, step: JudgedAct, old: SeenFile) -> JudgedAct:
        assert step.effect
        originals = {step.effect.address: _original(old)}
        return replace(step, originals=originals, not_checked=_unless_exact(old), remedy="The log holds the original.")

    def _loss(self, step: JudgedAct, path: str, fate: str) -> JudgedAct:
        """Of a path whose content just before is not in the log."""
        known, address = self._known, self._places.address
        held = {address(file): _original(known.versions[file]) for file in known.versions.beneath(path)}
        step = replace(step, originals=held)
        if saved := known.copy_of(path):
            known.last_copies[saved], copy = None, address(saved)
            step = replace(step, remedy=f"Restore it from {copy}, if that is still there.")
            return step.in_doubt(UnknownCause.COPIED, f"It was {fate} after a copy was saved as {copy}.")
        if old := known.versions.get(path):
            return step.in_doubt(
                UnknownCause.STALE, f"It was {fate}. The log holds it as of {old.origin}, and no later."
            )
        if known.was_in_git(path):
            step = replace(step, remedy=f"`git log -- {shlex.quote(address(path))}` lists the versions that git holds.")
            return step.in_doubt(UnknownCause.IN_GIT, f"It was {fate}. Git tracked it, but may lack its last edits.")
        is_work = known.holds_last_copy(path)
        if (top := nearest(path, known.made)) is not None and not is_work:
            made = "made" if known.made[top] else "may have made"
            return step.in_doubt(UnknownCause.OWN_FILE, f"It was {fate}. The session {made} it.")
        is_built = self._places.is_built(path)
        step = replace(step, is_rebuildable=not is_work and (is_built or self._places.is_temporary(path)))
        hint = _REBUILD if step.is_rebuildable and is_built else _RESTORE
        return step.lost("not-restored", address(path), f"It was {fate} with no saved original.", hint)


def _removal(act: Act, place: str) -> str:
    """A later call may have put into a folder what exists nowhere else."""
    return f"Remove the folder {place} once it is empty." if act.names == () else f"Remove {place}."


def _original(version: SeenFile) -> Original:
    doubts = [
        f"It is as of {version.origin}, and may have changed after that." * (not version.is_current),
        "The log does not show its line ends or its last newline." * (not version.is_exact),
    ]
    return Original(encoded(version.text), " ".join(filter(None, doubts)))


def _unless_exact(version: SeenFile) -> tuple[str, ...]:
    return () if version.is_exact else (_LINE_ENDS,)
