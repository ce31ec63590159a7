"""JSON, JSON5, JSON Lines, YAML and TOML: maps, lists of names and numbers, and lists of records."""

import json
import re
import tomllib
from dataclasses import replace

import pyjson5
import yaml
from conformance.histories.document import ROOT, Kind, Model, children
from conformance.histories.models.lines import apart, comments_in, indented, text_of, with_comments

NAMES = ("search", "fetch", "deploy", "backup", "notify", "browser", "shell", "calendar")
KEYS = ("telemetry", "sandbox", "timeout", "retries", "verbose", "limit", "mode", "cache")
VALUES = ("true", "false", "true", "false", "3", "30", '"auto"')
# The indent, and how lists are spelled. In TOML, an indent of 4 also spells the innermost tables as dotted keys.
LAYOUTS = ((None,), (2, 2, 4), ("block", "block", "inline"))


def _kinds(*, commented, unwritten=False):
    """The kinds of a document and of a record."""

    def named(name, holds, **more):
        return Kind(name, (NAMES,), holds, renamed=True, commented=commented, **more)

    entry = Kind("entry", (KEYS, VALUES), renamed=True, commented=commented)
    names = named("list", (Kind("item", (tuple(f'"{name}"' for name in NAMES),)),))
    numbers = named("list", (Kind("item", (("1", "2", "5", "10"),)),), repeats=True, values=True)
    inner = replace(named("map", (entry,)), wraps=True, unwritten=unwritten, commented=commented and not unwritten)
    table = named("map", (entry, entry, entry, entry, names, inner))
    records = [Kind(field, (NAMES,), (entry,), renamed=True, record=True) for field in ("name", "command")]
    one_key = Kind("one key", (KEYS, VALUES))
    lists = [named("records", (kind,), unwritten=unwritten) for kind in (*records, one_key)]
    root = Kind("map", LAYOUTS, (entry, entry, entry, table, table, inner, names, numbers, *lists))
    return root, records[0]


def _members(document, node):
    """The children of a map or a record. The field that names a record is written as its first entry."""
    if node.kind.name == "one key":
        return [node._replace(kind=Kind("entry"))]
    own = [node._replace(kind=Kind("entry"), words=(node.kind.name, f'"{node.label}"'))] if node.kind.record else []
    return own + children(document, node)


def _inline(document, node):
    return "[" + ", ".join(item.label for item in children(document, node)) + "]"


def write_json(document, *, json5=False):
    _, width, lists = document[ROOT].words

    def value(node):
        if node.kind.name in ("entry", "item"):
            return [node.words[-1]]
        if node.kind.name == "list" and lists == "inline":
            return [_inline(document, node)]
        is_list = node.kind.name in ("list", "records")
        members, lines = children(document, node) if is_list else _members(document, node), []
        for index, member in enumerate(members):
            own = value(member)
            if not is_list:
                own[0] = (f"{member.label}: " if json5 else f'"{member.label}": ') + own[0]
            if json5 or member.off or any(not each.off for each in members[index + 1 :]):
                own[-1] += ","
            if json5 and member.comment and member.kind.name == "entry" and not member.off:
                lines.append(f"{own[0]} // {member.comment}")
            else:
                lines += with_comments(member, own, "//")
        opening, closing = "[]" if is_list else "{}"
        return [opening, *indented(lines, width), closing] if lines else [opening + closing]

    return text_of(value(document[ROOT]))


def write_jsonl(document):
    return text_of(
        "{" + ", ".join(f'"{entry.label}": {entry.words[1]}' for entry in _members(document, record)) + "}"
        for record in children(document, document[ROOT])
    )


def write_yaml(document):
    _, width, lists = document[ROOT].words

    def entries(node):
        return [line for member in _members(document, node) for line in with_comments(member, entry(member))]

    def entry(node):
        if node.kind.name == "entry":
            return [f"{node.label}: {node.words[1]}"]
        if all(child.off for child in children(document, node)):
            empty = "{}" if node.kind.name == "map" else "[]"
            return [f"{node.label}: {empty}", *indented(entries(node), width)]
        if node.kind.name == "list" and lists == "inline":
            return [f"{node.label}: {_inline(document, node)}"]
        if node.kind.name == "map":
            return [f"{node.label}:", *indented(entries(node), width)]
        items = [[item.label] if node.kind.name == "list" else entries(item) for item in children(document, node)]
        lines = [line for first, *rest in items for line in (f"- {first}", *indented(rest, 2))]
        return [f"{node.label}:", *indented(lines, width)]

    return text_of(entries(document[ROOT])).replace('"', "")


def write_toml(document):
    _, width, lists = document[ROOT].words

    def pair(node):
        if node.kind.name == "entry":
            return [f"{node.label} = {node.words[1]}"]
        if lists == "inline" or not node.children:
            return [f"{node.label} = {_inline(document, node)}"]
        return [f"{node.label} = [", *indented([f"{item.label}," for item in children(document, node)], width), "]"]

    def table(node, path, header):
        lines, below = list(header), []
        for member in _members(document, node):
            name = path + member.label
            if member.kind.wraps and width == 4:
                entries = [
                    each._replace(words=(f"{member.label}.{each.label}", *each.words[1:]))
                    for each in children(document, member)
                ]
                lines += [line for each in entries for line in with_comments(each, pair(each))]
            elif member.kind.name == "map":
                below.append(with_comments(member, table(member, f"{name}.", [f"[{name}]"])))
            elif member.kind.name == "records":
                records = [table(record, f"{name}.", [f"[[{name}]]"]) for record in children(document, member)]
                below.append(with_comments(member, apart(records)))
            else:
                lines += with_comments(member, pair(member))
        return apart([lines, *below])

    return text_of(table(document[ROOT], "", []))


def _reader(parse):
    """Values go through JSON, since `True == 1` in Python. The words show a key given twice, which parsers hide."""
    return lambda text: (json.dumps(parse(text), sort_keys=True), comments_in(text), sorted(re.findall(r"\w+", text)))


def read_toml(text):
    return json.dumps(tomllib.loads(text), sort_keys=True), comments_in(text)


def _parse_jsonl(text):
    return [json.loads(line) for line in re.findall(".+", text)]


_PLAIN, _RECORD = _kinds(commented=False)
_COMMENTED, _ = _kinds(commented=True)
_TABLES, _ = _kinds(commented=True, unwritten=True)

MODELS = {
    "json": Model("json", "config.json", _PLAIN, write_json, _reader(json.loads)),
    "jsonc": Model("json", "settings.jsonc", _COMMENTED, write_json, _reader(pyjson5.loads)),
    "json5": Model("json", "config.json5", _COMMENTED, lambda d: write_json(d, json5=True), _reader(pyjson5.loads)),
    "jsonl": Model("jsonl", "tools.jsonl", Kind("lines", holds=(_RECORD,)), write_jsonl, _reader(_parse_jsonl)),
    "yaml": Model("yaml", "config.yaml", _COMMENTED, write_yaml, _reader(yaml.safe_load)),
    "toml": Model("toml", "config.toml", _TABLES, write_toml, read_toml),
}
