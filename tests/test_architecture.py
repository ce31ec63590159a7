"""The pages about the code name real code, and the rules that no import contract can hold are held here."""

import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "evoundo"
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text() for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize("page", ["architecture.md", "extending.md"])
def test_each_file_and_function_that_a_page_names_exists(page):
    named = re.findall(r"`(\w+/[\w/]+\.py)(?::(\w+))?`", (ROOT / "docs/internals" / page).read_text())
    assert len(named) > 10
    for path, name in named:
        source = (ROOT / path).read_text() if path.startswith("tests/") else SOURCES[path]
        assert re.search(rf"(def|class) {name}\b" if name else ".", source), f"{path}:{name}"


def test_no_class_name_means_two_things():
    names = Counter(name for source in SOURCES.values() for name in re.findall(r"(?m)^class (\w+)", source))
    assert len(names) > 200 and [name for name, count in names.items() if count > 1] == []


def test_hypothesis_is_used_through_its_public_interface():
    modules = {
        module for source in SOURCES.values() for module in re.findall(r"(?:from|import) (hypothesis\S*)", source)
    }
    assert modules == {"hypothesis", "hypothesis.errors"}
