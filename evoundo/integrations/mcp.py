"""An MCP server with the guard's tools for an agent. It has no way to force, to approve or to change the policy."""

from __future__ import annotations

import functools
import inspect
import json
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, ParamSpec

from evoundo.guard.full import FullGuard
from evoundo.integrations.extras import needs
from evoundo.model.attachments import Attachments
from evoundo.model.author import Author, is_actor, new_session
from evoundo.model.errors import Conflict, EvoUndoError, InputError, unknown_name
from evoundo.model.outside import named_in_errors
from evoundo.model.secrets import Secrets
from evoundo.model.times import past_time
from evoundo.resources.files.formats.encoding import printable

with needs("mcp"):
    from mcp.server import MCPServer
    from mcp.server.mcpserver import Context
    from mcp.types import CallToolResult, TextContent, ToolAnnotations

_P = ParamSpec("_P")
_WITHOUT_EFFECT = {"force", "leave_data", "convert"}  # a person's; the conflict that they would pass stays
_INSTRUCTIONS = (
    "Change your own prompts, skills, tools and config with `propose`. A change lands only if it can be undone and "
    "breaks nothing; a refusal says what to try instead. Paths are relative to the guarded folder."
)


def server_for(root: Path) -> MCPServer:
    """The docstrings below are what the agent reads."""
    guard = FullGuard(root, "evoundo mcp")
    own_session = new_session("mcp")  # a server has one client, on its stdin

    def signed_by(ctx: Context[Any, Any]) -> FullGuard:
        client = ctx.session.client_params
        name = client.client_info.name if client else ""
        guard.author = Author(name if is_actor(name) else "mcp", own_session)
        return guard

    def propose(
        ctx: Context[Any, Any],
        message: str,
        after: dict[str, str | None] | None = None,
        patch: str = "",
        run: str = "",
        touches: list[str] | None = None,
        session: str | None = None,
        dry_run: bool = False,
    ) -> CallToolResult:
        """Verify a change, and apply it if it is accepted. Say in `message` what it is for.

        Give one of: `after` (path to the file's new text; null deletes it), `patch` (a unified diff), `run` (a shell
        command, run in a sandbox). `touches` lists the paths or globs that the change must keep to. `session` groups
        it under a name of your own, for a later undo.
        """
        verdict = signed_by(ctx).propose(
            after=after,
            patch=patch or None,
            run=run or None,
            message=message,
            touches=touches,
            session=session,
            dry_run=dry_run,
        )
        return _result(verdict.to_json(), verdict.explain(), refused=verdict.decision != "accepted")

    def undo(
        ctx: Context[Any, Any],
        id: str | list[str] | None = None,
        session: str | None = None,
        since: str | None = None,
        only: str | list[str] | None = None,
        keep: str | list[str] | None = None,
        cascade: bool = False,
        keep_later: bool = False,
        dry_run: bool = False,
        carry: bool = False,
    ) -> CallToolResult:
        """Take back entries of the log as one, and keep all else.

        Give `id` (one or a list), or a `session`, a time `since` (ISO 8601, 2h, yesterday) or both. `only` narrows
        them to some addresses or globs, such as config.yaml#/retries.

        If later work is in the way, `keep` lists the addresses at which it stays, `keep_later` keeps all of it, and
        `cascade` undoes it too. If you could no longer read data that you wrote since, `carry` takes it along.
        """
        _check_arguments(undo, ctx)
        start = _moment(since)
        try:
            undone = signed_by(ctx).undo_as_agent(
                () if id is None else id,
                session=session,
                since=start,
                only=only,
                keep=keep or (),
                cascade=cascade,
                keep_later=keep_later,
                carry=carry,
                dry_run=dry_run,
            )
        except Conflict as conflict:
            hint = _hint_for(conflict)
            with named_in_errors(conflict.outside):
                raise EvoUndoError("\n".join([conflict.message, *map(str, conflict.conflicts[1:10])]), hint) from None
        return _result(undone.to_json() | _as_read(since=start))

    def log(
        limit: int = 20,
        session: str | None = None,
        since: str | None = None,
        until: str | None = None,
        actor: str | None = None,
        addresses: list[str] | None = None,
    ) -> CallToolResult:
        """The latest entries of the journal, oldest first: proposals, undos and edits made outside the guard.

        Each filter narrows them. A time is ISO 8601, or such as 2h or yesterday. An address may be a glob.
        """
        start, end = _moment(since), _moment(until)
        entries = guard.log(session=session, since=start, until=end, actor=actor, addresses=addresses or ())
        latest = [entry.to_json() for entry in entries[-max(limit, 1) :]]
        return _result({"entries": latest, "total": len(entries)} | _as_read(since=start, until=end))

    def diff(
        id: str | None = None,
        session: str | None = None,
        since: str | None = None,
        addresses: list[str] | None = None,
    ) -> CallToolResult:
        """What one entry changed, or what a session or all entries since a time changed together."""
        start = _moment(since)
        found = guard.diff(id, session=session, since=start, addresses=addresses or ())
        return _result(found.to_json() | _as_read(since=start))

    def show(id: str) -> CallToolResult:
        """One entry in full: its verdict, its diff, and whether it can still be undone."""
        details = guard.show(id).to_json()
        if details["undo"]:
            details["undo"]["hint"] = ""  # it names a person's flags
        return _result(details)

    attached = "".join(f" {one.top} stands for {one.path}." for one in _attachments(guard) if one.path)
    instructions = f"{_INSTRUCTIONS} Your entries have the session {own_session}.{printable(attached)}"
    server = MCPServer("evoundo", instructions=instructions, log_level="WARNING")
    tools: dict[Callable[..., CallToolResult], bool] = {propose: False, undo: False, log: True, show: True, diff: True}
    for tool, reads in tools.items():
        server.tool(annotations=ToolAnnotations(read_only_hint=reads))(_explaining(tool))
    return server


