"""Python, TypeScript and shell: functions and nested blocks, in which the same few statements recur.

The name of a kind is its template. Where that has two lines, the children stand between them.
"""

import ast

from conformance.histories.document import ROOT, Kind, Model, children
from conformance.histories.models.lines import apart, filled_lines, indented, text_of, with_comments

FUNCTIONS = ("load", "store", "publish", "archive", "refresh", "migrate", "export_all", "clean_up")
CLASSES = ("Search", "Memory", "Planner", "Mailer")
CONSTANTS = (("RETRIES", "TIMEOUT", "LIMIT", "WORKERS"), ("3", "5", "30"))
CALLS = (("log", "check", "wait", "send"), ("1", "3", "job"), ("db", "job"))
BARE_CALLS = ("commit", "flush", "lock")
ASSIGNMENTS = (("rows", "total", "state"), ("0", "1", "job"))
CONDITIONS = (("ready", "dirty", "urgent"),)
MODULES = ("json", "time", "shutil", "random", "socket")
TOOLS = ("search", "deploy", "backup", "browser", "shell")


def _kind(template, *words, **more):
    return Kind(template, words, renamed=True, commented=True, **more)


def _body(call, bare_call, forms, assignment, *blocks):
    """The kinds that a function holds: statements, and blocks two deep. A bare call stands in one of its forms."""
    calls = _kind(call, *CALLS)
    body = statements = (calls, calls, _kind(bare_call, BARE_CALLS, ("", "", *forms)), _kind(assignment, *ASSIGNMENTS))
    for template in blocks:
        body = (*statements, _kind(template, *CONDITIONS, holds=body, repeats=True, wraps=True))
    return body


def _module(body, function, method, klass, others):
    functions = _kind(function, FUNCTIONS, holds=body, repeats=True)
    classes = _kind(klass, CLASSES, holds=(_kind(method, FUNCTIONS, holds=body, repeats=True),))
    return Kind("module", holds=(*[functions] * 5, classes, classes, *others))


def _collections(list_template, map_template, entry):
    """A list of names and a map of numbers, as a registry of tools is written."""
    return (
        _kind(list_template, ("TOOLS", "ALLOWED", "BLOCKED"), holds=(Kind('"{}",', (TOOLS,), commented=True),)),
        _kind(map_template, ("QUOTAS", "DELAYS", "COSTS"), holds=(_kind(entry, TOOLS, ("3", "30")),)),
    )


def _writer(mark, width, gap, filler=()):
    """`filler` stands in a block that has no statement left."""

    def lines(document, node):
        opening, *closing = node.kind.name.format(*node.words).split("\n")
        members = children(document, node)
        body = apart((lines(document, each) for each in members), int(any(_is_function(each) for each in members)))
        if node.kind.holds and not closing and all(each.off for each in members):
            body += filler
        return with_comments(node, [opening, *indented(body, width), *closing], mark)

    return lambda document: text_of(apart((lines(document, each) for each in children(document, document[ROOT])), gap))


def _is_function(node):
    return node.label in FUNCTIONS


PYTHON = _module(
    _body("{}({}, {})", "{1}db.{0}()", ("done = ", "assert "), "{} = {}", "if job.{}:", "with db.{}:"),
    "def {}(db, job):",
    "def {}(self, db, job):",
    "class {}:",
    (
        _kind("{} = {}", *CONSTANTS),
        _kind("import {}", MODULES),
        *_collections("{} = [\n]", "{} = {{\n}}", '"{}": {},'),
    ),
)
TYPESCRIPT = _module(
    _body("{}({}, {});", "db.{}(){};", (".catch(log)",), "job.{} = {};", "if (job.{}) {{\n}}", "while (db.{}) {{\n}}"),
    "export function {}(db: Db, job: Job) {{\n}}",
    "{}(db: Db, job: Job) {{\n}}",
    "export class {} {{\n}}",
    (
        _kind("const {} = {};", *CONSTANTS),
        _kind('import {0} from "./{0}";', MODULES),
        *_collections("const {} = [\n];", "const {} = {{\n}};", "{}: {},"),
    ),
)
_COMMANDS = _body("{} {} {}", "db {}{}", (" || true",), "{}={}", "if is_{}; then\nfi", "while is_{}; do\ndone")
_SHELL_FUNCTION = _kind("{}() {{\n}}", FUNCTIONS, holds=_COMMANDS, repeats=True)
SHELL = Kind("script", holds=(*_COMMANDS, *[_SHELL_FUNCTION] * 3), repeats=True)


def read_lines(text):
    """In code the place of each line is its meaning, so only the space around lines may differ from the right text."""
    return [line.strip() for line in filled_lines(text)]


def read_python(text):
    return read_lines(text), ast.dump(ast.parse(text))


MODELS = {
    "python": Model("python", "tools.py", PYTHON, _writer("#", 4, 2, ["pass"]), read_python),
    "typescript": Model("typescript", "tools.ts", TYPESCRIPT, _writer("//", 2, 1), read_lines),
    "shell": Model("text", "run.sh", SHELL, _writer("#", 2, 0), read_lines, has_names=False),
}
