"""The paths that a term may stand for, as globs: a part that is not known is a `*`."""

from __future__ import annotations

import posixpath
import re
from functools import lru_cache
from itertools import product
from math import prod

from evoundo.stranding.code.budget import spend
from evoundo.stranding.code.operations import ROOT
from evoundo.stranding.code.values import MAX_OPTIONS, Access, Term

ANY = "\2"
_START = re.compile(rf"^(?:{ROOT}|{ANY}|~?/[^/]*|)")
_NAME = re.compile(r"\w[./]\w|\w/\*")


def spellings(term: Term, depth: int = 0) -> list[str]:
    spend()
    if term.name == "known":
        return [] if term.value is None else [str(term.value)]
    if term.name == "table":
        return []
    if depth > 8 or term.name not in ("text", "either", "unsure", "listed"):
        return [ANY]
    parts = [spellings(part, depth + 1) for part in term.parts]
    if term.name != "text":
        found = list(dict.fromkeys(one for part in parts for one in part))
        return found if len(found) <= MAX_OPTIONS else [posixpath.commonprefix(found) + ANY]
    if prod(map(len, parts)) > 4 * MAX_OPTIONS:
        parts = [part if len(part) == 1 else [ANY] for part in parts]
    return list(dict.fromkeys(map("".join, product(*parts))))


@lru_cache(maxsize=4096)
def globs(path: Term) -> tuple[str, ...]:
    """Relative to the harness. One that starts with `/` lies in a folder that may be the harness, or in it, or not."""
    found = []
    for spelling in spellings(path):
        # A program that keeps its files in a folder of the home is guarded in that folder.
        spelling = re.sub(rf"^(?:{ROOT}|~/[^/]+)(?:/+|$)", "", spelling)
        spelling = re.sub(rf"^(?:{ANY}+|~)(?=/|$)", "/", spelling)
        found.append(posixpath.normpath(re.sub("/+", "/", re.sub(f"{ANY}+", "*", spelling))))
    return tuple(dict.fromkeys(found))


def exact(path: Term) -> str | None:
    found = globs(path)
    return found[0].lstrip("/") if len(found) == 1 and not re.search(r"[*?]", found[0]) else None


def is_vague(access: Access) -> bool:
    return all(not glob.strip("/*") and glob.startswith("/") for glob in globs(access.path))


def reaches(access: Access, path: str, table: str) -> bool:
    """Whether it surely takes in this file, and this table if one is named."""
    return _has_table(access, table) and any(
        _matches(glob.lstrip("/"), path) for glob in globs(access.path) if glob.strip("/*") or glob[0] != "/"
    )


def may_reach(access: Access, path: str, table: str) -> bool:
    """Also with a start that is not known, with a `/` in a part that is not known, or as a folder above the file."""
    if is_vague(access):
        return bool(table and access.table) and _has_table(access, table)
    found = list(globs(access.path)) if _has_table(access, table) else []
    if access.kind == "handed":  # it may be a command line or a script that names the file
        words = (word for glob in found for word in re.split(r"""[\s'"`()=<>;|,]+""", glob[:5000]))
        found += [word.removeprefix(ROOT).removeprefix("/").removeprefix("./") for word in words if _NAME.search(word)]
    for glob in dict.fromkeys(found):
        names = glob.strip("/").split("/")
        tails = ["/".join(names[start:]) for start in range(len(names) if glob[0] == "/" else 1)]
        tails += [f"**/{tails[0]}"] * (glob[0] == "/")
        ends = ("", "/**") if access.kind == "handed" else ("",)
        if any(_matches(tail + end, path) for tail in tails if tail.strip("/*") for end in ends):
            return True
    return False


def may_be_one(one: Access, other: Access) -> bool:
    """Whether they spell one path from two starts, such as the harness and the home. We know where neither lies."""
    starts = [{_START.findall(spelling)[0] for spelling in spellings(access.path)} for access in (one, other)]
    paths = [[f"/{glob.lstrip('/')}" for glob in globs(access.path)] for access in (one, other)]
    return starts[0].isdisjoint(starts[1]) and any(a.endswith(b) or b.endswith(a) for a, b in product(*paths))


def _has_table(access: Access, table: str) -> bool:
    if not (table and access.table):
        return True
    return any(_matches(name.replace(ANY, "*").lower(), table.lower()) for name in spellings(access.table))


def _matches(glob: str, path: str) -> bool:
    return glob == path or bool(_expression(glob).fullmatch(path))


@lru_cache(maxsize=4096)
def _expression(glob: str) -> re.Pattern[str]:
    if glob.count("*") > 8:  # each one multiplies the time of a match that fails
        glob = glob.partition("*")[0] + "**"
    wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.findall(r"\*\*/|\*\*|\[[^\]/]+\]|.", glob, re.DOTALL)
    return re.compile("".join(wild.get(one) or ("[^/]" if len(one) > 1 else re.escape(one)) for one in pieces))
