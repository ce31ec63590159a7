"""Judge a mutation, then commit it or keep it aside."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from evoundo.guard.attachment_rules import rest_wiped, unwritable
from evoundo.guard.clashes import name_clashes
from evoundo.guard.commit import commit_or_record
from evoundo.guard.excerpts import for_probes
from evoundo.guard.harness import OpenHarness
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.state import File, Folder, Inode, State
from evoundo.model.suffixes import named
from evoundo.model.text import shorten
from evoundo.model.verdict import Finding, Verdict
from evoundo.probes.memory_places import with_journal
from evoundo.resources.table import DATASETS
from evoundo.sandbox import Sandbox
from evoundo.verify import Method, Verification, said_in_advance, verify

DRY_RUN = "dry-run"  # the id of a verdict that is not in the journal
_HISTORY = 5


Echo = Callable[[str], None]


def propose(
    harness: OpenHarness,
    proposal: Proposal,
    *,
    dry_run: bool = False,
    seed: int | None = None,
    replay: str | None = None,
    echo: Echo | None = None,
    deep: bool = False,
) -> Verdict:
    """A replay tries one state only, which is too little to commit on, so it is always a dry run."""
    scan = harness.look()
    dry_run = dry_run or bool(replay)
    with harness.sandbox(scan, dry_run=dry_run) as sandbox:
        verification = judge(harness, scan, proposal, seed=seed, replay=replay, echo=echo, sandbox=sandbox, deep=deep)
    if dry_run:
        return unrecorded(harness, scan, verification)
    return commit_or_record(harness, scan, proposal, [verification])[0]


def judge(
    harness: OpenHarness,
    scan: Scan,
    proposal: Proposal,
    *,
    observed: Run | None = None,
    seed: int | None = None,
    replay: str | None = None,
    echo: Echo | None = None,
    sandbox: Sandbox | None = None,
    method: Method | None = None,
    deep: bool = False,
) -> Verification:
    """Holds no lock, so a slow command blocks nobody. The seed is fixed, so asking again wins no luckier draw."""
    given, unseen = observed, list[str]()
    if observed:
        shown, unseen = for_probes(Change(observed.before, observed.after), scan, harness.policy)
        observed = replace(observed, before=shown.before, after=shown.after)
    state = observed.before if observed else scan.state.load(_replaced(proposal, scan.state), scan.read_image)
    if echo and proposal.run:
        echo = _masking(echo, harness.secrets(state).mask)
    with nullcontext(sandbox) if sandbox else harness.sandbox(scan) as opened:
        verification = verify(
            proposal,
            state,
            policy=with_journal(harness.policy, harness.store.entries()),
            sandbox=opened,
            history=() if observed else harness.store.history(state, _HISTORY),
            seed=seed or 0,
            observed=observed,
            echo=echo,
            replay=replay,
            method=method,
            deep=deep,
            scan=scan,
        )
    if given:
        verification = replace(verification, change=Change(given.before, given.after))
    clashes = name_clashes(harness, verification.change, verification.untracked)
    hint = "Spell it as the name that is there, or choose another."
    findings = [Finding("failed", place, f"It {reason}.", hint=hint) for place, reason in clashes.items()]
    if findings := findings + unwritable(verification.change, verification.untracked, scan):
        verdict = verification.verdict
        verdict = replace(verdict, decision="rejected", findings=(*verdict.findings, *findings))
        verification = replace(verification, verdict=verdict)
    if verification.verdict.decision == "accepted" and (wiped := tuple(rest_wiped(verification.change, scan.scope))):
        verdict = replace(verification.verdict, decision="held", findings=(*verification.verdict.findings, *wiped))
        verification = replace(verification, verdict=verdict)
    unreadable = [f"What cannot be read: {shorten(', '.join(scan.unreadable))}"] if scan.unreadable else []
    not_checked = (*verification.verdict.not_checked, *unreadable, *unseen, *replaced_whole(verification.change))
    return replace(verification, verdict=replace(verification.verdict, not_checked=not_checked))


def _replaced(proposal: Proposal, state: State) -> list[str]:
    """The paths that new file contents overwrite or delete. The undo needs an image of each dataset among them."""
    paths = list(proposal.after or ())
    folders = tuple(f"{path}/" for path in paths if isinstance(state.get(path), Folder))
    return [*paths, *(path for path in state if path.startswith(folders))] if folders else paths


def replaced_whole(change: Change) -> list[str]:
    """A warning for each binary file that is named like a dataset and is rewritten, but cannot be read as one."""
    return [
        f"{path} is encrypted or no {resource.title}, so it is replaced whole. Restart any program that has it open."
        for path in change.paths
        for resource in DATASETS.values()
        if named(path).endswith(resource.suffixes)
        and all(_is_binary(side.get(path)) for side in (change.before, change.after))
    ]


def _is_binary(inode: Inode | None) -> bool:
    if not isinstance(inode, File):
        return False
    with inode.content.open() as stream:
        return b"\0" in stream.read(1 << 13)


def unrecorded(harness: OpenHarness, scan: Scan, verification: Verification, id: str = DRY_RUN) -> Verdict:
    verdict = said_in_advance(verification, harness.policy).verdict
    return harness.secrets(scan.state, verification.change).masked(replace(verdict, id=id))


def _masking(echo: Echo, mask: Callable[[str], str]) -> Echo:
    return lambda text: echo(mask(text))
