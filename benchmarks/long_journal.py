"""The CPU time of `status` on a long journal: python benchmarks/long_journal.py [ENTRIES]"""

import os
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from evoundo import Guard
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


def measure(label, root):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "evoundo", "-C", root, "status"], check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{label}: {after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime:.1f} s")


with tempfile.TemporaryDirectory() as folder:
    os.environ["XDG_STATE_HOME"] = f"{folder}/state"
    (root := Path(folder, "agent")).mkdir()
    (root / "evoundo.toml").write_text("[mirror]\nenabled = false\n")
    Guard.init(root).propose(after={"MEMORY.md": "- likes tea\n"})
    lengthen(store := Store(root / ".evoundo"), int(sys.argv[1]) if sys.argv[1:] else 100_000)
    measure("first", root)
    measure("again", root)
    lengthen(store, 1000)
    measure("after 1,000 more entries", root)
