"""Finds the attachments of a policy on this machine. It imports nothing slow, since a hook calls it for every tool."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from evoundo.model import address
from evoundo.model.attachments import Attached, Attachments
from evoundo.model.errors import InputError
from evoundo.model.policy import POLICY_FILE, Attachment, Policy
from evoundo.model.scope import STORE
from evoundo.resources.table import server_named_by

_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::-([^}]*))?\}")


def with_attachments(policy: Policy, root: str) -> Policy:
    """The policy with `harness.location.attachments`, and with the rest of each attached file ignored."""
    settings = policy.harness
    if not settings.attachments:
        return policy
    root = os.path.realpath(root)
    found = _found(tuple(one for one in settings.attachments if _applies(one, root)), root)
    ignore = (*(pattern for one in found for pattern in _other_keys(one)), *settings.ignore)
    rules = (*settings.protect, *settings.review)
    inside = {rule: f"/{path}" for rule in rules if (path := found.state_path(expanded(rule.partition("#")[0])))}
    location = replace(settings.location, attachments=found, inside={**settings.location.inside, **inside})
    return replace(policy, harness=replace(settings, ignore=ignore, location=location))


def _applies(attachment: Attachment, root: str) -> bool:
    here, other = (path and expanded(path) for path in (attachment.if_harness, attachment.unless_guarded))
    if attachment.if_harness and not (here and os.path.realpath(os.path.join(root, here)) == root):
        return False
    return not (other and os.path.isdir(os.path.join(root, other, STORE)))


def _found(attachments: tuple[Attachment, ...], root: str) -> Attachments:
    """Only an overlap that the policy spells out is an error: a link that someone makes must not stop the guard."""
    taken = {"the harness": Attached("", root, root)}
    left_out = []
    for attachment in sorted((one for one in attachments if one.path), key=lambda attachment: attachment.optional):
        one = _attached(attachment, root)
        other = next((name for name, other in taken.items() if _overlap(one.real, other.real)), None)
        if other is None:
            taken[one.top] = one
        elif _overlap(one.path, taken[other].path) and not attachment.optional:
            raise InputError(
                f"{POLICY_FILE}: the attachment {one.top} ({one.path}) overlaps {other} ({taken[other].path}).",
                "Each file can be tracked once. Attach a folder or a file that lies apart from it.",
            )
        else:
            left_out.append(f"{one.top} is not attached, since {one.path} overlaps {other}.")
    servers: list[Attached] = []
    for one in (_server(attachment) for attachment in attachments if attachment.url):
        if twin := next((s for s in servers if s.variable == one.variable or (one.real and s.real == one.real)), None):
            raise InputError(
                f"{POLICY_FILE}: the attachments {twin.top} and {one.top} name the same database.",
                "Attach it once, and list its parts under `only`.",
            )
        servers.append(one)
    return Attachments((*tuple(taken.values())[1:], *servers), tuple(left_out))


def _server(attachment: Attachment) -> Attached:
    one = Attached(attachment.name, "", "", only=attachment.only, variable=attachment.url.strip("${}"))
    found = server_named_by(one.server.url)
    return replace(one, kind=found[0].kind, real=found[1]) if found else one


def _attached(attachment: Attachment, root: str) -> Attached:
    written = expanded(attachment.path)
    path = written and os.path.abspath(os.path.join(root, written))
    real = path and os.path.realpath(path)
    # Of what is not there yet, only the name tells.
    has_suffix = bool(os.path.splitext(attachment.path)[1])
    is_file = not os.path.isdir(real) if os.path.exists(real) else has_suffix
    key = address.pointer(root).removeprefix("/")
    only = tuple(part.replace("{harness}", key) for part in attachment.only)
    return Attached(attachment.name, path, real, is_file, only)


def expanded(path: str) -> str:
    """With `~`, `$NAME` and `${NAME:-default}` filled in. Empty if one has no value."""
    values = {found[0]: os.environ.get(found[1] or found[2]) or found[3] for found in _VARIABLE.finditer(path)}
    if None in values.values():
        return ""
    path = os.path.expanduser(_VARIABLE.sub(lambda found: values[found[0]], path))
    return "" if path.startswith("~") else path


def _overlap(one: str, other: str) -> bool:
    return bool(one and other) and os.path.commonpath([one, other]) in (one, other)


def _other_keys(one: Attached) -> Iterator[str]:
    if one.is_file and one.only:
        yield f"/{one.top}#/*"
        for place in one.only:
            yield f"{'' if place.startswith('!') else '!'}/{one.top}#{place.lstrip('!#')}"
