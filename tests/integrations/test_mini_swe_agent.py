import shlex
from importlib.util import find_spec

import pytest
from driver import FEW_STATES
from manual import SOURCE, example, run_shell

import evoundo

pytestmark = pytest.mark.skipif(not find_spec("minisweagent"), reason="needs the extra `mini-swe-agent`")
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


@pytest.fixture(autouse=True)
def own_config_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("MSWEA_GLOBAL_CONFIG_DIR", str(tmp_path))


def test_the_manuals_agent_reads_edits_is_refused_and_submits(harness, monkeypatch):
    from minisweagent.models.test_models import DeterministicModel, make_output

    harness.write({"agent/a.json": '{"retries": 3}\n', "agent/evoundo.toml": FEW_STATES})
    leak = f"echo x > {shlex.quote(str(harness.outside / 'a'))}"
    commands = [
        "cat a.json; echo; echo end; exit 4",
        "sed -i s/3/5/ a.json",
        f"{SUBMIT}; echo {{ > a.json",
        leak,
        SUBMIT,
    ]
    names = {"model": DeterministicModel(outputs=[make_output("", [{"command": c}], cost=0) for c in commands])}
    monkeypatch.chdir(harness.root)
    exec(example("guides/integrations.md", "mini-swe-agent", "python"), names)

    read, edited, broken, leaked, last = (message["content"] for message in names["agent"].messages[3::2])
    assert '<returncode>4</returncode>\n<output>\n{"retries": 3}\n\nend\n' in read and "EvoUndo" not in read
    assert "EvoUndo accepted" in edited and "Correct the syntax" in broken and "outside-write" in leaked
    assert (last, names["agent"].messages[-1]["extra"]["exit_status"]) == ("", "Submitted")
    assert harness.read("agent/a.json") == '{"retries": 5}\n' and not any(harness.outside.iterdir())
    assert [entry.decision for entry in evoundo.Guard("agent").log()] == ["accepted", "rejected", "rejected"]
    ((actor, session),) = {(entry.actor, entry.session) for entry in evoundo.Guard("agent").log()}
    assert actor == "mini-swe-agent" and session


def test_settings_are_honoured_and_nothing_runs_without_the_guard(harness):
    from minisweagent.environments import get_environment

    name = "evoundo.integrations.mini_swe_agent.GuardedEnvironment"
    settings = {"environment_class": name, "cwd": str(harness.root), "env": {"A": "it's"}}
    with pytest.raises(evoundo.InputError, match="not guarded"):
        get_environment(settings)
    harness.guard({"sub/b": ""})
    environment = get_environment(settings)
    assert environment.execute({"command": "echo $A *"}, "sub")["output"] == "it's b\n"
    harness.write({"evoundo.toml": "["})
    result = environment.execute({"command": "touch new"})
    assert result["returncode"] == -1 and "not valid TOML" in result["exception_info"]
    assert not (harness.root / "new").exists()


@pytest.mark.long
def test_the_example_improves_itself_and_undoes_step_two_alone(harness):
    command = example("guides/integrations.md", "An agent that improves itself").strip()
    out = run_shell(f"{command} ~/kept", harness.root, cwd=SOURCE)
    *steps, undo = evoundo.Guard(harness.root / "kept").log()
    assert [step.decision for step in steps] == ["accepted"] * 5 + ["rejected"] + ["accepted"] * 4
    assert "rejected (irreversible): process" in out and undo.undoes == (steps[1].id,)
    original = (SOURCE / "mutations/mini-swe-agent/agent/config.yaml").read_text()
    assert harness.read("kept/config.yaml") == original.replace("step_limit: 15", "step_limit: 25")
    assert "tools/words.sh" in harness.read("kept/prompt.md")
    assert run_shell("cd kept; sh tools/search.sh fridays", harness.root) == "Backups run on Fridays.\n"
