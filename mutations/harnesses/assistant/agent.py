"""A chat assistant without its model. Usage: agent.py COMMAND [ARGUMENT...]"""

import json
import os
import sys

import tools

MIDDLEWARE = {
    "strip": str.strip,
    "lower": str.lower,
    "redact": lambda text: text.replace("secret", "***"),
    "expand": lambda text: text.replace("pw", "secret"),
    "unquote": lambda text: text.replace("%73", "s"),
    "squeeze": lambda text: text.replace("  ", " "),
    "truncate": lambda text: text[:16],
}


def load(path):
    with open(path, encoding="utf-8") as file:
        return [json.loads(line) for line in file] if path.endswith(".jsonl") else json.load(file)


def setting(*keys):
    value = config
    for key in keys:
        value = value.get(key, "default")
    return value


def ask(text):
    for name in config["middleware"]:
        text = MIDDLEWARE[name](text)
    return text


def emit(event):
    return " ".join(config["listeners"].get(event, []))


def prompt(name):
    return load("prompts.json").get(name, "default")


def tool(name, text):
    entry = load("tools.json").get(name)
    return getattr(tools, entry["function"])(text) if entry else "no such tool"


def resource(name):
    entry = config["resources"][name]
    with open(entry["path"], encoding="utf-8") as file:
        return "".join(file.readlines()[: entry["max_lines"]])


def recall():
    return "\n".join(load(config["store"])) if os.path.exists(config["store"]) else ""


def remember(text):
    if config["store"].endswith(".jsonl"):
        with open(config["store"], "a", encoding="utf-8") as file:
            print(json.dumps(text), file=file)
    else:
        notes = [*recall().splitlines(), text]
        with open(config["store"], "w", encoding="utf-8") as file:
            print(json.dumps(notes, indent=2), file=file)
    return "noted"


if __name__ == "__main__":
    config = load("config.json")
    commands = {command.__name__: command for command in (setting, ask, emit, prompt, tool, resource, recall, remember)}
    print(commands[sys.argv[1]](*sys.argv[2:]))
