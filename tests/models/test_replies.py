import contextvars
import json

import jsonschema
import pytest

import agentlab as al
from agentlab.models import ReplyBatch, ReplyCache, ReplyError
from tests.support.endpoint import Raw, Say

VERDICT = {
    "type": "object",
    "properties": {"verdict": {"enum": ["yes", "no"]}, "why": {"type": "string"}},
    "required": ["verdict", "why"],
    "additionalProperties": False,
}


def test_a_streamed_reply_equals_the_whole_one(endpoint):
    say = Say("云盘 is big", reasoning="Let me see", tool_calls=[("a", {"x": "一"}), ("b", {})], usage=(7, 3))
    endpoint.queue(say, say)
    model = endpoint.model()
    whole = model.chat("Hi")
    *pieces, last = model.stream("Hi")
    assert last.reply == whole
    assert "".join(piece.text for piece in pieces) == whole.text == "云盘 is big"
    assert "".join(piece.reasoning for piece in pieces) == whole.reasoning == "Let me see"
    assert [(call.name, json.loads(call.arguments)) for call in whole.tool_calls] == [
        ("a", {"x": "一"}),
        ("b", {}),
    ]
    assert (whole.input_tokens, whole.output_tokens) == (7, 3)


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("<think>Two and two.</think>\n\nFour", "Two and two.", "Four"),
        ("Use the <think> tag", "", "Use the <think> tag"),
        ("<th", "", "<th"),
        (" <b>bold</b>", "", " <b>bold</b>"),
    ],
)
def test_a_leading_think_block_is_reasoning_however_it_is_split(endpoint, content, reasoning, text):
    endpoint.queue(Say(content), Say(list(content)))
    model = endpoint.model()
    whole = model.chat("Hi")
    deltas = list(model.stream("Hi"))
    assert (whole.reasoning, whole.text) == (reasoning, text)
    assert ("".join(d.reasoning for d in deltas), "".join(d.text for d in deltas)) == (reasoning, text)


def test_tool_calls_with_no_index_or_id_stay_apart(endpoint):
    calls = [{"function": {"name": name, "arguments": {"n": 1}}} for name in "ab"]
    endpoint.queue(Raw(json.dumps({"choices": [{"message": {"tool_calls": calls}}]})))
    first, second = endpoint.model().chat("Hi").tool_calls
    assert (first.name, second.name, first.arguments) == ("a", "b", '{"n":1}')
    assert first.id != second.id


def test_streamed_calls_with_one_index_stay_apart_and_go_back_as_the_endpoint_wants(endpoint):
    calls = [
        {"index": 0, "id": "1", "function": {"name": "a", "arguments": "{}"}, "extra_content": {"sign": "x"}},
        {"index": 0, "id": "2", "function": {"name": "b", "arguments": '{"cut'}},
    ]
    delta = {"reasoning_content": "Both", "tool_calls": calls}
    chunk = json.dumps({"choices": [{"delta": delta, "finish_reason": "tool_calls"}]})
    endpoint.queue(Raw(f"data: {chunk}\n\n", "text/event-stream"))
    message = list(endpoint.model().stream("Hi"))[-1].reply.message()
    first, second = message["tool_calls"]
    assert (message["reasoning_content"], first["extra_content"]) == ("Both", {"sign": "x"})
    assert second["function"] == {"name": "b", "arguments": "{}"}


def test_a_schema_is_sent_as_strict_only_when_strict_mode_takes_it(endpoint):
    model = endpoint.model()
    jsonschema.validate(model.chat("Hi", schema=VERDICT).json(), VERDICT)
    model.chat("Hi", schema={**VERDICT, "required": ["verdict"]})
    assert [r["response_format"]["json_schema"]["strict"] for r in endpoint.requests] == [True, False]


def test_json_is_read_from_a_fence_but_not_from_prose(endpoint):
    endpoint.queue('```json\n{"a": 1}\n```', 'It said {"a": 1}')
    model = endpoint.model()
    assert model.chat("Hi").json() == {"a": 1}
    with pytest.raises(ReplyError, match="not JSON") as raised:
        model.chat("Hi").json()
    assert raised.value.reply.text == 'It said {"a": 1}'


def test_logprobs_come_with_their_alternatives(endpoint):
    endpoint.queue(Say("yes", logprobs={"yes": {"yes": -0.1, "no": -2.4}}))
    (token,) = endpoint.model().chat("Hi", logprobs=2).logprobs
    assert (token.text, token.logprob, token.top) == ("yes", -0.1, {"yes": -0.1, "no": -2.4})


def test_half_a_surrogate_pair_passes_in_both_directions(endpoint):
    endpoint.queue("ok\ud83d")
    assert endpoint.model().chat("hi\ud83d").text == "ok\ufffd"


def test_options_reach_the_endpoint_and_a_call_overrides_them(endpoint):
    model = endpoint.model(temperature=0.7, options={"top_k": 3})
    model.chat("Hi", temperature=0)
    assert (endpoint.requests[0]["temperature"], endpoint.requests[0]["top_k"]) == (0, 3)


def test_the_cache_answers_only_the_same_request_to_the_same_model(lab, endpoint):
    cache = ReplyCache(lab.store)
    first, again = (endpoint.model().chat("Hi", cache=cache) for _ in range(2))
    assert (first.from_cache, again.from_cache, again.text) == (False, True, first.text)
    endpoint.model().chat("Hi", cache=cache, temperature=1)
    endpoint.model("other").chat("Hi", cache=cache)
    assert len(endpoint.requests) == 3


def test_batched_replies_are_reused_at_once_and_stored_when_written(lab, endpoint):
    model, cache, batch = endpoint.model(), ReplyCache(lab.store), ReplyBatch(lab.store)
    worker = contextvars.copy_context()
    worker.run(batch.activate)
    assert [worker.run(model.chat, "Hi", cache=cache).from_cache for _ in range(2)] == [False, True]
    batch.write()
    assert model.chat("Hi", cache=cache).from_cache


def test_unusable_replies_are_not_cached(lab, endpoint):
    endpoint.queue('{"verdict": "ye', {"verdict": "maybe"}, {"verdict": "no"})
    cache = ReplyCache(lab.store, accept=lambda reply: reply.json()["verdict"] != "maybe")
    replies = [endpoint.model().chat("Hi", schema=VERDICT, cache=cache) for _ in range(4)]
    assert [reply.from_cache for reply in replies] == [False, False, False, True]


@pytest.mark.parametrize("messages", [[], ["Hi"], {"role": "user"}, None])
def test_bad_messages_are_refused_before_any_call(endpoint, messages):
    with pytest.raises(al.InputError, match="role and content"):
        endpoint.model().chat(messages)
