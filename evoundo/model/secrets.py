"""Keeps secrets out of all output. They are stored exactly; only what is shown is masked."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from evoundo.model import address
from evoundo.model.change import Change
from evoundo.model.ignored_places import IgnoredPlaces, keys_of
from evoundo.model.policy import POLICY_FILE
from evoundo.model.scope import Scope
from evoundo.model.state import File, State
from evoundo.model.suffixes import holds_settings, named

MASK = "[masked]"
_T = TypeVar("_T")
MAX_FILE = 1 << 20  # a larger file is not searched for secrets
_SHORTEST = 6  # a shorter value would mask ordinary words wherever it occurs

_SECRET_FILE = re.compile(
    r"(^|/)(\.env(\.(?!example|sample|template)[^/]*)?|[^/]*\.(env|pem|key)|\.netrc|\.npmrc|\.pypirc|auth\.json"
    r"|id_(rsa|ecdsa|ed25519)|\.?(credentials|secrets?)(\.(json|ya?ml|toml|ini|txt)|/.*)?)$"
)
_NAME = (
    r"(?:(?:api|access|secret|private|auth|signing|license)[_-]?keys?|[_-]key|token|secret|passw(?:or)?d|passphrase"
    r"|[_-](?:pass|pwd)|credentials?|authorization|cookie)"
)
_SECRET_NAME = re.compile(rf"(?i){_NAME}(?:/\d+)?$")
_VALUE = r"""(?:"((?:[^"\\\n]|\\.){1,8000})"|'([^'\n]{1,8000})'|((?:(?:Bearer|Basic) )?[^\s"',;&{}()\[\]]+))"""
_ASSIGNED = rf"""{_NAME}["']?[ \t]*[:=][ \t]*"""
_NAMED_VALUE = re.compile(
    rf"""(?i)(?:{_ASSIGNED}|[?&]key=|--[\w-]{{0,30}}?{_NAME}(?:[ \t]+|["'],\s*)"""
    rf"""|{_NAME}["']?,?\s{{1,80}}["']?value["']?[ \t]*[:=][ \t]*){_VALUE}"""
)
# A list in brackets, or the lines below the key that are not keys themselves.
_NAMED_BLOCK = re.compile(
    rf"(?im){_ASSIGNED}(\[[^\]]{{1,8000}}\]|(?:[|>][+-]?)?(?:\r?\n(?:[ \t]*- |[ \t]+)[^\s:]+(?=\r?$))+)"
)
_SETTING = re.compile(rf"(?im)^([ \t-]{{0,80}}[\w.-]{{0,60}}?{_NAME}[ \t]*[:=][ \t]*)([^\s\"'\[{{#][^\r\n]*)")
_ANY_VALUE = re.compile(rf"[:=][ \t]*{_VALUE}")
_SHAPES = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*PRIVATE KEY-----)?"
    r"|\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza|npm_|pypi-)(?=[\w-]*[\dA-Z])[\w-]{16,}"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\beyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]*|(?<=Bearer )[\w.~+/=-]{16,}"
    r"|(?<!\d)\d{8,10}:AA[\w-]{30,}|(?<=hooks\.slack\.com/services/)[\w/]+|(?<=/api/webhooks/)\d+/[\w-]+"
)
_KEY_BODY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----)){0,20000})")
_URL_PASSWORD = re.compile(r"(://[^\s/:@]{0,200}:)[^\s/@]{1,500}(?=@)")
_URL = re.compile(r"""\b[a-zA-Z][\w+.-]{0,30}://[^\s"']+""")
_URL_LIST = re.compile(r"""\burls["']?\s*=\s*(\[(?:"[^"\n]*"|'[^'\n]*'|[^\]])*+|.*)""")
_HARMLESS = re.compile(r"(?i)\$.*|<.*>|\*+|true|false|null|none|[|>][+-]?|os\.environ.*|os\.getenv.*")
# The lines of a `.env` that a reviewer has to read: a switch, and a server's address with no room for a token in it.
_HOST_PART = r"(?:[a-z]{1,15}\d{0,2}|\d{1,3})"
_PLAIN_URL = rf"https?://{_HOST_PART}(?:[.-]{_HOST_PART}){{0,6}}(?::\d{{1,5}})?(?:/(?:api|openai|anthropic|v\d))*/?"
_PLAIN_LINE = re.compile(
    r"(?:export )?(?!\w*(?i:key|token|secret|pass|pwd|credential|auth|cookie|private|hook))"
    rf"""(?:\w+ ?= ?(["']?)(?i:true|false)\1|\w*(?i:base_url|api_base|api_url|_proxy) ?= ?(["']?){_PLAIN_URL}\2)\s*"""
)
_VALUE_FIELDS = frozenset({"expected", "actual", "before", "after", "now", "value"})


