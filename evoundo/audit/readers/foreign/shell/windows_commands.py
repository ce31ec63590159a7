"""What PowerShell's cmdlets and cmd's commands do. Names are in lower case."""

from __future__ import annotations

import posixpath
import re
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.code.effects import UNSEEN, CodeEffects, outline, spelled

_ALIASES = {
    alias: name
    for name, aliases in {
        "get-content": "gc cat type",
        "get-childitem": "gci ls dir",
        "where-object": "where ? sort sort-object",  # they pass on what they are given
        "get-item": "gi resolve-path",
        "set-location": "cd sl chdir pushd push-location",
        "remove-item": "rm ri del erase rd rmdir",
        "copy-item": "cp copy cpi",
        "move-item": "mv move mi",
        "rename-item": "ren rni",
        "new-item": "ni",
        "mkdir": "md",
        "set-content": "out-file tee-object tee export-csv",
        "add-content": "ac",
        "invoke-webrequest": "iwr irm invoke-restmethod",
    }.items()
    for alias in aliases.split()
}
_READS = re.compile(
    r"get-(?:item\w+|location|date|command|process|service|member|filehash|help|host|alias|variable|module|unique|acl|"
    r"random|culture|timezone|ps(?:drive|provider)|(?:cim|wmi)\w+|net\w+|dns\w+|computerinfo|volume|disk|partition|job|"
    r"scheduledtask\w*|winevent|eventlog|executionpolicy|history|clipboard|package|appxpackage|local(?:user|group)\w*|"
    r"hotfix|pnpdevice|counter|authenticodesignature|uptime|error)|test-(?:path|json|(?:net)?connection)|"
    r"(?:measure|group|compare)-object|select(?:-object|-string|-xml)?|format-(?:table|list|wide|hex|custom)|import-csv|"
    r"convertfrom-json|convert(?:to|from)-(?:csv|html|xml|stringdata|securestring)|write-(?:output|host|error|warning|verbose)|"
    r"out-(?:null|string|host)|(?:split|convert)-path|start-sleep|resolve-dnsname|set-strictmode|new-(?:guid|timespan)|"
    r"clear-host|join-string|echo|write|pwd|gl|gcm|gps|ps|gsv|gm|gp|gwmi|sls|ft|fl|measure|group|compare|diff|sleep|cls"
)
# Programs that come with Windows, with the arguments under which they only read.
READING_PROGRAMS = re.compile(
    r"(?i)(?:(?:findstr|where|tasklist|systeminfo|fc|ver|vol|chcp|getmac|tracert)(?:\.exe|\.com)?(?: .*)?|"
    r"timeout(?: /t)? \d+(?: /nobreak)?|"
    r"ipconfig(?: /all)?|(?:reg|sc)(?:\.exe)? query\w*(?: .*)?|schtasks /query.*|"
    r"wmic (?!.*\b(?:call|set|delete|create|output|append)\b).* (?:get|list) .*|certutil -hashfile .*|(?:date|time) /t)"
)
_SWITCHES = "recurse force whatif confirm passthru nonewline append noclobber verbose raw file directory name hidden "
_SWITCHES += "usebasicparsing notypeinformation wait skipcertificatecheck skiphttperrorcheck asbytestream"
_PARAMETERS = "path literalpath filepath destination newname value itemtype filter include exclude uri method body"
_PARAMETER = re.compile(r"-([a-z]+)(?::(.*))?", re.DOTALL)
_OTHER_DRIVE = re.compile(r"(?i)[a-z]{2,}:")


def windows_path(word: Any) -> str:
    return re.sub(r"^(?=[A-Za-z]:/)", "/", spelled(word).replace("\\", "/"))


