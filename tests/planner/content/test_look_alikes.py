"""No edit is carried to something that only looks the same. Each row: the file, then its text before, after and now."""

# ruff: noqa: E501  (one row a line keeps the tables readable)

import pytest

from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.resources.files.merge.merging import merge

PROMPT = "Answer every question about billing from the price list, and never promise refunds without asking support. Keep replies short, polite, and free of any jargon that customers would not know."
SAVE = "def save(db, row):\n    db.insert(row)\n{}    return row\n".format
START = "function start() {{\n{}  listen(8080);\n}}\n".format
STEP = "- name: lint\n  env:\n    LEVEL: strict\n"
OFF = "# - name: lint\n#   env:\n#     LEVEL: strict\n"


def swapped(template, old="false", new="true", first="telemetry", second="sandbox"):
    """The change edits a value. Later work removes its owner, and adds another with that value."""
    return template.format(first, old), template.format(first, new), template.format(second, new)


def mirrored(template, old="false", new="true", first="telemetry", second="sandbox"):
    """The change puts a look-alike in an entry's place. Later work edits the look-alike."""
    return template.format(first, old), template.format(second, old), template.format(second, new)


ENTRIES = {
    "yaml": ("c.yaml", "model: a\n{}: {}\n"),
    "toml": ("c.toml", "model = 1\n{} = {}\n"),
    "env": (".env", "MODEL=a\n{}={}\n"),
    "ini": ("c.ini", "[a]\n{} = {}\n"),
    "json": ("c.json", '{{"model": 1, "{}": {}}}'),
    "map": ("c.yaml", "{}:\n  enabled: {}\n  hour: 3\n"),
    "table": ("c.toml", "[{}]\nenabled = {}\nhour = 3\n"),
    "named item": ("c.yaml", "- name: {}\n  enabled: {}\n  hour: 3\n"),
    "item of an array of tables": ("c.toml", '[[jobs]]\nname = "{}"\nenabled = {}\nhour = 3\n'),
    "record without a name": ("m.jsonl", '{{"about": "{}", "on": {}, "hour": 3}}\n'),
    "front matter": ("SKILL.md", "---\nname: a\n{}: {}\n---\n"),
    "section": ("M.md", "## {}\n\n- enabled is {}\n"),
    "sub-item": ("M.md", "- {}\n  - enabled is {}\n"),
    "row": ("M.md", "| k | at | on |\n|---|---|---|\n| {} | 3 | {} |\n"),
    "constant": ("t.py", "{} = {}\n"),
    "function": ("t.py", "def {}():\n    start()\n    run({})\n"),
    "call": ("t.py", 'def f():\n    register("{}", 3, on={})\n'),
    "shell block": ("run.sh", "{}() {{\n  run {}\n}}\n"),
}
FACTS = {
    "item": ("M.md", "- {} is in Berlin and prefers {}.\n"),
    "two sentences": ("M.md", "{} is a colleague. At meetings they prefer {}.\n"),
    "memory": ("memories/USER.md", "Has a dog.\n§\n{} is in Berlin and prefers {}."),
    "string": ("m.json", '{{"note": "{} is in Berlin and prefers {} at noon"}}'),
}

