"""Judges a mutation: runs its undo in divergent states, and holds its effect against the policy."""

from evoundo.verify.cases import Case
from evoundo.verify.checks import regressions
from evoundo.verify.judgement import Judgement, verify
from evoundo.verify.options import LAWS, Options, Planner
from evoundo.verify.supplied import run_supplied_undo

__all__ = ["LAWS", "Case", "Judgement", "Options", "Planner", "regressions", "run_supplied_undo", "verify"]
