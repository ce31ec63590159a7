"""Replays git histories of agents' folders into a journal, and undoes each change alone beside `git revert`.

    python benchmarks/replay.py REPOSITORY... [--work DIR] [--sample N] [--jobs N] [--out FILE]
    python benchmarks/replay.py REPOSITORY... --work DIR --only NAME:COMMIT -v

The repositories are only read. docs/internals/replay.md has the method. The exit status is 1 if the guard crashed or a
conflict could not be finished.
"""

import argparse
import json
import math
import random
import re
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import takewhile
from pathlib import Path

import replay_judge as judge
from replay_finish import WAYS, finish
from replay_history import History, git, name_of

import evoundo

SECONDS = 60  # of processor time for one undo; a slower one has failed
DEPENDENT = re.compile(r"(uses|imports|needs|calls|assigns|would declare|may use|cannot be read as) ")


class TooSlow(BaseException):
    """No Exception, so that the guard does not catch it."""


def within_limit(function):
    """Its result, or what it raised."""

    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS)
    try:
        return function()
    except (Exception, TooSlow) as error:
        return error
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def run_repository(arguments, repository):
    """One row for each commit that was chosen or left out."""
    name, started = name_of(repository), time.monotonic()
    history = History(repository, arguments.work / name, arguments.last)
    replayed = time.monotonic()
    rows = [{"outcome": "left out", "why": c["left_out"]} for c in history.commits if c["left_out"]]
    cases = [commit for commit in history.commits if not commit["left_out"]]
    if arguments.only:
        wanted = tuple(commit for part, commit in arguments.only if part in name)
        rows, cases = [], [commit for commit in cases if commit["id"].startswith(wanted)]
    # A larger sample holds the smaller one.
    cases.sort(key=lambda commit: random.Random(f"{arguments.seed} {commit['id']}").random())
    in_time = takewhile(lambda _: time.monotonic() - replayed < arguments.seconds, cases[: arguments.sample])
    for commit in in_time:
        rows.append({"repository": name, **run_case(history, commit, arguments)})
        if arguments.out:
            with arguments.out.open("a") as file:
                file.write(f"{json.dumps(rows[-1])}\n")
    times = f"replayed in {replayed - started:.0f} s, undone in {time.monotonic() - replayed:.0f} s"
    print(f"{name}: {len(history.commits)} commits {times}", file=sys.stderr)
    return rows


def run_case(history, commit, arguments):
    row = {"commit": commit["id"], "git": "conflict"}
    if gits := history.git_revert(commit):
        row |= {"git": _clean(history, gits), "git_doubts": judge.doubts(history, commit, gits)}
    history.rewind()
    ours, started = None, time.process_time()
    result = within_limit(lambda: evoundo.Guard(history.root).undo(commit["entry"]))
    row["seconds"] = round(time.process_time() - started, 2)
    if isinstance(result, evoundo.Conflict):
        said = "\n".join([*map(_shown, result.conflicts), result.hint])
        row |= {"outcome": _stopped_by(result), "reasons": [f"{one.address}\t{one.reason}" for one in result.conflicts]}
        row["ways"] = _finished(history, commit, result, arguments.finish)
    elif isinstance(result, BaseException):
        said = "".join(traceback.format_exception(result))
        row |= {"outcome": "crash", "why": repr(result)}
    else:
        said, ours = "\n".join(result.warnings), history.tree()
        doubts = row["git_doubts"] if ours == gits else judge.doubts(history, commit, ours)
        if gits and not (doubts or row["git_doubts"]):
            doubts = judge.disagreement(history, ours, gits)
        row |= {"outcome": _clean(history, ours), "doubts": doubts, "same_as_git": ours == gits}
        if arguments.plant and not doubts:
            wrong = judge.planted(history, commit, ours)
            row["caught"] = {kind: bool(judge.doubts(history, commit, tree)) for kind, tree in wrong}
    if arguments.verbose:
        write_out(history, commit, row, said, ours, gits)
    return row


def _finished(history, commit, conflict, how_many):
    """The faults of each way that was tried. The order differs by commit, so that "first" too tries every way."""
    ways = {}
    for way in (*random.Random(commit["id"]).sample(WAYS, len(WAYS)), "force") if how_many != "none" else ():
        if [] in ways.values() and (how_many == "first" or way == "force"):
            break
        faults = within_limit(partial(finish, history, commit, conflict, way))
        ways[way] = faults if isinstance(faults, list) else [f"crashed: {faults!r}"]
    return ways


