import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest import mock

import pytest

from evoundo import Guard
from evoundo.guard.harness import OpenHarness
from evoundo.model.errors import InputError
from evoundo.model.policy import Probe
from evoundo.probes.catalogue import READY_MADE, command_for, run_in_process
from evoundo.probes.faults import new_faults

PATH = f"{Path(sys.executable).parent}:{os.defpath}"
SKILL = "---\nname: résumé\ndescription: >\n  Writes one.\n---\n\n# Résumé\n"
SAVED_AS = {
    "plain": str.encode,
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.encode("cp1252"),
}


def run(harness, use, *args, command=None):
    command = command or command_for(Probe(use=use, args=args, role=READY_MADE[use].role))
    done = subprocess.run(["sh", "-c", command], cwd=harness.root, env={"PATH": PATH}, capture_output=True, text=True)
    assert not done.stderr
    return done


def faults(harness, use, files, *args):
    harness.write(files)
    done = run(harness, use, *args)
    found = [line.removeprefix("fault: ") for line in done.stdout.splitlines() if line.startswith("fault: ")]
    assert (done.returncode, done.stdout.splitlines()[-1]) == (int(bool(found)), f"score: {-len(found)}")
    if READY_MADE[use].only_reads:
        (harness.root / "evoundo.toml").touch()
        Guard.init(harness.root)
        opened = OpenHarness(harness.root)
        with mock.patch.dict(os.environ, {"PATH": PATH}, clear=True):
            here = run_in_process(Probe(use=use, args=args), opened.look().state, opened.scope)
        assert (here.exit_code, here.output) == (done.returncode, done.stdout.rstrip())
    return found


def sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def test_a_probe_with_run_is_its_own_command():
    assert command_for(Probe(run="make test")) == "make test"


def test_an_unknown_name_lists_the_valid_ones():
    with pytest.raises(InputError, match=r"Did you mean 'skills'\? Valid: .*python-imports, references"):
        command_for(Probe(use="skils"))


def test_a_workload_named_as_a_check_is_refused():
    with pytest.raises(InputError, match='Write role = "workload"'):
        command_for(Probe(use="remember"))


@pytest.mark.parametrize("use", ["python-imports", "references", "skills", "sqlite"])
def test_a_mistyped_argument_is_a_fault_and_stays_text(harness, use):
    assert faults(harness, use, {}, "$(touch x)'") == ["$(touch x)': is named in args, but no file matches it"]
    assert harness.tree() == {}


@pytest.mark.parametrize("use", READY_MADE)
def test_what_is_only_wanted_if_present_may_be_missing(harness, use):
    harness.write({"a.txt": "a"})
    assert [run(harness, use, *args, "--if-present").returncode for args in ([], ["none/"])] == [0, 0]
    assert harness.read("a.txt") == "a"


@pytest.mark.parametrize("pattern", ["a", "./a/", "a/b[1]/c", "a/*/c", "**/c/", "?/b*", "."])
def test_each_way_to_name_a_folder_reaches_its_files(harness, pattern):
    (fault,) = faults(harness, "skills", {"a/b[1]/c/SKILL.md": "", "ab/a.md": ""}, pattern.replace("[", "[[]"))
    assert fault.startswith("a/b[1]/c/SKILL.md:1")


def test_a_probe_needs_neither_evoundo_nor_its_packages(harness):
    harness.write({"json.py": "raise SystemExit(9)", "a/SKILL.md": SKILL, "b/SKILL.md": "---\nname: b\n---\n"})
    bare = command_for(Probe(use="skills")).replace(sys.executable, "/absent/python").replace(" -B ", " -B -S ")
    lines = run(harness, "skills", command=bare).stdout.splitlines()
    assert lines[0].startswith("not checked: YAML")
    assert lines[-2:] == ["fault: b/SKILL.md#/description: is missing or empty", "score: -1"]


def test_an_old_fault_does_not_hide_a_new_one(harness):
    def output(files):
        harness.write(files)
        return run(harness, "references").stdout

    old = output({"a.md": "[x](gone.md)\n"})
    assert new_faults(old, output({"a.md": "# Title\n\n[x](gone.md)\n"})) == []
    swapped = output({"a.md": "[y](other.md)\n"})
    assert new_faults(old, swapped) == ["a.md:1: refers to 'other.md', which does not exist"]


def test_cut_output_is_compared_by_score():
    assert new_faults("fault: z\nscore: -900\n", "fault: y\nscore: -899\n") == []
    assert new_faults("fault: z\nscore: -900\n", "fault: z\nscore: -901\n") == ["901 faults, where there were 900"]


