import json

import pytest
from audit.foreign.outcomes import outcomes


def saved(tmp_path, data):
    (tmp_path / "log").write_text(json.dumps(data, indent=2))
    return outcomes(tmp_path / "log")


def test_a_real_run_of_mini_swe_agent(tmp_path, monkeypatch):
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path / "config"))
    pytest.importorskip("minisweagent")
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.environments.local import LocalEnvironment
    from minisweagent.models.test_models import DeterministicModel, make_output

    (tmp_path / "a.md").write_text("old\n")
    steps = [["cat a.md", "rm missing"], ["echo new > a.md"], ["echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT; rm a.md"]]
    model = DeterministicModel(outputs=[make_output("", [{"command": c} for c in step]) for step in steps])
    settings = {"system_template": "", "instance_template": "", "cost_limit": 0, "output_path": tmp_path / "log"}
    DefaultAgent(model, LocalEnvironment(cwd=str(tmp_path)), **settings).run()
    assert outcomes(tmp_path / "log") == [("irreversible", "modified a.md"), ("unknown", "deleted a.md")]


def test_a_bare_list_runs_only_a_lone_fence_of_the_assistant(tmp_path):
    def turn(*commands, answer="<returncode>0</returncode>"):
        content = "".join(f"```bash\n{command}\n```\n" for command in commands)
        return [{"role": "assistant", "content": content}, {"role": "user", "content": answer}]

    messages = [
        {"role": "system", "content": "```bash\nrm example\n```"},
        *turn("cd d && rm a"),
        *turn("rm b", "rm c", answer="Please give exactly one action."),
        *turn("rm d", answer="<returncode>1</returncode>"),
        *turn("rm e", answer="Command not executed. The user rejected your command."),
        *turn("rm f"),
    ]
    expected = [("irreversible", "deleted d/a"), ("irreversible", "deleted f")]
    assert saved(tmp_path, messages) == saved(tmp_path, {"messages": messages}) == expected


def test_an_action_that_the_user_rejected_changed_nothing(tmp_path):
    action = {"object": "response", "extra": {"actions": [{"command": "rm a; git push"}]}}
    answer = {"extra": {"returncode": -1, "exception_info": "action was not executed"}}
    assert saved(tmp_path, {"trajectory_format": "mini-swe-agent-1.1", "messages": [action, answer]}) == []


def step(output="", **fields):
    return {"source": "agent", "observation": {"results": [{"content": output}]}, **fields}


def tool(name, output="", **arguments):
    return step(output, tool_calls=[{"tool_call_id": "c", "function_name": name, "arguments": arguments}])


def typed(*keys, **fields):
    return step(message=f"Here: {json.dumps({'commands': [{'keystrokes': key} for key in keys]})}", **fields)


CREATE = {"command": "create", "path": "/a.txt", "file_text": "one\n"}
ATIF = {
    "Terminus keeps its folder": ([typed("cd d\n"), typed("C-c", "rm a\n")], [("irreversible", "deleted d/a")]),
    "a here-document in parts": ([typed("cat >> a <<E\n", "rm b\n", "E\n")], [("unknown", "modified a")]),
    "XML": ([step(message='<keystrokes duration="1">rm a\n</keystrokes>')], [("irreversible", "deleted a")]),
    "keystrokes as calls": ([tool("bash_command", keystrokes="git push\n")], [("irreversible",)]),
    "not the agent's own": ([typed("rm a\n", is_copied_context=True), typed("rm a\n", source="user")], []),
    "another name for the agent": ([typed("rm a\n", source="Assistant")], [("irreversible", "deleted a")]),
    "not parsed": ([typed("rm a\n", output="Previous response had parsing errors:")], []),
    "editor": (
        [
            tool("str_replace_editor", "File created successfully at: /a.txt", **CREATE),
            tool("str_replace_editor", command="str_replace", path="/a.txt", old_str="one", new_str="two"),
            tool("str_replace_editor", command="view", path="/a.txt"),
            tool("finish"),
        ],
        [("recoverable", "created a.txt"), ("recoverable", "modified a.txt#L1")],
    ),
    "editor refuses": ([tool("str_replace_editor", "ERROR:\nFile already exists", **CREATE)], []),
    "command fails": ([tool("execute_bash", "[Command finished with exit code 1]", command="rm a")], []),
}


@pytest.mark.parametrize("name", ATIF)
def test_each_atif_step_gives_its_change_and_verdict(tmp_path, name):
    assert saved(tmp_path, {"schema_version": "ATIF-v1.7", "steps": ATIF[name][0]}) == ATIF[name][1]
