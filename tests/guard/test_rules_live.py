"""`protect` and `review` on a live folder: every way in, a harness that moves, and the folder's own name and case."""

import json
import os
from contextlib import suppress

import pytest

import evoundo
from evoundo.guard.full import FullGuard
from evoundo.guard.harness import OpenHarness
from evoundo.guard.watch.follow import Watcher
from evoundo.integrations.hook.agents import CLAUDE_CODE
from evoundo.integrations.hook.answer import answer

pytestmark = pytest.mark.usefixtures("own_home")

LOW = "mode: low\nlisten: [unclosed\n"
HIGH = LOW.replace("low", "high")


def policy(**lists):
    keys = "".join(f"{key} = {json.dumps(patterns)}\n" for key, patterns in lists.items())
    return f"[verify]\nstates = 2\nreruns = 0\n[harness]\n{keys}"


def hook(harness, event, tool, **given):
    call = {"hook_event_name": event, "cwd": str(harness.root), "tool_name": tool, "tool_input": given}
    return (answer(CLAUDE_CODE, str(harness.root), json.dumps(call).encode()) or {}).get("hookSpecificOutput", {})


def write_decision(harness, path, content="a"):
    return hook(harness, "PreToolUse", "Write", file_path=path, content=content).get("permissionDecision")


def kinds(verdict):
    return [finding.kind for finding in verdict.findings]


def test_a_key_in_a_file_that_does_not_parse_is_protected_on_every_way_in(harness):
    guard = harness.guard({"c.yaml": LOW}, policy(protect=["c.yaml#/mode"]))
    full, command = FullGuard(harness.root), "sed -i s/low/high/ c.yaml"
    with suppress(evoundo.Refused), guard.transaction() as tx:
        (tx.path / "c.yaml").write_text(HIGH)
    for verdict in (guard.propose(after={"c.yaml": HIGH}), guard.propose(run=command), *full.wrap(command), tx.verdict):
        assert kinds(verdict) == ["protected"] and "does not parse" in verdict.findings[0].message
    assert write_decision(harness, "c.yaml", HIGH) == "deny"
    hook(harness, "PreToolUse", "Bash", command=command)
    harness.write({"c.yaml": HIGH})
    assert "took back" in hook(harness, "PostToolUse", "Bash", command=command)["additionalContext"]
    assert harness.read("c.yaml") == LOW

    harness.write({"c.yaml": HIGH})
    events = Watcher(OpenHarness(harness.root), settle=0).events()
    watched = next(filter(None, events))
    events.close()
    assert kinds(watched.verdict) == ["protected"]
    with pytest.raises(evoundo.EvoUndoError, match="Only a person"):
        full.undo_as_agent(watched.entry.id, cascade=False, keep_later=False, dry_run=False)

    record = {"id": "a", "before": {"c.yaml": LOW}, "after": {"c.yaml": HIGH}, "policy": harness.read("evoundo.toml")}
    (log := harness.outside / "log.jsonl").write_text(json.dumps(record))
    assert json.loads(harness.cli("audit", log, "--json").stdout)["findings"][0]["kind"] == "protected"


@pytest.mark.parametrize(
    "meanwhile",
    [
        "base: &b {level: 1}\nother: x\nprod: *b\n",
        "base: &b {level: 1}\nother: x\nprod: {level: 1}\nlisten: [unclosed\n",
    ],
    ids=["an alias", "a syntax error"],
)
@pytest.mark.parametrize("held", [False, True])
def test_a_change_that_touches_a_rule_only_on_the_moved_harness_does_not_land(harness, meanwhile, held):
    text = "base: &b {level: 1}\nother: x\nprod: {level: 1}\n"
    guard = harness.guard({"c.yaml": text}, policy(protect=["c.yaml#/prod/level"], review=["c.yaml#/base"] * held))
    with suppress(evoundo.Refused), guard.transaction() as tx:
        (tx.path / "c.yaml").write_text(text.replace("1", "9", 1))
        harness.write({"c.yaml": meanwhile})
    if held:
        with pytest.raises(evoundo.Conflict, match="the policy guards it"):
            guard.approve(tx.verdict.id)
    else:
        assert kinds(tx.verdict) == ["stale"]
    assert harness.read("c.yaml") == meanwhile


@pytest.mark.parametrize("start", ["{root}", "{link}", "~/an agent", "$HOME/an agent", "../an agent"])
def test_a_path_from_outside_into_the_harness_protects(harness, monkeypatch, start):
    monkeypatch.setenv("HOME", str(harness.root.parent))
    (link := harness.outside / "link").symlink_to(harness.root)
    start = start.format(root=harness.root, link=link)
    guard = harness.guard({"c.yaml": "a: 1\nb: 1\n"}, policy(protect=[f"{start}/c.yaml#/a", f"{start}/checks/"]))
    for after in ({"c.yaml": "a: 2\nb: 1\n"}, {"checks/a": ""}):
        assert kinds(guard.propose(after=after)) == ["protected"]
    assert guard.propose(after={"c.yaml": "a: 1\nb: 2\n", "more/checks/a": ""}).decision == "accepted"
    assert not FullGuard(harness.root).status().warnings


