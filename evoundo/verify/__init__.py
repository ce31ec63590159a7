"""Judges a mutation: runs its undo in drifted states, and holds its effect against the policy."""

from evoundo.verify.advance import said_in_advance
from evoundo.verify.cases import Case
from evoundo.verify.checks import regressions
from evoundo.verify.method import Method
from evoundo.verify.recall_rehearsal import Recalled, rehearse_recall
from evoundo.verify.rehearsal import Rehearsal, rehearse
from evoundo.verify.supplied import run_supplied_undo
from evoundo.verify.verification import Verification, verify

__all__ = [
    "Case",
    "Method",
    "Recalled",
    "Rehearsal",
    "Verification",
    "regressions",
    "rehearse",
    "rehearse_recall",
    "run_supplied_undo",
    "said_in_advance",
    "verify",
]
