"""Each place in conflict gets what its own answer says."""

import json
from itertools import product
from random import Random

import pytest
from conformance.histories.models import MODELS
from conformance.histories.trial import history_of

import evoundo
from evoundo import planner
from evoundo.model.answers import NO_ANSWERS, Answers
from evoundo.model.change import Change
from evoundo.model.content import Content
from evoundo.model.state import File, Folder, Link, State
from evoundo.resources.files.formats.syntax import syntax_error


def state(files):
    return State().edit({path: File(Content(v.encode())) if isinstance(v, str) else v for path, v in files.items()})


def undoing(before, after, now):
    change, now = Change(state(before), state(after)), state(now)
    plan = planner.plan(change)

    def undo(rest="raise", *, plain=False, **answers):
        given = None if plain else Answers(**answers) if answers else NO_ANSWERS
        return planner.revert(plan, change, now, rest, answers=given)

    return undo


def places(outcome):
    return tuple(one.address for one in outcome.conflicts)


def mixes(undo):
    """For each way to answer all places: whether each is restored, and the outcome."""
    asked = places(undo())
    for picks in product((False, True), repeat=len(asked)):
        restore = tuple(place for place, pick in zip(asked, picks, strict=True) if pick)
        yield picks, undo(keep=tuple(set(asked) - set(restore)), restore=restore)


LINE = "The limit of the {} tool is {} calls.\n"
TEXT = "\nA paragraph that nobody touches.\n\n".join(LINE.format(name, "{}") for name in ("web", "web", "shell"))
SHAPES = {
    "c.json": ('{{"a": {}, "b": {{"a": {}}}, "c": [{{"name": "x", "n": {}}}]}}\n', ("/a", "/b/a", "/c/0/n")),
    "c.yaml": ("a: {}  # why\nb:\n  a: {}\nc: {}\n", ("/a", "/b/a", "/c")),
    "c.toml": ("a = {}\n\n[b]\na = {}\nc = {}\n", ("/a", "/b/a", "/b/c")),
    "n.txt": (TEXT, ("L1", "L5", "L9")),
    "n.md": (f"# Rules\n\n{TEXT}", ("Rules/L3", "Rules/L7", "Rules/L11")),
    "t.py": ("def f():\n    a = {}\n    go()\n    b = {}\n\n\ndef g():\n    a = {}\n", ("f/@1", "f/@2", "g")),
    "p.yaml": (
        "p: |\n" + "".join(f"  {one}\n" if one else "\n" for one in TEXT.splitlines()),
        ("/p/@1", "/p/@2", "/p/@3"),
    ),
    "p.json": ("{{" + json.dumps({"p": TEXT})[1:] + "}\n", ("/p/@1", "/p/@2", "/p/@3")),
}


@pytest.mark.parametrize("path", SHAPES)
def test_every_mix_gives_each_place_its_value_and_moves_no_address(path):
    text, expected = SHAPES[path]
    undo = undoing(*({path: text.format(n, n, n)} for n in (11, 22, 33)))
    assert places(undo()) == tuple(f"{path}#{place}" for place in expected)
    for picks, outcome in mixes(undo):
        assert not outcome.conflicts and len(outcome.answered) == 3
        assert outcome.state.read(path).decode() == text.format(*(11 if pick else 33 for pick in picks))
    assert places(undo(restore=places(undo())[:1])) == places(undo())[1:]


def said(text):
    """A restored item may renumber its list."""
    return "".join(character for character in text if character.isalpha())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 35), marks=pytest.mark.long)], ids=["few", "more"])
