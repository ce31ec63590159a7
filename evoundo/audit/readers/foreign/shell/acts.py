"""From a script to its acts, through every program that only starts another."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import dropwhile, takewhile

from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, UnknownCause
from evoundo.audit.readers.foreign.code.interpreters import INTERPRETERS, script_file
from evoundo.audit.readers.foreign.envelope import patch_acts
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.databases import sql_acts
from evoundo.audit.readers.foreign.shell.files import RULES
from evoundo.audit.readers.foreign.shell.programs import only_reads, program_acts
from evoundo.audit.readers.foreign.shell.requests import request_acts
from evoundo.audit.readers.foreign.shell.syntax import Script, ShellCommand, under

Starter = Callable[[list[str], str, int], list[Act] | None]

_MAX_DEPTH = 8  # of commands inside commands
_NO_FILE = re.compile(r"-$|/dev/(null|zero|std\w+|tty|fd/\d+)$|[<>]\(|(?i:nul|\$null)$")
_SOCKET = re.compile(r"/dev/(?:tcp|udp)/(.+)/(.+)")
# Where installed programs lie. Any other path is a script of someone's own, whatever its name.
_INSTALLED = re.compile(
    r"(/usr(/local)?|/opt/\w+|/snap)?/(s?bin|libexec)/|(.*/)?(\.?v?env[\w.-]*|\.local|\.cargo|\.bun|\.npm-global)/(bin|Scripts)/|"
    r"(.*/)?node_modules/\.bin/|.*/(\.nvm|\.pyenv|\.linuxbrew|\w*conda\d?|Program Files[^/]*|(?i:system32))/(.*/)?|"
    r".*/(?=(python[\d.]*|node)(\.exe)?$)"
)
_ASKS_FOR_HELP = re.compile(r"\w[\w+-]* --(help|version)|command -[vV] .*")
# Of a subcommand. Some programs take a script's name there, and pass the option on.
_SUBCOMMAND_HELP = re.compile(r"(?!(yarn|pnpm|bun|just|python|node) )\w[\w-]*( (?!run |exec )[a-z][\w-]*)+ --help")
# Any other module may be the project's own, whatever its name.
_PYTHON_TOOLS = re.compile(
    r"pipx?|uv|poetry|twine|venv|virtualenv|ensurepip|pytest|unittest|tox|coverage|ruff|black|isort|mypy|pyright|pylint|"
    r"flake8|pyflakes|bandit|py_compile|compileall|json\.tool|http\.server|uvicorn|streamlit|playwright"
)
_SETS_UP_SHELL = re.compile(r"\$\((\S*/)?(ssh-agent|brew shellenv|conda shell\.|fnm env|(pyenv|rbenv) init)[^()]*\)")
_ANY_WORDS = re.compile(r"\$[@*]|\$\{(\w+\[[@*]\]|[@*]).*\}")
_ASSIGNMENT = re.compile(r"\w+=")
_FIND_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_UV_OPTIONS = "with with-requirements from spec p python extra group package env-file project index"
# The options that take a value, and how many operands come before the command.
_WRAPPERS = {
    "sudo": ("u g h p C user group", 0),
    "env": ("u unset", 0),
    "ionice": ("c n", 0),
    "stdbuf": ("i o e", 0),
    "sshpass": ("p f d P", 0),
    "flock": ("w", 1),
    "time": ("f", 0),
    **dict.fromkeys(("timeout", "gtimeout"), ("k s signal kill-after", 1)),
    **dict.fromkeys(("nice", "doas"), ("n u", 0)),
    **dict.fromkeys(("nohup", "setsid", "exec", "builtin", "command", "busybox", "xvfb-run", "winpty"), ("", 0)),
    **dict.fromkeys(("rtk", "rtk proxy", "unbuffer", "chronic", "proxychains", "proxychains4", "torsocks"), ("f", 0)),
    **dict.fromkeys(("npx", "bunx", "npm exec", "pnpm exec", "pnpm dlx", "yarn dlx", "bundle exec"), ("p package", 0)),
    **dict.fromkeys(("uvx", "uv run", "pipx run", "poetry run", "pdm run", "pipenv run"), (_UV_OPTIONS, 0)),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), ("n name p prefix", 0)),
}
_WRAPPER_FOLDER = "C D chdir directory cwd"
_WRAPPER_ACTS = {"env": "S split-string", "time": "o output", "sudo": "e edit"}  # more than start the command


def script_acts(script: Script, depth: int = 0) -> list[Act]:
    acts = [act for command in script.commands for act in command_acts(command, depth)]
    return (
        acts
        if script.is_whole
        else [*inexact(acts), Act("run", "a script that does not parse", note=UnknownCause.CODE)]
    )


def command_acts(command: ShellCommand, depth: int = 0) -> Iterator[Act]:
    acts = _acts(command.words, command.stdin, depth)
    hides_options = any(map(_ANY_WORDS.fullmatch, command.words)) and all(act.verb in LOOKS for act in acts)
    if hides_options and not (command.words[0] in ("cat", "ls", "wc") or only_reads(command.words[0])):
        acts.append(Act("run", command.words[0], note=UnknownCause.PROGRAM, words=tuple(command.words)))
    if command.stdout is not None and not command.is_piped:  # a closed pipe would end `tee`
        acts = [replace(act, new=command.stdout) if act.words[:1] == ("tee",) else act for act in acts]
    is_certain = command.is_sure and command.is_literal and not command.is_silenced
    for act in _redirected(command, acts):
        if act.verb == "run" and act.source:
            yield replace(act, folder=under(command.folder, act.folder), exact=act.exact and is_certain)
        elif act.verb in PATHLESS:
            yield act
        elif socket := _SOCKET.match(act.target):
            yield from request_acts("TCP", f"{socket[1]}:{socket[2]}")
        elif act.verb in ("delete", "move") or not _NO_FILE.match(act.target):
            target, source = under(command.folder, act.target), act.source and under(command.folder, act.source)
            yield replace(act if is_certain else inexact([act])[0], target=target, source=source)


def program_name(word: str) -> str:
    """Without the folder where it is installed, its version and `.exe`."""
    path = word.replace("\\", "/")
    name = path[folder.end() :] if (folder := _INSTALLED.match(path)) else word
    return re.sub(r"\.(exe|cmd)$|(?<=\w)(@|==)[\w.^~-]+$|(?:(?<=^python)|(?<=^pip))[\d.]+(\.exe)?$", "", name)


def _redirected(command: ShellCommand, acts: list[Act]) -> list[Act]:
    """With the writes of its redirections."""
    is_alone = len(command.outputs) == 1
    for operator, file in command.outputs:
        new = command.stdout if is_alone and operator.lstrip("1") in (">", ">>", ">|") else None
        acts.append(Act("append" if ">>" in operator else "write", file, new=new, exact=True))
    match command.words, command.outputs:
        case ["cat", source], [(">", file)] if source != file and not (_NO_FILE.match(source) or _NO_FILE.match(file)):
            return [Act("copy", file, source, exact=True)]
    return acts


def inexact(acts: list[Act]) -> list[Act]:
    """Of a command that may not have run, or not on just these paths."""
    acts = [replace(act, verb="make") if act.verb == "create" else act for act in acts]
    kept = PATHLESS - {"run"}
    return [a if a.verb in kept else replace(a, exact=False, new=None, rewrite=None, names=None) for a in acts]


def _acts(words: list[str], stdin: str, depth: int) -> list[Act]:
    if not words:
        return []
    words = [name := program_name(words[0]), *words[1:]]
    has_subcommands = name in ("git", "docker") or not (name in RULES or name in _STARTERS or name in _WRAPPERS)
    if _ASKS_FOR_HELP.fullmatch(line := " ".join(words)) or (has_subcommands and _SUBCOMMAND_HELP.fullmatch(line)):
        return []
    acts = list(RULES[name](words)) if name in RULES else _started(words, stdin, depth + 1)
    if acts is None:
        acts, file = program_acts(words), script_file(words)
        acts = [replace(act, source=file, exact=True) if file and act.verb == "run" else act for act in acts]
    shared = tuple(words)
    return [act if act.words else replace(act, words=shared) for act in acts]


def _started(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    """None if it starts nothing that the text shows."""
    if depth > _MAX_DEPTH:
        return None
    if words[0] in _STARTERS and words[:2] != ["python", "-m"]:
        return _STARTERS[words[0]](words[1:], stdin, depth)
    if words[:2] == ["python", "-m"] and _PYTHON_TOOLS.fullmatch("".join(words[2:3])):
        return _acts(words[2:], stdin, depth)
    if words[0] in ("bun", "pnpm", "yarn") and "".join(words[1:2]) in ("tsc", "eslint", "prettier", "biome"):
        return _acts(words[1:], stdin, depth)
    start = 2 if " ".join(words[:2]) in _WRAPPERS else 1
    if not (wrapper := _WRAPPERS.get(" ".join(words[:start]))):
        return None
    given = Arguments(words[start:], f"{wrapper[0]} {_WRAPPER_FOLDER}", options_first=True)
    command = list(dropwhile(_ASSIGNMENT.match, given.operands[wrapper[1] :]))
    if given.has(_WRAPPER_ACTS.get(words[0], "")):
        return None
    if (start == 2 or words[0] in ("npx", "bunx", "rtk")) and command[:1] == ["test"]:  # a script of the project
        return [Act("run", " ".join(words[:2]), note=UnknownCause.TESTS)]
    if not command and words[0] not in ("env", "exec"):
        return [] if given.has("l v") else None
    folder = given.value("D chdir" if words[0] == "sudo" else _WRAPPER_FOLDER)
    return list(command_acts(ShellCommand(command, folder, stdin=stdin), depth))


def _script(source: str, depth: int) -> list[Act] | None:
    return script_acts(Script(source, is_last=False), depth) if source else None


def _shell(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    given = Arguments([re.sub("^-(norc|noprofile|login)$", r"--\1", word) for word in words], "o O", options_first=True)
    if words[:1] == ["-n"]:
        return []
    return _script("".join(given.operands[:1]) if given.has("c") else "" if given.operands else stdin, depth)


def _later(valued: str, count: int | None, words: list[str], stdin: str, depth: int) -> list[Act]:
    """`watch` and `trap`, whose first `count` operands are a script."""
    source = " ".join(Arguments(words, valued, options_first=True).operands[:count])
    return inexact(_script(source.removeprefix("-"), depth) or [])


def _xargs(words: list[str], stdin: str, depth: int) -> list[Act]:
    given = Arguments(words, "I J n P d L s a E max-args max-procs delimiter", options_first=True)
    mark = given.value("I J") or "{}" * given.has("i replace")
    command = [word.replace(mark, "*") for word in given.operands] if mark else [*given.operands, "*"]
    return inexact(_acts(command, "", depth)) if given.operands else []


def _find(words: list[str], stdin: str, depth: int) -> list[Act]:
    words = list(dropwhile(("-H", "-L", "-P", "-E").__contains__, words))
    roots = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words)) or ["."]
    names = [words[at + 1] for at, word in enumerate(words[:-1]) if word in ("-name", "-iname")]
    name = names[0] if len(names) == 1 and not {"!", "-not", "-o"} & {*words} else "*"
    found = [posixpath.join(root, "**", name) for root in roots]
    acts = [Act("list", ".")]
    for at, word in enumerate(words, 1):
        if word == "-delete":
            acts += [Act("delete", path) for path in found]
        elif word.startswith(("-fprint", "-fls")):
            acts += [Act("write", path) for path in words[at : at + 1]]
        elif word in _FIND_RUNS:
            command = list(takewhile(lambda part: part not in (";", "+"), words[at:]))
            acts += [act for path in found for act in _acts([w.replace("{}", path) for w in command], "", depth)]
    return inexact(acts)


def _ssh(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    valued = "p i o l F J L R D b c E O S W m e w"
    given = Arguments(words, valued, options_first=True)
    host, *rest = given.operands or [""]
    source = " ".join(Arguments(rest, valued, options_first=True).operands) or stdin
    if not source:
        return [] if given.has("G V") or (given.has("T") and host.startswith("git@")) else None
    return _elsewhere(_script(source, depth) or [], Act("remote", host, note="It changed files on another machine."))


def _docker(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    if not (start := re.match(r"(compose )?exec ", " ".join(words))):
        return None
    given = Arguments(words[len(start[0].split()) :], "u user e env w workdir env-file", options_first=True)
    name, *command = given.operands or [""]
    loss = Act("discard", f"container {name}", note="It deleted or replaced files in a container.")
    return _elsewhere(_acts(command, stdin, depth), loss, ("delete", "overwrite"))


def _elsewhere(acts: list[Act], change: Act, verbs: tuple[str, ...] = ()) -> list[Act]:
    """Acts on files that are not the agent's own: these `verbs`, or all, become `change`."""
    told = []
    for act in acts:
        if act.verb in ("run", "remote", "discard"):
            told.append(replace(act, source="", words=()))  # so that no hook takes it for a command here
        elif act.verb not in LOOKS:
            is_scratch = act.verb != "delete" and act.target.startswith("/tmp/")
            is_change = act.verb in verbs or (not verbs and act.verb not in ("reversible", "make") and not is_scratch)
            told.append(change if is_change else Act("run", change.target, note=UnknownCause.PROGRAM))
    return list(dict.fromkeys(told))


