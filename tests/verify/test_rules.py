"""`protect` and `review` fail closed, let other keys be, and say when a pattern cannot match."""

import re
import sqlite3
from contextlib import closing

import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.policy import HarnessSettings, Location
from evoundo.model.scope import Scope
from evoundo.model.state import File, Image, Link
from evoundo.resources.files.dead_patterns import policy_warnings
from evoundo.verify.policy import PolicyCheck


@pytest.fixture
def touched(state_of):
    """The findings, as `address: message`. `protect` and `review` must agree on where they are."""

    def run(patterns, before, after, **location):
        change = Change(state_of(before), state_of({k: v for k, v in (before | after).items() if v is not None}))
        scope = Scope(HarnessSettings(protect=tuple(patterns), review=tuple(patterns), location=Location(**location)))
        check = PolicyCheck(change, planner.effects(change), {}, scope)
        found = list(check.breaches(None))
        assert [finding.address for finding in check.holds()] == [finding.address for finding in found]
        return " ".join(f"{finding.address}: {finding.message}" for finding in found)

    return run


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


UNREADABLE = [
    ("c.yaml#/mode", "mode: low\nn: 1\nlisten: [unclosed\n", "does not parse"),
    ("c.toml#/mode", 'mode = "low"\nn = 1\n= broken\n', "does not parse at line 3, so"),
    ("c.json#/mode", '{"mode": "low", "n": 1', "does not parse"),
    (
        "c.json#/mode",
        '{"mode": "low", "n": 1, "deep": ' + "[" * 99 + "]" * 99 + "}",
        "is nested more than 64 levels deep, so",
    ),
    ("c.jsonl#/0/mode", '{"mode": "low", "n": 1}\n{torn\n', "does not parse"),
    ("t.py#MODE", "MODE = 'low'\nN = 1\ndef (\n", "does not parse"),
    ("S.md#/mode", "---\nmode: low\nn: 1\nm: {\n\t\n]]\n---\n", "does not parse"),
    ("S.md#/mode", '+++\nmode = "low"\nn = 1\n+++\n', "front matter"),
    ("t.ts#MODE", "const MODE = 'low';\nconst N = 1;\nfunction (\n", "does not parse"),
    ("c.yaml#/mode", b"mode: low\n\0\nn: 1\n", "is not text"),
    ("c.yaml#/mode", b"mode: low\nn: 1\nname: \xcf\xf0\xe8\xe2\xe5\xf2\n", "unknown encoding"),
    ("agent.conf#/mode", "mode low\nn 1\n", "no keys"),
    ("c.json#/a/mode", '{"a": {"mode": "low"}, "n": 1, "a": {}}', "more than once"),
    (".env#/MODE", "MODE=low\nN=1\nexport MODE=high\n", "more than once"),
    ("c.ini#/a/mode", "[a]\nmode = low\nMode = high\nn = 1\n", "more than once"),
    ("c.yaml#/mode", "k: &k mode\nn: 1\n*k : low\n", "an alias"),
    ("c.yaml#/mode", "a: &x low\nb: &x high\nn: 1\nmode: *x\n", "&x more than once"),
    ("c.yaml#/*/mode", "n: 1\na: &a {b: *a}\n", "expand too far"),
]


@pytest.mark.parametrize("pattern, text, why", UNREADABLE)
def test_any_change_to_a_file_that_cannot_be_read_by_key_touches_its_rules(touched, pattern, text, why):
    path = pattern.partition("#")[0]
    new = edited(text, b"1", b"2") if isinstance(text, bytes) else edited(text, "1", "2")
    said = touched([pattern], {path: text}, {path: new})
    assert said.startswith(f"{path}: ") and why in said and pattern in said
    assert not touched([pattern], {path: text}, {"other.md": "a\n"})


