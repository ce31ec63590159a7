"""Turns an agent's calls into records. A change is verified only where the log holds all that it replaced."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from evoundo.audit.readers.foreign.calls import Act, ToolCall
from evoundo.audit.readers.foreign.fields import encoded
from evoundo.audit.readers.foreign.knowledge import Knowledge, nearest, with_hunks
from evoundo.audit.record import Record
from evoundo.model import address
from evoundo.model.change import Effect
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal, parse_files
from evoundo.model.scope import is_noise
from evoundo.model.verdict import Finding
from evoundo.resources.inodes import state_of

_GUARD = "Run the agent under `evoundo wrap` or a hook, which keeps what each change replaces."
_RESTORE = "Restore it from a backup or from version control, if either has it. `evoundo wrap` keeps originals."
_PATHLESS = {
    "remote": ("network", "It writes to another machine, which no undo here can reach.", "Take it back there."),
    "discard": ("not-restored", "It throws away whatever was not saved elsewhere.", _RESTORE),
    "run": ("missing-evidence", "The log does not show what this changed.", _GUARD),
}
_DOUBTS = {
    "failed": "The call failed, so it may have done only a part of this, or nothing.",
    "unlogged": "The log has no result for this call, so it may not have run.",
}
_ONLY_THESE = "The rest of the harness, of which the log shows only these files, and their modes."
_MAX_LISTING = 100_000  # characters of output


@dataclass(frozen=True, slots=True)
class _Step:
    """`sides` maps each path to its text before and after, where both are known; `finding` says why they are not."""

    effect: Effect | None
    finding: Finding
    sides: Mapping[str, tuple[str | None, str | None]] | None = None


class Session:
    """Addresses are relative to `root`, the folder where the agent started."""

    def __init__(self, root: str = "") -> None:
        self.root = _normal(root) if root else ""
        self.known = Knowledge()

    def path(self, given: str, folder: str = "") -> str:
        given = _slashed(given)
        return _normal(given if given[:1] in "~$" else posixpath.join(self.root, _slashed(folder), given))

    def records(self, call: ToolCall) -> Iterator[Record]:
        """One, or none for a call that changed nothing."""
        if call.ending == "refused" or (call.ending == "failed" and call.is_atomic):
            return
        steps = [step for act in call.acts if (step := self._step(act, call))]
        # A script may succeed though one of its commands did not, and a terminal gives no exit status.
        if steps and (call.ending != "done" or not call.is_atomic or "File exists" in call.output):
            self.known.doubt()
        if call.ending == "done":
            self._learn(call)
        else:
            steps = [_Step(step.effect, _gap(step.finding.address, _DOUBTS[call.ending])) for step in steps]
        if not steps:
            return
        if all(step.sides for step in steps):
            sides: dict[str, tuple[str | None, str | None]] = {}
            for path, (old, new) in (item for step in steps for item in (step.sides or {}).items()):
                sides[path] = (sides[path][0] if path in sides else old, new)
            if any(old != new for old, new in sides.values()):
                yield self._verified(call, sides)
            return
        findings = sorted({s.finding: None for s in steps if not s.sides}, key=lambda f: f.kind == "missing-evidence")
        yield Record.static(
            call.id,
            call.origin,
            findings,
            recoverability="unknown" if findings[0].kind == "missing-evidence" else "irreversible",
            message=call.title,
            effects=dict.fromkeys(step.effect for step in steps if step.effect),
            diff=call.shown,
        )

    def _verified(self, call: ToolCall, sides: Mapping[str, tuple[str | None, str | None]]) -> Record:
        try:
            before, after = (
                parse_files(
                    {self._inside(p): encoded(text) for p, two in sides.items() if (text := two[at]) is not None}
                )
                for at in (0, 1)
            )
        except InputError as error:
            return Record.bad(call.id, call.origin, error.message, message=call.title)
        states = state_of(before), state_of(after)
        return Record(call.id, call.origin, Proposal(message=call.title), *states, not_checked=(_ONLY_THESE,))

    def _step(self, act: Act, call: ToolCall) -> _Step | None:
        if act.verb in _PATHLESS:
            self.known.doubt()
            kind, message, hint = _PATHLESS[act.verb]
            return _Step(None, Finding(kind, act.target, message, hint=hint, evidence="static"))
        path = self.path(act.target, call.folder)
        if act.verb in ("read", "list") or is_noise(path):
            return None
        if act.verb in ("copy", "move"):
            return self._transfer(act, self.path(act.source, call.folder), path)
        if act.verb == "make":
            return self._make(path)
        return self._edit(act, path) if act.verb == "edit" else self._replace(act, path)

    def _make(self, path: str) -> _Step:
        place = self._address(path)
        effect = Effect(place, "modified" if path in self.known.present else "created")
        self.known.present.add(path)
        self.known.absent.discard(path)
        return _Step(effect, _gap(place, "The log does not show whether it was there before."))

    def _edit(self, act: Act, path: str) -> _Step:
        old, place = self.known.contents.get(path), self._address(path)
        new = with_hunks(old, act.hunks) if act.exact else None
        effect = Effect(place, "created" if self.known.is_absent(path) and not act.hunks else "modified")
        self.known.written(path, new)
        held = "only the lines that changed, not the whole file" if act.hunks else "nothing of how it stood before"
        return _Step(effect, _gap(place, f"The log holds {held}."), None if new is None else {path: (old, new)})

    def _replace(self, act: Act, path: str) -> _Step:
        """A creation, a deletion, or new content for a whole file."""
        known, place = self.known, self._address(path)
        old = known.contents.get(path) if act.old is None else act.old
        is_new = act.verb == "create" or (act.verb == "write" and known.is_absent(path))
        is_exact = act.exact and (is_new or old is not None) and (act.new is not None or act.verb == "delete")
        seems_new = is_new or (act.verb == "write" and path not in known.present)
        if is_new:
            finding = _gap(place, "It is new, but the log does not hold what was left there.")
        elif seems_new:
            finding = _gap(place, "The log does not show whether this replaced a file. If it did, that file is lost.")
        else:
            finding = self._loss(path, "deleted" if act.verb == "delete" else "overwritten")
        known.lose_copies_at(path)
        if act.verb == "delete":
            known.removed(path)
        else:
            known.written(path, act.new if act.exact else None)
            if act.verb != "overwrite" or act.exact:
                known.made.add(path)
            if act.verb == "create" and not act.exact:  # a new folder is empty
                known.absent.add(path)
        effect = Effect(place, "deleted" if act.verb == "delete" else "created" if seems_new else "modified")
        return _Step(effect, finding, {path: (None if is_new else old, act.new)} if is_exact else None)

    def _loss(self, path: str, fate: str) -> Finding:
        known, place = self.known, self._address(path)
        if (saved := nearest(path, known.copies)) is not None:
            known.last_copies.add(known.copies[saved])
            copy = self._address(known.copies[saved])
            return _gap(place, f"It was {fate} after a copy was saved as {copy}, which the log does not hold.")
        if nearest(path, known.made) is not None and not known.holds_last_copy(path):
            return _gap(place, f"It was {fate}. An earlier call wrote it, but it may have changed since.")
        return Finding(
            "not-restored", place, f"It was {fate} with no saved original.", hint=_RESTORE, evidence="static"
        )

    def _transfer(self, act: Act, source: str, path: str) -> _Step:
        known = self.known
        if not act.exact and path in known.present - known.files and "." not in posixpath.basename(path):
            path = posixpath.join(path, posixpath.basename(source))  # by all signs a folder
        content = known.contents.get(source) if act.exact else None
        is_last = nearest(source, known.made) is None or known.holds_last_copy(source)
        step = self._replace(Act("write", path, new=content, exact=act.exact), path)
        if act.verb == "copy":
            known.copies[source] = path
            return step
        known.removed(source)
        if is_last:
            known.last_copies.add(path)
        effect = Effect(self._address(path), "moved", self._address(source))
        return _Step(effect, step.finding, step.sides and {source: (content, None), **step.sides})

    def _learn(self, call: ToolCall) -> None:
        """Which files exist, from a call that only read them and met no missing one."""
        looks = all(act.verb in ("read", "list", "run") for act in call.acts)
        if not looks or "||" in call.shown or "No such file" in call.output:
            return
        for act in call.acts:
            if act.verb == "read":
                self.known.present.add(path := self.path(act.target, call.folder))
                self.known.files.add(path)
            elif act.verb == "list":
                folder = self.path(act.target, call.folder)
                names = call.output[:_MAX_LISTING].split()
                self.known.present.update([folder], (_normal(posixpath.join(folder, name)) for name in names))

    def _address(self, path: str) -> str:
        return address.join(path.removeprefix(f"{self.root.rstrip('/')}/") if self.root else path)

    def _inside(self, path: str) -> str:
        """A state has no place for a path outside the root, so that one is given from the top of its disk."""
        return re.sub(r"^(/|\.\./)+", "", address.split(self._address(path))[0])


def _gap(place: str, message: str) -> Finding:
    return Finding("missing-evidence", place, message, hint=_GUARD, evidence="static")


def _slashed(path: str) -> str:
    return "/" + path.replace("\\", "/") if re.match(r"[A-Za-z]:[\\/]", path) else path


def _normal(path: str) -> str:
    return posixpath.normpath(_slashed(path))
