import click

from evoundo.cli.options import TAKES_COMMAND, as_json, examples, message, open_guard, shell_text


@click.command(
    "wrap",
    context_settings=TAKES_COMMAND,
    epilog=examples(
        "evoundo -C ~/.hermes wrap -- hermes chat",
        "evoundo -C ~/.codex wrap --project . -- codex",
        "evoundo wrap --all-hosts -- python agent.py",
    ),
)
@message
@click.option("--project", metavar="DIR", help="Start the agent in this folder, and let it write there live.")
@click.option("--session", metavar="NAME", help="The session that its entries carry. By default, a new one.")
@click.option("--all-hosts", is_flag=True, help="Let the agent reach any host, and list those that it did.")
@as_json
@click.argument("words", metavar="-- AGENT...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(
    words: tuple[str, ...], message: str, project: str | None, session: str | None, all_hosts: bool, as_json: bool
) -> None:
    """Run an unmodified agent on a private view, and verify its changes when it ends.

    The agent keeps the terminal, has no time limit, and reaches only `allow_hosts`. Independent changes become separate
    entries. What is refused is kept for `approve`, the rest is applied, and the exit status is 1. The verdicts go to
    stderr; with --json they are the last line of stdout.
    """
    import shlex
    import signal
    from dataclasses import replace

    from evoundo.cli.terminal import say, say_json
    from evoundo.cli.views import print_next_step, print_verdict
    from evoundo.model.author import new_session

    endings = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]

    def interrupt_once(*_: object) -> None:
        """A run whose verification is cut short is still saved, and a second signal must not stop that."""
        for number in endings:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in endings:
        signal.signal(number, interrupt_once)
    session = session or new_session("wrap")
    verdicts = open_guard().wrap(
        shell_text(words, project),
        message=message,
        all_hosts=all_hosts,
        project=project,
        session=session,
        tell=lambda notice: say(("Note: ", "yellow"), notice, err=True),
    )
    if as_json:
        say_json({"verdicts": [verdict.to_json() for verdict in verdicts], "session": session})
    for index, verdict in enumerate(verdicts):
        if not as_json:
            # The parts of one run share what went outside, and most notes.
            said = {note for earlier in verdicts[:index] for note in earlier.not_checked}
            notes = tuple(note for note in verdict.not_checked if note not in said)
            print_verdict(replace(verdict, outside=() if index else verdict.outside, not_checked=notes), err=True)
        if verdict.decision != "accepted" and len(verdicts) > 1:
            approve = f"evoundo approve {verdict.id}" + " --force" * (verdict.decision == "rejected")
            say(
                f"This part was not applied. Read it with `evoundo show {verdict.id}`; `{approve}` applies it.",
                err=True,
            )
        elif verdict.decision == "rejected" and verdict.effects:
            unfinished = any(finding.kind == "failed" for finding in verdict.findings)
            cause = "The agent was interrupted or failed, so its" if unfinished else "The agent's"
            say(f"{cause} changes were not applied. They are saved as {verdict.id}.", err=True)
            say(f"  To read them:  evoundo show {verdict.id}", err=True)
            say(f"  To keep them:  evoundo approve {verdict.id} --force", err=True)
        elif not as_json:
            print_next_step(verdict, err=True)
    if not as_json and any(verdict.id for verdict in verdicts):
        is_applied = any(verdict.decision == "accepted" and verdict.effects for verdict in verdicts)
        way_on = "To take all of it back: evoundo undo" if is_applied else "To list it: evoundo log"
        say(f"This run is one session. {way_on} --session {shlex.quote(session)}", err=True)
    raise SystemExit(any(verdict.decision != "accepted" for verdict in verdicts))
