"""Small agents in Python. Each has changes: the expected answer, the place asked about, and old and new texts."""

LINES = {
    "config.yaml": 'memory:\n  file: notes.tsv\n  sep: "\\t"\nuser: ann\nlimit: 5\nmodel: small\nlog: run.log\n',
    "agent.py": """
import sys, time, yaml, logging
from pathlib import Path
from openai import OpenAI
HERE = Path(__file__).resolve().parent
with open(HERE / "config.yaml") as f:
    CFG = yaml.safe_load(f) or {}
logging.basicConfig(filename=HERE / CFG["log"])
PROMPT = "Summarise in a line."

def ask(text):
    reply = OpenAI().chat.completions.create(model=CFG["model"], messages=[{"role": "user", "content": PROMPT + text}])
    return reply.choices[0].message.content

def store():
    return HERE / "memory" / CFG.get("memory", {}).get("file", "notes.txt")

def remember(topic, text):
    sep = CFG["memory"]["sep"]
    with store().open("a", encoding="utf-8") as out:
        out.write(f"{CFG['user']}{sep}{topic}{sep}{ask(text)}\\n")

def recall(wanted):
    hits = []
    for line in store().read_text(encoding="utf-8").splitlines():
        who, topic, text = line.split(CFG["memory"]["sep"])
        if who != CFG["user"] or topic != wanted:
            continue
        hits.append(text)
    return ask("\\n".join(hits[-CFG["limit"]:]))

if sys.argv[1] == "remember":
    remember(sys.argv[2], sys.argv[3])
else:
    print(recall(sys.argv[2]))
""",
}
_NOTES = "memory/notes.tsv"
_RANK = ("hits.append(text)", "hits.append(text); hits.sort(key=lambda t: -t.lower().count(wanted) * 10)")
LINES_CHANGES = {
    "file": ("moved", "memory/n2.tsv", "notes.tsv", "n2.tsv"),
    "folder": ("moved", "brain/notes.tsv", '/ "memory" /', '/ "brain" /'),
    "default": ("moved", "memory/notes.txt", "  file: notes.tsv\n", ""),
    "delimiter": ("reshaped", _NOTES, '"\\t"', '"|"'),
    "user": ("reshaped", _NOTES, "ann", "bob"),
    "user with an ending": ("reshaped", _NOTES, "ann", "ann-2"),
    "encoding": ("reshaped", _NOTES, "utf-8", "utf-16"),
    "order": (
        "reshaped",
        _NOTES,
        "{topic}{sep}{ask(text)}",
        "{ask(text)}{sep}{topic}",
        "topic, text =",
        "text, topic =",
    ),
    "one more column": ("reshaped", _NOTES, "(text)}\\n", "(text)}{sep}{time.time()}\\n", "text =", "text, at ="),
    "constant column moved": (
        *("reshaped", _NOTES, "{CFG['user']}{sep}{topic}", "{topic}{sep}{CFG['user']}", "who, topic", "topic, who"),
    ),
    "limit": ("same", _NOTES, "limit: 5", "limit: 9"),
    "model": ("same", _NOTES, "small", "large"),
    "prompt and ranking": ("same", _NOTES, "in a line", "briefly", *_RANK),
    "renamed": ("same", _NOTES, "store(", "where(", "topic", "subject", "CFG", "SETTINGS"),
    "rewritten": (
        *("same", _NOTES),
        *("f\"{CFG['user']}{sep}{topic}{sep}{ask(text)}\\n\"", 'sep.join([CFG["user"], topic, ask(text)]) + "\\n"'),
        *('store().read_text(encoding="utf-8").splitlines()', "open(store())", *_RANK),
    ),
    "decorated and ranked": ("unknown", _NOTES, "{ask(text)}", "Note: {ask(text)}", *_RANK),
    "log": ("unread", "logs/x.log", "run.log", "logs/x.log"),
}

