import json

import pytest

import agentlab as al
from agentlab.formats.chat import chat_spans
from agentlab.records.readable import turns
from agentlab.records.trace import Trace
from tests.support.wire import only_trace, write_lines


def calling(*names, call_id="c1"):
    calls = [{"id": call_id, "function": {"name": name, "arguments": '{"disk": "d1"}'}} for name in names]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(text):
    return {"role": "tool", "tool_call_id": "c1", "content": text}


ASK, ANSWER = {"role": "user", "content": "How big?"}, {"role": "assistant", "content": "40 GiB"}
BYE = {"role": "user", "content": "Thanks"}


def test_results_follow_their_calls_when_an_id_is_reused():
    log = [
        ASK,
        calling("lost"),
        ASK,
        calling("a", "b"),
        result("1"),
        result('{"n": 2}'),
        calling("c"),
        result("3"),
    ]
    tools = Trace(chat_spans(log, trace_id="t")).find(kind="tool")
    assert [(s.name, s.outputs) for s in tools] == [("lost", None), ("a", "1"), ("b", {"n": 2}), ("c", "3")]


def test_a_log_has_no_durations_or_tokens():
    trace = Trace(chat_spans([ASK, calling("size"), result("40"), ANSWER, BYE], trace_id="t"))
    assert [span.kind for span in trace.spans] == ["agent", "llm", "tool", "llm"]
    assert (trace.request, trace.response, trace.state) == ("How big?", "40 GiB", "OK")
    assert (trace.duration_ms, trace.tokens, trace.cost) == (None, None, None)
    assert [message.content for message in turns(trace)] == ["How big?", "40 GiB", "Thanks"]


def test_a_long_conversation_takes_linear_space():
    def size(rounds):
        return sum(len(span.inputs_json or "") for span in chat_spans([ASK, ANSWER] * rounds, trace_id="t"))

    assert size(2000) < 2.1 * size(1000)


def test_a_bad_message_is_named():
    with pytest.raises(al.InputError, match="Message 2 is 'oops'"):
        chat_spans([ASK, "oops"], trace_id="t")


def test_equal_conversations_are_all_kept_and_load_once(lab, tmp_path):
    path = write_lines(tmp_path / "log.jsonl", *[{"messages": [ASK, ANSWER], "reward": 1}] * 2, [ASK, ANSWER])
    assert (lab.load(path).traces, lab.load(path).traces) == (3, 0)
    assert lab.traces("tags.reward = 1").height == 2


def test_a_file_of_messages_is_one_conversation(lab, tmp_path):
    (tmp_path / "chat.json").write_text(json.dumps([ASK, ANSWER], indent=2))
    lab.load(tmp_path / "chat.json")
    assert only_trace(lab).response == "40 GiB"


def test_a_request_logged_with_its_reply_has_the_reply_s_usage(lab):
    usage = {"prompt_tokens": 9, "completion_tokens": 2}
    reply = {
        "model": "gpt-4o-mini",
        "created": 1_790_000_000,
        "choices": [{"message": ANSWER}],
        "usage": usage,
    }
    lab.load([{"request": {"messages": [ASK]}, "response": reply}])
    trace = only_trace(lab)
    assert (trace.response, trace.tokens, trace.request_time.year) == ("40 GiB", 11, 2026)
    assert trace.cost > 0


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (ANSWER, "40 GiB"),
        ({"type": "message", "role": "assistant", "content": [{"type": "text", "text": "40 GiB"}]}, "40 GiB"),
        ({"message": ANSWER, "done": True}, "40 GiB"),
        ('{"gib":40}', '{"gib":40}'),
        ({"gib": 40}, '{"gib":40}'),
    ],
)
def test_a_reply_without_choices_is_kept(lab, response, said):
    lab.load([{"request": {"messages": [ASK]}, "response": response}])
    assert only_trace(lab).response == said


@pytest.mark.parametrize("failure", [{"error": "Busy"}, {"response": {"error": {"message": "Busy"}}}])
def test_a_logged_failure_is_an_error(lab, failure):
    lab.load([{"request": {"messages": [ASK]}, **failure}])
    trace = only_trace(lab)
    assert (trace.state, trace.root.error, trace.response) == ("ERROR", "Busy", None)


@pytest.mark.parametrize(
    "records",
    [
        [{"messages": [question, ANSWER]} for question in (ASK, BYE, BYE)],
        [{"question": question, "answer": "40 GiB"} for question in ("How big?", "Thanks", "Thanks")],
    ],
    ids=["logs", "rows"],
)
def test_different_records_with_one_trace_id_are_all_kept(lab, records):
    assert [lab.load([record | {"trace_id": "t1"} for record in records]).traces for _ in "12"] == [2, 0]
    assert lab.get_trace("t1").request == "How big?"
    assert lab.traces("tags.trace_id = 't1'")["request"].to_list() == ["Thanks"]
