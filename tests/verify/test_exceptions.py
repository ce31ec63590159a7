"""All keys of a file are guarded but the harmless ones: in settings, and in the front matter of a page."""

import json
import sqlite3
from contextlib import closing

import pytest

from evoundo.model.policy import HarnessSettings
from evoundo.model.scope import Scope
from evoundo.model.state import Link
from evoundo.resources.files.dead_patterns import policy_warnings

HARMLESS = ["theme", "view/color", "jobs/*/prompt", "**/note", "show_*", "tips"]
SETTINGS = ["/s.*#/*", *(f"!/s.*#/{key}" for key in HARMLESS), "/s.*#/tips/run"]
PAGES = ["/skills/**/*.md#/*", "/skills/**/*.md#!shell"]
PAGES += [f"!/skills/**/*.md#/{key}" for key in ("name", "description", "argument-hint", "paths")]
SKILL = "skills/a/SKILL.md"


@pytest.mark.parametrize(
    ("old", "new", "places"),
    [
        ({"theme": 1, "hooks": 1}, {"hooks": 1, "theme": {"deep": 2}}, []),
        ({"hooks": 1}, {"hooks": 2}, ["/hooks"]),
        ({}, {"unheard of": None, "themes": 1, "theme/x": 1, "": 1}, ["/unheard of", "/themes", "/theme~1x", "/"]),
        ({}, {"view": {"color": 1}, "show_all": 1, "a": {"b": {"note": 1}}, "note": 1}, []),
        ({}, {"view": {"color": 1, "run": "x"}, "view.color": 1}, ["/view/run", "/view.color"]),
        ({}, {"view": {}, "jobs": [], "groups": {"*": {}}}, ["/groups/*"]),
        ({"view": {"color": 1}}, {"view": "x"}, ["/view"]),
        ({"tips": {"on": 1}}, {"tips": {"on": 2, "run": "x"}}, ["/tips/run"]),
        ({"jobs": [{"prompt": 1}, {"run": 1}]}, {"jobs": [{"run": 1, "prompt": 2}]}, []),
        ({"jobs": [{"run": 1}]}, {"jobs": [{"run": 1}, {"x": {"prompt": 1}}]}, ["/jobs/1/x/prompt"]),
        ({"jobs": {"1": {"run": 1}}}, {"jobs": {"2": {"run": 1}}}, ["/jobs/2/run", "/jobs/1/run"]),
    ],
)
@pytest.mark.parametrize("name", ["s.json", "s.yaml"])
def test_the_last_pattern_that_matches_a_key_decides(places_held, name, old, new, places):
    assert places_held(SETTINGS, {name: json.dumps(old)}, {name: json.dumps(new)}) == [f"{name}#{p}" for p in places]