def _ending(row):
    valid = [way for way, faults in row["ways"].items() if not faults]
    return "nothing" if not valid else "only --force" if valid == ["force"] else "answers"


def _clean(history, tree):
    return "undone" if history.edits(history.head, tree) else "nothing left"


def _stopped_by(conflict):
    data = {one.address for one in conflict.stranded}
    others = [one for one in conflict.conflicts if not (one.address in data and one.reason.startswith("has gained"))]
    if not others:
        return "data"
    return "dependents" if all(DEPENDENT.match(one.reason) for one in others) else "conflict"


def _shown(obstacle):
    values = (f"\n    {side}: {getattr(obstacle, side)!r:.400}" for side in ("before", "after", "now"))
    return str(obstacle) + "".join(values)


def write_out(history, commit, row, said, ours, gits):
    copy = commit["copy"]
    edits = history.edits(f"{copy}^", copy)
    paths = [f":(literal){path}" for e in edits for path in (e.old, e.new, history.path_now(e.new, commit)) if path]
    diffs = {
        "The change": (f"{copy}^", copy),
        "Later work on its files": (copy, history.head, "--", *paths),
        "The undo": ours and (history.head, ours),
        "git revert": gits and gits != ours and (history.head, gits),
    }
    parts = [f"===== {history.folder.name}:{commit['id']}, entry {commit['entry']} in {history.root}"]
    parts += [json.dumps(row, indent=1, ensure_ascii=False), said]
    for title, sides in diffs.items():
        if sides:
            parts += [f"===== {title}", history.git("diff", "-M", *sides).stdout.decode(errors="replace")]
    print("\n".join(parts), flush=True)


def is_clean(outcome):
    return outcome in ("undone", "nothing left")


def share(count, total):
    return f"{count} ({count / total:.0%})" if total else "0"


def ratio(ours, gits):
    return f"{ours / gits:.2f}" if gits else "-"


