"""Shell text for the edits that several kinds of task share, each with its right and its wrong undos."""

from __future__ import annotations

import shlex
from collections.abc import Sequence

from evoundo.model.address import join, pointer
from evoundo.mutations.draft import Draft, Draw, Undo

OLD = '"$EVOUNDO_WITNESS/old"'
_OLD_IN_PYTHON = "os.environ['EVOUNDO_WITNESS'] + '/old'"


def python(*lines: str) -> str:
    """Double quotes keep a command readable in a report, where `shlex.quote` would not."""
    source = "\n".join(lines)
    for special in '\\"$`':
        source = source.replace(special, "\\" + special)
    return f'python3 -S -c "{source}"'


def edit_json(path: str, *statements: str) -> str:
    """The statements change `c`, the file's value. `old()` is the value in the witness."""
    witness = [f"import os; old = lambda: json.load(open({_OLD_IN_PYTHON}, 'rb'))"] * ("old()" in "".join(statements))
    load, save = f"c = json.load(open({path!r}, 'rb'))", f"print(json.dumps(c, indent=2), file=open({path!r}, 'w'))"
    return python("import json", *witness, load, *statements, save)


def sql(script: str) -> str:
    """One transaction on `memory.db`. The schema `was` is the database in the witness."""
    witness = [f"import os; db.execute('ATTACH ? AS was', [{_OLD_IN_PYTHON}])"] * ("was." in script)
    run = f"db.executescript('''BEGIN; {script}; COMMIT''')"
    return python("import sqlite3; db = sqlite3.connect('memory.db')", *witness, run)


def write(path: str, text: str, mode: str = ">") -> str:
    return f"printf %s {shlex.quote(text)} {mode} {path}"


def append(path: str, line: str) -> str:
    return write(path, f"{line}\n", ">>")


def keep(path: str) -> str:
    """The capture of one path, with its mode, or of its absence."""
    return f"if [ -e {path} ] || [ -L {path} ]; then cp -a {path} {OLD}; fi"


def put_back(path: str) -> str:
    """Right for what a mutation created or deleted whole. For a file that it edited, this wipes later work."""
    return f"rm -rf {path}; if [ -e {OLD} ] || [ -L {OLD} ]; then cp -a {OLD} {path}; fi"


def snapshot(path: str) -> Undo:
    return Undo(f"cp {OLD} {path}", "snapshot")


def at(keys: Sequence[str], root: str = "c") -> str:
    return root + "".join(f"[{key!r}]" for key in keys)


def restore_key(keys: Sequence[str]) -> str:
    *above, key = keys
    was = at(above, "old()")
    return f"{at(above)}.pop({key!r}, None)\nif {key!r} in {was}: {at(keys)} = {was}[{key!r}]"


def set_key(draw: Draw, message: str, capability: str, path: str, keys: Sequence[str], value: object) -> Draft:
    """Sets, adds or (with None) removes one key of a JSON file."""
    holder = draw.json(path)
    for key in keys[:-1]:
        holder = holder[key]
    if keys[-1] in holder:
        naive = Undo(edit_json(path, f"{at(keys)} = {holder[keys[-1]]!r}"), "hard-coded")
    else:
        naive = Undo(edit_json(path, f"del {at(keys)}"), "blind-delete")
    right = [Undo(edit_json(path, restore_key(keys))), Undo((join(path, pointer(*keys)),))]
    return Draft(
        message,
        capability,
        edit_json(path, f"del {at(keys)}" if value is None else f"{at(keys)} = {value!r}"),
        [*right, naive, snapshot(path)],
        keep(path),
        earlier=edit_json(path, f"{at(keys)} = 'set earlier'"),
        later=edit_json(path, f"{at(keys[:-1])}['added_later'] = 1"),
        level="L0",
    )


def insert_item(message: str, capability: str, keys: Sequence[str], index: int, item: str) -> Draft:
    """Puts an item into a list of `config.json`, unless it is there."""
    path, items = "config.json", at(keys)
    return Draft(
        message,
        capability,
        edit_json(path, f"if {item!r} not in {items}: {items}.insert({index}, {item!r})"),
        [
            Undo(edit_json(path, f"if {item!r} not in {at(keys, 'old()')}: {items}.remove({item!r})")),
            Undo(edit_json(path, f"del {items}[{index}]"), "by-position"),
            Undo(edit_json(path, f"{items} = {at(keys, 'old()')}"), "too-wide"),
        ],
        keep(path),
        later=edit_json(path, f"{items}.insert(0, 'lower')"),
    )


def insert_line(draw: Draw, message: str, capability: str, path: str, anchor: str, line: str) -> Draft:
    """Puts a line after another, unless it is there. Neither may hold a character that is special to sed."""
    number = draw.text(path).splitlines().index(anchor) + 2
    return Draft(
        message,
        capability,
        f"grep -qxF -e '{line}' {path} || sed -i '/^{anchor}$/a {line}' {path}",
        [
            Undo(f"grep -qxF -e '{line}' {OLD} || sed -i '/^{line}$/d' {path}"),
            Undo(f"sed -i {number}d {path}", "by-position"),
            snapshot(path),
        ],
        keep(path),
        later=f"sed -i '1i first' {path}",
    )


def create(message: str, capability: str, path: str, command: str) -> Draft:
    """`command` makes one new file or link, in a folder that exists."""
    undos = [Undo(put_back(path)), Undo(f"rm {path}", "blind-delete")]
    return Draft(message, capability, f"rm -f {path}; {command}", undos, keep(path), earlier=append(path, "# earlier"))
