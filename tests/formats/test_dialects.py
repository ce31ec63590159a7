"""Syntax that an agent loads and an older parser refuses. Both sides read it by key, and it merges as usual."""

import pytest
import yaml

import evoundo
from evoundo.model.content import Content
from evoundo.model.policy import parse_policy
from evoundo.model.secrets import Secrets
from evoundo.resources.files import oracle
from evoundo.resources.files.formats.syntax import reader_of, syntax_error
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.formats.yaml import events
from evoundo.resources.files.merge.file import differences
from evoundo.resources.files.merge.steps import find
from evoundo.resources.files.oracle.drift import splices

FRAMES = {
    "a.toml": "first = {}\n%s\nlast = {}\n",
    "a.yaml": "first: {}\n%s\nlast: {}\n",
    "a.json5": "{{\n  first: {},\n  %s,\n  last: {}\n}}\n",
    "a.md": "---\nfirst: {}\n%s\nlast: {}\n---\n# Title\n",
}
# A path, some lines for its frame, a place in them, and the string that stands there.
LOADED = [
    ("a.toml", 'k = {\n  a = "x", # why\n  b = 2,\n}', "/k/a", "x"),
    ("a.toml", 'k = { a = "x", }', "/k/a", "x"),
    ("a.toml", '"\\x6b" = "\\e[0m\\xe9"', "/k", "\x1b[0mé"),
    ("a.toml", 'k = [07:32, 1979-05-27 07:32Z, "x"]', "/k/2", "x"),
    ("a.yaml", "k: x\n\t", "/k", "x"),
    ("a.yaml", "k:\n  -\tx y", "/k/0", "x y"),
    ("a.yaml", "k: |-\n  \tindented\n  code", "/k", "\tindented\ncode"),
    ("a.yaml", "k: >\n  \ta\n  b\n  c\n\n  d", "/k", "\ta\nb c\nd\n"),
    ("a.yaml", 'k: "\\ud83d\\ude00 a\n  b\\\n  c"', "/k", "😀 a bc"),
    ("a.yaml", "k: [::1, :x]", "/k/0", "::1"),
    ("a.yaml", 'k: {"a"\n  : x}', "/k/a", "x"),
    ("a.yaml", "j: &a.é 1\nl: *a.é\nk: x", "/k", "x"),
    ("a.yaml", "k: 'a\x7fb\x80'", "/k", "a\x7fb\x80"),
    ("a.json5", "\\u006bey: 'x'", "/key", "x"),
    ("a.json5", "ключ$: 'x'", "/ключ$", "x"),
    ("a.json5", "नाम: 'x'", "/नाम", "x"),
    ("a.json5", "a\u200cb /* why */ : 'x'", "/a\u200cb", "x"),
    *(
        ("a.md", f"k: {value}", "/k", value)
        for value in [
            "[branch] [target]",
            "Use when: asked",
            "Ends so:",
            "*.ts",
            "**/*.{ts,tsx}, src/**",
            "@team, `code`",
            "[next,@scope/name]",
            '"Quoted" and more',
            "<a: b> # all of it",
            "> 5",
        ]
    ),
    ("a.md", "j: [a] [b]\nk:\n  short: For AWS: ECS\n  text: |\n    a: b: c", "/k/short", "For AWS: ECS"),
    ("a.md", 'j: a: b\nk:\n  {\n    "a": ["x"],\n    b: 2,\n  }', "/k/a/0", "x"),
]
BROKEN = [
    ("a.toml", "k = { a = 1,, }"),
    ("a.yaml", "k:\n\ta: 1"),
    ("a.yaml", "k: a: b"),
    ("a.yaml", "k: [a] [b]"),
    ("a.yaml", "k: |\n\ta"),
    ("a.yaml", 'k: "\\q"'),
    ("a.json5", "1a: 1"),
    *(("a.md", text) for text in ["k: [a", "k: {a: b", 'k: "a', "k: 'it's'", "no key", "k: a\n  b: c", "- a"]),
]


def framed(path, lines, first=1, last=1):
    return (FRAMES[path].format(first, last) % lines).encode()


def undo(path, *texts):
    return evoundo.recover(*({path: text if isinstance(text, bytes) else text.encode()} for text in texts))[path]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize(("path", "lines", "place", "value"), LOADED)
def test_it_is_read_by_key_and_merged(path, lines, place, value, newline):
    before, after, now, expected = (
        framed(path, lines, *numbers).replace(b"\n", newline) for numbers in [(1, 1), (2, 1), (2, 3), (1, 3)]
    )
    assert syntax_error(path, before) is None and oracle.is_valid(path, Content(before))
    assert find(reader_of(path).read(before.decode()), place)[-1].string == value
    outline = format_of(path).oracle.dialect.read(before.decode())
    assert [outline.children[0].key, outline.children[-1].key] == ["first", "last"]
    assert [effect.address for effect in differences(path, before, after)] == [f"{path}#/first"]
    assert undo(path, before, after, now) == expected


