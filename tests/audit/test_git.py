import json
import os
import subprocess

import pytest
from audit.logs import judged, kinds
from driver import run_evoundo

from evoundo.audit.readers.sources import git_source, read_records
from evoundo.audit.record import Context
from evoundo.model.errors import InputError
from evoundo.model.state import Link

ENVIRONMENT = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in {"NAME": "test", "EMAIL": "test@example.com", "DATE": "2024-01-01T00:00:00Z"}.items()
}


@pytest.fixture
def git(harness):
    def run(*args):
        done = subprocess.run(["git", *args], cwd=harness.root, env=os.environ | ENVIRONMENT, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    run("init", "-qb", "main")
    return run


@pytest.fixture
def commit(harness, git):
    def run(message, files=()):
        harness.write(dict(files))
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", message)
        return git("rev-parse", "HEAD")

    return run


def results(path, *patterns):
    found = [judged(record) for record in git_source(path, patterns).read()]
    return {result.verdict.message: result for result in found}


def effects(result):
    return [(effect.change, effect.address) for effect in result.verdict.effects]


def test_each_commit_is_judged_against_head_and_the_repository_is_left_alone(harness, git, commit):
    ids = [commit(f"set {a}{b}\n\nBody.", {"c.yaml": f"a: {a}\nb: {b}\n"}) for a, b in ("11", "21", "22", "32")]
    commit("nothing")
    git("gc", "-q")
    harness.write({"c.yaml": "not committed"})
    tree, found = harness.tree(), results(harness.root)
    assert [(r.verdict.id, r.verdict.recoverability) for r in found.values()] == [(id, "recoverable") for id in ids]
    later = {message: result.verdict.later for message, result in found.items()}
    assert later == {"set 11": "conflict", "set 21": "conflict", "set 22": "clean", "set 32": "clean"}
    assert effects(found["set 11"]) == [("created", "c.yaml")] and harness.tree() == tree
    assert [record.id for record in read_records(harness.root)] == ids


def test_a_merge_is_its_change_to_the_first_parent(harness, git, commit):
    commit("root", {"a": "1\n"})
    git("checkout", "-qb", "side")
    commit("side", {"b": "2\n"})
    git("checkout", "-q", "main")
    commit("main", {"c": "3\n"})
    git("merge", "-qm", "merge", "side")
    found = results(harness.root)
    assert effects(found["side"]) == effects(found["merge"]) == [("created", "b")]
    assert (len(found), next(iter(found)), list(found)[-1]) == (4, "root", "merge")


def test_renames_modes_links_and_odd_names(harness, commit):
    text, odd = "# Search\n\nLook things up.\nThen answer.\n", os.fsdecode(b"caf\xe9 #1")
    commit("root", {"old/skill.md": text, "run.sh": "true\n", "swap": "x\n"})
    commit("edit", {"old/skill.md": text + "Cite it.\n"})
    (harness.root / "old").rename(harness.root / "new")
    commit("rename")
    (harness.root / "run.sh").chmod(0o755)
    commit("mode")
    (harness.root / "link").symlink_to("../elsewhere")
    commit("link")
    commit("folder for file", {"swap": None, "swap/inner": b"\0\1", odd: "x"})
    found = results(harness.root)
    assert {result.verdict.recoverability for result in found.values()} == {"recoverable"}
    assert {change for change, _ in effects(found["rename"])} == {"moved"} and found["edit"].verdict.later == "clean"
    assert effects(found["mode"]) == [("modified", "run.sh")]
    last = list(read_records(harness.root))[-1]
    assert last.after["link"] == Link("../elsewhere") and last.after.read(odd) == b"x" and "old" not in last.after


def test_a_later_import_in_another_file_blocks_the_undo(harness, commit):
    commit("root", {"tools.py": "def a():\n    pass\n"})
    commit("add b", {"tools.py": "def a():\n    pass\n\n\ndef b():\n    pass\n"})
    commit("use b", {"agent.py": "from tools import b\n\nb()\n"})
    assert results(harness.root)["add b"].verdict.later == "conflict"


def test_a_change_to_a_submodule_is_unknown(harness, git, commit):
    first = commit("root", {"a": "1\n"})
    for message, target in (("add", first), ("bump", "1" * 40)):
        git("update-index", "--add", "--cacheinfo", f"160000,{target},vendor/lib")
        git("commit", "-qm", message)
    harness.write({"a": "2\n"})
    git("commit", "-qm", "beside it", "a")
    found = results(harness.root)
    assert [r.verdict.recoverability for r in found.values()] == ["recoverable", "unknown", "unknown", "recoverable"]
    assert [finding.address for finding in found["bump"].verdict.findings] == ["vendor/lib"]


def test_path_filters_choose_the_harness(harness, commit):
    commit("root", {"skills/a.md": "a\n", "src/main.c": "int x;\n", "src/c.yaml": "a: 1\n"})
    commit("code", {"src/main.c": "int y;\n"})
    commit("both", {"skills/a.md": "b\n", "src/main.c": "int z;\n"})
    commit("config", {"src/c.yaml": "a: 2\n"})
    found = results(harness.root, "skills/", "*.yaml")
    assert list(found) == ["root", "both", "config"] and "main.c" not in repr(found)
    assert list(results(harness.root / "skills")) == ["root", "both"]
    assert list(results(harness.root / "src", "c.yaml")) == ["root", "config"]
    with pytest.raises(InputError, match=r"No commit .* changes skils"):
        results(harness.root, "skils")


def test_the_edge_of_a_shallow_clone_has_no_pre_image(harness, git, commit):
    for number in range(3):
        commit(f"step {number}", {"a.json": f'{{"n": {number}}}'})
    git("clone", "-q", "--bare", "--depth=2", harness.root.as_uri(), str(harness.outside))
    edge, last = results(harness.outside).values()
    assert (edge.verdict.recoverability, kinds(edge)) == ("unknown", ["missing-evidence"])
    assert last.verdict.recoverability == "recoverable"


def test_a_damaged_object_costs_only_the_commits_that_need_it(harness, git, commit):
    commit("damaged", {"a.txt": "1\n"})
    blob = git("rev-parse", "HEAD:a.txt")
    commit("delete", {"a.txt": None})
    commit("whole", {"b.txt": "2\n"})
    (harness.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    harness.write({f".git/objects/{blob[:2]}/{blob[2:]}": b"x\x01 torn"})
    found = results(harness.root)
    assert "is damaged" in found["damaged"].verdict.findings[0].message
    assert found["whole"].verdict.recoverability == "recoverable"


def test_the_command_audits_a_packed_repository_quietly(harness, git, commit):
    commit("root", {"a.txt": "1\n"})
    git("gc", "-q")
    done = run_evoundo("audit", "--git", harness.root, "--states", 2, cwd=harness.outside)
    assert (done.returncode, done.stderr) == (0, "") and "1 recoverable" in done.stdout


def test_what_has_no_history_is_refused(harness, git):
    with pytest.raises(InputError, match="no commits"):
        git_source(harness.root)
    with pytest.raises(InputError, match="not a git repository"):
        git_source(harness.outside)


def test_later_follows_a_file_commit_by_commit_and_across_a_merge(harness, git, commit):
    text = "# Deploy\n\nTry {} times.\n\nBuild the image from a clean checkout.\n".format
    more = "".join(f"\nRemember what was said in meeting {number}.\n" for number in range(9))
    commit("first", {"s/a.md": text(3), "old.yaml": "level: 1\n"})
    git("switch", "-qc", "side")
    commit("five", {"s/a.md": text(5)})
    git("switch", "-q", "main")
    commit("level", {"old.yaml": "level: 2\n"})
    git("merge", "-q", "side", "-m", "merge")
    commit("move", {"s/a.md": None, "t/b.md": text(5), "old.yaml": None})
    commit("grow", {"t/b.md": text(5) + more})
    records = {record.message: record for record in git_source(harness.root, ()).read()}
    assert [judged(records[name]).verdict.later for name in ("five", "level")] == ["clean", "clean"]
    assert [one.address for one in judged(records["first"]).conflicts] == ["t/b.md"]


@pytest.mark.parametrize(("folder", "signs"), [
    ("", {"SOUL.md": "", "memories/MEMORY.md": ""}),
    ("backup/.hermes/", {}),
    ("a [b]/", {"evoundo.toml": "[harness]\nignore = ['logs/', 'jobs.json#/updated_at']"}),
], ids=["by its files", "by its name", "by its policy"])  # fmt: skip
def test_what_a_harness_ignores_is_no_effect_and_no_conflict(harness, commit, folder, signs):
    for stamp, (message, prompt) in enumerate([("root", "a"), ("edit", "b"), ("tick", "b")]):
        jobs = json.dumps({"updated_at": stamp, "prompt": prompt})
        files = signs | {"cron/jobs.json": jobs, "logs/agent.txt": f"{stamp}\n"}
        commit(message, {folder + path: text for path, text in files.items()})
    _, edit = map(judged, git_source(harness.root).read())
    assert (effects(edit), edit.verdict.later) == ([("modified", f"{folder}cron/jobs.json#/prompt")], "clean")
    assert "ignores" in edit.verdict.not_checked[-1] and edit.context == Context(
        "2024-01-01T00:00:00+00:00", "", "test"
    )
    assert len(git_source(harness.root, ["*agent.txt"]).read()) == 3


def test_a_projects_code_is_audited_unless_its_policy_says_otherwise(harness, commit):
    commit("root", {".claude/settings.json": "{}"})
    commit("log", {".claude/debug.log": "1"})
    commit("code", {"agent.py": "1"})
    assert [record.message for record in git_source(harness.root).read()] == ["root", "code"]
    harness.write({"evoundo.toml": "preset = 'claude-code-project'"})
    assert [record.message for record in git_source(harness.root).read()] == ["root"]
