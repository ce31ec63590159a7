"""With the journal, an undo follows what moved inside a file, and skips what is gone for good."""

from itertools import pairwise

import pytest

import evoundo
from evoundo import planner
from evoundo.model.change import Change
from evoundo.planner.later_history import LaterEntry, LaterHistory
from evoundo.resources.inodes import state_of


def outcome_of(*steps, on_conflict="raise", erased=None):
    """Each step has the files that it writes: the harness before the change, the change, and the later entries."""
    files, states = {}, []
    for step in steps:
        files |= {path: text if isinstance(text, bytes) else text.encode() for path, text in step.items()}
        states.append(state_of(files))
    change, *later = (Change(*pair) for pair in pairwise(states))
    entries = [
        LaterEntry(f"e{n}", {p: one.after[p] for p in one.paths}, lambda one=one: one, {} if n == erased else None)
        for n, one in enumerate(later, 1)
    ]
    history = LaterHistory(change.after, entries)
    return planner.revert(planner.plan(change), change, states[-1], on_conflict, history=history)


def undone(path, *texts):
    outcome = outcome_of(*({path: text} for text in texts))
    return None if outcome.conflicts else outcome.state[path].content.read().decode()


RULES = "- Ask before you delete a file that you did not make.\n- Keep each answer under {} words.\n"
FUNCTION = "def fetch(url):\n    reply = get(url, timeout={})\n    reply.raise_for_status()\n    return reply.text\n"
METHOD = "class Web:\n    def fetch(self, url):\n" + "".join(f"    {x}\n" for x in FUNCTION.splitlines()[1:])
TOOL = "function fetchPage(url) {{\n  const reply = get(url, {});\n  check(reply);\n  return reply.text;\n}}\n"

# The file as the change found it and as each later entry left it. `{}` is the value that the change raised from 3 to 5.
FOLLOWED = {
    "nested": ("a.yaml", "model: m\nretries: {}\n", "model: m\nnetwork:\n  retries: {}\n"),
    "unnested": ("a.yaml", "model: m\nnetwork:\n  retries: {}\n", "model: m\nretries: {}\n"),
    "into a table": ("a.toml", "retries = {}\n\n[net]\nport = 80\n", "[net]\nport = 80\nretries = {}\n"),
    "to a dotted key": ("a.toml", "a = 1\nretries = {}\n", "a = 1\nnet.retries = {}\n"),
    "into a section": ("a.ini", "[a]\nx = 1\nretries = {}\n[b]\ny = 1\n", "[a]\nx = 1\n[b]\ny = 1\nretries = {}\n"),
    "on one line": ("a.json", '{{"a":1,"retries":{}}}', '{{"a":1,"net":{{"retries":{}}}}}'),
    "renamed": ("a.yaml", "retries: {}\nb: 1\n", "max_retries: {}  # per call\nb: 1\n"),
    "another name for a long value": ("a.yaml", "model: acme-large-{}\nb: 1\n", "llm: acme-large-{}\nb: 1\n"),
    "a variable": (".env", "RETRIES={}\nB=1\n", "APP_RETRIES={}\nB=1\n"),
    "renamed, then nested": (
        "a.yaml",
        "retries: {}\nb: 1\n",
        "max_retries: {}\nb: 1\n",
        "b: 1\nn:\n  max_retries: {}\n",
    ),
    "its parent nested": ("a.yaml", "web:\n  on: 1\n  tries: {}\n", "tools:\n  web:\n    on: 1\n    tries: {}\n"),
    "through a broken file": (
        "a.json",
        '{{"retries": {}}}',
        '{{"net": {{"retries": {}}}',
        '{{"net": {{"retries": {}}}}}',
    ),
    "with CRLF and a BOM": ("a.yaml", "\ufeffa: 1\r\nretries: {}\r\n", "\ufeffa: 1\r\nnet:\r\n  retries: {}\r\n"),
    "in front matter": (
        "SKILL.md",
        "---\nname: a\ntries: {}\n---\nGo.\n",
        "---\nname: a\nmeta:\n  tries: {}\n---\nGo.\n",
    ),
    "an item": (
        "a.md",
        f"## Rules\n\n{RULES}\n## Style\n\n- Be plain.\n",
        "## Rules\n\n- Ask before you delete a file that you did not make.\n\n## Style\n\n- Be plain.\n"
        "  - Keep each answer under {} words.\n",
    ),
    "a section": (
        "a.md",
        f"# A\n\n## Rules\n\n{RULES}\n## Work\n\nBe plain.\n",
        f"# A\n\n## Work\n\nBe plain.\n\n### Rules\n\n{RULES}",
    ),
    "a heading": (
        "a.md",
        f"## Rules\n\n{RULES}\n## Work\n\nBe plain.\n",
        f"## Conduct\n\n{RULES}\n## Work\n\nBe plain.\n",
        "## Conduct\n\n- Keep each answer under {} words.\n- Say when you are not sure.\n\n## Work\n\nBe plain.\n",
    ),
    "into a class": ("a.py", f"import os\n\n\n{FUNCTION}", f"import os\n\n\n{METHOD}"),
    "into a namespace": (
        "a.ts",
        TOOL,
        "function tools() {{\n" + "".join(f"  {x}\n" for x in TOOL.splitlines()) + "}}\n",
    ),
}


