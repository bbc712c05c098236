import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import agentlab as al
from agentlab.models import BudgetError, ContextError
from tests.support.endpoint import Fail, Raw, Say

PASSING = [
    Fail(500),
    Fail(429),
    Say(drop=True),
    Say("late", delay=5),
    Raw("<html>Bad gateway</html>", "text/html"),
    Raw('{"choices": [{"mess'),
    Raw('{"choices": []}'),
    Raw('{"choices": [{"message": {"content": 5}}]}'),
    Raw('{"error": {"message": "overloaded"}}'),
    Raw("[1]"),
    Say(finish_reason="error"),
    Fail(429, retry_after=500, headers={"retry-after-ms": "2"}),
    Fail(423, headers={"x-should-retry": "true"}),
    Raw("data: {oops\n\n", "text/event-stream"),
    Raw('data: {"error": {"message": "overloaded"}}\n\n', "text/event-stream"),
]


@pytest.mark.parametrize("failure", PASSING, ids=repr)
def test_a_passing_failure_is_retried(endpoint, failure):
    model = endpoint.model(timeout=0.5)
    endpoint.queue(failure, "whole")
    assert model.chat("Hi").text == "whole"
    endpoint.queue(failure, "streamed")
    assert list(model.stream("Hi"))[-1].reply.text == "streamed"


def test_retries_end_in_an_error_that_names_endpoint_and_cause(endpoint):
    endpoint.respond = Fail(503, "Overloaded")
    with pytest.raises(
        al.ModelError, match=rf"'scripted' at {endpoint.url} answered 503: Overloaded \(tried 3"
    ):
        endpoint.model(retries=2).chat("Hi")
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(
    "broken",
    [
        Say("one two", after=1, drop=True),
        Raw('data: {"choices":[{"delta":{"content":"one "}}]}\n\n', "text/event-stream"),
    ],
)
def test_a_stream_that_breaks_midway_is_an_error_and_repeats_nothing(endpoint, broken):
    endpoint.queue(broken)
    stream = endpoint.model().stream("Hi")
    assert next(stream).text == "one "
    with pytest.raises(al.ModelError, match=r"dropped|without a complete"):
        next(stream)
    assert len(endpoint.requests) == 1


@pytest.mark.parametrize(
    ("failure", "kind", "message"),
    [
        (Fail(401, "Bad key"), al.ModelError, "api_key="),
        (Fail(404, "No such model"), al.ModelError, "/v1"),
        (Fail(429, "Pay up", code="insufficient_quota"), al.ModelError, "Pay up"),
        (Fail(429, "Come back tomorrow", retry_after=86400), al.ModelError, "tomorrow"),
        (Fail(400, "Invalid 'temperature': decimal above maximum value."), al.ModelError, "temperature"),
        (
            Fail(400, "Reduce max_tokens or the messages", code="context_length_exceeded"),
            ContextError,
            "shorten",
        ),
        (Fail(400, "request (9000 tokens) exceeds the available context size"), ContextError, "9000"),
        (Say(reasoning="Hmm", finish_reason="length"), BudgetError, "max_tokens"),
        (Say("<think>Hmm, let me", finish_reason="length"), BudgetError, "max_tokens"),
        (Say(finish_reason="content_filter"), al.ModelError, "filter"),
    ],
)
def test_a_lasting_failure_is_reported_at_once(endpoint, failure, kind, message):
    endpoint.queue(failure)
    with pytest.raises(kind, match=message):
        endpoint.model().chat("Hi", temperature=9, max_tokens=5)
    assert len(endpoint.requests) == 1


def test_parameters_that_a_reasoning_model_refuses_are_adapted_once(endpoint):
    def respond(request):
        for name in ("temperature", "max_tokens", "logprobs", "response_format"):
            if name in request:
                return Fail(400, f"Unsupported parameter: '{name}' is not supported with this model.")
        return {"ok": True}

    endpoint.respond = respond
    model = endpoint.model()
    for _ in range(2):
        assert model.chat("Hi", temperature=0, max_tokens=9, logprobs=3, schema={"type": "object"}).json()
    assert len(endpoint.requests) == 6
    assert endpoint.requests[-1].keys() == {"model", "messages", "max_completion_tokens"}
    assert '{"type":"object"}' in endpoint.requests[-1]["messages"][0]["content"]
    assert model.adaptations["temperature"] == "dropped"
    assert model.adaptations["max_tokens"] == "renamed to max_completion_tokens"


