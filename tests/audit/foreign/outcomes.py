"""What an audit makes of another agent's log, in a form that is short to assert."""

from audit.logs import judged, write_log

from evoundo.audit.judge import AuditSettings
from evoundo.audit.readers.sources import read_records


def results(path):
    return [judged(record, AuditSettings(states=2)) for record in read_records(path)]


def outcome(result):
    effects = [f"{effect.change} {effect.address}" for effect in result.verdict.effects]
    return (result.verdict.recoverability, *effects)


def outcomes(path, lines=None):
    return [outcome(result) for result in results(path if lines is None else write_log(path, lines))]
