"""What programs in TypeScript, JavaScript and shell say about their data."""

import pytest
from stranding.scripts import EDITS

from evoundo.model.content import Content
from evoundo.model.state import File, State, Unread
from evoundo.stranding.code import Programs


def answer(files, edits, address, encode=str.encode):
    changed = dict(files)
    for old, new in edits.items():
        assert any(old in text for text in changed.values())
        changed = {path: text.replace(old, new) for path, text in changed.items()}
    data = {address.partition("#")[0]: Unread("sqlite") if "#" in address else File(Content(b"a record\n"))}
    states = ({path: File(Content(encode(text))) for path, text in each.items()} for each in (changed, files))
    return Programs(*(State().edit(each | data) for each in states)).about(address)


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_strands_data_or_only_looks_so(name):
    files, edits, address, kind = EDITS[name]
    assert answer(files, edits, address).kind == kind


SHELL_AGENT = "case $1 in add) {};; find) {};; esac"
NODE_AGENT = """const fs = require("fs");
exports.add = (t) => fs.appendFileSync("notes", JSON.stringify({}) + "\\n");
exports.find = () => fs.readFileSync("notes", "utf8").split("\\n").map(JSON.parse).map((r) => {});
"""
TO_JSON, EDIT_JSON = "jq -nc --arg t $2 '{}' >> notes", "jq 'if . then . + [{}] else [] end' notes > t; mv t notes"


@pytest.mark.parametrize(
    ("agent", "one", "other", "strands"),
    [
        (
            SHELL_AGENT,
            ('echo "$2=$3" >> notes', 'sed -n "s/^$2=//p" notes'),
            ('echo "$2: $3" >> notes', 'sed -n "s/^$2: //p" notes'),
            True,
        ),
        (SHELL_AGENT, ("echo $2 >> notes", "cat notes"), ("echo $2 | gzip >> notes", "zcat notes"), True),
        (SHELL_AGENT, ("echo $2 >> notes", "cat notes"), ("echo $2 | cut -c1-99 >> notes", "cut -c1-99 notes"), False),
        (SHELL_AGENT, ("echo $2 >> notes", "cat notes"), ('echo "- $2" >> notes', 'sed "s/^/- /" notes'), False),
        (
            SHELL_AGENT,
            ("echo $2 >> notes", "cat notes"),
            ('grep -q "+ $2" notes || echo "+ $2" >> notes', "cat notes"),
            False,
        ),
        (
            SHELL_AGENT,
            ('sed -i "/^$2=/d" notes; echo "$2=$3" >> notes', 'sed -n "s/^$2=//p" notes'),
            ('grep -v "^$2=" notes > t; echo "$2=$3" >> t; mv t notes', 'grep "^$2=" notes | cut -d= -f2'),
            False,
        ),
        (
            SHELL_AGENT,
            (TO_JSON.format("{$t}"), "jq .t notes"),
            (TO_JSON.format("{$t, n: 1}"), "jq '.t, (.n // 0)' notes"),
            False,
        ),
        (
            SHELL_AGENT,
            (EDIT_JSON.format("{t: 1}"), "jq .[].t notes"),
            (EDIT_JSON.format("{t: 1, at: now}"), "jq .[].t notes"),
            False,
        ),
        (
            SHELL_AGENT,
            ('echo "$2,$3" >> notes', "awk -F, -v a=$2 '$1 == a' notes"),
            ('echo "me/$2,$3" >> notes', "awk -F, -v a=me/$2 '$1 == a' notes"),
            True,
        ),
        (NODE_AGENT, ("{ t }", "r.t"), ("{ t, tags: [] }", "r.t + r.tags?.join()"), False),
        (NODE_AGENT, ("{ t }", "r.t"), ("{ t, by: 'me' }", "r.t + (r.by ?? '')"), False),
        (NODE_AGENT, ("{ t }", "r.t"), ("{ t: t.slice(0, 80) }", "r.t.padEnd(80)"), False),
        (NODE_AGENT, ("{ t }", "r.t"), ("{ t: encodeURIComponent(t) }", "decodeURIComponent(r.t)"), True),
        (NODE_AGENT, ("t.toString(16)", "parseInt(r, 16)"), ("t.toString(36)", "parseInt(r, 36)"), True),
    ],
    ids=range(14),
)
def test_writer_and_reader_change_together_in_either_direction(agent, one, other, strands):
    path, versions = "a.sh" if agent == SHELL_AGENT else "a.js", (agent.format(*one), agent.format(*other))
    for old, new in (versions, versions[::-1]):
        assert (answer({path: old}, {old: new}, "notes").kind == "reshaped") == strands


@pytest.mark.parametrize(
    ("name", "cause", "home"),
    [
        ("ts: place", "config.json#/memory/file", "memory/notes.tsv"),
        ("ts: delimiter", "src/store.ts#SEPARATOR", None),
        ("sh: sourced place", "agent.conf#NOTES_DIR", "memory/notes.txt"),
        ("sh: column order", "lib/store.sh#remember", None),
        ("jq: place", "settings.json#/store/file", "facts.json"),
        ("sqlite3: table", "settings.json#/table", "events.db#events"),
    ],
)
def test_the_answer_names_its_cause_and_the_old_place(name, cause, home):
    found = answer(*EDITS[name][:3])
    assert (found.cause, found.home) == (cause, home)


def test_a_script_that_takes_a_file_or_a_folder_is_followed_for_the_one_that_it_has():
    script = "N=a.txt; if [ -d $N ]; then echo $2 > $N/$1.txt; else echo $2 >> $N; fi; find $N -exec cat {} +"
    new, old = (State().edit({"a.sh": File(Content(script.replace("a.", to).encode()))}) for to in ("b.", "a."))
    assert [(one.address, one.home) for one in Programs(new, old).redirects()] == [("b.txt", "a.txt")]


@pytest.mark.parametrize("name", ["ts: place", "sh: sourced place"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encoding_and_line_ends_make_no_difference(name, encoding):
    row = EDITS[name][:3]
    assert answer(*row, lambda text: text.replace("\n", "\r\n").encode(encoding)) == answer(*row)


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("ts: place", "more.js", "$accesses()"),
        ("ts: place", "more.ts", "if ( {"),
        ("ts: place", "more.js", "x = " + "[" * 2000 + "]" * 2000),
        ("sh: sourced place", "more.sh", "if ( {"),
        ("sh: sourced place", "more.sh", "x=" + "$(a " * 500 + ")" * 500),
        ("sh: sourced place", "more.sh", '. "$1"'),
    ],
    ids=range(6),
)
def test_code_that_cannot_be_followed_may_read_the_data(name, path, text):
    files, edits, address, _ = EDITS[name]
    assert answer(files | {path: text}, edits, address).kind == "unknown"
