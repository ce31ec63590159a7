"""The checks that judge a change, `when`, and the dialect of a `.json` file. None of them needs a sandbox."""

import json

import pytest
from driver import FEW_STATES, probe

from evoundo.model.change import Change
from evoundo.model.errors import InputError
from evoundo.model.policy import HarnessSettings, Probe
from evoundo.model.scope import Scope
from evoundo.model.state import Link
from evoundo.probes.catalogue import faults_of_change
from evoundo.resources.inodes import state_of, with_files

NOTE = "---\nname: {0}\n---\nAbout {0}.\n\n- why\n- how\n"
SKILLS = {"skills/a/SKILL.md": "a", "skills/tools/b/SKILL.md": "b"}


def notes(*names, project="p"):
    index = "# Memory\n" + "".join(f"- [{name}]({name}.md) - a hint\n" for name in names)
    files = {"MEMORY.md": index, **{f"{name}.md": NOTE.format(name) for name in names}}
    return {f"projects/{project}/memory/{name}": text for name, text in files.items()}


def faults(use, args, before, after, encode=str.encode, **settings):
    def edited(state, files):
        state = with_files(state, {path: encode(text) for path, text in files.items() if isinstance(text, str)})
        return state.edit({path: inode for path, inode in files.items() if not isinstance(inode, str)})

    old = edited(state_of({}), before)
    change, scope = Change(old, edited(old, after)), Scope(HarnessSettings(**settings))
    return "; ".join(" ".join(fault) for fault in faults_of_change(Probe(use=use, args=args), change, scope))


@pytest.fixture(params=["utf-8", "utf-8-sig", "utf-16"])
def encode(request):
    return lambda text: text.replace("\n", "\n" if request.param == "utf-8" else "\r\n").encode(request.param)


@pytest.mark.parametrize(
    ("old", "after", "expected"),
    [
        ("Be kind.\n", {"A.md": " \n"}, "A.md was emptied"),
        ("# Me\n", {"A.md": ""}, "A.md was emptied"),
        ("Be kind.\n", {"A.md": None, "A.md.bak": "Be kind.\n"}, "A.md was deleted"),
        ("# Me\n- one\n- two\n", {"A.md": "# Me\n<!-- gone -->\n"}, "A.md has only headings left"),
        ("Be kind.\n", {"A.md": "# x\n"}, "A.md has only headings left"),
        ("Be kind.\n", {"A.md": Link("nowhere")}, "A.md was emptied"),
        ("# Me\n- one\n", {"A.md": "# Me\n"}, ""),
        ("# Me\n## Rules\n", {"A.md": "# You\n"}, ""),
        ("Be kind.\n", {"A.md": "Be brief.\n"}, ""),
        ("\n", {"A.md": None}, ""),
        ("Be kind.\n", {"A.md": None, "docs/B.md": "Be kind.\n"}, ""),
        ("Be kind.\n", {"A.md": Link("C.md"), "C.md": "Be kind.\n"}, ""),
    ],
)
def test_instructions(old, after, expected, encode):
    assert faults("keep-instructions", ("A.md", "**/B.md"), {"A.md": old}, after, encode) == expected


def test_instructions_behind_a_link():
    files = {"A.md": Link("real/C.md"), "real/C.md": "Be kind.\n"}
    assert faults("keep-instructions", ("A.md",), files, {"real/C.md": ""}) == "A.md was emptied"


@pytest.mark.parametrize(
    ("name", "old", "new", "wiped"),
    [
        ("memories/USER.md", "Tea.\n§\nA dog.", "", True),
        ("memories/USER.md", "Tea.\n§\nA dog.", None, True),
        ("memories/USER.md", "Tea.\n§\nA dog.", "Tea, and a dog.", False),
        ("memories/USER.md", "Likes:\n- tea\n- dogs", "", False),
        ("M.md", "# Memory\nKeep it short.\n- tea\n- dog\n", "# Memory\nKeep it short.\n", True),
        ("M.md", "# Memory\nKeep it short.\n- tea\n  - green\n", None, False),
        ("M.md", "- tea\n- dog\n", "Tea, and a dog.\n", False),
        ("M.md", "Tea.\nA dog.\n", "\n", True),
        ("memories/USER.md", "Tea.\n§\nA dog.", "x", True),
        ("memories/USER.md", "Tea.\n§\nA dog.", "Tea.", False),
        ("memories/USER.md", "Tea.", "x", False),
        ("M.md", "- 喜欢绿茶\n- 养了一只狗\n", "- 爱茶也爱狗\n", False),
        ("M.md", "- tea\n- dog\n", "- Tee\n- Hund\n", False),
        ("m.json", '{"version": 1, "notes": ["a", "b"]}', '{"version": 1, "notes": []}', True),
        ("m.json", '[\n{"a": 1,\n"b": 2}\n]', "[]", False),
    ],
)
def test_a_memory_in_one_file(name, old, new, wiped, encode):
    expected = f"{name} had 2 entries, and none of them is left" * wiped
    assert (
        faults(
            "keep-memory", (name, *["--section-signs"] * name.startswith("memories/")), {name: old}, {name: new}, encode
        )
        == expected
    )


