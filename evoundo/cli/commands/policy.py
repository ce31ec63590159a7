import click

from evoundo.cli.options import as_json, examples, find_root


@click.command("policy", epilog=examples("evoundo policy"))
@as_json
def command(as_json: bool) -> None:
    """Print the policy in effect.

    That is evoundo.toml with its preset and the defaults written out. The text is itself a valid policy.
    """
    import sys

    from evoundo.cli.terminal import say_json, warn
    from evoundo.guard.full import FullGuard
    from evoundo.model.policy_text import policy_data, policy_toml

    policy = FullGuard.read_policy(find_root())
    if as_json:
        say_json(policy_data(policy))
    else:
        sys.stdout.write(policy_toml(policy))
    warn(FullGuard.notifier(find_root()).problems(), err=True)
