"""mini-swe-agent improves itself for ten steps under the guard; then step 2 alone is undone.

Only the model is scripted (steps.yaml). Give a new folder as the argument to keep the agent and its journal.
"""

import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from evoundo import Guard

HERE = Path(__file__).parent


def improve(root: Path) -> None:
    from evoundo.integrations.mini_swe_agent import GuardedEnvironment  # isort: skip (first: it names a missing extra)
    from minisweagent.agents.default import DefaultAgent
    from minisweagent.models.test_models import DeterministicModel, make_output

    shutil.copytree(HERE / "agent", root)
    guard = Guard.init(root)
    config = yaml.safe_load((root / "config.yaml").read_bytes())
    steps = yaml.safe_load((HERE / "steps.yaml").read_bytes())

    model = DeterministicModel(outputs=[make_output(step["say"], [{"command": step["run"]}]) for step in steps])
    environment = GuardedEnvironment(cwd=str(root), **config["environment"])
    agent = DefaultAgent(model, environment, system_template=(root / "prompt.md").read_text(), **config["agent"])
    agent.run("Improve yourself.")

    for number, (step, verdict) in enumerate(zip(steps[:-1], environment.verdicts, strict=True), 1):
        print(f"{number:2}. {step['say']}")
        details = [effect.address for effect in verdict.effects] + [str(finding) for finding in verdict.findings]
        print(f"    {verdict.decision} ({verdict.recoverability}): {', '.join(details)}")

    undone = guard.undo(environment.verdicts[1].id)
    print(f"\nThe short timeout was a mistake. Undid step 2 alone: {undone.effects[0].address}\n")
    print((root / "config.yaml").read_text(), end="")


if __name__ == "__main__":
    with TemporaryDirectory(prefix="evoundo-example-") as scratch:
        os.environ.update(MSWEA_SILENT_STARTUP="1", MSWEA_GLOBAL_CONFIG_DIR=scratch)
        if not sys.argv[1:]:  # an agent that is thrown away leaves no mirror
            os.environ["XDG_STATE_HOME"] = scratch
        improve(Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/agent").resolve())
