"""What git held of a path when a call changed it. A commit may lack a file's last edits, unless the log shows none."""

from __future__ import annotations

import math
import os
import posixpath
import re
import shlex
from dataclasses import replace
from itertools import dropwhile, takewhile

from evoundo.audit.readers.foreign.calls import UnknownCause
from evoundo.audit.readers.foreign.judging.git_output import commits_made
from evoundo.audit.readers.foreign.judging.history.commits import Around, Commits, CommitTree
from evoundo.audit.readers.foreign.judging.history.question import LATE, Question, before_pattern, takes_in
from evoundo.audit.readers.foreign.judging.steps import JudgedAct
from evoundo.audit.readers.foreign.places import is_pattern
from evoundo.git.repository import read
from evoundo.model.scope import is_noise
from evoundo.model.text import listed

_NAMED = 5


def of_path(asked: Question, step: JudgedAct, commits: Commits, inner: str, *, is_own: bool) -> JudgedAct | None:
    """Of a step with a finding. None if the history says nothing. Only the session's own clone has its reflog."""
    effect = step.effect
    assert effect
    time, edits = asked.call.time.timestamp() if asked.call.time else math.inf, asked.edits
    earlier, is_logged, others, following = _around(asked, commits, inner, time)
    found = ((one, held) for one in (*earlier, *others) if (held := _held(commits, one.id, inner)))
    commit, files = next(found, (None, {}))
    if not commit:
        return (
            _if_new(asked, step, commits, inner, following)
            if earlier and step.cause == UnknownCause.MAYBE_NEW
            else None
        )
    name, is_base = commit.id[:12], earlier[:1] == [commit] and time < math.inf
    is_head = (
        name.startswith(edits.head[:12]) if edits.head else is_own and is_logged and commit.time >= int(edits.since)
    )
    is_sure = is_base and is_head and list(files) == [inner] and edits.lacks(asked.path, inner)
    if asked.act.program == "git" and not is_sure:  # what it threw away is just what no commit holds
        return None
    changed = _changed(asked, commits, files, following)
    doubt = "" if is_sure else f"It is as of the commit {name}, and may lack later edits."
    step = asked.with_originals(step, ((asked.in_log(f, inner), commits.content(files[f])) for f in changed), doubt)
    is_whole = asked.act.exact and not is_pattern(inner)
    paths = [inner or "."] if is_whole or list(files) == [inner] else changed or list(files)
    first = f"Move {effect.address} back to {effect.source}. Then " if effect.source else ""
    step = replace(step, remedy=f"{first}{_restore(commits, name, paths, list(files))} {step.remedy}".rstrip())
    if is_base and step.cause == UnknownCause.MAYBE_NEW and not effect.source:
        step = replace(step, effect=replace(effect, change="modified"))
    saved = {asked.in_log(file, inner) for file in files}
    lacking = [path for path in asked.seen if path not in saved and not is_noise(path)] * asked.deletes
    if loss := asked.without(step, lacking, f"The commit {name}"):
        return loss
    if is_sure:
        return step.recovered(step.remedy)
    if step.cause not in ("", UnknownCause.MAYBE_NEW, UnknownCause.NO_CONTENT):
        return step
    rest = "" if list(files) == [inner] else ", and any file in it that git did not track"
    message = f"The commit {name} holds {'it' if is_base else 'a version of it'}, but may lack its last edits{rest}."
    return replace(step, is_rebuildable=False).in_doubt(UnknownCause.IN_GIT, message)


def of_discard(asked: Question, step: JudgedAct, commits: Commits, inner: str, *, is_own: bool) -> JudgedAct | None:
    """Of a `git reset --hard` or a `git checkout .` in the folder `inner`. The reflog shows where HEAD was before."""
    words = " ".join(asked.act.words)
    if not (step.finding and asked.call.time and re.match(r"git (reset .*--hard|checkout|restore)(?!.* -[Cp])", words)):
        return None
    time, place, edits = asked.call.time.timestamp(), step.finding.address, asked.edits
    stays = re.fullmatch(r"git \w+( (--hard|-[qf]|HEAD|--|\.))*", words)
    moves = (move for move in commits.moves if 0 <= move.time - int(time) < LATE and move.old != move.new)
    move = None if stays or not is_own else next((one for one in moves if one.message.startswith("reset:")), None)
    if move and move.message.rpartition(" ")[2] in asked.act.words and move.old:
        way = f"The commits that it left are still there: {_command(commits, 'branch', 'before-reset', move.old[:12])}."
    elif stays:
        way, move = "", None
    else:
        return None
    if not inner and edits.is_none(asked.path):
        return step.recovered(way or "Nothing was uncommitted, so it threw nothing away.")
    earlier = commits.around(time).earlier
    base, thrown = move.old if move else earlier[0].id if earlier else "", {}
    for path, version in asked.seen.items() if base else ():
        file = f"{inner}{path.removeprefix(asked.path)}".lstrip("/")
        id = commits.files(base, file).get(file)
        if version and id and commits.content(id).decode(errors="replace").splitlines() != version.text.splitlines():
            thrown[path] = version.text.encode(errors="replace")
    step = asked.with_originals(replace(step, remedy=way), thrown.items(), "It is as the log last showed it.")
    if thrown:
        files = listed([asked.address(path) for path in thrown], _NAMED)
        message = f"It threw away uncommitted edits of {files}, which the log holds, and perhaps others."
        return step.in_doubt(UnknownCause.STALE, message, place) if not edits.is_shown else step
    if way and not edits.is_shown:
        return step.in_doubt(UnknownCause.IN_GIT, "Git holds the commits that it left, but no uncommitted edit.", place)
    return step


