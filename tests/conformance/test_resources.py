"""What every row of the table of resources must do. Each is made to hold the same thing: notes, by number."""

import json
import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evoundo import planner
from evoundo.model.change import Change, Outcome
from evoundo.model.content import Content
from evoundo.model.draw import Draw
from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.scope import Scope
from evoundo.model.server import Server
from evoundo.model.state import Excerpt, File, Image, State
from evoundo.resources.inodes import state_of, with_files
from evoundo.resources.table import DATASETS, RESOURCES, SERVERS
from evoundo.sandbox.folders import write_state
from evoundo.verify import Method, verify
from evoundo.verify.undos import PlanUndo


@dataclass(frozen=True)
class Example:
    path: str
    place: str  # of a note, by its number
    encode: Callable[[dict[int, str]], bytes]

    def content(self, notes):
        return Content(self.encode(notes))

    def state(self, notes):
        return state_of({self.path: self.encode(notes)})

    def live(self, kind, notes, folder):
        """Who edits the real thing, its name for that, and how to read it."""
        driver, live = DATASETS[kind].driver, folder / self.path
        driver.expose(self.content(notes), str(live), share=False)
        return driver, live, lambda: driver.read(live)


@dataclass
class ServerExample:
    """Its images are those that the client reads from a real server."""

    kind: str
    place: str
    daemon: str  # the name of its fixture
    start: Callable  # takes the daemon, and gives a URL and a function after which that holds just some notes
    path = "@memory"

    def connect(self, request):
        url, self.fill = self.start(request.getfixturevalue(self.daemon))
        self.server, self.client, self.images = Server(self.path, "URL", url), SERVERS[self.kind].client, {}

    def read(self):
        return self.client.read(self.server, None).content

    def content(self, notes):
        if (key := tuple(notes.items())) not in self.images:
            self.fill(notes)
            self.images[key] = self.read()
        return self.images[key]

    def state(self, notes):
        return State({self.path: Image(self.kind, self.content(notes), 0o600)})

    def live(self, kind, notes, folder):
        self.fill(notes)
        return self.client, self.server, self.read


def as_json(notes):
    return json.dumps({f"note{number}": notes[number] for number in sorted(notes)}, indent=2).encode()


def as_sqlite(notes):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY, body TEXT)")
        db.executemany("INSERT INTO notes VALUES (?, ?)", notes.items())
        return db.serialize()


def in_postgres(daemon):
    database = daemon.new_database()
    database("CREATE TABLE notes (id integer PRIMARY KEY, body text)")

    def fill(notes):
        rows = "SELECT * FROM unnest(%s::integer[], %s::text[])"
        database("TRUNCATE notes")
        database(f"INSERT INTO notes {rows}", [[*notes], [*notes.values()]])

    return database.url, fill


def in_redis(daemon):
    def fill(notes):
        with daemon.redis.Redis.from_url(daemon.url(3)) as client:
            client.flushdb()
            client.hset("notes", mapping={"title": "Notes", **notes})

    return daemon.url(3), fill


EXAMPLES = {
    "file": Example("notes.json", "/note{}", as_json),
    "sqlite": Example("notes.db", "notes/{}", as_sqlite),
    "postgres": ServerExample("postgres", "notes/{}", "postgres_daemon", in_postgres),
    "redis": ServerExample("redis", "notes/{}", "redis_daemon", in_redis),
}
every_resource = pytest.mark.parametrize("kind", RESOURCES, indirect=True)
every_dataset = pytest.mark.parametrize("kind", DATASETS, indirect=True)
few = settings(max_examples=4)  # for tests that start processes, or try many states


@pytest.fixture(scope="module")
def kind(request):
    if request.param in SERVERS:
        EXAMPLES[request.param].connect(request)
    return request.param


@st.composite
def histories(draw):
    """Notes, a mutation's edits of them, and later edits of other notes. Notes 0 and 1 always stay."""
    numbers = draw(st.permutations(range(2, 9)))
    present = draw(st.sets(st.sampled_from(numbers)))
    split = draw(st.integers(1, 4))

    def edits(chosen, word):
        return {n: None if n in present and draw(st.booleans()) else f"{word} {n} " * 3 for n in chosen}

    notes = {number: f"first text of note {number}" for number in (0, 1, *present)}
    return notes, edits(numbers[:split], "mutated"), edits(numbers[split : split + 2], "later")


