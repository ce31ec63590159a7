import json

import pytest
from audit.foreign.outcomes import rows

from evoundo.audit.readers.sources import read_records


def window(*lines, first=1, total=None):
    numbered = "".join(f"{number}:{line}\n" for number, line in enumerate(lines, first))
    return f"[File: /work/a ({total or len(lines)} lines total)]\n{numbered}"


def view(content):
    numbered = "\n".join(f"{number:6}\t{line}" for number, line in enumerate(content.split("\n"), 1))
    return f"Here's the result of running `cat -n` on /work/a:\n{numbered}\n"


def saved(tmp_path, steps, folders=None, **fields):
    states = [{"working_dir": folder} for folder in folders or ["/work"] * len(steps)]
    steps = [{"action": a, "observation": o, "state": state} for (a, o), state in zip(steps, states, strict=True)]
    (tmp_path / "run.traj").write_text(json.dumps({"environment": "x", "trajectory": steps, **fields}, indent=2))
    return tmp_path / "run.traj"


EDITOR, LOST, UNKNOWN = "str_replace_editor", ["irreversible"], ["unknown"]
EDIT = "edit 2:2\nrm b\nend_of_edit"
RUNS = {
    "created and filled": (
        [("create a", window("")), ("edit 1:1\nx\ny\nend_of_edit\n", window("x", "y"))],
        [({}, {"a": "\n"}), ({"a": "\n"}, {"a": "x\ny\n"})],
    ),
    "there already": ([("create a", "Error: File 'a' already exists.\n" + window("x"))], []),
    "a whole window": (
        [("open a", window("x", "y")), (EDIT, window("x", "rm b"))],
        [({"a": "x\ny\n"}, {"a": "x\nrm b\n"})],
    ),
    "lines outside the window": ([("open a", window("z", first=9, total=9)), (EDIT, window("x", total=9))], UNKNOWN),
    "a window from before a program ran": (
        [("open a", window("x", "y", total=9)), ("./go", ""), (EDIT, window("x", total=9))],
        UNKNOWN * 2,
    ),
    "the linter refuses": ([(EDIT, window("x", "rm b") + "Your changes have NOT been applied.")], []),
    "an edit and a command": ([(EDIT + "\nls", window("x"))], UNKNOWN),
    "search and replace": (
        [("open a", window("x y")), ("edit 'x' 'z z'", "Text replaced.\n" + window("z z y"))],
        [({"a": "x y\n"}, {"a": "z z y\n"})],
    ),
    "insert": (
        [("open a", window("x", "y")), ("insert 'n' 1", window("x", "n", "y"))],
        [({"a": "x\ny\n"}, {"a": "x\nn\ny\n"})],
    ),
    "a tool, then a command": ([("open a && rm b", window("x"))], LOST),
    "the editor": (
        [
            (f"{EDITOR} view /work/a", view("x\n  y\n")),
            (f"{EDITOR} str_replace /work/a --old_str x --new_str 'a; rm b'", "The file /work/a has been edited."),
            (f"{EDITOR} str_replace /work/a --old_str q --new_str r", "No replacement was performed"),
        ],
        [({"a": "x\n  y\n"}, {"a": "a; rm b\n  y\n"})],
    ),
    "a view of a range": ([(f"{EDITOR} view /work/a --view_range 1 1", view("x")), ("rm a", "")], LOST),
    "a clipped view": ([(f"{EDITOR} view /work/a", view("x<response clipped>")), ("rm a", "")], LOST),
    "a view that may hide tabs": ([(f"{EDITOR} view /work/a", view("all:\n        cc\n")), ("rm a", "")], LOST),
    "blocked": ([("vim a", "Operation 'vim a' is not supported by this environment.")], []),
    "no action": ([("", ""), ("submit", "diff"), ("exit_cost", "")], []),
}


@pytest.mark.parametrize("name", RUNS)
def test_each_action_gives_its_change(tmp_path, name):
    assert rows(saved(tmp_path, RUNS[name][0])) == RUNS[name][1]


def test_an_edit_by_numbers_is_verified_on_the_lines_that_the_window_showed(tmp_path):
    [(before, after)] = rows(
        saved(tmp_path, [("open a", window("x", "y", "z", total=9)), (EDIT, window("x", total=9))])
    )
    assert ["".join(side.values()).split("\n")[1:] for side in (before, after)] == [
        [*"xyz", ""],
        ["x", "rm b", "z", ""],
    ]


@pytest.mark.parametrize(
    ("folders", "fields"), [(["/w", "/w", "/w/d/e"], {}), (["/w", "/w/d/e", "/"], {"replay_config": "{}"})]
)
def test_a_command_runs_where_the_last_one_left_the_shell(tmp_path, folders, fields):
    [record] = read_records(saved(tmp_path, [("ls", ""), ("cd d/e", ""), ("rm a; cd /", "")], folders, **fields))
    assert [effect.address for effect in record.verdict.effects] == ["d/e/a"]
