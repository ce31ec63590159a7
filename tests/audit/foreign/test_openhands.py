import json

import pytest
from audit.foreign.outcomes import rows
from audit.logs import write_log


def old(action, arguments, content="", observation=None, **extras):
    """An action of 0.x, with its observation."""
    return [
        {"source": "agent", "message": "", "action": action, "args": arguments},
        {"source": "agent", "message": "", "observation": observation or action, "content": content, "extras": extras},
    ]


def run(command, status=0, **metadata):
    return old("run", {"command": command}, metadata={"exit_code": status, "working_dir": "/work", **metadata})


def sdk(tool, action, **observation):
    shared = {"source": "agent", "timestamp": "2026-01-01T10:00:00", "tool_name": tool}
    return [
        {"kind": "ActionEvent", "id": "x", "action": action, **shared},
        {"kind": "ObservationEvent", "id": "y", "action_id": "x", "observation": observation, **shared},
    ]


LOST, UNKNOWN = ["irreversible"], ["unknown"]
REPLACE = {"command": "str_replace", "path": "a", "old_str": "x", "new_str": "y", "impl_source": "oh_aci"}
CREATE = {"command": "create", "path": "a", "file_text": "x\nz\n", "impl_source": "oh_aci"}
CREATED, EDITED = ({}, {"a": "x\nz\n"}), ({"a": "x\nz\n"}, {"a": "y\nz\n"})
WHOLE = {"path": "a", "prev_exist": True, "old_content": "x\nz\n", "new_content": "y\nz\n"}
RUNS = {
    "a command": (run("rm a"), LOST),
    "one that fails": (run("rm a", 1), []),
    "one that still runs": (run("rm a", -1), UNKNOWN),
    "one that had to wait": (run("rm a", -1, suffix='[Your command "rm a" is NOT executed.'), []),
    "one without a result": (run("rm a")[:1], UNKNOWN),
    "one that the user rejects": (old("run", {"command": "./go"}, observation="user_rejected"), []),
    "keys for a program": (old("run", {"command": "y", "is_input": True}) + run("C-c") + run(""), UNKNOWN),
    "old_content that is only the replaced text": (
        old("edit", CREATE, "File created successfully", prev_exist=False)
        + old("edit", REPLACE, "The file a has been edited.", prev_exist=False, old_content="x", new_content="y"),
        [CREATED, EDITED],
    ),
    "old_content that is the file": (old("edit", {"path": "a", "content": "…"}, **WHOLE), [EDITED]),
    "the editor refuses": (old("edit", REPLACE, "ERROR:\nNo replacement", old_content="x", new_content="y"), []),
    "the editor in a cell": (
        old("run_ipython", {"code": f"print(file_editor(**{CREATE}))"}, "File created successfully"),
        [CREATED],
    ),
    "a cell that looks": (old("run_ipython", {"code": "open_file('a')\nscroll_down()"}), []),
    "a cell that does more": (old("run_ipython", {"code": "open_file(wipe())"}), UNKNOWN),
    "a plain read and write": (
        old("read", {"path": "a"}, "x\nz\n") + old("write", {"path": "a", "content": "y\nz"}),
        [EDITED],
    ),
    "a browser that looks": (old("browse_interactive", {"browser_actions": "goto('http://a.invalid')"}), []),
    "a browser that clicks": (old("browse_interactive", {"browser_actions": "click('12')"}), UNKNOWN),
    "an action of another release": (old("deploy", {}), UNKNOWN),
    "the SDK's editor": (sdk("file_editor", REPLACE, **WHOLE), [EDITED]),
    "the SDK's editor fails": (sdk("file_editor", REPLACE, is_error=True), []),
    "the SDK's terminal": (sdk("terminal", {"command": "rm a"}, exit_code=0), LOST),
    "the SDK's terminal fails": (sdk("terminal", {"command": "rm a"}, exit_code=1), []),
}


@pytest.mark.parametrize("name", RUNS)
def test_each_action_gives_its_change(tmp_path, name):
    assert rows(write_log(tmp_path / "log", RUNS[name][0])) == RUNS[name][1]


def test_every_form_gives_the_same(tmp_path):
    pairs = [*[old("think", {})] * 4, old("edit", CREATE, "File created successfully"), run("rm a")]
    events = [event for pair in pairs for event in pair]
    (tmp_path / "list").write_text(json.dumps(events, indent=1), "utf-16")
    write_log(tmp_path / "output.jsonl", [{"instance_id": "a", "history": events}, {"history": None}])
    write_log(tmp_path / "pairs.jsonl", [{"instance_id": "a", "history": pairs}])
    (tmp_path / "s/events").mkdir(parents=True)
    for number, event in enumerate(events):
        write_log(tmp_path / f"s/events/{number}.json", [event])
    for name in ("list", "output.jsonl", "pairs.jsonl", "s"):
        assert rows(tmp_path / name) == [CREATED, CREATED[::-1]], name


def test_a_result_belongs_to_the_action_that_it_names(tmp_path):
    (first, success), (second, failure) = run("rm a"), run("./go", 1)
    events = [first | {"id": 1}, second | {"id": 2}, failure | {"cause": 2}, success | {"cause": 1}]
    assert rows(write_log(tmp_path / "log", events)) == LOST + UNKNOWN
