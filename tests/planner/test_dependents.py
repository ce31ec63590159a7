"""An undo must not take away a name that later Python code uses, nor cry wolf over one that only looks like it."""

import pytest

import evoundo
from evoundo.resources.files.code.python import dependents, modules, scopes

OLD = "def read(path):\n    return path\n\n\nclass Tool:\n    def run(self):\n        return 1\n"
NEW = (
    "import json\n\nLIMIT = 3\n\n\n"
    "def read(path, encoding=None):\n    return path\n\n\n"
    "class Tool:\n    def run(self):\n        return 1\n\n    def retry(self):\n        return 2\n\n\n"
    "def search(query):\n    return json.dumps(query)\n"
)
BEFORE = {"pkg/__init__.py": "from .tools import *\nfrom . import tools\n", "pkg/tools.py": OLD}
AFTER = {**BEFORE, "pkg/tools.py": NEW, "extra.py": "def more():\n    pass\n", "plugins/web.py": "URL = 1\n"}


def encoded(files):
    return {path: text.encode() for path, text in files.items()}


def recover(before, after, later, **options):
    return evoundo.recover(encoded(before), encoded(after), encoded({**after, **later}), **options)


def users(before, after, later):
    try:
        recover(before, after, later)
    except evoundo.Conflict as conflict:
        return {obstacle.address for obstacle in conflict.conflicts}
    return set()


@pytest.mark.parametrize(
    "source, place",
    [
        ("from pkg.tools import search", ""),
        ("from pkg.tools import search as find", ""),
        ("from .tools import LIMIT", ""),
        ("from pkg.tools import json", ""),
        ("from pkg import search", ""),
        ("import pkg.tools\ndef main():\n    pkg.tools.search(1)", "#main"),
        ("import pkg.tools as t\nx = t.search", ""),
        ("from . import tools\ntools.search(1)", ""),
        ("from pkg import tools\ngetattr(tools, 'search')", ""),
        ("from pkg.tools import *\nTOOLS = {'s': search}", ""),
        ("from pkg import *\n__all__ = ['search']", ""),
        ("def main():\n    from pkg import tools\n    return [tools.search(q) for q in 'ab']", "#main"),
        ("from pkg.tools import Tool\nTool().retry()", ""),
        ("from pkg.tools import Tool\ndef main(tool: Tool):\n    tool.retry()", "#main"),
        ("from pkg.tools import Tool\ndef make():\n    return Tool()\nmake().retry()", ""),
        ("from pkg.tools import Tool\nclass Web(Tool):\n    def go(self):\n        self.retry()", "#Web.go"),
        ("from pkg.tools import Tool\nclass Web(Tool):\n    def retry(self):\n        super().retry()", "#Web.retry"),
        (
            "from pkg.tools import Tool\nclass A:\n    def __init__(self):\n        self.tool = Tool()\n"
            "    def go(self):\n        self.tool.retry()",
            "#A.go",
        ),
        ("from pkg.tools import read\nread('a', encoding='utf-8')", ""),
        ("from pkg.tools import read\nread('a', 'utf-8')", ""),
        ("import extra", ""),
        ("from pkg.tools import *\nclass A:\n    search = 1\n    def go(self):\n        search()", "#A.go"),
        ("from pkg.tools import *\ndef main():\n    global LIMIT\n    LIMIT = LIMIT + 1", "#main"),
        ("from pkg.tools import *\nLIMIT += 1", ""),
        ("from pkg.tools import *\ndef main(search=search): pass", ""),
        ("from pkg import tools; x = 1; tools.search", ""),
        ("from pkg import tools\ndef first[T](items: list[T]):\n    return tools.search(1)", "#first"),
        ("from pkg import tools\nclass Box[T]:\n    def get[U](self):\n        tools.search(1)", "#Box.get"),
        ("from pkg import tools\nclass Box[T: tools.search]: pass", ""),
        ("from pkg import tools\nclass Box[T = list[tools.search]]: pass", ""),
        ("from pkg import tools\ntype Found = list[tools.search]", ""),
        ("from pkg import tools\ntype T = tools.Tool\ndef main(tool: T):\n    tool.retry()", "#main"),
        ('from pkg import tools\nx = f"{tools.search("a")}"', ""),
        ('from pkg import tools\nx = t"{tools.search(1)}"', ""),
        ("from pkg import tools\ntry: pass\nexcept OSError, tools.search: pass", ""),
        ("from plugins import web", ""),
        ("import importlib\nimportlib.import_module('plugins.web')", ""),
        ("import sys\nsys.path.append('plugins')\nimport web", ""),
        ("\ufefffrom pkg.tools import search\r\n", ""),
    ],
)
def test_a_later_use_is_a_conflict_that_names_the_user(source, place):
    assert users(BEFORE, AFTER, {"pkg/agent.py": source}) == {f"pkg/agent.py{place}"}


