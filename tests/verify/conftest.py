import pytest

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.policy import HarnessSettings, parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.scope import Scope
from evoundo.resources import inodes
from evoundo.sandbox import open_sandbox
from evoundo.verify import verify
from evoundo.verify.policy import PolicyCheck


@pytest.fixture(scope="module")
def sandbox():
    policy = parse_policy("")
    with open_sandbox(policy.sandbox, Scope(policy.harness)) as opened:
        yield opened


@pytest.fixture
def state_of():
    """A state from a map of paths to text, bytes or inodes."""

    def build(files):
        plain = {p: c.encode() if isinstance(c, str) else c for p, c in files.items() if isinstance(c, str | bytes)}
        return inodes.state_of(plain).edit({path: inode for path, inode in files.items() if path not in plain})

    return build


@pytest.fixture
def judge(sandbox, state_of):
    """The verification of a proposal, given as its JSON fields, on these files."""

    def run(files, proposal, policy="", **keywords):
        proposal = proposal if isinstance(proposal, Proposal) else Proposal.from_json(proposal)
        keywords.setdefault("sandbox", sandbox)
        return verify(proposal, state_of(files), policy=parse_policy(policy), **keywords)

    return run


@pytest.fixture
def places_held(state_of):
    """The addresses at which a change touches these patterns. `protect` and `review` must agree on them."""

    def run(patterns, before, after, **settings):
        change = Change(state_of(before), state_of({k: v for k, v in (before | after).items() if v is not None}))
        scope = Scope(HarnessSettings(protect=tuple(patterns), review=tuple(patterns), **settings))
        check = PolicyCheck(change, planner.effects(change), {}, scope)
        held = [finding.address for finding in check.holds()]
        assert [finding.address for finding in check.breaches(None)] == held
        return held

    return run
