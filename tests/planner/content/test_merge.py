"""Each row: the file, then its text before the mutation, after it, and now; then what an undo must give."""

# ruff: noqa: E501  (one row a line keeps the tables readable)

import json

import pytest

from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.resources.files.merge.merging import merge

FUNCTION = "def {0}():\n    return {1}\n"
A, B, C = (FUNCTION.format(name, number) for number, name in enumerate("abc"))
PROMPT = "name: a\nprompt: |\n  Answer {} and plainly.\n  Cite sources.\n  Retry {} before asking.\n"
SENTENCE = "Answer {} and plainly. When a tool fails, try again {} before asking.\n"


def edits(template, first, second):
    """One value is changed by the mutation, and another one later."""
    return [template.format(first[i], second[j]) for i, j in [(0, 0), (1, 0), (1, 1), (0, 1)]]


MERGES = {
    "last key goes with its comma": ("a.json", '{"a": 1}', '{"a": 1, "b": 2}', '{"z": 0, "a": 1, "b": 2}', '{"z": 0, "a": 1}'),
    "key returns in the new indentation": (
        "a.json",
        '{\n  "a": 1,\n  "b": {\n    "x": 1\n  }\n}\n',
        '{\n  "a": 1\n}\n',
        '{\n    "a": 1\n}\n',
        '{\n    "a": 1,\n    "b": {\n        "x": 1\n    }\n}\n',
    ),
    "comma goes before a comment": (
        "a.json",
        "{\n  a: 1, // one\n  b: 2 // two\n}\n",
        "{\n  a: 1 // one\n}\n",
        "{\n  a: 1, // one\n  c: 1e+5\n}\n",
        "{\n  a: 1, // one\n  b: 2, // two\n  c: 1e+5\n}\n",
    ),
    "rename keeps a later edit": ("a.json", '{"old": {"x": 1, "y": 2, "z": 3}}', '{"new": {"x": 1, "y": 2, "z": 3}}', '{"new": {"x": 1, "y": 2, "z": 4}}', '{"old": {"x": 1, "y": 2, "z": 4}}'),
    "order returns around an append": ("a.json", "[1, 2, 3]", "[3, 1, 2]", "[3, 1, 2, 4]", "[1, 2, 3, 4]"),
    "created key went with its parent": ("a.json", '{"s": {"a": 1}, "t": 1}', '{"s": {"a": 1, "b": 2}, "t": 2}', '{"t": 2}', '{"t": 1}'),
    "records of one kind": ("m.jsonl", '{"role": "a", "n": 1}\n', "", '{"role": "a", "n": 2}\n', '{"role": "a", "n": 1}\n{"role": "a", "n": 2}\n'),
    "field of a record": ("m.jsonl", *edits('{{"id": 1, "a": {}, "b": {}}}\n{{"id": 2}}\n', "12", "34")),
    "comments that a dump dropped": ("c.yaml", "# top\na: 1  # why\nb: [x]\n", "a: 2\nb:\n- x\n", "a: 2\nb:\n- x\nc: 3\n", "# top\na: 1  # why\nb: [x]\nc: 3\n"),
    "block value into a flow map": ("c.yaml", "m:\n  a: 1\n  b:\n  - x\n", "m:\n  a: 1\n", "m: {a: 1}\n", 'm: {a: 1, b: ["x"]}\n'),
    "first key of an item": ("c.yaml", "- a: 1\n  b: 2\n", "- b: 2\n", "- b: 2\n  c: 3\n", "- a: 1\n  b: 2\n  c: 3\n"),
    "comment of a last key": ("c.yaml", "m:\n  a: 1\n", "m:\n  a: 2  # new\n", "m:\n  a: 2  # new\n  b: 1\n", "m:\n  a: 1\n  b: 1\n"),
    "comment stays when a key moves back": ("c.yaml", "b: 1\nc: 1\na: 1\n", "a: 1\nb: 1\nc: 1\n", "a: 1\n# of b\nb: 1\nc: 1\n", "# of b\nb: 1\nc: 1\na: 1\n"),
    "comment follows a section that moves back": ("a.ini", "[a]\nx = 1\n\n[b]\ny = 1\n\n[c]\n", "[b]\ny = 1\n\n[c]\n\n[a]\nx = 1\n", "[b]\ny = 1\n\n[c]\n\n# of a\n[a]\nx = 1\n", "# of a\n[a]\nx = 1\n\n[b]\ny = 1\n\n[c]\n"),
    "first key of a file": ("c.yaml", "# top\n", "# top\na: 1\n", "# top\na: 1\nb: 2\n", "# top\nb: 2\n"),
    "list left empty": ("c.yaml", "l:\n- a\n", "l:\n- a\n- b\n", "l:\n- b\n", "l: []\n"),
    "prompt in block text": ("c.yaml", *edits(PROMPT, ("briefly", "fully"), ("once", "twice"))),
    "second document": ("c.yaml", *edits("a: 1\n---\nb: {}\nc: {}\n...\n", "12", "34")),
    "anchored map": ("c.yaml", *edits("d: &d\n  a: {}\n  b: {}\ne:\n  <<: *d\n", "12", "34")),
    "key stays above a later table": ("c.toml", "a = 1\nb = 2\n", "a = 1\n", "a = 1\n[t]\nc = 3\n", "a = 1\nb = 2\n[t]\nc = 3\n"),
    "table goes below a later key": ("c.toml", "a = 1\n[t]\nc = 3\n", "a = 1\n", "a = 1\nb = 2\n", "a = 1\nb = 2\n[t]\nc = 3\n"),
    "array of tables": ("c.toml", "x = 1\n", 'x = 1\n[[s]]\nname = "a"\n', 'x = 1\n[[s]]\nname = "a"\n[[s]]\nname = "b"\n', 'x = 1\n[[s]]\nname = "b"\n'),
    "env with a value on two lines": (".env.local", *edits('export A={} # a\nK="x\ny"\nB={}\n', "12", "34")),
    "ini": ("a.ini", *edits("; top\n[s]\na = {}\nb: {}\n  more\n", "12", "34")),
    "blank line beside a later comment": ("a.ini", "[a]\nk = 1\n\n[b]\n", "[a]\n[b]\n", "[a]\n# n\n[b]\n", "[a]\nk = 1\n\n# n\n[b]\n"),
    "two phrases of a sentence": ("p.md", *edits(SENTENCE, ("briefly", "fully"), ("once", "twice"))),
    "sentence after sentence": ("p.md", *(f"Be brief.{more}\n" for more in ["", " Cite sources.", " Cite sources. Ask first.", " Ask first."])),
    "sentence before sentence": ("p.md", *(f"Be brief.{more} Stop.\n" for more in ["", " Always cite.", " Always ask. Always cite.", " Always ask."])),
    "sentence returns": ("p.md", *(f"Be brief.{more}\n" for more in [" Cite sources.", "", " Ask first.", " Cite sources. Ask first."])),
    "items of a sentence": ("p.md", *(f"Tools: {tools}\n" for tools in ["Read", "Read, Grep", "Read, Grep, Bash", "Read, Bash"])),
    "script without spaces": ("p.md", *edits("返事は{}に。失敗したら{}やり直す。\n", ("簡潔", "詳細"), ("一度", "三回"))),
    "front matter list": ("S.md", *(f"---\ntools: [{tools}]\n---\n# A\n" for tools in ["x", "x, y", "x, y, z", "x, z"])),
    "steps count on": ("p.md", "1. Read\n2. Write\n", "1. Read\n2. Plan\n3. Write\n", "1. Read\n2. Plan\n3. Write\n4. Test\n", "1. Read\n2. Write\n3. Test\n"),
    "first step returns": ("p.md", "1. Read\n2. Write\n", "1. Write\n", "1. Write\n2. Test\n", "1. Read\n2. Write\n3. Test\n"),
    "later item stays in its section": ("p.md", "# A\n- a\n# B\n- b\n", "# A\n- a\n", "# A\n- a\n- n\n", "# A\n- a\n- n\n# B\n- b\n"),
    "item returns above a later section": ("p.md", "# A\n- a\n- b\n", "# A\n- a\n", "# A\n- a\n# N\n", "# A\n- a\n- b\n# N\n"),
    "item between two created ones": ("p.md", "- a\n", "- a\n- b\n- c\n", "- a\n- b\n- n\n- c\n", "- a\n- n\n"),
    "section moved since": (
        "p.md",
        "# A\n- run it once\n\n# B\n- b\n- c\n- d\n",
        "# A\n- run it twice\n\n# B\n- b\n- c\n- d\n",
        "# B\n- b\n- c\n- d\n\n# A\n- run it twice\n",
        "# B\n- b\n- c\n- d\n\n# A\n- run it once\n",
    ),
    "line put back elsewhere": ("p.md", "- a\n- b\n- c\n", "- b\n- c\n", "- b\n- c\n- a\n", "- b\n- c\n- a\n"),
    "table row": ("p.md", *("| k |\n|---|\n" + rows for rows in ["", "| a |\n", "| a |\n| b |\n", "| b |\n"])),
    "later line keeps its line end": ("p.txt", "a", "a\nb\n", "a\nb\nc\n", "a\nc\n"),
    "file that does not parse": ("a.json", *edits("{{\n{}\n-\n-\n{}\n", "ab", "cd")),
    "function after function": ("t.py", A, f"{A}\n\n{B}", f"{A}\n\n{B}\n\n{C}", f"{A}\n\n{C}"),
    "names of an import": ("t.py", *(f"from os import {names}\n" for names in ["a", "a, b", "a, b, c", "a, c"])),
    "registry without a last comma": ("t.py", *(f"T = [\n    {items}\n]\n" for items in ['"a",\n    "b"', '"a"', '"a",\n    "c"', '"a",\n    "b",\n    "c"'])),
    "middleware in a call": ("t.py", *(f"def f():\n    return App(use=[{items}])\n" for items in ["a", "a, b()", "z, a, b()", "z, a"])),
    "tuple left with one item": ("t.py", "T = (a, x)\n", "T = (a, x, b)\n", "T = (a, b)\n", "T = (a,)\n"),
    "set left empty": ("t.py", "T = {a}\n", "T = {a, b}\n", "T = {b}\n", "T = set()\n"),
    "decorators": ("t.py", A, f"@x\n{A}", f"@y\n@x\n{A}", f"@y\n{A}"),
    "repeated option returns": ("a.json", '["-v", "a", "-v", "b"]', '["-v", "a"]', '["-v", "a", "-v", "c"]', '["-v", "a", "-v", "b", "-v", "c"]'),
    "repeated option goes": ("a.json", '["run"]', '["run", "-e", "A"]', '["run", "-e", "B", "-e", "A"]', '["run", "-e", "B"]'),
    "options with one value": ("a.json", '["--a", "1", "--b", "1"]', '["--a", "1"]', '["--a", "1", "--c", "1"]', '["--a", "1", "--b", "1", "--c", "1"]'),
    "JSON5 value into plain JSON": ("a.json", "{\n  a: 'x',\n  b: 1,\n}\n", "{\n  a: 'y',\n  b: 1,\n}\n", '{\n  "a": "y",\n  "b": 1\n}\n', '{\n  "a": "x",\n  "b": 1\n}\n'),
    "JSON5 key into plain JSON": ("a.json", "{\n  a: 'x', // c\n  b: 1,\n}\n", "{\n  b: 1,\n}\n", '{\n  "b": 1\n}\n', '{\n  "a": "x",\n  "b": 1\n}\n'),
    "block text of one line": ("c.yaml", "p: |\n  One.\n", "p: |\n  One.\n  Two.\n", "p: |\n  One.\n  Two.\n  Three.\n", "p: |\n  One.\n  Three.\n"),
    "document after document": ("c.yaml", "a: 1\n", "a: 1\n---\nb: 1\n", "a: 1\n---\nb: 1\n---\nc: 1\n", "a: 1\n---\nc: 1\n"),
    "string of one line in TOML": ("c.toml", 'p = """\nOne.\n"""\n', 'p = """\nOne.\nTwo.\n"""\n', 'p = """\nOne.\nTwo.\nThree.\n"""\n', 'p = """\nOne.\nThree.\n"""\n'),
    "value continued in INI": ("a.ini", "[a]\nd = p\n", "[a]\nd = p\n  q\n", "[a]\nd = p\n  q\n  r\n", "[a]\nd = p\n  r\n"),
    "row of a table padded since": ("A.md", "| k | v |\n|---|---|\n| a | 1 |\n", "| k | v |\n|---|---|\n| a | 1 |\n| b | 2 |\n", "| k      | v |\n|--------|---|\n| a      | 1 |\n| b      | 2 |\n| longer | 3 |\n", "| k      | v |\n|--------|---|\n| a      | 1 |\n| longer | 3 |\n"),
    "blank line removed by both": ("A.md", "a\n\nb\n", "a\n\n\nb\n", "a\n\nb\nc\n", "a\n\nb\nc\n"),
    "blank line removed beside a rewrite": ("A.md", "a\nx one\n\nb\n", "a\ny\n\nz\n\n\nb\n", "a\ny\n\nz\n\nb\n", "a\nx one\n\nb\n"),
    "statement returns below what it needs": ("t.py", "A = 1\nB = A\nC = 2\n", "A = 1\nC = 2\n", "C = 2\nA = 1\n", "C = 2\nA = 1\nB = A\n"),
    "created comment trimmed since": ("c.yaml", "a: 1\n", "# why \na: 1\n", "# why\na: 2\n", "a: 2\n"),
}  # fmt: skip

