"""A call of a POSIX shell: its acts from its text, and what its output takes back of them."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile

from evoundo.audit.readers.foreign.calls import LOOKS, PATHLESS, Act, ToolCall, UnknownCause
from evoundo.audit.readers.foreign.code.interpreters import UNPARSED, code_acts, dialect_of
from evoundo.audit.readers.foreign.shell.acts import command_acts, inexact, program_name, script_acts
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.syntax import Script, fails_aloud
from evoundo.audit.readers.foreign.shell.title import title_of

_BAD_SYNTAX = re.compile(r"\S*sh:.*(unexpected EOF|[Ss]yntax error|unmatched|parse error)")
_BAD_PYTHON = re.compile(r'File "<(?:string|stdin)>", line \d+\r?\n(?:.*\n){0,3}(?:Syntax|Indentation)Error: ')
_NOT_FOUND = re.compile(
    r"(?m)^(?:\S*sh|sudo)(?:: line \d+|: ?\d+)?: (?:(\S+): (?:command )?not found|command not found: (\S+))\r?$|"
    r"^\S*python[\d.]*: No module named (\w+)\r?$"
)
_ERROR = re.compile(r"(?m)^(?:\S*/)?(\w*sh|\(eval\)|cd|cp|mv|rm|mkdir|sed|tee|cat|touch|chmod|ls|printf|sudo):")
_NEVER_STARTED = re.compile(r"(?i)\s*(\Z|(execution )?error|failed|aborted)|.*sandbox")
_NO_REMOTE = r"fatal: (unable to access|Authentication|[Cc]ould not read|repository .* not found|No configured push)"
_CONNECTS = r"\b(push|pull|fetch|clone|ls-remote|merge)\b"
# What a program prints when it has nothing to do or fails before it starts, and the commands that may print the same.
_DID_NOTHING = {
    "git push": (rf"Everything up-to-date|error: failed to push|fatal: The current branch|{_NO_REMOTE}", _CONNECTS),
    "git pull": (rf"Already up.to.date|There is no tracking information|{_NO_REMOTE}", _CONNECTS),
    "git fetch": (_NO_REMOTE, _CONNECTS),
    "git clone": (rf"fatal: destination path|{_NO_REMOTE}", _CONNECTS),
    "git merge": (r"Already up.to.date", _CONNECTS),
    "git commit": (r"(nothing|no changes) (added )?to commit|Author identity unknown", r"\b(commit|status|stash)\b"),
    "git branch": (r"error: .*branch '.*(not found|not fully merged)", r"\bbranch\b|(?<=-[dD]) \S+ +\w"),
    "git init": (r"Reinitialized existing", r"\binit\b"),
    "git remote": (r"error: remote \S+ already exists", r"\bremote (add|rename)\b"),
    "git add": (r"fatal: pathspec", r"\bgit (-C \S+ )?(add|rm|mv)\b"),
    "git rm": (r"fatal: pathspec|error: the following file", r"\bgit (-C \S+ )?(add|rm|mv)\b"),
    "git stash": (r"No local changes to save", r"\bstash\b"),
    "pip install": (r"\A(Requirement already satisfied.*\n?)+(\s*\[notice\].*)*\s*\Z", r"install|\| *(head|grep)"),
    "curl": (r".*curl: \([67]\) ", r"\bcurl\b|--retry"),
}
_NO_SUCH_FILE = re.compile(r"(?m)^(rm|mv|cp): (?:cannot \w+ (?=['‘]))?['‘]?(.+?)['’]?: No such file or directory")
# A message may then come from another run of the command, or from a log that the script shows.
_UNCLEAR_SOURCE = re.compile(
    r"[;\n] *done\b|-exec\b|\(\) *\{|\b(xargs|journalctl|logs|PATH)\b|(^|[;&\n]) *(cat|tail|grep) +[^<> ]"
)
_TAKES_STEPS = re.compile(r"git (-[cC] \S+ )*(clean|(branch|tag) -[-dD])|gh (pr merge|(repo|release) create)")
_REFUSAL = re.compile(
    r"""(?m)^.*((?i:http|status)( Error|/[\d.]+|[ _]?(?i:code|status))?"?[:=]? ?"?4\d\d\b|404 page not found|"""
    r""""code": ?[1-9]\d{4}|"(message|error|detail)": ?"(Not Found|Unauthorized|Forbidden|Bad credentials)|"""
    r"""^GraphQL: |gh auth login|no commits found|"""
    r""""(ok|success|succeeded)": ?false|! \[(remote )?rejected\]|Permission denied \(publickey)"""
)
_REQUEST = re.compile(
    r"\b(curl|wget|urlopen|Invoke-\w+)\b|\.(get|post|put|patch|delete)\((f?['\"]http|\w*url|f['\"]\{)"
)
_DENIED = re.compile(
    r"(?m)^(?:rm|touch): (?:cannot \w+ )?['‘]?(.+?)['’]?: (?:Permission|Operation not|Read-only|[Ii]s a dir)"
)
_NO_SCRIPT = re.compile(
    r"(?m)^\S*(?:sh|python[\d.]*): (?:line \d+: |can't open file ')?(.+?)'?: (?:\[Errno 2\] )?No such file"
)
_PUSHED = re.compile(r"(?m)^ ([ +] ?\w+\.\.|[*-] \[).*")


