"""Programs that work on the files that their arguments name."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from evoundo.audit.readers.foreign.calls import Act, UnknownCause, Verb
from evoundo.audit.readers.foreign.shell.arguments import Arguments
from evoundo.audit.readers.foreign.shell.programs import git_acts
from evoundo.audit.readers.foreign.shell.requests import curl_acts, wget_acts
from evoundo.audit.readers.foreign.shell.sed import sed_acts
from evoundo.audit.readers.foreign.shell.syntax import TEMPORARY

Rule = Callable[[list[str]], Iterable[Act]]  # is given a command's words, the program first

_AWK_TEXT = re.compile(r'"(?:[^"\\\n]|\\.)*"|(?<=[~(,{};!&|])\s*/(?:[^/\\\n]|\\.)+/|^/(?:[^/\\\n]|\\.)+/')
_AWK_ACTS = re.compile(
    r"system\s*\(|(?<!\|)\|(?!\|)|(?:^|[;}])(?>[^;}]*?\bprintf?\b)[^;}]*>|@(load|include)|^\$(?!NF)[A-Za-z_{(]"
)
_REMOTE = re.compile(r"[^/:]{2,}:")  # one letter is a drive


def _each(verb: Verb, valued: str = "", skip: int = 0) -> Rule:
    exact = verb != "read"
    return lambda words: [Act(verb, path, exact=exact) for path in Arguments(words[1:], valued).operands[skip:]]


def _switched(options: str, given: Verb, otherwise: Verb, valued: str = "") -> Rule:
    return lambda words: _each(given if Arguments(words[1:], valued).has(options) else otherwise, valued)(words)


def _output(valued: str) -> Rule:
    return lambda words: [Act("write", path) for path in [Arguments(words[1:], valued).value("o output")] if path]


def _remove(words: list[str]) -> list[Act]:
    given = Arguments(words[1:], "n s")
    return [Act("delete", path, exact=not given.has("i I interactive")) for path in given.operands]


def _remove_folder(words: list[str]) -> list[Act]:
    note = "It removes only empty folders: make them again."
    return [Act("reversible", "rmdir", path, note=note, exact=True) for path in Arguments(words[1:]).operands]


def _make_folder(words: list[str]) -> list[Act]:
    given = Arguments(words[1:], "m mode")
    return [Act("make" if given.has("p parents") else "create", path, exact=True, names=()) for path in given.operands]


def _change_mode(words: list[str]) -> list[Act]:
    """A mode may look like an option, as `-x` does."""
    operands = [word for word in words[1:] if not re.fullmatch(r"-[RfvchHLP]+|--(?!reference).*", word)]
    return [Act("edit", path) for path in operands[1:]]


def _make_temporary(words: list[str]) -> list[Act]:
    given = Arguments(words[1:], "p")
    return [Act("create", "".join(given.operands[:1]) or TEMPORARY, names=() if given.has("d directory") else None)]


def _list(words: list[str]) -> list[Act]:
    return [Act("list", path) for path in Arguments(words[1:]).operands or ["."]]


def _transfer(verb: Verb, words: list[str]) -> Iterator[Act]:
    given = Arguments(words[1:], "t target-directory S suffix m mode o owner g group")
    folder = given.value("t target-directory")
    if not (paths := [*given.operands, *filter(None, [folder])])[1:]:
        yield Act("run", words[0], note=UnknownCause.PROGRAM)
    is_plain = not given.options.keys() - {*"rRafpvdt", "recursive", "force", "verbose"} and words[0] != "install"
    for source in paths[:-1]:
        target = paths[-1]
        if folder or paths[2:] or posixpath.basename(target) in ("", ".", "..", "~") or target == "/tmp":
            target = posixpath.join(target, posixpath.basename(source.rstrip("/")))
        if given.has("b backup"):
            yield Act("copy", f"{target}~", target)
        keeps = verb == "copy" and given.has("n no-clobber")
        yield Act("make", target) if keeps else Act(verb, target, source, exact=is_plain)


def _link(words: list[str]) -> list[Act]:
    given = Arguments(words[1:])
    *sources, target = given.operands if given.operands[1:] else [*given.operands, "."]
    is_folder = sources[1:] or posixpath.basename(target) in ("", ".", "..", "~")
    paths = [posixpath.join(target, posixpath.basename(one.rstrip("/"))) for one in sources] if is_folder else [target]
    return [Act("write" if given.has("f force") else "make", path) for path in paths]


def _sync(words: list[str]) -> list[Act]:
    given = Arguments(words[1:], "e rsh exclude include" if words[0] == "rsync" else "P i o F J l c S")
    if given.has("n dry-run list-only"):
        return []
    if _REMOTE.match(target := "".join(given.operands[1:][-1:])):
        return [Act("remote", target, note="It copied files to another machine.")]
    if target and any(name.startswith("del") for name in given.options):
        return [Act("delete", posixpath.join(target, "*"))]
    return [Act("run", words[0], note=UnknownCause.PROGRAM)]


def _in_place(paths: list[str], suffix: str) -> Iterator[Act]:
    for path in paths:
        if suffix:
            yield Act("copy", path + suffix, path)
        yield Act("overwrite", path)


def _perl(words: list[str]) -> Iterable[Act]:
    flags = [match for word in words if (match := re.fullmatch(r"-[0-9lnpaw]*i(.*)", word))]
    given = Arguments([word for word in words[1:] if not flags or word != flags[0][0]], "e E")
    if flags and given.has("e E") and given.operands:
        return _in_place(given.operands, flags[0][1])
    only_checks = words[1:] == ["-v"] or words[:2] == ["ruby", "-c"]
    return (
        []
        if only_checks
        else [Act("run", words[0], note=UnknownCause.CODE if given.has("e E") else UnknownCause.PROGRAM)]
    )


def _awk(words: list[str]) -> Iterable[Act]:
    given = Arguments(words[1:], "F v f i")
    if given.value("i") == "inplace":
        return _in_place(given.operands[1:], "")
    code = _AWK_TEXT.sub('""', "".join(given.operands[:1]))
    has_more_code = given.has("f i e E o p file include source exec")
    return [Act("run", words[0], note=UnknownCause.CODE)] if has_more_code or _AWK_ACTS.search(code) else []


def _yq(words: list[str]) -> Iterable[Act]:
    given = Arguments(words[1:])
    if "-s" in words or given.has("split-exp"):
        return [Act("run", "yq", note=UnknownCause.PROGRAM)]
    return _in_place(given.operands[-1:], "") if given.has("i inplace in-place") else []


def _dd(words: list[str]) -> list[Act]:
    return [Act("write", word[3:]) for word in words if word.startswith("of=")]


def _tar(words: list[str]) -> list[Act]:
    mode = "".join(words[1:2]).lstrip("-")
    if "--list" in words or re.fullmatch(r"[vzjJf]*(t|x[vzjJf]*O)[vzjJf]*", mode):
        return []
    packs = re.fullmatch(r"[vzjJp]*c[vzjJp]*f", mode) and words[2:] and "--remove-files" not in words
    return [Act("write", words[2])] if packs else [Act("run", "tar", note=UnknownCause.PROGRAM)]


_PROGRAMS: dict[str, Rule] = {
    "cat nl wc less more tac od strings md5sum sha1sum sha256sum shasum cmp": _each("read"),
    "head tail": _each("read", "n c"),
    "ls": _list,
    "rm unlink shred": _remove,
    "rmdir": _remove_folder,
    "mkdir": _make_folder,
    "mktemp": _make_temporary,
    "touch": _each("make", "d t r date reference"),
    "chmod chown chgrp": _change_mode,
    "tee": _switched("a append", "append", "write"),
    "sponge": _switched("a", "append", "write"),
    "truncate": _each("overwrite", "s size r reference"),
    "uniq": _each("write", "f s w", skip=1),
    "xxd": lambda words: _each("write", "c g l s o n", skip=1)([re.sub(r"^(-[a-z])[a-z]+$", r"\1", w) for w in words]),
    "sort shuf": _output("o output k t S T"),
    "tree": _output("o L I P"),
    "cp install": partial(_transfer, "copy"),
    "mv": partial(_transfer, "move"),
    "ln": _link,
    "scp rsync": _sync,
    "sed gsed": sed_acts,
    "perl ruby": _perl,
    "awk gawk mawk": _awk,
    "yq": _yq,
    "dd": _dd,
    "tar": _tar,
    "curl": curl_acts,
    "wget": wget_acts,
    "git": git_acts,
}
RULES = {name: rule for names, rule in _PROGRAMS.items() for name in names.split()}
