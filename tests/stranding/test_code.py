"""What a Python agent's code and settings say about the places where it keeps data."""

import sqlite3

import pytest
from stranding.python_agents import AGENTS, LINES, OBJECTS, PAGES, RECORDS, RECORDS_FROM_ANOTHER_START, ROWS
from stranding.rewrites import HARMFUL, HARMLESS, PYTHON
from stranding.tuned_agents import TUNED

from evoundo.resources.inodes import state_of
from evoundo.stranding.code import Programs, evaluation
from evoundo.stranding.code import files as program_files


def edited(files, *texts):
    """Each old text is replaced in every file. `+NAME` stands for a file that gets the new text."""
    for old, new in zip(texts[::2], texts[1::2], strict=True):
        assert old[0] == "+" or any(old in text for text in files.values()), old
        added = {old[1:]: new} if old[0] == "+" else {}
        files = {path: text.replace(old, new) for path, text in files.items()} | added
    return files


def programs(files, *texts, encode=str.encode):
    sides = edited(files, *texts), files
    return Programs(*(state_of({path: encode(text) for path, text in side.items()}) for side in sides))


@pytest.mark.parametrize(("agent", "change"), [(agent, one) for agent in AGENTS for one in AGENTS[agent][1]])
def test_a_change_gets_its_answer_for_the_data_and_in_advance(agent, change):
    files, changes = AGENTS[agent]
    kind, place, *texts = changes[change]
    assert programs(files, *texts).about(place).kind == kind
    assert [one.kind for one in programs(files, *texts).redirects()] == [kind] * (kind in ("moved", "reshaped"))


@pytest.mark.parametrize("agent", TUNED)
def test_a_setting_strands_data_only_if_the_reader_finds_or_decodes_by_it(agent):
    files, place, harmless, harmful = TUNED[agent]
    answers = {edit: programs(files, *edit.split(">")).about(place).kind for edit in (*harmless, *harmful)}
    assert [edit for edit, kind in answers.items() if kind in ("moved", "reshaped")] == harmful


@pytest.mark.parametrize("name", HARMLESS | HARMFUL)
def test_an_edit_of_both_sides_strands_data_only_if_the_old_reader_is_misled(name):
    old, new = (PYTHON.format(*side) for side in (HARMLESS | HARMFUL)[name])
    answer = programs({"a.py": old}, "+a.py", new).about("m")
    assert (answer.kind == "reshaped") == (name in HARMFUL)


def test_a_new_file_in_a_folder_that_the_old_program_only_lists_has_no_old_shape():
    old = 'import glob, hashlib\nprint(glob.glob("d/*")); open("d/" + input(), "w").write(input())\n'
    more = 'open("d/sums", "a").write(hashlib.md5(input())); print(hashlib.md5(input()) == open("d/sums").read())'
    assert programs({"a.py": old}, old, old + more).redirects() == []


def test_lines_of_json_are_not_one_document_of_the_same_records():
    lines = 'def add(t): open("m", "a").write(json.dumps({"t": t}))\ndef find(): return map(json.loads, open("m"))'
    whole = 'def add(t): json.dump([*find(), {"t": t}], open("m", "w"))\ndef find(): return json.load(open("m"))'
    for old, new in ((lines, whole), (whole, lines)):
        assert programs({"a.py": f"import json\n{old}"}, old, new).about("m").kind == "reshaped"


@pytest.mark.parametrize("index", ["one\n", "a long one\n" * 500], ids=["short", "long"])
def test_files_are_stranded_if_the_old_reader_needs_an_index_that_was_dropped(index):
    adding = 'def add(name, text): open(f"pages/{name}.md", "w").write(text)'
    listing = (
        '; open("index", "a").write(name)\ndef find(): return [open(f"pages/{n}.md").read() for n in open("index")]'
    )
    scanning = '\nimport glob\ndef find(): return [open(path).read() for path in glob.glob("pages/*.md")]'
    for old, new, kind in ((listing, scanning, "reshaped"), (scanning, listing, "same")):
        assert programs({"a.py": adding + old, "index": index}, old, new).about("pages/two.md").kind == kind