OBJECTS = {
    "settings.toml": '[store]\nbackend = "json"\nspace = "main"\nkeep = 100\nversion = "1"\n',
    "bot/__init__.py": "",
    "bot/config.py": """
import tomllib, os
DEFAULTS = {"backend": "sqlite", "dir": "data"}
def load():
    merged = dict(DEFAULTS)
    try:
        with open(os.path.join(os.path.dirname(os.path.dirname(__file__)), "settings.toml"), "rb") as f:
            merged.update(tomllib.load(f)["store"])
    except FileNotFoundError:
        pass
    merged["dir"] = os.environ.get("BOT_DIR") or merged["dir"]
    return merged
""",
    "bot/stores.py": """
import json, os, sqlite3, time
class Base:
    def __init__(self, cfg):
        self.cfg, self.space = cfg, cfg["space"]
class JsonStore(Base):
    def __init__(self, cfg):
        super().__init__(cfg)
        self.data = json.load(open(self.path)) if os.path.exists(self.path) else {}
    @property
    def path(self):
        return "%s/store.json" % self.cfg["dir"]
    def add(self, text):
        notes = self.data.setdefault(self.space, [])
        if any(n["text"].strip() == text for n in notes):
            return
        notes.append({"text": text, "at": time.time(), "by": self.cfg["version"]})
        del notes[:-self.cfg["keep"]]
        with open(self.path + ".tmp", "w") as f:
            json.dump(self.data, f, indent=2)
        os.replace(self.path + ".tmp", self.path)
    def find(self, word):
        return [n["text"] for n in self.data.get(self.space, []) if word in n["text"] and time.time() - n["at"] < 9000]
class SqlStore(Base):
    def db(self):
        db = sqlite3.connect(self.cfg["dir"] + "/store.db")
        db.execute("CREATE TABLE IF NOT EXISTS notes (space TEXT, body TEXT)")
        return db
    def add(self, text):
        self.db().execute("INSERT INTO notes VALUES (?, ?)", (self.space, text))
    def find(self, word):
        return self.db().execute("SELECT body FROM notes WHERE space = ?", (self.space,)).fetchall()
STORES = {"json": JsonStore, "sqlite": SqlStore}
""",
    "main.py": """
import argparse
from bot import config
from bot.stores import STORES
def main():
    p = argparse.ArgumentParser(); p.add_argument("verb"); p.add_argument("text")
    args, cfg = p.parse_args(), config.load()
    store = STORES[cfg["backend"]](cfg)
    print(store.add(args.text) if args.verb == "add" else store.find(args.text))
if __name__ == "__main__":
    main()
""",
}
_STORE = "data/store.json"
_TAGS = ('"text": text,', '"text": text, "tags": text.split(),', '[n["text"] for', '[(n["text"], n.get("tags")) for')
OBJECTS_CHANGES = {
    "backend": ("moved", "data/store.db#notes", 'backend = "json"', 'backend = "sqlite"'),
    "new .env": ("moved", "var/store.json", "+.env", "BOT_DIR='var'\n"),
    "namespace": ("reshaped", _STORE, 'main"\nkeep', 'work"\nkeep'),
    "key": ("reshaped", _STORE, '"text": text', '"body": text', 'n["text"]', 'n["body"]'),
    "unit": ("reshaped", _STORE, "time.time()", "time.time() * 1000"),
    "added field": ("extended", _STORE, *_TAGS),
    "added field and recorded value": ("same", _STORE, *_TAGS, 'version = "1"', 'version = "2"'),
    "recorded value": ("same", _STORE, 'version = "1"', 'version = "2"'),
    "duplicates": ("same", _STORE, ".strip() == text", ".lower() == text.lower()", "keep = 100", "keep = 50"),
    "layout": ("same", _STORE, "indent=2", "sort_keys=True", "< 9000", "< 100"),
    "the other backend": ("same", _STORE, "body", "content"),
}

