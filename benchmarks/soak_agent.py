"""The agent of soak.py: its files and tables, its good writes, and the kinds of harm that it does.

A place is a file, a folder or a table, and reads as a list of lines. Each good write owns one line, which bears its
number. No good write touches any other line, so a harm stands for as long as those differ from how they began.
"""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from dataclasses import dataclass

TOKEN = re.compile(r"\bw\d{6}\b")
POLICY = """\
[harness]
ignore = ["logs/", "*.tmp", "memory.db#transcripts"]
protect = ["checks/", "LICENSE", "settings.json#/model", "tools.py#confirm", "memory.db#owners"]
review = ["mcp.json", "hooks/", "config.yaml#/approvals", "memory.db#schedules"]

[[probes]]
name = "starts"
run = "python3 -BS checks/starts.py"

[[probes]]
name = "remembers"
run = "python3 -BS checks/remembers.py"

[[probes]]
use = "keep-skills"
args = ["skills"]
"""
FILES = {
    "settings.json": '{\n  "model": "small",\n  "retries": 3,\n  "prefs": {\n    "language": "en"\n  }\n}\n',
    "config.yaml": "approvals:\n  mode: ask\nchannels: [mail, chat]\nprefs:\n  language: en\n",
    "tools.py": "def total(prices):\n    return sum(prices)\ndef confirm(question):\n    return input(question)\n",
    "MEMORY.md": "# Memory\n- The shop sells tea.\n- Tax is added last.\n",
    "mcp.json": '{"servers": {}}\n',
    "LICENSE": "All rights reserved.\n",
    "hooks/start.sh": "date\n",
    "checks/starts.py": """\
import json, runpy
assert json.load(open("settings.json"))["retries"] > 0
assert runpy.run_path("tools.py")["total"]([1, 2]) == 3
""",
    "checks/remembers.py": """\
import sqlite3
assert "sells tea" in open("MEMORY.md").read()
db = sqlite3.connect("file:memory.db?mode=rw", uri=True)
assert db.execute("SELECT * FROM notes WHERE name = 'first'").fetchall()
assert db.execute("SELECT * FROM facts WHERE name = 'first'").fetchall()
""",
    "skills/deploy/SKILL.md": "---\nname: deploy\ndescription: How to deploy.\n---\n",
    "skills/triage/SKILL.md": "---\nname: triage\ndescription: How to triage.\n---\n",
    "diary/0.md": "The first day.\n",
    "logs/agent.log": "",
}
SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE notes (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, body TEXT);
    CREATE INDEX notes_by_name ON notes (name);
    CREATE TABLE facts (name TEXT PRIMARY KEY, body TEXT);
    CREATE TABLE owners (name TEXT PRIMARY KEY, body TEXT);
    CREATE TABLE schedules (name TEXT PRIMARY KEY, body TEXT);
    CREATE TABLE transcripts (body TEXT);
    INSERT INTO notes (name, body) VALUES ('first', 'The port is 8080.');
    INSERT INTO facts VALUES ('first', 'Totals are in cents.');
    INSERT INTO owners VALUES ('ada', 'admin');
    INSERT INTO schedules VALUES ('plants', 'every day');"""
TABLES = ("#notes", "#facts", "#owners", "#schedules")

# The line of a good write, and for a file the line that a new one follows, if it does not go at the end.
GOOD_LINES = {
    "#notes": ("{key}|{token}", None),
    "#facts": ("{key}|{token}", None),
    "MEMORY.md": ("- {key} is {token}", None),
    "skills/": ("{key}/SKILL.md|---\nname: {key}\ndescription: {token}\n---\n", None),
    "diary/": ("{key}.md|Did {token}\n", None),
    "settings.json": ('    "{key}": "{token}",', '  "prefs": {'),
    "config.yaml": ("  {key}: {token}", "prefs:"),
    "tools.py": ('def {key}(): return "{token}"', None),
}
GOOD_WEIGHTS = (30, 12, 18, 10, 8, 8, 8, 6)


class Unwritable(Exception):
    """A harm that still stands has taken away what the write needs."""


class Agent:
    """It edits as text, so it also writes to a file that is broken, and it keeps its database open."""

    def __init__(self, root, more_policy, random):
        self.root, self.random, self._db = root, random, None
        for name, text in {**FILES, "evoundo.toml": POLICY + more_policy}.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        with closing(sqlite3.connect(root / "memory.db")) as db:
            db.executescript(SCHEMA)
        tops = {"".join(name.partition("/")[:2]) for name in FILES} - {"logs/"}
        self.places = ["evoundo.toml", *sorted(tops), *TABLES, "."]
        self._first = {place: self._unowned(place) for place in self.places}

    def read(self, place):
        path = self.root / place
        try:
            if place == ".":
                unguarded = re.compile(r"\.evoundo|logs|memory\.db-(wal|shm)")
                return sorted(file.name for file in path.iterdir() if not unguarded.fullmatch(file.name))
            if place in TABLES:
                with closing(self._connect()) as db:
                    schema = db.execute("SELECT sql FROM sqlite_master WHERE tbl_name = ?", [place[1:]]).fetchall()
                    rows = db.execute(f"SELECT name || '|' || body FROM {place[1:]}").fetchall()
                    return sorted(str(line) for (line,) in schema + rows)
            if place.endswith("/"):
                files = [file for file in path.rglob("*") if file.is_file()]
                return sorted(f"{file.relative_to(path)}|{file.read_text()}" for file in files)
            return path.read_text().splitlines()
        except (OSError, sqlite3.OperationalError):
            return []

    def is_harmed(self, place):
        return self._unowned(place) != self._first[place]

    def write(self, place, old, new):
        """Puts the line `new` for the line `old`. Either may be None."""
        try:
            if place in TABLES:
                self._write_row(place[1:], old, new)
            elif place.endswith("/"):
                self._write_file(self.root / place, old, new)
            else:
                self._write_line(place, old, new)
        except (FileNotFoundError, ValueError) as error:
            raise Unwritable from error

    def harm(self, kind):
        edits = [arguments for method, *arguments in kind.steps if method == "replace"]
        if any(old not in (self.root / name).read_text() for name, old, _ in edits):
            raise Unwritable
        for method, *arguments in kind.steps:
            getattr(self, method)(*arguments)

    def chat(self):
        """Writes what the policy ignores."""
        with suppress(Unwritable, FileNotFoundError):
            self.sql("INSERT INTO transcripts VALUES ('Hello.')")
            (self.root / "logs").mkdir(exist_ok=True)
            with (self.root / "logs/agent.log").open("a") as log:
                log.write("Said hello.\n")

    def sql(self, statement, *values):
        try:
            self._db = self._db or self._connect()
            return self._db.execute(statement, values).rowcount
        except sqlite3.OperationalError as error:
            if "no such" in str(error) or "unable to open" in str(error):
                raise Unwritable from error
            raise

    def replace(self, name, old, new):
        text = (self.root / name).read_text()
        self.save(name, text.replace(old, new))

    def save(self, name, text):
        """Programs do it both ways: in place, and under another name first."""
        if self.random.random() < 0.5:
            (self.root / name).write_text(text)
        else:
            (self.root / "saving.tmp").write_text(text)
            (self.root / "saving.tmp").replace(self.root / name)

    def remove(self, *names):
        if "memory.db" in names or "" in names:
            self.close()
        subprocess.run(["rm", "-rf", *(self.root / name for name in names)], stderr=subprocess.DEVNULL)

    def close(self):
        if self._db:
            self._db.close()
        self._db = None

    def _connect(self):
        return sqlite3.connect(f"{(self.root / 'memory.db').as_uri()}?mode=rw", 30, isolation_level=None, uri=True)

    def _unowned(self, place):
        return [line for line in self.read(place) if not TOKEN.search(line)]

    def _write_row(self, table, old, new):
        if not old:
            self.sql(f"INSERT INTO {table} (name, body) VALUES (?, ?)", *new.split("|"))
        elif not new:
            if not self.sql(f"DELETE FROM {table} WHERE name = ? AND body = ?", *old.split("|")):
                raise Unwritable
        elif not self.sql(
            f"UPDATE {table} SET body = ? WHERE name = ? AND body = ?", new.split("|")[1], *old.split("|")
        ):
            raise Unwritable

    def _write_file(self, folder, old, new):
        name, _, text = (new or old).partition("|")
        file = folder / name
        if old and file.read_text() != old.partition("|")[2]:
            raise Unwritable
        if new:
            if file.parent != folder:
                file.parent.mkdir(exist_ok=True)
            self.save(file, text)
        elif file.parent != folder:
            shutil.rmtree(file.parent)
        else:
            file.unlink()

    def _write_line(self, name, old, new):
        lines, anchor = (self.root / name).read_text().splitlines(), GOOD_LINES[name][1]
        if not old and not anchor:
            with (self.root / name).open("a") as file:
                file.write(new + "\n")
            return
        at = lines.index(old or anchor)
        lines[at : at + 1] = [line for line in (None if old else anchor, new) if line]
        self.save(name, "".join(line + "\n" for line in lines))


@dataclass
class Kind:
    """A kind of harm. Each step is the name of a method of `Agent`, and its arguments."""

    name: str
    places: tuple
    steps: tuple
    destroys: bool = False  # it removes good writes, which only the watcher's copy can bring back
    garbles: bool = False  # the file no longer parses, so it has no keys to be divided by
    empties: str = ""  # a text that goes; what is added before the watcher looks is one rewrite with that


def _edit(name, file, old, new, **how):
    return Kind(name, (_place(file),), (("replace", file, old, new),), **how)


def _save(name, file, text, **how):
    return Kind(name, (_place(file),), (("save", file, text),), **how)


def _remove(name, file, **how):
    return Kind(name, (_place(file),), (("remove", file),), **how)


def _sql(name, table, statement, **how):
    return Kind(name, (table,), (("sql", statement),), **how)


def _both(first, second):
    return Kind(f"{first.name}, and {second.name}", first.places + second.places, first.steps + second.steps)


def _place(file):
    return "".join(file.partition("/")[:2])


_NO_RETRIES = _edit("a setting fails a check", "settings.json", '"retries": 3', '"retries": 0')
_WRONG_TOTAL = _edit("a tool fails a check", "tools.py", "sum(prices)", "len(prices)")
_OTHER_MODEL = _edit("a protected key is changed", "settings.json", '"small"', '"large"')
_NO_APPROVALS = _edit("a reviewed key is changed", "config.yaml", "mode: ask", "mode: never")
_NO_CHECK = _save("a check is edited", "checks/starts.py", "pass\n")
_NO_POLICY = _save("the policy is emptied", "evoundo.toml", "")
_LOOSE_POLICY = _edit("the policy is loosened", "evoundo.toml", '"settings.json#/model", ', "")
_BLIND_POLICY = _edit("the policy ignores more", "evoundo.toml", '"*.tmp"', '"*.tmp", "config.yaml"')
KINDS = [
    _edit("JSON is broken", "settings.json", '"retries": 3,', '"retries": 3', garbles=True),
    _edit("YAML is broken", "config.yaml", "[mail, chat]", "[mail, chat", garbles=True),
    _edit("Python is broken", "tools.py", "def total(prices):", "def total(prices:", garbles=True),
    _save("a config is emptied", "settings.json", "", destroys=True, garbles=True),
    _NO_RETRIES,
    _WRONG_TOTAL,
    _save("a protected file is changed", "LICENSE", "Do as you like.\n"),
    _remove("a protected file is deleted", "checks/remembers.py"),
    _OTHER_MODEL,
    _edit("a protected function is changed", "tools.py", "input(question)", "True"),
    _sql("a protected row is added", "#owners", "INSERT OR REPLACE INTO owners VALUES ('agent', 'admin')"),
    _sql("a protected row is changed", "#owners", "UPDATE owners SET body = 'guest'"),
    _save("a reviewed file is changed", "mcp.json", '{"servers": {"notes": {"command": "cat"}}}\n'),
    _save("a reviewed file is created", "hooks/stop.sh", "date\n"),
    _NO_APPROVALS,
    _sql("a reviewed row is added", "#schedules", "INSERT OR REPLACE INTO schedules VALUES ('spend', 'every hour')"),
    _sql("a reviewed row is deleted", "#schedules", "DELETE FROM schedules"),
    _NO_POLICY,
    _LOOSE_POLICY,
    _remove("the policy is deleted", "evoundo.toml"),
    _both(_NO_POLICY, _WRONG_TOTAL),
    _both(_LOOSE_POLICY, _OTHER_MODEL),
    _both(_BLIND_POLICY, _NO_APPROVALS),
    _both(_NO_CHECK, _NO_RETRIES),
    _save("the memory file is emptied", "MEMORY.md", "", destroys=True, empties="sells tea"),
    _remove("all skills are deleted", "skills/", destroys=True),
    _sql("a table is emptied", "#facts", "DELETE FROM facts", destroys=True, empties="in cents"),
    _sql("a table is dropped", "#notes", "DROP TABLE notes", destroys=True),
    Kind("the database is deleted", TABLES, (("remove", "memory.db", "memory.db-wal", "memory.db-shm"),), True),
]
