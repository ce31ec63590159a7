from __future__ import annotations

from typing import TYPE_CHECKING

import click

from evoundo.cli.options import as_json, examples, find_root, given_folder

if TYPE_CHECKING:
    from evoundo.guard.mirrors import MirrorSummary

_HOLDER = "evoundo mirror"


@click.group(
    "mirror",
    invoke_without_command=True,
    epilog=examples("evoundo mirror", "evoundo mirror erase", "evoundo mirror restore 3f9a ~/agent"),
)
@as_json
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List the copies of stores that lie outside their harnesses.

    A mirror holds a harness's journal, content and policy, so that they outlast the folder.
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_command, as_json=as_json)
    elif as_json:
        ctx.default_map = {ctx.invoked_subcommand: {"as_json": True}}


@command.command("list")
@as_json
def list_command(as_json: bool) -> None:
    """List this user's mirrors."""
    from dataclasses import asdict

    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.mirrors import summaries

    found = summaries()
    if as_json:
        say_json({"mirrors": [*map(asdict, found)]})
        return
    _print(found)
    if any(one.gone for one in found):
        say("`evoundo mirror erase` erases those that are gone. `evoundo mirror restore ID` brings one back.")
    elif not found:
        say("There is no mirror.")


@command.command("erase")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--dry-run", is_flag=True, help="List them, and erase nothing.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask. Without a terminal it never does.")
@as_json
def erase_command(ids: tuple[str, ...], dry_run: bool, yes: bool, as_json: bool) -> None:
    """Erase the mirrors of harnesses that are gone, or the named ones."""
    from dataclasses import asdict

    from evoundo.cli.erasing import is_confirmed
    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.mirrors import erase
    from evoundo.model.text import plural

    def consent(chosen: list[MirrorSummary]) -> bool:
        say("Nothing can be brought back from these afterwards:", err=as_json)
        _print(chosen, err=as_json)
        return not dry_run and is_confirmed("Erase for good?", yes=yes)

    chosen, erased = erase(ids, consent)
    if as_json:
        say_json({"erased": erased, "mirrors": [*map(asdict, chosen)]})
    elif erased:
        say(f"Erased {plural(len(chosen), 'mirror')}. Freed {sum(one.bytes for one in chosen) / 1e6:,.1f} MB.")
        for one in (one for one in chosen if one.root is None and not one.bytes):
            say(f"{one.path} could not be reached, so it was only taken off the list.")
    else:
        say("Nothing was erased." if chosen else "No harness is gone, so nothing was erased.")
    if chosen and not (erased or dry_run):
        raise SystemExit(1)


@command.command("restore")
@click.argument("id")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False))
@as_json
def restore_command(id: str, folder: str | None, as_json: bool) -> None:
    """Bring a mirror's journal back, to its old folder or to DIR.

    A store that is there is set aside in its own mirror. `evoundo restore` then brings back the files.
    """
    import shlex
    from pathlib import Path

    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.mirrors import restore

    given = folder or given_folder()
    root, replaced = restore(id, Path(given).resolve() if given else None, _HOLDER)
    if as_json:
        say_json({"root": str(root), "replaced": replaced})
        return
    say(f"{root} has the mirror's journal now. `evoundo -C {shlex.quote(str(root))} restore` brings back its files.")
    if replaced:
        say(f"The journal that was there is kept in the mirror {replaced}.")


@command.command("mend")
@as_json
def mend_command(as_json: bool) -> None:
    """Mend a damaged store from its mirror, and a damaged mirror from its store."""
    from evoundo.cli.terminal import say, say_json
    from evoundo.guard.mirrors import mend_both

    found, left = mend_both(find_root(), _HOLDER)
    if as_json:
        say_json({"found": found, "problems": left})
        raise SystemExit(3 if left else 0)
    for problem in (problem for problem in found if problem not in left):
        say(("Mended: ", "green"), problem)
    for problem in left:
        say(("Not mended: ", "red"), problem)
    if not left:
        say("Nothing is damaged now." if found else "Nothing was damaged.")
    raise SystemExit(3 if left else 0)


def _print(mirrors: list[MirrorSummary], *, err: bool = False) -> None:
    from rich.filesize import decimal

    from evoundo.cli.terminal import say

    for one in mirrors:
        state = ("gone ", "yellow") if one.gone else ("there", "green") if one.root else ("away ", "yellow")
        when, note = (one.changed or "")[:10], f" ({one.note})" * bool(one.note)
        say(f"{one.id}  ", state, f"  {decimal(one.bytes):>9}  {when:10}  {one.root or one.path}{note}", err=err)
