"""A setting moves a real agent's memory, the agent writes there, and the setting is undone."""

import json

from agents.claude_code import SETTINGS, ClaudeCode
from agents.codex import CONFIG as CODEX_CONFIG
from agents.codex import Codex
from agents.hermes import CONFIG as HERMES_CONFIG
from agents.hermes import Hermes
from agents.openclaw import CONFIG as OPENCLAW_CONFIG
from agents.openclaw import OpenClaw
from agents.steps import Tool, Work, Write

FACT = "The kettle is descaled on Sundays."


def guard(day, command):
    output = day.machine.run(f"evoundo -C {day.agent.folders[0]} {command} --json", statuses=(0, 1))
    return json.loads(output[output.index("{") :])


def start(day, preset, more=""):
    """The laws and the agent's own check of its config are tested elsewhere, and would double the time."""
    policy = f'preset = "{preset}"\nverify.states = 1\nverify.timeout = 300\n{more}'
    day.machine.write({f"{day.agent.folders[0]}/evoundo.toml": policy})
    guard(day, "init")


def replaced(day, file, old, new):
    text = day.machine.path(file).read_text()
    assert old in text
    return text.replace(old, new, 1)


def propose(day, file, old, new):
    change = {"after": {file.split("/", 2)[2]: replaced(day, file, old, new)}}
    day.machine.write({"~/change.json": json.dumps(change)})
    return guard(day, "propose --file ~/change.json")


def edit(day, file, old, new):
    day.machine.write({file: replaced(day, file, old, new)})
    return day.journal(day.agent.folders[0])[-1]["id"]


def is_in_the_prompt(day):
    first = len(day.model.requests)
    day.play([])
    return FACT in str(day.model.requests[first:])


def conflicts(day, id):
    return [conflict["address"] for conflict in guard(day, f"undo {id}")["conflicts"]]


def test_hermes_moves_its_facts(new_day):
    day = new_day(Hermes)
    store = "memory: {provider: holographic}\nplugins: {hermes-memory-store: {db_path: $HERMES_HOME/memory_store.db}}\n"
    day.machine.write({HERMES_CONFIG: day.machine.path(HERMES_CONFIG).read_text() + store})
    start(day, "hermes", '[[probes]]\nname = "hermes config"\noff = true\n')
    harmless = propose(day, HERMES_CONFIG, "$HERMES_HOME", "~/.hermes")
    assert (harmless["decision"], harmless["states"]["kinds"]["workload"]) == ("held", 1)
    verdict = propose(day, HERMES_CONFIG, "memory_store.db", "facts.db")
    assert verdict["recoverability"] == "irreversible" and not day.machine.path("~/.hermes/facts.db").exists()
    id = guard(day, f"approve --force {verdict['id']}")["id"]
    day.play([Work(Tool("fact_store", {"action": "add", "content": FACT}), prints="added")])
    assert any(address.startswith("facts.db") for address in conflicts(day, id))


class UnusedOpenClaw(OpenClaw):
    def first_turn(self):
        """It costs 25 s of CPU, and the workload needs none."""


def test_openclaw_does_not_find_a_note_in_another_workspace(new_day):
    day = new_day(UnusedOpenClaw)
    start(day, "openclaw", '[[probes]]\nname = "openclaw config"\noff = true\n')
    verdict = propose(day, OPENCLAW_CONFIG, '"defaults": {', '"defaults": {"workspace": "~/.openclaw/desk",')
    assert verdict["recoverability"] == "irreversible", verdict["not_checked"]
    assert not day.machine.path("~/.openclaw/desk").exists()


def test_claude_code_moves_its_memory(new_day):
    day = new_day(ClaudeCode)
    start(day, "claude-code")
    id = edit(day, SETTINGS, "{", '{"autoMemoryDirectory": "~/.claude/notes",')
    day.play([Work(Write("~/.claude/notes/MEMORY.md", f"- {FACT}\n"))])
    assert is_in_the_prompt(day) and any(address.startswith("notes") for address in conflicts(day, id))
    guard(day, f"undo {id} --leave-data")
    assert not is_in_the_prompt(day)


def test_codex_moves_its_memory(new_day):
    day = new_day(Codex)
    day.machine.write({CODEX_CONFIG: "features.memories = true\n" + day.machine.path(CODEX_CONFIG).read_text()})
    start(day, "codex")
    id = edit(day, CODEX_CONFIG, "features.", 'memories.version = "v2"\nfeatures.')
    day.machine.write({"~/.codex/memories_v2/memory_summary.md": f"v1\n{FACT}\n"})  # a model writes it hours later
    assert is_in_the_prompt(day) and any(address.startswith("memories_v2") for address in conflicts(day, id))
    guard(day, f"undo {id} --leave-data")
    assert not is_in_the_prompt(day)
