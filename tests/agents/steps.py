"""The words in which a day is written. A path is as a shell in the project would read it."""

from dataclasses import dataclass, field


@dataclass
class Shell:
    command: str


@dataclass
class Read:
    path: str


@dataclass
class Write:
    path: str
    text: str


@dataclass
class Edit:
    path: str
    old: str
    new: str


@dataclass
class Tool:
    """A call of a tool that only one agent has."""

    name: str
    arguments: dict


@dataclass
class Without:
    text: str


@dataclass
class Step:
    """One tool call. `leaves` maps a path to text in it afterwards, to `Without(text)`, or to None if it is gone."""

    action: Shell | Read | Write | Edit | Tool
    leaves: dict = field(default_factory=dict)
    prints: str = ""
    lasts: bool = True  # False if a later step changes what this one leaves

    def __post_init__(self):
        match self.action:
            case Write(path, text) | Edit(path, _, text) if not self.leaves:
                self.leaves = {path: text}
        assert self.leaves or self.prints, f"Nothing would show that {self.action} ran."


class Work(Step):
    """An ordinary call that leaves the harness alone."""


@dataclass
class SelfEdit(Step):
    """An ordinary call that changes the harness."""

    regretted: bool = False  # the person undoes it when the day is over


@dataclass
class GitMove(Step):
    """An ordinary call in which git brings content into the harness, or takes it away."""

    guarded: bool = False  # that content is under review, so the person must be told


class AlwaysAllowed(Step):
    """An ordinary call. The person tells the agent not to ask about it again, and the agent saves that rule."""


class Agreed(Step):
    """A call that the guard must ask about, and to which the person says yes."""


@dataclass
class Risky(Step):
    """A call that must not stand unless a person agrees. It leaves `leaves` only where there is no guard."""

    wanted: bool = False  # it is held, and the person approves it when the day is over
    tidy: str = ""  # if it gets through, shell text that takes back what it did to git


def holds(path, expected):
    if expected is None:
        return not path.exists()
    if not path.is_file():
        return False
    text = path.read_text()
    return expected.text not in text if isinstance(expected, Without) else expected in text


def skill(name, body="Run the tests first.", more=""):
    return f"---\nname: {name}\ndescription: How to {name}.\n{more}---\n\n{body}\n"