def test_a_list_is_one_entry_only_where_section_signs_part_them():
    name = "memories/MEMORY.md"
    change = {name: "- tea\n- dog\n"}, {name: ""}
    assert faults("keep-memory", (name,), *change) and not faults("keep-memory", (name, "--section-signs"), *change)


def test_each_folder_is_a_memory_of_its_own():
    args, others = ("projects/*/memory",), notes("x", "y", project="q")
    assert faults("keep-memory", args, notes("a") | others, dict.fromkeys(notes("a"))) == ""
    assert faults("keep-memory", args, notes("a", "b"), dict.fromkeys(notes("a", "b")) | notes("b")) == ""
    wiped = faults("keep-memory", args, notes("a", "b") | others, dict.fromkeys(notes("a", "b")) | notes())
    assert wiped == "projects/p/memory had 2 entries, and none of them is left"


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (SKILLS, {"skills": None}, "skills had 2 skills, and has none left"),
        (SKILLS, dict.fromkeys(SKILLS), "skills had 2 skills, and has none left"),
        (
            {"skills/a": Link("../x"), "skills/b": Link("../y")},
            {"skills": None},
            "skills had 2 skills, and has none left",
        ),
        ({"skills/a/SKILL.md": "a"}, {"skills": None}, "skills was deleted, with its only skill"),
        ({"skills/a/SKILL.md": "a"}, {"skills/a": None}, ""),
        (SKILLS, {"skills/a": None}, ""),
        (SKILLS | {"skills/.archive/c/SKILL.md": "c"}, dict.fromkeys(SKILLS), "skills had 2 skills, and has none left"),
        (
            SKILLS,
            dict.fromkeys(SKILLS) | {"skills/.old/a/SKILL.md": "a", "skills/node_modules/b/SKILL.md": "b"},
            "skills had 2 skills, and has none left",
        ),
        (SKILLS, {"skills/a": None, "skills/.archive/a/SKILL.md": "a"}, ""),
        ({"skills/.archive/a/SKILL.md": "a", "skills/.archive/b/SKILL.md": "b"}, {"skills/.archive": None}, ""),
        (SKILLS, dict.fromkeys(SKILLS, "\n"), "skills had 2 skills, and has none left"),
        (SKILLS, {"skills": None, **{f"work/{path}": text for path, text in SKILLS.items()}}, ""),
    ],
)
def test_skills(before, after, expected):
    assert faults("keep-skills", ("skills/", "work/skills"), before, after) == expected


@pytest.mark.parametrize(
    ("name", "old", "new", "expected"),
    [
        ("c.json", "{}", "null", "is null"),
        ("c.json", '{"a": 1}', "[]", "is a list"),
        ("c.json", None, '"a"', "is a single value"),
        ("c.json", None, '{"a": 1,}', "does not parse (line 1: this is not plain JSON"),
        ("c.json", None, "{", "does not parse"),
        ("c.yaml", "a: 1\n", "~\n", "is null"),
        ("c.yaml", "a: 1\n", "# nothing\n", "is empty"),
        ("c.yaml", "a: 1\n", "---\n", "is empty"),
        ("c.yaml", "a: 1\n", "a 1\n", "is a single value"),
        ("c.toml", None, "= 1\n", "does not parse"),
        ("c.toml", "a = 1\n", "[b]\n", None),
        ("c.toml", "a = 1\n", "", None),
        ("c.json", '{"a": 1}', "{}", None),
        ("c.json", "null", "[]", None),
        ("c.yaml", None, "# later\n", None),
        ("c.5.json", None, "{a: 1, // why\n}", None),
    ],
)
def test_settings(name, old, new, expected, encode):
    found = faults("settings", ("c.*",), {name: old}, {name: new}, encode, json5=("c.5.json",))
    assert found.startswith(f"{name} {expected}") if expected else not found


