"""Does the drift have teeth? Verifies a log with the real planner, and with one that restores the snapshot.

    python benchmarks/teeth.py LOG [--count N] [--seed N] [--deep]

The real planner should pass nearly everywhere, and the snapshot should be caught wherever a file was modified.
"""

import argparse
import time
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

from evoundo.audit.judge import capped
from evoundo.audit.readers.sources import read_records
from evoundo.model.change import Outcome
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import File
from evoundo.sandbox import open_sandbox
from evoundo.verify import Method, verify
from evoundo.verify.undos import PlanUndo


class SnapshotUndo(PlanUndo):
    """Puts back the old bytes of the changed files and keeps all else, which is the hardest snapshot to catch."""

    def revert(self, plan, change, current):
        later = set(change.after.differing(current))
        edits = {}
        for path in change.paths:
            old, now = change.before.get(path), current.get(path)
            if isinstance(old, File) and isinstance(now, File) and now.mode != change.after[path].mode:
                edits[path] = replace(old, mode=now.mode)
            elif not any(other.startswith(f"{path}/") for other in later):
                edits[path] = old
        return Outcome(current.edit(edits))


class BySnapshot(Method):
    def undos(self, proposal, runner):
        return [SnapshotUndo()]


def judge(record, seed, method):
    policy = capped(record.policy)
    observed = None if record.after is None else Run(record.before, record.after)
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as sandbox:
        return verify(
            record.proposal,
            record.before,
            policy=policy,
            sandbox=sandbox,
            seed=seed,
            observed=observed,
            method=method,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--count", type=int, help="only the first N records")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--deep", action="store_true", help="with drifts of several edits")
    args = parser.parse_args()

    total, kinds, seconds = Counter(), Counter(), 0.0
    for record in islice((r for r in read_records(args.log) if r.before is not None), args.count):
        start = time.process_time()
        verification = judge(record, args.seed, Method(args.deep))
        seconds += time.process_time() - start
        verdict, change = verification.verdict, verification.change
        total.update({"records": 1, verdict.recoverability: 1, "tried": verdict.states.tried})
        total["refused"] += verdict.states.refused
        kinds.update(verdict.states.kinds)
        if verdict.recoverability != "recoverable":
            print(f"{record.id}: {verdict.recoverability}: {verdict.findings[0]} ({verdict.findings[0].drift})")
        if any(isinstance(change.before.get(p), File) and isinstance(change.after.get(p), File) for p in change.paths):
            total["modifying"] += 1
            snapshot = judge(record, args.seed, BySnapshot(args.deep))
            total["caught"] += snapshot.verdict.recoverability == "irreversible"

    drawn = max(total["tried"] + total["refused"], 1)
    for kind, count in sorted(kinds.items()):
        print(f"{count:8,}  {kind}")
    print(f"recoverable: {total['recoverable']} of {total['records']}")
    print(f"refused: {total['refused']:,} of {drawn:,} drawn states ({total['refused'] / drawn:.1%})")
    print(f"snapshot caught: {total['caught']} of {total['modifying']} records that modify a file")
    print(f"CPU time for a state, all included: {1000 * seconds / max(total['tried'], 1):.2f} ms")


if __name__ == "__main__":
    main()
