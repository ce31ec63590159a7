"""Agents whose settings reach both the writing and the reading. Each has a store, harmless edits, and harmful ones."""

BY_HAND = """import re
from pathlib import Path
C = {}
PAGE = Path("profiles", C["profile"], "MEMORY.md")
def remember(text): PAGE.write_text(PAGE.read_text() + "## " + C["section"] + "\\n" + text)
def recall(): return PAGE.read_text().partition("## " + C["section"])[2][: int(C["limit"])]
"""
LOOP = """{}
for line in open("agent.conf"):
    if line.strip() and not line.startswith("#"):
        key, _, value = line.partition(":")
        C[key.strip()] = value.strip()"""
PARSERS = {
    "findall": """dict(re.findall(r"^ *(\\w+): +(.+)$", Path("agent.conf").read_text(), re.M))""",
    "split": """dict(one.strip().split(": ", 1) for one in open("agent.conf") if ": " in one)""",
    "loop": LOOP,
    "finditer": """{m[1]: m.group(2) for m in re.finditer(r"(?m)^(\\w+): (.*)", open("agent.conf").read())}""",
    "library": """__import__("odd").load(open("agent.conf").read())""",
}
CONF = "# Settings\nprofile: default\nsection: Facts\nlimit: 2000\nmodel: small-1\n"

SERVICE = """import json, logging, time, textwrap, requests, filelock, hashlib
from datetime import datetime, timedelta
S = json.load(open("settings.json"))
log = logging.getLogger(S["name"])
def summarize(text, settings):
    return requests.post(settings["url"], json={"text": text, "n": settings["width"]}, timeout=settings["timeout"]).text
def embed(text):
    body = {"model": S["embedder"], "input": text}
    headers = {"key": S["token"]}
    return requests.post("http://localhost/v1/embeddings", json=body, timeout=S["timeout"], headers=headers).json()
def load():
    with filelock.FileLock("m.lock", timeout=S["timeout"]):
        return json.load(open("m.json"))
def remember(text):
    notes = [one for one in load() if time.time() - one["at"] < S["days"] * 86400]
    notes.append({"text": textwrap.shorten(text, S["width"]), "at": time.time(), "until": time.time() + S["ttl"],
                  "by": S["model"], "vector": embed(text), "gist": summarize(text, S), "weight": S["weight"],
                  "user": S["user"], "body": text[: S["limit"]], "level": S["level"]})
    json.dump(notes[-S["keep"] :], open("m.json", "w"), indent=S["indent"])
def recall(query):
    vector, found = embed(query), []
    for one in load():
        if one["user"] != S["user"]:
            continue
        if one["at"] < time.time() - S["days"] * 86400 or one["until"] < time.time() - S["ttl"]:
            continue
        score = sum(a * b for a, b in zip(vector, one["vector"])) * one.get("weight", S["weight"]) / S["weight"]
        log.log(S["level"], "%s by %s", one["text"], one.get("by", S["model"]))
        print("*" if one["by"] == S["model"] else " ", textwrap.shorten(one["text"], S["width"]))
        print(one["body"].ljust(S["limit"]))
        found.append((score, summarize(one["gist"], S)))
    return sorted(found)[: S["keep"]]
"""
SETTINGS = """{"name": "pal", "url": "http://localhost/sum", "width": 200, "timeout": 30, "embedder": "mini",
"token": "abc", "days": 90, "ttl": 3600, "model": "small-1", "weight": 1.5, "user": "ann",
"limit": 500, "level": 20, "keep": 100, "indent": 2}"""

WHOLE = """import json, yaml, redact, render
CFG = yaml.safe_load(open("config.yaml"))
def remember(text): open("m.jsonl", "a").write(json.dumps({"text": redact.clean(text, CFG), "config": CFG}) + "\\n")
def recall(): return [render.line(json.loads(line)["text"], CFG) for line in open("m.jsonl")]
"""

ROWS = """import sqlite3, time, os
TIMEOUT, DAYS, LIMIT, WIDTH, BOOST, MODEL, SPACE = 10, 30, 50, 400, 5, "small-1", "home"
db = sqlite3.connect("m.db", timeout=TIMEOUT)
def remember(text):
    db.execute("INSERT INTO notes (text, expires, score, model, space) VALUES (?, ?, ?, ?, ?)",
               (text[:WIDTH], time.time() + DAYS * 86400, BOOST, MODEL, SPACE))
    db.execute("DELETE FROM notes WHERE id NOT IN (SELECT id FROM notes ORDER BY id DESC LIMIT ?)", (LIMIT,))
def recall(query):
    return db.execute("SELECT substr(text, 1, ?), coalesce(model, ?) FROM notes WHERE space = ? AND score >= ?"
        " AND text LIKE ? AND expires BETWEEN ? AND ? ORDER BY (score + ?) DESC LIMIT ?",
        (WIDTH, MODEL, SPACE, BOOST, query, time.time(), time.time() + DAYS * 86400, BOOST, LIMIT)).fetchall()
"""

