"""Undoes random edit histories whose right undo is known, and counts the results for each format.

    python benchmarks/histories.py [--count N] [--first-seed N] [--formats a,b] [--jobs N] [--journal] [--git]
                                   [--out FILE]

The model is in tests/conformance/histories. Each wrong case is shrunk and written, with its texts, to `--out`. To
replay one, give its format, its seed and `--count 1`. The exit status is 1 if any result was wrong.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from conformance.histories.models import MODELS
from conformance.histories.rivals import git_merge_file
from conformance.histories.trial import attempt, describe, history_of, recover, shrunk, with_journal

OUTCOMES = ("right", "respaced", "conflict", "wrong")


def run(undos, case):
    name, seed = case
    history = history_of(MODELS[name], seed)
    try:
        return [attempt(MODELS[name], history, undo).outcome for undo in undos]
    except Exception as error:
        error.add_note(f"Replay with --formats {name} --first-seed {seed} --count 1")
        raise


def report(undo, case):
    name, seed = case
    model = MODELS[name]
    return f"=== {name}, seed {seed}, " + describe(model, shrunk(model, history_of(model, seed), undo), undo)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--count", type=int, default=1400, help="histories in all, shared evenly among the formats")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--formats", type=lambda text: text.split(","), default=list(MODELS))
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--journal", action="store_true", help="give the undo the versions in between, as a guard has")
    parser.add_argument("--git", action="store_true", help="judge `git merge-file` too")
    parser.add_argument("--out", type=Path, help="where to write the cases (default: print them)")
    parser.add_argument("--show", choices=OUTCOMES, default="wrong", help="the outcome whose cases are written")
    parser.add_argument("--most", type=int, default=20, help="how many cases of each format are written")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.formats if name not in MODELS]:
        parser.error(f"there is no model of {', '.join(unknown)}; choose from {', '.join(MODELS)}")
    if arguments.count < 1 or arguments.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    names = arguments.formats
    undos = {"evoundo": with_journal if arguments.journal else recover}
    undos |= {"git merge-file": git_merge_file} if arguments.git else {}
    cases = [(names[n % len(names)], arguments.first_seed + n // len(names)) for n in range(arguments.count)]
    counts, shown = Counter(), []
    with ProcessPoolExecutor(arguments.jobs) as pool:
        for case, outcomes in zip(
            cases, pool.map(partial(run, list(undos.values())), cases, chunksize=50), strict=True
        ):
            counts.update((row, *pair) for row in (case[0], "all") for pair in zip(undos, outcomes, strict=True))
            if outcomes[0] == arguments.show and counts[case[0], "evoundo", arguments.show] <= arguments.most:
                shown.append(case)
        reports = "".join(pool.map(partial(report, undos["evoundo"]), sorted(shown)))
    if arguments.out:
        arguments.out.write_text(reports)
    else:
        print(reports, end="")
    print(f"{'':12}" + "".join(f"{undo:>40}" for undo in undos))
    print(f"{'':12}" + "".join(f"{outcome:>10}" for outcome in OUTCOMES) * len(undos))
    for row in (*names, "all"):
        print(f"{row:12}" + "".join(f"{counts[row, undo, outcome]:10}" for undo in undos for outcome in OUTCOMES))
    return int(counts["all", "evoundo", "wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