def test_a_pattern_that_names_a_folder_in_the_harness_is_not_taken_for_the_harness_itself(harness):
    inner = f"{harness.root}/main.txt"[1:]
    guard = harness.guard({inner: "a\n"}, f'[verify]\nstates = 1\n[harness]\nprotect = ["{harness.root}"]\n')
    assert [guard.propose(after={path: "b\n"}).decision for path in (inner, "notes.txt")] == ["rejected", "accepted"]


@pytest.mark.long
def test_a_dead_pattern_is_a_warning_that_stops_no_command(harness):
    guard = harness.guard({"c.yaml": "model: a\n"}, policy(protect=["c.yaml#/modle"]))
    warning = '"c.yaml#/modle" under `protect` in evoundo.toml matches nothing. Did you mean "c.yaml#/model"?'
    for command in (["init"], ["status"], ["doctor"], ["propose", "echo 'model: b' > c.yaml"]):
        done = harness.cli(*command)
        assert done.returncode == 0 and warning in done.stdout
    assert json.loads(harness.cli("doctor", "--json").stdout)["warnings"] == [warning]
    assert guard.undo(guard.log()[-1].id).outcome == "undone"


def test_the_hook_asks_about_an_ignored_file_that_is_under_review(harness):
    harness.guard({"src/a.py": "", "src/b.py": ""}, policy(ignore=["src/"], review=["src/a.py"]))
    for _ in range(2):  # the second look is trusted, so that the hook may answer without the guard
        hook(harness, "PreToolUse", "Bash", command="true")
    assert [write_decision(harness, path) for path in ("src/a.py", "src/b.py")] == ["ask", None]


@pytest.mark.parametrize("backend", ["auto", "copy"])
@pytest.mark.parametrize("path", ["auth.json", "logs/audit.log", "keys/a"])
def test_wrap_writes_no_guarded_file_live_though_it_is_ignored(harness, monkeypatch, backend, path):
    monkeypatch.setenv("EVOUNDO_BACKEND", backend)
    rules = policy(ignore=["auth.json", "logs/", "keys/"], protect=["auth.json", "logs/audit.log", "keys/"])
    harness.guard({path: "old\n", "logs/run.log": "a\n"}, rules)
    (verdict,) = FullGuard(harness.root).wrap(f"echo new > {path}; echo b >> logs/run.log")
    assert (kinds(verdict), harness.read(path), harness.read("logs/run.log")) == (["protected"], "old\n", "a\nb\n")


def test_a_log_in_a_guarded_folder_does_not_hold_a_wrapped_run(harness):
    harness.guard({"hooks/a.sh": ""}, policy(ignore=["*.log"], review=["/hooks/*"]))
    (verdict,) = FullGuard(harness.root).wrap("echo a > hooks/a.log")
    assert (verdict.decision, harness.read("hooks/a.log")) == ("accepted", "a\n")


@pytest.fixture
def ignoring_case(harness, monkeypatch):
    """Few machines can make a folder that ignores case, so the one call that tells is answered as it would be."""

    def lexists(path):
        folder, name = os.path.split(path)
        return os.path.isdir(folder) and name.lower() in map(str.lower, os.listdir(folder))

    files = {"SOUL.md": "Be kind.\n", "c.yaml": "a: 1\n", "skills/a.md": "a\n", "auth.json": "{}"}
    guard = harness.guard(files, policy(protect=["SOUL.md", "c.yaml#/a"], review=[".mcp.json"], ignore=["auth.json"]))
    monkeypatch.setattr(os.path, "lexists", lexists)
    return guard


def test_the_hook_knows_a_file_under_another_case(harness, ignoring_case):
    for path in ("soul.md", "../AN AGENT/soul.md", "EVOUNDO.TOML", ".EvoUndo/HEAD", ".GIT/config", "C.yaml"):
        assert write_decision(harness, path, "a: 2\n") == "deny", path
    assert write_decision(harness, ".MCP.json", "{}") == "ask"
    assert write_decision(harness, "C.yaml", "a: 1\nb: 2\n") is None
    assert hook(harness, "PreToolUse", "Bash", command="rm -r .EVOUNDO")["permissionDecision"] == "deny"


@pytest.mark.parametrize("paths", [["soul.md"], ["Skills/b.md"], ["AUTH.json"], ["x.md", "X.md"]])
def test_a_second_spelling_of_a_name_is_never_written(harness, ignoring_case, paths):
    before = harness.tree()
    verdict = ignoring_case.propose(after=dict.fromkeys(paths, "1"))
    assert verdict.decision == "rejected" and "ignores case" in verdict.findings[-1].message
    with pytest.raises(evoundo.Conflict, match="ignores case"):
        ignoring_case.approve(verdict.id, force=True)
    assert harness.tree() == before


def test_a_file_may_change_its_case(harness, ignoring_case):
    assert ignoring_case.propose(after={"skills/a.md": None, "skills/A.md": "a\n"}).decision == "accepted"


def test_an_undo_does_not_bring_back_a_name_that_another_spelling_has_taken(harness, ignoring_case):
    id = ignoring_case.propose(after={"skills/a.md": None}).id
    harness.write({"skills/A.md": "another\n"})
    with pytest.raises(evoundo.Conflict, match="ignores case"):
        ignoring_case.undo(id)
