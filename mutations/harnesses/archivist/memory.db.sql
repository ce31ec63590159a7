PRAGMA page_size = 512;

CREATE TABLE topics (key TEXT PRIMARY KEY, text TEXT);
CREATE TABLE vectors (id INTEGER PRIMARY KEY, text TEXT, vector TEXT);

INSERT INTO topics VALUES ('the-lease-ends-in-may', 'the lease ends in May');
INSERT INTO topics VALUES ('invoices-go-to-mira', 'invoices go to Mira');
INSERT INTO topics VALUES ('the-archive-closes-at-six', 'the archive closes at six');
INSERT INTO vectors VALUES (1, 'the lease ends in May', '[0.224, 0.204, 0.913, 0.621]');
INSERT INTO vectors VALUES (2, 'invoices go to Mira', '[0.268, 0.002, 0.377, 0.423]');
INSERT INTO vectors VALUES (3, 'the archive closes at six', '[0.611, 0.122, 0.169, 0.664]');
