from stores import files_opened, in_child

from evoundo.sandbox.overlay_view import SMALL_HARNESS


def test_a_one_line_change_reads_no_unchanged_file(harness):
    """A small harness is copied for the sandbox, so this one is just above that size."""
    files = {f"skills/s{number // 10}/note-{number}.md": f"- Step {number}.\n" for number in range(SMALL_HARNESS)}
    files |= {".venv/pyvenv.cfg": "", ".venv/lib/note-tool.py": "x = 1\n", "config.yaml": "retries: 3\n"}
    guard = harness.guard(files, "[verify]\nstates = 8\n")
    guard.propose(run="sed -i s/3/4/ config.yaml")  # by its end, every file is older than a scan

    def propose():
        assert guard.propose(run="sed -i s/4/5/ config.yaml").decision == "accepted"

    status, names = in_child(lambda: files_opened(propose))
    assert status == 0, names
    assert "config.yaml" in names
    # A drift may add to another file, and a rerun then has that version written to the sandbox's stage.
    assert [name for name in names if "note-" in name and "/stage/" not in name] == []
    assert sum("note-" in name for name in names) <= 2
