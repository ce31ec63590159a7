"""The ready-made probes by name, and how one is run: in this process if it only reads files, else as shell text.

A probe's source travels inside that text, because EvoUndo may not be installed in the sandbox (a Docker image, the
agent's own virtual environment). So it needs only Python 3.9's standard library and `evoundo.probes.faults`.
"""

from __future__ import annotations

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.policy import POLICY_FILE, Probe
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.state import File, Image, State
from evoundo.probes import losses
from evoundo.probes.faults import Fault
from evoundo.probes.settings import broken_settings
from evoundo.probes.state_files import NeedsSandbox, StateFiles

# Shell words, best first. Ours starts quickly and can read YAML; only the agent's has the agent's packages.
_OURS = f"{shlex.quote(sys.executable)} python3 python"
_AGENTS = f".venv/bin/python venv/bin/python python3 python {shlex.quote(sys.executable)}"


class ReadyMade(NamedTuple):
    module: str  # in this folder; its `main(args)` returns the exit status
    role: str = "check"
    interpreters: str = _OURS
    compares: bool = False  # it needs the files as they were before the mutation
    only_reads: bool = False  # its `main` also takes the files, and then the old ones if it compares


READY_MADE = {
    "compaction": ReadyMade("compaction", compares=True, only_reads=True),
    "python-imports": ReadyMade("python_imports", interpreters=_AGENTS),
    "references": ReadyMade("references", only_reads=True),
    "remember": ReadyMade("remember", role="workload"),
    "skills": ReadyMade("skills", compares=True, only_reads=True),
    "sqlite": ReadyMade("sqlite"),
}
# These judge a change and not a state. So they have no command, and nothing to say about an undo.
CHANGE_CHECKS: dict[str, Callable[[Sequence[str], Change, Scope], Iterator[Fault]]] = {
    "keep-instructions": losses.lost_instructions,
    "keep-memory": losses.lost_memory,
    "keep-skills": losses.lost_skills,
    "settings": broken_settings,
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
    _check_use(probe)
    ready = READY_MADE[probe.use]
    return (
        f'for python in {ready.interpreters}; do command -v "$python" >/dev/null && '
        f'exec "$python" -B -c {shlex.join([_program(ready.module), *probe.args])}; done\n'
        f"echo 'The probe {probe.use} needs Python, and the sandbox has none.' >&2; exit 127"
    )


def run_in_process(probe: Probe, state: State, scope: Scope, witness: State | None = None) -> Run | None:
    """What its command would give. None for a probe that needs the sandbox."""
    if not ((ready := READY_MADE.get(probe.use)) and ready.only_reads):
        return None
    _check_use(probe)
    files, old = StateFiles(state, scope), [] if witness is None else [StateFiles(witness, scope, tracked_only=True)]
    try:
        status = import_module(f"evoundo.probes.{ready.module}").main(list(probe.args), files, *old)
    except NeedsSandbox:
        return None
    except (SystemExit, ValueError, RecursionError) as error:  # about its arguments, or a file that it cannot read
        return Run(state, state, exit_code=1, output=str(error))
    return Run(state, state, exit_code=status, output="\n".join(files.lines))


def faults_of_change(probe: Probe, change: Change, scope: Scope) -> list[Fault]:
    if not probe.args:
        raise InputError(f"{POLICY_FILE}: {probe.use!r} has no args.", "List the files or folders that it is about.")
    return list(CHANGE_CHECKS[probe.use](probe.args, change, scope))


def _check_use(probe: Probe) -> None:
    if probe.use not in READY_MADE and probe.use not in CHANGE_CHECKS:
        raise unknown_name(f"ready-made probe in {POLICY_FILE}:", probe.use, [*READY_MADE, *CHANGE_CHECKS])
    if probe.role != (role := READY_MADE[probe.use].role if probe.use in READY_MADE else "check"):
        raise InputError(
            f"{POLICY_FILE}: {probe.use!r} is a {role}, but has role={probe.role!r}.",
            f'Write role = "{role}" in its table.',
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
