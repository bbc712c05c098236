import asyncio
import json
import threading

import httpx2
import openai
import pydantic
import pytest

import agentlab as al
from tests.support.endpoint import Endpoint, Fail, Say

ASK = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "你好"}]}
STREAM = {**ASK, "stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture
def endpoint(lab):
    with Endpoint() as endpoint, lab.record():
        yield endpoint


@pytest.fixture
def client(endpoint):
    with openai.OpenAI(base_url=endpoint.url, api_key="k", max_retries=0) as client:
        yield client


def text_of(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def helper_stream(chat):
    with chat.stream(**ASK, stream_options={"include_usage": True}) as stream:
        return stream.get_final_completion().choices[0].message.content


def lazy_body(chat):
    with chat.with_streaming_response.create(**ASK) as response:
        return response.parse().choices[0].message.content


def in_async(work):
    async def run(chat):
        async with openai.AsyncOpenAI(base_url=chat._client.base_url, api_key="k") as client:
            return await work(client.chat.completions)

    return lambda chat: asyncio.run(run(chat))


@in_async
async def async_plain(chat):
    return (await chat.create(**ASK)).choices[0].message.content


@in_async
async def async_stream(chat):
    return text_of([chunk async for chunk in await chat.create(**STREAM)])


@pytest.mark.parametrize(
    "call",
    [
        lambda chat: chat.create(**ASK).choices[0].message.content,
        lambda chat: text_of(chat.create(**STREAM)),
        lambda chat: chat.with_raw_response.create(**ASK).parse().choices[0].message.content,
        lambda chat: text_of(chat.with_raw_response.create(**STREAM).parse()),
        helper_stream,
        lazy_body,
        async_plain,
        async_stream,
    ],
)
def test_every_way_of_calling_gives_one_model_span(endpoint, client, only, call):
    endpoint.queue(Say(["您", "好"], usage=(1000, 100)))
    assert call(client.chat.completions) == "您好"
    [span] = only().spans
    assert (span.kind, span.state, span.model, span.attributes) == ("llm", "OK", "gpt-4o-mini", {})
    assert (only().request, only().response, only().tokens) == ("你好", "您好", 1100)
    assert only().cost == pytest.approx(0.00021)


def test_a_parsed_reply_is_recorded(endpoint, client, only):
    class Quote(pydantic.BaseModel):
        price: int

    endpoint.queue({"price": 8})
    assert client.chat.completions.parse(**ASK, response_format=Quote).choices[0].message.parsed == Quote(
        price=8
    )
    assert json.loads(only().root.outputs["choices"][0]["message"]["content"]) == {"price": 8}


def test_streamed_tool_calls_and_reasoning_are_put_together(endpoint, client, only):
    endpoint.queue(Say(reasoning="Look it up", tool_calls=[("price", {"id": "d-1"}), ("limit", {})]))
    list(client.chat.completions.create(**ASK, stream=True))
    message = only().root.outputs["choices"][0]["message"]
    calls = [(c["function"]["name"], json.loads(c["function"]["arguments"])) for c in message["tool_calls"]]
    assert (calls, message["reasoning_content"]) == ([("price", {"id": "d-1"}), ("limit", {})], "Look it up")
    assert only().tokens is None
    assert "stream_options" not in endpoint.requests[0]


def test_a_stream_closed_early_keeps_its_text_and_owns_no_later_call(endpoint, client, shapes, only):
    hold = threading.Event()
    endpoint.queue(Say(["甲", "乙", "丙"], after=1, hold=hold))
    with al.span("root"), client.chat.completions.create(**STREAM) as stream:
        next(chunk for chunk in stream if text_of([chunk]))
        with al.span("later"):
            pass
    hold.set()
    assert shapes() == [["root", " chat", " later"]]
    [span] = only().find(kind="llm")
    assert (span.state, span.attributes) == ("OK", {"agentlab.stopped": True})
    assert span.outputs["choices"][0]["message"]["content"] == "甲"


@pytest.mark.parametrize("reply", [Fail(500), Say(["甲", "乙"], after=1, drop=True)])
def test_a_failed_call_is_an_error_span(endpoint, client, only, reply):
    endpoint.queue(reply)
    with pytest.raises(openai.APIError):
        list(client.chat.completions.create(**STREAM))
    assert (only().state, only().root.events[0]["name"]) == ("ERROR", "exception")


@pytest.mark.parametrize("stream", [False, True])
def test_the_responses_api_is_recorded(lab, only, stream):
    reply = {
        "object": "response",
        "model": "gpt-4o-mini",
        "output": [
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi"}]}
        ],
        "usage": {"input_tokens": 1000, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 900}},
    }
    event = f"data: {json.dumps({'type': 'response.completed', 'response': reply})}\n\n".encode()
    answer = httpx2.Response(200, content=iter([event])) if stream else httpx2.Response(200, json=reply)
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: answer))
    with lab.record(), openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="k", http_client=http) as client:
        list(client.responses.create(model="gpt-4o-mini", input="Hello", stream=stream))
    assert (only().request, only().response, only().tokens, only().cached_tokens) == (
        "Hello",
        "Hi",
        1001,
        900,
    )


def test_an_endpoint_that_counts_nothing_gives_no_tokens_and_no_cost(lab, only):
    reply = {"choices": [], "usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}}
    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply)))
    with lab.record(), openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="k", http_client=http) as client:
        client.chat.completions.create(**ASK)
    assert (only().tokens, only().cost) == (None, None)
