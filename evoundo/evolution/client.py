"""The one client of an OpenAI-compatible chat endpoint, with a deadline, retries and a budget."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic, sleep
from typing import Any, Self

import httpx

from evoundo.evolution.budget import counter
from evoundo.evolution.refusals import ErrorReply
from evoundo.model.errors import EvoUndoError, InputError, MachineError
from evoundo.model.secrets import MASK, Secrets
from evoundo.model.text import plural, shorten

KEY_VARIABLE = "EVOUNDO_MODEL_KEY"
Message = Mapping[str, str]  # "role" and "content"

_MAX_REPLY = 8 << 20
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 60
_LOADING_WAIT = 10  # the longest, between two questions to a server that is loading its model
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Fields that some servers refuse by name, each with what may take its place.
_OPTIONAL = {"response_format": None, "seed": None, "temperature": None, "max_tokens": "max_completion_tokens"}
_SCHEMA_FAULT = re.compile(r"(?i)response_format|json.schema|grammar")


class ModelError(MachineError):
    """The endpoint gave no answer, even after the retries."""


class BudgetSpent(EvoUndoError):
    """The next request would pass the budget of calls or tokens, so it was not sent."""

    exit_status = 1


class _Passing(Exception):
    """A fault that may be gone after a wait."""

    def __init__(self, reason: str, wait: float | None = None, *, hint: str = "", is_loading: bool = False) -> None:
        super().__init__(reason)
        self.wait, self.is_loading = wait, is_loading
        self.hint = hint or "Try again later, or raise --model-retries."


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str  # up to, or with, /chat/completions
    model: str
    key_variable: str = KEY_VARIABLE
    timeout: float = 120  # seconds for one whole reply
    retries: int = 3
    max_calls: int | None = None  # every request counts, a retry too
    max_tokens: int | None = None
    answer_tokens: int = 1024
    temperature: float = 0.2


@dataclass(frozen=True, slots=True)
class Usage:
    calls: int = 0
    tokens: int = 0  # as the server counts them, or estimated where it does not


class Client:
    """Threads may share one. `spent` is what an earlier run has used of the same budget."""

    def __init__(self, endpoint: Endpoint, spent: Usage | None = None) -> None:
        self.endpoint, self.usage = endpoint, spent or Usage()
        self._url, self._key = _chat_url(endpoint.url), _read_key(endpoint.key_variable)
        self.cut_short = 0  # answers that the server ended at `answer_tokens`
        self._count = counter()
        self._refused: set[str] = set()
        self._lock = threading.Lock()
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=endpoint.timeout,
            trust_env=self._url.host not in _LOOPBACK,  # a proxy has another loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def ask(
        self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None, seed: int | None = None
    ) -> str:
        """The model's answer, which may be empty. A server that can hold it to the JSON Schema `schema` is asked to."""
        fields = {
            "model": self.endpoint.model,
            "messages": [{**message, "content": self._without_key(message["content"])} for message in messages],
            "max_tokens": self.endpoint.answer_tokens,
            "temperature": self.endpoint.temperature,
            "seed": seed,
            "response_format": schema and {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}},
        }
        failures, loading = 0, 0.0  # the seconds spent on waiting for the model to load
        while True:
            try:
                if (answer := self._request(fields)) is not None:
                    return self._without_key(answer)
            except _Passing as fault:
                if fault.is_loading:
                    loading += (wait := self._wait_for_loading(fault, loading))
                else:
                    wait, failures = self._wait_for_retry(fault, failures), failures + 1
                sleep(wait)

    def _wait_for_loading(self, fault: _Passing, waited: float) -> float:
        """Loading is no failure, so it uses up no retry. It gets as long as a reply does."""
        if (left := self.endpoint.timeout - waited) <= 0:
            raise self._error(f"is still loading after {waited:g} s. It {fault}", "Wait, or raise --model-timeout.")
        return min(max(min(waited, _LOADING_WAIT), fault.wait or 0, _FIRST_WAIT), left)

    def _wait_for_retry(self, fault: _Passing, failures: int) -> float:
        wait: float = min(_FIRST_WAIT * 2**failures, _LONGEST_WAIT) if fault.wait is None else fault.wait
        if wait > _LONGEST_WAIT:
            raise self._error(f"{str(fault).rstrip('.')}, and asks for a wait of {wait:.0f} s", "Try again then.")
        if failures >= self.endpoint.retries:
            raise self._error(f"{fault} ({plural(failures + 1, 'attempt')})", fault.hint)
        return wait

    @property
    def advice(self) -> str:
        """For the report of work that came to nothing."""
        cut = f"{plural(self.cut_short, 'answer')} broke off at {plural(self.endpoint.answer_tokens, 'token')}"
        return f"{cut}: raise --answer-tokens." if self.cut_short else ""

    def _request(self, fields: Mapping[str, Any]) -> str | None:
        """None if the server refused an optional field, which the next request leaves out."""
        names = {name: _OPTIONAL[name] if name in self._refused else name for name in fields}
        body = {sent: fields[name] for name, sent in names.items() if sent and fields[name] is not None}
        prompt = sum(self._count(message["content"]) for message in body["messages"])
        reserved, used, cut = prompt + self.endpoint.answer_tokens, 0, False
        self._reserve(reserved)
        try:
            response, text = self._post(body)
            if not (refusal := ErrorReply.within(response.status_code, text, response.headers)):
                used = reserved  # a reply that cannot be read was paid for all the same
                answer, counted, cut = _completion(text)
                used = counted or prompt + self._count(answer)
                return answer
        except (httpx.ReadTimeout, TimeoutError):
            used = reserved
            raise _Passing(
                f"gave no whole reply in {self.endpoint.timeout:g} s", hint="Raise --model-timeout."
            ) from None
        except httpx.HTTPError as error:
            hint = "Check --model-url, and that the server is up. Some listen only once their model has loaded."
            raise _Passing(f"cannot be reached: {str(error) or type(error).__name__}", hint=hint) from None
        finally:
            with self._lock:
                self.usage = replace(self.usage, tokens=self.usage.tokens - reserved + used)
                self.cut_short += cut
        self._on_refusal(refusal, body)
        return None

    def _reserve(self, tokens: int) -> None:
        with self._lock:
            wanted, limits = Usage(self.usage.calls + 1, self.usage.tokens + tokens), self.endpoint
            if limits.max_calls is not None and wanted.calls > limits.max_calls:
                raise BudgetSpent(f"The budget of {plural(limits.max_calls, 'call')} is spent.", "Raise --max-calls.")
            if limits.max_tokens is not None and wanted.tokens > limits.max_tokens:
                message = f"The next call could pass the budget of {plural(limits.max_tokens, 'token')}."
                raise BudgetSpent(message, "Raise --max-tokens.")
            self.usage = wanted

    def _post(self, body: Mapping[str, Any]) -> tuple[httpx.Response, str]:
        """httpx times each read alone, so a reply that trickles in needs a deadline of its own."""
        deadline, data = monotonic() + self.endpoint.timeout, bytearray()
        headers = {"Content-Type": "application/json"}
        with self._http.stream("POST", self._url, content=json.dumps(body), headers=headers) as response:
            for chunk in response.iter_bytes():
                data += chunk
                if monotonic() > deadline:
                    raise TimeoutError
                if len(data) > _MAX_REPLY:
                    raise self._error(f"sent more than {_MAX_REPLY >> 20} MB", "Check --model-url.")
        return response, data.decode("utf-8-sig", "replace")

    def _on_refusal(self, reply: ErrorReply, body: Mapping[str, Any]) -> None:
        status, text = reply.status, reply.text
        answer = f"{status} {shorten(' '.join(self._masked(reply.message).split()), 300)}".rstrip()
        if cause := reply.cause:
            raise self._error(f"{cause.what}. It answered {answer}", cause.hint.format(key=self.endpoint.key_variable))
        # Some servers crash on a schema instead of refusing it.
        if status >= 500 and "response_format" in body and _SCHEMA_FAULT.search(text):
            self._refused.add("response_format")
            return
        if reply.is_passing:
            raise _Passing(f"answered {answer}", reply.wait, is_loading=reply.is_loading)
        # Servers have many words for a schema that they cannot use, so that is given up even when it is not named.
        sent = [name for name in _OPTIONAL if name in body]
        suspects = [name for name in sent if name in text] or [name for name in sent if name == "response_format"]
        if status not in (400, 422) or not suspects:
            raise self._error(f"answered {answer}", "Look that up in the server's log or its documentation.")
        self._refused.add(suspects[0])

    def _error(self, what: str, hint: str) -> ModelError:
        where = self._url.copy_with(userinfo=b"", query=None)
        return ModelError(self._masked(f"The model at {where} {what.rstrip('.')}."), hint)

    def _masked(self, text: str) -> str:
        return Secrets().mask(self._without_key(text))

    def _without_key(self, text: str) -> str:
        """Local servers take a dummy such as "none", which is too short to tell from an ordinary word."""
        return text.replace(self._key, MASK) if len(self._key) >= 8 else text