def over_histories(test):
    """A server gets fewer, since each state of it is a round of queries."""

    def run(kind):
        @(few if kind in SERVERS else settings())
        @given(histories())
        def each(history):
            test(kind, history)

        each()

    return run


def edited(notes, *edits):
    for edit in edits:
        notes = {number: text for number, text in (notes | edit).items() if text is not None}
    return notes


def differ(kind, one, other):
    return bool(list(RESOURCES[kind].oracle.mismatches(EXAMPLES[kind].path, one, other, exact=False)))


def stored(change):
    """As the store gives it back."""
    return change.with_datasets(Excerpt, lambda kind, old, new: DATASETS[kind].merger.excerpt(old, new))


def undone(change, current, way="raise"):
    return planner.revert(planner.plan(change), change, current, way)


def test_each_row_has_an_example_that_it_recognises_and_a_letter_of_its_own():
    assert all(one.state({})[one.path].kind == kind for kind, one in EXAMPLES.items() if kind not in SERVERS)
    assert EXAMPLES.keys() == RESOURCES.keys()
    assert len({"d", "l", "x", *(row.letter for row in RESOURCES.values())}) == 3 + len(RESOURCES)


@every_resource
@pytest.mark.long
@over_histories
def test_the_merger_names_what_changed_and_what_stands_there(kind, history):
    (notes, mutation, _), example, merger = history, EXAMPLES[kind], RESOURCES[kind].merger
    before, after = example.content(notes), example.content(edited(notes, mutation))
    assert merger.same(before, example.content(notes)) and not merger.same(before, after)
    found = {effect.address: effect.change for effect in merger.differences(example.path, before, after)}
    assert found == {
        f"{example.path}#{example.place.format(n)}": "deleted"
        if text is None
        else "modified"
        if n in notes
        else "created"
        for n, text in mutation.items()
    }
    for number, text in mutation.items():
        value = merger.value_at(example.path, after, example.place.format(number))
        assert value is None if text is None else text in value


@every_resource
@over_histories
def test_an_undo_from_the_store_keeps_later_work(kind, history):
    (notes, mutation, later), example = history, EXAMPLES[kind]
    change = stored(Change(example.state(notes), example.state(edited(notes, mutation))))
    outcome = undone(change, example.state(edited(notes, mutation, later)))
    assert outcome.conflicts == ()
    assert not differ(kind, example.content(edited(notes, later)), outcome.state[example.path].content)


@every_resource
def test_a_value_that_was_changed_again_is_a_conflict_with_two_ways_on(kind):
    example = EXAMPLES[kind]
    change = stored(Change(example.state({1: "old", 2: "old too"}), example.state({1: "new", 2: "new too"})))
    now = example.state({1: "newer", 2: "new too"})
    refused = undone(change, now)
    assert refused.state == now
    assert [found.address for found in refused.conflicts] == [f"{example.path}#{example.place.format(1)}"]
    for way, first in (("keep-later", "newer"), ("force", "old")):
        result = undone(change, now, way).state[example.path].content
        assert not differ(kind, example.content({1: first, 2: "old too"}), result)