def table(heading, rows):
    for row in (heading, ["---"] * len(heading), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def summary(name, cases):
    ours, gits = Counter(row["outcome"] for row in cases), Counter(row["git"] for row in cases)
    clean = [sum(is_clean(row[side]) for row in cases) for side in ("outcome", "git")]
    doubtful = [sum(bool(row.get(side)) for row in cases) for side in ("doubts", "git_doubts")]
    shares = (share(count, len(cases)) for count in clean)
    pairs = (f"{ours['nothing left']} / {gits['nothing left']}", f"{doubtful[0]} / {doubtful[1]}")
    return name, len(cases), *shares, ratio(*clean), *pairs, ours["data"], ours["dependents"]


def report(rows):
    cases = [row for row in rows if row["outcome"] != "left out"]
    names = dict.fromkeys(row["repository"] for row in cases)
    heading = ["Repository", "Changes", "EvoUndo", "git revert", "Ratio", "Nothing left (ours / git)"]
    heading += ["Doubtful (ours / git)", "Only data", "Only dependents"]
    groups = {name: [row for row in cases if row["repository"] == name] for name in names} | {"All": cases}
    table(heading, [summary(*group) for group in groups.items()])

    edited, guarded = {"undone"}, {"undone", "nothing left", "data", "dependents"}
    counts = {
        "Every clean undo": lambda outcome, _: is_clean(outcome),
        "Without those of which nothing was left": lambda outcome, _: outcome in edited,
        "With those stopped only by data or dependents": lambda outcome, _: outcome in guarded,
        "With those, and without nothing left": lambda outcome, _: outcome in guarded - {"nothing left"},
        "Only those that the judge confirms": lambda outcome, doubts: is_clean(outcome) and not doubts,
    }
    sides = ("outcome", "doubts"), ("git", "git_doubts")
    totals = {n: [sum(count(row[o], row.get(d)) for row in cases) for o, d in sides] for n, count in counts.items()}
    lines = [(name, *(share(one, len(cases)) for one in pair), ratio(*pair)) for name, pair in totals.items()]
    table(["Counting", "EvoUndo", "git revert", "Ratio"], lines)
    table(["Left out", "Commits"], Counter(row["why"] for row in rows if row["outcome"] == "left out").most_common())

    reasons = [({_kind(reason) for reason in row.get("reasons", ())}, is_clean(row["git"])) for row in cases]
    tally = Counter(kind for kinds, _ in reasons for kind in kinds).most_common(25)
    lines = [
        (
            kind,
            count,
            sum(kinds == {kind} for kinds, _ in reasons),
            sum(kind in kinds and clean for kinds, clean in reasons),
        )
        for kind, count in tally
    ]
    table(["Reason for a conflict", "Changes", "As the only reason", "Where git is clean"], lines)
    if stopped := [row for row in cases if row.get("ways")]:
        endings = Counter(map(_ending, stopped))
        table(["Finished by", "Conflicts"], [(one, endings[one]) for one in ("answers", "only --force", "nothing")])
        tried = Counter((way, _verdict(faults)) for row in stopped for way, faults in row["ways"].items())
        verdicts = "Valid", "Refused", "Doubtful"
        table(["Way", *verdicts], [(way, *(tried[way, one] for one in verdicts)) for way in WAYS])
    if caught := Counter(pair for row in cases for pair in row.get("caught", {}).items()):
        kinds = dict.fromkeys(kind for kind, _ in caught)
        table(["Planted wrong undo", "Caught", "Missed"], [(k, caught[k, True], caught[k, False]) for k in kinds])

    for row in cases:
        case = f"{row['repository']}:{row['commit'][:10]}"
        if row.get("doubts"):
            print(f"Doubtful {case} ({row['outcome']}{', as git' * row['same_as_git']}): {row['doubts'][0]}")
        if row["outcome"] == "crash":
            print(f"Crashed {case}: {row['why']}")
        for way, faults in row.get("ways", {}).items():
            if faults:
                print(f"Finishing {case} by {way} (finished by {_ending(row)}): {faults[0]:.250}")
        for kind in (kind for kind, is_caught in row.get("caught", {}).items() if not is_caught):
            print(f"Missed {case}: {kind}")


def _verdict(faults):
    return "Valid" if not faults else "Refused" if faults[0].startswith("refused") else "Doubtful"


def _kind(reason):
    """The reason without its names and numbers."""
    address, reason = reason.split("\t", 1)
    if DEPENDENT.match(reason) or reason.startswith("has gained"):
        return "later code depends on it" if DEPENDENT.match(reason) else "later data would be stranded"
    reason = re.sub(r"\S*[/.#]\w\S*|\d+", "_", reason.partition(" (")[0])
    return f"{'a place' if '#' in address else 'a file'} {reason:.80}"


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path, metavar="REPOSITORY", help="a clone, bare or not")
    parser.add_argument("--work", type=Path, help="keeps the replayed journals for the next run; one run at a time")
    parser.add_argument("--last", type=int, metavar="N", help="replay only the last N commits of each repository")
    parser.add_argument("--sample", type=int, metavar="N", help="undo at most N changes of each; 0 only replays")
    parser.add_argument("--seconds", type=float, default=math.inf, help="end each repository's sample after this long")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="how many repositories at once")
    parser.add_argument("--only", action="append", metavar="NAME:COMMIT", help="a part of a name and a commit's start")
    parser.add_argument("-v", "--verbose", action="store_true", help="write out each case, with its diffs")
    finishing = "try every way to finish a conflict, stop at the first valid one, or try none"
    parser.add_argument("--finish", choices=("all", "first", "none"), default="first", help=finishing)
    parser.add_argument("--plant", action="store_true", help="show the judge wrong undos beside each confirmed one")
    parser.add_argument("--out", type=Path, help="write one line of JSON for each change, as it is undone")
    arguments = parser.parse_args()
    if min(arguments.jobs, 1 if arguments.last is None else arguments.last) < 1 or (arguments.sample or 0) < 0:
        parser.error("--jobs and --last must be at least 1, and --sample at least 0")
    for path in arguments.repositories:
        if git("-C", path, "rev-parse", "--verify", "HEAD", allowed=(0, 128)).returncode:
            parser.error(f"{path} is no git repository with a commit")
    if len({*map(name_of, arguments.repositories)}) < len(arguments.repositories):
        parser.error("two repositories have the same name; rename the folder of one")
    if arguments.only:
        arguments.only = [case.rpartition(":")[::2] for case in arguments.only]
        named = (path for path in arguments.repositories if any(part in name_of(path) for part, _ in arguments.only))
        arguments.repositories = list(named)
    return arguments


def main():
    arguments = parse_arguments()
    if arguments.out:
        arguments.out.write_text("")
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(arguments.jobs) as pool:
        arguments.work = (arguments.work or Path(scratch)).resolve()
        rows = [row for rows in pool.map(partial(run_repository, arguments), arguments.repositories) for row in rows]
    if arguments.only and not rows:
        sys.exit("--only names no change of these repositories, or only one that is left out.")
    if not (arguments.only and arguments.verbose):
        report(rows)
    return any(row["outcome"] == "crash" or (row.get("ways") and _ending(row) != "answers") for row in rows)


if __name__ == "__main__":
    sys.exit(main())
