"""Python, TypeScript and shell: functions and nested blocks, in which the same few statements recur.

The name of a kind is its template. Where that has two lines, the children stand between them.
"""

from conformance.histories.document import ROOT, Kind, Model, children
from conformance.histories.models.lines import apart, filled_lines, indented, text_of, with_comments

FUNCTIONS = ("load", "store", "publish", "archive", "refresh", "migrate", "export_all", "clean_up")
CLASSES = ("Search", "Memory", "Planner", "Mailer")
CONSTANTS = (("RETRIES", "TIMEOUT", "LIMIT", "WORKERS"), ("3", "5", "30"))
CALLS = (("log", "check", "wait", "send"), ("1", "3", "job"), ("db", "job"))
BARE_CALLS = (("commit", "flush", "lock"),)
ASSIGNMENTS = (("rows", "total", "state"), ("0", "1", "job"))
CONDITIONS = (("ready", "dirty", "urgent"),)


def _body(call, bare_call, assignment, *blocks):
    """The kinds that a function holds: statements, and blocks two deep."""
    statements = tuple(
        Kind(template, words, renamed=True, commented=True)
        for template, words in ((call, CALLS), (call, CALLS), (bare_call, BARE_CALLS), (assignment, ASSIGNMENTS))
    )
    body = statements
    for template in blocks:
        body = (*statements, Kind(template, CONDITIONS, body, repeats=True, renamed=True, commented=True, wraps=True))
    return body


def _definition(template, names, holds, **more):
    return Kind(template, (names,), holds, renamed=True, commented=True, **more)


def _module(body, constant, function, method=None, klass=None):
    holds = [Kind(constant, CONSTANTS, renamed=True, commented=True)]
    holds += [_definition(function, FUNCTIONS, body, repeats=True)] * 3
    if klass:
        holds.append(_definition(klass, CLASSES, (_definition(method, FUNCTIONS, body, repeats=True),)))
    return Kind("module", holds=tuple(holds))


def _writer(mark, width, gap, empty=()):
    def lines(document, node):
        opening, *closing = node.kind.name.format(*node.words).split("\n")
        members = [lines(document, each) for each in children(document, node)]
        body = apart(members, 0 if node.kind.repeats else 1)
        if node.kind.holds and all(each.off for each in children(document, node)):
            body += empty
        return with_comments(node, [opening, *indented(body, width), *closing], mark)

    return lambda document: text_of(apart((lines(document, each) for each in children(document, document[ROOT])), gap))


PYTHON = _module(
    _body("{}({}, {})", "db.{}()", "{} = {}", "if job.{}:", "with db.{}:"),
    "{} = {}",
    "def {}(db, job):",
    "def {}(self, db, job):",
    "class {}:",
)
TYPESCRIPT = _module(
    _body("{}({}, {});", "db.{}();", "job.{} = {};", "if (job.{}) {{\n}}", "while (db.{}) {{\n}}"),
    "const {} = {};",
    "export function {}(db: Db, job: Job) {{\n}}",
    "{}(db: Db, job: Job) {{\n}}",
    "export class {} {{\n}}",
)
SHELL = _module(
    _body("{} {} {}", "db {}", "{}={}", "if is_{}; then\nfi", "while is_{}; do\ndone"), "{}={}", "{}() {{\n}}"
)

# In code the place of each line is its meaning, so only blank lines may differ from the right text.
MODELS = {
    "python": Model("python", "tools.py", PYTHON, _writer("#", 4, 2, ["pass"]), filled_lines),
    "typescript": Model("typescript", "tools.ts", TYPESCRIPT, _writer("//", 2, 1), filled_lines),
    "shell": Model("text", "run.sh", SHELL, _writer("#", 2, 1), filled_lines, has_names=False),
}