def shell_call(id: str, origin: str, command: str, folder: str = "", dialect: str = "posix") -> ToolCall:
    dialect = dialect_of(command, dialect)
    script = Script(command if dialect == "posix" else "")
    acts = script_acts(script) if dialect == "posix" else code_acts(dialect, command)
    is_atomic = _is_atomic(script, acts)
    shown = "$ " + command.strip().replace("\n", "\n> ") + "\n"
    title = title_of(script, dialect, command, acts)
    posix = command if dialect == "posix" else ""
    return ToolCall(id, origin, title, tuple(acts), shown, folder, is_atomic=is_atomic, command=posix)


def _is_atomic(script: Script, acts: list[Act]) -> bool:
    """A list of commands may fail halfway, and so may a folder, a glob, a request or code."""
    match [one for one in script.commands if one.words[:1] != ["cd"]], acts:
        case [command], _ if command.words[:1] in (["apply_patch"], ["applypatch"]):
            return True
        case [command], [act] if command.words and not command.outputs and act.verb != "run":
            if command.words[0] in ("rm", "cp", "mv", "mkdir", "rmdir", "touch", "ln", "chmod", "sed"):
                return command.is_literal and not Arguments(command.words[1:]).has("r R recursive")
            return command.words[0] in ("git", "gh", "npm") and not _TAKES_STEPS.match(" ".join(command.words))
    return False


def with_output(call: ToolCall) -> ToolCall:
    """Without the acts that the output shows not to have happened. After an error message, none is exact."""
    unparsed = [act for act in call.acts if act.target == UNPARSED]
    if len(unparsed) == 1 and _BAD_PYTHON.search(call.output) and "Traceback" not in call.output:
        call = replace(call, acts=tuple(act for act in call.acts if act not in unparsed))
    if not call.command:
        return _unless_refused(call)
    if _BAD_SYNTAX.match(call.output) and "\n" not in call.command.strip() and not Script(call.command).is_whole:
        return replace(call, acts=())  # a shell runs no part of a line that it cannot parse
    is_killed = not call.output and call.ending == "failed" and any(act.verb in PATHLESS for act in call.acts)
    if is_killed or "CONFLICT" in call.output or _PUSHED.search(call.output):  # git may have got halfway
        call = replace(call, is_atomic=False)
    acts = list(call.acts)
    if len(acts) == 1 and acts[0].exact and re.fullmatch(r"(rm|cp|mv): .*: No such file or directory\s*", call.output):
        acts = []
    elif _ERROR.search(call.output):
        acts = inexact(acts)
    elif call.ending == "failed" and not (call.is_atomic or call.is_cut or _NEVER_STARTED.match(call.output)):
        acts = _before_failure(call)
    if not call.is_cut and not _UNCLEAR_SOURCE.search(call.command):
        acts = [act for act in acts if act.verb in LOOKS or not _did_not_happen(act, call)]
    return _unless_refused(replace(call, acts=tuple(_as_told(act, call) for act in acts)))


