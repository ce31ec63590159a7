from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import as_json, examples, find_root

if TYPE_CHECKING:
    from evoundo.guard.results import Delivery


@click.command("notify", epilog=examples("evoundo notify --test"))
@click.option("--test", is_flag=True, help="Send a test message to each target, and wait for the result.")
@as_json
def command(test: bool, as_json: bool) -> None:
    """Test the targets that are told when a change is refused.

    They are under [notify] in evoundo.toml. Without --test, nothing is sent: it says how the last message to each
    went. The exit status is 1 if one of them fails.
    """
    from dataclasses import asdict

    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.guard.full import FullGuard
    from evoundo.model.errors import InputError
    from evoundo.model.policy import POLICY_FILE

    notifier = FullGuard.notifier(find_root())
    problems, deliveries = ([], notifier.test()) if test else (notifier.problems(), notifier.deliveries())
    if not deliveries:
        hint = f'Add [notify] to {POLICY_FILE}, with run = "COMMAND" or urls = ["$NTFY_URL"].'
        hint += " Under `watch --enforce`, that edit counts once you have approved it."
        raise InputError("The policy in force names nobody to tell.", hint)
    if as_json:
        say_json({"targets": [*map(asdict, deliveries)], "warnings": problems})
    else:
        for one in deliveries:
            say(f"{one.target}: ", _outcome(one, is_test=test))
        warn(problems)
        if not test:
            say("Nothing was sent now. Add --test to send a test message.")
    raise SystemExit(1 if problems or any(one.error for one in deliveries) else 0)


def _outcome(delivery: Delivery, *, is_test: bool) -> tuple[str, str]:
    from evoundo.model.text import plural

    when = "" if is_test else f" at {delivery.time}"
    unsent = f" Not sent yet: {plural(delivery.unsent, 'notice')}." * bool(delivery.unsent)
    if delivery.error:
        return f"failed{when}. {delivery.error}{unsent}", "red"
    return (f"sent{when}.{unsent}", "green") if delivery.time else (f"no message so far.{unsent}", "")
