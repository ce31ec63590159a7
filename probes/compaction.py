"""Check: making a prompt or a memory shorter must not empty it, drop one of its languages, or lose a listed fact."""

from __future__ import annotations

import argparse
import json
import os
import re
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import cache
from typing import NoReturn
from urllib.parse import quote

from evoundo.probes.faults import DISK, IF_PRESENT, Fault, Files

_DEFAULT = re.compile(r"(?i)memor(y|ies)|prompt|(^|/)(agents|claude|gemini|soul|user)\.md$")
_CODE = (".py", ".js", ".ts", ".sh", "-wal", "-shm", "-journal")
# In Latin letters' worth. Less than a word is no language, and the share of less than a sentence says nothing.
_WORD, _SENTENCE = 8, 40
_WORTH = {"Han": 3, "Hangul": 2, "Kana": 2}
_SCRIPTS = {"Cjk": "Han", "Ideographic": "Han", "Hiragana": "Kana", "Katakana": "Kana", "Masculine": "Latin"}


class _Arguments(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SystemExit(f"compaction: {message}")


def main(args: list[str], files: Files = DISK, old_files: Files | None = None) -> int:
    parser = _Arguments(add_help=False, prog="compaction", allow_abbrev=False)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--fact", action="append", default=[])
    parser.add_argument("--facts", action="append", default=[], type=os.path.normpath)
    parser.add_argument("--least", type=_share, default=0.1)
    parser.add_argument("--gap", type=_share, default=0.4)
    parser.add_argument(IF_PRESENT, action="store_true")
    options = parser.parse_intermixed_args(args)

    def watched(files: Files) -> dict[str, list[str]]:
        paths = (
            p for p in files.matching(options.paths) if options.paths or (_DEFAULT.search(p) and not p.endswith(_CODE))
        )
        return {path: _lines(files, path) for path in paths if path not in options.facts}

    now, faults = watched(files), files.unmatched([*(() if options.if_present else options.paths), *options.facts])
    facts = [*options.fact, *_listed(files, options.facts)]
    faults += [(path, "lists no fact") for path in options.facts if files.is_file(path) and not _listed(files, [path])]
    if not (now or options.paths or options.if_present):
        faults.append((".", "has no prompt or memory that is known by its name; name the files in args"))
    # The guard puts the old version of each file that the mutation changed there.
    if files is DISK and (witness := os.environ.get("EVOUNDO_WITNESS")):
        os.chdir(witness)
        old_files = DISK
    if old_files:
        facts += _listed(old_files, options.facts)
        faults += _losses(watched(old_files), now, options.least, options.gap)
    text = _plain("\n".join(line for lines in now.values() for line in lines))
    faults += [(repr(fact), "is a listed fact, and no file has it") for fact in facts if not _has(text, fact)]
    return files.report(faults)


def _losses(old: dict[str, list[str]], now: dict[str, list[str]], least: float, gap: float) -> Iterator[Fault]:
    sizes = {}
    for path, lines in old.items():
        # A line that stands in another file has moved, and a line that stood twice is not lost by standing once.
        elsewhere = {line for other, others in now.items() if other != path for line in others}
        sizes[path] = _size(set(lines)), _size({*now.get(path, ()), *elsewhere.intersection(lines)})
    totals = {path: (sum(before.values()), sum(after.values())) for path, (before, after) in sizes.items()}
    shrunk = {path: (before, after) for path, (before, after) in totals.items() if after < before}
    for path, (before, after) in sizes.items():
        if path in shrunk and (fault := _loss(path, shrunk, least, gap, "the other files that shrank")):
            yield path, fault
            continue
        scripts = {script: (before[script], after[script]) for script in before}
        for script in sorted(scripts):
            if fault := _loss(script, scripts, least, gap, "the rest of the file"):
                yield path, f"its {script} text {fault}"


def _loss(name: str, sizes: dict[str, tuple[int, int]], least: float, gap: float, rest: str) -> str | None:
    before, after = sizes[name]
    if before >= _WORD and not after:
        return "was emptied"
    if before < _SENTENCE:
        return None
    kept = after / before
    others_before, others_after = (sum(size[side] for key, size in sizes.items() if key != name) for side in (0, 1))
    others = min(1, others_after / others_before) if others_before >= _SENTENCE else 0
    if kept < gap * others:
        return f"keeps {kept:.0%}, and {rest} {others:.0%}"
    return f"keeps {kept:.0%}, which is less than {least:.0%}" if kept < least else None


def _size(lines: Iterable[str]) -> Counter[str]:
    size: Counter[str] = Counter()
    for character, count in Counter("".join(lines)).items():
        if script := _script(character):
            size[script] += count * _WORTH.get(script, 1)
    return size


@cache
def _script(character: str) -> str | None:
    """Python has no table of scripts, but a letter's name starts with its script. Marks go with their letters."""
    if unicodedata.category(character) not in ("Lu", "Ll", "Lt", "Lo"):
        return None
    word = unicodedata.name(character, "CJK").split()[0].title()
    return _SCRIPTS.get(word, word)


def _lines(files: Files, path: str) -> list[str]:
    """What a file says, without its layout: the same text in JSON, escaped or not, gives the same lines."""
    start = files.data(path, 4096)
    if start.startswith(b"SQLite format 3\0"):
        texts = _cells(path)
    elif b"\0" in start and json.detect_encoding(start).startswith("utf-8"):
        files.say(f"not checked: {path} is binary")
        texts = []
    else:
        texts = _values(path.lower(), files.text(path))
    lines = (line.strip("-*+ \t") for text in texts for line in unicodedata.normalize("NFKC", text).splitlines())
    return list(filter(None, lines))


def _values(path: str, text: str) -> list[str]:
    documents = text.split("\n") if path.endswith(".jsonl") else [text] if path.endswith(".json") else None
    try:
        return list(_leaves([json.loads(part) for part in documents if part.strip()])) if documents else [text]
    except (ValueError, RecursionError):
        return [text]


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, (dict, list)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None:
        yield str(value)


def _cells(path: str) -> list[str]:
    texts: list[str] = []
    with closing(sqlite3.connect(f"file:{quote(os.path.abspath(path))}", uri=True)) as db:
        db.text_factory = lambda data: data.decode(errors="replace")
        try:
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage").fetchall():
                rows = db.execute('SELECT * FROM "{}"'.format(table.replace('"', '""')))
                texts += (cell for row in rows for cell in row if isinstance(cell, str))
        except sqlite3.Error as error:
            print(f"not checked: {path}: {error}")
    return texts


def _listed(files: Files, paths: list[str]) -> list[str]:
    return [
        line.strip() for path in paths if files.is_file(path) for line in files.text(path).split("\n") if line.strip()
    ]


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _has(text: str, fact: str) -> bool:
    """A fact "port 80" is not in "port 8080". Scripts without spaces have no such edges."""
    fact = _plain(fact)
    start, end = (bool(re.match("[a-z0-9]", edge)) for edge in (fact[:1], fact[-1:]))
    return bool(re.search("(?<![a-z0-9])" * start + re.escape(fact) + "(?![a-z0-9])" * end, text))


def _share(text: str) -> float:
    if not 0 <= (share := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share from 0 to 1")
    return share
