"""What this machine can do, and whether a harness's store and checks are sound."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from evoundo.guard.harness import OpenHarness, open_live
from evoundo.guard.mirrors import mirror_problems
from evoundo.guard.overview import DISK_FULL, pattern_warnings, unread_rows
from evoundo.guard.results import Diagnosis, ServerDiagnosis
from evoundo.guard.starter.advice import preset_advice
from evoundo.live import Scan, revival
from evoundo.live.copy_upkeep import drop_damaged
from evoundo.live.servers import reach
from evoundo.model.attachments import Attached
from evoundo.model.errors import MachineError, NoRoom, NoSandbox
from evoundo.model.policy import SandboxSettings
from evoundo.model.scope import STORE
from evoundo.model.server import Need
from evoundo.model.state import Dataset
from evoundo.model.state_folder import known_mirrors
from evoundo.probes.catalogue import CHANGE_CHECKS
from evoundo.resources.table import DATASETS
from evoundo.sandbox import chosen, survey
from evoundo.verify.runner import Runner


def diagnose(folder: Path, holder: str) -> Diagnosis:
    """If the folder is not guarded, only the machine is examined."""
    root = folder if (folder / STORE).exists() or revival.is_wiped(folder) else None
    mirror = None
    settings, problems, failing = SandboxSettings(), [], []
    warnings: tuple[str, ...] = ()
    advice: list[str] = []
    servers: list[ServerDiagnosis] = []
    try:
        if root:
            harness = OpenHarness(root, open_live(root, holder))
            settings, problems = harness.policy.sandbox, harness.store.problems()
            advice = preset_advice(root, harness.policy)
            servers = [_examine(one) for one in harness.scope.attachments.servers]
            if not problems:
                with harness.live.locked(harness.scope, or_last=True) as scan:
                    replaced = drop_damaged(harness.store, scan)
                scan = harness.look(or_last=True) if replaced else scan
                mirror = harness.live.mirror
                warnings = (*pattern_warnings(harness, scan), *_unjudged(scan), *harness.notifier().problems())
                warnings += (*replaced, *unread_rows(scan), *_mirror_warnings(harness), *[DISK_FULL] * scan.is_behind)
                failing = _failing_probes(harness, scan)
    except NoRoom as error:  # no damage
        warnings += (str(error),)
    except MachineError as error:
        problems = [str(error)]
    return Diagnosis(
        chosen(settings),
        tuple(survey(settings)),
        str(root) if root else None,
        tuple(problems),
        tuple(failing),
        warnings,
        tuple(advice),
        mirror,
        tuple(servers),
    )


def _examine(one: Attached) -> ServerDiagnosis:
    what = f"a server's URL in ${one.variable}"
    try:
        resource, server = reach(one)
        what = f"a client for its {resource.title}"
        needs = resource.client.needs(server)
    except MachineError as error:
        needs = [Need(what, f"{error.message} {error.hint}".rstrip())]
    usable = not any(need.problem for need in needs)
    return ServerDiagnosis(one.top, one.kind or None, one.variable, usable, tuple(need._asdict() for need in needs))


def _unjudged(scan: Scan) -> Iterator[str]:
    """The databases that need what this machine lacks, such as sqlite-vec."""
    for path, inode in scan.state.items():
        is_a_file = isinstance(inode, Dataset) and not scan.scope.attachments.server_at(path)
        if is_a_file and (copy := scan.stored_copy(path)):
            with suppress(OSError):
                for gap in DATASETS[inode.kind].oracle.gaps(copy):
                    yield f"{path} {gap}. Until that is put right, a proposal that changes it is `unknown`."


def _mirror_warnings(harness: OpenHarness) -> Iterator[str]:
    state = harness.live.mirror
    if state.problem or not state.path:
        return
    if problems := mirror_problems(harness.live):
        yield f"The mirror is damaged: {problems[0].removeprefix('in the mirror, ')}. `evoundo mirror mend` mends it."
    if Path(state.path).is_relative_to(harness.root):
        yield "The mirror lies inside the harness, and would be removed with it. Set `path` under [mirror]."
    elif Path(state.path) not in known_mirrors():
        yield f"The state folder has no link to the mirror. After a wipe, run `evoundo mirror restore {state.path}`."


def _failing_probes(harness: OpenHarness, scan: Scan) -> list[str]:
    failing = []
    with harness.sandbox(scan) as sandbox:
        runner = Runner(sandbox, harness.policy)
        for probe in (probe for probe in harness.policy.probes if probe.use not in CHANGE_CHECKS):
            try:
                run = runner.probe(probe, scan.state)
            except NoSandbox:
                continue
            if not run.succeeded:
                last_line = run.output.strip().rpartition("\n")[2]
                failing.append(f"{probe.name}: {run.stopped or last_line or f'exit status {run.exit_code}'}")
    return harness.secrets(scan.state).masked(failing)
