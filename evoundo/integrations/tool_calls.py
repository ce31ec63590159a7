"""Guards an agent whose own tools write to the live harness: judge a call beforehand if it can be, else afterwards."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from evoundo import planner
from evoundo.git.repository import read
from evoundo.guard import journal
from evoundo.guard.commit import commit_or_record
from evoundo.guard.from_git import notice, take_back_in_git
from evoundo.guard.harness import OpenHarness, open_live, policy_source
from evoundo.guard.left_behind import left_behind, tell_owner
from evoundo.guard.project_work import guarded_places, project_notice, project_paths
from evoundo.guard.propose import judge, unrecorded
from evoundo.guard.selection import Selection
from evoundo.guard.sorting import sort_parts
from evoundo.guard.take_back import take_back
from evoundo.guard.undo import undo
from evoundo.guard.undo_trial import WayOn
from evoundo.integrations import baseline
from evoundo.integrations.baseline import Baseline
from evoundo.integrations.calls import OpenCall, open_calls
from evoundo.integrations.nested_files import NestedFiles
from evoundo.integrations.ownership import content_id, one_for_each_store, owner
from evoundo.integrations.stamping import baseline_of
from evoundo.live import Scan, lock
from evoundo.live.attribution import attribute
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.entry import Entry
from evoundo.model.errors import EvoUndoError
from evoundo.model.policy import POLICY_FILE, parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import Link, State, parents
from evoundo.model.text import decode, listed, shorten
from evoundo.model.verdict import STRANDING, Finding, Verdict
from evoundo.sandbox.layout import allowed_path
from evoundo.verify import Verification, said_in_advance

# Whether new content in place of the old, in the file with this full path, switches the integration off.
SwitchesOff = Callable[[str, bytes | None, bytes | None], bool]

_SETTINGS_SUFFIXES = (".json", ".toml", ".yaml")
_NAMED = 10


class _Edits(NamedTuple):
    """Some of what one outside entry changed."""

    entry: Entry
    change: Change


class ToolCallGuard:
    """One step of one call. Once that has begun, the policy is the one that it found, whatever it did to it."""

    def __init__(self, root: str, call: OpenCall, switches_off: SwitchesOff, holder: str = "") -> None:
        self._root, self._call, self._switches_off, self._holder = root, call, switches_off, holder
        live = open_live(Path(root), holder)
        live.rows, live.command = "cheap", call.command
        self._policy = self._policy_text() if call.policy is None else call.policy
        policy = parse_policy(self._policy)
        # No call writes through an allowance, so a folder of those that is gone is no reason to stop.
        allowed = tuple(one for one in policy.sandbox.allow_writes if os.path.exists(allowed_path(root, one)))
        policy = replace(policy, sandbox=replace(policy.sandbox, allow_writes=allowed))
        self._harness = OpenHarness(Path(root), live, policy=policy)
        # A call that removes a setting must still answer for what it did to that setting's script.
        self._follows_more = bool(call.ignore) and tuple(call.ignore) != self._harness.policy.harness.ignore
        if self._follows_more:
            policy = replace(policy, harness=replace(policy.harness, ignore=tuple(call.ignore)))
            self._harness = OpenHarness(Path(root), live, policy=policy)
        self._evoundo = f"evoundo -C {shlex.quote(root)}"
        self.notices: list[str] = []  # what `judge_after` has to say of the parts that it accepted

    def look(self) -> Baseline:
        """Journals what has changed, without judging it."""
        return self._saved_baseline(self._harness.look())

    def from_git_since(self, id: str | None) -> list[str]:
        """What a person must be told of what git has brought."""
        entries = (entry for entry in reversed(journal.since(self._harness.store, id)) if entry.is_from_git)
        return [text for entry in entries if not entry.erased for text in self._git_notices(entry)]

    def tracks(self, path: str) -> bool:
        return self._harness.scope.tracked(path)

    def is_guarded(self, path: str) -> bool:
        return self._harness.scope.guarded(path)

    def judge_before(self, files: Mapping[str, bytes | None], *, asks: bool = False) -> tuple[OpenCall, Verdict | None]:
        """The call with these edits, and the verdict on them unless the guard passes them all by.

        A refusal is journalled, so that a person can overrule it. For an agent that `asks` its user, a hold is not.
        """
        scope = self._harness.scope
        files = {p: new for p, new in files.items() if scope.tracked(p) or scope.guarded(p)}
        self._saved_baseline(scan := self._harness.look())
        if not files:
            return self._call._replace(edits={}), None
        proposal = replace(self._proposal(scan), after=files)
        verification = self._with_switches(judge(self._harness, scan, proposal))
        decision, change = verification.verdict.decision, verification.change
        if decision == "rejected" or (decision == "held" and not asks):
            return self._call, commit_or_record(self._harness, scan, proposal, [verification])[0]
        verdict = unrecorded(self._harness, scan, verification)
        return self._call._replace(edits=_content_ids(change), verdict=verdict.to_json()), verdict

    def judge_after(self, *, started: float = 0, failed: bool = False) -> list[str]:
        """Journals what the call changed as its mutation, and takes back the parts that would be rejected or held.

        Returns what the agent and its user must be told. The tool `started` to run no earlier than that time.
        """
        call, store = self._call, self._harness.store
        with lock.holding(store.folder / "hook", self._holder, "is judging another call"):
            scan = self._harness.look()
            # From the journal, not the scan: `watch` or the start of another call may have seen the change first.
            fresh = journal.since(store, call.entry) if call.began else [*filter(None, [scan.outside, scan.from_git])]
            undone = journal.undone_by(fresh)
            standing = [e for e in reversed(fresh) if e.decision == "accepted" and not (e.id in undone or e.erased)]
            reports = [*self._gone_away(scan)]
            try:
                for report in self._examine(scan, standing, started, failed):
                    reports += [report]  # what was taken back before an error must still be told
                if reports or self._follows_more:  # settings that are back may name other scripts
                    self._anew().look()
                else:
                    self._saved_baseline(self._harness.look() if standing else scan)
            except (EvoUndoError, OSError) as error:
                reports += [
                    f"EvoUndo could not check or take back what this call changed. Stop, and tell the user: {error}"
                ]
        return [*map(self._harness.secrets(scan.state).mask, reports)] if reports else []

    def _gone_away(self, scan: Scan) -> Iterator[str]:
        """An attachment that is moved makes no entry, since it may only be unmounted."""
        known = baseline.load(self._root)
        for real, top in known.attached.items() if known else ():
            if known and top in scan.away and known.stamps.get(real) is not None:
                yield f"{_shown(real)} is gone from its place, and EvoUndo cannot bring it back. Tell the user."

    def _examine(self, scan: Scan, entries: Sequence[Entry], started: float, failed: bool) -> Iterator[str]:
        call, others = self._call, open_calls(self._root)
        own: list[_Edits] = []
        for entry in entries:
            if entry.is_from_git and not call.is_background:
                yield from self._git_notices(entry)
            if entry.resolves or entry.kind == "undo" or (entry.kind == "outside" and entry.actor):
                continue
            change = self._harness.store.load(entry.id).change
            if entry.kind == "mutation":
                if call.command and not call.is_background and self._disabling(change):
                    yield self._undo_proposal(entry)
                continue
            if entry.lost and call.edits is None:
                yield f"{', '.join(entry.lost)}: gone, and EvoUndo had no copy of it. Tell the user."
            if entry.message:  # only a scan that finds an attachment relinked writes one
                yield f"{entry.message}. EvoUndo has not judged what is there. Tell the user."
            owners = {p: owner(call, others, scan, change, p, started=started, failed=failed) for p in change.paths}
            owners = one_for_each_store(owners, change)
            mine = _only(change, [path for path in owners if owners[path] == "call"])
            nested = NestedFiles(self._harness, call, mine)
            if call.edits is None and (work := project_paths(self._harness, mine, nested.is_with_folder)):
                places = guarded_places(self._harness, of_project := _only(mine, sorted(work)))
                if places or self._judge(scan, of_project).verdict.decision != "accepted":
                    mine = _only(mine, [path for path in mine.paths if path not in work])
                    yield from filter(None, [project_notice(self._harness, of_project, places)])
            if mine.paths:
                own.append(_Edits(entry, mine))
            if (unknown := _only(change, [path for path in owners if owners[path] == "unknown"])).paths:
                yield from self._warning(scan, entry, unknown)
        if own:
            yield from self._answer_for(scan, own)

    def _answer_for(self, scan: Scan, own: Sequence[_Edits]) -> Iterator[str]:
        """A scan in the middle of a call may have met half of its work, so it is the sum that is judged."""
        without = now = scan.state.load((path for edits in own for path in edits.change.paths), scan.read_image)
        for edits in reversed(own):
            without = planner.rebase(edits.change.reversed(), without, "keep-later").state
        total = Change(without, now)
        kept, refused = sort_parts(total, partial(self._judge, scan)) if total.paths else (None, [])
        kept = kept and said_in_advance(kept, self._harness.policy)
        refused_paths = {path for one in refused for path in one.change.paths}
        pieces = [self._journal(scan, edits, kept, refused_paths) for edits in own]
        self.notices += [notice for entry, _ in pieces if entry for notice in _in_advance(entry)]
        if not (entries := [entry for _, entry in pieces if entry]):
            return
        # A file of which only some keys are refused is in the entry that is taken back, and those keys stay there.
        change = Change(now.edit({path: without.get(path) for path in refused_paths}), now)
        taken = take_back(self._harness, entries, change, refused, self._proposal(scan))
        stays = ""
        if kept and taken:
            ids = [*taken.undo.undoes] * bool(taken.undo.left) + [entry.id for entry, _ in pieces[::-1] if entry]
            undo_rest = " and ".join(f"`{self._evoundo} undo {id}`" for id in ids)
            rest = "the rest of " * (not refused_paths.isdisjoint(kept.change.file_paths))
            stays = f" It left {rest}the change to {self._files(kept.change)} as the call made it."
            stays += f" The user can undo that part with {undo_rest}." * bool(ids)
        if taken:
            first = next(entry.id for piece in pieces for entry in piece if entry)
            if data := left_behind(self._harness, scan, taken.undo, first):
                tell_owner(self._harness, taken.undo, data)
                stays += f" {data}"
        for entry in taken.kept if taken else ():
            yield self._refusal(entry, stays)

    def _refusal(self, entry: Entry, stays: str) -> str:
        change, findings = self._harness.store.load(entry.id).change, entry.verdict.findings if entry.verdict else ()
        approve = f"{self._evoundo} approve {entry.id}" + " --force" * (entry.decision == "rejected")
        fate = "is held for review" if entry.decision == "held" else "was rejected"
        return (
            f"The call ran, but EvoUndo took back what changed in {self._files(change)}."
            f"{_why_along(change, findings)}{stays}{take_back_in_git(self._harness, change)} "
            f"The change {fate} as {entry.id}:\n{_listed(findings)}\n"
            f"Tell the user. To have it back, also if it was their own edit, they run `{approve}`."
        )

    def _journal(self, scan: Scan, edits: _Edits, kept: Verification | None, refused: set[str]) -> list[Entry | None]:
        """Makes a mutation of what stays. Returns its entry, and that of what must be taken back."""
        staying = _only(edits.change, [path for path in edits.change.paths if path not in refused])
        if staying.paths and not (kept and _content_ids(kept.change) == _content_ids(staying)):
            kept = said_in_advance(self._judge(scan, staying), self._harness.policy)
        proposal = self._proposal(scan)

        def signed(entry: Entry) -> Entry:
            message = "; ".join(filter(None, [proposal.message, entry.message]))
            return replace(entry, message=message, actor=proposal.actor, session=proposal.session)

        def accepted(entry: Entry) -> Entry:
            if not kept or kept.verdict.decision != "accepted":
                return signed(entry)
            verdict = unrecorded(self._harness, scan, kept, entry.id)
            return replace(signed(entry), kind="mutation", verdict=verdict, proposal=proposal)

        shares = [([path for path in staying.paths if path not in refused], accepted)]
        shares += [([path for path in edits.change.paths if path in refused], signed)]
        with self._harness.live.locked(self._harness.scope) as now:
            if edits.entry.id in journal.undone_by(journal.since(self._harness.store, edits.entry.id)):
                return [None, None]  # by a person or by `watch`, while this was judged
            return attribute(self._harness.store, now, edits.entry.id, shares)

    def _judge(self, scan: Scan, change: Change) -> Verification:
        """An edit that came out as foreseen is not verified again. One that was asked about has the person's yes."""
        earlier = Verdict.from_json(self._call.verdict) if self._call.verdict else None
        if earlier and _content_ids(change) == self._call.edits:
            verification = Verification(earlier, change, None, is_said_in_advance=True)
        else:
            run = Run(change.before, change.after)
            observed = judge(self._harness, scan, self._proposal(scan), observed=run)
            verification = self._with_switches(observed)
        if earlier and earlier.decision == verification.verdict.decision == "held":
            return replace(verification, verdict=replace(verification.verdict, decision="accepted"))
        return verification

    def _warning(self, scan: Scan, entry: Entry, change: Change) -> Iterator[str]:
        if (verdict := self._judge(scan, change).verdict).decision != "accepted":
            opening = f"{self._files(change)} changed, perhaps not by the agent, and EvoUndo left it so."
            way_on = f"To take it back, the user can run `{self._evoundo} undo {entry.id}`."
            text = "\n".join([f"{opening} It would have been {verdict.decision}:", _listed(verdict.findings), way_on])
            yield self._harness.secrets(scan.state, change).mask(text)

    def _undo_proposal(self, entry: Entry) -> str:
        undone = undo(
            self._harness, Selection([entry.id]), WayOn(on_conflict="force"), because="it would switch EvoUndo off"
        )
        way_on = f"Tell the user. To have it back, they run `{self._evoundo} undo {undone.id}`."
        data = "".join(f" {one.as_warning()}" for one in undone.stranded[:_NAMED])
        return f"EvoUndo took back {entry.title}, which would switch EvoUndo off.{data} {way_on}"

    def _git_notices(self, entry: Entry) -> Iterator[str]:
        yield from filter(None, [notice(self._harness, entry)])
        if files := self._disabling(self._harness.store.load(entry.id).change):
            yield f"`{entry.message}` changed {listed(files, _NAMED)}, and that switches EvoUndo off. Tell the user."

    def _with_switches(self, verification: Verification) -> Verification:
        if not (findings := [disabling_finding(path) for path in self._disabling(verification.change)]):
            return verification
        verdict = verification.verdict
        verdict = replace(verdict, decision="rejected", findings=(*findings, *verdict.findings))
        return replace(verification, verdict=verdict)

    def _disabling(self, change: Change) -> list[str]:
        real_path = partial(self._harness.scope.attachments.real_path, self._root)

        def content(state: State, path: str) -> bytes | None:
            """The agent follows a link, as into a person's dotfiles."""
            if isinstance(link := state.get(path), Link):
                return read(os.path.join(os.path.dirname(real_path(path)), link.target))
            return state.read(path)

        files = (path for path in change.paths if path.endswith(_SETTINGS_SUFFIXES))
        sides = change.before, change.after
        return [p for p in files if self._switches_off(real_path(p), *(content(state, p) for state in sides))]

    def _files(self, change: Change) -> str:
        """An attachment goes by the path that its user knows."""
        shown = partial(self._harness.scope.attachments.real_path, "")
        return listed([_shown(shown(path)) for path in change.file_paths or change.paths], _NAMED)

    def _proposal(self, scan: Scan) -> Proposal:
        message = shorten(" ".join(self._harness.secrets(scan.state).mask(self._call.note).split()))
        return Proposal(message=message, session=self._call.session, actor=self._call.actor)

    def _policy_text(self) -> str:
        return decode(policy_source(Path(self._root)), POLICY_FILE)

    def _anew(self) -> ToolCallGuard:
        return ToolCallGuard(self._root, self._call._replace(policy=None, ignore=()), self._switches_off, self._holder)

    def _saved_baseline(self, scan: Scan) -> Baseline:
        # A person may have changed the policy meanwhile; this scan says nothing about what the new one tracks.
        if self._policy_text() != self._policy:
            return self._anew().look()
        newest = self._harness.store.newest_id(scan.snapshot)
        known = baseline_of(self._root, scan, newest, self._policy)
        known.save(self._root)
        return known


