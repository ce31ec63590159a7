"""The CPU time of reading a long journal.

python benchmarks/long_journal.py status [ENTRIES]    # one entry, repeated
python benchmarks/long_journal.py log [ENTRIES]       # edits of a memory, a config and skills
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from evoundo import Guard
from evoundo.guard.harness import OpenHarness
from evoundo.store import Store
from evoundo.store.journal import write_entry


def lengthen(store, count):
    """Repeats the newest entry under new ids."""
    snapshot, newest = store.snapshot(), next(store.commits())
    with store.objects.writing() as writer:
        journal = snapshot.journal
        for _ in range(count):
            journal = write_entry(writer, journal, replace(newest.entry, id=store.new_id()), newest.delta)
        head = replace(snapshot, journal=journal).write(writer)
    store.move_head(head)


def edit(root, count):
    """Each entry adds a note, sets a key, or writes to one of 50 skills."""
    draw, settings, harness = random.Random(0), {}, OpenHarness(root)
    for number in range(count):
        name = draw.choice(["MEMORY.md", "config.yaml", f"skill-{draw.randrange(50)}.md"])
        if name == "config.yaml":
            settings[f"key{draw.randrange(30)}"] = number
            (root / name).write_text("".join(f"{key}: {value}\n" for key, value in settings.items()))
        else:
            with (root / name).open("a") as file:
                file.write(f"- note {number}: {' '.join(f'w{draw.randrange(5000)}' for _ in range(8))}\n")
        harness.look()


def measure(label, root, *words):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run([sys.executable, "-m", "evoundo", "-C", root, *(words or label.split())], check=True, **quiet)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{label}: {after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.1f} s", flush=True)


def status(root, count=100_000):
    lengthen(store := Store(root / ".evoundo"), count)
    measure("first", root, "status")
    measure("again", root, "status")
    lengthen(store, 1000)
    measure("after 1,000 more entries", root, "status")


def log(root, count=1000):
    edit(root, count)
    ids = [entry.id for entry in Guard(root).log()]
    measure("log", root)
    measure("diff --since 1d", root)
    measure("show, newest", root, "show", ids[-1])
    measure("show, oldest", root, "show", ids[1])
    measure("log --conflicts -n 50", root)
    measure("log --conflicts", root)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        (root := Path(folder, "agent")).mkdir()
        (root / "evoundo.toml").write_text("[mirror]\nenabled = false\n")
        Guard.init(root).propose(after={"MEMORY.md": "- likes tea\n"})
        {"status": status, "log": log}[sys.argv[1]](root, *map(int, sys.argv[2:]))
