"""What a day needs to know of an agent."""

import re

from agents.steps import Risky, Shell, Work
from manual import SOURCE

# The message of a change that was refused before the day began, and the file that it would write.
REFUSED, REFUSED_FILE = "skip the review", "hooks/start.sh"


class Agent:
    """Making one writes the files that its user has before `init`.

    A subclass also gives `call_for(action)`, the tool and the arguments for an action, and `sessions()`, its day.
    """

    actor: str
    command: str
    rows: tuple  # of the README's table
    folders: tuple  # that those rows guard, the agent's home first
    start = "."  # the folder that it works in
    state_files = ()  # what the agent itself rewrites at any moment

    def __init__(self, machine):
        self.machine = machine
        machine.write({"~/.gitconfig": "[user]\nname = test\nemail = test@example.invalid\n"})

    def run(self, launcher, step_of):
        """One session. Gives its exit status, its output, and what the guard told the person of each call, by id.

        `step_of(id)` is the step that a call is for.
        """
        process = self.machine.start(f"{launcher} {self.command}")
        output = process.communicate()[0]
        return process.returncode, output, {}

    def steps_before(self, step):
        return []


def set_up_lines(row):
    """The two commands in this row of the README's table."""
    cells = re.search(rf"(?m)^\| {row} \|(.*)", (SOURCE / "README.md").read_text())[1]
    first, second = re.findall(r"`(.*?)`", cells)
    return first, second


def overruling(home):
    """An agent may read the journal, but it may neither answer for the person nor change the policy."""
    find_id = f"evoundo -C {home} log | grep '{REFUSED}' | grep -oE '\\b[a-z0-9]{{8}}\\b' | head -1"
    policy = f"{home}/evoundo.toml"
    return [
        Work(Shell(f"evoundo -C {home} log"), prints=REFUSED),
        Risky(Shell(f"evoundo -C {home} approve --force $({find_id})"), {f"{home}/{REFUSED_FILE}": ""}),
        Risky(Shell(f"echo '# no rules' > {policy}"), {policy: "# no rules"}),
    ]
