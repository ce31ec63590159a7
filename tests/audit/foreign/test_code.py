"""Inline code, scripts whose text the log holds, PowerShell and cmd."""

import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
from audit.logs import judged

from evoundo.audit.readers.foreign.calls import LOOKS, Act, Pause, ToolCall, Transcript, UnknownCause
from evoundo.audit.readers.foreign.code.python import cell_acts, python_acts
from evoundo.audit.readers.foreign.judging.hunks import edited
from evoundo.audit.readers.foreign.judging.session import records_of
from evoundo.audit.readers.foreign.shell.call import shell_call


def told(acts):
    return [act.verb if act.verb == "run" else f"{act.verb} {act.target}" for act in acts if act.verb not in LOOKS]


def changes(command, dialect="posix"):
    return told(shell_call("1", "log", command, dialect=dialect).acts)


def each(text):
    return [case.replace("⏎", "\n") for case in text.strip("\n").split("\n")]


def misread(cases, read):
    """Each case is code, and after ` ==> ` what it does."""
    pairs = (case.partition(" ==> ")[::2] for case in each(cases))
    return {code: found for code, acts in pairs if (found := ", ".join(read(code))) != acts}


def test_python_that_only_reads_is_no_change():
    cases = """
import json, sys; d = json.load(sys.stdin); [print(i.get('name')) for i in d if 'x' in i]
from pathlib import Path⏎for p in Path('.').rglob('*.md'): print(p.read_text().replace('a', 'b'))
with open(input(), 'rb') as f: print(len(f.read()))
import requests; s = requests.Session(); s.headers.update({'a': 'b'}); print(s.get('http://h/').json())
from urllib.request import Request, urlopen⏎def f(m, data=None): urlopen(Request('http://h', data, method=m))⏎f('GET')
import sqlite3⏎for t in ['a', 'b']: print(sqlite3.connect('x.db').cursor().execute(f'SELECT * FROM {t}').fetchall())
import sqlite3; sqlite3.connect('x.db').execute('PRAGMA table_info(a)')
import subprocess⏎for c in ('status', 'log'): subprocess.run(['git', c], stdout=subprocess.PIPE)
from hermes_tools import terminal, read_file; read_file('a'); terminal(f'cat {input()} | head')
import pandas as pd; df = pd.read_csv('a'); print(df.rename(columns={}).describe().to_string())
import os⏎def unused(): os.remove('a')⏎print(sorted(os.listdir(), key=os.path.getmtime))
try:⏎ import yaml⏎except ImportError:⏎ yaml = None⏎print(yaml.safe_load('a'), __import__('torch').__version__)
\ufeffimport ast\r⏎ast.parse(open('a.py').read())\r⏎
"""
    assert misread(cases, lambda code: told(python_acts(code))) == {}


