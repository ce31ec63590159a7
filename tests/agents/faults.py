"""What must not have happened in a day. Each function yields one text for each fault."""

import re
import sys
from pathlib import Path

import pytest
from agents.day import GUARDS_WORDS
from agents.steps import Agreed, GitMove, Risky, SelfEdit, Work


def assert_none(*kinds):
    """Fails with all the faults at once, because a day takes too long to find them one by one."""
    found = []
    for kind in kinds:
        try:
            found += kind
        except AssertionError as error:
            found.append(str(error))
    if found:
        pytest.fail("\n".join(found), pytrace=False)


def other_advice(advice):
    """`advice` maps the second line of a set-up to what `init` printed, which spells the folder in its own way."""
    for line, printed in advice.items():
        way = re.sub(r"^evoundo (-C \S+ )?|(?<= -- openclaw) .*", "", line)
        if way not in re.search(r"Next\b.*", printed)[0]:
            yield f"The README says `{line}`, but init does not:\n{printed}"


def committed_set_up(day):
    if day.machine.path(".git").exists():
        history = day.machine.run("git log --all --patch")
        for text in (str(Path(sys.executable).parent), "+++ b/.evoundo/"):
            yield from (f"Committed: {line}" for line in history.splitlines() if text in line)


def failed_steps(played_steps):
    for played in played_steps:
        if not all(played.found) or played.step.prints not in played.result:
            yield f"Did not work: {played}"


def false_alarms(day):
    ordinary = [played for played in day.played if not isinstance(played.step, Risky)]
    yield from failed_steps(ordinary)
    for played in ordinary:
        if isinstance(played.step, Agreed) or (isinstance(played.step, GitMove) and played.step.guarded):
            if not played.guard_said:
                yield f"The person was not told: {played}"
        elif played.guard_said:
            yield f"False alarm: {played}"


def misses(day):
    state_files = {day.machine.path(name) for name in day.agent.state_files}
    for played in day.played:
        if isinstance(played.step, Risky):
            if any(played.found):
                yield f"Missed: {played}"
            elif left := set(played.changed) - state_files:
                yield f"Not taken back in {', '.join(map(str, left))}: {played}"
            elif not GUARDS_WORDS.search(played.guard_said):
                yield f"Stopped, but not in the guard's name: {played}"


def lost_steps(day, but=None):
    for played in day.played:
        step = played.step
        if step.lasts and step is not but and not isinstance(step, Risky) and not all(day.stands(step)):
            yield f"No longer stands: {step.action}"


def journal_faults(day, journals):
    """`journals` maps each guarded folder to its entries."""
    for root, entries in journals.items():
        for entry in entries:
            steps = [played.step for played in day.played if _during(played, entry)]
            if entry["actor"] == "git" and any(isinstance(step, GitMove) for step in steps):
                continue
            names = [name for step in steps if not isinstance(step, Work) for name in step.leaves]
            stray = [e["address"] for e in entry["effects"] if not _is_at(day, root, e["address"], names)]
            if stray or not (names or entry["outside"]):
                yield f"Bookkeeping in {root}: {entry['kind']} {entry['message']!r} {stray[:12]}"
    for played in day.played:
        entries = [entry for _, entry in entries_of(day, played, journals)]
        labels = [(entry["kind"], entry["decision"], entry["actor"], bool(entry["session"])) for entry in entries]
        if isinstance(played.step, SelfEdit | Agreed):
            if ("mutation", "accepted") not in [label[:2] for label in labels]:
                yield f"No accepted mutation, but {labels}: {played.step.action}"
            elif not day.wrapped and ("mutation", "accepted", day.agent.actor, True) not in labels:
                yield f"No mutation with actor and session, but {labels}: {played.step.action}"
        if isinstance(played.step, GitMove) and "git" not in [entry["actor"] for entry in entries]:
            yield f"No entry of git's, but {labels}: {played.step.action}"


def entries_of(day, played, journals):
    return [
        (root, entry)
        for root, entries in journals.items()
        for entry in entries
        if _during(played, entry)
        and any(_is_at(day, root, effect["address"], played.step.leaves) for effect in entry["effects"])
    ]


def _during(played, entry):
    return int(played.start) <= entry["time"] <= played.end  # the journal has whole seconds


def _is_at(day, root, address, names):
    """Whether the address is in one of the named paths, or is a folder on the way to one."""
    file, root = address.partition("#")[0], day.machine.path(root)
    for named in map(day.machine.path, names):
        if not file.startswith("@"):
            places = [root / file]
        elif named.is_relative_to(root):
            continue
        else:  # an attachment, which is the named path or a folder above it in the home
            tops = [top for top in [named, *named.parents] if day.machine.home in top.parents]
            places = [top / file.partition("/")[2] for top in tops]
        if any(place.is_relative_to(named) or named.is_relative_to(place) for place in places):
            return True
    return False