@every_resource
@over_histories
def test_the_oracle_sees_each_difference_and_each_gain(kind, history):
    (notes, mutation, _), example, oracle = history, EXAMPLES[kind], RESOURCES[kind].oracle
    before, after = example.content(notes), example.content(edited(notes, mutation))
    assert not differ(kind, before, example.content(notes))
    found = {mismatch.address for mismatch in oracle.mismatches(example.path, before, after, exact=False)}
    assert found == {f"{example.path}#{example.place.format(number)}" for number in mutation}
    old = oracle.holdings(example.path, before, None)
    gains = any(held - old[place] for place, held in oracle.holdings(example.path, after, old).items())
    assert gains == any(mutation.values())
    assert oracle.is_valid(example.path, after)
    assert not oracle.is_valid(example.path, Content(after.read()[: after.size // 3]))


@every_resource
@few
@given(histories())
def test_the_oracle_makes_valid_drift_without_the_merger(kind, history):
    (notes, mutation, _), example, resource = history, EXAMPLES[kind], RESOURCES[kind]
    change = Change(example.state(notes), example.state(edited(notes, mutation)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(resource), "merger", property(lambda self: pytest.fail("It asked for the merger.")))
        aims = [aim for aim in resource.oracle.aims(change, change.paths, Scope()) if aim.path == example.path]
        edits = [(aim.reach, aim.make(Draw(0, number))) for number, aim in enumerate(aims)]
        made = [(reach, inode) for reach, edit in edits if edit for inode in (edit.without, edit.mutated) if inode]
        assert {"own", "near"} <= {reach for reach, _ in made}
        assert all(resource.oracle.is_valid(example.path, inode.content) for _, inode in made)


class BySnapshot(Method):
    class Snapshot(PlanUndo):
        def revert(self, plan, change, current):
            return Outcome(current.edit({path: change.before.get(path) for path in change.paths}))

    def undos(self, proposal, runner):
        return [self.Snapshot()]


@every_resource
@few
@given(histories(), st.sampled_from([0, 4000]))
@pytest.mark.long
def test_the_laws_pass_the_planner_and_catch_a_snapshot(kind, history, more):
    """With more notes, a dataset is large enough to be sampled."""
    (notes, mutation, _), example = history, EXAMPLES[kind]
    notes = notes | {number: f"note {number} " * 9 for number in range(10, more if kind in DATASETS else 0)}
    run = Run(example.state(notes), example.state(edited(notes, mutation)))

    def verdict(method):
        policy = parse_policy("[verify]\nstates = 12")
        return verify(Proposal(), run.before, policy=policy, sandbox=None, observed=run, method=method).verdict

    assert verdict(Method(deep=True)).recoverability == "recoverable"
    assert example.path + "#" in verdict(BySnapshot()).findings[0].address


@every_resource
@pytest.mark.parametrize("count", [2, 60_000])
def test_a_private_copy_is_collected_as_it_was_exposed(kind, count, tmp_path):
    content, driver = EXAMPLES[kind].content(dict.fromkeys(range(count), "a note " * 12)), RESOURCES[kind].driver
    driver.expose(content, path := str(tmp_path / "copy"), share=False)
    collected = driver.collect(path)
    os.unlink(path)
    assert RESOURCES[kind].merger.same(content, collected)


@every_dataset
@few
@given(histories())
@pytest.mark.long
def test_a_live_edit_is_all_or_nothing_and_keeps_what_others_wrote(kind, tmp_path_factory, history):
    (notes, mutation, later), example, resource = history, EXAMPLES[kind], DATASETS[kind]
    wanted = {"later": example.content(edited(notes, later)), "both": example.content(edited(notes, later, mutation))}
    excerpts = resource.merger.excerpt(example.content(notes), example.content(edited(notes, mutation)))
    driver, live, read = example.live(kind, edited(notes, later), tmp_path_factory.mktemp("live"))

    def holds(edits):
        return not differ(kind, wanted[edits], read())

    with driver.prepare(live, *excerpts) as abandoned:
        assert abandoned.conflicts == ()
    assert holds("later")
    with driver.prepare(live, *excerpts) as prepared:
        prepared.commit()
    assert holds("both")
    with driver.prepare(live, *excerpts) as stale:
        assert stale.conflicts
    assert driver.replay(live, *excerpts) == () and holds("both")
    assert driver.replay(live, *reversed(excerpts)) == () and holds("later")


@every_dataset
@pytest.mark.parametrize("now", [None, b"an ordinary file"])
def test_not_even_force_puts_an_excerpt_in_place_of_the_whole(kind, now):
    example = EXAMPLES[kind]
    change = stored(Change(example.state({1: "kept", 2: "old"}), example.state({1: "kept", 2: "new"})))
    outcome = undone(change, with_files(State(), {example.path: now}), "force")
    assert outcome.conflicts and outcome.state.get(example.path) == (now and File(Content(now)))


@every_dataset
def test_an_excerpt_reaches_no_sandbox(kind, tmp_path):
    example = EXAMPLES[kind]
    with pytest.raises(TypeError, match="Excerpt"):
        write_state(stored(Change(example.state({1: "a"}), example.state({1: "b"}))).after, tmp_path)