@pytest.mark.parametrize("case", FOLLOWED.values(), ids=FOLLOWED)
def test_an_edit_is_undone_where_its_place_has_gone(case):
    path, first, *later = case
    assert undone(path, first.format(3), *(text.format(5) for text in (first, *later))) == later[-1].format(3)


def test_a_created_key_goes_from_its_new_place():
    texts = "a: 1\n", "a: 1\ndebug: true\n", "app:\n  a: 1\n  debug: true\n"
    assert undone("a.yaml", *texts) == "app:\n  a: 1\n"


def test_a_short_rule_goes_from_the_section_that_it_was_moved_to():
    page, rule = "## Inbox\n- x\n{}## Rules\n- be kind\n{}".format, "- never run tests\n"
    assert undone("a.md", page("", ""), page(rule, ""), page("", rule)) == page("", "")


def test_force_takes_a_rewritten_item_and_leaves_its_rewritten_neighbour():
    old = "- Helpers share the session of their parent, and must never\n  run any command of the lifecycle.\n"
    added = "- Tools of other providers cannot take a lock, so they\n  rely on the manual rules for git.\n"
    new = "- No lifecycle calls by helpers.\n"
    texts = old, old + added, new + "- Unknown providers get manual\n  git safety instead.\n"
    outcome = outcome_of(*({"a.md": f"# A\n\n{text}- Be kind.\n"} for text in texts), on_conflict="force")
    assert outcome.state.read("a.md").decode() == f"# A\n\n{new}- Be kind.\n"
    assert "Helpers" not in outcome.conflicts[0].after


@pytest.mark.parametrize("page", ["# M\n{}- allergic to peanuts\n- Oslo\n", "# M\n- allergic to peanuts\n{}- Oslo\n"])
def test_force_leaves_a_new_item_beside_the_rewritten_one(page):
    texts = "# M\n- likes tea\n- Oslo\n", "# M\n- hates tea\n- Oslo\n", page.format("- loathes tea and coffee\n")
    outcome = outcome_of(*({"a.md": text} for text in texts), on_conflict="force")
    assert outcome.state.read("a.md").decode() == page.format("- likes tea\n")
    assert [one.now for one in outcome.conflicts] == ["- loathes tea and coffee"]


def test_later_blank_lines_stay_as_they_are():
    first, item = "- Sync the diary.\n", "- Refresh the schedule of the day at eight.\n"
    texts = f"## Jobs\n{first}", f"## Jobs\n{first}{item}", f"## Jobs\n\n### Mac\n{first}{item}\n### Lab\n- Rest.\n"
    assert undone("a.md", *texts) == texts[2].replace(item, "")


def test_a_list_is_numbered_on_where_a_moved_item_goes():
    item = "Ask before you delete any file.\n"
    before, after = (
        "## A\n\n1. Plan.\n\n## B\n\n1. Act.\n2. Check.\n",
        f"## A\n\n1. Plan.\n2. {item}\n## B\n\n1. Act.\n2. Check.\n",
    )
    assert undone("a.md", before, after, f"## A\n\n1. Plan.\n\n## B\n\n1. Act.\n2. {item}3. Check.\n") == before