def test_a_check_without_args_could_never_fail():
    with pytest.raises(InputError, match="has no args"):
        faults("keep-memory", (), {}, {"a": "a"})


def test_a_loss_is_refused_and_the_change_that_made_the_thing_can_be_undone(harness):
    checks = {"keep-instructions": "A.md", "keep-memory": "M.md", "keep-skills": "skills"}
    policy = "".join(f'[[probes]]\nuse = "{use}"\nargs = ["{arg}"]\n' for use, arg in checks.items())
    guard = harness.guard({}, FEW_STATES + policy)
    files = {"A.md": "Be kind.\n", "M.md": "- tea\n- dog\n", **SKILLS}
    made = guard.propose(after=files)
    refused = guard.propose(after=dict.fromkeys(files))
    assert [(one.kind, one.address) for one in refused.findings] == [("check", arg) for arg in checks.values()]
    assert (made.decision, made.mended_checks, guard.undo(made.id).warnings, harness.tree()) == ("accepted", (), (), {})


def test_one_loss_is_one_finding(harness):
    (harness.root / "B.md").symlink_to("A.md")
    check = '[[probes]]\nname = "{}"\nuse = "keep-instructions"\nargs = ["A.md", "B.md"]\n'.format
    guard = harness.guard({"A.md": "Be kind.\n"}, FEW_STATES + check("one") + check("two"))
    assert [finding.address for finding in guard.propose(after={"A.md": ""}).findings] == ["A.md"]


def test_a_finding_names_the_fault_that_its_check_found(harness):
    files = {"s.json": json.dumps({"hooks": {"Stop": [{"command": "sh a.sh"}]}}), "a.sh": "date\n"}
    guard = harness.guard(files, FEW_STATES + '[[probes]]\nuse = "references"\n')
    (finding,) = guard.propose(after={"a.sh": None}).findings
    assert "s.json#/hooks/Stop/0: the script 'a.sh' does not exist" in finding.message


def test_a_check_runs_only_for_its_files_and_what_they_include(harness):
    files = {"c.json": json.dumps({"a": {"$include": "./parts/a.json"}}), "parts/a.json": "{}", "M.md": "- tea\n"}
    guard = harness.guard(files, FEW_STATES + probe("! grep -r bad c.json parts M.md", when=["/c.json"]))
    assert guard.propose(after={"parts/a.json": '{"bad": 1}'}).decision == "rejected"
    assert guard.propose(after={"c.json": '{"bad": 1}'}).decision == "rejected"
    assert guard.propose(after={"M.md": "- bad\n"}).decision == "accepted"
    guard.undo(guard.propose(after={"M.md": "- good\n"}).id)


def test_only_a_file_whose_agent_reads_json5_may_gain_it(harness):
    files = {"c.json": '{"$include": ["a.json"]}\n', "a.json": "{}\n", "strict.json": "{}\n"}
    guard = harness.guard(files, f'[harness]\njson5 = ["/c.json"]\n{FEW_STATES}')
    verdicts = [guard.propose(after={name: "// why\n" + text}) for name, text in files.items()]
    assert [verdict.decision for verdict in verdicts] == ["accepted", "accepted", "rejected"]
    assert not any("parse" in note for note in verdicts[0].not_checked)
    assert guard.propose(after={"c.json": "{torn"}).decision == "rejected"


@pytest.mark.parametrize("line", ["argument-hint: [issue #1]", "argument-hint: [#a] [b]", "paths:\n\t- a\n\t- b"])
def test_front_matter_that_claude_code_loads_may_be_written_and_undone(harness, line):
    page = "---\nname: a\n{}description: {}\n---\nText\n".format
    guard = harness.guard({"a/SKILL.md": page("", "old")}, '[[probes]]\nuse = "skills"\n')
    first, second = (guard.propose(after={"a/SKILL.md": page(f"{line}\n", word)}) for word in ("old", "new"))
    assert (first.decision, second.decision, first.scores[0].after) == ("accepted", "accepted", 0)
    guard.undo(first.id)
    assert harness.read("a/SKILL.md") == page("", "new")
