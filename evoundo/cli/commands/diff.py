import click

from evoundo.cli.options import as_addresses, as_json, examples, open_guard, read_time, single_option


@click.command(
    "diff",
    epilog=examples("evoundo diff k3f9", "evoundo diff --since yesterday", "evoundo diff --session night skills/"),
)
@click.argument("words", metavar="[ID] [ADDRESS]...", nargs=-1, callback=as_addresses)
@single_option("--since", metavar="WHEN", help="All that changed from this time on: 2030-01-31T09:30, 2h, tuesday.")
@single_option("--session", metavar="NAME", help="All that this session changed.")
@as_json
def command(words: tuple[str, ...], since: str | None, session: str | None, as_json: bool) -> None:
    """Print what an entry, a session or a span of time changed.

    With addresses or globs, only what changed there. Secrets are masked.
    """
    from evoundo.cli.terminal import say, say_json, warn
    from evoundo.cli.views import print_diff

    guard = open_guard()
    ids = set(guard.ids())
    if ids.intersection(words[1:]):
        raise click.UsageError("diff takes one id. For several entries, give --session or --since.")
    has_id = bool(words) and ((since is None and session is None) or words[0] in ids)
    id, places = (words[0], words[1:]) if has_id else (None, words)
    found = guard.diff(id, session=session, since=read_time(since, err=True), addresses=places)
    if as_json:
        say_json(found.to_json())
        return
    print_diff(found.diff)
    warn(found.warnings, err=True)
    if not found.diff:
        nothing = "That adds up to no change" if found.entries else "No accepted entry matches"
        say(nothing, " there. An address starts at the top of the harness." if places else ".", err=True)