def disabling_finding(path: str) -> Finding:
    return Finding("protected", path, "This would switch EvoUndo off.", hint="Keep its entry. Only a person may do so.")


def _only(change: Change, paths: Sequence[str]) -> Change:
    """With the new folders that hold those paths."""
    wanted = {*paths}.union(*map(parents, paths))
    after = {path: change.after.get(path) for path in change.paths if path in wanted}
    others = {folder for path in change.paths if path not in after for folder in parents(path)}
    return Change(change.before, change.before.edit({p: new for p, new in after.items() if new or p not in others}))


def _content_ids(change: Change) -> dict[str, list[str | None]]:
    return {path: [content_id(change.before, path), content_id(change.after, path)] for path in change.file_paths}


def _shown(path: str) -> str:
    home = os.path.expanduser("~/")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path


def _in_advance(entry: Entry) -> Iterator[str]:
    for finding in entry.verdict.findings if entry.verdict else ():
        if finding.kind == STRANDING:
            yield f"EvoUndo accepted this change as {entry.id}. {finding.message} {finding.hint}"


def _why_along(change: Change, findings: Sequence[Finding]) -> str:
    named = {address.split(finding.address)[0] for finding in findings if finding.kind != STRANDING}
    along = [path for path in change.file_paths if named.isdisjoint([path, *parents(path)])]
    is_news = along and len(along) < len(change.file_paths)
    return f" The change to {listed(along, _NAMED)} could not stay without the rest." if is_news else ""


def _listed(findings: Sequence[Finding]) -> str:
    return "\n".join(f"- {finding}" for finding in findings[:_NAMED])
