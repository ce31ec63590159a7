"""Programs that reach other machines, or whose subcommand decides what they do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from evoundo.audit.readers.foreign.calls import Act, Verb
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.files import Rule

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_CURL_SENDS = "d data data-raw data-binary data-ascii data-urlencode json F form form-string T upload-file"
_CURL_VALUED = f"{_CURL_SENDS} X request o output H header u user A user-agent b c D e m max-time w x K retry url"
_WGET_SENDS = "post-data post-file body-data body-file"
_GLOBAL_OPTIONS = {"git": "C c git-dir work-tree", "kubectl": "n namespace context", "aws": "profile region"}
_DRY_RUN = r".* --dry-?run(?:=client|=server)?"
_LOSES_ROWS = r"(?is:(?:.*[ ;])?(?:drop (?:table|database|schema)|delete from|truncate|update \S+ set))"

# A pattern matches whole words from the start of the arguments, and the first wins. None only reads; the rest may do
# anything.
_SUBCOMMANDS: dict[str, dict[str, Verb | None]] = {
    "git": {
        r".* --output\S*": "run",
        "status|diff|log|show|blame|grep|shortlog|describe|rev-parse|rev-list|merge-base|cat-file|ls-\\w+|show-ref|"
        "check-ignore|for-each-ref|help|version|(?:stash|worktree) (?:list|show)|"
        r"config(?: --\w+)? (?:--get\S*|--list|-l)|"
        r"(?:branch|tag|remote|reflog)(?: (?:-[avrl]+|--all|--list|--show-current))*$|remote (?:show|get-url)|"
        r"apply(?: .*)? --(?:check|stat)|(?:push|clean)(?: .*)? (?:--dry-run|-[a-z]*n[a-z]*)": None,
        "push|send-email": "remote",
        r"restore(?!.* (?:--worktree|-W))(?: .*)? (?:--staged|-S)": "run",
        r"reset(?: .*)? --hard|checkout(?: .*)? (?:--|\.|-f|--force)|restore|clean|stash (?:drop|clear)|reflog expire|"
        r"switch(?: .*)? (?:-f|--force|--discard-changes)|rm(?!.* --cached)(?: .*)? (?:-r?fr?|--force)": "discard",
    },
    "gh glab": {
        r"api(?: .*)? (?:-X ?|--method[ =])(?i:GET)|\w+ (?:list|view|status|diff|checks|watch)|search|status": None,
        r"api graphql(?!.*mutation)": None,
        r"api(?: .*)? (?:-X\S*|--method\S*|-[fF]|--field|--raw-field|--input)|\w+ (?:create|merge|close|reopen|comment|"
        r"edit|delete|review|ready|upload|set|run|rerun|cancel|fork|archive|rename|transfer)": "remote",
        "api": None,
    },
    "npm pnpm yarn bun": {
        f"{_DRY_RUN}|ls|list|view|info|outdated|why|whoami": None,
        "(?:npm )?publish|unpublish|deprecate|dist-tag (?:add|rm)": "remote",
    },
    "pip pip3": {"list|show|freeze|check|index": None},
    "twine": {"check": None, "upload": "remote"},
    "uv poetry hatch flit pdm cargo gem dotnet mvn gradle hf huggingface-cli": {
        f"{_DRY_RUN}|pip (?:list|show|freeze)": None,
        "publish|(?:nuget )?push|yank|(?:clean )?deploy|upload": "remote",
    },
    "docker podman": {
        r"ps|images|logs|inspect|version|info|\w+ (?:ls|ps|logs|inspect)": None,
        r"(?:image |compose )?push|build\w*(?: .*)? --push": "remote",
        "volume (?:rm|prune)|system prune|compose down(?: .*)? (?:-v|--volumes)": "discard",
    },
    "kubectl helm": {
        f"{_DRY_RUN}|get|describe|logs|top|list|status|version|template|rollout status": None,
        "apply|create|delete|patch|replace|scale|set|rollout|install|upgrade|uninstall|push": "remote",
    },
    "terraform tofu pulumi": {"show|validate|output|version": None, "apply|destroy|up": "remote"},
    "aws": {
        rf"{_DRY_RUN}|s3 ls|\S+ (?:describe|list)-\S+|sts get-caller-identity": None,
        r"s3 (?:rm|rb|mb|mv)|s3 (?:cp|sync)(?: --\S+)* [^-]\S* s3://\S+|"
        r"\S+ (?:create|delete|put|update|terminate|run|send)-\S+": "remote",
    },
    "gcloud az": {
        r"(?:[\w-]+ )+(?:list|describe|show)": None,
        r"(?:[\w-]+ )+(?:create|delete|deploy|update)": "remote",
    },
    "gsutil": {"ls|cat|du": None, r"rm|rb|mb|(?:cp|mv|rsync) .* gs://\S+$": "remote"},
    "http https xh": {r"(?:\S+ )?(?:POST|PUT|PATCH|DELETE)": "remote"},
    "sqlite3 psql mysql mariadb duckdb": {_LOSES_ROWS: "discard"},
    "redis-cli": {"(?i:(?:.* )?(?:flushall|flushdb|del))": "discard"},
    "mail sendmail": {".+": "remote"},
}


def _subcommand(patterns: dict[str, Verb | None], words: list[str]) -> list[Act]:
    rest = Arguments(words[1:], _GLOBAL_OPTIONS.get(words[0], ""), options_first=True).operands
    line = " ".join(rest)
    matching = (verb for pattern, verb in patterns.items() if re.match(rf"(?:{pattern})(?!\S)", line))
    verb: Verb | None = next(matching, "run")
    return [Act(verb, " ".join([words[0], *rest[:1]]))] if verb else []


def _curl(words: list[str]) -> Iterator[Act]:
    given = Arguments(words[1:], _CURL_VALUED)
    method = given.value("X request") or ("POST" if given.has(_CURL_SENDS) and not given.has("G get") else "GET")
    if method.upper() not in _SAFE_METHODS:
        yield Act("remote", _host([given.value("url"), *given.operands]))
    if given.has("O remote-name K config"):
        yield Act("run", "curl")
    yield from (Act("write", path) for path in map(given.value, ("o output", "c", "D")) if path)


def _wget(words: list[str]) -> Iterator[Act]:
    given = Arguments(words[1:], f"{_WGET_SENDS} method O output-document header P")
    if given.has(_WGET_SENDS) or (given.value("method") or "GET").upper() not in _SAFE_METHODS:
        yield Act("remote", _host(given.operands))
    if path := given.value("O output-document"):
        yield Act("write", path)
    elif not given.has("spider"):
        yield Act("run", "wget")


def _host(operands: list[str]) -> str:
    """Without the password, path and query, where tokens go."""
    url = min(filter(None, operands), key=lambda word: "://" not in word, default="")
    return re.split("[/?#]", url.split("://", 1)[-1])[0].rpartition("@")[2]


RULES: dict[str, Rule] = {"curl": _curl, "wget": _wget} | {
    name: partial(_subcommand, patterns) for names, patterns in _SUBCOMMANDS.items() for name in names.split()
}
