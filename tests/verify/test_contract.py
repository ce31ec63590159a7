"""`touches`, `protect`, `review` and syntax hold however a change reaches an address."""

import json

import pytest

from evoundo.model.state import Link

FILES = {
    "mcp.json": '{"servers": {"fs": {"command": "a"}}, "n": 1}',
    "real/smoke.sh": "true\n",
    "checks": Link("real"),
    "hooks/start.sh": Link("../real/smoke.sh"),
    "conf/policy.toml": "\n",
    "evoundo.toml": Link("conf/policy.toml"),
    "skills/a/SKILL.md": "# A\n\nSome text.\n",
    "skills/a/a.json": json.dumps({f"key{n}": n for n in range(20)}, indent=1),
}


@pytest.fixture
def found(judge):
    def run(proposal, rules=""):
        verdict = judge(FILES, proposal, f"[verify]\nstates = 1\nreruns = 0\n[harness]\n{rules}").verdict
        return [(finding.kind, finding.address) for finding in verdict.findings]

    return run


@pytest.mark.parametrize(
    "rules, run, findings",
    [
        ("", "echo '# off' >> evoundo.toml", [("protected", "conf/policy.toml")]),
        ('protect = ["checks/"]', "rm checks/smoke.sh", [("protected", "real/smoke.sh")]),
        ('protect = ["checks/"]', "ln -sfn skills checks", [("protected", "checks")]),
        ('review = ["checks/smoke.sh"]', "ln -sfn skills checks", [("review", "checks")]),
        ('review = ["/hooks/*"]', "rm real/smoke.sh", [("review", "real/smoke.sh")]),
        ('review = ["/hooks/*.py"]', "rm real/smoke.sh", []),
        ('review = ["checks/smoke.sh"]', "touch real/other.sh", []),
    ],
)
def test_a_link_is_guarded_with_its_target(found, rules, run, findings):
    assert found({"run": run}, rules) == findings


@pytest.mark.parametrize(
    "servers, findings",
    [
        ({}, [("review", "mcp.json#/servers/fs/command")]),
        ({"fs": {"command": "a"}, "web": {"command": "b"}}, [("review", "mcp.json#/servers/web/command")]),
        ({"fs": {"command": "a"}, "web": {"url": "b"}}, []),
    ],
)
def test_a_glob_finds_a_key_inside_a_value_that_came_or_went(found, servers, findings):
    after = {"mcp.json": json.dumps({"servers": servers, "n": 2})}
    assert found({"after": after}, 'review = ["*.json#/servers/*/command"]') == findings


@pytest.mark.parametrize(
    "run, touches, undeclared",
    [
        ("mv skills/a skills/b", ["skills/a/**", "skills/b/**"], []),
        ("mv skills/a skills/b", ["skills/b/**", "skills/a/SKILL.md"], ["skills/a"]),
        ("mkdir node_modules; touch node_modules/a.js", ["node_modules/**"], []),
    ],
)
def test_a_folder_is_declared_by_what_it_holds(found, run, touches, undeclared):
    assert found({"run": run, "touches": touches}) == [("undeclared", place) for place in undeclared]


@pytest.mark.parametrize(
    "run, broken",
    [
        ("cd skills/a; mv a.json b.json; echo , >> b.json", ["skills/a/b.json"]),
        ("mv skills/a skills/b; echo , >> skills/b/a.json", ["skills/b/a.json"]),
        ("cd skills/a; mv SKILL.md SKILL.json", []),
    ],
)
def test_a_file_that_moves_must_still_parse(found, run, broken):
    assert found({"run": run}) == [("syntax", path) for path in broken]
