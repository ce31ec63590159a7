import gzip
import io
import json
import tracemalloc

import pytest
from audit.logs import edit, lines, write_log
from hypothesis import given
from hypothesis import strategies as st

from evoundo.audit.readers import native
from evoundo.audit.readers import values as reading
from evoundo.audit.readers.sources import find_sources, read_records
from evoundo.model.errors import InputError

RECORDS = [edit("a", message="café \u2028 ✓"), edit("b", later={"config.yaml": None}), {"id": "c", "run": "true"}]
RAW = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
SAVED_AS = {
    "raw UTF-8": RAW.encode(),
    "BOM, CRLF and blank lines": ("\ufeff\n" + RAW.replace("\n", "\r\n \r\n")).encode(),
    "CR": RAW.replace("\n", "\r").encode(),
    "no last newline": RAW.rstrip().encode(),
    "files with BOMs joined": b"".join(f"{line}\n".encode("utf-8-sig") for line in RAW.split("\n")) + b"\x1a",
    **{name: RAW.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "array on one line": json.dumps(RECORDS).encode(),
    "indented array": json.dumps(RECORDS, indent=2).encode(),
    "array with a last comma": (json.dumps(RECORDS)[:-1] + ",]").encode(),
    "indented objects": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "gzip": gzip.compress(RAW.encode()),
    "gzip members": b"".join(gzip.compress(lines([record]).encode()) for record in RECORDS),
    "gzipped UTF-16 array": gzip.compress(json.dumps(RECORDS, ensure_ascii=False).encode("utf-16")),
}


def read(tmp_path, content):
    path = tmp_path / "log"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_records(path))


def outline(records):
    """A record's id, or for a bad one its finding."""
    return [record.verdict.findings[0].message if record.verdict else record.id for record in records]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, form):
    records = read(tmp_path, SAVED_AS[form])
    assert records[0].message == "café \u2028 ✓"
    assert [r.fingerprint() for r in records] == [r.fingerprint() for r in read(tmp_path, lines(RECORDS))]


def test_western_text_is_read_and_other_code_pages_are_refused(tmp_path):
    western, russian = (json.dumps(edit("a", message=m), ensure_ascii=False) + "\n" for m in ("café", "привет"))
    first, second, third = read(tmp_path, western.encode("cp1252") + russian.encode("cp1251") + western.encode())
    assert (first.message, third.message) == ("café", "café")
    assert outline([second]) == ["line 2: this is not valid UTF-8."]


@pytest.mark.parametrize(
    "bad",
    [
        '{"id": "torn", "bef',
        '{"id": "torn", "before":',
        "{",
        "[INFO] hi",
        "\0\0\0",
        "2024-01-01 x",
        "[1, 2]",
        "[" * 9999,
    ],
)
def test_a_bad_line_costs_only_itself(tmp_path, bad):
    first, problem, *rest = outline(read(tmp_path, lines([edit("a")]) + f"\n{bad}\n" + lines([edit("b"), edit("c")])))
    assert (first, rest) == ("a", ["b", "c"]) and problem.startswith("line 3")


def test_every_cut_of_a_line_is_one_bad_record(tmp_path):
    line = json.dumps(edit("torn", touches=["a", "b"]))
    for cut in range(1, len(line)):
        problem, *rest = outline(read(tmp_path, f"{line[:cut]}\n" + lines([edit("b"), edit("c")])))
        assert problem.startswith("line 1:") and rest == ["b", "c"], line[:cut]


def test_a_bad_item_of_an_indented_array_costs_only_itself(tmp_path):
    text = json.dumps([edit("a"), edit("b"), 7, edit("c")], indent=2).replace('"id": "b"', '"id" "b"')
    a, b, seven, c = outline(read(tmp_path, text))
    assert (a, c) == ("a", "c") and b.startswith("line 11,") and "JSON object" in seven


@pytest.mark.parametrize("cut", [1, 20])
def test_an_array_that_ends_early_says_so_once(tmp_path, cut):
    *whole, problem = outline(read(tmp_path, json.dumps([edit("a"), edit("b")])[:-cut]))
    assert whole == (["a", "b"] if cut == 1 else ["a"]) and problem.startswith("line 1")


@pytest.mark.parametrize("cut", [4, 700])
def test_a_torn_gzip_gives_the_records_before_the_tear(tmp_path, cut):
    packed = gzip.compress(lines(edit(f"r{n}", message=str(7**n)) for n in range(100)).encode())
    *whole, problem = outline(read(tmp_path, packed[:-cut]))
    assert len(whole) > 50 and whole == [f"r{n}" for n in range(len(whole))]
    assert problem.startswith(f"line {len(whole) + 1}: the gzip stream is cut short")