def _unless_refused(call: ToolCall) -> ToolCall:
    """With a refusal in the output for each request, the log shows no write to another machine."""
    remote = [act for act in call.acts if act.verb == "remote"]
    if not any(act.words or act.is_in_code for act in remote) or re.search(
        r"\b(while|xargs|for [\w, ]+ in)\b", call.shown
    ):
        return call
    if len(_REFUSAL.findall(call.output)) < max(len(remote), len(_REQUEST.findall(call.shown))) or _PUSHED.search(
        call.output
    ):
        return call
    return replace(
        call, acts=tuple(Act("run", a.target, note=UnknownCause.HALFWAY) if a in remote else a for a in call.acts)
    )


def _before_failure(call: ToolCall) -> list[Act]:
    """The plain file commands that start a script have worked if they say nothing, as in `rm a && pytest`."""
    commands = Script(call.command, is_last=False).commands
    first = takewhile(lambda one: one.is_sure and fails_aloud(one), commands[:-1])
    done = [act for command in first for act in command_acts(command)]
    return [replace(act, is_done=True) if done[at : at + 1] == [act] else act for at, act in enumerate(call.acts)]


def _did_not_happen(act: Act, call: ToolCall) -> bool:
    program = "".join(act.words[:1])
    if program in {program_name("".join(name)) for name in _NOT_FOUND.findall(call.output)}:
        # Another try may find it: under another name, in another place, or once it is installed.
        return len(re.findall(rf"(?<![\w.-]){re.escape(program)}[\d.]*(?![\w./-])", call.command)) == 1
    if act.verb == "run" and act.source and call.command.count(act.source) == 1:
        return any(f"/{name}".endswith(f"/{act.source}") for name in _NO_SCRIPT.findall(call.output))
    if any(name == act.source or (name == act.target and program == "rm") for name in _missing(program, call.output)):
        return len(re.findall(rf"\b{program}\b", call.command)) == 1
    message, commands = _DID_NOTHING.get(program if program == "curl" else act.target, ("", ""))
    if (
        not message
        or act.verb not in PATHLESS
        or len(re.findall(commands, re.sub(r'm "[^"$`]*"', "", call.command))) > 1
    ):
        return False
    return bool(re.search(f"(?m)^({message})", call.output)) and not _PUSHED.search(call.output)


def _missing(program: str, output: str) -> list[str]:
    return [name for speaker, name in _NO_SUCH_FILE.findall(output) if speaker == program]


def _as_told(act: Act, call: ToolCall) -> Act:
    if act.words[:2] == ("git", "checkout") and len(act.words) == 3 and _names_branch(act.words[2], call.output):
        return Act("reversible", "git checkout", note="Go back with `git switch -`.", words=act.words)
    if act.verb == "delete" and act.target in _DENIED.findall(call.output) and "sudo" not in call.command:
        return Act("run", act.target, note=UnknownCause.HALFWAY)
    if act.verb != "reversible":
        return act
    if act.target in ("git branch", "git tag") and Arguments(act.words).has("d D delete"):
        return _with_deleted_refs(act, call.output)
    if call.ending == "failed" and act.exact and not call.is_atomic:  # it is harmless however far it got
        return replace(act, is_done=True, note=f"If `{act.target}` ran: {act.note[0].lower()}{act.note[1:]}")
    return replace(act, is_done=act.exact and not call.is_atomic)


def _with_deleted_refs(act: Act, output: str) -> Act:
    """The way back is the commit that git prints for each name."""
    commits = dict(re.findall(r"(?m)^Deleted [\w -]*?(?:branch|tag) '?(\S+?)'? \(was (\w+)\)", output))
    names = Arguments(act.words[1:], "C c").operands[1:]
    if not commits or not commits.keys() >= {*names} - {"*"}:
        return Act("run", act.target, note=UnknownCause.PROGRAM)
    again = ", ".join(f"`{act.target} {name} {commit}`" for name, commit in commits.items())
    return replace(act, is_done=True, note=f"Make it again with {again}, before `git gc` drops the commit.")


def _names_branch(word: str, output: str) -> bool:
    return bool(re.search(rf"(?m)^(Switched to.*|Already on|Note: switching to) '{re.escape(word)}'", output))
