"""A git history as a guarded harness with a journal, for benchmarks/replay.py.

Git and the guard get the same history: a linear copy of the first parents, without the files that are left out. The
git folder lies beside the harness, so the guard sees only that files have changed.
"""

import io
import json
import os
import re
import shutil
import subprocess
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import evoundo
from evoundo.guard.harness import OpenHarness

LARGEST_FILE = 1_000_000  # bytes
MOST_FILES = 100  # that a commit may change and still be a case
LEFT_OUT = re.compile(
    r"(^|/)(node_modules|site-packages|\.?venv|__pycache__|\.(pytest|mypy|ruff)_cache)(/|$)"
    r"|\.(db|sqlite3?)(-wal|-shm|-journal)?$|^(evoundo\.toml|\.evoundo)(/|$)"
)
POLICY = "[mirror]\nenabled = false\n"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
ENVIRONMENT |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}


class Edit(NamedTuple):
    """One line of git's raw diff. A side that has no file has no path."""

    old: str | None
    new: str | None
    mode: str
    blob: str


def git(*arguments, input=None, allowed=(0,), cwd=None):
    done = subprocess.run(["git", *arguments], input=input, capture_output=True, env=ENVIRONMENT, cwd=cwd)
    if done.returncode not in allowed:
        raise RuntimeError(f"git {' '.join(map(str, arguments))[:200]}: {done.stderr.decode(errors='replace')}")
    return done


def edits_in(raw):
    """Reads the output of `git diff --raw -z`."""
    fields = iter(os.fsdecode(raw).split("\0"))
    for field in fields:
        if field.strip().startswith(":"):
            _, mode, _, blob, status = field.split()
            old = next(fields)
            new = next(fields) if status[0] == "R" else old
            yield Edit(None if status == "A" else old, None if status == "D" else new, mode, blob)


def name_of(repository):
    """The folder's name, or its parent's where that says nothing."""
    return next(part for part in reversed(repository.resolve().parts) if part not in (".git", "repo"))


