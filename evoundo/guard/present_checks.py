"""Which of the policy's checks fail on the harness as it is. They run in the sandbox, while no lock is held."""

from __future__ import annotations

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import UTC, datetime
from functools import partial

from evoundo.guard.harness import OpenHarness
from evoundo.guard.results import CHECKS_FILE, CheckResult
from evoundo.live import Scan
from evoundo.model.change import Change
from evoundo.model.entry import timestamp
from evoundo.model.errors import EvoUndoError, NoSandbox
from evoundo.model.policy import Probe
from evoundo.model.state import State
from evoundo.model.text import shorten
from evoundo.store.summary import read_cache, write_cache

# Both in seconds. A check may also depend on ignored files and on the machine, so a result is not kept for long.
_PATIENCE, _KEPT_FOR = 6, 300
_AT_ONCE = 8


def present_checks(harness: OpenHarness, scan: Scan, *, afresh: bool = False) -> tuple[CheckResult, ...]:
    """Unless `afresh`, a recent result for this state is used, a slow check is given up, and none lets anything out."""
    if not harness.has_checks:
        return ()
    policy, snapshot, cache = harness.policy, scan.snapshot, harness.store.folder / CHECKS_FILE
    given = snapshot.journal, snapshot.listing_id, snapshot.edits, policy.probes, policy.verify, policy.sandbox
    key = hashlib.sha256(ascii([*given, *map(os.environ.get, ("PATH", "EVOUNDO_BACKEND"))]).encode()).hexdigest()
    if not afresh and (known := tuple(CheckResult(**one) for one in read_cache(cache, key).get("results", ()))):
        age = datetime.now(UTC) - datetime.fromisoformat(known[0].time)
        # Whoever has mended a failure elsewhere, by installing a program say, asks again at once.
        if 0 <= age.total_seconds() < _KEPT_FOR and all(one.result != "fails" for one in known):
            return known
    results = _run(harness, scan, afresh)
    write_cache(cache, key, {"results": [*map(asdict, results)]})
    return results


def _run(harness: OpenHarness, scan: Scan, afresh: bool) -> tuple[CheckResult, ...]:
    from evoundo.probes.catalogue import CHANGE_CHECKS, faults_of_change
    from evoundo.verify.checks import left_out_by
    from evoundo.verify.runner import Runner, not_tried

    policy, mask = harness.policy, harness.secrets(scan.state).mask
    timeout = policy.verify.timeout if afresh else min(policy.verify.timeout, _PATIENCE)

    def result(runner: Runner, probe: Probe) -> CheckResult:
        said = partial(CheckResult, mask(probe.name), time=timestamp())
        try:
            if probe.use == "settings":  # it judges a change, and each file may be taken for a new one
                faults = faults_of_change(probe, Change(State(), scan.state), harness.scope)
                return said("fails", shorten(mask(" ".join(faults[0])))) if faults else said("passes")
            run = runner.probe(probe, scan.state)
        except NoSandbox:
            return said("unknown", "No sandbox works here. `evoundo doctor` says why.")
        except EvoUndoError as error:
            return said("unknown", mask(error.message))
        if run.unserved:
            return said("unknown", mask(run.unserved.message))
        if run.succeeded:
            left_out = left_out_by(run)
            return (
                said("unknown", shorten(mask(f"It left something out: {left_out[0]}."))) if left_out else said("passes")
            )
        if run.stopped and run.stopped.kind == "timeout" and timeout < policy.verify.timeout:
            return said("unknown", f"It gave no answer in {timeout:g} seconds. `status --recheck` waits for it.")
        if not_tried("", run):
            return said("unknown", "It needs an allowance, which it gets only under `status --recheck`.")
        last_line = mask(run.output).strip().rpartition("\n")[2]
        return said(
            "fails", shorten(mask(run.stopped.message) if run.stopped else last_line or f"Exit status {run.exit_code}.")
        )

    checks = [p for p in policy.probes if p.role == "check" and (p.use not in CHANGE_CHECKS or p.use == "settings")]
    with harness.sandbox(scan, dry_run=not afresh) as sandbox, ThreadPoolExecutor(1 if afresh else _AT_ONCE) as pool:
        hurried = replace(policy, verify=replace(policy.verify, timeout=timeout))
        return tuple(pool.map(lambda probe: result(Runner(sandbox, hurried), probe), checks))
