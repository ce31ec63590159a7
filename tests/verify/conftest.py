import pytest

from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.scope import Scope
from evoundo.resources import inodes
from evoundo.sandbox import open_sandbox
from evoundo.verify import verify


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
