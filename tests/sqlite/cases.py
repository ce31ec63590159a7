"""Mutations of a database, each with the work that came after it."""

from databases import KEEPERS, NOTES, SEARCH

ADD = "INSERT INTO notes (id, body) VALUES (9, 'more tea')"
CHURN = "DELETE FROM notes WHERE id = 1; UPDATE notes SET body = 'dog'; INSERT INTO notes VALUES (3, 'fish', 3)"
TAGS = "CREATE TABLE tags (name, n); INSERT INTO tags VALUES ('a', 1), ('a', 1), ('b', 2);"
FAMILY = NOTES + "CREATE TABLE links (id INTEGER PRIMARY KEY, note REFERENCES notes ON DELETE CASCADE);"
USERS = "CREATE TABLE users (id INTEGER PRIMARY KEY, name UNIQUE); INSERT INTO users VALUES (1, 'a'), (2, 'b');"
AUDIT = """CREATE TABLE audit (what);
    CREATE TRIGGER a1 AFTER INSERT ON notes BEGIN INSERT INTO audit VALUES ('+' || new.id); END;
    CREATE TRIGGER a2 AFTER DELETE ON notes BEGIN INSERT INTO audit VALUES ('-' || old.id); END;"""
TOTAL = """CREATE TABLE a_total (id INTEGER PRIMARY KEY, n); INSERT INTO a_total VALUES (1, 2);
    CREATE TRIGGER up AFTER INSERT ON notes BEGIN UPDATE a_total SET n = n + 1; END;
    CREATE TRIGGER down AFTER DELETE ON notes BEGIN UPDATE a_total SET n = n - 1; END;"""
CONTENTLESS = "CREATE VIRTUAL TABLE search USING fts5(body, content=''%s);"
FILL = "INSERT INTO search(rowid, body) SELECT id, body FROM notes;"
ODD = '''CREATE TABLE "a/b ""c""" ("x, y" TEXT PRIMARY KEY, [select], `rowid`, "); DROP TABLE t; --");
    INSERT INTO "a/b ""c""" VALUES ('k/1', 1, 2, 3), ('7', 1, 2, 3);'''


def full_text(module):
    return (
        f"""CREATE VIRTUAL TABLE f USING {module}(a, b, c);
        INSERT INTO f VALUES ('tea', 'x', 'ana'), ('cat', 'y', 'bo'), ('end', 'z', 'cy');""",
        "DELETE FROM f WHERE rowid = 1; UPDATE f SET a = 'dog' WHERE rowid = 2",
        "INSERT INTO f VALUES ('more tea', 'w', 'di'); UPDATE f SET b = 'q' WHERE rowid = 2",
    )


def rebuilt(columns, selected="*"):
    return f"""CREATE TABLE new ({columns}); INSERT INTO new SELECT {selected} FROM notes;
        DROP TABLE notes; ALTER TABLE new RENAME TO notes"""