class History:
    """Replays the repository into `folder`, unless an earlier run has. `commits` is oldest first."""

    def __init__(self, repository, folder, last=None):
        self.folder, self.root = folder, folder / "harness"
        self._listing = lru_cache(8)(self._list)
        limit = [f"--max-count={last + 1}"] if last else []
        log = git("-C", repository, "log", "--first-parent", "--format=%H %P", *limit).stdout.decode()
        source, record = [line.split() for line in reversed(log.splitlines())], folder / "commits.json"
        self.commits = json.loads(record.read_text()) if record.exists() else []
        if [commit["id"] for commit in self.commits] != [id for id, *_ in source]:
            if folder.exists() and not (folder / "git").is_dir():
                raise RuntimeError(f"{folder} is not a replay. Give another work folder.")
            shutil.rmtree(folder, ignore_errors=True)
            self.root.mkdir(parents=True)
            self.commits = self._copy(repository, source)
            self._journal()
            record.write_text(json.dumps(self.commits))
        self.head = self.commits[-1]["copy"]

    def git(self, *arguments, **options):
        return git("--git-dir", self.folder / "git", "--work-tree", self.root, *arguments, cwd=self.root, **options)

    def _copy(self, repository, source):
        ids = [id for id, *_ in source]
        git("init", "-q", "--bare", "--template=", "-b", "main", self.folder / "git")
        objects = git("-C", repository, "rev-parse", "--path-format=absolute", "--git-path", "objects").stdout
        (self.folder / "git/objects/info/alternates").write_bytes(objects)
        (self.folder / "git/info").mkdir()
        (self.folder / "git/info/attributes").write_text("* -text -eol -ident -filter -working-tree-encoding\n")
        empty = self.git("mktree", input=b"").stdout.decode().strip()
        steps = [self.edits(empty, ids[0], "--no-renames"), *self._steps(ids, "--no-renames")]
        blobs = "".join({f"{edit.blob}\n" for step in steps for edit in step if edit.new})
        found = map(str.split, self.git("cat-file", "--batch-check", input=blobs.encode()).stdout.decode().splitlines())
        usable = {line[0] for line in found if line[1] == "blob" and int(line[2]) <= LARGEST_FILE}
        dropped = {e.new for step in steps for e in step if e.new and (e.blob not in usable or LEFT_OUT.search(e.new))}
        steps = [[edit for edit in step if (edit.new or edit.old) not in dropped] for step in steps]
        stream = []
        for step in steps:
            stream.append("commit refs/heads/main\ncommitter replay <> 0 +0000\ndata 0\n")
            for edit in sorted(step, key=lambda edit: bool(edit.new)):
                path = re.sub(r'[\\"\n]', lambda found: f"\\{ord(found[0]):03o}", edit.new or edit.old)
                stream.append(f'M {edit.mode} {edit.blob} "{path}"\n' if edit.new else f'D "{path}"\n')
        self.git("fast-import", "--quiet", input=os.fsencode("".join(stream)))
        copies = self.git("rev-list", "--reverse", "main").stdout.decode().split()
        return [
            {"id": id, "copy": copy, "left_out": _why_left_out(number, parents, step)}
            for number, ((id, *parents), copy, step) in enumerate(zip(source, copies, steps, strict=True))
        ]

    def _journal(self):
        (self.root / "evoundo.toml").write_text(POLICY)
        self.git("read-tree", "--reset", "-u", self.commits[0]["copy"])
        evoundo.Guard.init(self.root)
        harness = OpenHarness(self.root)
        for commit in self.commits[1:]:
            self.git("read-tree", "--reset", "-u", commit["copy"])
            entry = harness.look().outside
            commit["entry"] = entry and entry.id
        shutil.copytree(self.root / ".evoundo", self.folder / "store", ignore=shutil.ignore_patterns("objects"))

    def rewind(self):
        """Puts the files and the journal back to the end of the history. What the store has gained is unreachable."""
        self.git("read-tree", "--reset", "-u", self.head)
        self.git("clean", "-qffdx", "-e", "/.evoundo", "-e", "/evoundo.toml")
        for path in (self.root / ".evoundo").iterdir():
            if path.name != "objects" and not (self.folder / "store" / path.name).exists():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        shutil.copytree(self.folder / "store", self.root / ".evoundo", dirs_exist_ok=True)

    def tree(self):
        """The harness as it stands, as a git tree."""
        self.git("add", "-Af", "--", ".", ":!.evoundo", ":!evoundo.toml")
        return self.git("write-tree").stdout.decode().strip()

    def git_revert(self, commit):
        """The tree that `git revert` leaves at the end of the history, or None after a conflict."""
        self.rewind()
        done = self.git("revert", "--no-commit", commit["copy"], allowed=(0, 1))
        self.git("revert", "--quit")
        return None if done.returncode else self.git("write-tree").stdout.decode().strip()

    def edits(self, old, new, renames="-M"):
        return list(edits_in(self.git("diff-tree", "-r", "-z", renames, old, new).stdout))

    def files(self, tree, paths):
        """The mode and the bytes of each of these paths that is a file in the tree."""
        listed = self._listing(tree)
        found = {path: listed[path] for path in paths if path in listed}
        blobs = "".join(f"{blob}\n" for _, blob in found.values()).encode()
        stream, files = io.BytesIO(self.git("cat-file", "--batch", input=blobs).stdout if found else b""), {}
        for path, (mode, _) in found.items():
            size = int(stream.readline().split()[2])
            files[path] = mode, stream.read(size + 1)[:-1]
        return files

    def _list(self, tree):
        rows = (row.split("\t", 1) for row in os.fsdecode(self.git("ls-tree", "-rz", tree).stdout).split("\0")[:-1])
        return {path: fields.split()[::2] for fields, path in rows}

    @cached_property
    def _renames(self):
        """For each commit but the first, where git says that each file went: to another path, or to None."""
        steps = self._steps([commit["copy"] for commit in self.commits], "-M")
        return [{edit.old: edit.new for edit in step if edit.old != edit.new} for step in steps]

    def _steps(self, ids, renames):
        """The edits from each commit to the next."""
        pairs = "".join(f"{new} {old}\n" for old, new in pairwise(ids)).encode()
        raw = self.git("diff-tree", "--stdin", "--always", "-r", "-z", "--format=%x00%x01", renames, input=pairs).stdout
        return [list(edits_in(step)) for step in raw.split(b"\0\1")[1:]]

    def path_now(self, path, commit):
        """Where git's chain of renames leads from this commit. A deleted file keeps its path: it may come back."""
        for moves in self._renames[self.commits.index(commit) :]:
            path = moves.get(path) or path
        return path


def _why_left_out(number, parents, edits):
    if number == 0:
        return "first commit"
    if len(parents) > 1:
        return "merge"
    if len(edits) > MOST_FILES:
        return f"over {MOST_FILES} files"
    return None if edits else "no file"