@pytest.mark.parametrize(
    "source",
    [
        "# from pkg.tools import search\nx = 'search(1)'",
        "import re\nre.search('a', 'b')",
        "import json\njson.dumps(1)",
        "from re import search\nsearch('a', 'b')",
        "from pkg.tools import *\ndef main(search):\n    return search(1)",
        "from pkg.tools import *\ndef search(q):\n    pass\nsearch(1)",
        "from pkg.tools import *\nx = [search for search in 'ab'], lambda LIMIT: LIMIT",
        "from pkg import tools\ndef main(tools):\n    tools.search(1)",
        "from pkg.tools import Tool, read\nTool().run(), read(path='search')",
        "from pkg.tools import Tool\nclass Web(Tool):\n    def retry(self):\n        pass\nWeb().retry()",
        "class Other:\n    def retry(self):\n        self.retry()",
        "import tools\ntools.search(1)",
        "from pkg.tools import never_there, read  # search",
        "def broken(: research, json",
        "def search(:",
        "from pkg.tools import *\ndef main[search](x: search):\n    return search",
        "from pkg.tools import *\ntype search[LIMIT] = list[LIMIT]\nx: search",
        "from pkg.tools import *\ndef main(x):\n    match x:\n        case [search, {**LIMIT}]: search(LIMIT)",
        "from pkg.tools import *\nmatch 1:\n    case int(search=1): pass",
        "from pkg.tools import *\nclass A:\n    search = 1\n    other = search",
        "from pkg.tools import *\ndef a(search):\n    def b():\n        nonlocal search\n        search += 1",
        "from pkg.tools import *\ndict(search=1).search",
    ],
)
def test_a_look_alike_is_no_conflict(source):
    assert recover(BEFORE, AFTER, {"pkg/agent.py": source}) == encoded({**BEFORE, "pkg/agent.py": source})


def test_a_use_in_the_same_file_counts_and_so_does_an_import_that_it_needs():
    before, after = "def a():\n    pass\n", "import os\n\n\ndef a():\n    pass\n"
    assert users({"t.py": before}, {"t.py": after}, {"t.py": after + "\n\ndef b():\n    return os.sep\n"}) == {"t.py#b"}


@pytest.mark.parametrize(
    "old, new, broken, working",
    [
        ("def f(a, b)", "def f(a)", "f(1)", "f(*[1, 2])"),
        ("def f(*, a)", "def f(*, a=1)", "f()", "f(a=2)"),
        ("def f()", "async def f()", "await f()", "f"),
        ("class f:\n  def __init__(self, a)", "class f:\n  def __init__(self, a, b=1)", "f(1, 2)", "f(1)"),
        ("class f:\n  def run(self, a)", "class f:\n  def run(self, a=1)", "f().run()", "f().run(1)"),
    ],
)
def test_a_later_call_must_fit_the_signature_that_returns(old, new, broken, working):
    before, after = ({"t.py": f"{signature}: pass\n"} for signature in (old, new))
    caller = "from t import f\nasync def main():\n    {}\n"
    assert users(before, after, {"u.py": caller.format(broken)}) == {"u.py#main"}
    assert not users(before, after, {"u.py": caller.format(working)})


@pytest.mark.parametrize(
    "later", [{"t.py": "import u\n\nN = 2\n"}, {"u.py": "def renamed():\n    pass\n"}], ids=["import", "function"]
)
def test_code_does_not_return_if_what_it_needs_is_gone(later):
    after = {"t.py": "import re\nimport u\n\nN = 2\n", "u.py": "def helper():\n    pass\n"}
    before = {**after, "t.py": "import re\nimport u\n\nN = 1\n\n\ndef f():\n    return re.I, u.helper()\n"}
    assert users(before, after, later) == {"t.py#f"}
    kept = recover(before, after, later, on_conflict="keep-later")["t.py"]
    assert kept == {**after, **later}["t.py"].replace("N = 2", "N = 1").encode()