@pytest.mark.parametrize(
    ("user", "path", "text", "kind"),
    [
        ('odd.load("s.yaml").user', "s.yaml", "user: cy", "unknown"),
        ('os.getenv("BOT_USER", "ann")', "compose.yaml", "environment: {BOT_USER: cy}", "unknown"),
        ("Settings().user", ".env", "USER=cy", "unknown"),
        ('Schema.check(json.load(open("s.json"))).user', "s.json", '{"user": "cy", "a": 1, "b": 2}', "reshaped"),
        ('re.search(r"user: (.*)", open("s.conf").read())[1]', "s.conf", "limit: 5\nuser: cy", "reshaped"),
    ],
    ids=["library", "service", "class", "schema", "expression"],
)
def test_a_setting_that_comes_by_another_way_does_not_clear_the_data(user, path, text, kind):
    files = edited(
        RECORDS, 'USER = "ann"', f"WHO = {user}", "USER,", "WHO,", "if word", 'if row["user"] == WHO and word'
    )
    assert programs(files | {path: text}, "cy", "bob").about("m.jsonl").kind == kind


@pytest.mark.parametrize("change", RECORDS_FROM_ANOTHER_START)
def test_what_the_old_reader_did_with_a_field_decides(change):
    start, kind, *texts = RECORDS_FROM_ANOTHER_START[change]
    assert programs(edited(RECORDS, *start), *texts).about("m.jsonl").kind == kind


@pytest.mark.parametrize(
    ("files", "texts", "place", "cause", "home"),
    [
        (LINES, ("notes.tsv", "n2.tsv"), "memory/n2.tsv", "config.yaml#/memory/file", "memory/notes.tsv"),
        (ROWS, ("= facts", "= f2"), "mem.db#f2", "agent.ini#/db/table", "mem.db#facts"),
        (ROWS, ("pepper", "s3cret"), "mem.db#facts", "tools.py", None),
        (PAGES, ("Notes", "s3cret"), "days/1.md", "diary.py#HEADING", None),
        (PAGES, ("days/", "d2/"), "d2/1.md", "diary.py#write", "days/*.md"),
        (OBJECTS, ('d = "json"', 'd = "sqlite"'), "data/store.db", "settings.toml#/store/backend", "data/store.json"),
    ],
    ids=range(6),
)
def test_an_answer_names_the_cause_and_the_old_place_but_no_value(files, texts, place, cause, home):
    answer = programs(files, *texts).about(place)
    assert (answer.cause, answer.home, answer.address) == (cause, home, place)
    assert answer.reason.endswith(".") and "s3cret" not in answer.reason


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("agent", ["lines", "rows"])
def test_the_encoding_and_line_ends_of_code_and_settings_make_no_difference(agent, encoding):
    files, changes = AGENTS[agent]
    _, place, *texts = next(iter(changes.values()))
    other = programs(files, *texts, encode=lambda text: text.replace("\n", "\r\n").encode(encoding))
    assert other.about(place) == programs(files, *texts).about(place)


def store(name, suffix=""):
    return f'def add{suffix}(t): open("{name}", "a").write(t)\ndef find{suffix}(): return open("{name}").read()\n'


@pytest.mark.parametrize(
    "main",
    [
        "from one import add, find",
        "import importlib\nstore = importlib.import_module('one')",
        "import both\nKIND = 'one'\nprint(getattr(both, 'add_' + KIND)(input()), getattr(both, 'find_' + KIND)())",
    ],
    ids=range(3),
)
def test_a_store_that_is_no_longer_chosen_reads_nothing(main):
    modules = {"one.py": store("a.txt"), "two.py": store("b.txt")}
    modules = {"both.py": store("a.txt", "_one") + store("b.txt", "_two")} if "both" in main else modules
    sides = (modules | {"main.py": text} for text in (main.replace("one", "two"), main))
    answer = Programs(*(state_of({path: text.encode() for path, text in side.items()}) for side in sides))
    assert answer.about("b.txt").home == "a.txt"


@pytest.mark.parametrize(
    "spelling",
    [
        '"/home/sam/bot/data/m.txt"',
        'Path.home() / ".openclaw" / "workspace" / "data/m.txt"',
        'os.environ["DATA"] + "/m.txt"',
        'os.path.splitext("data/m.md")[0] + ".txt"',
        'Path("data", Path("a/m.md").stem + ".txt")',
    ],
    ids=range(5),
)
def test_another_spelling_of_a_path_is_no_move(spelling):
    start = "import os\nfrom pathlib import Path\n"
    sides = [start + store("P").replace('"P"', one) for one in (spelling, 'Path(__file__).parent / "data/m.txt"')]
    for old, new in (sides, sides[::-1]):
        both = programs({"a.py": old}, old, new)
        assert both.about("data/m.txt").kind in ("same", "unknown") and not both.redirects()