CONFLICTS = {
    "value changed again": ("c.yaml", "a: 1\n", "a: 2\n", "a: 3\n", "c.yaml#/a"),
    "true is not one": ("a.json", '{"a": 0}', '{"a": 1}', '{"a": true}', "a.json#/a"),
    "list item changed again": ("a.json", '["a", "x"]', '["b", "x"]', '["c", "x"]', "a.json#/0"),
    "key renamed twice": ("c.yaml", "old: [1, 2]\n", "mid: [1, 2]\n", "new: [1, 2]\n", "c.yaml#/mid"),
    "created key moved": ("c.yaml", "s:\n  x: 1\n", "s:\n  x: 1\nk: 5\n", "s:\n  x: 1\n  k: 5\n", "c.yaml#/k"),
    "key added again": ("c.yaml", "a: 1\nb: 1\n", "b: 1\n", "b: 1\na: 2\n", "c.yaml#/a"),
    "alias would dangle": ("c.yaml", "a: 1\n", "a: 1\nd: &d 2\n", "a: 1\nd: &d 2\ne: *d\n", "c.yaml"),
    "both reordered": ("a.json", "[1, 2, 3]", "[2, 1, 3]", "[2, 3, 1]", None),
    "created table added to": ("c.toml", "a = 1\n", "a = 1\n[b]\ny = 2\n", "a = 1\n[b]\ny = 2\nz = 3\n", "c.toml#/b"),
    "table below a created one": ("c.toml", "a = 1\n", "a = 1\n[b]\ny = 2\n", "a = 1\n[b]\ny = 2\n[b.c]\n", "c.toml#/b"),
    "half a version": ("p.md", *(f"Use the tool at version {v} for this.\n" for v in ["1.2.0", "1.3.0", "1.3.1"]), "p.md#L1"),
    "neighbouring words": ("p.md", *(f"Always give a {v} answer to users.\n" for v in ["short plain", "long plain", "long formal"]), "p.md#L1"),
    "orphaned sub-item": ("p.md", "- a\n", "- a\n- b\n", "- a\n- b\n  - of b\n", "p.md#L2"),
    "created section added to": ("p.md", "# A\n", "# A\n## B\n- b\n", "# A\n## B\n- b\n\n- c\n", "p.md#A/B"),
    "row of a created table": ("p.md", "x\n", "x\n| k |\n|---|\n", "x\n| k |\n|---|\n| a |\n", "p.md#L2"),
    "line inside a created block": ("p.md", "x\n", "x\n<a>\n</a>\n", "x\n<a>\nmore\n</a>\n", "p.md#L2"),
    "row with a created column": ("p.md", "| k |\n|-|\n", "| k | v |\n|-|-|\n", "| k | v |\n|-|-|\n| a | 1 |\n", "p.md#L1"),
    "numbered headings": ("p.md", "## Step 1\n", "## Step 1\n## Step 2\n", "## Step 1\n## Step 2\n## Step 3\n", "p.md#Step 2"),
    "created function decorated": ("t.py", A, f"{B}\n\n{A}", f"@tool\n{B}\n\n{A}", "t.py#b"),
    "function defined again": ("t.py", f"{A}\n\n{B}", B, f"{B}\n\n{FUNCTION.format('a', 9)}", "t.py#a"),
    "one option with two values": ("a.json", '["run", "--port", "80"]', '["run"]', '["run", "--port", "90"]', "a.json#/2"),
    "created key renamed and sorted": ("a.json", '{"a": 1, "z": 0}', '{"a": 1, "z": 0, "timeout": 30}', '{"delay": 30, "a": 1, "z": 0}', "a.json#/timeout"),
    "key replaced twice": ("a.json", '{"old": 1}', '{"mid": 2}', '{"new": 3}', "a.json#/mid"),
    "map wrapped in another": ("a.json", '{"a": 1, "b": 2}', '{"a": 1}', '{"v": {"a": 1}}', "a.json#/b"),
    "table below a renamed one": ("c.toml", "[a]\nx = 1\n", "[b]\nx = 1\n", "[b]\nx = 1\n[b.env]\ny = 1\n", "c.toml#/b"),
    "table above a returning one removed": ("c.toml", "k = 1\n[a]\nx = 1\n[a.env]\ny = 1\n", "k = 1\n[a]\nx = 1\n", "k = 1\n", "c.toml#/a/env"),
    "table above a returning one renamed": ("c.toml", "[a]\nx = 1\n[a.env]\ny = 1\n", "[a]\nx = 1\n", "[b]\nx = 1\n", "c.toml#/a/env"),
    "variable set again below": (".env", "A=1\nB=1\n", "A=2\nB=1\n", "A=2\nB=1\nA=3\n", ".env#/A"),
    "key added again in capitals": ("a.ini", "[a]\nx = 1\nk = 1\n", "[a]\nk = 1\n", "[a]\nk = 1\nX = 2\n", "a.ini#/a/x"),
    "row added again": ("A.md", "| k | v |\n|---|---|\n| a | 1 |\n| b | 1 |\n", "| k | v |\n|---|---|\n| b | 1 |\n", "| k | v |\n|---|---|\n| b | 1 |\n| a | 2 |\n", "A.md#L1"),
    "created item moved to another section": ("A.md", "# A\n- a\n# B\n- b\n", "# A\n- a\n- never push to main\n# B\n- b\n", "# A\n- a\n# B\n- b\n- never push to main\n", "A.md#A/L3"),
    "created item moved and reworded": ("A.md", "- a\n- b\n", "- a\n- Never push to the main branch\n- b\n", "- a\n- b\n- Do not ever push to main\n", "A.md#L2"),
    "await in a function that was not async": ("t.py", "def a():\n    x = 1\n    return x\n", "async def a():\n    x = 1\n    return x\n", "async def a():\n    x = 1\n    return await x\n", "t.py"),
    "comment moved out of a section that went": ("a.ini", "[a]\nx = 1\n[b]\n# why\ny = 1\n", "[a]\n# why\nx = 1\n[b]\ny = 1\n", "[a]\n# why\nx = 1\n", "a.ini#/b"),
    "binary": ("a.bin", "\0\1a", "\0\1b", "\0\1c", "a.bin"),
}  # fmt: skip