# The start, the mutation, later work, and that work as it would be done without the mutation where that differs.
CLEAN = {
    "rows": (NOTES, CHURN, ADD),
    "another column of the row": (NOTES, "UPDATE notes SET body = 'x'", "UPDATE notes SET n = 7"),
    "already put back": (NOTES, "UPDATE notes SET n = 5", "UPDATE notes SET n = id"),
    "created and removed since": (NOTES, ADD, "DELETE FROM notes WHERE id = 9"),
    "storage classes": (
        "CREATE TABLE t (k PRIMARY KEY, v); INSERT INTO t VALUES (1, 1), ('1', 1.0), (x'31', '1'), (1.5, x'31');",
        "UPDATE t SET v = CASE typeof(v) WHEN 'integer' THEN 1.0 WHEN 'real' THEN 1 "
        "WHEN 'text' THEN x'31' ELSE '1' END",
        "INSERT INTO t VALUES (2, 9e999)",
    ),
    "bad text": (
        "CREATE TABLE t (k PRIMARY KEY, v); "
        "INSERT INTO t VALUES (CAST(x'ff' AS TEXT), CAST(x'6100fe' AS TEXT)), (1, 1);",
        "DELETE FROM t",
        "INSERT INTO t VALUES (x'ff', 2)",
    ),
    "case under NOCASE": (
        "CREATE TABLE t (k TEXT COLLATE NOCASE PRIMARY KEY, v COLLATE NOCASE); "
        "INSERT INTO t VALUES ('a', 'a'), ('b', 'b');",
        "UPDATE t SET k = 'A' WHERE k = 'a'; UPDATE t SET v = 'B' WHERE k = 'b'",
        "INSERT INTO t VALUES ('c', 'c')",
    ),
    "UTF-16": ("PRAGMA encoding = 'UTF-16be';" + NOTES, CHURN, ADD),
    "keyless copy added": (TAGS, "INSERT INTO tags VALUES ('a', 1)", "INSERT INTO tags VALUES ('a', 1)"),
    "keyless copy removed": (TAGS, "DELETE FROM tags WHERE rowid = 1", "VACUUM; INSERT INTO tags VALUES ('c', 3)"),
    "keyless rowid reused": (TAGS, "DELETE FROM tags WHERE n = 2", "INSERT INTO tags VALUES ('c', 3)"),
    "keyless edit": (TAGS, "UPDATE tags SET n = 5 WHERE n = 2", "INSERT INTO tags VALUES ('c', 3)"),
    "NULL keys": (
        "CREATE TABLE t (k TEXT PRIMARY KEY, v); INSERT INTO t VALUES (NULL, 1), (NULL, 2), ('a', 3);",
        "DELETE FROM t WHERE v IN (1, 3); INSERT INTO t VALUES (NULL, 2)",
        "INSERT INTO t VALUES (NULL, 9)",
    ),
    "WITHOUT ROWID": (
        "CREATE TABLE t (a, b, v, PRIMARY KEY (b, a)) WITHOUT ROWID; INSERT INTO t VALUES (1, 'x', 1), (2, 'x', 2);",
        "DELETE FROM t WHERE a = 1; UPDATE t SET v = 0; INSERT INTO t VALUES (3, 'y', 3)",
        "INSERT INTO t VALUES (1, 'y', 9)",
    ),
    "generated columns": (
        "CREATE TABLE t (k INTEGER PRIMARY KEY, d AS (v * 2) STORED, v INT, e AS (v + 1)); "
        "INSERT INTO t VALUES (1, 1);",
        "DELETE FROM t; ALTER TABLE t DROP COLUMN e",
        "INSERT INTO t VALUES (2, 2)",
    ),
    "odd names": (ODD, '''DELETE FROM "a/b ""c""" WHERE "x, y" = '7'; UPDATE "a/b ""c""" SET rowid = 9''', ""),
    "traded UNIQUE values": (
        USERS,
        "UPDATE users SET name = id; UPDATE users SET name = iif(id = 1, 'b', 'a')",
        "INSERT INTO users VALUES (3, 'c')",
    ),
    "triggers fire once": (NOTES + AUDIT, CHURN, ADD),
    "a trigger that forbids": (
        NOTES + "CREATE TRIGGER no BEFORE DELETE ON notes BEGIN SELECT raise(ABORT, 'append only'); END;",
        "INSERT INTO notes VALUES (3, 'x', 3)",
        ADD,
    ),
    "a total kept by triggers": (NOTES + TOTAL, "DELETE FROM notes WHERE id = 1", ADD),
    "external content": (NOTES + SEARCH + KEEPERS + AUDIT, CHURN, ADD),
    "external content kept by the program": (
        NOTES + SEARCH,
        CHURN + "; INSERT INTO search(search) VALUES ('rebuild')",
        ADD + "; INSERT INTO search(rowid, body) VALUES (9, 'more tea')",
    ),
    "external FTS4": (
        NOTES + "CREATE VIRTUAL TABLE search USING fts4(body, content=notes); " + FILL.replace("rowid", "docid"),
        CHURN + "; INSERT INTO search(search) VALUES ('rebuild')",
        ADD + "; INSERT INTO search(docid, body) VALUES (9, 'more tea')",
    ),
    "contentless": (NOTES + CONTENTLESS % "" + FILL + KEEPERS, CHURN, ADD),
    "contentless with stems": (NOTES + CONTENTLESS % ", tokenize=porter" + FILL + KEEPERS, CHURN, "CREATE TABLE t (a)"),
    "contentless dropped": (NOTES + CONTENTLESS % ", tokenize=porter" + FILL, "DROP TABLE search", ADD),
    **{module: full_text(module) for module in ("fts3", "fts4", "fts5")},
    "index created": (NOTES, SEARCH + KEEPERS, ADD),
    "index dropped": (
        NOTES + SEARCH + KEEPERS,
        "DROP TRIGGER ai; DROP TRIGGER ad; DROP TRIGGER au; DROP TABLE search",
        ADD,
    ),
    "full-text table dropped": (full_text("fts5")[0] + NOTES, "DROP TABLE f", ADD),
    "full-text table defined anew": (
        full_text("fts5")[0],
        """CREATE TABLE t AS SELECT rowid AS id, * FROM f; DROP TABLE f;
        CREATE VIRTUAL TABLE f USING fts5(a, b, c, tokenize=porter); INSERT INTO f(rowid, a, b, c) SELECT * FROM t;
        DROP TABLE t""",
        "INSERT INTO f VALUES ('running', 'w', 'di')",
    ),
    "rtree": (
        "CREATE VIRTUAL TABLE r USING rtree(id, lo, hi, +tag); "
        "INSERT INTO r VALUES (1, 0.1, 0.7, 'a'), (2, 1, 2, 'b');",
        "DELETE FROM r WHERE id = 1; UPDATE r SET hi = 5.3",
        "INSERT INTO r VALUES (3, 4, 5, 'c')",
    ),
    "a cascade": (
        FAMILY + "INSERT INTO links VALUES (1, 1), (2, 2);",
        "PRAGMA foreign_keys = ON; DELETE FROM notes WHERE id = 1",
        "INSERT INTO links VALUES (7, 2)",
    ),
    "table created": (NOTES, TAGS + "CREATE INDEX i ON tags(name); CREATE VIEW v AS SELECT * FROM tags", ADD),
    "table dropped": (NOTES + TAGS + "CREATE INDEX i ON tags(name);", "DROP TABLE tags", ADD),
    "table renamed": (
        FAMILY + AUDIT + "CREATE INDEX i ON notes(body); CREATE VIEW v AS SELECT * FROM notes;",
        "ALTER TABLE notes RENAME TO facts; DELETE FROM facts WHERE id = 2",
        ADD.replace("notes", "facts") + "; CREATE INDEX j ON facts(n)",
        ADD + "; CREATE INDEX j ON notes(n)",
    ),
    "full-text table renamed": (full_text("fts5")[0] + NOTES, "ALTER TABLE f RENAME TO g", ADD),
    "renamed beside a broken view": (
        NOTES,
        "ALTER TABLE notes RENAME n TO m; CREATE VIEW v AS SELECT n FROM notes",
        ADD,
    ),
    "column renamed": (NOTES + AUDIT, "ALTER TABLE notes RENAME body TO text", ADD.replace("body", "text"), ADD),
    "column added": (
        NOTES + AUDIT + SEARCH + KEEPERS + "CREATE INDEX i ON notes(body);",
        "ALTER TABLE notes ADD tag NOT NULL DEFAULT 'x'; UPDATE notes SET tag = id; CREATE INDEX j ON notes(tag)",
        ADD + "; ALTER TABLE notes ADD other; UPDATE notes SET other = 1",
    ),
    "column dropped": (NOTES + AUDIT, "ALTER TABLE notes DROP body", "INSERT INTO notes (id, n) VALUES (9, 9)"),
    "keyless column dropped": (TAGS, "ALTER TABLE tags DROP n", "INSERT INTO tags (name) VALUES ('c')"),
    "keyless column added": (
        TAGS,
        "ALTER TABLE tags ADD x; UPDATE tags SET x = rowid",
        "INSERT INTO tags (n) VALUES (7)",
    ),
    "column retyped": (NOTES, rebuilt("id INTEGER PRIMARY KEY, body TEXT NOT NULL, n TEXT, CHECK (id > 0)"), ADD),
    "columns reordered": (NOTES, rebuilt("id INTEGER PRIMARY KEY, n, body TEXT", "id, n, body"), ADD),
    "key changed": (NOTES, rebuilt("id INTEGER, body TEXT PRIMARY KEY, n"), ADD),
    "view, trigger and version": (
        NOTES + AUDIT + "CREATE VIEW v AS SELECT 1;",
        "DROP VIEW v; CREATE VIEW v AS SELECT 2; DROP TRIGGER a2; PRAGMA user_version = 3",
        ADD + "; PRAGMA application_id = 5",
    ),
}

