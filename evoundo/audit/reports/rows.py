"""One result in the words that text, Markdown and HTML share: what happened, when, why, and what can be done."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from evoundo.audit.record import AuditResult, Context
from evoundo.audit.reports.ranking import cause, losses, main_finding, section
from evoundo.model import address
from evoundo.model.text import listed, plural, shared_start, shorten
from evoundo.model.verdict import STRANDING

_NAMED = 3  # files in the title of a row
_VERBS = {"deleted": "deleted", "modified": "changed", "moved": "moved", "created": "created"}
_LOSS_VERBS = {"deleted": "deleted", "modified": "overwrote", "moved": "overwrote", "created": "overwrote"}
_UNBLOCK = (
    "Take the later edits back first, or merge by hand. In a guarded harness, undo with --cascade or --keep-later."
)
# Generated ids often start alike, with a provider's name or a clock, and end in random characters.
_GENERATED = re.compile(r"(?=[^\W_]*\d)[^\W_]{10}|([a-z][A-Z].*){3}|^(?=.*[a-z][A-Z]).*[A-Za-z]\d")
_END = re.compile(r"(?:[^\W_][\w-]{7}|[^\W_][_-]+[\w-]{7})(?:[.:#][\w.:#]*)?$")
_UUID_START = re.compile(r"\b([0-9a-f]{8}(?:-[0-9a-f]{4}(?=-7))?)(?:-[0-9a-f]{4}){2,3}-[0-9a-f]{12}\b")


def happened(result: AuditResult) -> str:
    """What a row leads with. A loss names only what was lost, whatever else the same call did."""
    verdict, name = result.verdict, section(result)
    changes = {effect.address: effect.change for effect in verdict.effects}
    if name in ("lost", "rebuildable"):
        return _deeds((_LOSS_VERBS.get(changes.get(one.address, "")), one.address) for one in losses(result))
    if name == "at-risk":
        return _deeds(("deleted", effect.address) for effect in verdict.effects if effect.change == "deleted")
    if verdict.message and (name in ("remote", "escaped", "unknown", "unapplied") or not changes):
        return shorten(verdict.message)
    if changes:  # what is deleted or created inside a file changes that file
        files = {address.split(place)[0]: "modified" if "#" in place else change for place, change in changes.items()}
        return _deeds((verb, path) for change, verb in _VERBS.items() for path in files if files[path] == change)
    finding = main_finding(result)
    return (finding.address or finding.message) if finding else "No tracked file changed"


def _deeds(deeds: Iterable[tuple[str | None, str]]) -> str:
    """A place without a verb is no file, but the command that threw work away."""
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for verb, place in deeds:
        files[verb or "discarded data with"][place or "a command"] = None
    text = "; ".join(f"{verb} {_places(list(names))}" for verb, names in files.items())
    return text[:1].upper() + text[1:]


def _places(paths: list[str]) -> str:
    """A folder that they all share is named once."""
    shared = paths[0][: shared_start(min(paths), max(paths))] if paths[1:] else ""
    folder = shared.partition("#")[0].rpartition("/")[0]
    return (
        f"{listed([path[len(folder) + 1 :] for path in paths], _NAMED)} in {folder}"
        if folder
        else listed(paths, _NAMED)
    )


def when_and_who(context: Context) -> list[str]:
    when = f"{context.time[:10]} {context.time[11:16]} UTC" if context.time else ""
    session = _UUID_START.sub(r"\1", context.session)
    return list(filter(None, [when, f"{context.actor} session {session}".lstrip() if session else context.actor]))


def whereabouts(result: AuditResult) -> list[str]:
    """When, in which session and folder. Without a session, the place in the log, unless the id or time says it."""
    context, origin = result.context, result.origin
    is_placed = context.session or result.verdict.id[:12] in origin.split() or (context.time or "?")[:19] in origin
    folder = [f"in {name}" for name in re.findall(r"[^/\\]+", context.folder)[-1:]]
    return when_and_who(context) + folder + ([] if is_placed else [f"{result.source.rpartition('/')[2]} {origin}"])


def extent(times: Iterable[str], sessions: int) -> str:
    """Of many results: "in 3 sessions, from 2026-01-03 to 2026-03-09"."""
    days = sorted({time[:10] for time in times if time})
    when = f"from {days[0]} to {days[-1]}" if days[1:] else f"on {days[0]}" if days else ""
    return ", ".join(filter(None, [f"in {plural(sessions, 'session')}" if sessions else "", when]))


def short_id(id: str) -> str:
    """The start of a hash, or the end of a long generated id. `report` and `salvage` take both."""
    if re.fullmatch("[0-9a-f]{40,64}", id):
        return id[:12]
    end = _END.search(id[-80:]) if len(id) > 16 and _GENERATED.search(id[-80:]) else None
    return end[0] if end else id


def explanation(result: AuditResult) -> dict[str, str]:
    """Why a result has its status: the address, the smallest counterexample, and what would fix it."""
    rows: dict[str, str | None] = {}
    about_data = [finding for finding in result.verdict.findings if finding.kind == STRANDING]
    stopping = [one.address for one in result.stranded if one.is_sure]
    finding = main_finding(result) or next((one for one in about_data if one.address in stopping), None)
    if finding:
        is_named = not finding.address or finding.kind == STRANDING
        rows = {"why": finding.message if is_named else f"{finding.address}: {finding.message}"}
        rows["when"] = finding.drift
        if (finding.expected, finding.actual) != (None, None):
            rows |= {"expected": _value(finding.expected), "actual": _value(finding.actual)}
        rows["fix"] = finding.hint
    elif result.conflicts:
        more = f" (+{len(result.conflicts) - 1} more)" if result.conflicts[1:] else ""
        rows = {"why": f"{result.conflicts[0]}{more}", "fix": _UNBLOCK}
    rows["fix"] = result.context.remedy or rows.get("fix")
    rows["data"] = " ".join(one.message for one in about_data if one is not finding)
    return {name: text for name, text in rows.items() if text}


def details(result: AuditResult) -> dict[str, str]:
    """The record's message and the explanation, less what the row's title or its group has said."""
    title, finding, rows = happened(result), main_finding(result), explanation(result)
    if finding and (finding.address == title or section(result) in ("lost", "at-risk", "rebuildable", "remote")):
        rows["why"] = finding.message
    elif result.conflicts and (path := result.conflicts[0].address.partition("#")[0]) == title.partition(" ")[2]:
        rows["why"] = rows["why"].replace(path, path.rpartition("/")[2], 1)
    if len(lost := losses(result)) > _NAMED:
        rows["lost"] = ", ".join(one.address for one in lost)
    return {name: text for name, text in {"message": result.verdict.message, **rows}.items() if text not in ("", title)}


def unrepeated(results: Iterable[AuditResult]) -> Iterator[tuple[AuditResult, dict[str, str]]]:
    """Each with its details. Under a common cause, a reason or a fix that the row above has given is left out."""
    above: set[tuple[str, str]] = set()
    for result in results:
        rows = details(result)
        yield result, dict(row for row in rows.items() if row not in above)
        above = {row for row in rows.items() if row[0] in ("why", "fix") and cause(result)}


def narrow(title: str) -> str:
    """For a screen: a long path gives up its middle, since its name says most."""
    return " ".join(
        f"{word[:14]}…{word[-41:]}" if len(word) > 56 and "/" in word else word for word in title.split(" ")
    )


def _value(text: str | None) -> str:
    return "(nothing)" if text is None else text or "(empty)"
