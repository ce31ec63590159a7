"""Runs a script that converts the later data which cannot be carried mechanically."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.run import Run
from evoundo.model.scope import is_noise
from evoundo.model.secrets import Secrets
from evoundo.model.state import File, State
from evoundo.model.text import listed, plural
from evoundo.verify.runner import Runner, last_lines

if TYPE_CHECKING:
    from evoundo.stranding import Moments
    from evoundo.stranding.carry import Carried
    from evoundo.stranding.carry.conversion import DataPlaces


@dataclass(frozen=True, slots=True)
class Conversion:
    script: str
    runner: Runner

    def run(self, moments: Moments, carried: Carried) -> Carried:
        """On the undone harness, with no allowance. If it fails, even data that is in doubt stops the undo."""
        places, findings = _places(moments, carried), [finding for finding, _ in carried.refused]
        witness = {f"now/{path}": moments.now[path] for path in places.files_in(moments.now)}
        witness["convert"] = File(Content(self.script.encode()), 0o755)
        command = ("" if self.script.startswith("#!") else "sh -e ") + '"$EVOUNDO_WITNESS/convert"'
        run = self.runner.run(command, carried.state, witness=State().edit(witness), reach="none")
        if fault := _fault(run, places):
            return replace(carried, refused=tuple((replace(one, is_sure=True), fault) for one in findings))
        paths = run.before.differing(run.after)
        done = (f"Converted {plural(one.count, one.noun)} of {one.address}." for one in findings)
        state = carried.state.edit({path: run.after.get(path) for path in paths})
        return replace(carried, state=state, done=(*carried.done, *done), refused=(), paths=(*carried.paths, *paths))


def request_for(moments: Moments, carried: Carried, secrets: Secrets) -> str:
    return _places(moments, carried).request(carried.state, secrets)


def _places(moments: Moments, carried: Carried) -> DataPlaces:
    from evoundo.stranding.carry.conversion import DataPlaces

    return DataPlaces(moments, [finding for finding, _ in carried.refused])


def _fault(run: Run, places: DataPlaces) -> str | None:
    change = Change(run.before, run.after)
    if outside := [*(escape.address or escape.kind for escape in run.escapes), *run.allowances]:
        return f"the conversion tried to reach outside the harness: {listed(outside, 3)}"
    if run.stopped:
        return f"the conversion was stopped. {run.stopped.message.removesuffix('.')}"
    if run.exit_code:
        return f"the conversion exited with status {run.exit_code}" + (
            f":\n{said}" if (said := last_lines(run)) else ""
        )
    # What it writes to an ignored place is thrown away.
    if others := [*places.others_in(change), *(path for path in run.untracked if not is_noise(path))]:
        return f"the conversion changed {listed(others, 3)}, and may write only to {listed(places.shown, 5)}"
    if not any(path in run.after for path in change.file_paths):
        return "the conversion only deleted data" if change.paths else "the conversion changed nothing"
    return None
