""".env and INI files."""

from configparser import ConfigParser

from conformance.histories.document import ROOT, Kind, Model, children
from conformance.histories.models.data import KEYS, NAMES
from conformance.histories.models.lines import apart, comments_in, filled_lines, text_of, with_comments

VALUES = ("true", "false", "30", "auto")
VARIABLE = Kind("variable", (tuple(key.upper() for key in KEYS + NAMES), VALUES), renamed=True, commented=True)
OPTION = Kind("option", (KEYS, VALUES), renamed=True, commented=True)
SECTION = Kind("section", (NAMES,), (OPTION,), renamed=True, commented=True)


def _assignments(document, node, sign):
    return [line for each in children(document, node) for line in with_comments(each, [sign.join(each.words)])]


def write_env(document):
    return text_of(_assignments(document, document[ROOT], "="))


def read_env(text):
    return sorted(filled_lines(text)), comments_in(text)


def write_ini(document):
    sections = children(document, document[ROOT])
    return text_of(apart(with_comments(s, [f"[{s.label}]", *_assignments(document, s, " = ")]) for s in sections))


def read_ini(text):
    parser = ConfigParser()
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}, comments_in(text)


MODELS = {
    "env": Model("env", ".env", Kind("file", holds=(VARIABLE,)), write_env, read_env),
    "ini": Model("ini", "setup.cfg", Kind("file", holds=(SECTION,)), write_ini, read_ini),
}
