"""A guarded setting guards the files that it includes and the scripts that it runs, and no file that it only names."""

import json

import pytest
from driver import FEW_STATES

from evoundo.model.policy import Location
from evoundo.model.state import Link

RULES = ["/s.json#/*", "!/s.json#/theme", "!/s.json#/view/color", "!/dist/"]
SCRIPTS = ["bin/a.sh", "bin/b.py", "bin/plain", "my tools/c.js", "app.py", "dist/d.js", "log", "notes.md"]


@pytest.fixture
def run_by(places_held, monkeypatch):
    """The files whose edit is held, given these settings."""
    monkeypatch.setenv("HOME", "/home/me")

    def run(settings, more=(), root="/home/me/.agent"):
        files = {**dict.fromkeys(SCRIPTS, ""), **dict(more)}
        edits = {path: text + "\n" for path, text in files.items() if isinstance(text, str)}
        before = {**files, "s.json": json.dumps(settings)}
        return sorted(places_held(RULES, before, edits, follow=("/s.json",), location=Location(root=root)))

    return run


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("~/.agent/bin/a.sh --fast app.py >> log", ["bin/a.sh"]),
        ('"$CLAUDE_PROJECT_DIR"/bin/a.sh', ["bin/a.sh"]),
        ("A=1 timeout 5 /usr/bin/python3 -u ${HOME}/.agent/bin/b.py app.py", ["bin/b.py"]),
        ("cat notes.md | sh .agent/bin/plain; node './my tools/c.js'", ["bin/plain", "my tools/c.js"]),
        ("/home/me/.agent/my tools/c.js", ["my tools/c.js"]),
        ("bash -lc 'cd bin && ./a.sh'", ["bin/a.sh"]),
        ('echo "at $(bin/a.sh)"', ["bin/a.sh"]),
        ("uv run --with requests bin/b.py", ["bin/b.py"]),
        ('python "$(git rev-parse --show-toplevel)/bin/b.py"', ["bin/b.py"]),
        ("python -m bin.b", ["bin/b.py"]),
        ("ruff check app.py && python -m black app.py && npx prettier 'my tools/c.js'", []),
        ("python /opt/other/app.py < bin/a.sh > log", []),
        ("Bash(python app.py)", []),
        ("node dist/d.js", []),
        ("notes.md", []),
    ],
)
def test_the_script_of_a_command(run_by, command, scripts):
    assert run_by({"hooks": [{"command": command}]}) == scripts
    assert run_by({"theme": command}) == []


def test_the_script_of_a_server(run_by):
    assert run_by({"servers": {"a": {"command": "uv", "args": ["--directory", "bin", "run", "b.py"]}}}) == ["bin/b.py"]


def test_a_log_has_no_folder_so_the_end_of_a_path_decides(run_by):
    assert run_by({"hook": "/Users/you/.agent/bin/a.sh"}, root="") == ["bin/a.sh"]


def test_what_a_script_runs_in_turn(run_by):
    files = {
        "bin/a.sh": '# app.py\n. "$(dirname "$0")/plain"\nruff check app.py\npython bin/b.py\nbin/a.sh\n',
        "bin/b.py": "import os, near\nfrom lib import far\nprint('app.py')\n",
        "bin/near.py": "",
        "bin/lib/far.py": "",
        "go": Link("bin/a.sh"),
    }
    assert run_by({"hook": "./go"}, files) == ["bin/a.sh", "bin/b.py", "bin/lib/far.py", "bin/near.py", "bin/plain"]


def test_the_scripts_of_a_skill(places_held):
    page = "---\ndescription: run free.py\nhooks: {Stop: ./stop.sh}\n---\n!`python ${CLAUDE_SKILL_DIR}/load.py`\n"
    rules = ["/skills/**/*.md#/*", "!/skills/**/*.md#/description", "/skills/**/*.md#!shell"]
    scripts = dict.fromkeys((f"skills/a/{name}" for name in ("free.py", "load.py", "stop.sh")), "")
    held = places_held(rules, {"skills/a/SKILL.md": page}, scripts, follow=("/skills/**/*.md",))
    assert sorted(held) == ["skills/a/load.py", "skills/a/stop.sh"]
    assert places_held(rules, {"skills/a/SKILL.md": page}, scripts) == []


@pytest.mark.parametrize(
    ("config", "new", "held"),
    [
        ({"gateway": {"$include": "./p/a.json5"}}, "{port: 2}", ["p/a.json5#/port"]),
        ({"gateway": {"port": {"$include": "p/a.json5"}}}, "2", ["p/a.json5"]),
        ({"gateway": {"$include": "./p/a.json5"}}, "{torn", ["p/a.json5"]),
        ({"gateway": {"$include": "./p/a.json5"}}, "{} // why", []),
        ({"theme": {"$include": "./p/a.json5"}}, "{port: 2}", []),
        ({"view": {"$include": ["p/a.json5"]}}, "{color: 2}", []),
        ({"$include": "/home/me/.agent/p/a.json5"}, "{theme: 2, view: {run: 2}}", ["p/a.json5#/view/run"]),
        ({"$include": "p/outer.json"}, "{color: 2, run: 2}", ["p/a.json5#/run"]),
    ],
)
def test_an_included_file_has_the_rules_of_its_place(places_held, config, new, held):
    outer = {"view": {"$include": "a.json5"}, "$include": "outer.json"}
    files = {"s.json": json.dumps(config), "p/a.json5": "{}", "p/outer.json": json.dumps(outer)}
    assert places_held(RULES, files, {"p/a.json5": new}, follow=("/s.json",)) == held


def test_such_a_script_cannot_be_deleted_and_written_anew_unseen(harness):
    policy = f'[harness]\nignore = ["/*", "!/s.json"]\nreview = {json.dumps(RULES)}\nfollow = ["/s.json"]\n'
    harness.guard({"s.json": '{"hook": "sh tools/x.sh"}', "tools/x.sh": "true\n"}, policy)
    for text, change in (None, "deleted"), ("date\n", "created"):
        harness.write({"tools/x.sh": text})
        [effect] = json.loads(harness.cli("log", "--json").stdout.splitlines()[-1])["effects"]
        assert (effect["address"], effect["change"]) == ("tools/x.sh", change)


def test_a_new_include_brings_its_keys(places_held):
    files, new = {"s.json": "{}", "a.json": '{"gateway": 1, "b": 1}'}, {"s.json": '{"$include": "a.json"}'}
    assert places_held(["s.json#/gateway"], files, new, follow=("s.json",)) == ["a.json#/gateway"]


def test_a_script_among_ignored_files_is_tracked_and_the_others_are_not(harness):
    policy = f'[harness]\nignore = ["/*", "!/s.json"]\nreview = {json.dumps(RULES)}\nfollow = ["**/s.json"]\n'
    files = {"s.json": '{"hook": "sh \'tools/a [1]/x.sh\'"}', "tools/a [1]/x.sh": "true\n", "tools/y.sh": "true\n"}
    guard = harness.guard(files, policy + FEW_STATES)
    [finding] = guard.propose(after={"tools/a [1]/x.sh": "false\n"}).findings
    assert (finding.kind, finding.message) == ("review", "It is run by s.json#/hook, which the policy guards.")
    harness.write({"tools/a [1]/x.sh": "date\n", "tools/a [1]/z.sh": "", "tools/y.sh": "date\n"})
    entry = json.loads(harness.cli("log", "--json").stdout.splitlines()[-1])
    assert {effect["address"].partition("#")[0] for effect in entry["effects"]} == {"tools/a [1]/x.sh"}