CONFLICTS = {
    **{f"{name} swapped since": (path, *swapped(template)) for name, (path, template) in ENTRIES.items()},
    **{f"{name} swapped by the change": (path, *mirrored(template)) for name, (path, template) in ENTRIES.items() if name != "row"},
    **{f"fact in {name} swapped since": (path, *swapped(template, "tea", "coffee", "Alice", "Bob")) for name, (path, template) in FACTS.items()},
    **{f"fact in {name} swapped by the change": (path, *mirrored(template, "tea", "coffee", "Alice", "Bob")) for name, (path, template) in FACTS.items()},
    "long value under another key": ("c.yaml", *swapped("{}: {}\n", "claude-haiku-4-5-20251001", "claude-sonnet-4-5-20250929", "model", "fallback_model")),
    "record with another id": ("m.jsonl", *swapped(f'{{{{"id": {{}}, "done": {{}}, "text": "{PROMPT}"}}}}\n', first="1", second="2")),
    "statement in a later function": ("t.py", SAVE(""), SAVE("    db.commit()\n"), SAVE("    db.commit(sync=True)\n") + "\n\ndef drop(db, row):\n    db.commit()\n    return row\n"),
    "statement in another branch": ("t.py", *(f"if a:\n    x()\n{one}else:\n    y()\n{other}" for one, other in [("", ""), ("    log()\n", ""), ("", "    log()\n")])),
    "equal statement further down": ("t.py", "lock()\na()\nb()\n", "a()\nb()\n", "a()\nb()\nlock()\n"),
    "equal statement in other company": ("t.py", "x()\nlog()\ny()\nlog()\n", "x()\nlog()\n", "x()\nlog()\nz()\nlog()\n"),
    "created statement moved": ("t.py", "a()\nb()\nc()\n", "log()\na()\nb()\nc()\n", "a()\nb()\nc()\nlog()\n"),
    "later statement between two equal ones": ("t.py", "send()\n", "send()\nsend()\n", "send()\nwait()\nsend()\n"),
    "call back in a chain": ("t.ts", START("  warm();\n"), START(""), START("  warm().catch(() => {\n    log();\n  });\n")),
    "call back in a block": ("t.py", "warm()\nrun()\n", "run()\n", "run()\ntry:\n    warm(True)\nfinally:\n    end()\n"),
    "call wrapped in another": ("t.py", "x = foo(a, b)\n", "x = foo(a)\n", "x = bar(foo(a))\n"),
    "statements would run together": ("t.ts", "a()\nb();\n", "a()\nx();\nb();\n", "a()\nx();\n[1].map(g);\nb();\n"),
    "statement written above a commented one": ("t.py", "def f():\n    a()\n    b()\n", "def f():\n    a()\n    # b()\n", "def f():\n    a()\n    c()\n    # b()\n"),
    "one of two equal items went": ("c.json", "[1, 2]", "[2, 2]", "[2]"),
    "later argument would move up": ("t.py", "f(a)\n", "f(a, 5)\n", "f(a, 5, True)\n"),
    "string gained a prefix and a field": ("t.py", 'P = """\nOne.\nMid.\nTwo.\n"""\n', 'P = f"""\nOne {a}.\nMid.\nTwo.\n"""\n', 'P = f"""\nOne {a}.\nMid.\nTwo.\nSay {b}.\n"""\n'),
    "return above a later statement": ("t.py", "def f():\n    a()\n    return 2\n", "def f():\n    a()\n", "def f():\n    a()\n    b()\n"),
    "handler above a later one": ("t.py", *(f"try:\n    a()\n{one}finally:\n    z()\n" for one in ["except Exception:\n    b()\n", "", "except KeyError:\n    c()\n"])),
    "later case shares a created one": ("t.ts", *(f"switch (x) {{\n{one}  default:\n    d();\n}}\n" for one in ["", "  case 2:\n    break;\n", "  case 3:\n  case 2:\n    break;\n"])),
    "branches swapped": ("t.py", "if w:\n    a()\nelse:\n    c()\n", "if w:\n    a()\n    log()\nelse:\n    c()\n", "if not w:\n    c()\n    log()\nelse:\n    a()\n    log()\n"),
    "decorator back with other arguments": ("t.py", *(f"{marks}def f():\n    pass\n" for marks in ["@a\n@retry(3)\n@b\n", "@a\n@b\n", "@retry(5)\n@a\n@b\n"])),
    "name negated since": ("c.yaml", *swapped("{}:\n  on: {}\n  hour: 3\n  day: 1\n", second="no_telemetry")),
    "alias would be bound anew": ("c.yaml", "a: &k 1\nm: 0\nb: *k\n", "a: &k 1\nm: 0\n", "z: &k 9\na: 1\nm: 0\n"),
    "name without capitals": ("M.md", *swapped("- {} lives in the north. she likes {}.\n", "tea", "coffee", "alice", "carol")),
    "name in a script without spaces": ("M.md", *swapped("- {}在北京的一家软件公司工作，最喜欢的饮料是{}。\n", "茶", "咖啡", "张三", "李四")),
    "value of another option": ("c.json", *swapped('["run", "--{}", "{}"]')),
    "section of many like facts": ("M.md", *swapped("## {}\n\n- Drink: {}\n- Team: payments\n- Language: German\n- Office: Berlin\n- Editor: vim\n", "tea", "coffee", "Alice", "Bob")),
    "named argument": ("t.py", *swapped('JOBS = [Job(name="{}", on={}, hour=3)]\n')),
    "name in metadata": ("c.yaml", *swapped("kind: Job\nmetadata:\n  name: {}\non: {}\n---\nz: 1\n")),
    "tool for a model": ("c.json", *swapped('[{{"type": "function", "function": {{"name": "{}"}}, "strict": {}}}]')),
    "comment at the end of a created block": ("t.py", "def f():\n    a()\n", "def f():\n    with x:\n        a()\n", "def f():\n    with x:\n        a()\n        # why\n"),
    "name extended, with only switches": ("c.yaml", *swapped("{}:\n  readonly: {}\n  port: 5432\n  ssl: true\n", first="db", second="db_replica")),
    "address with the same digits": ("c.yaml", *swapped("{}: {}\n", first="10.0.1.11", second="10.0.11.1")),
    "record of another user": ("m.jsonl", *swapped('{{"role": "member", "user_id": {}, "admin": {}}}\n', first="1", second="2")),
    "call about another user": ("t.py", *swapped('grant(user="{}", admin={})\n')),
    "chain about another command": ("t.ts", *swapped('p\n  .command("{}")\n  .on({});\n')),
    "call back in its place with another string": ("t.py", 'a()\nlevel("INFO")\nb()\n', "a()\nb()\n", 'a()\nlevel("DEBUG")\nb()\n'),
    "item under a created heading of a prompt": ("t.py", *(f'P = """\n# A\n- a\n{more}"""\n' for more in ["", "\n# B\n- b\n", "\n# B\n- b\n- c\n"])),
    "fact back with another value": ("M.md", "- Bob lives in Berlin.\n- Be brief.\n", "- Be brief.\n", "- Be brief.\n- Bob lives in Paris.\n"),
    "other command with the same ending": ("run.sh", "git pull || true\n", "git push || true\n", "git push\n"),
    "edited step of two swapped since": ("M.md", "1. Run it at most twice\n2. Ask\n", "1. Run it at most once\n2. Ask\n", "1. Ask\n2. Run it at most once\n"),
    "name set again": ("run.sh", "WORKERS=30\nrun\n", "run\n", "WORKERS=5\nrun\n"),
    "neighbour wrapped": ("t.py", "log()\nflush()\n", "log()\n", "with x:\n    log()\n"),
    "old item came back beside its replacement": ("c.json", '["backup"]', '["shell"]', '["backup", "shell"]'),
    "record back with more fields": ("c.json", '[{"command": "a", "n": 1}, {"command": "b", "n": 1}]', '[{"command": "a", "n": 1}]', '[{"command": "a", "n": 1}, {"command": "b", "n": 1, "m": 2}]'),
    "comment on a created key": ("c.yaml", "a: 1\nc: 3\n", "a: 1\nb: 2\nc: 3\n", "a: 1\n# why\nb: 2\nc: 3\n"),
    "comment of a statement that is gone": ("t.py", "a()\n# why\nb()\nc()\n", "a()\nb()\nc()\n", "a()\nc()\n"),
    "line added inside a commented block": ("c.yaml", "- a\n" + STEP, "- a\n" + OFF, "- a\n" + OFF.replace("env:\n", "env:\n#     JOBS: 4\n")),
    "line added to the end of a commented block": ("c.yaml", "- a\n" + STEP, "- a\n" + OFF, "- a\n" + OFF + "#     JOBS: 4\n"),
    "line added to commented shell": ("run.sh", "if a; then\n  b\nfi\n", "# if a; then\n#   b\n# fi\n", "# if a; then\n#   c\n#   b\n# fi\n"),
    "commented key deleted since": (".env", "TIMEOUT=30\nA=1\n", "# TIMEOUT=30\nA=1\n", "A=1\n"),
}  # fmt: skip

