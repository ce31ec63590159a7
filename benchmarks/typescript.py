"""Undoes real TypeScript and JavaScript commits after later edits, and has the compiler judge each result.

    npm install --prefix /tmp/judge typescript@5
    python benchmarks/typescript.py --compiler /tmp/judge/node_modules/typescript GIT_FOLDER...

A case is a commit that changes one to five scripts. It is undone just after the first, second or third later commit
that edits one of them, with all the other scripts of the repository in view. `git merge-file` gets the same cases.
An error counts if the result has it more often than the files before the undo and before the commit together.
"""

import argparse
import hashlib
import itertools
import json
import random
import re
import shelve
import subprocess
import tempfile
from collections import Counter
from functools import lru_cache
from pathlib import Path

import evoundo

SCRIPT = re.compile(r"\.([cm]?[jt]s|[jt]sx)$")
BUILT = re.compile(r"(^|/)(node_modules|dist|build|vendor)/|\.min\.js$")
MOST_SCRIPTS, MOST_COMMITS = 5, 30
KINDS = {
    # No such name, module, export or namespace; a name used too early, or only as the other of type and value.
    "undefined": (
        *(2304, 2552, 2662, 2663, 18004, 2307, 2305, 2459, 2460, 2613, 2614, 2724, 1192, 2503, 2694),
        *(2448, 1361, 2693, 2749),
    ),
    "doubled": (2300, 2323, 2393, 2440, 2451, 2528, 1117),
    "no member": (2339, 2551),
}
KIND_OF = {code: kind for kind, codes in KINDS.items() for code in codes}


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], capture_output=True).stdout


@lru_cache(maxsize=20_000)
def blob(folder, name):
    reader = blob_reader(folder)
    reader.stdin.write(f"{name}\n".encode())
    reader.stdin.flush()
    size = reader.stdout.readline().split()[-1]
    return reader.stdout.read(int(size) + 1)[:-1] if size.isdigit() else b""


@lru_cache
def blob_reader(folder):
    return subprocess.Popen(["git", "-C", folder, "cat-file", "--batch"], stdin=-1, stdout=-1)


def is_script(path):
    return bool(SCRIPT.search(path)) and not BUILT.search(path)


def files_at(folder, commit):
    rows = (row.split(maxsplit=3) for row in git(folder, "ls-tree", "-rz", commit).decode().split("\0") if row)
    wanted = (row for row in rows if is_script(row[3]) or re.search(r"(^|/)[tj]sconfig[\w.]*\.json$", row[3]))
    return {path: blob(folder, name) for mode, _, name, path in wanted if mode.startswith("100")}


def cases_in(folder, seed):
    """A commit and a later one, in an order that the seed decides."""
    log = git(folder, "log", "--first-parent", "--reverse", "--no-renames", "--name-only", "--format=%x00%H").decode()
    history = [(lines[0], set(filter(is_script, lines[1:]))) for lines in map(str.splitlines, log.split("\0")[1:])]
    chance = random.Random(seed)
    for index in chance.sample(range(1, len(history)), len(history) - 1):
        commit, scripts = history[index]
        edits = [later for later, paths in history[index + 1 : index + 1 + MOST_COMMITS] if paths & scripts]
        if edits and len(scripts) <= MOST_SCRIPTS:
            yield folder, commit, chance.choice(edits[:3])


def differing(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def by_git(before, after, now):
    result = dict(now)
    for path in differing(before, after):
        versions = now.get(path), after.get(path), before.get(path)
        if versions[0] in versions[1:]:
            result[path] = versions[2]
            continue
        if None in versions:
            return None
        with tempfile.TemporaryDirectory() as folder:
            for name, data in zip("abc", versions, strict=True):
                Path(folder, name).write_bytes(data)
            merged = subprocess.run(["git", "merge-file", "-p", *"abc"], cwd=folder, capture_output=True)
        if merged.returncode:
            return None
        result[path] = merged.stdout
    return {path: data for path, data in result.items() if data is not None}


def by_evoundo(before, after, now):
    try:
        return evoundo.recover(before, after, now)
    except evoundo.Conflict:
        return None


class Judge:
    def __init__(self, compiler, answers):
        command = ["node", Path(__file__).with_name("typescript_judge.cjs"), compiler]
        self.process = subprocess.Popen(command, stdin=-1, stdout=-1, text=True)
        self.answers, self.sent = answers, set()

    def errors(self, files, check):
        ids = {path: hashlib.sha1(data).hexdigest() for path, data in sorted(files.items())}
        key = hashlib.sha1(json.dumps([ids, check]).encode()).hexdigest()
        if key not in self.answers:
            texts = {
                ids[path]: data.decode(errors="replace") for path, data in files.items() if ids[path] not in self.sent
            }
            self.sent.update(texts)
            print(json.dumps({"texts": texts, "files": ids, "check": check}), file=self.process.stdin, flush=True)
            self.answers[key] = json.loads(self.process.stdout.readline())
        return Counter((KIND_OF.get(code, "other"), path, text) for path, code, text in self.answers[key])

    def new_errors(self, before, after, now, result):
        """In the scripts that the commit changed, and in those edited since that have a word of its changed lines."""
        changed = differing(before, after) | differing(now, result)
        old, new = (
            {word for path in changed for word in re.findall(rb"\w+", files.get(path, b""))} for files in (result, now)
        )
        words = (new - old) | {re.split(r"\W", Path(path).name)[0].encode() for path in changed}
        users = {path for path in differing(after, now) if words & set(re.findall(rb"\w+", now.get(path, b"")))}
        check = sorted(filter(is_script, changed | users))
        found = self.errors(result, check) - self.errors(now, check)
        return found and found - self.errors(before, check)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help="git repositories, which take turns to give a case")
    parser.add_argument("--compiler", required=True, help="the folder of the npm package `typescript`")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--answers", help="a file that keeps the compiler's answers for the next run")
    options = parser.parse_args()
    turns = itertools.zip_longest(*(cases_in(folder, options.seed) for folder in options.folders))
    cases = list(itertools.islice(filter(None, itertools.chain.from_iterable(turns)), options.cases))
    totals = {by_evoundo: Counter(), by_git: Counter()}
    with shelve.open(options.answers) if options.answers else shelve.Shelf({}) as answers:
        judge = Judge(options.compiler, answers)
        for folder, commit, later in sorted(cases):
            before, after, now = (files_at(folder, each) for each in (f"{commit}^", commit, later))
            for undo, total in totals.items():
                if (result := undo(before, after, now)) is not None:
                    errors = judge.new_errors(before, after, now, result)
                    total.update(["undone", *{kind for kind, _, _ in errors}])
                    if errors and undo is by_evoundo:
                        print(folder, commit[:10], later[:10], *list(errors)[:3], flush=True)
    columns = ["undone", *KINDS, "other"]
    print(f"\n{len(cases)} cases".ljust(13), *(column.rjust(10) for column in columns))
    for undo, total in totals.items():
        print(undo.__name__.removeprefix("by_").ljust(12), *(f"{total[column]:10}" for column in columns))


if __name__ == "__main__":
    main()
