"""How much an audit can say of real agents' logs: the share of `unknown` changes for each agent, and their causes.

    python benchmarks/logs.py FOLDER...
    python benchmarks/logs.py FOLDER --calls left-out --sample 50

No drifted state is tried, so a change whose way back is in the log counts as recoverable. `--calls` prints calls with
their outputs, which may hold secrets, so that they can be checked against their logs.
"""

from __future__ import annotations

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from evoundo.audit.readers.foreign.calls import ToolCall
from evoundo.audit.readers.foreign.judging.session import Session
from evoundo.audit.readers.sources import find_sources, records_in
from evoundo.audit.record import Record

OUTCOMES = ("left-out", "recoverable", "irreversible", "unknown")


def calls(paths: list[Path]) -> Iterator[tuple[str, str, ToolCall, Record | None]]:
    """Each call with its agent, its log and its record. An audit gives no row for most, so the session is watched."""
    record_of, seen, logs = Session.record_of, [], []

    def watched(session, event):
        record = record_of(session, event)
        if isinstance(event, ToolCall) and event.id:
            seen.append((session.transcript.actor, event, record))
        return record

    def noted(source):
        first = len(seen)
        yield from source.read()
        logs.extend([source.name] * (len(seen) - first))

    with patch.object(Session, "record_of", watched):
        sources = [replace(source, read=partial(noted, source)) for source in find_sources(paths)]
        rows = {(source.name, record.id) for source, record in records_in(sources)}
    # A call that stands in several logs counts once, as in an audit.
    left_out = {(call.id, call.shown, call.title, call.ending): call for _, call, record in seen if not record}
    kept = set(map(id, left_out.values()))
    for log, (actor, call, record) in zip(logs, seen, strict=True):
        if (log, record.id) in rows if record else id(call) in kept:
            yield actor, log, call, record


def outcome(record: Record | None) -> str:
    return "left-out" if not record else record.verdict.recoverability if record.verdict else "recoverable"


def print_shares(found) -> None:
    counts, causes, logs = defaultdict(Counter), defaultdict(Counter), defaultdict(set)
    for actor, log, _, record in found:
        counts[actor][outcome(record)] += 1
        logs[actor].add(log)
        if outcome(record) == "unknown":
            causes[actor][record.context.cause] += 1
    for actor, count in sorted(counts.items()):
        changes = max(count.total() - count["left-out"], 1)
        figures = ", ".join(f"{count[name]} {name}" for name in OUTCOMES)
        print(f"{actor}: {count['unknown'] / changes:.0%} unknown. {len(logs[actor])} logs; {figures}")
        for cause, number in causes[actor].most_common():
            print(f"    {number / changes:4.0%} {number:5} {cause}")


def print_call(log: str, call: ToolCall, record: Record | None, width: int) -> None:
    print(f"== {log}, {call.origin}, {call.id}: {call.title} ({call.ending})\n{call.shown[:width].rstrip()}")
    print(f"-- output: {call.output[: width // 2]!r}")
    if record:
        findings = record.verdict.findings if record.verdict else ()
        print(f"-- {outcome(record)}:", *findings, record.context.remedy, *record.not_checked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--calls", choices=OUTCOMES, nargs="+", help="print the calls with these outcomes")
    parser.add_argument("--cause", default="", help="only unknown calls whose cause has this text")
    parser.add_argument("--sample", type=int, help="only so many, drawn at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--width", type=int, default=400, help="characters of each call")
    given = parser.parse_args()
    if not given.calls:
        print_shares(calls(given.paths))
        return
    chosen = [
        (log, call, record)
        for _, log, call, record in calls(given.paths)
        if outcome(record) in given.calls and given.cause in (record.context.cause if record else "")
    ]
    if given.sample:
        chosen = random.Random(given.seed).sample(chosen, min(given.sample, len(chosen)))
    for one in chosen:
        print_call(*one, given.width)


if __name__ == "__main__":
    main()
