"""The README and the guides are run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual import environment

from evoundo.model.policy import parse_policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
ID = re.compile(r"\b(?=[a-z]+\d)[a-z][a-z1-9]{7}\b")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", (ROOT / page).read_text())


def pattern_of(expected, ids):
    """`...` stands for any text. An id matches any id the first time, and that same one afterwards."""

    seen = dict(ids)

    def id_pattern(match):
        pattern = seen.get(match[0], f"(?P<{match[0]}>[a-z1-9]{{8}})")
        seen.setdefault(match[0], f"(?P={match[0]})")
        return pattern

    text = ID.sub(id_pattern, re.escape(expected))
    return text.replace(re.escape("...\n"), "(?:.*\n)?").replace(re.escape("..."), ".*?")


def set_up_langgraph(request, folder):
    """As the guide asks of its reader. Returns the PATH."""
    pytest.importorskip("langgraph.store.postgres")
    request.getfixturevalue("postgres")
    (folder / "agent.py").write_text(blocks("docs/guides/langgraph.md", "python")[0])
    return f"{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "console")], ids=lambda page: page.name)
def test_each_command_prints_what_the_page_shows(page, home_folder, request):
    more = {"PATH": set_up_langgraph(request, home_folder)} if page.name == "langgraph.md" else {}
    steps = re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")))

    folder, ids = home_folder, {}
    assert steps
    for command, expected in steps:
        # The tests already run in the environment that `uv run` gives.
        script = f"exec 3>&2 2>&1\n{ID.sub(lambda match: ids[match[0]], command.removeprefix('uv run '))}\npwd >&3"
        done = subprocess.run(
            ["sh", "-c", script], cwd=folder, env=environment(home_folder, **more), capture_output=True, text=True
        )
        match = re.fullmatch(pattern_of(expected, ids), done.stdout, re.DOTALL)
        assert match, f"$ {command}\n{done.stdout}"
        folder = done.stderr.strip()
        ids.update(match.groupdict())


def test_the_example_policies_parse():
    policies = [parse_policy(text) for page in PAGES for text in blocks(page, "toml")]
    assert any(policy.probes for policy in policies)


def test_the_python_examples_run(home_folder):
    subprocess.run(
        [sys.executable, "-c", "".join(blocks("docs/reference/python-api.md", "python"))], cwd=home_folder, check=True
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []
