"""One proposed change, and its JSON form."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

from evoundo.model.address import checked_path
from evoundo.model.errors import InputError, unknown_name
from evoundo.model.plan import Plan, parse_plan
from evoundo.model.state import parents
from evoundo.model.text import decode, lossless_decoder

_TEXT = ("run", "patch", "message", "undo", "capture", "session")
FIELDS = (*_TEXT, "after", "touches", "plan")
MAX_FILE = 128 << 20
MAX_COMMAND = 120_000  # Linux passes at most 128 KiB in one argument


@dataclass(frozen=True, slots=True)
class Proposal:
    """At most one of `run`, `patch` and `after` is set. With none, the change was observed, not proposed."""

    run: str | None = None
    patch: str | None = None
    after: Mapping[str, bytes | None] | None = None
    message: str = ""
    touches: tuple[str, ...] | None = None
    undo: str | None = None
    capture: str | None = None
    plan: Plan | None = None
    session: str | None = None
    actor: str | None = None  # set by the way in, such as a hook; a proposal's JSON cannot claim one

    @classmethod
    def from_json(cls, data: object) -> Proposal:
        """Checks everything: what comes back is safe to judge. A field that is null counts as absent."""
        if not isinstance(data, Mapping):
            raise InputError("A proposal must be a JSON object.", 'For example: {"run": "./improve.sh"}')
        for name in data:
            if name not in FIELDS:
                raise unknown_name("field of a proposal", str(name), FIELDS)
        given = {name: value for name, value in data.items() if value is not None}
        if len(forms := [name for name in ("run", "patch", "after") if name in given]) != 1:
            raise InputError(
                f"The proposal has {' and '.join(forms) or 'no change in it'}.", "Give one of run, patch and after."
            )
        for name in given.keys() & _TEXT:
            _check_text(name, given[name])
        if "undo" in given and "plan" in given:
            raise InputError("The proposal has both undo and plan.", "Supply one way back, or none.")
        for name, parse in (("after", parse_files), ("plan", parse_plan), ("touches", _parse_touches)):
            if name in given:
                given[name] = parse(given[name])
        return cls(**given)

    def to_json(self) -> dict[str, Any]:
        data = {name: getattr(self, name) for name in FIELDS if getattr(self, name) is not None}
        if self.after is not None:
            data["after"] = files_to_json(self.after)
        if self.touches is not None:
            data["touches"] = list(self.touches)
        if self.plan is not None:
            data["plan"] = [step.to_json() for step in self.plan]
        return data


def read_proposal(stream: BinaryIO) -> dict[str, Any]:
    """The JSON object in a proposal file, however it was saved."""
    hint = 'A proposal looks like this: {"run": "./improve.sh", "message": "..."}'
    try:
        data = json.loads(decode(_read(stream), "The proposal"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The proposal is not valid JSON: {error}.", hint) from None
    if not isinstance(data, dict):
        raise InputError("A proposal must be a JSON object.", hint)
    return data


def read_patch(stream: BinaryIO) -> str:
    """A diff holds its files' own bytes, in any encoding, so they are kept as they are unless all of it is UTF-16."""
    data = _read(stream)
    try:
        return lossless_decoder(data).decode(data, final=True)
    except UnicodeDecodeError as error:
        raise InputError(f"The patch is not valid {error.encoding}.", "Save it as UTF-8.") from None


def _read(stream: BinaryIO) -> bytes:
    if len(data := stream.read(MAX_FILE + 1)) > MAX_FILE:
        raise InputError(f"A proposal or a patch may have at most {MAX_FILE >> 20} MB.", "Propose a command instead.")
    return data


def parse_files(data: object) -> dict[str, bytes | None]:
    """A JSON map from path to text, `{"base64": ...}` or null. From Python, bytes will do as well."""
    if not isinstance(data, Mapping) or not all(isinstance(path, str) for path in data):
        raise InputError("Files must be an object that maps each path to its text.", 'For example: {"a.md": "text"}')
    files = {checked_path(path): _content(path, content) for path, content in data.items()}
    if len(files) < len(data):
        raise InputError("Two paths name the same file.", "Give each file once.")
    for path, content in files.items():
        for folder in parents(path) if content is not None else ():
            if files.get(folder) is not None:
                raise InputError(f"{folder!r} is given both as a file and as the folder of {path!r}.", "Drop one.")
    return files


def files_to_json(files: Mapping[str, bytes | None]) -> dict[str, Any]:
    return {path: None if data is None else _content_to_json(data) for path, data in files.items()}


def _content_to_json(data: bytes) -> str | dict[str, str]:
    try:
        if b"\0" not in data:
            return data.decode()
    except UnicodeDecodeError:
        pass
    return {"base64": base64.b64encode(data).decode()}


def _content(path: str, content: object) -> bytes | None:
    try:
        match content:
            case None | bytes():
                return content
            case str():
                return content.encode()
            case {"base64": str(text), **rest} if not rest:
                return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        pass
    raise InputError(f"The content of {path!r} cannot be read.", 'Give text, {"base64": "..."}, or null to delete.')


def _check_text(name: str, value: object) -> None:
    if not isinstance(value, str):
        raise InputError(f"The proposal's {name} must be text, not {type(value).__name__}.", "Put it in one string.")
    try:
        size = len(value.encode(errors="surrogateescape"))
    except UnicodeEncodeError:
        raise InputError(f"The proposal's {name} holds half of a surrogate pair.", "Give whole characters.") from None
    if name in ("run", "undo", "capture") and ("\0" in value or size > MAX_COMMAND):
        raise InputError(
            f"The proposal's {name} holds a NUL or is longer than {MAX_COMMAND} bytes.",
            "Put a long script in a file, or give the new contents with `after`.",
        )


def _parse_touches(data: object) -> tuple[str, ...]:
    if not isinstance(data, list | tuple) or not all(isinstance(pattern, str) and pattern for pattern in data):
        raise InputError("touches must be a list of addresses or globs.", 'For example: ["config.yaml#/retries"]')
    return tuple(data)
