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
from evoundo.model.suffixes import CODE, holds_settings, named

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
_SCHEME = r"(?:(?:Bearer|Basic|Token|Bot|ApiKey) )?"
_VALUE = rf"""(?:"((?:[^"\\\n]|\\.){{1,8000}})"|'([^'\n]{{1,8000}})'|(?:\\+")?({_SCHEME}[^\s"',;&{{}}()\[\]]+))"""
_ASSIGNED = rf"""{_NAME}\\*["']?[ \t]*[:=][ \t]*"""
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
    r"|\b(?:GOCSPX-|ya29\.|gsk_|xai-|nvapi-|tvly-|ntn_)(?=[\w-]*\d)[\w-]{24,}|\b[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}"
)
_KEY_BODY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----((?:[^-]|-(?!----)){0,20000})")
_WORD = r"""["']?)((?<=")[^"\n]{1,200}|(?<=')[^'\n]{1,200}|[^\s"']{1,500})"""
_SAME_COMMAND = r"(?:[^\n|;&]|(?<=[\\`])\n){0,500}?"
_ASKS = r"(?<![\w/])(?:sudo(?: -\w+)* -\w*S|(?:ch)?passwd|login|unlock|--pass[\w-]+)\b"  # for one on its input
# Passwords that only their place gives away. Each pattern has two groups: what leads up to one, and the password.
_PASSWORDS = [
    re.compile(pattern)
    for pattern in (
        r"(://[^\s/:@]{0,200}:)([^\s/@]{1,500})(?=@)",
        rf"""(\bcurl(?:\.exe)? {_SAME_COMMAND}(?:-u|--user) ["'][^\s:]{{1,200}}:)([^"'\n]{{1,500}})""",
        rf"""(\bcurl(?:\.exe)? {_SAME_COMMAND}(?:-u|--user) [^\s:"']{{1,200}}:)([^\s"']{{1,500}})""",
        r"""((?:b64encode|GetBytes|btoa)\(b?\\?["'][\w.@+-]{1,200}:)([^"'\\\n]{1,500})""",
        r"""(\becho (?:-n )?["']?[\w.@+-]{1,200}:)([^"'\n|]{1,500}?)(?=["']? ?\| ?base64)""",
        r"""((?:\bauth ?= ?|BasicAuth|\.login)\([^\s,()]{1,200}, ?\\?["'])([^"'\\\n]{1,500})""",
        r"""((?i:passphrase|password)[^\n]{0,60}\s{1,40}[\w.]{0,30}\bsend(?:line)?[( ]b?["'])([^"'\\\n]{1,500})""",
        r"""(\b(?:IDENTIFIED BY|(?:WITH|ENCRYPTED|LOGIN) PASSWORD) ')([^'\n]{1,500})""",
        rf"""(\b(?:sshpass -p ?|(?:mysql\w*|mariadb) (?:{_SAME_COMMAND} )?-p|login (?:{_SAME_COMMAND} )?-p ){_WORD}""",
        rf"""(\b(?:redis|valkey)-cli (?:{_SAME_COMMAND} )?(?:-a|--pass) {_WORD}""",
        rf"""(\b(?:echo|printf) (?:-[ne] |["']%s(?:\\n|\n)?["'] )?{_WORD}(?=["']? ?\|[^\n|;&]{{0,80}}?{_ASKS})""",
        r"""(\becho ["']?)((?=\S*\d)[^\s"'|]{8,500})(?=["']? ?\|[\w -]{1,80}? (?:setup|configure|auth|secrets?)\b)""",
        rf"""({_ASKS}[^\n|;]{{0,200}}?<<< ?{_WORD}""",
    )
]
_NO_WORD = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?![A-Z\d]+_[A-Z\d_]+$)")  # nor a number, nor the name of a variable
_MAY_NAME_ONE = re.compile(r"passw|secret|token|(?:api|access).?key")
_URL = re.compile(r"""\b[a-zA-Z][\w+.-]{0,30}://[^\s"']+""")
_URL_LIST = re.compile(r"""\burls["']?\s*=\s*(\[(?:"[^"\n]*"|'[^'\n]*'|[^\]])*+|.*)""")
_HARMLESS = re.compile(
    rf"(?i){_SCHEME}(?:\$.*|<.*>)|\*+|true|false|null|none|[|>][+-]?|os\.(?:environ|getenv).*"
    r"|(?:self|this|args|process\.env)\.[a-z_.]+"
)
_PATH = re.compile(
    r"(?:~|\.\.?|[A-Z]:|/[\w.-]+)(?:[/\\]+[\w.-]+)+/?|[\w./-]+\.(?:md|txt|json|ya?ml|toml|pem|db|py|[jt]s|sh)"
)
# What no person would choose as a name: digits or capitals that come again and again among the letters.
_RANDOM = re.compile(r"\d[A-Za-z]+\d+[A-Za-z]|[A-Za-z]\d+[A-Za-z]+\d|(?:[a-z][A-Z]+[a-z]?){3}|[A-Za-z\d]{24}")
_VARIABLE = re.compile(rf"\b[A-Z][A-Z\d_]*={_VALUE}")
_CUT = re.compile(r"(?<!\S)\S+(?= ?…)")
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
        self._of_servers = {word for one in self._scope.attachments.servers for word in one.server.passwords}
        self._values = set(filter(_looks_secret, self._of_servers))
        self._names = ""  # one a line

    def learn(self, state: State, paths: Iterable[str] = ()) -> Secrets:
        """Reads the secrets in the state's secret files and in `paths`, so that they are masked wherever they show."""
        likely = (path for path in state if self.holds_secrets(path) or (path.count("/") == 0 and holds_settings(path)))
        return self._read(state, {*paths, *likely})

    def learn_from(self, change: Change) -> Secrets:
        """Reads the secrets on both sides of each file that changed."""
        return self._read(change.before, change.paths)._read(change.after, change.paths)

    def learn_names(self, names: Iterable[str]) -> None:
        """Plain words in these addresses are masked only where they stand as a secret.

        Not for a live agent's paths: it could have a password sent out, by naming a file after it.
        """
        self._names += "".join(f"{name}\n" for name in names)

    def learn_command(self, text: str, *, near_secrets: bool) -> None:
        """Or a patch. If it names a secret file, any variable with a random value may be on its way there."""
        self._values.update(_named_values(text, whole=False, is_code=True), _SHAPES.findall(text), _passwords(text))
        if near_secrets:
            values = map(_value_of, _VARIABLE.finditer(text))
            self._values.update(value for value in values if _looks_secret(value) and _RANDOM.search(value))

    def learn_values(self, values: Iterable[str]) -> None:
        """Those of `secrets_in`. One that is a part of a name was no secret after all, unless it is random."""
        self._values.update(value for value in values if value not in self._names or _RANDOM.search(value))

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
        self._values.update(_named_values(text, whole=whole, is_code=path.endswith(CODE)))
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
            text = text if self._is_a_name(value) else text.replace(value, MASK)
        text = _SHAPES.sub(lambda match: match[0] if self._is_a_name(match[0]) else MASK, text)
        for pattern in _PASSWORDS:
            text = pattern.sub(lambda match: match[0] if _HARMLESS.fullmatch(match[2]) else match[1] + MASK, text)
        return _NAMED_VALUE.sub(_hide_value, _CUT.sub(self._hide_start, text) if "…" in text else text)

    def without_server_passwords(self, text: str) -> str:
        """For a command that is to be stored. One that is a plain word is masked only where it stands as a password."""
        for word in sorted(self._of_servers, key=len, reverse=True):
            start = (
                "" if _looks_secret(word) else r"""(?::(?=\S+@)|(?:(?i:password|auth)\s*[= ]|-a |--pass )\s*["']?)"""
            )
            text = re.sub(rf"({start}){re.escape(word)}", rf"\g<1>{MASK}", text)
        return text

    def _is_a_name(self, value: str) -> bool:
        """Words, and perhaps a year or a number that stands apart from them."""
        return (
            value in self._names and not re.search(r"[^\W_]\d{5}|[A-Za-z]\d|^\d", value) and not _RANDOM.search(value)
        )

    def _hide_start(self, cut: re.Match[str]) -> str:
        """A title may be cut in the middle of a secret."""
        word = cut[0]
        starts = ((word.find(value[:4]), value) for value in self._values if not self._is_a_name(value))
        at = min((at for at, value in starts if at >= 0 and value.startswith(word[at:])), default=-1)
        return word if at < 0 else word[:at] + MASK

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


