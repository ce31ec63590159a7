"""Runs the formats' public test suites through the merger's readers and the checker's oracles.

    python benchmarks/format_suites.py [--toml DIR] [--yaml DIR] [--json DIR] [--json5 DIR] [--markdown DIR] [--list]

The folders are checkouts of toml-lang/toml-test, yaml/yaml-test-suite (its `data` branch), nst/JSONTestSuite,
json5/json5-tests and commonmark/commonmark-spec. A valid file is `right` if it parses and has the suite's value, and,
for a reader, if its tree holds each byte once. The exit status is 1 if anything crashed or a tree lost a byte.
"""

import argparse
import json
import re
from collections import Counter, defaultdict
from datetime import date, datetime, time
from pathlib import Path
from typing import NamedTuple

import pyjson5

from evoundo.model.content import Content
from evoundo.resources.files import oracle
from evoundo.resources.files.formats.encoding import decode
from evoundo.resources.files.formats.node import COMMENT
from evoundo.resources.files.formats.syntax import reader_of, syntax_error
from evoundo.resources.files.formats.table import format_of
from evoundo.resources.files.oracle.documents import document
from evoundo.resources.files.oracle.encoding import decoded
from evoundo.resources.files.oracle.values import Tagged

NO_VALUE = object()  # the suite gives none, or none that can be compared
TOML_TYPES = {
    "string": str,
    "integer": int,
    "float": float,
    "bool": lambda text: text == "true",
    "datetime": lambda text: str(datetime.fromisoformat(text.upper())),
    "datetime-local": lambda text: str(datetime.fromisoformat(text.upper())),
    "date-local": lambda text: str(date.fromisoformat(text)),
    "time-local": lambda text: str(time.fromisoformat(text)),
}


class Case(NamedTuple):
    suite: str
    name: str
    path: str  # its name in a harness
    data: bytes
    valid: bool | None  # None where the standard leaves it open
    value: object = NO_VALUE


def toml_cases(folder):
    def untyped(value):
        if isinstance(value, list):
            return list(map(untyped, value))
        if value.keys() == {"type", "value"} and isinstance(value["value"], str):
            return TOML_TYPES[value["type"]](value["value"])
        return {key: untyped(item) for key, item in value.items()}

    for version in ("1.0", "1.1"):
        for name in (folder / f"tests/files-toml-{version}.0").read_text().split():
            if (file := folder / "tests" / name).suffix == ".toml":
                valid = name.startswith("valid/")
                value = untyped(json.loads(file.with_suffix(".json").read_bytes())) if valid else NO_VALUE
                yield Case(f"toml-test {version}", name, "a.toml", file.read_bytes(), valid, value)


def yaml_cases(folder):
    """Anchors and tags are never expanded, so the suite's JSON is no measure of a file that has one."""
    for file in sorted(folder.glob("[0-9A-Z]???/**/in.yaml")):
        valid, value = not file.with_name("error").exists(), NO_VALUE
        marked = re.search(r"(?m)^(=VAL|\+MAP|\+SEQ)( \{\}| \[\])? [&<]", file.with_name("test.event").read_text())
        if valid and not marked and file.with_name("in.json").exists():
            value, rest = [], file.with_name("in.json").read_text()
            while rest := rest.strip():
                one, end = json.JSONDecoder().raw_decode(rest)
                value, rest = [*value, one], rest[end:]
            value = value[0] if len(value) == 1 else value or NO_VALUE
        yield Case("yaml-test-suite", str(file.parent.relative_to(folder)), "a.yaml", file.read_bytes(), valid, value)


def json_cases(folder):
    for file in sorted(folder.glob("test_parsing/*.json")):
        valid, data = {"y": True, "n": False}.get(file.name[0]), file.read_bytes()
        yield Case("JSONTestSuite", file.name, "a.json", data, valid, json.loads(data) if valid else NO_VALUE)


def json5_cases(folder):
    """The suite gives no values, so they are those of pyjson5, which says little about the oracle."""
    for file in sorted(folder.glob("*/*")):
        if file.suffix in (".json", ".json5", ".js", ".txt"):
            valid, data = file.suffix.startswith(".json"), file.read_bytes()
            value = pyjson5.decode(data.decode()) if valid else NO_VALUE
            yield Case("json5-tests", str(file.relative_to(folder)), "a.json5", data, valid, value)


