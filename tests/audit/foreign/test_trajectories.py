import json
from contextlib import closing

import pytest
from audit.foreign.outcomes import outcomes, rows

from evoundo.audit.readers.foreign.agents import mini_swe_agent
from evoundo.audit.readers.log import Log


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
    assert outcomes(tmp_path / "log") == [("recoverable", "modified a.md#L1"), ("recoverable", "deleted a.md")]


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


ADVICE = {"role": "assistant", "content": "You could run:\n```bash\nrm a\n```"}
RAN = {"role": "user", "content": "<returncode>0</returncode>"}
CHATS = {
    "a block that was run": ([ADVICE, RAN], True),
    "advice": ([ADVICE, {"role": "user", "content": "thanks"}], False),
    "the user's own block": ([{**ADVICE, "role": "user"}, RAN], False),
    "another agent's calls": ([ADVICE, RAN, {"role": "assistant", "tool_calls": [{"id": "a"}]}], False),
}


@pytest.mark.parametrize("name", CHATS)
def test_a_chat_is_mini_swe_agents_only_if_its_blocks_were_run(tmp_path, name):
    messages, is_claimed = CHATS[name]
    for data in (messages, {"messages": messages}):
        (tmp_path / "log").write_text(json.dumps(data))
        with closing(Log(tmp_path / "log")) as log:
            assert mini_swe_agent.detect(log) == is_claimed


def test_what_a_command_shows_is_taken_without_its_tags_and_not_if_cut(tmp_path):
    def turn(command, output="<output>\n</output>"):
        answer = {"role": "user", "content": f"<returncode>0</returncode>\n{output}"}
        return [{"role": "assistant", "content": f"```bash\n{command}\n```"}, answer]

    shown = turn("cat a", "<output>\nold\n</output>") + turn("cat b", "<output_head>\nold\n</output_head>")
    (tmp_path / "log").write_text(json.dumps(shown + turn("rm a") + turn("rm b")))
    assert rows(tmp_path / "log") == [({"a": "old\n"}, {}), "irreversible"]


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
    "a here-document in parts": ([typed("cat >> a <<E\n", "rm b\n", "E\n")], [("recoverable", "modified a")]),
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
    "SWE-agent's action": ([tool("swe_agent_action", raw_action="rm a")], [("irreversible", "deleted a")]),
    "an answer to no logged call": ([step("removed", message="<function=x>")], [("unknown",)]),
    "advice": ([{"source": "agent", "message": "```bash\nrm a\n```"}], []),
    "Claude Code's failure": ([tool("Bash", "no\n\n[error] tool reported failure", command="rm a")], []),
    "command fails": ([tool("execute_bash", "[Command finished with exit code 1]", command="rm a")], []),
}


@pytest.mark.parametrize("name", ATIF)
def test_each_atif_step_gives_its_change_and_verdict(tmp_path, name):
    assert saved(tmp_path, {"schema_version": "ATIF-v1.7", "steps": ATIF[name][0]}) == ATIF[name][1]
