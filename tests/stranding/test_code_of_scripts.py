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


@pytest.mark.parametrize("name", ["ts: place", "sh: sourced place"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_encoding_and_line_ends_make_no_difference(name, encoding):
    row = EDITS[name][:3]
    assert answer(*row, lambda text: text.replace("\n", "\r\n").encode(encoding)) == answer(*row)


@pytest.mark.parametrize(
    ("name", "path", "text"),
    [
        ("ts: place", "more.ts", "if ( {"),
        ("ts: place", "more.js", "x = " + "[" * 2000 + "]" * 2000),
        ("sh: sourced place", "more.sh", "if ( {"),
        ("sh: sourced place", "more.sh", "x=" + "$(a " * 500 + ")" * 500),
        ("sh: sourced place", "more.sh", '. "$1"'),
    ],
    ids=range(5),
)
def test_code_that_cannot_be_followed_may_read_the_data(name, path, text):
    files, edits, address, _ = EDITS[name]
    assert answer(files | {path: text}, edits, address).kind == "unknown"
