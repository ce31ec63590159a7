"""Results of every status, for the reports."""

from evoundo.audit.record import AuditResult, Context
from evoundo.model.change import Effect, Obstacle
from evoundo.model.verdict import Finding, States, Verdict

HOSTILE = '=1+1 <script>document.title="x"</script><img src=x onerror=alert(1)> | [a](b) ]]> \x1b[2J\0\nnext'
RETRIES = "config.yaml#/retries"
WRONG_UNDO = Finding(
    "not-restored",
    RETRIES,
    "The undo wrote a fixed value.",
    "7",
    "3",
    "Save the old value.",
    "drift before",
    "retries is 7",
)


def result(id, message, recoverability="recoverable", *findings, conflicts=(), address=RETRIES):
    verdict = Verdict(
        id,
        "rejected" if findings else "accepted",
        recoverability,
        message,
        (Effect(address, "modified"),),
        findings,
        States(50, 50, 0, {"sibling key": 30, "next line": 20}),
        later="conflict" if conflicts else None,
    )
    diff = f"--- a/config.yaml\n+++ b/config.yaml\n@@ -1 +1 @@\n-retries: 3\n+retries: 5 # {id}-only {message}\n"
    return AuditResult(verdict, "line 1", conflicts, diff, "/logs/changes.jsonl")


def call(id, kind, place, day=1, change="deleted", **context):
    """A call of an agent, judged by its log alone."""
    finding = Finding(kind, place, "The log says so.", hint="See to it.", evidence="static")
    effects = (Effect(place, change),) if kind == "not-restored" and change else ()
    state = "unknown" if kind == "missing-evidence" else "irreversible"
    verdict = Verdict(id, "rejected", state, f"call {place}", effects, (finding,))
    when = f"2026-03-{day:02}T12:30:00+00:00"
    context = Context(when, "90cb84c2-38be-4ebf-b6dc-3475cd688445", "hermes", **context)
    return AuditResult(verdict, "line 1", source="/logs/session.jsonl", context=context)


CALLS = [
    *(call(f"push{n}", "network", "git push", n % 28 + 1) for n in range(200)),
    *(call(f"test{n}", "missing-evidence", "pytest", cause="ran the tests") for n in range(30)),
    call("dist", "not-restored", "dist", 28, rebuildable=True),
    call("soul", "not-restored", "SOUL.md", 9, "modified"),
    call("toolu_01NYpAsTqyndGf6LAjvZBh7q", "not-restored", "skills/notes", 4, salvage=("skills/notes/SKILL.md",)),
    call("chat", "network", "telegram"),
    call("tool", "missing-evidence", "frob", cause="used an unknown tool"),
]
RESULTS = [
    result("fine", "raise retries", address="skills/a.md"),
    result(
        "escapes", HOSTILE, "irreversible", WRONG_UNDO, Finding("network", HOSTILE, "It connected.", hint="Stay in.")
    ),
    result("wrong", "hard-coded undo", "irreversible", WRONG_UNDO),
    result("overwritten", "raise it once", conflicts=(Obstacle(RETRIES, "was changed again", "3", "5", HOSTILE),)),
    result("blind", "remove tools", "unknown", Finding("missing-evidence", "", "No `before`.", hint="Log it.")),
    result("guarded", "edit the checks", "recoverable", Finding("protected", "checks/a.sh", "It is protected.")),
]