def secrets_in(commands: Iterable[str], texts: Iterable[str]) -> frozenset[str]:
    """What one place in a session marks as a secret, since another may hold it bare."""
    commands = list(commands)
    lines = {line for text in (*commands, *texts) for line in text.split("\n") if _MAY_NAME_ONE.search(line.lower())}
    found = {value for command in commands for value in _passwords(command)}
    for line in lines:
        for name in _MAY_NAME_ONE.finditer(line.lower()):
            if match := _NAMED_VALUE.match(line, name.start()):
                found.add(_value_of(match))
    return frozenset(value for value in found if _looks_secret(value) and _NO_WORD.match(value))


def _passwords(text: str) -> Iterator[str]:
    return filter(_looks_secret, (match[2] for pattern in _PASSWORDS for match in pattern.finditer(text)))


def _value_of(match: re.Match[str]) -> str:
    return match[1] or match[2] or match[3].rstrip("\\") or match[3]


def _looks_secret(value: str) -> bool:
    """Not a plain word, a file name or a small number, which are settings that a message must be able to name."""
    plain = re.fullmatch(r"[a-z]{1,15}|[A-Z][a-z]{1,14}|[a-z_./-]+\.[a-z]{1,5}|[\d.]{1,7}", value)
    return len(value) >= _SHORTEST and not plain and not _is_harmless(value)


def _is_harmless(value: str) -> bool:
    """It says where a secret is, or that there is none."""
    return bool(_HARMLESS.fullmatch(value) or (_PATH.fullmatch(value) and not _RANDOM.search(value)))


def _named_values(text: str, *, whole: bool, is_code: bool = False) -> Iterator[str]:
    for match in _NAMED_VALUE.finditer(text):
        value = _value_of(match)
        if is_code and match[3] and re.fullmatch(r"[A-Za-z_.]+", value):  # a variable
            continue
        if _looks_secret(value) or (whole and len(value) >= _SHORTEST and not _is_harmless(value)):
            yield value
    for block in _NAMED_BLOCK.findall(text):
        yield from filter(_looks_secret, re.findall(r"""[^\s"',\[\]]+""", block))


def _all_values(text: str) -> Iterator[str]:
    yield from filter(_looks_secret, map(_value_of, _ANY_VALUE.finditer(text)))
    lines = map(str.strip, text.splitlines())
    yield from (line for line in lines if re.fullmatch(r"[\w+/.-]{12,}=*", line) and not _is_harmless(line))


def _hide_setting(match: re.Match[str]) -> str:
    return match[0] if _HARMLESS.fullmatch(match[2].strip()) else match[1] + MASK


def _hide_value(match: re.Match[str]) -> str:
    value = _value_of(match)
    # In prose, "token: the" is no assignment.
    if _is_harmless(value) or not (_looks_secret(value) or match[3] is None or "=" in match[0]):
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