def test_all_kept_is_keep_later_all_restored_is_force_and_a_mix_holds_to_its_answers(name, seeds):
    model, path = MODELS[name], MODELS[name].path
    for seed in seeds:
        undo = undoing(*({path: model.write(one)} for one in history_of(model, seed).documents()))
        if not (conflicts := undo().conflicts):
            continue
        asked = tuple(one.address for one in conflicts)
        kept, forced = (undo(way, plain=True).state for way in ("keep-later", "force"))
        assert len(set(asked)) == len(asked), seed
        assert (undo(keep=asked).state, undo(restore=(".",)).state) == (kept, forced), seed
        restore = tuple(Random(seed).sample(asked, (len(asked) + 1) // 2))
        mixed = undo(keep=tuple(set(asked) - set(restore)), restore=restore)
        if mixed.conflicts:  # it may refuse a part that cannot stand alone, and later code may need one
            assert all(not one.can_restore or one.address not in asked for one in mixed.conflicts), seed
            continue
        assert not syntax_error(path, mixed.state.read(path)), seed
        for one in conflicts:
            value, like = (one.before, forced) if one.address in restore else (one.now, kept)
            if said(value or "") in said(like.read(path).decode()):
                assert said(value or "") in said(mixed.state.read(path).decode()), seed


def test_whole_files_modes_links_and_moves_are_places_too():
    def script(mode):
        return File(Content(b"true\n"), mode)

    text = "".join(f"line {number} of a file\n" for number in range(9))
    before = {"run": script(0o600), "link": Link("a"), "old.md": text, "gone.md": "one\n"}
    after = {"run": script(0o700), "link": Link("b"), "new.md": text, "gone.md": "two\n", "made.md": "x\n"}
    now = {"run": script(0o755), "link": Link("c"), "third.md": text, "made.md": "y\n"}
    undo = undoing(before, after, now)
    paths = {place: [place] for place in places(undo())} | {"third.md": ["third.md", "old.md"]}
    assert set(paths) == {"run", "link", "third.md", "gone.md", "made.md"}
    for picks, outcome in mixes(undo):
        sides = (before if pick else now for pick in picks)
        wanted = {p: side[p] for side, own in zip(sides, paths.values(), strict=True) for p in own if p in side}
        assert outcome.state == state(wanted)


@pytest.mark.parametrize(
    "keep, restore, how",
    [
        ("d/c.yaml", "d/c.yaml#/b", "restore"),
        ("d/c.yaml#/b/a", "d/c.yaml#/b", "keep"),
        ("d", "*.yaml", "restore"),
        ("d/c.yaml", "*.yaml", "keep"),
        ("d/c.yaml", "*#/b/a", "restore"),
        (".", "d/", "restore"),
        ("d/c.yaml#/bb", "*", "restore"),
    ],
)
def test_the_most_specific_answer_wins(keep, restore, how):
    assert Answers((keep,), (restore,)).to("d/c.yaml#/b/a").how == how


def test_an_answer_for_a_part_never_brings_back_the_whole_file():
    before, after = {"c.json": '{"old": 1, "n": 1}'}, {"c.json": '{"new": 1, "n": 1}'}
    undo = undoing(before, after, {"c.json": '{"old": 1, "new": 1, "n": 1, "later": 2}'})
    (refused,) = undo(restore=places(undo())).conflicts
    assert not refused.can_restore and undo(restore=("c.json",)).state == state(before)


def test_code_that_would_break_is_a_place_and_an_own_file_faces_it_too():
    define, call = "def {0}():\n    return 1\n".format, "from lib import {0}\n\n{0}()\n".format
    before, after = {"lib.py": "X = 1\n"}, {"lib.py": f"X = 1\n\n\n{define('f')}\n\n{define('g')}"}
    undo = undoing(before, after, after | {"a.py": call("f"), "b.py": call("g")})
    assert {place.partition("#")[0] for place in places(undo())} == {"a.py", "b.py"}
    for keep in ("a.py", "lib.py#f"):
        outcome = undo(keep=(keep,), restore=("b.py",))
        assert (
            not outcome.conflicts
            and outcome.state.read("lib.py").decode().strip() == f"X = 1\n\n\n{define('f')}".strip()
        )
    assert undo(use={"a.py": b"", "b.py": b""}).state == state(before | {"a.py": "", "b.py": ""})
    assert places(undo(use={"a.py": call("f").encode(), "b.py": b""}))
    assert places(undo(keep=(".",), use={"lib.py": define("f").encode()}))


def test_an_own_file_brings_back_one_that_is_gone_but_never_goes_through_a_link():
    before, after = ({"d/run": File(Content(text), 0o700)} for text in (b"one\n", b"two\n"))
    use = {"d/run": b"own\n"}
    assert undoing(before, after, {})(use=use).state["d/run"] == File(Content(b"own\n"), 0o700)
    for now in ({"d": Link("/etc")}, {"d/run": Link("/etc/passwd")}, {"d/run": Folder()}):
        with pytest.raises(evoundo.InputError, match="Cannot use a file of your own for d/run"):
            undoing(before, after, now)(use=use)
