"""What a session's `git status` and `git commit` show: which files were new, tracked, or unedited."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from evoundo.audit.readers.foreign.calls import Act, Pause, ToolCall, Verb
from evoundo.audit.readers.foreign.places import Places, is_pattern, nearest
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.syntax import Script, ShellCommand, under
from evoundo.audit.record import Record

_SIGNS_OF_ADDED = r"A[ M] |\tnew file: +| create mode \d+ "
_ADDED = re.compile(rf"(?m)^(?:{_SIGNS_OF_ADDED})(.*\S)")
_NEW = re.compile(rf"(?m)^(?:\?\? |{_SIGNS_OF_ADDED})(.*\S)")
_IS_FIRST = re.compile(r"\(root-commit\)|No commits yet")
_TRACKED = re.compile(r"^(?:(?:[ M][MD]|[MD] ) |\t(?:modified|deleted): +| delete mode \d+ )(.*\S)", re.MULTILINE)
_COMMITTED = re.compile(r"(?m)^\[[^]\n]+ ([0-9a-f]{7,40})\] ")
_CLEAN = re.compile(r"(?m)^nothing (to commit, working tree clean|added to commit but untracked files present)")
# After one of these, git may call a file new that it tracked or ignored before.
_CHANGES_TRACKING = re.compile(
    r"\.gitignore|\bgit (rm|mv|reset|stash|init|checkout|switch|add\b[^;&\n]* (-f|--force)\b)"
)
_MAX_NAMED = 50_000  # characters
_SHOWS_ALL = {
    "--untracked-files=all",
    "-s",
    "--short",
    "--porcelain",
    "--porcelain=v1",
    "-b",
    "--branch",
    "-sb",
    "-uall",
}


def with_git_output(events: Iterable[ToolCall | Pause | Record]) -> Iterator[ToolCall | Pause | Record]:
    """The events, with the looks that git's output implies at the points where they held.

    A file that git shows as new, and that the last full status did not show, was missing at that status. One that it
    shows as changed or deleted had a version in git since the last time that git said anything.
    """
    events = list(events)
    looks: dict[int, list[ToolCall]] = defaultdict(list)  # by the event before which they held
    said_at, status_at = 0, 0
    status: tuple[str, str] | None = None  # a folder, and text that names all that git lacked there
    named = ""  # by the latest statuses of any kind
    is_settled = True  # nothing has changed what git tracks since `said_at`
    for at, call in enumerate(events):
        if not isinstance(call, ToolCall):
            continue
        if _CHANGES_TRACKING.search(call.command if "git " in call.command else call.title):
            status, is_settled = None, False
        if commands := _status_or_commit(call):
            folder, tracked = under(call.folder, commands[-1].folder), _TRACKED.findall(call.output)
            looks[said_at].append(_seen("tracked", tracked, call, folder))
            if status and status[0] == folder:
                looks[status_at].append(_seen("missing", _unnamed(_NEW, call, status[1]), call, folder))
                status = folder, "\n".join([status[1], *tracked])  # one of these may go and come back as new
            elif is_settled and not _IS_FIRST.search(call.output):
                looks[said_at].append(_seen("untracked", _unnamed(_ADDED, call, named), call, folder))
            said_at, is_settled = at + 1, True
            if (unsaved := _unsaved(call, commands)) is not None:
                status, status_at = (folder, unsaved), at + 1
        if "git commit" in call.command and not (commands and commits_made(call)) and status_at <= at:
            status = None  # the log does not show what it removed
        if "git status" in call.command:
            named = f"{named}\n{call.output}"[-_MAX_NAMED:]
    for at, event in enumerate(events):
        yield from (*looks.get(at, ()), event)


def _unnamed(lines: re.Pattern[str], call: ToolCall, status: str) -> list[str]:
    return [path for path in lines.findall(call.output) if not _names(status, path)]


def _seen(verb: Verb, names: list[str], call: ToolCall, folder: str) -> ToolCall:
    return ToolCall("", call.origin, "", tuple(Act(verb, name) for name in names), folder=folder, ending="done")


def _status_or_commit(call: ToolCall) -> list[ShellCommand]:
    """Its git commands, if they are in one folder and their output is that of a status or a commit."""
    if call.ending != "done" or not re.search(r"\bgit (status|commit)", call.command):
        return []
    commands = [one for one in Script(call.command).commands if one.words[:1] == ["git"]]
    is_plain = all(
        one.words[1:2] in (["status"], ["add"], ["commit"], ["push"], ["diff"], ["branch"]) for one in commands
    )
    return commands if is_plain and len({one.folder for one in commands}) == 1 else []


def _unsaved(call: ToolCall, commands: list[ShellCommand]) -> str | None:
    """Text that names each file that git neither holds nor ignores after this call, if the call shows them all."""
    if call.is_cut or "fatal:" in call.output:
        return None
    adds_all = any(one.words[1:] in (["add", "-A"], ["add", "--all"], ["add", "."]) for one in commands)
    if adds_all and (_COMMITTED.search(call.output) or "working tree clean" in call.output):
        return ""
    statuses = filter(_is_full_status, commands)
    return call.output if any(one.is_sure and not one.is_piped and not one.outputs for one in statuses) else None


def _is_full_status(command: ShellCommand) -> bool:
    return command.words[:2] == ["git", "status"] and _SHOWS_ALL.issuperset(command.words[2:])


def _names(status: str, path: str) -> bool:
    """Git names only the top of an untracked folder."""
    parts = path.rstrip("/").split("/")
    folders = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
    named = "|".join([rf"{re.escape(parts[-1])}\b", *(f"{re.escape(one)}/$" for one in (".", *folders))])
    return bool(re.search(rf"(?m)(?<![\w.-])({named})", status))


def commits_made(call: ToolCall) -> list[str]:
    """The starts of their ids."""
    return _COMMITTED.findall(call.output)


class Uncommitted:
    """The edits that no commit holds. It counts until something happens that may have written any file."""

    def __init__(self) -> None:
        self._staged: set[str] = set()
        self._committed: set[str] = set()  # these are as HEAD has them, but for the names in `_edited`
        self._edited = ""
        self._written: set[str] = set()  # by the session, since
        self.head = ""  # the start of HEAD's id
        self.since = 0.0  # when the session last moved HEAD

    @property
    def is_shown(self) -> bool:
        """Whether `git status` showed edits."""
        return bool(self._edited)

    def is_none(self, folder: str) -> bool:
        return folder in self._committed and not (self._edited or self._written)

    def lacks(self, path: str, inner: str) -> bool:
        """Whether the file was as HEAD has it. `inner` is its path in its repository, which may lie in another."""
        holder, name = nearest(path, self._committed), posixpath.basename(path)
        if holder is None or not f"/{inner}".endswith(path.removeprefix(holder)) or nearest(path, self._written):
            return False
        return not self._edited or (bool(re.fullmatch(r"[\w. -]+", name, re.ASCII)) and name not in self._edited)

    def see_status(self, call: ToolCall, places: Places) -> None:
        """Before the call's acts. Among other output, only git's own words for a clean tree can be told."""
        commands = Script(call.command).commands if call.ending == "done" and "git status" in call.command else []
        commands = [command for command in commands if command.words[:1] != ["cd"]]
        if not (commands and _is_full_status(first := commands[0])):
            return
        is_alone = len(commands) == 1 and not (call.is_cut or first.outputs)
        is_clean = _CLEAN.search(call.output) and call.command.count("status") == 1
        if is_alone or is_clean:
            lines = [] if is_clean else call.output.splitlines()
            self._edited = "\n".join(line for line in lines if line[:2] not in ("??", "##")).strip()
            self._committed, self._written = {places.path(first.folder, call.folder)}, set()

    def see(self, act: Act, call: ToolCall, folder: str, paths: list[str]) -> None:
        """After an act. `paths` are those that it wrote."""
        self._written |= {re.sub(r"/[^/]*[*?{].*", "", path) for path in paths}
        for path in paths:
            while (staged := nearest(path, self._staged)) is not None:
                self._staged.remove(staged)
        if any(map(is_pattern, paths)):
            self._staged = set()
        if act.program != "git" or act.verb != "reversible":
            return
        if act.words[1] != "add":  # it may move HEAD
            self._committed, self.head, self.since = set(), "", call.time.timestamp() if call.time else 0
        given = Arguments(act.words[2:], "m message F file author")
        is_sure = any(one.is_sure and tuple(one.words) == act.words for one in Script(call.command).commands)
        has_run = is_sure or (act.words[1] == "commit" and commits_made(call))
        if not has_run or call.ending != "done" or re.search(r"(?m)^(fatal|error):", call.output):
            self._staged = set()
        elif act.words[1] == "add" and not given.has("p patch N i"):
            self._staged |= {posixpath.normpath(posixpath.join(folder, path)) for path in given.operands}
            self._staged |= {folder} if given.has("A all u update") and not given.operands else set()
        elif act.words[1] == "commit":
            self._committed = set() if given.operands else {folder} if given.has("a all") else self._staged
            self._staged, self._written, self._edited = set(), set(), ""
            ids = commits_made(call)
            self.head = ids[0] if len(ids) == 1 else ""
        else:
            self._staged = set()
