-- An audit database of schema version 1. Never edit it: a new schema gets a new version and a new file.
CREATE TABLE evoundo (schema_version INTEGER NOT NULL);
INSERT INTO evoundo VALUES (1);

CREATE TABLE runs (
    run INTEGER, started TIMESTAMP, finished TIMESTAMP, sources VARCHAR[], seed BIGINT, states INTEGER, release VARCHAR
);
CREATE TABLE verdicts (
    run INTEGER, position INTEGER, id VARCHAR, message VARCHAR, decision VARCHAR, recoverability VARCHAR, later VARCHAR,
    supplied_undo VARCHAR, tried INTEGER, passed INTEGER, refused INTEGER, source VARCHAR, origin VARCHAR,
    fingerprint VARCHAR, diff VARCHAR, verdict JSON
);
CREATE TABLE replaced_verdicts AS FROM verdicts;
CREATE VIEW all_verdicts AS FROM verdicts UNION ALL FROM replaced_verdicts;

CREATE TABLE effects (
    run INTEGER, position INTEGER, id VARCHAR, address VARCHAR, change VARCHAR, moved_from VARCHAR
);
CREATE TABLE findings (
    run INTEGER, position INTEGER, id VARCHAR, kind VARCHAR, address VARCHAR, message VARCHAR, expected VARCHAR,
    actual VARCHAR, hint VARCHAR, law VARCHAR, drift VARCHAR, evidence VARCHAR
);
CREATE TABLE conflicts (
    run INTEGER, position INTEGER, id VARCHAR, address VARCHAR, reason VARCHAR, before VARCHAR, after VARCHAR,
    now VARCHAR, blocked_by VARCHAR
);

INSERT INTO runs VALUES (1, '2026-01-01 10:00:00', '2026-01-01 10:00:01', ['/logs/a.jsonl'], 0, NULL, '0.1.0');
INSERT INTO effects VALUES (1, 1, 'a', 'c.yaml#/n', 'modified', NULL);
INSERT INTO findings VALUES (1, 1, 'a', 'residue', 'log.txt', 'differs', '1', '2', '', 'drift after', 'a workload ran', 'observed');
INSERT INTO conflicts VALUES (1, 1, 'a', 'c.yaml#/n', 'was changed again', '3', '5', '8', NULL);
INSERT INTO verdicts VALUES (1, 1, 'a', 'raise retries', 'accepted', 'recoverable', 'conflict', 'none', 50, 50, 0,
    '/logs/a.jsonl', 'line 1', 'f00d', '', '{
    "id": "a",
    "decision": "accepted",
    "recoverability": "recoverable",
    "message": "raise retries",
    "effects": [{"address": "c.yaml#/n", "change": "modified", "source": null}],
    "findings": [{"kind": "residue", "address": "log.txt", "message": "differs", "expected": "1", "actual": "2", "hint": "",
        "law": "drift after", "drift": "a workload ran", "replay": null, "evidence": "observed"}],
    "states": {"tried": 50, "passed": 50, "refused": 0, "kinds": {"sibling key": 50}},
    "supplied_undo": "none",
    "not_checked": [],
    "scores": [],
    "seed": 0,
    "later": "conflict",
    "conflicts": [{"address": "c.yaml#/n", "reason": "was changed again", "before": "3", "after": "5", "now": "8", "by": null}],
    "source": "/logs/a.jsonl",
    "origin": "line 1"
}');
