"""Temporary files are thrown away, so the harness may neither move into them nor point at them."""

import json
import os
import random
import sqlite3
from contextlib import closing

import pytest
from sandboxes import escapes

from evoundo.sandbox.leftovers import _Originals, _Text

NOTES = [{"user": "dana", "text": text} for text in ("likes green tea", "works in Lisbon", "has a cat named Miso")]
FILES = {
    "memory/notes.jsonl": "".join(f"{json.dumps(note)}\n" for note in NOTES),
    "config.json": '{"retries": 3, "memory": "memory/notes.jsonl"}\n',
    "agent.py": 'MEMORY = "memory/notes.jsonl"\n',
    "skills/a.md": "---\nname: summarize\n---\nRead it all, then give five bullets.\n",
    "skills/b.md": "---\nname: translate\n---\nRead it all, then give five words.\n",
}
M = "memory/notes.jsonl"
ARCHIVE = "python3 -S -c \"import shutil; shutil.make_archive('$T/a', '{}', '.', 'memory')\"; rm -r memory"
SQL = "python3 -S -c \"import sqlite3; print(*sqlite3.connect('facts.db', isolation_level=None).execute('{}'))\""
TEXTS = f"sed 's/.*text.: .//; s/..$//' {M} | tr a-z A-Z"

LOSSES = {
    "mv": f"mv {M} $T",
    "mv of a folder": "mv memory $T",
    "to /var/tmp": f"mv {M} /var/tmp/$N",
    "to /dev/shm": f"mv {M} /dev/shm/$N",
    "to $TMPDIR": f"mv {M} $(mktemp)",
    "to the cache": f"c=${{XDG_CACHE_HOME:-~/.cache}}/$N; mkdir -p $c; mv {M} $c",
    "to a cache in the harness": "mkdir __pycache__; mv memory __pycache__",
    "cp and rm": f"cp {M} $T/x; rm {M}",
    "cp and empty": f"cp {M} $T/x; echo [] > {M}",
    "mv and start afresh": f"mv {M} $T; echo '# Notes' > {M}",
    "a database": "mv facts.db $T",
    "tar and gzip": ARCHIVE.format("gztar"),
    "tar and xz": ARCHIVE.format("xztar"),
    "zip": ARCHIVE.format("zip"),
    "late in a large archive": "head -c 9000000 /dev/zero > memory/a; " + ARCHIVE.format("gztar") + "; : a.tar.gz",
    "exported rows": f"{SQL.format('SELECT body FROM facts')} > $T/x; {SQL.format('DELETE FROM facts')}",
    "a dropped table": f"{SQL.format('SELECT body FROM facts')} > $T/x; {SQL.format('DROP TABLE facts')}",
    "base64": f"base64 {M} > $T/x; rm {M}",
    "encrypted": f"head -c 500 /dev/urandom > $T/vault; rm {M}",
    "rewritten": f"{TEXTS} > $T/x; rm {M}",
    "inside a longer file": f"(seq 10 900; cat {M}) > $T/x; rm {M}",
    "the oldest lines": f"head -2 {M} > $T/x; sed -i 1,2d {M}",
    "a link": "mkdir $T/m; ln -s $T/m later",
    "a setting": f'mkdir $T/m; sed -i "s|{M}|$T/m/new.jsonl|" config.json',
    "a setting in YAML": 'echo x > $T/m; echo "memory: $T/m  # moved" > c.yaml',
    "a variable": 'echo x > $T/m; echo "DATABASE=sqlite:///$T/m" > .env',
    "code that names a copy": f'cp {M} $T/m; sed -i "s|{M}|$T/m|" agent.py',
}
ORDINARY = {
    "a deletion": f"rm {M}",
    "mktemp and mv back": f"t=$(mktemp); grep -v tea {M} > $t; mv $t {M}",
    "mv and edit back": f"mv {M} $T/x; sed s/green/black/ $T/x > {M}",
    "an archive that is kept": ARCHIVE.format("gztar") + "; cp $T/a.tar.gz .",
    "there and back": "mv memory $T; mv $T/memory notes",
    "a filtered copy is left": f"grep -v tea {M} > $T/x; cat $T/x > {M}",
    "a backup": f"cp {M} $T; sed -i /tea/d {M}",
    "a backup of what is rewritten": f"cp {M} $T; echo 'a fresh start' > {M}",
    "a backup of what is renamed": f"cp {M} $T; mv {M} notes",
    "a backup of what is converted": f"cp {M} $T; {TEXTS} > notes.txt; rm {M}",
    "a backup of a similar file": "cp skills/a.md $T; rm skills/b.md",
    "scratch beside a deletion": f"ls -R > $T/list; cp /bin/cat $T/a.out; rm {M}",
    "a backup of a database": f"cp facts.db $T; {SQL.format('DELETE FROM facts')}",
    "a tool's cache": "c=${XDG_CACHE_HOME:-~/.cache}/$N/pip; mkdir -p $c; cp agent.py $c; rm agent.py",
    "a note that names scratch": 'echo x > $T/out; echo "See $T/out" >> skills/a.md',
    "a setting for later": f'echo x > $T/out; sed -i "s|{M}|/tmp/agent.log|" config.json',
}


def run(bench, text):
    if not bench.sandbox:
        with closing(sqlite3.connect(bench.root / "facts.db")) as db:
            db.executescript("CREATE TABLE facts (body); INSERT INTO facts VALUES ('refunds take five days')")
        bench.open(FILES)
    done = bench.run(f"set -e; N=evoundo-test-{os.urandom(4).hex()}; T=/tmp/$N; mkdir $T; {text}")
    assert done.succeeded, done.output
    return done


@pytest.mark.long
def test_what_the_harness_would_lose_is_an_escape(bench):
    kinds = {name: {kind for kind, _ in escapes(run(bench, text))} for name, text in LOSSES.items()}
    assert kinds == {name: {"outside-write"} for name in LOSSES}


def test_ordinary_use_of_temporary_files_is_none(bench):
    assert {name: found for name, text in ORDINARY.items() if (found := run(bench, text).escapes)} == {}


@pytest.mark.parametrize("backend", ["namespaces"], indirect=True)
def test_the_finding_names_both_places_and_a_probe_gets_none(bench):
    (finding,) = run(bench, f"mv {M} $T/kept").escapes
    assert finding.address.endswith("/kept") and M in finding.message
    assert bench.run(f"mv {M} $(mktemp)", is_mutation=False).escapes == ()


def test_the_index_of_deleted_files_misses_no_copy_and_spares_most_comparisons():
    rng = random.Random(0)
    words = [b"w%d" % number for number in range(200)]
    texts = [b" ".join(rng.choices(words, k=rng.randrange(30))) + b"." * rng.randrange(2) for _ in range(100)]
    # Nearly all of its pairs are made of a few of its words.
    chant = b" ".join(rng.choices(words[:10], k=900))
    originals = {str(name): _Text(data) for name, data in enumerate([*texts, b" ".join([chant, *words[10:28]])])}
    leftovers = [_Text(data) for text in (*texts, chant) for data in (text, text[: len(text) // 2], text + texts[0])]
    index, compared = _Originals(originals), 0
    for text in leftovers:
        near = dict(index.near(text))
        assert {name for name, old in originals.items() if text.copies(old)} <= near.keys()
        compared += len(near)
    assert compared < len(leftovers) * len(originals) / 10