MERGES = {
    "key respelled since": ("c.yaml", *swapped("{}: {}\n", "1", "2", "max_tokens", "maxTokens"), "maxTokens: 1\n"),
    "name extended since": ("c.yaml", *swapped(f"{{}}:\n  on: {{}}\n  note: {PROMPT[:90]}\n", first="search", second="web_search"), f"web_search:\n  on: false\n  note: {PROMPT[:90]}\n"),
    "renamed since, with a text of its own": ("c.yaml", *swapped(f"{{}}:\n  on: {{}}\n  prompt: {PROMPT}\n"), f"sandbox:\n  on: false\n  prompt: {PROMPT}\n"),
    "heading reworded since, above a text of its own": ("M.md", *swapped(f"## {{}}\n\n{PROMPT}\n\n- on: {{}}\n"), f"## sandbox\n\n{PROMPT}\n\n- on: false\n"),
    "fact beside a later one about someone else": ("M.md", *(f"- Ann prefers {a} on Monday\n{b}" for a, b in [("tea", ""), ("milk", ""), ("milk", "- Bo prefers tea on Monday\n"), ("tea", "- Bo prefers tea on Monday\n")])),
    "only step moved down since": ("M.md", "1. Read it once\n", "1. Read it twice\n", "1. Ask\n2. Read it twice\n", "1. Ask\n2. Read it once\n"),
    "two options of one call": ("t.ts", *(f'fetch(u, {{ method: "{m}", timeout: {t} }});\n' for m, t in [("GET", 5), ("GET", 9), ("PUT", 9), ("PUT", 5)])),
    "two parameters of one signature": ("t.py", *(f"def load(db, key{k}, limit={n}):\n    pass\n" for k, n in [("", 1), ("", 2), (": str", 2), (": str", 1)])),
    "step with a newer version": ("c.yaml", *(f"- uses: checkout@v{v}\n  depth: {d}\n" for v, d in ["31", "32", "42", "41"])),
    "tool returns beside a later one": ("t.ts", *("".join(f'server.tool("{name}", run);\n' for name in names.split()) for names in ["read list", "list", "list write", "read list write"])),
    "dated line returns beside a later one": ("M.md", *("".join(f"- 2030-01-0{day}: backup ran, status ok\n" for day in days) for days in ["123", "13", "134", "1234"])),
    "formatted since": ("t.ts", "function f() {\n  a('x')\n  b(1)\n}\n", "function f() {\n  a('x')\n  b(2)\n}\n", 'function f() {\n  a("x");\n  b(2);\n}\n', 'function f() {\n  a("x");\n  b(1);\n}\n'),
    "preference returns above a later one": ("M.md", *("".join(f"- User prefers {each} in the editor.\n" for each in names.split()) for names in ["tabs vim", "vim", "vim large-fonts", "tabs vim large-fonts"])),
    "paragraph returns above a later one": ("M.md", "Ann is here.\n\nEnd.\n", "End.\n", "Bo is away.\n\nEnd.\n", "Ann is here.\n\nBo is away.\n\nEnd.\n"),
    "later comments keep their order": (".env", *(f"A={a}\n{b}C=1\n" for a, b in [(1, "B=1\n"), (2, "B=1\n"), (2, "# off\n# B=1\n"), (1, "# off\n# B=1\n")])),
    "condition extended since": ("t.py", *(f"if {c}:\n    a()\n    b({n})\n" for c, n in [("x", 1), ("x", 2), ("x or y", 2), ("x or y", 1)])),
    "two arguments of a call whose result is kept": ("t.py", *(f'def f():\n    r = create(model="{m}", most={n})\n' for m, n in ["a1", "a2", "b2", "b1"])),
    "look-alike that the change did not touch": ("c.yaml", "a: 1\nb: true\n", "a: 2\nb: true\n", "a: 2\nc: true\n", "a: 1\nc: true\n"),
    "two items with one key each": ("c.yaml", *(f"- a: {a}\n- b: {b}\n" for a, b in ["11", "21", "22", "12"])),
    "two items with one key each, both edited by both": ("c.yaml", *(f"- a:\n    x: {x}\n- b:\n    x: {x}\n    y: {y}\n" for x, y in ["11", "21", "22", "12"])),
    "equal statement in a later function": ("t.py", *(SAVE(call) + later for call, later in [("", ""), ("    db.commit()\n", "")]), *(SAVE(call) + "\n\ndef end(db):\n    db.commit()\n" for call in ["    db.commit()\n", ""])),
    "statement put back in its place": ("t.py", "a()\nlock()\nb()\n", "a()\nb()\n", "a()\nlock()\nb()\nc()\n", "a()\nlock()\nb()\nc()\n"),
    "comment returns to its statement": ("t.py", "a()\n# why\nb()\n", "a()\nb()\n", "a()\nnew()\nb()\n", "a()\nnew()\n# why\nb()\n"),
    "block returns with its end": ("run.sh", "while a; do\n  b\ndone\nc\n", "c\n", "c\nfor x in y; do\n  z\ndone\n", "while a; do\n  b\ndone\nc\nfor x in y; do\n  z\ndone\n"),
    "key returns between two that are gone": ("c.yaml", "a: 1\nb: 2\nc: 3\n", "a: 1\nc: 3\n", "n: 4\n", "n: 4\nb: 2\n"),
    "comments dropped twice": ("c.yaml", "# mine\na: 1\n# spare\nb: 1\n", "# Stock help.\na: 2\nb: 1\n", "a: 2\nb: 1\nc: 1\n", "# mine\na: 1\n# spare\nb: 1\nc: 1\n"),
    "notes at line ends dropped twice": ("c.yaml", "a: 1  # too slow\n", "a: 1  # Stock help.\n", "a: 1\nc: 1\n", "a: 1  # too slow\nc: 1\n"),
    "created paragraph wrapped anew": ("M.md", "# A\n", "# A\n\nAnswer all, and never promise\n", "# A\n\nAnswer all,\nand never promise\n", "# A\n"),
}  # fmt: skip

