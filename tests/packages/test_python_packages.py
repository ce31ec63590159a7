"""Virtual environments that the real uv and pip have filled."""

import os
import sys

import pytest
from installing import Project, needs, quoted, summaries

pytestmark = needs("uv")

PYPROJECT = '[project]\nname = "agent"\nversion = "0"\nrequires-python = ">=3.11"\n\n[tool.uv]\nno-index = true\n'
PACKAGED = PYPROJECT + '\n[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
PIP, UV_PIP = ".venv/bin/python -m pip install -q", "uv pip install -q --no-index"
IS_CONTENT = "uv lock --check && uv sync --check && uv pip check"
IGNORED = '[harness]\nignore = [".venv/"]\n'


@pytest.fixture(autouse=True)
def the_projects_own_environment(monkeypatch, installers):
    monkeypatch.delenv("UV_PYTHON")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(os.path.realpath(sys.executable))}")


VENV = f"uv venv -q --python {quoted(os.path.realpath(sys.executable))}"


def project(harness, start=f"{VENV} && uv sync"):
    return Project(harness, {"pyproject.toml": PYPROJECT}, start)


def installed(p):
    return sorted(path.name.removesuffix(".dist-info") for path in p.harness.root.glob(".venv/lib/*/*/*.dist-info"))


@pytest.mark.parametrize("add", ["uv add", "uv add --dev", "uv add --optional more"])
@pytest.mark.parametrize("start", ["true", f"{VENV} && uv sync"], ids=["new", "old"])
def test_the_first_package_goes_with_its_lines_and_a_later_one_stays(harness, start, add):
    p = project(harness, start)
    first = p.entry(f"{VENV} --allow-existing && {add} first")
    assert summaries(first) == ["first 1.0 installed", "shared 1.0 installed"]
    p.entry(f"{add} portable && .venv/bin/first")
    undone = p.guard.undo(first.id)
    assert installed(p) == ["portable-1.0"] and not p.has(".venv/bin/first")
    assert not [*harness.root.glob(".venv/lib/*/*/first")], "its __pycache__ would still import"
    assert '"first' not in harness.read("pyproject.toml") + harness.read("uv.lock")
    assert len(undone.warnings) == (2 if start == "true" else 0), undone.warnings
    lock = harness.read("uv.lock")
    p.run(
        "uv lock --check && uv sync --check --all-extras && uv pip check && .venv/bin/portable && rm uv.lock && uv lock"
    )
    assert harness.read("uv.lock") == lock


def test_a_removed_package_comes_back_beside_a_later_one(harness):
    p = project(harness, f"{VENV} && uv add first")
    removal, _ = p.entry("uv remove first"), p.entry("uv add second")
    assert summaries(removal) == ["first 1.0 removed", "shared 1.0 removed"]
    assert p.guard.undo(removal.id).warnings == ()
    assert p.run(f"{IS_CONTENT} && .venv/bin/first && .venv/bin/second") == "first 1.0\nsecond 1.0\n"


@pytest.mark.parametrize(
    ("later", "says", "stays"),
    [
        ("uv add sharer", ".venv#sharer (sharer 1.0) needs shared, which would be gone", ["shared-1.0", "sharer-1.0"]),
        ("uv add shared", "shared", ["shared-1.0"]),
        ("uv add --no-sync shared", "pyproject.toml needs shared>=1.0, which", ["shared-1.0"]),
        (
            "uv add greedy",
            ".venv#flexible (flexible 1.0) needs first,",
            ["first-1.0", "flexible-1.0", "greedy-1.0", "shared-1.0"],
        ),
        ("echo 'from shared import main' > tool.py", "tool.py imports shared 1.0, which would be gone", ["shared-1.0"]),
    ],
)
def test_what_later_work_needs_is_a_conflict_and_stays_with_keep_later(harness, later, says, stays):
    p = project(harness)
    first, later = p.entry("uv add first"), p.entry(later)
    conflict = p.conflict(first)
    assert says in str(conflict) and {one.by for one in conflict.conflicts} == {later.id}
    undone = p.guard.undo(first.id, keep_later=True)
    assert installed(p) == stays
    if p.has("tool.py"):
        assert "shared 1.0 stays in .venv, though no manifest lists it" in " ".join(undone.warnings)
    else:
        p.run(IS_CONTENT)


