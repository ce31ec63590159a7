"""What an audit makes of another agent's log, in a form that is short to assert."""

from contextlib import closing

from audit.logs import judged, write_log

from evoundo.audit.judge import AuditSettings
from evoundo.audit.readers.foreign.calls import LOOKS, ToolCall
from evoundo.audit.readers.log import Log
from evoundo.audit.readers.sources import read_records


def results(path):
    return [judged(record, AuditSettings(states=2)) for record in read_records(path)]


def outcome(result):
    effects = [f"{effect.change} {effect.address}" for effect in result.verdict.effects]
    return (result.verdict.recoverability, *effects)


def outcomes(path, lines=None):
    return [outcome(result) for result in results(path if lines is None else write_log(path, lines))]


def rows(*paths):
    """A change that is still to be verified is given as its files before and after."""

    def files(state):
        return {path: inode.content.read().decode() for path, inode in state.items() if hasattr(inode, "content")}

    return [
        record.verdict.recoverability if record.verdict else (files(record.before), files(record.after))
        for record in read_records(*paths)
    ]


def calls_of(reader, path, lines=None):
    with closing(Log(path if lines is None else write_log(path, lines))) as log:
        return [event for one in reader.transcripts(log) for event in one.events if isinstance(event, ToolCall)]


def changes(calls):
    """As "done: delete a", for each call that changes something and was not refused."""
    acts = ((call, [f"{act.verb} {act.target}" for act in call.acts if act.verb not in LOOKS]) for call in calls)
    return [f"{call.ending}: {', '.join(made)}" for call, made in acts if made and call.ending != "refused"]
