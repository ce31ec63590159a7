"""Python is read the same way whether or not the interpreter that runs the guard knows its syntax."""

import subprocess
import sys
from itertools import islice

import libcst
import pytest

import evoundo
from evoundo.model.change import Change
from evoundo.model.scope import Scope
from evoundo.resources.files.formats.python.outline import python_outline
from evoundo.resources.files.formats.syntax import syntax_error
from evoundo.resources.files.merge.file import differences
from evoundo.resources.inodes import state_of, with_files
from evoundo.verify.combination import drifted
from evoundo.verify.schedule import Schedule

# Each defines `new`.
NEWER = [
    "type new = str",
    "type new[T: (int, str) = list[int], *Ts = *A, **P = ...] = dict[T, 'é']",
    "def new[T](items: list[T]) -> T:\n    return items[0]",
    "async def new[\n    T,  # é ]\n\n    U = int,\n](item):\n    await item",
    "class new[T](list[T]):\n    def get[U](self):\n        type V = U",
    'new = f"{names["é"]} and {f"{"b"}"}" "c"',
    "new = f'{'\\n'.join(names)}'",
    'new = f"{\n    name  # why\n}"',
    'new = f"""{"""a"""}\n{{b}}"""',
    'new = [t"é {name!r:>{width}}", rt"\\d", 1]',
    "def new():\n    try:\n        pass\n    except OSError, json.JSONDecodeError:\n        pass",
    "def new(error):\n    try:\n        pass\n    except* OSError, error:\n        pass",
]
MODULE = '''"""Text that looks newer: type A = f"{{"."""\nFIRST = {}  # def f[T](\n{}\nLAST = [{}, f"{{FIRST}}"]\n'''
newer = pytest.mark.parametrize("code", NEWER)


def module(code, first=1, last=1):
    return MODULE.format(first, code, last).encode()


@newer
def test_it_is_valid_and_has_addresses_by_symbol(code):
    assert syntax_error("a.py", module(code)) is None
    assert [effect.address for effect in differences("a.py", module("", 1), module(code, 2))] == [
        "a.py#FIRST",
        "a.py#new",
    ]


@newer
def test_it_merges_by_symbol(code):
    def files(a, b):
        return {"a.py": f"{code}\nLIMITS = {{'a': {a}, 'b': {b}}}\n".encode()}

    assert evoundo.recover(files(1, 1), files(2, 1), files(2, 2)) == files(1, 2)


@newer
def test_the_outline_finds_each_statement(code):
    text = module(code).decode()
    spans = {node.key: text[node.start : node.end] for node in python_outline(text).children}
    assert (spans["new"], spans["LAST"]) == (code, 'LAST = [1, f"{FIRST}"]')


@newer
def test_it_drifts_by_member_and_stays_valid(code):
    state = state_of({"a.py": module(code)})
    change = Change(state, with_files(state, {"a.py": module(code, last=2)}))
    drifts = list(islice(Schedule(change, Scope(), 0).before(), 20))
    for drift in drifts:
        libcst.parse_module(drifted(change, drift.edits).after.read("a.py") or b"")
    assert "sibling value" in {drift.kind for drift in drifts}


@newer
@pytest.mark.parametrize(
    "broken",
    [
        "return 1",
        "def f(a, a): pass",
        "def f[T](a, a): pass",
        "def f(): await g()",
        "nonlocal x",
        "f(a=1, a=2)",
        "1 = x",
        "print 'old'",
        "exec 'old'",
        "x = 1 <> 2",
        "x = `1`",
        "x = 0777",
        "x = ur'old'",
        "raise OSError, 'old'",
        "def f[T, T](): pass",
        "def f[T = int, U](): pass",
        "class A[]: pass",
        "type A = 1, 2",
        'x = f"{a b}"',
        'x = f"{a["b"]"',
        'x = t"a" "b"',
        "x = '''" + "\\n" * 100,
    ],
)
def test_broken_code_after_it_is_rejected_with_its_line(code, broken):
    line = code.count("\n") + 2
    assert syntax_error("a.py", f"{code}\n{broken}\n".encode()).startswith(f"line {line}: ")


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="the interpreter itself accepts it")
@pytest.mark.parametrize("classes", ["Exception", "(OSError, KeyError)"])
def test_the_handler_of_python_2_is_rejected(classes):
    assert syntax_error("a.py", f"try:\n    pass\nexcept {classes}, e:\n    print(e)\n".encode()).startswith("line 3")


@pytest.mark.parametrize("piece", ['x = t"{%s}"', "def f[T = %s](): pass"])
@pytest.mark.parametrize("deep", ["f(" * 5000 + ")" * 5000, "-" * 20000 + "1"], ids=["brackets", "operators"])
def test_what_would_crash_libcst_never_reaches_it(piece, deep):
    assert syntax_error("a.py", (piece % deep).encode())
    with pytest.raises(ValueError):
        python_outline(piece % deep)


PROPOSE = """
import pathlib, sys, evoundo
root, name, old, new = sys.argv[1:]
pathlib.Path(root, "test_other.py").write_text("type A = int\\n")  # no part of the agent's program
pathlib.Path(root, name).write_text(old)
verdict = evoundo.Guard.init(root).propose(after={name: new})
print(verdict.decision, "libcst" in sys.modules)
"""


@pytest.mark.parametrize(
    "name, old, new, loaded",
    [
        ("a.json", '{"a": 1}', '{"a": 2}', False),
        ("a.py", "A = f'{1}'\n", "A = f'{1}'\n\n\ndef search():\n    return A\n", False),
        ("a.py", "A = 1\n", "type B = int\nA = 1\n", True),
    ],
)
@pytest.mark.long
def test_libcst_is_imported_only_when_it_is_needed(tmp_path, name, old, new, loaded):
    done = subprocess.run([sys.executable, "-c", PROPOSE, tmp_path, name, old, new], capture_output=True, text=True)
    assert done.stdout.split() == ["accepted", str(loaded)], done.stderr


@pytest.mark.parametrize("broken", ['x = f"{a b}"', 'x = t"{f"{a b}"}"', "def f[T U](): pass", "type A[1] = B"])
def test_a_broken_piece_has_no_outline(broken):
    with pytest.raises(ValueError):
        python_outline(broken)