NODE = """import fs from "node:fs";
import { clean, show } from "some-library";
const cfg = JSON.parse(fs.readFileSync("config.json", "utf8"));
const env = Object.fromEntries(fs.readFileSync("agent.env", "utf8").split("\\n").map((line) => line.split("=")));
const all = () => fs.readFileSync("m.jsonl", "utf8").split("\\n").map((line) => JSON.parse(line));
export function remember(text) {
  const note = { text: clean(text, cfg).slice(0, cfg.max), at: new Date().toLocaleString(cfg.locale), tag: env.TAG,
    expires: Date.now() + cfg.hours * 3600000, rank: Math.min(text.length, cfg.cap), icon: cfg.icon };
  fs.appendFileSync("m.jsonl", JSON.stringify(note) + "\\n");
}
export function recall() {
  return all().filter((one) => one.tag === env.TAG && one.expires - Date.now() < cfg.hours * 3600000)
    .map((one) => show(one.text.padEnd(cfg.max), cfg) + new Date(one.at).toLocaleString(cfg.locale)
      + Math.min(one.rank, cfg.cap) + (one.icon || cfg.icon));
}
"""
NODE_SETTINGS = '{"max": 300, "locale": "en-US", "hours": 48, "cap": 10, "icon": "pin", "retries": 3}'

SHELL = """#!/bin/sh
WIDTH=120; KEEP=500; WAIT=15; AGENT=juniper; SEP=';'
case $1 in
  add) echo "$(date +%F)$SEP$(echo "$2" | fold -w $WIDTH | timeout $WAIT spell)" >> notes.txt
       tail -n $KEEP notes.txt > t && mv t notes.txt;;
  find) grep -m $KEEP "$2" notes.txt | cut -d "$SEP" -f2 | fold -w $WIDTH | timeout $WAIT spell | sed "s/^/$AGENT: /";;
esac
"""

PAGE = """import re, datetime
NAME, VERSION, STOP, WRAP = "Juniper", "1.4", {"the", "a"}, 72
def words(text): return [one for one in re.findall(r"\\w+", text.lower()) if one not in STOP]
def remember(text):
    with open("journal.md", "a") as page:
        page.write(f"## {datetime.date.today()} ({NAME} {VERSION})\\n{text}\\n{'-' * WRAP}\\n")
def recall(query):
    for entry in open("journal.md").read().split("## "):
        if set(words(entry)) & set(words(query)):
            print(f"{NAME} {VERSION} recalls: {entry}".center(WRAP), "-" * WRAP)
def context(): return "\\n".join([f"You are {NAME}", *open("journal.md").readlines()])
def greet(): return speak(open("journal.md").read(), voice=NAME)
"""

TUNED = {
    **{
        name: (
            {"agent.py": BY_HAND.replace("{}", parser, 1), "agent.conf": CONF},
            "profiles/default/MEMORY.md",
            ["2000>4000", "small-1>large-2", "# Settings># My settings"],
            ["Facts>Known"] * (name != "library"),
        )
        for name, parser in PARSERS.items()
    },
    "service": (
        {"agent.py": SERVICE, "settings.json": SETTINGS},
        "m.json",
        [
            *("pal>buddy", "/sum>/sum2", "200>300", " 30,> 45,", "abc>xyz", "90>60", "3600>7200", "small-1>large-2"),
            *("1.5>2.5", "500>800", " 20,> 10,", "100>50", " 2}> 4}"),
        ],
        ['"ann">"bob"', "mini>maxi"],
    ),
    "whole": (
        {"agent.py": WHOLE, "config.yaml": "model: small-1\nretries: 5\nlog: info\n"},
        "m.jsonl",
        ["small-1>large-2", "s: 5>s: 8", "info>debug", "log:>colour: red\nlog:"],
        [],
    ),
    "rows": (
        {"agent.py": ROWS},
        "m.db#notes",
        ["10,>20,", "30,>60,", "50,>80,", "400, 5>900, 5", " 5,> 7,", "small-1>large-2"],
        ["home>work"],
    ),
    "node": (
        {"agent.mjs": NODE, "config.json": NODE_SETTINGS, "agent.env": "TAG=home\nLEVEL=info\n"},
        "m.jsonl",
        ["300>600", "en-US>en-GB", "48>72", "10,>20,", "pin>star", "3}>9}", "info>debug"],
        ["=home>=work"],
    ),
    "shell": ({"agent.sh": SHELL}, "notes.txt", ["120>80", "500>900", "15>60", "juniper>willow"], ["';'>'|'"]),
    "page": (
        {"agent.py": PAGE},
        "journal.md",
        ["Juniper>Willow", "1.4>1.5", '"a"}>"a", "an"}', "72>80"],
        ["## >@@ "],
    ),
}