def test_a_key_of_a_registry_counts():
    before, after = ({"t.py": f"TOOLS = {{\n    'a': 1,\n{more}}}\n"} for more in ("", "    'b': 2,\n"))
    assert users(before, after, {"u.py": "from t import TOOLS\nTOOLS['b']"}) == {"u.py"}
    assert not users(before, after, {"u.py": "from t import TOOLS\nTOOLS['a'], 'b'"})


def test_a_use_that_was_broken_before_the_mutation_is_not_later_work():
    user = "from t import f\n"
    assert not users({"t.py": "", "u.py": user}, {"t.py": "f = 1\n", "u.py": user}, {"u.py": user + "x = 1\n"})


def test_a_module_that_moves_back_leaves_its_later_importer_behind():
    assert users({"old.py": OLD}, {"new.py": OLD}, {"u.py": "import new"}) == {"u.py"}


def test_modules_that_import_each_other_end():
    circle = {"a.py": "from b import *\nfrom b import x\n", "b.py": "from a import *\nfrom a import x\n"}
    assert not users({**circle, "t.py": ""}, {**circle, "t.py": "x = y = 1\n"}, {"u.py": "from a import x, y"})


def test_keep_later_keeps_what_is_used_and_what_that_needs():
    later = {"agent.py": "from pkg.tools import search\n"}
    result = recover(BEFORE, AFTER, later, on_conflict="keep-later")
    names = {}
    exec(result["pkg/tools.py"], names)
    assert names["search"]("a") == '"a"'
    assert "LIMIT" not in names and "extra.py" not in result
    assert recover(BEFORE, AFTER, later, on_conflict="force") == encoded({**BEFORE, **later})


@pytest.mark.parametrize("statement", ["import os.path", "from os import sep as os"])
def test_keep_later_keeps_the_import_that_binds_a_name(statement):
    rest, use = "\n\ndef a():\n    pass\n", "\n\ndef b():\n    return os\n"
    after = f"import sys\n{statement}\nimport re\n{rest}"
    kept = recover({"t.py": f"import sys\n{rest}"}, {"t.py": after}, {"t.py": after + use}, on_conflict="keep-later")
    assert kept["t.py"].decode().split() == f"import sys\n{statement}\n{rest}{use}".split()


@pytest.mark.parametrize(
    "source",
    [
        "def broken(:\n    search(1)",
        "print 'old'\nimport extra",
        "x = " + "(" * 5000 + "search" + ")" * 5000,
        "x = search" + " or search" * 20000,
        'x = f"{' + "f(" * 5000 + 'search("")' + ")" * 5000 + '}"',
        "x = [" + "search, " * 40000 + "]",
    ],
    ids=["broken", "python-2", "brackets", "operators", "f-string", "huge"],
)
@pytest.mark.long
def test_code_that_cannot_be_read_is_a_conflict_if_it_names_what_goes(source):
    with pytest.raises(evoundo.Conflict, match=r"agent.py cannot be read as Python, and may use (pkg/tools|extra).py"):
        recover(BEFORE, AFTER, {"agent.py": source})
    kept = recover(BEFORE, AFTER, {"agent.py": source}, on_conflict="keep-later")
    assert "extra.py" in kept if "extra" in source else b"def search" in kept["pkg/tools.py"]


def test_a_file_that_later_work_broke_keeps_its_own_function():
    before, after = "A = 1\n", "def search():\n    pass\n\n\nA = 1\n"
    assert users({"t.py": before}, {"t.py": after}, {"t.py": after + "B = search(\n"}) == {"t.py"}
    assert not users({"t.py": before}, {"t.py": after}, {"t.py": after + "B = other(\n"})


def test_a_mention_in_unreadable_code_that_is_older_than_the_change_is_no_conflict():
    old = {"old.py": "print 'search'\n"}
    assert not users(BEFORE | old, AFTER | old, {"old.py": "print 'search'\nprint 1\n"})