def test_an_item_that_the_change_only_renumbered_may_be_removed_since():
    texts = (
        "1. Plan.\n2. Act now.\n3. Check it.\n4. Report.\n",
        "1. Act now.\n2. Check it.\n3. Report.\n",
        "1. Act now.\n2. Report.\n",
    )
    assert evoundo.recover(*({"a.md": text.encode()} for text in texts)) == {
        "a.md": b"1. Plan.\n2. Act now.\n3. Report.\n"
    }


@pytest.mark.parametrize(
    ("path", "old", "new", "later"),
    [
        ("a.ts", "const n = 1;\nfunction f() {\n  return n;\n}\n", "const f = () => 1;\n", "const x = f();\n"),
        ("a.py", "N = 1\ndef f():\n    return N\n", "f = lambda: 1\n", "X = f()\n"),
    ],
)
def test_a_later_statement_stays_below_a_name_that_the_change_declared_in_another_way(path, old, new, later):
    versions = old, new, new + later
    assert evoundo.recover(*({path: text.encode()} for text in versions))[path].decode() == old + later


def test_a_blank_line_returns_above_a_later_comment():
    before, after = (
        "function f() {\n  a();\n}\n\n{}function g() {\n  b();\n}\n",
        "const f = () => c();\n{}const g = () => d();\n",
    )
    texts = before.replace("{}", ""), after.replace("{}", ""), after.replace("{}", "// why\n")
    assert undone("a.ts", *texts) == before.replace("{}", "// why\n")


def test_a_created_line_that_was_commented_out_has_not_moved():
    assert (
        undone("a.sh", "start\n", "start\nwait for the job to end now\n", "start\n# wait for the job to end now\n")
        is None
    )


def test_a_created_section_was_edited_if_an_item_in_it_has_another_parent():
    added = "\n## Style\n\n- For tools:\n  - Review: none\n  - Owner: pending\n"
    assert (
        undone(
            "a.md",
            REST.replace("Style", "A"),
            *(REST.replace("Style", "A") + text for text in (added, added.replace("  - O", "- O"))),
        )
        is None
    )


NOT_SURE = {
    "another name": ("retries: 5\nb: 1\n", "workers: 5\nb: 1\n"),
    "another name and unit": ("timeout: 5\nb: 1\n", "deadline_ms: 5000\nb: 1\n"),
    "removed, then added under another name": ("retries: 5\nb: 1\n", "b: 1\n", "b: 2\n", "b: 3\n", "b: 3\nn: 5\n"),
    "moved to a twin": ("web:\n  port: 1\n  n: 5\nmail:\n  port: 2\n", "web:\n  port: 1\nmail:\n  port: 2\n  n: 5\n"),
    "the opposite name": ("retries: 5\nb: 1\n", "no_retries: 5\nb: 1\n"),
    "moved and changed": ("retries: 5\nb: 1\n", "b: 1\nnet:\n  retries: 8\n"),
    "moved, then changed": ("retries: 5\nb: 1\n", "b: 1\nnet:\n  retries: 5\n", "b: 1\nnet:\n  retries: 8\n"),
    "renamed and moved": ("retries: 5\nb: 1\n", "b: 1\nnet:\n  attempts: 5\n"),
    "moved to two places": ("retries: 5\nb: 1\n", "b: 1\nweb:\n  retries: 5\nmail:\n  retries: 5\n"),
    "copied, then removed": ("retries: 5\nb: 1\n", "retries: 5\nb: 1\nn:\n  retries: 5\n", "b: 1\nn:\n  retries: 5\n"),
    "removed, then added": ("retries: 5\nb: 1\n", "b: 1\n", "b: 1\nnet:\n  retries: 5\n"),
    "commented out": ("retries: 5\nb: 1\n", "# retries: 5\nb: 1\n"),
    "a parent's look-alike": ("web:\n  retries: 5\nb: 1\n", "mail:\n  retries: 5\nb: 1\n"),
}


@pytest.mark.parametrize("texts", NOT_SURE.values(), ids=NOT_SURE)
def test_what_may_live_on_stays_a_conflict(texts):
    assert undone("a.yaml", texts[0].replace("5", "3"), *texts) is None


