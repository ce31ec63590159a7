"""Random sessions run in a real shell. What an audit then claims of the files is compared with the files."""

import os
import random
import subprocess
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from repositories import ENVIRONMENT

from evoundo.audit.readers.foreign.calls import Transcript
from evoundo.audit.readers.foreign.judging.session import records_of
from evoundo.audit.readers.foreign.tools import answered, shell_call
from evoundo.audit.readers.log import Log

FILES = ["a.md", "b.md", ".c", "d/a.md", "d/e.md", "f/g.md"]
PATHS = [*FILES, "d", "f"]
# The commands of a line are drawn as often as those of any other.
COMMANDS = """\
cat {file}
cat {file}|head -9 {file}|ls|ls -la|ls {path}|ls -R|find . -type f|cat {file} 2>/dev/null|ls {path} {other}
echo {word} > {file}|echo {word} >> {file}|printf {word} > {file}|date +%N > {file}|: > {file}|sed -i s/w/v/ {file}
rm {file}|rm -f {file}|rm -rf {path}|rm -f *.md|rm -f d/*|rm {file} x|find . -name a.md -delete|rmdir {path}
cp {file} {path}|cp -r {path} {other}|mv {path} {other}|mv {file} {path}|mv -n {path} {other}|cp *.md {path}
touch {file}|mkdir {path}|mkdir -p {path}|cd d|false|cp -r {path}/. {other}|mv d/* .|cp -n {file} {path}
cat {file} > {path}|cat {file} >> {path}|tee {file} <<< {word}|sed -i.bak s/w/v/ {file}|cp {file} {other} {path}
(cd d; rm a.md)|for x in a b; do rm $x.md; done|[ -f {file} ] && rm {file}|mv -f {file} {other}/"""
GIT = """
git status|git status -s|git add -A && git commit -m x|git add {path}|git commit -m x|git commit -am x
git status -s|git checkout -- {path}|git reset --hard|git rm -r {path}|git mv {path} {other}|git restore --staged .
git stash|git stash apply|git add -u|git commit -m x {path}|git checkout .|git rm --cached {file}|git reset --hard @~"""
JOINTS = [" && ", "; ", " || ", " 2>/dev/null; ", " > /dev/null; "]


def script(draw, commands):
    def command():
        names = {"file": draw.choice(FILES), "path": draw.choice(PATHS), "other": draw.choice(PATHS)}
        return draw.choice(draw.choice(commands.splitlines()).split("|")).format(**names, word=f"w{draw.random()}")

    return command() + (draw.choice(JOINTS) + command() if draw.random() < 0.3 else "")


def run(root, command):
    env = {"PATH": os.defpath, **ENVIRONMENT}
    return subprocess.run(["bash", "-c", f"exec 2>&1; {command}"], cwd=root, capture_output=True, text=True, env=env)


def files(root):
    found = (file for top in root.iterdir() if top.name != ".git" for file in (top, *top.rglob("*")))
    return {str(file.relative_to(root)): file.read_text() for file in found if file.is_file()}


def play(root, seed, in_git):
    draw = random.Random(seed)
    for name in draw.sample(FILES, 5):
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).write_text(f"w first {name}\n")
    if in_git:
        run(root, "git init -q; git add -A; GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -m first; date >> a.md")
    for number in range(20):
        command, before, time = script(draw, COMMANDS + GIT * in_git), files(root), datetime.now(UTC)
        ran = run(root, command)
        call = answered(shell_call(str(number), "", command), ran.stdout, "failed" if ran.returncode else "done")
        yield replace(call, time=time), before, files(root)


def texts(state):
    return {path: inode.content.read().decode() for path, inode in (state or {}).items() if hasattr(inode, "content")}


def faults(root, seed, in_git=False):
    played = list(play(root, seed, in_git))
    transcript = Transcript("bash", "s", str(root), [call for call, _, _ in played])
    rows = {row.id: row for row in records_of(transcript, Log(root) if in_git else None)}
    for call, before, after in played:
        if not (row := rows.get(call.id)):
            if before != after:
                yield f"{call.id}: left out: {call.command}"
        elif not row.verdict or row.verdict.recoverability == "recoverable":
            held = [*(one.content.decode() for one in row.originals.values()), *texts(row.before).values()]
            held += (
                [run(root, "git log -p -m --all --reflog").stdout]
                if "git " in call.command + row.context.remedy
                else []
            )
            for path, text in before.items():
                places = [*after.values(), *held]
                if not all(any(line in place for place in places) for line in text.splitlines()):
                    yield f"{call.id}: lost {path}: {call.command}"
            for path, original in row.originals.items():
                is_sure = "may" not in original.doubt and call.command.count(path) == 1 and path in before
                if is_sure and original.content.decode().strip() != before[path].strip():
                    yield f"{call.id}: wrong original of {path}: {call.command}"
            for path in before:
                if f"Remove {path}. " in f"{row.context.remedy} " and call.command.count(path) == 1 and path in after:
                    yield f"{call.id}: {path} was not new: {call.command}"


@pytest.mark.parametrize("seed", range(8))
def test_no_change_is_left_out_and_nothing_recoverable_has_lost_a_text(tmp_path, seed):
    assert list(faults(tmp_path, seed, in_git=seed > 5)) == []
