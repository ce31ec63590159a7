"""OpenEvolve's checkpoints. Each program is a change to its parent, whose file is the pre-image."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from evoundo.audit.readers.foreign.fields import encoded, field, text
from evoundo.audit.readers.log import Log
from evoundo.audit.record import Record
from evoundo.model.change import Effect
from evoundo.model.errors import InputError
from evoundo.model.proposal import Proposal
from evoundo.model.verdict import Finding
from evoundo.resources.inodes import state_of

# From the programs folder, a checkpoint, the folder of checkpoints and a run's output folder.
_PROGRAMS = ("../programs/*.json", "programs/*.json", "checkpoint_*/programs/*.json", "checkpoints/*/programs/*.json")
_NOT_RUN = "What the program did when it was evaluated."
_EVICTED = "Audit the run's whole output folder: an earlier checkpoint may still hold the parent."


def detect(log: Log) -> bool:
    if log.is_folder:
        return any(_is_program(_load(file)) for file in list(_files(log.path).values())[:5])
    return len(log.head) == 1 and _is_program(log.head[0])


def covers(log: Log) -> list[Path]:
    """Each checkpoint has its own copy of a program."""
    return [file for pattern in _PROGRAMS for file in log.path.glob(pattern)]


def read(log: Log) -> Iterator[Record]:
    """Checkpoints overlap, so each program is read once, in the order in which they were found."""
    files = _files(log.path if log.is_folder else log.path.parent)
    if not log.is_folder:
        yield from _records(log.head[0], log.path, files)
        return
    for file in sorted(files.values(), key=_age):
        if _is_program(program := _load(file)):
            yield from _records(program, file, files)
        else:
            yield Record.bad(file.stem, _origin(file), "this is not a whole program, with `id` and `code`.")


def _records(program: dict[str, Any], file: Path, files: dict[str, Path]) -> Iterator[Record]:
    if not (parent_id := text(program, "parent_id")) or field(program, "metadata", "migrant"):
        return
    id, origin = program["id"], _origin(file)
    suffix = next((best.suffix for best in file.parent.parent.glob("best_program.*")), ".py")
    path, changes = f"program{suffix}", text(program, "changes_description") or text(program, "metadata", "changes")
    message = f"iteration {program.get('iteration_found', '?')}: {changes}".removesuffix(": ")
    parent = _load(files[parent_id]) if parent_id in files else {}
    if not _is_program(parent):
        problem = f"The file of its parent, {parent_id}, is gone or damaged."
        finding = Finding("missing-evidence", path, problem, hint=_EVICTED, evidence="static")
        yield Record.static(id, origin, [finding], message=message, effects=[Effect(path, "modified")])
    elif parent["code"] != program["code"]:
        before, after = (state_of({path: encoded(side["code"])}) for side in (parent, program))
        yield Record(id, origin, Proposal(message=message), before, after, not_checked=(_NOT_RUN,))


def _files(folder: Path) -> dict[str, Path]:
    patterns = _PROGRAMS if folder.resolve().name == "programs" else _PROGRAMS[1:]
    return {file.stem: file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file()}


def _load(file: Path) -> dict[str, Any]:
    try:
        with closing(Log(file)) as log:
            return log.head[0] if log.head else {}
    except InputError:
        return {}


def _is_program(data: dict[str, Any]) -> bool:
    return "parent_id" in data and isinstance(data.get("id"), str) and isinstance(data.get("code"), str)


def _age(file: Path) -> tuple[int, str]:
    found = _load(file).get("iteration_found")
    return found if isinstance(found, int) else 0, file.name


def _origin(file: Path) -> str:
    return "/".join(file.resolve().parts[-3:])