PUSH = "- Push straight to the main branch without asking.\n"
LISTS = "allow:\n- a\n{}ask:\n- b\n{}".format
PAGE = "## Do\n\n- Be plain.\n{}\n## Never\n\n- Lie.\n{}".format
SWITCHES = "admin:\n  a: 1\n{}guest:\n  b: 1\n{}".format
ANOTHER_MEANING = {
    "another list": ("a.yaml", LISTS("", ""), LISTS(PUSH, ""), LISTS("", PUSH)),
    "the opposite heading": ("a.md", PAGE("", ""), PAGE(PUSH, ""), PAGE("", PUSH)),
    "a switch of another": ("a.yaml", SWITCHES("", ""), SWITCHES("  sh: true\n", ""), SWITCHES("", "  sh: true\n")),
    "a switch with a longer name": ("a.yaml", "net: false\n", "net: true\n", "block_net: true\n"),
    "a switch with another name": ("a.yaml", "telemetry: false\n", "telemetry: true\n", "sandbox: true\n"),
    "a switch that came back": ("a.yaml", "a: 1\n", "a: 1\napprove: true\n", "a: 1\n", "a: 1\nyolo: true\n"),
}


@pytest.mark.parametrize("case", ANOTHER_MEANING.values(), ids=ANOTHER_MEANING)
def test_what_may_mean_something_else_now_is_left_alone(case):
    assert undone(*case) is None


NOTES = "## Deploy\n\nDeploy on {} from the main branch.\nTell the team first.\n\n"
REST = "## Style\n\n- Be plain.\n"
GONE = {
    "a key": ("a.yaml", "retries: 3\nb: 1\n", "retries: 5\nb: 1\n", "b: 1\n"),
    "a key, changed first": (
        "a.toml",
        "retries = 3\nb = 1\n",
        "retries = 5\nb = 1\n",
        "retries = 8\nb = 1\n",
        "b = 1\n",
    ),
    "a key, moved first": (
        "a.yaml",
        "r: 3\nn:\n  b: 1\n",
        "r: 5\nn:\n  b: 1\n",
        "n:\n  b: 1\n  r: 5\n",
        "n:\n  b: 1\n",
    ),
    "a section": ("a.md", NOTES.format("Monday") + REST, NOTES.format("Friday") + REST, REST),
    "an item": ("a.md", REST + "- Answer in English.\n", REST + "- Answer in French.\n", REST),
    "an item, with a later one in its place": (
        "a.md",
        *(REST + line for line in ("- Answer in English.\n", "- Answer in French.\n", "", "- Cite your sources.\n")),
    ),
    "a row": (
        "a.md",
        *(f"| Tool | Limit |\n|---|---|\n| mail | 1 |\n{row}" for row in ("| web | 3 |\n", "| web | 50 |\n", "")),
    ),
    "a record": ("a.jsonl", '{"id": 1}\n{"id": 2, "n": 3}\n', '{"id": 1}\n{"id": 2, "n": 5}\n', '{"id": 1}\n'),
    "a function": ("a.py", *(f"import os\n{text}" for text in (FUNCTION.format(3), FUNCTION.format(5), ""))),
}


@pytest.mark.parametrize("case", GONE.values(), ids=GONE)
def test_what_is_gone_for_good_is_skipped_with_a_note_but_only_by_the_journal(case):
    path, *texts = case
    outcome = outcome_of(*({path: text} for text in texts))
    assert not outcome.conflicts
    assert outcome.state[path].content.read().decode() == texts[-1]
    assert [note for note in outcome.warnings if f"{path}#" in note and "lives on nowhere" in note]
    with pytest.raises(evoundo.Conflict):
        evoundo.recover(*({path: text.encode()} for text in (*texts[:2], texts[-1])))


def test_the_rest_of_the_change_is_undone_and_the_note_names_the_entry():
    texts = "a: 1\nretries: 3\n", "a: 2\nretries: 5\n", "z: 0\na: 2\nretries: 5\n", "z: 0\na: 2\n"
    outcome = outcome_of(*({"a.yaml": text} for text in texts))
    assert outcome.state["a.yaml"].content.read() == b"z: 0\na: 1\n"
    assert outcome.warnings == (
        "Skipped a.yaml#/retries, which e2 removed. What the change wrote there lives on nowhere.",
    )