@pytest.mark.parametrize(("path", "lines"), BROKEN)
def test_what_no_agent_would_load_as_it_was_meant_is_refused(path, lines):
    assert syntax_error(path, framed(path, lines))
    assert not oracle.is_valid(path, Content(framed(path, lines)))


def test_an_error_in_front_matter_names_its_line_in_the_file():
    assert (
        syntax_error("a.md", b'---\na: b: c\nd: "e\n---\n') == "line 3: in the front matter, this quote is never closed"
    )


def test_the_parser_of_yaml_1_2_agrees_with_libyaml_where_both_read():
    text = "%TAG !e! tag:e:\n--- !e!m\na: &x\n- b: 'c''d\n\n  e'\n  ? [f: g, {h}]\n  : |+\n    i\n"
    text += "\nj: >2-\n    k\n  l\n  m\nn: *x\n...\n--- o\n p"

    def said(event):
        return type(event), *(getattr(event, field, None) or None for field in ("anchor", "tag", "value", "style"))

    assert list(map(said, events.parse(text))) == list(map(said, yaml.parse(text, yaml.CSafeLoader)))


def test_a_value_keeps_its_spelling_where_the_versions_of_yaml_disagree():
    before, after, now = "a:\n  b: [no, 1e3, 0o17, 12:30]\n  c: 1\n", "a:\n  c: 1\n", "a: {c: 2}\n"
    assert undo("a.yaml", before, after, now) == b"a: {b: [no, 1e3, 0o17, 12:30], c: 2}\n"


def test_drift_never_takes_a_pair_from_behind_its_question_mark():
    text = "{? a: 1, b: 2}\n"
    root = format_of("a.yaml").oracle.dialect.read(text)
    assert [splices.removed(text, root, child) for child in root.children] == [None, "{? a: 1}\n"]


def test_the_policy_may_be_toml_1_1():
    assert parse_policy("verify = {\n  states = 7,\n}\n").verify.states == 7


@pytest.mark.parametrize("path", ["setup.cfg", "Config.YAML"])
def test_a_secret_is_masked_in_every_file_that_is_read_as_settings(path):
    assert "sesame" not in Secrets().mask_at(path, "password: open sesame")


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.json5", "{\n  a: 1 // %s\n  , b: %d\n}\n"),
        ("a.json5", "[1 /* %s */, %d]\n"),
        ("a.json5", "{a: 1\n// %s\n, b: %d}\n"),
        ("a.json5", "{a: 1 // one\n, // %s\nb: %d // last\n,}\n"),
        ("a.json5", "{a /* %s */: %d}\n"),
        ("a.yaml", "a: [1 # %s\n  , %d]\n"),
        ("a.toml", "a = [1 # %s\n  , %d]\n"),
    ],
)
def test_a_comment_is_taken_back_wherever_it_stands(path, template):
    before, after, now = template % ("old", 2), template % ("new", 2), template % ("new", 3)
    assert undo(path, before, after, now).decode() == template % ("old", 3)
    with pytest.raises(evoundo.Conflict):
        undo(path, before, after, template % ("third", 2))


def test_an_entry_returns_to_a_map_with_leading_commas():
    texts = "{ a: 1 // x\n, b: 2\n}\n", "{ b: 2\n}\n", "{ b: 2\n, c: 3\n}\n"
    assert undo("a.json5", *texts) == b"{ a: 1 // x\n, b: 2\n, c: 3\n}\n"


@pytest.mark.parametrize(
    ("path", "texts"),
    [
        ("a.json5", ["{a: /* x */ 1}", "{a: /* y */ 1}", '{"a": /* y */ 2}']),
        ("a.json5", ["{}", "{a: 1}", "{a: /* later */ 1}"]),
        ("a.json5", ["{a: 1}", "{a: [1]}", "{a: [1 /* later */]}"]),
        ("a.yaml", ["a: # x\n  1\n", "a: # y\n  1\n", "a: # y\n  2\n"]),
        ("a.yaml", ["a: |\n  t\n", "a: | # y\n  t\n", "a: | # y\n  u\n"]),
        ("a.yaml", ["a: 1\n", "a: 2\n", "a: # later\n  2\n"]),
    ],
)
def test_an_edit_of_a_comment_inside_an_entry_is_never_dropped_silently(path, texts):
    with pytest.raises(evoundo.Conflict):
        undo(path, *texts)