@pytest.mark.parametrize("saved", SAVED_AS)
def test_files_read_the_same_however_they_were_saved(harness, saved):
    files = {
        "a/SKILL.md": SKILL,
        "b/SKILL.md": "\n---\nname: é\n---\nSee [it](gone.md).\n",
        "mcp.json": '{"note": "é",\n"mcpServers": {"x": {"command": "./gone"}}}\n',
    }
    files = {path: SAVED_AS[saved](text) for path, text in files.items()}
    assert faults(harness, "skills", files) == ["b/SKILL.md#/description: is missing or empty"]
    assert faults(harness, "references", files) == [
        "mcp.json#/mcpServers/x: the command './gone' does not exist",
        "b/SKILL.md:5: refers to 'gone.md', which does not exist",
    ]


def test_skills_names_each_fault(harness):
    pages = {
        "# No front matter\n": ":1: has no front matter",
        "---\nname: a\n": ":1: the front matter is never closed",
        "---\nname: a\ndescription: 'it's'\n---\n": ":3: the front matter is not valid YAML",
        "---\n- a\n---\n": ":2: the front matter must be lines",
        "---\nname: [a]\ndescription: b\n---\n": "#/name: must be text",
        "---\nname: 2048\ndescription: ''\n---\n": "#/description: is missing",
    }
    files = {f"{number}/SKILL.md": page for number, page in enumerate(pages)}
    found = faults(harness, "skills", {**files, "README.md": "", "node_modules/x/SKILL.md": ""})
    for fault, path, expected in zip(found, files, pages.values(), strict=True):
        assert fault.startswith(path + expected)


def test_skills_takes_a_value_as_text_where_the_agents_do(harness):
    page = "---\nname: a\ndescription: Use when: asked\nargument-hint: [a] [b]\nglobs: *.ts\n---\n"
    assert faults(harness, "skills", {"a/SKILL.md": page, "b/SKILL.md": "---\nname: [b\n---\n"})[0].startswith("b/")


def test_python_imports_names_each_fault_once(harness):
    files = {
        "a.py": "import b\n",
        "b.py": "\nimport absent_package\n",
        "c.py": "import os\n_ = os._exit(0)\n",
        "d.py": "def f(:\n",
        "e.py": "print('a script')\nfrom pkg.f import gone\n",
        "g.py": "LIMIT = UNDEFINED + 1\n",
        "pkg/__init__.py": "",
        "pkg/f.py": "",
    }
    assert [fault.split(": ")[:2] for fault in faults(harness, "python-imports", files)] == [
        ["b.py:2", "ModuleNotFoundError"],
        ["c.py", "ends Python when imported"],
        ["d.py:1", "SyntaxError"],
        ["e.py:2", "ImportError"],
        ["g.py:1", "NameError"],
    ]


def test_python_imports_starts_no_script_and_accepts_every_usual_layout(harness):
    files = {
        "agent.py": "import sys, tools\nname = sys.argv[1]\nopen('ran', 'w').write(name)\n",
        "guarded.py": "if __name__ == '__main__':\n    raise OSError\n",
        "server.py": "while True:\n    pass\n",
        "tools.py": "\ufefftry:\r\n    import absent\r\nexcept ImportError:\r\n    absent = None\r\n",
        "latin.py": "# coding: latin-1\nNAME = 'é'\n".encode("latin-1"),
        "a_registry.py": "TOOLS = []\nTOOLS.append(1)\nREADY = True\n",
        "uses_registry.py": "from a_registry import READY\n",
        "pkg/__init__.py": "from .a import A\n",
        "pkg/__main__.py": "from . import A\nif __name__ == '__main__':\n    raise OSError\n",
        "pkg/a.py": "from dataclasses import dataclass\n@dataclass\nclass A:\n    x: 'int'\n",
        "one/run.py": "from shared import ONE\n",
        "one/shared.py": "ONE = 1\n",
        "two/run.py": "from shared import TWO\nfrom .shared import TWO\n",
        "two/shared.py": "TWO = 2\n",
        "pathed.py": "import sys\nsys.path.insert(0, 'one')\nimport shared\n",
        "inline.py": "# /// script\n# dependencies = ['absent']\n# ///\nimport absent\n",
        "test_agent.py": "import absent\n",
        "env/pyvenv.cfg": "",
        "env/broken.py": "(",
    }
    harness.write(files)
    before = harness.tree()
    assert faults(harness, "python-imports", {}) == [] and harness.tree() == before


def test_python_imports_leaves_a_script_for_a_newer_python_to_its_runner(harness):
    script = '# /// script\n# requires-python = ">=3.{}"\n# ///\nsyntax of the future\n'
    (fault,) = faults(harness, "python-imports", {"new.py": script.format(99), "old.py": script.format(9)})
    assert fault.startswith("old.py:4: SyntaxError") and "(for Python 3." in fault