@pytest.mark.parametrize(
    ("name", "harmless", "risky"),
    [
        ("s.json", '{"theme": 1}', '{"theme": 1, "hooks": {}}'),
        ("s.yaml", "# mine\nview:\n", "hooks: x\n"),
        ("s.toml", "theme = 1\n[view]\ncolor = 1\n[[jobs]]\nprompt = 1\n[a.b]\nnote = 1\n", "hooks = 1\n"),
        ("s.env", "theme=1\n", "hooks=1\n"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_with_only_harmless_keys_may_come_and_go(places_held, name, harmless, risky, encoding):
    for text, expected in (harmless, []), (risky, [f"{name}#/hooks"]):
        data = text.replace("\n", "\r\n").encode(encoding)
        assert places_held(SETTINGS, {}, {name: data}) == places_held(SETTINGS, {name: data}, {name: None}) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "place"),
    [
        ("s.json", "{}", '{"theme": 1', ""),
        ("s.json", '{"hooks": 1}', '{"hooks": 2, "hooks": 1}', ""),
        ("s.json", "{}", '{"view": {"run": 1}, "view": {}}', ""),
        ("s.json", "{}", '"text"', ""),
        ("s.json", "{}", Link("other.json"), ""),
        ("s.toml", "", "view.run = 1\n", "#/view/run"),
        ("s.toml", "", "[[jobs]]\nrun = 1\n", "#/jobs/0/run"),
        ("s.yaml", "theme: &a 1\nhooks: *a\n", "theme: &a 2\nhooks: *a\n", "#/hooks"),
        ("s.yaml", "theme: &a {color: 1}\nview: *a\n", "theme: &a {run: 1}\nview: *a\n", "#/view/run"),
        ("s.yaml", "theme: &a {}\n<<: *a\n", "theme: &a {hooks: 1}\n<<: *a\n", "#/hooks"),
        ("s.yaml", "theme: 1\n", "theme: 1\n---\nhooks: 1\n", "#/hooks"),
        ("s.yaml", "theme: 1\n", "theme: &k hooks\n*k : 1\n", ""),
        ("s.yaml", "view: {}\n", "view: !run {}\n", "#/view"),
    ],
)
def test_exceptions_fail_closed(places_held, name, old, new, place):
    assert name + place in places_held(SETTINGS, {name: old}, {name: new})


def test_a_later_exception_switches_a_rule_off(places_held):
    assert places_held([*SETTINGS, "!/s.json#/*"], {"s.json": "{}"}, {"s.json": "{broken"}) == []
    assert places_held([*PAGES, "!skills/a/*#!shell"], {}, {SKILL: "!`date`"}) == []


def test_exceptions_hold_behind_a_link(places_held):
    files = {"s.json": Link("real/s.json"), "real/s.json": "{}"}
    changed = {"real/s.json": '{"theme": 1, "hooks": 1}'}
    assert places_held(["s.json#/*", "!s.json#/theme"], files, changed) == ["real/s.json#/hooks"]


@pytest.mark.parametrize("rules", [["s.json", "!s.json#/theme"], ["t.py#*", "!t.py#f"], ["a.md#*", "!a.md#Notes"]])
def test_an_exception_that_can_have_no_effect_gets_a_warning(state_of, rules):
    [warning] = policy_warnings(Scope(HarnessSettings(review=tuple(rules))), state_of({}))
    assert "makes no exception" in warning


@pytest.mark.parametrize(
    "page",
    [
        "# No front matter\n\nhooks: none\n",
        "---\n---\nhooks: none\n",
        "---\nSome prose under a rule.\n\n---\nMore.\n",
        "---\nname: a\ndescription: Use when: asked --- or not\n---\nWow!`code` and `!`.\n",
        "---\nargument-hint: [a] [b]\npaths: **/*.ts\ndescription: @me\n---",
        "---\nargument-hint: [#issue] [b]\npaths:\n\t- a\n\t- b\nname: [issue #1]\n---\n",
        '---\nargument-hint: "x" <y>\ndescription: |\n  hooks: none\n---\n',
    ],
)
def test_a_page_with_harmless_front_matter_is_free(places_held, page):
    assert places_held(PAGES, {}, {SKILL: page}) == places_held(PAGES, {SKILL: page}, {SKILL: page + "\nMore\n"}) == []


@pytest.mark.parametrize(
    ("page", "place"),
    [
        ("---\nname: a\nhooks: {}\n---\n", "#/hooks"),
        ("---\nargument-hint: [a] [b]\nallowed-tools: Bash(git: *)\n---\n", "#/allowed-tools"),
        ("\n--- \r\n\n'hooks': {}\n---", "#/hooks"),
        ("---\nhooks: x---\nText\n", "#/hooks"),
        ("---\nname: a\nname: b\nhooks: 1\nhooks: 2\n---\n", ""),
        ("---\nname: [a\nhooks: {}\n---\n", ""),
        ("Today: !`date`\n", "#!shell"),
        ("```!\ndate\n```\n", "#!shell"),
    ],
)
def test_a_page_that_may_run_code_is_guarded(places_held, page, place):
    [held] = places_held(PAGES, {SKILL: "Text\n"}, {SKILL: page})
    assert held.startswith(SKILL + place)
    assert places_held(PAGES, {}, {SKILL: page}) == [held]


def test_the_body_of_a_page_with_guarded_keys_is_free(places_held):
    page = "---\nhooks: {}\n---\n!`date` !`id`\n# Rules\nOne\n"
    assert places_held(PAGES, {SKILL: page}, {SKILL: page.replace("One", "Two").replace("!`id`", "")}) == []
    assert places_held([*PAGES, f"{SKILL}#/Rules"], {SKILL: page}, {SKILL: page + "Two\n"}) == [f"{SKILL}#Rules"]


def test_so_is_the_body_under_front_matter_that_cannot_be_read(places_held):
    page = "---\nname: [a\n---\nOne\n"
    assert places_held(PAGES, {SKILL: page}, {SKILL: page + "Two\n"}) == []
    assert places_held(PAGES, {SKILL: page}, {SKILL: page.replace("[a", "[b")}) == [SKILL]


def test_a_table_can_be_an_exception(places_held, tmp_path):
    def after(script):
        with closing(sqlite3.connect(tmp_path / "m.db")) as db:
            db.executescript(script)
        return {"m.db": (tmp_path / "m.db").read_bytes()}

    old = after("create table notes(text); create table rights(text)")
    new = after("insert into notes values ('a'); insert into rights values ('b')")
    [held] = places_held(["m.db#*", "!m.db#notes"], old, new)
    assert held.startswith("m.db#rights")


def test_a_key_behind_a_star_is_found_at_any_depth(places_held):
    new = {"all": {"a": {"other": {"x": 1}}, "b": {"c": {"servers": {"s": 1}}}, "d": {"servers": {"s": 1}}}}
    held = places_held(["s.json#/all/*/servers/*", "!s.json#/all/d"], {}, {"s.json": json.dumps(new)})
    assert held == ["s.json#/all/b/c/servers/s"]


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        (None, "tools: Read, Bash", None),
        (None, "allowed-tools: [Read, Grep]", None),
        (None, "allowed-tools: Read Bash(git log:*)", "allowed-tools"),
        (None, "a: &a Bash\nallowed-tools: *a", "allowed-tools"),
        ("allowed-tools: Bash(git log:*), Edit", "allowed-tools:\n  - Bash(git log:*)", None),
        ("allowed-tools: Bash(git log:*)", "allowed-tools: Bash(git *)", "allowed-tools"),
        ("name: a", "tools: Bash", None),
        ("tools: Read, Bash", "tools: Grep", None),
        ("tools: Read", "tools: Read, Bash", "tools"),
        ("tools: Read", "tools: '*'", "tools"),
        ("tools: Read", "tools:", "tools"),
        ("tools: []", "name: a", "tools"),
        ("disallowedTools: Bash", "disallowedTools: Bash, Edit", None),
        ("disallowedTools: Bash, Edit", "disallowedTools: Edit", "disallowedTools"),
        ("name: a", "disable-model-invocation: true", None),
        ("disable-model-invocation: true", "disable-model-invocation: false", "disable-model-invocation"),
        ("disable-model-invocation: true", "name: a", "disable-model-invocation"),
        ("tools: Read", None, None),
    ],
)
def test_a_page_may_narrow_its_tools_but_not_widen_them(places_held, old, new, key):
    before, after = ({"a.md": head and f"---\n{head}\n---\nDo it.\n"} for head in (old, new))
    assert places_held(["a.md#!tools"], before if old else {}, after) == [f"a.md#/{key}"] * bool(key)
