"""What a call of a library's function or method does in Python, and what it gives."""

from __future__ import annotations

import posixpath
import re
import shlex
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from evoundo.audit.readers.foreign.calls import Act
from evoundo.audit.readers.foreign.code import python_names as names
from evoundo.audit.readers.foreign.code.effects import (
    ROUGHLY,
    UNSEEN,
    CodeEffects,
    is_literal,
    is_seen,
    outline,
    spelled,
)

_KEEP_PATH = (
    "builtins.str os.fspath os.path.expanduser os.path.abspath os.path.realpath os.path.normpath sqlite3.connect"
)
_UTF_8 = ("utf8", "utf-8")
_MUTATE = "append extend insert remove pop clear sort reverse update setdefault popitem"


@dataclass(slots=True, eq=False)
class OpenFile:
    path: str
    at: int | None = None  # the place of its act, while all that was written to it is known


@dataclass(slots=True, eq=False)
class _Login:
    """A shell on another machine."""

    host: str = UNSEEN
    asks_password: bool = False


class PythonCalls:
    def __init__(self, effects: CodeEffects) -> None:
        self.effects = effects

    def spoil(self, value: Any) -> None:
        """It was changed in place, or given to something that may change it."""
        if isinstance(value, list):
            value[:] = [UNSEEN]
        elif isinstance(value, dict):
            value[UNSEEN] = UNSEEN
        elif isinstance(value, OpenFile) and value.at is not None:
            self.effects.acts[value.at] = replace(self.effects.acts[value.at], new=None)
            value.at = None

    def function(self, name: str, given: list[Any], named: dict[str, Any]) -> Any:
        def argument(at: int, keys: str, default: Any = None) -> Any:
            otherwise = named.get("**", given[at] if at < len(given) else default)
            return next((named[key] for key in keys.split() if key in named), otherwise)

        effects, first = self.effects, argument(0, "file path args command url filename name src", UNSEEN)
        if names.OPENERS.fullmatch(name):
            file = self._open(spelled(first), argument(1, "mode", "r"))
            is_plain = name in ("builtins.open", ".open") and str(named.get("encoding", "utf8")).lower() in _UTF_8
            if not is_plain or "newline" in named or given[2:]:
                self.spoil(file)
            return file
        if names.SHELLS.fullmatch(name):
            if {"input", "stdin", "executable", "**"} & {*named}:
                effects.doubt()
            is_checked = named.get("check") is True or ".check_" in name  # else it may fail and leave no sign
            with nullcontext() if is_checked else effects.perhaps():
                effects.shell(first, argument(2, "cwd workdir"))
        elif name in names.COMMANDS:
            command, count = names.COMMANDS[name]
            effects.shell([*command, first, argument(1, "dst target", UNSEEN)][: len(command) + count])
        elif request := names.REQUESTS.fullmatch(name):
            effects.request(request[1], first, argument(1, "json data"))
        elif name in ("requests.request", "httpx.request"):
            effects.request(argument(0, "method"), argument(1, "url"), argument(2, "json data"))
        elif name in ("urllib.request.Request", "urllib.request.urlopen"):
            body = argument(1, "data")
            usual = "GET" if body is None else UNSEEN if body == UNSEEN else "POST"
            effects.request(argument(5, "method") or usual, first, body)
        elif name == "urllib.request.urlretrieve":
            effects.add([Act("write", spelled(argument(1, "filename")))])
        elif names.SAVERS.fullmatch(name):
            if given or "save" in name or any(key.startswith(("path", "buf", "excel", "*")) for key in named):
                self.spoil(self._open(spelled(first), named.get("mode", "w")))
        elif name == "hermes_tools.read_file":
            self._open(spelled(first), "r")
        elif name == "hermes_tools.write_file":
            self._write(self._open(spelled(first), "w"), argument(1, "content"))
        elif name == "hermes_tools.patch" and argument(4, "mode", "replace") == "replace":
            effects.add([Act("edit", spelled(first))])  # it matches loosely, and its result is not logged
        elif name == "pexpect.spawn" and not given[1:] and "args" not in named:
            if login := re.fullmatch(r"ssh(?: -[pio] ?\S+| -t+)* ([^-\s]\S*)", spelled(first)):
                return _Login(login[1])
            effects.shell(first)
            return _Login()
        elif name == "os.chdir":
            effects.folder = effects.path(spelled(first))
        else:
            return self._result(name, given, named)
        return UNSEEN

    def _result(self, name: str, given: list[Any], named: dict[str, Any]) -> Any:
        """Of a function that should change nothing."""
        if name in ("pathlib.Path", "os.path.join") and "**" not in named:
            return posixpath.join(*map(spelled, given or ["."])) + ROUGHLY
        if name in ("pathlib.Path.home", "pathlib.Path.cwd", "os.getcwd"):
            return ("~" if name.endswith("home") else UNSEEN if self.effects.folder else ".") + ROUGHLY
        if name in _KEEP_PATH.split() and given:
            return spelled(given[0]) + ROUGHLY * (given[0] != UNSEEN)
        if name in ("shlex.quote", "hermes_tools.shell_quote") and given:
            return shlex.quote(spelled(given[0]))
        if name in ("json.dumps", "urllib.parse.urlencode") and given:
            return f"{{{outline(given[0])}{UNSEEN}}}"
        if name == "shlex.split" and given and is_seen(given[0]):
            return shlex.split(spelled(given[0]))
        if name in ("io.StringIO", "io.BytesIO"):
            return OpenFile(UNSEEN)
        if name == "glob.glob" and given:
            return [spelled(given[0]).replace("*", UNSEEN) + UNSEEN * ("*" not in spelled(given[0]))]
        if name == "builtins.getattr" and is_seen(attribute := [*given, UNSEEN, UNSEEN][1]):
            is_harmless = not names.WRITING_METHODS.fullmatch(str(attribute))
        else:
            is_harmless = names.is_harmless(name)
        if not is_harmless or {"filename", "cfile", "allow_pickle", "mmap_mode"} & {*named}:
            self.effects.doubt()
        return UNSEEN

    def method(self, owner: Any, name: str, given: list[Any], named: dict[str, Any]) -> Any:
        if name in _MUTATE.split():
            self.spoil(owner)
        match name, owner, given:
            case "read_text", str(), _:
                self._open(owner, "r")
            case "write", OpenFile(), [content]:
                self._write(owner, content)
            case "write", _, _:  # an XML tree writes to the path that it is given
                self.effects.doubt()
            case "expect", _Login(), [prompt, *_]:
                owner.asks_password = any(
                    "assword" in spelled(one) for one in (prompt if isinstance(prompt, list) else [prompt])
                )
            case "sendline", _Login(_, True), [str(line)] if " " not in line:
                owner.asks_password = False
            case "sendline", _Login(host), [command, *_] if is_seen(host) and is_seen(command):
                self.effects.shell(["ssh", host, command])
            case "write_text" | "write_bytes", _, [content, *_]:
                self._write(self.function(".open", [owner, "w"], named), content if not given[1:] else UNSEEN)
            case "replace" | "rename", _, _ if len(given) != 1 and not {"target", "**"} & {*named}:
                pass  # of a text, a date or a table
            case "execute" | "executemany" | "executescript", _, [statement, *_]:
                self.effects.sql(owner, statement)
            case "cursor" | "expanduser" | "resolve" | "absolute" | "encode" | "as_posix", str(), _:
                return owner + UNSEEN * (name == "encode" and is_seen(owner))
            case "strip" | "lstrip" | "rstrip", str(), []:
                return getattr(owner, name)()
            case "split", str(), [] if is_seen(owner) and not named:
                return owner.split()
            case "items", dict(), [] if UNSEEN not in owner:
                return [list(pair) for pair in owner.items()]
            case "open", OpenFile(), [_]:
                pass  # a member of an archive
            case _ if name == "open" or f".{name}" in names.COMMANDS:
                return self.function(f".{name}", [spelled(owner), *given], named)
            case _ if names.SAVERS.fullmatch(f".{name}"):
                return self.function(f".{name}", given, named)
            case _ if name not in names.METHODS or (name == "copy" and given):
                self.effects.doubt()
            case _, OpenFile(), _ if name not in ("close", "flush"):
                self.spoil(owner)
        return UNSEEN

    def _open(self, path: str, mode: Any) -> OpenFile:
        file, acts = OpenFile(self.effects.path(path)), self.effects.acts
        if not is_literal(mode) or "+" in str(mode):
            self.effects.doubt()
        elif str(mode).lstrip("bt").startswith("r"):
            self.effects.read.add(file.path)
        else:
            count = len(acts)
            adds = Act("append", path, new="", exact=True)
            self.effects.add([adds if "a" in str(mode) else self.effects.written(path, "")])
            file.at = count if acts[count:] and acts[count].verb != "run" else None
        return file

    def _write(self, file: OpenFile, content: Any) -> None:
        if file.at is None:
            return
        act = self.effects.acts[file.at]
        is_text = isinstance(content, str) and is_seen(content) and ROUGHLY not in content
        if is_text and self.effects.is_sure and act.new is not None:
            self.effects.acts[file.at] = replace(act, new=act.new + content)
        else:
            self.spoil(file)
