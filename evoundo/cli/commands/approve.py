import click

from evoundo.cli.options import as_json, entry_id, examples, open_guard


@click.command("approve", epilog=examples("evoundo approve k3f9"))
@entry_id
@click.option("--force", is_flag=True, help="Apply a rejected change, or one that now fails a check.")
@click.option("--keep-later", is_flag=True, help="On a conflict, apply only the parts that do not conflict.")
@click.option("--overwrite", is_flag=True, help="On a conflict, put this change over the later work.")
@as_json
def command(id: str, as_json: bool, **how: bool) -> None:
    """Apply a held change to the harness as it is now.

    If later work is in the way, nothing is changed and the exit status is 1.
    """
    from dataclasses import asdict

    from evoundo.cli.conflict_views import print_conflict
    from evoundo.cli.terminal import coloured, say, say_json
    from evoundo.cli.views import outside_note, print_effects, print_next_step, print_outside
    from evoundo.model.errors import Conflict
    from evoundo.model.outside import IN_GIT

    try:
        verdict = open_guard().approve(id, **how)
    except Conflict as conflict:
        if as_json:
            say_json({"id": None, "decision": "rejected", "conflicts": [asdict(found) for found in conflict.conflicts]})
        else:
            print_conflict(conflict)
        raise SystemExit(1) from None
    if as_json:
        say_json(verdict.to_json())
        return
    say(
        f"Approved {id}, as entry ",
        (verdict.id, "bold"),
        ": ",
        coloured(verdict.recoverability),
        outside_note(verdict.outside),
    )
    print_effects(verdict.effects)
    print_outside(verdict.outside, verdict.held_back)
    for note in verdict.not_checked:
        if note.startswith(IN_GIT):
            say((f"  {note}", "yellow"))
    if verdict.effects:
        print_next_step(verdict)
