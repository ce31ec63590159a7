"""What a model's server means by an error. Servers agree on few statuses, so its words count for more."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import time
from typing import NamedTuple

_PASSING = frozenset({408, 409, 425, 429, *range(500, 600)}) - {501, 505}
_ASKED_WAIT = re.compile(r"(?i)(?:try again|retry) in (?:(\d+)h)?(?:(\d+)m(?!s))?(?:(\d+(?:\.\d+)?) ?(ms|s))?")
_LOADING = re.compile(r"(?i)\bloading (?:the )?model|model\b.{0,80}\b(?:loading|warming up)")
_FAILED = re.compile(r"(?i)error|fail|unable|cannot|could not|timed out|out of memory")
_READ = 1000  # characters; further on, a server may quote the prompt


class RefusalCause(NamedTuple):
    """A fault that neither a wait nor a plainer request will mend."""

    statuses: tuple[int, ...]
    words: str  # a regular expression. Either these or the status show the cause.
    what: str  # completes "The model at URL"
    hint: str  # {key} stands for the key's variable


_CAUSES = (
    RefusalCause(
        (402,),
        r"insufficient.(?:quota|credits|balance)|credit.balance|spend.limit|billing.hard.limit|API usage limits"
        r"|exceeded your current quota(?!.*retry ?(?:in|delay))|key limit exceeded|free-models-per-day",
        "refuses because the account's quota or credit is spent",
        "Add credit or raise the limit with the provider, or name another model.",
    ),
    RefusalCause(
        (413,),
        r"context.(?:length|size|window|limit)|maximum model length|(?:prompt|input) (?:is )?too long"
        r"|request.too.large|exceeds the maximum number of tokens"
        r"|`inputs` (?:tokens \+ `max_new_tokens` must be|must have less than)",
        "finds the prompt too long",
        "Give the server a larger context or name a model that has one. Lowering --answer-tokens also makes room.",
    ),
    RefusalCause(
        (),
        r"max_(?:completion_)?tokens\W* (?:is too large|\d+ > \d+|must be less)",
        "cannot give so long an answer",
        "Lower --answer-tokens.",
    ),
    RefusalCause((401,), r"invalid.api.key|API key not valid", "refuses the key", "Put a valid key in ${key}."),
    RefusalCause(
        (),
        r"model_not_found|not a valid model|invalid model|no endpoints found|\"model: "
        r"|model \S+ (?:does not exist|(?:is |was )?not found)",
        "does not know the model",
        "Check --model. A local server must have downloaded it.",
    ),
    RefusalCause(
        (403,), "", "forbids this request", "Check that the key in ${key} may use this model, and its content filter."
    ),
    RefusalCause(
        (*range(300, 400), 404, 405), "", "is no chat endpoint", "Check --model-url, which usually ends in /v1."
    ),
)


@dataclass(frozen=True, slots=True)
class ErrorReply:
    status: int
    text: str
    headers: Mapping[str, str]

    @classmethod
    def within(cls, status: int, text: str, headers: Mapping[str, str]) -> ErrorReply | None:
        """None for a success. A router that has sent 200 already puts the real status in the body."""
        if not 200 <= status < 300:
            return cls(status, text, headers)
        match _json(text):
            case {"error": error} | {"choices": [{"error": error}, *_]} if error:
                code = error.get("code") if isinstance(error, dict) else None
                is_status = isinstance(code, int) and 400 <= code < 600
                return cls(code if is_status and code else 502, json.dumps({"error": error}), headers)
        return None

    @property
    def message(self) -> str:
        """The server's own words, without the JSON around them."""
        match _json(self.text):
            case {"error": {"metadata": {"raw": str(words)}}} | {"error": {"message": str(words)} | str(words)}:
                return words
            case {"message": str(words)}:
                return words
        return self.text

    @property
    def cause(self) -> RefusalCause | None:
        said = self.text[:_READ]
        by_words = (cause for cause in _CAUSES if cause.words and re.search(cause.words, said, re.I | re.S))
        return next(by_words, None) or next((cause for cause in _CAUSES if self.status in cause.statuses), None)

    @property
    def is_passing(self) -> bool:
        return self.status in _PASSING

    @property
    def is_loading(self) -> bool:
        """A model that failed to load gives 500 too, in much the same words."""
        if self.status == 503:
            return bool(re.search(r"(?i)loading|starting|warming", self.text[:_READ]))
        said = self.message[:_READ]
        return self.is_passing and bool(_LOADING.search(said)) and not _FAILED.search(said)

    @property
    def wait(self) -> float | None:
        """The seconds that the server asks for, in a header or else in words."""
        with suppress(ValueError):
            return max(0.0, float(self.headers.get("retry-after-ms", "")) / 1000)
        for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time()):
            with suppress(ValueError):
                return max(0.0, read(self.headers.get("retry-after", "")))
        if (asked := _ASKED_WAIT.search(self.text[:_READ])) and any(asked.groups()):
            hours, minutes, rest = (float(number or 0) for number in asked.groups()[:3])
            return 3600 * hours + 60 * minutes + (rest / 1000 if asked[4] == "ms" else rest)
        return None


def _json(text: str) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None
