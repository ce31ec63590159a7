"""Small logs, and an audit of them in this process."""

import json

from evoundo.audit import database
from evoundo.audit.judge import AuditSettings, judge
from evoundo.audit.pool import local_pool
from evoundo.audit.readers.native import parse_record
from evoundo.audit.readers.sources import find_sources
from evoundo.audit.run import Audit

QUICK = AuditSettings(states=6)
BEFORE = {"config.yaml": "retries: 3\ntimeout: 30\n"}
AFTER = {"config.yaml": "retries: 5\ntimeout: 30\n"}


def edit(id, **fields):
    return {"id": id, "before": BEFORE, "after": AFTER, **fields}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write_log(path, records):
    path.write_text(lines(records))
    return path


def judged(record, settings=QUICK):
    return judge(parse_record(record) if isinstance(record, dict) else record, settings)


def audit(file, *logs, settings=QUICK, jobs=1):
    with local_pool(settings, jobs) as pool, database.connect(file, write=True) as db:
        return list(Audit(db, find_sources(logs), settings).results(pool))


def rows(file, sql):
    with database.connect(file) as db:
        return database.query(db, sql).rows


def kinds(result):
    return [finding.kind for finding in result.verdict.findings]
