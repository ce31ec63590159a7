"""Does the drift have teeth? Verifies a log with the real planner, and with one that restores the snapshot.

    python benchmarks/teeth.py LOG [--count N] [--seed N]

The real planner should pass nearly everywhere, and the snapshot should be caught wherever a file was modified.
"""

import argparse
import time
from collections import Counter
from itertools import islice
from pathlib import Path

from evoundo import planner
from evoundo.audit.judge import capped
from evoundo.audit.readers.sources import read_records
from evoundo.model.change import Outcome
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import File
from evoundo.sandbox import open_sandbox
from evoundo.verify import Options, verify


class SnapshotPlanner:
    """Puts back the old bytes of the changed files only, which is the hardest snapshot to catch."""

    plan = staticmethod(planner.plan)

    def revert(self, plan, change, current):
        return Outcome(current.edit({path: change.before.get(path) for path in change.paths}))


def judge(record, seed, options):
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
            options=options,
        )


def caught_inside_a_file(judgement):
    """A later change of mode would catch any snapshot, so that alone does not count."""
    return any(
        f.kind == "not-restored" and not (f.expected or "").startswith("mode ") for f in judgement.verdict.findings
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--count", type=int, help="only the first N records")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    total, kinds, seconds = Counter(), Counter(), 0.0
    for record in islice((r for r in read_records(args.log) if r.before is not None), args.count):
        start = time.process_time()
        judgement = judge(record, args.seed, Options())
        seconds += time.process_time() - start
        verdict, change = judgement.verdict, judgement.change
        total.update({"records": 1, verdict.recoverability: 1, "tried": verdict.states.tried})
        total["refused"] += verdict.states.refused
        kinds.update(verdict.states.kinds)
        if verdict.recoverability != "recoverable":
            print(f"{record.id}: {verdict.recoverability}: {verdict.findings[0]} ({verdict.findings[0].drift})")
        if any(isinstance(change.before.get(p), File) and isinstance(change.after.get(p), File) for p in change.paths):
            total["modifying"] += 1
            total["caught"] += caught_inside_a_file(judge(record, args.seed, Options(planner=SnapshotPlanner())))

    drawn = max(total["tried"] + total["refused"], 1)
    for kind, count in sorted(kinds.items()):
        print(f"{count:8,}  {kind}")
    print(f"recoverable: {total['recoverable']} of {total['records']}")
    print(f"refused: {total['refused']:,} of {drawn:,} drawn states ({total['refused'] / drawn:.1%})")
    print(f"snapshot caught: {total['caught']} of {total['modifying']} records that modify a file")
    print(f"CPU time for a state, all included: {1000 * seconds / max(total['tried'], 1):.2f} ms")


if __name__ == "__main__":
    main()