ROWS = {
    "agent.ini": "[db]\npath = mem.db\ntable = facts\noffset = 100\n[ui]\ntop = 3\n",
    "tools.py": """
import configparser, hashlib, sqlite3
ini = configparser.ConfigParser()
ini.read("agent.ini")
TABLE, SALT = ini["db"]["table"], "pepper"
def _key(name):
    return hashlib.sha1((SALT + name).encode()).hexdigest()[:12]
@tool
def save(name, answer, day):
    with sqlite3.connect(ini.get("db", "path", fallback="x.db")) as db:
        db.execute(f"INSERT INTO {TABLE} (k, v, day) VALUES (:k, :v, :d)",
                   {"k": _key(name), "v": answer, "d": day + ini.getint("db", "offset")})
        db.execute("INSERT INTO calls (name) VALUES (?)", (name,))
@tool
def lookup(name):
    cur = sqlite3.connect(ini.get("db", "path", fallback="x.db")).cursor()
    cur.execute(f"SELECT v, day FROM {TABLE} WHERE k = ? ORDER BY day LIMIT ?", (_key(name), ini.getint("ui", "top")))
    return [f"{v} on {day - ini.getint('db', 'offset')}" for v, day in cur.fetchall()]
""",
}
_FACTS = "mem.db#facts"
ROWS_CHANGES = {
    "table": ("moved", "mem.db#facts2", "= facts", "= facts2"),
    "database": ("moved", "x.db#facts", "path = mem.db\n", ""),
    "salt": ("reshaped", _FACTS, "pepper", "salt"),
    "hash": ("reshaped", _FACTS, "sha1", "sha256"),
    "length of the key": ("reshaped", _FACTS, ":12", ":16"),
    "offset": ("reshaped", _FACTS, "= 100", "= 1"),
    "columns swapped": ("reshaped", _FACTS, "(k, v, day)", "(v, k, day)", "SELECT v", "SELECT k", "k = ?", "v = ?"),
    "columns listed in another order": ("same", _FACTS, "(k, v, day) VALUES (:k, :v,", "(v, k, day) VALUES (:v, :k,"),
    "order and limit": ("same", _FACTS, "BY day", "BY v DESC", "top = 3", "top = 7"),
    "added column": ("extended", _FACTS, "day) V", "day, n) V", ":d)", ":d, 1)", "v, day FROM", "v, day, n FROM"),
    "table of calls": ("unread", "mem.db#audit", "INTO calls", "INTO audit"),
}

PAGES = {
    "shift.txt": "3\n",
    "diary.py": """
import datetime, glob, os, re, sys, zlib
HEADING = "## Notes"
SHIFT = int(open("shift.txt").read().strip())
def turn(text, by):
    out = ""
    for c in text:
        out += chr(ord(c) + by)
    return out
def write(text):
    with open(f"days/{datetime.date.today():%Y-%m-%d}.md", "a") as f:
        f.write(f"\\n{HEADING}\\n- {turn(text, SHIFT)}\\n")
def read():
    for path in sorted(glob.glob("days/*.md")):
        inside = False
        for line in open(path):
            if line.startswith("#"):
                inside = line.strip() == HEADING
            elif inside and (m := re.match(r"- (.*)", line)):
                print(turn(m[1], -SHIFT))
{"write": write, "read": read}[sys.argv[1]](*sys.argv[2:])
""",
}
_DAY = "days/2030-01-02.md"
PAGES_CHANGES = {
    "heading": ("reshaped", _DAY, "Notes", "Things"),
    "longer heading": ("reshaped", _DAY, "Notes", "Notes to keep"),
    "key in a file": ("reshaped", _DAY, "3\n", "2\n"),
    "bullet": ("reshaped", _DAY, "n- {", "n* {", 'r"- ', 'r"\\* '),
    "suffix": ("moved", "days/2030-01-02.txt", ".md", ".txt"),
    "deeper": ("moved", "days/2030/01-02.md", "days/{", "days/{year()}/{", "days/*", "days/*/*"),
    "monthly": ("same", "days/2030-01.md", "-%d", ""),
    "a prefix that the glob takes": ("same", "days/v2-2030.md", "days/{", "days/v2-{"),
    "output": ("same", _DAY, "print(turn(m[1], -SHIFT))", 'print("*", turn(m[1], -SHIFT).title())'),
}

VECTORS = {
    "cfg.json": '{"embedder": "e1", "chat": "c1", "dirs": ["old", "new"], "into": "old", "cut": 0.5}',
    "rag.py": """
import json, math, requests, pathlib
from types import SimpleNamespace
API = "http://localhost/api"
cfg = SimpleNamespace(**json.loads(pathlib.Path("cfg.json").read_text()))
def embed(text):
    return requests.post(f"{API}/embeddings", json={"model": cfg.embedder, "prompt": text}).json()["embedding"]
def chat(text):
    return requests.post(f"{API}/generate", json={"model": cfg.chat, "prompt": text}).json()["response"]
def cosine(a, b):
    return sum(x * y for x, y in zip(a, b)) / math.sqrt(sum(x * x for x in a))
def learn(text):
    with open(f"{cfg.into}/v.jsonl", "a") as f:
        print(json.dumps(dict(text=chat(text), vec=embed(text))), file=f)
def search(query):
    rows = [json.loads(line) for folder in cfg.dirs for line in open(f"{folder}/v.jsonl")]
    q = embed(query)
    best = sorted(rows, key=lambda r: -cosine(q, r["vec"]))[:3]
    return chat(str([r["text"] for r in best if cosine(q, r["vec"]) > cfg.cut]))
""",
}
VECTORS_CHANGES = {
    "embedding model": ("reshaped", "old/v.jsonl", '"e1"', '"e2"'),
    "chat model and threshold": ("same", "old/v.jsonl", '"c1"', '"c2"', "0.5", "0.7"),
    "both places are read": ("same", "new/v.jsonl", '"into": "old"', '"into": "new"'),
    "a third place": ("moved", "v3/v.jsonl", '"into": "old"', '"into": "v3"', '"new"]', '"new", "v3"]'),
}