def test_what_later_work_can_do_without_is_no_conflict(harness):
    p = project(harness)
    first = p.entry("uv add first")
    harness.write({"tool.py": "try:\n    import first\nexcept ImportError:\n    first = None\n"})
    p.entry("uv add flexible")
    p.guard.undo(first.id)
    assert installed(p) == ["flexible-1.0"]


@pytest.mark.parametrize(("way", "stays"), [("cascade", ["lib-1.0"]), ("force", ["lib-1.0", "modern-1.0"])])
def test_a_later_package_needs_the_newer_version(harness, way, stays):
    p = project(harness, f"{VENV} && uv add lib==1.0")
    upgrade, later = p.entry("uv add lib==2.0"), p.entry("uv add modern")
    assert summaries(upgrade) == ["lib 1.0 to 2.0"]
    for shown in (harness.cli(*args).stdout for args in (["log"], ["show", upgrade.id], ["diff", upgrade.id])):
        assert "lib 1.0 to 2.0" in shown
    conflict = p.conflict(upgrade)
    assert (
        "needs lib>=2, which would go back to 1.0" in str(conflict) and f"--cascade to undo {later.id}" in conflict.hint
    )
    undone = p.guard.undo(upgrade.id, **{way: True})
    assert installed(p) == stays and "lib 2.0 to 1.0, a downgrade" in summaries(undone)
    assert [path.name for path in harness.root.glob(".venv/lib/*/*/lib/only_*")] == ["only_1.py"]
    assert bool(undone.conflicts) == (way == "force")


@pytest.mark.parametrize("answer", ["keep", "restore"])
def test_a_package_that_was_changed_again_is_one_question_and_its_lines_follow(harness, answer):
    p = project(harness)
    both, later = p.entry("uv add lib==1.0 second"), p.entry("uv add lib==2.0 shared")
    (one,) = p.conflict(both).conflicts
    assert (one.address, one.after, one.now, one.by) == (".venv#lib", "lib 1.0", "lib 2.0", later.id)
    p.guard.undo(both.id, **{answer: ".venv#lib"})
    assert installed(p) == ["lib-2.0"] * (answer == "keep") + ["shared-1.0"]
    p.run(IS_CONTENT)


def test_only_takes_one_package_with_its_lines_and_the_rest_can_follow(harness):
    p = project(harness)
    before, both = harness.tree(), p.entry("uv add first second")
    assert "needs shared" in str(p.conflict(both, only=".venv#shared"))
    p.guard.undo(both.id, only=".venv#second")
    assert installed(p) == ["first-1.0", "shared-1.0"]
    p.run(IS_CONTENT)
    p.guard.undo(both.id)
    assert harness.tree().keys() == before.keys() and harness.read("pyproject.toml") == PYPROJECT


def test_the_project_that_uv_installs_again_each_time_is_no_conflict(harness):
    p = Project(harness, {"pyproject.toml": PACKAGED, "src/agent/__init__.py": ""}, f"{VENV} && uv sync")
    first, _ = p.entry("uv add first"), p.entry("uv add second")
    assert p.guard.undo(first.id).warnings == ()
    assert installed(p) == ["agent-0", "second-1.0"]
    p.run("uv lock --check && uv pip check && .venv/bin/python -c 'import agent'")


def test_a_lock_file_keeps_what_a_later_package_needs_though_the_environment_is_ignored(harness):
    p = Project(harness, {"pyproject.toml": PYPROJECT}, f"{VENV} && uv sync", IGNORED)
    first, _ = p.entry("uv add first"), p.entry("uv add sharer")
    p.guard.undo(first.id)
    p.run("uv sync --locked")
    assert installed(p) == ["shared-1.0", "sharer-1.0"]


