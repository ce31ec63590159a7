"""Results of every status, for the reports."""

from evoundo.audit.record import AuditResult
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