class Secrets:
    """Masks by place (a secret file, a key named like a secret), by shape, and by value once a value is known."""

    def __init__(self, scope: Scope | None = None) -> None:
        self._scope = scope or Scope()
        self._values: set[str] = set()

    def learn(self, state: State, paths: Iterable[str] = ()) -> Secrets:
        """Reads the secrets in the state's secret files and in `paths`, so that they are masked wherever they show."""
        likely = (path for path in state if self.holds_secrets(path) or (path.count("/") == 0 and holds_settings(path)))
        return self._read(state, {*paths, *likely})

    def learn_from(self, change: Change) -> Secrets:
        """Reads the secrets on both sides of each file that changed."""
        return self._read(change.before, change.paths)._read(change.after, change.paths)

    def _read(self, state: State, paths: Iterable[str]) -> Secrets:
        for path in paths:
            inode = state.get(path)
            if isinstance(inode, File) and inode.content.size <= MAX_FILE and not address.bundle_of(path, state):
                self.learn_file(path, inode.content.read(), state)
        return self

    def learn_file(self, path: str, data: bytes, state: State) -> None:
        """Any value in a secret file may be a secret, but for a path of `state`: addresses must stay readable."""
        text = data.decode(json.detect_encoding(data), "replace")
        whole = self.holds_secrets(path)
        if whole:
            text = "\n".join(line for line in text.split("\n") if not _is_plain(path, line))
        self._values.update(_named_values(text, whole=whole))
        for body in _KEY_BODY.findall(text):  # a conflict may be at its middle, where no line says what it is
            self._values.update(re.findall(r"(?m)^[ \t>]*([A-Za-z0-9+/]{16,}=*)\r?$", body))
        if path == POLICY_FILE:
            self.learn_urls(_URL_LIST.findall(text))
        if whole:
            self._values.update(v for v in _all_values(text) if v.removeprefix("./").rstrip("/") not in state)

    def learn_variables(self, environment: Mapping[str, str]) -> Secrets:
        self._values.update(v for name, v in environment.items() if _SECRET_NAME.search(name) and _looks_secret(v))
        return self

    def learn_urls(self, urls: Iterable[str]) -> Secrets:
        """Those under `[notify]`, with the variables that they name. Whoever has one can send to it, or read along."""
        for url in urls:
            named = (os.environ.get(name, "") for name in re.findall(r"\$\{?(\w+)", url) if name != "HOME")
            self._values.update(_URL.findall(url), (value for value in named if len(value) >= _SHORTEST))
        return self

    def is_secret(self, place: str) -> bool:
        path, inner = address.split(place)
        return self.holds_secrets(path) or bool(_SECRET_NAME.search(inner))

    def holds_secrets(self, path: str) -> bool:
        return bool(_SECRET_FILE.search(named(path))) or self._scope.secret(path)

    def mask(self, text: str) -> str:
        for value in sorted((value for value in self._values if value in text), key=len, reverse=True):
            text = text.replace(value, MASK)
        text = _URL_PASSWORD.sub(rf"\1{MASK}", _SHAPES.sub(MASK, text))
        return _NAMED_VALUE.sub(_hide_value, text)

    def mask_at(self, place: str, text: str) -> str:
        """Masks a value, or lines of a file, knowing the address that it stands at."""
        path, inner = address.split(place)
        if _SECRET_NAME.search(inner) and not _HARMLESS.fullmatch(text.strip("\"'")):
            return MASK
        if not self.holds_secrets(path):
            # Here "password: open sesame" is no prose.
            return self.mask(_SETTING.sub(_hide_setting, text) if holds_settings(path) else text)
        if inner:
            return self.mask(text) if _is_plain(path, f"{inner.removeprefix('/')}={text}") else MASK
        return self.mask("\n".join(line if _is_plain(path, line) else _mask_line(line) for line in text.split("\n")))

    def private_rest(self, path: str) -> IgnoredPlaces | None:
        """The places of a partly attached settings file that are not to be shown at all."""
        return self._scope.ignored_in(path) if self._scope.is_partly_attached(path) and holds_settings(path) else None

    def masked(self, record: _T) -> _T:
        """A copy of a record, or of JSON data, with all of its text masked."""
        return self._masked(record, "")  # type: ignore[no-any-return]

    def _masked(self, value: Any, place: str) -> Any:
        if isinstance(value, str):
            path, inner = address.split(place)
            if (rest := self.private_rest(path)) and rest.covers_the_rest_of(keys_of(inner) if inner else ()):
                return MASK
            return self.mask_at(place, value) if place else self.mask(value)
        if isinstance(value, list | tuple):
            return type(value)(self._masked(item, place) for item in value)
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return type(value)(**self._masked({f.name: getattr(value, f.name) for f in dataclasses.fields(value)}, ""))
        if not isinstance(value, Mapping):
            return value
        own = str(value.get("address") or "")
        return {
            key: item
            if key in _VOCABULARY and not place
            else self._masked(item, f"{place}/{key}" if place else own if key in _VALUE_FIELDS else "")
            for key, item in value.items()
        }


