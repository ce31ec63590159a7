"""Makes the baseline of a scan."""

from __future__ import annotations

from evoundo.integrations.baseline import STALE, Baseline, changed_at, outline
from evoundo.live import Scan
from evoundo.model.patterns import GLOB
from evoundo.model.scope import Scope
from evoundo.model.state import Dataset


def baseline_of(root: str, scan: Scan, entry: str | None, policy: str) -> Baseline:
    def stamp(path: str, *, is_there: bool = True) -> int | None:
        """What changed as late as the scan may not be in it."""
        moment = changed_at(root, path)
        return moment if (not is_there if moment is None else moment < scan.time) else STALE

    scope, nested = scan.scope, sorted(scan.scope.nested.names)
    attached = [one for one in scope.attachments if one.real]
    datasets = [path for path, inode in scan.state.items() if isinstance(inode, Dataset)]
    tracked = {".", *map(scan.on_disk, scan.state.keys() - datasets)}
    # An attachment may be absent, or behind a link that comes to lead elsewhere.
    absent = [one.real for one in attached if one.top not in scan.state or one.top in scan.away]
    links = [one.path for one in attached if one.path != one.real]
    stamps = {path: stamp(path) for path in tracked} | {
        path: stamp(path, is_there=False) for path in (*absent, *links, *scan.git_logs)
    }
    outlines = {path: outline(root, path, nested) for path in map(scan.on_disk, scan.searched) if path}
    searched = {path: [stamp(path), names] for path, names in outlines.items()}
    tops = {one.real: one.top for one in attached}
    return Baseline(
        entry, policy, [*scope.settings.ignore], _guards_ignored(scope), tops, stamps, datasets, nested, searched
    )


def _guards_ignored(scope: Scope) -> bool:
    """Whether a rule may name an ignored file. A path with a name of `nested` in it is never passed by anyway."""
    wide = (rule for rule in scope.review.rules if GLOB.match(rule.stem) or rule in scope.ignored_rules)
    return bool(scope.protect.rules) or any(scope.nested.names.isdisjoint(rule.path.split("/")) for rule in wide)
