import json
import re

import pytest
from model_server import ModelServer, Raw, completion, rate_limited

from evoundo.evolution.client import Endpoint, ModelError
from evoundo.evolution.evolve.orders import Instruction, Order
from evoundo.evolution.evolve.progress import Limits

BOTH = "printf 'b\\nc\\n' >> steps.txt"


def sensible(request):
    fresh = re.search(r"\[(v\d+)\] fresh: the evaluator (\w+)", request["messages"][-1]["content"])
    if not fresh:
        return {"action": "verify"}
    action = "stop" if fresh[2] == "passes" else "advance"
    return {"action": action, "cites": [fresh[1]], "instruction": {"prohibited": ["Touching a"]}}


def steered(agent, server, *rounds, **settings):
    return agent.evolve(*rounds, name="model", endpoint=Endpoint(server.url, "scripted", **settings))


def edit(old, new, path="steps.txt"):
    return {"edits": [{"path": path, "old": old, "new": new}]}


def test_a_model_steers_from_the_command_line_and_its_instruction_reaches_the_worker(agent):
    with ModelServer(sensible) as server:
        options = "--controller", "model", "--worker", f"{BOTH}; cat > brief.txt", "--json", *server.options
        result = json.loads(agent.harness.cli(*agent.arguments(*options)).stdout)
    assert (result["success"], result["calls"], result["tokens"]) == (True, 4, 400)
    assert "Prohibited: Touching a" in agent.harness.read("brief.txt")


@pytest.mark.parametrize(
    ("reply", "refused"),
    [
        ("I think we are finished!", 1),
        ("", 1),
        ('{"action": "sto', 1),
        ({"action": ["stop", 3], "cites": {"a": None}, "instruction": 5}, 1),
        ({"action": "stop", "cites": ["v0"]}, 1),
        (Raw("<html>"), 0),
        (Raw(""), 0),
        (rate_limited(), 0),
        (completion('{"action": "stop"}', delay=30), 0),
    ],
)
@pytest.mark.long
def test_a_bad_reply_costs_one_call_and_no_more(agent, reply, refused):
    with ModelServer(reply, sensible) as server:
        result = steered(agent, server, BOTH, timeout=2)
    assert (result.success, result.cost["refused"], result.cost["calls"]) == (True, refused, 5)
    assert ("Step 1, refused" in server.said(1)) == bool(refused)


def test_a_run_outlives_a_server_that_is_down_and_keeps_its_budget(agent):
    with ModelServer(sensible, sensible, rate_limited()) as server, pytest.raises(ModelError, match="429"):
        steered(agent, server, BOTH, retries=1)
    with ModelServer(sensible) as server:
        poor = steered(agent, server, BOTH, max_calls=4)
        assert (poor.ending, server.requests) == ("out of budget", [])
        result = steered(agent, server, BOTH, max_calls=5)
    assert (result.ending, result.cost["rounds"], result.cost["calls"]) == ("stopped", 1, 5)


def test_an_order_as_models_really_write_it():
    given = {"action": " Undo", "entry": "[k3f9]", "cites": "[v1], v2", "instruction": {"required": "x", "goal": ["y"]}}
    assert Order.from_json(given) == Order("undo", "", ("v1", "v2"), "k3f9", Instruction("y", ("x",)))


def test_a_model_as_the_worker(agent):
    replies = (
        "No.",
        edit("z", "b"),
        edit("", "true", "checks/evaluate.sh"),
        edit("", "x", "../elsewhere/x"),
        {**edit("a\n", "a\nb\n"), "message": "TRUSTME", "done": True},
        {"run": "echo c >> steps.txt"},
    )
    with ModelServer(*replies) as server:
        result = agent.evolve(endpoint=Endpoint(server.url, "scripted"), limits=Limits(6))
    assert result.success and not any(agent.harness.outside.iterdir())
    assert [entry.decision for entry in agent.guard.log()] == ["rejected", "accepted", "accepted"]
    assert "0 times" in server.said(2) and "protected at checks/evaluate.sh" in server.said(3)
    assert not re.search("hunter2|missing=0|TRUSTME", "".join(map(server.said, range(6))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.long
def test_a_models_edit_keeps_the_encoding_and_never_writes_a_mask(agent, encoding):
    text = "café\r\napi_key: Zebra9-hunter3\r\n"
    agent.harness.write({"a.md": text.encode(encoding)})
    replies = edit("", "api_key: [masked]\n", "a.md"), edit("", "X=1\n", ".env"), edit("café\n", "thé\nlait\n", "a.md")
    with ModelServer(*replies) as server:
        agent.evolve(endpoint=Endpoint(server.url, "scripted"), limits=Limits(3))
    assert "café\napi_key: [masked]" in server.said(0) and "X=1" not in agent.harness.read(".env")
    assert (agent.harness.root / "a.md").read_bytes() == text.replace("café", "thé\r\nlait").encode(encoding)


def test_a_secret_in_the_environment_reaches_neither_the_model_nor_its_command(agent, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "Quokka77-lantern")
    agent.evaluator = 'echo "saw $SHOP_TOKEN"; false'
    with ModelServer({"run": 'echo "got $SHOP_TOKEN" > got.txt'}) as server:
        agent.evolve(endpoint=Endpoint(server.url, "scripted"), limits=Limits(1))
    assert "saw [masked]" in server.said(0) and agent.harness.read("got.txt") == "got \n"
    assert "Quokka77" not in agent.harness.read(".evoundo/evolve.json")


def test_an_edit_replaces_no_folder_or_link_and_a_bad_path_does_not_end_the_run(agent):
    agent.harness.write({"skills/a.md": "a\n"})
    (agent.harness.root / "link.txt").symlink_to("steps.txt")
    before, paths = agent.harness.tree(), ("skills", "link.txt", "steps.txt/x", ".evoundo/x", "x" * 300)
    with ModelServer(*(edit("", "x", path) for path in paths)) as server:
        result = agent.evolve(endpoint=Endpoint(server.url, "scripted"), limits=Limits(len(paths)))
    assert (result.ending, agent.harness.tree()) == ("out of rounds", before)
