"""Files made from one template, each with an identity that only its own lines show.

An undo follows a file that was moved, or is a conflict. It never edits one that was made after the other was deleted.
Run this file with seeds to try more: 0 20000.
"""

import sys
from collections import Counter
from random import Random

from evoundo import Conflict, recover

NAMES = ["deploy", "backup", "search", "notify", "triage", "invoice"]
# Where a thing lies, the lines that are its own, a line of the template, and the line that the mutation changes.
SHAPES = [
    ("skills/{0}/SKILL.md", ["# {0}", "Use it for {1}."], "- Step {0} is to check the result twice.", "Try {0} times."),
    ("commands/{0}.md", ["title: {0}", "description: {1}"], "- Step {0} is to check the result.", "Try {0} times."),
    ("agents/{0}/config.yaml", ["role: {0}", "queue: {1}"], "option_{0}: the usual value", "retries: {0}"),
    ("profiles/{0}.toml", ['host = "{1}"', 'user = "u{1}"'], 'option_{0} = "the usual value"', "retries = {0}"),
    ("tools/{0}.py", ['NAME = "{0}"', 'URL = "{1}"'], 'OPTION_{0} = "the usual value"', "RETRIES = {0}"),
    ("bin/{0}.sh", ["job={0}", "target={1}"], "echo step {0} of the usual work", "retries={0}"),
]
LICENCE = "".join(f"Clause {number} of the licence says what you may do.\n" for number in range(60)).encode()


def thing(shape, size, licensed, name, retries, *, path_name=None, more=""):
    where, own, template, setting = shape
    lines = [line.format(name, name[::-1]) for line in own]
    lines += [*map(template.format, range(size)), setting.format(retries), template.format("last"), more]
    path = where.format(path_name or name)
    beside = {f"{path.rpartition('/')[0]}/LICENSE": LICENCE} if licensed and path.count("/") > 1 else {}
    return {path: "\n".join(lines).encode(), **beside}


def trial(seed):
    """What happened later, and how the undo answered. It raises if that was wrong."""
    random = Random(seed)
    kind = random.choice(SHAPES), random.randint(1, 25), random.random() < 0.5
    name, other, *peers = random.sample(NAMES, random.randint(2, 4))
    rest = {path: data for peer in peers for path, data in thing(*kind, peer, 5).items()}
    event = random.choice(["moved", "moved and grown", "replaced", "replaced"])
    more = kind[0][2].format("more") + "\n" if event != "moved" and random.random() < 0.7 else ""
    heir = other if event == "replaced" else name
    before, after = (rest | thing(*kind, name, retries) for retries in (3, 5))
    now, followed = (rest | thing(*kind, heir, retries, path_name=other, more=more) for retries in (5, 3))
    try:
        result = recover(before, after, now)
    except Conflict:
        return event, "conflict"
    assert event != "replaced" and result == followed, f"seed {seed}: {event} {kind[0][0]} {kind[1:]} {len(peers)}"
    return event, "followed"


def test_a_moved_file_is_followed_and_a_look_alike_is_not():
    answers = Counter(map(trial, range(400)))
    assert answers["moved", "conflict"] == 0 and answers["replaced", "conflict"] > 150
    assert answers["moved and grown", "followed"] > 2 * answers["moved and grown", "conflict"]


if __name__ == "__main__":
    print(Counter(map(trial, range(int(sys.argv[1]), int(sys.argv[2])))))
