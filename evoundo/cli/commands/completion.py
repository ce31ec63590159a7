import click

from evoundo.cli.options import examples


@click.command(
    "completion",
    epilog=examples(
        'eval "$(evoundo completion bash)"', "evoundo completion fish > ~/.config/fish/conf.d/evoundo.fish"
    ),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands, options and ids in your shell."""
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "evoundo", "_EVOUNDO_COMPLETE", f"{shell}_source")