def test_a_definition_too_deep_to_read_still_has_its_name():
    after = {"t.py": "A = 1\nB = A" + " or A" * 300 + "\n"}
    assert users({"t.py": "A = 1\n"}, after, {"u.py": "from t import B"}) == {"u.py"}


def test_a_key_that_a_function_registers_counts():
    before = "TOOLS = {}\n"
    after = before + "\n\ndef register():\n    TOOLS['b'] = 1\n"
    assert users({"t.py": before}, {"t.py": after}, {"u.py": "from t import TOOLS\nTOOLS['b']"}) == {"u.py"}


def test_an_empty_module_is_read():
    assert users({"t.py": ""}, {"t.py": "f = 1\n"}, {"u.py": "from t import f"}) == {"u.py"}


PROSE = "- Do a search first, and do not guess (see docs/rules.md).\n" * 400
LONG = {
    "prompt": f'    print("""é\n{PROSE}""")\n',
    "f-string": f'    print(f"""{{x!r:>{{x}}}}\n{PROSE}""")\n',
    "literals": "    print(\n" + "        'search'\n" * 400 + "        f'{x}'\n    )\n",
    "branches": "    if x:\n        pass\n" + "    elif x == 1:\n        pass\n" * 300,
    "comments": "    # search\n" * 30000 + "    pass\n",
    "annotation": "    y: '" + "f(" * 5000 + "search" + ")" * 5000 + "'\n",
}
UNREADABLE = {"deep": "    x" + " or x" * 300 + "\n", "refused": "    (y): int = 1\n"}
# The module before and after the change, and a use of what the change adds.
LOSSES = {
    "import": ("", "import json\n", "t.json"),
    "tuple": ("", "A, B = 1, 2\n", "t.B"),
    "conditional": ("", "if 1:\n    A = 1\n", "t.A"),
    "keyword": ("def f(a):\n    pass\n", "def f(a, b=1):\n    pass\n", "t.f(1, b=2)"),
    "positional": ("def f(a):\n    pass\n", "def f(a, b=1):\n    pass\n", "t.f(1, 2)"),
    "any keyword": ("def f(a):\n    pass\n", "def f(a, **b):\n    pass\n", "t.f(1, c=2)"),
    "key": ("D = {}\n", "D = {'a key': 1}\n", "t.D['a key']"),
    "attribute": (
        "class A:\n    def f(self):\n        pass\n",
        "class A:\n    def f(self):\n        self.b = 1\n",
        "t.A().b",
    ),
    "base": ("class A:\n    b = 1\nclass C:\n    pass\n", "class A:\n    b = 1\nclass C(A):\n    pass\n", "t.C.b"),
}


@pytest.mark.parametrize("body", LONG)
@pytest.mark.long
def test_long_code_is_read(body):
    start = "from pkg import tools\ndef main(x):\n" + LONG[body]
    assert not users(BEFORE, AFTER, {"agent.py": start})
    with pytest.raises(evoundo.Conflict) as raised:
        recover(BEFORE, AFTER, {"agent.py": start + "    return tools.json\n"})
    assert [(each.address, each.now) for each in raised.value.conflicts] == [("agent.py#main", "return tools.json")]


def test_a_field_of_a_long_string_is_a_use():
    source = f'from pkg import tools\nx = f"""{PROSE}{{1:>{{tools.LIMIT}}}}"""\n'
    assert users(BEFORE, AFTER, {"agent.py": source}) == {"agent.py"}


@pytest.mark.parametrize("body", [*UNREADABLE.values(), "    print 'old'\n"], ids=[*UNREADABLE, "broken"])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_use_that_cannot_be_read_is_a_conflict_for_every_kind_of_name(loss, body):
    before, after, use = LOSSES[loss]
    assert users({"t.py": before}, {"t.py": after}, {"u.py": f"import t\ndef main(x):\n    {use}\n{body}"}) == {"u.py"}


@pytest.mark.parametrize("body", UNREADABLE)
def test_prose_in_a_statement_that_cannot_be_read_is_no_use(body):
    assert not users(BEFORE, AFTER, {"u.py": "def main(x):\n    # search\n" + LONG["prompt"] + UNREADABLE[body]})


