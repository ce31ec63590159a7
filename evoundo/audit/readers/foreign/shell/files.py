"""Programs that work on the files that their arguments name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from evoundo.audit.readers.foreign.calls import Act, Verb
from evoundo.audit.readers.foreign.shell.arguments import Arguments

Rule = Callable[[list[str]], Iterable[Act]]  # is given a command's words, the program first

_SED_ACTS = re.compile(r"(?:^|[;{\n\d$/])\s*[gpiI]*(?:[wW]\s+\S|e(?:\s|;|$))")
_AWK_ACTS = re.compile(r"system\s*\(|\|\s*getline|\bprintf?\b[^;}]*[>|]")
_REMOTE = re.compile(r"[^/:]+:")


def _each(verb: Verb, valued: str = "", skip: int = 0) -> Rule:
    return lambda words: [Act(verb, path) for path in Arguments(words[1:], valued).operands[skip:]]


def _switched(options: str, given: Verb, otherwise: Verb, valued: str = "") -> Rule:
    return lambda words: _each(given if Arguments(words[1:], valued).has(options) else otherwise, valued)(words)


def _output(valued: str) -> Rule:
    return lambda words: [Act("write", path) for path in [Arguments(words[1:], valued).value("o output")] if path]


def _list(words: list[str]) -> list[Act]:
    return [Act("list", path) for path in Arguments(words[1:]).operands or ["."]]


def _transfer(verb: Verb, words: list[str]) -> Iterator[Act]:
    given = Arguments(words[1:], "t target-directory S suffix m mode o owner g group")
    folder = given.value("t target-directory")
    if not (paths := [*given.operands, *filter(None, [folder])])[1:]:
        yield Act("run", words[0])
    for source in paths[:-1]:
        target = paths[-1]
        if folder or paths[2:] or posixpath.basename(target) in ("", ".", "..", "~"):
            target = posixpath.join(target, posixpath.basename(source.rstrip("/")))
        if given.has("b backup"):
            yield Act("copy", f"{target}~", target)
        yield Act("make", target) if given.has("n no-clobber") else Act(verb, target, source)


def _link(words: list[str]) -> list[Act]:
    given = Arguments(words[1:])
    return [Act("write" if given.has("f force") else "make", path) for path in given.operands[-1:]]


def _sync(words: list[str]) -> list[Act]:
    given = Arguments(words[1:], "e rsh exclude include" if words[0] == "rsync" else "P i o F J l c S")
    if not given.operands[1:] or given.has("n dry-run"):
        return []
    if _REMOTE.match(target := given.operands[-1]):
        return [Act("remote", target)]
    if any(name.startswith("del") for name in given.options):
        return [Act("delete", posixpath.join(target, "*"))]
    return [Act("run", words[0])]


def _in_place(paths: list[str], suffix: str) -> Iterator[Act]:
    for path in paths:
        if suffix:
            yield Act("copy", path + suffix, path)
        yield Act("overwrite", path)


def _sed(words: list[str]) -> Iterator[Act]:
    if "-i" in words[:-1] and re.fullmatch(r"(\.\w+)?", words[(at := words.index("-i")) + 1]):
        words = [*words[:at], f"-i{words[at + 1]}", *words[at + 2 :]]  # BSD's takes the suffix as the next word
    words = [re.sub(r"^(-[nErsuz]*)i(.*)", r"--in-place=\2", word) for word in words]
    given = Arguments(words[1:], "e expression f file l")
    paths = given.operands if given.has("e expression f file") else given.operands[1:]
    if given.has("in-place"):
        yield from _in_place(paths, given.value("in-place"))
    elif given.has("f file") or any(_SED_ACTS.search(word) for word in words[1:] if word not in paths):
        yield Act("run", "sed")
    else:
        yield from (Act("read", path) for path in paths)


def _perl(words: list[str]) -> Iterable[Act]:
    flags = [match for word in words if (match := re.fullmatch(r"-[0-9lnpaw]*i(.*)", word))]
    given = Arguments([word for word in words[1:] if not flags or word != flags[0][0]], "e E")
    if flags and given.has("e E") and given.operands:
        return _in_place(given.operands, flags[0][1])
    return [Act("run", words[0])]


def _awk(words: list[str]) -> Iterable[Act]:
    given = Arguments(words[1:], "F v f i")
    if given.value("i") == "inplace":
        return _in_place(given.operands[1:], "")
    return [Act("run", words[0])] if given.has("f") or _AWK_ACTS.search(" ".join(given.operands[:1])) else []


def _yq(words: list[str]) -> Iterable[Act]:
    given = Arguments(words[1:])
    return _in_place(given.operands[-1:], "") if given.has("i inplace in-place") else []


def _dd(words: list[str]) -> list[Act]:
    return [Act("write", word[3:]) for word in words if word.startswith("of=")]


def _tar(words: list[str]) -> list[Act]:
    lists = "--list" in words or re.fullmatch(r"-?[vzjJf]*t[vzjJf]*", "".join(words[1:2]))
    return [] if lists else [Act("run", "tar")]


_PROGRAMS: dict[str, Rule] = {
    "cat nl wc less more tac od strings md5sum sha1sum sha256sum shasum cmp": _each("read"),
    "head tail": _each("read", "n c"),
    "ls": _list,
    "rm unlink shred": _each("delete", "n s"),
    "rmdir": _each("edit"),
    "mkdir": _switched("p parents", "make", "create", "m mode"),
    "touch": _each("make", "d t r date reference"),
    "chmod chown chgrp": _each("edit", skip=1),
    "tee": _switched("a append", "edit", "write"),
    "sponge": _switched("a", "edit", "write"),
    "truncate": _each("overwrite", "s size r reference"),
    "uniq": _each("write", "f s w", skip=1),
    "sort": _output("o output k t S T"),
    "tree": _output("o L I P"),
    "cp install": partial(_transfer, "copy"),
    "mv": partial(_transfer, "move"),
    "ln": _link,
    "scp rsync": _sync,
    "sed gsed": _sed,
    "perl ruby": _perl,
    "awk gawk mawk": _awk,
    "yq": _yq,
    "dd": _dd,
    "tar": _tar,
    # These print, or change nothing but the shell.
    "echo printf pwd cd pushd popd true false : test [ exit return break continue set shift read wait sleep alias "
    "which whereis type whoami id groups uname date printenv history clear seq expr basename dirname realpath readlink "
    "grep egrep fgrep rg ag ack diff comm cut tr rev paste join column fold fmt jq base64 hexdump stat file du df free "
    "ps pgrep top lsof uptime nproc lscpu man help locate zcat zgrep ping dig nslookup netstat jobs yes": lambda _: [],
}
RULES = {name: rule for names, rule in _PROGRAMS.items() for name in names.split()}