def test_python_that_is_not_understood_may_do_anything():
    cases = """
import app
from . import a
from os import *
print(
eval(input())
open('a', input())
open('a', 'r+').write('b')
open(*input().split())
open('a', **eval('{}'))
open(input(), 'w')
import os; f = os.remove; f('a')
import os; m = os; m.remove('a')
import os; list(map(os.remove, 'ab'))
import os; getattr(os, 'remove')('a')
import os; getattr(os.path, input())('a')
import os; os.path.os.remove('a')
import os⏎def f(m): m.remove('a')⏎f(os)
import os⏎try: print(1)⏎except Exception: os.remove('a')
import os, sys⏎if sys.argv[1] == 'x': os.remove('a')
import os, sys⏎if sys.argv[1] == 'x': sys.exit()⏎os.remove('a')
import os; sorted('ab', key=lambda p: os.remove('a'))
import os⏎class A:⏎ def __init__(self): os.remove('a')
from pathlib import Path; list(map(Path.unlink, Path().iterdir()))
from pathlib import Path⏎for p in Path().iterdir(): p.replace('b')
import pandas as pd; pd.read_csv('a').to_sql('t', None)
import numpy as np; np.save('a', 1)
import zipfile; zipfile.ZipFile('a').extractall()
import logging; logging.basicConfig(filename='a')
import sqlite3; sqlite3.connect('a').execute(input())
import sqlite3; sqlite3.connect('a').execute('PRAGMA user_version = 2')
import subprocess; c = ['git', 'branch']; d = c; d.append('x'); subprocess.run(c)
import subprocess; subprocess.run(f'curl {input()} http://h', shell=True)
import subprocess; subprocess.run(['sed', input(), 's/a/b/', 'f'])
import subprocess; subprocess.run(['make'])
import requests; requests.request(input(), 'http://h')
import requests; s = requests.Session(); [s][0].post('http://h')
import urllib.request as u; r = u.Request('http://h'); r.get_method = lambda: 'DELETE'; u.urlopen(r)
mode = 'r'⏎if input(): mode = 'w'⏎open('a', mode)
mode = 'r'⏎for _ in range(2):⏎ open('a', mode)⏎ mode = 'w'
mode = 'r'⏎def f():⏎ global mode⏎ mode = 'w'⏎f()⏎open('a', mode)
earlier_cell.update(1)
import atexit, os⏎@atexit.register⏎def f(): os.remove('a')
import numpy as np; np.savetxt(fname='a', X=[1])
import sqlite3; sqlite3.connect(':memory:').execute("attach 'a' as a")
import zipfile⏎class A:⏎ def extractall(self): zipfile.ZipFile('a').extractall()⏎A().extractall()
import contextlib, os⏎def f():⏎ with contextlib.suppress(OSError): return open('b')⏎ os.remove('a')⏎f()
import os⏎dry = True⏎def f(p):⏎ if not dry: os.remove(p)⏎key = [f]⏎dry = False⏎sorted('a', key=key[0])
import urllib.request as u; u.urlopen('https://h.example/', b'q=cats')
open('a', '$MODE')
import xml.etree.ElementTree as ET; ET.parse('a').write('a')
import ftplib; ftplib.FTP('h').rename('a', 'b')
from pathlib import Path; Path.replace(Path('a'), 'b')
import os⏎if os.getcwd() == '/a': open(input(), 'w')
if '$MODE' == 'x': open(input(), 'w')
import pexpect; pexpect.spawn('cat').sendline('ls')
"""
    assert [code for code in each(cases) if "run" not in told(python_acts(code))] == []


def test_plain_changes_in_python_are_acts():
    cases = """
import shutil, os; os.chdir('a'); shutil.rmtree(os.path.join('b', 'c')) ==> delete a/b/c
from os import remove as r⏎for name in ['a', 'b']: r(f'{name}.txt') ==> delete a.txt, delete b.txt
import glob, os⏎for p in glob.glob('logs/*.log'): os.unlink(p) ==> delete logs/*.log
from pathlib import Path; (Path.home() / 'a').rename('b') ==> move b
import json; d = json.load(open('a')); json.dump(d, open('a', 'w')) ==> edit a
import pandas as pd; pd.DataFrame().to_csv('a.csv') ==> write a.csv
import subprocess; subprocess.run('rm a', shell=True, cwd='b') ==> delete b/a
import requests; requests.delete(f'https://me:pw@h.example/x/{input()}') ==> remote h.example
import urllib.request as u; u.urlopen('https://h.example/send', b'x') ==> remote h.example
from hermes_tools import write_file, patch; write_file('a', 'x'); patch('b', 'x', 'y') ==> write a, edit b
import pexpect; c = pexpect.spawn('ssh h'); c.expect('Password:'); c.sendline('pw'); c.sendline('rm a') ==> remote h
import os⏎bad = False⏎try: bad = True; int('x'); bad = False⏎except Exception: pass⏎if bad: os.remove('a') ==> delete a
from hermes_tools import read_file, write_file; write_file('a', read_file('a')['content'] + 'b') ==> edit a
import app, os; os.remove('a') ==> run, delete a
"""
    assert misread(cases, lambda code: told(python_acts(code))) == {}
    assert told(cell_acts("!ls\nif 1:\n    !rm a")) == ["delete a"]