@pytest.mark.parametrize("body", UNREADABLE)
def test_a_change_to_a_function_that_cannot_be_read_may_break_its_later_callers(body):
    before, after = ({"t.py": f"def f({parameters}):\n{UNREADABLE[body]}"} for parameters in ("x", "x, y=1"))
    assert users(before, after, {"u.py": "import t\nt.f(1, 2)\n"}) == {"u.py"}
    assert not users(before, after, {"u.py": "import t\nt.other(1, 2)\n"})


def test_a_decorator_may_start_on_the_line_after_its_sign():
    source = "from pkg import tools\nclass A:\n    @(\n        tools.search\n    )\n    def f(self): pass\n"
    assert users(BEFORE, AFTER, {"u.py": source}) == {"u.py#A"}


@pytest.mark.parametrize("loss, call", [("positional", "g(1, 2)"), ("any keyword", "g(1, c=2)")])
def test_an_older_call_breaks_through_a_later_alias(loss, call):
    before, after, _ = LOSSES[loss]
    user = f"from other import h\ng = h\ndef main():\n    {call}\n"
    later = {"u.py": user.replace("other import h", "t import f as h")}
    assert users({"t.py": before, "u.py": user}, {"t.py": after, "u.py": user}, later) == {"u.py#main"}


def test_libcst_reads_only_the_statements_that_the_question_needs(monkeypatch):
    rest = "class A:\n    def one(self):\n        print(self)\n\n\ndef two(s):\n    return s  # parse\n"
    before = {"t.py": rest, "u.py": f"import t\n{rest}"}
    after = {**before, "t.py": rest + "\n\ndef parse(s):\n    return s\n"}
    read, read_symbols = [], scopes.read_symbols
    monkeypatch.setattr(scopes, "read_symbols", lambda *texts: read.append(texts[0]) or read_symbols(*texts))
    modules.symbols_of.cache_clear()
    assert users(before, after, {"u.py": before["u.py"] + "def later(s):\n    print(t.parse(s))\n"}) == {"u.py#later"}
    assert sorted(text.split("\n")[0] for text in read) == ["def later(s):", "def parse(s):", "import t"]


@pytest.mark.parametrize("loss", LOSSES)
def test_each_kind_of_name_is_found_in_code_that_can_be_read(loss):
    before, after, use = LOSSES[loss]
    later = {"u.py": f"import t\ndef main():\n    {use}\n"}
    assert users({"t.py": before}, {"t.py": after}, later) == {"u.py#main"}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_module_that_does_not_parse_still_has_its_names(loss):
    before, after, use = LOSSES[loss]
    before, after = ({"t.py": "print 'old'\n" + text} for text in (before, after))
    assert users(before, after, {"u.py": f"import t\n{use}\n"}) == {"u.py"}
    assert not users(before, after, {"u.py": "import t\nt.other\n"})


def test_an_older_use_that_later_work_left_to_a_star_import_counts():
    own, rest = "def f():\n    pass\n\n\n", "A = 1\n\n\ndef main():\n    f()\n"
    before = {"lib.py": own, "t.py": f"import os\n\nB = 1\n\n\n{own}{rest}"}
    after = {**before, "t.py": "from lib import *\n" + before["t.py"]}
    assert users(before, after, {"t.py": after["t.py"].replace(own, "")}) == {"t.py#main"}


@pytest.mark.parametrize("loss, call", [("positional", "g(1, 2)"), ("any keyword", "g(1, c=2)")])
def test_code_that_cannot_be_read_is_a_conflict_if_it_names_an_alias(loss, call):
    before, after, _ = LOSSES[loss]
    later = {"u.py": f"from t import f as g\ndef main(x):\n    {call}\n" + UNREADABLE["deep"]}
    assert users({"t.py": before}, {"t.py": after}, later) == {"u.py"}


def test_a_file_that_was_only_reformatted_is_not_searched_for_lost_names(monkeypatch):
    searched = []
    monkeypatch.setattr(dependents, "lost_definitions", lambda edit, path: searched.append(path) or set())
    before = {"a.py": "X = {'a':1}\n", "b.py": "Y = 1\n"}
    users(before, {"a.py": 'X = {"a": 1}  # a\n', "b.py": "Y = 2\n"}, {"c.py": "from a import X\n"})
    assert set(searched) == {"b.py"}
