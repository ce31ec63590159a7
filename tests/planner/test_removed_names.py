"""In a language that no format reads, a name that goes and is still used gives a warning."""

import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.resources.inodes import state_of

REST = "\nfirst()\nsecond()\nthird()\n"
# A definition, its name, a use, and lines that only look like one.
DEFINITIONS = {
    "a.sh": ("retry() {\n  true\n}", "retry", 'x="$(retry ls dir/*)"', 'echo retry "retry" # retry\n./retry.sh'),
    "a.bash": ("export LIMIT=3", "$LIMIT", 'head -n "${LIMIT}"', "echo LIMIT \"${LIMIT:-3}\" '$LIMIT'"),
    "tool": ("function retry {\n  true\n}", "retry", "if retry ls; then :; fi", "curl --retry 3"),
    "b.sh": ("web-search()\n{\n  true\n}", "web-search", "until A=1 web-search; do :; done", "web a; web-search-all"),
    "c.sh": ("function lib::log {\n  true\n}", "lib::log", "trap 'lib::log' EXIT", "lib a; echo $(date) lib::log"),
    "d.sh": ("LIMIT=3", "$LIMIT", "echo $((LIMIT + 1))", "echo $((1 + 1)) LIMIT"),
    "d.go": ('import (\n\t"os"\n\t"strings"\n)', "strings", "var e = strings.Trim(a)", 'var e = f("strings")'),
    "e.go": ("const (\n\tlimit = 3\n)", "limit", "var e = limit", "var e = a.limit"),
    "c.rs": ("use std::fs::{read, File};", "File", "fn f(x: File) {}", "fn f(x: Files) {}"),
    "d.rs": ("mod paths;", "paths", "fn f() { paths::home() }", "fn f() { a.paths }"),
    "a.go": ("func retry() error {\n\treturn nil\n}", "retry", "var e = retry()", '// retry\nvar e = x.retry("retry")'),
    "b.go": ("func (a *Agent) retry() {\n}", "retry", "var e = agent.retry()", "var e = retrying()"),
    "c.go": ('import "net/http"', "http", "var e = http.Get(url)", 'var e = get("http")'),
    "a.rs": ("pub const LIMIT: usize = 3;", "LIMIT", "fn f<'a>(x: &'a str) { g(a::LIMIT) }", "/* a\nLIMIT */"),
    "b.rs": ("use std::fs::File;", "File", "fn f(x: File) {}", "fn f(x: Files) {}"),
    "a.rb": ("def retry_all(x)\n  x\nend", "retry_all", 'puts "#{retry_all 1}"', "f(retry_all: 1) # retry_all"),
    "a.c": ("static int retry(int n)\n{\n  return n;\n}", "retry", "int x = retry(1);", "int x = s.retry;"),
    "A.java": ("  private List<Tool> retry(int n) {\n  }", "retry", "  int x = this.retry(1);", "  // retry(1)"),
    "a.lua": ("local function retry()\nend", "retry", "retry()", "-- retry()"),
}


def warnings(before, after, now):
    before, after, now = (state_of({p: text.encode() for p, text in side.items()}) for side in (before, after, now))
    change = Change(before, after)
    outcome = planner.revert(planner.plan(change), change, now)
    assert not outcome.conflicts
    return list(outcome.warnings)


def versions(path):
    top = "" if "." in path else "#!/usr/bin/env bash\n"
    return top + REST, top + DEFINITIONS[path][0] + "\n" + REST


@pytest.mark.parametrize("path", DEFINITIONS)
def test_a_later_use_is_a_warning_and_a_look_alike_is_none(path):
    _, name, use, look_alike = DEFINITIONS[path]
    lacking, having = versions(path)
    expected = f"{path} uses {name}, whose definition in {path} will be gone."
    assert warnings({path: lacking}, {path: having}, {path: f"{having}{use}\n"}) == [expected]
    assert not warnings({path: lacking}, {path: having}, {path: f"{having}{look_alike}\n"})


@pytest.mark.parametrize("path", DEFINITIONS)
def test_a_use_that_returns_after_its_definition_went_is_a_warning(path):
    _, name, use, _ = DEFINITIONS[path]
    lacking, having = versions(path)
    expected = f"{path} uses {name}, whose definition in {path} was removed since."
    assert warnings({path: f"{having}{use}\n"}, {path: having}, {path: lacking}) == [expected]


def test_another_file_counts_if_it_is_in_the_language_and_nothing_else_defines_the_name():
    before, after = ({"a.go": text} for text in versions("a.go"))
    later = after | {"b.go": "var e = retry()\n", "c.rb": "retry()\n", "notes.md": "retry()\n"}
    assert warnings(before, after, later) == ["b.go uses retry, whose definition in a.go will be gone."]
    assert not warnings(before, after, later | {"d.go": after["a.go"]})


@pytest.mark.parametrize(
    "path, local", [("a.go", "most, _ := g()"), ("a.rs", "let mut most = 5;"), ("a.rb", "most = 5")]
)
def test_a_local_counts_in_its_own_block_only(path, local):
    before = "func f() {\n  first()\n  second()\n}\n\nfunc g(most) {\n  third()\n}\n"
    after = before.replace("  first", f"  {local}\n  first")
    assert warnings({path: before}, {path: after}, {path: after.replace("second()", "second(most)")})
    assert not warnings({path: before}, {path: after}, {path: after.replace("third()", "third(most)")})