def markdown_cases(folder):
    examples = re.findall(r"(?ms)^`{32} example\n(.*?)^\.\n", (folder / "spec.txt").read_text())
    for number, text in enumerate(examples, 1):
        yield Case("CommonMark", str(number), "a.md", text.replace("→", "\t").encode(), True)


def spelled(node):
    """The text of a node, put together from its smallest parts."""
    if not node.frame:
        return node.text
    parts = [child.space + spelled(child) + child.gap + "," * child.comma + child.tail for child in node.children]
    return node.head + node.frame.open + "".join(parts) + node.frame.close


def value_of(node):
    """The data that a reader's tree stands for."""
    if not node.frame:
        if node.string is not None:
            return node.string
        try:
            return json.loads(node.value)
        except ValueError:
            special = node.value.lstrip("-.") in ("inf", "nan")
            return float(node.value.replace(".", "")) if special else node.value
    entries = [child for child in node.children if child.group != COMMENT]
    if node.frame.kind == "list":
        return [value_of(child) for child in entries]
    values = {}
    for child in entries:
        names = [name.replace("~1", "/").replace("~0", "~") for name in child.label.split("/")[1:]] or [""]
        *tables, name = names[:-1] if child.group else names
        table = values
        for outer in tables:
            table = table[int(outer)] if isinstance(table, list) else table.setdefault(outer, {})
        if child.group:
            table.setdefault(name, []).append(value_of(child))
        else:
            table[name] = table.get(name, {}) | value_of(child) if child.rank else value_of(child)
    return values


def comparable(value):
    if isinstance(value, Tagged):  # a repeated key
        return comparable(value.value[-1]) if value.label == "repeated" else value
    if isinstance(value, dict):
        return {str(key): comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(comparable, value))
    if isinstance(value, float):
        return repr(int(value) if value.is_integer() else value)
    return repr(str(value) if isinstance(value, date | time) else value)


def by_reader(case):
    if syntax_error(case.path, case.data):
        return "refused"
    (file,) = decode(case.data)
    root = reader_of(case.path).read(file.text)
    if spelled(root) != file.text or file.encode() != case.data:
        return "lost a byte"
    if case.value is NO_VALUE:
        return "right"
    value = value_of(root)
    if case.path.startswith("a.json"):
        value = value[""]
    elif case.path == "a.yaml" and len(value) == 1:
        value = value[0]
    return "right" if comparable(value) == comparable(case.value) else "other value"


def by_oracle(case):
    if not oracle.is_valid(case.path, Content(case.data)):
        return "refused"
    text = decoded(case.data).text
    parsed = document(case.path, text)
    if not (parsed and format_of(case.path).oracle.dialect.read(text)):
        return "no outline"
    return "right" if case.value is NO_VALUE or comparable(parsed.value) == comparable(case.value) else "other value"


def main():
    suites = {"toml": toml_cases, "yaml": yaml_cases, "json": json_cases, "json5": json5_cases}
    suites["markdown"] = markdown_cases
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in suites:
        parser.add_argument(f"--{name}", type=Path, metavar="DIR")
    parser.add_argument("--list", action="store_true", help="name each file that was not judged as the suite does")
    args = parser.parse_args()
    cases = [case for name, read in suites.items() if getattr(args, name) for case in read(getattr(args, name))]
    if not cases:
        parser.error("no test file was found: give the folder of at least one suite")
    counts = defaultdict(Counter)
    for case in cases:
        # The oracle takes Markdown as lines, and so has nothing to judge.
        for side, run in [("reader", by_reader), ("oracle", by_oracle)][: 1 if case.path == "a.md" else 2]:
            try:
                outcome, detail = run(case), case.data[:100]
            except Exception as error:
                outcome, detail = "crashed", error
            outcome = "accepted" if outcome == "right" and not case.valid else outcome
            kind = {True: "valid", False: "invalid", None: "open"}[case.valid]
            counts[case.suite, side, kind][outcome] += 1
            if args.list and (kind, outcome) not in (("valid", "right"), ("invalid", "refused")):
                print(case.suite, side, kind, case.name, outcome, repr(detail), sep="\t")
    for (suite, side, kind), found in sorted(counts.items()):
        outcomes = ", ".join(f"{count} {outcome}" for outcome, count in found.most_common())
        print(f"{suite:16} {side:7} {found.total():4} {kind:8} {outcomes}")
    return any(found["crashed"] or found["lost a byte"] for found in counts.values())


if __name__ == "__main__":
    raise SystemExit(main())
