"""Makes the baseline of a scan."""

from __future__ import annotations

import os
import stat

from evoundo.integrations.baseline import STALE, Baseline, changed_at, listing, outline
from evoundo.live import Scan
from evoundo.model.patterns import GLOB
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset, Folder
from evoundo.resources.table import DATASETS


def baseline_of(root: str, scan: Scan, entry: str | None, policy: str) -> Baseline:
    def stamp(path: str, *, is_there: bool = True) -> int | None:
        """What changed as late as the scan may not be in it."""
        moment = changed_at(root, path)
        return moment if (not is_there if moment is None else moment < scan.time) else STALE

    scope, nested = scan.scope, sorted(scan.scope.nested.names)
    attached = [one for one in scope.attachments if one.real]
    on_disk = [path for path in scan.state if not scope.attachments.server_at(path)]
    datasets = [path for path in on_disk if isinstance(scan.state[path], Dataset)]
    tracked = {".", *map(scan.on_disk, set(on_disk).difference(datasets))}
    # An attachment may be absent, or behind a link that comes to lead elsewhere.
    absent = [one.real for one in attached if one.top not in scan.state or one.top in scan.away]
    links = [one.path for one in attached if one.path != one.real]
    guarded = [file for path in datasets for file in scan.files_judged_with_call(path)]
    stamps = {path: stamp(path) for path in tracked} | {
        path: stamp(path, is_there=False) for path in (*absent, *links, *scan.git_logs, *guarded)
    }
    outlines = {path: outline(root, path, nested) for path in map(scan.on_disk, scan.searched) if path}
    searched = {path: [stamp(path), names] for path, names in outlines.items()}
    tops = {one.real: one.top for one in attached}
    folders = {os.path.dirname(path) for path in datasets}
    busy = {scan.on_disk(folder) or ".": _listing_of(root, scan, folder, datasets) for folder in folders}
    ignore, protects = [*scope.settings.ignore], _guards_ignored(scope)
    return Baseline(entry, policy, ignore, protects, tops, stamps, datasets, nested, searched, busy)


def _listing_of(root: str, scan: Scan, folder: str, datasets: list[str]) -> tuple[int | None, list[str]]:
    """No checksum if the folder has changed since the scan in more than its datasets' companions."""
    own = [os.path.basename(path) for path in datasets if os.path.dirname(path) == folder]
    companions = [name + ending for name in own for kind in DATASETS.values() for ending in kind.companions]
    checksum = listing(root, on_disk := scan.on_disk(folder) or ".", companions)
    try:
        names, mode = os.listdir(full := os.path.join(root, on_disk)), stat.S_IMODE(os.lstat(full).st_mode)
    except OSError:
        return None, []

    def is_known(name: str) -> bool:
        path, is_folder = os.path.join(folder, name), os.path.isdir(os.path.join(full, name))
        if name in companions or path in scan.state or scan.scope.reserved(path):
            return True
        # An ignored folder may bring a file with it that is tracked all the same.
        is_new_folder = is_folder and (changed_at(full, name) or scan.time) >= scan.time
        return not (is_new_folder or scan.scope.tracked(path, is_folder))

    has_its_mode = not folder or scan.state.get(folder) == Folder(mode)
    return checksum if has_its_mode and {*own} <= {*names} and all(map(is_known, names)) else None, companions


def _guards_ignored(scope: Scope) -> bool:
    """Whether a rule may name an ignored file. A path with a name of `nested` in it is never passed by anyway."""
    wide = (rule for rule in scope.review.rules if GLOB.match(rule.stem) or rule in scope.ignored_rules)
    return bool(scope.protect.rules) or any(scope.nested.names.isdisjoint(rule.path.split("/")) for rule in wide)
