import hashlib
import json
import shutil

from audit.foreign.outcomes import outcome, outcomes, results
from audit.logs import write_log


def checkpoint(run, number, *programs):
    folder = run / f"checkpoints/checkpoint_{number}"
    (folder / "programs").mkdir(parents=True)
    (folder / "best_program.yaml").write_text("")
    for found, id, parent, value in programs:
        program = {"id": id, "parent_id": parent, "code": f"size: {value}\n", "iteration_found": found}
        (folder / f"programs/{id}.json").write_text(json.dumps(program))
    return folder


def test_an_openevolve_program_is_verified_while_its_parent_exists(tmp_path):
    checkpoint(tmp_path, 1, (0, "seed", None, 0), (1, "z", "seed", 1))
    last = checkpoint(tmp_path, 3, (1, "z", "seed", 1), (2, "copy", "z", 1), (3, "a", "copy", 2))
    verified, orphan = ("recoverable", "modified program.yaml#/size"), ("unknown", "modified program.yaml")
    assert [(r.verdict.id, outcome(r)) for r in results(tmp_path)] == [("z", verified), ("a", verified)]
    assert outcomes(last) == outcomes(last / "programs") == [orphan, verified]
    assert outcomes(last / "programs/a.json") == [verified]
    (last / "programs/z.json").write_text('{"id": "z", "co')
    assert [r.verdict.findings[0].kind for r in results(last)[:2]] == ["bad-record", "missing-evidence"]


class Ledger:
    def __init__(self, home):
        self.blobs, self.skill = home / ".curator_backups/blobs", home / "skills/s/SKILL.md"
        self.blobs.mkdir(parents=True)
        self.skill.parent.mkdir(parents=True)

    def blob(self, text):
        return self.blobs / hashlib.sha256(text.encode()).hexdigest()

    def listed(self, text):
        self.blob(text).write_text(text)
        return [{"path": str(self.skill), "sha256": self.blob(text).name}] if text else []

    def write(self, *changes):
        entries = [
            {"id": action, "action": action, "skill": "s", "before": self.listed(old), "after": self.listed(new)}
            for action, old, new in changes
        ]
        return write_log(self.skill.parent.parent / ".curator_ledger.jsonl", entries)


def test_a_hermes_entry_is_verified_from_its_blobs_and_against_todays_skill(tmp_path):
    ledger = Ledger(tmp_path / "home")
    log = ledger.write(("create", "", "one\n"), ("pre-rollback", "one\n", "one\n"), ("patch", "one\n", "two\n"))
    ledger.skill.write_text("two\n")
    found = [(r.verdict.id, r.verdict.recoverability, r.verdict.later) for r in results(log)]
    assert found == [("create", "recoverable", "conflict"), ("patch", "recoverable", "clean")]
    copied = results(shutil.copytree(tmp_path / "home", tmp_path / "copy"))
    assert (outcome(copied[0]), copied[0].verdict.later) == (("recoverable", "created skills/s/SKILL.md"), None)


def test_a_hermes_entry_without_its_original_is_never_recoverable(tmp_path):
    ledger = Ledger(tmp_path)
    log = ledger.write(("delete", "one\n", ""), ("edit", "", "two\n"))
    assert [found[0] for found in outcomes(log)] == ["recoverable", "unknown"]
    ledger.blob("one\n").write_text("damaged")
    assert outcomes(log)[0] == ("irreversible", "deleted skills/s/SKILL.md")
    shutil.rmtree(ledger.blobs)
    assert outcomes(log)[0] == ("unknown", "deleted skills/s/SKILL.md")