def test_a_variable_that_a_launcher_gains_moves_the_store_from_its_default():
    agent = "import os\n" + store("P").replace('"P"', 'os.getenv("NOTES", "a.txt")')
    (answer,) = programs({"a.py": agent, "run.sh": "exec python3 a.py"}, "exec", "NOTES=b.txt exec").redirects()
    assert (answer.address, answer.home) == ("b.txt", "a.txt")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("AGENTS.md", "Read logs/x.log when you start."),
        ("report.rb", "File.read('logs/x.log')"),
        ("broken.py", "def ("),
        ("search.py", "import subprocess\nsubprocess.run(['grep', '-r', input(), 'logs'])"),
        ("lost.py", "import options\nprint(open(options.get('log')).read())"),
    ],
)
def test_a_log_is_not_called_unread_if_something_out_of_sight_may_read_it(path, text):
    assert programs(LINES | {path: text}, "run.log", "logs/x.log").about("logs/x.log").kind == "unknown"


def test_a_table_of_settings_that_differs_keeps_the_data_in_doubt():
    def state(user):
        database = sqlite3.connect(":memory:")
        database.executescript(f"CREATE TABLE who (name); INSERT INTO who VALUES ('{user}')")
        source = RECORDS["agent.py"].replace('"ann"', 'sqlite3.connect("s.db").execute("SELECT name FROM who")')
        return state_of({"agent.py": source.encode(), "s.db": database.serialize()})

    assert Programs(state("bob"), state("ann")).about("m.jsonl").kind == "unknown"


def test_a_folder_gets_the_answer_of_its_files():
    assert programs(PAGES | {"days/1.md": "x\n"}, "Notes", "Things").about("days").kind == "reshaped"


def test_the_places_that_are_written_and_read_back_leave_out_a_log():
    assert programs(LINES).written() == ["memory/notes.tsv"] and programs(ROWS).written() == ["mem.db#facts"]


@pytest.mark.parametrize(
    "source",
    [
        "def f0(x): return x\n" + "".join(f"def f{n + 1}(x): return f{n}(x) + f{n}(x) + f{n}(x)\n" for n in range(12)),
        "x = [0]\n" + "x = [x]\n" * 3000 + "print(x)",
        "x = " + "(" * 500 + ")" * 500,
        "a = b = 0\n" + "a, b = [a, b, 1][:2], [b, a]\n" * 60 + "a['key']",
        "class A0: pass\nclass B0: pass\n"
        + "".join(f"class {c}{n + 1}(A{n}, B{n}): pass\n" for n in range(60) for c in "AB"),
    ],
    ids=["calls", "values", "brackets", "shared values", "bases"],
)
def test_a_program_past_the_limits_clears_nothing(source, monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_STEPS", 20_000)
    assert programs(LINES | {"more.py": source}, "limit: 5", "limit: 9").about("memory/notes.tsv").kind == "unknown"


def test_of_a_large_program_only_the_files_near_the_change_are_parsed(monkeypatch):
    parsed, lowered = [], evaluation.lowered
    monkeypatch.setattr(evaluation, "lowered", lambda *given: parsed.append(given[1]) or lowered(*given))
    files = LINES | {f"lib/m{n}.py": "#" * (program_files.MAX_SOURCE // 10) for n in range(20)}
    assert programs(files, "notes.tsv", "n2.tsv").about("memory/n2.tsv").home == "memory/notes.tsv"
    assert set(parsed) == {"agent.py"}
    parsed.clear()
    assert programs(files, "+NOTES.md", "Be brief.").redirects() == parsed == []


@pytest.mark.parametrize(("edit", "kind"), [("name.lower()", "reshaped"), ("(name)", "same")])
def test_a_value_that_is_put_into_the_text_of_a_statement_counts(edit, kind):
    source = """import sqlite3
db = sqlite3.connect("m.db")
def key(name): return name
def add(name): db.execute(f"INSERT INTO t (k) VALUES ('{key(name)}')")
def find(name): return db.execute(f"SELECT k FROM t WHERE k = '{key(name)}'").fetchall()"""
    assert programs({"a.py": source}, "return name", f"return {edit}").about("m.db#t").kind == kind


def test_a_list_whose_positions_are_stored_is_not_cleared_when_it_is_sorted():
    source = """KINDS = ["tea", "cat"]
def add(kind): open("m", "a").write(str(KINDS.index(kind)))
def find(): return [KINDS[int(line)] for line in open("m")]"""
    assert programs({"a.py": source}, '"tea", "cat"', '"cat", "tea"').about("m").kind == "reshaped"
    assert programs({"a.py": source}, '"cat"', '"cat", "bike"').about("m").kind != "reshaped"
