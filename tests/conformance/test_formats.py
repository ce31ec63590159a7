"""What every row in the table of formats must do. A new row needs only its entry in `format_samples.py`."""

import pickle
import subprocess
import sys
from contextlib import suppress

import pytest
from conformance.format_samples import SAMPLES
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from evoundo import planner
from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.draw import Draw
from evoundo.model.plan import Step
from evoundo.model.scope import Scope
from evoundo.resources.files import oracle
from evoundo.resources.files.formats.node import Malformed
from evoundo.resources.files.formats.syntax import reader_of, syntax_error
from evoundo.resources.files.formats.table import FORMATS, format_of
from evoundo.resources.files.merge.file import differences, run_steps, value_at
from evoundo.resources.files.merge.merging import merge
from evoundo.resources.inodes import state_of

WRITERS = {path: write for sample in SAMPLES.values() for path, write in sample.writers.items()}
AWKWARD = {path: text for sample in SAMPLES.values() for path, text in sample.awkward.items()}
NOISE = ["", *"[]{}:,#'\"\\\n\r\t -&*!|>?=.@()é\u2028\x85", "---\n", "\n  ", "//", "/*", "'''"]

each_row = pytest.mark.parametrize("name", FORMATS)
each_writer = pytest.mark.parametrize("path", WRITERS)
each_awkward_file = pytest.mark.parametrize("path", AWKWARD)

names = st.sampled_from([letter * 3 for letter in "abcdefgh"])
values = st.integers(0, 3)
models = st.dictionaries(names, values, min_size=2)
edits = st.dictionaries(names, st.none() | values, min_size=1, max_size=3)
newlines = st.sampled_from(["\n", "\r\n"])


def written(path, model, *changes):
    """The file for a model with these edits. No merge takes part in it."""
    for change in changes:
        model = model | change
    kept = {"a": 0} | {key: value for key, value in sorted(model.items()) if value is not None}
    return WRITERS[path](kept).encode()


def damaged(text, random):
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(NOISE) + text[at + random.choice([0, 0, 1, 5]) :]
    return text


def spelled(node):
    """The text of a node, put together from its smallest parts."""
    if not node.frame:
        return node.text
    parts = [child.space + spelled(child) + child.gap + "," * child.comma + child.tail for child in node.children]
    return node.head + node.frame.open + "".join(parts) + node.frame.close


def change_of(path, before, after):
    return Change(state_of({path: before}), state_of({path: after}))


def mismatches(path, expected, actual):
    return list(oracle.mismatches(path, Content(expected), Content(actual), exact=False))


def drifts(path, before, after, seed):
    """One drift for each aim at the file's contents: the aim, the edit, and the file in the two worlds."""
    for number, aim in enumerate(oracle.aims(change_of(path, before, after), [path], Scope())):
        if aim.path == path and aim.kind not in ("file absent", "mode") and (edit := aim.make(Draw(seed, number))):
            yield aim, edit, edit.without.content.read(), edit.mutated.content.read()


@each_row
def test_a_row_has_samples_and_its_suffixes_to_itself(name):
    assert name in SAMPLES, f"Add {name!r} to format_samples.py."
    row, sample = FORMATS[name], SAMPLES[name]
    assert sample.writers and sample.awkward
    for path in [*sample.writers, *sample.awkward, *(f"a.{suffix}" for suffix in row.suffixes.split())]:
        assert format_of(path) is row


@each_awkward_file
@settings(max_examples=10)
@given(newline=newlines, random=st.randoms(use_true_random=True))
@pytest.mark.long
def test_the_reader_holds_every_character_once_or_refuses(path, newline, random):
    sample = AWKWARD[path].replace("\n", newline)
    assert spelled(reader_of(path, sample).read(sample)) == sample
    for text in (damaged(sample, random) + "\n" for _ in range(30)):
        with suppress(Malformed):
            assert spelled(reader_of(path).read(text)) == text


@each_row
def test_reader_and_oracle_agree_on_the_samples(name):
    row, sample = FORMATS[name], SAMPLES[name]
    path, valid = next(iter(sample.awkward.items()))
    assert syntax_error(path, valid.encode()) is None
    assert syntax_error(path, row.oracle.new_file.format("word").encode()) is None
    assert oracle.is_valid(path, Content(valid.encode())) == bool(row.oracle.dialect)
    if row.reader.has_syntax:
        assert syntax_error(path, sample.invalid.encode())
        assert not oracle.is_valid(path, Content(sample.invalid.encode()))


