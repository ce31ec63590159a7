"""What a command tried on a private server beyond its attachment, or in vain. The server logs each refusal of a rule,
also in a script. `used` is what INFO counted while the command ran."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from evoundo.model import address
from evoundo.model.server import Server
from evoundo.model.verdict import Finding
from evoundo.resources.redis.client.connection import RedisLink, as_map, is_attached
from evoundo.resources.redis.image import place_of
from evoundo.resources.redis.urls import parsed

_OTHER_DATABASE = "It tried to use another database number than the attached one.", "Attach that database too."
_MESSAGE = "It tried to publish a message, which nothing could take back.", "Publish it once the change is accepted."
_BY_COMMAND = dict.fromkeys(("select", "move", "swapdb"), _OTHER_DATABASE) | {"publish": _MESSAGE, "spublish": _MESSAGE}
_BY_HAND = "Do that by hand, outside the guard."
_SWITCHED_OFF = ("debug", "module|load", "module|loadex", "module|unload")  # refused before any rule, so not logged
# The server logs no unknown command, so only its replies name one.
IN_VAIN = re.compile(
    rb"-ERR (unknown subcommand|unknown command '[\w.-]{1,40}'|Unknown (?:Redis )?command called from script"
    rb"|Function not found|\w+ option of SORT denied)"
)


def notes_on(used: dict[str, str], live: Server) -> Iterator[str]:
    if "cmdstat_flushall" in used or ("cmdstat_flushdb" in used and live.only):
        rest = "Keys outside its `only`, and other databases," if live.only else "Other databases"
        yield f"The command emptied just {live.top}. {rest} of the live server stay as they are."
    if live.only and ("cmdstat_keys" in used or "cmdstat_scan" in used):
        yield f"The command listed the keys of {live.top}, and saw none outside its `only`."


def tried_in_vain(used: dict[str, str], errors: Counter[bytes]) -> str:
    """An error that the live server may not have given. Clients try subcommands as they connect, which is harmless."""
    harmless, named = errors[b"unknown subcommand"], [one for one in errors if one != b"unknown subcommand"]
    if named and "errorstat_ERR" in used:
        return named[0].decode()
    if "errorstat_NOSCRIPT" in used and not ("cmdstat_eval" in used or "cmdstat_script|load" in used):
        return "No matching script"
    # A script can swallow an error. One that counts for no command is that of an unknown one.
    counted = sum(map(int, re.findall(r"(?:rejected|failed)_calls=(\d+)", " ".join(used.values()))))
    return "unknown command" * (int(used["total_error_replies"]) > counted + harmless)


def escapes_in(link: RedisLink, used: dict[str, str], live: Server, written: Iterable[str]) -> Iterator[Finding]:
    refused = [as_map(entry) for entry in link.ask("ACL", "LOG", 128)][::-1]
    keys = [entry["object"] for entry in refused if entry["reason"] == "key"]
    for name in dict.fromkeys([*keys, *(name for name in written if not is_attached(live, name))]):
        hint = "Add it to `only`, and to `ignore` too if it is volatile."
        message = "It tried to use a key outside the attachment's `only`."
        yield Finding("outside-write", address.join(live.top, place_of(name)), message, hint=hint)
    words = [entry["object"] for entry in refused if entry["reason"] == "command"]
    words += [word for word in _SWITCHED_OFF if f"cmdstat_{word}" in used]
    found = [
        _BY_COMMAND.get(word)
        or (f"It tried {word.replace('|', ' ').upper()}, which acts on the server and not on its keys.", _BY_HAND)
        for word in words
    ]
    # COPY and scripts can name a database in ways that no rule sees.
    found += [_OTHER_DATABASE] * bool(link.info("keyspace").keys() - {f"db{parsed(live.url).database}"})
    yield from (Finding("outside-write", live.top, message, hint=hint) for message, hint in dict.fromkeys(found))
