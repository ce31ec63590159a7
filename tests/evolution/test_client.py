import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from model_server import ModelServer, Raw, completion, rate_limited

from evoundo.evolution import client as client_module
from evoundo.evolution.answers import json_object
from evoundo.evolution.client import BudgetSpent, Client, Endpoint, ModelError, Usage
from evoundo.model.errors import InputError

HELLO = [{"role": "user", "content": "hello"}]
KEY = "plainwordskey"  # of no known shape, so only its value can hide it


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waits = []
    monkeypatch.setenv("EVOUNDO_MODEL_KEY", KEY)
    monkeypatch.setattr(client_module, "sleep", waits.append)
    return waits


def ask(server, messages=HELLO, schema=None, **settings):
    with Client(Endpoint(server.url, "scripted", **settings)) as client:
        return client.ask(messages, schema=schema), client.usage


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
def test_a_request_has_the_model_the_key_and_a_cap(ending):
    with ModelServer("hi") as server:
        server.url += ending
        assert ask(server, answer_tokens=50) == ("hi", Usage(1, 100))
    assert server.paths == ["/v1/chat/completions"]
    assert server.requests == [{"model": "scripted", "messages": HELLO, "max_tokens": 50, "temperature": 0.2}]
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


def test_another_programs_key_is_sent_only_when_it_is_named(monkeypatch):
    monkeypatch.delenv("EVOUNDO_MODEL_KEY")
    monkeypatch.setenv("OPENAI_API_KEY", "other")
    with ModelServer("hi") as server:
        ask(server)
        ask(server, key_variable="OPENAI_API_KEY")
    assert [headers["Authorization"] for headers in server.headers] == [None, "Bearer other"]


FAULTS = {
    "empty": (Raw(""), "empty reply"),
    "torn": (Raw('{"choices": [{"mess'), "no chat completion"),
    "a page": (Raw("<html>Welcome</html>"), "no chat completion"),
    "no choices": (Raw('{"choices": []}'), "no chat completion"),
    "a number for text": (completion(7), "no chat completion"),
    "hung up": (Raw(hang_up=True), "cannot be reached"),
    "overloaded": (Raw("busy", 503), "503 busy"),
    "a proxy's own error": (Raw("no origin", 522), "522 no origin"),
    "rate-limited": (rate_limited(), "429 .*Slow down"),
    "slow": (completion("late", delay=30), "no whole reply in 0.5 s"),
    "trickling": (completion("late", drip=0.1), "no whole reply in 0.5 s"),
}


