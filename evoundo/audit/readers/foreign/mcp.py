"""What a tool of an MCP server or a plugin does, as far as its hint, its server or an unmistakable name shows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.diffs import asked_hunks
from evoundo.audit.readers.foreign.fields import embedded, first_text, objects, text
from evoundo.audit.readers.foreign.shell.acts import script_acts
from evoundo.audit.readers.foreign.shell.databases import sql_acts
from evoundo.audit.readers.foreign.shell.syntax import Script


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b({words.replace(' ', '|')})\b")


_READ = _any_of("get list search read fetch find describe lookup show view inspect count whoami")
_ONLY_READ = re.compile(r"resolve library id|query docs|sequential ?thinking|directory tree|git (status|diff.*|log)")
# These are verbs wherever they stand in a name. The others are also nouns, as in `get_post` and `list_run_logs`.
_CHANGE = _any_of(
    "and or then create update delete remove replace write send add insert upsert edit modify rename move clear purge "
    "reset drop destroy mark save put patch apply execute exec install rebuild reindex refresh sync append cancel "
    "wipe erase prune revoke restore kill (un)?subscribe"
)
_CHANGE_IN_FRONT = _any_of(
    "set post reply publish push merge submit upload forward share invite deploy comment archive close run start stop "
    "import export build generate index store open toggle manage"
)
_SEND = _any_of("send reply post publish forward")
_MESSAGE = _any_of("e?mails? messages? sms tweets? dm comments?")
_REMOTE_WRITE = _any_of(
    "create update delete remove add insert edit write save append move merge push submit upload share invite deploy "
    "archive comment send reply post publish forward"
)
_SERVICE = _any_of(
    "git.?hub git.?lab gitea slack discord telegram whatsapp gmail outlook google gdrive notion linear jira confluence "
    "atlassian asana trello todoist airtable stripe hubspot salesforce twitter sentry vercel netlify cloudflare "
    "n8n zapier feishu lark clickup monday shopify wordpress figma zendesk intercom dropbox"
)
_BROWSER = _any_of("playwright puppeteer browser chrome computer claude.preview")
_BROWSER_LOOKS = re.compile(
    r"\b(snapshot|screenshot|console|network requests|navigate|wait|resize|hover|tabs context)\b"
)
_FILE_SERVER = re.compile(r"(?i)file.?system|desktop.?commander|serena|\bfs\b")


def mcp_acts(server: str, tool: str, arguments: Mapping[str, Any], is_read_only: object = None) -> list[Act]:
    """`is_read_only` is the server's own hint, where the log has it. It outranks the name."""
    name, words = f"{server}.{tool}".strip("."), _words(tool)
    whose = f"{_words(server)} {words}"
    unknown = [Act("run", name, note=UnknownCause.BROWSER if _BROWSER.search(whose) else UnknownCause.TOOL)]
    if is_read_only is True:
        return []
    if tool.endswith("MULTI_EXECUTE_TOOL") and (inner := objects(arguments, "tools")):  # Composio's, for other tools
        return [
            act for one in inner for act in mcp_acts(server, text(one, "tool_slug"), embedded(one.get("arguments")))
        ]
    if _FILE_SERVER.search(server) and (acts := _file_acts(tool, arguments)) is not None:
        return acts
    if re.search(r"\b(query|sql|execute)\b", words) and (sql := first_text(arguments, "sql", "query", "statement")):
        if re.match(r"(?i)\s*(select|with|show|explain|insert|update|delete|drop|truncate|alter|create)\s", sql):
            return [replace(act, target=name) for act in sql_acts("psql", [], sql) or []]
        return [] if _ONLY_READ.fullmatch(words) else unknown
    if _BROWSER.search(whose) and _BROWSER_LOOKS.search(words) and not _CHANGE.search(words):
        return [Act("write", path)] if (path := first_text(arguments, "filename", "filePath")) else []
    if _only_reads(words):
        return unknown if is_read_only is False or _asks_for_more(arguments) else []
    if (_SERVICE.search(whose) and _REMOTE_WRITE.search(words)) or (_SEND.search(words) and _MESSAGE.search(whose)):
        return unknown if _READ.search(words) or "query" in words or _BROWSER.search(whose) else [Act("remote", name)]
    return unknown


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z0-9]+", name)).lower()


def _only_reads(words: str) -> bool:
    verb = _READ.search(words)
    is_plain = verb and not _CHANGE.search(words) and not _CHANGE_IN_FRONT.search(words[: verb.start()])
    return bool(is_plain or _ONLY_READ.fullmatch(words))


def _asks_for_more(arguments: Mapping[str, Any]) -> bool:
    """In `todo_list`, the word is a noun, and an argument says what is done."""
    actions = (text(arguments, key) for key in ("action", "operation", "op", "command", "method"))
    flags = (key for key, value in arguments.items() if value and key not in ("and", "or"))
    return any(action and not _only_reads(_words(action)) for action in actions) or any(map(_CHANGE.fullmatch, flags))


def _file_acts(tool: str, arguments: Mapping[str, Any]) -> list[Act] | None:
    path, content = first_text(arguments, "path", "file_path", "relative_path"), first_text(arguments, "content")
    source, target = text(arguments, "source"), text(arguments, "destination")
    match tool:
        case "write_file" | "create_text_file" if path:
            return [Act("append" if arguments.get("mode") == "append" else "write", path, new=content, exact=True)]
        case "edit_file" if arguments.get("dryRun") is True:
            return []
        case "edit_file" | "edit_block" if path:
            every = "expected_replacements" in arguments
            return [Act("edit", path, hunks=asked_hunks(arguments), exact=True, every=every)]
        case "move_file" if source and target:
            return [Act("move", target, source, exact=True)]
        case "create_directory" if path:
            return [Act("make", path, exact=True, words=("mkdir",))]
        case "read_file" | "read_text_file" if path and not arguments.get("isUrl"):
            return [Act("read", path)]
        case "start_process" | "execute_command" | "execute_shell_command" if text(arguments, "command"):
            return script_acts(Script(text(arguments, "command")))
    return None