def _chat_url(given: str) -> httpx.URL:
    with suppress(httpx.InvalidURL, UnicodeError):
        url = httpx.URL(given.strip())
        if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
            base = url.path.rstrip("/").removesuffix("/chat/completions")
            return url.copy_with(path=f"{base}/chat/completions")
    raise InputError("The model's URL is no http or https address.", "For example: http://127.0.0.1:8080/v1")


def _read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key and variable != KEY_VARIABLE:
        # What was given is not repeated: it may be the key itself.
        raise InputError("The variable that --model-key-env names is not set.", "Give its name, not the key.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"${variable} has a character that no key has.", "Set it to the key alone.")
    return key


def _completion(text: str) -> tuple[str, int | None, bool]:
    """The answer in a reply, the tokens that the server counted, and whether it cut the answer short."""
    try:
        data = json.loads(text)
        choice = data["choices"][0]
        content, cut = choice["message"].get("content") or "", choice.get("finish_reason") == "length"
        answer = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        reason = "sent a reply that is no chat completion" if text.strip() else "sent an empty reply"
        raise _Passing(reason, hint="Check the server, and that --model-url is its OpenAI-compatible one.") from None
    match data.get("usage"):
        case {"total_tokens": int(total)} if total > 0:
            return answer, total, cut
    return answer, None, cut
