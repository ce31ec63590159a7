"""What programs rely on. A name may be added to these lists, but none may go or change."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import evoundo
from evoundo.model import change, entry, outside, policy, verdict

DOCS = Path(__file__).parents[1] / "docs"

SIGNATURES = {
    "__init__": "root * actor session",
    "init": "root",
    "propose": "* run patch after message actor session touches undo capture plan dry_run seed replay echo deep",
    "transaction": "message * session",
    "tool": "function",
    "undo": "id more * session since only keep restore use cascade keep_later force dry_run carry leave_data convert",
    "restore": "id * at dry_run",
    "log": "* session since until actor addresses",
    "diff": "id * session since addresses",
    "show": "id",
    "review": "",
    "approve": "id * force keep_later overwrite",
    "reject": "id",
}
FIELDS = {
    verdict.Verdict: "id decision recoverability message effects findings states supplied_undo not_checked scores seed"
    " outside held_back",
    outside.Outside: "kind address",
    change.Effect: "address change source summary",
    verdict.Finding: "kind address message expected actual hint law drift replay evidence",
    verdict.States: "tried passed refused kinds",
    verdict.Score: "probe before after",
    verdict.Undone: "id outcome undoes effects conflicts warnings diff outside stranded carried",
    change.Obstacle: "address reason before after now by",
    entry.Entry: "id kind time decision message effects undoes resolves erased outside",
}


def parameters(function):
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p.name for p in found if p.kind is p.KEYWORD_ONLY]
    return " ".join([p.name for p in found if p.name not in named] + ["*"] * bool(named) + named)


def test_the_package_exports_what_the_docs_describe():
    names = ["Conflict", "EvoUndoError", "Guard", "InputError", "MachineError", "Refused", "Verdict", "recover"]
    page = (DOCS / "reference/python-api.md").read_text()
    assert [name for name in evoundo.__all__ if getattr(evoundo, name) and f"`{name}" in page] == names
    assert (Path(evoundo.__file__).parent / "py.typed").exists()


def test_signatures():
    public = [name for name in vars(evoundo.Guard) if name == "__init__" or not name.startswith("_")]
    assert {name: parameters(getattr(evoundo.Guard, name)) for name in public} == SIGNATURES
    assert parameters(evoundo.recover) == "before after current on_conflict"


@pytest.mark.parametrize("record", FIELDS)
def test_json_fields_are_there_and_documented(record):
    names = FIELDS[record].split()
    blank = record(**{field.name: () for field in dataclasses.fields(record)})
    assert set(names) <= set(blank.to_json() if hasattr(blank, "to_json") else dataclasses.asdict(blank))
    assert ", ".join(f"`{name}`" for name in names) in (DOCS / "reference/commands.md").read_text()


def test_the_policy_page_has_every_key_and_its_example_parses():
    page = (DOCS / "reference/policy.md").read_text()
    sections = (
        policy.HarnessSettings,
        policy.VerifySettings,
        policy.SandboxSettings,
        policy.Probe,
        policy.Memory,
        policy.Attachment,
        policy.MirrorSettings,
        policy.NotifySettings,
    )
    assert re.findall(r"(?m)^\| `(\w+)` \|", page) == [key for section in sections for key in policy.keys_of(section)]
    assert policy.parse_policy(page.split("```")[1].removeprefix("toml")).probes[0].name == "starts"
