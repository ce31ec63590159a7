"""Judges a mutation: runs its undo in drifted states, and holds its effect against the policy."""

from evoundo.verify.cases import Case
from evoundo.verify.checks import regressions
from evoundo.verify.method import Method
from evoundo.verify.rehearsal import Rehearsal, rehearse
from evoundo.verify.supplied import run_supplied_undo
from evoundo.verify.verification import Verification, verify

__all__ = ["Case", "Method", "Rehearsal", "Verification", "regressions", "rehearse", "run_supplied_undo", "verify"]