SAVED = {
    "bom and crlf": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without bom": lambda text: text.encode("utf-16-be"),
}


def undo(path, before, after, now, on_conflict="raise", save=str.encode):
    return merge(path, save(after), save(before), save(now), on_conflict)


@pytest.mark.parametrize("save", [str.encode, *SAVED.values()], ids=["utf-8", *SAVED])
@pytest.mark.parametrize("row", MERGES)
def test_later_work_is_kept(row, save):
    *case, expected = MERGES[row]
    assert undo(*case, save=save) == (save(expected), [])


@pytest.mark.parametrize("row", CONFLICTS)
def test_what_cannot_be_merged_rightly_is_a_conflict(row):
    path, before, after, now, address = CONFLICTS[row]
    merged, obstacles = undo(path, before, after, now)
    assert merged == now.encode()
    assert obstacles[0].address == (address or path)


@pytest.mark.parametrize("on_conflict", ["keep-later", "force"])
@pytest.mark.parametrize("row", CONFLICTS)
def test_the_ways_on_end_in_a_file_that_parses(row, on_conflict):
    path, *texts, _ = CONFLICTS[row]
    merged, obstacles = undo(path, *texts, on_conflict)
    assert obstacles
    assert syntax_error(path, merged) is None


@pytest.mark.parametrize(("on_conflict", "expected"), [("keep-later", "319"), ("force", "119")])
@pytest.mark.parametrize(
    ("path", "template"), [("c.yaml", "a: {}\nb: {}\nc: {}\n"), ("p.md", "a {}\n\nb {}\n\nc {}\n")]
)
def test_the_ways_on_differ_only_at_the_conflict(path, template, on_conflict, expected):
    texts = [template.format(*values) for values in ["111", "221", "329"]]
    merged, (obstacle,) = undo(path, *texts, on_conflict)
    assert merged.decode() == template.format(*expected)
    assert [value[-1] for value in (obstacle.before, obstacle.after, obstacle.now)] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("path", "template"), [("c.yaml", "a: {} café\nb: {} thé\n"), ("p.md", "- {} café\n- {} thé\n")]
)
@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_a_legacy_encoding_is_kept(path, template, encoding):
    *case, expected = edits(template, ("ü", "ö"), ("x", "y"))
    assert undo(path, *case, save=lambda text: text.encode(encoding)) == (expected.encode(encoding), [])


