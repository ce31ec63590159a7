import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import evoundo


def test_the_view_is_private_and_removed(harness):
    guard = harness.guard({"skills/a.md": "# A\n"})
    with guard.transaction("rename") as tx:
        (tx.path / "skills").rename(tx.path / "library")
        assert set(harness.tree()) == {"skills", "skills/a.md"}
    assert (set(harness.tree()), tx.path.exists()) == ({"library", "library/a.md"}, False)
    assert any("files" in text for text in tx.verdict.not_checked)


def test_an_exception_drops_the_edits(harness):
    guard = harness.guard({"a.md": "one\n"})
    with pytest.raises(ZeroDivisionError), guard.transaction() as tx:
        (tx.path / "a.md").write_text("two\n")
        raise ZeroDivisionError
    assert (harness.read("a.md"), tx.verdict, guard.log(), tx.path.exists()) == ("one\n", None, [], False)


def test_a_tool_hides_its_view_and_explains_a_refusal(harness):
    @harness.guard({"c.json": "{}"}).tool
    def save(root, text: str) -> int:
        """Replaces the config."""
        return (root / "c.json").write_text(text)

    assert (list(inspect.signature(save).parameters), save.__doc__) == (["text"], "Replaces the config.")
    assert save(text='{"a": 1}') == 8
    with pytest.raises(evoundo.Refused, match=r"syntax at c\.json"):
        save("{")
    assert harness.read("c.json") == '{"a": 1}'


def remember(root, fact):
    with (root / "memory.md").open("a") as file:
        file.write(f"- {fact}\n")


def test_threads_share_one_guard(harness):
    tool = harness.guard({"memory.md": "- first\n"}).tool(remember)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tool, ["tea", "jazz", "rain", "maps"]))
    assert sorted(harness.read("memory.md").split()[1::2]) == ["first", "jazz", "maps", "rain", "tea"]


def test_async_tools_run_side_by_side(harness):
    @harness.guard({"memory.md": "- first\n"}).tool
    async def tool(root, fact, everyone):
        await everyone.wait()
        remember(root, fact)

    async def both():
        everyone = asyncio.Barrier(2)
        await asyncio.gather(tool("tea", everyone), tool("jazz", everyone))

    asyncio.run(both())
    assert sorted(harness.read("memory.md").split()[1::2]) == ["first", "jazz", "tea"]


def test_a_method_can_be_a_tool_and_a_generator_cannot(harness):
    guard = harness.guard({"memory.md": "- first\n"})

    class Agent:
        @guard.tool
        def learn(self, root, fact):
            remember(root, fact)

    def stream(root):
        yield

    Agent().learn("tea")
    assert harness.read("memory.md") == "- first\n- tea\n"
    with pytest.raises(evoundo.InputError, match="generator"):
        guard.tool(stream)