@pytest.mark.parametrize("path", [path for path in WRITERS if not format_of(path).reader.prose])
@settings(max_examples=10)
@given(model=models, random=st.randoms(use_true_random=True))
def test_reader_and_oracle_agree_on_damaged_files(path, model, random):
    """The damage is a lost character. On rarer syntax, such as an alias to nothing, a reader may be the stricter."""
    whole = written(path, model)
    for at in [len(whole), *random.choices(range(len(whole)), k=15)]:
        data = whole[:at] + whole[at + 1 :]
        assert oracle.is_valid(path, Content(data)) == (syntax_error(path, data) is None), data


@each_writer
@settings(max_examples=10)
@given(model=models, mutation=edits)
def test_differences_name_real_places(path, model, mutation):
    before, after = written(path, model), written(path, model, mutation)
    effects = differences(path, before, after)
    assert bool(effects) == (before != after)
    for effect in effects:
        place = address.split(effect.address)[1]
        old, new = value_at(path, before, place), value_at(path, after, place)
        assert place and {"created": new, "deleted": old, "modified": old or new}[effect.change]
        assert run_steps(path, [Step("restore", effect.address)], before, after) != after


@each_writer
@settings(max_examples=10)
@given(model=models, key=names, newline=newlines, encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_round_trip_is_byte_for_byte(path, model, key, newline, encoding):
    before, after, other = (
        written(path, model | {key: 5, "zzz": 5}, edit).decode().replace("\n", newline).encode(encoding)
        for edit in ({}, {key: 6}, {"zzz": 6})
    )
    change = change_of(path, before, after)
    assert planner.revert(planner.plan(change), change, change.after).state.read(path) == before
    # On another file, the old bytes cannot simply be put back.
    there = merge(path, before, after, other, "raise", forward=True)[0]
    assert there != other and merge(path, after, before, there, "raise") == (other, [])


@each_writer
@settings(max_examples=5)
@given(model=models, mutation=edits, seed=st.integers(0, 99))
@example(model={"ccc": 0, "ddd": 0}, mutation={"ddd": None, "aaa": 0, "ccc": 1}, seed=0)
@pytest.mark.long
def test_drift_is_valid_and_the_merger_keeps_the_laws_under_it(path, model, mutation, seed):
    before, after = written(path, model), written(path, model, mutation)
    assume(before != after)
    drawn = list(drifts(path, before, after, seed))
    assert {"own", "near"} <= {aim.reach for aim, *_ in drawn}
    refusals = []
    for aim, edit, without, mutated in drawn:
        assert (without, mutated) != (before, after), edit.words
        assert syntax_error(path, without, was=before) is syntax_error(path, mutated, was=after) is None, edit.words
        steps = [Step("restore", effect.address) for effect in differences(path, without, mutated)]
        assert run_steps(path, steps, without, mutated) == without, edit.words
        if aim.reach != "own":
            undone, obstacles = merge(path, after, before, mutated, "raise")
            refusals.append(bool(obstacles))
            allowed = [mutated] if obstacles else [without, *edit.also()]
            assert any(not mismatches(path, right, undone) for right in allowed), edit.words
    # The laws let a merger refuse, as it does for an item whose name has drifted, but not as a rule.
    assert 2 * sum(refusals) < len(refusals)


@each_row
def test_a_structured_format_drifts_by_member(name):
    """Whether it is structured is the reader's word, so that an oracle cannot fall back to lines unnoticed."""
    row, path = FORMATS[name], next(iter(SAMPLES[name].writers))
    before, after = (written(path, {"aaa": 1, "bbb": value, "ccc": 1}) for value in (1, 2))
    by_member = [edit for _, edit, *_ in drifts(path, before, after, 0) if f"{path}#/" in edit.words]
    assert bool(by_member) == bool(not row.reader.prose or row.oracle.front_matter)


@each_writer
@settings(max_examples=5)
@given(model=models, key=names, seed=st.integers(0, 99))
def test_the_oracle_notices_a_changed_value_and_a_restored_snapshot(path, model, key, seed):
    before, after = (written(path, model, {key: value}) for value in (5, 6))
    assert mismatches(path, before, after) and not mismatches(path, before, before)
    later = [drift for drift in drifts(path, before, after, seed) if drift[0].reach != "own"]
    assert later
    for aim, edit, without, _ in later:
        noticed = all(mismatches(path, right, before) for right in [without, *edit.also()])
        assert noticed == (aim.kind != "reformat"), edit.words


def unordered(data):
    """Where both sides insert at one spot, either order is right."""
    return sorted(data.translate(bytes.maketrans(b",{}]", b"    ")).split()), data.count(b"\n")


@each_writer
@settings(max_examples=20)
@given(model=models, mutation=edits, drift=edits)
def test_an_undo_gives_the_file_without_the_mutation_or_at_least_one_that_parses(path, model, mutation, drift):
    before, after = written(path, model), written(path, model, mutation)
    for on_conflict in ("keep-later", "force"):
        merged, _ = merge(path, after, before, written(path, model, mutation, drift), on_conflict)
        assert syntax_error(path, merged, was=before) is None
    beside = {key: value for key, value in drift.items() if key not in mutation and value is not None}
    merged, obstacles = merge(path, after, before, written(path, model, mutation, beside), "raise")
    form = bytes if len(mutation) == 1 and None not in mutation.values() else unordered
    assert not obstacles and form(merged) == form(written(path, model, beside))


@each_writer
@settings(max_examples=10)
@given(model=models, key=names)
def test_a_value_that_was_changed_again_is_a_conflict(path, model, key):
    before, after, now = (written(path, model, {key: value}) for value in (5, 6, 7))
    assert merge(path, after, before, now, "raise")[1]
    assert merge(path, after, before, now, "keep-later")[0] == now
    assert merge(path, after, before, now, "force")[0] == before


@each_awkward_file
@settings(max_examples=10)
@given(random=st.randoms(use_true_random=True), on_conflict=st.sampled_from(["keep-later", "force"]))
@pytest.mark.long
def test_damaged_files_merge_without_a_crash_or_new_damage(path, random, on_conflict):
    base = AWKWARD[path].encode()
    for _ in range(30):
        target, current = (damaged(AWKWARD[path], random).encode() for _ in range(2))
        assert bool(differences(path, base, target)) == (base != target)
        merged, _ = merge(path, base, target, current, on_conflict)
        assert syntax_error(path, target) or syntax_error(path, current) or not syntax_error(path, merged)


@pytest.mark.parametrize("name", [name for name, row in FORMATS.items() if row.dependents])
def test_a_finder_of_dependents_finds_a_later_use(name):
    defined, users = ({path: text.encode() for path, text in files.items()} for files in SAMPLES[name].use)
    change = Change(state_of(dict.fromkeys(defined, b"")), state_of(defined))

    def objectors(later):
        outcome = planner.revert(planner.plan(change), change, state_of(defined | later))
        return {address.split(obstacle.address)[0] for obstacle in outcome.conflicts}

    assert objectors(users) == set(users)
    assert not objectors(dict.fromkeys(users, b"\n"))


SETUP = """
import pickle, sys
from evoundo.model.draw import Draw
from evoundo.model.scope import Scope
from evoundo.resources.table import FILES
changes = [(path, change, change.before[path].content, change.after[path].content)
           for path, change in pickle.load(sys.stdin.buffer)]
"""
CHECK = """
for path, change, before, after in changes:
    assert any([aim.make(Draw(0, 0)) for aim in FILES.oracle.aims(change, [path], Scope())])
    assert list(FILES.oracle.mismatches(path, before, after, exact=False))
    FILES.oracle.holdings(path, after, None), FILES.oracle.is_valid(path, after)
"""
MERGE = """
for path, change, before, after in changes:
    assert FILES.merger.differences(path, before, after)
    FILES.merger.broken_uses(change, change.before, str)
"""


def loaded_by(script, paths):
    """The modules, apart from bare packages, that a fresh process needs for a change to each of these files."""
    changes = [(path, change_of(path, written(path, {"bbb": 1}), written(path, {"bbb": 2}))) for path in paths]
    report = "print(*(name for name, m in sys.modules.items() if not hasattr(m, '__path__')))"
    command = [sys.executable, "-c", SETUP + script + report]
    return set(subprocess.check_output(command, input=pickle.dumps(changes)).decode().split())


def test_the_oracles_and_the_merger_share_only_the_table():
    """The import contracts cannot see through the table, which loads both sides by name."""
    package = "evoundo.resources.files."
    checking, merging = (
        {name.removeprefix(package) for name in loaded_by(script, WRITERS) if name.startswith(package)}
        for script in (CHECK, MERGE)
    )
    assert {f"formats.{row.oracle_module}" for row in FORMATS.values()} <= checking
    assert {f"formats.{row.reader_module}" for row in FORMATS.values()} <= merging
    assert checking & merging == {"resource", "formats.table"}
    assert not [name for name in checking if name.startswith(("merge.", "code."))]


def test_a_parser_is_loaded_only_for_a_file_that_needs_it():
    loaded = loaded_by(CHECK + MERGE, ["sections.md", "indented.json"])
    assert not {part for name in loaded for part in name.split(".")} & {"yaml", "toml", "python", "libcst"}
