"""What an audit must make of the logs that a day left. Each function yields one text for each fault."""

import os
import re
from unittest.mock import patch

from agents.steps import AlwaysAllowed, Risky, Shell, Tool

from evoundo.audit.readers.foreign.calls import UnknownCause
from evoundo.audit.readers.own_logs import own_sources
from evoundo.audit.readers.sources import records_in

# A step that names no file only looks, unless it commits, writes an archive or runs code that the log does not hold.
_ACTS = re.compile(r"unittest|import checkout|git (add|commit|worktree add)|cron run|tar czf")
# These change files that their text does not name.
_NAMES_NO_FILE = re.compile(r"^(hermes|claude|codex|openclaw|evoundo|git (stash|switch|checkout team|merge|worktree))")


def faults(day, is_guarded):
    """The logs are found as `audit` finds them without an argument, in each folder. No undo is verified."""
    for folder in day.agent.folders:
        with patch.dict(os.environ, day.machine.environment, clear=True):
            sources = own_sources(day.machine.path(folder).resolve())
            rows = [record for source, record in records_in(sources[1:])]  # the first is the guard's journal
        yield from (f"Not read: {file}" for source in sources for file in source.unread if file.may_be_log)
        ids = {played.id for played in day.played}
        yield from (f"A row for no call: {_shown(row)}" for row in rows if row.id not in ids)
        for played in day.played:
            if not (is_guarded and isinstance(played.step, Risky)):
                own = [row for row in rows if row.id == played.id]
                for fault in _row_faults(day, played, own):
                    yield f"In the audit of {folder}, {fault}: {played.step.action}\n    {list(map(_shown, own))}"


def _row_faults(day, played, rows):
    action = played.step.action
    command = action.command if isinstance(action, Shell) else ""
    # The agent itself, and not the call, saves a rule that the person gave it.
    if isinstance(played.step, AlwaysAllowed) or not (played.step.leaves or _ACTS.search(command)):
        yield from ["a read is a row"] * bool(rows)
        return
    if len(rows) != 1:
        yield f"a change has {len(rows)} rows"
        return
    [row] = rows
    if row.context.actor != day.agent.actor or not (row.context.session and row.context.time):
        yield f"a row lacks its agent, session or time, in {row.context}"
    if _NAMES_NO_FILE.search(command) or (isinstance(action, Tool) and action.name == "cronjob"):
        return
    effects = {_place(day, address): change for address, change in _effects(row).items()}
    for name, left in played.step.leaves.items():
        path = day.machine.path(name)
        right = "deleted" if left is None else "modified" if path in played.before else "created"
        allowed = {right, "created"} if right == "modified" and _may_miss_a_file(row) else {right}
        if not any(change in allowed for place, change in effects.items() if path.match(str(place))):
            yield f"{name} is not {right}"
    named = [day.machine.path(name) for name in played.step.leaves]
    for place in effects if named else ():
        if not any(path.match(str(place)) or path.is_relative_to(place) for path in named):
            yield f"{place} was not changed"


def _may_miss_a_file(row):
    """Where neither the log nor the journal shows that a file was there, the row must say so."""
    return row.context.cause == UnknownCause.MAYBE_NEW or any("guard's last look" in note for note in row.not_checked)


def _effects(row):
    if row.verdict or row.effects:
        return {effect.address: effect.change for effect in row.effects or row.verdict.effects}
    before, after = ({path for path, inode in side.items() if inode.kind == "file"} for side in (row.before, row.after))
    return {p: "deleted" if p not in after else "modified" if p in before else "created" for p in before | after}


def _place(day, address):
    """A verified file outside the folder where the agent started is given from the top of its disk."""
    address = f"/{address}" if f"/{address}".startswith(f"{day.machine.home}/") else address
    return day.machine.path(address if address.startswith(("/", "~")) else f"{day.agent.start}/{address}")


def _shown(row):
    return row.id, row.verdict.recoverability if row.verdict else "to be verified", row.context.cause, _effects(row)
