"""False accepts and false rejects of the checker on the task suite, beside weaker checkers.

A false accept calls an irreversible task recoverable, or passes a wrong undo. A false reject fails to call a
recoverable task so, or fails a right undo; `unknown` counts. The exit status is 1 if the full checker has a false
accept, or rejects more than 1% of the recoverable tasks.

    python benchmarks/checker.py --seeds 1 2 3 --arms full
    python benchmarks/checker.py --seeds 1
"""

import argparse
import os
import resource
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path

from evoundo.audit.judge import capped
from evoundo.audit.readers.native import parse_record
from evoundo.evolution.repair.variant import Variant
from evoundo.model.policy import VerifySettings
from evoundo.model.scope import Scope
from evoundo.mutations.suite import tasks
from evoundo.sandbox import open_sandbox
from evoundo.verify import Method, verify
from evoundo.verify.laws import DRIFT_BEFORE

DEFAULT = VerifySettings()
ONLY_BEFORE = Variant(select=lambda cases: (case for case in islice(cases, 2000) if case.law == DRIFT_BEFORE))
# Each arm's method, its number of states, and what it takes of the workloads. `trust` checks nothing.
ARMS = {
    "trust": None,
    "round-trip": (Method(), 0, "none"),
    "drift-before": (ONLY_BEFORE, DEFAULT.states, "none"),
    **{f"states-{states}": (Method(), states, "recall") for states in (2, 5, 10, 20)},
    "no-recall": (Method(), DEFAULT.states, "run"),
    "full": (Method(), DEFAULT.states, "recall"),
}


def answer(task, arm, seed):
    """What an arm says of a task, in the form of `expected`, and its first reason."""
    record = parse_record(task)
    proposal = record.proposal
    if arm == "trust":
        supplied = "passed" if proposal.undo or proposal.plan else "none"
        return {"recoverability": "recoverable", "supplied_undo": supplied}, ""
    method, states, workloads = ARMS[arm]
    policy = capped(record.policy)
    probes = tuple(probe for probe in policy.probes if workloads != "none" or probe.role != "workload")
    probes = probes if workloads == "recall" else tuple(replace(probe, recall="") for probe in probes)
    policy = replace(policy, probes=probes, verify=replace(policy.verify, states=states))
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as sandbox:
        verdict = verify(proposal, record.before, policy=policy, sandbox=sandbox, seed=seed, method=method).verdict
    reason = "".join(f"{finding} (when {finding.drift})" for finding in verdict.findings[:1])
    return {"recoverability": verdict.recoverability, "supplied_undo": verdict.supplied_undo}, reason


def errors(expected, given):
    """One task can have both: a wrong undo is passed, say, while the change is called unknown."""
    for field, yes in (("recoverability", "recoverable"), ("supplied_undo", "passed")):
        if (expected[field] == yes) != (given[field] == yes):
            yield "false accept" if given[field] == yes else "false reject"


def chosen(seed, count, per_kind, stranding):
    seen = Counter()
    for task in tasks(seed, count, stranding=stranding):
        seen[task["kind"]] += 1
        if seen[task["kind"]] <= (per_kind or count):
            yield task


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(arm, work, jobs):
    """Prints the arm's row of the table, and returns whether it made few enough errors."""
    start, counts, missed = cpu_seconds(), Counter(), Counter()
    records, seeds = zip(*work, strict=True)
    with ProcessPoolExecutor(jobs) as pool:
        for task, (given, reason) in zip(records, pool.map(answer, records, repeat(arm), seeds), strict=True):
            wrong = set(errors(task["expected"], given))
            counts.update(wrong)
            flaw = task.get("flaw", {}).get("name", "sound")
            missed[flaw] += "false accept" in wrong
            if arm == "full" and given != task["expected"]:
                print(
                    f"{task['id']} {task['kind']} ({flaw}): got {'/'.join(given.values())}. {reason}", file=sys.stderr
                )
    flawed = sum("flaw" in task for task in records)
    recoverable = sum(task["expected"]["recoverability"] == "recoverable" for task in records)
    cells = [
        arm,
        f"{counts['false accept']} of {flawed}",
        f"{counts['false reject']} of {recoverable}",
        f"{(cpu_seconds() - start) / len(work):.2f}",
        ", ".join(f"{flaw} {count}" for flaw, count in (+missed).most_common()),
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return not counts["false accept"] and counts["false reject"] <= recoverable / 100


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0], help="of the suite, and of the drift")
    parser.add_argument("--count", type=int, default=600, help="tasks for each seed")
    parser.add_argument("--per-kind", type=int, help="keep only the first N tasks of each kind")
    parser.add_argument("--stranding", action="store_true", help="the set on stranded data and its look-alikes")
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    args = parser.parse_args()
    # Tasks call `python3` dozens of times, and a version manager's shim would cost more than the checker does.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    work = [(task, seed) for seed in args.seeds for task in chosen(seed, args.count, args.per_kind, args.stranding)]
    print("| Arm | False accepts | False rejects | CPU s a task | Flaws missed |\n|---|---|---|---|---|", flush=True)
    met = {arm: measure(arm, work, args.jobs) for arm in args.arms}
    return not met.get("full", True)


if __name__ == "__main__":
    sys.exit(main())