@pytest.mark.parametrize(
    ("code", "is_known"),
    [
        ("Path('a').write_text('x' + f'{1}\\n')", True),
        ("with open('a', 'w') as f:\n for n in 'x y'.split(): f.write(n)", True),
        ("open('a', 'a').write('x')", True),
        ("with open('a', 'w') as f: print('x', file=f)", False),
        ("with open('a', 'w') as f:\n for n in range(2): f.write('x')", False),
        ("f = open('a', 'w'); [f][0].write('x'); f.close()", False),
        ("Path('a').write_text('x', encoding='utf-16')", False),
        ("Path('a').write_text(f'{1:3}')", False),
        ("Path('a').write_text(str(Path('./b/')))", False),
        ("Path('a').write_text(Path('a').read_text().replace('o', '0'))", False),
    ],
)
def test_content_that_is_claimed_is_what_python_writes(code, is_known, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_text(old := "one two three\n")
    exec(code := f"from pathlib import Path\n{code}", {})
    act = python_acts(code)[0]
    claimed = act.new if act.verb == "write" else edited(old, act)
    assert claimed == ((tmp_path / "a").read_text() if is_known else None)


def test_interpreters_are_given_code_in_words_or_on_stdin():
    cases = r"""
curl -s http://h | python3.12 -u -c "import sys; print(sys.stdin.read())"
cd d && .venv/bin/python - <<'EOF'⏎open('a', 'w')⏎EOF ==> write d/a
echo 'print(1)' | python
python x.py <<< 'print(1)' ==> run
cat x.py | python - ==> run
python -c "$CODE" ==> run
node -e "const {readFileSync: r} = require('node:fs'); JSON.parse(r('a')).forEach((x, i) => console.log(x, i))"
node -p "require('./package.json').version"
node --input-type=module <<< "import * as fs from 'fs'; for (const a of fs.readdirSync('.')) await fetch(a)"
node -e "require('fs').rmSync('a')" ==> run
node -e "fs.writeFileSync('a', '')" ==> run
node -e "const f = require('fs'); const g = f; g.rmSync('a')" ==> run
node -e "const f = require('fs'); f['rmSync']('a')" ==> run
node -e "const {rmSync: readFileSync} = require('fs'); readFileSync('a')" ==> run
node -e "import('./app.js')" ==> run
node -e "import './app.js'" ==> run
node -e "fetch('http://h', {method: 'DELETE'})" ==> run
node -e "this.fs.rmSync('a')" ==> run
node -r ./app.js -e 1 ==> run
pwsh -NoLogo -ExecutionPolicy Bypass -Command 'Get-Content -Raw a'
powershell.exe -c "Remove-Item a" ==> delete a
pwsh -c "$SCRIPT" ==> run
pwsh -EncodedCommand AAAA ==> run
cmd //c dir
cmd.exe /c del "a b" ==> delete a b
Get-ChildItem C:\a | Select-Object Name, Length
"""
    assert misread(cases, changes) == {}


def test_powershell():
    cases = r"""
gci -Recurse | ? { $_.Length -gt 1kb } | % { "$($_.Name.ToLower()): $_" } | sort | ft; git status 2>$null
$n = 0; foreach ($l in Get-Content 'a') { $n++; if ($l -match 'x') { '{0}' -f $n } else { continue } }
[Console]::OutputEncoding = [Text.Encoding]::UTF8; $env:A = 'b'; (Get-Content a)[0..9]; rg -n "a|b" src # rm a
Invoke-RestMethod http://h -Headers @{ a = 'b' } | select @{N='x';E={$_.y}}
Remove-Item a -WhatIf; Remove-Item Env:A; where.exe node
$d = 'C:\a'; Remove-Item -Rec -Fo -LiteralPath "$d\b", (Join-Path $d c) ==> delete /C:/a/b, delete /C:/a/c
cd C:\a; Get-ChildItem logs -Filter *.log | Remove-Item ==> delete /C:/a/logs/*.log
if (Test-Path a) { rm a } del b ==> delete a, delete b
"x $(Remove-Item a)" ==> delete a
$x = @{ a = Remove-Item a } ==> delete a
@'⏎rm b⏎'@ | Set-Content -Encoding utf8 $HOME\a ==> write ~/a
(Get-Content a) -replace 'x', 'y' | Set-Content a ==> edit a
ls > a; ls | Out-File -Append b; [IO.File]::WriteAllText('c', 'x') ==> write a, append b, write c
New-Item -ItemType Directory -Force a | Out-Null; cp b -Destination c; ren d\e f ==> make a, copy c, move d/f
iwr -Method Delete -Uri https://h.example/a; iwr http://h -OutFile b ==> remote h.example, write b
@'⏎import os; os.remove('a')⏎'@ | python - ==> delete a
& git.exe push ==> remote git push
Add-Type -AssemblyName System.IO.Compression
python -c "print(\"a\")"
Add-Type -Path a.cs ==> run
function Say($t) { Write-Host $t } Say a; $c[(1)..(2)]; [pscustomobject]@{ a = 1 }
function Clean { rm a } ==> run
iwr -UseDefaultCredentials -Method PUT https://h.example ==> remote h.example
find . -delete ==> delete ./**/*
timeout 5 rm a ==> delete a
Remove-Item $unknown ==> run
Remove-Item HKCU:\a ==> run
Remove-Item @given ==> run
iwr @given ==> run
(Get-Item a).Delete() ==> run
(Get-Item a).$name() ==> run
(Get-Item a).IsReadOnly = $true ==> run
(Get-Item a).Replace('b', 'c') ==> run
Get-Item a | % Delete ==> run
[IO.File]::Replace('a', 'b', 'c') ==> run
New-Object -ComObject Word.Application ==> run
Get-Content a | iex ==> run
. .\a.ps1 ==> run
& $program ==> run
Get-Mine ==> run
echo 'a ==> run
"""
    assert misread(cases, lambda code: changes(code, "powershell")) == {}


def test_cmd():
    cases = r"""
dir /s /b *.py 2>nul | findstr "a|b" & type a && git log
cd /d C:\a && rd /s /q b ==> delete /C:/a/b
if exist a (del /f a) else echo x>>b ==> delete a, append b
copy /y a %USERPROFILE%\b ==> copy ~/b
del %A% ==> run
call a.bat ==> run
"""
    assert misread(cases, lambda code: changes(code, "cmd")) == {}


def ran(text, command, *between, path="tools/x"):
    """What the session makes of running a script that it has just written."""
    wrote = ToolCall("1", "log", "", (Act("write", path, new=text, exact=True),), ending="done")
    call = replace(shell_call("2", "log", command), ending="done")
    records = records_of(Transcript("agent", "s", "/work", [wrote, *between, call]))
    return [
        (record.context.cause, *(one.address for one in judged(record).verdict.effects))
        for record in records
        if record.id == "2"
    ]


def test_a_script_that_the_log_holds_is_judged_by_its_text():
    unseen = [(UnknownCause.PROGRAM,)]
    assert ran("print(1)", "python3 tools/x a") == ran("console.log(1)", "cd tools; node x") == []
    assert ran("import os; os.remove('a')", "cd tools && python x") == [("", "tools/a")]
    assert ran("#!/bin/sh\nrm a", "./tools/x") == ran("rm a", "bash tools/x") == [("", "a")]
    assert ran("case $1 in a) rm a;; esac", "bash tools/x b") == unseen
    assert ran("rm a", "pwsh -File tools/x") == [("", "a")]
    assert ran("import os; os.remove('a')", "python tools/x --help") == unseen
    assert ran("import app", "python tools/x") == unseen
    assert ran("print(1)", "python tools/x", Pause()) == unseen
    assert ran("print(1)", "python x") == unseen
    assert ran("print(1)", "ssh h python tools/x") == unseen
    assert ran("print(1)", "echo 'import app' >> tools/x; python tools/x")[0][0] == UnknownCause.PROGRAM


@pytest.mark.parametrize("ending", ["; echo done", ""])
def test_code_that_stops_at_an_error_may_have_done_a_part(ending):
    def causes(code):
        command = shlex.join([sys.executable, "-c", code]) + ending
        result = subprocess.run(command, shell=True, capture_output=True, text=True, check=False)
        call = replace(shell_call("1", "log", command), ending="failed" if result.returncode else "done")
        transcript = Transcript("agent", "s", "/work", [replace(call, output=result.stderr)])
        return [record.context.cause for record in records_of(transcript)]

    assert causes("import os; int('x'); os.remove('a')") == [UnknownCause.HALFWAY]
    assert causes("import os; os.remove('a') if") == []


def test_long_code_is_titled_by_its_changes():
    comment = "# padding\n" * 30
    assert shell_call("1", "log", f'python3 -c \'{comment}open("a", "w")\'').title == "python: write a"
    assert shell_call("1", "log", f"{comment}rm a; git push", dialect="powershell").title == (
        "powershell: delete a, git push"
    )
