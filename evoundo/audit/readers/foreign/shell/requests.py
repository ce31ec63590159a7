"""`curl` and `wget`: whether a request writes, and where its answer is saved."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from evoundo.audit.readers.foreign.calls import Act, UnknownCause
from evoundo.audit.readers.foreign.shell.arguments import Arguments

_CURL_SENDS = "d data data-raw data-binary data-ascii data-urlencode json F form form-string T upload-file"
_CURL_SAVES = "c cookie-jar D dump-header trace trace-ascii stderr etag-save"
_CURL_VALUED = (
    f"{_CURL_SENDS} {_CURL_SAVES} X request o output output-dir H header u user A user-agent b cookie e referer m "
    "max-time connect-timeout w write-out x proxy noproxy K config retry retry-delay url r range C Q resolve cacert "
    "unix-socket"
)
_WGET_SENDS = "post-data post-file body-data body-file"
_LOCAL = re.compile(r"((.+\.)?localhost|127\.[\d.]+|0\.0\.0\.0|\[::1?\]|host\.docker\.internal)?(:[^.]*)?|\$[^.]*")
_ASKS = re.compile(
    r"(?i)(/|:|_)(search\w*|query|graphql|(chat/)?completions|responses|embeddings?|rerank|(stream)?generate(content)?|"
    r"predict|count_tokens|tokenize|translate|transcriptions|scrape|extract|lookup|validate|list|"
    r"(get)?token|login|signin|auth(enticate)?)/?$|"
    r"/(v1/messages|api/(chat|show|embed))$|/o?auth2?/.{0,80}token"
)
_SEARCH_FIELD = re.compile(r'(?:^|&)q=|"q":|\bgrant_type\b')
# Some services act on a GET, as Telegram's does.
_ACTS_ON_GET = re.compile(r"(?i)/((send|set|delete|edit)(?-i:[A-Z])\w+|send|delete|update|trigger|restart|shutdown)/?$")


def request_acts(method: str, url: str, body: str = "") -> list[Act]:
    """The target is the host alone: a password, a path and a query are where tokens go."""
    host, path = _parts(url)
    if (method := method.upper()) in ("GET", "HEAD", "OPTIONS", "PROPFIND"):
        return [Act("run", host, note=UnknownCause.REQUEST)] if _ACTS_ON_GET.search(path) else []
    is_call = re.search(r'"jsonrpc"|^\$', body + method) or method.startswith("$")
    asks = (
        method == "POST" and (_ASKS.search(path) or _SEARCH_FIELD.search(body)) and not re.search(r"\bmutation\b", body)
    )
    if asks or is_call or _LOCAL.fullmatch(host):
        return [Act("run", host or "a request", note=UnknownCause.REQUEST)]
    return [Act("remote", host, note=f"It sent a {method} request, which no undo here can take back.")]


def curl_acts(words: list[str]) -> Iterator[Act]:
    given = Arguments(words[1:], _CURL_VALUED)
    urls = _urls([*given.values("url"), *given.operands])
    method = "PUT" if given.has("T upload-file") else "POST" if given.has(_CURL_SENDS) else "GET"
    method = given.value("X request") or ("GET" if given.has("G get") else method)
    for url in urls:
        url = f"localhost{_parts(url)[1]}" if given.has("unix-socket") else url
        yield from request_acts(method, url, " ".join(given.values(_CURL_SENDS)))
    if given.has("K config Q quote J remote-header-name : next"):
        yield Act("run", "curl", note=UnknownCause.PROGRAM)
    named = [posixpath.basename(_parts(url)[1]) for url in urls if given.has("O remote-name remote-name-all")]
    answers = [posixpath.join(given.value("output-dir"), path) for path in (*given.values("o output"), *named)]
    yield from (Act("write", path) for path in (*answers, *given.values(_CURL_SAVES)) if path)


def wget_acts(words: list[str]) -> Iterator[Act]:
    saves = "O output-document o output-file save-cookies"
    given = Arguments(words[1:], f"{_WGET_SENDS} {saves} method header P directory-prefix T t U a")
    method = given.value("method") or ("POST" if given.has(_WGET_SENDS) else "GET")
    for url in _urls(given.operands):
        yield from request_acts(method, url, given.value(_WGET_SENDS))
    yield from (Act("write", path) for path in given.values(saves))
    if given.has("a append-output") or not given.has("O output-document spider"):
        yield Act("run", "wget", note=UnknownCause.PROGRAM)


def _urls(operands: list[str]) -> list[str]:
    return [word for word in operands if "://" in word] or operands[-1:] or [""]


def _parts(url: str) -> tuple[str, str]:
    host, slash, path = re.split("[?#]", url.split("://", 1)[-1])[0].partition("/")
    return host.rpartition("@")[2], slash + path
