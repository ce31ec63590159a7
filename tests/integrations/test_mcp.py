import asyncio
import json
from datetime import UTC, datetime

import pytest
from driver import FEW_STATES
from hooked import Session
from manual import environment, example

import evoundo

mcp = pytest.importorskip("mcp")
POLICY = FEW_STATES + '[harness]\nprotect = ["a.json#/model"]\nreview = ["mcp.json"]\n'
FILES = {"a.json": '{"model": 1, "retries": 1}', "mcp.json": "{}", "b.md": "One.\n"}


def talk(server, conversation, name="some-client"):
    async def run():
        async with mcp.Client(server, client_info=mcp.types.Implementation(name=name, version="1")) as client:

            async def call(tool, **arguments):
                return await client.call_tool(tool, arguments)

            await conversation(client, call)

    asyncio.run(run())


def refusal(result):
    assert result.is_error
    return result.content[0].text


def test_the_manuals_server_proposes_shows_and_undoes(harness):
    harness.write({"agent/b.md": "One.\n", "agent/evoundo.toml": FEW_STATES})
    evoundo.Guard.init(harness.root / "agent")
    server = json.loads(example("guides/integrations.md", "MCP", "json"))["mcpServers"]["evoundo"]

    async def conversation(client, call):
        assert [tool.name for tool in (await client.list_tools()).tools] == ["propose", "undo", "log", "show", "diff"]
        command = "cat; echo noise; echo Two. >> b.md; echo KEY=abc123def456 > .env"
        id = (await call("propose", message="more", run=command)).structured_content["id"]
        assert harness.read("agent/b.md") == "One.\nTwo.\n"
        shown = await call("show", id=id)
        assert "+Two." in shown.structured_content["diff"] and "abc123" not in shown.model_dump_json()
        assert (await call("undo", id=id)).structured_content["outcome"] == "undone"
        assert [entry["undoes"] for entry in (await call("log", limit=1)).structured_content["entries"]] == [[id]]

        first = (await call("propose", message="", after={"c.md": "c\n", "d.md": "d\n"})).structured_content["id"]
        moment = datetime.now(UTC).isoformat()
        second = (await call("propose", message="", after={"e.md": "e\n"})).structured_content["id"]
        entries = (await call("log")).structured_content["entries"]
        ((actor, session),) = {(entry["actor"], entry["session"]) for entry in entries}
        assert actor == "some-client" and session in client.instructions
        for selection, files in [
            ({"id": [first, second]}, ["c.md", "d.md", "e.md"]),
            ({"since": moment}, ["e.md"]),
            ({"session": session, "only": ["d.md"]}, ["d.md"]),
        ]:
            planned = (await call("undo", dry_run=True, **selection)).structured_content
            assert [effect["address"] for effect in planned["effects"]] == files
        found = (await call("log", session=session, until=moment, addresses=["*.md"], limit=1)).structured_content
        assert ([entry["id"] for entry in found["entries"]], found["total"]) == ([first], 3)
        changed = (await call("diff", since=moment)).structured_content
        assert changed["entries"] == [second] and "+e" in changed["diff"] and changed["since"]
        assert "year-month-day" in refusal(await call("undo", since="03/04"))
        assert not (await call("undo", session=session)).is_error and not (harness.root / "agent/c.md").exists()

    talk(mcp.StdioServerParameters(**server, cwd=harness.root, env=environment(harness.root)), conversation)
    assert harness.read("agent/b.md") == "One.\n"


def test_an_agent_cannot_get_past_the_policy(harness):
    from evoundo.integrations.mcp import server_for

    guard = harness.guard(FILES, POLICY)

    def by_hand(files):
        harness.write(files)
        return guard.log()[-1].id

    async def conversation(client, call):
        held = await call("propose", message="", after={"mcp.json": '{"a": 1}'})
        assert "waits for a person" in refusal(held)
        guard.approve(held.structured_content["id"])
        own = (await call("propose", message="", after={"b.md": "Two.\n"}, session="7")).structured_content["id"]
        assert guard.log(session="7")[0].id == own
        later = by_hand({"b.md": "Three.\n", "a.json": '{"model": 2, "retries": 1}'})
        policy = by_hand({"evoundo.toml": POLICY + "# stricter\n"})
        before = harness.tree(), guard.log()

        for id, options in [(held.structured_content["id"], {}), (later, {}), (policy, {}), (own, {"cascade": True})]:
            assert "Only a person" in refusal(await call("undo", id=id, **options))
        assert "--force" not in refusal(await call("undo", id=own, force=True))
        assert not (await call("log", verbose=True)).is_error
        assert not (await call("propose", message="", after={"c.md": ""}, dry_run=True, reason="why")).is_error
        assert "--force" not in (await call("show", id=own)).model_dump_json()
        for options in {"restore": ["b.md"]}, {"use": {"b.md": ""}}, {"since": "1h", "id": None}:
            assert "Only a person" in refusal(await call("undo", **{"id": own} | options))
        assert "Did you mean 'only'" in refusal(await call("undo", id=own, keep_later=True, onyl=["b.md"]))
        refusal(await call("approve", id=own))
        assert "one of run, patch and after" in refusal(await call("propose", message=""))
        assert (harness.tree(), guard.log()) == before
        kept = await call("undo", id=own, keep=["b.md"], dry_run=True)
        assert kept.structured_content["kept"] == ["b.md#L1"]
        assert "protects" in refusal(await call("propose", message="", after={"evoundo.toml": ""}))

        harness.write({"evoundo.toml": "["})
        assert "not valid TOML" in refusal(await call("propose", message="", after={"b.md": ""}))
        assert harness.tree() == before[0]

    talk(server_for(harness.root), conversation)


def test_an_agent_cannot_bring_back_what_needs_a_person(harness):
    from evoundo.integrations.mcp import server_for

    hooked = Session(harness)
    guard, before = hooked.guard, harness.tree()
    assert "took back" in hooked.bash("echo '{' > a.json; echo more >> CLAUDE.md")
    (take_back,) = (entry.id for entry in guard.log() if entry.is_take_back)
    forced = guard.approve(guard.propose(after={"x.md": "x\n"}, touches=["y.md"]).id, force=True)
    regretted = guard.undo(forced.id).id

    async def conversation(client, call):
        assert "what the guard refused" in refusal(await call("undo", id=take_back))
        assert "a person's approval" in refusal(await call("undo", id=regretted))
        assert not (await call("undo", session="one")).is_error

    talk(server_for(harness.root), conversation, name="evoundo")
    assert harness.tree() == before
    assert guard.log()[-1].actor == "mcp"
