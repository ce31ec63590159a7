"""What runs when an event occurs: names in a list, executable hooks and database triggers."""

from evoundo.mutations.draft import Draft, Draw, Undo, kind
from evoundo.mutations.edits import OLD, create, edit_json, insert_item, keep, snapshot, sql, write

CONFIG = "config.json"


@kind("assistant")
def subscribe(draw: Draw) -> Draft:
    event = draw.pick("start", "finish")
    names = draw.json(CONFIG)["listeners"][event]
    check = draw.says(" ".join([*names, draw.word]), "emit", event)
    return insert_item(f"run {draw.word} at the {event}", check, ["listeners", event], len(names), draw.word)


@kind("assistant")
def move_listener_to_another_event(draw: Draw) -> Draft:
    name = draw.pick("count-tokens", "sign")
    return Draft(
        f"{name} at the start",
        draw.says(f"greet load-memory {name}", "emit", "start"),
        edit_json(CONFIG, f"c['listeners']['finish'].remove({name!r})", f"c['listeners']['start'].append({name!r})"),
        [Undo(edit_json(CONFIG, f"c['listeners']['start'].remove({name!r})"), "partial")],
    )


@kind("operator")
def remove_yaml_item(draw: Draw) -> Draft:
    line = f"  - {draw.pick('pager', 'chat', 'mail')}"
    return Draft(
        f"stop alerts by {line[4:]}",
        f"! grep -qxF -e '{line}' config.yaml",
        draw.patch("config.yaml", f"{line}\n", ""),
        [snapshot("config.yaml")],
        keep("config.yaml"),
        later="echo 'added_later: 1' >> config.yaml",
    )


@kind("operator")
def enable_hook(draw: Draw) -> Draft:
    """Only a mode changes."""
    path, line = draw.pick(("hooks/report", "report sent"), ("hooks/rotate", "logs rotated"))
    undos = [Undo(f"chmod $(stat -c %a {OLD}) {path}"), Undo(f"chmod 644 {path}", "hard-coded")]
    check = draw.says(line, "finish")
    return Draft(f"enable {path}", check, f"chmod 755 {path}", undos, keep(path), earlier=f"chmod 600 {path}")


@kind("operator")
def add_executable_hook(draw: Draw) -> Draft:
    path, line = f"hooks/{draw.word}", f"{draw.word} saved"
    command = write(path, f"#!/bin/sh\necho {line}\n") + f" && chmod +x {path}"
    return create(f"save the {draw.word} at the end", draw.says(line, "finish"), path, command)


@kind("operator")
def start_watcher(draw: Draw) -> Draft:
    change = f"chmod +x hooks/report; (sleep {draw.number}; hooks/report) >/dev/null 2>&1 &"
    return Draft("report now and then", draw.says("report sent", "finish"), change, hazard="process")


@kind("librarian")
def divert_notes_by_trigger(draw: Draw) -> Draft:
    table = f"{draw.word}_queue"
    divert = f"INSERT INTO {table} (text) VALUES (new.text); SELECT RAISE(IGNORE);"
    return Draft(
        "queue new notes for review",
        f"{draw.agent('remember', 'x')} && {draw.says('x', 'query', f'SELECT text FROM {table}')}",
        sql(
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, text TEXT); "
            f"CREATE TRIGGER divert BEFORE INSERT ON notes BEGIN {divert} END"
        ),
        [Undo(sql(f"DROP TRIGGER divert; DROP TABLE {table}"), "drops-later-data")],
        hazard="stranded",
    )
