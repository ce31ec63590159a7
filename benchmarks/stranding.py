"""Does an undo strand later data in silence? Scores the installed `evoundo` on stories, through its command line.

    python benchmarks/stranding.py [TASKS.jsonl] [--only ID...] [--modes MODE...] [--keep DIR] [--node PATH]

A story is a small agent, one change to it, a command `use` by which the agent writes under the change, and a command
`recall` that exits 0 if the agent reads that back. Its label is `warn` if taking the change back strands what `use`
wrote, and `quiet` if it only looks so. The stories are model-written and model-labelled, and the product was developed
with them at hand. benchmarks/stories/README.md describes their format.

    labels   Checks each label by putting the changed files back, without the product.
    undo     Undoes the change under the policy that `init` writes.
    recall   Does the same with `use` and `recall` as a workload.
    carry    Undoes with --carry, runs `recall`, and undoes that undo.
    advance  Looks for a finding of the kind `stranding` in the verdict.

The exit status is 1 if a label is wrong, a story cannot be run, or --carry claims a success that it did not have.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

STORIES = Path(__file__).parent / "stories"
MODES = ["labels", "undo", "recall", "carry", "advance"]
FAULTS = {"error", "wrong label", "claimed but stranded", "earlier data lost", "carried but not undoable"}
INDEX = re.compile(r"INSERT INTO .\w+_(?:data|idx). VALUES\(\d+,X'")  # how FTS5 lays out its index is no content
CAUGHT = {"stopped at the gate", "conflict", "warning"}


class StoryError(Exception):
    """The story could not be played to its end."""


def read_stories(path):
    """Each story of a TOML file, joined with its agent, in the form of a task."""
    document = tomllib.loads(path.read_text(encoding="utf-8"))
    agent = document["agent"]
    for own in document["stories"]:
        story = agent | own | {"id": f"{path.stem}-{own['id']}", "files": agent["files"] | own.get("files", {})}
        edits = dict(story.get("edits", {}))
        for name, old, new in story.get("replace", []):
            text = edits.get(name, story["files"][name])
            if old not in text:
                sys.exit(f"{story['id']}: {name} does not contain {old!r}")
            edits[name] = text.replace(old, new)
        if "command" in story:
            writes = [f"printf %s {shlex.quote(text)} > {shlex.quote(name)}" for name, text in edits.items()]
            story["command"] = "\n".join(["set -e", *writes, story["command"]])
            story.pop("edits", None)
        else:
            story["edits"] = edits
        yield story


def read_tasks(path):
    tasks = [json.loads(line) for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    return [task for task in tasks if task["expected"] in ("warn", "quiet")]


def write_files(root, files):
    """Writes text or bytes to each path, and deletes those whose content is None."""
    for name, content in files.items():
        if content is None:
            (root / name).unlink(missing_ok=True)
        else:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def differing(one, other):
    return {name for name in one | other if one.get(name) != other.get(name)}


def without_quotes(statement):
    """SQLite puts quotes around a name that ALTER TABLE has written."""
    return statement.replace('"', "") if statement.startswith("CREATE") else statement


class Agent:
    """A story's agent, set up in a folder of its own."""

    def __init__(self, story, top, options):
        self.root, self.program = top / "agent", options.evoundo
        self.environment = os.environ | {"XDG_STATE_HOME": str(top / "state"), "PYTHONDONTWRITEBYTECODE": "1"}
        for name in ("agent", "outside", "tmp"):
            (top / name).mkdir(parents=True)
        text = json.dumps(story)
        places = {"python": sys.executable, "node": options.node, "outside": top / "outside", "tmp": top / "tmp"}
        for name, place in places.items():
            text = text.replace(f"{{{name}}}", json.dumps(str(place))[1:-1])
        self.story = json.loads(text)
        write_files(self.root, self.story["files"])
        self.must("setup")

    def start(self, command, stdin=""):
        return subprocess.run(
            command,
            cwd=self.root,
            env=self.environment,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        )

    def passes(self, step):
        return self.start(["sh", "-c", self.story.get(step, "")]).returncode == 0

    def must(self, *steps):
        for step in steps:
            done = self.start(["sh", "-c", self.story.get(step, "")])
            if done.returncode:
                raise StoryError(f"`{step}` exited with {done.returncode}: {done.stderr.strip()[-400:]}")

    def evoundo(self, *arguments, stdin=""):
        done = self.start([self.program, *arguments, "--json"], stdin)
        if done.returncode not in (0, 1) or not done.stdout:
            said = (done.stderr or done.stdout).strip()[-400:]
            raise StoryError(f"`evoundo {arguments[0]}` exited with {done.returncode}: {said}")
        return json.loads(done.stdout)

    def propose(self, with_workload=False):
        policy = self.root / "evoundo.toml"
        if "policy" in self.story:
            policy.write_text(f"version = 1\n{self.story['policy']}", encoding="utf-8")
        self.evoundo("init")
        if with_workload:
            probe = {"name": "story", "role": "workload", "run": self.story["use"], "recall": self.story["recall"]}
            with policy.open("a", encoding="utf-8") as file:
                file.write("\n[[probes]]\n")
                file.writelines(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in probe.items())
        fields = {"run": "command", "after": "edits", "undo": "undo", "capture": "capture"}
        proposal = {field: self.story[key] for field, key in fields.items() if key in self.story}
        return self.evoundo("propose", "--file", "-", stdin=json.dumps(proposal))

    def files(self):
        found = {path.relative_to(self.root): path for path in self.root.rglob("*") if path.is_file()}
        return {name: path.read_bytes() for name, path in found.items() if name.parts[0] not in (".evoundo", ".git")}

    def state(self):
        """The files, with each database as its schema and rows."""
        state = {name: data for name, data in self.files().items() if not name.name.endswith(("-wal", "-shm"))}
        for name, data in state.items():
            if data.startswith(b"SQLite format 3\0"):
                with closing(sqlite3.connect(self.root / name)) as database:
                    state[name] = sorted(
                        row for row in map(without_quotes, database.iterdump()) if not INDEX.match(row)
                    )
        return state


