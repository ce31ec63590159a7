import click

from evoundo.cli.options import examples


@click.command("demo", epilog=examples("evoundo demo"))
def command() -> None:
    """Watch the guard judge a small agent's changes, and undo two.

    It takes a few seconds, in a temporary folder that is then removed. No model and no network are needed.
    """
    from contextlib import closing
    from dataclasses import replace
    from itertools import count

    from evoundo.cli.conflict_views import print_conflict, print_undone
    from evoundo.cli.terminal import say
    from evoundo.cli.views import print_verdict
    from evoundo.guard.demo import demo_steps, has_sandbox
    from evoundo.model.errors import Conflict
    from evoundo.model.verdict import Verdict

    if run_commands := has_sandbox():
        say("A small agent edits itself. Each change runs in a sandbox, and is kept only if its undo works.")
    else:
        say("A small agent edits itself. Each change is kept only if its undo works.")
        say("No sandbox works here, so it hands in files and runs no command. `evoundo doctor` says why.")
    with closing(demo_steps(run_commands=run_commands)) as tour:
        numbers = count(1)
        for step in tour:
            say()
            say((step.caption if step.goes_on else f"{next(numbers)}. {step.caption}", "bold"))
            if isinstance(result := step.result, Verdict):
                # The first reason tells the story, and nothing can be replayed once the folder is gone.
                reasons = tuple(replace(finding, replay=None) for finding in result.findings[:1])
                print_verdict(replace(result, findings=reasons))
            elif isinstance(result, Conflict):
                print_conflict(result, err=False)
            else:
                print_undone(replace(result, diff=""))
            if step.remark:
                say(f"  {step.remark}")
    say()
    say("To guard your own agent, run ", ("evoundo init", "bold"), " in its folder.")
