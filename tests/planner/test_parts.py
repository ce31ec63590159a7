import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.resources.inodes import state_of

TEXT = "Build the image.\nRun the tests.\n"
ROWS = {
    "two files": ({}, {"a.md": "a", "b.md": "b"}, ["a.md", "b.md"]),
    "two skills": (
        {},
        {"s/a/SKILL.md": "a", "s/a/run": "", "s/b/SKILL.md": "b"},
        ["s/a/SKILL.md s/a/run", "s/b/SKILL.md"],
    ),
    "a link in text": ({}, {"A.md": "See [it](d/x.md).", "d/x.md": "x", "z": ""}, ["A.md d/x.md", "z"]),
    "a reference removed": ({"A.md": "See x.md", "x.md": "x"}, {"A.md": ""}, ["A.md x.md"]),
    "an old reference": (
        {"A.md": "See x.md\n", "x.md": "1"},
        {"A.md": "See x.md\nHi\n", "x.md": "2"},
        ["A.md", "x.md"],
    ),
    "a skill in config": ({}, {"c.yaml": "skills:\n  - web\n", "s/web/SKILL.md": ""}, ["c.yaml s/web/SKILL.md"]),
    "a move": ({"a.md": TEXT}, {"z.md": TEXT, "m": "1"}, ["a.md z.md", "m"]),
    "an importer": ({}, {"a.py": "from p import (\n  t,\n)", "p/t.py": "", "x.py": "t = 1"}, ["a.py p/t.py", "x.py"]),
    "an importer in TypeScript": (
        {},
        {"a.ts": "import './p'\nimport b from './b.js'", "b.ts": "", "p/index.ts": "", "x.ts": "p"},
        ["a.ts b.ts p/index.ts", "x.ts"],
    ),
    "a module in config": ({}, {"c.yaml": "hook: tools:run", "tools.py": ""}, ["c.yaml tools.py"]),
    "a package and its lock": (
        {},
        {"package.json": "{}", "package-lock.json": "{}", "node_modules/a": "", "x": ""},
        ["node_modules/a package-lock.json package.json", "x"],
    ),
    "text that went to another file": (
        {"a.md": "# A\n" + TEXT, "b.md": "# B\n"},
        {"a.md": "# A\n", "b.md": "# B\n" + TEXT},
        ["a.md b.md"],
    ),
    "nothing": ({"a": "1"}, {"a": "1"}, []),
}


@pytest.mark.parametrize("row", ROWS)
def test_split(row):
    *sides, expected = ROWS[row]
    change = Change(*(state_of({path: text.encode() for path, text in side.items()}) for side in sides))
    files = {*sides[0], *sides[1]}
    assert sorted(" ".join(p for p in part.paths if p in files) for part in planner.split(change)) == expected
