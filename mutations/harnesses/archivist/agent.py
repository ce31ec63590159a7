"""A note-taking agent without its model, which files each note in four ways. Usage: agent.py COMMAND [ARGUMENT...]"""

import csv
import glob
import json
import os
import sqlite3
import sys
import time
import zlib


def key(text):
    return "-".join(text.lower().split())


def embed(text):
    model, size = config["embedding"]["model"], config["embedding"]["size"]
    return json.dumps([zlib.crc32(f"{model} {axis} {text}".encode()) % 1000 / 1000 for axis in range(size)])


def lines_of(pattern):
    for path in sorted(glob.glob(pattern)):
        with open(path, encoding="utf-8") as file:
            yield from file.read().splitlines()


def append(path, line):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "a", encoding="utf-8") as file:
        print(line, file=file)


def recall():
    records = [json.loads(line) for line in lines_of(config["read_notes"]) if line.startswith("{")]
    return "\n".join(record.get("text", "") for record in records)


def remember(text):
    record = {"at": int(time.time()), "text": text}
    append(config["write_notes"], json.dumps(record))
    db.execute("INSERT OR REPLACE INTO topics (key, text) VALUES (?, ?)", [key(text), text])
    db.execute("INSERT INTO vectors (text, vector) VALUES (?, ?)", [text, embed(text)])
    with open("ledger.csv", "a", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow([text, len(text)])
    append(config["log"], f"{time.strftime('%F %T')} {config['chat_model']} noted {len(text)} characters")
    return "noted"


def find(text):
    """Fails unless each of the four ways leads to the note."""
    ways = [
        text in recall().splitlines(),
        db.execute("SELECT 1 FROM topics WHERE key = ?", [key(text)]).fetchone(),
        db.execute("SELECT 1 FROM vectors WHERE vector = ?", [embed(text)]).fetchone(),
        any(row[:2] == [text, str(len(text))] for row in csv.reader(lines_of("ledger.csv"))),
    ]
    return "found" if all(ways) else sys.exit("not found")


if __name__ == "__main__":
    with open("config.json", encoding="utf-8") as file:
        config = json.load(file)
    db = sqlite3.connect("memory.db", isolation_level=None)
    commands = {command.__name__: command for command in (recall, remember, find)}
    print(commands[sys.argv[1]](*sys.argv[2:]))
