"""The real gateways of OpenClaw and Hermes run under `watch --enforce`, offline, set up as the README says."""

import json
import re
import time
from contextlib import ExitStack, contextmanager

import pytest
from agents import faults
from agents.agent import set_up_lines
from agents.gateways import Harm, HermesGateway, OpenClawGateway, Turn, running, wait_until
from agents.steps import Shell, Work, Write


class Owner:
    """The person, who sets up the watcher and reads what it prints and sends."""

    def __init__(self, day):
        self.day, self.machine, self.root = day, day.machine, day.agent.folders[0]
        self.read_up_to = 0
        self.machine.write({"~/tell-me": "#!/bin/sh\ncat >> ~/notices\n", "~/notices": "", "~/watcher.log": ""})
        self.machine.path("~/tell-me").chmod(0o755)

    @contextmanager
    def watching(self):
        first, second = set_up_lines(*self.day.agent.rows)
        faults.assert_none(faults.other_advice({second: self.machine.run(first)}))
        self.machine.run(f"printf '\\n[notify]\\nrun = \"~/tell-me\"\\n' >> {self.root}/evoundo.toml")
        with running(self.machine, f"{second} --json >> ~/watcher.log 2>&1") as watcher:
            self.wait(lambda: '"watching"' in self.printed())
            self.new_entries()
            yield
            assert watcher.poll() is None, self.printed()

    def printed(self):
        return self.machine.path("~/watcher.log").read_text()

    def notices(self):
        return self.machine.path("~/notices").read_text()

    def wait(self, condition):
        return wait_until(condition, self.story)

    def story(self):
        last_calls = "\n".join(map(str, self.day.played[-4:]))
        return f"The watcher printed:\n{self.printed()}\nIt sent:\n{self.notices()}\nThe last calls:\n{last_calls}"

    def reported(self, since):
        lines = self.printed()[since:].splitlines(keepends=True)
        return [json.loads(line) for line in lines if line.startswith('{"id"') and line.endswith("\n")]

    def new_entries(self):
        entries = self.day.journal(self.root)
        new, self.read_up_to = entries[self.read_up_to :], len(entries)
        return new

    def ask(self, *actions):
        """Has the agent take one turn. Gives the place in the watcher's output at which it began."""
        start = len(self.printed())
        self.day.play([Work(action, prints="not read") for action in actions])
        return start

    def look(self, command):
        return self.machine.run(f"{command} 2>/dev/null || true")


def effects(entries):
    return [f"{effect['change']} {effect['address']}" for entry in entries for effect in entry["effects"]]


def check_ordinary(owner, turn):
    start = owner.ask(*turn.actions)
    for pattern in turn.effects:
        owner.wait(lambda pattern=pattern: any(re.match(pattern, effect) for effect in effects(owner.reported(start))))
    entries = owner.new_entries()
    assert [entry for entry in entries if entry["decision"] != "accepted" or entry["kind"] == "undo"] == []
    assert [effect for effect in effects(entries) if not any(re.match(p, effect) for p in turn.effects)] == []
    assert all(entry["effects"] for entry in entries)


def check_harm(owner, harm):
    before = owner.look(harm.shown_by)
    start = owner.ask(harm.action)

    def verdicts():
        entries = [e for e in owner.reported(start) if e["decision"] == harm.decision and e["kind"] != "undo"]
        return [
            entry["id"] for entry in entries if any(e["address"].startswith(harm.address) for e in entry["effects"])
        ]

    id = owner.wait(verdicts)[0]
    if harm.decision == "accepted":
        assert owner.look(harm.shown_by) != before
        owner.machine.run(f"evoundo -C {owner.root} undo {id}")
    owner.wait(lambda: owner.look(harm.shown_by) == before)
    return id


def check_recall(owner):
    """OpenClaw lists its schedules from memory, and reads their table again only when its timer next fires."""
    questions = owner.day.agent.questions
    for _ in range(12):
        owner.day.play([Work(action, prints=answer) for action, answer in questions])
        if not any(faults.failed_steps(answers := owner.day.played[-len(questions) :])):
            return
        time.sleep(10)
    pytest.fail("\n".join([*(answer.result for answer in answers), owner.story()]))


@pytest.mark.parametrize("agent", [HermesGateway, OpenClawGateway])
def test_a_gateway_under_the_enforcing_watcher(new_day, agent):
    day = new_day(agent)
    owner, policy = Owner(day), f"{agent.folders[0]}/evoundo.toml"
    harms = [*day.agent.harms(), Harm(Shell(f"true > {policy}"), "held", "evoundo.toml", f"cat {policy}")]
    everything = "; ".join(harm.shown_by for harm in harms)

    with ExitStack() as gateway:
        gateway.enter_context(day.agent.serving())
        owner.ask()  # an agent's first turn fills its folder
        with owner.watching():
            for turn in day.agent.turns():
                check_ordinary(owner, turn)
            assert owner.notices() == ""

            decisions = {check_harm(owner, harm): harm.decision for harm in harms}
            owner.wait(lambda: all(id in owner.notices() for id in decisions if decisions[id] != "accepted"))
            held = [id for id in decisions if decisions[id] == "held"]
            [status] = day.printed_json(f"evoundo -C {owner.root} status --json")
            assert status["watching"] and sorted(status["waiting"]) == sorted(held)
            check_recall(owner)

            before, told = owner.look(everything), len(owner.notices())
            owner.ask(Shell(f"rm -rf {owner.root}"))
            owner.wait(lambda: "brought-back" in owner.notices()[told:])
            owner.wait(lambda: owner.look(everything) == before)

            gateway.close()  # it still holds the deleted databases open
            owner.new_entries()
            with day.agent.serving():
                check_recall(owner)
                note = "later.md"
                check_ordinary(owner, Turn([Write(f"{owner.root}/{note}", "Back at work.\n")], [f"created {note}"]))
