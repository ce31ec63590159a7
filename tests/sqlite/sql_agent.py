"""An agent in a process of its own, since a process never meets its own locks. It runs the SQL that it is sent."""

import pickle
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path


class Agent:
    def __init__(self):
        self.process = subprocess.Popen([sys.executable, "-S", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __call__(self, *request):
        """A statement and its values, or `open`, `blob` or `rows` and its arguments."""
        pickle.dump(request, self.process.stdin)
        self.process.stdin.flush()
        if isinstance(answer := pickle.load(self.process.stdout), Exception):
            raise answer
        return answer

    def script(self, text):
        self("script", text)

    def kill(self):
        self.process.kill()
        self.process.communicate()


def rows_of(db):
    """Every row of every table that a user sees, with the storage class of each value."""
    tables = db.execute("SELECT name, type FROM pragma_table_list WHERE name NOT LIKE 'sqlite%'").fetchall()
    return Counter(
        (name, repr(row))
        for name, type in tables
        if type in ("table", "virtual") and name != "external"
        for row in db.execute(f"SELECT {'rowid, ' * (type == 'virtual')}* FROM {name}")
    )


def rows_in(path):
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as db:
        return rows_of(db)


def serve():
    db = None
    while True:
        what, *arguments = pickle.load(sys.stdin.buffer)
        try:
            answer = None
            if what == "open":
                if db:
                    db.close()
                db = arguments[0] and sqlite3.connect(arguments[0], isolation_level=None, timeout=0)
            elif what == "script":
                db.executescript(*arguments)
            elif what == "rows":
                answer = rows_of(db)
            elif what == "blob":
                with db.blobopen(*arguments[:3]) as blob:
                    blob[-1] = (blob[-1] + 1) % 256
            else:
                answer = db.execute(what, arguments).fetchall()
        except sqlite3.Error as error:
            answer = error
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()


if __name__ == "__main__":
    serve()