def cmdlet(effects: CodeEffects, name: str, words: list[Any], piped: Any) -> Any:
    """What it gives to the pipeline. A LookupError if it is no known cmdlet."""
    if name in ("curl", "wget") and {"-uri", "-method", "-usebasicparsing", "-outfile"} & {*map(_lower, words)}:
        name = "iwr"
    name = _ALIASES.get(name, name)
    named, operands = _parameters(words)

    def take(*keys: str, otherwise: Any = UNSEEN) -> Any:
        return next((named[key] for key in keys if key in named), None) or (operands.pop(0) if operands else otherwise)

    if _READS.fullmatch(name) or ("whatif" in named and name in _ALIASES.values() and named["whatif"] is True):
        return UNSEEN
    if name == "convertto-json":
        return outline(piped) + UNSEEN
    if name == "where-object":
        return piped
    if name == "invoke-webrequest":
        effects.request(named.get("method", named.get("custommethod", "GET")), take("uri"), named.get("body"))
        effects.add(Act("write", windows_path(named[key])) for key in named if key.startswith("outf"))
        return UNSEEN
    given = take("path", "literalpath", "filepath", otherwise=piped if name.endswith("-item") else ".")
    paths = [windows_path(path) for path in (given if isinstance(given, list) else [given])]
    if {"filter", "include", "exclude"} & {*named} or (name == "get-childitem" and "*" not in paths[0]):
        paths = [posixpath.join(path, spelled(named.get("filter", "*")).replace("*", UNSEEN)) for path in paths]
    match name:
        case "get-childitem" | "get-item":
            return [path.replace("*", UNSEEN) for path in paths]
        case "join-path":
            return posixpath.join(paths[0], *(windows_path(p).lstrip("/") for p in (take("childpath"), *operands)))
        case "get-content":
            effects.read.update(map(effects.path, paths))
        case "set-location":
            effects.folder = effects.path(paths[0])
        case _ if name not in _ALIASES.values() and name != "clear-content":
            raise LookupError(name)
        case _ if _OTHER_DRIVE.match(paths[0]):  # the registry, or the shell's own variables
            if not paths[0].lower().startswith(("env:", "variable:")):
                effects.doubt()
        case "remove-item":
            file_command(effects, "rm", paths)
        case "copy-item" | "move-item":
            target = windows_path(take("destination", otherwise="."))
            file_command(effects, "cp" if name == "copy-item" else "mv", [*paths, target])
        case "rename-item":
            target = posixpath.basename(windows_path(take("newname")))
            file_command(effects, "mv", [paths[0], posixpath.join(posixpath.dirname(paths[0]), target)])
        case "new-item" | "mkdir":
            paths = [posixpath.join(p, windows_path(named["name"])) for p in paths] if "name" in named else paths
            kind = "d" if name == "mkdir" else _lower(named.get("itemtype", named.get("type", "f")))[:1]
            if kind == "d":
                file_command(effects, "mkdir", paths)
            else:
                effects.add(Act("write" if "force" in named else "make", path) for path in paths)
        case "set-content" | "add-content" | "clear-content" if given != ".":
            # Its encoding and line ends differ by version, so the content is not known exactly.
            adds = name == "add-content" or "append" in named
            effects.add(Act("append", path) if adds else effects.written(path) for path in paths)
        case _:
            effects.doubt()
    return UNSEEN


def file_command(effects: CodeEffects, program: str, paths: list[str]) -> None:
    paths = [path.replace("*", UNSEEN) if path[:1] != "*" else f"./{UNSEEN}{path[1:]}" for path in paths]
    effects.shell([program, *{"mkdir": ["-p"], "mv": []}.get(program, ["-r"]), "--", *paths])


def outside_program(effects: CodeEffects, words: list[str], stdin: str | None = None) -> None:
    name = re.sub(r"(?i)\.(exe|cmd)$", "", words[0]).lower()
    if READING_PROGRAMS.fullmatch(" ".join(words)):
        return
    if name in ("taskkill", "stop-process", "start-process", "start", "kill") or name.endswith("-service"):
        effects.doubt(UnknownCause.PROCESS)
    elif name in ("sort", "date", "time", "set", "sc", "at"):  # not the POSIX programs of these names
        effects.doubt()
    else:
        effects.shell([name if name.isalnum() else windows_path(words[0]), *words[1:]], stdin=stdin)


def _parameters(words: list[Any]) -> tuple[dict[str, Any], list[Any]]:
    """A parameter's name may be cut short."""
    named: dict[str, Any] = {}
    operands, rest = [], words[::-1]
    while rest:
        if not (match := _PARAMETER.fullmatch(_lower(word := rest.pop()))):
            operands.append(word)
            continue
        known = [*_SWITCHES.split(), *_PARAMETERS.split()]
        name = match[1] if match[1] in known else next((one for one in known if one.startswith(match[1])), match[1])
        is_switch = name in _SWITCHES.split() and (name != "name" or "-itemtype" not in map(_lower, words))
        has_value = rest and not is_switch and not _PARAMETER.fullmatch(_lower(rest[-1]))
        named[name] = word.partition(":")[2] if match[2] is not None else rest.pop() if has_value else True
    if named.get("name") is True:
        named["name"] = UNSEEN
    return named, operands


def _lower(word: Any) -> str:
    return spelled(word).lower()
