PRAGMA page_size = 512;

CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT);
CREATE TABLE tags (note INTEGER, tag TEXT);
CREATE VIRTUAL TABLE search USING fts5(text, content=notes, content_rowid=id);

CREATE TRIGGER added AFTER INSERT ON notes BEGIN
  INSERT INTO search (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER removed AFTER DELETE ON notes BEGIN
  INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
END;
CREATE TRIGGER changed AFTER UPDATE ON notes BEGIN
  INSERT INTO search (search, rowid, text) VALUES ('delete', old.id, old.text);
  INSERT INTO search (rowid, text) VALUES (new.id, new.text);
END;

INSERT INTO facts VALUES ('city', 'Oslo'), ('editor', 'vim'), ('project', 'atlas');
INSERT INTO notes VALUES (1, 'the survey is stale'), (2, 'prefers preprints'), (3, 'the index is stale'), (4, 'cite pages');
INSERT INTO tags VALUES (1, 'papers'), (2, 'papers'), (3, 'upkeep'), (4, 'style');
