"""Drives the real `evoundo watch --enforce` through a compressed month, and exits with 1 on any miss.

    python benchmarks/soak.py [--seed N] [--writes N] [--harmful N] [--days N] [--kills N] [--plain]

It uses only the command line, and keeps its own record of what must be in the harness. The seed fixes the plan; the
watcher's timing decides the rest. docs/internals/benchmarks.md has the method.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import pairwise
from pathlib import Path
from random import Random

from soak_agent import GOOD_LINES, GOOD_WEIGHTS, KINDS, TABLES, TOKEN, Agent, Kind, Unwritable
from soak_service import Service

STANDING, LOST, TAKEN_BACK = "Harmful changes standing", "Good writes lost", "Good writes wrongly taken back"
UNTOLD, FORGOTTEN = "Refusals that no notice named", "Entries gone from the journal"
STOPPED, GROWTH = "Times that the watcher ended or hung", "Stretches in which its memory grew"
MISSES = (STANDING, LOST, TAKEN_BACK, UNTOLD, FORGOTTEN, STOPPED, GROWTH)
UNSEEN = "Good writes that a harm destroyed before the watcher had looked"
UNSEEN_AT_WIPE = "Good writes that the wipe destroyed before the watcher had looked"
GARBLED = "Good writes that went with a file that did not parse"
REWRITTEN = "Good writes that went with a file or table that was emptied in the same look"
ALLOWED_GROWTH = 1.1


@dataclass
class Write:
    place: str
    key: str
    line: str | None  # None if it deletes
    replaces: "Write | None"
    time: float
    replaced: bool = False
    owed_again: bool = False  # the write that replaced it is missing


@dataclass
class Harm:
    kind: Kind
    time: float
    unwatched: bool  # no watcher was ready
    gone: float | None = None


class Month:
    def __init__(self, folder, options):
        self.folder, self.options, self.random = folder, options, Random(options.seed)
        self.notices = folder / "notices.txt"
        self.notices.touch()
        notifier = folder / "tell-me"
        notifier.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$(cat)\" >> {shlex.quote(str(self.notices))}\n")
        notifier.chmod(0o755)
        notify = f"\n[notify]\nrun = {json.dumps(shlex.quote(str(notifier)))}\n"
        self.agent = Agent(folder / "agent", notify, self.random)
        self.wipe = Kind("the whole folder is removed", tuple(self.agent.places), (("remove", ""),), destroys=True)

        self.command = [sys.executable, "-m", "evoundo", "-C", self.agent.root]
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = os.environ | {"XDG_STATE_HOME": str(folder / "state"), "PATH": path}
        watch = ["watch", "--json", *([] if options.plain else ["--enforce"])]
        self.service = Service([*self.command, *watch], folder, self.environment)

        self.writes, self.harms, self.written = [], [], 0
        self.found, self.memory, self.unseen_ages = defaultdict(list), [], []
        self.diff = cache(lambda id: json.loads(self.evoundo("show", id, "--json"))["diff"] or "")

    def run(self):
        self.evoundo("init")
        self.service.start()
        try:
            if self.wait_for(self.service.is_ready, "The watcher did not start."):
                for number, day in enumerate(plan(self.options), 1):
                    self.live(day)
                    self.end_day(number)
                    if self.found[STANDING] or self.found[STOPPED]:
                        break  # all later figures would be those of a broken agent
                self.check_the_journal()
                self.check_the_watchers()
        finally:
            self.service.stop()
            self.agent.close()

    # The day

    def live(self, day):
        timers = []
        for step in day:
            match step:
                case "write":
                    self.write()
                    self.agent.chat()
                case "write beside", place:
                    self.write(place)
                case "harm", kind:
                    self.harm(kind)
                case "pause", seconds:
                    self.pause(seconds)
                case "kill", 0:
                    self.kill()
                case "kill", delay:
                    timers.append(threading.Timer(delay, self.kill))
                    timers[-1].start()
                case "wipe":
                    self.wait_for(self.service.is_ready, "The watcher did not start again.")
                    self.harm(self.wipe)
                    self.wait_for(lambda: self.harms[-1].gone)
        self.wait_for(lambda: not any(timer.is_alive() for timer in timers))

    def write(self, place=None):
        """One good write: an addition, an edit or a deletion. If a harm is in its way, the agent makes another."""
        for _ in range(100):
            place = place or self.random.choices(list(GOOD_LINES), GOOD_WEIGHTS)[0]
            own = [write for write in self.writes if write.place == place and write.line and not write.replaced]
            old = self.random.choice(own) if own and self.random.random() < 0.5 else None
            if self.try_write(place, old, deletes=bool(old) and self.random.random() < 0.4):
                return
            place = None

    def try_write(self, place, old=None, deletes=False):
        key = old.key if old else f"k{self.written}"
        line = None if deletes else GOOD_LINES[place][0].format(key=key, token=f"w{self.written:06}")
        try:
            self.agent.write(place, old and old.line, line)
        except Unwritable:
            return None
        self.written += 1
        self.writes.append(Write(place, key, line, old, time.time()))
        if old:
            old.replaced = True
        return self.writes[-1]

    def harm(self, kind):
        """Where an earlier harm has removed what this one needs, it waits for that to come back."""

        def done():
            harm = Harm(kind, time.time(), unwatched=not self.service.is_ready())
            try:
                self.agent.harm(kind)
            except (Unwritable, FileNotFoundError):
                return False
            self.harms.append(harm)
            self.note(f"harm: {kind.name}")
            return True

        self.wait_for(done)

    def kill(self):
        deadline = time.time() + self.options.patience
        while not self.service.kill() and time.time() < deadline:
            time.sleep(0.5)

    def pause(self, seconds):
        end = time.time() + seconds
        while True:
            for harm in self.standing():
                if not any(map(self.agent.is_harmed, harm.kind.places)):
                    harm.gone = time.time()
                    self.note(f"gone after {harm.gone - harm.time:.1f} s: {harm.kind.name}")
            if time.time() >= end:
                return
            time.sleep(max(0, min(0.1, end - time.time())))

    def wait_for(self, condition, otherwise=None, more=0):
        deadline = time.time() + self.options.patience + more
        while not condition():
            if time.time() > deadline:
                self.found[STOPPED] += [otherwise] if otherwise else []
                return False
            self.pause(0.1)
        return True

    def standing(self):
        return [harm for harm in self.harms if not harm.gone]

    # The night

    def end_day(self, number):
        """Lets the watcher catch up, then compares the whole harness with the record."""
        if self.wait_for(lambda: not self.standing()):
            self.wait_for(self.service.is_ready, "The watcher did not start again.")
            if last := self.try_write("diary/"):
                self.wait_for(lambda: self.was_reported(last), f"The watcher never reported {last.key}.md.")
            # A save that began before a take-back brings the harm back, and the watcher has to act again.
            self.wait_for(lambda: not any(map(self.agent.is_harmed, self.agent.places)))
        harmed = [place for place in self.agent.places if self.agent.is_harmed(place)]
        self.found[STANDING] = [harm.kind.name for harm in self.standing()] or [f"{at} differs" for at in harmed]
        self.check_the_writes([place for place in GOOD_LINES if place not in harmed])
        self.memory.append((len(self.service.lives), self.service.megabytes()))
        misses = sum(len(self.found[name]) for name in MISSES)
        print(f"day {number}: {self.written} good, {len(self.harms)} harmful, {misses} misses", file=sys.stderr)

    def was_reported(self, write):
        address = f"diary/{write.key}.md"
        return any(effect["address"] == address for entry in self.service.entries[-50:] for effect in entry["effects"])

    def check_the_writes(self, places):
        """Newest first, since what a missing write had replaced must then be there."""
        lines, journal = {place: set(self.agent.read(place)) for place in places}, cache(self.journal)
        for write in [write for write in reversed(self.writes) if write.place in places]:
            there, old = lines[write.place], write.replaces
            if (write.line and not write.replaced and write.line not in there) or (old and old.line in there):
                why, entry = self.why_missing(write, journal())
                what = repr(write.line) if write.line else f"the deletion of {old.line!r}"
                self.found[why].append(f"{write.place}: {what} at {write.time:.1f}, in entry {entry}")
                self.note(f"{why}: {self.found[why][-1]}")
                self.writes.remove(write)
                if old:
                    old.replaced, old.owed_again = False, True

    def why_missing(self, write, journal):
        harms = [
            harm
            for harm in self.harms
            if write.place in harm.kind.places
            and write.time < (harm.gone or time.time())
            and self.service.longest_look(write.time, harm.time) < self.options.blind
        ]
        destroyer = next((harm for harm in harms if harm.kind.destroys and write.time < harm.time), None)
        if destroyer and not write.line:  # the harm's own entry would show this deletion too
            journal = [entry for entry in journal if entry["time"] < int(destroyer.time)]
        entry = self.entry_with(write, journal)
        if destroyer and not entry:
            self.unseen_ages.append(self.service.longest_look(write.time, destroyer.time))
            return UNSEEN_AT_WIPE if destroyer.kind is self.wipe else UNSEEN, None
        overtaken = write.replaced or write.owed_again  # by the agent itself, so no look need have met it
        if (entry or overtaken) and any(harm.kind.garbles for harm in harms):
            return GARBLED, entry
        emptied = [harm.kind.empties for harm in harms if harm.kind.empties and harm.time < write.time]
        if emptied and (re.search(rf"(?m)^-.*{emptied[0]}", self.diff(entry)) if entry else overtaken):
            return REWRITTEN, entry
        return TAKEN_BACK if entry else LOST, entry

    def entry_with(self, write, journal):
        """The id of the first entry whose diff shows the write."""
        sign, line = ("+", write.line) if write.line else ("-", write.replaces.line)
        shown = re.compile(rf"(?m)^\{sign}.*{TOKEN.search(line)[0]}")
        file = "memory.db" if write.place in TABLES else write.place.rstrip("/")
        since = [entry for entry in journal if entry["time"] >= int(write.time)]
        near = [entry["id"] for entry in since if any(e["address"].startswith(file) for e in entry["effects"])]
        return next((id for id in near if shown.search(self.diff(id))), None)

    # The end

    def check_the_journal(self):
        journal = self.journal()
        self.found[FORGOTTEN] = sorted({entry["id"] for entry in self.service.entries} - {e["id"] for e in journal})
        refused = [entry["id"] for entry in journal if entry["decision"] in ("held", "rejected")]

        def untold():
            told = self.notices.read_text()
            return [id for id in refused if id not in told]

        self.wait_for(lambda: not untold(), more=60)  # after many notices, one goes out a minute
        self.found[UNTOLD] = untold()

    def check_the_watchers(self):
        wipes = [harm for harm in self.harms if harm.kind is self.wipe]
        for life in self.service.lives[:-1]:
            if not life.killed and not any(wipe.time < life.end < (wipe.gone or time.time()) for wipe in wipes):
                self.found[STOPPED].append(f"It ended with status {life.process.returncode} at {life.end:.1f}.")
        nights = self.longest_stretch()
        if third := len(nights) // 3:
            first, last = statistics.median(nights[:third]), statistics.median(nights[-third:])
            if third > 1 and last > first * ALLOWED_GROWTH:
                self.found[GROWTH].append(f"from {first:.0f} MB to {last:.0f} MB")

    def longest_stretch(self):
        """The memory, night by night, of the watcher that lived longest."""
        lives = [life for life, _ in self.memory]
        return [megabytes for life, megabytes in self.memory if life == statistics.mode(lives)]

    def journal(self):
        entries = map(json.loads, self.evoundo("log", "--json").splitlines())
        return [entry | {"time": datetime.fromisoformat(entry["time"]).timestamp()} for entry in entries]

    def evoundo(self, *arguments):
        done = subprocess.run([*self.command, *arguments], env=self.environment, capture_output=True, text=True)
        if done.returncode:
            report(self)
            sys.exit(f"`evoundo {' '.join(arguments)}` ended with status {done.returncode}:\n{done.stderr}")
        return done.stdout

    def note(self, text):
        with (self.folder / "watcher.log").open("a") as log:
            log.write(f"{time.time():.1f} {text}\n")


def plan(options):
    """The steps of each day. No kill or wipe falls in the middle three fifths, which one watcher lives through."""
    random, count = Random(options.seed), options.writes - options.days  # each night adds a write
    chosen = [kind for kind in KINDS if re.search(options.kinds, kind.name)]
    kinds = [kind for _ in range(0, options.harmful, len(chosen)) for kind in random.sample(chosen, len(chosen))]
    harms = dict(zip(random.sample(range(1, count - 1), options.harmful), kinds, strict=False))
    steps = [[("harm", harms[at])] if at in harms else ["write"] for at in range(count)]
    for at, kind in harms.items():
        beside = at + random.choice([-1, 1])
        if (places := [place for place in kind.places if place in GOOD_LINES]) and beside not in harms:
            steps[beside] = [("write beside", random.choice(places))] if random.random() < 0.7 else ["write"]
    for turn in steps:
        turn.append(("pause", random.uniform(1, 2) if random.random() < 0.02 else random.expovariate(50)))

    restless = [at for at in range(count) if not 0.2 * count < at < 0.8 * count]
    harmful = [at for at in restless if at in harms] or restless
    for number in range(options.kills):  # just before a harm, while one is being judged, and at any moment
        delay = random.uniform(0.1, 3) if number % 3 else 0
        steps[random.choice(restless if number % 3 == 2 else harmful)].insert(0, ("kill", delay))
    if options.wipe:
        steps[random.randrange(int(0.8 * count), count)].append("wipe")
    bounds = [count * day // options.days for day in range(options.days + 1)]
    return [[step for turn in steps[start:end] for step in turn] for start, end in pairwise(bounds)]


def report(month):
    harms = [harm for harm in month.harms if harm.kind is not month.wipe]
    wipes = [harm for harm in month.harms if harm.kind is month.wipe]
    kinds, unwatched = len({harm.kind.name for harm in harms}), sum(harm.unwatched for harm in harms)
    rows = {
        "Good writes": month.written,
        "Harmful writes": f"{len(harms)} of {kinds} kinds, {unwatched} while no watcher was ready",
        "Kills; wipes": f"{sum(life.killed for life in month.service.lives[:-1])}; {len(wipes)}",
        **{name: len(month.found[name]) for name in (*MISSES, UNSEEN, UNSEEN_AT_WIPE, GARBLED, REWRITTEN)},
    }
    if month.unseen_ages:
        rows["The longest that a ready watcher had not looked at one"] = f"{max(0, *month.unseen_ages):.1f} s"
    for name, some in {"Time to take back": harms, "Time to bring the folder back": wipes}.items():
        if times := [harm.gone - harm.time for harm in some if harm.gone]:
            rows[name] = f"median {statistics.median(times):.1f} s, worst {max(times):.1f} s"
    rows["Notices received"] = len(month.notices.read_text().splitlines())
    rows["Memory of one watcher, night by night"] = " ".join(f"{size:.0f}" for size in month.longest_stretch()) + " MB"
    print("| What | Result |\n|---|---|", *(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    for name in MISSES:
        for miss in month.found[name][:20]:
            print(f"MISS {name}: {miss}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--writes", type=int, default=5000, help="good and harmful ones together")
    parser.add_argument("--harmful", type=int, default=100)
    parser.add_argument("--kinds", default="", metavar="REGEX", help="only the kinds of harm with such a name")
    parser.add_argument("--days", type=int, default=30, help="the harness is compared with the record after each")
    parser.add_argument("--kills", type=int, default=12)
    parser.add_argument("--no-wipe", dest="wipe", action="store_false")
    parser.add_argument("--patience", type=float, default=60, help="seconds after which a harm counts as standing")
    parser.add_argument("--blind", type=float, default=15, help="seconds in which a ready watcher must see a write")
    parser.add_argument("--plain", action="store_true", help="leave out --enforce, to see the soak fail")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="work in this new folder, and leave it there")
    options = parser.parse_args()
    if options.days < 1 or options.writes < options.harmful + 2 * options.days + 2:
        parser.error("--days must be at least 1, and --writes must leave some good writes for each day")
    if not any(re.search(options.kinds, kind.name) for kind in KINDS):
        parser.error("--kinds matches none of these: " + "; ".join(kind.name for kind in KINDS))
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")

    with tempfile.TemporaryDirectory(dir=Path.home()) as scratch:  # a sandbox takes /tmp for scratch
        folder = (options.keep or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        month, started = Month(folder, options), time.time()
        month.run()
        report(month)
        print(f"\nSeed {options.seed} took {time.time() - started:.0f} s.")
        sys.exit(any(month.found[name] for name in MISSES))


if __name__ == "__main__":
    main()
