"""Collects what a piece of code does. Where a shell command does the same, the shell's reader judges it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, UnknownCause
from evoundo.audit.readers.foreign.shell.acts import inexact, script_acts
from evoundo.audit.readers.foreign.shell.databases import sql_acts
from evoundo.audit.readers.foreign.shell.requests import request_acts
from evoundo.audit.readers.foreign.shell.syntax import Script, under

UNSEEN = "\ue000"  # stands for a value, or a part of a text, that only a run would show
ROUGHLY = "\ue001"  # marks a path that leads to the right place, but that a run may spell in another way
_ANY_OPERANDS = re.compile(rf"(?:^|(?<=[;|&]))\s*(?:cat|ls|head|tail|wc|stat|du|grep|echo|which) [^;|&\n]*{UNSEEN}")
_UNSEEN_WORD = re.compile(rf"(?:^|[\s;|&(-])['\"]?{UNSEEN}(?!/)")


def is_seen(value: object) -> bool:
    return isinstance(value, str | int | float | None) and UNSEEN not in str(value)


def is_literal(value: object) -> bool:
    """It is just this value. A shell may have put another in the place of `$NAME`."""
    return is_seen(value) and ROUGHLY not in str(value) and "$" not in str(value)


def spelled(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else UNSEEN


def outline(body: object) -> str:
    """As much of a request's body as tells what it asks for."""
    pairs = body.items() if isinstance(body, dict) else ()
    return " ".join(f'"{key}": {spelled(value)}' for key, value in pairs) or spelled(body)


class CodeEffects:
    def __init__(self, language: str, depth: int) -> None:
        self.language, self.depth = language, depth
        self.acts: list[Act] = []
        self.folder = ""
        self.read: set[str] = set()
        self.is_sure = True  # this place is reached whenever the code succeeds
        self.is_likely = True  # it is no error handler, nor a branch that an argument picks

    def doubt(self, cause: UnknownCause = UnknownCause.CODE) -> None:
        if (act := Act("run", self.language, note=cause)) not in self.acts:
            self.acts.append(act)

    @contextmanager
    def perhaps(self, *, is_likely: bool = True) -> Iterator[None]:
        """For code that may not run."""
        was_sure, was_likely, folder = self.is_sure, self.is_likely, self.folder
        self.is_sure, self.is_likely = False, was_likely and is_likely
        yield
        self.is_sure, self.is_likely = was_sure, was_likely
        self.folder = folder if self.folder == folder else UNSEEN

    def written(self, path: str, new: str | None = None) -> Act:
        """A file that the code has read is rather changed than replaced, and how much of it is lost is not known."""
        if self.path(path) in self.read:
            return Act("edit", path)
        return Act("write", path, new=new, exact=True)

    def add(self, acts: Iterable[Act]) -> None:
        for act in acts:
            if act.verb in LOOKS:
                continue  # what code prints need not be what it read
            act = replace(act, target=act.target.replace(ROUGHLY, ""), is_in_code=True)
            if act.verb == "run":
                act = replace(act, folder=self.path(act.folder))
            elif act.verb not in PATHLESS:
                act = replace(act, target=self.path(act.target), source=act.source and self.path(act.source))
            is_whole = is_seen(act.target + act.source)
            is_nameless = act.verb not in PATHLESS and UNSEEN in (act.target[:1], act.source[:1])
            if act.verb != "run" and (is_nameless or not self.is_likely):
                self.doubt()
                continue
            target, source = (path.replace(UNSEEN, "*") for path in (act.target, act.source))
            is_exact = is_whole and self.is_sure and "$" not in target
            act = replace(act, target=target, source=source)
            self.acts += [act] if is_exact else inexact([act])

    def path(self, given: str) -> str:
        given = given.replace(ROUGHLY, "")
        return given if given.startswith(UNSEEN) else under(self.folder, given)

    def shell(self, command: object, folder: object = None, stdin: str | None = None) -> None:
        """A script, or the words of one program."""
        script = shlex.join(map(spelled, command)) if isinstance(command, list) else spelled(command)
        if _UNSEEN_WORD.search(_ANY_OPERANDS.sub("", script)):  # it may be any option, or any command
            self.doubt()
        if stdin is not None:
            script += f" <<< {shlex.quote(stdin)}"
        start = "" if folder is None else f"cd {shlex.quote(spelled(folder))}\n"
        acts = script_acts(Script((start + script).replace(ROUGHLY, ""), is_last=False), self.depth + 1)
        is_whole = is_seen(script) and (ROUGHLY not in script or isinstance(command, list))
        self.add(acts if is_whole else inexact(acts))

    def request(self, method: object, url: object, body: object = None) -> None:
        if not is_seen(method):
            self.doubt(UnknownCause.REQUEST)
        else:
            self.add(request_acts(spelled(method), spelled(url).replace(UNSEEN, "$unseen"), outline(body)))

    def sql(self, database: object, statement: object) -> None:
        """An unseen part of a statement is taken for a name or a value."""
        if database != ":memory:" + ROUGHLY or re.search("(?i)attach|vacuum", spelled(statement)):
            name = spelled(database).replace(UNSEEN, "*").lstrip("-")
            self.add(sql_acts("sqlite3", [name, " " + spelled(statement).replace(UNSEEN, "unseen")], "") or ())