# The start, the mutation, later work, and the place in the way.
CONFLICTS = {
    "same cell": (NOTES, "UPDATE notes SET n = 5", "UPDATE notes SET n = 6 WHERE id = 1", "notes/1"),
    "changed row removed": (NOTES, "UPDATE notes SET n = 5", "DELETE FROM notes WHERE id = 1", "notes/1"),
    "created row edited": (NOTES, ADD, "UPDATE notes SET n = 1", "notes/9"),
    "created row has a later column": (NOTES, ADD, "ALTER TABLE notes ADD x; UPDATE notes SET x = 1", "notes/9"),
    "changed row's number reused in a full-text table": (
        "CREATE VIRTUAL TABLE f USING fts5(who, drink); INSERT INTO f VALUES ('Alice', 'tea');",
        "UPDATE f SET drink = 'coffee'",
        "DELETE FROM f; INSERT INTO f VALUES ('Bob', 'coffee')",
        "f/1",
    ),
    "key reused": (NOTES, "DELETE FROM notes WHERE id = 2", "INSERT INTO notes (body) VALUES ('new')", "notes/2"),
    "created row replaced by its UNIQUE value": (
        "CREATE TABLE facts (id INTEGER PRIMARY KEY, name UNIQUE, value);",
        "INSERT INTO facts VALUES (1, 'city', 'Oslo')",
        "REPLACE INTO facts VALUES (2, 'city', 'Rome')",
        "facts/1",
    ),
    "UNIQUE value taken": (USERS, "DELETE FROM users WHERE id = 1", "INSERT INTO users VALUES (3, 'a')", "users/1"),
    "UNIQUE value taken, update": (
        USERS.replace("UNIQUE", "UNIQUE ON CONFLICT REPLACE"),
        "UPDATE users SET name = 'z' WHERE id = 1",
        "INSERT INTO users VALUES (3, 'a')",
        "users/1",
    ),
    "keyless row edited again": (
        TAGS,
        "UPDATE tags SET n = 5 WHERE n = 2",
        "UPDATE tags SET n = 6 WHERE n = 5",
        "tags/@3",
    ),
    "created keyless row edited": (
        TAGS,
        "INSERT INTO tags VALUES ('c', 3)",
        "UPDATE tags SET n = 4 WHERE n = 3",
        "tags/@4",
    ),
    "later child": (FAMILY, ADD, "INSERT INTO links VALUES (1, 9)", "notes/9"),
    "parent gone": (FAMILY + "INSERT INTO links VALUES (1, 1);", "DELETE FROM links", "DELETE FROM notes", "links/1"),
    "later rows": (NOTES, TAGS + "CREATE INDEX i ON tags(n)", "INSERT INTO tags VALUES ('a', 1)", "tags"),
    "later rows, unrelated table of the same shape": (
        TAGS,
        "DROP TABLE tags; CREATE TABLE marks (name, n)",
        "INSERT INTO marks VALUES ('z', 1)",
        "marks",
    ),
    "later values": (NOTES, "ALTER TABLE notes ADD tag", "UPDATE notes SET tag = 1 WHERE id = 1", "notes/.tag"),
    "later index": (NOTES, "ALTER TABLE notes ADD tag", "CREATE INDEX i ON notes(tag)", "notes/.tag"),
    "later view": (NOTES, TAGS, "CREATE VIEW v AS SELECT * FROM tags", "tags"),
    "later view of a view": (NOTES, "CREATE VIEW v AS SELECT 1", "CREATE VIEW w AS SELECT * FROM v", "view:v"),
    "later foreign key": (USERS, NOTES, "CREATE TABLE links (note REFERENCES notes)", "notes"),
    "created table renamed": (NOTES, TAGS, "ALTER TABLE tags RENAME TO marks", "tags"),
    "name taken": (NOTES + TAGS, "DROP TABLE tags", "CREATE TABLE tags (other)", "tags"),
    "table dropped since": (NOTES + TAGS, CHURN, "DROP TABLE notes", "notes"),
    "later row lacks a NOT NULL value": (
        NOTES.replace("TEXT", "TEXT NOT NULL"),
        "ALTER TABLE notes DROP body",
        "INSERT INTO notes VALUES (9, 9)",
        "notes",
    ),
    "later duplicates": (
        NOTES + "CREATE UNIQUE INDEX i ON notes(body);",
        "DROP INDEX i",
        "INSERT INTO notes VALUES (9, 'tea', 9)",
        "index:i",
    ),
    "version": (NOTES, "PRAGMA user_version = 1", "PRAGMA user_version = 2", "pragma:user_version"),
    "stems written since": (NOTES + CONTENTLESS % ", tokenize=porter" + FILL + KEEPERS, CHURN, ADD, "search"),
}
