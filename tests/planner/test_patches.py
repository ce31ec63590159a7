import difflib

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import evoundo
from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.secrets import Secrets
from evoundo.model.state import File, Folder, Link, State
from evoundo.resources.inodes import state_of

EDIT = "--- a/a.md\n+++ b/a.md\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
TEXT = b"one\ntwo\nthree\n"
GIT = """\
Subject: [PATCH] Tidy up

- a list in the message
---
diff --git "a/caf\\303\\251 menu.md" "b/caf\\303\\251 menu.md"
new file mode 100644
--- /dev/null
+++ "b/caf\\303\\251 menu.md"\t
@@ -0,0 +1 @@
+tea
\\ No newline at end of file
diff --git a/empty b/empty
new file mode 100644
index 0000000..e69de29
diff --git a/d/gone b/d/gone
deleted file mode 100644
--- a/d/gone
+++ /dev/null
@@ -1 +0,0 @@
-x
diff --git a/run.sh b/run.sh
old mode 100644
new mode 100755
diff --git a/link b/link
new file mode 120000
--- /dev/null
+++ b/link
@@ -0,0 +1 @@
+run.sh
\\ No newline at end of file
diff --git a/left b/right
similarity index 100%
rename from left
rename to right
diff --git a/right b/left
similarity index 100%
rename from right
rename to left
diff --git a/a.md b/new name.md
similarity index 70%
rename from a.md
rename to new name.md
--- a/a.md
+++ b/new name.md\t
@@ -2 +2 @@
-two
+2
--\x20
2.39.5
"""


@pytest.mark.parametrize("saved", [GIT, "\ufeff" + GIT, GIT.replace("\n", "\r\n"), GIT.replace("\n", "\r")])
def test_a_git_patch(saved):
    state = state_of({"a.md": TEXT, "d/gone": b"x\n", "run.sh": b"make\n", "left": b"l", "right": b"r"})
    files = {"café menu.md": b"tea", "empty": b"", "new name.md": b"one\n2\nthree\n", "left": b"r", "right": b"l"}
    expected = state_of(files).edit({"run.sh": File(Content(b"make\n"), 0o755), "link": Link("run.sh")})
    assert dict(planner.apply_patch(state, saved)) == dict(expected)


@pytest.mark.parametrize(
    "old, new", [("a.md", "a.md"), ("a.md.orig", "a.md"), ("old/a.md", "new/a.md"), ("./a.md",) * 2]
)
def test_a_plain_diff_at_an_offset(old, new):
    patch = EDIT.replace("a/a.md", f"{old}\t2026-01-01 10:00:00").replace("b/a.md", new).rstrip("\n")
    assert planner.apply_patch(state_of({"a.md": b"0\n" + TEXT}), patch) == state_of({"a.md": b"0\none\n2\nthree\n"})


@pytest.mark.parametrize("old, new", [("a/", "b/"), ("", ""), ("i/", "w/")])
@pytest.mark.parametrize("path", ["plan b/a.md", "a/a.md", "b/é ü.md"])
def test_gits_names_may_hold_spaces_and_look_like_prefixes(old, new, path):
    head = f"diff --git {old}{path} {new}{path}\n"
    patch = head + EDIT.replace("a/a.md\n+++ b/a.md", f"{old}{path}\t\n+++ {new}{path}\t")
    assert planner.apply_patch(state_of({path: TEXT}), patch) == state_of({path: b"one\n2\nthree\n"})
    assert planner.apply_patch(State(), head + "new file mode 100644\n") == state_of({path: b""})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "patch",
    [EDIT, EDIT.replace("\n", "\r\n"), EDIT.replace("e\n", "e\r\n").replace("o\n", "o\r\n").replace("2\n", "2\r\n")],
)
def test_a_file_keeps_its_encoding_and_line_ends(encoding, end, patch):
    before, after = (f"one{end}{word}{end}three{end}".encode(encoding) for word in ("two", "2"))
    assert planner.apply_patch(state_of({"a.md": before}), patch).read("a.md") == after


def test_git_takes_a_file_of_bare_carriage_returns_for_one_line():
    unended = "\n\\ No newline at end of file\n"
    patch = f"--- a/a.md\n+++ b/a.md\n@@ -1 +1 @@\n-one\rtwo\r{unended}+one\r2\r{unended}"
    assert planner.apply_patch(state_of({"a.md": b"one\rtwo\r"}), patch).read("a.md") == b"one\r2\r"