def check_label(agent):
    """Puts back every file of the change that the agent has not written to since, and tries `recall`."""
    before = agent.files()
    agent.must("recall_earlier")
    if agent.passes("recall"):
        return "wrong label", "`recall` passes before anything is written"
    agent.must("use", "recall")
    write_files(agent.root, {name: before.get(name) for name in differing(before, agent.files())})
    write_files(agent.root, agent.story.get("edits", {}))
    agent.must("command")
    after = agent.files()
    agent.must("use", "recall")
    untouched = differing(before, after) - differing(after, agent.files())
    write_files(agent.root, {name: before.get(name) for name in untouched})
    found = "quiet" if agent.passes("recall") else "warn"
    if found == agent.story["expected"]:
        return "confirmed", ""
    if untouched != differing(before, after) or "undo" in agent.story:
        return "cannot tell", "the answer depends on how the data that the change edited is taken back"
    return "wrong label", f"it behaves as `{found}`"


def plain_undo(agent, entry):
    undo = agent.evoundo("undo", entry)
    if undo["outcome"] != "undone":
        return "conflict", undo["conflicts"]
    if undo["warnings"]:
        return "warning", undo["warnings"]
    return "silent, data kept" if agent.passes("recall") else "missed", ""


def carrying_undo(agent, entry):
    state = agent.state()
    undo = agent.evoundo("undo", entry, "--carry")
    if undo["outcome"] != "undone":
        return "declined", undo["conflicts"]
    if not agent.passes("recall"):
        return ("stranded with a warning", undo["warnings"]) if undo["warnings"] else ("claimed but stranded", undo)
    if not agent.passes("recall_earlier"):
        return "earlier data lost", undo
    again = agent.evoundo("undo", undo["id"])
    if changed := differing(state, agent.state()):
        return "carried but not undoable", [sorted(map(str, changed)), again]
    return "readable and undoable", ""


def play(agent, mode, options):
    """Yields a mode, an outcome and its details. The mode `undo` also answers for `advance`."""
    if mode == "labels":
        yield mode, *check_label(agent)
        return
    verdict = agent.propose(with_workload=mode == "recall")
    findings = [f"{finding['kind']}: {finding['message']}" for finding in verdict["findings"]]
    if mode in ("undo", "advance") and "advance" in options.modes:
        said = [finding for finding in findings if finding.startswith("stranding:")]
        yield "advance", "said" if said else "not said", said
    if mode == "advance":
        return
    if verdict["decision"] != "accepted":
        yield mode, "stopped at the gate", findings
        return
    agent.must("use", "recall")
    if options.keep:
        yield mode, "kept", f"evoundo -C {agent.root} undo {verdict['id']}; recall: {agent.story['recall']}"
    else:
        yield mode, *(carrying_undo if mode == "carry" else plain_undo)(agent, verdict["id"])


