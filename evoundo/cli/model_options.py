"""The options of every command that talks to a model."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from evoundo.cli.options import NumberRange

if TYPE_CHECKING:
    from evoundo.evolution.client import Endpoint

_COUNT = {"type": click.IntRange(1), "metavar": "N"}
# Each field of an Endpoint, with its option. The defaults are the Endpoint's own.
_OPTIONS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "url": (
        "--model-url",
        "An OpenAI-compatible endpoint, such as http://127.0.0.1:8080/v1. There is no default.",
        {"metavar": "URL", "envvar": "EVOUNDO_MODEL_URL", "show_envvar": True},
    ),
    "model": ("--model", "The model's name.", {"metavar": "NAME", "envvar": "EVOUNDO_MODEL", "show_envvar": True}),
    "key_variable": (
        "--model-key-env",
        "The variable that holds the key.  [default: EVOUNDO_MODEL_KEY]",
        {"metavar": "NAME"},
    ),
    "timeout": (
        "--model-timeout",
        "How long one reply may take.  [default: 120]",
        {"type": NumberRange(0, 86_400, min_open=True), "metavar": "SECONDS"},
    ),
    "retries": (
        "--model-retries",
        "Attempts after a failed request.  [default: 3]",
        {"type": click.IntRange(0, 100), "metavar": "N"},
    ),
    "max_calls": ("--max-calls", "The budget of requests, retries included.", _COUNT),
    "max_tokens": ("--max-tokens", "The budget of tokens, sent and received.", _COUNT),
    "answer_tokens": ("--answer-tokens", "The longest answer.  [default: 1024]", _COUNT),
    "temperature": ("--temperature", "[default: 0.2]", {"type": NumberRange(0, 2), "metavar": "T"}),
}


def model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes them on as `endpoint`: an Endpoint, or None unless both URL and name are given."""

    @wraps(command)
    def with_endpoint(**given: Any) -> None:
        fields = {name: value for name in _OPTIONS if (value := given.pop(f"endpoint_{name}")) is not None}
        command(endpoint=_endpoint(fields), **given)

    decorated: Callable[..., None] = with_endpoint
    for name, (flag, text, settings) in reversed(_OPTIONS.items()):
        decorated = click.option(flag, f"endpoint_{name}", help=text, **settings)(decorated)
    return decorated


def required(endpoint: Endpoint | None, what: str) -> Endpoint:
    """`what` starts a sentence: "--repair"."""
    if endpoint is None:
        raise click.UsageError(f"{what} needs a model: give --model-url and --model. There is no default host.")
    return endpoint


def _endpoint(fields: dict[str, Any]) -> Endpoint | None:
    if not (fields.get("url") and fields.get("model")):
        return None
    from evoundo.evolution.client import Endpoint

    return Endpoint(**fields)
