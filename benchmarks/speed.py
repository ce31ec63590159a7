"""The guard's speed, each figure as a ratio to something else measured in the same run.

    python benchmarks/speed.py LOG [--rows state recover ...] [--image IMAGE]

LOG is a log of real changes with `before`, `after` and `later`. It needs git; the sandbox rows also need bubblewrap
0.11 and a Docker image. Times are by the clock, so run it on an idle machine.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, partial
from itertools import count
from pathlib import Path

import sandbox

import evoundo
from evoundo.audit.judge import AuditSettings, judge
from evoundo.audit.readers.log import Log
from evoundo.audit.readers.sources import read_records
from evoundo.model.proposal import parse_files

EVOUNDO = str(Path(sys.executable).with_name("evoundo"))
CONFIG = "model: small\nretries: 3\ntimeout: 30\ntools:\n  - read\n  - search\n"
NUMBERS = count(4)


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, **options)


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def in_turns(rounds, *actions):
    """The median time of each action. They take turns, so that load on the machine falls on all alike."""
    times = [[seconds(action) for action in actions] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def row(work, against, ours, theirs, unit="ms"):
    ratio = ours / theirs
    scale = {"ms": 1000, "s": 1, "MB": 1 / 1024}[unit]
    cells = [f"{work}: {ours * scale:,.1f} {unit}", f"{against}: {theirs * scale:,.1f} {unit}", f"{ratio:.3g}"]
    print(f"| {' | '.join(cells)} |", flush=True)


class Bench:
    """Each public method prints one row of the table, or two."""

    def __init__(self, folder, log, image):
        self.folder, self.log, self.image = folder, log, image
        self._git_cycle = self._repository()
        self._audit = cache(self._timed_audit)

    def state(self):
        ours = theirs = states = records = 0
        for record in read_records(self.log):
            start = time.perf_counter()
            states += judge(record, AuditSettings()).verdict.states.tried
            ours += time.perf_counter() - start
            theirs += seconds(self._git_cycle)
            records += 1
        row("One drifted state", "the git cycle", ours / states, theirs / records)

    def recover(self):
        ours = theirs = 0
        for record in self._records():
            sides = [parse_files(record[side]) for side in ("before", "after", "later")]
            sides = [{path: data for path, data in files.items() if data is not None} for files in sides]
            theirs += seconds(partial(self._merge_with_git, *sides))
            ours += seconds(partial(self._recover, *sides))
        row("`recover` over the log", "`git merge-file`", ours, theirs)

    def sandbox(self):
        medians = sandbox.measure(15, self.image)
        for name in ("bubblewrap", "docker run"):
            if name in medians:
                row("One sandboxed `true`", name, medians["namespaces"], medians[name])

    def propose(self):
        def fifty_cycles():
            for _ in range(50):
                self._git_cycle()

        propose = partial(self._propose, self._harness("plain", 10))
        row("`propose` of a `sed`", "50 git cycles", *in_turns(9, propose, fifty_cycles))

    def files(self):
        large, small = (partial(self._propose, self._harness(f"of-{size}", size)) for size in (10_000, 100))
        row("`propose` on 10,000 files", "on 100", *in_turns(9, large, small))

    def journal(self):
        late, early = self._harness("late", 100), self._harness("early", 100)
        for root, entries in ((late, 994), (early, 39)):
            policy = (root / "evoundo.toml").read_text()
            (root / "evoundo.toml").write_text("[verify]\nstates = 1\n")  # only while the journal is filled
            guard = evoundo.Guard(root)
            for number in range(entries):
                guard.propose(after={f"skills/{number % 10}/{number % 100}.md": f"# Skill\n\n- version {number}\n"})
            (root / "evoundo.toml").write_text(policy)
        times = in_turns(9, partial(self._propose, late), partial(self._propose, early))
        row("Proposal 1,000", "proposal 45", *times)

    def jobs(self):
        row("Audit with two jobs", "one job", self._audit(1, 2)[0], self._audit(1, 1)[0], "s")

    def records(self):
        (long, long_peak), (short, short_peak) = self._audit(10, 2), self._audit(1, 2)
        row("Audit of the log ten times", "once", long, short, "s")
        row("Its largest process", "once", long_peak, short_peak, "MB")

    def start(self):
        root = self._harness("hooked", 10)
        edit = {"file_path": str(self.folder / "elsewhere.txt"), "old_string": "a", "new_string": "b"}
        call = {"hook_event_name": "PreToolUse", "cwd": str(self.folder), "tool_name": "Edit", "tool_input": edit}
        click, help, hook = in_turns(
            40,
            partial(run, sys.executable, "-c", "import click"),
            partial(run, EVOUNDO, "--help"),
            partial(run, EVOUNDO, "-C", root, "hook", "claude-code", input=json.dumps(call).encode()),
        )
        row("`evoundo --help`", "`import click`", help, click)
        row("The hook, on a call elsewhere", "`import click`", hook, click)

    def _records(self):
        return (value.data for value in Log(self.log).values())

    def _repository(self):
        """The git cycle, which tries one drifted state: write a drift, commit, revert the change, diff."""
        (root := self.folder / "repository").mkdir()
        git = partial(
            run, "git", "-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0", cwd=root
        )
        git("init")
        for text in (CONFIG, CONFIG.replace("small", "large")):
            (root / "config.yaml").write_text(text)
            git("add", ".")
            git("commit", "-m", "change")
        change = git("rev-parse", "HEAD").stdout.decode().strip()

        def cycle():
            (root / "config.yaml").write_text(f"{text}drift: {next(NUMBERS)}\n")
            git("commit", "-am", "drift")
            git("revert", "--no-edit", change)
            git("diff", f"{change}~")

        return cycle

    def _recover(self, before, after, later):
        with suppress(evoundo.Conflict):
            evoundo.recover(before, after, later)

    def _merge_with_git(self, before, after, later):
        """Git is started only for a file that needs a merge."""
        for path in before.keys() & after.keys() & later.keys():
            if later[path] not in (before[path], after[path]):
                for name, files in {"later": later, "after": after, "before": before}.items():
                    (self.folder / name).write_bytes(files[path])
                command = ["git", "merge-file", "-p", "later", "after", "before"]
                subprocess.run(command, cwd=self.folder, capture_output=True)

    def _harness(self, name, size):
        root = self.folder / name
        for number in range(size):
            (root / f"skills/{number % max(size // 10, 1)}").mkdir(parents=True, exist_ok=True)
            (root / f"skills/{number % max(size // 10, 1)}/{number}.md").write_text(f"# Skill\n\n- rule {number}\n")
        (root / "config.yaml").write_text(CONFIG)
        run(EVOUNDO, "-C", root, "init")
        return root

    def _propose(self, root):
        run(
            EVOUNDO,
            "-C",
            root,
            "propose",
            "--",
            "sed",
            "-i",
            f"s/^retries: .*/retries: {next(NUMBERS)}/",
            "config.yaml",
        )

    def _timed_audit(self, copies, jobs):
        """Seconds, and the peak memory in kB of the largest process."""
        log = self.folder / f"log-{copies}.jsonl"
        with log.open("w") as file:
            for copy in range(copies):
                file.writelines(json.dumps(one | {"id": f"{one['id']}-{copy}"}) + "\n" for one in self._records())
        command = [EVOUNDO, "audit", log, "--db", self.folder / f"{copies}-{jobs}.duckdb", "--jobs", str(jobs)]
        # A child's peak starts at the size of its parent, so a small process starts the audit and reports.
        meter = (
            "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"
        )
        start = time.perf_counter()
        peak = run(sys.executable, "-c", meter, *command).stdout.split()[-1]
        return time.perf_counter() - start, int(peak)


def main():
    rows = [name for name in vars(Bench) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("log", type=Path)
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--image", default=os.environ.get("EVOUNDO_TEST_IMAGE"))
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once, not at each start
    folder = Path(tempfile.mkdtemp(prefix="evoundo-speed-", dir=Path.home()))
    os.environ["XDG_STATE_HOME"] = f"{folder}/state"
    try:
        bench = Bench(folder, args.log, args.image)
        print("| Work | Against | Ratio |\n|---|---|---|")
        for name in args.rows:
            getattr(bench, name)()
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