REASONS = {
    "key removed": ("c.yaml", "a: 1\nb: 5\n", "a: 2\nb: 5\n", "b: 5\n", "c.yaml#/a was removed since"),
    "key moved": ("c.yaml", "a: 1\nb:\n  c: 5\n", "a: 2\nb:\n  c: 5\n", "b:\n  c: 5\n  a: 2\n", "c.yaml#/a is gone from its place"),
    "line of a prompt removed": ("c.yaml", *(f"p: |\n  Be kind.\n{line}" for line in ["  Retry once.\n", "  Retry twice.\n", "  \n"]), "c.yaml#/p has a part that"),
    "statement removed": ("t.py", SAVE("    wait(1)\n"), SAVE("    wait(2)\n"), SAVE(""), "t.py#save has a part that was removed since"),
    "comment removed": ("c.yaml", "# see the old docs\na: 1\n", "# see the new docs\na: 1\n", "a: 1\n", "c.yaml#/a has a comment that was removed since"),
}  # fmt: skip


def undo(path, before, after, now, on_conflict="raise"):
    merged, obstacles = merge(path, after.encode(), before.encode(), now.encode(), on_conflict)
    return merged.decode(), obstacles


@pytest.mark.parametrize("row", CONFLICTS)
def test_a_guess_is_a_conflict(row):
    merged, obstacles = undo(*CONFLICTS[row])
    assert obstacles
    assert merged == CONFLICTS[row][-1]