def test_packages_that_share_a_folder_and_a_requirements_file_come_apart(harness):
    p = Project(harness, {}, VENV)
    one = p.entry(f"{UV_PIP} one && uv pip freeze > requirements.txt")
    p.entry(f"{UV_PIP} two && uv pip freeze > requirements.txt")
    p.guard.undo(one.id)
    assert harness.read("requirements.txt") == "two==1.0\n"
    (site,) = harness.root.glob(".venv/lib/*/site-packages")
    assert [*os.listdir(site / "space"), (site / "one.pth").exists(), (site / "two.pth").exists()] == [
        "two.py",
        False,
        True,
    ]


def test_an_edit_inside_a_package_keeps_all_of_it(harness):
    p = Project(harness, {"requirements.txt": ""}, VENV)
    first = p.entry(f"{UV_PIP} first second && printf 'first\\nsecond\\n' >> requirements.txt")
    edit = p.entry("cd .venv/lib/*/site-packages && echo 'x = 1' > first/patch.py")
    assert summaries(edit) == ["first 1.0 edited in place"]
    p.guard.undo(first.id, keep_later=True)
    assert installed(p) == ["first-1.0", "shared-1.0"] and harness.read("requirements.txt") == "first\n"


def test_an_environment_that_was_only_made_is_needed_by_what_it_holds(harness):
    p = Project(harness, {})
    made, later = p.entry(VENV), p.entry(f"{UV_PIP} second")
    (one,) = p.conflict(made).conflicts
    assert (one.address, one.reason, one.by) == (".venv", "holds later work: second 1.0", later.id)
    p.guard.undo(made.id, cascade=True)
    assert harness.tree() == {}


def test_an_environment_with_another_interpreter_is_one_whole(harness):
    p = Project(harness, {}, VENV)
    first, later = p.entry(f"{UV_PIP} first"), p.entry("ln -sf /usr/bin/python9 .venv/bin/python")
    assert summaries(later) == [".venv as one whole, since its interpreter changed"]
    assert "is one whole, since its interpreter changed" in str(p.conflict(first))


@pytest.mark.long
@pytest.mark.parametrize("backend", ["namespaces", "copy"])
@pytest.mark.parametrize("install", [PIP, UV_PIP], ids=["pip", "uv"])
def test_an_install_is_proposed_and_runs_once(harness, monkeypatch, backend, install):
    policy = f'[verify]\nstates = 12\n[sandbox]\nbackend = "{backend}"\n'
    start = f"{quoted(os.path.realpath(sys.executable))} -m venv .venv" if install == PIP else VENV
    p = Project(harness, {"requirements.txt": "# pins\n"}, start, policy)
    first = p.accept(f"{install} first && echo first==1.0 >> requirements.txt")
    assert "after: later package" in first.states.kinds and "The command ran once" in " ".join(first.not_checked)
    monkeypatch.setenv("UV_CACHE_DIR", str(harness.outside / "not yet"))
    p.accept(f"{install} second && echo second==1.0 >> requirements.txt")
    assert p.run(".venv/bin/first") == "first 1.0\n" and not (harness.outside / "not yet").exists()
    assert p.guard.undo(first.id).warnings == ()
    assert p.run(".venv/bin/second") == "second 1.0\n" and harness.read("requirements.txt") == "# pins\nsecond==1.0\n"
    p.run(".venv/bin/python -m pip check" if install == PIP else "uv pip check")


@pytest.mark.parametrize(("later", "says"), [("modern", "needs lib (in a range"), ("--dev 'lib>=2'", "needs lib>=2,")])
def test_a_later_need_of_the_newer_version_is_a_conflict_though_the_environment_is_ignored(harness, later, says):
    p = Project(
        harness, {"pyproject.toml": PYPROJECT}, f"{VENV} && uv add lib==1.0", '[harness]\nignore = [".venv/"]\n'
    )
    upgrade, later = p.entry("uv add lib==2.0 second"), p.entry(f"uv add {later}")
    (one,) = p.conflict(upgrade).conflicts
    assert says in one.reason and one.by == later.id
    p.guard.undo(upgrade.id, keep_later=True)
    p.run("uv sync --locked && uv pip check")
    assert "lib-2.0" in installed(p) and "second-1.0" not in installed(p)