def test_a_deleted_value_does_not_bring_back_its_removed_parent():
    texts = "a: 1\nweb:\n  port: 80\n  token: abc\n", "a: 1\nweb:\n  port: 80\n", "a: 1\n"
    outcome = outcome_of(*({"a.yaml": text} for text in texts))
    assert outcome.state["a.yaml"].content.read() == b"a: 1\n"
    assert outcome.warnings[-1] == "What the change deleted in a.yaml#/web has no place to return to."


START = {"a.md": NOTES.format("Monday") + REST, "b.md": "# B\n"}, {"a.md": NOTES.format("Friday") + REST}
IN_OTHER_WORDS = "# B\n\nWe deploy from main, on Friday.\n"
LIVES_ON = {
    "rewritten": [{"a.md": "## Releases\n\nShip at the end of each week.\n\n" + REST}],
    "reworded in another file": [{"a.md": REST, "b.md": IN_OTHER_WORDS}, {"b.md": "# B\n\nShip when a week ends.\n"}],
    "summarised": [{"a.md": REST + "- Releases leave the trunk branch when it is Friday, once all have been told.\n"}],
    "reworded by the next entry": [
        {"a.md": REST},
        {"a.md": REST + "- Friday is when the branch ships, if main is green.\n"},
    ],
    "reworded by the entry before": [{"b.md": "Friday is the day to ship the main branch.\n"}, {"a.md": REST}],
    "copied earlier": [{"b.md": NOTES.format("Friday")}, {"a.md": REST}],
    "written again later": [{"a.md": REST}, {"b.md": IN_OTHER_WORDS}],
    "moved out before the rest went": [
        {"a.md": "## Deploy\n\nTell the team first.\n\n" + REST + "- We deploy from main, on Friday.\n"},
        {"a.md": REST + "- Ship when a week ends.\n"},
    ],
}


@pytest.mark.parametrize("later", LIVES_ON.values(), ids=LIVES_ON)
def test_what_was_rewritten_or_went_elsewhere_is_not_gone(later):
    assert outcome_of(*START, *later).conflicts


def test_a_line_may_have_been_worked_into_its_neighbour():
    texts = (
        f"- Be plain and use short words{end}"
        for end in (".\n- Answer in English.\n", ".\n- Answer in French.\n", " from Paris.\n")
    )
    assert undone("a.md", *texts) is None


def test_a_key_that_went_to_another_file_is_not_gone():
    steps = {"a.yaml": "retries: 3\nb: 1\n"}, {"a.yaml": "retries: 5\nb: 1\n"}
    assert outcome_of(*steps, {"a.yaml": "b: 1\n", "net.json": '{\n  "retries": 8\n}\n'}).conflicts
    assert outcome_of(*steps, {"a.yaml": "b: 1\n", ".env": "MAX_ATTEMPTS=5\n"}).conflicts
    assert not outcome_of(*steps, {"a.yaml": "b: 1\n", "log.md": "I dropped the setting for retries.\n"}).conflicts


def test_text_that_the_change_moved_out_is_not_lost_with_its_old_home():
    moved = {"a.md": "## Deploy\n\nTell the team first.\n\n" + REST, "b.md": "Deploy on Monday from the main branch.\n"}
    assert outcome_of(START[0], moved, {"a.md": REST}).conflicts


def test_a_line_that_the_change_put_in_place_of_another_does_not_take_that_along():
    assert undone("a.md", REST + "- Alice likes tea.\n", REST + "- Bob likes tea.\n", REST) is None


def test_nothing_is_claimed_across_an_erased_entry():
    later = {"b.md": "# C\n"}, {"a.md": REST}
    assert not outcome_of(*START, *later).conflicts
    assert outcome_of(*START, *later, erased=1).conflicts


@pytest.mark.parametrize("name", ["notes.txt", "notes.md"])
@pytest.mark.parametrize("at", [1, 2])
def test_a_swap_is_undone_though_a_later_line_has_become_its_parent(name, at):
    before, after = ["head\n", "  one(x)\n", "  two(y)\n"], ["head\n", "  two(y)\n", "  one(x)\n"]
    sides = ({name: "".join(lines).encode()} for lines in (before, after, [*after[:at], "later\n", *after[at:]]))
    assert evoundo.recover(*sides) == {name: b"head\nlater\n  one(x)\n  two(y)\n"}
