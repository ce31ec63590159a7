-- Version 1 of the audit database. docs/reference/audit.md describes it.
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
