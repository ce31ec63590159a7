"""Finishes an undo that met a conflict, as a person would, and checks the result. For benchmarks/replay.py."""

import re
from collections import Counter

import replay_judge as judge

import evoundo

WAYS = ("keep", "restore", "mix", "use")
ROUNDS = 6  # an answer can open another question
MASK = re.compile(r"\[masked\]|^a (file of \d+ bytes?|folder|link to .*)$")


def finish(history, commit, conflict, way):
    """What is amiss with this way on: an empty list if it is valid. "force" answers nothing."""
    history.rewind()
    guard, asked, use, leave_data = evoundo.Guard(history.root), {}, {}, False
    for _ in range(ROUNDS):
        so_far = len(asked), len(use), leave_data
        leave_data |= any(one.is_sure for one in conflict.stranded)
        for obstacle in conflict.conflicts if way != "force" else ():
            path = path_of(obstacle.address)
            if (
                way == "use"
                and not obstacle.reason.startswith("has gained")
                and (own := _own_file(history, commit, path))
            ):
                use[path] = own
            elif obstacle.address in conflict.answerable and obstacle.address not in asked:
                restores = obstacle.can_restore and (way == "restore" or (way == "mix" and len(asked) % 2 == 0))
                asked[obstacle.address] = "restore" if restores else "keep", obstacle
        if way != "force" and so_far == (len(asked), len(use), leave_data):
            return [f"refused: {conflict.message}"]
        answers = {how: [place for place in asked if asked[place][0] == how] for how in ("keep", "restore")}
        try:
            undone = guard.undo(commit["entry"], **answers, use=use, leave_data=leave_data, force=way == "force")
            break
        except evoundo.Conflict as another:
            conflict = another
        except evoundo.InputError as error:
            return [f"not accepted: {error.message}"]
    else:
        return [f"refused: {conflict.message}"]

    result = history.tree()
    faults = [] if way == "force" else _faults(history, commit, result, asked, use, undone.used)
    try:
        if undone.id:
            guard.undo(undone.id)
    except evoundo.Conflict as error:
        return [*faults, f"cannot be undone: {error.message}"]
    return faults + ["its own undo gives other bytes"] * bool(history.edits(history.head, history.tree()))


def path_of(address):
    return address.partition("#")[0].replace("%23", "#").replace("%2523", "%23")


def _own_file(history, commit, path):
    """Bytes that no merge would give: the old file, or else the present one, with one more line feed."""
    now = history.files(history.head, [path]).get(path)
    old = history.files(f"{commit['copy']}^", [path]).get(path, now)
    valid = (file[1] + b"\n" for file in (old, now) if now and file[0] != "120000" and judge.parses(path, file[1]))
    return next(valid, None)


def _faults(history, commit, result, asked, use, used):
    copy = commit["copy"]
    faults = judge.unparsable(history, result, f"{copy}^")
    edits = history.edits(f"{copy}^", copy)
    origins = {history.path_now(edit.new, commit): edit for edit in edits if edit.new}
    touched = {edit.new for edit in history.edits(history.head, result, "--no-renames") if edit.new}
    paths = {*touched, *used, *map(path_of, asked)}
    now, undone = history.files(history.head, paths), history.files(result, paths)
    written = [undone[path][1] for path in used if path in undone]
    faults += [f"{path}: is not the file that was given" for path, data in use.items() if data not in written]

    for address, (how, obstacle) in asked.items():
        path = path_of(address)
        homes = [path] if path in undone else touched  # the undo may have taken a rename back
        if path not in use and not _holds(how, obstacle, now.get(path), [undone[home] for home in homes]):
            faults.append(f"{address}: does not hold what {how} asked for")
    # The values above are the guard's own words. This is git's side: where all was kept, no later word may go.
    for path in origins.keys() & now.keys() & touched - use.keys():
        if all(how == "keep" for address, (how, _) in asked.items() if path_of(address) == path):
            after = history.files(copy, [origins[path].new])[origins[path].new]
            present, old, new = (
                Counter(filter(str.isalpha, judge.words(one))) for one in (now[path], after, undone[path])
            )
            if lost := present - old - new:
                faults.append(f"{path}: has lost later words, such as {[*lost][:5]}")
    return faults


def _holds(how, obstacle, now, files):
    """Whether a file has the words that the conflict showed for this answer, or has lost the others."""
    wanted = obstacle.now if how == "keep" else obstacle.before
    if any(MASK.search(text or "") for text in (wanted, obstacle.now)):
        return True
    if wanted is not None:
        return any(_count(wanted, file) for file in files or [None])
    # Nothing was asked for, so the other answer's text must not have come, or must have gone.
    other = obstacle.before if how == "keep" else obstacle.now
    is_code_in_the_way = obstacle.after is None and how == "restore"
    if is_code_in_the_way or not re.search(r"[^\W_]", other or ""):
        return True
    counts = [_count(other, file) for file in files] or [0]
    return min(counts) <= max(_count(other, now) - (how == "restore"), 0)


def _count(text, file):
    """How often the words of the text stand in the file, one after the other. No words stand anywhere."""
    part, whole = (
        " ".join(word for word in judge.words(one) if word[0].isalnum()) for one in (("", text.encode()), file)
    )
    return f" {whole} ".count(f" {part} ") if part else 1
