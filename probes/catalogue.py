"""The ready-made probes by name, and the shell text that runs one.

A probe's source travels inside its command, because EvoUndo may not be installed in the sandbox (a Docker image, the
agent's own virtual environment). So it needs only Python 3.9's standard library and `evoundo.probes.faults`.
"""

from __future__ import annotations

import shlex
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.policy import POLICY_FILE, Probe
from evoundo.model.state import File, Image, State

# Shell words, best first. Ours starts quickly and can read YAML; only the agent's has the agent's packages.
_OURS = f"{shlex.quote(sys.executable)} python3 python"
_AGENTS = f".venv/bin/python venv/bin/python python3 python {shlex.quote(sys.executable)}"


class ReadyMade(NamedTuple):
    module: str  # in this folder; its `main(args)` returns the exit status
    role: str = "check"
    interpreters: str = _OURS
    compares: bool = False  # it needs the files as they were before the mutation


READY_MADE = {
    "compaction": ReadyMade("compaction", compares=True),
    "python-imports": ReadyMade("python_imports", interpreters=_AGENTS),
    "references": ReadyMade("references"),
    "remember": ReadyMade("remember", role="workload"),
    "skills": ReadyMade("skills"),
    "sqlite": ReadyMade("sqlite"),
}

# `-c` puts the harness first on the path, where an agent's own `json.py` or `glob.py` would be taken for ours.
_LOADER = """\
import sys
sys.path[:] = filter(None, sys.path)
for stream in sys.stdout, sys.stderr:
    stream.reconfigure(encoding="utf-8", errors="backslashreplace")
for name, source in {sources!r}:
    module = sys.modules[name] = type(sys)(name)
    exec(compile(source, name, "exec"), vars(module))
sys.exit(module.main(sys.argv[1:]))
"""


def command_for(probe: Probe) -> str:
    """The shell text of a probe: its own `run`, or the ready-made probe that `use` names."""
    if not probe.use:
        return probe.run
    if not (ready := READY_MADE.get(probe.use)):
        raise unknown_name(f"ready-made probe in {POLICY_FILE}:", probe.use, READY_MADE)
    if probe.role != ready.role:
        raise InputError(
            f"{POLICY_FILE}: {probe.use!r} is a {ready.role}, but has role={probe.role!r}.",
            f'Write role = "{ready.role}" in its table.',
        )
    return (
        f'for python in {ready.interpreters}; do command -v "$python" >/dev/null && '
        f'exec "$python" -B -c {shlex.join([_program(ready.module), *probe.args])}; done\n'
        f"echo 'The probe {probe.use} needs Python, and the sandbox has none.' >&2; exit 127"
    )


def witness_for(probe: Probe, change: Change) -> State | None:
    """For a probe that compares, its folder $EVOUNDO_WITNESS: the old version of each file that changed."""
    if not (probe.use in READY_MADE and READY_MADE[probe.use].compares):
        return None
    old = {path: change.before.get(path) for path in change.paths if not address.bundle_of(path, change.before)}
    return State().edit({p: inode for p, inode in old.items() if isinstance(inode, File | Image)})


@cache
def _program(module: str) -> str:
    folder = Path(__file__).parent
    sources = [(f"evoundo.probes.{name}", (folder / f"{name}.py").read_text("utf-8")) for name in ("faults", module)]
    return _LOADER.format(sources=sources)