@pytest.mark.parametrize(("reply", "words"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_retried_and_then_named(reply, words):
    timeout = 0.5 if reply.delay or reply.drip else 30
    with ModelServer(reply, "hi") as server:
        assert ask(server, timeout=timeout)[0] == "hi"
    with ModelServer(reply) as server, pytest.raises(ModelError, match=words):
        ask(server, timeout=timeout, retries=1)
    assert len(server.requests) == 2


def test_waits_double_unless_the_server_names_one(waits):
    soon = time.strftime("%a, %d %b %Y %H:%M:%S GMT", time.gmtime(time.time() + 50))
    with ModelServer(Raw("", 500), rate_limited("soon"), rate_limited("7"), rate_limited(soon), "hi") as server:
        assert ask(server, retries=4) == ("hi", Usage(5, 100))
    assert waits[:3] == [0.5, 1, 7]
    assert 20 < waits[3] <= 50


def test_a_long_wait_is_left_to_the_user(waits):
    with ModelServer(rate_limited("3600")) as server, pytest.raises(ModelError, match="wait of 3600 s"):
        ask(server)
    assert not waits


def error(status, message, **fields):
    return Raw(json.dumps({"error": {"message": message, **fields}}), status)


SPENT = "You exceeded your current quota, please check your plan and billing details."
TOO_LONG, QUOTA, NO_MODEL = ("prompt too long", "larger context"), ("is spent", "Add credit"), ("not know", "--model.")
# In the shapes and words of each server.
FINAL = {
    "OpenAI, long": (error(400, "Too many tokens.", code="context_length_exceeded"), TOO_LONG),
    "OpenAI, over the rate": (error(429, "Request too large for m on tokens per min (TPM): Limit 30000"), TOO_LONG),
    "Anthropic, long": (error(400, "prompt is too long: 250000 tokens > 200000 maximum"), TOO_LONG),
    "llama.cpp, long": (error(400, "request (4390 tokens) exceeds the available context size (4096)"), TOO_LONG),
    "llama.cpp, long as 500": (error(500, "Context size has been exceeded.", type="server_error"), TOO_LONG),
    "TGI, long": (error(422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096"), TOO_LONG),
    "TGI, long input": (error(422, "Input validation error: `inputs` must have less than 1024 tokens"), TOO_LONG),
    "vLLM, long": (error(400, "'max_tokens' is too large: 9. This model's maximum context length is 8"), TOO_LONG),
    "a proxy, long": (Raw("<h1>413</h1>", 413), TOO_LONG),
    "OpenRouter, long in a 200": (error(200, "This endpoint's maximum context length is 8", code=400), TOO_LONG),
    "vLLM, answer": (error(400, "'max_completion_tokens' is too large: 9."), ("so long an answer", "--answer-tokens")),
    "OpenAI, quota": (error(429, SPENT, code="insufficient_quota"), QUOTA),
    "Anthropic, credit": (error(400, "Your credit balance is too low to access the Anthropic API."), QUOTA),
    "Anthropic, limit": (error(400, "You have reached your specified API usage limits."), QUOTA),
    "OpenRouter, credit": (error(402, "This request requires more credits, or fewer max_tokens."), QUOTA),
    "OpenRouter, daily": (error(429, "Rate limit exceeded: free-models-per-day."), QUOTA),
    "OpenRouter, model": (error(400, "a/b is not a valid model ID"), NO_MODEL),
    "OpenRouter, flagged": (error(403, "Your input was flagged"), ("forbids", "content filter")),
    "Ollama, model": (Raw(json.dumps({"error": "model 'a' not found, try pulling it first"}), 404), NO_MODEL),
    "vLLM, model": (Raw(json.dumps({"message": "The model `a` does not exist."}), 404), NO_MODEL),
    "Anthropic, model": (error(404, "model: a", type="not_found_error"), NO_MODEL),
    "a wrong path": (Raw("404 page not found", 404), ("no chat endpoint", "ends in /v1")),
}


@pytest.mark.parametrize(("reply", "words"), FINAL.values(), ids=FINAL)
def test_what_no_retry_mends_is_named_at_once(reply, words, waits):
    with ModelServer(reply) as server, pytest.raises(ModelError) as caught:
        ask(server, schema={"type": "object"})
    assert words[0] in caught.value.message and words[1] in caught.value.hint
    assert (len(server.requests), waits) == (1, [])


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        (error(429, "Rate limit reached on tokens per min (TPM). Please try again in 644ms."), 0.644),
        (error(429, f"{SPENT} Please retry in 23.5s."), 23.5),
        (error(429, "Please reduce the prompt length or the maximum tokens requested, or try again later."), 0.5),
        (Raw("", 429, {"Retry-After": "2", "retry-after-ms": "1500"}), 1.5),
        (error(200, "Provider returned error", code=502), 0.5),
        (error(529, "Overloaded"), 0.5),
    ],
)
def test_a_rate_limit_or_an_overload_is_waited_out(reply, wait, waits):
    with ModelServer(reply, "hi") as server:
        assert ask(server) == ("hi", Usage(2, 100))
    assert waits == [wait]


@pytest.mark.parametrize(
    "loading", [error(503, "Loading model", type="unavailable_error"), error(500, "llm server loading model")]
)
def test_a_loading_model_gets_as_long_as_a_reply_does(waits, loading):
    with ModelServer(*[loading] * 12, "hi") as server:
        assert ask(server, retries=0)[0] == "hi"
    assert sum(waits) > 60 and max(waits) == 10
    waits.clear()
    with ModelServer(loading) as server, pytest.raises(ModelError, match="still loading after 30 s"):
        ask(server, timeout=30)
    assert sum(waits) == 30
    with ModelServer(error(500, "error loading model")) as server, pytest.raises(ModelError, match="4 attempts"):
        ask(server)


def test_an_unknown_refusal_is_not_blamed_on_the_url():
    with (
        ModelServer(error(400, "Roles must alternate.")) as server,
        pytest.raises(ModelError, match="alternate") as caught,
    ):
        ask(server, schema={"type": "object"})
    assert "--model" not in caught.value.hint


def test_the_key_is_in_no_error_answer_or_prompt():
    with ModelServer(Raw(f"{'x ' * 96}{KEY} is wrong", 401)) as server, pytest.raises(ModelError) as caught:
        ask(server)
    assert KEY[:6] not in str(caught.value)
    assert "$EVOUNDO_MODEL_KEY" in caught.value.hint
    assert len(server.requests) == 1
    with ModelServer(f"it is {KEY}") as server:
        assert ask(server, [{"role": "user", "content": f"say {KEY}"}])[0] == "it is [masked]"
    assert server.said() == "say [masked]"


def test_the_key_does_not_follow_a_redirect():
    with ModelServer("hi") as other, ModelServer(Raw("", 307, {"Location": other.url})) as server:
        with pytest.raises(ModelError, match="307"):
            ask(server)
        assert not other.requests


def test_fields_that_a_server_refuses_are_left_out_from_then_on():
    def picky(request):
        refused = [name for name in ("max_tokens", "temperature") if name in request]
        if refused or "response_format" in request:
            return Raw(f"Unsupported: {refused[:1] or 'guided decoding'}", 400)
        return "hi"

    with ModelServer(picky) as server, Client(Endpoint(server.url, "scripted")) as client:
        assert [client.ask(HELLO, schema={"type": "object"}) for _ in range(2)] == ["hi", "hi"]
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == {"type": "object"}
    assert server.requests[3:] == [{"model": "scripted", "messages": HELLO, "max_completion_tokens": 1024}] * 2


@pytest.mark.parametrize(("content", "text"), [(None, ""), ([{"type": "text", "text": "a"}, {"text": "b"}], "ab")])
def test_content_may_be_null_or_in_parts_and_usage_missing(content, text):
    with ModelServer(completion(content, tokens=None)) as server:
        answer, usage = ask(server)
    assert answer == text
    assert 0 < usage.tokens < 20


def test_retries_and_threads_stay_within_the_calls():
    with ModelServer(rate_limited(), "hi") as server, Client(Endpoint(server.url, "m", max_calls=5)) as client:

        def attempt(_):
            with suppress(BudgetSpent):
                return client.ask(HELLO)

        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(attempt, range(12))).count("hi") == 4
    assert len(server.requests) == 5


def test_a_call_that_could_pass_the_tokens_is_not_sent():
    with ModelServer("hi") as server:
        with Client(Endpoint(server.url, "m", max_tokens=300, answer_tokens=150), Usage(3, 100)) as client:
            client.ask(HELLO)
            with pytest.raises(BudgetSpent, match="300 tokens"):
                client.ask(HELLO)
        assert (len(server.requests), client.usage) == (1, Usage(4, 200))


@pytest.mark.parametrize("url", ["", "127.0.0.1:8080", "file:///etc", "http://", "http://a:port", "http://a:99999"])
def test_a_bad_url_is_refused(url):
    with pytest.raises(InputError, match="URL"):
        Client(Endpoint(url, "m"))


@pytest.mark.parametrize(("variable", "key"), [("EVOUNDO_MODEL_KEY", f"{KEY}\nmore"), (KEY, "")])
def test_a_bad_key_is_refused_without_being_shown(monkeypatch, variable, key):
    monkeypatch.setenv("EVOUNDO_MODEL_KEY", key)
    with pytest.raises(InputError) as caught:
        Client(Endpoint("http://127.0.0.1/v1", "m", key_variable=variable))
    assert KEY not in str(caught.value)


ANSWER = {"undo": "sed -i 's/{a}/b/' x\nrm y"}
TEXT = json.dumps(ANSWER)


@pytest.mark.parametrize(
    "said",
    [
        TEXT,
        f"Sure! Use {{braces}}.\n```json\n{TEXT}\n```\nIt keeps {{'a': 1}}.",
        f'First I tried {{"undo": "true"}}, but this is better: {TEXT}',
        f'<think>{{"undo": "true"}}</think>{TEXT}',
        f'{{"answer": {TEXT}}}',
        f"{{ // the way back\n{TEXT[1:]}",
        json.dumps({"undo": "a draft", "steps": [{"op": "restore"}] * 300}) + TEXT,
        TEXT.replace("\\n", "\n"),
        TEXT.replace('"undo"', "undo").replace('"}', '",}'),
    ],
)
def test_an_answer_is_found_however_it_is_wrapped(said):
    assert json_object(said, ["undo"]) == ANSWER


def test_an_object_inside_the_answer_is_not_the_answer():
    assert json_object('{"plan": [{"value": {"plan": 1}}]}', ["plan"]) == {"plan": [{"value": {"plan": 1}}]}
    assert json_object("{plan: [{value: {plan: 1}}]}", ["plan"]) == {"plan": [{"value": {"plan": 1}}]}


@pytest.mark.parametrize(
    "said", ["", "I cannot.", TEXT[:-5], '{"other": 1}', f"<think>{TEXT}", f"<think>{TEXT}</think>No.", '{"a":' * 5000]
)
def test_no_answer_is_made_up(said):
    assert json_object(said, ["undo"]) is None


@pytest.mark.parametrize("thoughts", ["", '<think>{"undo": "a draft"}</think>'])
def test_an_answer_may_quote_the_tags_of_thoughts(thoughts):
    answer = {"undo": "echo 'Reason inside <think></think>.' >> prompt.md"}
    assert json_object(thoughts + json.dumps(answer), ["undo"]) == answer


def test_a_server_that_crashes_on_a_schema_is_asked_without_one():
    with ModelServer(
        lambda request: Raw("failed to parse grammar", 500) if "response_format" in request else "hi"
    ) as s:
        assert ask(s, schema={"type": "object"}, retries=0) == ("hi", Usage(2, 100))
