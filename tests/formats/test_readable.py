import pytest

from agentlab.records.messages import Message, ToolCall, as_messages
from agentlab.records.readable import request_text, response_text, turns
from agentlab.records.trace import Trace
from tests.support.spans import make_span

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi"},
    {"role": "user", "content": "How big is d1?"},
]
CALL = {"id": "c1", "type": "function", "function": {"name": "size", "arguments": '{"disk": "d1"}'}}
ARGUMENTS = {"disk": "d1"}

DIALECTS = {
    "openai": [
        {"role": "user", "content": [{"type": "text", "text": "How big?"}]},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": "40"},
    ],
    "openai responses": {
        "input": [
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "How big?"}]},
            {"type": "function_call", "id": "fc", "call_id": "c1", **CALL["function"]},
            {"type": "function_call_output", "call_id": "c1", "output": "40"},
        ]
    },
    "anthropic": [
        {"role": "user", "content": "How big?"},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "size", "input": ARGUMENTS}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "40"}]},
    ],
    "gemini": {
        "contents": [
            {"role": "user", "parts": [{"text": "How big?"}]},
            {"role": "model", "parts": [{"function_call": {"id": "c1", "name": "size", "args": ARGUMENTS}}]},
            {"role": "user", "parts": [{"function_response": {"id": "c1", "response": 40}}]},
        ]
    },
    "genai": [
        {"role": "user", "parts": [{"type": "text", "content": "How big?"}]},
        {
            "role": "assistant",
            "parts": [{"type": "tool_call", "id": "c1", "name": "size", "arguments": ARGUMENTS}],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": 40}]},
    ],
    "langchain": {
        "messages": [
            ["human", "How big?"],
            {
                "type": "ai",
                "data": {"content": "", "tool_calls": [{"id": "c1", "name": "size", "args": ARGUMENTS}]},
            },
            {"type": "constructor", "id": ["ToolMessage"], "kwargs": {"content": "40", "tool_call_id": "c1"}},
        ]
    },
    "vercel": [
        {"role": "user", "content": "How big?"},
        {"role": "assistant", "content": [{"toolCallId": "c1", "toolName": "size", "input": ARGUMENTS}]},
        {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "c1", "output": "40"}]},
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_chat(dialect):
    assert as_messages(DIALECTS[dialect]) == [
        Message("user", "How big?"),
        Message("assistant", tool_calls=[ToolCall("size", ARGUMENTS, "c1")]),
        Message("tool", "40", tool_call_id="c1"),
    ]
    assert request_text(DIALECTS[dialect]) == "How big?"


def test_arguments_logged_as_a_python_dict_are_decoded():
    call = {"function": {"name": "size", "arguments": "{'disk': 'd1', 'exact': True}"}}
    [message] = as_messages({"role": "assistant", "tool_calls": [call]})
    assert message.tool_calls[0].arguments == {"disk": "d1", "exact": True}


def test_images_and_reasoning_are_kept_apart_from_the_text():
    parts = [
        {"type": "thinking", "thinking": "Look first."},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
        {"type": "image", "source": {"media_type": "image/gif", "data": "BBBB"}},
        {"type": "text", "text": "A cat."},
    ]
    media = ["data:image/png;base64,AAAA", "data:image/gif;base64,BBBB"]
    expected = Message("assistant", "A cat.", reasoning="Look first.", media=media)
    assert as_messages({"role": "assistant", "content": parts}) == [expected]


@pytest.mark.parametrize(
    "payload", [None, "text", [], [1, 2], {"role": "admin", "content": "x"}, {"role": "user", "id": 3}]
)
def test_other_payloads_are_not_chats(payload):
    assert as_messages(payload) is None


@pytest.mark.parametrize(
    ("inputs", "text"),
    [
        ({"question": "扩容?", "history": CHAT}, "扩容?"),
        ({"utterance": "hi", "tenant": "acme", "history": []}, "hi"),
        ({"self": "<Agent>", "ask": "hi", "agent_config": {"prompt": "Be brief."}}, "hi"),
        ({"user_id": "ana", "said": "How big is it?"}, "How big is it?"),
        ({"model": "m", "messages": CHAT}, "How big is d1?"),
        ({"args": ["hello"], "kwargs": {}}, "hello"),
        ({"inputs": {"query": "hello"}}, "hello"),
        ({"disk": "d1", "size": 100}, '{"disk":"d1","size":100}'),
        ({"question": 0}, "0"),
        ({}, None),
    ],
)
def test_request(inputs, text):
    assert request_text(inputs) == text


@pytest.mark.parametrize(
    ("outputs", "text"),
    [
        ({"choices": [{"message": {"role": "assistant", "content": "40"}}]}, "40"),
        ({"choices": [{"message": {"role": "assistant", "tool_calls": [CALL]}}]}, 'size({"disk":"d1"})'),
        ({"choices": [{"text": "40", "index": 0}]}, "40"),
        ({"output": [{"type": "reasoning", "summary": []}, {"role": "assistant", "content": "40"}]}, "40"),
        ({"messages": [*CHAT, {"type": "ai", "content": "40"}]}, "40"),
        ({"messages": CHAT}, None),
        ({"question": "How big?", "answer": "40", "context": []}, "40"),
        ("{'role': 'assistant', 'text': '40'}", "40"),
        ({"answer": False}, "false"),
        ({"answer": ""}, ""),
        ({"price": 5, "currency": "CNY"}, '{"price":5,"currency":"CNY"}'),
        (
            {"status": "refused", "reason": "The disk is in use"},
            '{"status":"refused","reason":"The disk is in use"}',
        ),
    ],
)
def test_response(outputs, text):
    assert response_text(outputs) == text


@pytest.mark.parametrize("inputs", [{"messages": CHAT}, {"question": "How big is d1?", "history": CHAT[1:3]}])
def test_turns_are_the_history_the_request_and_the_response(inputs):
    trace = Trace([make_span("t", inputs=inputs, outputs="40")])
    assert [message.content for message in turns(trace)] == ["Hello", "Hi", "How big is d1?", "40"]


def test_a_bare_root_takes_the_question_from_the_span_that_names_one():
    setup = make_span("t", "a", "root", at=1, inputs={"agent": "id=UUID('1') role='coder'"})
    call = make_span("t", "b", "root", at=2, kind="llm", inputs=CHAT, outputs="40")
    trace = Trace([make_span("t"), setup, call])
    assert (trace.request, trace.response) == ("How big is d1?", "40")