@pytest.mark.parametrize(("path", "a", "b", "c"), [("p.md", "- a", "- b", "- c"), ("c.yaml", "a: 1", "b: 1", "c: 1")])
def test_each_line_keeps_its_own_end(path, a, b, c):
    assert undo(path, f"{a}\r\n", f"{a}\r\n{b}\n", f"{a}\r\n{b}\n{c}\n") == (f"{a}\r\n{c}\n".encode(), [])
    assert undo(path, f"{a}\r\n{b}\r\n", f"{a}\r\n", f"{a}\r\n{c}\n") == (f"{a}\r\n{b}\r\n{c}\n".encode(), [])
    assert undo(path, f"{a}\r\n", f"{a}\r\n{b}\n", f"{a}\n{b}\n{c}") == (f"{a}\n{c}".encode(), [])


@pytest.mark.parametrize(
    "versions",
    ["_ t tc c", "_ tc tcv v", "t tc cv v", "t tc c _", "t _ c tc", "tc t _ c", "tc t tv tcv", "t tcv tcov to", "t th thv tv"],
)  # fmt: skip
def test_a_memory_is_merged_by_entry(versions):
    entries = {"t": "Likes tea.", "c": "Has a cat.", "v": "Prefers vim", "o": "In Oslo\nsince May", "h": "# Work\n- a"}
    *case, expected = ("\n§\n".join(entries[name] for name in names.strip("_")) for names in versions.split())
    assert undo("memories/MEMORY.md", *case) == (expected.encode(), [])


