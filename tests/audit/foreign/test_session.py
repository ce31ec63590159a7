"""What a session knows of its files, and the verdicts that follow."""

from dataclasses import replace

import pytest
from audit.logs import judged

from evoundo.audit.judge import AuditSettings
from evoundo.audit.readers.foreign.calls import Act, Pause, ToolCall, Transcript, UnknownCause
from evoundo.audit.readers.foreign.judging.session import records_of
from evoundo.audit.readers.foreign.tools import answered, shell_call


def tool(verb, target, *more, ending="done", **fields):
    return ToolCall(
        "id", "line 1", verb, (Act(verb, target, *more, **{"exact": True} | fields),), "shown\n", ending=ending
    )


def sh(command, output="", ending="done"):
    return answered(shell_call("id", "line 1", command), output, ending)


def last(*events, root="/home/ann/work"):
    return list(records_of(Transcript("agent", "s", root, events)))[-1]


def verdict(*events, **how):
    """`verified`, the cause of an unknown, or the verdict by reading."""
    record = last(*events, **how)
    return record.context.cause or (record.verdict.recoverability if record.verdict else "verified")


READ, WRITE, DELETE = tool("read", "a.md", old="one\ntwo\n"), tool("write", "a.md", new="x\n"), tool("delete", "a.md")
EDIT, PROGRAM = tool("edit", "a.md", hunks=(("two", "three"),)), sh("./improve")


def test_a_deleted_file_is_rebuilt_from_a_read_and_the_edits_since():
    record = last(READ, EDIT, tool("append", "~/work/a.md", new="four\n"), sh("rm a.md"))
    assert {place: (one.content, one.doubt) for place, one in record.originals.items()} == {
        "a.md": (b"one\nthree\nfour\n", "")
    }
    result = judged(record, AuditSettings(states=2))
    assert (result.verdict.recoverability, result.context.salvage) == ("recoverable", ("a.md",))


@pytest.mark.parametrize(
    "between",
    [
        PROGRAM,
        Pause(),
        sh("git stash"),
        sh("ls >> a.md"),
        sh("ls >> *.md"),
        sh("ls >> $FILE"),
        tool("edit", "a.md", hunks=(("not there", "x"),)),
        replace(tool("read", "a.md"), output="     1→someone\n     2→else"),
        sh("tail -n 1 a.md", "three\n"),
        tool("edit", "a.md", hunks=(("two", "x"),), ending="unlogged"),
    ],
)
def test_a_read_is_only_an_earlier_version_once_the_file_may_have_changed(between):
    assert verdict(READ, between, DELETE) == verdict(READ, between, WRITE) == UnknownCause.STALE
    assert last(READ, between, DELETE).originals["a.md"].doubt


def test_a_relative_path_may_be_any_file_of_its_name_where_the_folder_is_not_known():
    assert verdict(READ, sh("ls >> /srv/a.md"), DELETE, root="") == UnknownCause.STALE
    assert verdict(READ, sh("ls >> /srv/a.md"), DELETE) == "verified"


def test_a_deleted_folder_is_lost_though_the_log_holds_a_file_of_it():
    record = last(tool("read", "d/a", old="a\n"), tool("read", "dd/b", old="b\n"), sh("rm -r d"))
    assert (record.verdict.recoverability, record.context.salvage) == ("irreversible", ("d/a",))


def test_hunks_are_verified_as_text_and_name_the_whole_file():
    edit = tool("edit", "c.json", hunks=(('{"a": 1}', '{"a": 1},'), ('"b": 2', '"b": 3')))
    found = judged(last(edit), AuditSettings(states=5)).verdict
    assert (found.decision, found.recoverability, found.states.tried) == ("accepted", "recoverable", 5)
    assert [effect.address for effect in found.effects] == ["c.json"]
    assert any("rest of c.json" in note for note in found.not_checked)


@pytest.mark.parametrize("how", [{"hunks": (("two\n", ""),)}, {"hunks": (("two", "one"),), "every": True}])
def test_hunks_that_do_not_show_their_place_need_the_whole_file(how):
    assert verdict(tool("edit", "a.md", **how)) == UnknownCause.NO_CONTENT
    assert verdict(READ, tool("edit", "a.md", **how)) == "verified"


WHOLE = [sh("cat a.md", "one\n"), sh("cd . && nl -ba a.md", "     1\tone"), sh("sed -n '1,200p' a.md", "one\n")]
PARTS = [
    sh("sed -n '1,2p' a.md", "one\ntwo\n"),
    sh("sed -n '2,200p' a.md", "two\n"),
    sh("cat a.md | head -1", "one\n"),
    sh("cat a.md; date", "one\nMonday\n"),
    sh("cat a.md", "one\n[3 lines truncated]\n"),
    sh("cat a.md", "TOKEN=***\n"),
]


