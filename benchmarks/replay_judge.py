"""Judges an undo from git's data alone, for benchmarks/replay.py. It uses no code of the product.

An undo is a tree. It is confirmed if there is no doubt about it. A doubt is no proof of a fault, and needs reading.
"""

import ast
import json
import os
import re
import tempfile
import tomllib
import warnings
from collections import Counter
from difflib import SequenceMatcher, get_close_matches
from pathlib import Path

import pyjson5
import yaml
from replay_history import git

ALIKE = 0.6  # how similar a later line must be to count as an edited form of an added one
TELLING = 30  # a line of this many characters is searched for in other files
HEIR = 0.3  # the share of such lines of a removed file with which another may be that file


def doubts(history, commit, result):
    """Each doubt about the tree `result` as the undo of this commit at the end of the history."""
    copy, found = commit["copy"], []
    edits = history.edits(f"{copy}^", copy)
    paths = {edit: edit.new and history.path_now(edit.new, commit) for edit in edits}
    wanted = {path for edit in edits for path in (edit.old, edit.new, paths[edit]) if path}
    before, after, now, undone = (history.files(tree, wanted) for tree in (f"{copy}^", copy, history.head, result))
    expected, vanished, removed = set(), set(), {}
    for edit, path in paths.items():
        home = path if edit.old in (None, edit.new) else edit.old
        present = now.get(path or home)
        expected |= {path, home}
        if edit.new and path != home and path in undone and path not in before:
            found.append(f"{path}: the change's rename still stands")
        sides = before.get(edit.old), after.get(edit.new), present, undone.get(home)
        if edit.new and not present:
            found += [f"{home}: is back, though it was removed since"] * (undone.get(home) != now.get(home))
            removed[path] = _telling(sides[1])
        elif doubt := file_doubt(home, *sides):
            found.append(f"{home}: {doubt}")
        if edit.new and present != sides[1]:
            vanished |= _telling(sides[1]) - _telling(sides[0]) - _telling(present)
    touched = {edit.new or edit.old for edit in history.edits(history.head, result, "--no-renames")}
    found += [f"{path}: was edited, and git links it to no file of the change" for path in sorted(touched - expected)]
    found += _living_elsewhere(history, copy, result, vanished, removed)
    return found + unparsable(history, result, f"{copy}^")


def file_doubt(path, before, after, now, undone):
    """Each side is a mode and bytes, or None."""
    if now in (after, before):
        return None if undone == before else "differs from the file before the change"
    if not after:
        return "was deleted by the change, and another file stands there now"
    if not (before and undone):
        return "was created by the change, and edited since" if not before else "is gone, with its later work"
    if undone[0] != (before[0] if now[0] == after[0] else now[0]):
        return "has the wrong mode"
    if now[1] in (after[1], before[1]) or before[1] == after[1]:
        return None if undone[1] == (now if before[1] == after[1] else before)[1] else "has the wrong content"
    if any(b"\0" in side[1] for side in (before, after, now)):
        return "is binary, and was changed again"
    if lines(before) == lines(after) and undone == now:
        return "keeps the change's layout"
    sides = before, after, now, undone
    if not (doubt := sequence_doubt(*map(lines, sides))):
        return None
    finer = (_values, words) if path.endswith(".json") else (words,)
    views = ([view(side) for side in sides] for view in finer)
    return None if any(None not in view and not sequence_doubt(*view, strict=True) for view in views) else doubt


