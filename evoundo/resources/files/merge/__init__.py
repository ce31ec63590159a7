"""The merger of files: what differs inside one, the three-way merge, and the steps of a plan."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from evoundo.model.answers import Answers
from evoundo.model.change import Change, Dependent, Effect, Obstacle, OnConflict, PreparedMerge, Revision
from evoundo.model.content import Content
from evoundo.model.ignored_places import IgnoredPlaces, Keys
from evoundo.model.plan import Step
from evoundo.model.state import State
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.merge import file, ignoring, merging, remains


def same(one: Content, other: Content) -> bool:
    return one == other


def differences(path: str, before: Content, after: Content) -> list[Effect]:
    return file.differences(path, before.read(), after.read())


def value_at(path: str, content: Content, place: str) -> str | None:
    return file.value_at(path, content.read(), place)


def run_steps(path: str, steps: Sequence[Step], before: Content | None, after: Content) -> Content:
    return Content(file.run_steps(path, steps, before.read() if before else None, after.read()))


def merge(
    path: str,
    base: Content,
    target: Content,
    current: Content,
    on_conflict: OnConflict,
    *,
    forward: bool,
    answers: Answers | None = None,
) -> tuple[Content, list[Obstacle]]:
    versions = base.read(), target.read(), current.read()
    data, obstacles = merging.merge(path, *versions, on_conflict, forward=forward, answers=answers)
    return Content(data), obstacles


def prepared(
    path: str, target: Content, revisions: Sequence[Revision], since: Callable[[], Iterable[str]]
) -> PreparedMerge | None:
    from evoundo.resources.files.merge import later_versions

    return later_versions.prepared(path, target.read(), revisions, since)


def lives_on(lines: set[str], nearby: Iterable[str], since: Iterable[str]) -> bool:
    return remains.NewLines(nearby, remains.REWORDED).holds(lines) or remains.NewLines(since, remains.COPIED).holds(
        lines
    )


def with_ignored_from(path: str, own: Content | None, source: Content, ignored: IgnoredPlaces) -> Content | None:
    data = ignoring.with_ignored_from(path, own.read() if own else None, source.read(), ignored)
    return None if data is None else Content(data)


def without_ignored(path: str, content: Content, ignored: IgnoredPlaces) -> tuple[str, set[Keys]] | None:
    return ignoring.without_ignored(path, content.read(), ignored)


def broken_uses(edit: Change, target: State, origin_of: Callable[[str], str]) -> list[Dependent]:
    # Later code can import a file of any format.
    later = target.differing(edit.after) if any(path not in edit.after for path in edit.paths) else ()
    finders = dict.fromkeys(format_of(path).dependents for path in (*edit.paths, *later))
    return [dependent for find in finders if find for dependent in find(edit, target, origin_of)]