def _wsl(words: list[str], stdin: str, depth: int) -> list[Act] | None:
    given = Arguments(words, "d distribution u user cd", options_first=True)
    if given.has("l list status"):
        return []
    if given.options.keys() - {"d", "distribution", "u", "user", "e", "exec", "cd"} or not given.operands:
        return None
    if " " in given.operands[0]:
        return inexact(_script(" ".join(given.operands), depth) or [])
    return inexact(list(command_acts(ShellCommand(given.operands, given.value("cd"), stdin=stdin), depth)))


def _sql(program: str) -> Starter:
    return lambda words, stdin, _: sql_acts(program, words, stdin)


# Each is given the arguments, stdin and the depth. None: it starts nothing that the text shows, and the table decides.
_STARTERS: dict[str, Starter] = {
    **dict.fromkeys(("bash", "sh", "zsh", "dash", "ksh"), _shell),
    **dict.fromkeys(("apply_patch", "applypatch"), lambda words, stdin, _: patch_acts("".join(words[:1]) or stdin)),
    **dict.fromkeys(("docker", "podman"), _docker),
    "docker-compose": lambda words, stdin, depth: _acts(["docker", "compose", *words], stdin, depth),
    **{program: _sql(program) for program in ("sqlite3", "duckdb", "psql", "mysql", "mariadb")},
    "eval": lambda words, _, depth: [] if _SETS_UP_SHELL.fullmatch(text := " ".join(words)) else _script(text, depth),
    "trap": partial(_later, "", 1),
    "watch": partial(_later, "n interval", None),
    "xargs": _xargs,
    "find": _find,
    "ssh": _ssh,
    "wsl": _wsl,
    **INTERPRETERS,
}