def sequence_doubt(before, after, now, undone, strict=False):
    """The undo must hold the later items and the old ones, each in their order, and nothing else.

    With `strict`, all that the change added must have survived: words are too common to say what became of them.
    """
    change, later = _hunks(before, after), _hunks(after, now)
    went = {index: bool(new) for old, new in later for index in old}  # whether something came in its place
    came = [index for _, new in later for index in new]
    stayed = (index for index in range(len(after)) if index not in went)
    position = dict(zip(stayed, sorted(set(range(len(now))) - set(came)), strict=True))
    added = {index for _, new in change for index in new}
    if strict and added & went.keys():
        return "was edited since"
    arrivals, counts = {now[index]: index for index in came}, (Counter(after), Counter(now))
    unique = (index for index in added & went.keys() if counts[0][after[index]] == counts[1][after[index]] == 1)
    moved = {index: arrivals[after[index]] for index in unique if after[index] in arrivals}
    struck = {(position | moved).get(index) for index in added}
    kept = [item for index, item in enumerate(now) if index not in struck]
    if missing := _missing(kept, undone):
        return f"later work is lost or out of order: {missing!r:.80}"

    old, returning, start, shift = [], Counter(), 0, 0
    for removed, new in [*change, (range(len(before), len(before)), range(0))]:
        old += [before[index] for index in range(start, removed.start) if index + shift not in went]
        place = new or [index for index in (new.start - 1, new.start) if 0 <= index < len(after)]
        if strict or not place or any(went.get(index, True) or index in moved for index in place):
            old += before[removed.start : removed.stop]
            returning.update(before[removed.start : removed.stop])
        start, shift = removed.stop, new.stop - removed.stop
    extra = Counter(undone) - Counter(kept)
    if surplus := [*(extra - returning)]:
        return f"holds what should be gone: {surplus[0]!r:.80}"
    if missing := _missing(old, undone):
        return f"an old item is not back in its place: {missing!r:.80}"
    if not strict and (
        twice := [
            item
            for item in extra
            if undone.count(item) > max(before.count(item), 1) and item in arrivals and item not in after
        ]
    ):
        return f"holds twice what was put back since: {twice[0]!r:.80}"
    others = [*arrivals.keys() - set(before)]
    for index in sorted(added & went.keys() - moved.keys()):
        if len(after[index].split()) > 1 and (alike := get_close_matches(after[index], others, 1, ALIKE)):
            return f"an added line may live on as {alike[0]!r:.80}"
    return None


def _missing(items, sequence):
    """The first item that the sequence does not have in this order."""
    rest = iter(sequence)
    return next((item for item in items if item not in rest), None)


def _hunks(old, new):
    """Git's diff of two lists of one-line texts, as pairs of ranges."""
    with tempfile.TemporaryDirectory() as folder:
        for name, items in (("old", old), ("new", new)):
            Path(folder, name).write_bytes(os.fsencode("".join(f"{item}\n" for item in items)))
        diff = git("diff", "--no-index", "-aU0", "--patience", "old", "new", allowed=(0, 1), cwd=folder).stdout
    headers = re.findall(rb"^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@", diff, re.MULTILINE)
    return [(_span(*header[:2]), _span(*header[2:])) for header in headers]


def _span(first, count):
    count = int(count or 1)
    start = int(first) - bool(count)
    return range(start, start + count)


def lines(file):
    """Without blank lines, commas at the end and list numbers, which an undo may have to mend."""
    text = os.fsdecode(file[1]) if file else ""
    return [
        line for raw in text.split("\n") if (line := re.sub(r"^(\s*)\d+(?=[.)] )", r"\g<1>1", raw.rstrip(" \t\r,")))
    ]


def words(file):
    return re.findall(r"\w+|[^\w\s,]", "\n".join(lines(file)))


def _values(file):
    """A JSON file as one line for each value, in which the order of keys and the layout make no difference."""

    def flat(value, pointer):
        if value and isinstance(value, dict | list):
            pairs = sorted(value.items()) if isinstance(value, dict) else ((None, item) for item in value)
            return [line for key, item in pairs for line in flat(item, f"{pointer}/{key!r}")]
        return [f"{pointer} {value!r}"]

    try:
        return flat(json.loads(file[1]), "")
    except ValueError:
        return None


def _living_elsewhere(history, copy, result, vanished, removed):
    """Added lines that have left their file, and files that are gone, may have moved in a way that git does not see."""
    if not (vanished or removed):
        return
    news = history.edits(copy, result, "--no-renames")
    wanted = vanished.union(*removed.values())
    files = history.files(result, [edit.new for edit in news]).items()
    holding = {path: held for path, file in files if (held := _telling(file) & wanted)}
    then = history.files(copy, holding)
    for path, held in holding.items():
        gained = held - _telling(then.get(path))
        if added := gained & vanished:
            yield f"{path}: has gained {len(added)} of the added lines, such as {min(added)!r:.80}"
        for old, text in removed.items():
            if len(gained & text) >= max(2, HEIR * len(text)):
                yield f"{path}: has gained {len(gained & text)} of the {len(text)} long lines of {old}"