# Fields that programs compare with fixed words, or that name an entry. A value in `.env` may be the same word.
_VOCABULARY = frozenset(
    {"id", "kind", "decision", "recoverability", "change", "supplied_undo", "later", "outcome", "op", "by", "undoes"}
    | {"resolves", "law", "replay", "evidence", "time"}
)


def _value_of(match: re.Match[str]) -> str:
    return match[1] or match[2] or match[3]


def _looks_secret(value: str) -> bool:
    """Not a plain word, a file name or a small number, which are settings that a message must be able to name."""
    plain = re.fullmatch(r"[a-z]{1,15}|[A-Z][a-z]{1,14}|[a-z_./-]+\.[a-z]{1,5}|[\d.]{1,7}", value)
    return len(value) >= _SHORTEST and not plain and not _HARMLESS.fullmatch(value)


def _named_values(text: str, *, whole: bool) -> Iterator[str]:
    for match in _NAMED_VALUE.finditer(text):
        value = _value_of(match)
        if _looks_secret(value) or (whole and len(value) >= _SHORTEST and not _HARMLESS.fullmatch(value)):
            yield value
    for block in _NAMED_BLOCK.findall(text):
        yield from filter(_looks_secret, re.findall(r"""[^\s"',\[\]]+""", block))


def _all_values(text: str) -> Iterator[str]:
    yield from filter(_looks_secret, map(_value_of, _ANY_VALUE.finditer(text)))
    yield from (line for line in map(str.strip, text.splitlines()) if re.fullmatch(r"[\w+/.-]{12,}=*", line))


def _hide_setting(match: re.Match[str]) -> str:
    return match[0] if _HARMLESS.fullmatch(match[2].strip()) else match[1] + MASK


def _hide_value(match: re.Match[str]) -> str:
    value = _value_of(match)
    # In prose, "token: the" is no assignment.
    if _HARMLESS.fullmatch(value) or not (_looks_secret(value) or match[3] is None or "=" in match[0]):
        return match[0]
    head, _, tail = match[0].rpartition(value)
    return head + MASK + tail


def _is_plain(path: str, line: str) -> bool:
    return path.rpartition("/")[2] == ".env" and bool(_PLAIN_LINE.fullmatch(line.removeprefix("\ufeff")))


def _mask_line(line: str) -> str:
    """In a secret file only the names of the keys are shown."""
    if not re.search(r"\w", line):
        return line
    key = re.match(r"""[\s{]*(?:export )?["']?[A-Za-z_][\w.-]{0,60}["']?\s*[:=](?!=*\s*$)\s*""", line)
    return (key[0] if key else "") + MASK