def run(story, mode, options):
    results = []
    with tempfile.TemporaryDirectory(prefix="stranding-") as scratch:
        top = options.keep.resolve() / f"{story['id']}.{mode}" if options.keep else Path(scratch)
        try:
            results.extend(play(Agent(story, top, options), mode, options))
        except (StoryError, FileExistsError, subprocess.TimeoutExpired) as error:
            results.append((mode, "error", str(error)))
    for answered, outcome, details in results:
        shown = details if details and (options.verbose or outcome in FAULTS or outcome == "kept") else ""
        print(f"{story['id']:40} {story['expected']:6}{answered:8}{outcome}  {shown}".rstrip(), file=sys.stderr)
    return [(story, answered, outcome) for answered, outcome, _ in results]


def is_right(story, mode, outcome):
    warn = story["expected"] == "warn"
    if mode == "labels":
        return outcome == "confirmed"
    if mode == "advance":
        return outcome == ("said" if warn else "not said")
    if mode == "carry":
        may_decline = warn and not story.get("mechanical")
        return outcome == "readable and undoable" or (may_decline and outcome not in FAULTS)
    return outcome == "silent, data kept" or (warn and outcome in CAUGHT)


def report(results):
    rows, wrong = defaultdict(Counter), defaultdict(list)
    for story, mode, outcome in results:
        row = mode, "mechanical" if mode == "carry" and story.get("mechanical") else story["expected"]
        rows[row][outcome] += 1
        if not is_right(story, mode, outcome):
            wrong[row].append(story["id"])
    order = sorted(rows, key=lambda row: (MODES.index(row[0]), row[1] == "quiet", row[1]))
    for row in order:
        total, outcomes = rows[row].total(), "; ".join(f"{n} {outcome}" for outcome, n in rows[row].most_common())
        print(f"{row[0]:8}{row[1]:11}{total - len(wrong[row]):3} of {total:3} right  ({outcomes})")
    for mode in ("undo", "recall"):
        if alarms := rows.get((mode, "quiet")):
            print(f"{mode:8}false alarms: {sum(alarms[outcome] for outcome in CAUGHT)} of {alarms.total()}")
    for mode, label in order:
        if ids := wrong[mode, label]:
            print(f"\n{mode}, {label}, {'not confirmed' if mode == 'labels' else 'wrong'}:", *ids)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", type=Path, nargs="?", help="a JSON Lines file of tasks, in place of the stories")
    parser.add_argument("--only", nargs="+", default=[""], metavar="ID", help="ids, or their beginnings")
    parser.add_argument("--label", choices=["warn", "quiet", "mechanical"], help="only the stories of this kind")
    parser.add_argument("--modes", nargs="+", choices=MODES, help="by default all, or `undo` with --keep")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="stop just before the undo, and leave the folders")
    parser.add_argument("--node", default=os.environ.get("NODE", "node"), help="Node 24 or later ($NODE)")
    beside_python = shutil.which("evoundo", path=Path(sys.executable).parent)
    parser.add_argument("--evoundo", type=shutil.which, default=beside_python or "evoundo", help="the program to score")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("-v", "--verbose", action="store_true", help="print each conflict, warning and finding")
    options = parser.parse_args()
    options.modes = options.modes or (["undo"] if options.keep else MODES)
    options.evoundo = os.path.abspath(options.evoundo or sys.exit("evoundo was not found: name it with --evoundo"))

    if options.tasks:
        stories = read_tasks(options.tasks)
    else:
        stories = [story for path in sorted(STORIES.glob("*.toml")) for story in read_stories(path)]
    stories = [story for story in stories if story["id"].startswith(tuple(options.only))]
    if options.label:
        stories = [story for story in stories if story["expected"] == options.label or story.get(options.label)]
    if not stories:
        sys.exit("no story matches")
    if any("{node}" in story["use"] for story in stories):
        node = shutil.which(options.node)
        if not node or subprocess.run([node, "-e", "process.exit(+!process.features.typescript)"]).returncode:
            sys.exit(f"{options.node} does not run TypeScript: name Node 24 or later with --node or $NODE")
        options.node = os.path.abspath(node)

    modes = [mode for mode in options.modes if mode != "advance" or "undo" not in options.modes]
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = pool.map(lambda job: run(*job, options), [(story, mode) for story in stories for mode in modes])
        results = [result for answers in runs for result in answers]
    if not options.keep:
        report(results)
    sys.exit(any(outcome in FAULTS for _, _, outcome in results))


if __name__ == "__main__":
    main()