def _telling(file):
    """The lines that are long enough to be known again in another file. Any program may have the same imports."""
    text = (line.strip(" \t\r,") for line in os.fsdecode(file[1] if file else b"").split("\n"))
    return {line for line in text if len(line) >= TELLING and not line.startswith(("import ", "from "))}


def unparsable(history, result, before):
    """The files that the undo edited and that no longer parse, unless they did not parse now or before the change."""
    paths = [edit.new for edit in history.edits(history.head, result, "--no-renames") if edit.new]
    broken = [path for path, file in history.files(result, paths).items() if not parses(path, file[1])]
    for tree in (history.head, before) if broken else ():
        broken = [
            path
            for path, file in (dict.fromkeys(broken) | history.files(tree, broken)).items()
            if not file or parses(path, file[1])
        ]
    return [f"{path}: no longer parses" for path in broken]


def parses(path, data):
    try:
        match Path(path).suffix:
            case ".json":
                json.loads(data, object_pairs_hook=_without_twins)
            case ".jsonc" | ".json5":
                pyjson5.loads(data.decode())
            case ".jsonl":
                [json.loads(line) for line in data.splitlines() if line.strip()]
            case ".yaml" | ".yml":
                list(yaml.compose_all(data))
            case ".toml":
                tomllib.loads(data.decode())
            case ".py":
                with warnings.catch_warnings(action="ignore"):
                    ast.parse(data)
            case ".md" if front := re.match(rb"---\r?\n(.*?\n)---\s", data, re.DOTALL):
                yaml.compose(front[1])
    except (ValueError, SyntaxError, yaml.YAMLError, pyjson5.Json5Exception):
        return False
    return True


def _without_twins(pairs):
    if len(dict(pairs)) < len(pairs):
        raise ValueError("A key is there twice.")


def disagreement(history, ours, gits):
    """Two confirmed undos may differ in layout and in the order of what was put at one spot, and in nothing else."""
    paths = [edit.new or edit.old for edit in history.edits(ours, gits, "--no-renames")]
    one, other = history.files(ours, paths), history.files(gits, paths)
    differing = (path for path in paths if Counter(words(one.get(path))) != Counter(words(other.get(path))))
    return [f"{path}: has other words than after git's revert" for path in differing]


def planted(history, commit, right):
    """Wrong undos to put beside a confirmed one, each as its kind and its tree."""
    copy = commit["copy"]
    if history.edits(history.head, right):
        yield "do nothing", history.head
    edited = [edit.new for edit in history.edits(f"{copy}^", copy) if edit.old == edit.new]
    before = {history.path_now(path, commit): file for path, file in history.files(f"{copy}^", edited).items()}
    now, undone = (history.files(tree, before) for tree in (history.head, right))
    paths = [path for path in before if path in now and path in undone and now[path][0] != "120000"]
    wrong = {
        "restore the whole old file": {p: before[p][1] for p in paths if words(before[p]) != words(undone[p])},
        "edit a look-alike": {p: text for p in paths if (text := _look_alike_edited(now[p][1], undone[p][1]))},
    }
    for kind, files in wrong.items():
        if files:
            history.git("read-tree", "--reset", "-u", right)
            (history.root / min(files)).write_bytes(files[min(files)])
            yield kind, history.tree()


def _look_alike_edited(now, right):
    """The undo's first edit that removes lines, made instead at the most similar line elsewhere in the file."""
    now, right = now.split(b"\n"), right.split(b"\n")
    hunks = _hunks(*([line.hex() for line in side] for side in (now, right)))
    old, new = next(((old, new) for old, new in hunks if old and now[old.start].strip()), (None, None))
    others = [
        index for index, line in enumerate(right) if old and line.strip() and abs(index - new.start) > len(new) + 1
    ]
    if not others:
        return None
    twin = max(others[:2000], key=lambda index: SequenceMatcher(None, now[old.start][:200], right[index][:200]).ratio())
    wrong = [[line] for line in right]
    wrong[twin] = right[new.start : new.stop]
    text = [*wrong[: new.start], now[old.start : old.stop], *wrong[new.stop :]]
    text = b"\n".join(line for part in text for line in part)
    return text if lines(("", text)) != lines(("", b"\n".join(right))) else None
