"""Random edits and undos of selections, against a model that knows what each entry did to each place.

`python tests/guard/test_selecting_at_random.py FIRST LAST` runs more seeds.
"""

import json
import random
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import evoundo

PLACES = [(name, key) for name in ("a.json", "sub/b.yaml") for key in ("red", "green", "blue")]


@dataclass
class Made:
    id: str
    edits: dict  # for each place, the old value and the new one
    took: dict = field(default_factory=dict)  # for an undo: the places that it took of each entry


def write(root, values):
    for name in dict(PLACES):
        own = {key: value for (path, key), value in values.items() if path == name}
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text_of(name, own))


def text_of(name, own):
    return json.dumps(own, indent=1) if name.endswith("json") else "".join(f"{key}: {own[key]}\n" for key in own)


def standing(journal, going):
    """The places of each entry that no undo has taken, leaving aside the undos that go too."""
    left = {made.id: set(made.edits) for made in journal}
    for made in reversed(journal):
        if made.id not in going and left[made.id] == set(made.edits):
            for id, places in made.took.items():
                left[id] -= places
    return left


def expected(journal, values, chosen, only):
    """The values after the undo, what it takes of each entry, and the places at which later work is in the way."""
    chosen = [made for made in chosen if only is None or only in made.edits]
    left, values, took, conflicts = standing(journal, {made.id for made in chosen}), dict(values), {}, set()
    for made in reversed(chosen):
        for place in left[made.id] if only is None else left[made.id] & {only}:
            old, new = made.edits[place]
            if values[place] in (old, new):
                values[place] = old
                took.setdefault(made.id, set()).add(place)
            else:
                conflicts.add(place)
    return values, took, conflicts


def run(root, seed, steps=16):
    rng, values, journal = random.Random(seed), dict.fromkeys(PLACES, 0), []
    write(root, values)
    guard = evoundo.Guard.init(root)
    for step in range(1, steps):
        if step < 4 or rng.random() < 0.45:
            edits = {place: (values[place], step) for place in rng.sample(PLACES, rng.randint(1, 3))}
            write(root, values := values | dict.fromkeys(edits, step))
            journal.append(Made(guard.log()[-1].id, edits))
            continue
        start, how = rng.randrange(len(journal)), {}
        if rng.random() < 0.3:
            chosen, how["since"] = journal[start:], guard.log()[start].moment
        else:
            plain = [made for made in journal if not made.took]
            chosen = [made for made in plain if rng.random() < 0.25] or [journal[-1]]
            how["id"] = [made.id for made in chosen]
        only = rng.choice([*(place for made in chosen for place in made.edits), None]) if rng.random() < 0.3 else None
        if only and any(made.took for made in chosen):
            continue
        how |= {"only": "#/".join(only) if only else None, "keep_later": rng.random() < 0.5}
        after, took, conflicts = expected(journal, values, chosen, only)
        try:
            undone = guard.undo(**how)
        except evoundo.Conflict:
            assert conflicts and (after == values or not how["keep_later"]), (seed, step)
            after = values
        else:
            assert how["keep_later"] or not conflicts, (seed, step)
            if undone.id not in (None, *(made.id for made in journal)):
                edits = {place: (values[place], after[place]) for place in PLACES if values[place] != after[place]}
                journal.append(Made(undone.id, edits, took))
        values = after
        for name in dict(PLACES):
            own = {key: value for (path, key), value in values.items() if path == name}
            assert (root / name).read_text() == text_of(name, own), (seed, step)


@pytest.mark.parametrize("seed", range(3))
def test_a_selection_takes_back_just_its_own_values(harness, seed):
    run(harness.root, seed)


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as folder:
            try:
                run(Path(folder), seed)
            except AssertionError as error:
                print("wrong:", str(error).partition("\n")[0])
