"""A workload's `recall` says whether the agent can read back what it wrote."""

import pytest
from driver import probe

from evoundo.model.errors import InputError
from evoundo.model.policy import parse_policy

FEW = "[verify]\nstates = 2\nreruns = 0\n"


@pytest.mark.parametrize(
    "role, recall, words", [("check", "true", "is a check, and has a recall"), ("workload", " ", "blank recall")]
)
def test_a_recall_that_can_show_nothing_is_an_error(role, recall, words):
    with pytest.raises(InputError, match=words):
        parse_policy(probe("true", role, recall=recall))


@pytest.mark.parametrize("path, decision", [("store", "rejected"), ("prompt.md", "accepted")])
def test_a_workload_runs_only_for_a_change_to_the_paths_in_when(judge, path, decision):
    policy = FEW + probe("false", "workload", when=["store"])
    assert judge({"store": "a\n", "prompt.md": "a\n"}, {"after": {path: "b\n"}}, policy).verdict.decision == decision