@pytest.mark.parametrize("look", WHOLE + PARTS, ids=lambda call: call.command)
def test_a_shell_shows_a_file_only_if_it_prints_all_of_it_and_nothing_else(look):
    held = [one.content for one in last(look, DELETE).originals.values()]
    assert (verdict(look, DELETE), held) == (("verified", [b"one\n"]) if look in WHOLE else ("irreversible", []))


@pytest.mark.parametrize(
    ("path", "before", "expected"),
    [
        ("a.md", [], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("pwd && ls -l", "/w\ntotal 1\n-rw- 1 a a 0 May 1 2020 b.md"), PROGRAM, Pause("go")], "verified"),
        ("a.md", [sh("ls", "a.md\nb.md")], "irreversible"),
        ("a.md", [sh("ls", "b.md"), sh("./improve", "wrote a.md")], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("ls", "b.md"), Pause("I have added a.md")], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("ls", "b.md"), sh("git stash pop")], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("ls", "b.md"), sh("cat c.md", "text")], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("ls | grep b", "b.md")], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("ls | head -1", "0.md")], UnknownCause.MAYBE_NEW),
        ("a.md", [sh("ls | head -9", "0.md")], "verified"),
        ("a.md", [sh("cat a.md", "cat: a.md: No such file or directory", "failed")], "verified"),
        (".env", [sh("ls", "b.md")], UnknownCause.MAYBE_NEW),
        (".env", [sh("ls -a", "b.md")], "verified"),
        ("é.md", [sh("ls", r"''$'\303\251''.md'")], UnknownCause.MAYBE_NEW),
        ("d/a.md", [sh("ls", "d")], UnknownCause.MAYBE_NEW),
        ("d/a.md", [sh("ls", "b"), sh("mkdir -p d")], "verified"),
        ("d/a.md", [sh("mkdir -p d")], UnknownCause.MAYBE_NEW),
        ("d/a.md", [sh("mkdir d"), sh("scaffold d")], UnknownCause.MAYBE_NEW),
        ("d/a.md", [sh("ls", "b"), sh("mv b d")], UnknownCause.MAYBE_NEW),
        ("d/a.md", [sh("rg --files", "d/b.md")], "verified"),
        ("d/a.md", [sh("rg --files -g '*.py'", "d/b.py")], UnknownCause.MAYBE_NEW),
        ("d/a.md", [sh("find . -maxdepth 1 -type f", "./b.md")], UnknownCause.MAYBE_NEW),
        ("../a.md", [sh("rg --files", "b.md")], UnknownCause.MAYBE_NEW),
    ],
)
def test_a_write_is_a_creation_only_where_the_log_shows_that_nothing_stood(path, before, expected):
    assert verdict(*before, tool("write", path, new="x\n")) == expected


def test_a_move_to_a_free_name_needs_no_content():
    record = last(sh("ls", "a.md"), sh("mv a.md b.md"))
    assert (record.verdict.recoverability, record.context.remedy) == ("recoverable", "Move b.md back to a.md.")
    assert verdict(sh("mv a.md b.md")) == UnknownCause.MAYBE_NEW


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("rm -rf dist web/node_modules /tmp/out", True),
        ("rm -rf dist notes", False),
        ("rm .git/index.lock state/gateway.lock", True),
        ("rm Cargo.lock", False),
        ("rm *.lock", False),
        ("rm -rf build/release.sh", False),
        ("mv notes /tmp/x; rm -r /tmp/x", False),
    ],
)
def test_what_a_build_makes_again_is_told_from_work(command, expected):
    record = last(sh(command))
    assert (record.verdict.recoverability, record.context.rebuildable) == ("irreversible", expected)
    assert "dist" not in record.verdict.findings[0].address or expected


def test_a_project_in_the_temporary_folder_is_work():
    assert not last(sh("rm -r notes"), root="/tmp/project").context.rebuildable
    assert verdict(WRITE, root="/tmp/project") == UnknownCause.MAYBE_NEW


@pytest.mark.parametrize("path", ["d\\a.md", "c:/Users/ann/w/d/a.md", "/c/Users/ann/w/d/a.md", "~\\w\\d\\a.md"])
def test_windows_has_many_names_for_one_file(path):
    record = last(tool("read", r"C:\Users\ann\w\d\a.md", old="a"), tool("delete", path), root=r"C:\Users\ann\w")
    assert record.context.salvage == ("d/a.md",)