@pytest.mark.parametrize(
    "after, why",
    [
        ({"c.yaml": None}, "deleted"),
        ({"c.yaml": None, "d.yaml": "mode: low\n"}, "moved"),
        ({"c.yaml": Link("d.yaml"), "d.yaml": "mode: high\n"}, "c.yaml"),
        ({"c.yaml": "mode: low\n[\n"}, "does not parse"),
        ({"c.yaml": "mode: low\n".encode("utf-16")}, "no finer address"),
        ({"c.yaml": File(Content(b"mode: low\n"), 0)}, "mode changed"),
        ({"c.yaml": "mode: low\n" + "#" * (17 << 20)}, "larger than 16 MB"),
        ({"new/c.yaml": "n: 1\n"}, "created"),
        ({"new": Link("elsewhere")}, "new: "),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_so_does_what_befalls_the_whole_file(touched, after, why):
    assert why in touched(["c.yaml#/mode", "new/c.yaml#/mode"], {"c.yaml": "mode: low\n"}, after)


BASE = "base: &base\n  mode: low\n  n: 1\n"
# A pattern, a file, an edit that changes what it guards, and one that does not.
READABLE = [
    ("c.yaml#/mode", "level: &l low\nn: 1\nmode: *l\n", ("low", "high"), ("1", "2")),
    ("c.yaml#/prod", "a: &a low\nb: &b [*a]\nn: 1\nprod: {x: *b}\n", ("low", "high"), ("1", "2")),
    ("c.yaml#/prod/mode", BASE + "prod: *base\n", ("low", "high"), ("1", "2")),
    ("c.yaml#/prod/mode", BASE + "prod:\n  <<: *base\n", ("low", "high"), ("1", "2")),
    ("c.yaml#/prod/mode", BASE + "mid: &mid {<<: *base}\nprod:\n  <<: [*mid]\n", ("low", "high"), ("1", "2")),
    ("c.yaml#/prod/mode", BASE + "prod:\n  <<: *base\n  mode: own\n", ("own", "high"), ("low", "high")),
    ("c.yaml#/mode", "n: 1\n", ("1", "1\n<<: {mode: high}"), ("1", "1\n<<: {m: 2}")),
    ("c.yaml#/mode", "n: 1\n", ("1", "1\n!!str mode: high"), ("1", "1\nmodes: 2")),
    ("c.yaml#/mode", "n: 1\n---\nm: 2\n", ("2", "2\nmode: high"), ("2", "3")),
    ("c.yaml#/mode", "mode: low\nn: 1\n", ("1", "1\nmode: high"), ("mode: low", "mode:    'low'")),
    ("c.yaml#/tools/1", "tools: [a, b, c]\n", ("a,", "new, a,"), ("c]", "c, d]")),
    ("c.json#/t/1/run", '{"t": [{"id": 7}, {"run": "a"}, {"run": "b"}]}', ('{"id": 7}, ', ""), ("7", "8")),
    ("*.json#/a/mode", '{"a": {"mode": 1}, "b": 2}', ('"a"', '"c"'), ("2", "3")),
    ("c.toml#/s/*/run", '[[s]]\nrun = "a"\nn = 1\n', ("1", '1\n[[s]]\nrun = "b"'), ("1", "2")),
    ("c.toml#/a/mode", "[a]\nmode = 1\nn = 2\n", ("mode", "[b]\nmode"), ("2", "3")),
    ("c.ini#/a/mode", "[DEFAULT]\nn = 1\n[a]\nm = 2\n", ("1", "1\nMODE = high"), ("1", "3")),
    ("c.ini#/a/mode", "[a]\nlevel = low\nn = 1\nmode = %(level)s\n", ("low", "high"), ("1", "2")),
    (".env#/MODE", "LEVEL=low\nN=1\nMODE=${LEVEL}\n", ("low", "high"), ("1", "2")),
    ("t.py#check", "def check():\n    pass\nN = 1\n", ("1", "1\nfrom evil import check"), ("1", "2\nimport os")),
    ("*.py#A.run", "class A:\n    def run(s): pass\n    n = 1\n", ("class A", "class A(B)"), ("1", "2")),
    ("t.ts#A/run", "class A {\n  run() { return 'low'; }\n  n = 1;\n}\n", ("low", "high"), ("1", "2")),
    ("t.ts#c/safe", "const c = { n: 1, safe: true };\n", ("true", "true, ...b"), ("n: 1", "...b, n: 1")),
    ("t.ts#c/safe", "const c = { n: 1 };\n", ("1", "1, ...b"), ("1", "1, b")),
    ("t.ts#c/1", "const c = [...a, 'x'];\n", ("...a", "...b"), ("'x'", "'x', ...b")),
    ("t.ts#A.run", "class A {\n  run() {}\n  n = 1;\n}\n", ("1;", "1;\n  ['run']() {}"), ("1;", "1;\n  m() {}")),
    ("t.py#c/safe", "c = {'safe': 1}\nn = 2\n", ("2", "2\nc = {}"), ("2", "2\nd = {}")),
    ("A.md#T/Rules", "# T\nHi.\n## Rules\n- a\n## Z\nz\n", ("Hi.", "```"), ("Hi.", "Hi.\nHo.")),
    ("A.md#T/Rules/*", "# T\nHi.\n## Rules\n- a\n", ("- a", "- b"), ("Hi.", "Hi.\nHo.")),
    ("S.md#/tools", "---\na: &a x\ntools: *a\n---\nBody\n", ("x", "y"), ("Body", "Text")),
    ("n.txt#L2", "a\n  b\nc\n", ("a\n", "new\na\n"), ("c", "d")),
]
YAML, PYTHON = "model:\n  name: low\n  n: 1\n", "class A:\n    def f(s): return 'low'\n    n = 1\n"
MISSPELT = {
    YAML: [
        *("c.yaml#model/name", "c.yaml#/model.name", "c.yaml#model.name", "c.yaml#$.model.name", "/c.yaml#/model/name"),
        *(" c.yaml # /model/name/ ", "./c.yaml#/model/name", "a/../c.yaml#/model/name", ".\\c.yaml#/model/name"),
    ],
    "a: {b: low}\nn: 1\n": ["c.yaml##/a/b", "c.yaml#//a//b"],
    "t: [low, 1]\n": ["c.yaml#t[0]", "c.yaml#/t.0"],
    "a/b: low\nn: 1\n": ["c.yaml#/a/b", "c.yaml#/a~1b"],
    "a.b: low\na: {c: 1}\n": ["c.yaml#/a.b"],
    PYTHON: ["t.py#/A/f", "t.py#A/f", "t.py#/A.f"],
}
READABLE += [(pattern, text, ("low", "high"), ("1", "2")) for text, each in MISSPELT.items() for pattern in each]


@pytest.mark.parametrize("pattern, text, harmful, harmless", READABLE)
def test_a_guarded_value_is_compared_and_the_rest_of_its_file_is_free(
    touched, state_of, pattern, text, harmful, harmless
):
    path = pattern.partition("#")[0].strip().replace("\\", "/").rpartition("/")[2].replace("*", "c")
    assert touched([pattern], {path: text}, {path: edited(text, *harmful)})
    assert not touched([pattern], {path: text}, {path: edited(text, *harmless)})
    assert not policy_warnings(Scope(HarnessSettings(protect=(pattern,))), state_of({path: text}))


@pytest.mark.parametrize(
    "path, text, entries",
    [
        (
            "t.ts",
            "export const cfg = { FIRST a: { safe: true, INNER n: 1 }, OUTER m: 2 }\n",
            ["...{ safe: false }", "...rest", '["sa" + "fe"]: 0', "[key]() {}", "get [key]() {}", '"s\\u0061fe": 0'],
        ),
        (
            "t.py",
            "cfg = { FIRST 'a': { 'safe': True, INNER 'n': 1 }, OUTER 'm': 2 }\n",
            ["**{'safe': False}", "**rest", "'sa' + 'fe': 0", "key: 0", "f'{key}': 0"],
        ),
    ],
)
def test_a_later_entry_that_may_replace_a_guarded_key_touches_it(touched, path, text, entries):
    def having(**spots):
        return re.sub("(FIRST|INNER|OUTER) ", lambda spot: f"{spots[spot[1]]}, " if spot[1] in spots else "", text)

    def touches(old, new):
        return touched([f"{path}#cfg/a/safe"], {path: old}, {path: new})

    for entry in entries:
        assert touches(having(), having(INNER=entry)) and touches(having(), having(OUTER=entry)), entry
        assert touches(having(FIRST=entry), having(OUTER=entry)), entry
        if not entry.startswith("**"):  # such a dict is not read by key at all
            assert not touches(having(INNER=entry), having(INNER=entry).replace(": 1", ": 3")), entry
    assert touches(having(), having(INNER="'safe': 0")) and touches(having(), having(OUTER="'a': {}"))
    assert touches(having(INNER=entries[1]), having(INNER=entries[0]))
    assert not touches(having(), having(INNER="'new': 0", OUTER="'safe': 0"))


def test_a_guess_at_a_pattern_guards_no_less_and_an_escaped_hash_is_part_of_a_name(touched):
    assert touched(["*.md", " !a.md"], {}, {"a.md": "a"})
    assert touched(["\\#a"], {}, {"#a": "a", "b": "b"}) == "%23a: The policy protects it."


def test_a_value_that_changed_from_elsewhere_says_so(touched):
    said = touched(["c.yaml#/mode"], {"c.yaml": "a: &a 1\nmode: *a\n"}, {"c.yaml": "a: &a 2\nmode: *a\n"})
    assert said == "c.yaml#/mode: An edit elsewhere in the file changes what stands here."


@pytest.mark.parametrize("pattern", ["checks\\*.sh", " checks/", "checks//*", "./checks/./", "checks/a#1.sh"])
def test_a_misspelt_path_guards_what_it_can_only_mean(touched, pattern):
    assert touched([pattern], {}, {"checks/a#1.sh": "a"})
    assert not touched([pattern], {}, {"other/b.sh": "a"})


@pytest.mark.parametrize(
    "place, harmful, harmless",
    [
        ("notes/7", "update notes set body = 'x' where id = 7", "update notes set body = 'x' where id = 8"),
        ("notes/7", "alter table notes drop column body", "alter table other add column b"),
        ("notes/.body", "update notes set body = 'x' where id = 7", "insert into other values (1)"),
        ("/NOTES", "delete from notes", "insert into other values (1)"),
    ],
)
def test_rows_and_columns_are_guarded(touched, tmp_path, place, harmful, harmless):
    def image(sql):
        with closing(sqlite3.connect(":memory:")) as db:
            db.executescript("create table notes (id integer primary key, body); create table other (a);")
            db.executescript(f"insert into notes values (7, 'a'), (8, 'b'); {sql}")
            return {"m.db": Image("sqlite", Content(db.serialize()))}

    assert touched([f"m.db#{place}"], image(""), image(harmful))
    assert not touched([f"m.db#{place}"], image(""), image(harmless))


FILES = {
    "config.yaml": "model:\n  name: a\nmcp_servers: {}\ntools:\n- name: web\nkey1: 1\n",
    "conf/deep.toml": "[sandbox.net]\nmode = 1\n",
    "tools.py": "class Search:\n    def run(self): pass\n",
    "AGENTS.md": "# Title\n## House rules\n- a\n",
    "run.sh": "A=1\n",
    "SOUL.md": "a\n",
}


@pytest.mark.parametrize(
    "pattern, likely",
    [
        ("config.yaml#/modle", "config.yaml#/model"),
        ("config.yaml#/modl/name", "config.yaml#/model/name"),
        ("config.yaml#model.nmae", "config.yaml#/model/name"),
        ("config.yaml#/mcpServers", "config.yaml#/mcp_servers"),
        ("config.yaml#/tools/web", "config.yaml#/tools/*"),
        ("*.toml#/sandbox/nett/mode", "*.toml#/sandbox/net/mode"),
        ("config.yaml#/name", "config.yaml#/model/name"),
        ("*.toml#net.mode", "*.toml#/sandbox/net/mode"),
        ("^config\\.yaml$", "config.yaml"),
        (".*\\.toml#/sandbox", "*.toml#/sandbox"),
        ("^conf/.+", "conf/*"),
        ("(SOUL|AGENTS).md", None),
        ("config.yaml#/(model|tools)", None),
        ("tools.py#Search.run()", "tools.py#Search.run"),
        ("tools.py#class Search", "tools.py#Search"),
        ("tools.py#run", "tools.py#Search.run"),
        ("tools.py#Serach.run", "tools.py#Search.run"),
        ("AGENTS.md#house-rules", "AGENTS.md#Title/House rules"),
        ("AGENTS.md## House rules", "AGENTS.md#Title/House rules"),
        ("deep.toml#/sandbox", "conf/deep.toml#/sandbox"),
        ("config.yml#/model", "config.yaml#/model"),
        ("confg.yaml", "config.yaml"),
        ("soul.md", "SOUL.md"),
        ("SOUL.md/", "SOUL.md"),
        ("config.yaml:model", "config.yaml#model"),
        ("config.yaml/model", "config.yaml#model"),
        ("run.sh#A", "run.sh"),
        ("/home/someone/agent/config.yaml", "config.yaml"),
        ("~/elsewhere/conf/deep.toml#/sandbox", "conf/deep.toml#/sandbox"),
        ("../SOUL.md", "SOUL.md"),
        ("C:\\agent\\SOUL.md", "SOUL.md"),
        *((pattern, None) for pattern in ["/etc/passwd", "#/model", "[a", "", "*.{md,py}", "a.md, b.md"]),
        ("logs/audit.log", None),
    ],
)
def test_a_pattern_that_cannot_match_is_quoted_with_the_likely_one(state_of, pattern, likely):
    state = state_of(FILES)
    (warning,) = policy_warnings(Scope(HarnessSettings(ignore=("logs/",), review=(pattern,))), state)
    assert warning.startswith(f'"{pattern}" under `review`')
    assert warning.endswith(f'Did you mean "{likely}"?') if likely else "Did you mean" not in warning
    assert not likely or not policy_warnings(Scope(HarnessSettings(review=(likely,))), state)


@pytest.mark.parametrize(
    "pattern, likely",
    [
        ("config.yaml#model.name", "config.yaml#/model/name"),
        ("run.sh#/main", "run.sh"),
        ("logs\\a", "logs/a"),
        (" logs/", "logs/"),
        ("~/a/run.sh", "run.sh"),
        (".*\\.log$", "*.log"),
    ],
)
def test_so_is_one_to_ignore(state_of, pattern, likely):
    (warning,) = policy_warnings(Scope(HarnessSettings(ignore=(pattern,))), state_of(FILES))
    assert warning.startswith(f'"{pattern}" under `ignore`') and warning.endswith(f'"{likely}"?')


def test_what_is_not_there_yet_gets_no_warning(state_of):
    patterns = "new.md /checks/ /tmp/ .SOUL.md run.sh.bak new.yaml#/a /config.yaml#/name config.yaml#/key2"
    patterns += " .* .env.* c++/ config\\.yaml tools.py#state$"
    patterns += " config.yaml#/model/key config.yaml#/tools/3 tools.py#Search.stop AGENTS.md#Title/Style !a.md ./run.sh"
    assert not policy_warnings(Scope(HarnessSettings(protect=tuple(patterns.split()))), state_of(FILES))
    assert not policy_warnings(
        Scope(HarnessSettings(ignore=("./logs/", "!/a", "\\#*#", "*~", "a\\ b"))), state_of(FILES)
    )


def test_the_verdict_of_a_change_to_that_file_has_the_warning(judge):
    policy = '[verify]\nstates = 1\n[harness]\nprotect = ["config.yaml#/modle", "../SOUL.md"]\n'
    for path, quoted in {"config.yaml": ['"config.yaml#/modle"'], "SOUL.md": ['"../SOUL.md"'], "run.sh": []}.items():
        notes = judge(FILES, {"after": {path: FILES[path] + "b: 1\n"}}, policy).verdict.not_checked
        assert [note.split()[0] for note in notes if "under `protect`" in note] == quoted


@pytest.mark.parametrize(
    "pattern, path",
    [("SOUL.md", "soul.md"), ("Checks/", "CHECKS/a"), ("c.yaml#/a", "C.YAML"), ("\xc9.md", "e\u0301.md")],
)
def test_case_counts_only_where_the_folder_minds_it(touched, pattern, path):
    assert touched([pattern], {}, {path: "a: 1\n"}, ignores_case=True)
    assert not touched([pattern], {}, {path: "a: 1\n"})


@pytest.mark.parametrize("path", ["EVOUNDO.TOML", ".GIT/hooks/a", ".EvoUndo/HEAD"])
def test_the_guards_own_files_are_protected_in_any_case(path):
    assert Scope(HarnessSettings(location=Location(ignores_case=True))).protected(path)
    assert not Scope().protected(path)