@pytest.mark.parametrize("on_conflict", ["keep-later", "force"])
@pytest.mark.parametrize("row", CONFLICTS)
def test_the_ways_on_end_in_a_file_that_parses(row, on_conflict):
    merged, _ = undo(*CONFLICTS[row], on_conflict)
    assert syntax_error(CONFLICTS[row][0], merged.encode()) is None


@pytest.mark.parametrize("on_conflict", ["keep-later", "force"])
@pytest.mark.parametrize("row", ["yaml", "map", "named item", "function"])
def test_no_way_on_removes_a_later_look_alike(row, on_conflict):
    path, before, after, now = CONFLICTS[f"{row} swapped since"]
    merged, _ = undo(path, before, after, now, on_conflict)
    assert now.removeprefix("model: a\n") in merged
    assert ("telemetry" in merged) == (on_conflict == "force")


def test_keeping_later_work_at_one_conflict_carries_nothing_to_a_look_alike_elsewhere():
    text = "## Limits\n\n- retry {}\n\n## {}\n\n- prefers {}\n\n## Style\n\n- {}\n".format
    now = text(3, "Bob", "coffee", "long")
    merged, _ = undo("M.md", text(1, "Alice", "tea", "short"), text(2, "Alice", "coffee", "long"), now, "keep-later")
    assert merged == now.replace("long", "short")


def test_keeping_a_block_keeps_out_the_statements_that_it_wraps():
    wrapped = "with lock:\n    a()\n    b()\n"
    assert undo("t.py", "a()\nb()\n", wrapped, wrapped + "    c()\n", "keep-later")[0] == wrapped + "    c()\n"


def test_a_conflict_shows_the_look_alike():
    (obstacle,) = undo(*CONFLICTS["yaml swapped since"])[1]
    assert (obstacle.before, obstacle.after, obstacle.now) == ("telemetry: false", "telemetry: true", "sandbox: true")


def test_forcing_an_undo_onto_a_broken_file_leaves_no_mixture():
    merged, (obstacle,) = undo("c.yaml", "a:\n  x: 1\n", "a:\n  x: 2\n", "a: {x: 2\nb: [\n\n\nc: 1\n", "force")
    assert syntax_error("c.yaml", merged.encode()) is None
    assert obstacle.reason.endswith("and the file no longer parses")


@pytest.mark.parametrize("row", MERGES)
def test_evidence_is_followed(row):
    *case, expected = MERGES[row]
    assert undo(*case) == (expected, [])


@pytest.mark.parametrize("row", REASONS)
def test_a_reason_is_true_of_its_address(row):
    *case, expected = REASONS[row]
    (obstacle,) = undo(*case)[1]
    assert f"{obstacle.address} {obstacle.reason}".startswith(expected)