def test_models_at_one_url_share_a_limit_and_wait_when_told_to(endpoint):
    endpoint.delay = 0.01
    arrivals = []
    endpoint.queue(Fail(429, retry_after=1))
    endpoint.respond = lambda request: arrivals.append(time.monotonic())
    judges = [endpoint.model("a", concurrency=2), endpoint.model("b"), endpoint.model("c")]
    start = time.monotonic()
    with ThreadPoolExecutor(36) as pool:
        replies = list(pool.map(lambda judge: judge.chat("Hi"), judges * 12))
    assert (len(replies), len(endpoint.requests), endpoint.peak) == (36, 37, 2)
    assert sum(arrival >= start + 1 for arrival in arrivals) > 18


def test_a_call_inside_a_stream_and_an_abandoned_stream_do_not_block(endpoint):
    model = endpoint.model(concurrency=1)
    stream = model.stream("Hi")
    next(stream)
    assert model.chat("inner").text
    stream.close()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(model.chat, "later").result(timeout=10).text


def test_an_endpoint_that_says_not_to_retry_is_asked_once(endpoint):
    endpoint.respond = Fail(500, headers={"x-should-retry": "false"})
    with pytest.raises(al.ModelError, match="answered 500"):
        endpoint.model().chat("Hi")
    assert len(endpoint.requests) == 1


def test_part_of_a_reply_does_not_pass_for_the_whole(endpoint):
    endpoint.queue(Say("The price is 1", finish_reason="insufficient_system_resource"), "The price is 12.")
    assert endpoint.model().chat("Hi").text == "The price is 12."
    endpoint.queue(Say("First, ", finish_reason="content_filter"))
    with pytest.raises(al.ModelError, match="content filter"):
        endpoint.model().chat("Hi")
    endpoint.queue(Say("Deleting.", tool_calls=[("delete", "")], finish_reason="length"))
    with pytest.raises(BudgetError):
        endpoint.model().chat("Hi")


def test_tokens_that_were_not_counted_are_unknown(endpoint):
    model = endpoint.model()
    endpoint.queue(Say("Hello", usage=(0, 0)), Fail(400, "Unknown parameter: stream_options"), "Hello")
    for reply in (model.chat("Hi"), list(model.stream("Hi"))[-1].reply):
        assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Hello", None, None)


@pytest.mark.parametrize("text", ["word " * 1500, "云盘扩容" * 1125], ids=["English", "Chinese"])
def test_input_that_ollama_cut_is_an_error(endpoint, text):
    def having_read(tokens, fingerprint):
        reply = {"choices": [{"message": {"content": "Fine"}}], "usage": {"prompt_tokens": tokens}}
        return Raw(json.dumps(reply | {"system_fingerprint": fingerprint}))

    endpoint.queue(having_read(1510, "fp_ollama"), having_read(1024, "fp_1"), having_read(1024, "fp_ollama"))
    model = endpoint.model()
    assert [model.chat(text).text for _ in range(2)] == ["Fine", "Fine"]
    with pytest.raises(ContextError, match=r"read 1,024 tokens of at least 1,500.*OLLAMA_CONTEXT_LENGTH"):
        model.chat(text)


AT_EXIT = """
import atexit, sys
atexit.register(lambda: print(client.is_closed()))  # the first registered runs last
import agentlab
model = agentlab.Model("m", base_url=sys.argv[1])
model.chat("Hi")
client = model._client()
"""


def test_connections_are_closed_at_exit(endpoint):
    assert subprocess.check_output([sys.executable, "-c", AT_EXIT, endpoint.url], text=True) == "True\n"
