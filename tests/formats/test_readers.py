# ruff: noqa: E501  (one row a line keeps the table readable)

import random
from contextlib import suppress

import pytest

from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import MAX_DEPTH, Malformed
from evoundo.resources.files.formats.syntax import MAX_SIZE, reader_of, syntax_error
from evoundo.resources.files.merge.file import differences
from evoundo.resources.files.merge.merging import merge

SAMPLES = {
    "a.json": '{\n  "a": [1, 1e+5, "x\\n"],\n  "b": {"c": null, "é": {}}\n}\n',
    "b.json": "// top\n{a: 0x1F, /* in */ 'b': [+1, .5,], // end\n}\n",
    "a.jsonl": '{"a": [1]}\n\n"x"\n2\n',
    "a.yaml": "# top\na: &x !t\n  - é: 1  # c\n    k:\n  - [1, {b: 2}, c: 3]\nb: *x\nt: |+\n  text\n\n? q\n: >\n  r\n...\n---\n- - 'z'\n",
    "a.toml": '# top\na.b = """x\n""""\nd = 1979-05-27 07:32:00\n[t."u v"]  # c\nl = [\n  1, # c\n  {k = \'v\'},\n]\n[[s]]\n[s.n]\n',
    ".env": '# top\nexport A="x\ny" # c\nB=\nno setting\n',
    "a.ini": "k=v\n; c\n[s]\na b : 1\n  more\n\nflag\n",
    "a.md": "---\nname: a\n---\nTitle\n=====\n\n## B\n1. é\n   - b\n\n```\n# no\n```\n| a |\n|---|\n",
    "memories/USER.md": "a\n§\nb\n- c\n§\nd\n",
    "a.txt": "a\n  b\n\nc\n",
    "a.py": 'from a import (b,\n  c)\nimport d\n\n@e\nclass F(G):  # c\n    h = {"é": [i(j, k=1)]}\n\n    def l(self): pass\nm; n\nif o:\n    p = (q), r\n',
}  # fmt: skip
NOISE = [*"[]{}:,#'\"\\\n\r\t -&*!|>?=.@()é\u2028\x85", "---\n", "\n  ", "//", "/*", "'''"]


def spelled(node):
    """The text of a node, put together from its smallest parts."""
    if not node.frame:
        return node.text
    entries = [child for child in node.children if child.group != "#"]
    parts = [
        child.space
        + spelled(child)
        + child.gap
        + "," * (node.frame.flow and child in entries and (child is not entries[-1] or node.frame.trailing))
        + child.tail
        for child in node.children
    ]
    return node.head + node.frame.open + "".join(parts) + node.frame.close


def damaged(text, generator):
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(text) + 1)
        text = text[:at] + generator.choice([*NOISE, ""]) + text[at + generator.choice([0, 0, 1, 5]) :]
    return text


@pytest.mark.parametrize("path", SAMPLES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_tree_holds_every_character_once(path, newline):
    text = SAMPLES[path].replace("\n", newline)
    assert spelled(reader_of(path, text).read(text)) == text


@pytest.mark.parametrize("path", SAMPLES)
def test_damaged_files_are_read_whole_or_refused_and_merge_without_a_crash(path):
    generator = random.Random(path)
    sample = SAMPLES[path]
    for _ in range(300):
        one, other = damaged(sample, generator), damaged(sample, generator)
        with suppress(Malformed):
            assert spelled(reader_of(path).read(one + "\n")) == one + "\n"
        base, target, current = sample.encode(), one.encode(), other.encode()
        assert bool(differences(path, base, target)) == (base != target)
        merged, _ = merge(path, base, target, current, generator.choice(["keep-later", "force"]))
        assert syntax_error(path, target) or syntax_error(path, current) or not syntax_error(path, merged)


@pytest.mark.parametrize(
    ("path", "text", "line"),
    [
        ("a.json", '{\n"a": 1\n"b": 2}', 3),
        ("a.jsonl", "1\n{\n}\n", 2),
        ("a.yaml", "a: 1\nb: *gone\n", 2),
        ("a.toml", "a = 1\na = 2\n", 2),
        ("a.py", "a = 1\ndef\n", 2),
    ],
)
def test_a_syntax_error_names_its_line(path, text, line):
    assert f"line {line}" in syntax_error(path, text.encode())


def test_plain_json_must_stay_plain():
    assert syntax_error("a.json", b'{"a": 1,}') is None
    assert syntax_error("a.json", b'{"a": 1,}', was=b"{} // comment") is None
    assert "no longer plain JSON" in syntax_error("a.json", b'{"a": 1,}', was=b"{}")


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 20_000])
@pytest.mark.parametrize(
    ("path", "template"), [("a.json", "{}"), ("a.jsonl", "{}"), ("a.yaml", "{}"), ("a.toml", "a = {}")]
)
def test_nesting_past_the_limit_is_refused(path, template, depth):
    base, target, current = (template.format("[" * depth + n + "]" * depth).encode() for n in "123")
    assert f"{MAX_DEPTH} levels" in syntax_error(path, base)
    assert f"{MAX_DEPTH} levels" in merge(path, base, target, current, "raise")[1][0].reason


def test_nesting_at_the_limit_is_merged():
    base, target, current, expected = (
        ("[" * MAX_DEPTH + items + "]" * MAX_DEPTH).encode() for items in ["1, 5, 2", "0, 5, 2", "1, 5, 3", "0, 5, 3"]
    )
    assert merge("a.yaml", base, target, current, "raise") == (expected, [])


def test_a_file_past_the_size_limit_is_not_merged():
    base = b"a\n" * (MAX_SIZE // 2)
    assert "16 MB" in merge("a.txt", base, b"b\n" + base, base + b"c\n", "raise")[1][0].reason


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252", "gbk"])
@pytest.mark.parametrize("text", ["", "é", "é\n", "é\r\nb\r\n", "é\r\nb\n", "é\rb\r"])
def test_bytes_come_back_as_they_were(text, encoding):
    data = text.encode(encoding)
    assert decode(data)[0].encode() == data
