import re
from datetime import timedelta

import click

from evoundo.cli.options import as_json, examples, open_guard

_HOURS = {"h": 1, "d": 24, "w": 24 * 7, "": 24}


def _hours(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([0-9]{1,6})([hdw]?)", text)):
        raise click.BadParameter(f"{text!r} is no age. Give hours, days or weeks: 12h, 90d or 8w.")
    return int(match[1]) * _HOURS[match[2]]


@click.command("gc", epilog=examples("evoundo gc", "evoundo gc --rejected", "evoundo gc --older-than 90d --dry-run"))
@click.option("--rejected", is_flag=True, help="Also erase rejected changes, which `approve --force` could apply.")
@click.option("--older-than", "hours", metavar="AGE", callback=_hours, help="Also give up older entries: 12h, 90d, 8w.")
@click.option("--dry-run", is_flag=True, help="List what would be given up, and erase nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@as_json
def command(hours: int | None, rejected: bool, **how: bool) -> None:
    """Shrink the store.

    Packs it, and erases what no entry needs. Without an option, every change can still be undone or approved. Held
    changes always go on waiting.
    """
    from evoundo.cli.erasing import run_erasure

    age = None if hours is None else timedelta(hours=hours)
    run_erasure(lambda consent: open_guard().gc(consent, age, rejected=rejected), **how)
