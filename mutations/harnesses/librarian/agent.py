"""A research agent without its model, whose memory is in SQLite. Usage: agent.py COMMAND [ARGUMENT...]"""

import sqlite3
import sys
import tomllib


def setting(table, key):
    return [[settings.get(table, {}).get(key, "default")]]


def fact(key):
    return db.execute("SELECT value FROM facts WHERE key = ?", [key])


def search(word):
    return db.execute("SELECT text FROM search WHERE search MATCH ?", [word])


def query(sql):
    return db.execute(sql)


def recall():
    return db.execute(f"SELECT text FROM {settings['memory']['table']}")


def remember(text):
    return db.execute(f"INSERT INTO {settings['memory']['table']} (text) VALUES (?)", [text])


if __name__ == "__main__":
    with open("settings.toml", "rb") as file:
        settings = tomllib.load(file)
    db = sqlite3.connect("memory.db", isolation_level=None)
    commands = {command.__name__: command for command in (setting, fact, search, query, recall, remember)}
    for row in commands[sys.argv[1]](*sys.argv[2:]):
        print(*row)