def _moment(text: str | None) -> datetime | None:
    return None if text is None else past_time(text)


def _as_read(**moments: datetime | None) -> dict[str, str]:
    return {name: moment.isoformat(timespec="seconds") for name, moment in moments.items() if moment}


def _hint_for(conflict: Conflict) -> str:
    """The conflict's own hint names flags, some of which only a person has."""
    if not any(one.is_sure for one in conflict.stranded):
        return "Nothing was changed. Try `keep` with those addresses, `keep_later` or `cascade`, or make a proposal."
    flags = [flag for flag in ("carry", "cascade", "keep_later") if f"--{flag.replace('_', '-')} " in conflict.hint]
    ways = f"Try {' with '.join(f'`{flag}`' for flag in flags[:2])}." if "carry" in flags else "It cannot be carried."
    return f"Nothing was changed. {ways} Only the user may undo this and leave that data behind."


def _attachments(guard: FullGuard) -> Attachments:
    try:
        return guard.opened().scope.attachments
    except EvoUndoError:  # each tool says what is wrong with the policy
        return Attachments()


def _explaining(tool: Callable[_P, CallToolResult]) -> Callable[_P, CallToolResult]:
    """The SDK hides the text of an exception that it does not know."""

    @functools.wraps(tool)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> CallToolResult:
        try:
            return tool(*args, **kwargs)
        except EvoUndoError as error:
            return _result(None, Secrets().mask(str(error)), refused=True)

    return call


def _check_arguments(tool: Callable[..., object], ctx: Context[Any, Any]) -> None:
    """The SDK drops an argument that it does not know. Without a misspelt `only`, an undo would take back too much."""
    known = inspect.signature(tool).parameters.keys() - {"ctx"}
    for name in (ctx.request_context.params or {}).get("arguments") or ():
        if name in ("restore", "use"):
            raise InputError(f"Only a person may give `{name}`.", "Propose the state that you want, or ask the user.")
        if name not in known | _WITHOUT_EFFECT:
            raise unknown_name("argument", name, known)


def _result(data: dict[str, Any] | None, text: str = "", *, refused: bool = False) -> CallToolResult:
    # A file's name may hold bytes that are no characters, which the SDK cannot send.
    spelled = printable(json.dumps(data, ensure_ascii=False))
    content = TextContent(type="text", text=printable(text) or spelled)
    return CallToolResult(content=[content], structured_content=json.loads(spelled), is_error=refused)
