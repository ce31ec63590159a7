import click

from evoundo.cli.options import examples


@click.command("suite", epilog=examples("evoundo suite > suite.jsonl", "evoundo audit suite.jsonl"))
@click.option("--seed", default=0, show_default=True, help="Another seed gives other names, values and order.")
@click.option("--count", default=600, show_default=True, type=click.IntRange(min=1), help="How many tasks.")
@click.option("--stranding", is_flag=True, help="Print the set on stranded data and its harmless look-alikes.")
def command(seed: int, count: int, stranding: bool) -> None:
    """Print a log of generated tasks whose right verdicts are known.

    Each line is a log record with `expected`, the verdict that it must get. About a third have a wrong undo, an
    escape or stranded data. Run them only with `evoundo audit`: an escape is real outside a sandbox.
    """
    from evoundo.cli.terminal import say_json
    from evoundo.mutations.suite import tasks

    for task in tasks(seed, count, stranding=stranding):
        say_json(task)