def _around(asked: Question, commits: Commits, inner: str, time: float) -> Around:
    """A commit came after the act if the call went on to make it, or if it shows the act and is of the same second."""
    found, head, made = commits.around(time), asked.edits.head, tuple(commits_made(asked.call))
    named = [commit for commit in (*found.earlier, *commits.own) if commit.id.startswith(head)][:1] if head else []

    def is_later(commit: CommitTree) -> bool:
        if commit in named or commit.id.startswith(made):
            return commit not in named
        if time < math.inf and commit.time != int(time):
            return False
        held = _held(commits, commit.id, inner)
        return not held if asked.deletes else asked.new is None or held.get(inner, b"").decode() == asked.new_id

    later = list(takewhile(is_later, found.earlier))
    ids = {commit.id for commit in later}
    earlier = [*named, *(commit for commit in found.earlier if commit.id not in ids)]
    return found._replace(
        earlier=earlier, others=list(dropwhile(is_later, found.others)), following=later[-1:] or found.following
    )


def _held(commits: Commits, commit: str, inner: str) -> dict[str, bytes]:
    return {file: id for file, id in commits.files(commit, before_pattern(inner)).items() if takes_in(inner, file)}


def _changed(asked: Question, commits: Commits, files: dict[str, bytes], later: list[CommitTree]) -> list[str]:
    """Only what the repository shows to have changed is handed out, so a log cannot ask for any file it likes."""

    def has_changed(file: str, id: bytes) -> bool:
        following, last = (
            (commits.files(one.id, file).get(file) for one in (later[0], commits.own[0])) if later else (id, id)
        )
        if following != id or last is None or not commits.has_files:
            return following != id or last is None
        path = os.path.join(commits.top, file)
        return not os.path.lexists(path) or (not asked.deletes and read(path) != commits.content(last))

    return [file for file, id in files.items() if has_changed(file, id)]


def _if_new(
    asked: Question, step: JudgedAct, commits: Commits, inner: str, following: list[CommitTree]
) -> JudgedAct | None:
    """A file that git never tracks may have stood there for years, so a later commit must add it."""
    added = next((one for one in following if commits.entry(one.id, inner)), None)
    if not (added and step.effect) or asked.stood_before(os.path.join(commits.top, inner)):
        return None
    note = f"Whether an uncommitted file stood there. The next commit, {added.id[:12]}, is the first to have it."
    sides = {} if asked.new is None or asked.act.verb != "write" else {asked.path: (None, asked.new)}
    return replace(step.recovered(f"Remove {step.effect.address}."), sides=sides, not_checked=(note,))


def _restore(commits: Commits, commit: str, paths: list[str], files: list[str]) -> str:
    """`git restore` replaces what stands there today, so it is offered only where nothing does."""
    stands = any(os.path.lexists(os.path.join(commits.top, path)) for path in paths)
    literal = ["--literal-pathspecs"] * any(re.search(r"^:|[][*?\\]", path) for path in paths)
    if not (commits.is_bare or stands or paths[_NAMED:]):
        command = _command(commits, *literal, "restore", f"--source={commit}", "--", *paths)
        return f"{command} brings back what git held then."
    if paths == files[:1] and not files[1:]:
        return f"{_command(commits, 'show', f'{commit}:{paths[0]}')} prints what git held then."
    folder = posixpath.commonpath(paths) or "."
    command = _command(commits, *literal, "archive", f"--output={commit}.tar", commit, "--", folder)
    return f"{command} packs what git held then."


def _command(commits: Commits, *words: str) -> str:
    return f"`{shlex.join(['git', '-C', commits.top, *words])}`"