COMMIT = sh("git add -A && git commit -m x", "[main 1234567] x\n 1 file changed\n create mode 100644 d/a.md\n")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([sh("git status --short", " M b.md\n")], sh("git status -s", "?? d/\n"), None),
        ([sh("git add . && git commit -m x", "[main 7654321] x\n")], COMMIT, None),
        ([sh("git status -s"), sh("echo > .gitignore")], COMMIT, UnknownCause.MAYBE_NEW),
        ([], COMMIT, None),
        ([Pause("see a.md")], COMMIT, UnknownCause.MAYBE_NEW),
        ([], replace(COMMIT, output=COMMIT.output.replace("main", "main (root-commit)")), UnknownCause.MAYBE_NEW),
        ([], sh("git status -s", "?? d/a.md\n"), UnknownCause.MAYBE_NEW),
        ([sh("git status -s"), sh("git commit -m b b", "[main 7654321] b\n")], sh("git status -s", "?? d/\n"), None),
        ([sh("git status -s", "?? d/\n")], COMMIT, UnknownCause.MAYBE_NEW),
        ([sh("git status", "Untracked files:\n\td/a.md\n")], COMMIT, UnknownCause.MAYBE_NEW),
        ([sh("git status -uno -s")], sh("git status -s", "?? d/\n"), UnknownCause.MAYBE_NEW),
        ([sh("git status -s | head -1", " M b.md\n")], sh("git status -s", "?? d/\n"), UnknownCause.MAYBE_NEW),
        ([sh("git status -s | head -1", "?? d/\n")], COMMIT, UnknownCause.MAYBE_NEW),
        ([sh("git status -s")], sh("git status -s", " M d/a.md\n"), UnknownCause.IN_GIT),
    ],
)
def test_what_git_prints_later_shows_whether_a_file_was_new(before, after, expected):
    events = [*before, tool("write", "d/a.md", new="x\n"), after]
    [write] = [row for row in records_of(Transcript("agent", "s", "/w", events)) if row.message == "write"]
    assert (write.context.cause or None, write.verdict is None) == (expected, expected is None)


def test_a_deleted_file_that_git_tracked_is_not_called_lost():
    assert verdict(DELETE, sh("git status -s", " D a.md\n")) == UnknownCause.IN_GIT
    assert verdict(DELETE, sh("git status -s", " D b.md\n")) == "irreversible"
    gone = sh("git status -s", " D d/a.md\n")
    assert verdict(sh("rm d/*.md"), gone) == verdict(sh("rm -r d"), gone) == UnknownCause.IN_GIT
    assert verdict(tool("read", "d/b.md"), sh("rm -r d"), gone) == "irreversible"


def test_a_file_that_may_be_the_calls_own_is_not_called_lost():
    assert verdict(sh("touch probe && rm probe")) == UnknownCause.OWN_FILE
    assert verdict(sh("wc probe"), sh("touch probe && rm probe")) == "irreversible"


def test_a_failed_delete_of_a_folder_may_have_got_halfway():
    assert verdict(sh("rm -rf d", "rm: cannot remove 'd/x': Permission denied", "failed")) == UnknownCause.HALFWAY
    assert verdict(EDIT, sh("rm -r d", "rm: cannot remove 'd': No such file or directory\n", "failed")) == "verified"


def test_what_may_not_have_happened_is_not_built_on():
    assert verdict(READ, sh("true || rm a.md"), WRITE) == UnknownCause.STALE
    assert verdict(READ, sh("cp a.md x"), sh("rm -r x")) == UnknownCause.OWN_FILE


def test_a_part_that_agrees_with_the_whole_file_leaves_it_current():
    part = replace(tool("read", "a.md"), output="     2→two\n\n<system-reminder>\nTake care.\n</system-reminder>")
    assert verdict(READ, part, sh("tail -n 1 a.md", "two\n"), sh("wc a.md", "2 2 8 a.md\n"), DELETE) == "verified"


def test_a_file_that_stood_before_had_a_mode():
    chmod, folder = sh("chmod +x d/a"), tool("create", "d", names=())
    assert verdict(folder, tool("write", "d/a", new="x"), chmod) == "recoverable"
    assert verdict(folder, sh("mv a d/a"), chmod) == UnknownCause.NO_CONTENT
    assert verdict(tool("overwrite", "d/a", old="a", new="x"), chmod) == UnknownCause.NO_CONTENT


def test_a_remedy_takes_the_last_change_back_first_and_removes_no_folder_with_work_in_it():
    remedy = last(sh("ls", "a"), sh("mkdir d && mv a d/a")).context.remedy
    assert remedy == "Move d/a back to a. Remove the folder d once it is empty."


def test_a_logged_edit_whose_merge_fails_under_drift_is_no_loss():
    old = "const keys = {\n  '0': Key.Num0,\n  '1': Key.Num1,\n  '2': Key.Num2,\n  '3': Key.Num3,\n};\n"
    new = "const keys = {\n  '0': at(0), '1': at(1),\n  '2': at(2), '3': at(3),\n};\n"
    result = judged(last(tool("overwrite", "keys.ts", old=old, new=new)), AuditSettings(states=20))
    assert (result.verdict.recoverability, result.context.salvage) == ("unknown", ("keys.ts",))
    assert "drifted state" in result.context.cause