@pytest.mark.parametrize(
    "state, patch",
    [
        (State(), EDIT),
        (state_of({"a.md": b"ONE\ntwo\nthree\n"}), EDIT),
        (state_of({"a.md": TEXT}), "--- /dev/null\n+++ b/a.md\n@@ -0,0 +1 @@\n+x\n"),
        (state_of({"a.md": TEXT}), "--- a/a.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n"),
        (State({"d": Link("/outside")}), "--- /dev/null\n+++ b/d/x\n@@ -0,0 +1 @@\n+x\n"),
        (State({"a.md": Link("one")}), "--- a/a.md\n+++ b/a.md\n@@ -1 +1 @@\n-one\n+two\n"),
    ],
)
def test_a_patch_that_does_not_apply_is_a_conflict(state, patch):
    with pytest.raises(evoundo.Conflict):
        planner.apply_patch(state, patch)


@pytest.mark.parametrize(
    "patch, cause",
    [
        ("", "names no file"),
        ("Please be brief.", "names no file"),
        (EDIT.replace("a.md", "../a.md"), "not a path inside"),
        (EDIT.replace(" a/", " /etc/").replace(" b/", " /etc/"), "not a path inside"),
        ("diff --git a/a.md b/x\nrename from a.md\nrename to ../x\n", "not a path inside"),
        (EDIT.removesuffix(" three\n"), "shorter"),
        ("diff --git a/a.md b/a.md\n--- a/a.md\n+++ b/a.md\n@@\n-two\n+2\n", "no hunk"),
        ("diff --git a/../x b/../x\nnew file mode 100644\n", "not a path inside"),
        (EDIT + "+four\n", "longer"),
        ("--- a/a.md\n+++ b/a.md\n@@\n-two\n+2\n", "no hunk"),
        (EDIT + "@@ ... @@\n-three\n+3\n", "line 8"),
        ("diff --git a/p.png b/p.png\nBinary files a/p.png and b/p.png differ\n", "not text"),
    ],
)
def test_bad_input_is_refused(patch, cause):
    with pytest.raises(evoundo.InputError, match=cause):
        planner.apply_patch(state_of({"a.md": TEXT}), patch)


LINES = st.lists(st.sampled_from(["a\n", "b\n", "\n", "-- x\n", "++ y\n", "é\x0c\n"]), max_size=14)


@given(LINES, LINES, st.integers(0, 3))
def test_difflibs_patches_apply(old, new, context):
    assume(old != new)
    patch = "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=context))
    assert planner.apply_patch(state_of({"f": "".join(old).encode()}), patch).read("f") == "".join(new).encode()


@given(LINES, LINES, st.sampled_from(["", "end"]), st.sampled_from(["", "end"]))
def test_a_diff_of_text_applies(old, new, old_end, new_end):
    change = Change(*(state_of({"f": "".join(lines).encode()}) for lines in ([*old, old_end], [*new, new_end])))
    assume(change.paths)
    assert planner.apply_patch(change.before, planner.diff(change, Secrets())) == change.after


def test_a_diff_shows_what_is_not_text():
    before = state_of({"old.md": TEXT, "run": b"x\n", "p.bin": b"\0"})
    after = state_of({"new.md": TEXT, "p.bin": b"\0\0", "node_modules/a": b""}).edit(
        {"run": File(Content(b"x\n"), 0o755), "l": Link("run"), "d": Folder()}
    )
    assert set(planner.diff(Change(before, after), Secrets()).splitlines()) >= {
        "moved old.md -> new.md",
        "mode 644 -> 755",
        "+(a link to run)",
        "+(a folder)",
        "+(a file of 2 bytes)",
        "node_modules: 2 paths changed",
    }


def test_a_diff_shows_that_a_secret_changed_but_not_the_secret():
    key = (
        "-----BEGIN PRIVATE KEY-----\n"
        + "".join(f"MIIE{n}vQIBADANBg\n" for n in range(9))
        + "-----END PRIVATE KEY-----\n"
    )
    before = {".env": b"DB=hunter2old\n", "notes.md": key.encode()}
    after = {".env": b"DB=hunter2new\n", "notes.md": key.replace("E5", "EX").encode() + b"use hunter2new\n"}
    text = planner.diff(Change(state_of(before), state_of(after)), Secrets())
    assert "-DB=[masked]\n+DB=[masked]\n" in text
    assert "hunter2" not in text and "MIIE" not in text
