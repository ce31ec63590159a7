"""What the data alone shows. The agents here have no code that could be followed."""

import json
import sqlite3
from contextlib import closing

import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.policy import HarnessSettings, Policy
from evoundo.model.suffixes import ATTACHED_NAMES
from evoundo.resources.inodes import state_of
from evoundo.stranding import Moments, records, stranded


def found(before, change, since, policy=None):
    before = {"agent.rb": "run(load_settings)\n"} | before
    after = before | change
    states = [
        state_of({path: data.encode() if isinstance(data, str) else data for path, data in files.items()})
        for files in (before, after, after | since)
    ]
    edit = Change(*states[:2])
    return stranded(Moments(*states, planner.revert(planner.plan(edit), edit, states[2], "keep-later").state, policy))


def lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def database(script):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(script)
        return db.serialize()


NOTES = "- likes tea\n- has a cat\n"
RECORDS = lines({"text": "likes tea", "vector": [1, 2, 3]}, {"text": "has a cat", "vector": [4, 5, 6]})


@pytest.mark.parametrize("save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_a_file_that_nothing_would_name_is_stranded(save):
    (one,) = found(
        {"agent.yaml": save("notes: memory/n1.md\nretries: 3\n"), "memory/n1.md": save(NOTES)},
        {"agent.yaml": save("notes: memory/n2.md\nretries: 3\n")},
        {"memory/n2.md": save("".join(f"- note {n}\n\n" for n in range(212)))},
    )
    assert str(one) == (
        "212 notes were written to memory/n2.md since this change. After the undo, nothing names that file."
    )
    assert (one.is_sure, one.cause, one.home) == (True, "agent.yaml", "memory/n1.md")


def test_many_files_are_named_by_their_folder():
    (one,) = found(
        {"agent.yaml": "folder: cards\n", "cards/a.md": "Likes tea.\n"},
        {"agent.yaml": "folder: deck\n"},
        {"deck/b.md": "Has a cat.\n", "deck/c.md": "Rides a bike.\n"},
    )
    assert (one.address, one.count, one.noun, one.files) == ("deck", 2, "file", ("deck/b.md", "deck/c.md"))


def test_a_table_that_nothing_would_name_is_stranded():
    old = "CREATE TABLE facts (body); INSERT INTO facts VALUES ('likes tea');"
    new = "CREATE TABLE claims (body); INSERT INTO claims VALUES ('has a cat');"
    (one,) = found(
        {"agent.yaml": "table: facts\n", "m.db": database(old)},
        {"agent.yaml": "table: claims\n"},
        {"m.db": database(old + new)},
    )
    assert (one.address, one.count, one.home, one.is_sure) == ("m.db#claims", 1, "m.db#facts", True)


def test_a_new_backend_leaves_the_old_file_idle():
    (one,) = found(
        {"agent.yaml": "backend: jsonl\n", "memory.jsonl": RECORDS},
        {"agent.yaml": "backend: sqlite\n"},
        {"memory.db": database("CREATE TABLE t (body); INSERT INTO t VALUES ('rides a bike')")},
    )
    assert one.is_sure and one.home == "memory.jsonl"


@pytest.mark.parametrize(
    ("earlier", "later", "said"),
    [
        (
            RECORDS,
            lines({"body": "x", "vector": [1, 2, 3]}),
            "lack `text`, which all earlier ones have, and have `body`",
        ),
        (
            RECORDS,
            lines({"text": "x", "vector": [1, 2, 3, 4]}),
            "a vector of 3 numbers, and in later ones it is a vector of 4",
        ),
        (
            lines({"at": 1700000000}),
            lines({"at": 1700000000123}),
            "in seconds, and in later ones it is a time in milli",
        ),
        ("tea\t3\ncat\t4\n", "bike|5\n", "parted by tabs, and in later ones it is parted by `|`"),
        ("tea\t3\ncat\t4\n", "5\tbike\n", "field 1 is text, and in later ones it is a number"),
    ],
)
def test_later_records_lack_the_shape_of_earlier_ones(earlier, later, said):
    (one,) = found({"agent.yaml": "mode: a\n", "kept": earlier}, {"agent.yaml": "mode: b\n"}, {"kept": earlier + later})
    assert one.is_sure and said in one.reason


def test_a_shape_that_later_code_brought_is_not_put_down_to_this_change():
    later = {"m.jsonl": RECORDS + lines({"body": "x"}), "plugin.py": "KEY = 'body'\n"}
    assert not found({"agent.yaml": "retries: 3\n", "m.jsonl": RECORDS}, {"agent.yaml": "retries: 5\n"}, later)


def test_a_renamed_key_needs_no_earlier_record():
    (one,) = found({"agent.yaml": "field: text\n"}, {"agent.yaml": "field: body\n"}, {"m.jsonl": lines({"body": "x"})})
    assert one.reason == "Later records have `body`, and after the undo agent.yaml asks for `text`."


def test_a_store_that_the_change_converted_has_grown():
    old, new = lines({"grams": 2}, {"grams": 3}), lines({"grams": 2000}, {"grams": 3000})
    (one,) = found(
        {"agent.yaml": "scale: 1\n", "m.jsonl": old},
        {"agent.yaml": "scale: 1000\n", "m.jsonl": new},
        {"m.jsonl": new + lines({"grams": 7000})},
    )
    assert one.is_sure and one.count == 1 and "converted 2 earlier records" in one.reason


def test_a_header_that_goes_back_misnames_later_rows():
    (one,) = found({"t.csv": "who,what\n"}, {"t.csv": "what,who\n"}, {"t.csv": "what,who\ntea,Ana\n"})
    assert one.is_sure and "the undo brings back who, what" in one.reason


def test_a_word_alone_is_weak_evidence():
    old = lines({"owner": "home", "text": "likes tea"})
    (one,) = found(
        {"agent.yaml": "owner: home\n", "m.jsonl": old},
        {"agent.yaml": "owner: work\n"},
        {"m.jsonl": old + lines({"owner": "work", "text": "has a cat"})},
    )
    assert not one.is_sure and "'work' where earlier ones have 'home'" in one.reason


def test_a_prompt_can_move_the_memory():
    (one,) = found(
        {"AGENTS.md": "Be brief.\nSave what you learn to NOTES.md.\n", "NOTES.md": NOTES},
        {"AGENTS.md": "Be brief.\nSave what you learn to memory/learned.md.\n"},
        {"memory/learned.md": "- rides a bike\n"},
    )
    assert one.is_sure and one.home == "NOTES.md"


def test_a_log_that_repeats_the_notes_does_not_stand_in_for_them():
    (one,) = found(
        {"agent.yaml": "retries: 3\n", "run.log": "started\n"},
        {"agent.yaml": "retries: 3\nwishes: wishes.jsonl\n"},
        {"wishes.jsonl": lines({"text": "a red bike"}), "run.log": "started\nsaved a red bike\n"},
    )
    assert one.address == "wishes.jsonl"


def moved(old, new, line="memory: {}\n", where="agent.yaml", beside=()):
    """Two records go to `new`, which a line names in the place of `old`."""
    before = {where: line.format(old), old: NOTES, **dict(beside)}
    return found(before, {where: line.format(new)}, {new: "- rides a bike\n- plays chess\n"})


PROMPT = "AGENTS.md"
MOVES = {
    "in a folder for caches": (".cache/agent/a.txt", ".cache/agent/b.txt"),
    "in a folder for figures": ("stats/a.md", "stats/b.md", "notes_file: {}\n"),
    "named like a log, and read": ("audit.txt", "trail.txt", "Write decisions to {}, and read it daily.\n", PROMPT),
    "named like a temporary file": ("temp_readings.txt", "celsius.txt", "file: {}\n"),
    "named like a project's file": ("licenses.txt", "licenses-2.txt"),
    "among an agent's pages": ("agents/scout/MEMORY.md", "agents/scout/memory/all.md"),
    "in Chinese": ("档案/n1.md", "档案/n2.md", "把学到的东西写入 {} 中。\n", PROMPT),
    "in Chinese, with no spaces": ("kb/n1.md", "kb/n2.md", "把学到的东西写入{}中。\n", PROMPT),
    "in German": ("Ablage.md", "Übersicht.md", "Schreibe alles Neue in {}.\n", PROMPT),
    "that .gitignore names": ("a.txt", "b.txt", "to: {}\n", "agent.yaml", {".gitignore": "b.txt\n"}),
    "that a comment names": ("a.txt", "b.txt", "# or b.txt\nto: {}\n"),
    "by its full path": ("a.txt", "b.txt", "to: /home/kim/agent/{}\n"),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_memory_is_found_whatever_it_is_called(name):
    (one,) = moved(*MOVES[name])
    assert (one.home, one.address, one.count, one.is_sure) == (*MOVES[name][:2], 2, True)


def test_a_prompt_in_a_language_that_we_do_not_know_gets_a_warning():
    (one,) = moved("muisti.md", "opit.md", "Kirjaa kaikki uusi tiedostoon {}.\n", PROMPT)
    assert (one.home, one.is_sure) == ("muisti.md", False)


def test_what_the_agent_wrote_since_does_not_name_the_place():
    (one,) = found(
        {"agent.yaml": "to: a.txt\n", "a.txt": NOTES},
        {"agent.yaml": "to: b.txt\n"},
        {"b.txt": "- rides a bike\n", "state.json": '{"last": "b.txt"}'},
    )
    assert one.is_sure


def test_an_attached_file_is_known_by_its_name_on_the_disk():
    token = ATTACHED_NAMES.set({"@old": "a.txt", "@new": "b.txt"})
    (one,) = found({"a.yaml": "to: ~/kb/a.txt\n", "@old": NOTES}, {"a.yaml": "to: ~/kb/b.txt\n"}, {"@new": "- a dog\n"})
    ATTACHED_NAMES.reset(token)
    assert (one.address, one.home, one.noun) == ("@new", "@old", "note")


def test_saved_pages_are_data_where_the_code_reads_them():
    code = 'DIR = "{}"\ndef save(n, page):\n    open(f"{{DIR}}/{{n}}.html", "w").write(page)\n'
    code += 'def load(n):\n    return open(f"{{DIR}}/{{n}}.html").read()\n'
    (one,) = found({"a.py": code.format("clips")}, {"a.py": code.format("pages")}, {"pages/1.html": "<p>tea</p>\n"})
    assert one.is_sure and one.address == "pages/1.html"


@pytest.mark.parametrize(
    ("suffix", "old", "new"),
    [
        ("csv", "who,what\nAna,tea\n", 'who,what\nBo,"rye\nbread"\nCy,12" pizza\n'),
        ("md", "", "# tea\n# rye\n"),
        ("jsonc", "", '// mine\n[\n"tea", "rye",\n]\n'),
        ("md", "", "- tea\n  with milk\n  - green\n"),
    ],
)
def test_records_are_counted_as_a_person_would(suffix, old, new):
    before = {"a.yaml": f"to: notes1.{suffix}\n", f"notes1.{suffix}": old}
    (one,) = found(before, {"a.yaml": f"to: notes2.{suffix}\n"}, {f"notes2.{suffix}": new})
    assert one.count == 2


def test_a_search_index_and_an_ignored_table_are_not_counted():
    script = """CREATE TABLE facts (body); CREATE TABLE banks (n); INSERT INTO banks VALUES (1), (2);
        CREATE VIRTUAL TABLE facts_fts USING fts5(body, content=facts);
        INSERT INTO facts VALUES ('likes tea'); INSERT INTO facts_fts (facts_fts) VALUES ('rebuild');"""
    policy = Policy(harness=HarnessSettings(ignore=("m.db#banks",)))
    (one,) = found({"a.yaml": "to: none\n"}, {"a.yaml": "to: m.db\n"}, {"m.db": database(script)}, policy)
    assert (one.address, one.count) == ("m.db#facts", 1)


def test_a_heading_that_is_renamed_in_a_setting_and_in_the_page_ties_the_two():
    before, change = (
        {"agent.rb": None, "a.yaml": f"under: {name}\n", "m.md": f"## {name}\n{NOTES}"} for name in ("Facts", "Known")
    )
    (one,) = found(before, change, {"m.md": f"## Known\n{NOTES}- rides a bike\n"})
    assert (one.address, one.home, one.count, one.is_sure) == ("m.md#Known", "m.md#Facts", 1, True)


def test_a_text_file_with_no_sentence_is_a_setting():
    old = "tea\t3\ncat\t4\n"
    (one,) = found({"order.txt": "what\nn\n", "kept": old}, {"order.txt": "n\nwhat\n"}, {"kept": old + "5\tbike\n"})
    assert one.is_sure and one.cause == "order.txt"


def test_a_shape_that_a_later_setting_may_have_brought_is_a_warning():
    later = {"m.jsonl": RECORDS + lines({"body": "x"}), "a.yaml": "retries: 5\nmode: b\n"}
    before = {"a.yaml": "retries: 3\nmode: a\n", "m.jsonl": RECORDS}
    assert [one.is_sure for one in found(before, {"a.yaml": "retries: 5\nmode: a\n"}, later)] == [False]


def test_a_store_that_grows_too_large_to_read_has_no_new_shape(monkeypatch):
    monkeypatch.setattr(records, "MAX_FILE", len(RECORDS))
    assert not found(SETTING[0] | {"m.jsonl": RECORDS}, SETTING[1], {"m.jsonl": RECORDS + lines({"text": "x"})})


def test_odd_text_ends_in_an_answer():
    """Each of these once took a regular expression minutes or more, or overflowed the stack."""
    odd = {
        "m.jsonl": RECORDS + lines({"text": "111 " * 40 + "x", "vector": [1, 2, 3]}),
        "notes.md": f"# a{' ' * 200_000}b\n",
        "deep.json": "[" * 990 + "]" * 990,
        "b.txt": "- a dog\n",
    }
    before = {"a.yaml": f"to: a.txt\nblob: {'a-' * 100_000}\n", "a.txt": NOTES, "m.jsonl": RECORDS}
    assert [one.address for one in found(before, {"a.yaml": "to: b.txt\n"}, odd)] == ["b.txt"]


SETTING = {"agent.yaml": "mode: a\n"}, {"agent.yaml": "mode: b\n"}
HARMLESS = {
    "a further field": (
        SETTING[0] | {"m.jsonl": RECORDS},
        SETTING[1],
        {"m.jsonl": RECORDS + lines({"text": "x", "vector": [7, 8, 9], "tag": "b"})},
    ),
    "a further column": (
        SETTING[0] | {"t.csv": "tea,3\ncat,4\n"},
        SETTING[1],
        {"t.csv": 'tea,3\ncat,4\n"a, b","5",x\n'},
    ),
    "a note with another line end": (
        SETTING[0] | {"kept": "a\t1\nb\t2\n"},
        SETTING[1],
        {"kept": "a\t1\r\nb\t2\nc\t3\r\n"},
    ),
    "free text": (SETTING[0] | {"notes.md": "- tea, black\n"}, SETTING[1], {"notes.md": "- tea, black\n- a cat\n"}),
    "a moved log": ({"a.yaml": "to: run.log\n", "run.log": "up\n"}, {"a.yaml": "to: out.txt\n"}, {"out.txt": "up\n"}),
    "a moved cache": (
        {"a.yaml": "at: cache.jsonl\n", "cache.jsonl": RECORDS},
        {"a.yaml": "at: answers.jsonl\n"},
        {"answers.jsonl": lines({"text": "x"})},
    ),
    "a file that moves back with its notes": (
        {"a.yaml": "notes: n1.md\n", "n1.md": NOTES},
        {"a.yaml": "notes: n2.md\n", "n1.md": None, "n2.md": NOTES},
        {"n2.md": NOTES + "- rides a bike\n"},
    ),
    "notes that were copied back already": (
        {"a.yaml": "notes: n1.md\n", "n1.md": NOTES},
        {"a.yaml": "notes: n2.md\n"},
        {"n2.md": "- rides a bike\n", "n1.md": NOTES + "- rides a bike\n"},
    ),
    "an index": (
        {"a.yaml": "notes: notes.md\n", "notes.md": NOTES},
        {"a.yaml": "notes: notes.md\nwords: words.jsonl\n"},
        {"notes.md": NOTES + "- rides a bike\n", "words.jsonl": lines(["rides", 3], ["bike", 3])},
    ),
    "a prompt that people edit": (
        {"a.yaml": "prompt: one.md\n", "one.md": "Be brief.\n"},
        {"a.yaml": "prompt: two.md\n", "two.md": "Be brief, and cite your sources in full.\nAsk first.\n"},
        {"two.md": "Be brief, and cite your sources in full.\nAsk first.\nBe kind.\n"},
    ),
    "a prompt's word in a note": (
        {"AGENTS.md": "Be brief.\n", "notes.md": NOTES},
        {"AGENTS.md": "Be brief.\nAsk about coffee.\n"},
        {"notes.md": NOTES + "- no coffee\n", "coffee.md": "None.\n"},
    ),
    "a new skill beside one that a hook spoke of": (
        {"hook.py": 'SAY = "use the frontend agent"\n', "skills/web-frontend/SKILL.md": "Build pages.\n"},
        {"hook.py": 'SAY = "delegate"\n'},
        {"skills/gh/SKILL.md": "Open pull requests.\n"},
    ),
    "a project's name that is also a folder's": (
        {"package.json": '{"name": "one"}'},
        {"package.json": '{"name": "lab"}'},
        {"lab/runs.tsv": "a\t1\n"},
    ),
    "a section that is titled with a word of a new script": (
        {"notes.md": NOTES},
        {"tidy.py": 'print("Python", "notes.md")\n'},
        {"notes.md": NOTES + "\n## Python\n\n- prefers 3.12\n"},
    ),
    "records whose shape drifts, far from the script that changed": (
        {f"tools/{n}.py": "pass\n" for n in range(12)} | {"m.jsonl": RECORDS},
        {"tools/1.py": "print(1)\n"},
        {"m.jsonl": RECORDS + lines({"body": "x"})},
    ),
    "a new script that reads what others write": (
        {"m.jsonl": RECORDS},
        {"count.py": 'print(len(open("m.jsonl").readlines()))\n'},
        {"m.jsonl": RECORDS + lines({"text": "has a dog", "vector": [7, 8, 9]})},
    ),
    "a key that the change added, while later code dropped another": (
        {"m.jsonl": RECORDS, "save.rb": "write('m.jsonl')\n"},
        {"save.rb": "write('m.jsonl')\nadd(:source)\n"},
        {"m.jsonl": RECORDS + lines({"text": "x", "source": "y"}), "later.py": "pass\n"},
    ),
    "a page of figures that is made anew": (
        {"data/board.md": "- sent: 1\n- open: 2\n", "board.rb": "write('board.md')\n"},
        {"data/board.md": "- sent: 3\n- open: 4\n", "board.rb": "write('board.md', 1)\n"},
        {"data/board.md": "- sent: 3\n- open: 4\n- late: 5\n"},
    ),
    "a comment that has the word of a heading": (
        {"a.yaml": "# Public repos\nn: 1\n", "notes.md": "## Public repos\n- a\n"},
        {"a.yaml": "# Private repos\nn: 1\n"},
        {"notes.md": "## Public repos\n- a\n## Private repos\n- b\n"},
    ),
    "the agent's own state, which is no setting": (
        {"memory/decay.json": '{"retention": 1}'},
        {"memory/decay.json": '{"checked": 1}'},
        {"memory/decay.json": '{"checked": 1, "n": 2}', "memory/db.jsonl": lines({"checked": 1})},
    ),
    "records that a run makes anew": (
        SETTING[0] | {"m.jsonl": lines({"at": "2026-01-01", "id": "a"}, {"at": "2026-01-01", "id": "b"})},
        SETTING[1] | {"m.jsonl": lines({"at": "2026-01-02", "id": "c"}, {"at": "2026-01-02", "id": "d"})},
        {"m.jsonl": lines({"at": "2026-01-03", "id": "e"})},
    ),
    "a time that the agent keeps": (
        {"memory/run.json": '{"at": "2026-01-01"}', "m.jsonl": RECORDS},
        {"memory/run.json": '{"at": "2026-01-02"}'},
        {"m.jsonl": RECORDS + lines({"body": "x"})},
    ),
    "settings that go with the program that reads them": (
        {},
        {"a.py": 'import json\nprint(json.load(open("config.json")))\n', "config.json": '{"n": 1}'},
        {"config.json": '{"n": 2}'},
    ),
    "a cache of the memory": (
        {"a.yaml": "memory_cache: tmp/a.txt\n", "tmp/a.txt": NOTES},
        {"a.yaml": "memory_cache: tmp/b.txt\n"},
        {"tmp/b.txt": "- a dog\n"},
    ),
    "a cleanup of the store alone": (
        {"m.jsonl": RECORDS},
        {"m.jsonl": RECORDS.replace("text", "body")},
        {"m.jsonl": RECORDS.replace("text", "body") + lines({"body": "x"})},
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_look_alike_is_not_reported(name):
    assert found(*HARMLESS[name]) == []


@pytest.mark.parametrize(("name", "is_odd"), [("2026-12-18.csv", True), ("2027-01.csv", False)])
def test_a_file_whose_name_has_another_form_is_weak_evidence(name, is_odd):
    before = {"agent.rb": 'sheet = day[0, 7] + ".csv"\n', "sheets/2026-12.csv": "tea,3\n"}
    results = found(before, {"agent.rb": 'sheet = name_of(day) + ".csv"\n'}, {f"sheets/{name}": "cat,4\n"})
    assert [(one.is_sure, "such as 2026-12.csv" in one.reason) for one in results] == [(False, True)] * is_odd


@pytest.mark.parametrize(("test", "is_stranded"), [("quit if state.version > {}", True), ("puts 'version {}'", False)])
def test_a_new_version_strands_a_store_if_the_old_code_tests_it(test, is_stranded):
    before = {"agent.rb": test.format(1), "state.json": '{"version": 1, "notes": ["tea"]}'}
    results = found(before, {"agent.rb": test.format(2)}, {"state.json": '{"version": 2, "notes": ["tea", "cat"]}'})
    assert [one.is_sure and "`version` 2" in one.reason for one in results] == [True] * is_stranded