def test_a_line_added_to_a_created_entry_is_a_conflict():
    after = "Likes tea.\n§\nHas a cat."
    (obstacle,) = undo("notes.md", "Likes tea.", after, after + "\nIt is nine.")[1]
    assert obstacle.address == "notes.md#L3"


@pytest.mark.parametrize(
    ("path", "write", "place"),
    [
        ("m.jsonl", lambda records: "".join(json.dumps(record) + "\n" for record in records), "/1000/n"),
        ("m.json", lambda records: json.dumps({"all": records}, indent=2), "/all/1000/n"),
    ],
)
@pytest.mark.long
def test_a_large_memory_merges_like_a_small_one(path, write, place):
    def memory(*, first=0, last=2000, n=1):
        return write([{"id": i, "n": n if i == 1000 else 0, "tags": [{"a": 1}, {"b": 2}]} for i in range(first, last)])

    assert undo(path, memory(), memory(n=2), memory(n=2, first=1, last=2001)) == (
        memory(first=1, last=2001).encode(),
        [],
    )
    assert undo(path, memory(), memory(n=2), memory(n=3))[1][0].address == f"{path}#{place}"


def test_line_ends_converted_since_stay_converted():
    assert merge("p.md", b"- a\n", b"- a\n- b\n", b"- a\r\n", "raise") == (b"- a\r\n- b\r\n", [])


