"""Each program keeps its data at a place named `one`. In whatever way it says so, a new name must be seen as a move."""

import pytest
from stranding.test_code import programs

PYTHON = "import argparse, dataclasses, json, os, shelve, sqlite3, tempfile, yaml\nfrom pathlib import Path\n"
USE = "\nopen(P, 'a').write(input()); print(open(P).read())"
IN_NODE, IN_SHELL = "\nfs.appendFileSync(P, text); fs.readFileSync(P)", '\necho "$1" >> "$P"; cat "$P"'
STYLES = {
    "option": "p = argparse.ArgumentParser(); p.add_argument('--to', default='one'); P = p.parse_args().to" + USE,
    "field": "class C:\n p: str = dataclasses.field(default_factory=lambda: 'one')\nP = C().p" + USE,
    "post init": "class C:\n def __post_init__(s): s.p = 'one'\nP = C().p" + USE,
    "global": "P = None\ndef start():\n global P; P = 'one'\nstart()" + USE,
    "keywords": "def where(**given): return given['p']\nP = where(p='one')" + USE,
    "match": "match 'b':\n case 'a': P = 'zero'\n case 'b' | 'c': P = 'one'\n case _: P = 'last'" + USE,
    "merged": "P = ({'p': 'zero'} | {'p': 'one'})['p']" + USE,
    "parents": "P = Path(__file__).resolve().parents[0] / 'one'" + USE,
    "anchor": "P = yaml.safe_load(open('s.yaml'))['memory']['p']" + USE,
    "default of a tool": "def add(t, p='one'): open(p, 'a').write(t)\ndef find(p='one'): return open(p).read()",
    "method as a tool": "class T:\n def add(s, t): open('one', 'a').write(t)\n def find(s): return open('one').read()",
    "temporary": "n, p = tempfile.mkstemp(); os.fdopen(n, 'w').write(open('one').read() + input())"
    "; os.replace(p, 'one')",
    "shelf": "s = shelve.open('one'); s[input()] = input(); print(s[input()])",
    "children": "Path('one', input()).write_text(input()); print([p.read_text() for p in Path('one').iterdir()])",
    "walk": "open('one/' + input(), 'w').write(input())"
    "\nfor d, _, ns in os.walk('one'): [open(f'{d}/{n}').read() for n in ns]",
    "update": "d = sqlite3.connect('d'); d.execute('UPDATE one SET t = ?', [input()]); d.execute('SELECT * FROM one')",
    "parameter.ts": "class S { constructor(readonly p: string) {} }\nconst P = new S('one').p" + IN_NODE,
    "enum.ts": "enum E { Notes = 'one' }\nconst { Notes: P } = { ...E }" + IN_NODE,
    "stream.js": "fs.createWriteStream('one').write(text); fs.createReadStream('one').on('data', console.log)",
    "suffix.sh": 'F=one.conf; P="${F%.conf}"' + IN_SHELL,
    "elif.sh": 'K=b; if [ $K = a ]; then P=zero; elif [ -n "$K" ] && [ $K = b ]; then P=one; else P=last; fi'
    + IN_SHELL,
    "array.sh": 'ALL=(zero one); P="${ALL[1]}"' + IN_SHELL,
    "folder.sh": 'P="${BASH_SOURCE%/*}/one"' + IN_SHELL,
    "xargs.sh": 'echo "$2" > "one/$1"; ls one/* | xargs cat',
    "recursive.sh": 'echo "$2" > "one/$1"; grep -r "$1" one',
}


@pytest.mark.parametrize("style", STYLES)
def test_a_new_name_is_a_move(style):
    suffix = style.partition(".")[2] or "py"
    start = {"py": PYTHON, "sh": ""}.get(suffix, 'import fs from "node:fs";\n')
    files = {f"a.{suffix}": start + STYLES[style], "s.yaml": "base: &base\n  p: one\nmemory:\n  <<: *base\n"}
    changed = {path: text.replace("one", "two").replace("Ntwo", "None") for path, text in files.items()}
    answer = programs(files, *(part for path, text in changed.items() for part in (f"+{path}", text))).redirects()[0]
    assert answer.kind == "moved" and "two" in answer.address and answer.home == answer.address.replace("two", "one")