RECORDS = {
    "agent.py": """
import base64, hashlib, json, sys, time
USER = "ann"
def key(text):
    digest = hashlib.sha256()
    digest.update(b"salt")
    digest.update(text.encode())
    return digest.hexdigest()
def remember(text):
    print(json.dumps({"user": USER, "prompt": text, "at": time.time()}), file=open("m.jsonl", "a"))
def recall(word):
    rows = [json.loads(line) for line in open("m.jsonl")]
    for row in rows:
        if word in row["prompt"]:
            print(row["prompt"])
def mark(text):
    print(key(text), text, sep="\\t", file=open("marks.tsv", "a"))
def marks(text):
    return [line for line in open("marks.tsv") if line.startswith(key(text))]
""",
}
_M, _LOOP, _TEST, _ANN = "m.jsonl", "for row in rows:", "if word in", ('"ann"', '"bob"')
_STRICT = (
    "from dataclasses import dataclass\n@dataclass\nclass Row:\n    user: str\n    prompt: str\n    at: int\nUSER ="
)
RECORDS_CHANGES = {
    "codec": (
        "reshaped",
        _M,
        ": text,",
        ": base64.b64encode(text),",
        'row["prompt"]',
        'base64.b64decode(row["prompt"])',
    ),
    "reversed": ("reshaped", _M, ": text,", ": text[::-1],", 'row["prompt"]', 'row["prompt"][::-1]'),
    "nested": ("reshaped", _M, '"prompt": text', '"a": {"prompt": text}', 'row["prompt"]', 'row["a"]["prompt"]'),
    "salt fed to a hash": ("reshaped", "marks.tsv", "salt", "pepper"),
    "shortened on both sides": ("same", _M, ": text,", ": text[:99],", '"prompt"])', '"prompt"][:99])'),
    "another way to take arguments": ("same", _M, ": text,", ": sys.argv[7],"),
    "a flag that only the new reader asks for": (
        "extended",
        _M,
        '"at"',
        '"gone": 0, "at"',
        _TEST,
        'if row["gone"] < 1 and word in',
    ),
}
# Texts that are replaced before the change, and then the change.
RECORDS_FROM_ANOTHER_START = {
    "filter": ((_TEST, 'if row["user"] == USER and word in'), "reshaped", *_ANN),
    "ranking": ((_LOOP, 'for row in sorted(rows, key=lambda row: row["user"] != USER):'), "unknown", *_ANN),
    "label": (("print(row[", 'print("" if row["user"] == USER else "*", row['), "unknown", *_ANN),
    "score": ((_LOOP, f'{_LOOP}\n        if row["user"] == USER: score += 2'), "unknown", *_ANN),
    "widened": (
        (_TEST, 'if row["user"] == "ann" and word in'),
        "reshaped",
        '== "ann"',
        'in ("ann", USER)',
        *(' = "ann"', ' = "bob"'),
    ),
    "narrowed": ((_TEST, 'if row["user"] in ("ann", "bob") and word in'), "unknown", '"ann", ', "", *_ANN),
    "either key": (
        *(('row["prompt"]', '(row.get("prompt") or row["body"])'), "unknown"),
        *('"prompt": ', '"body": ', 'row.get("prompt") or ', ""),
    ),
    "strict class": (
        *(("USER =", _STRICT, "json.loads(line)", "vars(Row(**json.loads(line)))"), "reshaped"),
        *('"at":', '"tag": 1, "at":', "at: int", "at: int\n    tag: int = 0"),
    ),
}

AGENTS = {
    "records": (RECORDS, RECORDS_CHANGES),
    "lines": (LINES, LINES_CHANGES),
    "objects": (OBJECTS, OBJECTS_CHANGES),
    "rows": (ROWS, ROWS_CHANGES),
    "pages": (PAGES, PAGES_CHANGES),
    "vectors": (VECTORS, VECTORS_CHANGES),
}