@pytest.mark.parametrize(("path", "template"), [("p.md", "- a\n{}"), ("c.yaml", "- a\n{}")])
def test_going_forward_the_later_insert_comes_first(path, template):
    base, target, current, expected = (template.format(v).encode() for v in ["", "- m\n", "- n\n", "- n\n- m\n"])
    assert merge(path, base, target, current, "raise", forward=True) == (expected, [])


def test_a_later_line_never_lands_in_the_middle_of_what_returns():
    before, after = "# A\nKeep the service up.\n\n## B\n- b\n", "# A\nKeep the service up. Be brief.\n"
    merged, obstacles = undo("p.md", before, after, after + "later\n")
    assert obstacles or merged.decode() == before + "later\n"


def test_a_later_line_is_never_parted_from_both_its_neighbours():
    before, after = "1. Show:\n\n   ---\nDone\n", "1. Show:\n\n---\nDone\n"
    merged, obstacles = undo("p.md", before, after, after.replace(":\n", ":\n2. Ask\n"))
    assert obstacles or merged.decode() == before.replace(":\n", ":\n2. Ask\n")


def test_lines_that_nobody_touched_keep_their_order():
    case, arm, end = "case $a in\n", "  {}) {}\n    ;;\n", "esac\n"
    first, second = arm.format("x", "one"), arm.format("y", "two")
    before, after = case + first + second + end, case + first
    now = after.replace("    ;;", "# later\n    ;;")
    merged, obstacles = undo("a.sh", before, after, now)
    assert obstacles or merged.decode() == now + second + end