def test_utf16_that_is_cut_inside_a_character_keeps_its_whole_records(tmp_path):
    first, problem = outline(read(tmp_path, lines([edit("a"), edit("b")]).encode("utf-16")[:-21]))
    assert first == "a" and problem.startswith("line 2")


def test_ids_may_be_missing_repeated_or_numbers(tmp_path):
    records = read(tmp_path, lines([edit("a"), edit("a"), edit(None), edit(0), edit({})]))
    assert outline(records) == ["a", "a", "log:3", "0", "log:5"]


def test_other_fields_are_kept_and_a_misspelt_one_is_pointed_out(tmp_path):
    (record,) = read(tmp_path, lines([edit("a", expected={"recoverability": "unknown"}, source="x", undoo="true")]))
    assert record.verdict is None and record.extra["expected"] == {"recoverability": "unknown"}
    assert record.not_checked == ("The field 'undoo' was ignored. Did you mean 'undo'?",)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"before": {"../x": "1"}}, "../x"),
        ({"later": {"/etc/x": "1"}}, "later"),
        ({"before": ["a"]}, "before"),
        ({"before": {"a": {"base64": "%"}}}, "'a'"),
        ({"run": "true"}, "run and after"),
        ({"policy": "[verify]\nstats = 3"}, "stats"),
        ({"policy": {}}, "policy"),
        ({"notes": json.loads("[" * 150 + "]" * 150)}, "100 levels"),
    ],
)
def test_a_malformed_record_keeps_its_id_and_names_its_line(tmp_path, fields, named):
    record = read(tmp_path, lines([edit("a"), edit("b", message="why", **fields)]))[1]
    (finding,) = record.verdict.findings
    assert (record.id, record.message, finding.kind) == ("b", "why", "bad-record")
    assert finding.message.startswith("line 2:") and named in finding.message


@pytest.mark.parametrize("size", [1100, 50_000])
def test_a_record_past_the_limit_is_skipped(tmp_path, monkeypatch, size):
    monkeypatch.setattr(reading, "MAX_VALUE", 1000)
    monkeypatch.setattr(reading, "_CHUNK", 256)
    problem, rest = outline(read(tmp_path, lines([edit("big", message="x" * size), edit("b")])))
    assert "limit of 1,000" in problem and rest == "b"


def test_an_array_on_one_line_is_streamed(tmp_path):
    path = tmp_path / "log.json"
    path.write_text(json.dumps([edit(n, message="x" * 40_000) for n in range(400)]))
    tracemalloc.start()
    count = sum(1 for _ in read_records(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 400 and peak < path.stat().st_size / 4


TEXT = st.text('a"\\,[]{} \n\r\0é\u2028\ufeff😀')  # a fixed alphabet spares Hypothesis its tables of Unicode
JSON = st.recursive(st.none() | st.integers() | TEXT, lambda c: st.lists(c) | st.dictionaries(TEXT, c), max_leaves=6)


@given(st.lists(st.dictionaries(TEXT, JSON), max_size=4), st.sampled_from([None, 1]), st.booleans(), st.integers(1, 9))
def test_values_do_not_depend_on_where_reads_end(objects, indent, array, chunk):
    class Trickle(io.BytesIO):
        def read1(self, size=-1):
            return self.read(chunk)

    text = "\n".join(json.dumps(item, indent=indent, ensure_ascii=False) for item in ([objects] if array else objects))
    assert [value.data for value in reading.values(reading.TextWindow(Trickle(text.encode())))] == objects


@pytest.mark.parametrize("content", ["# Notes\n", "PK\3\4", '{"name": "package"}'])
def test_what_is_no_log_is_refused(tmp_path, content):
    with pytest.raises(InputError, match="no log that EvoUndo can read"):
        read(tmp_path, content)


def test_a_reader_that_breaks_keeps_what_it_has_read(tmp_path, monkeypatch):
    parse = native.parse_record
    monkeypatch.setattr(native, "parse_record", lambda data, *where: parse(data | {"id": data["name"]}, *where))
    first, problem = outline(read(tmp_path, lines([edit(1, name="a"), edit(2)])))
    assert first == "a" and problem.startswith("record 2: the rest of the log was not read (KeyError")


def test_a_folder_stands_for_its_logs_and_each_is_read_once(tmp_path):
    (tmp_path / "old").mkdir()
    write_log(tmp_path / "old/a.jsonl", [edit("a")])
    write_log(tmp_path / "package.json", [{"name": "x"}])
    sources = find_sources([tmp_path, write_log(tmp_path / "z.jsonl", [edit("z")])])
    assert [record.id for source in sources for record in source.read()] == ["a", "z"]
    with pytest.raises(InputError, match="No such file"):
        find_sources([tmp_path / "absent"])
