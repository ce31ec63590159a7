import pytest

from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import MAX_DEPTH
from evoundo.resources.files.formats.syntax import MAX_SIZE, syntax_error
from evoundo.resources.files.merge.merging import merge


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