def test_python_imports_uses_the_agents_own_environment(harness):
    harness.write({".venv/pyvenv.cfg": "", ".venv/lib/only_here.py": "", "a.py": "import only_here\n"})
    harness.write({".venv/bin/python": f'#!/bin/sh\nPYTHONPATH=.venv/lib exec {sys.executable} "$@"\n'})
    (harness.root / ".venv/bin/python").chmod(0o755)
    assert faults(harness, "python-imports", {}) == []


def test_references_names_each_fault(harness):
    hook = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/stop.sh --now'}]}]}}
    files = {
        "CLAUDE.md": "Follow @rules/style.md.\n",
        "config.toml": '[mcp_servers.a]\ncommand = "no-such-program"\n',
        "config.yaml": "mcp_servers:\n  b:\n    command: sh\n    args: [-u, servers/b.sh]\n",
        "settings.json": "// JSON5\n" + json.dumps(hook),
        "stop.sh": "",
        "skill/SKILL.md": "Run `python scripts/gone.py now`.\n",
        "skill/scripts/here.py": "",
    }
    assert faults(harness, "references", files) == [
        "CLAUDE.md:1: refers to 'rules/style.md', which does not exist",
        "config.toml#/mcp_servers/a: the command 'no-such-program' is not on PATH",
        "config.yaml#/mcp_servers/b: the script 'servers/b.sh' does not exist",
        "settings.json#/hooks/Stop/0/hooks/0: the command '$CLAUDE_PROJECT_DIR/stop.sh' is not executable",
        "skill/SKILL.md:1: refers to 'scripts/gone.py', which does not exist",
    ]


def test_references_leaves_alone_what_is_no_local_file(harness):
    servers = {
        "remote": {"url": "https://example.com/mcp"},
        "off": {"command": "no-such-program", "disabled": True},
        "plugin": {"command": "${CLAUDE_PLUGIN_ROOT}/run"},
        "package": {"command": "env", "args": ["-y", "chart.js"]},
        "moved": {"command": "sh", "args": ["b.sh"], "cwd": "docs"},
    }
    page = (
        "[a](https://example.com/a.md) [b](#part) [c](my%20page.md#part) [d](<my page.md> 'title') [e](url)\n"
        "`[f](f.md)` handlers[name](request.body) [g]({{root}}/g.md) [h](../../outside.md) `scripts/build.sh`\n"
        "````md\n```\n[i](i.md)\n```\n````\n<!-- [j](j.md) -->\n"
    )
    hooks = {"hooks": {"Stop": [{"command": "cd x && ./y"}]}, "job": {"command": "no-such-program"}}
    files = {"docs/SKILL.md": page, "docs/my page.md": "", "docs/b.sh": "", "hooks.json": json.dumps(hooks)}
    assert faults(harness, "references", {**files, ".mcp.json": json.dumps({"mcpServers": servers})}) == []


NOTES = """
CREATE TABLE notes (id INTEGER PRIMARY KEY, text TEXT NOT NULL UNIQUE);
CREATE TABLE tags (note INTEGER REFERENCES notes, tag TEXT);
CREATE VIRTUAL TABLE search USING fts5(text, content=notes, content_rowid=id);
CREATE VIEW tagged AS SELECT tag FROM tags;
INSERT INTO notes VALUES (1, 'tea'); INSERT INTO tags VALUES (1, 'drink');
INSERT INTO search(search) VALUES ('rebuild');
"""


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        ("PRAGMA journal_mode=WAL; CREATE VIEW own AS SELECT agents_function(text) FROM notes", []),
        ("UPDATE tags SET note = 7", ["a b?#tags: row 1 refers to a missing row of notes"]),
        ("DROP TABLE tags", ["a b?#tagged: no such table: main.tags"]),
        ("UPDATE notes SET text = 'milk'", ["a b?#search: the full-text index does not match its rows"]),
    ],
)
def test_sqlite_looks_inside(harness, damage, expected):
    sql(harness.root / "a b?", NOTES + damage)
    before = harness.tree()
    found = faults(harness, "sqlite", {})
    assert (found[-1:], harness.tree()) == (expected, before)


def test_sqlite_finds_a_torn_or_overwritten_file(harness):
    sql(harness.root / "torn.db", NOTES)
    torn = (harness.root / "torn.db").read_bytes()[:6000]
    files = {"torn.db": torn, "text.db": "oops", "empty.db": "", "Thumbs.db": b"\xd0\xcf\x11\xe0"}
    assert [fault.partition(": ")[0] for fault in faults(harness, "sqlite", files)] == ["text.db", "torn.db"]


def test_references_does_not_expand_aliases(harness):
    lines = ["a0: &a0 {command: gone}", *(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))]
    found = faults(harness, "references", {"c.yaml": "\n".join([*lines, "mcp_servers: {b: *a0}\n"])})
    assert found == ["c.yaml#/mcp_servers/b: the command 'gone' is not on PATH"]
